//! Synthetic dogs and birds, for the demonstration and for tests that need no recordings.

use std::f32::consts::{PI, TAU};
use std::path::Path;

use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;

use crate::audio;
use crate::error::{Error, Result};
use crate::events::Event;

/// The sample rate of everything made here.
pub const SAMPLE_RATE: u32 = 16_000;
const RATE: f32 = SAMPLE_RATE as f32;

/// Something that makes sound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Animal {
    /// Rough, falling, harmonic bursts.
    Dog,
    /// Quick whistled sweeps.
    Bird,
}

impl Animal {
    /// Its class name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Dog => "dog",
            Self::Bird => "bird",
        }
    }

    /// Calls that fill `seconds`. Each seed is a different individual.
    pub fn calls(self, seconds: f64, seed: u64) -> Vec<f32> {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let size = rng.random_range(0.85..1.2);
        let length = (seconds * f64::from(SAMPLE_RATE)) as usize;
        let mut samples = Vec::new();
        while samples.len() < length {
            let (call, pause) = match self {
                Self::Dog => (bark(size, &mut rng), rng.random_range(0.05..0.12)),
                Self::Bird => (chirp(size, &mut rng), rng.random_range(0.02..0.06)),
            };
            samples.extend(call);
            samples.extend(std::iter::repeat_n(0.0, (pause * RATE) as usize));
        }
        samples.truncate(length);
        samples
    }
}

fn bark(size: f32, rng: &mut impl Rng) -> Vec<f32> {
    let (length, pitch) = (rng.random_range(0.18..0.3) * RATE, rng.random_range(330.0..400.0) / size);
    let formants = |hz: f32| {
        1.0 / (1.0 + ((hz * size - 650.0) / 250.0).powi(2)) + 0.4 / (1.0 + ((hz * size - 1500.0) / 300.0).powi(2))
    };
    let (mut phase, mut breath) = (0.0, 0.0);
    let sample = |index: usize| {
        let progress = index as f32 / length;
        let hz = pitch * (1.15 - 0.4 * progress) * rng.random_range(0.7..1.3);
        phase = (phase + TAU * hz / RATE) % TAU;
        breath = 0.8 * breath + rng.random_range(-0.15..0.15);
        let voice: f32 = (1..=8).map(|harmonic| harmonic as f32).map(|k| formants(k * pitch) * (k * phase).sin()).sum();
        0.16 * (PI * progress.sqrt()).sin() * (voice + breath)
    };
    (0..length as usize).map(sample).collect()
}

fn chirp(size: f32, rng: &mut impl Rng) -> Vec<f32> {
    let length = rng.random_range(0.07..0.16) * RATE;
    let [from, to] = [(); 2].map(|()| rng.random_range(2600.0..3900.0) / size);
    let mut phase = 0.0;
    let sample = |index: usize| {
        let progress = index as f32 / length;
        let hz = from + (to - from) * progress + 120.0 * (TAU * 60.0 * index as f32 / RATE).sin();
        phase = (phase + TAU * hz / RATE) % TAU;
        0.15 * (PI * progress).sin() * phase.sin()
    };
    (0..length as usize).map(sample).collect()
}

/// Animals calling from an onset to an offset, over faint hiss, and the truth about them.
pub fn scene(parts: &[(Animal, f64, f64)], seconds: f64, seed: u64) -> (Vec<f32>, Vec<Event>) {
    (
        mixed(parts, seconds, seed, None),
        parts.iter().map(|&(animal, onset, offset)| Event::new(onset, offset, animal.name())).collect(),
    )
}

/// The samples of a scene, or of `only` one animal in it.
fn mixed(parts: &[(Animal, f64, f64)], seconds: f64, seed: u64, only: Option<Animal>) -> Vec<f32> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let at = |time: f64| (time * f64::from(SAMPLE_RATE)) as usize;
    let mut samples: Vec<f32> =
        (0..at(seconds)).map(|_| rng.random_range(-0.002..0.002) * f32::from(only.is_none())).collect();
    for &(animal, onset, offset) in parts {
        let calls =
            animal.calls(offset - onset, rng.random()).into_iter().filter(|_| only.is_none_or(|only| only == animal));
        samples.iter_mut().skip(at(onset)).zip(calls).for_each(|(sum, sample)| *sum += sample);
    }
    samples
}

/// The scene of the paper's Figure 3: a dog, then a bird, then both, then the dog. It changes at the figure's frames
/// 55, 100, 142 and 205, each of 32 ms.
pub fn figure_3(seed: u64) -> (Vec<f32>, Vec<Event>) {
    let parts = figure_3_times();
    scene(&parts, parts[2].2, seed)
}

/// Each animal of that scene alone.
pub fn figure_3_parts(seed: u64) -> [(Animal, Vec<f32>); 2] {
    let parts = figure_3_times();
    [Animal::Dog, Animal::Bird].map(|animal| (animal, mixed(&parts, parts[2].2, seed, Some(animal))))
}

fn figure_3_times() -> [(Animal, f64, f64); 3] {
    let [first, second, third, end] = [55.0, 100.0, 142.0, 205.0].map(|frame| frame * 0.032);
    [(Animal::Dog, 0.0, first), (Animal::Bird, first, third), (Animal::Dog, second, end)]
}

/// Writes a training folder with `clips` individuals of each animal, none of whom is in any scene.
pub fn write_clips(folder: &Path, clips: u64) -> Result<()> {
    for animal in [Animal::Dog, Animal::Bird] {
        let folder = folder.join(animal.name());
        std::fs::create_dir_all(&folder).map_err(Error::io(&folder))?;
        for clip in 0..clips {
            audio::save(&folder.join(format!("{}{clip}.wav", animal.name())), &animal.calls(3.0, clip), SAMPLE_RATE)?;
        }
    }
    Ok(())
}
