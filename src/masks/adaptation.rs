//! Bringing a class's Gaussians to the full number of bands, and then to the individual that is heard.

use ndarray::{Array1, ArrayView1, Axis};

use crate::matrix::Matrix;
use crate::model::{MAX_POWER, MIN_POWER, Mixture, Settings};

/// One individual has this share of its class's variance.
const OWN_SPREAD: f32 = 0.5;

/// The frames' worth of belief that a source has its class's colour, and that a component has its source's.
const COLOUR_PRIOR: f32 = 10.0;
const COMPONENT_PRIOR: f32 = 20.0;

/// A mixture over groups of bands as one over the bands themselves, with variances that suit the log domain.
pub fn refined(mixture: &Mixture, settings: &Settings) -> Mixture {
    let (group, last, shape) =
        (settings.band_group, mixture.means.ncols() - 1, (mixture.components(), settings.features.bands));
    let mean = |(component, band): (usize, usize)| {
        let at = ((band as f32 + 0.5) / group as f32 - 0.5).clamp(0.0, last as f32);
        let [low, high] =
            [at as usize, last.min(at as usize + 1)].map(|at| mixture.means[[component, at]].max(MIN_POWER));
        low * (high / low).powf(at.fract()) / group as f32
    };
    let means = Matrix::from_shape_fn(shape, mean);
    let variance = |(component, band): (usize, usize)| {
        let own = [component, band / group];
        let spread = mixture.variances[own] / mixture.means[own].max(MIN_POWER).powi(2);
        OWN_SPREAD * spread.min(10.0) * means[[component, band]].powi(2)
    };
    Mixture { variances: Matrix::from_shape_fn(shape, variance), means, ..mixture.clone() }
}

/// For each component and band: how far a source was from its mean, in natural logarithms, and the weight of that.
pub struct Misses {
    sums: Matrix,
    weights: Matrix,
}

impl Misses {
    pub fn new(mixture: &Mixture) -> Self {
        Self { sums: Matrix::zeros(mixture.means.dim()), weights: Matrix::zeros(mixture.means.dim()) }
    }

    /// Adds a frame, in which the source had each component with some chance and each band with some share.
    pub fn add(&mut self, chances: &[f32], misses: ArrayView1<f32>, shares: ArrayView1<f32>) {
        let (weighed, bands) = (&misses * &shares, ndarray::s![..shares.len()]);
        for (component, &chance) in chances.iter().enumerate().filter(|(_, chance)| **chance > 0.02) {
            self.sums.row_mut(component).slice_mut(bands).scaled_add(chance, &weighed);
            self.weights.row_mut(component).slice_mut(bands).scaled_add(chance, &shares);
        }
    }

    /// Moves all components by the source's own colour, and each one further as far as its frames show.
    pub fn apply(self, mixture: &mut Mixture) {
        let colour: Array1<f32> = self.sums.sum_axis(Axis(0)) / (self.weights.sum_axis(Axis(0)) + COLOUR_PRIOR);
        let gains = ((self.sums + &colour * COMPONENT_PRIOR) / (self.weights + COMPONENT_PRIOR)).exp();
        let means = (&mixture.means * &gains).mapv(|mean| mean.clamp(MIN_POWER, MAX_POWER));
        mixture.variances *= &(&means / &mixture.means).pow2();
        mixture.means = means;
    }
}
