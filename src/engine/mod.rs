//! The likelihood engine: Gaussians on a backend, which scores hypotheses about them.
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

mod backend;
pub(crate) mod cells;
#[cfg(feature = "gpu")]
pub(crate) mod gpu;
pub(crate) mod hypotheses;
pub(crate) mod likelihood;
mod phases;
mod query;
pub(crate) mod reference;
mod score;
pub(crate) mod simd;
pub(crate) mod templates;

pub use backend::Backend;
#[cfg(feature = "gpu")]
pub use gpu::{Adapter, adapters};
pub use hypotheses::Source;
pub use likelihood::{Frame, Likelihood};
pub(crate) use phases::{Phases, Traffic};
pub use query::Query;
use rayon::prelude::*;
pub use simd::SimdLevel;

use crate::error::{Error, Result};

/// A backend that holds a model's Gaussians.
#[derive(Debug)]
pub struct Engine {
    backend: Backend,
    likelihood: Likelihood,
    #[cfg(feature = "gpu")]
    pub(crate) gpu: Option<gpu::Gpu>,
}

impl Engine {
    /// Opens the backend. A GPU gets its copy of the means and variances here, once.
    pub fn new(backend: &Backend, likelihood: Likelihood) -> Result<Self> {
        Ok(Self {
            #[cfg(feature = "gpu")]
            gpu: backend.adapter().map(|adapter| gpu::Gpu::new(adapter, &likelihood)).transpose()?,
            backend: backend.clone(),
            likelihood,
        })
    }

    /// An engine for other Gaussians of the same sizes, which is quicker to open than a new one.
    pub(crate) fn with_likelihood(&self, likelihood: Likelihood) -> Result<Self> {
        Ok(Self {
            #[cfg(feature = "gpu")]
            gpu: self.gpu.as_ref().map(|gpu| gpu.with_gaussians(&likelihood)).transpose()?,
            backend: self.backend.clone(),
            likelihood,
        })
    }

    /// The backend.
    pub fn backend(&self) -> &Backend {
        &self.backend
    }

    /// The Gaussians and the density.
    pub fn likelihood(&self) -> &Likelihood {
        &self.likelihood
    }

    /// A way in for one batch at a time. Several can be in flight at once.
    pub fn scorer(&self) -> Scorer<'_> {
        Scorer {
            engine: self,
            #[cfg(feature = "gpu")]
            gpu: self.gpu.as_ref().map(gpu::GpuScorer::new),
            parallel: true,
            phases: None,
        }
    }
}

/// Scores batches, and keeps the buffers that it needs between them.
#[derive(Debug)]
pub struct Scorer<'a> {
    engine: &'a Engine,
    #[cfg(feature = "gpu")]
    gpu: Option<gpu::GpuScorer<'a>>,
    /// Whether the CPU spreads a batch over all threads. Turn it off where each thread has a scorer of its own.
    pub parallel: bool,
    /// If present, each phase of scoring is waited for, and its time added here.
    pub(crate) phases: Option<Phases>,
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
        #[cfg(feature = "gpu")]
        if let Some(gpu) = &mut self.gpu {
            return gpu.submit(&batch.iter_mut().map(Q::as_mut).collect::<Vec<_>>(), self.phases.as_mut());
        }
        let score = |query: &mut Q| match backend {
            Backend::Cpu(simd) => score::score_query(*simd, likelihood, query.as_mut(), self.parallel),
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
        #[cfg(feature = "gpu")]
        if let Some(gpu) = &mut self.gpu {
            let collect = || gpu.collect(&mut batch.iter_mut().map(Q::as_mut).collect::<Vec<_>>());
            Phases::time(self.phases.as_mut().map_or(&mut 0.0, |phases| &mut phases.readback), collect)?;
        }
        Ok(())
    }
}
