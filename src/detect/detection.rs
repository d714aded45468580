//! What is kept of a recording, as its pieces are judged.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::clock::Clock;
use crate::events::Event;
use crate::grid::Grid;

/// Decibels from one level of a spectrogram to the next. Level 240 is full scale.
pub const SPECTROGRAM_STEP_DB: f32 = 0.6;

/// What to keep besides events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Detail {
    /// Nothing.
    #[default]
    Events,
    /// For each frame, each class's probability times 255.
    Probabilities,
    /// For each column, each band's highest level.
    Spectrogram {
        /// The frames in a column.
        frames_per_column: usize,
    },
}

impl Detail {
    /// Whether results with this detail are enough for a use that needs `wanted`.
    pub fn serves(self, wanted: Self) -> bool {
        wanted == Self::Events || std::mem::discriminant(&self) == std::mem::discriminant(&wanted)
    }
}

/// What was heard in one recording.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Detection {
    /// The recording's length in seconds.
    pub duration: f64,
    /// When it started, if it says.
    pub start_time: Option<Clock>,
    /// The channel that was listened to, from 0, if not the mean of all.
    pub channel: Option<usize>,
    /// Its events, in order of onset.
    pub events: Vec<Event>,
    /// The rows of the [`Detail`] that was asked for.
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    pub detail: Vec<u8>,
}

fn to_base64<S: Serializer>(bytes: &[u8], out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(&BASE64_STANDARD.encode(bytes))
}

fn from_base64<'a, D: Deserializer<'a>>(from: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD.decode(String::deserialize(from)?).map_err(serde::de::Error::custom)
}

/// Band powers as a spectrogram's levels. A float's bits are its logarithm to within 0.3 dB, and cost nothing.
pub(crate) fn levels(power: &Grid) -> Grid<u8> {
    power
        .map(|power| ((power.to_bits() as f32 / (1 << 23) as f32 - 127.0) * 3.0103 / SPECTROGRAM_STEP_DB + 240.0) as u8)
}

/// A recording's detail so far.
pub(crate) struct Details {
    kind: Detail,
    frames: usize,
    bytes: Vec<u8>,
}

impl Details {
    pub fn new(kind: Detail) -> Self {
        Self { kind, frames: 0, bytes: Vec::new() }
    }

    /// Keeps whichever is wanted of some frames' probabilities and their picture. Where several frames make a column,
    /// it keeps the highest level of each band.
    pub fn push_piece(&mut self, chances: &Grid, picture: Option<&Grid<u8>>) {
        match self.kind {
            Detail::Events => {}
            Detail::Probabilities => {
                self.bytes.extend(chances.cells().iter().map(|chance| (255.0 * chance + 0.5) as u8))
            }
            Detail::Spectrogram { frames_per_column } => {
                for frame in picture.into_iter().flat_map(Grid::rows) {
                    let start = self.frames / frames_per_column.max(1) * frame.len();
                    self.bytes.resize(start + frame.len(), 0);
                    self.bytes[start..]
                        .iter_mut()
                        .zip(frame)
                        .for_each(|(highest, &level)| *highest = level.max(*highest));
                    self.frames += 1;
                }
            }
        }
    }

    /// With the events of at least some confidence, in order, and with their clock times.
    pub fn into_detection(
        self,
        mut events: Vec<Event>,
        duration: f64,
        start_time: Option<Clock>,
        channel: Option<usize>,
        min_confidence: f32,
    ) -> Detection {
        events.retain(|event| event.confidence >= Some(min_confidence));
        events.sort_by(|a, b| a.onset.total_cmp(&b.onset));
        events.iter_mut().for_each(|event| event.clock_time = start_time.map(|start| start.after(event.onset)));
        Detection { duration, start_time, channel, events, detail: self.bytes }
    }
}
