//! The particle filter: propose, score, resample, and count the votes, for many streams at once.

pub mod exact;
mod lane;

use lane::{Job, Lane};
use rayon::prelude::*;

use crate::engine::census::Reading;
use crate::engine::{Backend, Dynamics, Engine, Likelihood, Phases, Resident};
pub use crate::engine::{Posterior, Stream};
use crate::error::{Result, same_size, within};
use crate::model::{Density, Mixture, Moves};

/// The most particles that a stream can have.
pub const MAX_PARTICLES: usize = 1 << 24;

/// The particles in one GPU batch: enough to hide a round trip's latency, in about 50 MB of the host's memory.
const BATCH_PARTICLES: usize = 1 << 20;

/// The batches that are in flight together.
const BATCHES: usize = 3;

/// Below this many particles, a frame is too little work to share between threads.
const SHARED_PARTICLES: usize = 8192;

/// What a filter is made from.
#[derive(Clone, Copy, Debug)]
pub struct Design<'a> {
    /// How observed powers are scored.
    pub density: Density,
    /// One for each class.
    pub mixtures: &'a [Mixture],
    /// How hypotheses move.
    pub moves: Moves,
    /// The chances that a class starts and that it stops in a frame, for a backward pass. Without them, a frame's
    /// probabilities rest on that frame and those before it.
    pub smoothing: Option<[f32; 2]>,
    /// Hypotheses in each stream.
    pub particles: usize,
}

/// A filter for one set of classes, on one backend.
#[derive(Debug)]
pub struct Filter {
    engine: Engine,
    resident: Option<Resident>,
    dynamics: Dynamics,
    reading: Reading,
    classes: usize,
    bands: usize,
    particles: usize,
}

impl Filter {
    /// Opens the backend.
    pub fn new(backend: &Backend, &Design { density, mixtures, moves, smoothing, particles }: &Design) -> Result<Self> {
        within("the number of particles", particles, 1, MAX_PARTICLES)?;
        smoothing.iter().flatten().try_for_each(|&rate| within("a smoothing rate", rate, 1e-9, 0.5))?;
        let likelihood = Likelihood::new(density, mixtures, moves.max_sources)?;
        let dynamics = Dynamics::new(&likelihood, mixtures, &moves)?;
        let (engine, reading) = (Engine::new(backend, likelihood)?, Reading::new(&moves, particles, smoothing));
        let resident = engine.resident(&dynamics, particles, reading)?;
        Ok(Self {
            engine,
            resident,
            dynamics,
            reading,
            classes: mixtures.len(),
            bands: mixtures[0].means.width(),
            particles,
        })
    }

    /// The engine that scores its hypotheses.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// How many streams it takes to keep the backend busy.
    pub fn appetite(&self) -> usize {
        match (&self.resident, self.engine.backend()) {
            (Some(resident), _) => resident.appetite(),
            (_, Backend::Gpu(_)) => BATCHES * BATCH_PARTICLES.div_ceil(self.particles.max(crate::engine::TILE)),
            _ => rayon::current_num_threads(),
        }
    }

    /// Filters each stream from its first frame to its last. A stream's result depends on nothing but the stream.
    pub fn run(&self, streams: &[Stream]) -> Result<Vec<Posterior>> {
        self.run_with(streams, None)
    }

    /// Runs the streams with no phase overlapping another, and times each.
    pub fn profile(&self, streams: &[Stream]) -> Result<Phases> {
        let mut phases = Phases::default();
        self.run_with(streams, Some(&mut phases)).map(|_| phases)
    }

    fn run_with(&self, streams: &[Stream], phases: Option<&mut Phases>) -> Result<Vec<Posterior>> {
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
        match (&self.resident, phases, self.engine.backend()) {
            (Some(resident), phases, _) => resident.run(&mut jobs, phases)?,
            (_, Some(phases), _) => *phases = rayon::scope(|_| Lane::new(self, jobs, true).profile())?,
            (_, _, Backend::Gpu(_)) => rayon::scope(|_| self.run_in_batches(jobs))?,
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
