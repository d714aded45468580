//! The values that word models see.

use crate::features::level;
use crate::fragments::{noise_floor, prominence};
use crate::grid::Grid;

/// A change is measured between this many frames before and after.
pub const SPAN: usize = 2;

/// Levelled power gains this much, -40 dB, and is then raised to this power.
const VEIL: f32 = 1e-4;
const COMPRESSION: f32 = 0.15;

/// A stretch of sound, brought to the models' level.
#[derive(Clone, Debug)]
pub struct Picture {
    /// Each band's compressed power, and then each one's change. They stay spectral, so that a cell can be masked.
    pub values: Grid,
    /// Each cell's decibels over the noise floor.
    pub prominence: Grid,
    /// The decibels from the whole noise floor up to the sound's level.
    pub snr_db: f32,
}

impl Picture {
    /// `gain` scales the power after it has been levelled.
    pub fn new(power: &Grid, gain: f32) -> Self {
        let (floor, bands) = (noise_floor(power), power.width());
        // The level is that of what rises above the floor, so noise does not make the words seem quieter.
        let excess =
            |row: &[f32]| row.iter().zip(&floor).map(|(power, floor)| (power - 1.5 * floor).max(0.0)).sum::<f32>();
        let reference = level::reference(&power.rows().map(excess).collect::<Vec<_>>());
        let levels = power.map(|power| (gain * bands as f32 * power / reference + VEIL).min(1e6).powf(COMPRESSION));
        let value = |frame: usize, column: usize| match column.checked_sub(bands) {
            None => levels[frame][column],
            Some(band) => levels[(frame + SPAN).min(levels.len() - 1)][band] - levels[frame.saturating_sub(SPAN)][band],
        };
        Self {
            values: Grid::from_fn(power.len(), 2 * bands, value),
            prominence: prominence(power, &floor),
            snr_db: 10.0 * (reference / floor.iter().sum::<f32>()).log10(),
        }
    }
}
