//! The `clips` command.

use std::path::PathBuf;

use crate::audio;
use crate::events::read_table;
use crate::output::clips::{Selection, cut};
use anyhow::{Result, ensure};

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
    /// Keep this channel alone, counting from 1 [default: the mean of all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    channel: Option<u16>,
}

pub fn run(
    &Arguments { ref events, ref inputs, ref output, min_confidence, pad, longest, channel }: &Arguments,
) -> Result<()> {
    let options = Selection { min_confidence, pad, longest, channel: channel.map(|channel| usize::from(channel) - 1) };
    let outcome = cut(&read_table(events)?, &audio::find(inputs)?, output, &options)?;
    outcome.failures.iter().for_each(show::error);
    let written = count(outcome.written, "clip");
    note(format_args!("wrote {written} to {}, and left {} already there", output.display(), outcome.existing));
    ensure!(outcome.failures.is_empty(), "clips are missing from {}", count(outcome.failures.len(), "recording"));
    Ok(())
}
