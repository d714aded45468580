//! The `detect` command.

use std::path::PathBuf;

use anyhow::Result;
use overhear::Model;
use overhear::detect::{Options, Recogniser};
use overhear::filter::MAX_PARTICLES;
use overhear::results::Legend;

use super::backend::{Choice, Device};
use super::job::Job;
use super::live::Pipe;

const EXAMPLES: &str = "Examples:
  overhear detect dawn.wav                          a timeline, with the built-in model
  overhear detect cards -m birds.model -o found.tsv     a table; the same command resumes it
  overhear detect cards -m birds.model -o report.html
  arecord -f S16_LE -r 16000 | overhear detect -         a live feed, as JSON lines";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    job: Job,
    /// A model from `overhear train` [default: the built-in one, of ten everyday sounds]
    #[arg(short, long)]
    model: Option<PathBuf>,
    /// Hypotheses per frame [default: the model's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MAX_PARTICLES as i64))]
    particles: Option<u32>,
    /// Decides every random choice
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Cut long recordings into streams of this many seconds [default: 1,536 frames]
    #[arg(long, value_name = "S")]
    stream_seconds: Option<f64>,
    /// Where the filter runs
    #[arg(long, value_enum, default_value = "auto")]
    backend: Choice,
    #[command(flatten)]
    device: Device,
    #[command(flatten)]
    pipe: Pipe,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let &Arguments { ref job, ref device, ref pipe, seed, stream_seconds, backend, .. } = arguments;
    let model = arguments.model.as_deref().map_or_else(Model::built_in, Model::load)?;
    let (particles, channel) = (arguments.particles.map(|particles| particles as usize), job.channel());
    let options =
        Options { particles, seed, channel, min_confidence: job.min_confidence, stream_seconds, ..Options::default() };
    if pipe.is_input(job)? {
        let detector = device.detector(backend, model, options, (1, 0.0))?;
        return pipe.listen(job, &detector.backend(), |sample_rate| detector.listener(sample_rate));
    }
    job.run(model.settings.features, arguments.model.as_deref().as_slice(), backend, |detail, size| {
        let legend = Legend::of(&model);
        Ok((device.detector(backend, model, Options { detail, ..options }, size)?, legend))
    })
}
