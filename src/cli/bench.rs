//! The `bench` command.

use std::path::PathBuf;

use crate::engine::Backend;
use crate::lab::bench::{Measurement, Size, crossover, measure};
use crate::lab::plot::{self, Panel};
use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use serde_json::json;

use super::backend::{Choice, Device, processor};
use super::bench_job;
use super::files::Output;
use super::show::{self, note, print, table};

/// Unless told otherwise, a run has enough frames for about this many particle-steps on each thread.
const STEPS_PER_THREAD: usize = 1 << 23;

const PARTICLES: [usize; 7] = [256, 1024, 4096, 16_384, 65_536, 262_144, 1_048_576];
const JOB_SECONDS: f64 = 600.0;

#[derive(clap::Args)]
#[command(
    after_help = "Every combination of the lists is timed. Example:\n  overhear bench --particles 4096,65536 --streams 1,128 --backend cpu,gpu-resident --plot bench.svg"
)]
pub struct Arguments {
    /// Hypotheses in each stream [default: 256 to 1,048,576, and then the whole job]
    #[arg(long, value_name = "N,..", value_delimiter = ',')]
    particles: Vec<usize>,
    /// Time only the whole job: detection in this many seconds of audio, by stage
    #[arg(long, value_name = "S", conflicts_with_all = ["particles", "streams", "classes", "bands", "frames", "plot"])]
    job: Option<f64>,
    /// Independent filters [default: one for each thread]
    #[arg(long, value_name = "N,..", value_delimiter = ',')]
    streams: Vec<usize>,
    /// Classes, of 32 components each
    #[arg(long, value_name = "N,..", value_delimiter = ',', default_value = "10")]
    classes: Vec<usize>,
    /// Bands
    #[arg(long, value_name = "N,..", value_delimiter = ',', default_value = "32")]
    bands: Vec<usize>,
    /// Frames in each stream [default: from 20 to 2,000, fewer for larger jobs]
    #[arg(long, value_name = "N")]
    frames: Option<usize>,
    /// Timed runs of each job
    #[arg(long, value_name = "N", default_value_t = 5)]
    repeats: usize,
    /// The backends to time; auto stands for the CPU and, with a hardware GPU, both GPU backends
    #[arg(long, value_name = "B,..", value_enum, value_delimiter = ',', default_value = "auto")]
    backend: Vec<Choice>,
    /// Draw throughput against particles to this file
    #[arg(long, value_name = "SVG")]
    plot: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    device: Device,
}

impl Arguments {
    /// The jobs, as one sweep over particles for each combination of the rest.
    fn sweeps(&self) -> Vec<Vec<Size>> {
        let threads = rayon::current_num_threads();
        let mut sweeps = Vec::new();
        for &streams in if self.streams.is_empty() { std::slice::from_ref(&threads) } else { &self.streams } {
            for (&classes, &bands) in
                self.classes.iter().flat_map(|classes| self.bands.iter().map(move |bands| (classes, bands)))
            {
                let usual = |particles: usize| {
                    (STEPS_PER_THREAD * threads / particles.saturating_mul(streams).max(1)).clamp(20, 2000)
                };
                let frames = |particles: usize| self.frames.unwrap_or(usual(particles));
                let size = |&particles: &usize| Size { particles, streams, classes, bands, frames: frames(particles) };
                let particles = if self.particles.is_empty() { &PARTICLES[..] } else { &self.particles };
                sweeps.push(particles.iter().map(size).collect());
            }
        }
        sweeps
    }
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let sweeps = arguments.sweeps();
    sweeps.iter().flatten().try_for_each(Size::check)?;
    let plot = arguments.plot.as_deref().map(|path| Output::create(path, plot::FILE, [])).transpose()?;
    let backends =
        arguments.backend.iter().map(|&choice| arguments.device.all(choice)).collect::<Result<Vec<_>>>()?.concat();
    if backends.iter().filter_map(Backend::adapter).any(|adapter| adapter.software) {
        note("warning: this is a software adapter, so its figures say nothing about any GPU's speed");
    }
    if let Some(seconds) = arguments.job {
        let jobs = bench_job::measure(&backends, seconds, arguments.repeats)?;
        return if arguments.json { show::json(&jobs) } else { Ok(print(bench_job::report(&jobs))?) };
    }
    let bar = ProgressBar::new((sweeps.concat().len() * backends.len()) as u64);
    let mut results = Vec::new();
    // The backends take turns at each job, so that a change in the machine's load touches them alike.
    for &size in sweeps.iter().flatten() {
        for backend in &backends {
            results.push(measure(backend, size, arguments.repeats)?);
            bar.inc(1);
        }
    }
    bar.finish_and_clear();
    if let Some(file) = plot {
        file.write(
            plot::svg(&sweeps.iter().map(|sweep| panel(sweep, &backends, &results)).collect::<Vec<_>>())?.as_bytes(),
        )?;
    }

    if arguments.json {
        show::json(&objects(&backends, &results))?;
    } else {
        print(report(&sweeps, &backends, &results))?;
        if arguments.particles.is_empty() {
            print(format_args!(
                "\n{}",
                bench_job::report(&bench_job::measure(&backends, JOB_SECONDS, arguments.repeats)?)
            ))?;
        }
    }
    ensure!(
        results.iter().all(|result| result.agrees),
        "the backends disagree, so these figures do not compare like with like"
    );
    Ok(())
}

fn objects(backends: &[Backend], results: &[Measurement]) -> Vec<serde_json::Value> {
    let processor = processor();
    let object = |(result, backend): (&Measurement, &Backend)| {
        let mut object = json!(result);
        object["processor"] = json!(processor);
        object["description"] = json!(backend.to_string());
        object["software_adapter"] = json!(backend.adapter().is_some_and(|adapter| adapter.software));
        object["crossover_particles"] = json!(crossover(results, result.backend, result.size));
        object
    };
    results.iter().zip(backends.iter().cycle()).map(object).collect()
}

fn report(sweeps: &[Vec<Size>], backends: &[Backend], results: &[Measurement]) -> String {
    let mut lines = vec![format!("{}, {} threads", processor(), rayon::current_num_threads())];
    lines.extend(backends.iter().map(|backend| format!("  {backend}")));
    let row = |result: &Measurement| {
        let millions = |rate: f64| format!("{:.1}", rate / 1e6);
        let spread = format!("{:.0}%", 100.0 * (result.step_range[1] - result.step_range[0]) / result.step_per_s);
        let phases = result.phase_ns.all().map(|ns| if ns > 0.0 { format!("{ns:.3}") } else { "-".into() });
        let sizes = [result.backend.into(), result.size.particles.to_string()];
        let rates = [millions(result.step_per_s), spread, millions(result.score_per_s)];
        [&sizes[..], &rates, &phases, &[if result.agrees { "yes" } else { "NO" }.into()]].concat()
    };
    for (sweep, results) in sweeps.iter().zip(results.chunks(sweeps[0].len() * backends.len())) {
        let header = "backend,particles,M steps/s,spread,M scores/s,propose,upload,kernel,read-back,resample,agrees";
        lines.push(format!("\n{}\n{}", title(sweep[0]), table(header.split(','), results.iter().map(row))));
        let raced = results.iter().any(|result| result.backend == "cpu");
        for backend in backends.iter().filter(|backend| raced && backend.adapter().is_some()) {
            lines.push(match crossover(results, backend.name(), sweep[0]) {
                Some(particles) => format!("{} beats the cpu from {particles} particles", backend.name()),
                None => format!("{} does not overtake the cpu in this range", backend.name()),
            });
        }
    }
    lines.push("\nRates are medians, and the spread is the range over the median. Phases are in ns per particle-step,\nfrom a run in which they do not overlap.".into());
    lines.join("\n")
}

fn title(Size { streams, classes, bands, .. }: Size) -> String {
    format!("streams: {streams}, classes: {classes}, bands: {bands}")
}

fn panel(sweep: &[Size], backends: &[Backend], results: &[Measurement]) -> Panel {
    let line = |backend: &Backend| {
        let own = results.iter().filter(|result| result.backend == backend.name() && sweep.contains(&result.size));
        (backend.to_string(), own.map(|result| (result.size.particles as f64, result.step_per_s / 1e6)).collect())
    };
    Panel {
        title: format!("{}; {}", processor(), title(sweep[0])),
        axes: ["particles".into(), "M particle-steps/s".into()],
        logarithmic: true,
        lines: backends.iter().map(line).collect(),
        ..Panel::default()
    }
}
