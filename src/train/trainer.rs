//! The stages of training a model that is calibrated.

use std::ops::Range;

use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use rayon::prelude::*;

use super::calibrate::Calibration;
use super::durations::{self, Durations, Scale};
use super::example::Example;
use super::head::Encoded;
use super::listing::Listing;
use super::negatives::{self, Negatives};
use super::noise::Noise;
use super::report::{self, HeldOut};
use super::scenes::Pool;
use super::waveforms::Waveforms;
use super::world::World;
use super::{Options, Trained, corpus, mixtures, presets, site, stems, strictness, validation};
use crate::error::Result;
use crate::guide::learn::Learner;
use crate::guide::masker_learn::MaskLearner;
use crate::guide::{Guide, SecondOpinion};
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

/// For each of the guide's batches, an encoder hears so many seconds.
const ENCODED_SECONDS: f64 = 0.5;

/// What lasts from one stage to the next.
struct Trainer<'a, P> {
    listing: &'a Listing,
    options: &'a Options,
    progress: P,
    /// The guide's batches in all.
    steps: usize,
    learner: Option<Learner>,
    /// The first so many of these have had their suspects marked.
    site: Vec<Example>,
    marked: usize,
    encoded: Option<Encoded>,
}

/// `progress` takes a stage, its steps done and their number.
pub fn train(
    listing: &Listing,
    mut settings: Settings,
    [examples, site]: [Vec<Example>; 2],
    options: &Options,
    progress: impl Fn(&'static str, usize, usize) -> Result<()>,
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
    let peaks = strictness::peaks(listing.entries.iter().map(|entry| &entry.role), classes);
    settings.classes.iter_mut().zip(peaks).for_each(|(class, peak)| class.rule.peak = peak);

    let steps = steps(options, &examples, classes);
    let learner = settings.guide.as_ref().map(|guide| Learner::new(guide, features.bands, steps, rng.fork()));
    let mut trainer = Trainer { listing, options, progress, steps, learner, site, marked: 0, encoded: None };
    let mut ablated = options.ablate.then(|| presets::without_likelihood(&settings));
    let (mut halfway, mut held_out, mut unheard) = (0, None, (&all, 1.0));
    if aside.iter().any(|example| !example.spans.is_empty()) {
        halfway = (steps as f32 * CALIBRATED_AT) as usize;
        let mut negatives = Negatives::new(&world, &sounds_kept, &kept, &noise, &settings);
        let mut model = trainer.fit(&kept, &mut negatives, 0..halfway, settings.clone())?;
        trainer.fit_head(&mut model, (&kept, 0.75), &negatives)?;
        let negatives = Negatives::new(&world, &sounds_aside, &aside, &noise, &settings);
        let (chosen, scores) = trainer.calibrate(&model, (&aside, &negatives), &durations, &mut ablated, &mut rng)?;
        (settings, held_out, unheard) = (chosen, Some(scores), (&aside, 0.25));
    }
    let report = report::report(&settings, &examples, held_out.as_ref());
    let mut negatives = Negatives::new(&world, &sounds, &all, &noise, &settings);
    let mut model = trainer.fit(&all, &mut negatives, halfway..steps, settings)?;
    trainer.fit_head(&mut model, (unheard.0, unheard.1), &negatives)?;
    let ablated = ablated.map(|settings| Model { settings, ..model.clone() });
    trainer.fit_masks(&mut model, &all, &negatives)?;
    Ok(Trained { ablated, model, report })
}

/// Batches for the guide: more for more examples, but past a hundred or so fewer than in proportion. The limit is one of
/// time, and a batch takes longer with 1,000 classes.
fn steps(options: &Options, examples: &[Example], classes: usize) -> usize {
    let examples = examples.iter().map(|example| example.spans.len().min(2)).sum::<usize>();
    let wanted = ((700.0 * (examples as f32).sqrt()) as usize).max((100 * examples).min(9000));
    options.steps.unwrap_or(wanted.min(40_000_000 / (1000 + classes)))
}

impl<P: Fn(&'static str, usize, usize) -> Result<()>> Trainer<'_, P> {
    fn rng(&self) -> Xoshiro256PlusPlus {
        Xoshiro256PlusPlus::seed_from_u64(self.options.seed)
    }

    /// Fits the mixtures afresh, and takes the guide through some more batches.
    fn fit(
        &mut self,
        examples: &[&Example],
        negatives: &mut Negatives,
        steps: Range<usize>,
        settings: Settings,
    ) -> Result<Model> {
        let (rng, classes) = (&mut self.rng(), settings.classes.len());
        let others: Vec<Example> = (0..UNKNOWN_EXAMPLES).map(|_| negatives.sample(classes, rng)).collect();
        let mut model = Model::new(mixtures::fit_all(&settings, examples, &others, self.options.seed), settings);
        let Some(learner) = &mut self.learner else { return Ok(model) };
        let round = self.steps.div_ceil(ROUNDS).max(LEAST_ROUND);
        for first in steps.clone().step_by(round) {
            model.guide = learner.weights();
            if first > 0
                && let Some(guide) = Guide::of(&model)?
            {
                negatives.mine(&guide, &model.settings, rng.random());
                if first as f32 >= SITE_FROM * self.steps as f32 {
                    site::mark_suspects(&mut self.site, &guide, &model.settings);
                    self.marked = self.site.len();
                }
            }
            let pool = Pool::new(examples, &self.site[..self.marked], negatives, &model.settings);
            for done in first..steps.end.min(first + round) {
                learner.step(|rng| pool.batch(rng));
                (self.progress)("training the guide", done, self.steps)?;
            }
        }
        Ok(Model { guide: learner.weights(), ..model })
    }

    /// Encodes a share of the windows from some examples, and fits the head to all windows so far.
    fn fit_head(
        &mut self,
        model: &mut Model,
        (examples, share): (&[&Example], f64),
        negatives: &Negatives,
    ) -> Result<()> {
        let Some(encoder) = &self.options.encoder else { return Ok(()) };
        let examples: Vec<&Example> = examples.iter().copied().chain(&self.site[..self.marked]).collect();
        let (seconds, progress) = (share * ENCODED_SECONDS * self.steps as f64, |done, total| {
            (self.progress)("running the encoder", done, total)
        });
        let mut encoded =
            Encoded::new((encoder, self.listing), (&examples, negatives), seconds, &mut self.rng(), progress)?;
        self.encoded.take().inspect(|earlier| encoded.extend(earlier));
        model.head = vec![self.encoded.insert(encoded).fit(&encoder.settings)];
        Ok(())
    }

    /// Chooses the settings, and those of an ablation, on scenes of the examples that were set aside.
    fn calibrate(
        &self,
        model: &Model,
        (aside, negatives): (&[&Example], &Negatives),
        durations: &[Durations],
        ablated: &mut Option<Settings>,
        rng: &mut impl Rng,
    ) -> Result<(Settings, HeldOut)> {
        let settings = &model.settings;
        let scenes = validation::scenes(aside, &Pool::new(aside, &[], negatives, settings), settings, rng);
        let mut calibration = Calibration::new(model, &scenes, durations)?;
        if let Some(opinion) =
            SecondOpinion::of(model, |_| Ok(self.options.encoder.clone().expect("the model has one")))?
        {
            let waveforms = Waveforms::read(
                self.listing,
                negatives.noise,
                scenes.iter().flat_map(|scene| scene.recipe.placed.iter().copied()),
            )?;
            let (mut done, size) = (0, 4 * rayon::current_num_threads());
            for (part, guidance) in scenes.chunks(size).zip(calibration.guidance.chunks_mut(size)) {
                part.par_iter().zip(guidance).enumerate().try_for_each(|(number, (scene, guidance))| {
                    let samples =
                        waveforms.mix(&scene.recipe, &mut Xoshiro256PlusPlus::seed_from_u64((done + number) as u64));
                    opinion
                        .changes(&guidance.log_odds, (&samples, 0), 0..scene.power.nrows())
                        .map(|changes| guidance.revise(&changes))
                })?;
                done += part.len();
                (self.progress)("running the encoder", done, scenes.len())?;
            }
        }
        let mut done = 0;
        let chosen = calibration.choose(settings, || {
            done += 1;
            (self.progress)("calibrating", done, Calibration::TICKS)
        })?;
        *ablated = ablated
            .take()
            .map(|start| calibration.choose(&start, || self.options.go_on()).map(|chosen| chosen.0))
            .transpose()?;
        Ok(chosen)
    }

    /// Gives a model that has a guide a mask network too.
    fn fit_masks(&self, model: &mut Model, examples: &[&Example], negatives: &Negatives) -> Result<()> {
        let Some(masker) = model.settings.guide.as_ref().map(presets::masker) else { return Ok(()) };
        let (bands, classes, steps) =
            (model.settings.features.bands, model.settings.classes.len(), self.steps.div_ceil(MASK_SHARE));
        let (isolated, recordings) =
            (stems::isolated(examples, classes), examples.iter().copied().filter(|example| !example.isolated));
        let (pool, recordings) =
            (Pool::new(&Vec::from_iter(&isolated), &[], negatives, &model.settings), Vec::from_iter(recordings));
        let mut learner = MaskLearner::new(&masker, [bands, classes], steps, self.rng());
        for done in 0..steps {
            learner.step(|rng| stems::draw(&pool, &recordings, &masker, rng));
            (self.progress)("training the masks", done, steps)?;
        }
        (model.masker, model.settings.masker) = (learner.weights(), Some(masker));
        Ok(())
    }
}
