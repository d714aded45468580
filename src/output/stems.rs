//! A folder of stems. The user names none of its files, so only our own are ever replaced.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use crate::audio::{Input, Recording, StemWriter, Summary, class_of_folder};
use crate::error::{Error, Result};
use crate::events::{Event, Names, label_file_stem};
use crate::file::{fitted, safe_name, start_of};
use crate::pipeline::Options;
use crate::separate::{Block, Separator};

/// The stem of everything that is no class.
const REST: &str = "rest";

#[derive(Debug)]
pub struct StemFolder {
    /// For each recording: its folder or, with `removed`, its file less the extension.
    places: HashMap<String, PathBuf>,
    /// If there are any, a recording gets one file that has everything but these classes.
    removed: Vec<String>,
}

/// Whether a file is a stem that an earlier run wrote.
pub fn is_stem(path: &Path) -> bool {
    start_of(path).is_ok_and(|start| start.is_some_and(|start| (StemWriter::FILE.starts)(&start)))
}

impl StemFolder {
    pub fn new(folder: &Path, recordings: &[Recording], removed: Vec<String>) -> Result<Self> {
        let names = Names::new(recordings.iter().map(|recording| recording.name.as_str()));
        let place =
            |(at, recording): (usize, &Recording)| (recording.name.clone(), folder.join(label_file_stem(&names, at)));
        fs::create_dir_all(folder).map_err(Error::io(folder))?;
        Ok(Self { places: recordings.iter().enumerate().map(place).collect(), removed })
    }

    /// Writes a recording's stems, and gives its events their own levels.
    pub fn write(
        &self,
        separator: &Separator,
        recording: &Recording,
        events: &mut [Event],
        options: &Options,
    ) -> Result<Summary> {
        let (place, heard) = (&self.places[&recording.name], separator.heard(events));
        let name = |class: &&str| {
            if class.eq_ignore_ascii_case(REST) { format!("{class} (class)") } else { fitted(&safe_name(class), 4) }
        };
        let files: Vec<PathBuf> = if self.removed.is_empty() {
            heard.iter().map(name).chain([REST.into()]).map(|name| place.join(name + ".wav")).collect()
        } else {
            vec![OsString::from_iter([place.as_os_str(), ".wav".as_ref()]).into()]
        };
        let (input, folder) =
            (Input::file(&recording.path, options.time_expansion), files[0].parent().unwrap_or(place));
        let mut blocks = input.open(options.channel)?;
        let is_input = |file: &Path| {
            file.canonicalize().is_ok_and(|file| recording.path.canonicalize().is_ok_and(|own| own == file))
        };
        if let Some(file) = files.iter().find(|file| is_input(file)) {
            return Err(Error::content(file, "this is the input, so it will not be overwritten: name another folder"));
        }
        fs::create_dir_all(folder).map_err(Error::io(folder))?;
        let mut writers: Vec<_> =
            files.iter().map(|file| StemWriter::create(file, blocks.sample_rate)).collect::<Result<_>>()?;
        let write = |Block { stems, channels }: Block| {
            let mut rest = stems[heard.len()].to_vec();
            for (at, (stem, class)) in stems.iter().zip(&heard).enumerate() {
                if self.removed.is_empty() {
                    writers[at].write(stem, rest.len(), channels)?;
                } else if !self.removed.iter().any(|removed| removed == class) {
                    rest.iter_mut().zip(*stem).for_each(|(sum, sample)| *sum += sample);
                }
            }
            writers[files.len() - 1].write(&rest, rest.len(), channels)
        };
        separator
            .stream(&mut blocks, events, write)
            .map_err(|cause| if let Error::Invalid(problem) = cause { input.error(problem) } else { cause })?;
        writers.into_iter().try_for_each(StemWriter::commit)?;
        // The stem of a class that is no longer heard would be counted twice.
        for entry in folder.read_dir().map_err(Error::io(folder))?.filter(|_| self.removed.is_empty()) {
            let file = entry.map_err(Error::io(folder))?.path();
            let is_class = |stem: &str| separator.knows(&class_of_folder(stem));
            if !files.contains(&file)
                && file.file_stem().is_some_and(|stem| is_class(&stem.to_string_lossy()))
                && is_stem(&file)
                && !is_input(&file)
            {
                fs::remove_file(&file).map_err(Error::io(&file))?;
            }
        }
        Ok(blocks.summary())
    }
}
