//! Grouping prominent cells into fragments.
//!
//! In each frame, the cells that follow the strongest pitch make one piece in each of a few wide ranges of bands, and
//! the other cells one piece in each of several narrower ranges. A piece continues the fragment before it, unless it
//! has an onset, its pitch has jumped, or it shares no band with it.

use super::Cues;
use crate::hmm::Fragment;
use crate::matrix::{Matrix, moving_average};

/// The ranges of bands. Their sum is the most fragments that are ever alive together.
const VOICED_RANGES: usize = 2;
const OTHER_RANGES: usize = 4;

/// Cells that are less far above the noise floor are in no fragment.
const PROMINENT_DB: f32 = 2.5;

/// The periodicity from which a cell follows the pitch.
const PERIODIC: f32 = 0.45;

/// The rise in power from one frame to the next that is an onset, and the change of log-pitch that is a jump.
const ONSET: f32 = 4.0;
const PITCH_JUMP: f32 = 0.12;

/// The most frames in a fragment. Short ones are purer, and the search joins them up.
const LONGEST: usize = 12;

/// The weight of each cell's periodicity in its fragment's prior.
const PRIOR: f32 = 0.7;

#[derive(Clone, Debug)]
pub struct Grouping {
    /// In the order that they start.
    pub fragments: Vec<Fragment>,
    /// Each cell's fragment, if it is in one.
    pub labels: Matrix<Option<u32>>,
}

/// A fragment's part in one frame.
#[derive(Clone, Debug, Default)]
struct Piece {
    bands: Vec<usize>,
    power: f32,
    fragment: usize,
}

/// `prominence` is in decibels over the noise floor. With `typical`, the periodicity of the wanted sound, fragments
/// get a prior from how near they come to it; without, all labellings are equally likely.
pub fn group(power: &Matrix, prominence: &Matrix, cues: &Cues, typical: Option<f32>) -> Grouping {
    let (bands, periodicity) = (power.ncols(), moving_average(&cues.periodicity, 1));
    let mut grouping = Grouping { fragments: Vec::new(), labels: Matrix::from_elem((power.nrows(), bands), None) };
    let mut before = vec![Piece::default(); VOICED_RANGES + OTHER_RANGES];
    for frame in 0..power.nrows() {
        let mut pieces = vec![Piece::default(); before.len()];
        for band in (0..bands).filter(|&band| prominence[[frame, band]] > PROMINENT_DB) {
            let voiced = periodicity[[frame, band]] > PERIODIC;
            let piece = &mut pieces
                [if voiced { band * VOICED_RANGES / bands } else { VOICED_RANGES + band * OTHER_RANGES / bands }];
            piece.bands.push(band);
            piece.power += power[[frame, band]];
        }
        for (slot, (piece, before)) in
            pieces.iter_mut().zip(&before).enumerate().filter(|(_, (piece, _))| !piece.bands.is_empty())
        {
            let touches = piece.bands.iter().any(|band| before.bands.contains(band));
            let continues = touches && grouping.fragments[before.fragment].frames.len() < LONGEST && {
                let jump = (cues.period[frame] / cues.period[frame - 1]).ln().abs();
                let was: f32 = piece.bands.iter().map(|&band| power[[frame - 1, band]]).sum();
                let rising = piece.power > ONSET * was && grouping.fragments[before.fragment].frames.len() > 2;
                !rising && (slot >= VOICED_RANGES || jump < PITCH_JUMP)
            };
            if !continues {
                grouping.fragments.push(Fragment { frames: frame..frame, slot, prior: 0.0 });
            }
            piece.fragment = if continues { before.fragment } else { grouping.fragments.len() - 1 };
            let fragment = &mut grouping.fragments[piece.fragment];
            fragment.frames.end = frame + 1;
            for &band in &piece.bands {
                grouping.labels[[frame, band]] = Some(piece.fragment as u32);
                fragment.prior += typical
                    .map_or(0.0, |typical| PRIOR * typical.max(0.0) * (periodicity[[frame, band]] - typical / 2.0));
            }
        }
        before = pieces;
    }
    grouping
}
