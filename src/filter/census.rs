//! Reading answers off the resampled particles.

use crate::engine::Hypotheses;
use crate::grid::Grid;

/// What a filter believed in each frame of a stream, from that frame and those before it.
#[derive(Clone, Debug, PartialEq)]
pub struct Posterior {
    /// The probability that each class sounds.
    pub presence: Grid,
    /// The paper's answer: the most probable number of sources, filled with the classes that are most frequent
    /// among hypotheses of that number.
    pub answer: Grid<bool>,
}

impl Posterior {
    pub(super) fn new(frames: usize, classes: usize) -> Self {
        Self { presence: Grid::filled(frames, classes, 0.0), answer: Grid::filled(frames, classes, false) }
    }

    /// Fills in a frame from a table with a row for each number of sources. A row holds the weight of the hypotheses
    /// with each class and then, in its last column, the weight of them all.
    pub(super) fn record(&mut self, frame: usize, table: &Grid<u32>) {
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

/// Counts up to `polled` evenly spaced hypotheses into the table that [`Posterior::record`] reads.
pub(super) fn poll(hypotheses: &Hypotheses, polled: usize, table: &mut Grid<u32>) {
    let everyone = table.width() - 1;
    table.cells_mut().fill(0);
    let stride = hypotheses.len().div_ceil(polled);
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
