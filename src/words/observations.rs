//! The values that word models see.

use crate::features::level::Reference;
use crate::fragments::{noise_floor, prominence};
use crate::matrix::{Matrix, Rows};
use crate::model::Compression;

/// A stretch of sound, brought to the models' level.
#[derive(Clone, Debug)]
pub struct Observations {
    /// Each band's compressed power, and then each one's change. They stay spectral, so that a cell can be masked.
    pub values: Matrix,
    /// Each cell's decibels over the noise floor.
    pub prominence: Matrix,
    /// The decibels from the whole noise floor up to the sound's level.
    pub snr_db: f32,
}

impl Observations {
    /// `gain` scales the power after it has been levelled.
    pub fn new(power: &Matrix, reference: &Reference, compression: &Compression, gain: f32) -> Self {
        let &Compression { log_offset, exponent, span, floor_weight } = compression;
        let (floor, bands) = (noise_floor(power), power.ncols());
        let excess = |row: &[f32]| {
            row.iter().zip(&floor).map(|(power, floor)| (power - floor_weight * floor).max(0.0)).sum::<f32>()
        };
        let reference = reference.of(&power.row_slices().map(excess).collect::<Vec<_>>());
        let levels = power.mapv(|power| (gain * bands as f32 * power / reference + log_offset).min(1e6).powf(exponent));
        let value = |(frame, column): (usize, usize)| match column.checked_sub(bands) {
            None => levels[[frame, column]],
            Some(band) => {
                levels[[(frame + span).min(levels.nrows() - 1), band]] - levels[[frame.saturating_sub(span), band]]
            }
        };
        Self {
            values: Matrix::from_shape_fn((power.nrows(), 2 * bands), value),
            prominence: prominence(power, &floor),
            snr_db: 10.0 * (reference / floor.iter().sum::<f32>()).log10(),
        }
    }
}
