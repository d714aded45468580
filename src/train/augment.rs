//! Laying one example into a mixture, as it is or altered.

use std::f32::consts::PI;

use rand::prelude::*;
use rand_distr::StandardNormal;

use super::corpus::Example;
use crate::guide::learn::Scene;
use crate::matrix::Rows;

/// How an example is laid into a mixture.
pub struct Augmentation {
    /// The example's frame that falls on the mixture's first.
    start: f32,
    /// Frames of the example for each of the mixture.
    speed: f32,
    /// Bands by which it moves down.
    shift: f32,
    /// The gain of each band.
    gains: Vec<f32>,
    /// The level of a room's echo, and the share of it that lasts from one frame to the next.
    echo: [f32; 2],
    /// Its swings in level over time are raised to this power.
    contrast: f32,
}

impl Augmentation {
    /// Unchanged but for its level.
    pub fn plain(example: &Example, start: f32, rng: &mut impl Rng) -> Self {
        let gains = vec![decibels(rng.random_range(-6.0..6.0)); example.power.ncols()];
        Self { start, speed: 1.0, shift: 0.0, gains, echo: [0.0; 2], contrast: 1.0 }
    }

    /// At a random speed, pitch and colour, with one of its events somewhere in a mixture of `frames`.
    pub fn altered(example: &Example, frames: usize, rng: &mut impl Rng) -> Self {
        let bands = example.power.ncols();
        let focus = example.spans.choose(rng).map_or(0..example.power.nrows(), |span| span.frames.clone());
        // A recording brings its own room and background, and bears changes of colour and speed better instead.
        let (stretch, depth) = if example.isolated { (0.15, 4.0) } else { (0.22, 6.0) };
        let speed = (stretch * rng.random_range(-1f32..1.0)).exp();
        let start = rng.random_range(focus) as f32 - rng.random_range(0.0..frames as f32) * speed;
        let mut augmentation = Self {
            speed,
            shift: bands as f32 / 32.0 * rng.random_range(-1.0..1.0),
            ..Self::plain(example, start, rng)
        };

        let tint = colour(bands, depth, rng);
        let mut mean = vec![1e-9; bands];
        example
            .power
            .row_slices()
            .step_by(4)
            .for_each(|row| mean.iter_mut().zip(row).for_each(|(mean, power)| *mean += power));
        let scale = mean.iter().sum::<f32>() / mean.iter().zip(&tint).map(|(mean, tint)| mean * tint).sum::<f32>();
        augmentation.gains.iter_mut().zip(tint).for_each(|(gain, tint)| *gain *= tint * scale);
        if example.isolated {
            augmentation.contrast = rng.random_range(0.75..1.25);
            if rng.random_bool(0.3) {
                augmentation.echo = [decibels(rng.random_range(-15.0..0.0)), rng.random_range(0.3..0.85)];
            }
        }
        augmentation
    }
}

/// A clip has ends, but a recording goes round, since its background never starts or stops. Whatever is no class is
/// marked in the last column.
pub fn add(scene: &mut Scene, example: &Example, augmentation: &Augmentation) {
    let (frames, bands, unknown) = (example.power.nrows() as isize, example.power.ncols(), scene.sounding.ncols() - 1);
    let taps: Vec<(usize, f32)> = (0..bands)
        .map(|band| (band as f32 + augmentation.shift).clamp(0.0, (bands - 1) as f32))
        .map(|position| (position as usize, position.fract()))
        .collect();
    let ([wet, kept], mut tail) = (augmentation.echo, vec![0.0; bands]);
    for (frame, (power, sounding)) in scene.power.row_slices_mut().zip(scene.sounding.row_slices_mut()).enumerate() {
        let from = (augmentation.start + frame as f32 * augmentation.speed).floor() as isize;
        if example.isolated && !(0..frames).contains(&from) {
            continue;
        }
        let from = from.rem_euclid(frames) as usize;
        let source = example.power.row_slice(from);
        let swing = (source.iter().sum::<f32>() + 0.003).powf(augmentation.contrast - 1.0);
        for (((power, tail), gain), &(band, upper)) in
            power.iter_mut().zip(&mut tail).zip(&augmentation.gains).zip(&taps)
        {
            let direct = swing * gain * (source[band] + upper * (source[(band + 1).min(bands - 1)] - source[band]));
            *power += direct + wet * *tail;
            // The small constant keeps a dying echo clear of subnormal numbers, which are slow.
            *tail += (1.0 - kept) * (direct + 1e-20 - *tail);
        }
        example.spans.iter().filter(|span| span.frames.contains(&from)).for_each(|span| sounding[span.class] = true);
        sounding[unknown] |= !example.isolated || example.spans.is_empty();
    }
}

/// Gains that vary smoothly over the bands, by about `depth` decibels.
pub fn colour(bands: usize, depth: f32, rng: &mut impl Rng) -> Vec<f32> {
    let waves = [1f32, 2.0, 3.0, 4.0, 5.0]
        .map(|order| (order, 0.7 * depth / order.sqrt() * rng.sample::<f32, _>(StandardNormal)));
    let gain =
        |band: usize| waves.iter().map(|(order, size)| size * (PI * order * band as f32 / bands as f32).cos()).sum();
    (0..bands).map(|band| decibels(gain(band))).collect()
}

pub fn decibels(level: f32) -> f32 {
    10f32.powf(level / 10.0)
}
