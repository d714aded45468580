//! The test for "no words here".
//!
//! The search must explain a loud sound somehow, so it finds words in noise. A true word passes through its states in
//! order and at their usual pace, and each fits its frames better than other states do. Noise fits some other state as
//! well. Those others are the garbage model: it needs no training, and suits any vocabulary.

use std::ops::Range;

use crate::hmm::align;
use crate::matrix::{Matrix, Rows};
use crate::model::{Rejection, Verification, sigmoid};

/// What tells a word from noise.
#[derive(Clone, Copy, Debug)]
pub struct Fit {
    /// The log-likelihood ratio to the garbage model, in a mean cell.
    pub margin: f32,
    /// The mean square of the logarithm of each state's frames over its usual number.
    pub dwell: f32,
    /// The size of that logarithm for the whole word.
    pub length: f32,
    /// The share of its cells that are not masked. Each such cell should add to the margin.
    pub unmasked: f32,
    /// The logarithm of the share of those cells' power that is in the word's fragments.
    pub owned: f32,
}

/// The margin of a word's `states` in a mean frame, and its dwell and length. `scores` has a row for each of its frames
/// and a column for every state of its model, whose chances of staying are `stay`.
pub fn compare(rule: &Rejection, scores: &Matrix, states: Range<usize>, stay: &[f32]) -> [f32; 3] {
    let (path, mut frames) = (align(scores.slice(ndarray::s![.., states.clone()])), vec![0f32; states.len()]);
    let (mut margin, mut rivals) = (0.0, Vec::new());
    for (scores, position) in scores.row_slices().zip(path) {
        let state = states.start + position;
        let is_rival = |other: &usize| !states.contains(other) || other.abs_diff(state) > rule.neighbours;
        rivals.clear();
        rivals.extend((0..scores.len()).filter(is_rival).map(|other| scores[other]));
        let count = ((rule.cohort * scores.len() as f32).ceil() as usize).clamp(1, rivals.len());
        rivals.select_nth_unstable_by(count - 1, |a, b| b.total_cmp(a));
        margin += scores[state] - rivals[..count].iter().sum::<f32>() / count as f32;
        frames[position] += 1.0;
    }
    let usual = || stay[states.clone()].iter().map(|stay| (1.0 - stay).recip());
    let dwell: f32 = frames.iter().zip(usual()).map(|(frames, usual)| (frames.max(1.0) / usual).ln().powi(2)).sum();
    let length = scores.nrows() as f32;
    [margin / length, dwell / states.len() as f32, (length / usual().sum::<f32>()).ln().abs()]
}

/// The chance that each of a source's words is real, given their frames in order. Words come in strings, so a likely
/// one speaks for those next to it. None speaks against another, or a lone word among noises would be lost.
pub fn chances(rule: &Rejection, weights: &Verification, words: &[(Range<usize>, Fit)]) -> Vec<f32> {
    let alone = |&(_, Fit { margin, dwell, length, unmasked, owned }): &(Range<usize>, Fit)| {
        weights.bias + weights.margin * margin + weights.owned * owned
            - (weights.dwell * dwell + weights.length * length + weights.unmasked * unmasked)
    };
    let alone: Vec<f32> = words.iter().map(alone).collect();
    let support = |earlier: usize, log_odds: f32| {
        let gap = words[earlier + 1].0.start.saturating_sub(words[earlier].0.end);
        rule.support * (-(gap as f32) / rule.reach).exp() * sigmoid(log_odds)
    };
    let (mut before, mut after) = (vec![0.0; words.len()], vec![0.0; words.len()]);
    for (next, previous) in (1..words.len()).zip((0..words.len().saturating_sub(1)).rev()) {
        before[next] = support(next - 1, alone[next - 1] + before[next - 1]);
        after[previous] = support(previous, alone[previous + 1] + after[previous + 1]);
    }
    (0..words.len()).map(|at| sigmoid(alone[at] + before[at] + after[at])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULE: Rejection = Rejection { cohort: 0.4, neighbours: 1, support: 3.0, reach: 100.0 };

    #[test]
    fn the_garbage_model_is_the_best_of_the_states_that_are_not_near() {
        // The word has the first three states, and takes 1, 1 and 2 frames in them.
        let scores = ndarray::array![
            [9.0, 8.0, 1.0, 3.0, 0.0],
            [5.0, 7.0, 5.0, 2.0, 4.0],
            [6.0, 0.0, 5.0, 0.0, 8.0],
            [0.0, 0.0, 2.0, 0.0, 0.0],
        ];
        let expected = [(7.0 + 4.0 - 2.0 + 2.0) / 4.0, 2f32.ln().powi(2) * 2.0 / 3.0, 1.5f32.ln()];
        let found = compare(&RULE, &scores, 0..3, &[0.5; 5]);
        assert!(found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-6), "{found:?}");
    }

    #[test]
    fn a_doubtful_word_stands_only_beside_a_sure_one() {
        let weights = Verification { bias: 0.0, margin: 1.0, dwell: 0.0, length: 0.0, unmasked: 0.0, owned: 0.0 };
        let words = [(0, -2.0), (35, 6.0), (70, -2.0), (500, -2.0), (535, -2.0), (570, -9.0), (605, 0.5)].map(
            |(start, margin)| (start..start + 30, Fit { margin, dwell: 0.0, length: 0.0, unmasked: 0.0, owned: 0.0 }),
        );
        let kept: Vec<bool> = chances(&RULE, &weights, &words).into_iter().map(|chance| chance > 0.5).collect();
        assert_eq!(kept, [true, true, true, false, false, false, true]);
    }
}
