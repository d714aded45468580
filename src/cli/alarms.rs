//! The `alarms` command.

use std::path::PathBuf;

use crate::alarms::{AlarmDetector, Method};
use crate::model::Model;
use crate::pipeline::Options;
use anyhow::Result;

use super::job::{Job, Task};

const EXAMPLES: &str = "This is no certified safety device. Examples:
  overhear alarms night.wav
  overhear alarms recordings -m alarms.model -o report.html
  arecord -t raw -f S16_LE -r 16000 | overhear alarms - --raw-rate 16000";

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
}

pub fn run(&Arguments { ref job, model: ref path, method, sensitivity }: &Arguments) -> Result<()> {
    let model = path.as_ref().map(Model::load).transpose()?;
    let protected = Vec::from_iter(path.as_deref());
    let task = Task { model: model.as_ref(), options: Options::default(), protected };
    job.run(task, |options| AlarmDetector::new(model.clone(), method, sensitivity, options))
}
