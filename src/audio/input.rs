//! A recording in a file or in memory, read the same way.

use std::borrow::Cow;
use std::path::Path;

use super::{Reader, Resampler, sanitise};
use crate::clock::Clock;
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub enum Input<'a> {
    File(Cow<'a, Path>),
    /// Mono, with their rate.
    Samples(Cow<'a, [f32]>, u32),
}

/// An open [`Input`].
pub struct Blocks<'a> {
    pub sample_rate: u32,
    file: Option<Reader>,
    samples: &'a [f32],
    taken: usize,
    block: Vec<f32>,
}

impl Input<'_> {
    pub fn open(&self, channel: Option<usize>) -> Result<Blocks<'_>> {
        let (sample_rate, file, samples) = match self {
            Self::File(path) => Reader::open(path, channel).map(|file| (file.sample_rate(), Some(file), &[][..]))?,
            Self::Samples(samples, sample_rate) => (*sample_rate, None, &samples[..]),
        };
        Ok(Blocks { sample_rate, file, samples, taken: 0, block: Vec::new() })
    }

    /// All of it, at some rate.
    pub fn load(&self, sample_rate: u32) -> Result<Vec<f32>> {
        let mut blocks = self.open(None)?;
        let (mut resampler, mut all) = (Resampler::new(blocks.sample_rate, sample_rate)?, Vec::new());
        while let Some(samples) = blocks.read()? {
            resampler.push(samples, &mut all);
        }
        resampler.finish(&mut all);
        Ok(all)
    }

    /// An error about its content, which names it if it is a file.
    pub fn error(&self, problem: impl ToString) -> Error {
        if let Self::File(path) = self { Error::content(path, problem) } else { Error::Invalid(problem.to_string()) }
    }
}

impl Blocks<'_> {
    /// The next samples, or `None` at the end.
    pub fn read(&mut self) -> Result<Option<&[f32]>> {
        if let Some(file) = &mut self.file {
            return file.read();
        }
        self.block.clear();
        self.block.extend(self.samples[self.taken..].iter().take(1 << 16).copied().map(sanitise));
        self.taken += self.block.len();
        Ok(Some(&self.block[..]).filter(|block| !block.is_empty()))
    }

    /// The seconds read so far.
    pub fn position(&self) -> f64 {
        self.file.as_ref().map_or(self.taken as f64 / f64::from(self.sample_rate), Reader::position)
    }

    pub fn start_time(&self) -> Option<Clock> {
        self.file.as_ref()?.start_time()
    }
}
