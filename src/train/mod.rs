//! Learning a model from clips, or from labelled recordings.
//!
//! About a quarter of the recordings are set aside. Mixtures and a guide learn from the rest, and the settings are
//! calibrated on those set aside. The mixtures are then fitted again, and the guide trained on, with everything.

mod augment;
mod calibrate;
mod confidence;
mod corpus;
mod durations;
mod features;
mod listing;
mod mixtures;
mod negatives;
mod presets;
mod report;
mod scenes;
mod validation;
mod words;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use calibrate::Calibration;
use corpus::Example;
use durations::Scale;
pub use features::Overrides;
pub use listing::{Counts, Listing, Unlabelled};
pub use presets::Preset;
use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
pub use report::ClassReport;
use scenes::Pool;
pub use words::train_words;

use crate::error::{Error, Result, within};
use crate::features::{Extractor, Features};
use crate::guide::learn::Learner;
use crate::model::{Model, Settings};

/// Synthetic examples of the unknown source.
const NEGATIVES: usize = 256;

/// Frames of noise that mixtures draw their background from.
const HISS: usize = 4096;

/// The share of the guide's batches that come before calibration.
const CALIBRATED_AT: f32 = 0.45;

/// How to train.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The family of settings.
    pub preset: Preset,
    /// Leaves out the guide network, which examples nearly all of the time and gives much of the accuracy.
    pub no_guide: bool,
    /// Batches that the guide learns from. By default this follows the amount of material.
    pub steps: Option<usize>,
    /// Feature settings that are not to follow the data.
    pub overrides: Overrides,
    /// Also calibrates with the likelihood's weight at zero, to show what the likelihood adds.
    pub ablate: bool,
    /// Decides every random choice.
    pub seed: u64,
    /// Setting this, from any thread, ends training soon after with [`Error::Cancelled`].
    pub cancel: Arc<AtomicBool>,
}

impl Options {
    fn go_on(&self) -> Result<()> {
        if self.cancel.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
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
    listing.check()?;
    within("the number of steps", options.steps.unwrap_or(1), 1, 10_000_000)?;
    let features = match options.preset {
        Preset::Paper => options.overrides.apply(Features::PAPER)?,
        Preset::Default => features::choose(listing, &options.overrides)?,
    };
    let progress = |stage: &'static str, done: usize, total: usize| {
        progress(Progress { stage, done, total });
        options.go_on()
    };
    let read = AtomicUsize::new(0);
    let on_file = || progress("reading", read.fetch_add(1, Ordering::Relaxed) + 1, listing.entries.len());
    let examples = corpus::load(listing, &Extractor::new(features)?, on_file)?;
    let settings =
        presets::settings(options, features, &listing.classes, examples.iter().any(|example| !example.isolated));
    if options.preset == Preset::Paper {
        let mixtures = mixtures::fit_all(&settings, &examples.iter().collect::<Vec<_>>(), &[], options.seed);
        let report = report::report(&settings, &examples, None);
        return Ok(Trained { model: Model { settings, mixtures, guide: Vec::new() }, ablated: None, report });
    }
    // Entering the pool once saves waking it for every batch.
    rayon::scope(|_| learn_and_calibrate(settings, &examples, options, &progress))
}

fn learn_and_calibrate(
    mut settings: Settings,
    examples: &[Example],
    options: &Options,
    progress: &impl Fn(&'static str, usize, usize) -> Result<()>,
) -> Result<Trained> {
    let (features, classes) = (settings.features, settings.classes.len());
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(options.seed);
    let all: Vec<&Example> = examples.iter().collect();
    let is_aside = corpus::set_aside(examples, classes, &mut rng);
    let [kept, aside] = [false, true].map(|wanted| {
        examples.iter().zip(&is_aside).filter(|pair| *pair.1 == wanted).map(|pair| pair.0).collect::<Vec<_>>()
    });
    let negatives = negatives::negatives(&features, NEGATIVES, rng.random());
    let negatives: Vec<Example> =
        negatives.iter().filter_map(|power| Example::clip(power, None, usize::MAX, 0)).collect();
    let hiss = negatives::hiss(&features, HISS, &mut rng)?;
    let durations = durations::durations(&all, classes, &features);
    Scale::USUAL.apply(&durations, &mut settings);

    let total = options.steps.unwrap_or_else(|| steps(examples));
    let mut learner = settings.guide.as_ref().map(|guide| Learner::new(guide, features.bands, total, rng.fork()));
    let mut learn = |examples: &[&Example], steps: Range<usize>, settings: Settings| {
        let pool = Pool::new(examples, &negatives, &hiss, &settings);
        if let Some(learner) = &mut learner {
            for done in steps {
                learner.step(|rng| pool.batch(rng));
                progress("training the guide", done, total)?;
            }
        }
        let guide = learner.as_ref().map(Learner::weights).unwrap_or_default();
        Ok::<_, Error>(Model {
            mixtures: mixtures::fit_all(&settings, examples, &negatives, options.seed),
            guide,
            settings,
        })
    };

    let mut ablated = options.ablate.then(|| presets::without_likelihood(&settings));
    let (mut halfway, mut scores) = (0, None);
    if aside.iter().any(|example| !example.spans.is_empty()) {
        halfway = (total as f32 * CALIBRATED_AT) as usize;
        let model = learn(&kept, 0..halfway, settings.clone())?;
        let scenes = validation::scenes(&aside, &hiss, &settings, &mut rng);
        let calibration = Calibration::new(&model, &scenes, &durations)?;
        let mut done = 0;
        let chosen = calibration.choose(&settings, || {
            done += 1;
            progress("calibrating", done, Calibration::TICKS)
        })?;
        (settings, scores) = (chosen.0, Some(chosen.1));
        ablated =
            ablated.map(|start| calibration.choose(&start, || options.go_on()).map(|chosen| chosen.0)).transpose()?;
    }
    let report = report::report(&settings, examples, scores.as_ref());
    let model = learn(&all, halfway..total, settings)?;
    Ok(Trained { ablated: ablated.map(|settings| Model { settings, ..model.clone() }), model, report })
}

/// Batches for the guide: more for more examples, but fewer than in proportion.
fn steps(examples: &[Example]) -> usize {
    let examples = examples.iter().map(|example| example.spans.len().min(2)).sum::<usize>();
    ((350.0 * (examples as f32).sqrt()) as usize).min(30_000)
}
