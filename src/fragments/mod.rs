//! What can be told about a mixture before any word is considered: its noise floor, and which cells go together.

mod cues;
mod group;

pub use cues::{Cues, periodicity};
pub use group::{Grouping, group};

use crate::features::level;
use crate::grid::Grid;
use crate::knob;

/// The mean power of the steady noise in each band. It comes from the quietest moments of each band, wherever they
/// are, so a recording need not start with silence.
pub fn noise_floor(power: &Grid) -> Vec<f32> {
    let smooth = power.blurred(knob("NB", 3.0) as usize);
    level::background(&smooth, &level::totals(power), knob("NQ", 0.2))
        .into_iter()
        .map(|power| power * knob("NF", 1.3) + 1e-15)
        .collect()
}

/// Each cell's power over the floor, in decibels.
pub fn prominence(power: &Grid, floor: &[f32]) -> Grid {
    Grid::from_fn(power.len(), power.width(), |frame, band| 10.0 * (power[frame][band] / floor[band] + 1e-3).log10())
}
