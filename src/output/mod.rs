//! What a run found in each recording, and the tables, reports and clips that it becomes.

mod batch;
pub mod clips;
mod destination;
mod feed;
mod folder;
mod format;
mod frames;
mod journal;
mod ledger;
mod merge;
mod raven;
mod report;
mod shard;
mod sites;
pub mod stems;
mod summary;
mod survey;
mod tables;
mod writer;

pub use batch::Batch;
pub use destination::Destination;
pub use feed::{FeedClips, WallClock};
pub use format::Format;
pub use merge::Merged;
pub use report::{Redraw, Report};
pub use shard::Shard;
pub use summary::{By, Measure, Summary};
pub use survey::{Run, Survey};
pub use tables::rows;
pub use writer::Writer;

use crate::audio::Recording;
use crate::pipeline::{Detection, Spectrogram};

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// What tables call the recording.
    pub name: String,
    /// Its absolute path.
    pub path: String,
    pub detection: Detection,
}

impl Record {
    pub fn new(recording: &Recording, detection: Detection) -> Self {
        let path = std::path::absolute(&recording.path).unwrap_or_else(|_| recording.path.clone());
        Self { name: recording.name.clone(), path: path.to_string_lossy().into_owned(), detection }
    }
}

/// A spectrogram as journals and reports hold it: each column's levels, and then its marks if it has any.
fn spectrogram_bytes(Spectrogram { levels, marks }: &Spectrogram) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (column, levels) in levels.rows().into_iter().enumerate() {
        bytes.extend(levels.iter().copied().chain(marks.iter().flat_map(|marks| marks.row(column)).map(|mark| mark.0)));
    }
    bytes
}
