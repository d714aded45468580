//! A recording's own level and noise floor, so that turning it up or down changes nothing.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::error::{Result, all_within};
use crate::matrix::{Matrix, Rows};

/// A clip is sounding where its power is at least this share of its peak: within 25 dB.
const SOUNDING: f32 = 0.003_162;

/// A source is still sounding through pauses of up to this many seconds, such as those between barks.
pub const PAUSE: f64 = 1.0;

/// Frames below this, -100 dB of full scale, are silence.
pub const SILENCE: f32 = 1e-10;

/// Each frame's power over all bands.
pub fn totals(power: &Matrix) -> Vec<f32> {
    power.row_slices().map(|row| row.iter().sum()).collect()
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

/// The steady background in each band: the power that it stays above for all but `share` of the time. Stretches of
/// digital silence are left out.
pub fn background(power: &Matrix, totals: &[f32], share: f32) -> Vec<f32> {
    let heard =
        |band: usize| power.column_cells(band).zip(totals).filter(|&(_, &total)| total > 0.0).map(|(power, _)| power);
    (0..power.ncols()).map(|band| quantile(heard(band), share)).collect()
}
