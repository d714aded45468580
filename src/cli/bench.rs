//! The `bench` command.

use anyhow::Result;
use overhear::bench::{Size, measure};
use serde_json::json;

use super::backend::{Choice, Device};
use super::show::{self, print, table};

#[derive(clap::Args)]
pub struct Arguments {
    /// Hypotheses in each stream
    #[arg(long, value_name = "N,..", value_delimiter = ',', default_value = "4096,65536")]
    particles: Vec<usize>,
    /// Independent filters
    #[arg(long, value_name = "N", default_value_t = 1)]
    streams: usize,
    /// Frames in each stream
    #[arg(long, value_name = "N", default_value_t = 200)]
    frames: usize,
    /// The backends to time
    #[arg(long, value_name = "B,..", value_enum, value_delimiter = ',', default_value = "cpu")]
    backend: Vec<Choice>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    device: Device,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let mut results = Vec::new();
    for &choice in &arguments.backend {
        let backend = arguments.device.backend(choice)?;
        for &particles in &arguments.particles {
            let size = Size { particles, streams: arguments.streams, classes: 10, bands: 32, frames: arguments.frames };
            results.push((backend.clone(), measure(&backend, size, 5)?));
        }
    }
    if arguments.json {
        let objects = results.iter().map(|(backend, measurement)| {
            let mut object = json!(measurement);
            object["backend"] = json!(backend.name());
            object
        });
        return show::json(&objects.collect::<Vec<_>>());
    }
    let rows = results.iter().map(|(backend, result)| {
        let millions = |rate: f64| format!("{:.1}", rate / 1e6);
        [
            backend.to_string(),
            result.size.particles.to_string(),
            millions(result.step_per_s),
            millions(result.score_per_s),
            format!("{:.2}", result.mean_sources),
        ]
    });
    Ok(print(table(["backend", "particles", "M steps/s", "M scores/s", "sources"], rows))?)
}
