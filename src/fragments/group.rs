//! Grouping prominent cells into fragments.
//!
//! In each frame, the cells that follow the strongest pitch make one piece in each of a few wide ranges of bands, and
//! the other cells one piece in each of several narrower ranges. A piece continues the fragment before it, unless it
//! has an onset, its pitch has jumped, or it shares no band with it.

use super::Cues;
use crate::grid::Grid;
use crate::hmm::Fragment;
use crate::knob;

/// The fragments of a stretch of sound.
#[derive(Clone, Debug)]
pub struct Grouping {
    /// In the order that they start.
    pub fragments: Vec<Fragment>,
    /// Each cell's fragment, if it is in one.
    pub labels: Grid<Option<u32>>,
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
pub fn group(power: &Grid, prominence: &Grid, cues: &Cues, typical: Option<f32>) -> Grouping {
    let (voiced_ranges, other_ranges) = (knob("VR", 2.0) as usize, knob("OR", 4.0) as usize);
    let (bands, periodicity) = (power.width(), cues.periodicity.blurred(knob("PB", 1.0) as usize));
    let mut grouping = Grouping { fragments: Vec::new(), labels: Grid::filled(power.len(), bands, None) };
    let mut before = vec![Piece::default(); voiced_ranges + other_ranges];
    let (prominent, periodic, onset, longest) =
        (knob("PROM", 4.0), knob("PER", 0.45), knob("ONSET", 4.0), knob("LONG", 30.0) as usize);
    let (weight, share, bias) = (knob("PW", 0.3), knob("PS", 0.5), knob("PBIAS", 0.0));
    for frame in 0..power.len() {
        let mut pieces = vec![Piece::default(); before.len()];
        for band in (0..bands).filter(|&band| prominence[frame][band] > prominent) {
            let voiced = periodicity[frame][band] > periodic;
            let piece = &mut pieces
                [if voiced { band * voiced_ranges / bands } else { voiced_ranges + band * other_ranges / bands }];
            piece.bands.push(band);
            piece.power += power[frame][band];
        }
        for (slot, (piece, before)) in
            pieces.iter_mut().zip(&before).enumerate().filter(|(_, (piece, _))| !piece.bands.is_empty())
        {
            let touches = piece.bands.iter().any(|band| before.bands.contains(band));
            let continues = touches && grouping.fragments[before.fragment].frames.len() < longest && {
                let jump = (cues.period[frame] / cues.period[frame - 1]).ln().abs();
                let was: f32 = piece.bands.iter().map(|&band| power[frame - 1][band]).sum();
                let rising = piece.power > onset * was && grouping.fragments[before.fragment].frames.len() > 2;
                !rising && (slot >= voiced_ranges || jump < 0.12)
            };
            if !continues {
                grouping.fragments.push(Fragment { frames: frame..frame, slot, prior: 0.0 });
            }
            piece.fragment = if continues { before.fragment } else { grouping.fragments.len() - 1 };
            let fragment = &mut grouping.fragments[piece.fragment];
            fragment.frames.end = frame + 1;
            for &band in &piece.bands {
                grouping.labels[frame][band] = Some(piece.fragment as u32);
                fragment.prior += typical.map_or(0.0, |typical| {
                    bias + weight * typical.max(0.0) * (periodicity[frame][band] - share * typical)
                });
            }
        }
        before = pieces;
    }
    grouping
}
