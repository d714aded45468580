//! The clips that a folder has had, so that one which was moved or deleted is not cut again.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::audio::{files_below, tail};
use crate::error::{Error, Result};

/// It is hidden, so nothing takes it for a class. Each line is a clip's mark, a tab, and the class that it was cut for.
const NAME: &str = ".overhear-clips";

#[derive(Debug)]
pub struct Ledger {
    path: PathBuf,
    classes: HashMap<String, HashSet<String>>,
    /// The clips in the folder, by name, wherever they are. Folders from the first release have these and no ledger.
    present: HashMap<String, Vec<PathBuf>>,
}

impl Ledger {
    pub fn open(folder: &Path) -> Result<Self> {
        let mut ledger = Self { path: folder.join(NAME), classes: HashMap::new(), present: HashMap::new() };
        let text = match fs::read_to_string(&ledger.path) {
            Err(cause) if [ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&cause.kind()) => String::new(),
            other => other.map_err(Error::io(&ledger.path))?,
        };
        for (mark, class) in text.lines().filter_map(|line| line.split_once('\t')) {
            ledger.classes.entry(mark.into()).or_default().insert(class.into());
        }
        if folder.is_dir() {
            for (path, _) in files_below(folder, &["wav"], &mut Vec::new())? {
                ledger.present.entry(tail(&path, 1)).or_default().push(path);
            }
        }
        Ok(ledger)
    }

    /// What tells an event's clip from that of another recorder with the same name, whatever its padding.
    pub fn mark(stem: &str, first_samples: &[f32]) -> String {
        let levels: Vec<u8> =
            first_samples.iter().flat_map(|sample| ((sample * 32_768.0) as i16).to_le_bytes()).collect();
        format!("{stem} {:08x}", crc32fast::hash(&levels))
    }

    /// Whether a clip was cut before. `is_same` tells that of a file with its name, where the ledger does not.
    pub fn had(&self, stem: &str, mark: &str, class: &str, is_same: impl Fn(&Path) -> bool) -> bool {
        match self.classes.get(mark) {
            Some(classes) => classes.contains(class),
            None => {
                self.present.get(&format!("{stem}.wav")).is_some_and(|paths| paths.iter().any(|path| is_same(path)))
            }
        }
    }

    /// One write to a file opened for appending, so threads and other runs can share it.
    pub fn add(&self, mark: &str, class: &str) -> Result<()> {
        if self.classes.get(mark).is_some_and(|classes| classes.contains(class)) {
            return Ok(());
        }
        let file = File::options().append(true).create(true).open(&self.path);
        file.and_then(|mut file| file.write_all(format!("{mark}\t{class}\n").as_bytes())).map_err(Error::io(&self.path))
    }
}
