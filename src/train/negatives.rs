//! Synthetic sounds that are no class: talk and music. They teach the unknown source where the user's own
//! examples of other sounds are few or none.

use std::f32::consts::{PI, TAU};

use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use rand_distr::Exp1;
use rayon::prelude::*;

use crate::error::Result;
use crate::features::{Extractor, Features};
use crate::matrix::{Matrix, Rows};

/// Frames in each.
const FRAMES: usize = 160;

/// A power spectrum that sounds are drawn into, a frame at a time.
struct Canvas<'a> {
    features: &'a Features,
    power: Matrix,
}

/// Band powers of `count` different sounds, at no particular level.
pub fn negatives(features: &Features, count: usize, seed: u64) -> Vec<Matrix> {
    let make = |number: usize| {
        let rng = &mut Xoshiro256PlusPlus::seed_from_u64(seed ^ number as u64);
        let mut canvas = Canvas { features, power: Matrix::zeros((FRAMES, features.bands)) };
        match number % 8 {
            0..=2 => canvas.talk(rng),
            3 => (0..rng.random_range(2..7)).for_each(|_| canvas.talk(rng)),
            _ => canvas.music(rng),
        }
        canvas.reverberate(rng);
        canvas.power
    };
    (0..count).into_par_iter().map(make).collect()
}

/// Band powers of white noise. They come from samples, so that neighbouring frames and bands vary together as they
/// do in a recording.
pub fn hiss(features: &Features, frames: usize, rng: &mut impl Rng) -> Result<Matrix> {
    let samples: Vec<f32> = (0..frames * features.hop + features.frame).map(|_| rng.random_range(-1.0..1.0)).collect();
    Extractor::new(*features)?.power(&samples, features.sample_rate)
}

/// The mean of some independent bins of noise.
fn fluctuation(bins: usize, rng: &mut impl Rng) -> f32 {
    rng.sample(rand_distr::Gamma::new(bins as f32, 1.0 / bins as f32).expect("there is at least one bin"))
}

/// A number whose logarithm is uniform.
fn spread(rng: &mut impl Rng, low: f32, high: f32) -> f32 {
    low * (high / low).powf(rng.random())
}

impl Canvas<'_> {
    /// Syllables with a gliding pitch and moving formants, with fricatives and pauses between them.
    fn talk(&mut self, rng: &mut impl Rng) {
        let (pitch, size, tilt) = (spread(rng, 85.0, 260.0), spread(rng, 0.9, 1.2), rng.random_range(0.0..1.6));
        let (low_cut, breath) = (spread(rng, 60.0, 400.0), spread(rng, 0.003, 0.2));
        let vowel = |rng: &mut dyn Rng| {
            [(280.0, 800.0), (850.0, 2300.0), (2300.0, 3000.0), (3300.0, 4200.0)]
                .map(|(low, high)| size * rng.random_range(low..high))
        };
        let mut frame = 0;
        while frame < FRAMES {
            let (length, level) = (self.frames(spread(rng, 0.08, 0.45)), spread(rng, 0.06, 1.0));
            let (from, to, start, glide) =
                (vowel(rng), vowel(rng), pitch * spread(rng, 0.8, 1.35), spread(rng, 0.75, 1.25));
            for step in 0..length {
                let progress = (step as f32 + 0.5) / length as f32;
                let envelope = |hz: f32| {
                    let resonance = |(from, to): (&f32, &f32)| {
                        let ratio = hz / (from + (to - from) * progress);
                        1.0 / ((1.0 - ratio * ratio).powi(2) + 0.02 * ratio * ratio)
                            * (ratio * ratio).max(1.0).powf(0.6)
                    };
                    let shape =
                        from.iter().zip(&to).map(resonance).product::<f32>() / (1.0 + hz / 150.0).powf(2.0 + tilt);
                    level * (PI * progress).sin() * shape / (1.0 + (low_cut / hz).powi(4))
                };
                let hz = start * glide.powf(progress);
                (1..=(6000.0 / hz) as usize).for_each(|k| {
                    self.tone(frame + step, k as f32 * hz, envelope(k as f32 * hz) * spread(rng, 0.6, 1.6))
                });
                self.noise(frame + step, |band_hz| breath * envelope(band_hz) / hz, rng);
            }
            frame += length;
            if rng.random_bool(0.35) {
                let (centre, level) = (spread(rng, 2500.0, 7000.0), level * spread(rng, 1e-6, 1e-4));
                for _ in 0..self.frames(spread(rng, 0.04, 0.14)) {
                    self.noise(frame, |hz| level / (1.0 + (3.0 * (hz / centre).ln()).powi(4)), rng);
                    frame += 1;
                }
            }
            frame += if rng.random_bool(0.2) { self.frames(spread(rng, 0.05, 0.7)) } else { 0 };
        }
    }

    /// A few plucked or bowed parts on one beat, sometimes with drums.
    fn music(&mut self, rng: &mut impl Rng) {
        let beat = spread(rng, 0.11, 0.5);
        for _ in 0..rng.random_range(1..6) {
            let (root, rolloff, level) = (spread(rng, 55.0, 900.0), rng.random_range(1.0..4.5), spread(rng, 0.05, 1.0));
            let (ring, vibrato) =
                if rng.random_bool(0.6) { (spread(rng, 0.05, 0.8), 0.0) } else { (20.0, rng.random_range(0.0..0.015)) };
            let timbre: Vec<f32> = (1..=24).map(|k| spread(rng, 0.2, 2.0) / (k as f32).powf(rolloff)).collect();
            let (mut time, timing) = (0.0, beat * 2f32.powi(rng.random_range(0..3)));
            while self.frames(time) < FRAMES {
                let (hz, length) =
                    (root * 2f32.powf(rng.random_range(0..13) as f32 / 12.0), timing * rng.random_range(1..3) as f32);
                let level = level * spread(rng, 0.3, 1.0);
                for step in 0..self.frames(length) {
                    let (frame, age) = (self.frames(time) + step - 1, step as f32 * self.features.step() as f32);
                    let hz = hz * (1.0 + vibrato * (TAU * 5.5 * age).sin());
                    for (k, share) in (1..).zip(&timbre) {
                        let fade = (-age / ring * (1.0 + 0.15 * k as f32)).exp();
                        self.tone(frame, k as f32 * hz, level * share * fade * spread(rng, 0.6, 1.6));
                    }
                }
                time += length;
            }
        }
        for _ in 0..rng.random_range(0..3) {
            let (centre, ring, period) =
                (spread(rng, 60.0, 8000.0), spread(rng, 0.02, 0.12), self.frames(beat * rng.random_range(1..4) as f32));
            let level = spread(rng, 0.003, 0.3) / centre;
            for frame in 0..FRAMES {
                let fade = (-((frame % period) as f32) * self.features.step() as f32 / ring).exp();
                self.noise(frame, |hz| level * fade / (1.0 + (1.5 * (hz / centre).ln()).powi(4)), rng);
            }
        }
    }

    /// A room's tail, which decays at random in each band.
    fn reverberate(&mut self, rng: &mut impl Rng) {
        let (wet, kept) = (spread(rng, 0.02, 1.0), (-self.features.step() as f32 / spread(rng, 0.02, 0.15)).exp());
        let mut tail = vec![0.0; self.features.bands];
        for frame in self.power.row_slices_mut() {
            for (power, tail) in frame.iter_mut().zip(&mut tail) {
                *tail += (1.0 - kept) * (*power - *tail);
                *power += wet * *tail * 0.5 * (rng.sample::<f32, _>(Exp1) + 1.0);
            }
        }
    }

    /// A sinusoid, which the window spreads over about three bins.
    fn tone(&mut self, frame: usize, hz: f32, power: f32) {
        for (offset, share) in [(-1.0, 0.17), (0.0, 0.66), (1.0, 0.17)] {
            let position = self.features.position(hz + offset * self.features.bin_hz());
            for (band, weight) in
                [(position.floor() - 1.0, 1.0 - position.fract()), (position.floor(), position.fract())]
            {
                if frame < FRAMES && (0.0..self.features.bands as f32).contains(&band) {
                    self.power[[frame, band as usize]] += power * share * weight;
                }
            }
        }
    }

    /// Noise with some power per hertz.
    fn noise(&mut self, frame: usize, density: impl Fn(f32) -> f32, rng: &mut impl Rng) {
        for band in (0..self.features.bands).filter(|_| frame < FRAMES) {
            let power = density(self.features.frequency(band as f32 + 1.0))
                * self.width(band)
                * fluctuation(self.bins(band), rng);
            self.power[[frame, band]] += power;
        }
    }

    fn width(&self, band: usize) -> f32 {
        self.features.frequency(band as f32 + 1.5) - self.features.frequency(band as f32 + 0.5)
    }

    /// How many independent bins a band sums.
    fn bins(&self, band: usize) -> usize {
        (0.75 * self.width(band) / self.features.bin_hz()) as usize + 1
    }

    fn frames(&self, seconds: f32) -> usize {
        self.features.frames_in(seconds.into()).max(1)
    }
}
