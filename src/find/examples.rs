//! The examples that a search starts from: boxes, verdicts and clips.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::audio::{self, Input, Recording, Skipped};
use crate::encoder::Encoder;
use crate::error::{Error, Result};
use crate::events::{self, Event, Names, Table, UNNAMED, Verdict, check_spelling, is_reviewed_mark, read_table_by};

/// The class of boxes that have no label, and of clips that have no folder.
const NAMELESS: &str = "call";

/// What is known of one stretch.
#[derive(Clone, Debug)]
pub struct Example {
    /// Its position among the sources.
    pub source: usize,
    /// A clip's has no length until the clip has been read.
    pub event: Event,
    /// False for a counter-example. One with a background's label counts against every class.
    pub wanted: bool,
    /// Whether it is cut from its surroundings.
    pub isolated: bool,
}

/// Examples and counter-examples of one or more classes. Nothing else in their recordings is taken as labelled.
#[derive(Clone, Debug, Default)]
pub struct Examples {
    pub(super) sources: Vec<Input<'static>>,
    pub(super) all: Vec<Example>,
    warnings: Vec<String>,
    /// A pretrained encoder, by which candidates are then compared too.
    pub encoder: Option<Arc<Encoder>>,
}

impl Examples {
    /// Adds a table of boxes or of verdicts, a folder of such tables, a folder of clips or one clip. A table's
    /// recordings are looked for among those that are `searched`, and then beside it. `column` names its labels' column.
    pub fn read(&mut self, path: &Path, searched: &[Recording], column: Option<&str>) -> Result<()> {
        let has_tables = || audio::files_below(path, &events::EXTENSIONS, &mut Vec::new());
        let is_table = |file: &Path| !events::is_settings(&audio::tail(file, 1));
        if path.metadata().map_err(Error::io(path))?.is_dir() && !has_tables()?.iter().any(|(file, _)| is_table(file)) {
            return self.read_clips(path);
        } else if audio::is_audio(path) {
            self.add_source(Input::file(path.to_owned(), None), None, NAMELESS);
            return Ok(());
        }
        let table = read_table_by(path, column).or_else(|cause| {
            let is_verdicts = |table: &Table| table.values().flatten().any(|event| event.review.is_some());
            read_table_by(path, None).ok().filter(is_verdicts).ok_or(cause)
        })?;
        let unnamed = table.values().flatten().filter(|event| event.label == UNNAMED).count();
        let are_named = unnamed < table.values().flatten().count();
        if are_named && unnamed > 0 {
            self.warnings.push(format!("{}: boxes without a label, which are left out: {unnamed}", path.display()));
        }
        let table: Table = table.into_iter().filter(|(_, events)| !events.is_empty()).collect();
        for (file, events) in locate(&table, path, searched)?.into_iter().zip(table.values()) {
            let known = self.sources.iter().position(|source| source.path().is_some_and(|own| is_same(own, &file)));
            let source = known.unwrap_or(self.sources.len());
            self.sources.extend(known.is_none().then(|| Input::file(file, None)));
            for event in events.iter().filter(|event| !are_named || event.label != UNNAMED) {
                self.add(source, event).map_err(|problem| Error::content(path, problem))?;
            }
        }
        Ok(())
    }

    fn read_clips(&mut self, folder: &Path) -> Result<()> {
        let (mut skipped, own) =
            (Vec::<Skipped>::new(), audio::tail(&std::path::absolute(folder).map_err(Error::io(folder))?, 1));
        for Recording { path, name } in audio::find(&[folder], &mut skipped)? {
            let class = name.split_once('/').map_or(own.clone(), |(class, _)| audio::class_of_folder(class));
            let rejected = class.strip_prefix('-').or(audio::is_background_folder(&class).then_some("background"));
            self.add_source(Input::file(path, None), rejected, &class);
        }
        self.warnings.extend(skipped.iter().map(|entry| entry.error.to_string()));
        Ok(())
    }

    fn add_source(&mut self, clip: Input<'static>, rejected: Option<&str>, class: &str) {
        let event = Event::new(0.0, 0.0, rejected.unwrap_or(class));
        self.all.push(Example { source: self.sources.len(), event, wanted: rejected.is_none(), isolated: true });
        self.sources.push(clip);
    }

    /// Adds the mono samples of one call.
    pub fn add_clip(&mut self, samples: Vec<f32>, sample_rate: u32, class: &str) {
        self.add_source(
            Input::Samples(samples.into(), sample_rate),
            audio::is_background(class).then_some(class),
            class,
        );
    }

    /// Adds the mono samples of a recording, with some of its events. Their frequencies and verdicts count.
    pub fn add_recording(&mut self, samples: Vec<f32>, sample_rate: u32, events: &[Event]) -> Result<()> {
        self.sources.push(Input::Samples(samples.into(), sample_rate));
        events.iter().try_for_each(|event| self.add(self.sources.len() - 1, event)).map_err(Error::Invalid)
    }

    /// What is said later of a stretch replaces what was said before, but a box outlasts a verdict that agrees with it.
    fn add(&mut self, source: usize, event @ Event { onset, offset, .. }: &Event) -> Result<(), String> {
        let label = if event.label == UNNAMED { NAMELESS } else { &event.label };
        let verdict = event.verdict().unwrap_or(&Verdict::Right);
        let class = verdict.class(label).map(|class| (class, !audio::is_background(class)));
        let rejected = (verdict.rejects() && !audio::is_background(label)).then_some((label, false));
        for (label, wanted) in class.into_iter().chain(rejected).filter(|(label, _)| !is_reviewed_mark(label)) {
            if !(0.0 <= *onset && onset < offset) {
                return Err(format!("the example of {label:?} at {onset} s has no length: give it a start and an end"));
            }
            let shared = |old: &Event| old.offset.min(*offset) - old.onset.max(*onset);
            let is_twin = |old: &Example| {
                (old.source, old.event.label.as_str()) == (source, label)
                    && 2.0 * shared(&old.event) > (offset - onset).max(old.event.offset - old.event.onset)
            };
            self.all.retain(|old| !is_twin(old) || old.wanted == wanted);
            if !self.all.iter().any(is_twin) {
                let event = Event { label: label.into(), review: None, ..event.clone() };
                self.all.push(Example { source, event, wanted, isolated: false });
            }
        }
        Ok(())
    }

    /// The classes that have an example, in order.
    pub fn classes(&self) -> Result<Vec<String>> {
        let wanted = self.all.iter().filter(|example| example.wanted);
        let classes = Vec::from_iter(wanted.map(|example| example.event.label.clone()).collect::<BTreeSet<_>>());
        check_spelling(&classes).map_err(Error::Invalid)?;
        if classes.is_empty() {
            return Err(Error::Invalid("there is no example: box a call, or give a verdict of \"right\"".into()));
        }
        Ok(classes)
    }

    /// The files that will be read.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.sources.iter().filter_map(Input::path)
    }

    /// A sentence for each thing that was passed over.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

pub fn is_same(a: &Path, b: &Path) -> bool {
    a.file_name() == b.file_name() && std::path::absolute(a).ok() == std::path::absolute(b).ok()
}

/// The file of each recording in the table at `path`.
fn locate(table: &Table, path: &Path, searched: &[Recording]) -> Result<Vec<PathBuf>> {
    let names = Names::new(searched.iter().map(|recording| recording.name.as_str()));
    let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
    let beside = |name: &str| {
        let files = [String::new()]
            .into_iter()
            .chain(audio::EXTENSIONS.iter().flat_map(|end| [format!(".{end}"), format!(".{}", end.to_uppercase())]));
        files.map(|end| folder.join(format!("{name}{end}"))).find(|file| file.is_file())
    };
    let file = |name: &String| {
        let found = names.find(name).map_err(|problem| Error::content(path, problem))?;
        // A table that names no recording can only be of the one that there is.
        let only = (table.len() == 1 && searched.len() == 1 && *name == events::recording_of(&audio::tail(path, 1)))
            .then_some(0);
        let absent = || {
            let advice = "name the table after its recording, or give it a column of file names";
            Error::content(
                path,
                format!("there is no recording {name:?} among the inputs or beside the table: {advice}"),
            )
        };
        let searched = |at: usize| searched[at].path.clone();
        found.map(searched).or_else(|| beside(name)).or(only.map(searched)).ok_or_else(absent)
    };
    table.keys().map(file).collect()
}
