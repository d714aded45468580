//! Mixtures of takes. Powers add, so a mixture is a sum of band powers and needs no audio.

use rand::prelude::*;

use super::corpus::Take;
use super::placement::{Placement, add, colour, decibels};
use crate::grid::Grid;
use crate::guide::learn::Example;
use crate::model::Settings;

/// Frames in each thread's share of a batch.
const SHARD_FRAMES: usize = 256;

/// Takes to draw mixtures from.
pub struct Pool<'a> {
    /// For each class, the takes that hold it.
    by_class: Vec<Vec<&'a Take>>,
    /// Those that hold no class: the user's clips, and synthetic ones.
    others: [Vec<&'a Take>; 2],
    recordings: Vec<&'a Take>,
    /// White noise, and the frequency of each band.
    hiss: &'a Grid,
    centres: Vec<f32>,
}

impl<'a> Pool<'a> {
    pub fn new(takes: &[&'a Take], strangers: &'a [Take], hiss: &'a Grid, settings: &Settings) -> Self {
        let (features, classes) = (settings.features, settings.classes.len());
        let those = |wanted: &dyn Fn(&Take) -> bool| takes.iter().copied().filter(|take| wanted(take)).collect();
        Self {
            by_class: (0..classes).map(|class| those(&|take| take.has(class))).collect(),
            others: [those(&|take| take.isolated && take.spans.is_empty()), strangers.iter().collect()],
            recordings: those(&|take| !take.isolated),
            hiss,
            centres: (1..=features.bands).map(|band| features.frequency(band as f32)).collect(),
        }
    }

    /// One thread's share of a batch. Calls in recordings are told apart by the song around them, so those get one
    /// long example, where clips get two.
    pub fn examples(&self, rng: &mut impl Rng) -> Vec<Example> {
        let count = if self.recordings.is_empty() { 2 } else { 1 };
        (0..count).map(|_| self.example(SHARD_FRAMES / count, rng)).collect()
    }

    /// A mixture in which every source is altered, as another individual or microphone might sound.
    fn example(&self, frames: usize, rng: &mut impl Rng) -> Example {
        // A recording of nothing is turned up until its hiss is as loud as a source.
        if rng.random_bool(0.02) {
            return Example { hiss: true, ..self.background(frames, rng.random_range(-3.0..2.0), rng) };
        }
        let hiss = if rng.random_bool(0.1) { -80.0 } else { rng.random_range(-45.0..-18.0) };
        let mut example = self.background(frames, hiss, rng);
        let mut sources = rng.random_range(1..=4);
        if let Some(take) = self.recordings.choose(rng) {
            sources = usize::from(rng.random_bool(0.75));
            if sources == 0 || rng.random_bool(0.5) {
                add(&mut example, take, &Placement::altered(take, frames, rng));
            }
        }
        let own = !self.others[0].is_empty() && rng.random_bool(0.5);
        if own || rng.random_bool(if self.recordings.is_empty() { 0.08 } else { 0.03 }) {
            self.others[usize::from(!own)]
                .choose(rng)
                .inspect(|take| add(&mut example, take, &Placement::altered(take, frames, rng)));
            sources = rng.random_range(0..=sources.min(2));
        }
        for takes in self.by_class.sample(rng, sources) {
            takes.choose(rng).inspect(|take| add(&mut example, take, &Placement::altered(take, frames, rng)));
        }
        // Some lack their top bands, as recordings at a lower sample rate do.
        let all = example.power.width();
        let bands = if rng.random_bool(0.08) { rng.random_range(all.div_ceil(3)..=all) } else { all };
        let gain = decibels(rng.random_range(-9.0..5.0));
        Example { power: example.power.part(0..frames, bands).map(|power| gain * power), ..example }
    }

    /// Clips as they are, one starting every second or two, with up to three at once. Each class's turn comes round
    /// in order, counted by `turn`.
    pub fn scene(&self, frames: usize, turn: &mut usize, rng: &mut impl Rng) -> Example {
        let mut scene = self.background(frames, -35.0, rng);
        let kinds: Vec<&Vec<&Take>> =
            self.by_class.iter().chain(&self.others[..1]).filter(|takes| !takes.is_empty()).collect();
        let (mut busy_until, mut start) = (vec![0; kinds.len()], rng.random_range(0..32));
        while start < frames && !kinds.is_empty() {
            let kind = (*turn + rng.random_range(..kinds.len().min(4))) % kinds.len();
            if busy_until[kind] <= start && busy_until.iter().filter(|&&end| end > start).count() < 3 {
                let take = kinds[kind][rng.random_range(..kinds[kind].len())];
                add(&mut scene, take, &Placement::plain(take, -(start as f32), rng));
                busy_until[kind] = start + take.power.len() + 16;
                *turn += 1;
            }
            start += rng.random_range(8..128);
        }
        scene
    }

    /// Coloured noise, at a level in decibels.
    fn background(&self, frames: usize, level: f32, rng: &mut impl Rng) -> Example {
        let (bands, start) = (self.hiss.width(), rng.random_range(..self.hiss.len()));
        // From white to a little steeper than brown.
        let (mut gains, slope) = (colour(bands, 7.0 * rng.random::<f32>().powi(2), rng), rng.random_range(-2.6..0.3));
        gains.iter_mut().zip(&self.centres).for_each(|(gain, hz)| *gain *= hz.powf(slope));
        let scale = decibels(level)
            / (0..bands).map(|band| gains[band] * self.hiss.column(band).take(32).sum::<f32>() / 32.0).sum::<f32>();
        let power = Grid::from_fn(frames, bands, |frame, band| {
            scale * gains[band] * self.hiss[(start + frame) % self.hiss.len()][band]
        });
        Example { power, sounding: Grid::filled(frames, self.by_class.len() + 1, false), hiss: false }
    }
}
