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
    let mut evidence = match guidance.zip(settings.guide.as_ref()) {
        Some((guidance, guide)) => {
            Some(guidance.log_odds.mapv(|odds| guide.weight * odds.clamp(-guide.limit, guide.limit) + bias))
        }
        None => (bias != 0.0 || settings.unknown_bias != 0.0)
            .then(|| Matrix::from_elem((piece.power.nrows(), settings.sources()), bias)),
    };
    for row in evidence.iter_mut().flat_map(Matrix::row_slices_mut) {
        row[settings.classes.len()..].iter_mut().for_each(|unknown| *unknown += settings.unknown_bias);
    }
    let [power, floor] = piece.observed(settings);
    Stream { key: key(piece, seed), power, floor, floor_spread: settings.floor_spread(), evidence }
}

pub fn key(piece: &Normalised, seed: u64) -> Key {
    Key::new(seed, piece.number as u64)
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
            let presence = known(&blended(settings, &smoothing, guided, posterior));
            let expected = |row: usize, sum: f32| {
                guided
                    .map_or(sum, |(guidance, guide)| sum + guide.count_share * (guidance.count[core.start + row] - sum))
            };
            let trust =
                |row: usize| guidance.map_or(1.0, |guidance| trust(settings, &smoothing, guidance, core.start + row));
            (presence.clone(), with_counting(presence, &smoothing, expected, trust))
        }
    };
    for row in (0..core.len()).filter(|row| piece.totals[core.start + row] <= level::SILENCE) {
        presence.row_slice_mut(row).fill(0.0);
        support.row_slice_mut(row).fill(0.0);
    }
    FrameScores { presence, support, totals: piece.totals[core].to_vec(), own: None, tones: Vec::new() }
}

/// Applies [`Smoothing::distrust`] to a frame.
fn trust(settings: &Settings, smoothing: &Smoothing, guidance: &Guidance, frame: usize) -> f32 {
    1.0 - smoothing.distrust * guidance.log_odds.get([frame, settings.classes.len()]).map_or(0.0, |&odds| sigmoid(odds))
}

fn blended(
    settings: &Settings,
    smoothing: &Smoothing,
    guided: Option<(&Guidance, &GuideSettings)>,
    posterior: &Posterior,
) -> Matrix {
    let mut presence = posterior.presence.clone();
    if let Some((guidance, guide)) = guided {
        for (frame, (chances, odds)) in presence.row_slices_mut().zip(guidance.log_odds.row_slices()).enumerate() {
            let trust = trust(settings, smoothing, guidance, frame);
            for (chance, odds) in chances.iter_mut().zip(odds) {
                let own = sigmoid(guide.slope * odds);
                *chance += smoothing.guide_share * (own - *chance);
                *chance -= (1.0 - trust) * (*chance - own).max(0.0);
            }
        }
    }
    for (index, class) in settings.classes.iter().enumerate().filter(|(_, class)| class.rule.blur > 0) {
        let means = moving_average(&from_cells(1, presence.column(index).to_vec()), class.rule.blur);
        presence.column_mut(index).assign(&means.column(0));
    }
    presence
}

/// For each frame of the core, the chance that a sound outside the classes stands out. Where the guide cannot tell,
/// the filter's unknown source stands for that.
pub fn salience(
    settings: &Settings,
    piece: &Normalised,
    guidance: Option<&Guidance>,
    posterior: &Posterior,
) -> Vec<f32> {
    let chance = |frame: usize| match guidance.and_then(|guidance| guidance.salient.as_ref()) {
        _ if piece.totals[frame] <= level::SILENCE => 0.0,
        Some(salient) => salient[frame],
        None => posterior.presence.get([frame, settings.classes.len()]).copied().unwrap_or(0.0),
    };
    piece.core.clone().map(chance).collect()
}

/// Applies [`Smoothing::counting`]. `expected` gives a frame's number of sources from the sum of its probabilities.
fn with_counting(
    mut presence: Matrix,
    smoothing: &Smoothing,
    expected: impl Fn(usize, f32) -> f32,
    trust: impl Fn(usize) -> f32,
) -> Matrix {
    let mut leaders: Vec<(f32, usize)> = Vec::new();
    for (frame, row) in presence.row_slices_mut().enumerate() {
        let (expected, trust) = (expected(frame, row.iter().sum()), trust(frame));
        // An unlikely class is not promoted, however many others are as unlikely.
        leaders.clear();
        leaders.extend(row.iter().copied().zip(0..).filter(|(chance, _)| *chance > smoothing.least_promoted));
        let order = |a: &(f32, usize), b: &(f32, usize)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
        let promoted = expected.ceil() as usize;
        if promoted < leaders.len() {
            leaders.select_nth_unstable_by(promoted, order);
            leaders.truncate(promoted);
        }
        leaders.sort_unstable_by(order);
        row.iter_mut().for_each(|support| *support -= 0.5 * smoothing.counting);
        for (rank, &(chance, class)) in leaders.iter().enumerate() {
            row[class] = chance + smoothing.counting * (expected - rank as f32 - 0.5).clamp(-0.5, 0.5 * trust);
        }
    }
    presence
}
