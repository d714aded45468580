//! Results: what a run found in each recording, and the formats that it can be written in.

mod batch;
mod frames;
mod journal;
mod merge;
mod raven;
mod tables;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub use batch::{Batch, Shard};
pub use merge::merge;
use serde::{Deserialize, Serialize};

use crate::detect::{Detail, Detection};
use crate::error::{Error, Result};
use crate::features::Features;
use crate::model::Model;
use crate::output::{AtomicFile, safe_name};
use crate::report::Report;

/// A way of writing results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Events, tab-separated, as the DCASE challenges use
    Tsv,
    /// Events, comma-separated
    Csv,
    /// A line of JSON for each event
    Jsonl,
    /// A Raven selection table
    Raven,
    /// An Audacity label track for each recording
    Audacity,
    /// A table for each recording, of every class's probability in every frame
    Frames,
    /// The number of sources in every frame, its probability, and the classes
    Counts,
    /// A self-contained report, with spectrograms and sound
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

    /// The extension of its files, if it has one for each recording.
    pub fn per_recording(self) -> Option<&'static str> {
        match self {
            Self::Audacity => Some("txt"),
            Self::Frames => Some("tsv"),
            _ => None,
        }
    }
}

/// What kind of events there are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// Those of `detect`.
    Sounds,
    /// Words, whose detail tells of each band's mask rather than of each class.
    Words,
    /// Alarms, which also have frequencies and a period.
    Alarms,
}

/// What writing results needs to know of the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Legend {
    /// Its frames and bands.
    pub features: Features,
    /// Each class's name, and the lowest and highest hertz of most of its power.
    pub classes: Vec<(String, [f32; 2])>,
    /// What found the events.
    pub kind: Kind,
}

impl Legend {
    /// A model's.
    pub fn of(model: &Model) -> Self {
        let class = |(index, class): (usize, &crate::model::Class)| (class.name.clone(), model.frequency_range(index));
        Self {
            features: model.settings.features,
            classes: model.settings.classes.iter().enumerate().map(class).collect(),
            kind: Kind::Sounds,
        }
    }

    /// That of word models.
    pub fn of_words(features: Features, labels: Vec<String>) -> Self {
        Self {
            features,
            classes: labels.into_iter().map(|label| (label, [features.low_hz, features.high_hz])).collect(),
            kind: Kind::Words,
        }
    }

    /// That of alarms.
    pub fn of_alarms(features: Features) -> Self {
        Self { kind: Kind::Alarms, ..Self::of_words(features, vec![crate::alarms::LABEL.into()]) }
    }

    /// What each of a frame's probabilities is of.
    fn columns(&self) -> Vec<String> {
        let band = |position: usize| format!("{:.0} Hz", self.features.frequency(position as f32));
        if self.kind == Kind::Words {
            (1..=self.features.bands).map(band).collect()
        } else {
            self.classes.iter().map(|(name, _)| name.clone()).collect()
        }
    }

    /// For events that come from no model. It serves the tsv, csv, jsonl and audacity formats.
    pub fn none() -> Self {
        Self { features: Features::PAPER, classes: Vec::new(), kind: Kind::Sounds }
    }
}

/// One recording's result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// What tables call the recording.
    pub name: String,
    /// Its absolute path.
    pub path: String,
    /// What was found.
    pub detection: Detection,
}

/// Writes records to one stream, as they come.
pub struct Writer<'a, W: Write> {
    out: W,
    format: Format,
    legend: &'a Legend,
    /// The events and the seconds of audio so far.
    before: (usize, f64),
    report: Report,
}

impl<'a, W: Write> Writer<'a, W> {
    /// Writes the header, if the format has one.
    pub fn new(mut out: W, format: Format, legend: &'a Legend) -> io::Result<Self> {
        match format {
            Format::Tsv | Format::Csv => tables::row(&mut out, format, tables::header(legend.kind)),
            Format::Raven => tables::row(&mut out, format, raven::HEADER),
            Format::Counts => tables::row(&mut out, format, frames::COUNTS_HEADER),
            Format::Jsonl | Format::Audacity | Format::Frames | Format::Html => Ok(()),
        }?;
        Ok(Self { out, format, legend, before: (0, 0.0), report: Report::default() })
    }

    /// Adds a recording.
    pub fn write(&mut self, record: &Record) -> io::Result<()> {
        let (out, detection) = (&mut self.out, &record.detection);
        match self.format {
            Format::Tsv | Format::Csv => tables::delimited(out, self.format, self.legend.kind, record)?,
            Format::Jsonl => tables::jsonl(out, record)?,
            Format::Audacity => tables::audacity(out, record)?,
            Format::Raven => raven::selections(out, self.legend, record, self.before)?,
            Format::Frames => frames::probabilities(out, self.legend, record)?,
            Format::Counts => frames::counts(out, self.legend, record)?,
            Format::Html => self.report.add(&record.name, Path::new(&record.path), detection.clone()),
        }
        self.before = (self.before.0 + detection.events.len(), self.before.1 + detection.duration);
        Ok(())
    }

    /// Ends the output, and gives the stream back. A report links to recordings from `folder`, where it will be kept.
    pub fn finish(mut self, folder: Option<&Path>) -> io::Result<W> {
        if self.format == Format::Html {
            let classes: Vec<&str> = self.legend.classes.iter().map(|(name, _)| name.as_str()).collect();
            let key = match self.legend.kind {
                Kind::Sounds => None,
                Kind::Words => Some(
                    "the fragments: blue ones were taken for words (orange for a second source), grey ones were rejected, and blank cells were masked",
                ),
                Kind::Alarms => {
                    Some("the tracks of spectral peaks: the blue ones look like an alarm, and the grey ones do not")
                }
            };
            self.report.write(&mut self.out, &self.legend.features, &classes, key, folder)?;
        }
        self.out.flush()?;
        Ok(self.out)
    }
}

/// Where results go.
#[derive(Debug)]
pub struct Destination {
    format: Format,
    path: PathBuf,
    /// Whether it is a folder, with a file for each recording.
    folder: bool,
}

impl Destination {
    /// Fails now if writing would, or if `path` is one of `inputs`. A format with a file for each recording goes to a
    /// folder, unless there is one recording and `path` has an extension.
    pub fn new<'a>(
        path: &Path,
        format: Format,
        recordings: usize,
        inputs: impl IntoIterator<Item = &'a Path>,
    ) -> Result<Self> {
        let folder = format.per_recording().is_some() && (path.is_dir() || path.extension().is_none());
        if format.per_recording().is_some() && !folder && recordings > 1 {
            return Err(Error::content(
                path,
                "this format has a file for each recording, so name a folder, or choose another format",
            ));
        }
        if folder {
            std::fs::create_dir_all(path).map_err(Error::io(path))?;
        } else {
            AtomicFile::create_apart_from(path, inputs)?;
        }
        Ok(Self { format, path: path.components().collect(), folder })
    }

    /// Writes all the records. If they are `incomplete`, a different result that is already there is kept under another
    /// name, which is returned.
    pub fn write(
        &self,
        legend: &Legend,
        records: impl Iterator<Item = Result<Record>>,
        incomplete: bool,
    ) -> Result<Option<PathBuf>> {
        let Some(extension) = self.format.per_recording().filter(|_| self.folder) else {
            let file = self.file(&self.path, legend, records)?;
            return if incomplete { file.commit_keeping_previous() } else { file.commit().map(|()| None) };
        };
        let mut used = std::collections::HashSet::new();
        for record in records {
            let record = record?;
            let whole: PathBuf = record.name.split('/').map(safe_name).collect();
            // Recordings that differ only in their extension, or in case, keep more of their name.
            let names = (0..).map(|number| match number {
                0 => whole.with_extension(extension),
                1 => format!("{}.{extension}", whole.display()).into(),
                _ => format!("{}.{number}.{extension}", whole.display()).into(),
            });
            let path = self.path.join(
                names.into_iter().find(|name| used.insert(name.to_string_lossy().to_lowercase())).unwrap_or_default(),
            );
            path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(Error::io(&path))?;
            self.file(&path, legend, [Ok(record)].into_iter())?.commit()?;
        }
        Ok(None)
    }

    fn file(&self, path: &Path, legend: &Legend, records: impl Iterator<Item = Result<Record>>) -> Result<AtomicFile> {
        let file = AtomicFile::create(path)?;
        let folder = file.path().parent().map(Path::to_owned);
        let mut writer = Writer::new(file, self.format, legend).map_err(Error::io(path))?;
        for record in records {
            writer.write(&record?).map_err(Error::io(path))?;
        }
        writer.finish(folder.as_deref()).map_err(Error::io(path))
    }
}
