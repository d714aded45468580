//! The low end of a real signal's power spectrum.
//!
//! A real transform is a complex one of half the length, on pairs of samples, and a last pass that parts the even samples'
//! spectrum from the odd ones'. That pass takes as long as the rest, so here it covers only the bins that are wanted.

use std::f64::consts::TAU;
use std::sync::Arc;

use fearless_simd::{Level, dispatch};
use rustfft::num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

pub struct PartialSpectrum {
    simd: Level,
    fft: Arc<dyn Fft<f32>>,
    twiddles: Vec<Complex32>,
    pairs: Vec<Complex32>,
    spectrum: Vec<Complex32>,
    scratch: Vec<Complex32>,
}

impl PartialSpectrum {
    /// There is none for an odd `length`, or for so many `bins` that little would be saved.
    pub fn new(length: usize, bins: usize) -> Option<Self> {
        let fft =
            (length.is_multiple_of(2) && 5 * bins <= length).then(|| FftPlanner::new().plan_fft_forward(length / 2))?;
        let twiddle = |bin: usize| Complex32::from_polar(1.0, (-TAU * (bin as f64 / length as f64 + 0.25)) as f32);
        Some(Self {
            simd: Level::new(),
            twiddles: (0..bins).map(twiddle).collect(),
            pairs: vec![Complex32::ZERO; length / 2],
            spectrum: vec![Complex32::ZERO; length / 2],
            scratch: vec![Complex32::ZERO; fft.get_outofplace_scratch_len()],
            fft,
        })
    }

    /// Sets the power in the bins from `first`, which must be above 0.
    pub fn set(&mut self, (samples, window): (&[f32], &[f32]), first: usize, bins: &mut [f32]) {
        let Self { simd, fft, twiddles, pairs, spectrum, scratch } = self;
        dispatch!(*simd, _ => weigh(samples, window, pairs));
        fft.process_outofplace_with_scratch(pairs, spectrum, scratch);
        let mirrored = &spectrum[..=spectrum.len() - first];
        dispatch!(*simd, _ => part([&spectrum[first..], mirrored], &twiddles[first..], &mut bins[first..]));
    }
}

#[inline(always)]
fn weigh(samples: &[f32], window: &[f32], pairs: &mut [Complex32]) {
    for ((pair, samples), weights) in pairs.iter_mut().zip(samples.as_chunks::<2>().0).zip(window.as_chunks::<2>().0) {
        *pair = Complex32::new(samples[0] * weights[0], samples[1] * weights[1]);
    }
}

#[inline(always)]
fn part([own, mirrored]: [&[Complex32]; 2], twiddles: &[Complex32], bins: &mut [f32]) {
    for (((bin, own), mirrored), twiddle) in bins.iter_mut().zip(own).zip(mirrored.iter().rev()).zip(twiddles) {
        *bin = 0.25 * (own + mirrored.conj() + twiddle * (own - mirrored.conj())).norm_sqr();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rustfft::num_complex::Complex64;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(16))]

        #[test]
        fn its_bins_are_those_of_the_fourier_sum(pairs in prop::collection::vec([-1f32..1.0, -1f32..1.0], 10..200)) {
            let samples = pairs.concat();
            let (window, mut bins) = (Vec::from_iter(samples.iter().rev().copied()), vec![0.0; samples.len() / 5]);
            PartialSpectrum::new(samples.len(), bins.len()).unwrap().set((&samples, &window), 1, &mut bins);
            for (bin, found) in bins.into_iter().enumerate().skip(1) {
                let turn = |at: usize| -TAU * (bin * at) as f64 / samples.len() as f64;
                let terms = (0..samples.len()).map(|at| Complex64::from_polar((samples[at] * window[at]).into(), turn(at)));
                prop_assert!((f64::from(found).sqrt() - terms.sum::<Complex64>().norm()).abs() < 1e-4);
            }
        }
    }
}
