//! Changing the sample rate of a stream, without shifting it in time.

use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Resampler as _, WindowFunction};

use super::RATES;
use crate::error::{Error, Result, within};

/// Samples of the slower side in one block. This many put the filter's edge above 95% of its Nyquist frequency.
const BLOCK: usize = 512;

/// A band-limited resampler for mono audio that arrives in pieces of any size.
pub struct Resampler {
    /// Absent where the rates are equal.
    fft: Option<Fft<f32>>,
    ratio: f64,
    waiting: Vec<f32>,
    block: Vec<f32>,
    /// Output samples still to drop, which are the filter's delay.
    delay: usize,
    taken: u64,
    given: u64,
}

impl Resampler {
    /// Converts from one rate in hertz to another.
    pub fn new(from: u32, to: u32) -> Result<Self> {
        for rate in [from, to] {
            within("a sample rate", rate, *RATES.start(), *RATES.end())?;
        }
        let (from, to) = (from as usize, to as usize);
        let chunk = BLOCK * from / from.min(to);
        let fft = (from != to)
            .then(|| Fft::new_custom(from, to, chunk, 1, 1, WindowFunction::BlackmanHarris2, FixedSync::Both))
            .transpose()
            .map_err(|cause| Error::Invalid(cause.to_string()))?;
        let (block, delay) = fft.as_ref().map_or((0, 0), |fft| (fft.output_frames_max(), fft.output_delay()));
        Ok(Self {
            fft,
            ratio: to as f64 / from as f64,
            waiting: Vec::new(),
            block: vec![0.0; block],
            delay,
            taken: 0,
            given: 0,
        })
    }

    /// Takes more samples, and appends those that are ready to `out`.
    pub fn push(&mut self, samples: &[f32], out: &mut Vec<f32>) {
        let Some(fft) = &mut self.fft else { return out.extend_from_slice(samples) };
        self.taken += samples.len() as u64;
        self.waiting.extend_from_slice(samples);
        let (wanted, made) = (fft.input_frames_next(), self.block.len());
        for input in self.waiting.chunks_exact(wanted) {
            let input = InterleavedSlice::new(input, 1, wanted).expect("the chunk has that length");
            let mut output = InterleavedSlice::new_mut(&mut self.block, 1, made).expect("the block has that length");
            fft.process_into_buffer(&input, &mut output, None).expect("both sizes are fixed, and the resampler's own");
            let dropped = self.delay.min(made);
            out.extend_from_slice(&self.block[dropped..]);
            self.delay -= dropped;
            self.given += (made - dropped) as u64;
        }
        self.waiting.drain(..self.waiting.len() / wanted * wanted);
    }

    /// Appends the rest, so that the whole output lasts as long as the whole input.
    pub fn finish(&mut self, out: &mut Vec<f32>) {
        let total = (self.taken as f64 * self.ratio).round() as u64;
        let length = out.len() + total.saturating_sub(self.given) as usize;
        while self.given < total {
            self.push(&[0.0; BLOCK], out);
        }
        out.truncate(length);
    }
}
