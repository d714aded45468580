//! Joining the guide and the filter: the guide's evidence going in, and both their probabilities coming out.

use ndarray::s;

use super::normalise::Normalised;
use crate::features::level;
use crate::filter::{FilterSpec, Key, Posterior, Stream};
use crate::guide::Guidance;
use crate::matrix::{Matrix, Rows, from_cells, moving_average};
use crate::model::{GuideSettings, Mixture, Readout, Settings, Smoothing, sigmoid};
use crate::pipeline::FrameScores;

/// The filter that some settings ask for.
pub fn filter_spec<'a>(settings: &Settings, mixtures: &'a [Mixture]) -> FilterSpec<'a> {
    let smoothing = match settings.readout {
        Readout::Count => None,
        Readout::Smoothed(smoothing) => Some([smoothing.birth, smoothing.death]),
    };
    FilterSpec { density: settings.density, mixtures, moves: settings.moves, smoothing, particles: settings.particles }
}

/// The filter's input.
pub fn stream(settings: &Settings, piece: &Normalised, guidance: Option<&Guidance>, seed: u64) -> Stream {
    let bias = settings.source_bias;
    let evidence = match guidance.zip(settings.guide.as_ref()) {
        Some((guidance, guide)) => {
            Some(guidance.log_odds.mapv(|odds| guide.weight * odds.clamp(-guide.limit, guide.limit) + bias))
        }
        None => (bias != 0.0).then(|| Matrix::from_elem((piece.power.nrows(), settings.sources()), bias)),
    };
    let (key, floor_spread) = (Key::new(seed, piece.number as u64), settings.floor.map_or(0.0, |floor| floor.spread));
    Stream { key, power: piece.grouped.clone(), floor: piece.floor.clone(), floor_spread, evidence }
}

/// The decoder's input for a piece's core.
pub fn fuse(
    settings: &Settings,
    piece: &Normalised,
    guidance: Option<&Guidance>,
    posterior: &Posterior,
) -> FrameScores {
    let (core, guided) = (piece.core.clone(), guidance.zip(settings.guide.as_ref()));
    let known = |all: &Matrix| all.slice(s![core.clone(), ..settings.classes.len()]).as_standard_layout().into_owned();
    let (mut presence, mut support) = match settings.readout {
        Readout::Count => (known(&posterior.presence), known(&posterior.answer.mapv(f32::from))),
        Readout::Smoothed(smoothing) => {
            let presence = known(&blended(settings, smoothing.guide_share, guided, posterior));
            let expected = |row: usize, sum: f32| {
                guided
                    .map_or(sum, |(guidance, guide)| sum + guide.count_share * (guidance.count[core.start + row] - sum))
            };
            (presence.clone(), with_counting(presence, &smoothing, expected))
        }
    };
    let hiss = guided.map(|(guidance, guide)| (hiss_weight(guide, piece, guidance), &guidance.hiss));
    for (row, frame) in core.clone().enumerate() {
        let empty = hiss.map_or(0.0, |(weight, hiss)| weight * hiss[frame]);
        let kept = if piece.totals[frame] > level::SILENCE { 1.0 - empty } else { 0.0 };
        presence.row_slice_mut(row).iter_mut().chain(support.row_slice_mut(row)).for_each(|value| *value *= kept);
    }
    FrameScores { presence, support, totals: piece.totals[core].to_vec(), tones: Vec::new() }
}

fn blended(
    settings: &Settings,
    share: f32,
    guided: Option<(&Guidance, &GuideSettings)>,
    posterior: &Posterior,
) -> Matrix {
    let mut presence = posterior.presence.clone();
    if let Some((guidance, guide)) = guided {
        presence.zip_mut_with(&guidance.log_odds, |chance, odds| {
            *chance += share * (sigmoid(guide.slope * odds) - *chance)
        });
    }
    for (index, class) in settings.classes.iter().enumerate().filter(|(_, class)| class.rule.blur > 0) {
        let means = moving_average(&from_cells(1, presence.column(index).to_vec()), class.rule.blur);
        presence.column_mut(index).assign(&means.column(0));
    }
    presence
}

/// From 0 to 1: how far hiss is that of a recording in which nothing happens, rather than a spell of heavy rain.
fn hiss_weight(guide: &GuideSettings, piece: &Normalised, guidance: &Guidance) -> f32 {
    let ramp = |value: f32, [from, to]: [f32; 2]| ((value - from) / (to - from)).clamp(0.0, 1.0);
    let share = guidance.hiss.iter().sum::<f32>() / guidance.hiss.len().max(1) as f32;
    ramp(piece.quiet_db, guide.hiss_db) * ramp(share, guide.hiss_shares)
}

/// Applies [`Smoothing::counting`]. `expected` gives a frame's number of sources from the sum of its probabilities.
fn with_counting(mut presence: Matrix, smoothing: &Smoothing, expected: impl Fn(usize, f32) -> f32) -> Matrix {
    let mut before = vec![0.0; presence.ncols()];
    for (frame, row) in presence.row_slices_mut().enumerate() {
        before.copy_from_slice(row);
        let expected = expected(frame, before.iter().sum());
        for (class, support) in row.iter_mut().enumerate() {
            // An unlikely class is not promoted, however many others are as unlikely.
            let ahead = |&(other, &chance): &(usize, &f32)| (chance, class) > (*support, other);
            let likely = *support > smoothing.least_promoted;
            let rank = if likely { before.iter().enumerate().filter(ahead).count() as f32 } else { f32::MAX };
            *support += smoothing.counting * (expected - rank - 0.5).clamp(-0.5, 0.5);
        }
    }
    presence
}
