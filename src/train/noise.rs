//! Steady noise and tones, which are no class.

use std::f32::consts::TAU;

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
    pub extractor: Extractor,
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
        let extractor = Extractor::new(features)?;
        let mut fluctuation = extractor.transform(&samples) + 1e-20;
        let mut log_fluctuation = fluctuation.mapv(f32::ln);
        for (mut band, mut logs) in fluctuation.columns_mut().into_iter().zip(log_fluctuation.columns_mut()) {
            band /= band.sum() / band.len() as f32;
            logs -= logs.sum() / logs.len() as f32;
        }
        let hertz = |offset: f32| (0..features.bands).map(move |band| features.frequency(band as f32 + offset));
        let deviations = log_fluctuation.columns().into_iter().map(|band| band.std(0.0).max(0.01)).collect();
        let widths = hertz(1.5).zip(hertz(0.5)).map(|(high, low)| high - low).collect();
        Ok(Self {
            features,
            extractor,
            centres: hertz(1.0).collect(),
            widths,
            fluctuation,
            log_fluctuation,
            deviations,
        })
    }

    /// Noise of power 1, from white to a little steeper than brown.
    pub fn hiss(&self, frames: usize, rng: &mut impl Rng) -> Matrix {
        let (depth, slope) = (4.0 * rng.random::<f32>().powi(2), rng.random_range(-2.6..0.3));
        self.shaped(frames, depth, |hz| hz.powf(slope), rng)
    }

    /// The low noise of traffic, wind or a building, of power about 1. Most recordings have some, whatever else sounds.
    pub fn rumble(&self, frames: usize, rng: &mut impl Rng) -> Matrix {
        let corner = self.features.low_hz + self.features.high_hz * log_uniform(rng, 0.002, 0.1);
        let (order, shelf) = (rng.random_range(2.0..7.0), decibels(rng.random_range(-55.0..-20.0)));
        let mut power =
            self.shaped(frames, 6.0, |hz| 1.0 / (1.0 + (hz / corner).powf(order)) + shelf * corner / hz, rng);
        let (gusts, mut level) = (rng.random::<f32>().powi(2), 0.0);
        for mut row in power.rows_mut() {
            level = 0.95 * level + gusts * rng.random_range(-3.0..3.0);
            row *= decibels(level);
        }
        power
    }

    /// Noise of power 1 with some power per hertz, in a random colour of `depth` decibels.
    fn shaped(&self, frames: usize, depth: f32, density: impl Fn(f32) -> f32, rng: &mut impl Rng) -> Matrix {
        let (bands, start) = (self.centres.len(), rng.random_range(..FRAMES));
        let mut gains = colour(bands, depth, rng);
        gains
            .iter_mut()
            .zip(&self.centres)
            .zip(&self.widths)
            .for_each(|((gain, hz), width)| *gain *= width * density(*hz));
        let (sum, mut power) = (gains.iter().sum::<f32>(), Matrix::zeros((frames, bands)));
        for (frame, row) in (start..).zip(power.row_slices_mut()) {
            let cells = row.iter_mut().zip(self.fluctuation.row_slice(frame % FRAMES)).zip(&gains);
            cells.for_each(|((power, fluctuation), gain)| *power = fluctuation * gain / sum);
        }
        power
    }

    /// A hum, a whistle or a siren: harmonics of a pitch that holds, sweeps or warbles. It too comes from samples, since
    /// the guide would tell a drawn one from a real one by its window's leakage.
    pub fn tone(&self, frames: usize, rng: &mut impl Rng) -> Matrix {
        const PERIOD: usize = 2048;
        let Features { sample_rate, frame, hop, low_hz, high_hz, .. } = self.features;
        let (pitch, rolloff) =
            (log_uniform(rng, low_hz.max(high_hz / 160.0), high_hz / 1.5), log_uniform(rng, 0.35, 12.0));
        let depth = if rng.random_bool(0.25) { 0.0 } else { log_uniform(rng, 0.03, 0.55) };
        let (rate, start, even) = (log_uniform(rng, 0.02, 0.8), rng.random_range(0.0..TAU), rng.random::<f32>());
        let mut wave = [0.0; PERIOD + 1];
        for k in 1..=((high_hz / pitch / (1.0 + depth)) as usize).clamp(1, 24) {
            let gain =
                log_uniform(rng, 0.5, 1.2) * (k as f32).powf(-rolloff) * if k.is_multiple_of(2) { even } else { 1.0 };
            wave.iter_mut()
                .enumerate()
                .for_each(|(at, sum)| *sum += gain * (TAU * (k * at % PERIOD) as f32 / PERIOD as f32).sin());
        }
        let step = |frame: usize| pitch / sample_rate as f32 * (1.0 + depth * (start + rate * frame as f32).sin());
        let (mut samples, mut phase) = (Vec::new(), 0f32);
        for (from, to) in (0..frames + frame / hop - 1).map(|frame| (step(frame), step(frame + 1))) {
            samples.extend((0..hop).map(|index| {
                phase = (phase + from + (to - from) * index as f32 / hop as f32).fract();
                let (at, share) = ((phase * PERIOD as f32) as usize, (phase * PERIOD as f32).fract());
                wave[at] + share * (wave[at + 1] - wave[at])
            }));
        }
        self.extractor.transform(&samples)
    }
}
