//! Learning a model from clips, or from labelled recordings.
//!
//! About a quarter of the recordings are set aside. Mixtures and a guide learn from the rest, and the settings are
//! calibrated on those set aside. The mixtures are then fitted again, and the guide trained on, with everything.

mod calibrate;
mod confidence;
mod corpus;
pub(crate) mod listing;
mod mixtures;
mod pace;
mod placement;
mod presets;
mod report;
mod scenes;
mod strangers;
pub(crate) mod survey;
mod trial;

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use calibrate::Calibration;
use corpus::Take;
pub use listing::{Counts, Listing, Unlabelled};
use pace::Scale;
pub use presets::Preset;
use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
pub use report::ClassReport;
use scenes::Pool;
pub use survey::Overrides;

use crate::error::{Result, within};
use crate::features::{Extractor, Features};
use crate::guide::learn::Learner;
use crate::model::{Model, Settings};

/// Synthetic examples of the unknown source.
const STRANGERS: usize = 256;

/// Frames of noise that mixtures draw their background from.
const HISS: usize = 4096;

/// The share of the guide's batches that come before calibration.
const CALIBRATED_AT: f32 = 0.45;

/// How to train.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The family of settings.
    pub preset: Preset,
    /// Leaves out the guide network, which takes nearly all of the time and gives much of the accuracy.
    pub no_guide: bool,
    /// Batches that the guide learns from. By default this follows the amount of material.
    pub steps: Option<usize>,
    /// Feature settings that are not to follow the data.
    pub overrides: Overrides,
    /// Also calibrates with the likelihood's weight at zero, to show what the likelihood adds.
    pub ablate: bool,
    /// Decides every random choice.
    pub seed: u64,
}

/// How far training has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// What it is doing.
    pub stage: &'static str,
    /// The steps of that which are done.
    pub done: usize,
    /// And how many there are.
    pub total: usize,
}

/// What training gives.
#[derive(Clone, Debug)]
pub struct Trained {
    /// The model.
    pub model: Model,
    /// With [`Options::ablate`], the same model calibrated without the likelihood.
    pub ablated: Option<Model>,
    /// How each class did on the recordings that were set aside.
    pub report: Vec<ClassReport>,
}

/// Trains a model, on the threads of the current rayon pool.
pub fn train(listing: &Listing, options: &Options, progress: impl Fn(Progress) + Sync) -> Result<Trained> {
    within("the number of steps", options.steps.unwrap_or(1), 1, 10_000_000)?;
    let features = match options.preset {
        Preset::Paper => options.overrides.apply(Features::PAPER)?,
        Preset::Default => survey::choose(listing, &options.overrides)?,
    };
    let read = AtomicUsize::new(0);
    let takes = corpus::load(listing, &Extractor::new(features)?, || {
        progress(Progress {
            stage: "reading",
            done: read.fetch_add(1, Ordering::Relaxed) + 1,
            total: listing.entries.len(),
        });
    })?;
    let settings = presets::settings(options, features, &listing.classes, takes.iter().any(|take| !take.isolated));
    if options.preset == Preset::Paper {
        let mixtures = mixtures::fit_all(&settings, &takes.iter().collect::<Vec<_>>(), &[], options.seed);
        let report = report::report(&settings, &takes, None);
        return Ok(Trained { model: Model { settings, mixtures, guide: Vec::new() }, ablated: None, report });
    }
    // Entering the pool once saves waking it for every batch.
    rayon::scope(|_| learn_and_calibrate(settings, &takes, options, &progress))
}

fn learn_and_calibrate(
    mut settings: Settings,
    takes: &[Take],
    options: &Options,
    progress: &impl Fn(Progress),
) -> Result<Trained> {
    let (features, classes) = (settings.features, settings.classes.len());
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(options.seed);
    let all: Vec<&Take> = takes.iter().collect();
    let is_aside = corpus::set_aside(takes, classes, &mut rng);
    let [kept, aside] = [false, true].map(|wanted| {
        takes.iter().zip(&is_aside).filter(|pair| *pair.1 == wanted).map(|pair| pair.0).collect::<Vec<_>>()
    });
    let strangers = strangers::strangers(&features, STRANGERS, rng.random());
    let strangers: Vec<Take> = strangers.iter().filter_map(|power| Take::clip(power, None, usize::MAX, 0)).collect();
    let hiss = strangers::hiss(&features, HISS, &mut rng)?;
    let paces = pace::paces(&all, classes, &features);
    Scale::USUAL.apply(&paces, &mut settings);

    let total = options.steps.unwrap_or_else(|| steps(takes));
    let mut learner =
        settings.guide.as_ref().map(|guide| Learner::new(guide.layers(features.bands, classes + 1), total, rng.fork()));
    let mut learn = |takes: &[&Take], steps: Range<usize>, settings: Settings| {
        let pool = Pool::new(takes, &strangers, &hiss, &settings);
        if let Some(learner) = &mut learner {
            for done in steps {
                learner.step(|rng| pool.examples(rng));
                progress(Progress { stage: "training the guide", done, total });
            }
        }
        let guide = learner.as_ref().map(Learner::weights).unwrap_or_default();
        Model { mixtures: mixtures::fit_all(&settings, takes, &strangers, options.seed), guide, settings }
    };

    let mut ablated = options.ablate.then(|| presets::without_likelihood(&settings));
    let (mut halfway, mut scores) = (0, None);
    if aside.iter().any(|take| !take.spans.is_empty()) {
        halfway = (total as f32 * CALIBRATED_AT) as usize;
        let model = learn(&kept, 0..halfway, settings.clone());
        let trials = trial::trials(&aside, &hiss, &settings, &mut rng);
        let calibration = Calibration::new(&model, &trials, &paces);
        let mut done = 0;
        let chosen = calibration.choose(&settings, || {
            done += 1;
            progress(Progress { stage: "calibrating", done, total: Calibration::TICKS });
        })?;
        (settings, scores) = (chosen.0, Some(chosen.1));
        ablated = ablated.map(|start| calibration.choose(&start, || ()).map(|chosen| chosen.0)).transpose()?;
    }
    let report = report::report(&settings, takes, scores.as_ref());
    let model = learn(&all, halfway..total, settings);
    Ok(Trained { ablated: ablated.map(|settings| Model { settings, ..model.clone() }), model, report })
}

/// Batches for the guide: more for more examples, but fewer than in proportion.
fn steps(takes: &[Take]) -> usize {
    let examples = takes.iter().map(|take| take.spans.len().min(2)).sum::<usize>();
    ((350.0 * (examples as f32).sqrt()) as usize).min(30_000)
}
