//! Estimator answers off the resampled particles: the twin of `shaders/marginals.wgsl`.

use crate::engine::hypotheses::Hypotheses;
use crate::matrix::{Matrix, Rows};
use crate::model::Moves;

/// A larger subsample than this would change no answer by a percent.
const MAX_SUBSAMPLE: usize = 1 << 14;

#[derive(Clone, Copy, Debug)]
pub struct Estimator {
    /// One particle in this many is counted.
    pub stride: usize,
    /// The chances that a class starts and stops, if there is a backward pass.
    pub smoothing: Option<[f32; 2]>,
}

impl Estimator {
    pub fn new(moves: &Moves, particles: usize, smoothing: Option<[f32; 2]>) -> Self {
        Self { stride: particles.div_ceil(moves.subsample.unwrap_or(particles).min(MAX_SUBSAMPLE)), smoothing }
    }
}

/// What a filter believed in each frame of a stream.
#[derive(Clone, Debug, PartialEq)]
pub struct Posterior {
    /// The probability that each class sounds.
    pub presence: Matrix,
    /// The paper's answer: the most probable number of sources, filled with the classes that are most frequent
    /// among hypotheses of that number.
    pub answer: Matrix<bool>,
}

impl Posterior {
    pub fn new(frames: usize, classes: usize) -> Self {
        Self { presence: Matrix::zeros((frames, classes)), answer: Matrix::from_elem((frames, classes), false) }
    }

    /// Fills in a frame from a table with a row for each number of sources. A row holds the weight of the hypotheses
    /// with each class and then, in its last column, the weight of them all.
    pub fn record(&mut self, frame: usize, table: &Matrix<u32>) {
        let classes = self.presence.ncols();
        let scale = 1.0 / table.column_cells(classes).sum::<u32>() as f32;
        let presence = self.presence.row_slice_mut(frame);
        for row in table.row_slices() {
            for (presence, &counts) in presence.iter_mut().zip(row) {
                *presence += counts as f32 * scale;
            }
        }
        // `max_by_key` keeps the last of equals, so going backwards favours fewer sources and earlier classes.
        let count = (0..table.nrows()).rev().max_by_key(|&count| table[[count, classes]]).unwrap_or(0);
        let answer = self.answer.row_slice_mut(frame);
        for _ in 0..count {
            if let Some(class) =
                (0..classes).rev().filter(|&class| !answer[class]).max_by_key(|&class| table[[count, class]])
            {
                answer[class] = true;
            }
        }
    }
}

/// Counts one hypothesis in every `stride` into the table that [`Posterior::record`] reads.
pub fn count(hypotheses: &Hypotheses, stride: usize, table: &mut Matrix<u32>) {
    let everyone = table.ncols() - 1;
    table.cells_mut().fill(0);
    for index in (stride / 2..hypotheses.len()).step_by(stride) {
        let row = table.row_slice_mut(hypotheses.get(index).count());
        row[everyone] += 1;
        for source in hypotheses.get(index) {
            row[usize::from(source.class)] += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matrix::from_cells;

    #[test]
    fn the_count_is_chosen_first_and_then_its_classes() {
        // Four hypotheses are {0}, three are {1, 2}, and two are {0, 1}: two sources win, though class 0 is commonest.
        let table = from_cells(4, vec![0, 0, 0, 1, 4, 0, 0, 4, 2, 5, 3, 5]);
        let mut posterior = Posterior::new(1, 3);
        posterior.record(0, &table);
        assert_eq!(posterior.answer.row_slice(0), [false, true, true]);
        for (found, expected) in posterior.presence.row_slice(0).iter().zip([0.6, 0.5, 0.3]) {
            assert!((found - expected).abs() < 1e-6);
        }
    }
}
