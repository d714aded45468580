//! Reading a recording a piece at a time.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::decoder::{Decoder, checked};
use super::downmix::Downmix;
use super::packets::Container;
use super::wav::{self, Raw};
use super::{Resampler, container, downmix};
use crate::clock::Clock;
use crate::error::{Error, Result};

/// An open recording, which gives samples with full scale at 1.
pub struct Reader {
    path: PathBuf,
    decoder: Decoder,
    /// The rate at which the file plays, and that at which it was sampled. They differ if it is time-expanded.
    stored_rate: u32,
    sample_rate: u32,
    channel: Option<usize>,
    /// Those at its start, and 0 before any is read.
    channels: usize,
    planes: Vec<Vec<f32>>,
    /// For a part at another rate than the first: that rate, and a resampler for each channel.
    resamplers: Option<(u32, Vec<Resampler>)>,
    mixer: Option<Downmix>,
    mixed: Vec<f32>,
    delivered: u64,
    expected: Option<f64>,
    start_time: Option<Clock>,
    retimed: bool,
    notes: Vec<String>,
}

impl Reader {
    /// Opens a file in any format that can be read, whatever its name. It gives all channels, unless `channel` picks
    /// one, counting from 0.
    pub fn open(path: &Path, channel: Option<usize>) -> Result<Self> {
        Self::open_expanded(path, channel, None)
    }

    /// The same, for a file that plays `time_expansion` times slower than it was recorded, unless its metadata gives
    /// a factor of its own.
    pub fn open_expanded(path: &Path, channel: Option<usize>, time_expansion: Option<u32>) -> Result<Self> {
        container::open(path).and_then(|file| Self::new(path, file, channel, time_expansion)).map_err(failure(path))
    }

    /// Reads WAV from a pipe or, with `raw`, headerless audio.
    pub fn from_pipe(
        pipe: impl Read + Send + Sync + 'static,
        raw: Option<Raw>,
        channel: Option<usize>,
    ) -> Result<Self> {
        let name = Path::new("the live feed");
        let feed = match raw {
            Some(raw) => wav::from_raw(pipe, raw),
            None => wav::from_pipe(pipe),
        };
        feed.and_then(|feed| Self::new(name, feed, channel, None)).map_err(failure(name))
    }

    fn new(path: &Path, container: Container, channel: Option<usize>, time_expansion: Option<u32>) -> io::Result<Self> {
        let Container { items, seconds, metadata, retimed, mut notes } = container;
        let decoder = Decoder::new(items)?;
        let (stored_rate, given) = (decoder.sample_rate(), time_expansion.unwrap_or(1));
        let sample_rate = checked(metadata.sample_rate(stored_rate).unwrap_or(stored_rate.saturating_mul(given)))?;
        let expansion = f64::from(sample_rate) / f64::from(stored_rate);
        if sample_rate != stored_rate {
            notes.push(format!(
                "it is time-expanded {expansion:.0} times, and was read in real time, at {sample_rate} Hz"
            ));
        }
        Ok(Self {
            path: path.to_owned(),
            decoder,
            stored_rate,
            sample_rate,
            channel,
            channels: 0,
            planes: Vec::new(),
            resamplers: None,
            mixer: None,
            mixed: Vec::new(),
            delivered: 0,
            expected: seconds.map(|seconds| seconds / expansion),
            start_time: metadata.start_time(&path.file_name().unwrap_or_default().to_string_lossy()),
            retimed: retimed || sample_rate != stored_rate,
            notes,
        })
    }

    /// Samples per second of real time.
    pub fn sample_rate(&self) -> u32 {
        self.sample_rate
    }

    /// The number of channels in the recording, once some audio has been read.
    pub fn channels(&self) -> usize {
        self.channels
    }

    /// When the recording started, by its metadata or its name.
    pub fn start_time(&self) -> Option<Clock> {
        self.start_time
    }

    /// The length in seconds that the header suggests, if it does.
    pub fn expected_seconds(&self) -> Option<f64> {
        self.expected
    }

    /// The seconds of audio read so far.
    pub fn position(&self) -> f64 {
        self.delivered as f64 / f64::from(self.sample_rate)
    }

    /// Whether its times differ from those at which other programs play the file: it is time-expanded or triggered.
    pub fn is_retimed(&self) -> bool {
        self.retimed
    }

    /// A sentence for each thing that has been skipped or guessed so far.
    pub fn notes(&self) -> Vec<String> {
        let expansion = f64::from(self.sample_rate) / f64::from(self.stored_rate);
        self.notes.iter().cloned().chain(self.decoder.notes(expansion)).collect()
    }

    /// The next samples as one waveform, or `None` at the end. Several channels are mixed as by
    /// [`downmix`](fn@super::downmix). A recording that ends without any sample is an error.
    pub fn read(&mut self) -> Result<Option<&[f32]>> {
        self.mixed.clear();
        while self.mixed.is_empty() {
            if !self.decode()? {
                self.mixer.take().into_iter().for_each(|mixer| mixer.finish(&mut self.mixed));
                break;
            } else if let [only] = &mut self.planes[..] {
                std::mem::swap(only, &mut self.mixed);
            } else {
                let mixer = self.mixer.get_or_insert_with(|| Downmix::new(self.channels, self.sample_rate));
                mixer.push(&self.planes, &mut self.mixed);
            }
        }
        self.delivered += self.mixed.len() as u64;
        Ok(Some(&self.mixed[..]).filter(|samples| !samples.is_empty()))
    }

    /// The next samples of each channel, or `None` at the end. Use either this or [`read`](Self::read), not both.
    pub fn read_channels(&mut self) -> Result<Option<&[Vec<f32>]>> {
        if !self.decode()? {
            return Ok(None);
        }
        self.delivered += self.planes[0].len() as u64;
        Ok(Some(&self.planes))
    }

    /// Jumps ahead to a second or so before some time, where the format allows that. Otherwise it stays where it is.
    pub(crate) fn skip_toward(&mut self, seconds: f64) {
        let target = seconds.min(self.expected.unwrap_or(0.0)) - 1.0;
        let is_ahead = |time: f64| time > self.position() && time <= seconds;
        let near = (is_ahead(target) && !self.retimed).then(|| container::open_near(&self.path, target)).flatten();
        if let Some((Ok(decoder), start)) =
            near.filter(|near| is_ahead(near.1)).map(|(items, start)| (Decoder::new(items), start))
        {
            (self.notes, self.decoder, self.mixer) = (self.notes(), decoder, None);
            self.delivered = (start * f64::from(self.sample_rate)).round() as u64;
        }
    }

    /// Decodes the rest, and returns the recording's length in seconds.
    pub fn skip_to_end(&mut self) -> Result<f64> {
        while if self.mixer.is_some() { self.read()?.is_some() } else { self.read_channels()?.is_some() } {}
        Ok(self.position())
    }

    /// All the samples that are left, as one waveform.
    pub fn read_all(&mut self) -> Result<Vec<f32>> {
        let mut all = Vec::new();
        while let Some(samples) = self.read()? {
            all.extend_from_slice(samples);
        }
        Ok(all)
    }

    /// Fills `planes` with the wanted channels, and returns false at the end of the file.
    fn decode(&mut self) -> Result<bool> {
        let more = self.decoder.read(&mut self.planes).map_err(failure(&self.path))?;
        if self.channels == 0 {
            self.channels = self.planes.len();
        }
        if !more {
            self.planes = vec![Vec::new(); self.channels];
        }
        self.conform(more)?;
        if let Some(channel) = self.channel {
            if channel >= self.channels {
                return Err(Error::content(
                    &self.path,
                    format!("it has no channel {}, only {}", channel + 1, self.channels),
                ));
            }
            self.planes.swap(0, channel);
            self.planes.truncate(1);
        }
        Ok(more || !self.planes[0].is_empty())
    }

    /// Brings a later part of a joined file to the channels and the sample rate of the first.
    fn conform(&mut self, more: bool) -> Result<()> {
        let rate = if more { self.decoder.sample_rate() } else { self.stored_rate };
        if (rate, self.planes.len()) != (self.stored_rate, self.channels) {
            let note = "its parts differ in sample rate or channels, and were all converted to those of the first";
            self.notes.extend(self.notes.iter().all(|known| known != note).then(|| note.into()));
        }
        if self.planes.len() != self.channels {
            self.planes = vec![downmix(&self.planes, rate).into_owned(); self.channels];
        }
        if rate == self.stored_rate && self.resamplers.is_none() {
            return Ok(());
        }
        let mut out = vec![Vec::new(); self.channels];
        if let Some((_, ended)) = self.resamplers.take_if(|(from, _)| *from != rate) {
            ended.into_iter().zip(&mut out).for_each(|(mut resampler, out)| resampler.finish(out));
        }
        let mut resamplers = match self.resamplers.take() {
            Some((_, resamplers)) => resamplers,
            None => (0..self.channels).map(|_| Resampler::new(rate, self.stored_rate)).collect::<Result<_>>()?,
        };
        for ((resampler, plane), out) in resamplers.iter_mut().zip(&self.planes).zip(&mut out) {
            resampler.push(plane, out);
        }
        (self.planes, self.resamplers) = (out, (rate != self.stored_rate).then_some((rate, resamplers)));
        Ok(())
    }
}

/// Tells a fault in the file from one of the system.
fn failure(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| {
        if cause.kind() == io::ErrorKind::InvalidData { Error::content(path, cause) } else { Error::io(path)(cause) }
    }
}
