//! Writing events as a table, one recording at a time.

use std::io::{self, Write};
use std::path::Path;

use super::{Event, defuse};

/// A kind of table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Tab-separated, as the DCASE challenges use
    Tsv,
    /// Comma-separated
    Csv,
}

impl Format {
    /// The format that a file's extension asks for, if any.
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "tsv" | "txt" => Some(Self::Tsv),
            "csv" => Some(Self::Csv),
            _ => None,
        }
    }
}

/// Writes the events of many recordings to one table.
#[derive(Debug)]
pub struct Writer<W: Write> {
    table: csv::Writer<W>,
}

impl<W: Write> Writer<W> {
    /// Starts the table with its header.
    pub fn new(out: W, format: Format) -> io::Result<Self> {
        let delimiter = if format == Format::Tsv { b'\t' } else { b',' };
        let mut writer = Self { table: csv::WriterBuilder::new().delimiter(delimiter).from_writer(out) };
        writer.row(["filename", "onset", "offset", "event_label", "confidence", "level_db"].map(String::from))?;
        Ok(writer)
    }

    /// Adds a row for each event.
    pub fn write(&mut self, recording: &str, events: &[Event]) -> io::Result<()> {
        for event in events {
            self.row([
                defuse(recording),
                format!("{:.3}", event.onset),
                format!("{:.3}", event.offset),
                defuse(&event.label),
                event.confidence.map(|confidence| format!("{confidence:.3}")).unwrap_or_default(),
                event.level_db.map(|level| format!("{level:.1}")).unwrap_or_default(),
            ])?;
        }
        Ok(())
    }

    /// Writes out what is buffered, and gives the destination back.
    pub fn finish(self) -> io::Result<W> {
        self.table.into_inner().map_err(csv::IntoInnerError::into_error)
    }

    fn row(&mut self, cells: [String; 6]) -> io::Result<()> {
        // The plain conversion would hide the error's kind, and with it a closed pipe.
        self.table.write_record(cells).map_err(|cause| match cause.into_kind() {
            csv::ErrorKind::Io(cause) => cause,
            other => io::Error::other(format!("{other:?}")),
        })
    }
}
