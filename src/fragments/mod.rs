//! What can be told about a mixture before any word is considered: its noise floor, and which cells go together.

mod cues;
mod group;

pub use cues::{Cues, periodicity};
pub use group::{Grouping, group};

use crate::features::level;
use crate::matrix::{Matrix, moving_average};

/// For steady noise, the mean is about this many times the power that it stays above for all but this share of the time.
const QUIET_TO_MEAN: f32 = 1.3;
const QUIET: f32 = 0.2;

/// The mean power of the steady noise in each band. It comes from the quietest moments of each band, wherever they
/// are, so a recording need not start with silence.
pub fn noise_floor(power: &Matrix) -> Vec<f32> {
    let smooth = moving_average(power, 3);
    level::background(&smooth, &level::totals(power), QUIET)
        .into_iter()
        .map(|power| power * QUIET_TO_MEAN + 1e-15)
        .collect()
}
