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
mod head;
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
mod strictness;
mod synthetic;
mod trainer;
mod validation;
mod waveforms;
mod words;
pub(crate) mod world;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

pub use features::Overrides;
pub use listing::{Counts, Listing, Unlabelled};
use presets::Material;
pub use presets::Preset;
pub use report::ClassReport;
pub use words::train_words;

use crate::encoder::Encoder;
use crate::error::{Error, Result, within};
use crate::features::{Extractor, Features};
use crate::model::Model;

/// How to train.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The family of settings.
    pub preset: Preset,
    /// Leaves out the guide network, which takes nearly all of the time and gives much of the accuracy.
    pub no_guide: bool,
    /// Batches that the guide learns from. By default this follows the amount of material.
    pub steps: Option<usize>,
    /// A pretrained encoder to give the guide a second opinion. Detection then needs it too.
    pub encoder: Option<Arc<Encoder>>,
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
    if options.encoder.is_some() && (options.no_guide || options.preset == Preset::Paper) {
        return Err(Error::Invalid("an encoder's evidence goes to the guide, which these settings leave out".into()));
    }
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
        return Ok(Trained { model: Model::new(mixtures, settings), ablated: None, report });
    }
    // Entering the pool once saves waking it for every batch.
    rayon::scope(|_| trainer::train(listing, settings, [examples, site], options, progress))
}
