//! The first stage: band powers at the level that the model was trained at, and their noise floor.

use std::ops::Range;

use ndarray::s;

use crate::features::level::{self, Level};
use crate::matrix::{Matrix, Rows};
use crate::model::Settings;
use crate::pipeline::Piece;

/// A piece with its levels. None of it depends on what calibration chooses.
#[derive(Clone, Debug)]
pub struct Normalised {
    pub number: usize,
    /// The frames that it answers for.
    pub core: Range<usize>,
    /// Each frame's power as recorded.
    pub totals: Vec<f32>,
    /// Its power in the bands that the recording has.
    pub power: Matrix,
    /// The piece's samples, if it has any, and its frames that come before these.
    pub samples: Vec<f32>,
    pub lead: usize,
    /// Each frame's level for the filter, and for the guide if there is one.
    pub levels: Vec<f32>,
    pub guide_levels: Vec<f32>,
    /// The floor in the mixtures' bands, where the model has one for a whole piece.
    background: Option<Vec<f32>>,
}

/// Frames long before the core serve only to find a whole piece's level and floor.
pub fn normalise(settings: &Settings, Piece { number, samples, power, bands, core, .. }: Piece) -> Normalised {
    let (lead, is_local) =
        (core.start.saturating_sub(settings.history()), matches!(settings.level, Level::Local { .. }));
    let first = if is_local { lead } else { 0 };
    let power = power.slice(s![first.., ..bands]).as_standard_layout().into_owned();
    let totals = level::totals(&power);
    let background = |quantile: f32| level::background(&settings.mixture_power(&power), &totals, quantile);
    let levels = |level: Level| level.of(&totals).split_off(lead - first);
    Normalised {
        number,
        core: core.start - lead..core.end - lead,
        samples,
        lead,
        levels: levels(settings.level),
        guide_levels: settings.guide.as_ref().map_or_else(Vec::new, |guide| levels(guide.input.level)),
        background: settings.floor.filter(|_| !is_local).map(|floor| background(floor.quantile)),
        totals: totals[lead - first..].to_vec(),
        power: if lead > first { power.copy_rows(lead..power.nrows()) } else { power },
    }
}

impl Normalised {
    /// The power in the mixtures' bands that the recording has, and its floor, both relative to the level.
    pub fn observed(&self, settings: &Settings) -> [Matrix; 2] {
        let (mut grouped, log_offset) = (settings.mixture_power(&self.power), settings.log_offset());
        let mut floor = match (&self.background, settings.floor, settings.level) {
            (Some(background), ..) => Matrix::from_shape_fn(grouped.dim(), |(_, band)| background[band]),
            (None, Some(_), Level::Local { behind, ahead, .. }) => level::running_floor(&grouped, behind, ahead),
            _ => Matrix::zeros(grouped.dim()),
        };
        for ((grouped, floor), level) in grouped.row_slices_mut().zip(floor.row_slices_mut()).zip(&self.levels) {
            let scale =
                settings.floor.map_or(0.0, |rule| (rule.ceiling * level / floor.iter().sum::<f32>()).min(rule.to_mean));
            floor.iter_mut().for_each(|power| *power = *power * scale / level + log_offset);
            grouped.iter_mut().for_each(|power| *power = *power / level + log_offset);
        }
        [grouped, floor]
    }
}
