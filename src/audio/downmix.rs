//! One waveform from several channels, in which nothing cancels.
//!
//! The plain mean loses every frequency at which the channels are out of phase: some where microphones stand apart, and
//! all where one is wired backwards. So each channel is first turned, bin by bin, to the phase of those before it.
//! Channels that are alike, or unrelated, are hardly turned, and give their plain mean.

use std::borrow::Cow;
use std::f32::consts::PI;
use std::sync::Arc;

use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::num_complex::Complex32;

/// The least length of a frame, in seconds. It is long beside the delay between two microphones.
const FRAME: f64 = 0.032;

/// The share of the cross-spectrum that is kept from one frame to the next.
const MEMORY: f32 = 0.95;

/// Channels whose coherence is well under this are taken as unrelated.
const COHERENCE: f32 = 0.3;

/// Mixes audio that arrives in pieces of any size, without shifting it in time.
pub struct Downmix {
    forward: Arc<dyn RealToComplex<f32>>,
    inverse: Arc<dyn ComplexToReal<f32>>,
    /// A sine window, whose square sums to 1 at half overlap.
    window: Vec<f32>,
    waiting: Vec<Vec<f32>>,
    /// For each channel and bin: the smoothed cross-spectrum with the channels before it, biased toward no turn.
    turns: Vec<Vec<Complex32>>,
    /// The second half of the last frame. The first frame's first half lies before the start.
    overlap: Option<Vec<f32>>,
    /// The samples taken and not yet given.
    owed: usize,
}

impl Downmix {
    pub fn new(channels: usize, sample_rate: u32) -> Self {
        let frame = ((FRAME * f64::from(sample_rate)) as usize).max(2).next_power_of_two();
        let mut planner = RealFftPlanner::new();
        Self {
            forward: planner.plan_fft_forward(frame),
            inverse: planner.plan_fft_inverse(frame),
            window: (0..frame).map(|index| (PI * (index as f32 + 0.5) / frame as f32).sin()).collect(),
            waiting: vec![vec![0.0; frame / 2]; channels],
            turns: vec![vec![Complex32::ZERO; frame / 2 + 1]; channels],
            overlap: None,
            owed: 0,
        }
    }

    /// Takes more of each channel, and appends the samples that are ready to `out`.
    pub fn push(&mut self, channels: &[impl AsRef<[f32]>], out: &mut Vec<f32>) {
        self.waiting.iter_mut().zip(channels).for_each(|(waiting, more)| waiting.extend_from_slice(more.as_ref()));
        self.owed += channels[0].as_ref().len();
        let (hop, mut start) = (self.window.len() / 2, 0);
        while start + 2 * hop <= self.waiting[0].len() {
            let mut frame = self.frame(start);
            if let Some(overlap) = self.overlap.replace(frame.split_off(hop)) {
                out.extend(frame.iter().zip(overlap).map(|(new, old)| new + old));
                self.owed -= hop;
            }
            start += hop;
        }
        self.waiting.iter_mut().for_each(|waiting| _ = waiting.drain(..start));
    }

    /// Appends the rest, so that the output is as long as the input.
    pub fn finish(mut self, out: &mut Vec<f32>) {
        let length = out.len() + self.owed;
        self.push(&vec![vec![0.0; self.window.len()]; self.waiting.len()], out);
        out.truncate(length);
    }

    fn frame(&mut self, start: usize) -> Vec<f32> {
        let (mut samples, mut spectrum) = (self.forward.make_input_vec(), self.forward.make_output_vec());
        let mut mean = self.forward.make_output_vec();
        for (before, (waiting, turns)) in self.waiting.iter().zip(&mut self.turns).enumerate() {
            for ((windowed, sample), weight) in samples.iter_mut().zip(&waiting[start..]).zip(&self.window) {
                *windowed = sample * weight;
            }
            self.forward.process(&mut samples, &mut spectrum).expect("the plan made these buffers");
            for ((mean, own), turn) in mean.iter_mut().zip(&spectrum).zip(turns) {
                *turn = *turn * MEMORY + *mean * own.conj() + COHERENCE * (mean.norm_sqr() + own.norm_sqr()) / 2.0;
                let size = turn.norm();
                let turned = if size.is_normal() { own * turn.unscale(size) } else { *own };
                *mean += (turned - *mean) / (before + 1) as f32;
            }
        }
        // Turns of the first and last bins are real, as the transform requires.
        self.inverse.process(&mut mean, &mut samples).expect("the plan made these buffers");
        let scale = 1.0 / samples.len() as f32;
        samples.iter_mut().zip(&self.window).for_each(|(sample, weight)| *sample *= scale * weight);
        samples
    }
}

/// One waveform from channels of equal length. Unlike their plain mean, it keeps what is out of phase between them.
pub fn downmix(channels: &[impl AsRef<[f32]>], sample_rate: u32) -> Cow<'_, [f32]> {
    match channels {
        [] => Cow::Borrowed(&[]),
        [first, ..] if first.as_ref().is_empty() => Cow::Borrowed(&[]),
        [only] => Cow::Borrowed(only.as_ref()),
        _ => {
            let (mut mixer, mut out) = (Downmix::new(channels.len(), sample_rate), Vec::new());
            mixer.push(channels, &mut out);
            mixer.finish(&mut out);
            Cow::Owned(out)
        }
    }
}
