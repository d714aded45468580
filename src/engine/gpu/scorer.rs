//! Scoring on the device of hypotheses that the host sampled.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::cast_slice;
use rayon::prelude::*;
use wgpu::BufferUsages as Usage;

use super::adapter::Adapter;
use super::context::{Context, RECEIPT_BYTES, Receipt};
use super::packing::Packing;
use super::pool::Lease;
use super::shader;
use crate::engine::hypotheses::{Plane, TILE};
use crate::engine::likelihood::{FrameChunk, Likelihood};
use crate::engine::phases::Phases;
use crate::engine::query::Query;
use crate::error::Result;

/// The most (hypothesis, slot, band) terms in one submission: tens of milliseconds on a slow GPU, far from the two
/// seconds at which Windows resets a driver.
const MAX_TERMS: usize = 1 << 29;

/// Tiles that one thread copies to the device's memory at a time.
const COPY_TILES: usize = 64;

/// A device that holds a model's Gaussians.
#[derive(Clone, Debug)]
pub struct Gpu {
    pub context: Context,
    packing: Packing,
    pub gaussians: Arc<Lease>,
    pipeline: wgpu::ComputePipeline,
    /// The bytes that one tile can need in each input: its frame's number, its frame, and its planes.
    tile_bytes: [usize; 3],
    /// Larger batches are split.
    pub max_tiles: usize,
}

impl Gpu {
    pub fn new(adapter: &Adapter, likelihood: &Likelihood) -> Result<Self> {
        let context = adapter.context()?;
        let gaussians = Arc::new(context.table(cast_slice(&likelihood.table))?);
        let pipeline = context.pipeline(&shader::score(likelihood), "score");
        context.check()?;
        let packing = Packing::new(likelihood);
        let tile_bytes = [4, likelihood.chunks() * size_of::<FrameChunk>(), packing.planes() * size_of::<Plane>()];
        let max_tiles = (MAX_TERMS / (TILE * likelihood.slots * likelihood.bands.max(32)))
            .min(context.max_bytes() / (tile_bytes.iter().sum::<usize>() + 8))
            .min(context.max_groups());
        Ok(Self { context, packing, gaussians, pipeline, tile_bytes, max_tiles })
    }

    /// The same shader, with other Gaussians of the same sizes.
    pub fn with_gaussians(&self, likelihood: &Likelihood) -> Result<Self> {
        Ok(Self { gaussians: Arc::new(self.context.table(cast_slice(&likelihood.table))?), ..self.clone() })
    }
}

/// Some tiles of one query.
#[derive(Debug)]
struct Span {
    query: usize,
    tiles: Range<usize>,
}

/// The buffers of one dispatch, reused from frame to frame.
#[derive(Debug)]
struct Part {
    capacity: usize,
    planes_staging: Lease,
    inputs: [Lease; 3],
    scores: Lease,
    readback: Lease,
    receipt: Receipt,
    bindings: wgpu::BindGroup,
}

/// One batch in flight.
#[derive(Debug)]
pub struct GpuScorer<'a> {
    gpu: &'a Gpu,
    parts: Vec<Part>,
    running: Vec<(Vec<Span>, wgpu::SubmissionIndex)>,
}

impl<'a> GpuScorer<'a> {
    pub fn new(gpu: &'a Gpu) -> Self {
        Self { gpu, parts: Vec::new(), running: Vec::new() }
    }

    pub fn submit(&mut self, batch: &[&mut Query], mut phases: Option<&mut Phases>) -> Result<()> {
        for (index, spans) in
            split(batch.iter().map(|query| query.scores.len()), self.gpu.max_tiles).into_iter().enumerate()
        {
            let tiles = spans.iter().map(|span| span.tiles.len()).sum();
            if self.parts.get(index).is_none_or(|part| part.capacity < tiles) {
                self.parts.truncate(index);
                self.parts.push(Part::new(self.gpu, tiles)?);
            }
            let (part, context) = (&mut self.parts[index], &self.gpu.context);
            let mut seconds = 0.0;
            let mut encoder = Phases::time(&mut seconds, || part.upload(self.gpu, batch, &spans, tiles))?;
            if let Some(phases) = &mut phases {
                Phases::time(&mut seconds, || context.complete(&mut encoder))?;
                phases.upload += seconds;
            }
            context.compute(
                &mut encoder,
                &mut part.receipt,
                phases.as_mut().map(|phases| &mut phases.kernel),
                |pass| {
                    context.dispatch(pass, &self.gpu.pipeline, &part.bindings, [tiles, 1]);
                },
            )?;
            part.receipt.read_back(&mut encoder, &part.scores, &part.readback, tiles * size_of::<Plane>());
            encoder.map_buffer_on_submit(&part.planes_staging, wgpu::MapMode::Write, .., drop);
            self.running.push((spans, context.submit(encoder)?));
        }
        Ok(())
    }

    pub fn collect(&mut self, batch: &mut [&mut Query]) -> Result<()> {
        let context = &self.gpu.context;
        for (part, (spans, submission)) in self.parts.iter().zip(self.running.drain(..)) {
            context.wait(submission)?;
            let view = part.readback.get_mapped_range(..).map_err(|cause| context.failure(cause))?;
            let tiles: usize = spans.iter().map(|span| span.tiles.len()).sum();
            let mut bytes = part.receipt.check(context, &view, tiles * size_of::<Plane>())?;
            let mut copies = Vec::with_capacity(spans.len());
            for (span, query) in spans.iter().zip(&mut batch[spans[0].query..]) {
                let scores: &mut [u8] = bytemuck::cast_slice_mut(&mut query.scores[span.tiles.clone()]);
                let (from, rest) = bytes.split_at(scores.len());
                let piece = COPY_TILES * size_of::<Plane>();
                copies.extend(scores.chunks_mut(piece).zip(from.chunks(piece)));
                bytes = rest;
            }
            copies.into_par_iter().for_each(|(to, from)| to.copy_from_slice(from));
            drop(view);
            part.readback.unmap();
        }
        Ok(())
    }
}

/// Cuts queries of the given numbers of tiles into dispatches. Each dispatch covers consecutive queries.
fn split(queries: impl Iterator<Item = usize>, max_tiles: usize) -> Vec<Vec<Span>> {
    let mut parts: Vec<Vec<Span>> = Vec::new();
    let mut room = 0;
    for (query, tiles) in queries.enumerate() {
        let mut done = 0;
        if let (0, Some(part)) = (tiles, parts.last_mut()) {
            part.push(Span { query, tiles: 0..0 });
        }
        while done < tiles {
            if room == 0 {
                parts.push(Vec::new());
                room = max_tiles;
            }
            let taken = room.min(tiles - done);
            parts.last_mut().expect("one was pushed").push(Span { query, tiles: done..done + taken });
            (done, room) = (done + taken, room - taken);
        }
    }
    parts
}

impl Part {
    fn new(gpu: &Gpu, capacity: usize) -> Result<Self> {
        let context = &gpu.context;
        let inputs = gpu.tile_bytes.map(|bytes| context.buffer(capacity * bytes, Usage::STORAGE | Usage::COPY_DST));
        let scores = context.buffer(capacity * size_of::<Plane>(), Usage::STORAGE | Usage::COPY_SRC);
        let readback = context.buffer(capacity * size_of::<Plane>() + RECEIPT_BYTES, Usage::MAP_READ | Usage::COPY_DST);
        let planes_staging = context.buffer(capacity * gpu.tile_bytes[2], Usage::MAP_WRITE | Usage::COPY_SRC);
        let buffers = [(0, &**gpu.gaussians), (1, &inputs[1]), (2, &inputs[0]), (3, &inputs[2]), (4, &scores)];
        let bindings = context.bind(&gpu.pipeline, &buffers);
        context.check()?;
        Ok(Self { capacity, planes_staging, inputs, scores, readback, receipt: Receipt::new(context), bindings })
    }

    /// Packs hypotheses into the staging buffer, on all threads, and returns the command that copies them on.
    fn upload(&self, gpu: &Gpu, batch: &[&mut Query], spans: &[Span], tiles: usize) -> Result<wgpu::CommandEncoder> {
        let context = &gpu.context;
        let mut view = self.planes_staging.get_mapped_range_mut(..).map_err(|cause| context.failure(cause))?;
        let mut free = view.slice(..);
        let (mut frame_of_tile, mut frames, mut copies) = (Vec::with_capacity(tiles), Vec::new(), Vec::new());
        for (frame, span) in spans.iter().filter(|span| !span.tiles.is_empty()).enumerate() {
            let query = &batch[span.query];
            let slots = query.hypotheses.slots();
            frame_of_tile.extend(span.tiles.clone().map(|_| frame as u32));
            frames.extend_from_slice(&query.frame.chunks);
            for planes in
                query.hypotheses.planes[span.tiles.start * slots..span.tiles.end * slots].chunks(COPY_TILES * slots)
            {
                let (words, rest) = free.split_at(planes.len() / slots * gpu.tile_bytes[2]);
                copies.push((words.into_chunks::<{ size_of::<Plane>() }>().0, planes));
                free = rest;
            }
        }
        copies.into_par_iter().for_each(|(to, from)| gpu.packing.pack(from, to));
        drop(view);
        self.planes_staging.unmap();
        context.write(&self.inputs[0], 0, cast_slice(&frame_of_tile));
        context.write(&self.inputs[1], 0, cast_slice(&frames));

        context.traffic().bytes_up += tiles * gpu.tile_bytes[2];
        let mut encoder = context.encoder();
        encoder.copy_buffer_to_buffer(&self.planes_staging, 0, &self.inputs[2], 0, (tiles * gpu.tile_bytes[2]) as u64);
        Ok(encoder)
    }
}
