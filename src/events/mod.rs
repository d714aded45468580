//! Events, and the tables that hold them.

mod names;
mod read;
mod write;

pub use names::Names;
pub use read::{Table, read_table};
pub use write::{Format, Writer};

/// A stretch of time in which one class sounds.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// Seconds from the start of the recording.
    pub onset: f64,
    /// Seconds from the start of the recording.
    pub offset: f64,
    /// The class.
    pub label: String,
    /// The chance that the event is real, where it was detected.
    pub confidence: Option<f32>,
    /// The recording's mean power during it, in decibels of full scale, where it was detected.
    pub level_db: Option<f32>,
}

impl Event {
    /// An event that is known, rather than detected.
    pub fn new(onset: f64, offset: f64, label: impl Into<String>) -> Self {
        Self { onset, offset, label: label.into(), confidence: None, level_db: None }
    }
}

/// Spreadsheets take a cell that starts with one of these for a formula. The apostrophe is here because it is the
/// escape for the others.
const FORMULA_STARTS: [char; 7] = ['=', '+', '-', '@', '\t', '\r', '\''];

/// A user's text as a cell that a spreadsheet shows and never runs.
fn defuse(text: &str) -> String {
    if text.starts_with(FORMULA_STARTS) { format!("'{text}") } else { text.to_owned() }
}

/// Undoes [`defuse`].
fn restore(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| rest.starts_with(FORMULA_STARTS)).unwrap_or(cell)
}
