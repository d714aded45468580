//! Events, and the tables that hold them.

mod columns;
mod label_files;
mod names;
mod read;
mod rows;
mod sheet;
mod spelling;
mod thresholds;
mod verdict;

pub(crate) use label_files::{EXTENSIONS, is_settings, label_file_stem, recording_of};
pub(crate) use names::Names;
pub use read::{Table, read_recording, read_table, read_table_by};
pub(crate) use read::{UNNAMED, is_table, read_text, sole_recording};
pub(crate) use rows::unquoted;
use serde::{Deserialize, Serialize, Serializer};
pub(crate) use sheet::{has_columns, read_sheet};
pub(crate) use spelling::check_spelling;
pub use thresholds::{Threshold, Thresholds};
pub use verdict::{Review, Verdict};
pub(crate) use verdict::{is_reviewed_mark, stratum};

use crate::clock::Clock;

/// The label of a detected sound that is outside the model's classes.
pub(crate) const UNKNOWN: &str = "(unknown)";

/// A stretch of time in which one class sounds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// Seconds from the start of the recording.
    pub onset: f64,
    /// Seconds from the start of the recording.
    pub offset: f64,
    /// The class.
    #[serde(rename = "event_label")]
    pub label: String,
    /// The chance that the event is real, where it was detected.
    pub confidence: Option<f32>,
    /// The recording's mean power during it, in decibels of full scale, where it was detected.
    pub level_db: Option<f32>,
    /// The source's own part of that power, where it was separated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_db: Option<f32>,
    /// The ratio of that part to everything else, in decibels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snr_db: Option<f32>,
    /// The time of day at its onset, where the recording's start is known.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "with_milliseconds")]
    pub clock_time: Option<Clock>,
    /// An alarm's strongest frequencies, strongest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub frequencies_hz: Vec<f32>,
    /// The seconds after which an alarm's pattern repeats, if it does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub period_s: Option<f32>,
    /// Its lowest and highest hertz, where it was detected in a file or drawn as a box.
    #[serde(skip)]
    pub band_hz: Option<[f32; 2]>,
    /// What a verdict table says of it.
    #[serde(skip)]
    pub review: Option<Box<Review>>,
}

impl Event {
    /// A detected event of some mean power, in frames `step` seconds apart. Numbers are rounded here as tables write them, so that every format and
    /// threshold sees the same ones.
    pub(crate) fn detected(times: [f64; 2], step: f64, label: &str, confidence: f32, power: f64) -> Self {
        let rounded = |value: f64, scale: f64| (value * scale).round() / scale;
        let [onset, offset] = times.map(|seconds| rounded(seconds, if step < 1e-3 { 1e5 } else { 1e3 }));
        Self {
            confidence: Some(rounded(confidence.into(), 1e3) as f32),
            level_db: Some(decibels(power)),
            ..Self::new(onset, offset, label)
        }
    }

    /// Sets its levels from its own mean power and the recording's. A level that it was detected with stays.
    pub(crate) fn set_source_level(&mut self, own: f64, all: f64) {
        // No mask is better than 60 dB.
        let own = own.clamp(1e-6 * all, (1.0 - 1e-6) * all);
        (self.source_db, self.snr_db) = (Some(decibels(own)), Some(decibels(own / (all - own).max(1e-30))));
        self.level_db.get_or_insert(decibels(all));
    }

    /// What it is once its verdict is applied: nothing if that is `wrong`.
    pub(crate) fn after_review(mut self) -> Option<Self> {
        match self.review.take().map(|review| review.verdict) {
            Some(Verdict::Wrong) => None,
            Some(Verdict::Class(label)) => Some(Self { label, ..self }),
            _ => Some(self),
        }
    }

    /// An event that is known, rather than detected.
    pub fn new(onset: f64, offset: f64, label: impl Into<String>) -> Self {
        Self {
            onset,
            offset,
            label: label.into(),
            confidence: None,
            level_db: None,
            source_db: None,
            snr_db: None,
            clock_time: None,
            frequencies_hz: Vec::new(),
            period_s: None,
            band_hz: None,
            review: None,
        }
    }

    /// Its verdict, if it is from a verdict table.
    pub fn verdict(&self) -> Option<&Verdict> {
        self.review.as_ref().map(|review| &review.verdict)
    }

    /// What tells it from its recording's other events, in any table that holds it.
    pub(crate) fn key(&self) -> (i64, i64, &str) {
        ((self.onset * 1e5).round() as i64, (self.offset * 1e5).round() as i64, &self.label)
    }
}

/// To a tenth.
fn decibels(power: f64) -> f32 {
    ((100.0 * power.max(1e-20).log10()).round() / 10.0) as f32
}

/// A time as tables write it: with three decimals, or with five where it has more, as a bat's call may.
pub(crate) fn seconds_text(seconds: f64) -> String {
    let decimals = if (seconds * 1e5).round() % 100.0 == 0.0 { 3 } else { 5 };
    format!("{seconds:.decimals$}")
}

/// Programs that read a column of times take its format from the first row, so every row has three decimals.
fn with_milliseconds<S: Serializer>(clock: &Option<Clock>, out: S) -> Result<S::Ok, S::Error> {
    clock.map(|clock| format!("{clock:.3}")).serialize(out)
}

/// Spreadsheets take a cell that starts with one of these for a formula, and readers trim its spaces. The apostrophe is
/// here because it is the escape for the others.
fn needs_escape(text: &str) -> bool {
    text.starts_with(|c: char| c.is_whitespace() || "=+-@'".contains(c))
}

/// A user's text as a cell that a spreadsheet shows and never runs.
pub(crate) fn defuse(text: &str) -> String {
    if needs_escape(text) { format!("'{text}") } else { text.to_owned() }
}

/// Undoes [`defuse`] and [`unquoted`].
fn restore(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| needs_escape(rest) || rest.starts_with('"')).unwrap_or(cell)
}
