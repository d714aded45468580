//! A recording's own level and noise floor, so that turning it up or down changes nothing.

use std::ops::Range;

use ndarray::{Array1, ArrayView2, Axis};
use serde::{Deserialize, Serialize};

use crate::error::{Result, all_within, within};
use crate::matrix::{Matrix, Rows};

/// A clip is sounding where its power is at least this share of its peak: within 25 dB.
const SOUNDING: f32 = 0.003_162;

/// A source is still sounding through pauses of up to this many seconds, such as those between barks.
pub const PAUSE: f64 = 1.0;

/// Frames below this, -100 dB of full scale, are silence.
pub const SILENCE: f32 = 1e-10;

/// The running floor is the lowest mean of so many frames.
pub const SPAN: usize = 4;

/// Each frame's power over all bands.
pub fn totals(power: &Matrix) -> Vec<f32> {
    power.rows().into_iter().map(|row| row.sum()).collect()
}

/// The value that `share` of `values` lie below, or 0 if there are none.
pub fn quantile(values: impl IntoIterator<Item = f32>, share: f32) -> f32 {
    let mut values: Vec<f32> = values.into_iter().collect();
    let Some(last) = values.len().checked_sub(1) else { return 0.0 };
    *values.select_nth_unstable_by((last as f32 * share).round() as usize, f32::total_cmp).1
}

/// Which frames of a clip of one source hold that source.
pub fn sounding(totals: &[f32]) -> Vec<bool> {
    let least = (quantile(totals.iter().copied(), 1.0) * SOUNDING).max(SILENCE);
    totals.iter().map(|&total| total >= least).collect()
}

/// The runs of true flags, joined across gaps of up to `gap`.
pub fn runs(flags: impl IntoIterator<Item = bool>, gap: usize) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for (index, _) in flags.into_iter().enumerate().filter(|&(_, flag)| flag) {
        match runs.last_mut() {
            Some(run) if index - run.end <= gap => run.end = index + 1,
            _ => runs.push(index..index + 1),
        }
    }
    runs
}

/// The mean power of the sounding frames of a clip of one source.
pub fn clip_level(totals: &[f32]) -> f32 {
    let loud: Vec<f32> = totals.iter().zip(sounding(totals)).filter(|&(_, on)| on).map(|(&total, _)| total).collect();
    (loud.iter().sum::<f32>() / loud.len().max(1) as f32).max(SILENCE)
}

/// How the power of a typical source in a recording is found: it is the geometric mean of the loud frames. Neither
/// long silences nor a few loud bangs move it much.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reference {
    /// A frame is loud if it has more than `share` of the power at this quantile.
    pub quantile: f32,
    pub share: f32,
    /// Quieter recordings are not turned up further, or the dither of 16-bit silence would be heard as rain.
    pub quietest: f32,
}

impl Reference {
    pub const USUAL: Self = Self { quantile: 0.98, share: 0.1, quietest: 1e-8 };

    pub fn check(&self) -> Result<()> {
        all_within("a setting of the reference level", [self.quantile, self.share, self.quietest], 1e-20, 1.0)
    }

    pub fn of(&self, totals: &[f32]) -> f32 {
        let least = quantile(totals.iter().copied(), self.quantile) * self.share;
        let loud: Vec<f32> = totals.iter().filter(|&&total| total > least).map(|total| total.ln()).collect();
        if loud.is_empty() { 0.0 } else { (loud.iter().sum::<f32>() / loud.len() as f32).exp() }.max(self.quietest)
    }
}

/// In a frame's level, no power counts for more than `ratio` times the highest within `near` frames of it. So a bang
/// does not drown the sounds round it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cap {
    pub near: usize,
    pub ratio: f32,
}

impl Cap {
    fn at(&self, totals: &[f32], frame: usize) -> f32 {
        let near = &totals[frame.saturating_sub(self.near)..totals.len().min(frame + self.near + 1)];
        self.ratio * near.iter().copied().fold(0.0, f32::max)
    }
}

/// What each frame's power is measured against.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Level {
    /// A mean of the power from `behind` frames before to `ahead` frames after, with less weight towards those ends.
    /// With `orders` of `[a, b]` it is Gini's mean, `(sum of power^a / sum of power^b)^(1 / (a - b))`. It is at least `quietest`.
    Local { behind: usize, ahead: usize, orders: [f32; 2], quietest: f32, cap: Option<Cap> },
    /// One level for a whole piece of a recording.
    Piece(Reference),
}

impl Level {
    pub fn check(&self) -> Result<()> {
        match *self {
            Self::Local { behind, ahead, orders: [a, b], quietest, cap } => {
                if let Some(Cap { near, ratio }) = cap {
                    within("the reach of the level's cap", near, 0, behind.min(ahead))?;
                    within("the level's cap", ratio, 1.0, 1e9)?;
                }
                all_within("the level's reach", [behind, ahead], 1, 1024)?;
                all_within("an order of the level's mean", [a, b, a - b - 0.05], 0.0, 1.0)?;
                within("the lowest level", quietest, 1e-20, 1.0)
            }
            Self::Piece(reference) => reference.check(),
        }
    }

    /// The level in each frame.
    pub fn of(&self, totals: &[f32]) -> Vec<f32> {
        let (behind, ahead, orders, quietest, cap) = match *self {
            Self::Local { behind, ahead, orders, quietest, cap } => (behind, ahead, orders, quietest, cap),
            Self::Piece(reference) => return vec![reference.of(totals); totals.len()],
        };
        let caps: Vec<f32> = (0..totals.len()).map(|frame| cap.map_or(f32::MAX, |cap| cap.at(totals, frame))).collect();
        // Running sums would carry a bang's rounding error on into the quiet after it.
        let [high, low] = orders.map(|order| {
            let [values, caps] =
                [totals, &caps].map(|all| all.iter().map(|power| power.powf(order)).collect::<Vec<f32>>());
            let mut sums = vec![0.0; totals.len()];
            for at in 0..=behind + ahead {
                let weight =
                    ((at + 1) as f32 / (behind + 1) as f32).min((behind + ahead + 1 - at) as f32 / (ahead + 1) as f32);
                let first = behind.saturating_sub(at).min(totals.len());
                let pairs = sums[first..]
                    .iter_mut()
                    .zip(&caps[first..])
                    .zip(&values[at.saturating_sub(behind).min(totals.len())..]);
                pairs.for_each(|((sum, cap), value)| *sum += weight * value.min(*cap));
            }
            sums
        });
        high.into_iter()
            .zip(low)
            .map(|(high, low)| (high / (low + f32::MIN_POSITIVE)).powf(1.0 / (orders[0] - orders[1])).max(quietest))
            .collect()
    }
}

/// The lowest power that each band holds for a few frames, from `behind` frames before each to `ahead` after.
pub fn running_floor(power: &Matrix, behind: usize, ahead: usize) -> Matrix {
    let (frames, bands) = power.dim();
    let mut floor = Matrix::zeros(power.dim());
    // The means of blocks of frames stand for them, which smooths noise and spares most of the comparisons.
    let mean = |block: ArrayView2<f32>| block.sum_axis(Axis(0)) / block.nrows() as f32;
    let means: Vec<_> = power.axis_chunks_iter(Axis(0), SPAN).map(mean).collect();
    for (block, mut rows) in floor.axis_chunks_iter_mut(Axis(0), SPAN).enumerate() {
        let (mut lowest, [before, after]) =
            (Array1::from_elem(bands, f32::MAX), [behind, ahead].map(|reach| (reach / SPAN).saturating_sub(1)));
        for means in &means[block.saturating_sub(before)..(block + after + 1).min(frames.div_ceil(SPAN))] {
            lowest.zip_mut_with(means, |lowest, &mean| *lowest = if mean < *lowest { mean } else { *lowest });
        }
        rows.assign(&lowest);
    }
    floor
}

/// The steady background in each band: the power that it stays above for all but `share` of the time. Stretches of
/// digital silence are left out.
pub fn background(power: &Matrix, totals: &[f32], share: f32) -> Vec<f32> {
    let heard =
        |band: usize| power.column_cells(band).zip(totals).filter(|&(_, &total)| total > 0.0).map(|(power, _)| power);
    (0..power.ncols()).map(|band| quantile(heard(band), share)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const LOCAL: Level = Level::Local {
        behind: 20,
        ahead: 8,
        orders: [1.0, 0.5],
        quietest: 1e-20,
        cap: Some(Cap { near: 1, ratio: 2.0 }),
    };

    proptest! {
        #![proptest_config(crate::testing::seeded(32))]

        #[test]
        fn the_local_level_is_its_definition(totals in prop::collection::vec(1e-6f32..1e3, 1..80)) {
            for (frame, level) in LOCAL.of(&totals).into_iter().enumerate() {
                let weight = |other: usize| (1.0 - other.abs_diff(frame) as f64 / if other < frame { 21.0 } else { 9.0 }).max(0.0);
                let near = totals.iter().enumerate().filter(|(at, _)| at.abs_diff(frame) <= 1);
                let cap = 2.0 * near.map(|(_, total)| *total).fold(0.0, f32::max);
                let sum = |order: f64| totals.iter().enumerate().map(|(at, &total)| weight(at) * f64::from(total.min(cap)).powf(order)).sum::<f64>();
                prop_assert!((f64::from(level) / (sum(1.0) / sum(0.5)).powi(2) - 1.0).abs() < 1e-4);
            }
        }

        #[test]
        fn a_bang_changes_no_level_or_floor_out_of_its_reach(totals in prop::collection::vec(1e-6f32..1.0, 80), at in 0usize..80) {
            let mut louder = totals.clone();
            louder[at] = 1e9;
            let [plain, changed] = [totals, louder].map(|totals| (LOCAL.of(&totals), running_floor(&crate::matrix::from_cells(1, totals), 20, 8)));
            for frame in (0..80).filter(|&frame| frame + 8 < at || frame > at + 20) {
                prop_assert_eq!((plain.0[frame], plain.1[[frame, 0]]), (changed.0[frame], changed.1[[frame, 0]]));
            }
        }
    }
}
