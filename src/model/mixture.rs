//! One class's Gaussians.

use serde::{Deserialize, Serialize};

use crate::error::{Result, all_within, same_size, within};
use crate::matrix::{Matrix, Rows, from_cells};

/// The most classes that a model can have.
pub const MAX_CLASSES: usize = 1024;
/// The most components that a class can have.
pub const MAX_COMPONENTS: usize = 128;
/// Lower powers count as this. Its square is still far above f32's subnormal numbers, which GPUs flush to zero.
pub const MIN_POWER: f32 = 1e-12;
/// Higher powers count as this, so that no squared miss over the least variance can overflow.
pub const MAX_POWER: f32 = 1e5;
/// The largest variance, relative to its mean's square, in the log domain.
pub const MAX_SPREAD: f32 = 1000.0;

/// How an observed power `x` is scored against a predicted mean `m` and variance `v`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Density {
    /// The normal density `N(x; m, v)`.
    Linear,
    /// Student's t with 4 degrees of freedom on `ln x - ln m`, with squared scale `v / m^2 + 0.02`.
    Log,
}

/// A mixture of diagonal Gaussians over band powers, whose components follow each other as a Markov chain.
#[derive(Clone, Debug, PartialEq)]
pub struct Mixture {
    /// The chance of each component for a source that has just started.
    pub(crate) weights: Vec<f32>,
    /// Mean power: a row for each component, a column for each band.
    pub(crate) means: Matrix,
    /// The variance of that power.
    pub(crate) variances: Matrix,
    /// Row `i` holds the chances of the next frame's component, after component `i`.
    pub(crate) transitions: Matrix,
}

impl Mixture {
    /// Takes a row of means and of variances for each component. One stays with probability `keep`, and is otherwise drawn afresh from `weights`.
    pub fn new(weights: Vec<f32>, means: Matrix, variances: Matrix, keep: f32) -> Self {
        let transitions = Matrix::from_shape_fn((weights.len(), weights.len().max(1)), |(from, to)| {
            (1.0 - keep) * weights[to] + if from == to { keep } else { 0.0 }
        });
        let [means, variances] = [means, variances].map(|matrix| matrix.as_standard_layout().into_owned());
        Self { weights, means, variances, transitions }
    }

    /// One Gaussian.
    ///
    /// # Panics
    /// If there are no bands.
    pub fn single(mean: &[f32], variance: &[f32]) -> Self {
        let row = |cells: &[f32]| from_cells(cells.len(), cells.to_vec());
        Self::new(vec![1.0], row(mean), row(variance), 0.0)
    }

    /// The number of components.
    pub fn components(&self) -> usize {
        self.weights.len()
    }

    /// Refuses sizes that disagree, and numbers that the engine cannot score safely.
    pub(crate) fn check(&self, density: Density) -> Result<()> {
        let components = self.components();
        within("the number of components", components, 1, MAX_COMPONENTS)?;
        same_size("rows of means", self.means.nrows(), components)?;
        same_size("rows of variances", self.variances.nrows(), components)?;
        same_size("bands of variances", self.variances.ncols(), self.means.ncols())?;
        same_size("rows of transitions", self.transitions.nrows(), components)?;
        same_size("columns of transitions", self.transitions.ncols(), components)?;
        for chances in self.transitions.row_slices().chain([&self.weights[..]]) {
            all_within("a component's chance", chances.iter().copied(), 0.0, 1.001)?;
            within("the sum of the components' chances", chances.iter().sum(), 0.999, 1.001)?;
        }
        for (&mean, &variance) in self.means.cells().iter().zip(self.variances.cells()) {
            within("a mean power", mean, 0.0, MAX_POWER)?;
            let most = match density {
                Density::Linear => MAX_POWER * MAX_POWER,
                Density::Log => MAX_SPREAD * mean * mean,
            };
            within("a variance", variance, 0.0, most)?;
        }
        Ok(())
    }
}
