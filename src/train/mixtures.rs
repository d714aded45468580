//! From the frames of a class to the mixture that the engine scores.

use rand::prelude::*;

use rand::rngs::Xoshiro256PlusPlus;
use rayon::prelude::*;

use super::corpus::Take;
use crate::features::level;
use crate::gmm;
use crate::grid::Grid;
use crate::model::{Density, MAX_POWER, MAX_SPREAD, MIN_POWER, Mixture, Settings};

/// The paper's number. Four times as many are no more accurate on new recordings.
const COMPONENTS: usize = 16;

/// In the log domain, no variance is below this, and all are widened by a factor, since new individuals and
/// microphones stray further than the training ones.
const LEAST_LOG_VARIANCE: f64 = 0.25;
const WIDENING: f32 = 1.5;

/// More frames than this add time but no accuracy, so a random sample stands for them.
const MAX_FRAMES: usize = 12_000;

/// A class that sounds alone for fewer frames than this learns from its overlaps too.
const FEW_FRAMES: usize = 64;

/// A mixture for each class, every one of which must be in some take, and then for the unknown source.
pub fn fit_all(settings: &Settings, takes: &[&Take], strangers: &[Take], seed: u64) -> Vec<Mixture> {
    let mixture = |source: usize| {
        let class = (source < settings.classes.len()).then_some(source);
        let all = |alone: bool| takes.iter().flat_map(|take| runs(settings, take, class, alone)).collect::<Vec<Grid>>();
        let mut found = all(true);
        if class.is_none() {
            // Synthetic sounds fill in for the user's own, until those are plenty.
            let wanted = MAX_FRAMES.saturating_sub(found.iter().map(Grid::len).sum()).max(MAX_FRAMES / 4);
            found.extend(strangers.iter().take(wanted / 128).flat_map(|take| runs(settings, take, None, true)));
        } else if found.iter().map(Grid::len).sum::<usize>() < FEW_FRAMES {
            found = all(false);
        }
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed.wrapping_add(source as u64));
        fit(&found, settings.density, settings.veil(), &mut rng)
    };
    (0..settings.sources()).into_par_iter().with_max_len(1).map(mixture).collect()
}

/// The runs of a take's frames that hold a class, and with `alone` no other; or, for no class, that hold none.
/// They are in the mixtures' bands, and a class's have lost their recording's background.
fn runs(settings: &Settings, take: &Take, class: Option<usize>, alone: bool) -> Vec<Grid> {
    let mut wanted = vec![class.is_none(); take.power.len()];
    let (own, others): (Vec<_>, Vec<_>) = take.spans.iter().partition(|span| Some(span.class) == class);
    own.iter().for_each(|span| wanted[span.frames.clone()].fill(true));
    others.iter().filter(|_| alone).for_each(|span| wanted[span.frames.clone()].fill(false));
    if !wanted.contains(&true) || (class.is_none() && take.isolated && !take.spans.is_empty()) {
        return Vec::new();
    }
    let mut power = settings.mixture_power(&take.power);
    let totals = level::totals(&power);
    if settings.density == Density::Linear && take.isolated {
        // Without gains or a floor, the pauses within a call would let every class explain silence.
        wanted = level::sounding(&totals);
    } else if let (false, Some(_), Some(floor)) = (take.isolated, class, settings.floor) {
        let background = level::background(&power, &totals, floor.quantile);
        for row in power.rows_mut() {
            row.iter_mut()
                .zip(&background)
                .for_each(|(power, floor)| *power = (*power - 2.0 * floor).max(0.1 * *power));
        }
    }
    level::runs(wanted, 0).into_iter().map(|run| power.slice(run)).collect()
}

/// Fits a class from runs of consecutive frames, at least one of which must have a frame.
///
/// In the linear domain this is the paper's mixture, whose components are redrawn in every frame. In the log domain
/// `veil` is added to each band first, and the order of the frames gives the components' transitions.
fn fit(runs: &[Grid], density: Density, veil: f32, rng: &mut impl Rng) -> Mixture {
    let value = |power: f32| match density {
        Density::Linear => power.min(MAX_POWER),
        Density::Log => (power + veil).clamp(MIN_POWER, MAX_POWER / 2.0).ln(),
    };
    let mut rows: Vec<&[f32]> = runs.iter().flat_map(Grid::rows).collect();
    let (sample, _) = rows.partial_shuffle(rng, MAX_FRAMES);
    let frames = Grid::from_fn(sample.len(), runs[0].width(), |row, band| value(sample[row][band]));
    let least_variance = |_: usize, mean: f64| match density {
        Density::Linear => 0.01 * mean * mean + f64::from(MIN_POWER).powi(2),
        Density::Log => LEAST_LOG_VARIANCE,
    };
    let fitted = gmm::fit(&frames, COMPONENTS, least_variance, rng);
    let weights = fitted.weights.iter().map(|&weight| weight as f32).collect();
    let (means, variances) = (fitted.means.map(|mean| mean as f32), fitted.variances.map(|variance| variance as f32));
    if density == Density::Linear {
        return Mixture::new(weights, means, variances, 0.0);
    }
    let means = means.map(f32::exp);
    let variances = Grid::from_fn(means.len(), means.width(), |component, band| {
        (WIDENING * variances[component][band]).min(MAX_SPREAD / 2.0) * means[component][band].powi(2)
    });
    let mut mixture = Mixture::new(weights, means, variances, 0.5);
    learn_transitions(&mut mixture, runs.iter().map(|run| fitted.assign(&run.map(value))));
    mixture
}

/// Blends the mixture's transitions with those seen in `paths`. New recordings take other paths, so half of the
/// generic transitions always stays.
fn learn_transitions(mixture: &mut Mixture, paths: impl Iterator<Item = Vec<usize>>) {
    let mut counts = mixture.transitions.clone();
    for path in paths {
        path.windows(2).for_each(|step| counts[step[0]][step[1]] += 1.0);
    }
    for (chances, counts) in mixture.transitions.rows_mut().zip(counts.rows()) {
        let total: f32 = counts.iter().sum();
        for (chance, count) in chances.iter_mut().zip(counts) {
            *chance += 0.5 * (count / total - *chance);
        }
    }
}
