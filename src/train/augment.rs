//! Laying one example into a mixture, as it is or altered. Powers add, so a mixture needs no audio.

use std::f32::consts::PI;
use std::ops::Range;

use rand::prelude::*;
use rand_distr::StandardNormal;

use super::example::Example;
use crate::features::Features;
use crate::guide::learn::Label;
use crate::matrix::{Matrix, Rows};

/// Band powers, and each class's label in each of their frames.
#[derive(Clone)]
pub struct Mix {
    pub power: Matrix,
    pub labels: Matrix<Label>,
}

/// How an example is laid into a mixture.
#[derive(Clone)]
pub struct Augmentation {
    /// The example's frame that falls on the mixture's first.
    pub start: f32,
    /// Frames of the example for each of the mixture.
    pub speed: f32,
    /// For each band: the example's band that it takes, and the gain. A blend of two would be smoother than real sound.
    taps: Vec<(usize, f32)>,
    pub gain: f32,
    /// The level of a room's echo, and the share of it that lasts from one frame to the next.
    echo: [f32; 2],
    /// Its swings in level over time are raised to this power.
    contrast: f32,

    /// Whether it starts again when it ends.
    pub looped: bool,
}

impl Augmentation {
    /// Unchanged but for its level. A clip has ends, but a recording's background never starts or stops.
    pub fn plain(example: &Example, start: f32, rng: &mut impl Rng) -> Self {
        let taps = (0..example.power.ncols()).map(|band| (band, 1.0)).collect();
        let (gain, looped) = (decibels(rng.random_range(-6.0..6.0)), !example.isolated);
        Self { start, speed: 1.0, taps, gain, echo: [0.0; 2], contrast: 1.0, looped }
    }

    /// At a random speed, pitch and colour, with a frame of `focus` somewhere in a mixture of `frames`.
    pub fn altered(example: &Example, focus: Range<usize>, frames: usize, rng: &mut impl Rng) -> Self {
        let bands = example.power.ncols();
        // Repeated frames would show which sounds were altered, and a real one never is. So half keep their speed.
        let speed = if rng.random() { 1.0 } else { (0.25 * rng.random_range(-1f32..1.0)).exp() };
        let start = rng.random_range(focus) as f32 - rng.random_range(0.0..frames as f32) * speed;
        let shift = bands as f32 / 32.0 * rng.random_range(-1.0..1.0) * if example.isolated { 1.5 } else { 1.0 };
        let mut altered = Self { speed, ..Self::plain(example, start, rng) };
        altered.draw_from(example, (0..bands).map(|band| band as f32 + shift), 6.0, rng);
        if example.isolated {
            altered.contrast = rng.random_range(0.75..1.25);
            if rng.random_bool(0.3) {
                altered.echo = [decibels(rng.random_range(-15.0..0.0)), rng.random_range(0.3..0.85)];
            }
        }
        altered
    }

    /// Makes an example of `length` frames fill a mixture of `frames`, starting again only if it must.
    pub fn throughout(&mut self, length: usize, frames: usize, rng: &mut impl Rng) {
        let spare = length as f32 - frames as f32 * self.speed;
        (self.looped, self.start) = (true, rng.random::<f32>() * if spare > 0.0 { spare } else { length as f32 });
    }

    /// Multiplies its frequencies and its speed by `ratio`, as playing it faster would.
    pub fn transpose(
        &mut self,
        example: &Example,
        ratio: f32,
        features: &Features,
        centres: &[f32],
        rng: &mut impl Rng,
    ) {
        self.speed *= ratio;
        self.draw_from(example, centres.iter().map(|hz| features.position(hz / ratio) - 1.0), 4.0, rng);
    }

    /// Takes each band from a position among the example's, in a random colour that keeps the whole power.
    fn draw_from(&mut self, example: &Example, positions: impl Iterator<Item = f32>, depth: f32, rng: &mut impl Rng) {
        let (spectrum, last) = (&example.spectrum, example.spectrum.len() - 1);
        let tap = |(position, tint): (f32, f32)| {
            // Past the example's ends it fades by 1.5 dB a band.
            let within = position.clamp(0.0, last as f32);
            let gain = if within == position { tint } else { tint * decibels(-1.5 * (position - within).abs()) };
            (within.round() as usize, gain)
        };
        self.taps = positions.zip(colour(spectrum.len(), depth, rng)).map(tap).collect();
        let drawn = self.taps.iter().map(|&(band, gain)| gain * spectrum[band]);
        let scale = (spectrum.iter().sum::<f32>() + 1e-9) / (drawn.sum::<f32>() + 1e-9);
        self.taps.iter_mut().for_each(|(_, gain)| *gain *= scale);
    }
}

impl Mix {
    pub fn add(&mut self, example: &Example, how: &Augmentation) {
        let ((frames, bands), [wet, kept]) = (example.power.dim(), how.echo);
        let (mut direct, mut tail) = (vec![0.0; bands], vec![0.0; bands]);
        let mut own = vec![Label::Absent; self.labels.ncols()];
        for (frame, (power, labels)) in self.power.row_slices_mut().zip(self.labels.row_slices_mut()).enumerate() {
            let from = (how.start + frame as f32 * how.speed).floor() as isize;
            if !how.looped && !(0..frames as isize).contains(&from) {
                continue;
            }
            let from = from.rem_euclid(frames as isize) as usize;
            let source = example.power.row_slice(from);
            let gain = how.gain * (example.power.row(from).sum() + 0.003).powf(how.contrast - 1.0);
            for (direct, &(band, gain)) in direct.iter_mut().zip(&how.taps) {
                *direct = gain * source[band];
            }
            for ((power, tail), direct) in power.iter_mut().zip(&mut tail).zip(&direct) {
                *power += gain * direct + wet * *tail;
                // The small constant keeps a dying echo clear of subnormal numbers, which are slow.
                *tail += (1.0 - kept) * (gain * direct + 1e-20 - *tail);
            }
            if example.exceptions.is_empty() {
                let sounding = example.spans.iter().filter(|span| span.frames.contains(&from));
                sounding.for_each(|span| labels[span.class] = Label::Present);
            } else {
                example.label(from, &mut own);
                labels.iter_mut().zip(&own).for_each(|(label, own)| *label = (*label).max(*own));
            }
        }
    }
}

/// A clip at a slightly different pitch and colour, as another individual or microphone might give it.
pub fn recoloured(clip: &Example, rng: &mut impl Rng) -> Example {
    let (bands, mut how) = (clip.power.ncols(), Augmentation { gain: 1.0, ..Augmentation::plain(clip, 0.0, rng) });
    let shift = bands as f32 / 32.0 * rng.random_range(-1.5..1.5);
    how.draw_from(clip, (0..bands).map(|band| band as f32 + shift), 4.0, rng);
    let classes = clip.spans.iter().map(|span| span.class + 1).max().unwrap_or(0);
    let mut mix =
        Mix { power: Matrix::zeros(clip.power.dim()), labels: Matrix::default((clip.power.nrows(), classes)) };
    mix.add(clip, &how);
    Example { power: mix.power, ..clip.clone() }
}

/// Gains that vary smoothly over the bands, by about `depth` decibels.
pub fn colour(bands: usize, depth: f32, rng: &mut impl Rng) -> Vec<f32> {
    let sizes =
        [1f32, 2.0, 3.0, 4.0, 5.0].map(|order| 0.7 * depth / order.sqrt() * rng.sample::<f32, _>(StandardNormal));
    let gain = |band: usize| {
        // Chebyshev's recurrence gives the cosine of each multiple of the angle.
        let first = (PI * band as f32 / bands as f32).cos();
        let step =
            |(sum, before, now): (f32, f32, f32), size: &f32| (sum + size * now, now, 2.0 * first * now - before);
        decibels(sizes.iter().fold((0.0, 1.0, first), step).0)
    };
    (0..bands).map(gain).collect()
}

pub fn decibels(level: f32) -> f32 {
    (level * (std::f32::consts::LN_10 / 10.0)).exp()
}

/// A number whose logarithm is uniform.
pub fn log_uniform(rng: &mut impl Rng, low: f32, high: f32) -> f32 {
    low * (high / low).powf(rng.random())
}
