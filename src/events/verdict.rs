//! What a reviewer said of events.

use std::collections::BTreeSet;
use std::fmt;

use super::spelling::check_spelling;

/// The label of a mark in a labelled recording, after which nothing is labelled yet.
const MARK: &str = "reviewed up to here";

/// Words that people type for a verdict, which would otherwise be taken for a class.
const NEAR_VERDICTS: [&str; 16] =
    ["y", "n", "yes", "no", "true", "false", "correct", "incorrect", "ok", "tp", "fp", "0", "1", "?", "x", "maybe"];

/// A cell of a table's `verdict` column.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Verdict {
    /// The cell is empty.
    #[default]
    Pending,
    /// The event is of its class.
    Right,
    /// It is not.
    Wrong,
    /// The reviewer could not tell.
    Unsure,
    /// It is of this class instead.
    Class(String),
}

/// What a row of a verdict table adds to its event.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Review {
    /// What the reviewer said.
    pub verdict: Verdict,
    /// One over the event's chance of being in the sample that was reviewed.
    pub weight: Option<f64>,
    /// How many events of its class the results had in its tenth of confidence.
    pub stratum_size: Option<f64>,
    /// Whether the results included doubtful events.
    pub doubtful: bool,
}

impl Verdict {
    /// The verdict in a cell, on an event with this label.
    pub(super) fn of(cell: &str, label: &str) -> Self {
        match cell.to_lowercase().as_str() {
            "" => Self::Pending,
            "right" => Self::Right,
            "wrong" => Self::Wrong,
            "unsure" => Self::Unsure,
            _ if cell == label => Self::Right,
            _ if crate::audio::is_background(cell) => Self::Wrong,
            _ => Self::Class(cell.to_owned()),
        }
    }

    /// The class that an event with this label is then known to be.
    pub fn class<'a>(&'a self, label: &'a str) -> Option<&'a str> {
        match self {
            Self::Right => Some(label),
            Self::Class(class) => Some(class),
            _ => None,
        }
    }

    /// Whether it says that the label is wrong.
    pub fn rejects(&self) -> bool {
        matches!(self, Self::Wrong | Self::Class(_))
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Pending => "",
            Self::Right => "right",
            Self::Wrong => "wrong",
            Self::Unsure => "unsure",
            Self::Class(class) => class,
        })
    }
}

/// The tenth of confidence that an event is in, from 0 to 9. Samples are spread over these.
pub fn stratum(confidence: Option<f32>) -> usize {
    ((confidence.unwrap_or(0.0) * 1e3).round() as usize / 100).min(9)
}

/// Whether a label marks how far its recording has been labelled.
pub fn is_reviewed_mark(label: &str) -> bool {
    label.trim_matches(['(', ')', '.']).replace(['_', '-'], " ").eq_ignore_ascii_case(MARK)
}

/// Refuses a verdict that names no label of the table, and looks like a slip for one, or for a plain verdict.
pub(super) fn check_verdicts<'a>(rows: impl Iterator<Item = (&'a str, &'a Verdict)>) -> Result<(), String> {
    let (mut labels, mut classes) = (BTreeSet::new(), BTreeSet::new());
    for (label, verdict) in rows {
        labels.insert(label);
        classes.extend(verdict.class(label));
    }
    let is_near = |text: &str| NEAR_VERDICTS.contains(&text.to_lowercase().as_str());
    let are_words = labels.iter().any(|label| is_near(label) || label.parse::<u32>().is_ok());
    let is_slip = |class: &&&str| {
        let lower = class.to_lowercase();
        let misspelt = |word: &&str| lower.starts_with(&word[..1]) && strsim::damerau_levenshtein(&lower, word) <= 1;
        (is_near(class) && !are_words) || ["right", "wrong", "unsure"].iter().any(misspelt)
    };
    check_spelling(&Vec::from_iter(classes.union(&labels).map(|name| name.to_string())))?;
    match classes.difference(&labels).find(is_slip) {
        Some(slip) => Err(format!("the verdict {slip:?} is unclear: write right, wrong, unsure or the true class")),
        None => Ok(()),
    }
}
