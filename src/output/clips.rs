//! Cutting events out of their recordings, into class folders that `train` reads.

use std::ops::Range;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::ledger::Ledger;
use crate::audio::{self, Input, Recording};
use crate::error::{Error, Result, within};
use crate::events::{Event, Names, Table};
use crate::file::{fitted, safe_name};
use crate::separate::Separator;

/// The seconds on each side of a label that marks a point.
const POINT_PAD: f64 = 1.0;

/// The seconds on each side of a clip that separating it looks at.
const CONTEXT: f64 = 2.0;

/// The room left in a clip's name for its onset, a counter and the extension.
const ENDING_BYTES: usize = 24;

/// The samples on each side of its peak by which a clip is known.
const MOMENT: usize = 256;

#[derive(Clone, Copy, Debug)]
pub struct Selection<'a> {
    /// Events of lower confidence are left out. Those with none are kept.
    pub min_confidence: f32,
    /// Seconds to add at each end.
    pub pad: f64,
    /// A clip ends after this many seconds, however long its event.
    pub longest: f64,
    /// The one channel to keep, from 0, instead of a mix of all.
    pub channel: Option<usize>,
    /// How many times slower than life files play, where their metadata does not say.
    pub time_expansion: Option<u32>,
    /// With this, a clip holds its class alone.
    pub separator: Option<&'a Separator>,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub written: usize,
    /// Clips that were cut before, and were left as and where they are.
    pub existing: usize,
    /// A reason for each recording that gave none, or not all, of its clips.
    pub failures: Vec<Error>,
    /// What had to be skipped or guessed in each recording.
    pub notes: Vec<(PathBuf, Vec<String>)>,
}

/// Writes each event to `folder/LABEL/RECORDING@ONSET.wav`. Training reads the part before the `@` to keep the clips
/// of one recording together.
pub fn cut(table: &Table, recordings: &[Recording], folder: &Path, options: &Selection) -> Result<Outcome> {
    within("the least confidence", options.min_confidence, 0.0, 1.0)?;
    within("the padding in seconds", options.pad, 0.0, 60.0)?;
    within("a clip's length in seconds", options.longest, 0.01, 600.0)?;
    let mut labels = table.values().flatten().map(|event| &event.label);
    if let Some(label) = labels.find(|label| options.separator.is_some_and(|separator| !separator.knows(label))) {
        return Err(Error::Invalid(format!(
            "the model has no class {label:?} to separate: name the one that has with -m"
        )));
    }
    let names = Names::new(recordings.iter().map(|recording| recording.name.as_str()));
    let ledger = Ledger::open(folder)?;
    let cut_one = |(name, events): (&String, &Vec<Event>)| {
        let mut outcome = Outcome::default();
        let missing = || Error::Invalid(format!("the recording {name:?} is not among the inputs"));
        let index = names.find(name).and_then(|index| index.ok_or_else(missing));
        let done =
            index.and_then(|index| cut_recording(&recordings[index], events, (folder, &ledger), options, &mut outcome));
        Outcome { failures: done.err().into_iter().collect(), ..outcome }
    };
    Ok(table.par_iter().filter(|(_, events)| !events.is_empty()).map(cut_one).reduce(
        Outcome::default,
        |mut all, one| {
            (all.written, all.existing) = (all.written + one.written, all.existing + one.existing);
            all.failures.extend(one.failures);
            all.notes.extend(one.notes);
            all
        },
    ))
}

fn cut_recording(
    recording: &Recording,
    events: &[Event],
    (folder, ledger): (&Path, &Ledger),
    options: &Selection,
    outcome: &mut Outcome,
) -> Result<()> {
    let is_wanted = |event: &&Event| event.confidence.is_none_or(|confidence| confidence >= options.min_confidence);
    let (all, events) = (events, events.iter().filter(is_wanted).collect::<Vec<_>>());
    let span = |event: &&Event| {
        let pad = if event.onset == event.offset { options.pad.max(POINT_PAD) } else { options.pad };
        (event.onset - pad).max(0.0)..event.offset.min(event.onset + options.longest) + pad
    };
    let input = Input::file(&recording.path, options.time_expansion);
    let mut reader = input.open(options.channel)?;
    let (sample_rate, name) = (reader.sample_rate, fitted(&safe_name(&recording.name), ENDING_BYTES));
    let context = if options.separator.is_some() { CONTEXT } else { 0.0 };
    let wide: Vec<_> =
        events.iter().map(span).map(|span| (span.start - context).max(0.0)..span.end + context).collect();
    audio::excerpts(&mut reader, &wide, |index, mut samples| {
        let Event { label, onset, .. } = events[index];
        if let Some(separator) = options.separator {
            let mut stems = separator.excerpt((&samples, sample_rate), wide[index].start, all.iter())?;
            let Range { start, end } = span(&events[index]);
            let [from, to] =
                [start, end].map(|seconds| ((seconds - wide[index].start) * f64::from(sample_rate)).round() as usize);
            samples = stems.classes.remove(label).into_iter().flatten().take(to).skip(from).collect();
        }
        if samples.is_empty() {
            return Err(Error::content(&recording.path, format!("there is no audio in the event at {onset} s")));
        }
        let (label, stem) = (fitted(&safe_name(label), 0), format!("{name}@{onset:.3}"));
        let [start, from, to] = [span(&events[index]).start, *onset, events[index].offset.min(onset + 0.01)]
            .map(|seconds| (seconds * f64::from(sample_rate)).round() as usize);
        // A point has no samples of its own, but it always has padding.
        let own = samples.iter().skip(from - start).take(if to > from { to - from } else { MOMENT });
        let (class, mark) = (folder.join(&label), Ledger::mark(&stem, &Vec::from_iter(own.copied())));
        let is_same = |path: &Path| {
            audio::load(path, sample_rate).is_ok_and(|old| holds(&old, &samples) || holds(&samples, &old))
        };
        let had = ledger.had(&stem, &mark, &label, is_same);
        // Recorders that keep one schedule give their files the same names.
        for number in (1..).take_while(|_| !had) {
            let counter = if number > 1 { format!("-{number}") } else { String::new() };
            let path = class.join(format!("{stem}{counter}.wav"));
            if !path.exists() {
                std::fs::create_dir_all(&class).map_err(Error::io(&class))?;
                audio::save(&path, &samples, sample_rate)?;
                outcome.written += 1;
                return ledger.add(&mark, &label);
            } else if is_same(&path) {
                break;
            }
        }
        outcome.existing += 1;
        ledger.add(&mark, &label)
    })?;
    outcome.notes.push((recording.path.clone(), reader.summary().notes));
    Ok(())
}

/// Whether one clip holds the loudest moment of another, as it does if they differ only in their padding.
fn holds(outer: &[f32], inner: &[f32]) -> bool {
    let peak = (0..inner.len()).max_by(|&a, &b| inner[a].abs().total_cmp(&inner[b].abs())).unwrap_or(0);
    let moment = &inner[peak.saturating_sub(MOMENT)..inner.len().min(peak + MOMENT)];
    // Clips are saved in 16 bits.
    let alike = |(a, b): (&f32, &f32)| (a.clamp(-1.0, 1.0) - b.clamp(-1.0, 1.0)).abs() <= 1.0 / 32_768.0;
    outer.windows(moment.len()).any(|stretch| stretch.iter().zip(moment).all(alike))
}
