//! The training material, as band powers with their labels.

use std::ops::Range;

use rand::prelude::*;

use super::listing::{Entry, Listing, Role};
use crate::error::{Error, Result};
use crate::features::{CORE, Cutter, Extractor, MARGIN, level};
use crate::matrix::{Matrix, Rows};
use rayon::prelude::*;

/// From a long recording, at most this many stretches without any class are kept.
const MAX_EMPTY_EXAMPLES: usize = 32;

/// Frames in which a class sounds.
#[derive(Clone, Debug)]
pub struct Span {
    pub class: usize,
    pub frames: Range<usize>,
}

/// A stretch of a file, at most about a minute long.
#[derive(Clone, Debug)]
pub struct Example {
    /// Relative to the source's level in a clip, and to the reference level in a recording.
    pub power: Matrix,
    /// Empty where it holds no class.
    pub spans: Vec<Span>,
    /// Whether it is one source cut from its surroundings, rather than all that a microphone heard.
    pub isolated: bool,
    /// Examples from one recording share this number.
    pub origin: usize,
}

impl Example {
    /// A clip of one source: a class, or something else. It is cut down to its sounding frames, if it has any.
    pub fn clip(power: &Matrix, class: Option<usize>, pause: usize, origin: usize) -> Option<Self> {
        let totals = level::totals(power);
        let runs = level::runs(level::sounding(&totals), pause);
        let (start, end, level) = (runs.first()?.start, runs.last()?.end, level::clip_level(&totals));
        let spans =
            runs.iter().filter_map(|run| Some(Span { class: class?, frames: run.start - start..run.end - start }));
        Some(Self { power: power.copy_rows(start..end) / level, spans: spans.collect(), isolated: true, origin })
    }

    /// Whether a class sounds in it.
    pub fn has(&self, class: usize) -> bool {
        self.spans.iter().any(|span| span.class == class)
    }
}

/// Reads every file of a listing.
pub fn load(listing: &Listing, extractor: &Extractor, done: impl Fn() -> Result<()> + Sync) -> Result<Vec<Example>> {
    let files: Vec<Result<Vec<Example>>> =
        listing.entries.par_iter().map(|entry| done().and_then(|()| examples(entry, extractor))).collect();
    let examples: Vec<Example> = files.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    match (0..listing.classes.len()).find(|&class| !examples.iter().any(|example| example.has(class))) {
        Some(class) => {
            Err(Error::Invalid(format!("the examples of the class {:?} are all silent", listing.classes[class])))
        }
        None => Ok(examples),
    }
}

fn examples(entry: &Entry, extractor: &Extractor) -> Result<Vec<Example>> {
    let features = extractor.features();
    let mut reader = entry.input.open(None)?;
    let mut cutter = Cutter::new(*features, reader.sample_rate, CORE, MARGIN);
    let (mut examples, mut empty, mut start, mut empty_seen) = (Vec::new(), Vec::new(), 0, 0usize);
    let mut rng = rand::rngs::Xoshiro256PlusPlus::seed_from_u64(0);
    loop {
        let (mut piece, last) = cutter.read(&mut reader)?;
        // A clip shorter than a frame still gives one, with the sound in its middle.
        let short = (features.frame * reader.sample_rate as usize)
            .div_ceil(features.sample_rate as usize)
            .saturating_sub(piece.channels[0].len());
        for samples in &mut piece.channels {
            samples.splice(..0, vec![0.0; short / 2]);
            samples.extend(vec![0.0; short.div_ceil(2)]);
        }
        let power = extractor.mean_power(&piece.channels, reader.sample_rate)?;
        let power = power.copy_rows(piece.core.start..piece.core.end.min(power.nrows()));
        let frames = start..start + power.nrows();
        start = frames.end;
        let example = match &entry.role {
            Role::Clip(class) => Example::clip(&power, *class, features.frames_in(level::PAUSE), entry.origin),
            Role::Recording(events) => {
                let span = |&(class, onset, offset): &(usize, f64, f64)| {
                    let (from, to) = (features.frame_at(onset), features.frame_at(offset));
                    let (from, to) = (from.max(frames.start), to.max(from + 1).min(frames.end));
                    (from < to).then(|| Span { class, frames: from - frames.start..to - frames.start })
                };
                let reference = level::Reference::USUAL.of(&level::totals(&power));
                let spans = events.iter().filter_map(span).collect();
                Some(Example { power: &power / reference, spans, isolated: false, origin: entry.origin })
            }
        };
        match example {
            Some(example) if !example.spans.is_empty() => examples.push(example),
            Some(example) => {
                // Reservoir sampling: each stretch so far has the same chance of being among those kept.
                empty_seen += 1;
                empty.push(example);
                if empty.len() > MAX_EMPTY_EXAMPLES {
                    empty.swap_remove(rng.random_range(..empty_seen).min(MAX_EMPTY_EXAMPLES));
                }
            }
            None => {}
        }
        if last {
            break;
        }
    }
    entry.check_length(reader.position())?;
    examples.extend(empty);
    Ok(examples)
}

/// Which examples to set aside: whole recordings, about a quarter of each class's. No class is left with fewer than two
/// recordings, or with under 60% of its own.
pub fn set_aside(examples: &[Example], classes: usize, rng: &mut impl Rng) -> Vec<bool> {
    let origins = examples.iter().map(|example| example.origin + 1).max().unwrap_or(0);
    let mut classes_of: Vec<Vec<usize>> = vec![Vec::new(); origins];
    for example in examples {
        classes_of[example.origin].extend(example.spans.iter().map(|span| span.class));
    }
    // Recordings without any class count as one class more.
    let mut origins_of: Vec<Vec<usize>> = vec![Vec::new(); classes + 1];
    for (origin, held) in classes_of.iter_mut().enumerate() {
        held.sort_unstable();
        held.dedup();
        if held.is_empty() {
            held.push(classes);
        }
        held.iter().for_each(|&class| origins_of[class].push(origin));
    }
    let (mut aside, mut taken) = (vec![false; origins], vec![0; classes + 1]);
    let mut rarest_first: Vec<usize> = (0..=classes).collect();
    rarest_first.sort_by_key(|&class| origins_of[class].len());
    for class in rarest_first {
        let mut candidates = origins_of[class].clone();
        candidates.shuffle(rng);
        for origin in candidates {
            let spare = |&class: &usize| {
                taken[class] < (origins_of[class].len() * 2 / 5).min(origins_of[class].len().saturating_sub(2))
            };
            if !aside[origin]
                && taken[class] < (origins_of[class].len() + 2) / 4
                && classes_of[origin].iter().all(spare)
            {
                aside[origin] = true;
                classes_of[origin].iter().for_each(|&class| taken[class] += 1);
            }
        }
    }
    examples.iter().map(|example| aside[example.origin]).collect()
}
