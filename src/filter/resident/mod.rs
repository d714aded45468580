//! The whole filter on the device. Frames go up, and only answers come back.

mod shader;
#[cfg(test)]
mod twins;

use std::collections::VecDeque;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable, cast_slice};
use rayon::prelude::*;
use wgpu::BufferUsages as Usage;

use self::shader::{SMOOTHED, WINDOW};
use crate::engine::Phases;
use crate::engine::gpu::{Context, Gpu, Lease, Receipt};
use crate::engine::hypotheses::{Plane, TILE};
use crate::engine::likelihood::{Frame, FrameChunk, Likelihood};
use crate::error::{Error, Result};
use crate::filter::dynamics::{Dynamics, GuidedProposal};
use crate::filter::marginals::{Estimator, Posterior};
use crate::filter::resample::Offspring;
use crate::filter::stream::Stream;
use crate::matrix::Rows;

/// The particles that run together: enough to fill the largest GPUs, in about 170 MB of their memory.
const WAVE_PARTICLES: usize = 1 << 22;

/// With up to this many tiles, a workgroup owns a stream. That takes all the storage buffers at once.
const OWNED_TILES: usize = 4;

/// The time of such a dispatch is mostly waiting at barriers, which more workgroups hide. So it may hold this many times
/// the usual work.
const OWNED_WORK: usize = 4;

/// The entry points. The last is there only if there is smoothing.
const STAGES: [&str; 4] = ["advance", "offspring", "marginals", "smooth_back"];

/// Submissions that may wait on the device while the host prepares more.
const IN_FLIGHT: usize = 4;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct StreamState {
    pub key: u32,
    pub frames: u32,
    pub guided: u32,
    pub first_row: u32,
    pub frame: u32,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Answer {
    pub presence: f32,
    pub chosen: u32,
}

#[derive(Debug)]
pub struct Resident {
    pub context: Context,
    gaussians: Arc<Lease>,
    tables: Arc<Lease>,
    /// Those of [`STAGES`]. Where a workgroup owns a stream, the first is `run_frames`, which runs `owned_frames`.
    stages: Vec<wgpu::ComputePipeline>,
    owned_frames: Option<usize>,
    blank: Frame,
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
        let (tiles, blank) = (particles.div_ceil(TILE), Frame::new(likelihood));
        let inputs = WINDOW * (size_of_val(&blank.chunks[..]) + 12 * likelihood.classes);
        let fitting = context.max_bytes() / inputs.max(2 * tiles * likelihood.slots * size_of::<Plane>());
        if fitting == 0 {
            return Err(Error::Gpu(format!(
                "{particles} particles do not fit in a buffer of this GPU: use fewer, or the gpu or cpu backend"
            )));
        }
        let can_own = context.device.limits().max_storage_buffers_per_shader_stage as usize >= PLACE;
        let owned_frames = (may_own && can_own && tiles <= OWNED_TILES)
            .then(|| shader::owned_frames(likelihood, tiles, context.is_software));
        let source = shader::resident(likelihood, dynamics, [particles, owned_frames.unwrap_or(1)], estimator);
        let names = [owned_frames.map_or(STAGES[0], |_| "run_frames"), STAGES[1], STAGES[2]]
            .into_iter()
            .chain(estimator.smoothing.map(|_| STAGES[3]));
        let resident = Self {
            gaussians: gpu.gaussians.clone(),
            tables: context.table(cast_slice(&[&dynamics.transitions, dynamics.subsets.cells()].concat()))?.into(),
            stages: names.map(|name| context.pipeline(&source, name)).collect(),
            owned_frames,
            blank,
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
    pub fn run(&self, mut jobs: &mut [(&Stream, &mut Posterior)], mut phases: Option<&mut Phases>) -> Result<()> {
        while let Some(frames) = jobs.first().map(|(stream, _)| stream.power.nrows()).filter(|&frames| frames > 0) {
            let fitting = self.context.max_bytes() / (frames * self.classes * size_of::<Answer>());
            if fitting == 0 {
                return Err(Error::Gpu(format!(
                    "the answers to {frames} frames do not fit in a GPU buffer: use shorter streams"
                )));
            }
            let (now, later) = jobs.split_at_mut(fitting.min(self.max_streams).min(jobs.len()));
            let mut wave = Wave::new(self, now.iter().map(|job| job.0).collect(), phases.as_deref_mut())?;
            (0..frames).try_for_each(|frame| wave.step(frame))?;
            wave.finish(now)?;
            jobs = later;
        }
        Ok(())
    }
}

/// Binding numbers. The model's Gaussians are at 0 and its tables at 2, and each dispatch's place comes last.
const FRAMES: usize = 1;
const GUIDANCE: usize = 3;
const ANSWERS: usize = 8;
const PLACE: usize = 9;

/// Streams that run together.
pub struct Wave<'a> {
    resident: &'a Resident,
    streams: Vec<&'a Stream>,
    /// By binding number, and from `PLACE` one for each dispatch.
    buffers: Vec<Arc<Lease>>,
    /// For `advance` one for each part of the tiles, and for `smooth_back` one for each part of the frames.
    bindings: Vec<Vec<wgpu::BindGroup>>,
    /// Dispatches not yet submitted, as stage, part and workgroups, and their work in tiles.
    pending: Vec<(usize, usize, usize)>,
    pending_work: usize,
    submitted: VecDeque<wgpu::SubmissionIndex>,
    receipt: Receipt,
    phases: Option<&'a mut Phases>,
}

impl<'a> Wave<'a> {
    pub fn new(resident: &'a Resident, streams: Vec<&'a Stream>, phases: Option<&'a mut Phases>) -> Result<Self> {
        let context = &resident.context;
        let mut rows = 0;
        let state = |stream: &&Stream| {
            let (frames, first_row) = (stream.power.nrows() as u32, rows);
            rows += frames;
            StreamState { key: stream.key.0, frames, guided: stream.evidence.is_some().into(), first_row, frame: 0 }
        };
        let states: Vec<StreamState> = streams.iter().map(state).collect();
        let storage =
            |bytes: usize| Arc::new(context.buffer(bytes, Usage::STORAGE | Usage::COPY_DST | Usage::COPY_SRC));
        let (inputs, tiles) = (WINDOW * streams.len(), resident.tiles * streams.len());
        let mut buffers = vec![
            resident.gaussians.clone(),
            storage(inputs * size_of_val(&resident.blank.chunks[..])),
            resident.tables.clone(),
            storage(inputs * 12 * resident.classes),
            storage(2 * tiles * resident.slots * size_of::<Plane>()),
            storage(2 * tiles * size_of::<Plane>()),
            storage(2 * tiles * size_of::<Offspring>()),
            context.table(cast_slice(&states))?.into(),
            storage(rows as usize * resident.classes * size_of::<Answer>()),
        ];
        let bind = |(stage, (numbers, work, part)): (&wgpu::ComputePipeline, (&[u32], usize, usize))| {
            let group = |first: usize| {
                let place = Arc::new(context.buffer(16, Usage::UNIFORM | Usage::COPY_DST));
                context.write(&place, 0, cast_slice(&[first as u32, streams.len() as u32]));
                buffers.push(place.clone());
                let bound = |&number: &u32| (number, &***buffers[..PLACE].get(number as usize).unwrap_or(&place));
                context.bind(stage, &numbers.iter().map(bound).collect::<Vec<_>>())
            };
            (0..work).step_by(part).map(group).collect()
        };
        let uses: [(&[u32], usize, usize); 4] = [
            match resident.owned_frames {
                Some(_) => (&[0, 1, 2, 3, 4, 5, 6, 7, 8, 9], streams.len(), resident.owned_streams()),
                None => (&[0, 1, 2, 3, 4, 5, 6, 7, 9], tiles, resident.max_tiles),
            },
            (&[6, 7], 1, 1),
            (&[4, 5, 6, 7, 8], 1, 1),
            (&[7, 8, 9], streams[0].power.nrows(), SMOOTHED),
        ];
        let bindings = resident.stages.iter().zip(uses).map(bind).collect();
        context.check()?;
        let (pending, submitted) = (Vec::new(), VecDeque::new());
        Ok(Self {
            resident,
            streams,
            buffers,
            bindings,
            pending,
            pending_work: 0,
            submitted,
            receipt: Receipt::new(context),
            phases,
        })
    }

    /// Queues one frame of every stream that has it. Where streams are owned, some frames queue the next few too.
    pub fn step(&mut self, frame: usize) -> Result<()> {
        let running = self.streams.partition_point(|stream| stream.power.nrows() > frame);
        if frame.is_multiple_of(WINDOW) {
            self.flush()?;
            let mut seconds = 0.0;
            Phases::time(&mut seconds, || self.upload(frame));
            self.phases.iter_mut().for_each(|phases| phases.upload += seconds);
        }
        if let Some(frames) = self.resident.owned_frames {
            let most = self.resident.owned_streams();
            for (part, first) in (0..running).step_by(most).enumerate().filter(|_| frame.is_multiple_of(frames)) {
                let streams = most.min(running - first);
                self.queue_work(0, part, streams, streams * frames * self.resident.tiles / OWNED_WORK)?;
            }
            return Ok(());
        }
        let (tiles, most) = (running * self.resident.tiles, self.resident.max_tiles);
        for (part, first) in (0..tiles).step_by(most).enumerate() {
            self.queue(0, part, most.min(tiles - first))?;
        }
        self.queue(1, 0, running)?;
        self.queue(2, 0, running)
    }

    /// Writes the next window of frames. The queue runs the copy after all that was submitted before it.
    fn upload(&self, first: usize) {
        let Resident { context, blank, classes, .. } = self.resident;
        let rows = WINDOW.min(self.streams[0].power.nrows() - first) * self.streams.len();
        let (mut frames, mut guidance) =
            (vec![FrameChunk::zeroed(); rows * blank.chunks.len()], vec![0u32; rows * 3 * classes]);
        let cells = frames.par_chunks_mut(blank.chunks.len()).zip(guidance.par_chunks_mut(3 * classes));
        cells.enumerate().with_min_len(64).for_each_init(
            || (blank.clone(), GuidedProposal::new(*classes)),
            |(observed, guided), (row, (chunks, words))| {
                let (stream, frame) = (self.streams[row % self.streams.len()], first + row / self.streams.len());
                if frame < stream.power.nrows() {
                    stream.observe(frame, observed);
                    chunks.copy_from_slice(&observed.chunks);
                    if let Some(evidence) = &stream.evidence {
                        guided.set(evidence.row_slice(frame));
                        let parts = [
                            cast_slice(&guided.evidence[..*classes]),
                            &guided.births[..],
                            cast_slice(&guided.correction),
                        ];
                        words.chunks_mut(*classes).zip(parts).for_each(|(words, part)| words.copy_from_slice(part));
                    }
                }
            },
        );
        context.write(&self.buffers[FRAMES], 0, cast_slice(&frames));
        context.write(&self.buffers[GUIDANCE], 0, cast_slice(&guidance));
    }

    fn queue(&mut self, stage: usize, part: usize, groups: usize) -> Result<()> {
        self.queue_work(stage, part, groups, groups)
    }

    fn queue_work(&mut self, stage: usize, part: usize, groups: usize, work: usize) -> Result<()> {
        if self.pending_work + work > self.resident.max_tiles {
            self.flush()?;
        }
        self.pending.push((stage, part, groups));
        self.pending_work += work;
        if self.phases.is_some() { self.flush() } else { Ok(()) }
    }

    /// Submits what is queued. A submission's work is bounded, so none runs long enough to trip a watchdog.
    pub fn flush(&mut self) -> Result<()> {
        let Some(&(first_stage, ..)) = self.pending.first() else { return Ok(()) };
        let context = &self.resident.context;
        let record = |pass: &mut wgpu::ComputePass| {
            for &(stage, part, groups) in &self.pending {
                context.dispatch(pass, &self.resident.stages[stage], &self.bindings[stage][part], [groups, 1]);
            }
        };
        let mut encoder = context.encoder();
        let phase =
            self.phases.as_mut().map(|phases| if first_stage == 0 { &mut phases.kernel } else { &mut phases.resample });
        context.compute(&mut encoder, &mut self.receipt, phase, record)?;
        self.submitted.push_back(context.submit(encoder)?);
        self.pending.clear();
        self.pending_work = 0;
        let excess = self.submitted.len().saturating_sub(IN_FLIGHT);
        self.submitted.drain(..excess).try_for_each(|submission| context.wait(submission))
    }

    pub fn finish(mut self, jobs: &mut [(&Stream, &mut Posterior)]) -> Result<()> {
        for part in 0..self.bindings.get(3).map_or(0, Vec::len) {
            self.queue(3, part, self.streams.len())?;
            self.flush()?;
        }
        self.flush()?;
        let (mut seconds, len) = (0.0, jobs.iter().map(|job| job.1.presence.len()).sum());
        let answers: Vec<Answer> =
            Phases::time(&mut seconds, || self.resident.context.download(&self.buffers[ANSWERS], len, &self.receipt))?;
        self.phases.iter_mut().for_each(|phases| phases.readback += seconds);
        let mut answers = answers.iter();
        for (_, Posterior { presence, answer }) in jobs {
            for ((presence, chosen), found) in presence.cells_mut().iter_mut().zip(answer.cells_mut()).zip(&mut answers)
            {
                (*presence, *chosen) = (found.presence, found.chosen != 0);
            }
        }
        Ok(())
    }
}
