//! The particle filter: propose, score, resample, and count the votes, for many streams at once.

mod census;
pub mod exact;
mod lane;
mod smooth;

pub use census::Posterior;
use lane::{Job, Lane};
use rayon::prelude::*;
pub use smooth::smooth;

use crate::engine::{Backend, Dynamics, Engine, Key, Likelihood};
use crate::error::{Result, same_size, within};
use crate::grid::Grid;
use crate::model::{Density, Mixture, Moves};

/// The most particles that a stream can have.
pub const MAX_PARTICLES: usize = 1 << 24;

/// The particles in one GPU batch: enough to hide a round trip's latency, in about 50 MB of the host's memory.
const BATCH_PARTICLES: usize = 1 << 20;

/// The batches that are in flight together.
const BATCHES: usize = 3;

/// Below this many particles, a frame is too little work to share between threads.
const SHARED_PARTICLES: usize = 8192;

/// An independent stretch of observed frames.
#[derive(Clone, Debug)]
pub struct Stream {
    /// Decides all of the stream's random numbers.
    pub key: Key,
    /// Band powers. Where there are fewer columns than the model has bands, the top bands are missing data.
    pub power: Grid,
    /// The mean power of the noise floor in each band; empty for no floor.
    pub floor: Vec<f32>,
    /// The floor's variance, relative to its mean's square.
    pub floor_spread: f32,
    /// For each frame and class, what a hypothesis's log-weight gains by holding that class.
    pub evidence: Option<Grid>,
}

impl Stream {
    /// A stream with no floor and no outside evidence.
    pub fn new(key: Key, power: Grid) -> Self {
        Self { key, power, floor: Vec::new(), floor_spread: 0.0, evidence: None }
    }
}

/// A filter for one set of classes, on one backend.
#[derive(Debug)]
pub struct Filter {
    engine: Engine,
    dynamics: Dynamics,
    classes: usize,
    bands: usize,
    particles: usize,
    polled: usize,
}

impl Filter {
    /// Opens the backend, with one mixture for each class.
    pub fn new(
        backend: &Backend,
        density: Density,
        mixtures: &[Mixture],
        moves: &Moves,
        particles: usize,
    ) -> Result<Self> {
        within("the number of particles", particles, 1, MAX_PARTICLES)?;
        let likelihood = Likelihood::new(density, mixtures, moves.max_sources)?;
        let dynamics = Dynamics::new(&likelihood, mixtures, moves)?;
        let (classes, bands) = (mixtures.len(), mixtures[0].means.width());
        let polled = moves.polled.unwrap_or(particles);
        Ok(Self { engine: Engine::new(backend, likelihood)?, dynamics, classes, bands, particles, polled })
    }

    /// The engine that scores its hypotheses.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// How many streams it takes to keep the backend busy.
    pub fn appetite(&self) -> usize {
        match self.engine.backend() {
            Backend::Gpu(_) => BATCHES * BATCH_PARTICLES.div_ceil(self.particles),
            _ => rayon::current_num_threads(),
        }
    }

    /// Filters each stream from its first frame to its last. A stream's result depends on nothing but the stream.
    pub fn run(&self, streams: &[Stream]) -> Result<Vec<Posterior>> {
        for stream in streams {
            within("the number of observed bands", stream.power.width(), 1, self.bands)?;
            if let Some(evidence) = &stream.evidence {
                same_size("frames of evidence", evidence.len(), stream.power.len())?;
                same_size("classes of evidence", evidence.width(), self.classes)?;
                evidence.cells().iter().try_for_each(|&value| within("evidence", value, -1e6, 1e6))?;
            }
        }
        let mut posteriors: Vec<_> =
            streams.iter().map(|stream| Posterior::new(stream.power.len(), self.classes)).collect();
        let mut jobs: Vec<Job> = streams.iter().zip(&mut posteriors).collect();
        jobs.sort_by_key(|(stream, _)| std::cmp::Reverse(stream.power.len()));
        match self.engine.backend() {
            Backend::Gpu(_) => self.run_in_batches(jobs)?,
            _ => self.run_on_threads(jobs)?,
        }
        Ok(posteriors)
    }

    fn run_in_batches(&self, mut jobs: Vec<Job>) -> Result<()> {
        while !jobs.is_empty() {
            let mut wave: Vec<Job> = jobs.drain(..jobs.len().min(self.appetite())).collect();
            let size = wave.len().div_ceil(BATCHES).max(SHARED_PARTICLES / self.particles);
            let mut lanes = Vec::new();
            while !wave.is_empty() {
                lanes.push(Lane::new(self, wave.drain(..size.min(wave.len())), true));
            }
            lane::run(lanes)?;
        }
        Ok(())
    }

    /// A thread of its own for each stream needs no waiting between frames. Large streams that are too few to go
    /// round share all the threads instead.
    fn run_on_threads(&self, mut jobs: Vec<Job>) -> Result<()> {
        let left_over = if self.particles >= SHARED_PARTICLES { jobs.len() % rayon::current_num_threads() } else { 0 };
        let shared = jobs.split_off(jobs.len() - left_over);
        jobs.into_par_iter().with_max_len(1).try_for_each(|job| lane::run(vec![Lane::new(self, [job], false)]))?;
        // Entering the pool once saves waking it for every phase of every frame.
        rayon::scope(|_| lane::run(vec![Lane::new(self, shared, true)]))
    }
}
