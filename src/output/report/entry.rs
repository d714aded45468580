//! A recording in a report.

use std::path::PathBuf;

use crate::events::Event;
use crate::features::Features;
use crate::pipeline::Detection;

#[derive(Debug)]
pub struct Entry {
    pub name: String,
    pub path: PathBuf,
    /// With the events to review.
    pub detection: Detection,
    /// Its other events, where those are a sample.
    pub others: Vec<Event>,
    /// Those of its spectrogram. Its sound is kept at their rate at most.
    pub features: Features,
}
