//! The likelihood engine: the only code that knows SIMD or wgpu.
//!
//! Its seam is a batch. Each stream brings a [`Query`] of packed hypotheses and one observed frame, and a
//! [`Scorer`] fills in their log-likelihoods.
//!
//! ```
//! use overhear::engine::{Backend, Engine, Likelihood, Query, Source};
//! use overhear::model::{Density, Mixture};
//!
//! let hum = Mixture::single(&[4.0, 0.1], &[1.0, 0.01]);
//! let hiss = Mixture::single(&[0.1, 4.0], &[0.01, 1.0]);
//! let engine = Engine::new(&Backend::cpu(), Likelihood::new(Density::Log, &[hum, hiss], 2)?)?;
//!
//! let [hum, hiss] = [0, 1].map(|class| Source { class, component: 0, gain: 0 });
//! let mut batch = [Query::new(engine.likelihood(), 2)];
//! batch[0].set(0, &[hum])?;
//! batch[0].set(1, &[hum, hiss])?;
//! batch[0].frame.observe(&[4.0, 4.0]);
//! engine.scorer().score(&mut batch)?;
//! assert!(batch[0].scores()[1] > batch[0].scores()[0]);
//! # Ok::<(), overhear::Error>(())
//! ```

mod alias;
pub mod cells;
pub(crate) mod census;
mod cloud;
mod cpu;
mod dynamics;
mod gpu;
mod hypotheses;
mod likelihood;
mod phases;
mod query;
mod random;
pub mod reference;
mod smooth;
mod stream;

use std::fmt;

pub use census::Posterior;
use census::Reading;
pub use cloud::Cloud;
pub use cpu::SimdLevel;
pub use dynamics::Dynamics;
pub(crate) use gpu::Resident;
pub use gpu::{Adapter, adapters};
pub use hypotheses::{GAINS, Hypotheses, MAX_SOURCES, Source, TILE};
pub use likelihood::{Frame, Likelihood};
pub use phases::Phases;
pub use query::Query;
pub use random::Key;
use rayon::prelude::*;
pub use smooth::smooth;
pub use stream::Stream;

use crate::error::{Error, Result};

/// Where hypotheses are scored.
#[derive(Clone, Debug)]
pub enum Backend {
    /// Plain f64 code: slow, and the oracle for the others.
    Reference,
    /// Vector instructions, on all threads of the current rayon pool.
    Cpu(SimdLevel),
    /// A compute shader. The host proposes and resamples.
    Gpu(Adapter),
    /// Compute shaders for the whole filter, whose particles never leave the device.
    GpuResident(Adapter),
}

impl Backend {
    /// The CPU, with its widest instructions.
    pub fn cpu() -> Self {
        Self::Cpu(SimdLevel::best())
    }

    /// Its name on the command line.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Reference => "reference",
            Self::Cpu(_) => "cpu",
            Self::Gpu(_) => "gpu",
            Self::GpuResident(_) => "gpu-resident",
        }
    }

    /// The adapter that it runs on, if any.
    pub fn adapter(&self) -> Option<&Adapter> {
        match self {
            Self::Gpu(adapter) | Self::GpuResident(adapter) => Some(adapter),
            Self::Reference | Self::Cpu(_) => None,
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reference => write!(out, "reference (f64)"),
            Self::Cpu(simd) => write!(out, "cpu ({})", simd.name()),
            Self::Gpu(adapter) | Self::GpuResident(adapter) => write!(out, "{} ({adapter})", self.name()),
        }
    }
}

/// A backend that holds a model's Gaussians.
#[derive(Debug)]
pub struct Engine {
    backend: Backend,
    likelihood: Likelihood,
    gpu: Option<gpu::Gpu>,
}

impl Engine {
    /// Opens the backend. A GPU gets its copy of the means and variances here, once.
    pub fn new(backend: &Backend, likelihood: Likelihood) -> Result<Self> {
        let gpu = backend.adapter().map(|adapter| gpu::Gpu::new(adapter, &likelihood)).transpose()?;
        Ok(Self { backend: backend.clone(), likelihood, gpu })
    }

    /// Lowers the number of hypotheses in one GPU dispatch below the device's own limit, for a GPU that must stay
    /// responsive for other work. Larger batches are split.
    pub fn limit_dispatch(&mut self, hypotheses: usize) {
        if let Some(gpu) = &mut self.gpu {
            gpu.max_tiles = (hypotheses / TILE).clamp(1, gpu.max_tiles);
        }
    }

    /// The backend.
    pub fn backend(&self) -> &Backend {
        &self.backend
    }

    /// The Gaussians and the density.
    pub fn likelihood(&self) -> &Likelihood {
        &self.likelihood
    }

    /// The instruction set for the work that stays on the host.
    pub fn simd(&self) -> SimdLevel {
        match self.backend {
            Backend::Cpu(simd) => simd,
            _ => SimdLevel::best(),
        }
    }

    /// Compiles the whole filter for the device, if the backend is the resident one.
    pub(crate) fn resident(&self, dynamics: &Dynamics, particles: usize, reading: Reading) -> Result<Option<Resident>> {
        let gpu = self.gpu.as_ref().filter(|_| matches!(self.backend, Backend::GpuResident(_)));
        gpu.map(|gpu| Resident::new(gpu, &self.likelihood, dynamics, particles, reading)).transpose()
    }

    /// Destroys the device, as a driver's reset would.
    #[cfg(test)]
    pub(crate) fn lose_device(&self) {
        self.gpu.iter().for_each(|gpu| gpu.device.device.destroy());
    }

    /// A way in for one batch at a time. Several can be in flight at once.
    pub fn scorer(&self) -> Scorer<'_> {
        Scorer { engine: self, gpu: self.gpu.as_ref().map(gpu::GpuScorer::new), parallel: true, phases: None }
    }
}

/// Scores batches, and keeps the buffers that it needs between them.
#[derive(Debug)]
pub struct Scorer<'a> {
    engine: &'a Engine,
    gpu: Option<gpu::GpuScorer<'a>>,
    /// Whether the CPU spreads a batch over all threads. Turn it off where each thread has a scorer of its own.
    pub parallel: bool,
    /// If present, each phase of scoring is waited for, and its time added here.
    pub phases: Option<Phases>,
}

impl Scorer<'_> {
    /// Fills in the scores of every query.
    pub fn score<Q: AsMut<Query> + Send>(&mut self, batch: &mut [Q]) -> Result<()> {
        self.submit(batch)?;
        self.collect(batch)
    }

    /// Starts scoring. A GPU works on while the caller does something else.
    pub(crate) fn submit<Q: AsMut<Query> + Send>(&mut self, batch: &mut [Q]) -> Result<()> {
        let Engine { backend, likelihood, .. } = self.engine;
        if !batch.iter_mut().all(|query| query.as_mut().fits(likelihood)) {
            return Err(Error::Invalid("a query was made for another likelihood than this engine's".into()));
        }
        if let Some(gpu) = &mut self.gpu {
            return gpu.submit(&batch.iter_mut().map(Q::as_mut).collect::<Vec<_>>(), self.phases.as_mut());
        }
        let score = |query: &mut Q| match backend {
            Backend::Cpu(simd) => cpu::score_query(*simd, likelihood, query.as_mut(), self.parallel),
            _ => reference::score_query(likelihood, query.as_mut()),
        };
        let mut score_all =
            || if self.parallel { batch.par_iter_mut().for_each(score) } else { batch.iter_mut().for_each(score) };
        match &mut self.phases {
            Some(phases) => Phases::time(&mut phases.kernel, score_all),
            None => score_all(),
        }
        Ok(())
    }

    /// Waits for the scores of the batch last submitted.
    pub(crate) fn collect<Q: AsMut<Query>>(&mut self, batch: &mut [Q]) -> Result<()> {
        let Some(gpu) = &mut self.gpu else { return Ok(()) };
        let mut batch: Vec<_> = batch.iter_mut().map(Q::as_mut).collect();
        Phases::time(self.phases.as_mut().map_or(&mut 0.0, |phases| &mut phases.readback), || gpu.collect(&mut batch))
    }
}
