//! Recordings with known answers, made from the material that was set aside.

use rand::prelude::*;

use super::augment::{Augmentation, Mix, decibels};
use super::example::Example;
use super::scenes::Pool;
use super::waveforms::{Placed, Recipe};
use crate::events::Event;
use crate::features::level;
use crate::guide::learn::Label;
use crate::matrix::{Matrix, Rows};
use crate::model::Settings;

/// Frames in a dense scene, and in a sparse one.
const DENSE: usize = 1024;
const SPARSE: usize = 256;

/// Each clip is heard in about this many different mixtures.
const HEARINGS: usize = 5;

/// Past this many frames of each kind, more would cost time and settle nothing further.
const MAX_FRAMES: usize = 48 * DENSE;

/// And with many classes, past this many frames times classes.
const MAX_CELLS: usize = 1 << 24;

/// Training material was chosen for its classes, and a survey has far more of other sounds, and stranger ones. So in a
/// sparse scene a false event counts this often: for a model of labelled recordings, and for one of clips.
const FALSE_WEIGHTS: [f32; 2] = [5.0, 60.0];

pub struct ValidationScene {
    pub power: Matrix,
    pub recipe: Recipe,
    pub truth: Vec<Event>,
    /// Whether it is mostly other sound, as a survey's recordings are.
    pub sparse: bool,
    /// How many times a false event in it counts in fitting confidence.
    pub false_weight: f32,
    /// How many times it counts in choosing settings. Mixtures of clips hold far more events than a survey does, so
    /// beside them a scene with none counts double.
    pub weight: usize,
}

/// Recordings stand as they are. Clips are mixed with each other, and dropped now and then into other sound.
pub fn scenes(examples: &[&Example], pool: &Pool, settings: &Settings, rng: &mut impl Rng) -> Vec<ValidationScene> {
    let has_clips = pool.by_class.iter().flatten().any(|example| example.isolated);
    let scene = |(Mix { power, labels }, recipe): (Mix, Recipe), sparse: bool| {
        let events = settings.classes.iter().enumerate().flat_map(|(index, class)| {
            let runs = level::runs(labels.column_cells(index).map(|label| label == Label::Present), 0).into_iter();
            runs.map(|run| {
                Event::new(settings.features.boundary(run.start), settings.features.boundary(run.end), &class.name)
            })
        });
        let truth: Vec<Event> = events.collect();
        let weight = if truth.is_empty() && settings.guide.is_some() && has_clips { 2 } else { 1 };
        let false_weight = if sparse { FALSE_WEIGHTS[usize::from(has_clips)] } else { 1.0 };
        ValidationScene { truth, power, recipe, sparse, false_weight, weight }
    };
    let (classes, mut scenes) = (settings.classes.len(), Vec::new());
    let most = MAX_FRAMES.min(MAX_CELLS / classes);
    let frames = |scenes: &[ValidationScene]| scenes.iter().map(|scene| scene.power.nrows()).sum::<usize>();
    let mut recordings: Vec<_> = examples.iter().filter(|example| !example.isolated).collect();
    recordings.shuffle(rng);
    while let Some(example) = recordings.pop().filter(|_| frames(&scenes) < most) {
        let mut labels = Matrix::default((example.power.nrows(), classes));
        labels.row_slices_mut().enumerate().for_each(|(frame, labels)| example.label(frame, labels));
        let recipe = Recipe {
            placed: Vec::from_iter(Placed::new(example, 0.0, 1.0)),
            other: Matrix::zeros(example.power.dim()),
        };
        scenes.push(scene((Mix { power: example.power.clone(), labels }, recipe), true));
    }

    let clips = pool.by_class.iter().map(|all| all.iter().copied().filter(|example| example.isolated).collect());
    let kinds: Vec<Vec<&Example>> = clips.filter(|clips: &Vec<_>| !clips.is_empty()).collect();
    let (wanted, mut turn) = ((HEARINGS * kinds.iter().map(Vec::len).sum::<usize>()).max(100), 0);
    while !kinds.is_empty() && turn < wanted && frames(&scenes) < most {
        scenes.push(scene(dense(&kinds, pool, &mut turn, rng), false));
    }
    // Mixtures alone cannot keep quiet about most sounds, and would be calibrated into silence by many such scenes.
    let wanted = match (&settings.guide, has_clips) {
        (None, _) => frames(&scenes) / 12 + SPARSE,
        (_, true) => frames(&scenes).clamp(most / 4, most),
        (_, false) => frames(&scenes) / 2 + SPARSE,
    };
    for number in 0..wanted / SPARSE {
        let mut mix = pool.negatives.quiet(SPARSE, classes, rng.random_range(-35.0..-10.0), rng);
        pool.negatives.add_beds(&mut mix, rng);
        pool.negatives.add_events(&mut mix, rng);
        let mut recipe = Recipe { placed: Vec::new(), other: mix.power.clone() };
        if let Some(clip) =
            kinds.get(number / 3 % kinds.len().max(1)).and_then(|clips| clips.choose(rng)).filter(|_| number % 3 == 0)
        {
            let mut how = Augmentation::plain(clip, -rng.random_range(0.0..SPARSE as f32 / 2.0), rng);
            how.gain = mix.power.sum() / SPARSE as f32 * decibels(rng.random_range(3.0..25.0));
            mix.add(clip, &how);
            recipe.placed.extend(Placed::new(clip, how.start, how.gain));
        }
        scenes.push(scene((mix, recipe), true));
    }
    scenes
}

/// Clips as they are, one starting every second or two, with up to three at once. Each class's turn comes round in
/// order, counted by `turn`.
fn dense(kinds: &[Vec<&Example>], pool: &Pool, turn: &mut usize, rng: &mut impl Rng) -> (Mix, Recipe) {
    let mut mix = pool.negatives.quiet(DENSE, pool.by_class.len(), -35.0, rng);
    let mut recipe = Recipe { placed: Vec::new(), other: mix.power.clone() };
    let (mut busy_until, mut start) = (vec![0; kinds.len()], rng.random_range(0..32));
    while start < DENSE {
        let kind = (*turn + rng.random_range(..kinds.len().min(4))) % kinds.len();
        if busy_until[kind] <= start && busy_until.iter().filter(|&&end| end > start).count() < 3 {
            let clip = kinds[kind][rng.random_range(..kinds[kind].len())];
            let how = Augmentation::plain(clip, -(start as f32), rng);
            mix.add(clip, &how);
            recipe.placed.extend(Placed::new(clip, how.start, how.gain));
            busy_until[kind] = start + clip.power.nrows() + 16;
            *turn += 1;
        }
        start += rng.random_range(8..128);
    }
    (mix, recipe)
}
