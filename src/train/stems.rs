//! The mixtures that the mask network learns from.

use ndarray::s;
use rand::prelude::*;

use super::augment::{Augmentation, Mix};
use super::example::Example;
use super::scenes::Pool;
use crate::features::level;
use crate::guide;
use crate::guide::learn::Label;
use crate::guide::masker_learn::Stems;
use crate::masks::with_collar;
use crate::matrix::{Matrix, Rows};
use crate::model::MaskerSettings;

const FRAMES: usize = 128;

/// Each class's clips and, from recordings, each run of its events less the background.
pub fn isolated(examples: &[&Example], classes: usize) -> Vec<Example> {
    let mut all: Vec<Example> = examples
        .iter()
        .filter(|example| example.isolated && !example.spans.is_empty())
        .map(|&clip| clip.clone())
        .collect();
    for recording in examples.iter().filter(|example| !example.isolated) {
        let background = level::background(&recording.power, &level::totals(&recording.power), 0.3);
        for class in (0..classes).filter(|&class| recording.has(class)) {
            let spans: Vec<_> = recording.spans.iter().filter(|span| span.class == class).cloned().collect();
            let (mut power, mut sounds) = (Matrix::zeros(recording.power.dim()), vec![false; recording.power.nrows()]);
            for frame in spans.iter().flat_map(|span| span.frames.clone()) {
                let cells =
                    power.row_slice_mut(frame).iter_mut().zip(recording.power.row_slice(frame)).zip(&background);
                cells.for_each(|((own, all), noise)| *own = (all - 6.0 * noise).max(0.0));
                sounds[frame] = true;
            }
            let whole = Example { spans, ..Example::new(power, true, recording.origin) };
            for run in level::runs(sounds, FRAMES / 2) {
                let part = whole.part(run);
                let power = &part.power / level::clip_level(&level::totals(&part.power));
                all.push(Example { spans: part.spans, ..Example::new(power, true, part.origin) });
            }
        }
    }
    all
}

/// Some classes of a pool of [`isolated`] examples, alone or in a place. As in detection, one may be missed, and then
/// belongs to the rest, and one may be named that is not there.
pub fn draw(pool: &Pool, recordings: &[&Example], settings: &MaskerSettings, rng: &mut impl Rng) -> Stems {
    let classes = pool.by_class.len();
    let mut rest = pool.negatives.quiet(FRAMES, classes, rng.random_range(-60.0..-25.0), rng);
    let in_place = rng.random_bool(if recordings.is_empty() { 0.25 } else { 0.7 });
    if let Some(recording) = recordings.choose(rng).filter(|_| in_place && rng.random_bool(0.7)) {
        let mut place = Mix { power: Matrix::zeros(rest.power.dim()), ..rest.clone() };
        place.add(recording, &Augmentation::altered(recording, 0..recording.power.nrows(), FRAMES, rng));
        let is_free = |labels: &[Label]| labels.iter().all(|&label| label != Label::Present);
        let free: Vec<usize> = (0..FRAMES).filter(|&frame| is_free(place.labels.row_slice(frame))).collect();
        rest.power
            .rows_mut()
            .into_iter()
            .zip(free.iter().cycle())
            .for_each(|(mut row, &frame)| row += &place.power.row(frame));
    } else if in_place {
        pool.negatives.add_beds(&mut rest, rng);
        pool.negatives.add_events(&mut rest, rng);
    }
    let level =
        if in_place { 10.0 * (rest.power.sum() / FRAMES as f32).log10() + rng.random_range(-3.0..20.0) } else { 0.0 };
    let count = if in_place { [1, 1, 1, 1, 2, 2, 2, 3] } else { [1, 2, 2, 2, 2, 3, 3, 4] }[rng.random_range(..8usize)];
    let (mut sources, mut parts, is_wrong) = (Vec::new(), Vec::new(), rng.random_bool(0.2));
    for (number, class) in
        rand::seq::index::sample(rng, classes, classes.min(count + usize::from(is_wrong))).into_iter().enumerate()
    {
        let mut own = Mix { power: Matrix::zeros(rest.power.dim()), labels: Matrix::default((FRAMES, classes)) };
        let clips = 1 + usize::from(rng.random_bool(0.2));
        for clip in pool.by_class[class].sample(rng, clips).collect::<Vec<_>>() {
            pool.add_example(&mut own, clip, Some(class), level, rng);
        }
        let sounding = with_collar(own.labels.column_cells(class).map(|label| label == Label::Present).collect());
        if number == count && rng.random_bool(0.35) {
            rest.power += &own.power;
            continue;
        }
        own.power *= f32::from(number < count);
        sources.push((class, sounding));
        parts.push(own.power);
    }
    parts.push(rest.power);
    // Some lack their top bands, as recordings at a lower sample rate do.
    let all = parts[0].ncols();
    let bands = if rng.random_bool(0.05) { rng.random_range(all.div_ceil(3)..=all) } else { all };
    parts.iter_mut().for_each(|part| part.slice_mut(s![.., bands..]).fill(0.0));
    let mixture = parts[1..].iter().fold(parts[0].clone(), |sum, part| sum + part);
    let input = guide::input(&settings.input, &mixture.slice(s![.., ..bands]).to_owned(), all);
    let mut rows = Matrix::default((0, FRAMES * all));
    parts.iter().for_each(|part| rows.push_cells(part.cells()));
    Stems { input, sources, parts: rows }
}
