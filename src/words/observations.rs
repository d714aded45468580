//! The values that word models see.

use crate::features::level::Reference;
use crate::fragments::noise_floor;
use crate::matrix::{Matrix, Rows};
use crate::model::Compression;

/// Level and floor are judged this many times in the length of their window, and interpolated between.
const STEPS: usize = 8;

/// A stretch of sound, brought to the models' level.
#[derive(Clone, Debug)]
pub struct Observations {
    /// Each band's compressed power, and then each one's change. They stay spectral, so that a cell can be masked.
    pub values: Matrix,
    /// Each cell's decibels over the noise floor.
    pub prominence: Matrix,
    /// The decibels from the whole noise floor up to the sound's level, where they are most.
    pub snr_db: f32,
}

impl Observations {
    /// `gain` scales the power after it has been levelled.
    pub fn new(power: &Matrix, reference: &Reference, compression: &Compression, gain: f32) -> Self {
        let &Compression { log_offset, exponent, span, floor_weight, window } = compression;
        let (frames, bands) = power.dim();
        // Windows stay whole at the ends, so a stretch that is no longer than one has one level.
        let (spare, step) = (frames.saturating_sub(window), window.div_ceil(STEPS));
        let mut snr_db = f32::MIN;
        // For each window, the logarithms of each band's floor, and then of the level.
        let judge = |number: usize| {
            let start = spare.min(number * step);
            let power = power.copy_rows(start..frames.min(start + window));
            let floor = noise_floor(&power);
            let excess = |row: &[f32]| {
                row.iter().zip(&floor).map(|(power, floor)| (power - floor_weight * floor).max(0.0)).sum::<f32>()
            };
            let level = reference.of(&power.row_slices().map(excess).collect::<Vec<_>>());
            snr_db = snr_db.max(10.0 * (level / floor.iter().sum::<f32>()).log10());
            floor.into_iter().chain([level]).map(f32::ln).collect::<Vec<_>>()
        };
        let windows: Vec<Vec<f32>> = (0..=spare.div_ceil(step)).map(judge).collect();
        let (mut levels, mut prominence) = (power.clone(), power.clone());
        for (frame, (levels, prominence)) in levels.row_slices_mut().zip(prominence.row_slices_mut()).enumerate() {
            let start = frame.saturating_sub(window / 2).min(spare);
            let (before, after) = (&windows[start / step], &windows[start.div_ceil(step)]);
            let share = (start % step) as f32 / step.min(spare - start / step * step).max(1) as f32;
            let here = |column: usize| (before[column] + share * (after[column] - before[column])).exp();
            let scale = gain * bands as f32 / here(bands);
            for (band, (level, prominence)) in levels.iter_mut().zip(prominence).enumerate() {
                *prominence = 10.0 * (*level / here(band) + 1e-3).log10();
                *level = (scale * *level + log_offset).min(1e6).powf(exponent);
            }
        }
        let value = |(frame, column): (usize, usize)| match column.checked_sub(bands) {
            None => levels[[frame, column]],
            Some(band) => levels[[(frame + span).min(frames - 1), band]] - levels[[frame.saturating_sub(span), band]],
        };
        Self { values: Matrix::from_shape_fn((frames, 2 * bands), value), prominence, snr_db }
    }
}
