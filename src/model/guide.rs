//! The guide network's shape, and what its inputs and outputs mean.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, all_within, same_size, within};
use crate::features::level::Level;
use crate::matrix::Matrix;

/// Everything about the guide but its weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GuideSettings {
    pub input: GuideInput,
    /// The hidden layers. A linear one follows, with a column for each of `outputs`.
    pub layers: Vec<Hidden>,
    pub outputs: Vec<Output>,
    /// For each of its sources, a hypothesis's log-weight gains this many times their log-odds, held within `limit`.
    pub weight: f32,
    pub limit: f32,
    /// The guide is surer of new recordings than it should be. Its log-odds are scaled by this to give a probability.
    pub slope: f32,
    /// The share of the expected number of sources that is the guide's own count, rather than the sum over classes.
    pub count_share: f32,
    /// Among other sounds the classes are far rarer than training can make them. There, their log-odds fall by this.
    #[serde(default)]
    pub wariness: f32,
}

/// The network sees `(ln(power + log_offset) - centre) / scale`, where powers are relative to an even share of the
/// level. It also sees `contrast` times how far that is from its mean over `context` frames to each side.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GuideInput {
    pub level: Level,
    pub log_offset: f32,
    pub centre: f32,
    pub scale: f32,
    pub contrast: f32,
    pub context: usize,
    /// With this, it also sees how far the first is above the lowest within so many frames before and after.
    pub floor: Option<[usize; 2]>,
    /// What it sees of a band that the recording lacks. No observed band is this low.
    pub missing: f32,
}

impl GuideInput {
    pub fn channels(&self) -> usize {
        2 + usize::from(self.floor.is_some())
    }

    pub(super) fn check(&self) -> Result<()> {
        let &Self { level, log_offset, centre, scale, contrast, context, floor, missing } = self;
        level.check()?;
        all_within("the reach of a network's floor", floor.into_iter().flatten(), 1, 1024)?;
        all_within("a scale in a network's input", [log_offset, scale], 1e-9, 100.0)?;
        all_within("an input of a network", [centre, contrast, missing, context as f32], -1e3, 1e3)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Hidden {
    /// 3x3 over frames and bands, rectified, and then the maximum over `pool` frames and bands.
    Convolution { channels: usize, pool: [usize; 2] },
    /// Rectified, over all bands of a frame.
    Dense { channels: usize },
    /// Three taps over time, rectified, and added to the input.
    Residual { dilation: usize },
    /// A minimal gated recurrent unit, added to the input. Half of its channels run backwards.
    Recurrent { gate_bias: f32 },
}

/// What an output gives the log-odds of.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Output {
    Class(String),
    /// That there is sound outside the classes, be it only hiss.
    Unknown,
    /// That this many classes sound, or more.
    AtLeast(usize),
    /// That a sound outside the classes stands out from the background.
    Salient,
    /// Nothing that is read.
    Unused,
}

/// What a layer does with its weighted sums.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    /// Keeps the largest in each pool, or 0 if that is larger.
    Rectified,
    /// Adds the positive ones to its input.
    Residual,
    /// Takes them as the gates and values of a running mean over time, and adds that to its input.
    Recurrent {
        gate_bias: f32,
    },
    Linear,
}

/// One layer. Its values are ordered by frame, band and channel.
#[derive(Clone, Copy, Debug)]
pub struct Layer {
    /// The bands and channels of its input, and the channels of its sums.
    pub bands: usize,
    pub inputs: usize,
    pub outputs: usize,
    /// Taps over frames and over bands: 1 or 3.
    pub taps: [usize; 2],
    /// Frames between taps.
    pub dilation: usize,
    /// Frames and bands in a pool.
    pub pool: [usize; 2],
    pub activation: Activation,
}

impl Activation {
    pub fn rectifies(self) -> bool {
        matches!(self, Self::Rectified | Self::Residual)
    }
}

impl Layer {
    const POINTWISE: Self = Self {
        bands: 1,
        inputs: 1,
        outputs: 1,
        taps: [1, 1],
        dilation: 1,
        pool: [1, 1],
        activation: Activation::Linear,
    };

    /// Rows in its weights: one for each tap and input channel, and a last one for the bias.
    pub fn fan_in(&self) -> usize {
        self.taps[0] * self.taps[1] * self.inputs + 1
    }

    /// Values in one frame of its output.
    pub fn frame_out(&self) -> usize {
        self.bands.div_ceil(self.pool[1]) * self.outputs
    }
}

impl GuideSettings {
    /// The layers from `bands` band powers to the outputs.
    pub fn plan(&self, bands: usize) -> Vec<Layer> {
        plan(&self.layers, [bands, self.input.channels()], self.outputs.len())
    }

    pub fn columns(&self, wanted: impl IntoIterator<Item = Output>) -> Result<Vec<usize>> {
        let column = |wanted: Output| {
            let found = self.outputs.iter().position(|output| *output == wanted);
            found.ok_or_else(|| Error::Invalid(format!("the guide has no output for {wanted:?}")))
        };
        wanted.into_iter().map(column).collect()
    }

    pub(super) fn check(&self, bands: usize, weights: &[Matrix]) -> Result<()> {
        self.input.check()?;
        all_within("a scale in the guide", [self.limit, self.slope], 1e-9, 100.0)?;
        all_within("a weight in the fusion", [self.weight, self.count_share, self.wariness], 0.0, 100.0)?;
        check_layers(&self.layers)?;
        check_weights(&self.plan(bands), weights)
    }
}

/// Hidden layers over some bands and channels, and then a linear one.
pub(super) fn plan(hidden: &[Hidden], [mut bands, mut inputs]: [usize; 2], outputs: usize) -> Vec<Layer> {
    let mut layers = Vec::new();
    let dense = |inputs, outputs, activation| Layer { inputs, outputs, activation, ..Layer::POINTWISE };
    for &hidden in hidden {
        let width = bands * inputs;
        let layer = match hidden {
            Hidden::Convolution { channels, pool } => {
                Layer { bands, taps: [3, 3], pool, ..dense(inputs, channels, Activation::Rectified) }
            }
            Hidden::Dense { channels } => dense(width, channels, Activation::Rectified),
            Hidden::Residual { dilation } => {
                Layer { taps: [3, 1], dilation, ..dense(width, width, Activation::Residual) }
            }
            Hidden::Recurrent { gate_bias } => dense(width, 2 * width, Activation::Recurrent { gate_bias }),
        };
        bands = layer.bands.div_ceil(layer.pool[1]);
        inputs = if matches!(hidden, Hidden::Recurrent { .. }) { width } else { layer.outputs };
        layers.push(layer);
    }
    layers.push(dense(bands * inputs, outputs, Activation::Linear));
    layers
}

pub(super) fn check_layers(layers: &[Hidden]) -> Result<()> {
    for hidden in layers {
        match *hidden {
            Hidden::Convolution { channels, pool } => {
                within("a size in a network", channels, 1, 512).and(all_within("a pool in a network", pool, 1, 8))
            }
            Hidden::Dense { channels: size } | Hidden::Residual { dilation: size } => {
                within("a size in a network", size, 1, 512)
            }
            Hidden::Recurrent { gate_bias } => within("a gate's bias", gate_bias, -10.0, 10.0),
        }?;
    }
    within("the layers in a network", layers.len(), 0, 20)
}

pub(super) fn check_weights(layers: &[Layer], weights: &[Matrix]) -> Result<()> {
    same_size("layers in a network", weights.len(), layers.len())?;
    for (layer, weights) in layers.iter().zip(weights) {
        same_size("inputs to a layer of a network", weights.nrows(), layer.fan_in())?;
        same_size("outputs of a layer of a network", weights.ncols(), layer.outputs)?;
        all_within("a weight of a network", weights.iter().copied(), -1e3, 1e3)?;
    }
    Ok(())
}
