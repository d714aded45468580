//! The `detect` command.

use std::path::PathBuf;

use crate::filter::MAX_PARTICLES;
use crate::model::Model;
use crate::output::Format;
use crate::pipeline::Options;
use anyhow::Result;

use super::job::{Job, Task};
use crate::sounds::Detector;

const EXAMPLES: &str = "Examples:
  overhear detect dawn.wav                          a timeline, with the built-in model
  overhear detect cards -m birds.model -o found.tsv     a table; the same command resumes it
  overhear detect cards -m birds.model -o report.html
  arecord -t raw -f S16_LE -r 16000 | overhear detect - --raw-rate 16000     a live feed, as JSON lines";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    job: Job,
    /// A model from `overhear train` [default: the built-in one, of ten everyday sounds]
    #[arg(short, long)]
    model: Option<PathBuf>,
    /// Where the model's encoder is, if it has moved
    #[arg(long, value_name = "FILE")]
    encoder: Option<PathBuf>,
    /// Also give the sounds outside the classes that stand out, as (unknown)
    #[arg(long)]
    unknown: bool,
    /// The longest pause within an event [default: each class's own]
    #[arg(long, value_name = "S")]
    max_gap: Option<f64>,
    /// Hypotheses per frame [default: the model's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MAX_PARTICLES as i64))]
    particles: Option<u32>,
    /// Decides every random choice
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Cut long recordings into streams of this many seconds [default: 1,536 frames]
    #[arg(long, value_name = "S")]
    stream_seconds: Option<f64>,
    /// Also give events that fall short of the model's own rule, so that review can choose a lower threshold
    #[arg(long)]
    doubtful: bool,
    /// Also give each source's own level, and its ratio to everything else
    #[arg(long)]
    levels: bool,
}

pub fn run(
    &Arguments {
        ref job,
        model: ref path,
        ref encoder,
        unknown,
        max_gap,
        particles,
        seed,
        stream_seconds,
        doubtful,
        levels,
    }: &Arguments,
) -> Result<()> {
    let model = path.as_ref().map_or_else(Model::built_in, Model::load)?;
    // A report always has a lane for other sounds.
    let unknown = unknown || (job.format() == Some(Format::Html) && model.settings.unknown);
    let options = Options {
        particles: particles.map(|particles| particles as usize),
        seed,
        stream_seconds,
        unknown,
        max_gap,
        doubtful,
        levels,
        encoder: encoder.clone(),
        ..Options::default()
    };
    let protected = path.iter().chain(encoder).map(PathBuf::as_path).collect();
    let task = Task { model: Some(&model), options, protected };
    job.run(task, |options| Detector::new(model.clone(), options))
}
