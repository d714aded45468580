//! The particle filter: propose, score, resample and estimate marginals, for many streams at once.
//!
//! It runs in one of two ways. [`batch`] steps particles on the host, and sends them to the engine's `Scorer`.
//! `resident` runs the shader twin of every step around the engine's likelihood, on a GPU.

pub mod alias;
mod batch;
pub mod dynamics;
pub mod exact;
mod marginals;
pub mod particles;
mod propose;
mod random;
mod resample;
#[cfg(feature = "gpu")]
mod resident;
mod smooth;
mod stream;

use batch::{Batch, Job};
use dynamics::Dynamics;
use marginals::Estimator;
pub use marginals::Posterior;
pub use random::Key;
use rayon::prelude::*;
#[cfg(feature = "gpu")]
pub use resident::Span;
pub use stream::Stream;

use crate::engine::hypotheses::TILE;
use crate::engine::{Backend, Engine, Likelihood, Phases};
use crate::error::{Result, all_within, same_size, within};
use crate::model::{Density, Mixture, Moves};

pub const MAX_PARTICLES: usize = 1 << 24;

/// The particles in one GPU batch: enough to hide a round trip's latency, in about 50 MB of the host's memory.
const BATCH_PARTICLES: usize = 1 << 20;

/// The batches that are in flight together.
const BATCHES: usize = 3;

/// Below this many particles, a frame is too little work to share between threads.
const SHARED_PARTICLES: usize = 8192;

#[derive(Clone, Copy, Debug)]
pub struct FilterSpec<'a> {
    pub density: Density,
    /// One for each class.
    pub mixtures: &'a [Mixture],
    pub moves: Moves,
    /// The chances that a class starts and that it stops in a frame, for a backward pass. Without them, a frame's
    /// probabilities rest on that frame and those before it.
    pub smoothing: Option<[f32; 2]>,
    pub particles: usize,
}

/// A filter for one set of classes, on one backend.
#[derive(Debug)]
pub struct Filter {
    engine: Engine,
    #[cfg(feature = "gpu")]
    resident: Option<resident::Resident>,
    dynamics: Dynamics,
    estimator: Estimator,
    particles: usize,
}

impl Filter {
    pub fn new(
        backend: &Backend,
        &FilterSpec { density, mixtures, moves, smoothing, particles }: &FilterSpec,
    ) -> Result<Self> {
        within("the number of particles", particles, 1, MAX_PARTICLES)?;
        smoothing.iter().flatten().try_for_each(|&rate| within("a smoothing rate", rate, 1e-9, 0.5))?;
        let likelihood = Likelihood::new(density, mixtures, moves.max_sources)?;
        let dynamics = Dynamics::new(&likelihood, mixtures, &moves)?;
        let (engine, estimator) = (Engine::new(backend, likelihood)?, Estimator::new(&moves, particles, smoothing));
        Ok(Self {
            #[cfg(feature = "gpu")]
            resident: (engine.gpu.as_ref().filter(|_| matches!(backend, Backend::GpuResident(_))))
                .map(|gpu| resident::Resident::new(gpu, (engine.likelihood(), &dynamics), particles, estimator))
                .transpose()?,
            engine,
            dynamics,
            estimator,
            particles,
        })
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// How many streams it takes to keep the backend busy.
    pub fn batch_size(&self) -> usize {
        #[cfg(feature = "gpu")]
        if let Some(resident) = &self.resident {
            return resident.batch_size();
        }
        if self.on_gpu() {
            BATCHES * BATCH_PARTICLES.div_ceil(self.particles.max(TILE))
        } else {
            rayon::current_num_threads()
        }
    }

    fn on_gpu(&self) -> bool {
        !matches!(self.engine.backend(), Backend::Cpu(_) | Backend::Reference)
    }

    /// Filters each stream from its first frame to its last. A stream's result depends on nothing but the stream.
    pub fn run(&self, streams: &[Stream]) -> Result<Vec<Posterior>> {
        self.run_with(streams, None)
    }

    /// The same for streams that lie in some `rows` on the device, which a resident filter alone can take.
    #[cfg(feature = "gpu")]
    pub fn run_spans(
        &self,
        rows: &std::sync::Arc<crate::engine::gpu::Lease>,
        spans: &[Span],
    ) -> Result<Vec<Posterior>> {
        let classes = self.engine.likelihood().classes;
        let mut posteriors: Vec<_> = spans.iter().map(|span| Posterior::new(span.rows.len(), classes)).collect();
        let mut jobs: Vec<_> = spans.iter().zip(&mut posteriors).collect();
        jobs.sort_by_key(|(span, _)| std::cmp::Reverse(span.rows.len()));
        self.resident.as_ref().expect("the filter is resident").run_spans(rows, &mut jobs).map(|()| posteriors)
    }

    /// Runs the streams with no phase overlapping another, and times each.
    pub fn profile(&self, streams: &[Stream]) -> Result<Phases> {
        let mut phases = Phases::default();
        self.run_with(streams, Some(&mut phases)).map(|_| phases)
    }

    fn run_with(&self, streams: &[Stream], phases: Option<&mut Phases>) -> Result<Vec<Posterior>> {
        let &Likelihood { classes, bands, .. } = self.engine.likelihood();
        for stream in streams {
            within("the number of observed bands", stream.power.ncols(), 1, bands)?;
            same_size("frames of the floor", stream.floor.nrows(), stream.power.nrows())?;
            if let Some(evidence) = &stream.evidence {
                same_size("frames of evidence", evidence.nrows(), stream.power.nrows())?;
                same_size("classes of evidence", evidence.ncols(), classes)?;
                all_within("evidence", evidence.iter().copied(), -1e6, 1e6)?;
            }
        }
        let mut posteriors: Vec<_> =
            streams.iter().map(|stream| Posterior::new(stream.power.nrows(), classes)).collect();
        let mut jobs: Vec<Job> = streams.iter().zip(&mut posteriors).collect();
        jobs.sort_by_key(|(stream, _)| std::cmp::Reverse(stream.power.nrows()));
        #[cfg(feature = "gpu")]
        if let Some(resident) = &self.resident {
            return resident.run(&mut jobs, phases).map(|()| posteriors);
        }
        match phases {
            Some(phases) => *phases = rayon::scope(|_| Batch::new(self, jobs, true).profile())?,
            None if self.on_gpu() => rayon::scope(|_| self.run_in_batches(jobs))?,
            None => self.run_on_threads(jobs)?,
        }
        Ok(posteriors)
    }

    fn run_in_batches(&self, mut jobs: Vec<Job>) -> Result<()> {
        while !jobs.is_empty() {
            let mut wave: Vec<Job> = jobs.drain(..jobs.len().min(self.batch_size())).collect();
            let size = wave.len().div_ceil(BATCHES).max(SHARED_PARTICLES / self.particles);
            let mut batches = Vec::new();
            while !wave.is_empty() {
                batches.push(Batch::new(self, wave.drain(..size.min(wave.len())), true));
            }
            batch::run(batches)?;
        }
        Ok(())
    }

    /// A thread of its own for each stream needs no waiting between frames. Large streams that are too few to go
    /// round share all the threads instead.
    fn run_on_threads(&self, mut jobs: Vec<Job>) -> Result<()> {
        let left_over = if self.particles >= SHARED_PARTICLES { jobs.len() % rayon::current_num_threads() } else { 0 };
        let shared = jobs.split_off(jobs.len() - left_over);
        jobs.into_par_iter().with_max_len(1).try_for_each(|job| batch::run(vec![Batch::new(self, [job], false)]))?;
        // Entering the pool once saves waking it for every phase of every frame.
        rayon::scope(|_| batch::run(vec![Batch::new(self, shared, true)]))
    }
}
