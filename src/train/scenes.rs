//! The mixtures that the guide learns from.

use std::ops::Range;

use ndarray::s;
use rand::prelude::*;

use super::augment::{Augmentation, Mix, decibels, log_uniform};
use super::example::Example;
use super::negatives::{BED_FRAMES, Negatives, holds_level};
use super::noise::Noise;
use crate::features::level;
use crate::guide;
use crate::guide::learn::{Label, Scene};
use crate::matrix::{Matrix, Rows};
use crate::model::{GuideSettings, Output, Settings};

/// Frames in each thread's share of a batch.
const SHARD_FRAMES: usize = 256;

/// A sound of this many frames can stand alone for its class.
const BURST_FRAMES: usize = 5;

/// Examples to draw mixtures from.
pub struct Pool<'a> {
    settings: &'a Settings,
    pub negatives: &'a Negatives<'a>,
    /// For each class, the examples that hold it.
    pub by_class: Vec<Vec<&'a Example>>,
    /// The recordings, and the stretches of them in which a class was rejected.
    recordings: Vec<&'a Example>,
    rejected: Vec<(&'a Example, Range<usize>)>,
    /// The clips in which a class holds its level.
    steady: Vec<&'a Example>,
    /// Unlabelled recordings of the user's sites.
    site: &'a [Example],
    /// The share of the classes' events that are in recordings rather than clips.
    continuous: f64,
}

impl<'a> Pool<'a> {
    pub fn new(
        examples: &[&'a Example],
        site: &'a [Example],
        negatives: &'a Negatives<'a>,
        settings: &'a Settings,
    ) -> Self {
        let mut by_class = vec![Vec::new(); settings.classes.len()];
        let (mut recordings, mut rejected) = (Vec::new(), Vec::new());
        for &example in examples {
            let mut classes: Vec<usize> = example.spans.iter().map(|span| span.class).collect();
            classes.sort_unstable();
            classes.dedup();
            classes.into_iter().for_each(|class| by_class[class].push(example));
            recordings.extend((!example.isolated).then_some(example));
            let absent = example.exceptions.iter().filter(|exception| exception.label == Label::Absent);
            rejected.extend(absent.map(|exception| (example, exception.frames.clone())));
        }
        let all = by_class.iter().flatten();
        let continuous = all.clone().filter(|example| !example.isolated).count() as f64 / all.count().max(1) as f64;
        let steady = examples
            .iter()
            .copied()
            .filter(|clip| clip.isolated && !clip.spans.is_empty() && holds_level(&clip.power))
            .collect();
        Self { settings, negatives, by_class, steady, recordings, rejected, site, continuous }
    }

    /// One thread's share of a batch. Calls in recordings are told apart by the song around them, so those get one
    /// long scene, where clips get two, or a few as short as a short file.
    pub fn batch(&self, rng: &mut impl Rng) -> Vec<Scene> {
        let continuous = rng.random_bool(self.continuous);
        let lengths: &[usize] = match rng.random_range(0..12) {
            _ if continuous => &[SHARD_FRAMES],
            0..=1 => &[SHARD_FRAMES * 3 / 16, SHARD_FRAMES * 13 / 16],
            2..=6 => &[SHARD_FRAMES / 2; 2],
            _ => &[SHARD_FRAMES],
        };
        lengths.iter().map(|&frames| self.scene(frames, continuous, rng)).collect()
    }

    /// A mixture in which every source is altered, as another individual or microphone might sound.
    fn scene(&self, frames: usize, continuous: bool, rng: &mut impl Rng) -> Scene {
        let hiss = if rng.random_bool(0.1) { -75.0 } else { rng.random_range(-45.0..-18.0) };
        let mut mix = self.negatives.quiet(frames, self.by_class.len(), hiss, rng);

        // A scene is cut from a longer recording, whose floor most of its sounds were no part of. Without that past, a
        // class would too often be the background, and every steady noise would be taken for one.
        let mut earlier = lowest(&mix.power);
        let sparse = rng.random_bool(if continuous { 0.15 } else { 0.45 });
        let own_site = !self.site.is_empty()
            && rng.random_bool(if sparse {
                0.5
            } else if continuous {
                0.25
            } else {
                0.0
            });
        let mut sources = if sparse { usize::from(rng.random_bool(0.45)) } else { rng.random_range(1..=4) };
        if let Some((example, focus)) = self.rejected.choose(rng).filter(|_| rng.random_bool(0.12)) {
            let mut how = Augmentation::altered(example, focus.clone(), frames, rng);
            // At other pitches, a few rejected sounds stand for their like.
            if rng.random_bool(0.7) {
                let Noise { features, centres, .. } = self.negatives.noise;
                how.transpose(example, log_uniform(rng, 1.0 / 1.35, 1.35), features, centres, rng);
                how.start = rng.random_range(focus.clone()) as f32 - rng.random_range(0.0..frames as f32) * how.speed;
            }
            mix.add(example, &how);
            sources = usize::from(rng.random_bool(0.5));
        } else if let Some(example) = self.site.choose(rng).filter(|_| own_site) {
            mix.add(example, &Augmentation::altered(example, 0..example.power.nrows(), frames, rng));
            sources = sources.min(1);
        } else if let Some(clip) = self.steady.choose(rng).filter(|_| sparse && rng.random_bool(0.16)) {
            // A class is the bed, as rain is for hours. Otherwise only other sounds would be heard without their start.
            let mut how = Augmentation::altered(clip, 0..clip.power.nrows(), frames, rng);
            how.throughout(clip.power.nrows(), frames, rng);
            mix.add(clip, &how);
            if rng.random_bool(0.3) {
                self.negatives.add(&mut mix, false, rng.random_range(-9.0..3.0), rng);
            }
            sources = sources.min(usize::from(rng.random_bool(0.4)));
            earlier.clear();
        } else if sparse && rng.random_bool(0.95) {
            self.negatives.add_beds(&mut mix, rng);
            if rng.random_bool(0.8) {
                earlier = lowest(&mix.power);
            }
            self.negatives.add_events(&mut mix, rng);
        } else if continuous && !sparse {
            sources = usize::from(rng.random_bool(0.75));
            if let Some(example) = self.recordings.choose(rng).filter(|_| sources == 0 || rng.random_bool(0.5)) {
                self.add_example(&mut mix, example, None, 0.0, rng);
            }
            if rng.random_bool(0.2) {
                self.negatives.add(&mut mix, rng.random(), rng.random_range(-9.0..3.0), rng);
            }
        } else if !sparse && rng.random_bool(0.12) {
            self.negatives.add(&mut mix, rng.random(), rng.random_range(-9.0..0.0), rng);
        }

        if continuous || own_site || rng.random_bool(0.17) {
            earlier.clear();
        } else if let Some(clip) = self.steady.choose(rng).filter(|_| !sparse && rng.random_bool(0.5)) {
            let gain = decibels(rng.random_range(-12.0..0.0));
            earlier.iter_mut().zip(&clip.spectrum).for_each(|(floor, power)| *floor += gain * power);
        }
        // A recording brings other sound with it, so it is added before that is measured.
        let classes = rand::seq::index::sample(rng, self.by_class.len(), sources.min(self.by_class.len()));
        let chosen: Vec<_> =
            classes.into_iter().filter_map(|class| Some((class, *self.by_class[class].choose(rng)?))).collect();
        for &(class, example) in chosen.iter().filter(|(_, example)| !example.isolated) {
            self.add_example(&mut mix, example, Some(class), 0.0, rng);
        }
        let bang = rng.random_bool(0.06).then(|| self.add_bang(&mut mix.clone(), rng));
        let level =
            if sparse { 10.0 * (mix.power.sum() / frames as f32).log10() + rng.random_range(0.0..24.0) } else { 0.0 };
        bang.iter().for_each(|bang| mix.power += bang);
        let other = mix.clone();
        for &(class, example) in chosen.iter().filter(|(_, example)| example.isolated) {
            if let Some(burst) = (sparse && rng.random_bool(0.3)).then(|| burst(example, rng)).flatten() {
                self.add_example(&mut mix, &burst, Some(class), level, rng);
                continue;
            }
            self.add_example(&mut mix, example, Some(class), level, rng);
            // Two of a kind together are a third.
            if let Some(second) =
                self.by_class[class].choose(rng).filter(|second| second.isolated && rng.random_bool(0.25))
            {
                self.add_example(&mut mix, second, Some(class), level - 3.0, rng);
            }
        }
        // Some lack their top bands, as recordings at a lower sample rate do.
        let all = mix.power.ncols();
        if rng.random_bool(0.08) {
            mix.power =
                mix.power.slice(s![.., ..rng.random_range(all.div_ceil(3)..=all)]).as_standard_layout().into_owned();
        }
        self.label(mix, &other, &earlier)
    }

    /// Adds an example at a level in decibels, with an event of the class, if one is given, in the mixture.
    pub fn add_example(&self, mix: &mut Mix, example: &Example, class: Option<usize>, level: f32, rng: &mut impl Rng) {
        let (frames, length) = (mix.power.nrows(), example.power.nrows());
        let span = example.spans.iter().filter(|span| class.is_none_or(|class| span.class == class)).choose(rng);
        let mut how = Augmentation::altered(example, span.map_or(0..length, |span| span.frames.clone()), frames, rng);
        how.gain *= decibels(level);
        let steady =
            example.isolated && length >= BED_FRAMES && span.is_some_and(|span| span.frames.len() * 10 >= length * 9);
        if steady && rng.random_bool(0.15) {
            // It lasts throughout, as in the middle of a long event.
            how.throughout(length, frames, rng);
        }
        mix.add(example, &how);
        // Short calls come in series, with pauses that must not be bridged.
        let again = example.isolated && length < frames / 3 && rng.random_bool(0.5);
        for _ in 0..if again { rng.random_range(1..5) } else { 0 } {
            how.start -= length as f32 * (1.0 + log_uniform(rng, 0.7, 5.0));
            mix.add(example, &how);
        }
    }

    /// A short burst far louder than all else.
    fn add_bang(&self, mix: &mut Mix, rng: &mut impl Rng) -> Matrix {
        let (frames, gain) = (mix.power.nrows(), decibels(rng.random_range(12.0..36.0)));
        mix.power = self.negatives.noise.hiss(frames, rng);
        if rng.random_bool(0.4) {
            mix.power.fill(0.0);
            self.negatives.add(mix, true, 0.0, rng);
        }
        let (start, length, decay) = (rng.random_range(..frames), rng.random_range(3..40), rng.random::<f32>().powi(3));
        for (frame, mut row) in mix.power.rows_mut().into_iter().enumerate() {
            let age = frame.checked_sub(start).filter(|&age| age < length);
            row *= age.map_or(0.0, |age| gain * (-decay * age as f32).exp());
        }
        std::mem::take(&mut mix.power)
    }

    /// Labels every output. `other` is the mixture before the clips of classes were added.
    fn label(&self, Mix { power, labels: classes }: Mix, other: &Mix, earlier: &[f32]) -> Scene {
        let (totals, others) = (level::totals(&power), level::totals(&other.power));
        let (levels, salient) = (self.settings.level.of(&totals), stands_out(&other.power, &totals));
        let GuideSettings { outputs, input, .. } =
            self.settings.guide.as_ref().expect("only a guide learns from scenes");
        let mut labels = Matrix::default((power.nrows(), outputs.len()));
        for (frame, (labels, classes)) in labels.row_slices_mut().zip(classes.row_slices()).enumerate() {
            let count = |least: Label| {
                usize::from(classes.iter().map(|&label| u16::from(label as u8 >= least as u8)).sum::<u16>())
            };
            let (present, possible, unreviewed) =
                (count(Label::Present), count(Label::Unsure), count(Label::Unreviewed));
            let is_alone =
                other.labels.row_slice(frame).iter().fold(true, |all, &label| all & (label == Label::Absent));
            labels[..classes.len()].copy_from_slice(classes);
            for (label, output) in labels.iter_mut().zip(outputs).skip(classes.len()) {
                *label = match *output {
                    Output::AtLeast(least) if (present + 1..=possible).contains(&least) => Label::Unsure,
                    Output::AtLeast(least) if present < least && unreviewed >= least => Label::Unreviewed,
                    Output::AtLeast(least) => Label::from(present >= least),
                    Output::Unknown => Label::from(others[frame] > 0.03 * levels[frame]),
                    Output::Salient if is_alone => salient[frame].into(),
                    _ => Label::Unsure,
                };
            }
        }
        Scene { input: guide::input_after(input, &power, self.settings.features.bands, earlier), labels }
    }
}

/// One of a clip's sounds, if it has several: a dog that barks only once is still a dog. A tick alone is no clock.
fn burst(clip: &Example, rng: &mut impl Rng) -> Option<Example> {
    let runs = level::runs(level::sounding(&level::totals(&clip.power)), 1);
    let run = runs.iter().filter(|run| runs.len() > 1 && run.len() >= BURST_FRAMES).choose(rng)?;
    Some(clip.part(run.start.saturating_sub(1)..clip.power.nrows().min(run.end + 2)))
}

/// The floor of each band at the start of a mixture.
fn lowest(power: &Matrix) -> Vec<f32> {
    let frames = power.nrows().min(64);
    level::running_floor(&power.copy_rows(0..frames), frames, frames).row_slice(0).to_vec()
}

/// The frames near those in which some range of bands is 9 dB above its usual power, and is not lost in the `totals`.
fn stands_out(power: &Matrix, totals: &[f32]) -> Vec<bool> {
    const NEAR: usize = 3;
    let (mut found, width) = (vec![false; totals.len()], power.ncols().div_ceil(8));
    for first in (0..power.ncols()).step_by(width) {
        let sums: Vec<f32> = power.row_slices().map(|row| row.iter().skip(first).take(width).sum()).collect();
        let usual = level::quantile(sums.iter().copied(), 0.2);
        for frame in (0..sums.len()).filter(|&frame| sums[frame] > (8.0 * usual).max(0.1 * totals[frame])) {
            found[frame.saturating_sub(NEAR)..totals.len().min(frame + NEAR + 1)].fill(true);
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use rand::rngs::Xoshiro256PlusPlus;

    use super::*;
    use crate::matrix::from_cells;

    #[test]
    fn one_bark_of_several_stands_for_its_class_but_a_tick_or_a_whole_sound_does_not() {
        let burst_of = |sounding: usize| {
            let cells = (0..60).map(|frame| f32::from(frame % 20 < sounding) + 1e-6).collect();
            let clip = Example::clip(&from_cells(1, cells), Some(0), 30, 0).unwrap();
            burst(&clip, &mut Xoshiro256PlusPlus::seed_from_u64(0))
        };
        let bark = burst_of(6).unwrap();
        assert!(bark.has(0) && bark.power.nrows() <= 9 && bark.power.iter().filter(|&&power| power > 0.5).count() == 6);
        assert!(burst_of(2).is_none() && burst_of(20).is_none());
    }
}
