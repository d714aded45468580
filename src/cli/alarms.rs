//! The `alarms` command.

use std::path::PathBuf;

use anyhow::Result;
use overhear::Model;
use overhear::alarms::{Method, Monitor, Options};
use overhear::detect::{self, Detail, Recogniser};
use overhear::results::Legend;

use super::backend::{Choice, Device};
use super::job::Job;
use super::live::Pipe;

const EXAMPLES: &str = "This is no certified safety device. Examples:
  overhear alarms night.wav
  overhear alarms recordings -m alarms.model -o report.html
  arecord -f S16_LE -r 16000 | overhear alarms -";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    job: Job,
    /// A model from `overhear train`, on an `alarm` and a `background` folder
    #[arg(short, long)]
    model: Option<PathBuf>,
    /// The system [default: combined with a model, and sinusoids without]
    #[arg(long, value_enum)]
    method: Option<Method>,
    /// From 0.01 to 0.99: higher misses fewer alarms, and gives more false ones
    #[arg(long, value_name = "S", default_value_t = 0.5)]
    sensitivity: f32,
    /// Where a model's filter runs
    #[arg(long, value_enum, default_value = "auto")]
    backend: Choice,
    #[command(flatten)]
    device: Device,
    #[command(flatten)]
    pipe: Pipe,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let &Arguments { ref job, ref device, ref pipe, method, sensitivity, backend, .. } = arguments;
    let model = arguments.model.as_deref().map(Model::load).transpose()?;
    let features = Monitor::features(model.as_ref().map(|model| model.settings.features));
    let make = |detail: Detail, size: (usize, f64)| {
        let net = model.map(|model| device.detector(backend, model, detect::Options::default(), size)).transpose()?;
        let options =
            Options { method, sensitivity, channel: job.channel(), min_confidence: job.min_confidence, detail };
        anyhow::Ok((Monitor::new(net, options)?, Legend::of_alarms(features)))
    };
    if pipe.is_input(job)? {
        let (monitor, _) = make(Detail::Events, (1, 0.0))?;
        return pipe.listen(job, &monitor.backend(), |sample_rate| monitor.listener(sample_rate));
    }
    job.run(features, arguments.model.as_deref().as_slice(), backend, make)
}
