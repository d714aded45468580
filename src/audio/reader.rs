//! Decoding a recording a piece at a time.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use symphonia::core::codecs::audio::{AudioDecoder, AudioDecoderOptions};
use symphonia::core::errors::Error as Fault;
use symphonia::core::formats::probe::Hint;
use symphonia::core::formats::{FormatReader, TrackType};
use symphonia::core::io::{MediaSource, MediaSourceStream, ReadOnlySource};

use super::RATES;
use super::wav::{self, Raw, Wav};
use crate::clock::Clock;
use crate::error::{Error, Result};

/// Float files may exceed full scale, but a sample that is NaN or would make a power infinite counts as silence.
pub(crate) fn sanitise(sample: f32) -> f32 {
    if sample.abs() < 1e10 { sample } else { 0.0 }
}

/// An open recording, which gives mono samples with full scale at 1.
pub struct Reader {
    path: PathBuf,
    format: Box<dyn FormatReader>,
    decoder: Box<dyn AudioDecoder>,
    track: u32,
    sample_rate: u32,
    channel: Option<usize>,
    planes: Vec<Vec<f32>>,
    delivered: u64,
    expected: Option<f64>,
    start_time: Option<Clock>,
}

impl Reader {
    /// Opens a WAV, RF64, AIFF, FLAC, MP3 or Ogg Vorbis file, whatever its name. Channels are averaged, unless
    /// `channel` picks one, counting from 0.
    pub fn open(path: &Path, channel: Option<usize>) -> Result<Self> {
        let mut file = File::open(path).map_err(Error::io(path))?;
        let mut start = Vec::new();
        file.by_ref().take(4096).read_to_end(&mut start).and_then(|_| file.rewind()).map_err(Error::io(path))?;
        let reader = if start.is_empty() {
            Err(Error::content(path, "no audio: the file is empty"))
        } else if start.starts_with(b"RIFX") {
            Err(Error::content(path, "big-endian WAV (RIFX) cannot be read: convert it to ordinary WAV or FLAC"))
        } else if start.starts_with(b"OggS") && start.windows(8).any(|bytes| bytes == b"OpusHead") {
            Err(Error::content(path, "Ogg Opus cannot be read: convert it to WAV or FLAC"))
        } else if start.get(4..8) == Some(b"ftyp") {
            Err(Error::content(path, "MP4 and M4A cannot be read: convert it to WAV or FLAC"))
        } else if wav::is_wav(&start) {
            Self::from_wav(path, wav::from_file(file), channel)
        } else if start.iter().all(|&byte| byte == 0) {
            Err(Error::content(path, "no audio: the file starts with nothing but zero bytes"))
        } else {
            let refusal = "this is not audio in a format that can be read (WAV, AIFF, FLAC, MP3 or Ogg Vorbis)";
            Self::from_source(path, Box::new(file), refusal, channel)
        }?;
        let start_time = reader.start_time.or_else(|| Clock::from_name(&path.file_name()?.to_string_lossy()));
        Ok(Self { start_time, ..reader })
    }

    /// Reads WAV from a pipe or, with `raw`, headerless audio.
    pub fn from_pipe(
        pipe: impl Read + Send + Sync + 'static,
        raw: Option<Raw>,
        channel: Option<usize>,
    ) -> Result<Self> {
        let wav = match raw {
            Some(raw) => wav::from_raw(pipe, raw),
            None => wav::from_pipe(pipe),
        };
        Self::from_wav(Path::new("the live feed"), wav, channel)
    }

    fn from_wav(path: &Path, wav: io::Result<Wav>, channel: Option<usize>) -> Result<Self> {
        let Wav { stream, tag, seconds, start_time } = wav.map_err(Error::io(path))?;
        let codec = match tag {
            0x31 => "GSM".into(),
            0x50 | 0x55 => "MPEG".into(),
            _ => format!("format {tag:#06x}"),
        };
        let reader = Self::from_source(
            path,
            Box::new(ReadOnlySource::new(stream)),
            &format!("this WAV audio ({codec}) cannot be read"),
            channel,
        )?;
        Ok(Self { expected: seconds, start_time, ..reader })
    }

    /// `kind` is what to say if the decoder refuses it.
    fn from_source(path: &Path, source: Box<dyn MediaSource>, kind: &str, channel: Option<usize>) -> Result<Self> {
        let refuse = |problem: &str| Error::content(path, problem);
        let unreadable = |fault: Fault| match fault {
            Fault::IoError(cause) if cause.kind() != io::ErrorKind::UnexpectedEof => Error::io(path)(cause),
            Fault::DecodeError(detail) => refuse(&format!("{kind}: {detail}")),
            _ => refuse(kind),
        };
        let source = MediaSourceStream::new(source, Default::default());
        let format = symphonia::default::get_probe()
            .probe(&Hint::new(), source, Default::default(), Default::default())
            .map_err(unreadable)?;
        let track = format.default_track(TrackType::Audio).ok_or_else(|| refuse(kind))?;
        let parameters = track.codec_params.as_ref().and_then(|codec| codec.audio()).ok_or_else(|| refuse(kind))?;
        let sample_rate = parameters.sample_rate.unwrap_or(0);
        if !RATES.contains(&sample_rate) {
            return Err(refuse(&format!(
                "its sample rate, {sample_rate} Hz, is not from {} to {}",
                RATES.start(),
                RATES.end()
            )));
        }
        let expected = track.num_frames.map(|frames| frames as f64 / f64::from(sample_rate));
        let decoder = symphonia::default::get_codecs()
            .make_audio_decoder(parameters, &AudioDecoderOptions::default())
            .map_err(unreadable)?;
        Ok(Self {
            path: path.to_owned(),
            track: track.id,
            format,
            decoder,
            sample_rate,
            channel,
            planes: Vec::new(),
            delivered: 0,
            expected,
            start_time: None,
        })
    }

    /// Samples per second.
    pub fn sample_rate(&self) -> u32 {
        self.sample_rate
    }

    /// The number of channels, once some audio has been read.
    pub fn channels(&self) -> usize {
        self.planes.len()
    }

    /// When the recording started: by its GUANO metadata, else an AudioMoth's comment, else its name.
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

    /// The next samples, or `None` at the end. A recording that ends without any sample is an error.
    pub fn read(&mut self) -> Result<Option<&[f32]>> {
        if !self.decode()? {
            return if self.delivered == 0 {
                Err(Error::content(&self.path, "no audio: it holds no samples"))
            } else {
                Ok(None)
            };
        }
        let channels = self.planes.len();
        let planes = match self.channel {
            Some(channel) if channel >= channels => {
                return Err(Error::content(&self.path, format!("it has no channel {}, only {channels}", channel + 1)));
            }
            Some(channel) => &mut self.planes[channel..=channel],
            None => &mut self.planes[..],
        };
        let scale = 1.0 / planes.len() as f32;
        let (mono, others) = planes.split_first_mut().expect("a decoded packet has a channel");
        for other in others {
            mono.iter_mut().zip(other).for_each(|(sum, sample)| *sum += *sample);
        }
        for sample in mono.iter_mut() {
            *sample = sanitise(*sample * scale);
        }
        self.delivered += mono.len() as u64;
        Ok(Some(mono))
    }

    /// Decodes the rest, and returns the recording's length in seconds.
    pub fn skip_to_end(&mut self) -> Result<f64> {
        while self.read()?.is_some() {}
        Ok(self.position())
    }

    /// All the samples that are left.
    pub fn read_all(&mut self) -> Result<Vec<f32>> {
        let mut all = Vec::new();
        while let Some(samples) = self.read()? {
            all.extend_from_slice(samples);
        }
        Ok(all)
    }

    /// Decodes a packet into `planes`, and returns false at the end of the file.
    fn decode(&mut self) -> Result<bool> {
        loop {
            let packet = match self.format.next_packet() {
                Ok(Some(packet)) if packet.track_id == self.track => packet,
                Ok(Some(_)) => continue,
                Ok(None) => return Ok(false),
                Err(Fault::IoError(cause)) if cause.kind() == io::ErrorKind::UnexpectedEof => return Ok(false),
                Err(fault) => return Err(self.damaged(fault)),
            };
            match self.decoder.decode(&packet) {
                Ok(audio) if audio.spec().rate() != self.sample_rate => {
                    return Err(self.damaged("the sample rate changes"));
                }
                Ok(audio) if audio.is_empty() || audio.num_planes() == 0 => continue,
                Ok(audio) => audio.copy_to_vecs_planar(&mut self.planes),
                // Silence in place of a damaged packet keeps later times right.
                Err(Fault::DecodeError(_) | Fault::IoError(_)) if self.delivered > 0 => {
                    let lost = packet.dur.get().min(self.sample_rate.into()) as usize;
                    self.planes.iter_mut().for_each(|plane| *plane = vec![0.0; lost]);
                }
                Err(Fault::DecodeError(_)) => continue,
                Err(fault) => return Err(self.damaged(fault)),
            }
            return Ok(true);
        }
    }

    fn damaged(&self, fault: impl std::fmt::Display) -> Error {
        Error::content(&self.path, format!("cannot be decoded past {:.1} s: {fault}", self.position()))
    }
}
