//! From masks over bands to samples at the recording's own rate.

use std::f32::consts::PI;
use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array3, s};
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};

use crate::features::Features;

/// A short-time Fourier transform and its inverse. Frame `j` has its middle at sample `j * hop`.
pub struct Synthesis {
    pub hop: usize,
    forward: Arc<dyn RealToComplex<f32>>,
    inverse: Arc<dyn ComplexToReal<f32>>,
    /// Its square sums to 1 over frames, so what no mask takes is left exactly.
    window: Vec<f32>,
    /// For each bin: the band below it, and its share of the way to the next.
    places: Vec<(usize, f32)>,
}

impl Synthesis {
    /// With frames about as long as the features', of which a recording has `bands`. Higher bins follow the last band.
    pub fn new(features: &Features, bands: usize, sample_rate: u32) -> Self {
        let wanted = features.frame as f64 / 2.0 * f64::from(sample_rate) / f64::from(features.sample_rate);
        // Lengths with few odd factors are the fast ones.
        let lengths = [1, 3, 5].map(|odd| odd << (wanted / odd as f64).log2().round().max(1.0) as usize);
        let hop = lengths.into_iter().min_by_key(|length: &usize| length.abs_diff(wanted as usize)).unwrap_or(2);
        let place = |bin: usize| {
            let at = (features.position(bin as f32 * sample_rate as f32 / (2 * hop) as f32) - 1.0)
                .clamp(0.0, bands as f32 - 1.0);
            (at as usize, at.fract())
        };
        let mut planner = RealFftPlanner::new();
        Self {
            hop,
            forward: planner.plan_fft_forward(2 * hop),
            inverse: planner.plan_fft_inverse(2 * hop),
            window: (0..2 * hop).map(|at| (PI * (at as f32 + 0.5) / (2 * hop) as f32).sin()).collect(),
            places: (0..=hop).map(place).collect(),
        }
    }

    /// Applies masks to some `frames` of `channels`, which start at the sample `start` of their recording. `row` gives
    /// the position among the masks' frames of a sample.
    ///
    /// Each source and then the rest gets the sum of those frames, with its channels interleaved.
    pub fn apply(
        &self,
        (channels, start): (&[Vec<f32>], usize),
        frames: Range<usize>,
        masks: &Array3<f32>,
        row: impl Fn(usize) -> f32,
    ) -> Vec<Vec<f32>> {
        let ((sources, rows, bands), hop, width) = (masks.dim(), self.hop, channels.len());
        let mut stems = vec![vec![0.0; (frames.len() + 1) * hop * width]; sources + 1];
        let (mut samples, mut spectrum, mut scratch) =
            (self.forward.make_input_vec(), self.forward.make_output_vec(), self.forward.make_scratch_vec());
        let (mut masked, mut inverse_scratch, mut gains) =
            (spectrum.clone(), self.inverse.make_scratch_vec(), Vec::new());
        for (number, frame) in frames.enumerate() {
            let at = row(frame * hop).clamp(0.0, rows.saturating_sub(1) as f32);
            gains.clear();
            for source in (0..sources).filter(|_| rows > 0) {
                let [before, after] =
                    [at as usize, (at as usize + 1).min(rows - 1)].map(|row| masks.slice(s![source, row, ..]));
                let shares = &before * (1.0 - at.fract()) + &after * at.fract();
                gains.extend(shares.iter().any(|share| *share > 0.0).then_some((source, shares)));
            }
            for (channel, recorded) in channels.iter().enumerate() {
                let mut add = |stem: usize, samples: &[f32], sign: f32| {
                    let sums = stems[stem][number * hop * width + channel..].iter_mut().step_by(width);
                    sums.zip(samples)
                        .zip(&self.window)
                        .for_each(|((sum, sample), weight)| *sum += sign * sample * weight);
                };
                for (at, (sample, weight)) in samples.iter_mut().zip(&self.window).enumerate() {
                    *sample = recorded
                        .get((frame * hop + at).wrapping_sub(hop + start))
                        .map_or(0.0, |sample| sample * weight);
                }
                add(sources, &samples, 1.0);
                if !gains.is_empty() {
                    self.forward
                        .process_with_scratch(&mut samples, &mut spectrum, &mut scratch)
                        .expect("the plan made these buffers");
                }
                for (source, shares) in &gains {
                    for ((masked, value), &(band, share)) in masked.iter_mut().zip(&spectrum).zip(&self.places) {
                        *masked = value
                            * ((shares[band] + share * (shares[(band + 1).min(bands - 1)] - shares[band]))
                                / (2 * hop) as f32);
                    }
                    self.inverse
                        .process_with_scratch(&mut masked, &mut samples, &mut inverse_scratch)
                        .expect("the outer bins are real");
                    add(*source, &samples, 1.0);
                    add(sources, &samples, -1.0);
                }
            }
        }
        stems
    }
}
