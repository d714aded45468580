//! Reading the training material, and setting some of it aside.

use std::ops::Range;

use rand::prelude::*;
use rayon::prelude::*;

use super::example::{Example, Exception, Place, Span};
use super::listing::{Entry, Listing, Role};
use crate::error::{Error, Result};
use crate::features::{CORE, Cutter, Extractor, MARGIN, level};
use crate::guide::learn::Label;
use crate::matrix::Rows;

/// From a long recording, at most this many stretches without any class are kept.
const MAX_EMPTY: usize = 32;

/// The frames to each side of a reviewed stretch that are kept with it.
const CONTEXT: usize = 192;

/// The labelled examples.
pub fn load(listing: &Listing, extractor: &Extractor, done: impl Fn() -> Result<()> + Sync) -> Result<Vec<Example>> {
    let labelled = listing.entries.par_iter().enumerate().filter(|(_, entry)| !matches!(entry.role, Role::Site));
    let files: Vec<Result<Vec<Example>>> =
        labelled.map(|entry| done().and_then(|()| examples(entry, extractor))).collect();
    let examples: Vec<Example> = files.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    match (0..listing.classes.len()).find(|&class| !examples.iter().any(|example| example.has(class))) {
        Some(class) => {
            Err(Error::Invalid(format!("the examples of the class {:?} are all silent", listing.classes[class])))
        }
        None => Ok(examples),
    }
}

fn examples((number, entry): (usize, &Entry), extractor: &Extractor) -> Result<Vec<Example>> {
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
        let place = Some(Place { entry: number, frame: frames.start });
        let span = |onset: f64, offset: f64| {
            let (from, to) = (features.frame_at(onset), features.frame_at(offset));
            let (from, to) = (from.max(frames.start), to.max(from.saturating_add(1)).min(frames.end));
            (from < to).then(|| from - frames.start..to - frames.start)
        };
        let found = match &entry.role {
            Role::Clip(class) => Vec::from_iter(
                Example { place, ..Example::new(power, true, entry.origin) }
                    .into_clip(*class, features.frames_in(level::PAUSE)),
            ),
            role => {
                let mut whole = Example { place, ..Example::recording(&power, entry.origin) };
                let known =
                    |&(class, onset, offset): &(usize, f64, f64)| Some(Span { class, frames: span(onset, offset)? });
                whole.spans = role.events().iter().filter_map(known).collect();
                match role {
                    Role::Reviewed { absent, .. } => {
                        reviewed(whole, absent.iter().filter_map(|&(class, from, to)| Some((class, span(from, to)?))))
                    }
                    _ => vec![whole],
                }
            }
        };
        for example in found.into_iter().filter(|example| example.power.nrows() > 0) {
            if !(example.spans.is_empty() && example.exceptions.is_empty()) {
                examples.push(example);
                continue;
            }
            // Reservoir sampling: each stretch so far has the same chance of being among those kept.
            empty_seen += 1;
            empty.push(example);
            if empty.len() > MAX_EMPTY {
                empty.swap_remove(rng.random_range(..empty_seen).min(MAX_EMPTY));
            }
        }
        if last {
            break;
        }
    }
    entry.check_length(reader.position())?;
    examples.extend(empty);
    Ok(examples)
}

/// The parts of a recording round its spans, and round the stretches in which a class, or all, is known to be absent.
fn reviewed(mut whole: Example, absent: impl Iterator<Item = (Option<usize>, Range<usize>)>) -> Vec<Example> {
    let frames = whole.power.nrows();
    whole.exceptions.push(Exception { class: None, frames: 0..frames, label: Label::Unreviewed });
    whole.exceptions.extend(absent.map(|(class, frames)| Exception { class, frames, label: Label::Absent }));
    let mut wanted = vec![false; frames];
    for known in whole.spans.iter().map(|span| &span.frames).chain(whole.exceptions[1..].iter().map(|one| &one.frames))
    {
        wanted[known.start.saturating_sub(CONTEXT)..frames.min(known.end + CONTEXT)].fill(true);
    }
    level::runs(wanted, 0).into_iter().map(|run| whole.part(run)).collect()
}

/// Which examples to set aside: whole recordings, about a quarter of each class's. No class is left with fewer than two
/// recordings, or with under 60% of its own.
pub fn set_aside(examples: &[Example], classes: usize, rng: &mut impl Rng) -> Vec<bool> {
    let origins = examples.iter().map(|example| example.origin + 1).max().unwrap_or(0);
    let mut classes_of: Vec<Vec<usize>> = vec![Vec::new(); origins];
    // A partly reviewed recording cannot be scored.
    for example in examples.iter().filter(|example| example.exceptions.is_empty()) {
        classes_of[example.origin].extend(example.spans.iter().map(|span| span.class));
    }
    let whole: std::collections::HashSet<usize> =
        examples.iter().filter(|example| example.exceptions.is_empty()).map(|example| example.origin).collect();
    // Recordings without any class count as one class more.
    let mut origins_of: Vec<Vec<usize>> = vec![Vec::new(); classes + 1];
    for (origin, held) in classes_of.iter_mut().enumerate() {
        held.sort_unstable();
        held.dedup();
        if held.is_empty() && whole.contains(&origin) {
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
    examples.iter().map(|example| aside[example.origin] && example.exceptions.is_empty()).collect()
}
