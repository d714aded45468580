//! From a piece's band powers to the filter's input, and from the filter's output to an answer for each frame.

use std::ops::Range;

use super::tracker::Frames;
use crate::engine::Key;
use crate::features::level;
use crate::filter::{Design, Posterior, Stream};
use crate::grid::Grid;
use crate::guide::Network;
use crate::model::{GUIDE_COUNTS, Mixture, Model, Readout, Settings, Smoothing, sigmoid};

/// The guide is surer of new recordings than it should be. Its log-odds are scaled by this to give a probability.
const GUIDE_SLOPE: f32 = 0.6;

/// The share of the expected number of sources that is the guide's own count, rather than the sum over classes.
const COUNT_SHARE: f32 = 0.6;

/// The least probability that the expected number of sources can promote.
const LEAST_PROMOTED: f32 = 0.1;

/// A recorder's hiss lasts. It silences nothing below the first of these shares of a segment, and fully from the second.
const HISS_SHARES: [f32; 2] = [0.4, 0.65];

/// The filter that some settings ask for.
pub fn design<'a>(settings: &Settings, mixtures: &'a [Mixture]) -> Design<'a> {
    let smoothing = match settings.readout {
        Readout::Count => None,
        Readout::Smoothed(smoothing) => Some([smoothing.birth, smoothing.death]),
    };
    Design { density: settings.density, mixtures, moves: settings.moves, smoothing, particles: settings.particles }
}

/// The band powers of one piece of a recording.
#[derive(Clone, Debug)]
pub struct Segment {
    pub number: usize,
    /// Only the bands that the recording has.
    pub power: Grid,
    /// The first frames, which serve only to judge the level and the noise floor.
    pub past: usize,
    /// The frames that it answers for, counted from after those.
    pub core: Range<usize>,
}

/// All that the filter and the rules need to know of a segment. None of it depends on what calibration chooses.
#[derive(Clone, Debug)]
pub struct Heard {
    number: usize,
    core: Range<usize>,
    /// Each frame's power as recorded.
    totals: Vec<f32>,
    /// In the mixtures' bands, and relative to the reference level.
    power: Grid,
    floor: Vec<f32>,
    /// The guide's, for each source, then for the counts, and last for hiss.
    log_odds: Option<Grid>,
    steadiness: f32,
    /// A picture of its core, where one is wanted.
    pub spectrogram: Option<Grid<u8>>,
}

impl Heard {
    /// Brings a segment to the level that the model was trained at, finds its noise floor, and runs the guide.
    pub fn new(model: &Model, segment: &Segment) -> Self {
        let settings = &model.settings;
        let totals = level::totals(&segment.power);
        let reference = level::reference(&totals);
        let (power, present) = (segment.power.map(|power| power / reference), segment.past..segment.power.len());
        let log_odds = settings.guide.as_ref().map(|guide| {
            let layers = guide.layers(settings.features.bands, settings.sources());
            Network { layers: &layers, weights: &model.guide }.log_odds(&power.slice(present.clone()))
        });
        let (power, mut floor) = (settings.mixture_power(&power), Vec::new());
        if let Some(rule) = settings.floor {
            let background = level::background(&power, &totals, rule.quantile);
            // A band's mean lies above its low quantile, by about this factor for steady noise.
            let scale = (rule.ceiling / background.iter().sum::<f32>()).min(2.0);
            floor = background.iter().map(|power| power * scale + settings.veil()).collect();
        }
        let (veil, steadiness) =
            (settings.veil(), level::steadiness(&totals) * log_odds.as_ref().map_or(0.0, lasting_hiss));
        let (totals, power) = (totals[present.clone()].to_vec(), power.slice(present).map(|power| power + veil));
        Self {
            number: segment.number,
            core: segment.core.clone(),
            totals,
            power,
            floor,
            log_odds,
            steadiness,
            spectrogram: None,
        }
    }

    /// The filter's input.
    pub fn stream(&self, settings: &Settings, seed: u64) -> Stream {
        let (weight, bias) = (settings.guide_weight, settings.source_bias);
        let evidence = match &self.log_odds {
            Some(log_odds) => Some(Grid::from_fn(log_odds.len(), settings.sources(), |frame, source| {
                weight * log_odds[frame][source].clamp(-12.0, 12.0) + bias
            })),
            None => (bias != 0.0).then(|| Grid::filled(self.power.len(), settings.sources(), bias)),
        };
        Stream {
            key: Key::new(seed, self.number as u64),
            power: self.power.clone(),
            floor: self.floor.clone(),
            floor_spread: settings.floor.map_or(0.0, |floor| floor.spread),
            evidence,
        }
    }

    /// The answer for the segment's core.
    pub fn frames(&self, settings: &Settings, posterior: &Posterior) -> Frames {
        let (core, classes) = (self.core.clone(), settings.classes.len());
        let known = |grid: &Grid| Grid::from_fn(core.len(), classes, |row, class| grid[core.start + row][class]);
        let (mut presence, mut support) = match settings.readout {
            Readout::Count => (known(&posterior.presence), known(&posterior.answer.map(f32::from))),
            Readout::Smoothed(smoothing) => {
                let presence = known(&self.blended(settings, &smoothing, posterior));
                let counted = |row: usize| {
                    Some(
                        self.log_odds.as_ref()?[core.start + row][settings.sources()..][..GUIDE_COUNTS]
                            .iter()
                            .map(|&odds| sigmoid(odds))
                            .sum(),
                    )
                };
                (presence.clone(), with_counting(presence, smoothing.counting, counted))
            }
        };
        let totals = self.totals[core].to_vec();
        for (row, &total) in totals.iter().enumerate() {
            let kept = if total > level::SILENCE { 1.0 - self.emptiness(self.core.start + row) } else { 0.0 };
            presence[row].iter_mut().chain(&mut support[row]).for_each(|value| *value *= kept);
        }
        Frames { presence, support, totals, tones: Vec::new() }
    }

    /// The chance that a frame is only the hiss of a recording in which nothing happens. Where a recording has
    /// quieter moments, what sounds like hiss is a source.
    fn emptiness(&self, frame: usize) -> f32 {
        self.log_odds.as_ref().map_or(0.0, |log_odds| self.steadiness * sigmoid(log_odds[frame][log_odds.width() - 1]))
    }

    fn blended(&self, settings: &Settings, smoothing: &Smoothing, posterior: &Posterior) -> Grid {
        let mut presence = posterior.presence.clone();
        if let Some(log_odds) = &self.log_odds {
            for (presence, log_odds) in presence.rows_mut().zip(log_odds.rows()).flat_map(|(a, b)| a.iter_mut().zip(b))
            {
                *presence += smoothing.guide_share * (sigmoid(GUIDE_SLOPE * log_odds) - *presence);
            }
        }
        for (index, class) in settings.classes.iter().enumerate().filter(|(_, class)| class.rule.blur > 0) {
            let blurred = Grid::from_cells(1, presence.column(index).collect()).blurred(class.rule.blur);
            presence.rows_mut().zip(blurred.cells()).for_each(|(row, &mean)| row[index] = mean);
        }
        presence
    }
}

/// From 0 to 1: how far the guide hears hiss all through a segment, rather than in a spell of heavy rain.
fn lasting_hiss(log_odds: &Grid) -> f32 {
    let share = log_odds.column(log_odds.width() - 1).map(sigmoid).sum::<f32>() / log_odds.len().max(1) as f32;
    ((share - HISS_SHARES[0]) / (HISS_SHARES[1] - HISS_SHARES[0])).clamp(0.0, 1.0)
}

/// Applies [`Smoothing::counting`]. `counted` gives the guide's own expected number of sources in a frame.
fn with_counting(mut presence: Grid, weight: f32, counted: impl Fn(usize) -> Option<f32>) -> Grid {
    let mut before = vec![0.0; presence.width()];
    for (frame, row) in presence.rows_mut().enumerate() {
        before.copy_from_slice(row);
        let sum: f32 = before.iter().sum();
        let expected = counted(frame).map_or(sum, |count| sum + COUNT_SHARE * (count - sum));
        for (class, support) in row.iter_mut().enumerate() {
            // An unlikely class is not promoted, however many others are as unlikely.
            let ahead = |&(other, &chance): &(usize, &f32)| (chance, class) > (*support, other);
            let rank = if *support > LEAST_PROMOTED {
                before.iter().enumerate().filter(ahead).count() as f32
            } else {
                f32::MAX
            };
            *support += weight * (expected - rank - 0.5).clamp(-0.5, 0.5);
        }
    }
    presence
}
