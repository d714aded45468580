//! The least confidence for each class.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use super::sheet::{has_columns, read_sheet};
use crate::error::{Error, Result};
use crate::file::FileKind;

const NEEDED: [&[&str]; 2] = [&["event_label", "class", "label", "species"], &["threshold"]];

/// One class's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Threshold {
    /// Events of lower confidence are left out. Infinity leaves out all.
    pub confidence: f32,
    /// Whether detection also looks for the class's doubtful events, so that a low threshold finds more.
    pub doubtful: bool,
}

/// Thresholds by class. A class that has none keeps its usual events.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Thresholds(pub BTreeMap<String, Threshold>);

impl Thresholds {
    pub(crate) const FILE: FileKind =
        FileKind { name: "a table of thresholds", starts: |start| has_columns(start, &NEEDED) };

    /// Reads a table with the columns `event_label`, `threshold` and, unless it is true throughout, `doubtful`.
    pub fn read(path: &Path) -> Result<Self> {
        let mut all = BTreeMap::new();
        read_sheet(path, &NEEDED, |row| {
            let labels = ["eventlabel", "class", "label", "species"].map(|column| row.text(column));
            let label = labels.into_iter().find(|label| !label.is_empty()).ok_or("the class is missing")?;
            let confidence = match row.text("threshold") {
                never if never.eq_ignore_ascii_case("inf") => f32::INFINITY,
                cell => {
                    let number = row.number("threshold").ok().flatten().filter(|number| (0.0..=1.0).contains(number));
                    number.ok_or_else(|| format!("the threshold {cell:?} is not a number from 0 to 1"))? as f32
                }
            };
            let threshold = Threshold { confidence, doubtful: row.flag("doubtful")?.unwrap_or(true) };
            match all.insert(label.to_owned(), threshold) {
                Some(earlier) if earlier != threshold => Err(format!("{label:?} already has another threshold")),
                _ => Ok(()),
            }
        })?;
        if all.is_empty() { Err(Error::content(path, "it holds no thresholds")) } else { Ok(Self(all)) }
    }

    /// Whether an event passes. One with no confidence is known, not detected, and does.
    pub fn keep(&self, label: &str, confidence: Option<f32>) -> bool {
        self.0.get(label).zip(confidence).is_none_or(|(threshold, confidence)| confidence >= threshold.confidence)
    }

    /// Whether no event of a class can pass, so that its absence says nothing.
    pub fn bar(&self, label: &str) -> bool {
        self.0.get(label).is_some_and(|threshold| threshold.confidence > 1.0)
    }
}

impl fmt::Display for Thresholds {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(at, (label, Threshold { confidence, doubtful }))| {
            let (comma, more) = (if at > 0 { ", " } else { "" }, if *doubtful { " with doubtful events" } else { "" });
            write!(out, "{comma}{label} from {confidence}{more}")
        })
    }
}
