//! The short-time Fourier transform and the mel filter bank.

use std::f32::consts::PI;
use std::sync::Arc;

use realfft::{RealFftPlanner, RealToComplex};
use rustfft::num_complex::Complex32;

use super::Features;
use crate::audio::Resampler;
use crate::error::Result;
use crate::matrix::{Matrix, Rows, from_cells};

/// Filters are padded to a multiple of this many bins, and summed in as many lanes.
const LANES: usize = 8;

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
        features.check()?;
        let frame = features.frame;
        let window: Vec<f32> = (0..frame).map(|i| (PI * i as f32 / frame as f32).sin().powi(2)).collect();
        let scale = 2.0 / (frame as f32 * window.iter().map(|w| w * w).sum::<f32>());
        let bin = |position: usize| features.frequency(position as f32) / features.bin_hz();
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
        Ok(Self { features, fft, window, bands: (0..features.bands).map(band).collect() })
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

    /// The power in every whole frame of `samples`, which are resampled first if `sample_rate` is not the features'.
    pub fn power(&self, samples: &[f32], sample_rate: u32) -> Result<Matrix> {
        if sample_rate == self.features.sample_rate {
            return Ok(self.transform(samples));
        }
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
        let frames = samples.windows(self.features.frame).step_by(self.features.hop).len();
        let mut cells = Vec::with_capacity(frames * self.features.bands);
        self.spectra(samples, |bins| cells.extend(self.bands.iter().map(|band| band.sum(bins))));
        from_cells(self.features.bands, cells)
    }

    /// Visits the power spectrum of every whole frame. A few zeros follow its last bin.
    pub(crate) fn spectra(&self, samples: &[f32], mut visit: impl FnMut(&[f32])) {
        let (mut input, mut scratch) = (self.fft.make_input_vec(), self.fft.make_scratch_vec());
        let mut spectrum: Vec<Complex32> = self.fft.make_output_vec();
        let mut bins = vec![0.0; spectrum.len() + LANES];
        for frame in samples.windows(self.features.frame).step_by(self.features.hop) {
            for ((input, sample), weight) in input.iter_mut().zip(frame).zip(&self.window) {
                *input = sample * weight;
            }
            self.fft
                .process_with_scratch(&mut input, &mut spectrum, &mut scratch)
                .expect("the plan made these buffers");
            // A DC offset leaks into the first two bins of a Hann window, and into no others.
            for (bin, value) in bins[2..].iter_mut().zip(&spectrum[2..]) {
                *bin = value.norm_sqr();
            }
            visit(&bins);
        }
    }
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
