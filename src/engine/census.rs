//! Reading answers off the resampled particles: the twin of `shaders/census.wgsl`.

use super::hypotheses::Hypotheses;
use crate::grid::Grid;
use crate::model::Moves;

/// More votes than this would change no answer by a percent.
const MAX_POLLED: usize = 1 << 14;

/// How answers are read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading {
    /// One particle in this many is polled.
    pub stride: usize,
    /// The chances that a class starts and stops, if there is a backward pass.
    pub smoothing: Option<[f32; 2]>,
}

impl Reading {
    pub fn new(moves: &Moves, particles: usize, smoothing: Option<[f32; 2]>) -> Self {
        Self { stride: particles.div_ceil(moves.polled.unwrap_or(particles).min(MAX_POLLED)), smoothing }
    }
}

/// What a filter believed in each frame of a stream.
#[derive(Clone, Debug, PartialEq)]
pub struct Posterior {
    /// The probability that each class sounds.
    pub presence: Grid,
    /// The paper's answer: the most probable number of sources, filled with the classes that are most frequent
    /// among hypotheses of that number.
    pub answer: Grid<bool>,
}

impl Posterior {
    pub(crate) fn new(frames: usize, classes: usize) -> Self {
        Self { presence: Grid::filled(frames, classes, 0.0), answer: Grid::filled(frames, classes, false) }
    }

    /// Fills in a frame from a table with a row for each number of sources. A row holds the weight of the hypotheses
    /// with each class and then, in its last column, the weight of them all.
    pub(crate) fn record(&mut self, frame: usize, table: &Grid<u32>) {
        let classes = self.presence.width();
        let scale = 1.0 / table.column(classes).sum::<u32>() as f32;
        let presence = &mut self.presence[frame];
        for row in table.rows() {
            for (presence, &votes) in presence.iter_mut().zip(row) {
                *presence += votes as f32 * scale;
            }
        }
        // `max_by_key` keeps the last of equals, so going backwards favours fewer sources and earlier classes.
        let count = (0..table.len()).rev().max_by_key(|&count| table[count][classes]).unwrap_or(0);
        let answer = &mut self.answer[frame];
        for _ in 0..count {
            if let Some(class) =
                (0..classes).rev().filter(|&class| !answer[class]).max_by_key(|&class| table[count][class])
            {
                answer[class] = true;
            }
        }
    }
}

/// Counts one hypothesis in every `stride` into the table that [`Posterior::record`] reads.
pub(crate) fn poll(hypotheses: &Hypotheses, stride: usize, table: &mut Grid<u32>) {
    let everyone = table.width() - 1;
    table.cells_mut().fill(0);
    for index in (stride / 2..hypotheses.len()).step_by(stride) {
        let row = &mut table[hypotheses.get(index).count()];
        row[everyone] += 1;
        for source in hypotheses.get(index) {
            row[usize::from(source.class)] += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_count_is_chosen_first_and_then_its_classes() {
        // Four hypotheses are {0}, three are {1, 2}, and two are {0, 1}: two sources win, though class 0 is commonest.
        let table = Grid::from_cells(4, vec![0, 0, 0, 1, 4, 0, 0, 4, 2, 5, 3, 5]);
        let mut posterior = Posterior::new(1, 3);
        posterior.record(0, &table);
        assert_eq!(posterior.answer[0], [false, true, true]);
        for (found, expected) in posterior.presence[0].iter().zip([0.6, 0.5, 0.3]) {
            assert!((found - expected).abs() < 1e-6);
        }
    }
}
