//! The guide: a small convolutional network that gives each source's log-odds in each frame.
//!
//! It runs on the overlapping pieces of a recording, so its memory does not grow with the recording's length.

mod layer;
pub(crate) mod learn;
mod matrix;
mod memory;

use layer::Scratch;

use crate::grid::Grid;
use crate::model::{Activation, GUIDE_INPUTS, Layer};

/// Added to each band's power, relative to an even share of the reference, before its logarithm: -40 dB.
const VEIL: f32 = 1e-4;

/// The level of a band that the recording lacks. No observed band is this low.
const MISSING: f32 = -3.0;

/// Each level is also given relative to its mean over this many frames to each side.
const CONTEXT: usize = 15;

/// Layers and their weights.
#[derive(Clone, Copy, Debug)]
pub struct Network<'a> {
    /// The layers, in order.
    pub layers: &'a [Layer],
    /// A matrix for each.
    pub weights: &'a [Grid],
}

impl Network<'_> {
    /// Each source's log-odds in each frame. `power` is relative to the recording's reference level, and may lack
    /// the top bands.
    pub fn log_odds(&self, power: &Grid) -> Grid {
        let (mut values, mut next, mut scratch) = (self.input(power), Vec::new(), Scratch::default());
        for (layer, weights) in self.layers.iter().zip(self.weights) {
            layer::forward(layer, weights, &values, &mut next, None, &mut scratch);
            if layer.activation == Activation::Memory {
                memory::forward(layer.inputs, &mut std::mem::take(&mut next), &mut next);
            }
            add_residual(layer, &values, &mut next);
            std::mem::swap(&mut values, &mut next);
        }
        let (sources, stride) = (self.sources(), self.stride());
        Grid::from_fn(power.len(), sources, |frame, source| values[frame / stride * sources + source])
    }

    fn sources(&self) -> usize {
        self.layers[self.layers.len() - 1].outputs
    }

    /// Frames of input for each of output.
    fn stride(&self) -> usize {
        self.layers.iter().map(|layer| layer.pool[0]).product()
    }

    fn input(&self, power: &Grid) -> Vec<f32> {
        let bands = self.layers[0].bands * self.layers[0].inputs / GUIDE_INPUTS;
        let levels = power.map(|power| ((power * bands as f32 + VEIL).ln() + 2.0) / 3.0);
        let means = levels.blurred(CONTEXT);
        let mut input = [MISSING, 0.0].repeat(power.len() * bands);
        for ((frame, levels), means) in
            input.chunks_exact_mut(bands * GUIDE_INPUTS).zip(levels.rows()).zip(means.rows())
        {
            for ((cell, level), mean) in frame.as_chunks_mut().0.iter_mut().zip(levels).zip(means) {
                *cell = [*level, 2.0 * (level - mean)];
            }
        }
        input
    }
}

fn add_residual(layer: &Layer, from: &[f32], to: &mut [f32]) {
    if matches!(layer.activation, Activation::Residual | Activation::Memory) {
        to.iter_mut().zip(from).for_each(|(to, from)| *to += from);
    }
}
