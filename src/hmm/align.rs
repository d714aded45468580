//! Forced alignment of one word.

use ndarray::ArrayView2;

use crate::matrix::Matrix;

/// The best state for each frame, passing through them all in order. `scores` has a row for each frame and a column for
/// each state. With fewer frames than states, the path stops short.
pub fn align(scores: ArrayView2<f32>) -> Vec<usize> {
    let (frames, states) = scores.dim();
    let (mut best, mut entered) = (vec![f32::NEG_INFINITY; states], Matrix::from_elem((frames, states), false));
    best[0] = 0.0;
    for frame in 0..frames {
        for state in (0..states.min(frame + 1)).rev() {
            entered[[frame, state]] = state > 0 && best[state - 1] > best[state];
            best[state] = best[state - usize::from(entered[[frame, state]])] + scores[[frame, state]];
        }
    }
    let (mut path, mut state) = (vec![0; frames], states.min(frames).saturating_sub(1));
    for frame in (0..frames).rev() {
        path[frame] = state;
        state -= usize::from(entered[[frame, state]]);
    }
    path
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn it_finds_the_best_of_all_paths() {
        let rng = &mut rand::rngs::Xoshiro256PlusPlus::seed_from_u64(0);
        for (frames, states) in (1..8usize).flat_map(|frames| (1..=frames).map(move |states| (frames, states))) {
            let scores = Matrix::from_shape_fn((frames, states), |_| rng.random_range(-5.0..5.0));
            let total =
                |path: &Vec<usize>| path.iter().enumerate().map(|(frame, &at)| scores[[frame, at]]).sum::<f32>();
            let moves = (0..1usize << (frames - 1)).filter(|moves| moves.count_ones() as usize == states - 1);
            let paths =
                moves.map(|moves| (0..frames).map(|frame| (moves % (1 << frame)).count_ones() as usize).collect());
            assert_eq!(Some(align(scores.view())), paths.max_by(|a, b| total(a).total_cmp(&total(b))));
        }
    }
}
