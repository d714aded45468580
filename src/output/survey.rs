//! The table of a run's recordings, which tells a site where nothing was found from one that was never listened to.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use rayon::prelude::*;

use super::sites::sites;
use crate::audio::{Reader, Recording, name_order};
use crate::clock::Clock;
use crate::error::{Error, Result};
use crate::events::{Event, Table, defuse, has_columns, read_sheet};
use crate::file::{AtomicFile, FileKind, percent_encoded, start_of};
use crate::pipeline::{Detection, Kind};
use crate::separate::Separator;

const HEADER: [&str; 10] =
    ["filename", "site", "start", "duration_s", "read", "note", "model", "model_rate_hz", "classes", "settings"];
const NEEDED: [&[&str]; 3] = [&["filename"], &["site"], &["duration_s"]];

/// What listened to a recording.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    pub model: String,
    pub sample_rate: Option<u32>,
    pub classes: Vec<String>,
    /// The release, the command and its options, as on a command line.
    pub settings: String,
}

impl Run {
    pub fn has(&self, word: &str) -> bool {
        self.settings.split(' ').any(|own| own == word)
    }

    /// The number after an option.
    pub fn option(&self, name: &str) -> Option<u32> {
        self.settings.split(' ').skip_while(|word| *word != name).nth(1)?.parse().ok()
    }

    pub fn kind(&self) -> Kind {
        match self.settings.split(' ').nth(2) {
            Some("words") => Kind::Words,
            Some("alarms") => Kind::Alarms,
            Some("find") => Kind::Calls,
            _ => Kind::Sounds,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Surveyed {
    pub name: String,
    pub site: String,
    pub start: Option<Clock>,
    /// Absent where it was not read, or nothing tells.
    pub duration: Option<f64>,
    pub read: bool,
    /// Why it was not read, or what was skipped or guessed in it.
    pub note: String,
    pub run: Arc<Run>,
}

/// Recordings, in the order of their names.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub recordings: Vec<Surveyed>,
    /// The model that found the events, if it is at hand, with which a report can play each alone.
    pub separator: Option<Arc<Separator>>,
}

impl Survey {
    pub const FILE: FileKind = FileKind { name: "a table of recordings", starts: |start| has_columns(start, &NEEDED) };

    /// Where the table for some results is: `found.recordings.tsv` for `found.tsv`, and likewise for `csv`. Other
    /// results keep their whole name, so that `found.html` has a table of its own.
    pub fn beside(results: &Path) -> PathBuf {
        let results: PathBuf = results.components().collect();
        match results.extension().and_then(|end| end.to_str()) {
            Some(end @ ("tsv" | "csv")) => results.with_extension(format!("recordings.{end}")),
            _ => {
                let mut name =
                    if results.file_name().is_some() { results.clone() } else { results.join("all") }.into_os_string();
                name.push(if results.is_dir() { ".folder.recordings.tsv" } else { ".recordings.tsv" });
                name.into()
            }
        }
    }

    pub fn is_name(path: &Path) -> bool {
        path.file_stem().is_some_and(|stem| stem.to_string_lossy().ends_with(".recordings"))
    }

    /// The table beside some results, if there is one.
    pub fn of_results(results: &Path) -> Result<Option<Self>> {
        Some(Self::beside(results)).filter(|path| path.exists()).map(|path| Self::read(&[path])).transpose()
    }

    /// Before any of the recordings is read.
    pub fn new(recordings: &[Recording], run: Run) -> Self {
        let paths: Vec<_> =
            recordings.iter().map(|one| std::path::absolute(&one.path).unwrap_or(one.path.clone())).collect();
        let run = Arc::new(run);
        let unread = |(Recording { name, .. }, site): (&Recording, String)| Surveyed {
            name: name.clone(),
            site,
            start: start_in_name(name),
            duration: None,
            read: false,
            note: "the run ended before it".into(),
            run: run.clone(),
        };
        Self::sorted(
            recordings.iter().zip(sites(paths.iter().map(|path| path.to_string_lossy()))).map(unread).collect(),
        )
    }

    /// For results of another program, which is taken to have read all the recordings that can be read.
    pub fn of_audio(recordings: &[Recording], time_expansion: Option<u32>) -> Self {
        let measure = |recording: &Recording| {
            let mut reader = Reader::open_expanded(&recording.path, None, time_expansion)?;
            // Only a WAV file's size vouches for its header.
            let is_wav = recording.path.extension().is_some_and(|end| end.eq_ignore_ascii_case("wav"));
            let stated = reader.expected_seconds().filter(|&seconds| is_wav && seconds > 0.0 && !reader.is_retimed());
            let duration = stated.map_or_else(|| reader.skip_to_end(), Ok)?;
            Ok(Detection { duration, start_time: reader.start_time(), notes: reader.notes(), ..Detection::default() })
        };
        let mut survey = Self::new(recordings, Run::default());
        for (recording, outcome) in
            recordings.iter().zip(recordings.par_iter().map(measure).collect::<Vec<Result<_>>>())
        {
            match outcome {
                Ok(detection) => survey.add(&recording.name, &detection),
                Err(cause) => survey.fail(&recording.name, &cause),
            }
        }
        survey
    }

    /// As much as events tell of their recordings, which is neither their lengths nor that there were others.
    pub fn of_events(table: &Table) -> Self {
        let run = Arc::<Run>::default();
        let known = |((name, events), site): ((&String, &Vec<Event>), String)| {
            let start = events
                .iter()
                .find_map(|event| Some(event.clock_time?.after(-event.onset)))
                .or_else(|| start_in_name(name));
            Surveyed {
                name: name.clone(),
                site,
                start,
                duration: None,
                read: true,
                note: String::new(),
                run: run.clone(),
            }
        };
        Self::sorted(table.iter().zip(sites(table.keys())).map(known).collect())
    }

    fn sorted(mut recordings: Vec<Surveyed>) -> Self {
        recordings.sort_by(|a, b| name_order(&a.name, &b.name));
        Self { recordings, separator: None }
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.recordings.binary_search_by(|one| name_order(&one.name, name)).ok()
    }

    pub fn get(&self, name: &str) -> Option<&Surveyed> {
        self.position(name).map(|at| &self.recordings[at])
    }

    /// Takes in a recording's result, unless it is known to have been read already.
    pub fn add(&mut self, name: &str, Detection { duration, start_time, notes, .. }: &Detection) {
        if let Some(one) = self.position(name).map(|at| &mut self.recordings[at]).filter(|one| !one.read) {
            (one.start, one.duration, one.read, one.note) = (*start_time, Some(*duration), true, notes.join("; "));
        }
    }

    pub fn fail(&mut self, name: &str, cause: &Error) {
        if let Some(one) = self.position(name).map(|at| &mut self.recordings[at]) {
            one.note = cause.problem();
        }
    }

    /// Reads tables of different recordings as one.
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let (mut all, mut run) = (HashMap::<String, Surveyed>::new(), Arc::<Run>::default());
        for path in paths {
            read_sheet(path, &NEEDED, |row| {
                let classes = row.text("classes").split(';').filter(|class| !class.is_empty());
                let own = Run {
                    model: row.text("model").into(),
                    sample_rate: row.number("modelratehz")?.map(|rate| rate as u32),
                    classes: classes.map(|class| percent_decode_str(class).decode_utf8_lossy().into()).collect(),
                    settings: row.text("settings").into(),
                };
                if own != *run {
                    run = own.into();
                }
                let start = |cell: &str| {
                    let start = Clock::from_stamp(cell).filter(|_| cell.contains(':'));
                    start.ok_or_else(|| format!("the start {cell:?} is not a time such as 2026-05-04T04:30:00"))
                };
                let (name, duration) =
                    (row.given("filename").ok_or("the file name is missing")?, row.number("durations")?);
                let read = row.flag("read")?.unwrap_or(duration.is_some());
                if read && !duration.is_some_and(|seconds| (0.0..3.2e7).contains(&seconds)) {
                    return Err(format!("{name:?} was read, so it needs a length in seconds, of under a year"));
                }
                let one = Surveyed {
                    name: name.into(),
                    site: Some(row.text("site")).filter(|site| !site.is_empty()).ok_or("the site is missing")?.into(),
                    start: row.given("start").map(start).transpose()?,
                    duration: duration.filter(|_| read),
                    read,
                    note: row.given("note").unwrap_or_default().into(),
                    run: run.clone(),
                };
                all.insert(name.into(), one).map_or(Ok(()), |_| Err(format!("{name:?} is listed twice")))
            })?;
        }
        Ok(Self::sorted(all.into_values().collect()))
    }

    /// An earlier table that was given columns, sites or starts by hand is kept under another name, which is returned.
    pub fn write(&self, path: &Path) -> Result<Option<PathBuf>> {
        let delimiter = if path.extension().is_some_and(|end| end == "csv") { "," } else { "\t" };
        let mut file = AtomicFile::create(path, Self::FILE)?;
        let mut table = csv::WriterBuilder::new().delimiter(delimiter.as_bytes()[0]).from_writer(&mut file);
        let cells = |one: &Surveyed| {
            let classes: Vec<_> =
                one.run.classes.iter().map(|class| percent_encoded(class, |_, c| "%;".contains(c))).collect();
            [
                defuse(&one.name),
                defuse(&one.site),
                one.start.map(|start| format!("{start:.3}")).unwrap_or_default(),
                one.duration.map(|seconds| format!("{seconds:.3}")).unwrap_or_default(),
                one.read.to_string().to_uppercase(),
                defuse(&one.note),
                defuse(&one.run.model),
                one.run.sample_rate.map(|rate| rate.to_string()).unwrap_or_default(),
                defuse(&classes.join(";")),
                defuse(&one.run.settings),
            ]
        };
        let mut rows = [HEADER.map(String::from)].into_iter().chain(self.recordings.iter().map(cells));
        rows.try_for_each(|row| table.write_record(row)).map_err(|cause| Error::content(path, cause))?;
        table.flush().map_err(Error::io(path))?;
        drop(table);
        let is_changed = |old: &Surveyed| {
            let start = |one: &Surveyed| one.start.map(|start| start.after(0.0));
            self.get(&old.name).is_some_and(|new| old.site != new.site || (old.read && start(old) != start(new)))
        };
        let is_edited = start_of(path)?.is_some_and(|start| {
            !start.starts_with(format!("{}\n", HEADER.join(delimiter)).as_bytes())
                || Self::read(&[path.into()]).map_or(true, |old| old.recordings.iter().any(is_changed))
        });
        if is_edited { file.commit_keeping_previous() } else { file.commit().map(|()| None) }
    }

    /// The different runs that its recordings had.
    pub fn runs(&self) -> Vec<&Run> {
        let mut runs: Vec<&Run> = Vec::new();
        for stretch in self.recordings.chunk_by(|a, b| Arc::ptr_eq(&a.run, &b.run)) {
            runs.extend(Some(&*stretch[0].run).filter(|run| !runs.contains(run)));
        }
        runs
    }

    /// The length of all that were read, if it is known.
    pub fn seconds(&self) -> Option<f64> {
        self.recordings.iter().filter(|one| one.read).map(|one| one.duration).sum()
    }
}

fn start_in_name(name: &str) -> Option<Clock> {
    Clock::from_name(name.rsplit(['/', '\\']).next()?)
}
