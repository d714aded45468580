//! Cutting a recording into overlapping pieces, each of which is filtered as a stream of its own.
//!
//! The cuts fall at fixed frames, so neither batching nor threads can change a result. A piece answers only for its
//! core. The margins let the filter warm up before it and the smoothing look past it.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use super::Features;
use crate::audio::Blocks;
use crate::error::Result;

/// Frames from one cut to the next: 49 s at the usual hop.
pub const CORE: usize = 1536;

/// The usual frames of overlap on each side of a core.
pub const MARGIN: usize = 64;

#[derive(Clone, Debug)]
pub struct Cut {
    /// Its position in the recording, from 0.
    pub number: usize,
    /// The frame of the recording at which it starts.
    pub first: usize,
    /// The samples of each channel. There is at least one.
    pub channels: Vec<Vec<f32>>,
    /// The frames, within the piece, that it answers for. The last piece answers up to its end.
    pub core: Range<usize>,
}

/// The memory of cuts that are done with. Fresh pages cost more than decoding plain samples into them does.
#[derive(Clone, Debug, Default)]
pub struct Spare(Arc<Mutex<Vec<Vec<f32>>>>);

impl Spare {
    pub fn keep(&self, buffers: Vec<Vec<f32>>) {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.extend(buffers);
        kept.truncate(4 * rayon::current_num_threads());
    }

    fn take(&self) -> Vec<f32> {
        let mut buffer = self.0.lock().unwrap_or_else(PoisonError::into_inner).pop().unwrap_or_default();
        buffer.clear();
        buffer
    }
}

#[derive(Debug)]
pub struct Cutter {
    features: Features,
    sample_rate: u32,
    core: usize,
    margin: usize,
    /// The number of the next piece. `waiting` starts where that piece does.
    number: usize,
    waiting: Vec<Vec<f32>>,
    spare: Spare,
}

impl Cutter {
    /// Cuts a recording at `sample_rate` every `core` frames, with `margin` more on each side.
    pub fn new(features: Features, sample_rate: u32, core: usize, margin: usize) -> Self {
        Self { features, sample_rate, core, margin, number: 0, waiting: vec![Vec::new()], spare: Spare::default() }
    }

    /// The same, with memory from earlier cuts.
    pub fn reusing(self, spare: &Spare) -> Self {
        Self { waiting: vec![spare.take()], spare: spare.clone(), ..self }
    }

    /// Reads on to the next piece, and says whether it is the last.
    pub fn read(&mut self, blocks: &mut Blocks) -> Result<(Cut, bool)> {
        let (number, first, end) = (self.number, self.first_frame(self.number), (self.number + 1) * self.core);
        let (stop, next) =
            (end + self.margin + self.features.frame.div_ceil(self.features.hop), self.first_frame(number + 1));
        let cut = |channels: Vec<Vec<f32>>, core_end: usize| Cut {
            number,
            first,
            channels,
            core: end - self.core - first..core_end,
        };
        let [length, kept, following] = [first..stop, first..next, next..stop + self.core / 2]
            .map(|frames| self.sample(frames.end) - self.sample(frames.start));
        if !fill(&mut self.waiting, length, blocks)? {
            return Ok((cut(std::mem::take(&mut self.waiting), usize::MAX), true));
        }
        // It is split off at once, while only the overlap has to be copied.
        let take = |waiting: &mut Vec<f32>| {
            let mut rest = self.spare.take();
            rest.reserve(waiting.len());
            rest.extend_from_slice(&waiting[kept..]);
            waiting.truncate(length);
            std::mem::replace(waiting, rest)
        };
        let mut channels: Vec<Vec<f32>> = self.waiting.iter_mut().map(take).collect();
        // What is too short to judge levels from is no piece of its own.
        if !fill(&mut self.waiting, following, blocks)? {
            channels.iter_mut().zip(&self.waiting).for_each(|(own, rest)| own.extend(&rest[length - kept..]));
            return Ok((cut(channels, usize::MAX), true));
        }
        self.number += 1;
        Ok((cut(channels, end - first), false))
    }

    fn first_frame(&self, number: usize) -> usize {
        (number * self.core).saturating_sub(self.margin)
    }

    fn sample(&self, frame: usize) -> usize {
        self.features.sample_at(frame, self.sample_rate)
    }
}

/// Reads until there are so many samples, and says whether there are.
fn fill(channels: &mut Vec<Vec<f32>>, length: usize, blocks: &mut Blocks) -> Result<bool> {
    while channels[0].len() < length {
        if !blocks.append(channels)? {
            return Ok(false);
        }
    }
    Ok(true)
}
