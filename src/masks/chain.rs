//! How one source's component and gain change from frame to frame.

use std::ops::RangeInclusive;

use ndarray::aview1;

use crate::matrix::{Matrix, Rows};
use crate::model::Mixture;

/// A source's gains, in steps of 3 dB from the level. A state is a component and one of these, in that order.
pub const GAINS: RangeInclusive<i8> = -11..=4;
pub const STEPS: usize = 16;

/// The usual spread of gains, in steps.
const GAIN_DEVIATION: f32 = 1.5;

/// In a frame: the chance that a gain steps up, and also down, and that a source starts afresh.
const GAIN_STEP: f32 = 0.02;
const RESTART: f32 = 0.05;

/// What is believed of the state in each frame from the `evidence` of all the others. A frame without evidence is
/// one in which the source does not sound.
pub fn from_other_frames(mixture: &Mixture, evidence: &[Option<Vec<f32>>]) -> Vec<Vec<f32>> {
    let fresh = fresh(mixture);
    let (mut beliefs, mut carried) = (vec![Vec::new(); evidence.len()], fresh.clone());
    for (belief, evidence) in beliefs.iter_mut().zip(evidence) {
        let Some(evidence) = evidence else { continue };
        let own = weighed(&carried, evidence);
        let next = moved(&own, &mixture.transitions)
            .into_iter()
            .zip(&fresh)
            .map(|(moved, fresh)| moved + RESTART * (fresh - moved));
        *belief = std::mem::replace(&mut carried, next.collect());
    }
    let backwards = mixture.transitions.t().as_standard_layout().into_owned();
    carried.fill(1.0);
    for (belief, evidence) in beliefs.iter_mut().zip(evidence).rev() {
        let Some(evidence) = evidence else { continue };
        belief.iter_mut().zip(&carried).for_each(|(belief, later)| *belief *= later);
        let own = weighed(&carried, evidence);
        let afresh = aview1(&own).dot(&aview1(&fresh));
        carried = moved(&own, &backwards).into_iter().map(|moved| moved + RESTART * (afresh - moved)).collect();
    }
    beliefs
}

/// The chance of each state where nothing is known. Most sources are near the level, but any gain can be.
fn fresh(mixture: &Mixture) -> Vec<f32> {
    let gains = GAINS.map(|gain| (-0.5 * (f32::from(gain) / GAIN_DEVIATION).powi(2)).exp() + 0.002);
    normalised(
        mixture.weights.iter().flat_map(|weight| gains.clone().map(move |gain| (weight + 0.01) * gain)).collect(),
    )
}

fn weighed(belief: &[f32], evidence: &[f32]) -> Vec<f32> {
    normalised(belief.iter().zip(evidence).map(|(belief, evidence)| belief * evidence).collect())
}

/// One frame on, for a source that does not start afresh.
fn moved(chances: &[f32], transitions: &Matrix) -> Vec<f32> {
    let mut next = vec![0.0; chances.len()];
    for (own, chances) in chances.as_chunks::<STEPS>().0.iter().zip(transitions.row_slices()) {
        let moved: [f32; STEPS] = std::array::from_fn(|gain| {
            own[gain] + GAIN_STEP * (own[gain.saturating_sub(1)] + own[(gain + 1).min(STEPS - 1)] - 2.0 * own[gain])
        });
        for (next, chance) in next.as_chunks_mut::<STEPS>().0.iter_mut().zip(chances) {
            *next = std::array::from_fn(|gain| next[gain] + chance * moved[gain]);
        }
    }
    next
}

fn normalised(mut chances: Vec<f32>) -> Vec<f32> {
    let scale = 1.0 / (aview1(&chances).sum() + 1e-30);
    chances.iter_mut().for_each(|chance| *chance *= scale);
    chances
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn the_beliefs_are_those_of_every_path_summed() {
        let rng = &mut rand::rngs::Xoshiro256PlusPlus::seed_from_u64(0);
        let mixture = Mixture::new(vec![0.5, 0.5], Matrix::ones((2, 1)), Matrix::ones((2, 1)), 0.6);
        let mut random = || (0..2 * STEPS).map(|_| rng.random::<f32>().powi(6)).collect::<Vec<_>>();
        let [first, middle, last] = [(); 3].map(|()| random());
        let found = from_other_frames(&mixture, &[Some(first.clone()), None, Some(middle), Some(last.clone())]);
        let fresh = fresh(&mixture);
        let moves = |from: usize, to: usize| {
            let ends = [0, STEPS - 1].contains(&(from % STEPS));
            let gain = [if ends { 0.98 } else { 0.96 }, 0.02].get((from % STEPS).abs_diff(to % STEPS)).copied();
            0.05 * fresh[to] + 0.95 * gain.unwrap_or(0.0) * if from / STEPS == to / STEPS { 0.8 } else { 0.2 }
        };
        let through = |state: usize| -> f32 {
            let paths = (0..2 * STEPS).flat_map(|from| (0..2 * STEPS).map(move |to| (from, to)));
            paths.map(|(from, to)| fresh[from] * first[from] * moves(from, state) * moves(state, to) * last[to]).sum()
        };
        let expected = normalised((0..2 * STEPS).map(through).collect());
        assert!(found[1].is_empty());
        assert!(
            normalised(found[2].clone()).iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-5)
        );
    }
}
