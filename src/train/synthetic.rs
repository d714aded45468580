//! Synthetic sounds that are no class: talk, music and birdsong. They have the fine structure in time and pitch that
//! the world model blurs.

use std::f32::consts::{PI, TAU};

use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use rand_distr::Exp1;
use rayon::prelude::*;

use super::augment::log_uniform;
use crate::features::Features;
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
            0 | 1 => canvas.talk(rng),
            2 => (0..rng.random_range(2..7)).for_each(|_| canvas.talk(rng)),
            3 | 4 => canvas.music(rng),
            _ => (0..rng.random_range(1..4)).for_each(|_| canvas.song(rng)),
        }
        canvas.reverberate(rng);
        canvas.power
    };
    (0..count).into_par_iter().map(make).collect()
}

/// The mean of some independent bins of noise.
fn fluctuation(bins: usize, rng: &mut impl Rng) -> f32 {
    rng.sample(rand_distr::Gamma::new(bins as f32, 1.0 / bins as f32).expect("there is at least one bin"))
}

impl Canvas<'_> {
    /// Syllables with a gliding pitch and moving formants, with fricatives and pauses between them.
    fn talk(&mut self, rng: &mut impl Rng) {
        let (pitch, size, tilt) =
            (log_uniform(rng, 85.0, 260.0), log_uniform(rng, 0.9, 1.2), rng.random_range(0.0..1.6));
        let (low_cut, breath) = (log_uniform(rng, 60.0, 400.0), log_uniform(rng, 0.003, 0.2));
        let vowel = |rng: &mut dyn Rng| {
            [(280.0, 800.0), (850.0, 2300.0), (2300.0, 3000.0), (3300.0, 4200.0)]
                .map(|(low, high)| size * rng.random_range(low..high))
        };
        let mut frame = 0;
        while frame < FRAMES {
            let (length, level) = (self.frames(log_uniform(rng, 0.08, 0.45)), log_uniform(rng, 0.06, 1.0));
            let (from, to, start, glide) =
                (vowel(rng), vowel(rng), pitch * log_uniform(rng, 0.8, 1.35), log_uniform(rng, 0.75, 1.25));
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
                    self.tone(frame + step, k as f32 * hz, envelope(k as f32 * hz) * log_uniform(rng, 0.6, 1.6))
                });
                self.noise(frame + step, |band_hz| breath * envelope(band_hz) / hz, rng);
            }
            frame += length;
            if rng.random_bool(0.35) {
                let (centre, level) = (log_uniform(rng, 2500.0, 7000.0), level * log_uniform(rng, 1e-6, 1e-4));
                for _ in 0..self.frames(log_uniform(rng, 0.04, 0.14)) {
                    self.noise(frame, |hz| level / (1.0 + (3.0 * (hz / centre).ln()).powi(4)), rng);
                    frame += 1;
                }
            }
            frame += if rng.random_bool(0.2) { self.frames(log_uniform(rng, 0.05, 0.7)) } else { 0 };
        }
    }

    /// A few plucked or bowed parts on one beat, sometimes with drums.
    fn music(&mut self, rng: &mut impl Rng) {
        let beat = log_uniform(rng, 0.11, 0.5);
        for _ in 0..rng.random_range(1..6) {
            let (root, rolloff, level) =
                (log_uniform(rng, 55.0, 900.0), rng.random_range(1.0..4.5), log_uniform(rng, 0.05, 1.0));
            let (ring, vibrato) = if rng.random_bool(0.6) {
                (log_uniform(rng, 0.05, 0.8), 0.0)
            } else {
                (20.0, rng.random_range(0.0..0.015))
            };
            let timbre: Vec<f32> = (1..=24).map(|k| log_uniform(rng, 0.2, 2.0) / (k as f32).powf(rolloff)).collect();
            let (mut time, timing) = (0.0, beat * 2f32.powi(rng.random_range(0..3)));
            while self.frames(time) < FRAMES {
                let (hz, length) =
                    (root * 2f32.powf(rng.random_range(0..13) as f32 / 12.0), timing * rng.random_range(1..3) as f32);
                let level = level * log_uniform(rng, 0.3, 1.0);
                for step in 0..self.frames(length) {
                    let (frame, age) = (self.frames(time) + step - 1, step as f32 * self.features.step() as f32);
                    let hz = hz * (1.0 + vibrato * (TAU * 5.5 * age).sin());
                    for (k, share) in (1..).zip(&timbre) {
                        let fade = (-age / ring * (1.0 + 0.15 * k as f32)).exp();
                        self.tone(frame, k as f32 * hz, level * share * fade * log_uniform(rng, 0.6, 1.6));
                    }
                }
                time += length;
            }
        }
        for _ in 0..rng.random_range(0..3) {
            let (centre, ring, period) = (
                log_uniform(rng, 60.0, 8000.0),
                log_uniform(rng, 0.02, 0.12),
                self.frames(beat * rng.random_range(1..4) as f32),
            );
            let level = log_uniform(rng, 0.003, 0.3) / centre;
            for frame in 0..FRAMES {
                let fade = (-((frame % period) as f32) * self.features.step() as f32 / ring).exp();
                self.noise(frame, |hz| level * fade / (1.0 + (1.5 * (hz / centre).ln()).powi(4)), rng);
            }
        }
    }

    /// A bird: phrases of a few kinds of syllable, each a whistle that sweeps and wavers.
    fn song(&mut self, rng: &mut impl Rng) {
        let (pitch, level) = (log_uniform(rng, 0.04, 0.8) * self.features.high_hz, log_uniform(rng, 0.05, 1.0));
        // Low voices, such as a crow's or a gull's, are rich in harmonics.
        let rolloff = log_uniform(rng, 2.0, 12.0) * (6.0 * pitch / self.features.high_hz).min(1.0).powi(2);
        let timbre: Vec<f32> = (1..=(self.features.high_hz / pitch) as u16 + 1)
            .map(|k| log_uniform(rng, 0.1, 1.0) * f32::from(k).powf(-1.0 - rolloff))
            .collect();
        let mut frame = rng.random_range(0..20);
        while frame < FRAMES {
            let (length, rest) = (log_uniform(rng, 1.0, 14.0) as usize, log_uniform(rng, 1.0, 8.0) as usize - 1);
            let [centre, sweep, arch] = [0.3, 0.4, 0.3].map(|size| size * rng.random_range(-1f32..1.0));
            let (buzz, drift) = (log_uniform(rng, 0.003, 0.12), rng.random_range(-0.03..0.03));
            for repeat in 0..log_uniform(rng, 1.0, 24.0 / length as f32 + 1.0) as usize {
                let level = level * log_uniform(rng, 0.3, 1.0);
                for point in 0..12 * length {
                    let along = point as f32 / (6 * length) as f32 - 1.0;
                    let wander = sweep * along + arch * along * along + buzz * rng.random_range(-1.0..1.0);
                    let (hz, power) =
                        (pitch * (centre + drift * repeat as f32 + wander).exp(), level * (1.0 - along * along));
                    // A window reaches into the next frame.
                    let at = frame + (point + rng.random_range(0..12)) / 12;
                    (1..=10).zip(&timbre).for_each(|(k, share)| self.tone(at, k as f32 * hz, power * share));
                }
                frame += length + rest;
            }
            frame += if rng.random_bool(0.25) { rng.random_range(0..40) } else { 0 };
        }
    }

    /// A room's tail, which decays at random in each band.
    fn reverberate(&mut self, rng: &mut impl Rng) {
        let (wet, kept) =
            (log_uniform(rng, 0.02, 1.0), (-self.features.step() as f32 / log_uniform(rng, 0.02, 0.15)).exp());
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
