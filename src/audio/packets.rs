//! What a container gives the decoder, and how symphonia's demuxers give it.

use std::io;

use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::errors::Error as Fault;
use symphonia::core::formats::{FormatReader, Track, TrackType};
use symphonia::core::packet::Packet;

use super::metadata::Metadata;

/// A demuxer that fails this many times running will not find its place again.
const MAX_FAULTS: usize = 10_000;

/// Coded audio with one set of parameters. A chained file has several.
#[derive(Clone)]
pub struct Stream {
    pub parameters: AudioCodecParameters,
    /// Absent where the container has no timestamps of its own.
    pub timing: Option<Timing>,
}

/// How to read a stream's timestamps. All are in seconds.
#[derive(Clone, Copy)]
pub struct Timing {
    /// Their unit.
    pub tick: f64,
    /// The timestamp of the first sample that was recorded. The encoder's priming comes before it.
    pub start: f64,
    /// How far they stray in an undamaged file.
    pub jitter: f64,
    /// A longer jump is a broken timestamp, and not lost audio.
    pub max_gap: f64,
}

pub enum Item {
    /// The packets that follow need a new decoder.
    Stream(Stream),
    Packet(Packet),
    /// Data was passed over.
    Damage,
    /// The file ends before its audio does.
    CutShort,
}

/// The first item is a stream.
pub type Items = Box<dyn Iterator<Item = io::Result<Item>> + Send + Sync>;

/// An open file or feed.
pub struct Container {
    pub items: Items,
    /// Its length, if it suggests one.
    pub seconds: Option<f64>,
    pub metadata: Metadata,
    /// Whether time was put back that the file leaves out.
    pub retimed: bool,
    /// What had to be guessed to open it.
    pub notes: Vec<String>,
}

impl Container {
    pub fn new(items: Items, seconds: Option<f64>) -> Self {
        Self { items, seconds, metadata: Metadata::default(), retimed: false, notes: Vec::new() }
    }
}

/// The packets of a container's audio track.
pub struct Demuxer<F> {
    /// Absent once it has ended.
    format: Option<Box<dyn FormatReader>>,
    /// Absent where a stream starts.
    track: Option<u32>,
    timing: F,
    faults: usize,
}

impl<F: Fn(&Track) -> Option<Timing>> Demuxer<F> {
    pub fn new(format: Box<dyn FormatReader>, timing: F) -> Self {
        Self { format: Some(format), track: None, timing, faults: 0 }
    }
}

impl<F: Fn(&Track) -> Option<Timing>> Iterator for Demuxer<F> {
    type Item = io::Result<Item>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut format = self.format.take()?;
        let item = loop {
            let Some(id) = self.track else {
                let Some((track, parameters)) = audio_track(format.as_ref()) else { return Some(Ok(Item::CutShort)) };
                self.track = Some(track.id);
                break Item::Stream(Stream { parameters: parameters.clone(), timing: (self.timing)(track) });
            };
            match format.next_packet() {
                Ok(Some(packet)) if packet.track_id == id => {
                    self.faults = 0;
                    break Item::Packet(packet);
                }
                Ok(Some(_)) => {}
                Ok(None) => return None,
                Err(Fault::ResetRequired) => self.track = None,
                Err(Fault::IoError(cause)) if cause.raw_os_error().is_some() => return Some(Err(cause)),
                Err(Fault::IoError(_)) => return Some(Ok(Item::CutShort)),
                Err(_) if self.faults == MAX_FAULTS => return Some(Ok(Item::CutShort)),
                Err(_) => {
                    self.faults += 1;
                    break Item::Damage;
                }
            }
        };
        self.format = Some(format);
        Some(Ok(item))
    }
}

pub fn audio_track(format: &dyn FormatReader) -> Option<(&Track, &AudioCodecParameters)> {
    let track = format.default_track(TrackType::Audio)?;
    Some((track, track.codec_params.as_ref()?.audio()?))
}

/// The seconds in one unit of a track's timestamps.
pub fn tick(track: &Track) -> Option<f64> {
    track.time_base.map(|base| f64::from(base.numer.get()) / f64::from(base.denom.get()))
}
