//! A recording in a file or in memory, read the same way.

use std::borrow::Cow;
use std::path::Path;
use std::sync::OnceLock;

use super::{RATES, downmix};
use super::{Reader, Resampler, sanitise};
use crate::clock::Clock;
use crate::error::{Error, Result, same_size, within};

/// A recording, in a file or in memory.
#[derive(Clone, Debug)]
pub enum Input<'a> {
    /// A file of audio.
    #[non_exhaustive]
    File {
        /// Where it is.
        path: Cow<'a, Path>,
        /// The factor, if its metadata gives none.
        time_expansion: Option<u32>,
        /// The reader's, once the file has been read to its end.
        notes: OnceLock<Vec<String>>,
    },
    /// Mono, with their rate.
    Samples(Cow<'a, [f32]>, u32),
    /// Equally many samples of each channel, with their rate.
    Channels(Vec<&'a [f32]>, u32),
}

/// Samples in memory are given so many at a time.
const BLOCK: usize = 1 << 16;

/// An open [`Input`].
pub struct Blocks<'a> {
    pub sample_rate: u32,
    file: Option<(Reader, &'a OnceLock<Vec<String>>)>,
    channels: Vec<&'a [f32]>,
    /// Those as one waveform, once that has been asked for.
    mixed: Option<Cow<'a, [f32]>>,
    taken: usize,
    block: Vec<f32>,
}

/// What is known of a recording once it has been read.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub duration: f64,
    pub start_time: Option<Clock>,
    pub retimed: bool,
    pub notes: Vec<String>,
}

impl<'a> Input<'a> {
    /// A file, which plays this many times slower than life unless its metadata says otherwise.
    pub fn file(path: impl Into<Cow<'a, Path>>, time_expansion: Option<u32>) -> Self {
        Self::File { path: path.into(), time_expansion, notes: OnceLock::new() }
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        if let Self::File { path, .. } = self { Some(path) } else { None }
    }

    /// The same input, where a file plays this many times slower than life unless its metadata says otherwise.
    pub(crate) fn expanded(&self, factor: Option<u32>) -> Input<'_> {
        match self {
            Self::File { path, .. } => Input::file(&**path, factor),
            Self::Samples(samples, sample_rate) => Input::Samples(Cow::Borrowed(samples), *sample_rate),
            Self::Channels(channels, sample_rate) => Input::Channels(channels.clone(), *sample_rate),
        }
    }

    pub(crate) fn open(&self, channel: Option<usize>) -> Result<Blocks<'_>> {
        let (sample_rate, file, channels) = match self {
            Self::File { path, time_expansion, notes } => {
                let reader = Reader::open_expanded(path, channel, *time_expansion)?;
                (reader.sample_rate(), Some((reader, notes)), Vec::new())
            }
            Self::Samples(samples, sample_rate) => (*sample_rate, None, vec![&samples[..]]),
            Self::Channels(all, sample_rate) => {
                within("a sample rate", *sample_rate, *RATES.start(), *RATES.end())?;
                within("the number of channels", all.len(), 1, u16::MAX.into())?;
                within("the channel, counting from 0,", channel.unwrap_or(0), 0, all.len() - 1)?;
                all.iter().try_for_each(|own| same_size("samples in each channel", own.len(), all[0].len()))?;
                (*sample_rate, None, channel.map_or_else(|| all.clone(), |channel| vec![all[channel]]))
            }
        };
        Ok(Blocks { sample_rate, file, channels, mixed: None, taken: 0, block: Vec::new() })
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
    pub(crate) fn error(&self, problem: impl ToString) -> Error {
        self.path()
            .map_or_else(|| Error::Invalid(problem.to_string()), |path| Error::content(path, problem.to_string()))
    }
}

impl Blocks<'_> {
    /// The next samples as one waveform, or `None` at the end.
    pub fn read(&mut self) -> Result<Option<&[f32]>> {
        self.block.clear();
        if let Some((reader, notes)) = &mut self.file {
            match reader.read()? {
                Some(samples) => self.block.extend_from_slice(samples),
                None => _ = notes.set(reader.notes()),
            }
        } else {
            let mix = || match self.channels[..] {
                [only] => Cow::Borrowed(only),
                _ => Cow::Owned(downmix(&self.channels, self.sample_rate).into_owned()),
            };
            self.block
                .extend(self.mixed.get_or_insert_with(mix)[self.taken..].iter().take(BLOCK).copied().map(sanitise));
            self.taken += self.block.len();
        }
        Ok(Some(&self.block[..]).filter(|block| !block.is_empty()))
    }

    /// Appends the next samples of each channel, and returns false at the end. Use this or `read`, not both.
    pub fn append(&mut self, channels: &mut Vec<Vec<f32>>) -> Result<bool> {
        let Some((reader, notes)) = &mut self.file else {
            let next = self.taken..self.channels[0].len().min(self.taken + BLOCK);
            channels.resize(self.channels.len(), Vec::new());
            for (channel, own) in channels.iter_mut().zip(&self.channels) {
                channel.extend(own[next.clone()].iter().copied().map(sanitise));
            }
            self.taken = next.end;
            return Ok(!next.is_empty());
        };
        let Some(planes) = reader.read_channels()? else {
            _ = notes.set(reader.notes());
            return Ok(false);
        };
        channels.resize(planes.len(), Vec::new());
        channels.iter_mut().zip(planes).for_each(|(channel, more)| channel.extend_from_slice(more));
        Ok(true)
    }

    /// Jumps ahead to a little before some time, if it is a file whose format allows that.
    pub fn skip_toward(&mut self, seconds: f64) {
        self.file.iter_mut().for_each(|(reader, _)| reader.skip_toward(seconds));
    }

    /// Its length, if that is known before it is read.
    pub fn expected_seconds(&self) -> Option<f64> {
        let whole = self.channels.first().map_or(0, |samples| samples.len()) as f64 / f64::from(self.sample_rate);
        self.file.as_ref().map_or(Some(whole), |(reader, _)| reader.expected_seconds())
    }

    /// The seconds read so far.
    pub fn position(&self) -> f64 {
        self.file.as_ref().map_or(self.taken as f64 / f64::from(self.sample_rate), |(reader, _)| reader.position())
    }

    pub fn summary(&self) -> Summary {
        let duration = self.position();
        self.file.as_ref().map_or(Summary { duration, ..Summary::default() }, |(reader, _)| Summary {
            duration,
            start_time: reader.start_time(),
            retimed: reader.is_retimed(),
            notes: reader.notes(),
        })
    }
}
