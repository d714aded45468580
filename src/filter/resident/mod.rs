//! The whole filter on the device. Frames go up, and only answers come back.

mod input;
mod shader;
#[cfg(test)]
mod twins;
mod wave;

use std::sync::Arc;

use bytemuck::cast_slice;
pub use input::Span;

use self::shader::WINDOW;
use self::wave::{Answer, BOUND_AT_ONCE, Wave};
use crate::engine::Phases;
use crate::engine::gpu::{Context, Gpu, Lease};
use crate::engine::hypotheses::{Plane, TILE};
use crate::engine::likelihood::{FrameChunk, Likelihood};
use crate::error::{Error, Result};
use crate::filter::dynamics::Dynamics;
use crate::filter::marginals::{Estimator, Posterior};
use crate::filter::stream::Stream;
use crate::matrix::Rows;

/// The particles that run together: enough to fill the largest GPUs, in about 170 MB of their memory.
const WAVE_PARTICLES: usize = 1 << 22;

/// With up to this many tiles, a workgroup owns a stream. That takes all the storage buffers at once.
const OWNED_TILES: usize = 4;

/// The time of such a dispatch is mostly waiting at barriers, which more workgroups hide. So it may hold this many times
/// the usual work.
const OWNED_WORK: usize = 4;

#[derive(Debug)]
pub struct Resident {
    pub context: Context,
    gaussians: Arc<Lease>,
    tables: Arc<Lease>,
    /// In the order of their numbers in a wave. Where a workgroup owns a stream, the first runs `owned_frames` whole.
    stages: Vec<wgpu::ComputePipeline>,
    owned_frames: Option<usize>,
    /// The bytes of a frame, as the likelihood takes it.
    frame_bytes: usize,
    bands: usize,
    classes: usize,
    slots: usize,
    /// Tiles in a stream, and at most in a submission.
    tiles: usize,
    max_tiles: usize,
    max_streams: usize,
}

impl Resident {
    pub fn new(gpu: &Gpu, model: (&Likelihood, &Dynamics), particles: usize, estimator: Estimator) -> Result<Self> {
        Self::with_ownership(gpu, model, particles, estimator, true)
    }

    fn with_ownership(
        gpu: &Gpu,
        model: (&Likelihood, &Dynamics),
        particles: usize,
        estimator: Estimator,
        may_own: bool,
    ) -> Result<Self> {
        let (likelihood, dynamics) = model;
        let context = gpu.context.clone();
        let (tiles, frame_bytes) = (particles.div_ceil(TILE), likelihood.chunks() * size_of::<FrameChunk>());
        let inputs = WINDOW * (frame_bytes + 12 * likelihood.classes);
        let fitting = context.max_bytes() / inputs.max(2 * tiles * likelihood.slots * size_of::<Plane>());
        if fitting == 0 {
            return Err(Error::Gpu(format!(
                "{particles} particles do not fit in a buffer of this GPU: use fewer, or the gpu or cpu backend"
            )));
        }
        let can_own = context.device.limits().max_storage_buffers_per_shader_stage as usize >= BOUND_AT_ONCE;
        let owned_frames = (may_own && can_own && tiles <= OWNED_TILES)
            .then(|| shader::owned_frames(likelihood, tiles, context.is_software));
        let source = shader::resident(likelihood, dynamics, [particles, owned_frames.unwrap_or(1)], estimator);
        let stepping = [owned_frames.map_or("advance", |_| "run_frames"), "offspring", "marginals"];
        let mut stages = Vec::from(stepping.map(|name| context.pipeline(&source, name)));
        stages.push(context.pipeline(&shader::window(likelihood), "lay_out"));
        stages.extend(estimator.smoothing.map(|_| context.pipeline(&source, "smooth_back")));
        let resident = Self {
            gaussians: gpu.gaussians.clone(),
            tables: context.table(cast_slice(&[&dynamics.transitions, dynamics.subsets.cells()].concat()))?.into(),
            stages,
            owned_frames,
            frame_bytes,
            bands: likelihood.bands,
            classes: likelihood.classes,
            slots: likelihood.slots,
            tiles,
            max_tiles: gpu.max_tiles,
            max_streams: (WAVE_PARTICLES / (tiles * TILE)).clamp(1, fitting.min(context.max_groups())),
            context,
        };
        resident.context.check().map(|()| resident)
    }

    /// The streams in one dispatch of `run_frames`, which is then about the most work for a submission.
    fn owned_streams(&self) -> usize {
        (OWNED_WORK * self.max_tiles / (self.tiles * self.owned_frames.unwrap_or(1))).max(1)
    }

    pub fn batch_size(&self) -> usize {
        self.max_streams
    }

    /// Filters streams, which must come longest first. With `phases`, every stage is waited for and timed.
    pub fn run(&self, jobs: &mut [(&Stream, &mut Posterior)], mut phases: Option<&mut Phases>) -> Result<()> {
        self.in_waves(jobs, 2 * self.bands + self.classes, |jobs| {
            let (streams, mut seconds) = (Vec::from_iter(jobs.iter().map(|job| job.0)), 0.0);
            let (rows, spans) =
                Phases::time(&mut seconds, || input::upload(&self.context, &streams, [self.bands, self.classes]));
            phases.iter_mut().for_each(|phases| phases.upload += seconds);
            Wave::new(self, rows.into(), spans, phases.as_deref_mut())?.run(jobs)
        })
    }

    /// The same for streams whose `rows` are on the device.
    pub fn run_spans(&self, rows: &Arc<Lease>, jobs: &mut [(&Span, &mut Posterior)]) -> Result<()> {
        let spans = |jobs: &[(&Span, &mut Posterior)]| jobs.iter().map(|job| job.0.clone()).collect();
        self.in_waves(jobs, 0, |jobs| Wave::new(self, rows.clone(), spans(jobs), None)?.run(jobs))
    }

    /// Gives `run` as many jobs at a time as fit on the device, where each frame brings up so many values.
    fn in_waves<T>(
        &self,
        mut jobs: &mut [(T, &mut Posterior)],
        values: usize,
        mut run: impl FnMut(&mut [(T, &mut Posterior)]) -> Result<()>,
    ) -> Result<()> {
        while let Some(frames) = jobs.first().map(|job| job.1.presence.nrows()).filter(|&frames| frames > 0) {
            let fitting = self.context.max_bytes() / (frames * (self.classes * size_of::<Answer>()).max(4 * values));
            if fitting == 0 {
                return Err(Error::Gpu(format!("{frames} frames do not fit in a GPU buffer: use shorter streams")));
            }
            let (now, later) = jobs.split_at_mut(fitting.min(self.max_streams).min(jobs.len()));
            run(now)?;
            jobs = later;
        }
        Ok(())
    }
}
