//! Streams that run together on the device.

use std::collections::VecDeque;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable, cast_slice};
use wgpu::BufferUsages as Usage;

use super::input::Span;
use super::shader::{SMOOTHED, WINDOW};
use super::{OWNED_WORK, Resident};
use crate::engine::Phases;
use crate::engine::gpu::{Lease, Receipt};
use crate::engine::hypotheses::Plane;
use crate::error::Result;
use crate::filter::marginals::Posterior;
use crate::filter::resample::Offspring;
use crate::matrix::Rows;

/// Submissions that may wait on the device while the host prepares more.
const IN_FLIGHT: usize = 4;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct StreamState {
    pub key: u32,
    pub frames: u32,
    pub guided: u32,
    pub first_row: u32,
    pub input_row: u32,
    pub bands: u32,
    pub floor_spread: f32,
    pub frame: u32,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Answer {
    pub presence: f32,
    pub chosen: u32,
}

/// Binding numbers. Those before the answers are as the shaders have them, and each dispatch has a place of its own.
const ANSWERS: usize = 8;
const PLACE: usize = 9;
const INPUT: usize = 10;

/// The storage buffers of a workgroup that owns a stream.
pub const BOUND_AT_ONCE: usize = PLACE;

/// The stages' numbers. The last is there only if there is smoothing.
const ADVANCE: usize = 0;
const OFFSPRING: usize = 1;
const MARGINALS: usize = 2;
const LAY_OUT: usize = 3;
const SMOOTH: usize = 4;

pub struct Wave<'a> {
    pub(super) resident: &'a Resident,
    streams: Vec<Span>,
    /// By binding number up to the answers. The input follows, and then each dispatch's place.
    pub(super) buffers: Vec<Arc<Lease>>,
    /// For `advance` one for each part of the tiles, and for `smooth_back` one for each part of the frames.
    bindings: Vec<Vec<wgpu::BindGroup>>,
    /// Dispatches not yet submitted, as stage, part and workgroups, and their work in tiles.
    pending: Vec<(usize, usize, usize)>,
    pending_work: usize,
    submitted: VecDeque<wgpu::SubmissionIndex>,
    pub(super) receipt: Receipt,
    phases: Option<&'a mut Phases>,
}

impl<'a> Wave<'a> {
    /// `streams` lie in the rows of `input`, and come longest first.
    pub fn new(
        resident: &'a Resident,
        input: Arc<Lease>,
        streams: Vec<Span>,
        phases: Option<&'a mut Phases>,
    ) -> Result<Self> {
        let context = &resident.context;
        let mut rows = 0;
        let state = |stream: &Span| {
            let [frames, input_row, bands] =
                [stream.rows.len(), stream.rows.start, stream.bands].map(|size| size as u32);
            let (key, guided, floor_spread, first_row) =
                (stream.key.0, stream.guided.into(), stream.floor_spread, rows);
            rows += frames;
            StreamState { key, frames, guided, first_row, input_row, bands, floor_spread, frame: 0 }
        };
        let states: Vec<StreamState> = streams.iter().map(state).collect();
        let storage =
            |bytes: usize| Arc::new(context.buffer(bytes, Usage::STORAGE | Usage::COPY_DST | Usage::COPY_SRC));
        let (inputs, tiles) = (WINDOW * streams.len(), resident.tiles * streams.len());
        let mut buffers = vec![
            resident.gaussians.clone(),
            storage(inputs * resident.frame_bytes),
            resident.tables.clone(),
            storage(inputs * 12 * resident.classes),
            storage(2 * tiles * resident.slots * size_of::<Plane>()),
            storage(2 * tiles * size_of::<Plane>()),
            storage(2 * tiles * size_of::<Offspring>()),
            context.table(cast_slice(&states))?.into(),
            storage(rows as usize * resident.classes * size_of::<Answer>()),
            input.clone(),
        ];
        let bind = |(stage, (numbers, work, part)): (&wgpu::ComputePipeline, (&[u32], usize, usize))| {
            let group = |first: usize| {
                let place = Arc::new(context.buffer(16, Usage::UNIFORM | Usage::COPY_DST));
                context.write(&place, 0, cast_slice(&[first as u32, streams.len() as u32]));
                buffers.push(place.clone());
                let bound = |&number: &u32| match number as usize {
                    PLACE => (number, &**place),
                    INPUT => (number, &**input),
                    index => (number, &**buffers[index]),
                };
                context.bind(stage, &numbers.iter().map(bound).collect::<Vec<_>>())
            };
            (0..work).step_by(part).map(group).collect()
        };
        let uses: [(&[u32], usize, usize); 5] = [
            match resident.owned_frames {
                Some(_) => (&[0, 1, 2, 3, 4, 5, 6, 7, 8, 9], streams.len(), resident.owned_streams()),
                None => (&[0, 1, 2, 3, 4, 5, 6, 7, 9], tiles, resident.max_tiles),
            },
            (&[6, 7], 1, 1),
            (&[4, 5, 6, 7, 8], 1, 1),
            (&[1, 3, 7, 9, 10], 1, 1),
            (&[7, 8, 9], streams[0].rows.len(), SMOOTHED),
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

    /// Runs to the end, and fills in each job's posterior.
    pub fn run<T>(mut self, jobs: &mut [(T, &mut Posterior)]) -> Result<()> {
        (0..self.streams[0].rows.len()).try_for_each(|frame| self.step(frame))?;
        self.finish(jobs)
    }

    /// Queues one frame of every stream that has it. Where streams are owned, some frames queue the next few too.
    pub fn step(&mut self, frame: usize) -> Result<()> {
        let running = self.streams.partition_point(|stream| stream.rows.len() > frame);
        if frame.is_multiple_of(WINDOW) {
            self.queue_work(LAY_OUT, 0, running, 0)?;
        }
        if let Some(frames) = self.resident.owned_frames {
            let most = self.resident.owned_streams();
            for (part, first) in (0..running).step_by(most).enumerate().filter(|_| frame.is_multiple_of(frames)) {
                let streams = most.min(running - first);
                self.queue_work(ADVANCE, part, streams, streams * frames * self.resident.tiles / OWNED_WORK)?;
            }
            return Ok(());
        }
        let (tiles, most) = (running * self.resident.tiles, self.resident.max_tiles);
        for (part, first) in (0..tiles).step_by(most).enumerate() {
            self.queue(ADVANCE, part, most.min(tiles - first))?;
        }
        self.queue(OFFSPRING, 0, running)?;
        self.queue(MARGINALS, 0, running)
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
        let phase = self.phases.as_mut().map(|phases| match first_stage {
            ADVANCE => &mut phases.kernel,
            LAY_OUT => &mut phases.upload,
            _ => &mut phases.resample,
        });
        context.compute(&mut encoder, &mut self.receipt, phase, record)?;
        self.submitted.push_back(context.submit(encoder)?);
        self.pending.clear();
        self.pending_work = 0;
        let excess = self.submitted.len().saturating_sub(IN_FLIGHT);
        self.submitted.drain(..excess).try_for_each(|submission| context.wait(submission))
    }

    pub fn finish<T>(mut self, jobs: &mut [(T, &mut Posterior)]) -> Result<()> {
        for part in 0..self.bindings.get(SMOOTH).map_or(0, Vec::len) {
            self.queue(SMOOTH, part, self.streams.len())?;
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
