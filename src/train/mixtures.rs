//! From the frames of a class to the mixture that the engine scores.

use rand::prelude::*;

use rand::rngs::Xoshiro256PlusPlus;
use rayon::prelude::*;

use super::augment::recoloured;
use super::example::Example;
use crate::features::level::{self, Level};
use crate::gmm;
use crate::matrix::{Matrix, Rows};
use crate::model::{Density, MAX_POWER, MAX_SPREAD, MIN_POWER, Mixture, Settings};

/// The paper's number. Four times as many are no more accurate on new recordings.
const COMPONENTS: usize = 16;

/// In the log domain, no variance is below this.
const LEAST_LOG_VARIANCE: f64 = 0.2;

/// Beside a guide, which names the classes, a mixture must above all fit new individuals and microphones. So each clip is
/// also heard in this many other pitches and colours. A mixture that stands alone loses too much of its difference by that.
const ALTERED_COPIES: usize = 3;

/// More frames than this add time but no accuracy, so a random sample stands for them.
const MAX_FRAMES: usize = 12_000;

/// A class that sounds alone for fewer frames than this learns from its overlaps too.
const FEW_FRAMES: usize = 64;

/// A mixture for each class, every one of which must be in some example, and then for the unknown source.
pub fn fit_all(settings: &Settings, examples: &[&Example], negatives: &[Example], seed: u64) -> Vec<Mixture> {
    let mixture = |source: usize| {
        let class = (source < settings.classes.len()).then_some(source);
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed.wrapping_add(source as u64));
        let clips =
            examples.iter().filter(|example| settings.guide.is_some() && example.isolated && example.has(source));
        let altered: Vec<Example> = clips
            .flat_map(|clip| std::iter::repeat_n(clip, ALTERED_COPIES))
            .map(|clip| recoloured(clip, &mut rng))
            .collect();
        let all = |alone: bool| {
            examples
                .iter()
                .copied()
                .chain(&altered)
                .flat_map(|example| runs(settings, example, class, alone))
                .collect::<Vec<Matrix>>()
        };
        let mut found = all(true);
        if class.is_none() {
            found = negatives
                .iter()
                .chain(examples.iter().copied().filter(|example| !example.isolated && example.exceptions.is_empty()))
                .flat_map(|example| runs(settings, example, None, true))
                .collect();
        } else if found.iter().map(Matrix::nrows).sum::<usize>() < FEW_FRAMES {
            found = all(false);
        }
        fit(&found, settings.density, settings.log_offset(), &mut rng)
    };
    (0..settings.sources()).into_par_iter().with_max_len(1).map(mixture).collect()
}

/// The runs of an example's frames that hold a class, and with `alone` no other; or, for no class, that hold none.
/// They are in the mixtures' bands, and a class's have lost their recording's background.
fn runs(settings: &Settings, example: &Example, class: Option<usize>, alone: bool) -> Vec<Matrix> {
    let mut wanted = vec![class.is_none(); example.power.nrows()];
    let (own, others): (Vec<_>, Vec<_>) = example.spans.iter().partition(|span| Some(span.class) == class);
    own.iter().for_each(|span| wanted[span.frames.clone()].fill(true));
    others.iter().filter(|_| alone).for_each(|span| wanted[span.frames.clone()].fill(false));
    if !wanted.contains(&true) || (class.is_none() && example.isolated && !example.spans.is_empty()) {
        return Vec::new();
    }
    let mut power = settings.mixture_power(&example.power);
    let totals = level::totals(&example.power);
    let levels = settings.level.of(&totals);
    if settings.density == Density::Linear && example.isolated {
        // Without gains or a floor, the pauses within a call would let every class explain silence.
        wanted = level::sounding(&totals);
    } else if let (false, Some(_), Some(floor)) = (example.isolated, class, settings.floor) {
        let background = level::background(&power, &totals, floor.quantile);
        for row in power.row_slices_mut() {
            row.iter_mut()
                .zip(&background)
                .for_each(|(power, floor)| *power = (*power - 2.0 * floor).max(0.1 * *power));
        }
    }
    if let Level::Local { .. } = settings.level {
        power.row_slices_mut().zip(levels).for_each(|(row, level)| row.iter_mut().for_each(|power| *power /= level));
    }
    level::runs(wanted, 0).into_iter().map(|run| power.copy_rows(run)).collect()
}

/// Fits a class from runs of consecutive frames, at least one of which must have a frame.
///
/// In the linear domain this is the paper's mixture, whose components are redrawn in every frame. In the log domain
/// `log_offset` is added to each band first, and the order of the frames gives the components' transitions.
fn fit(runs: &[Matrix], density: Density, log_offset: f32, rng: &mut impl Rng) -> Mixture {
    let value = |power: f32| match density {
        Density::Linear => power.min(MAX_POWER),
        Density::Log => (power + log_offset).clamp(MIN_POWER, MAX_POWER / 2.0).ln(),
    };
    let mut rows: Vec<&[f32]> = runs.iter().flat_map(Matrix::row_slices).collect();
    let (sample, _) = rows.partial_shuffle(rng, MAX_FRAMES);
    let frames = Matrix::from_shape_fn((sample.len(), runs[0].ncols()), |(row, band)| value(sample[row][band]));
    let least_variance = |_: usize, mean: f64| match density {
        Density::Linear => 0.01 * mean * mean + f64::from(MIN_POWER).powi(2),
        Density::Log => LEAST_LOG_VARIANCE,
    };
    let fitted = gmm::fit(&frames, COMPONENTS, least_variance, rng);
    let weights = fitted.weights.iter().map(|&weight| weight as f32).collect();
    let (means, variances) = (fitted.means.mapv(|mean| mean as f32), fitted.variances.mapv(|variance| variance as f32));
    if density == Density::Linear {
        return Mixture::new(weights, means, variances, 0.0);
    }
    let means = means.mapv(f32::exp);
    let variances = Matrix::from_shape_fn((means.nrows(), means.ncols()), |(component, band)| {
        variances[[component, band]].min(MAX_SPREAD / 2.0) * means[[component, band]].powi(2)
    });
    let mut mixture = Mixture::new(weights, means, variances, 0.5);
    learn_transitions(&mut mixture, runs.iter().map(|run| fitted.assign(&run.mapv(value))));
    mixture
}

/// Blends the mixture's transitions with those seen in `paths`. New recordings take other paths, so half of the
/// generic transitions always stays.
fn learn_transitions(mixture: &mut Mixture, paths: impl Iterator<Item = Vec<usize>>) {
    let mut counts = mixture.transitions.clone();
    for path in paths {
        path.windows(2).for_each(|step| counts[[step[0], step[1]]] += 1.0);
    }
    for (chances, counts) in mixture.transitions.row_slices_mut().zip(counts.row_slices()) {
        let total: f32 = counts.iter().sum();
        for (chance, count) in chances.iter_mut().zip(counts) {
            *chance += 0.5 * (count / total - *chance);
        }
    }
}
