//! Examples for the classifier to learn from, which `scripts/alarms` gets through `examples/alarm_terms.rs`.

use super::groups::groups;
use super::terms::{TERMS, describe};
use super::tracks::{TRACKING, analyse};
use crate::error::Result;
use crate::features::Extractor;
use crate::matrix::{Matrix, Rows};

/// Takes a scene at 16 kHz, and the alarm in it alone. Gives a row for each group that could be an alarm: its first
/// frame, its number of frames, its power, the share of its leader's power that is the alarm's, and then its terms.
pub fn examples(scene: &[f32], alarm: &[f32]) -> Result<Matrix> {
    let extractor = Extractor::new(TRACKING)?;
    let (analysis, mut alone) = (analyse(&extractor, scene), Vec::new());
    extractor.spectra(alarm, |power| alone.push(power.to_vec()));
    let groups = groups(&analysis.tracks);
    let ((positions, terms), mut rows) = (describe(&analysis, &groups), Matrix::default((0, 4 + TERMS)));
    for (at, terms) in positions.into_iter().zip(terms.row_slices()) {
        let (leader, frames) = (groups[at].leader(), groups[at].leader().peaks.len() as f32);
        let shares = leader.peaks.iter().zip(alone.iter().skip(leader.start)).map(|(peak, power)| {
            let bin = (peak.hz / analysis.bin_hz).round() as usize;
            (power[bin - 1..=bin + 1].iter().sum::<f32>() / peak.power).min(1.0)
        });
        rows.push_cells(
            &[&[leader.start as f32, frames, groups[at].power, shares.sum::<f32>() / frames], terms].concat(),
        );
    }
    Ok(rows)
}
