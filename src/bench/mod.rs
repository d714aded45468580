//! Throughput of the backends, on a synthetic job.

mod work;

use std::time::Instant;

use serde::Serialize;
pub use work::Work;

use crate::engine::Backend;
use crate::error::{Result, within};
use crate::filter::{Filter, MAX_PARTICLES, smooth};
use crate::model::Density;

/// The size of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Size {
    /// Hypotheses in each stream.
    pub particles: usize,
    /// Independent filters.
    pub streams: usize,
    /// Classes, of 32 components each.
    pub classes: usize,
    /// Bands.
    pub bands: usize,
    /// Frames in each stream.
    pub frames: usize,
}

/// One backend's speed on one job.
#[derive(Clone, Debug, Serialize)]
pub struct Measurement {
    /// The job.
    #[serde(flatten)]
    pub size: Size,
    /// The host's threads.
    pub threads: usize,
    /// The mean number of sources found, which should be close to the true 2.
    pub mean_sources: f64,
    /// Particles proposed, scored and resampled per second, with transfers and smoothing: the median.
    pub step_per_s: f64,
    /// Hypotheses of two sources scored per second, with transfers: the median.
    pub score_per_s: f64,
}

/// Times a backend, on the threads of the current rayon pool.
pub fn measure(backend: &Backend, size: Size, repeats: usize) -> Result<Measurement> {
    within("the number of particles", size.particles, 1, MAX_PARTICLES)?;
    within("the number of streams", size.streams, 1, 1 << 16)?;
    within("the number of frames", size.frames, 1, 1 << 16)?;
    within("the number of repeats", repeats, 1, 1000)?;
    let work = Work::new(size.classes, size.bands)?;
    let filter = Filter::new(backend, Density::Log, &work.mixtures, &Work::MOVES, size.particles)?;
    let streams: Vec<_> = (0..size.streams).map(|number| work.stream(number, size.frames)).collect();
    let mut sources = 0.0;
    let step_per_s = median_rate(size.particles * size.streams * size.frames, repeats, || {
        let mut posteriors = filter.run(&streams)?;
        posteriors.iter_mut().for_each(|posterior| smooth(&mut posterior.presence, 0.05 / size.classes as f32, 0.025));
        sources =
            posteriors.iter().flat_map(|posterior| posterior.presence.cells()).map(|&chance| f64::from(chance)).sum();
        Ok(())
    })?;
    let queries = (0..size.streams.min(MAX_PARTICLES / size.particles))
        .map(|number| work.query(filter.engine().likelihood(), number, size.particles));
    let mut batch = queries.collect::<Result<Vec<_>>>()?;
    let mut scorer = filter.engine().scorer();
    let rounds = size.frames.div_ceil(4);
    let score_per_s = median_rate(size.particles * batch.len() * rounds, repeats, || {
        (0..rounds).try_for_each(|_| scorer.score(&mut batch))
    })?;
    let mean_sources = sources / (size.streams * size.frames) as f64;
    Ok(Measurement { size, threads: rayon::current_num_threads(), mean_sources, step_per_s, score_per_s })
}

fn median_rate(items: usize, repeats: usize, mut run: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut rates = Vec::new();
    for _ in 0..repeats {
        let start = Instant::now();
        run()?;
        rates.push(items as f64 / start.elapsed().as_secs_f64());
    }
    rates.sort_by(f64::total_cmp);
    Ok(rates[repeats / 2])
}
