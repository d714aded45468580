//! Throughput of the backends, on a synthetic job.

mod choose;
mod workload;

use std::time::Instant;

pub use choose::{crossover, fastest};
use serde::Serialize;
pub use workload::Workload;

use crate::engine::{Backend, Phases, reference};
use crate::error::{Result, within};
use crate::filter::{Filter, MAX_PARTICLES};
use crate::matrix::Rows;
use crate::model::Model;
use crate::pipeline::Options;

/// The most particles in all streams together, and the most band powers: a few gigabytes of each.
const MAX_TOTAL: usize = 1 << 28;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Size {
    /// Hypotheses in each stream.
    pub particles: usize,
    pub streams: usize,
    pub classes: usize,
    pub bands: usize,
    /// Frames in each stream.
    pub frames: usize,
}

/// One backend's speed on one job.
#[derive(Clone, Debug, Serialize)]
pub struct Measurement {
    pub backend: &'static str,
    #[serde(flatten)]
    pub size: Size,
    pub threads: usize,
    /// The mean number of sources found, which should be close to the true 2.
    pub mean_sources: f64,
    /// Particles proposed, scored and resampled per second, with transfers and smoothing: the median.
    pub step_per_s: f64,
    /// The slowest and fastest repeats of that.
    pub step_range: [f64; 2],
    /// Hypotheses of two sources scored per second through the engine's seam, with transfers: the median.
    pub score_per_s: f64,
    /// The pace of proposing and resampling alone, where the host does them. It is the `gpu` backend's ceiling.
    pub host_per_s: Option<f64>,
    /// Nanoseconds per particle-step in each phase, from a run in which they do not overlap.
    pub phase_ns: Phases,
    /// Whether a sample of its scores matched the oracle's, and it found the true classes as often as the CPU.
    pub agrees: bool,
}

impl Size {
    /// The filter's work for a model, on `seconds` of audio in some recordings.
    pub fn of_job(Model { settings, .. }: &Model, options: &Options, recordings: usize, seconds: f64) -> Self {
        let core = options.stream_seconds.map_or(settings.core, |seconds| settings.features.frames_in(seconds).max(1));
        let (frames, particles) =
            (settings.features.frames_in(seconds), options.particles.unwrap_or(settings.particles));
        let streams = recordings.max(frames / core).max(1);
        let (classes, bands) = (settings.sources(), settings.mixture_bands());
        Self { particles, streams, classes, bands, frames: frames / streams }
    }

    /// Refuses a job that is empty, or too large to hold.
    pub fn check(&self) -> Result<()> {
        within("the number of particles", self.particles, 1, MAX_PARTICLES)?;
        within("the number of streams", self.streams, 1, 1 << 16)?;
        within("the number of frames", self.frames, 1, 1 << 16)?;
        Workload::check(self.classes, self.bands)?;
        within("particles times streams", self.particles.saturating_mul(self.streams), 1, MAX_TOTAL)?;
        let cells = (self.streams * self.frames).saturating_mul(self.bands + self.classes);
        within("streams times frames times bands and classes", cells, 1, MAX_TOTAL)
    }
}

/// Times a backend, on the threads of the current rayon pool.
pub fn measure(backend: &Backend, size: Size, repeats: usize) -> Result<Measurement> {
    size.check()?;
    within("the number of repeats", repeats, 1, 1000)?;
    let work = Workload::new(size.classes, size.bands)?;
    let filter = Filter::new(backend, &work.filter_spec(size.particles))?;
    let streams =
        |count: usize, frames: usize| (0..count).map(|number| work.stream(number, frames)).collect::<Vec<_>>();

    // Profiling comes first, so it also takes the cost of compiling shaders and touching fresh memory.
    let brief = streams(size.streams.min(MAX_PARTICLES / size.particles), size.frames.min(16));
    filter.run(&streams(1, 1))?;
    let scale = 1e9 / (size.particles * brief.len() * size.frames.min(16)) as f64;
    let [propose, upload, kernel, readback, resample] = filter.profile(&brief)?.all().map(|seconds| seconds * scale);

    let (whole, mut posteriors) = (streams(size.streams, size.frames), Vec::new());
    let steps = rates(size.particles * size.streams * size.frames, repeats, || {
        filter.run(&whole).map(|found| posteriors = found)
    })?;
    let sources: f64 =
        posteriors.iter().flat_map(|posterior| posterior.presence.cells()).map(|&chance| f64::from(chance)).sum();

    let likelihood = filter.engine().likelihood();
    let mut batch =
        (0..brief.len()).map(|number| work.query(likelihood, number, size.particles)).collect::<Result<Vec<_>>>()?;
    let (mut scorer, rounds) = (filter.engine().scorer(), size.frames.div_ceil(4));
    let items = size.particles * batch.len() * rounds;
    let scores = rayon::scope(|_| rates(items, repeats, || (0..rounds).try_for_each(|_| scorer.score(&mut batch))))?;
    let query = &batch[batch.len() - 1];
    let scores_agree = (0..size.particles).step_by(size.particles.div_ceil(1000)).all(|index| {
        let exact = reference::score(likelihood, &query.frame, &query.hypotheses.get(index).collect::<Vec<_>>());
        (f64::from(query.scores()[index]) - exact).abs() <= 1e-3 + 1e-4 * exact.abs()
    });
    let on_cpu = Filter::new(&Backend::cpu(), &work.filter_spec(size.particles))?.run(&whole[..1])?;

    Ok(Measurement {
        backend: backend.name(),
        size,
        threads: rayon::current_num_threads(),
        mean_sources: sources / (size.streams * size.frames) as f64,
        step_per_s: steps[repeats / 2],
        step_range: [steps[0], steps[repeats - 1]],
        score_per_s: scores[repeats / 2],
        host_per_s: (propose > 0.0).then(|| 1e9 / (propose + resample)),
        phase_ns: Phases { propose, upload, kernel, readback, resample },
        agrees: scores_agree && (work.recall(&posteriors[0]) - work.recall(&on_cpu[0])).abs() < 0.1,
    })
}

/// Items per second in each repeat, slowest first.
fn rates(items: usize, repeats: usize, mut run: impl FnMut() -> Result<()>) -> Result<Vec<f64>> {
    let mut rates = Vec::new();
    for _ in 0..repeats {
        let start = Instant::now();
        run()?;
        rates.push(items as f64 / start.elapsed().as_secs_f64());
    }
    rates.sort_by(f64::total_cmp);
    Ok(rates)
}
