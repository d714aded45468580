//! The whole filter on the device. Frames go up, and only answers come back.

use std::collections::VecDeque;

use bytemuck::{Pod, Zeroable, cast_slice};
use rayon::prelude::*;
use wgpu::BufferUsages as Usage;

use super::device::Device;
use super::scorer::Gpu;
use super::shader::{self, SMOOTHED, WINDOW};
use crate::engine::census::{Posterior, Reading};
use crate::engine::cpu::resample::Share;
use crate::engine::dynamics::{Advice, Dynamics};
use crate::engine::hypotheses::{Plane, TILE};
use crate::engine::likelihood::{Frame, FrameChunk, Likelihood};
use crate::engine::phases::Phases;
use crate::engine::stream::Stream;
use crate::error::{Error, Result};

/// The particles that run together: enough to fill the largest GPUs, in about 170 MB of their memory.
const WAVE_PARTICLES: usize = 1 << 22;

/// Submissions that may wait on the device while the host prepares more.
const IN_FLIGHT: usize = 4;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct StreamState {
    pub key: u32,
    pub frames: u32,
    pub advised: u32,
    pub first_row: u32,
    pub frame: u32,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Answer {
    pub presence: f32,
    pub chosen: u32,
}

/// A filter compiled for a device.
#[derive(Debug)]
pub struct Resident {
    pub(super) device: Device,
    gaussians: wgpu::Buffer,
    tables: wgpu::Buffer,
    /// `advance`, `share`, `census` and, if there is smoothing, `smooth_back`.
    stages: Vec<wgpu::ComputePipeline>,
    blank: Frame,
    classes: usize,
    slots: usize,
    /// Tiles in a stream, and at most in a submission.
    tiles: usize,
    max_tiles: usize,
    max_streams: usize,
}

impl Resident {
    pub(in crate::engine) fn new(
        gpu: &Gpu,
        likelihood: &Likelihood,
        dynamics: &Dynamics,
        particles: usize,
        reading: Reading,
    ) -> Result<Self> {
        let device = gpu.device.clone();
        let (tiles, blank) = (particles.div_ceil(TILE), Frame::new(likelihood));
        let inputs = WINDOW * (size_of_val(&blank.chunks[..]) + 12 * likelihood.classes);
        let fitting = device.max_bytes() / inputs.max(2 * tiles * likelihood.slots * size_of::<Plane>());
        if fitting == 0 {
            return Err(Error::Gpu(format!(
                "{particles} particles do not fit in a buffer of this GPU: use fewer, or the gpu or cpu backend"
            )));
        }
        let source = shader::resident(likelihood, dynamics, particles, reading);
        let names = ["advance", "share", "census"].into_iter().chain(reading.smoothing.map(|_| "smooth_back"));
        let resident = Self {
            gaussians: gpu.gaussians.clone(),
            tables: device.table(cast_slice(&[&dynamics.transitions, dynamics.subsets.cells()].concat()))?,
            stages: names.map(|name| device.pipeline(&source, name)).collect(),
            blank,
            classes: likelihood.classes,
            slots: likelihood.slots,
            tiles,
            max_tiles: gpu.max_tiles,
            max_streams: (WAVE_PARTICLES / (tiles * TILE)).clamp(1, fitting.min(device.max_groups())),
            device,
        };
        resident.device.check().map(|()| resident)
    }

    /// How many streams fill the device.
    pub fn appetite(&self) -> usize {
        self.max_streams
    }

    /// Filters streams, which must come longest first. With `phases`, every stage is waited for and timed.
    pub fn run(&self, mut jobs: &mut [(&Stream, &mut Posterior)], mut phases: Option<&mut Phases>) -> Result<()> {
        while let Some(frames) = jobs.first().map(|(stream, _)| stream.power.len()).filter(|&frames| frames > 0) {
            let fitting = self.device.max_bytes() / (frames * self.classes * size_of::<Answer>());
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

/// The buffers of a wave, in the order of their binding numbers from 1. Binding 2 is the model's.
pub(super) struct Buffers {
    frames: wgpu::Buffer,
    advice: wgpu::Buffer,
    pub planes: wgpu::Buffer,
    pub sums: wgpu::Buffer,
    pub shares: wgpu::Buffer,
    streams: wgpu::Buffer,
    answers: wgpu::Buffer,
}

/// Streams that run together.
pub(super) struct Wave<'a> {
    resident: &'a Resident,
    streams: Vec<&'a Stream>,
    pub buffers: Buffers,
    /// For `advance` one for each part of the tiles, and for `smooth_back` one for each part of the frames.
    bindings: Vec<Vec<wgpu::BindGroup>>,
    /// Dispatches not yet submitted, as stage, part and workgroups, and the sum of those workgroups.
    pending: Vec<(usize, usize, usize)>,
    pending_groups: usize,
    submitted: VecDeque<wgpu::SubmissionIndex>,
    phases: Option<&'a mut Phases>,
}

impl<'a> Wave<'a> {
    pub fn new(resident: &'a Resident, streams: Vec<&'a Stream>, phases: Option<&'a mut Phases>) -> Result<Self> {
        let device = &resident.device;
        let mut rows = 0;
        let state = |stream: &&Stream| {
            let frames = stream.power.len() as u32;
            rows += frames;
            StreamState {
                key: stream.key.0,
                frames,
                advised: stream.evidence.is_some().into(),
                first_row: rows - frames,
                frame: 0,
            }
        };
        let states: Vec<StreamState> = streams.iter().map(state).collect();
        let storage = |bytes: usize| device.buffer(bytes, Usage::STORAGE | Usage::COPY_DST | Usage::COPY_SRC);
        let (inputs, tiles) = (WINDOW * streams.len(), resident.tiles * streams.len());
        let buffers = Buffers {
            frames: storage(inputs * size_of_val(&resident.blank.chunks[..])),
            advice: storage(inputs * 12 * resident.classes),
            planes: storage(2 * tiles * resident.slots * size_of::<Plane>()),
            sums: storage(2 * tiles * size_of::<Plane>()),
            shares: storage(2 * tiles * size_of::<Share>()),
            streams: device.table(cast_slice(&states))?,
            answers: storage(rows as usize * resident.classes * size_of::<Answer>()),
        };
        let bind = |(stage, (numbers, work, part)): (&wgpu::ComputePipeline, (&[u32], usize, usize))| {
            let group = |first: usize| {
                let place = device.buffer(16, Usage::UNIFORM | Usage::COPY_DST);
                device.queue.write_buffer(&place, 0, cast_slice(&[first as u32, streams.len() as u32]));
                let Buffers { frames, advice, planes, sums, shares, streams, answers } = &buffers;
                let all = [
                    &resident.gaussians,
                    frames,
                    &resident.tables,
                    advice,
                    planes,
                    sums,
                    shares,
                    streams,
                    answers,
                    &place,
                ];
                device.bind(stage, &numbers.iter().map(|&number| (number, all[number as usize])).collect::<Vec<_>>())
            };
            (0..work).step_by(part).map(group).collect()
        };
        let uses: [(&[u32], usize, usize); 4] = [
            (&[0, 1, 2, 3, 4, 5, 6, 7, 9], tiles, resident.max_tiles),
            (&[6, 7], 1, 1),
            (&[4, 5, 6, 7, 8], 1, 1),
            (&[7, 8, 9], streams[0].power.len(), SMOOTHED),
        ];
        let bindings = resident.stages.iter().zip(uses).map(bind).collect();
        device.check()?;
        Ok(Self {
            resident,
            streams,
            buffers,
            bindings,
            pending: Vec::new(),
            pending_groups: 0,
            submitted: VecDeque::new(),
            phases,
        })
    }

    /// Queues one frame of every stream that has it.
    pub fn step(&mut self, frame: usize) -> Result<()> {
        let running = self.streams.partition_point(|stream| stream.power.len() > frame);
        if frame.is_multiple_of(WINDOW) {
            self.flush()?;
            let mut seconds = 0.0;
            Phases::time(&mut seconds, || self.upload(frame));
            self.phases.iter_mut().for_each(|phases| phases.upload += seconds);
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
        let Resident { device, blank, classes, .. } = self.resident;
        let rows = WINDOW.min(self.streams[0].power.len() - first) * self.streams.len();
        let (mut frames, mut advice) =
            (vec![FrameChunk::zeroed(); rows * blank.chunks.len()], vec![0u32; rows * 3 * classes]);
        let cells = frames
            .par_chunks_mut(blank.chunks.len())
            .zip(advice.par_chunks_mut(3 * classes))
            .enumerate()
            .with_min_len(64);
        cells.for_each_init(
            || (blank.clone(), Advice::new(*classes)),
            |(observed, advised), (row, (chunks, words))| {
                let (stream, frame) = (self.streams[row % self.streams.len()], first + row / self.streams.len());
                if frame < stream.power.len() {
                    observed.set_floor(&stream.floor, stream.floor_spread);
                    observed.observe(&stream.power[frame]);
                    chunks.copy_from_slice(&observed.chunks);
                    if let Some(evidence) = &stream.evidence {
                        advised.set(&evidence[frame]);
                        let parts = [
                            cast_slice(&advised.evidence[..*classes]),
                            &advised.births[..],
                            cast_slice(&advised.correction),
                        ];
                        words.chunks_mut(*classes).zip(parts).for_each(|(words, part)| words.copy_from_slice(part));
                    }
                }
            },
        );
        device.queue.write_buffer(&self.buffers.frames, 0, cast_slice(&frames));
        device.queue.write_buffer(&self.buffers.advice, 0, cast_slice(&advice));
    }

    fn queue(&mut self, stage: usize, part: usize, groups: usize) -> Result<()> {
        if self.pending_groups + groups > self.resident.max_tiles {
            self.flush()?;
        }
        self.pending.push((stage, part, groups));
        self.pending_groups += groups;
        if self.phases.is_some() { self.flush() } else { Ok(()) }
    }

    /// Submits what is queued. A submission's work is bounded, so none runs long enough to trip a watchdog.
    pub fn flush(&mut self) -> Result<()> {
        let Some(&(first_stage, ..)) = self.pending.first() else { return Ok(()) };
        let device = &self.resident.device;
        let record = |pass: &mut wgpu::ComputePass| {
            for &(stage, part, groups) in &self.pending {
                pass.set_pipeline(&self.resident.stages[stage]);
                pass.set_bind_group(0, &self.bindings[stage][part], &[]);
                pass.dispatch_workgroups(groups as u32, 1, 1);
            }
        };
        let mut encoder = device.encoder();
        let phase =
            self.phases.as_mut().map(|phases| if first_stage == 0 { &mut phases.kernel } else { &mut phases.resample });
        device.compute(&mut encoder, phase, record)?;
        self.submitted.push_back(device.submit(encoder)?);
        self.pending.clear();
        self.pending_groups = 0;
        let excess = self.submitted.len().saturating_sub(IN_FLIGHT);
        self.submitted.drain(..excess).try_for_each(|submission| device.wait(submission))
    }

    /// Smooths, and reads the answers back.
    pub fn finish(mut self, jobs: &mut [(&Stream, &mut Posterior)]) -> Result<()> {
        for part in 0..self.bindings.get(3).map_or(0, Vec::len) {
            self.queue(3, part, self.streams.len())?;
            self.flush()?;
        }
        self.flush()?;
        let mut seconds = 0.0;
        let answers: Vec<Answer> = Phases::time(&mut seconds, || self.resident.device.download(&self.buffers.answers))?;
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
