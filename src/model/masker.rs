//! The shape of the network that shares each cell among the sources.

use serde::{Deserialize, Serialize};

use super::guide::{GuideInput, Hidden, Layer, check_layers, check_weights, plan};
use crate::error::{Result, within};
use crate::matrix::Matrix;

/// Everything about the mask network but its weights.
///
/// A first part sees all bands and some seconds, and adds a few channels to each cell's input. A second sees the cells
/// nearby. Each source then weighs a cell's input and the second part's channels, and those that sound share the cell
/// by a softmax.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MaskerSettings {
    pub input: GuideInput,
    /// The first part's hidden layers, and the channels that it adds.
    pub context: Vec<Hidden>,
    pub added: usize,
    /// The channels of each of the second part's convolutions.
    pub cells: Vec<usize>,
}

impl MaskerSettings {
    /// The layers of the two parts, and the one whose outputs are the classes and then the rest.
    pub fn plan(&self, bands: usize, classes: usize) -> [Vec<Layer>; 3] {
        let (channels, width) = (self.input.channels(), self.input.channels() + self.added);
        let convolutions: Vec<Hidden> =
            self.cells.iter().map(|&channels| Hidden::Convolution { channels, pool: [1, 1] }).collect();
        let mut cells = plan(&convolutions, [bands, width], 1);
        cells.pop();
        let head = plan(&[], [1, width + self.cells.last().unwrap_or(&0)], classes + 1);
        [plan(&self.context, [bands, channels], bands * self.added), cells, head]
    }

    pub(super) fn check(&self, bands: usize, classes: usize, weights: &[Matrix]) -> Result<()> {
        self.input.check()?;
        check_layers(&self.context)?;
        within("the layers over cells", self.cells.len(), 1, 8)?;
        self.cells
            .iter()
            .chain([&self.added])
            .try_for_each(|&size| within("a size in the mask network", size, 1, 128))?;
        check_weights(&self.plan(bands, classes).concat(), weights)
    }
}
