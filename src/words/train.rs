//! Learning word models from labelled recordings or class folders.

use std::ops::Range;
use std::path::PathBuf;

use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use rayon::prelude::*;

use super::picture::Picture;
use crate::audio;
use crate::error::{Error, Result, within};
use crate::features::{CORE, Extractor, Features, USABLE, level};
use crate::fragments::periodicity;
use crate::grid::Grid;
use crate::hmm::baum_welch::{self, State};
use crate::model::{MAX_STATES, Vocabulary, Word, WordModel};
use crate::train::listing::{Entry, Role};
use crate::train::{Listing, Overrides, survey};

const COMPONENTS: usize = 8;
const FRAMES_PER_STATE: f32 = 3.0;

/// Decibels of signal over noise, of which each copy that is trained in noise gets one.
const NOISE_LEVELS: [f32; 4] = [20.0, 10.0, 5.0, 0.0];

/// More examples of a word than this add time and no accuracy.
const MAX_EXAMPLES: usize = 1500;

/// How to train.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Recordings of noise. With any, the models also learn from copies of the words in it.
    pub noise: Vec<PathBuf>,
    /// Feature settings that are not to follow the data.
    pub overrides: Overrides,
    /// Decides every random choice.
    pub seed: u64,
}

/// Frames of one word or, for no word, of silence.
type Example = (Option<usize>, Grid);

/// Trains a model for each class of the listing, on the threads of the current rayon pool.
pub fn train(listing: &Listing, options: &Options) -> Result<WordModel> {
    let features = features(listing, &options.overrides)?;
    let extractor = Extractor::new(features)?;
    let noise =
        options.noise.iter().map(|path| audio::load(path, features.sample_rate)).collect::<Result<Vec<_>>>()?.concat();
    let rng = |number: usize| Xoshiro256PlusPlus::seed_from_u64(options.seed.rotate_left(32) ^ number as u64);
    let read: Vec<_> = listing
        .entries
        .par_iter()
        .enumerate()
        .map(|(number, entry)| examples(entry, &extractor, &noise, &mut rng(number)))
        .collect();
    let (mut by_word, mut periodicities) = (vec![Vec::new(); listing.classes.len() + 1], Vec::new());
    for (examples, periodicity) in read.into_iter().collect::<Result<Vec<_>>>()? {
        examples.into_iter().for_each(|(word, frames)| by_word[word.unwrap_or(listing.classes.len())].push(frames));
        periodicities.extend(periodicity);
    }
    // Digital silence is silence too, and may be all that there is of it.
    by_word[listing.classes.len()].push(Picture::new(&Grid::filled(64, features.bands, 0.0), 1.0).values);

    let mut words = Vec::new();
    for (name, examples) in listing.classes.iter().zip(&mut by_word) {
        let length = |share: f32| level::quantile(examples.iter().map(|example| example.len() as f32), share) as usize;
        let states = (length(0.5) as f32 / FRAMES_PER_STATE).clamp(2.0, 24.0).min(length(0.03) as f32) as usize;
        if states == 0 {
            return Err(Error::Invalid(format!(
                "the examples of the word {name:?} are all silent or shorter than a frame"
            )));
        }
        examples.retain(|example| example.len() >= states);
        words.push(Word { name: name.clone(), states });
    }
    within("the states of all words", words.iter().map(|word| word.states).sum::<usize>() + 1, 2, MAX_STATES)?;
    let least = least_variances(&by_word[..words.len()].concat());
    let learn = |(number, mut examples): (usize, Vec<Grid>)| {
        let rng = &mut rng(!number);
        let (sample, _) = examples.partial_shuffle(rng, MAX_EXAMPLES);
        baum_welch::train(sample, words.get(number).map_or(1, |word| word.states), COMPONENTS, &least, rng)
    };
    let states: Vec<Vec<State>> = by_word.into_par_iter().enumerate().with_max_len(1).map(learn).collect();
    let periodicity = periodicities.iter().sum::<f32>() / periodicities.len().max(1) as f32;
    Ok(assemble(Vocabulary { features, words, periodicity: periodicity.clamp(-1.0, 1.0) }, &states.concat()))
}

/// The sample rate that the words need, and frames of 32 ms every 10 ms, or shorter above 32 kHz. All else follows from
/// the rate, so that models trained apart can be decoded together.
fn features(listing: &Listing, overrides: &Overrides) -> Result<Features> {
    let found = survey::choose(listing, &Overrides { bands: overrides.bands.or(Some(32)), ..*overrides })?;
    let frame = if overrides.frame_ms.is_some() {
        found.frame
    } else {
        (found.sample_rate as usize * 32 / 1000).clamp(64, 1024)
    };
    let high_hz = overrides.high_hz.unwrap_or((USABLE * found.sample_rate as f32 / 2.0).floor());
    Ok(Features { frame, hop: frame * 5 / 16, low_hz: overrides.low_hz.unwrap_or(40.0), high_hz, ..found })
}

/// A file's examples, and the periodicity of the loud cells of each word in it.
fn examples(
    entry: &Entry,
    extractor: &Extractor,
    noise: &[f32],
    rng: &mut impl Rng,
) -> Result<(Vec<Example>, Vec<f32>)> {
    let features = extractor.features();
    let samples = audio::load(&entry.path, features.sample_rate)?;
    let clean = extractor.power(&samples, features.sample_rate)?;
    let (totals, frames) = (level::totals(&clean), clean.len());
    let spans: Vec<(usize, Range<usize>)> = match &entry.role {
        Role::Recording(events) => {
            entry.check_length(samples.len() as f64 / f64::from(features.sample_rate))?;
            events
                .iter()
                .map(|&(word, onset, offset)| {
                    (word, features.frame_at(onset).min(frames)..features.frame_at(offset).min(frames))
                })
                .collect()
        }
        Role::Clip(word) => word.zip(level::runs(level::sounding(&totals), usize::MAX).pop()).into_iter().collect(),
    };
    let cues = periodicity(features, &samples, frames)?;
    let mean_periodicity = |(_, span): &(usize, Range<usize>)| {
        let cells = span.clone().flat_map(|frame| clean[frame].iter().zip(&cues.periodicity[frame]));
        let (sum, weight) =
            cells.fold((0.0, 1e-20), |(sum, weight), (power, periodicity)| (sum + power * periodicity, weight + power));
        sum / weight
    };
    let mut between = vec![true; frames];
    spans.iter().for_each(|(_, span)| between[span.clone()].fill(false));
    let labelled = spans.iter().map(|(word, span)| (Some(*word), span.clone()));
    let stretches: Vec<_> = labelled.chain(level::runs(between, 0).into_iter().map(|run| (None, run))).collect();

    // A recording's level is never judged exactly, so the words are also learned a little louder and softer.
    let mut copies: Vec<(Grid, f32)> = [1.0, 2.0, 0.5].map(|gain| (clean.clone(), gain)).into();
    for level in NOISE_LEVELS.into_iter().filter(|_| !noise.is_empty()) {
        let added: Vec<f32> =
            noise.iter().cycle().skip(rng.random_range(..noise.len())).take(samples.len()).copied().collect();
        let energy = |samples: &[f32]| samples.iter().map(|sample| f64::from(sample * sample)).sum::<f64>() + 1e-12;
        let gain = (energy(&samples) / energy(&added)).sqrt() as f32 * 10f32.powf(-level / 20.0);
        let mixed: Vec<f32> = samples.iter().zip(added).map(|(sample, noise)| sample + gain * noise).collect();
        copies.push((extractor.power(&mixed, features.sample_rate)?, 1.0));
    }
    let mut examples = Vec::new();
    for (power, gain) in copies {
        // Levels are judged over stretches as long as decoding's.
        let (mut values, parts) = (Grid::empty(2 * features.bands), (frames / CORE).max(1));
        (0..parts).for_each(|part| {
            values.extend(
                Picture::new(&power.slice(part * frames / parts..(part + 1) * frames / parts), gain).values.cells(),
            )
        });
        examples.extend(
            stretches
                .iter()
                .filter(|(_, span)| !span.is_empty())
                .map(|(word, span)| (*word, values.slice(span.clone()))),
        );
    }
    Ok((examples, spans.iter().map(mean_periodicity).collect()))
}

/// A share of each dimension's variance over all words.
fn least_variances(examples: &[Grid]) -> Vec<f64> {
    let least = |dimension: usize| {
        let values = || examples.iter().flat_map(|example| example.column(dimension)).map(f64::from);
        let count = values().count() as f64;
        let variance =
            values().map(|value| value * value).sum::<f64>() / count - (values().sum::<f64>() / count).powi(2);
        (0.04 * variance).max(1e-5)
    };
    (0..examples[0].width()).map(least).collect()
}

/// A state with fewer components than the others repeats its last, at next to no weight.
fn assemble(vocabulary: Vocabulary, states: &[State]) -> WordModel {
    let table = |pick: fn(&State) -> &Grid<f64>| {
        Grid::from_fn(states.len() * COMPONENTS, 2 * vocabulary.features.bands, |row, dimension| {
            let grid = pick(&states[row / COMPONENTS]);
            grid[(row % COMPONENTS).min(grid.len() - 1)][dimension] as f32
        })
    };
    WordModel {
        stay: Grid::from_fn(states.len(), 1, |state, _| states[state].stay as f32),
        weights: Grid::from_fn(states.len(), COMPONENTS, |state, component| {
            states[state].gaussians.weights.get(component).map_or(1e-20, |&weight| weight as f32)
        }),
        means: table(|state| &state.gaussians.means),
        variances: table(|state| &state.gaussians.variances),
        vocabulary,
    }
}
