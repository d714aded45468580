//! The guide network's shape and weights.

use serde::{Deserialize, Serialize};

use crate::error::{Result, same_size, within};
use crate::grid::Grid;

/// The values that the network sees for each frame and band.
pub const GUIDE_INPUTS: usize = 2;

/// After each source's log-odds, it gives those of at least 1, 2 and so on up to this many classes sounding.
/// Its last output is the log-odds that there is nothing but hiss.
pub const GUIDE_COUNTS: usize = 4;

/// The network's sizes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GuideSettings {
    /// For each 3x3 convolution over frames and bands: its channels, and the frames and bands that it then pools.
    pub convolutions: Vec<[usize; 3]>,
    /// Channels in the layers that follow, which run over time alone.
    pub width: usize,
    /// The residual layers among those: the spacing of three taps or, for 0, a gated memory.
    pub dilations: Vec<usize>,
}

/// What a layer does with its weighted sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    /// Keeps the largest in each pool, or 0 if that is larger.
    Rectified,
    /// Adds the positive ones to its input.
    Residual,
    /// Takes them as the gates and values of a running mean over time, and adds that to its input.
    Memory,
    /// Leaves them as they are.
    Linear,
}

/// One layer. Its values are ordered by frame, band and channel.
#[derive(Clone, Copy, Debug)]
pub struct Layer {
    /// Bands in its input.
    pub bands: usize,
    /// Channels in its input.
    pub inputs: usize,
    /// Channels in its output.
    pub outputs: usize,
    /// Taps over frames and over bands: 1 or 3.
    pub taps: [usize; 2],
    /// Frames between taps.
    pub dilation: usize,
    /// Frames and bands in a pool.
    pub pool: [usize; 2],
    /// What becomes of the sums.
    pub activation: Activation,
}

impl Activation {
    /// Whether negative sums become 0.
    pub fn rectifies(self) -> bool {
        matches!(self, Self::Rectified | Self::Residual)
    }
}

impl Layer {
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
    /// The layers from `bands` band powers to the log-odds of `sources` sources.
    pub fn layers(&self, mut bands: usize, sources: usize) -> Vec<Layer> {
        let dense = |inputs: usize, outputs: usize, activation: Activation| Layer {
            bands: 1,
            inputs,
            outputs,
            taps: [1, 1],
            dilation: 1,
            pool: [1, 1],
            activation,
        };
        let (mut layers, mut channels) = (Vec::new(), GUIDE_INPUTS);
        for &[outputs, frames, pooled] in &self.convolutions {
            layers.push(Layer {
                bands,
                taps: [3, 3],
                pool: [frames, pooled],
                ..dense(channels, outputs, Activation::Rectified)
            });
            (bands, channels) = (bands.div_ceil(pooled), outputs);
        }
        layers.push(dense(bands * channels, self.width, Activation::Rectified));
        let residual = dense(self.width, self.width, Activation::Residual);
        layers.extend(self.dilations.iter().map(|&dilation| match dilation {
            0 => dense(self.width, 2 * self.width, Activation::Memory),
            _ => Layer { taps: [3, 1], dilation, ..residual },
        }));
        layers.push(dense(self.width, sources + GUIDE_COUNTS + 1, Activation::Linear));
        layers
    }

    pub(super) fn check(&self, bands: usize, sources: usize, weights: &[Grid]) -> Result<()> {
        within("the guide's convolutions", self.convolutions.len(), 0, 6)?;
        for &size in self.convolutions.iter().map(|[channels, ..]| channels).chain([&self.width]) {
            within("a size in the guide", size, 1, 512)?;
        }
        self.convolutions
            .iter()
            .flat_map(|sizes| &sizes[1..])
            .try_for_each(|&size| within("a pool in the guide", size, 1, 8))?;
        self.dilations.iter().try_for_each(|&dilation| within("a dilation in the guide", dilation, 0, 512))?;
        let layers = self.layers(bands, sources);
        same_size("layers in the guide", weights.len(), layers.len())?;
        for (layer, weights) in layers.iter().zip(weights) {
            same_size("inputs to a layer of the guide", weights.len(), layer.fan_in())?;
            same_size("outputs of a layer of the guide", weights.width(), layer.outputs)?;
            weights.cells().iter().try_for_each(|&weight| within("a weight of the guide", weight, -1e3, 1e3))?;
        }
        Ok(())
    }
}
