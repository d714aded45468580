//! Which files there are to learn from, and what each holds.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::audio;
use crate::audio::{Input, Skipped};
use crate::error::{Result, within};
use crate::events::Event;
use crate::model::MAX_CLASSES;

/// What a recording that the labels do not name is taken for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unlabelled {
    /// Not yet reviewed, so it is left out
    #[default]
    Skip,
    /// Reviewed, and found to hold none of the classes
    Empty,
}

/// What a file holds.
#[derive(Clone, Debug)]
pub enum Role {
    /// One class, or something that is no class.
    Clip(Option<usize>),
    /// The class, onset and offset of every event of any class in it.
    Recording(Vec<(usize, f64, f64)>),
    /// Some of its events, and stretches in which one class, or with `None` every other, is absent. Nothing is known of
    /// the rest.
    Reviewed { events: Vec<(usize, f64, f64)>, absent: Vec<(Option<usize>, f64, f64)> },
    /// Unlabelled sound from a site, which may hold any class.
    Site,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub input: Input<'static>,
    pub role: Role,
    /// Files cut from one recording share this number.
    pub origin: usize,
}

/// The files and samples to learn from.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub(crate) classes: Vec<String>,
    pub(crate) entries: Vec<Entry>,
    pub(super) skipped: usize,
    pub(super) unnamed: usize,
    /// What was passed over, or taken for no class, in the search for files.
    pub(super) warnings: Vec<String>,
}

/// How many files there are of each kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counts {
    /// The classes.
    pub classes: usize,
    /// Files that hold a class.
    pub labelled: usize,
    /// Files that hold none.
    pub empty: usize,
    /// Files left out because the labels do not name them.
    pub skipped: usize,
}

impl Listing {
    /// A folder with a sub-folder of clips for each class. Those named `background`, `noise`, `other`, `silence`
    /// or `-NAME` hold other sounds.
    pub fn from_folders(folder: &Path) -> Result<Self> {
        let (mut classes, mut files, mut skipped, mut others) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (name, clips) in audio::class_folders(folder, &mut skipped)? {
            let class = (!audio::is_background_folder(&name)).then_some(classes.len());
            if class.is_none() && !audio::is_background(&name) {
                others.push(format!("the folder {name:?} is taken for sounds of no class, as in BirdNET"));
            }
            files.extend(clips.into_iter().map(|clip| (clip, Role::Clip(class))));
            classes.extend(class.map(|_| name));
        }
        let listing = Self::new(classes, files);
        Ok(Self { warnings: messages(&skipped).chain(others).collect(), ..listing })
    }

    pub(super) fn new(classes: Vec<String>, files: Vec<(PathBuf, Role)>) -> Self {
        let mut origins = HashMap::new();
        let entry = |(path, role): (PathBuf, Role)| {
            let next = origins.len();
            Entry { origin: *origins.entry(origin(&path)).or_insert(next), input: Input::file(path, None), role }
        };
        Self { classes, entries: files.into_iter().map(entry).collect(), ..Self::default() }
    }

    /// Adds mono samples of one class alone or, without a class, of some other sound.
    pub fn add_clip(&mut self, samples: Vec<f32>, sample_rate: u32, class: Option<&str>) {
        let role = Role::Clip(class.and_then(|name| self.class(name)));
        self.entries.push(Entry {
            input: Input::Samples(samples.into(), sample_rate),
            role,
            origin: self.entries.len(),
        });
    }

    /// Adds the mono samples of a recording, with every event of every class in it.
    pub fn add_recording(&mut self, samples: Vec<f32>, sample_rate: u32, events: &[Event]) {
        let known = events.iter().filter_map(|event| Some((self.class(&event.label)?, event.onset, event.offset)));
        let role = Role::Recording(known.collect());
        self.entries.push(Entry {
            input: Input::Samples(samples.into(), sample_rate),
            role,
            origin: self.entries.len(),
        });
    }

    /// Adds unlabelled recordings of the sites that the model is for. They may hold the classes.
    pub fn add_background(&mut self, inputs: &[impl AsRef<Path>]) -> Result<()> {
        let mut skipped = Vec::new();
        for recording in audio::find(inputs, &mut skipped)? {
            self.entries.push(Entry {
                input: Input::file(recording.path, None),
                role: Role::Site,
                origin: self.entries.len(),
            });
        }
        self.warnings.extend(messages(&skipped));
        Ok(())
    }

    /// Adds all of another listing. Classes of the same name are one.
    pub fn extend(&mut self, other: Self) {
        let numbers: Vec<usize> = other.classes.iter().filter_map(|name| self.class(name)).collect();
        let first = self.entries.len();
        for mut entry in other.entries {
            let classes: Vec<&mut usize> = match &mut entry.role {
                Role::Clip(class) => class.iter_mut().collect(),
                Role::Recording(events) => events.iter_mut().map(|event| &mut event.0).collect(),
                Role::Reviewed { events, absent } => events
                    .iter_mut()
                    .map(|event| &mut event.0)
                    .chain(absent.iter_mut().flat_map(|one| &mut one.0))
                    .collect(),
                Role::Site => Vec::new(),
            };
            classes.into_iter().for_each(|class| *class = numbers[*class]);
            self.entries.push(Entry { origin: first + entry.origin, ..entry });
        }
        (self.skipped, self.unnamed) = (self.skipped + other.skipped, self.unnamed + other.unnamed);
        self.warnings.extend(other.warnings);
    }

    /// The number of a class, which is added if it is new.
    pub(super) fn class(&mut self, name: &str) -> Option<usize> {
        if !audio::is_background(name) && !self.classes.iter().any(|known| known == name) {
            self.classes.push(name.to_owned());
        }
        self.classes.iter().position(|known| known == name)
    }

    /// Refuses too few or too many classes, and empty names.
    pub(super) fn check(&self) -> Result<()> {
        within("the number of classes", self.classes.len(), 1, MAX_CLASSES - 1)?;
        self.classes.iter().try_for_each(|name| within("the length of a class's name", name.len(), 1, usize::MAX))
    }

    /// How many events have no label. Each is taken for a sound outside the classes.
    pub fn unnamed_events(&self) -> usize {
        self.unnamed
    }

    /// How many files there are of each kind.
    pub fn counts(&self) -> Counts {
        let labelled = self.entries.iter().filter(|entry| !entry.role.classes().is_empty()).count();
        Counts { classes: self.classes.len(), labelled, empty: self.entries.len() - labelled, skipped: self.skipped }
    }

    /// How many recordings are known only in part: by verdicts, or up to a mark.
    pub fn partly_reviewed(&self) -> usize {
        self.entries.iter().filter(|entry| matches!(entry.role, Role::Reviewed { .. })).count()
    }

    /// The files that will be read.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.entries.iter().filter_map(|entry| entry.input.path())
    }

    /// Takes the files to play this many times slower than life, where their metadata does not say.
    pub fn set_time_expansion(&mut self, factor: Option<u32>) {
        for entry in &mut self.entries {
            if let Input::File { time_expansion, .. } = &mut entry.input {
                *time_expansion = factor;
            }
        }
    }

    /// A sentence for each thing that the search for files passed over, or took for no class.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// What had to be skipped or guessed in the files that training has read.
    pub fn notes(&self) -> impl Iterator<Item = (&Path, &[String])> {
        self.entries.iter().filter_map(|entry| match &entry.input {
            Input::File { path, notes, .. } => Some((&**path, &notes.get()?[..])),
            Input::Samples(..) | Input::Channels(..) => None,
        })
    }
}

impl Entry {
    /// Refuses labels that start after the recording's end, since they must be another's.
    pub fn check_length(&self, seconds: f64) -> Result<()> {
        let events = self.role.events();
        let late = |(_, onset, _): &(usize, f64, f64)| {
            format!("a label starts at {onset} s, but the recording lasts {seconds:.3} s")
        };
        events.iter().find(|event| event.1 > seconds).map_or(Ok(()), |event| Err(self.input.error(late(event))))
    }
}

impl Role {
    /// The class, onset and offset of each event that is known.
    pub fn events(&self) -> &[(usize, f64, f64)] {
        if let Self::Recording(events) | Self::Reviewed { events, .. } = self { events } else { &[] }
    }

    /// The class of each event.
    pub fn classes(&self) -> Vec<usize> {
        if let Self::Clip(class) = self {
            Vec::from_iter(*class)
        } else {
            self.events().iter().map(|event| event.0).collect()
        }
    }
}

pub(super) fn messages(skipped: &[Skipped]) -> impl Iterator<Item = String> {
    skipped.iter().map(|entry| entry.error.to_string())
}

/// What the files cut from one recording have in common. `NAME@anything` comes from `NAME`, in whichever folder it is.
/// `NAME-A` and `NAME-B` come from the same recording if they share a folder.
fn origin(path: &Path) -> PathBuf {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    match (stem.rsplit_once('@'), stem.rsplit_once('-')) {
        (Some((name, _)), _) => name.into(),
        (_, Some((name, part))) if matches!(part.as_bytes(), [b'A'..=b'Z']) => path.with_file_name(name),
        _ => path.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clips_of_one_recording_share_an_origin() {
        let same = |a: &str, b: &str| origin(Path::new(a)) == origin(Path::new(b));
        assert!(same("dog/1-30226-A.ogg", "dog/1-30226-B.ogg"));
        assert!(same("dog/dawn@12.5.wav", "bird/dawn@80.wav"));
        assert!(!same("dog/1-30226-A.ogg", "dog/1-30227-A.ogg"));
        assert!(!same("dog/bark-1.wav", "dog/bark-2.wav"));
        assert!(!same("dog/01.wav", "bird/01.wav"));
    }
}
