//! What a model records of the pretrained encoder that it builds on. It never holds that one's weights.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::audio::RATES;
use crate::error::{Result, all_within, same_size, within};
use crate::matrix::Matrix;

/// The most values in one of an encoder's outputs.
pub const MAX_WIDTH: usize = 1 << 16;

/// Which encoder, and how it is fed and read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EncoderSettings {
    /// In a model's file, this is relative to that file's folder.
    pub path: PathBuf,
    pub bytes: u64,
    pub crc32: u32,
    pub sample_rate: u32,
    /// The samples in a window, which loses its mean and is scaled to this peak.
    pub window: usize,
    pub peak: f32,
    pub outputs: Vec<EncoderOutput>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EncoderOutput {
    pub name: String,
    pub width: usize,
    pub values: Values,
}

/// What an output holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Values {
    Embedding,
    /// The scores of the encoder's own classes.
    Probabilities,
    Logits,
    /// Logits of which only the differences count.
    Softmax,
}

/// How an encoder's opinion of a window changes the guide's log-odds in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Evidence {
    pub encoder: EncoderSettings,
    /// So many windows cover each moment.
    pub overlap: usize,
    /// A window in which every class's log-odds stay below this is not run, and this stands for the head's answer.
    pub gate: f32,
    /// The head's log-odds are held within these.
    pub limits: [f32; 2],
    /// The guide's gain `weight` times the head's, and `bias`, and lose `shrink` times their own peak in the window.
    pub weight: f32,
    pub bias: f32,
    pub shrink: f32,
    pub veto: Veto,
}

/// What every class loses where the head is sure of none.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Veto {
    /// The head's best log-odds are taken over so many windows on each side.
    pub reach: usize,
    /// They should reach the first of these, plus the second times the guide's chance of an unknown sound.
    pub doubt: [f32; 2],
    /// Any shortfall is multiplied by this.
    pub weight: f32,
}

impl EncoderSettings {
    /// The values in all outputs.
    pub fn width(&self) -> usize {
        self.outputs.iter().map(|output| output.width).sum()
    }

    pub fn seconds(&self) -> f64 {
        self.window as f64 / f64::from(self.sample_rate)
    }

    pub fn check_input(&self) -> Result<()> {
        within("the encoder's sample rate", self.sample_rate, *RATES.start(), *RATES.end())?;
        within("the samples in the encoder's window", self.window, 64, 1 << 22)?;
        within("the encoder's window in seconds", self.seconds(), 0.01, 30.0)?;
        within("the peak of the encoder's input", self.peak, 1e-3, 32_768.0)
    }
}

impl Evidence {
    /// The `head` has a row for each of the encoder's values and a last one for the bias, and a column for each class.
    pub(super) fn check(&self, classes: usize, head: &[Matrix]) -> Result<()> {
        self.encoder.check_input()?;
        within("the outputs of the encoder", self.encoder.outputs.len(), 1, 2)?;
        all_within(
            "the values in an output of the encoder",
            self.encoder.outputs.iter().map(|output| output.width),
            1,
            MAX_WIDTH,
        )?;
        within("the overlap of the encoder's windows", self.overlap, 1, 8)?;
        within("the reach of the encoder's veto", self.veto.reach, 0, 64)?;
        let Self { gate, limits: [low, high], weight, bias, shrink, veto, .. } = *self;
        let sizes =
            [gate.abs(), -low, high, weight, bias.abs(), shrink, veto.doubt[0].abs(), veto.doubt[1], veto.weight];
        all_within("a setting of the encoder's evidence", sizes, 0.0, 100.0)?;
        same_size("heads on the encoder", head.len(), 1)?;
        same_size("inputs to the encoder's head", head[0].nrows(), self.encoder.width() + 1)?;
        same_size("outputs of the encoder's head", head[0].ncols(), classes)?;
        all_within("a weight of the encoder's head", head[0].iter().copied(), -1e4, 1e4)
    }
}
