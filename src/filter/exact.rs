//! The filter that infinitely many particles would give, where a state is just a set of classes.
//!
//! A set is a number whose bits name its classes.

use super::Posterior;
use crate::error::{Result, same_size, within};
use crate::matrix::{Matrix, Rows};

#[derive(Clone, Debug, Default)]
pub struct Chain {
    /// The chance that the set gains one of the absent classes.
    pub birth: f64,
    /// Whether a birth picks among all classes instead, and fails on one that is present. The particle filter does
    /// so where it has outside evidence.
    pub blind_births: bool,
    pub death: f64,
    /// The chance that it is replaced by a draw from `targets`, as it is in the first frame.
    pub jump: f64,
    /// The chance of each set in such a draw.
    pub targets: Vec<f64>,
}

/// Filters exactly, given the likelihood of every set in every frame.
pub fn filter(chain: &Chain, likelihoods: &Matrix<f64>) -> Result<Posterior> {
    let classes = likelihoods.ncols().ilog2() as usize;
    within("the number of classes", classes, 1, 16)?;
    same_size("sets with a likelihood", likelihoods.ncols(), 1 << classes)?;
    same_size("sets to jump to", chain.targets.len(), 1 << classes)?;
    let mut posterior = Posterior::new(likelihoods.nrows(), classes);
    let mut belief = chain.targets.clone();
    for (frame, likelihoods) in likelihoods.row_slices().enumerate() {
        let total: f64 = belief.iter().zip(likelihoods).map(|(chance, likelihood)| chance * likelihood).sum();
        within("a frame's likelihood", total, f64::MIN_POSITIVE, f64::MAX)?;
        let mut counts = Matrix::zeros((classes + 1, classes + 1));
        for (set, (chance, likelihood)) in belief.iter_mut().zip(likelihoods).enumerate() {
            *chance *= likelihood / total;
            for column in (0..classes).filter(|class| set >> class & 1 == 1).chain([classes]) {
                counts[[set.count_ones() as usize, column]] += (*chance * 1e9) as u32;
            }
        }
        posterior.record(frame, &counts);
        belief = predict(chain, &belief, classes);
    }
    Ok(posterior)
}

fn predict(chain: &Chain, belief: &[f64], classes: usize) -> Vec<f64> {
    let mut next: Vec<f64> = chain.targets.iter().map(|target| chain.jump * target).collect();
    for (set, chance) in belief.iter().enumerate() {
        let count = set.count_ones() as usize;
        let chance = chance * (1.0 - chain.jump);
        next[set] += chance;
        for class in 0..classes {
            let rate = match set >> class & 1 {
                1 => chain.death / count as f64,
                _ => chain.birth / if chain.blind_births { classes } else { classes - count } as f64,
            };
            next[set] -= chance * rate;
            next[set ^ 1 << class] += chance * rate;
        }
    }
    next
}
