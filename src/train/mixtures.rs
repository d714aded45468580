//! From the frames of a class to the mixture that the engine scores.

use rand::prelude::*;

use super::em;
use crate::grid::Grid;
use crate::model::{Density, MAX_POWER, MAX_SPREAD, MIN_POWER, Mixture};

/// More frames than this add time but no accuracy, so a random sample stands for them.
const MAX_FRAMES: usize = 12_000;

/// Fits a class from runs of consecutive frames, at least one of which must have a frame.
///
/// In the linear domain this is the paper's mixture, whose components are redrawn in every frame. In the log domain
/// `veil` is added to each band first, and the order of the frames gives the components' transitions.
pub fn fit(runs: &[Grid], density: Density, components: usize, veil: f32, rng: &mut impl Rng) -> Mixture {
    let value = |power: f32| match density {
        Density::Linear => power.min(MAX_POWER),
        Density::Log => (power + veil).clamp(MIN_POWER, MAX_POWER / 2.0).ln(),
    };
    let mut rows: Vec<&[f32]> = runs.iter().flat_map(Grid::rows).collect();
    let (sample, _) = rows.partial_shuffle(rng, MAX_FRAMES);
    let frames = Grid::from_fn(sample.len(), runs[0].width(), |row, band| value(sample[row][band]));
    let least_variance = |mean: f64| match density {
        Density::Linear => 0.01 * mean * mean + f64::from(MIN_POWER).powi(2),
        Density::Log => crate::knob("MINVAR", 0.1).into(),
    };
    let fitted = em::fit(&frames, components, least_variance, rng);
    let weights = fitted.weights.iter().map(|&weight| weight as f32).collect();
    let (means, variances) = (fitted.means.map(|mean| mean as f32), fitted.variances.map(|variance| variance as f32));
    if density == Density::Linear {
        return Mixture::new(weights, means, variances, 0.0);
    }
    let means = means.map(f32::exp);
    let variances = Grid::from_fn(means.len(), means.width(), |component, band| {
        (crate::knob("INFL", 1.0) * variances[component][band]).min(MAX_SPREAD / 2.0) * means[component][band].powi(2)
    });
    let mut mixture = Mixture::new(weights, means, variances, crate::knob("KEEP", 0.5));
    learn_transitions(&mut mixture, runs.iter().map(|run| fitted.assign(&run.map(value))));
    mixture
}

/// Blends the mixture's transitions with those seen in `paths`. New recordings take other paths, so a share of the
/// generic transitions always stays.
fn learn_transitions(mixture: &mut Mixture, paths: impl Iterator<Item = Vec<usize>>) {
    let learned = crate::knob("MARKOV", 0.5);
    let mut counts = mixture.transitions.clone();
    for path in paths {
        path.windows(2).for_each(|step| counts[step[0]][step[1]] += 1.0);
    }
    for (chances, counts) in mixture.transitions.rows_mut().zip(counts.rows()) {
        let total: f32 = counts.iter().sum();
        for (chance, count) in chances.iter_mut().zip(counts) {
            *chance += learned * (count / total - *chance);
        }
    }
}
