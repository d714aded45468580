//! The backward pass, which lets later frames revise earlier answers: the twin of `shaders/smooth.wgsl`.

use crate::matrix::Matrix;

/// Turns filtered probabilities into smoothed ones, in place.
///
/// Each class is taken as a two-state Markov chain that starts with probability `birth` and stops with probability
/// `death` in each frame. For such a chain the result is exact. It needs no particle's ancestry, so its memory does
/// not grow with the particles, and it does not suffer when their paths coalesce.
pub fn smooth(presence: &mut Matrix, birth: f32, death: f32) {
    for frame in (1..presence.nrows()).rev() {
        for class in 0..presence.ncols() {
            let (now, later) = (presence[[frame - 1, class]], presence[[frame, class]]);
            let (stays, starts) = (now * (1.0 - death), (1.0 - now) * birth);
            let (stops, rests) = (now * death, (1.0 - now) * (1.0 - birth));
            let share = |part: f32, other: f32| part / (part + other).max(1e-30);
            presence[[frame - 1, class]] = later * share(stays, starts) + (1.0 - later) * share(stops, rests);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(32))]

        #[test]
        fn equals_the_sum_over_all_paths(ratios in prop::collection::vec(0.05f32..20.0, 1..9), birth in 0.01f32..0.4, death in 0.01f32..0.4) {
            let mut belief = 0.0;
            let mut presence = Matrix::from_shape_fn((ratios.len(), 1), |(frame, _)| {
                let predicted = belief * (1.0 - death) + (1.0 - belief) * birth;
                belief = predicted * ratios[frame] / (predicted * ratios[frame] + 1.0 - predicted);
                belief
            });
            smooth(&mut presence, birth, death);

            let weight = |path: usize| -> f32 {
                let step = |frame: usize| match (path << 1 >> frame & 1, path >> frame & 1) {
                    (0, 0) => 1.0 - birth,
                    (0, _) => birth * ratios[frame],
                    (_, 0) => death,
                    _ => (1.0 - death) * ratios[frame],
                };
                (0..ratios.len()).map(step).product()
            };
            let paths = 0..1usize << ratios.len();
            let total: f32 = paths.clone().map(weight).sum();
            for frame in 0..ratios.len() {
                let on: f32 = paths.clone().filter(|path| path >> frame & 1 == 1).map(weight).sum();
                prop_assert!((presence[[frame, 0]] - on / total).abs() < 1e-3);
            }
        }
    }
}
