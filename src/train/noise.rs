//! Steady noise and tones, which are no class.

use rand::prelude::*;

use super::augment::{colour, decibels, log_uniform};
use crate::error::Result;
use crate::features::{Extractor, Features};
use crate::matrix::{Matrix, Rows};

const FRAMES: usize = 4096;

/// White noise under some features. It comes from samples, so that neighbouring frames and bands vary together as
/// they do in a recording.
pub struct Noise {
    pub features: Features,
    /// Each band's centre and width in hertz.
    pub centres: Vec<f32>,
    pub widths: Vec<f32>,
    /// Relative to each band's mean.
    fluctuation: Matrix,
    /// Its logarithm less that one's mean, and each band's standard deviation of that.
    pub log_fluctuation: Matrix,
    pub deviations: Vec<f32>,
}

impl Noise {
    pub fn new(features: Features, rng: &mut impl Rng) -> Result<Self> {
        let samples: Vec<f32> =
            (0..FRAMES * features.hop + features.frame).map(|_| rng.random_range(-1.0..1.0)).collect();
        let mut fluctuation = Extractor::new(features)?.transform(&samples) + 1e-20;
        let mut log_fluctuation = fluctuation.mapv(f32::ln);
        for (mut band, mut logs) in fluctuation.columns_mut().into_iter().zip(log_fluctuation.columns_mut()) {
            band /= band.sum() / band.len() as f32;
            logs -= logs.sum() / logs.len() as f32;
        }
        let hertz = |offset: f32| (0..features.bands).map(move |band| features.frequency(band as f32 + offset));
        let deviations = log_fluctuation.columns().into_iter().map(|band| band.std(0.0).max(0.01)).collect();
        let widths = hertz(1.5).zip(hertz(0.5)).map(|(high, low)| high - low).collect();
        Ok(Self { features, centres: hertz(1.0).collect(), widths, fluctuation, log_fluctuation, deviations })
    }

    /// Noise of power 1, from white to a little steeper than brown.
    pub fn hiss(&self, frames: usize, rng: &mut impl Rng) -> Matrix {
        let (bands, start) = (self.centres.len(), rng.random_range(..FRAMES));
        let (mut gains, slope) = (colour(bands, 4.0 * rng.random::<f32>().powi(2), rng), rng.random_range(-2.6..0.3));
        gains
            .iter_mut()
            .zip(&self.centres)
            .zip(&self.widths)
            .for_each(|((gain, hz), width)| *gain *= width * hz.powf(slope));
        let (sum, mut power) = (gains.iter().sum::<f32>(), Matrix::zeros((frames, bands)));
        for (frame, row) in (start..).zip(power.row_slices_mut()) {
            let cells = row.iter_mut().zip(self.fluctuation.row_slice(frame % FRAMES)).zip(&gains);
            cells.for_each(|((power, fluctuation), gain)| *power = fluctuation * gain / sum);
        }
        power
    }

    /// A hum, a whistle or a siren of power about 1: harmonics of a pitch that holds, sweeps or warbles.
    pub fn tone(&self, frames: usize, rng: &mut impl Rng) -> Matrix {
        let (features, top) = (&self.features, self.features.high_hz);
        let (pitch, rolloff) =
            (log_uniform(rng, features.low_hz.max(top / 160.0), top / 1.5), log_uniform(rng, 0.7, 12.0));
        let depth = if rng.random_bool(0.4) { 0.0 } else { log_uniform(rng, 0.01, 0.6) };
        let (rate, phase, even) = (log_uniform(rng, 0.01, 0.8), rng.random_range(0.0..6.3), rng.random::<f32>());
        let harmonic = |k: usize| {
            log_uniform(rng, 0.3, 1.5) * (k as f32).powf(-rolloff) * if k.is_multiple_of(2) { even } else { 1.0 }
        };
        let (harmonics, mut power): (Vec<f32>, _) =
            ((1..=24).map(harmonic).collect(), Matrix::zeros((frames, features.bands)));
        for (frame, row) in power.row_slices_mut().enumerate() {
            // The window spreads a sinusoid over three bins, and a sweep over what it passes in a frame.
            for (offset, share) in [(-1.0, 0.17), (0.0, 0.66), (1.0, 0.17)] {
                let angle = phase + rate * (frame as f32 + 0.5 * offset);
                let (hz, spread) =
                    (pitch * (depth * angle.sin()).exp(), (offset * features.bin_hz()).copysign(offset * angle.cos()));
                for (k, gain) in
                    (1..).zip(&harmonics).take_while(|&(k, gain)| k as f32 * hz < top && *gain > decibels(-55.0))
                {
                    let position = features.position((k as f32 * hz + spread).max(0.0));
                    for (band, weight) in
                        [(position.floor() - 1.0, 1.0 - position.fract()), (position.floor(), position.fract())]
                    {
                        row.get_mut(band as isize as usize)
                            .into_iter()
                            .for_each(|power| *power += gain * share * weight);
                    }
                }
            }
        }
        power
    }
}
