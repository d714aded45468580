//! The short-time Fourier transform and the mel filter bank.

use std::f32::consts::PI;
use std::sync::Arc;

use realfft::{RealFftPlanner, RealToComplex};
use rustfft::num_complex::Complex32;

use super::Features;
use super::partial::PartialSpectrum;
use crate::audio::Resampler;
use crate::error::Result;
use crate::matrix::{Matrix, Rows, from_cells};

/// Filters are padded to a multiple of this many bins, and summed in as many lanes.
const LANES: usize = 8;

/// A DC offset leaks into the first two bins of a Hann window, and into no others. So those are left out.
const FIRST_BIN: usize = 2;

/// A triangular filter.
#[derive(Clone)]
struct Band {
    first_bin: usize,
    weights: Vec<[f32; LANES]>,
}

/// Computes mel power. The bands of a frame add up to the mean square of its samples, as far as they cover it.
#[derive(Clone)]
pub struct Extractor {
    features: Features,
    fft: Arc<dyn RealToComplex<f32>>,
    window: Vec<f32>,
    bands: Vec<Band>,
}

impl Extractor {
    pub fn new(features: Features) -> Result<Self> {
        features.check().map(|()| Self::with_frame(features, features.frame, features.bin_hz()))
    }

    /// For frames of some length, which last about as long as the features' own.
    fn with_frame(features: Features, frame: usize, bin_hz: f32) -> Self {
        let window: Vec<f32> = (0..frame).map(|i| (PI * i as f32 / frame as f32).sin().powi(2)).collect();
        let scale = 2.0 / (frame as f32 * window.iter().map(|w| w * w).sum::<f32>());
        let bin = |position: usize| features.frequency(position as f32) / bin_hz;
        let band = |index: usize| {
            // A side shorter than a bin could miss every bin.
            let peak = bin(index + 1);
            let (low, high) = (bin(index).min(peak - 1.0), bin(index + 2).max(peak + 1.0));
            let first_bin = low.max(0.0) as usize;
            let weight = |bin: f32| scale * ((bin - low) / (peak - low)).min((high - bin) / (high - peak)).max(0.0);
            let starts = (first_bin..=(high as usize).min(frame / 2)).step_by(LANES);
            Band {
                first_bin,
                weights: starts.map(|start| std::array::from_fn(|lane| weight((start + lane) as f32))).collect(),
            }
        };
        let fft = RealFftPlanner::new().plan_fft_forward(frame);
        Self { features, fft, window, bands: (0..features.bands).map(band).collect() }
    }

    pub fn features(&self) -> &Features {
        &self.features
    }

    /// The mean of the channels' power, in which nothing cancels as it does in the mean of their samples.
    pub fn mean_power(&self, channels: &[impl AsRef<[f32]>], sample_rate: u32) -> Result<Matrix> {
        let mut sum = self.power(channels[0].as_ref(), sample_rate)?;
        for channel in &channels[1..] {
            sum += &self.power(channel.as_ref(), sample_rate)?;
        }
        Ok(if channels.len() > 1 { sum / channels.len() as f32 } else { sum })
    }

    /// The power in every whole frame of `samples`, at any rate.
    pub fn power(&self, samples: &[f32], sample_rate: u32) -> Result<Matrix> {
        if sample_rate == self.features.sample_rate {
            return Ok(self.transform(samples));
        }
        let ratio = f64::from(sample_rate) / f64::from(self.features.sample_rate);
        match quick_length(ratio * self.features.frame as f64).filter(|&length| ratio > 1.0 && length <= samples.len())
        {
            Some(length) => Ok(self.at_own_rate(samples, sample_rate, length)),
            None => self.resampled(samples, sample_rate),
        }
    }

    /// One longer transform takes half the time of resampling and a short one. The frames have the same middles.
    fn at_own_rate(&self, samples: &[f32], sample_rate: u32, length: usize) -> Matrix {
        let (Features { frame, hop, .. }, ratio) =
            (self.features, f64::from(sample_rate) / f64::from(self.features.sample_rate));
        let count = ((samples.len() as f64 / ratio).round() as usize + hop).saturating_sub(frame) / hop;
        let start = |number: usize| {
            (((number * hop) as f64 + frame as f64 / 2.0) * ratio - length as f64 / 2.0).round() as usize
        };
        let frames = (0..count).map(|number| &samples[start(number).min(samples.len() - length)..][..length]);
        Self::with_frame(self.features, length, sample_rate as f32 / length as f32).bands_of(frames)
    }

    fn resampled(&self, samples: &[f32], sample_rate: u32) -> Result<Matrix> {
        let mut resampler = Resampler::new(sample_rate, self.features.sample_rate)?;
        let (mut waiting, mut power) = (Vec::new(), Matrix::default((0, self.features.bands)));
        // Small blocks stay in the cache on their way through both transforms.
        for block in samples.chunks(1 << 15).map(Some).chain([None]) {
            match block {
                Some(block) => resampler.push(block, &mut waiting),
                None => resampler.finish(&mut waiting),
            }
            let frames = self.transform(&waiting);
            waiting.drain(..frames.nrows() * self.features.hop);
            power.push_cells(frames.cells());
        }
        Ok(power)
    }

    /// The same, for samples at the features' rate.
    pub fn transform(&self, samples: &[f32]) -> Matrix {
        self.bands_of(samples.windows(self.features.frame).step_by(self.features.hop))
    }

    fn bands_of<'a>(&self, frames: impl ExactSizeIterator<Item = &'a [f32]>) -> Matrix {
        let mut cells = Vec::with_capacity(frames.len() * self.features.bands);
        let used = self.bands.iter().map(|band| band.first_bin + LANES * band.weights.len()).max().unwrap_or(0);
        self.spectra_of(frames, used, |bins| cells.extend(self.bands.iter().map(|band| band.sum(bins))));
        from_cells(self.features.bands, cells)
    }

    /// Visits the power spectrum of every whole frame. A few zeros follow its last bin.
    pub(crate) fn spectra(&self, samples: &[f32], visit: impl FnMut(&[f32])) {
        let frames = samples.windows(self.features.frame).step_by(self.features.hop);
        self.spectra_of(frames, self.fft.complex_len() + LANES, visit);
    }

    /// The same for the first so many bins of some frames.
    fn spectra_of<'a>(&self, frames: impl Iterator<Item = &'a [f32]>, bins: usize, mut visit: impl FnMut(&[f32])) {
        let mut bins = vec![0.0; bins];
        if let Some(mut partial) = PartialSpectrum::new(self.window.len(), bins.len()) {
            return frames.for_each(|frame| {
                partial.set((frame, &self.window), FIRST_BIN, &mut bins);
                visit(&bins);
            });
        }
        let (mut input, mut scratch) = (self.fft.make_input_vec(), self.fft.make_scratch_vec());
        let mut spectrum: Vec<Complex32> = self.fft.make_output_vec();
        for frame in frames {
            for ((input, sample), weight) in input.iter_mut().zip(frame).zip(&self.window) {
                *input = sample * weight;
            }
            self.fft
                .process_with_scratch(&mut input, &mut spectrum, &mut scratch)
                .expect("the plan made these buffers");
            for (bin, value) in bins[FIRST_BIN..].iter_mut().zip(&spectrum[FIRST_BIN..]) {
                *bin = value.norm_sqr();
            }
            visit(&bins);
        }
    }
}

/// The nearest length within 1% that transforms quickly: a multiple of 32 with no prime factor above 11.
fn quick_length(wanted: f64) -> Option<usize> {
    let is_quick = |length: usize| {
        let without = |rest: usize, prime: usize| {
            std::iter::successors(Some(rest), |rest| rest.is_multiple_of(prime).then(|| rest / prime)).last()
        };
        [2, 3, 5, 7, 11].into_iter().try_fold(length, without) == Some(1)
    };
    let near = ((0.99 * wanted) as usize + 1..=(1.01 * wanted) as usize)
        .filter(|&length| length.is_multiple_of(32) && is_quick(length));
    near.min_by_key(|length| length.abs_diff(wanted.round() as usize))
}

impl Band {
    fn sum(&self, bins: &[f32]) -> f32 {
        let mut sums = [0.0; LANES];
        for (weights, bins) in self.weights.iter().zip(bins[self.first_bin..].as_chunks::<LANES>().0) {
            sums = std::array::from_fn(|lane| sums[lane] + weights[lane] * bins[lane]);
        }
        sums.iter().sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Model;

    #[test]
    fn powers_at_a_recordings_own_rate_are_those_after_resampling() {
        let extractor = Extractor::new(Model::built_in().unwrap().settings.features).unwrap();
        for rate in [22_050, 32_000, 44_100, 48_000, 250_000] {
            let sweep = |at: u32| (3000.0 * (f64::from(at) / f64::from(rate)).powi(2)).fract() as f32;
            let samples: Vec<f32> = (0..rate + 77).map(|at| 0.3 + (2.0 * PI * sweep(at)).sin()).collect();
            let (own, expected) =
                (extractor.power(&samples, rate).unwrap(), extractor.resampled(&samples, rate).unwrap());
            assert!(own != expected && own.dim() == expected.dim(), "{rate} Hz");
            assert!((own - expected).iter().all(|miss| miss.abs() < 0.005), "{rate} Hz");
        }
    }
}
