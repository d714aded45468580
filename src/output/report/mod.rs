//! The HTML report: one file that works offline, with spectrograms, sound, a table and the review.

mod entry;
mod redraw;
mod sample;
mod sound;

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use entry::Entry;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rayon::prelude::*;
pub use redraw::Redraw;
use serde::Serialize;
use serde_json::{Value, json};

use super::survey::Survey;
use crate::audio::Recording;
use crate::error::Error;
use crate::events::{Event, stratum};
use crate::features::Features;
use crate::file::{FileKind, relative_path};
use crate::pipeline::{Detection, Kind, SPECTROGRAM_STEP_DB};

/// The columns of all spectrograms together. At 64 bands they take 10 MB of the page.
const MAX_COLUMNS: usize = 120_000;

macro_rules! scripts {
    ($($name:literal)*) => { concat!($(include_str!(concat!("page/", $name, ".js"))),*) };
}

/// The page's scripts, each after those that it uses.
const SCRIPT: &str = scripts!(
    "data" "text" "player" "spectrogram" "timeline" "overview" "closeup" "verdicts" "table" "activity" "picker" "review"
    "main"
);

/// A label's totals in the whole results, of which the report may hold a sample.
#[derive(Debug, Default, Serialize)]
struct Class {
    name: String,
    events: usize,
    seconds: f64,
    strata: [usize; 10],
}

#[derive(Debug)]
pub struct Report {
    kind: Kind,
    classes: Vec<Class>,
    positions: HashMap<String, usize>,
    entries: Vec<Entry>,
    sampled: bool,
    /// The recordings that the results speak for.
    recordings: usize,
    /// Those whose sound could not be had, and why.
    pub failures: Vec<(String, Error)>,
}

impl Report {
    /// Every release's page has this title.
    pub const FILE: FileKind = FileKind {
        name: "a report of overhear's",
        starts: |start| {
            start.starts_with(b"<!doctype html>") && String::from_utf8_lossy(start).contains("<title>overhear")
        },
    };

    /// How many frames a spectrogram's column must stand for, so that `frames` in all fit the page.
    pub fn frames_per_column(frames: usize) -> usize {
        frames.div_ceil(MAX_COLUMNS).next_power_of_two()
    }

    /// With the classes that were looked for. Other labels are added as events bring them.
    pub fn new<'a>(kind: Kind, classes: impl IntoIterator<Item = &'a String>) -> Self {
        let (positions, entries, failures) = Default::default();
        let mut report =
            Self { kind, classes: Vec::new(), positions, entries, sampled: false, recordings: 0, failures };
        classes.into_iter().for_each(|name| _ = report.class(name));
        report
    }

    fn class(&mut self, name: &str) -> &mut Class {
        if !self.positions.contains_key(name) {
            self.positions.insert(name.to_owned(), self.classes.len());
            self.classes.push(Class { name: name.to_owned(), ..Class::default() });
        }
        &mut self.classes[self.positions[name]]
    }

    fn count(&mut self, events: &[Event]) {
        self.recordings += 1;
        for event in events {
            let class = self.class(&event.label);
            (class.events, class.seconds) = (class.events + 1, class.seconds + event.offset - event.onset);
            class.strata[stratum(event.confidence)] += usize::from(event.confidence.is_some());
        }
    }

    /// Adds a recording, whose detection should have a spectrogram with these features.
    pub fn add(&mut self, name: &str, path: &Path, detection: Detection, features: Features) {
        self.count(&detection.events);
        self.entries.push(Entry {
            name: name.to_owned(),
            path: path.to_owned(),
            detection,
            others: Vec::new(),
            features,
        });
    }

    /// Adds recordings whose events come from a table.
    pub fn redraw(&mut self, recordings: Vec<(&Recording, Vec<Event>)>, how: &Redraw) {
        recordings.iter().for_each(|(_, events)| self.count(events));
        self.sampled = how.sample.is_some();
        for (recording, entry) in how.entries(recordings, Self::frames_per_column) {
            match entry {
                Ok(entry) => self.entries.push(entry),
                Err(cause) => self.failures.push((recording.name.clone(), cause)),
            }
        }
    }

    /// Each recording's path, and what had to be skipped or guessed in it.
    pub fn notes(&self) -> impl Iterator<Item = (&Path, &[String])> {
        self.entries.iter().map(|entry| (entry.path.as_path(), &entry.detection.notes[..]))
    }

    pub fn events(&self) -> usize {
        self.entries.iter().map(|entry| entry.detection.events.len()).sum()
    }

    /// Writes the page, with sound read from the recordings. Where there is too much to embed, the page plays it from
    /// the recordings themselves, by their paths from `folder`.
    pub fn write(&mut self, out: &mut impl Write, survey: &Survey, folder: Option<&Path>) -> io::Result<()> {
        let plan = sound::plan(&self.entries, self.sampled, survey.separator.as_deref());
        let sounds: Vec<_> = self.entries.par_iter().zip(&plan).map(|(entry, excerpts)| excerpts.read(entry)).collect();
        let (mut scales, mut recordings, mut id) = (Vec::new(), Vec::new(), crc32fast::Hasher::new());
        for ((entry, excerpts), sounds) in self.entries.iter().zip(plan).zip(sounds) {
            let Detection { duration, events, spectrogram, start_time, retimed, notes, .. } = &entry.detection;
            let (sounds, alone) =
                sounds.map_err(|cause| self.failures.push((entry.name.clone(), cause))).unwrap_or_default();
            let is_held = |from: f64, to: f64| sounds.iter().any(|sound| sound.holds(from..to.min(*duration)));
            let complete = if self.sampled {
                events.iter().all(|event| is_held(event.onset, event.offset))
            } else {
                is_held(0.0, *duration)
            };
            let scale = (entry.features, pooling(entry));
            scales.extend(Some(scale).filter(|scale| !scales.contains(scale)));
            let pack = |event: &Event| pack(event, self.positions[&event.label]);
            let packed: Vec<Value> = events.iter().map(pack).collect();
            let neighbours = entry.others.iter().filter(|event| sounds.iter().any(|sound| sound.touches(event)));
            id.update(entry.name.as_bytes());
            events.iter().for_each(|event| {
                id.update(format!("{:?}{:?}{:?}", event.key(), event.confidence, event.verdict()).as_bytes())
            });
            recordings.push(json!({
                "name": entry.name,
                "site": survey.get(&entry.name).map_or("", |one| &one.site),
                "link": folder.filter(|_| !complete && !retimed).and_then(|folder| link(&entry.path, folder)),
                "duration": duration,
                "start": start_time,
                "notes": notes,
                "spectrogram": BASE64_STANDARD.encode(spectrogram.as_ref().map(super::spectrogram_bytes).unwrap_or_default()),
                "scale": scales.iter().position(|known| *known == scale),
                "context": excerpts.context,
                "packed": packed,
                "packedNeighbours": neighbours.map(pack).collect::<Vec<_>>(),
                "sounds": sounds,
                "alone": alone,
            }));
        }
        let mut data = self.about(survey);
        data["id"] = format!("{:08x}-{}", id.finalize(), self.events()).into();
        data["scales"] = scales.into_iter().map(scale).collect();
        data["recordings"] = recordings.into();
        // Only a `<` could end the script element early, and in JSON it can only be within a string.
        let data = data.to_string().replace('<', "\\u003c");
        write!(out, include_str!("page/page.html"), style = include_str!("page/page.css"), data = data, script = SCRIPT)
    }

    /// What the page is told of the results as a whole.
    fn about(&self, survey: &Survey) -> Value {
        let runs = survey.runs();
        let run = runs.iter().flat_map(|run| [("Model", &run.model), ("Settings", &run.settings)]);
        let unread = survey.recordings.iter().filter(|one| !one.read).map(|one| (&one.name, one.note.clone()));
        let is_news = |(name, _): &&(String, Error)| survey.get(name).is_none_or(|one| one.read);
        let failures = self.failures.iter().filter(is_news).map(|(name, cause)| (name, cause.problem()));
        let mut noted: std::collections::BTreeMap<&String, String> =
            self.entries.iter().map(|entry| (&entry.name, entry.detection.notes.join("; "))).collect();
        noted.extend(
            survey
                .recordings
                .iter()
                .filter(|one| one.read && !one.note.is_empty())
                .map(|one| (&one.name, one.note.clone())),
        );
        let measured =
            || (!self.sampled).then(|| self.entries.iter().map(|entry| entry.detection.duration).sum::<f64>());
        let is_whole = survey.recordings.iter().filter(|one| one.read).count() == self.recordings;
        let mut events = self.entries.iter().flat_map(|entry| &entry.detection.events);
        json!({
            "kind": self.kind,
            "classes": self.classes,
            "marked": self.entries.iter().any(|entry| entry.detection.spectrogram.as_ref().is_some_and(|picture| picture.marks.is_some())),
            "stepDb": SPECTROGRAM_STEP_DB,
            "sampled": self.sampled,
            "doubtful": runs.iter().any(|run| run.has("--doubtful")) || events.any(|event| event.review.as_ref().is_some_and(|review| review.doubtful)),
            "whole": { "recordings": self.recordings, "seconds": measured().or(survey.seconds().filter(|_| is_whole)) },
            "run": run.collect::<Vec<_>>(),
            "unread": unread.chain(failures).collect::<Vec<_>>(),
            "noted": noted.into_iter().filter(|(_, note)| !note.is_empty()).collect::<Vec<_>>(),
        })
    }
}

/// An event as the page's `PackedEvent`.
fn pack(event: &Event, class: usize) -> Value {
    let rounded = |value: Option<f32>, scale: f64| value.map(|value| (f64::from(value) * scale).round() / scale);
    let review = event.review.as_deref();
    json!([
        event.onset,
        event.offset,
        class,
        rounded(event.confidence, 1e4),
        rounded(event.level_db, 10.0),
        event.band_hz,
        event.frequencies_hz,
        rounded(event.period_s, 100.0),
        event.verdict().map(ToString::to_string).unwrap_or_default(),
        review.and_then(|review| review.weight).unwrap_or(1.0),
        review.and_then(|review| review.stratum_size),
        rounded(event.source_db, 10.0),
    ])
}

/// The frames in a column of a recording's spectrogram: the least power of two that makes them fit.
fn pooling(Entry { detection, features, .. }: &Entry) -> usize {
    let columns = detection.spectrogram.as_ref().map_or(usize::MAX, |picture| picture.levels.nrows());
    let frames = features.frames_in(detection.duration).saturating_sub(features.frame / features.hop + 1);
    frames.div_ceil(columns.max(1)).next_power_of_two()
}

fn scale((features, pooling): (Features, usize)) -> Value {
    let step = features.step() * pooling as f64;
    let centres: Vec<_> = (1..=features.bands).map(|band| features.frequency(band as f32).round()).collect();
    json!({ "centres": centres, "step": step, "lead": (features.boundary(1) - features.step()) / step })
}

/// A relative address, which tells a reader nothing of the folders that the two have in common.
fn link(path: &Path, folder: &Path) -> Option<String> {
    let encoded =
        |part: String| if part == ".." { part } else { utf8_percent_encode(&part, NON_ALPHANUMERIC).to_string() };
    Some(format!("./{}", Vec::from_iter(relative_path(path, folder)?.into_iter().map(encoded)).join("/")))
}
