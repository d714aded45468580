//! Cutting events out of their recordings, into class folders that `train` reads.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use crate::audio::{self, Reader, Recording};
use crate::error::{Error, Result, within};
use crate::events::{Event, Names, Table};
use crate::file::safe_name;

#[derive(Clone, Copy, Debug)]
pub struct Selection {
    /// Events of lower confidence are left out. Those with none are kept.
    pub min_confidence: f32,
    /// Seconds to add at each end.
    pub pad: f64,
    /// A clip ends after this many seconds, however long its event.
    pub longest: f64,
    /// The one channel to keep, from 0, instead of the mean of all.
    pub channel: Option<usize>,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub written: usize,
    /// Clips that were already there, and were left as they are.
    pub existing: usize,
    /// A reason for each recording that gave none, or not all, of its clips.
    pub failures: Vec<Error>,
}

/// Writes each event to `folder/LABEL/RECORDING@ONSET.wav`. Training reads the part before the `@` to keep the clips
/// of one recording together.
pub fn cut(table: &Table, recordings: &[Recording], folder: &Path, options: &Selection) -> Result<Outcome> {
    within("the least confidence", options.min_confidence, 0.0, 1.0)?;
    within("the padding in seconds", options.pad, 0.0, 60.0)?;
    within("a clip's length in seconds", options.longest, 0.01, 600.0)?;
    let names = Names::new(recordings.iter().map(|recording| recording.name.as_str()));
    let (written, existing) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let cut_one = |(name, events): (&String, &Vec<Event>)| {
        let recording = &recordings[names
            .find(name)?
            .ok_or_else(|| Error::Invalid(format!("the recording {name:?} is not among the inputs")))?];
        let path = |event: &Event| {
            folder.join(safe_name(&event.label)).join(format!("{}@{:.3}.wav", safe_name(&recording.name), event.onset))
        };
        let wanted = events
            .iter()
            .filter(|event| event.confidence.is_none_or(|confidence| confidence >= options.min_confidence));
        let (old, new): (Vec<&Event>, Vec<&Event>) = wanted.partition(|event| path(event).exists());
        existing.fetch_add(old.len(), Ordering::Relaxed);
        let span = |event: &&Event| {
            (event.onset - options.pad).max(0.0)..event.offset.min(event.onset + options.longest) + options.pad
        };
        let reader = Reader::open(&recording.path, options.channel)?;
        let sample_rate = reader.sample_rate();
        audio::excerpts(reader, &new.iter().map(span).collect::<Vec<_>>(), |index, samples| {
            if samples.is_empty() {
                return Err(Error::content(
                    &recording.path,
                    format!("there is no audio in the event at {} s", new[index].onset),
                ));
            }
            let path = path(new[index]);
            path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(Error::io(&path))?;
            audio::save(&path, &samples, sample_rate).inspect(|()| _ = written.fetch_add(1, Ordering::Relaxed))
        })
    };
    let failures =
        table.par_iter().filter(|(_, events)| !events.is_empty()).filter_map(|entry| cut_one(entry).err()).collect();
    Ok(Outcome { written: written.into_inner(), existing: existing.into_inner(), failures })
}
