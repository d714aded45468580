//! The recordings that a command is given, and the outputs that it is asked for.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::show::{self, count, note};
use crate::audio::{self, Recording};
use crate::file::{AtomicFile, FileKind};
use crate::output::{Destination, Format, Record, Survey, Writer};
use crate::pipeline::Legend;

/// The same note is printed for this many recordings, and then counted.
const REPEATS: usize = 3;

/// The recordings, and how many entries that may hold more could not be searched. Each of those is named.
pub fn find(inputs: &[PathBuf]) -> Result<(Vec<Recording>, usize)> {
    let mut skipped = Vec::new();
    let recordings = audio::find(inputs, &mut skipped);
    for entry in &skipped {
        note(format_args!("{}: {}", if entry.is_loss { "error" } else { "warning" }, entry.error));
    }
    Ok((recordings?, skipped.iter().filter(|entry| entry.is_loss).count()))
}

/// Fails, once the work is done, if [`find`] may have missed recordings.
pub fn ensure_searched(unsearched: usize) -> Result<()> {
    ensure!(unsearched == 0, "{} could not be searched, so recordings may be missing", count(unsearched, "path"));
    Ok(())
}

/// Prints what readers skipped or guessed. When dropped, it prints how often it held a note back.
#[derive(Default)]
pub struct Notes(BTreeMap<String, usize>);

impl Notes {
    pub fn print_all<'a>(recordings: impl Iterator<Item = (&'a Path, &'a [String])>) {
        let mut printer = Self::default();
        recordings.for_each(|(path, notes)| printer.print(path, notes));
    }

    pub fn print(&mut self, path: &Path, notes: &[String]) {
        for text in notes {
            let seen = self.0.entry(text.clone()).or_default();
            *seen += 1;
            if *seen <= REPEATS {
                note(format_args!("warning: {}: {text}", path.display()));
            }
        }
    }
}

impl Drop for Notes {
    fn drop(&mut self) {
        for (text, seen) in self.0.iter().filter(|(_, seen)| **seen > REPEATS) {
            note(format_args!("warning: in {}: {text}", count(seen - REPEATS, "more recording")));
        }
    }
}

pub fn is_standard(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// For an output that can only be a folder.
pub fn ensure_folder(path: &Path) -> Result<()> {
    ensure!(!is_standard(path), "this command writes a folder, which standard output cannot be: name one with -o");
    Ok(())
}

/// One file of some kind, or standard output.
pub struct Output(Option<AtomicFile>);

impl Output {
    pub fn create<'a>(path: &Path, kind: FileKind, inputs: impl IntoIterator<Item = &'a Path>) -> Result<Self> {
        if !is_standard(path) {
            return Ok(Self(Some(AtomicFile::create_apart_from(path, kind, inputs)?)));
        }
        ensure!(!io::stdout().is_terminal(), "a terminal cannot show {}: name a file, or redirect it", kind.name);
        show::give_up_standard_output();
        Ok(Self(None))
    }

    /// The file, with links followed.
    pub fn path(&self) -> Option<&Path> {
        self.0.as_ref().map(AtomicFile::path)
    }

    pub fn write(self, bytes: &[u8]) -> Result<()> {
        match self.0 {
            Some(file) => Ok(file.commit_with(bytes)?),
            None => Ok(io::stdout().write_all(bytes).and_then(|()| io::stdout().flush())?),
        }
    }
}

/// Results that are all at hand, for a file, a folder or standard output.
pub struct Results {
    destination: Option<Destination>,
    format: Format,
    recordings: usize,
}

impl Results {
    pub fn create<'a>(
        path: &Path,
        format: Format,
        recordings: &[&str],
        inputs: impl IntoIterator<Item = &'a Path>,
    ) -> Result<Self> {
        let destination =
            (!is_standard(path)).then(|| Destination::new(path, format, recordings, inputs)).transpose()?;
        if destination.is_none() {
            show::give_up_standard_output();
        }
        Ok(Self { destination, format, recordings: recordings.len() })
    }

    /// As [`Destination::write`].
    pub fn write(
        self,
        legend: &Legend,
        records: impl Iterator<Item = crate::Result<Record>>,
        survey: &mut Survey,
        incomplete: bool,
    ) -> Result<()> {
        if let Some(mut destination) = self.destination {
            say_kept(destination.write(legend, records, survey, incomplete)?);
            return Ok(());
        }
        let mut writer = standard_writer(self.format, legend, self.recordings)?;
        for record in records {
            let record = record?;
            writer.write(&record)?;
            survey.add(&record.name, &record.detection);
        }
        Ok(writer.finish(survey, None).map(drop)?)
    }
}

pub fn standard_writer(format: Format, legend: &Legend, recordings: usize) -> Result<Writer<'_, BufWriter<Stdout>>> {
    ensure!(
        !format.is_per_recording() || recordings <= 1,
        "this format has a file for each recording, so name a folder with -o"
    );
    Ok(Writer::new(BufWriter::new(io::stdout()), format, legend)?)
}

pub fn say_kept(previous: Vec<PathBuf>) {
    previous.iter().for_each(|previous| note(format_args!("the earlier table is kept as {}", previous.display())));
}

/// Rows as the table that a file's name asks for: with commas for `.csv`, and otherwise with tabs.
pub fn table_bytes(path: &Path, rows: impl Iterator<Item = Vec<String>>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    crate::output::rows(&mut bytes, Format::of(path).unwrap_or(Format::Tsv), rows)?;
    Ok(bytes)
}

/// How recordings are to be read.
#[derive(Clone, Copy, clap::Args)]
pub struct Reading {
    /// Take this channel alone, counting from 1 [default: all of them]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    channel: Option<u16>,
    #[command(flatten)]
    pub expansion: Expansion,
}

impl Reading {
    /// Counting from 0.
    pub fn channel(self) -> Option<usize> {
        self.channel.map(|channel| usize::from(channel) - 1)
    }
}

#[derive(Clone, Copy, clap::Args)]
pub struct Expansion {
    /// The files play N times slower than life, as a bat detector's may, unless their metadata gives a factor
    #[arg(long = "time-expansion", value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub factor: Option<u32>,
}

#[derive(clap::Args)]
pub struct LabelColumn {
    /// The column that holds the labels [default: event_label, Species, Annotation or the like]
    #[arg(long = "label-column", value_name = "NAME")]
    pub name: Option<String>,
}
