//! Learning a model from clips, or from labelled recordings.
//!
//! About a quarter of the recordings are set aside. Mixtures and a guide learn from the rest, and the settings are
//! calibrated on those set aside. The mixtures are then fitted again, and the guide trained on, with everything.

mod augment;
mod calibrate;
mod confidence;
mod corpus;
mod durations;
mod example;
mod features;
mod labels;
mod listing;
mod machines;
mod mixtures;
mod negatives;
mod noise;
mod presets;
mod report;
mod scenes;
mod site;
mod stems;
mod synthetic;
mod validation;
mod words;
pub(crate) mod world;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use calibrate::Calibration;
use durations::Scale;
use example::Example;
pub use features::Overrides;
pub use listing::{Counts, Listing, Unlabelled};
use negatives::Negatives;
use noise::Noise;
use presets::Material;
pub use presets::Preset;
use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
pub use report::ClassReport;
use scenes::Pool;
pub use words::train_words;
use world::{Sound, World};

use crate::error::{Error, Result, within};
use crate::features::{Extractor, Features};
use crate::guide::Guide;
use crate::guide::learn::Learner;
use crate::guide::masker_learn::MaskLearner;
use crate::model::{Model, Settings};

/// The sounds that the unknown source's mixture is fitted to.
const UNKNOWN_EXAMPLES: usize = 400;

/// The guide learns in this many rounds, of at least so many batches. Between them, it looks for hard negatives.
const ROUNDS: usize = 9;
const LEAST_ROUND: usize = 200;

/// The share of the guide's batches that come before calibration.
const CALIBRATED_AT: f32 = 0.45;

/// The share of them that come before the guide hears the user's sites.
const SITE_FROM: f32 = 0.4;

/// The mask network learns from one batch for this many of the guide's.
const MASK_SHARE: usize = 4;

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
    let extractor = Extractor::new(features)?;
    let (examples, site) = (corpus::load(listing, &extractor, on_file)?, site::sample(listing, &extractor, on_file)?);
    let material = Material { continuous: examples.iter().any(|example| !example.isolated), sites: !site.is_empty() };
    let settings = presets::settings(options, features, &listing.classes, material);
    if options.preset == Preset::Paper {
        let mixtures = mixtures::fit_all(&settings, &examples.iter().collect::<Vec<_>>(), &[], options.seed);
        let report = report::report(&settings, &examples, None);
        return Ok(Trained {
            model: Model { settings, mixtures, guide: Vec::new(), masker: Vec::new() },
            ablated: None,
            report,
        });
    }
    // Entering the pool once saves waking it for every batch.
    rayon::scope(|_| learn_and_calibrate(settings, [examples, site], options, &progress))
}

fn learn_and_calibrate(
    mut settings: Settings,
    [examples, mut site]: [Vec<Example>; 2],
    options: &Options,
    progress: &impl Fn(&'static str, usize, usize) -> Result<()>,
) -> Result<Trained> {
    let (features, classes) = (settings.features, settings.classes.len());
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(options.seed);
    let all: Vec<&Example> = examples.iter().collect();
    let is_aside = corpus::set_aside(&examples, classes, &mut rng);
    let [kept, aside] = [false, true].map(|wanted| {
        examples.iter().zip(&is_aside).filter(|pair| *pair.1 == wanted).map(|pair| pair.0).collect::<Vec<_>>()
    });
    let (world, noise) = (World::built_in()?, Noise::new(features, &mut rng)?);
    let sounds = negatives::unlike_classes(&world, &settings);
    let (sounds_aside, sounds_kept): (Vec<_>, Vec<_>) =
        sounds.iter().partition(|sound| crc32fast::hash(sound.name.as_bytes()).is_multiple_of(5));
    let durations = durations::durations(&all, classes, &features);
    Scale::USUAL.apply(&durations, &mut settings);

    let total = steps(options, &examples);
    let mut learner = settings.guide.as_ref().map(|guide| Learner::new(guide, features.bands, total, rng.fork()));
    let mut marked = 0;
    let mut learn = |examples: &[&Example], sounds: &[&Sound], steps: Range<usize>, settings: Settings| {
        let mut negatives = Negatives::new(&world, sounds, examples, &noise, &settings);
        let rng = &mut Xoshiro256PlusPlus::seed_from_u64(options.seed);
        let others: Vec<Example> = (0..UNKNOWN_EXAMPLES).map(|_| negatives.sample(classes, rng)).collect();
        let mixtures = mixtures::fit_all(&settings, examples, &others, options.seed);
        let mut model = Model { mixtures, guide: Vec::new(), masker: Vec::new(), settings };
        let Some(learner) = &mut learner else { return Ok(model) };
        let round = total.div_ceil(ROUNDS).max(LEAST_ROUND);
        for first in steps.clone().step_by(round) {
            model.guide = learner.weights();
            if let Some(guide) = Guide::of(&model)?.filter(|_| first > 0) {
                negatives.mine(&guide, &model.settings, rng.random());
                if first as f32 >= SITE_FROM * total as f32 {
                    site::mark_suspects(&mut site, &guide, &model.settings);
                    marked = site.len();
                }
            }
            let pool = Pool::new(examples, &site[..marked], &negatives, &model.settings);
            for done in first..steps.end.min(first + round) {
                learner.step(|rng| pool.batch(rng));
                progress("training the guide", done, total)?;
            }
        }
        Ok::<_, Error>(Model { guide: learner.weights(), ..model })
    };

    let mut ablated = options.ablate.then(|| presets::without_likelihood(&settings));
    let (mut halfway, mut held_out) = (0, None);
    if aside.iter().any(|example| !example.spans.is_empty()) {
        halfway = (total as f32 * CALIBRATED_AT) as usize;
        let model = learn(&kept, &sounds_kept, 0..halfway, settings.clone())?;
        let negatives = Negatives::new(&world, &sounds_aside, &aside, &noise, &settings);
        let scenes = validation::scenes(&aside, &Pool::new(&aside, &[], &negatives, &settings), &settings, &mut rng);
        let calibration = Calibration::new(&model, &scenes, &durations)?;
        let mut done = 0;
        let chosen = calibration.choose(&settings, || {
            done += 1;
            progress("calibrating", done, Calibration::TICKS)
        })?;
        (settings, held_out) = (chosen.0, Some(chosen.1));
        ablated =
            ablated.map(|start| calibration.choose(&start, || options.go_on()).map(|chosen| chosen.0)).transpose()?;
    }
    let report = report::report(&settings, &examples, held_out.as_ref());
    let mut model = learn(&all, &sounds, halfway..total, settings)?;
    let ablated = ablated.map(|settings| Model { settings, ..model.clone() });
    let negatives = Negatives::new(&world, &sounds, &all, &noise, &model.settings);
    learn_masks(&mut model, &all, &negatives, (total.div_ceil(MASK_SHARE), options.seed), progress)?;
    Ok(Trained { ablated, model, report })
}

/// Gives a model that has a guide a mask network too.
fn learn_masks(
    model: &mut Model,
    examples: &[&Example],
    negatives: &Negatives,
    (steps, seed): (usize, u64),
    progress: &impl Fn(&'static str, usize, usize) -> Result<()>,
) -> Result<()> {
    let Some(masker) = model.settings.guide.as_ref().map(presets::masker) else { return Ok(()) };
    let (bands, classes) = (model.settings.features.bands, model.settings.classes.len());
    let (isolated, recordings) =
        (stems::isolated(examples, classes), examples.iter().copied().filter(|example| !example.isolated));
    let (pool, recordings) =
        (Pool::new(&Vec::from_iter(&isolated), &[], negatives, &model.settings), Vec::from_iter(recordings));
    let mut learner = MaskLearner::new(&masker, [bands, classes], steps, Xoshiro256PlusPlus::seed_from_u64(seed));
    for done in 0..steps {
        learner.step(|rng| stems::draw(&pool, &recordings, &masker, rng));
        progress("training the masks", done, steps)?;
    }
    (model.masker, model.settings.masker) = (learner.weights(), Some(masker));
    Ok(())
}

/// Batches for the guide: more for more examples, but fewer than in proportion.
fn steps(options: &Options, examples: &[Example]) -> usize {
    let examples = examples.iter().map(|example| example.spans.len().min(2)).sum::<usize>();
    options.steps.unwrap_or(((700.0 * (examples as f32).sqrt()) as usize).min(40_000))
}
