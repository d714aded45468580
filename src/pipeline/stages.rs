//! What a recogniser gives the pipeline: its stages, and nothing else.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::detection::Mark;
use crate::engine::Backend;
use crate::error::Result;
use crate::events::Event;
use crate::features::Features;
use crate::matrix::Matrix;

/// The stages of a recogniser. Pieces of recordings go through `features` one by one and through `infer` in batches,
/// and a recording's decoder gets their results in order.
pub trait Stages: Send + Sync {
    /// What is kept of a piece.
    type Features: Send + Sync;
    /// The last stage.
    type Decoder: Decoder;

    /// How recordings are cut up.
    fn plan(&self) -> Plan;
    /// What results hold.
    fn legend(&self) -> Legend;
    /// Keeps whatever later stages need of a piece, its samples included.
    fn features(&self, piece: Piece) -> Result<Self::Features>;
    /// Gives a result for each piece.
    fn infer(&self, batch: &[&Self::Features]) -> Result<Vec<Inferred<<Self::Decoder as Decoder>::Input>>>;
    /// One for a new recording.
    fn decoder(&self) -> Self::Decoder;
    /// Text that changes with the model, and with any setting of its own that can change a result.
    fn fingerprint(&self) -> String;
    /// The backend that it now runs on, and why the CPU took over from the GPU if it has.
    fn backend(&self) -> (Backend, Option<&str>);
}

/// The last stage, which follows one recording across its pieces, so that no cut splits or doubles an event.
pub trait Decoder: Send {
    type Input: Send;

    fn push(&mut self, input: &Self::Input);
    /// The events that have ended since the last call, in the order that they did.
    fn take_closed(&mut self) -> Vec<Event>;
    /// Those that have not, as far as they have come.
    fn under_way(&self) -> Vec<Event> {
        Vec::new()
    }
    /// The events not yet taken of a recording that lasted `duration` seconds.
    fn finish(&mut self, _duration: f64) -> Vec<Event> {
        self.take_closed()
    }
}

/// How recordings are cut up for some stages.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub features: Features,
    /// Frames from one cut to the next, and of overlap on each side.
    pub core: usize,
    pub margin: usize,
    /// The frames of a live feed's past that a piece of it holds.
    pub history: usize,
    /// Whether pieces come with their samples.
    pub samples: bool,
    /// The pieces that it takes to keep the backend busy.
    pub batch_size: usize,
}

/// A stretch of a recording.
#[derive(Clone, Debug)]
pub struct Piece {
    /// Its position among the recording's pieces, and the frame of the recording at which it starts.
    pub number: usize,
    pub first: usize,
    /// At the features' rate, if the plan asks for them. Several channels are mixed so that nothing cancels.
    pub samples: Vec<f32>,
    /// The mean over the channels.
    pub power: Matrix,
    /// The bands that the recording has. The rest are missing data.
    pub bands: usize,
    /// The frames that it answers for.
    pub core: Range<usize>,
}

/// The answer for a piece's core.
pub struct Inferred<T> {
    /// The decoder's input.
    pub scores: T,
    /// For each frame, what the legend says.
    pub probabilities: Matrix,
    /// For each cell, if a spectrogram is wanted and the recogniser marks it.
    pub marks: Option<Matrix<Mark>>,
}

/// What kind of events there are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Sounds,
    /// Their probabilities are of each band's being a source's, rather than of each class.
    Words,
    /// These also have frequencies and a period.
    Alarms,
    /// Candidates from a search, with their lowest and highest frequencies.
    Calls,
}

/// What writing results needs to know of a recogniser.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Legend {
    pub features: Features,
    /// Each class's name, and the lowest and highest hertz of most of its power.
    pub classes: Vec<(String, [f32; 2])>,
    pub kind: Kind,
    /// Whether events have their sources' own levels.
    #[serde(default)]
    pub levels: bool,
}

impl Legend {
    /// For classes that could be at any frequency.
    pub fn new(kind: Kind, features: Features, labels: impl IntoIterator<Item = String>) -> Self {
        let classes = labels.into_iter().map(|label| (label, [features.low_hz, features.high_hz])).collect();
        Self { features, classes, kind, levels: false }
    }

    /// For events that come from no model. It serves the tsv, csv, jsonl and audacity formats.
    pub fn none() -> Self {
        Self::new(Kind::Sounds, Features::PAPER, [])
    }

    /// What each of a frame's probabilities is of.
    pub fn columns(&self) -> Vec<String> {
        let band = |position: usize| format!("{:.0} Hz", self.features.frequency(position as f32));
        match self.kind {
            Kind::Words => (1..=self.features.bands).map(band).collect(),
            _ => self.classes.iter().map(|(name, _)| name.clone()).collect(),
        }
    }
}
