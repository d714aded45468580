//! One run of the paper's simulation: random sources, the sets that sound, and what is observed.

use rand::prelude::*;
use rand_distr::{Gamma, StandardNormal};
use serde::Serialize;

use crate::matrix::{Matrix, Rows};
use crate::model::Mixture;

pub const SOURCES: usize = 5;
const COMPONENTS: usize = 8;
/// The sounding set changes after this many steps.
pub const SECTION: usize = 10;
pub const STEPS: usize = 200;

/// How the sources' Gaussians are drawn, which the paper does not say. Weights are Dirichlet(2) in both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Generator {
    Scattered,
    Clustered,
}

pub struct World {
    pub mixtures: Vec<Mixture>,
    /// Which sources sound in each step.
    pub truth: Matrix<bool>,
    pub observed: Matrix,
}

impl World {
    /// Each section has a uniformly random number of sources, from 1 to 5, and a random set of that size.
    pub fn draw(generator: Generator, rng: &mut impl Rng) -> Self {
        let mixtures: Vec<Mixture> = (0..SOURCES).map(|_| source(generator, rng)).collect();
        let (mut truth, mut observed) = (Matrix::from_elem((STEPS, SOURCES), false), Matrix::zeros((STEPS, 1)));
        for section in (0..STEPS).step_by(SECTION) {
            let count = rng.random_range(1..=SOURCES);
            for source in rand::seq::index::sample(rng, SOURCES, count) {
                let Mixture { weights, means, variances, .. } = &mixtures[source];
                let components = rand::distr::weighted::WeightedIndex::new(weights).expect("the weights sum to 1");
                for step in section..section + SECTION {
                    let (component, noise): (usize, f32) = (rng.sample(&components), rng.sample(StandardNormal));
                    truth[[step, source]] = true;
                    observed[[step, 0]] += means[[component, 0]] + variances[[component, 0]].sqrt() * noise;
                }
            }
        }
        Self { mixtures, truth, observed }
    }

    /// The chance that a section has each set, whose bits name its sources.
    pub fn set_chances() -> Vec<f64> {
        let alike = |set: u32| (0..1u32 << SOURCES).filter(|other| other.count_ones() == set.count_ones()).count();
        (0..1 << SOURCES).map(|set| if set == 0 { 0.0 } else { 1.0 / (SOURCES * alike(set)) as f64 }).collect()
    }

    /// The true density of each step's observation under each set, summed over every choice of components.
    pub fn set_likelihoods(&self) -> Matrix<f64> {
        // For each set: the weight, mean and variance of every sum of its sources' components.
        let mut sums: Vec<Vec<[f32; 3]>> = vec![vec![[1.0, 0.0, 0.0]]];
        for Mixture { weights, means, variances, .. } in &self.mixtures {
            for set in 0..sums.len() {
                let add = |&[w, m, v]: &[f32; 3]| {
                    (0..COMPONENTS).map(move |k| [w * weights[k], m + means[[k, 0]], v + variances[[k, 0]]])
                };
                sums.push(sums[set].iter().flat_map(add).collect());
            }
        }
        let mut likelihoods = Matrix::zeros((STEPS, sums.len()));
        for (set, gaussians) in sums.iter_mut().enumerate().skip(1) {
            gaussians.sort_unstable_by(|a, b| a[1].total_cmp(&b[1]));
            // Past eight deviations a Gaussian adds less than 1e-13 of its peak.
            let reach = 8.0 * gaussians.iter().fold(0f32, |widest, gaussian| widest.max(gaussian[2])).sqrt();
            for (row, &x) in likelihoods.row_slices_mut().zip(self.observed.cells()) {
                let near = gaussians[gaussians.partition_point(|gaussian| gaussian[1] < x - reach)..].iter();
                let density = |&[w, m, v]: &[f32; 3]| f64::from(w / v.sqrt() * (-0.5 * (x - m).powi(2) / v).exp());
                row[set] = near.take_while(|gaussian| gaussian[1] < x + reach).map(density).sum();
            }
        }
        likelihoods
    }
}

fn source(generator: Generator, rng: &mut impl Rng) -> Mixture {
    let gamma = Gamma::new(2.0f32, 1.0).expect("its shape and scale are positive");
    let draws: Vec<f32> = (0..COMPONENTS).map(|_| rng.sample(gamma)).collect();
    let weights = draws.iter().map(|draw| draw / draws.iter().sum::<f32>()).collect();
    let centre: f32 = rng.random_range(0.0..100.0);
    let (means, spreads, power) = match generator {
        Generator::Scattered => (0.0..100.0, 0.1..1.0, 1),
        Generator::Clustered => ((centre - 2.0).max(0.0)..centre + 2.0, 1.0..2.0, 2),
    };
    let means = Matrix::from_shape_fn((COMPONENTS, 1), |_| rng.random_range(means.clone()));
    let variances = Matrix::from_shape_fn((COMPONENTS, 1), |_| rng.random_range::<f32, _>(spreads.clone()).powi(power));
    Mixture::new(weights, means, variances, 0.0)
}
