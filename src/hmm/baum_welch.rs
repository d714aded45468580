//! Training one word's left-to-right model on examples of it.

use rand::Rng;

use crate::gmm::{self, Gaussians, Moments};
use crate::matrix::{Matrix, Rows};

/// Rounds with one Gaussian for each state, which find where the states lie, and then with mixtures.
const ROUNDS: [usize; 2] = [4, 5];

/// A frame whose chance of being in a state is below this teaches that state nothing.
const NEGLIGIBLE: f64 = 1e-3;

#[derive(Clone, Debug)]
pub struct State {
    pub stay: f64,
    pub gaussians: Gaussians,
}

/// Every example must have at least `states` frames. `least` is each dimension's lowest variance.
pub fn train(examples: &[Matrix], states: usize, components: usize, least: &[f64], rng: &mut impl Rng) -> Vec<State> {
    let floor = |dimension: usize, _: f64| least[dimension];
    // At first, each example is divided evenly.
    let even = |example: &Matrix| {
        Matrix::from_shape_fn((example.nrows(), states), |(frame, state)| {
            f64::from(frame * states / example.nrows() == state)
        })
    };
    let (mut occupancies, mut model): (Vec<Matrix<f64>>, _) = (examples.iter().map(even).collect(), Vec::new());
    for (components, rounds) in [1, components].into_iter().zip(ROUNDS) {
        let initial = |state: usize| {
            let mut frames = Matrix::default((0, least.len()));
            for (example, occupancy) in examples.iter().zip(&occupancies) {
                let most = occupancy.column_cells(state).fold(0.0, f64::max);
                let rows = example.row_slices().zip(occupancy.column_cells(state));
                rows.filter(|(_, share)| *share >= most.min(0.5)).for_each(|(row, _)| frames.push_cells(row));
            }
            State {
                stay: stay(frames.nrows() as f64, examples.len()),
                gaussians: gmm::start(&frames, components, floor, rng),
            }
        };
        model = (0..states).map(initial).collect();
        for _ in 0..rounds {
            let mut moments: Vec<Moments> = model.iter().map(|state: &State| Moments::new(&state.gaussians)).collect();
            occupancies = examples.iter().map(|example| expect(&model, example, &mut moments)).collect();
            let state =
                |of: &Moments| State { stay: stay(of.frames(), examples.len()), gaussians: of.gaussians(floor) };
            model = moments.iter().map(state).collect();
        }
    }
    model
}

/// Each example leaves each state exactly once.
fn stay(frames: f64, examples: usize) -> f64 {
    (1.0 - examples as f64 / frames).clamp(0.05, 0.995)
}

/// Adds an example's expected statistics to `moments`, and returns each frame's chance of being in each state.
fn expect(model: &[State], example: &Matrix, moments: &mut [Moments]) -> Matrix<f64> {
    let shares: Vec<(Vec<f64>, Matrix<f64>)> = model.iter().map(|state| state.gaussians.shares(example)).collect();
    let stays: Vec<f64> = model.iter().map(|state| state.stay).collect();
    let occupancy = occupancy(
        &Matrix::from_shape_fn((example.nrows(), model.len()), |(frame, state)| shares[state].0[frame]),
        &stays,
    );
    for (frame, (row, chances)) in example.row_slices().zip(occupancy.row_slices()).enumerate() {
        for (state, &chance) in chances.iter().enumerate().filter(|(_, chance)| **chance > NEGLIGIBLE) {
            moments[state].add_shares(row, shares[state].1.row_slice(frame), chance);
        }
    }
    occupancy
}

/// The forward-backward algorithm, in logarithms, for paths from the first state to the last.
fn occupancy(scores: &Matrix<f64>, stays: &[f64]) -> Matrix<f64> {
    const NEVER: f64 = -1e300;
    let add = |a: f64, b: f64| if (a - b).abs() > 30.0 { a.max(b) } else { a.max(b) + (-(a - b).abs()).exp().ln_1p() };
    let (frames, last) = (scores.nrows(), stays.len() - 1);
    let (stay, leave): (Vec<f64>, Vec<f64>) = stays.iter().map(|stay| (stay.ln(), (1.0 - stay).ln())).unzip();
    let (mut forward, mut backward) = (scores.mapv(|_| NEVER), scores.mapv(|_| NEVER));
    (forward[[0, 0]], backward[[frames - 1, last]]) = (scores[[0, 0]], 0.0);
    for (frame, later) in (1..frames).zip((1..frames).rev()) {
        for state in 0..=last {
            let entered = if state > 0 { forward[[frame - 1, state - 1]] + leave[state - 1] } else { NEVER };
            forward[[frame, state]] = add(forward[[frame - 1, state]] + stay[state], entered) + scores[[frame, state]];
            let onward = |state: usize| backward[[later, state]] + scores[[later, state]];
            backward[[later - 1, state]] =
                add(onward(state) + stay[state], if state < last { onward(state + 1) + leave[state] } else { NEVER });
        }
    }
    Matrix::from_shape_fn((frames, last + 1), |(frame, state)| {
        (forward[[frame, state]] + backward[[frame, state]] - forward[[frames - 1, last]]).exp()
    })
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;
    use rand::rngs::Xoshiro256PlusPlus;

    use super::*;

    #[test]
    fn occupancies_equal_the_sum_over_all_paths() {
        let (rng, stays) = (&mut Xoshiro256PlusPlus::seed_from_u64(1), [0.3, 0.8, 0.5]);
        let scores = Matrix::from_shape_fn((7, 3), |_| rng.random_range(-3.0..0.0));
        let mut sums = scores.mapv(|_| 0.0);
        // A path is the frames at which it enters the second state and the third.
        for (second, third) in (1..7).flat_map(|second| (second + 1..7).map(move |third| (second, third))) {
            let state = |frame: usize| usize::from(frame >= second) + usize::from(frame >= third);
            let moved = |frame: usize| {
                if state(frame) == state(frame - 1) { stays[state(frame)] } else { 1.0 - stays[state(frame - 1)] }
            };
            let weight = (0..7).map(|frame| scores[[frame, state(frame)]]).sum::<f64>().exp()
                * (1..7).map(moved).product::<f64>();
            (0..7).for_each(|frame| sums[[frame, state(frame)]] += weight);
        }
        for (found, sum) in occupancy(&scores, &stays).cells().iter().zip(sums.cells()) {
            assert!((found - sum / sums[[0, 0]]).abs() < 1e-9);
        }
    }

    #[test]
    fn uneven_states_are_found() {
        let rng = &mut Xoshiro256PlusPlus::seed_from_u64(2);
        let example = |_| {
            Matrix::from_shape_fn((22, 1), |(frame, _)| {
                [0.0, 5.0, 2.0][usize::from(frame >= 4) + usize::from(frame >= 14)] + rng.random_range(-0.3..0.3)
            })
        };
        let model = train(&(0..20).map(example).collect::<Vec<_>>(), 3, 1, &[1e-3], rng);
        for (state, (mean, frames)) in model.iter().zip([(0.0, 4.0), (5.0, 10.0), (2.0, 8.0)]) {
            assert!(
                (state.gaussians.means[[0, 0]] - mean).abs() < 0.05 && (state.stay - (1.0 - 1.0 / frames)).abs() < 0.01
            );
        }
    }
}
