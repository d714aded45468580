//! What is kept of a recording.

use serde::{Deserialize, Serialize};

use crate::clock::Clock;
use crate::events::Event;
use crate::matrix::Matrix;

/// Decibels from one level of a spectrogram to the next.
pub const SPECTROGRAM_STEP_DB: f32 = 0.6;

/// What to keep besides events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Detail {
    /// Nothing.
    #[default]
    Events,
    /// [`Detection::probabilities`].
    Probabilities,
    /// [`Detection::spectrogram`].
    Spectrogram {
        /// Each column holds the highest levels of this many frames.
        frames_per_column: usize,
    },
}

impl Detail {
    /// Whether results with this detail are enough for a use that needs `wanted`.
    pub(crate) fn serves(self, wanted: Self) -> bool {
        wanted == Self::Events || std::mem::discriminant(&self) == std::mem::discriminant(&wanted)
    }
}

/// What was found in one recording.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Detection {
    /// The recording's length in seconds.
    pub duration: f64,
    /// When it started, if it says.
    pub start_time: Option<Clock>,
    /// The channel that was listened to, from 0, if not all.
    pub channel: Option<usize>,
    /// The option of that name, with which it was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_expansion: Option<u32>,
    /// Whether its times differ from those at which other programs play the file: it is time-expanded or triggered.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retimed: bool,
    /// A sentence for each thing in the file that had to be skipped or guessed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// Its events, in order of onset.
    pub events: Vec<Event>,
    /// For each frame, 255 times each class's probability or, for words, each band's of being a source's.
    #[serde(skip)]
    pub probabilities: Option<Matrix<u8>>,
    /// Its picture.
    #[serde(skip)]
    pub spectrogram: Option<Spectrogram>,
}

/// A row for each column of the picture, with a cell for each band.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spectrogram {
    /// In steps of 0.6 dB, with full scale at 240.
    pub levels: Matrix<u8>,
    /// The fragments of words, or the tracks of alarms.
    pub marks: Option<Matrix<Mark>>,
}

/// What a cell belongs to: 0 for nothing, or 1 to 63 by its group, plus 64 or 128 if the first or second source has it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark(pub u8);

impl Mark {
    pub(crate) fn new(group: usize, source: Option<usize>) -> Self {
        Self(1 + (group % 63) as u8 + source.map_or(0, |source| 64 << source))
    }
}

/// Band powers as a spectrogram's levels. A float's bits are its logarithm to within 0.3 dB, and cost nothing.
pub fn levels(power: &Matrix) -> Matrix<u8> {
    power.mapv(|power| {
        ((power.to_bits() as f32 / (1 << 23) as f32 - 127.0) * 3.0103 / SPECTROGRAM_STEP_DB + 240.0) as u8
    })
}
