//! Scoring separated sources.

use crate::error::{Result, same_size};

/// Le Roux and others' scale-invariant signal-to-distortion ratio of an estimate of a source, in decibels.
pub fn si_sdr(estimate: &[f32], source: &[f32]) -> Result<f64> {
    same_size("samples in a stem", estimate.len(), source.len())?;
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| f64::from(*a) * f64::from(*b)).sum::<f64>();
    let shared = dot(estimate, source).powi(2) / (dot(source, source) + 1e-30);
    Ok(10.0 * ((shared + 1e-12) / ((dot(estimate, estimate) - shared).max(0.0) + 1e-12)).log10())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_tenth_of_another_sound_is_twenty_decibels_at_any_gain() {
        assert!((super::si_sdr(&[3.0, 0.3], &[0.5, 0.0]).unwrap() - 20.0).abs() < 1e-4);
        assert!(super::si_sdr(&[1.0], &[1.0, 0.0]).is_err());
    }
}
