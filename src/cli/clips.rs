//! The `clips` command.

use std::path::PathBuf;

use crate::events::read_table_by;
use crate::model::Model;
use crate::output::clips::{Selection, cut};
use crate::separate::Separator;
use anyhow::{Result, ensure};

use super::files::{LabelColumn, Notes, Reading, ensure_folder, ensure_searched, find};
use super::show::{self, count, note};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  overhear clips found.tsv cards -o review --min-confidence 0.5")]
pub struct Arguments {
    /// A table of events, or a folder of label files
    events: PathBuf,
    /// The recordings that it names, or folders to search for them
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The folder to put a sub-folder of clips in for each class
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Leave out events of lower confidence
    #[arg(long, value_name = "P", default_value_t = 0.0)]
    min_confidence: f32,
    /// Seconds to add at each end; `train` takes all that is loud in a clip for its class
    #[arg(long, value_name = "S", default_value_t = 0.0)]
    pad: f64,
    /// End a clip after this many seconds
    #[arg(long, value_name = "S", default_value_t = 30.0)]
    longest: f64,
    /// Write each event's class alone, without the other sounds
    #[arg(long)]
    alone: bool,
    /// The model that separates them [default: the built-in one]
    #[arg(short, long, requires = "alone")]
    model: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    column: LabelColumn,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let &Arguments {
        ref events,
        ref inputs,
        ref output,
        min_confidence,
        pad,
        longest,
        alone,
        ref model,
        reading,
        ref column,
    } = arguments;
    ensure_folder(output)?;
    let (channel, time_expansion) = (reading.channel(), reading.expansion.factor);
    let (table, (recordings, unsearched)) = (read_table_by(events, column.name.as_deref())?, find(inputs)?);
    let model = alone.then(|| model.as_ref().map_or_else(Model::built_in, Model::load)).transpose()?;
    let separator = model.map(|model| Separator::new(&model, Default::default(), &Default::default())).transpose()?;
    let outcome = cut(
        &table,
        &recordings,
        output,
        &Selection { min_confidence, pad, longest, channel, time_expansion, separator: separator.as_ref() },
    )?;
    Notes::print_all(outcome.notes.iter().map(|(path, notes)| (path.as_path(), &notes[..])));
    outcome.failures.iter().for_each(show::error);
    let written = count(outcome.written, "clip");
    note(format_args!("wrote {written} to {}, and left {} already there", output.display(), outcome.existing));
    ensure!(outcome.failures.is_empty(), "clips are missing from {}", count(outcome.failures.len(), "recording"));
    ensure_searched(unsearched)
}
