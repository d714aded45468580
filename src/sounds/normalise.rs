//! The first stage: band powers at the level that the model was trained at, and their noise floor.

use std::ops::Range;

use ndarray::s;

use crate::features::level::{self, Level};
use crate::guide::input;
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
    /// Its power in the bands that the recording has.
    pub power: Matrix,
    /// The piece's samples, if it has any, and its frames that come before these.
    pub samples: Vec<f32>,
    pub lead: usize,
    /// What the guide sees, if there is one.
    pub input: Matrix,
    /// The power in the mixtures' bands that the recording has, and its floor, both relative to the level.
    pub grouped: Matrix,
    pub floor: Matrix,
}

/// Frames long before the core serve only to find the level and the floor.
pub fn normalise(settings: &Settings, Piece { number, samples, power, bands, core, .. }: Piece) -> Normalised {
    let past = core.start.saturating_sub(settings.margin);
    let unused =
        if let Level::Local { .. } = settings.level { core.start.saturating_sub(settings.history()) } else { 0 };
    let power = power.slice(s![unused.., ..bands]).as_standard_layout().into_owned();
    let (totals, recorded) = (level::totals(&power), settings.mixture_power(&power));
    let levels = settings.level.of(&totals);
    let input = settings
        .guide
        .as_ref()
        .map_or_else(|| Matrix::zeros((totals.len(), 0)), |guide| input(&guide.input, &power, settings.features.bands));
    let mut floor = match (settings.floor, settings.level) {
        (None, _) => Matrix::zeros(recorded.dim()),
        (Some(_), Level::Local { behind, ahead, .. }) => level::running_floor(&recorded, behind, ahead),
        (Some(rule), Level::Piece(_)) => {
            let background = level::background(&recorded, &totals, rule.quantile);
            Matrix::from_shape_fn(recorded.dim(), |(_, band)| background[band])
        }
    };
    let (mut grouped, log_offset) = (recorded, settings.log_offset());
    for ((grouped, floor), level) in grouped.row_slices_mut().zip(floor.row_slices_mut()).zip(levels) {
        let scale =
            settings.floor.map_or(0.0, |rule| (rule.ceiling * level / floor.iter().sum::<f32>()).min(rule.to_mean));
        floor.iter_mut().for_each(|power| *power = *power * scale / level + log_offset);
        grouped.iter_mut().for_each(|power| *power = *power / level + log_offset);
    }
    let present = past - unused..totals.len();
    let [power, input, grouped, floor] =
        [power, input, grouped, floor].map(|all| if present.start > 0 { all.copy_rows(present.clone()) } else { all });
    Normalised {
        number,
        core: core.start - past..core.end - past,
        totals: totals[present].to_vec(),
        power,
        samples,
        lead: past,
        input,
        grouped,
        floor,
    }
}
