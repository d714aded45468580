//! The HTML report: one file that works offline, with spectrograms, lanes, a table and sound.

mod sound;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::file::FileKind;
use crate::pipeline::{Detection, Kind, Legend, SPECTROGRAM_STEP_DB};

/// The columns of all spectrograms together. At 64 bands they take 10 MB of the page.
const MAX_COLUMNS: usize = 120_000;

#[derive(Debug)]
struct Entry {
    name: String,
    path: PathBuf,
    detection: Detection,
}

#[derive(Debug, Default)]
pub struct Report {
    entries: Vec<Entry>,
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

    /// Adds a recording, whose detection should have a spectrogram.
    pub fn add(&mut self, name: &str, path: &Path, detection: Detection) {
        self.entries.push(Entry { name: name.to_owned(), path: path.to_owned(), detection });
    }

    /// Writes the page, with sound read from the recordings. Where there is too much to embed, the page plays it from
    /// the recordings themselves, by their paths from `folder`.
    pub fn write(&self, out: &mut impl Write, legend: &Legend, folder: Option<&Path>) -> io::Result<()> {
        let (features, classes): (_, Vec<_>) = (legend.features, legend.classes.iter().map(|(name, _)| name).collect());
        let marks = match legend.kind {
            Kind::Sounds => None,
            Kind::Words => Some(
                "the fragments: blue ones were taken for words (orange for a second source), grey ones were rejected, and blank cells were masked",
            ),
            Kind::Alarms => {
                Some("the tracks of spectral peaks: the blue ones look like an alarm, and the grey ones do not")
            }
        };
        let sounds = sound::embed(&self.entries, features.sample_rate);
        let recording = |(entry, sounds): (&Entry, Vec<sound::Sound>)| {
            let Detection { duration, events, spectrogram, start_time, retimed, notes, .. } = &entry.detection;
            let whole = events.iter().all(|event| sounds.iter().any(|sound| sound.has(event)));
            let events = events.iter().map(|event| {
                json!([
                    event.onset,
                    event.offset,
                    classes.iter().position(|name| **name == event.label),
                    rounded(event.confidence, 1e3),
                    rounded(event.level_db, 10.0),
                    event.frequencies_hz,
                    rounded(event.period_s, 100.0)
                ])
            });
            json!({
                "name": entry.name,
                "link": folder.filter(|_| !whole && !retimed).and_then(|folder| link(&entry.path, folder)),
                "duration": duration,
                "start": start_time,
                "notes": notes,
                "spectrogram": BASE64_STANDARD.encode(spectrogram.as_ref().map(super::spectrogram_bytes).unwrap_or_default()),
                "events": events.collect::<Vec<_>>(),
                "sounds": sounds,
            })
        };
        let data = json!({
            "classes": classes,
            "centres": (1..=features.bands).map(|band| features.frequency(band as f32).round()).collect::<Vec<_>>(),
            "marks": marks,
            "stepDb": SPECTROGRAM_STEP_DB,
            "recordings": self.entries.iter().zip(sounds).map(recording).collect::<Vec<Value>>(),
        });
        // Only a `<` could end the script element early, and in JSON it can only be within a string.
        let data = data.to_string().replace('<', "\\u003c");
        let (style, script) = (include_str!("page.css"), concat!(include_str!("view.js"), include_str!("page.js")));
        write!(out, include_str!("page.html"), style = style, data = data, script = script)
    }
}

fn rounded(value: Option<f32>, scale: f64) -> Option<f64> {
    value.map(|value| (f64::from(value) * scale).round() / scale)
}

/// A relative address, which tells a reader nothing of the folders that the two have in common.
fn link(path: &Path, folder: &Path) -> Option<String> {
    let (path, folder) = (path.canonicalize().ok()?, folder.canonicalize().ok()?);
    let (ups, below) =
        folder.ancestors().enumerate().find_map(|(ups, shared)| Some((ups, path.strip_prefix(shared).ok()?)))?;
    let parts: Vec<String> =
        below.iter().map(|part| utf8_percent_encode(&part.to_string_lossy(), NON_ALPHANUMERIC).to_string()).collect();
    Some(format!("./{}{}", "../".repeat(ups), parts.join("/")))
}
