//! The oracle: the likelihood as its formula reads, in f64.

use super::hypotheses::Source;
use super::likelihood::{CHUNK, Frame, Likelihood, MIN_SPREAD};
use super::query::Query;
use crate::model::Density;

/// The log-likelihood of one hypothesis, less the constant that all hypotheses share.
pub fn score(likelihood: &Likelihood, frame: &Frame, sources: &[Source]) -> f64 {
    let mut total = 0.0;
    for band in 0..likelihood.bands {
        let (chunk, lane) = (band / CHUNK, band % CHUNK);
        let observed = &frame.chunks[chunk];
        if observed.present[lane] == 0.0 {
            continue;
        }
        let power = f64::from(observed.power[lane]);
        let mut mean = f64::from(observed.floor[lane]);
        let mut variance = f64::from(observed.floor_variance[lane]);
        for source in sources {
            let row = usize::from(source.class) * likelihood.components + usize::from(source.component);
            let gaussian = &likelihood.table[row * likelihood.chunks() + chunk];
            let gain = 2f64.powi(source.gain.into());
            mean += gain * f64::from(gaussian.mean[lane]);
            variance += gain * gain * f64::from(gaussian.variance[lane]);
        }
        total += match likelihood.density {
            Density::Linear => variance.ln() + (power - mean).powi(2) / variance,
            Density::Log => {
                let spread = variance / (mean * mean) + f64::from(MIN_SPREAD);
                let miss = power.ln() - mean.ln();
                spread.ln() + 5.0 * (miss * miss / (4.0 * spread)).ln_1p()
            }
        };
    }
    -0.5 * total
}

pub(super) fn score_query(likelihood: &Likelihood, query: &mut Query) {
    let scores: &mut [f32] = bytemuck::cast_slice_mut(&mut query.scores);
    for (index, out) in scores.iter_mut().enumerate().take(query.hypotheses.len()) {
        let sources: Vec<Source> = query.hypotheses.get(index).collect();
        *out = score(likelihood, &query.frame, &sources) as f32;
    }
}
