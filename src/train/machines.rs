//! Synthetic fans, pumps and buildings, which are no class. They come from samples, since the guide would tell a drawn
//! one from a real one by how its bands fluctuate.

use std::f32::consts::TAU;

use rand::prelude::*;

use super::augment::{decibels, log_uniform};
use super::noise::Noise;
use crate::features::Features;
use crate::matrix::Matrix;

/// What a class that sounds like these might be called.
pub const NAMES: &str = "engine fan generator hum machine motor pump";

const PARTS: usize = 16;

/// Noise through some resonances, and the harmonics of a shaft. The band powers are at no particular level.
pub fn machine(noise: &Noise, frames: usize, rng: &mut impl Rng) -> Matrix {
    let Features { sample_rate, frame, hop, low_hz, high_hz, .. } = noise.features;
    let lowest = low_hz.max(high_hz / 200.0);
    let (shaft, tilt) = (log_uniform(rng, 0.6 * lowest, 4.0 * lowest), rng.random_range(0.0..1.2));
    let (tonal, top) = (log_uniform(rng, 0.05, 3.0), log_uniform(rng, high_hz / 12.0, high_hz));
    // Each part is a complex one-pole filter. A resonance is driven by noise, and a harmonic rings on undamped.
    let [mut cosines, mut sines, mut drives, mut reals, mut imaginaries] = [[0f32; PARTS]; 5];
    for part in 0..PARTS {
        let (free, harmonic) = (log_uniform(rng, lowest, top), part % 2 == 1);
        let hz = if harmonic && part > 4 { (free / shaft).ceil() * shaft } else { free };
        let (angle, level) = (TAU * hz / sample_rate as f32, log_uniform(rng, 0.08, 1.0) * (lowest / hz).powf(tilt));
        let radius = if harmonic { 1.0 } else { (-angle / log_uniform(rng, 1.0, 40.0)).exp() };
        (cosines[part], sines[part]) = (radius * angle.cos(), radius * angle.sin());
        drives[part] = level * (3.0 * (1.0 - radius * radius)).sqrt();
        reals[part] = if harmonic { tonal * level } else { 0.0 };
    }
    let sample = |_: usize| {
        let white = rng.random::<f32>() * 2.0 - 1.0;
        for part in 0..PARTS {
            (reals[part], imaginaries[part]) = (
                cosines[part] * reals[part] - sines[part] * imaginaries[part] + drives[part] * white,
                sines[part] * reals[part] + cosines[part] * imaginaries[part],
            );
        }
        imaginaries.iter().sum::<f32>()
    };
    let power = noise.extractor.transform(&(0..frames * hop + frame).map(sample).collect::<Vec<_>>());
    let level = power.sum() / power.nrows() as f32;
    noise.hiss(power.nrows(), rng) * (level * decibels(rng.random_range(-35.0..-5.0))) + power
}
