//! The `separate` command.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use indicatif::ProgressBar;
use rayon::prelude::*;

use super::backend::{Choice, Device};
use super::files::{LabelColumn, Notes, Reading, ensure_folder, ensure_searched, find, standard_writer};
use super::show::{self, count, length, note};
use crate::audio::Recording;
use crate::events::{Event, Names, check_spelling, read_table_by};
use crate::model::Model;
use crate::output::stems::{StemFolder, is_stem};
use crate::output::{Format, Record, Survey};
use crate::pipeline::{Detection, Legend, Options};
use crate::separate::{Method, Separator, detector, sounding, supported};

/// So many recordings for each thread are separated at once.
const PER_THREAD: usize = 8;

const EXAMPLES: &str = "The events, with their own levels, go to standard output. Examples:
  overhear separate garden.wav -o stems                  stems/garden/dog.wav, rain.wav and rest.wav
  overhear separate cards -m birds.model --events verdicts.tsv -o stems
  overhear separate interview.wav --remove rain -o dry   dry/interview.wav";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Recordings, or folders to search for them
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The folder to put a sub-folder of stems in for each recording
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// A model from `overhear train` [default: the built-in one, of ten everyday sounds]
    #[arg(short, long)]
    model: Option<PathBuf>,
    /// Where the model's encoder is, if it has moved
    #[arg(long, value_name = "FILE", conflicts_with = "events")]
    encoder: Option<PathBuf>,
    /// A table of what sounds when, in place of detection
    #[arg(long, value_name = "TABLE")]
    events: Option<PathBuf>,
    #[command(flatten)]
    column: LabelColumn,
    /// Write each recording without this class, in place of stems; it can be given again
    #[arg(long, value_name = "CLASS")]
    remove: Vec<String>,
    /// Where the masks come from
    #[arg(long, value_enum, default_value_t)]
    method: Method,
    /// Hypotheses per frame and pass [default: 256 with a mask network, and 1024 without]
    #[arg(long, value_name = "N")]
    particles: Option<usize>,
    /// Decides every random choice
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    reading: Reading,
    /// Where likelihoods are scored
    #[arg(long, value_enum, default_value = "auto")]
    backend: Choice,
    #[command(flatten)]
    device: Device,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let &Arguments { ref output, ref remove, method, particles, seed, reading, backend, ref device, .. } = arguments;
    ensure_folder(output)?;
    let model = arguments.model.as_ref().map_or_else(Model::built_in, Model::load)?;
    if let Some(absent) = remove.iter().find(|&name| model.classes().all(|class| class != name)) {
        bail!("the model has no class {absent:?} to remove: it has {}", Vec::from_iter(model.classes()).join(", "));
    }
    let (mut recordings, unsearched) = find(&arguments.inputs)?;
    let is_below = |path: &Path| {
        path.canonicalize().is_ok_and(|path| output.canonicalize().is_ok_and(|folder| path.starts_with(folder)))
    };
    let was_asked_for =
        |path: &Path| arguments.inputs.iter().any(|input| input == path || (is_below(input) && input != output));
    recordings.retain(|Recording { path, .. }| !(is_below(path) && is_stem(path)) || was_asked_for(path));
    let options = Options {
        channel: reading.channel(),
        time_expansion: reading.expansion.factor,
        seed,
        encoder: arguments.encoder.clone(),
        ..Options::default()
    };
    let separator = device.open(backend, None, Options { particles, ..options.clone() }, |options| {
        Separator::new(&model, method, options)
    })?;
    let known =
        arguments.events.as_deref().map(|path| known_events(path, arguments, &recordings, &model)).transpose()?;
    let folder = StemFolder::new(output, &recordings, remove.clone())?;

    let (legend, bar, start) =
        (Legend { levels: true, ..Legend::none() }, ProgressBar::new(recordings.len() as u64), Instant::now());
    let (mut table, mut notes, mut seconds, mut done) =
        (standard_writer(Format::Tsv, &legend, 0)?, Notes::default(), 0.0, 0);
    // Nobody may be reading the levels, and the stems are wanted all the same.
    let mut write = |batch: Vec<(Recording, crate::Result<Vec<Event>>)>| {
        let one = |(recording, events): (Recording, crate::Result<Vec<Event>>)| -> crate::Result<Record> {
            let mut events = events?;
            let summary = folder.write(&separator, &recording, &mut events, &options)?;
            events
                .iter_mut()
                .for_each(|event| event.clock_time = summary.start_time.map(|start| start.after(event.onset)));
            bar.inc(1);
            Ok(Record::new(
                &recording,
                Detection { duration: summary.duration, notes: summary.notes, events, ..Detection::default() },
            ))
        };
        for outcome in batch.into_par_iter().with_max_len(1).map(one).collect::<Vec<_>>() {
            let Ok(record) = outcome.map_err(|cause| bar.suspend(|| show::error(cause))) else { continue };
            bar.suspend(|| notes.print(Path::new(&record.path), &record.detection.notes));
            (seconds, done) = (seconds + record.detection.duration, done + 1);
            _ = table.write(&record);
        }
    };
    let mut waiting = Vec::new();
    let mut add = |recording: &Recording, events: crate::Result<Vec<Event>>| {
        waiting.push((recording.clone(), events));
        if waiting.len() == PER_THREAD * rayon::current_num_threads() {
            write(std::mem::take(&mut waiting));
        }
    };
    match known {
        Some(known) => recordings.iter().zip(known).for_each(|(recording, events)| add(recording, Ok(events))),
        None => {
            let detector = device.open(backend, None, options.clone(), |options| detector(model.clone(), options))?;
            detector.detect_files(&recordings, drop, |recording, found| {
                add(recording, found.map(|found| supported(found.events)));
                ControlFlow::Continue(())
            })?;
        }
    }
    write(waiting);
    bar.finish_and_clear();
    drop(notes);
    table.finish(&Survey::default(), None)?;
    let speed = seconds / start.elapsed().as_secs_f64();
    note(format_args!(
        "separated {}, {} of audio, into {} at {speed:.0}x real time",
        count(done, "recording"),
        length(seconds),
        output.display()
    ));
    ensure!(done == recordings.len(), "{} could not be separated", count(recordings.len() - done, "recording"));
    ensure_searched(unsearched)
}

/// Each recording's events in a table. A verdict decides its event's class.
fn known_events(
    path: &Path,
    arguments: &Arguments,
    recordings: &[Recording],
    model: &Model,
) -> Result<Vec<Vec<Event>>> {
    let (table, mut all) = (read_table_by(path, arguments.column.name.as_deref())?, vec![Vec::new(); recordings.len()]);
    let (names, mut strangers, mut named) =
        (Names::new(recordings.iter().map(|recording| recording.name.as_str())), BTreeSet::new(), 0);
    for (name, events) in table {
        let Some(at) = names.find(&name)? else { continue };
        named += 1;
        for event in sounding(events) {
            strangers.extend(model.classes().all(|class| class != event.label).then(|| event.label.clone()));
            all[at].push(event);
        }
    }
    ensure!(named > 0, "{} names no recording that is among the inputs", path.display());
    check_spelling(&Vec::from_iter(model.classes().map(String::from).chain(strangers.clone())))
        .map_err(anyhow::Error::msg)?;
    if !strangers.is_empty() {
        note(format_args!(
            "warning: the model lacks these classes, so they stay in the rest: {}",
            Vec::from_iter(strangers).join(", ")
        ));
    }
    Ok(all)
}
