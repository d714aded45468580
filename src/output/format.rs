//! The formats that results can be written in.

use std::path::Path;

use super::report::Report;
use crate::events::is_table;
use crate::file::FileKind;
use crate::pipeline::Detail;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Tsv,
    Csv,
    Jsonl,
    Raven,
    Audacity,
    Frames,
    Counts,
    Html,
}

impl Format {
    /// The format that a file's name asks for, if any.
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let endings = [
            (".tsv", Self::Tsv),
            (".csv", Self::Csv),
            (".jsonl", Self::Jsonl),
            (".selections.txt", Self::Raven),
            (".txt", Self::Audacity),
            (".html", Self::Html),
        ];
        endings.into_iter().find(|(ending, _)| name.ends_with(ending)).map(|(_, format)| format)
    }

    /// What it needs besides events, for recordings of `frames` frames in all.
    pub fn detail(self, frames: usize) -> Detail {
        match self {
            Self::Frames | Self::Counts => Detail::Probabilities,
            Self::Html => Detail::Spectrogram { frames_per_column: Report::frames_per_column(frames) },
            _ => Detail::Events,
        }
    }

    /// The files that it may replace, where the user names them.
    pub fn file_kind(self) -> FileKind {
        match self {
            Self::Html => Report::FILE,
            _ => FileKind { name: "a table of events", starts: |start| is_table(&encoding_rs::UTF_8.decode(start).0) },
        }
    }

    /// Whether it has a file for each recording.
    pub fn is_per_recording(self) -> bool {
        matches!(self, Self::Audacity | Self::Frames)
    }
}
