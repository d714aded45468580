//! Mixtures of examples. Powers add, so a mixture is a sum of band powers and needs no audio.

use ndarray::s;
use rand::prelude::*;

use super::augment::{Augmentation, add, colour, decibels};
use super::corpus::Example;
use crate::guide::learn::Scene;
use crate::matrix::{Matrix, Rows};
use crate::model::Settings;

/// Frames in each thread's share of a batch.
const SHARD_FRAMES: usize = 256;

/// Examples to draw mixtures from.
pub struct Pool<'a> {
    /// For each class, the examples that hold it.
    by_class: Vec<Vec<&'a Example>>,
    /// Those that hold no class: the user's clips, and synthetic ones.
    others: [Vec<&'a Example>; 2],
    recordings: Vec<&'a Example>,
    /// White noise, and the frequency of each band.
    hiss: &'a Matrix,
    centres: Vec<f32>,
}

impl<'a> Pool<'a> {
    pub fn new(examples: &[&'a Example], negatives: &'a [Example], hiss: &'a Matrix, settings: &Settings) -> Self {
        let (features, classes) = (settings.features, settings.classes.len());
        let those =
            |wanted: &dyn Fn(&Example) -> bool| examples.iter().copied().filter(|example| wanted(example)).collect();
        Self {
            by_class: (0..classes).map(|class| those(&|example| example.has(class))).collect(),
            others: [those(&|example| example.isolated && example.spans.is_empty()), negatives.iter().collect()],
            recordings: those(&|example| !example.isolated),
            hiss,
            centres: (1..=features.bands).map(|band| features.frequency(band as f32)).collect(),
        }
    }

    /// One thread's share of a batch. Calls in recordings are told apart by the song around them, so those get one
    /// long scene, where clips get two.
    pub fn batch(&self, rng: &mut impl Rng) -> Vec<Scene> {
        let count = if self.recordings.is_empty() { 2 } else { 1 };
        (0..count).map(|_| self.example(SHARD_FRAMES / count, rng)).collect()
    }

    /// A mixture in which every source is altered, as another individual or microphone might sound.
    fn example(&self, frames: usize, rng: &mut impl Rng) -> Scene {
        // A recording of nothing is turned up until its hiss is as loud as a source.
        if rng.random_bool(0.02) {
            return Scene { hiss: true, ..self.background(frames, rng.random_range(-3.0..2.0), rng) };
        }
        let hiss = if rng.random_bool(0.1) { -80.0 } else { rng.random_range(-45.0..-18.0) };
        let mut scene = self.background(frames, hiss, rng);
        let mut sources = rng.random_range(1..=4);
        if let Some(example) = self.recordings.choose(rng) {
            sources = usize::from(rng.random_bool(0.75));
            if sources == 0 || rng.random_bool(0.5) {
                add(&mut scene, example, &Augmentation::altered(example, frames, rng));
            }
        }
        let own = !self.others[0].is_empty() && rng.random_bool(0.5);
        if own || rng.random_bool(if self.recordings.is_empty() { 0.08 } else { 0.03 }) {
            self.others[usize::from(!own)]
                .choose(rng)
                .inspect(|example| add(&mut scene, example, &Augmentation::altered(example, frames, rng)));
            sources = rng.random_range(0..=sources.min(2));
        }
        for examples in self.by_class.sample(rng, sources) {
            examples
                .choose(rng)
                .inspect(|example| add(&mut scene, example, &Augmentation::altered(example, frames, rng)));
        }
        // Some lack their top bands, as recordings at a lower sample rate do.
        let all = scene.power.ncols();
        let bands = if rng.random_bool(0.08) { rng.random_range(all.div_ceil(3)..=all) } else { all };
        let gain = decibels(rng.random_range(-9.0..5.0));
        Scene { power: scene.power.slice(s![.., ..bands]).as_standard_layout().mapv(|power| gain * power), ..scene }
    }

    /// Clips as they are, one starting every second or two, with up to three at once. Each class's turn comes round
    /// in order, counted by `turn`.
    pub fn scene(&self, frames: usize, turn: &mut usize, rng: &mut impl Rng) -> Scene {
        let mut scene = self.background(frames, -35.0, rng);
        let kinds: Vec<&Vec<&Example>> =
            self.by_class.iter().chain(&self.others[..1]).filter(|examples| !examples.is_empty()).collect();
        let (mut busy_until, mut start) = (vec![0; kinds.len()], rng.random_range(0..32));
        while start < frames && !kinds.is_empty() {
            let kind = (*turn + rng.random_range(..kinds.len().min(4))) % kinds.len();
            if busy_until[kind] <= start && busy_until.iter().filter(|&&end| end > start).count() < 3 {
                let example = kinds[kind][rng.random_range(..kinds[kind].len())];
                add(&mut scene, example, &Augmentation::plain(example, -(start as f32), rng));
                busy_until[kind] = start + example.power.nrows() + 16;
                *turn += 1;
            }
            start += rng.random_range(8..128);
        }
        scene
    }

    /// Coloured noise, at a level in decibels.
    fn background(&self, frames: usize, level: f32, rng: &mut impl Rng) -> Scene {
        let (bands, start) = (self.hiss.ncols(), rng.random_range(..self.hiss.nrows()));
        // From white to a little steeper than brown.
        let (mut gains, slope) = (colour(bands, 7.0 * rng.random::<f32>().powi(2), rng), rng.random_range(-2.6..0.3));
        gains.iter_mut().zip(&self.centres).for_each(|(gain, hz)| *gain *= hz.powf(slope));
        let scale = decibels(level)
            / (0..bands)
                .map(|band| gains[band] * self.hiss.column_cells(band).take(32).sum::<f32>() / 32.0)
                .sum::<f32>();
        let power = Matrix::from_shape_fn((frames, bands), |(frame, band)| {
            scale * gains[band] * self.hiss[[(start + frame) % self.hiss.nrows(), band]]
        });
        Scene { power, sounding: Matrix::from_elem((frames, self.by_class.len() + 1), false), hiss: false }
    }
}
