//! A folder with a file for each recording. The user names none of those files, so only our own are ever replaced.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::Format;
use crate::error::{Error, Result};
use crate::events::{Names, label_file_stem};
use crate::file::{AtomicFile, fitted, start_of};

/// Nothing in a label track tells whose it is, so this file holds a checksum and the name of each that was written.
/// Lines are only ever added, which shards can do at the same time.
const WRITTEN: &str = ".overhear-tracks";

#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    format: Format,
    /// Each recording's file, below the folder.
    files: HashMap<String, String>,
    /// The lines of [`WRITTEN`].
    written: HashSet<String>,
}

impl Folder {
    /// Fails if any recording's file would replace one that must be kept.
    pub fn new(path: &Path, format: Format, recordings: &[&str]) -> Result<Self> {
        let names = Names::new(recordings.iter().copied());
        let file = |(index, name): (usize, &&str)| {
            let stem = label_file_stem(&names, index);
            // sed_scores_eval refuses a folder that holds anything but tables.
            let file =
                if format == Format::Frames { fitted(&stem.replace('/', "%2F"), 4) + ".tsv" } else { stem + ".txt" };
            (name.to_string(), file)
        };
        let files = recordings.iter().enumerate().map(file).collect();
        let mut folder = Self { path: path.to_owned(), format, files, written: HashSet::new() };
        recordings.iter().try_for_each(|name| folder.check(&folder.files[*name].clone()))?;
        fs::create_dir_all(path).map_err(Error::io(path))?;
        Ok(folder)
    }

    /// Every file that it will write.
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.files.values().map(|file| self.path.join(file))
    }

    pub fn write(&mut self, recording: &str, bytes: &[u8]) -> Result<()> {
        let file = self.files[recording].clone();
        let path = self.path.join(&file);
        // A long run leaves time for a track to be edited.
        self.check(&file)?;
        if self.format == Format::Audacity && self.written.insert(line(&file, bytes)) {
            let (list, line) = (self.path.join(WRITTEN), line(&file, bytes) + "\n");
            let opened = fs::File::options().append(true).create(true).open(&list);
            opened.and_then(|mut list| list.write_all(line.as_bytes())).map_err(Error::io(&list))?;
        }
        path.parent().map_or(Ok(()), fs::create_dir_all).map_err(Error::io(&path))?;
        AtomicFile::create(&path, self.format.file_kind())?.commit_with(bytes)
    }

    fn check(&mut self, file: &str) -> Result<()> {
        let path = self.path.join(file);
        let Some(start) = start_of(&path)? else { return Ok(()) };
        let is_ours = match self.format {
            Format::Frames => is_frames(&String::from_utf8_lossy(&start)),
            _ => self.was_written(&line(file, &fs::read(&path).map_err(Error::io(&path))?))?,
        };
        let problem =
            "overhear did not write this, or it has been edited, so it will not be replaced: name another folder";
        if is_ours { Ok(()) } else { Err(Error::content(&path, problem)) }
    }

    fn was_written(&mut self, line: &str) -> Result<bool> {
        if !self.written.contains(line) {
            let list = self.path.join(WRITTEN);
            match fs::read_to_string(&list) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                read => self.written = read.map_err(Error::io(&list))?.lines().map(String::from).collect(),
            }
        }
        Ok(self.written.contains(line))
    }
}

fn line(file: &str, bytes: &[u8]) -> String {
    format!("{:08x} {file}", crc32fast::hash(bytes))
}

/// Whether a text starts as the `frames` format does, down to the number of decimals.
pub fn is_frames(start: &str) -> bool {
    let mut reader = csv::ReaderBuilder::new().delimiter(b'\t').has_headers(false).from_reader(start.as_bytes());
    let decimals = |cell: &str| cell.parse::<f64>().ok().and(cell.split_once('.')).map(|(_, fraction)| fraction.len());
    let is_frame = |row: csv::StringRecord| {
        &row[0] == "0.000000"
            && (0..).zip(&row).all(|(column, cell)| decimals(cell) == Some(if column < 2 { 6 } else { 3 }))
    };
    // A recording shorter than a frame has a header alone, as has a table of events with none.
    let is_bare = || !start.to_lowercase().contains("label");
    start.starts_with("onset\toffset\t") && reader.records().nth(1).map_or_else(is_bare, |row| row.is_ok_and(is_frame))
}
