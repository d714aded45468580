//! Fitting a diagonal Gaussian mixture: k-means, and then expectation-maximisation.

use rand::prelude::*;

use crate::matrix::{Matrix, Rows};

const KMEANS_ROUNDS: usize = 5;
const MAX_EM_ROUNDS: usize = 30;

/// EM stops once a round gains less than this, in nats per frame.
const TOLERANCE: f64 = 0.005;

/// A class gets at most one component for this many frames.
const FRAMES_PER_COMPONENT: usize = 8;

/// A component that explains fewer frames than this has collapsed.
const LEAST_FRAMES: f64 = 2.0;

/// A mixture over the values that it was fitted to.
#[derive(Clone, Debug)]
pub struct Gaussians {
    pub weights: Vec<f64>,
    pub means: Matrix<f64>,
    pub variances: Matrix<f64>,
}

/// The share of each frame that each component explains, summed with the frames and their squares.
pub struct Moments {
    frames: Vec<f64>,
    sums: Matrix<f64>,
    squares: Matrix<f64>,
}

/// Fits up to `components` Gaussians to at least one frame. No variance falls below `least_variance` of its
/// dimension and mean.
pub fn fit(
    frames: &Matrix,
    components: usize,
    least_variance: impl Fn(usize, f64) -> f64,
    rng: &mut impl Rng,
) -> Gaussians {
    let (mut model, mut before) = (start(frames, components, &least_variance, rng), f64::MIN);
    for _ in 0..MAX_EM_ROUNDS {
        let (mut moments, (scores, shares)) = (Moments::new(&model), model.shares(frames));
        frames.row_slices().zip(shares.row_slices()).for_each(|(frame, shares)| moments.add_shares(frame, shares, 1.0));
        model = moments.gaussians(&least_variance);
        let mean = scores.iter().sum::<f64>() / frames.nrows() as f64;
        if (mean - std::mem::replace(&mut before, mean)).abs() < TOLERANCE {
            break;
        }
    }
    model
}

/// The k-means that EM starts from.
pub fn start(
    frames: &Matrix,
    components: usize,
    least_variance: impl Fn(usize, f64) -> f64,
    rng: &mut impl Rng,
) -> Gaussians {
    kmeans(frames, components.min(frames.nrows() / FRAMES_PER_COMPONENT).max(1), LEAST_FRAMES, least_variance, rng)
}

/// Each frame's cluster, among at most `count`, which must be no more than the frames.
pub fn cluster(frames: &Matrix, count: usize, rng: &mut impl Rng) -> Vec<usize> {
    let mut model = kmeans(frames, count, 1.0, |_, _| 0.0, rng);
    model.variances.fill(1e-4);
    model.assign(frames)
}

fn kmeans(
    frames: &Matrix,
    components: usize,
    least: f64,
    least_variance: impl Fn(usize, f64) -> f64,
    rng: &mut impl Rng,
) -> Gaussians {
    let picks = rand::seq::index::sample(rng, frames.nrows(), components);
    let mut model = Gaussians {
        weights: vec![1.0; components],
        means: Matrix::from_shape_fn((components, frames.ncols()), |(component, band)| {
            frames[[picks.index(component), band]].into()
        }),
        variances: Matrix::from_elem((components, frames.ncols()), 1.0),
    };
    for _ in 0..KMEANS_ROUNDS {
        let mut moments = Moments::new(&model);
        for frame in frames.row_slices() {
            let distance =
                |mean: &[f64]| mean.iter().zip(frame).map(|(mean, &x)| (f64::from(x) - mean).powi(2)).sum::<f64>();
            moments.add(best(model.means.row_slices().map(|mean| -distance(mean))), frame, 1.0);
        }
        model = moments.gaussians_of(least, &least_variance);
    }
    model
}

impl Gaussians {
    /// Each frame's log-density, less a constant, and each component's share of it.
    pub fn shares(&self, frames: &Matrix) -> (Vec<f64>, Matrix<f64>) {
        let (mut totals, mut shares) = (Vec::with_capacity(frames.nrows()), Matrix::default((0, self.weights.len())));
        self.score(frames, |scores| {
            let top = scores[best(scores.iter().copied())];
            scores.iter_mut().for_each(|score| *score = if *score > top - 12.0 { (*score - top).exp() } else { 0.0 });
            let sum: f64 = scores.iter().sum();
            scores.iter_mut().for_each(|score| *score /= sum);
            totals.push(top + sum.ln());
            shares.push_cells(scores);
        });
        (totals, shares)
    }

    /// The likeliest component of each frame.
    pub fn assign(&self, frames: &Matrix) -> Vec<usize> {
        let mut components = Vec::with_capacity(frames.nrows());
        self.score(frames, |scores| components.push(best(scores.iter().copied())));
        components
    }

    /// Visits each frame with the log of every component's weighted density.
    fn score(&self, frames: &Matrix, mut visit: impl FnMut(&mut [f64])) {
        let constant =
            |(weight, variances): (&f64, &[f64])| weight.ln() - 0.5 * variances.iter().map(|v| v.ln()).sum::<f64>();
        let constants: Vec<f64> = self.weights.iter().zip(self.variances.row_slices()).map(constant).collect();
        // With a row for each band, the inner loop runs across components and vectorises.
        let means = self.means.t().as_standard_layout().into_owned();
        let scales = self.variances.t().as_standard_layout().mapv(|variance| 0.5 / variance);
        let mut scores = constants.clone();
        for frame in frames.row_slices() {
            scores.copy_from_slice(&constants);
            for ((&x, means), scales) in frame.iter().zip(means.row_slices()).zip(scales.row_slices()) {
                for ((score, mean), scale) in scores.iter_mut().zip(means).zip(scales) {
                    *score -= (f64::from(x) - mean).powi(2) * scale;
                }
            }
            visit(&mut scores);
        }
    }
}

impl Moments {
    pub fn new(model: &Gaussians) -> Self {
        let zeros = model.means.mapv(|_| 0.0);
        Self { frames: vec![0.0; zeros.nrows()], sums: zeros.clone(), squares: zeros }
    }

    fn add(&mut self, component: usize, frame: &[f32], share: f64) {
        self.frames[component] += share;
        for ((sum, square), &x) in
            self.sums.row_slice_mut(component).iter_mut().zip(self.squares.row_slice_mut(component)).zip(frame)
        {
            *sum += share * f64::from(x);
            *square += share * f64::from(x).powi(2);
        }
    }

    /// Adds a frame that counts for `weight`, divided among the components.
    pub fn add_shares(&mut self, frame: &[f32], shares: &[f64], weight: f64) {
        for (component, share) in shares.iter().enumerate().filter(|(_, share)| **share > 0.0) {
            self.add(component, frame, weight * share);
        }
    }

    /// How many frames have been added.
    pub fn frames(&self) -> f64 {
        self.frames.iter().sum()
    }

    /// Collapsed components are dropped, but never the largest.
    pub fn gaussians(&self, least_variance: impl Fn(usize, f64) -> f64) -> Gaussians {
        self.gaussians_of(LEAST_FRAMES, least_variance)
    }

    fn gaussians_of(&self, least: f64, least_variance: impl Fn(usize, f64) -> f64) -> Gaussians {
        let least = least.min(self.frames[best(self.frames.iter().copied())]);
        let kept: Vec<usize> = (0..self.frames.len()).filter(|&component| self.frames[component] >= least).collect();
        let total: f64 = kept.iter().map(|&component| self.frames[component]).sum();
        let average = |sums: &Matrix<f64>, row: usize, band: usize| sums[[kept[row], band]] / self.frames[kept[row]];
        let means =
            Matrix::from_shape_fn((kept.len(), self.sums.ncols()), |(row, band)| average(&self.sums, row, band));
        let variances = Matrix::from_shape_fn((kept.len(), self.sums.ncols()), |(row, band)| {
            (average(&self.squares, row, band) - means[[row, band]].powi(2))
                .max(least_variance(band, means[[row, band]]))
        });
        Gaussians { weights: kept.iter().map(|&component| self.frames[component] / total).collect(), means, variances }
    }
}

fn best(scores: impl Iterator<Item = f64>) -> usize {
    scores.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(index, _)| index)
}

#[cfg(test)]
mod tests {
    use rand::rngs::Xoshiro256PlusPlus;
    use rand_distr::StandardNormal;

    use super::*;

    #[test]
    fn recovers_a_known_mixture() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        let frames = Matrix::from_shape_fn((4000, 2), |(row, _)| {
            let noise: f32 = rng.sample(StandardNormal);
            if row % 4 == 0 { 6.0 + 2.0 * noise } else { 0.5 * noise }
        });
        let model = fit(&frames, 2, |_, _| 1e-3, &mut rng);
        let wide = best(model.means.column_cells(0));
        assert!((model.weights[wide] - 0.25).abs() < 0.01);
        assert!((model.means[[wide, 1]] - 6.0).abs() < 0.2 && model.means[[1 - wide, 1]].abs() < 0.05);
        assert!((model.variances[[wide, 0]] - 4.0).abs() < 0.5 && (model.variances[[1 - wide, 0]] - 0.25).abs() < 0.03);
    }

    #[test]
    fn identical_or_single_frames_give_one_floored_component() {
        for frames in [1, 3, 500] {
            let model =
                fit(&Matrix::from_elem((frames, 3), 2.0), 16, |_, _| 0.1, &mut Xoshiro256PlusPlus::seed_from_u64(1));
            assert_eq!(
                (model.weights, model.means.cells(), model.variances.cells()),
                (vec![1.0], &[2.0; 3][..], &[0.1; 3][..])
            );
        }
    }
}
