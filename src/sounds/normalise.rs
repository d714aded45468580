//! The first stage: band powers at the level that the model was trained at, and their noise floor.

use std::ops::Range;

use ndarray::s;

use crate::features::level;
use crate::matrix::{Matrix, Rows};
use crate::model::Settings;
use crate::pipeline::Piece;

/// A piece as the guide and the filter see it. None of it depends on what calibration chooses.
#[derive(Clone, Debug)]
pub struct Normalised {
    pub number: usize,
    /// The frames that it answers for.
    pub core: Range<usize>,
    /// Each frame's power as recorded.
    pub totals: Vec<f32>,
    /// In the bands that the recording has, and relative to the reference level.
    pub power: Matrix,
    /// The same in the mixtures' bands, and its floor.
    pub grouped: Matrix,
    pub floor: Vec<f32>,
    /// The decibels from the reference level to the quietest moments.
    pub quiet_db: f32,
}

/// Frames long before the core serve only to find the level and the floor.
pub fn normalise(settings: &Settings, &Piece { number, ref power, bands, ref core, .. }: &Piece) -> Normalised {
    let (past, frames) = (core.start.saturating_sub(settings.margin), power.nrows());
    let mut power = power.slice(s![.., ..bands]).as_standard_layout().into_owned();
    let totals = level::totals(&power);
    let reference = settings.reference.of(&totals);
    power /= reference;
    let (grouped, mut floor) = (settings.mixture_power(&power), Vec::new());
    if let Some(rule) = settings.floor {
        let background = level::background(&grouped, &totals, rule.quantile);
        let scale = (rule.ceiling / background.iter().sum::<f32>()).min(rule.to_mean);
        floor = background.iter().map(|power| power * scale + settings.log_offset()).collect();
    }
    let quiet = level::quantile(totals.iter().copied().filter(|&total| total > 0.0), 0.05);
    Normalised {
        number,
        core: core.start - past..core.end - past,
        totals: totals[past..].to_vec(),
        power: power.copy_rows(past..frames),
        grouped: grouped.copy_rows(past..frames) + settings.log_offset(),
        floor,
        quiet_db: 10.0 * (quiet / reference).log10(),
    }
}
