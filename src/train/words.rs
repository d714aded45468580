//! Learning word models from labelled recordings or class folders.

use std::ops::Range;
use std::path::PathBuf;

use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use rayon::prelude::*;

use super::listing::{Entry, Listing, Role};
use super::{Options, Overrides};
use crate::audio;
use crate::error::{Error, Result, within};
use crate::features::level::Reference;
use crate::features::{Extractor, Features, USABLE, level};
use crate::fragments::periodicity;
use crate::hmm::baum_welch::{self, State};
use crate::matrix::{Matrix, Rows};
use crate::model::{
    CellWeights, Compression, MAX_STATES, Rejection, Tuning, Verification, Vocabulary, Word, WordModel,
};
use crate::words::observations::Observations;

const COMPONENTS: usize = 8;
const FRAMES_PER_STATE: f32 = 3.0;

/// Decibels of signal over noise, of which each copy that is trained in noise gets one.
const NOISE_LEVELS: [f32; 4] = [20.0, 10.0, 5.0, 0.0];

/// More examples of a word than this add time and no accuracy.
const MAX_EXAMPLES: usize = 1500;

const COMPRESSION: Compression =
    Compression { log_offset: 1e-4, exponent: 0.15, span: 2, floor_weight: 1.5, window: 400 };

// These were chosen on training words mixed with training noise. Fragments can be rejected, so they mask less.
const PLAIN: Tuning = Tuning {
    entry: -150.0,
    beam: 1000.0,
    middle_db: 0.0,
    slope: 0.0,
    alpha: 1.0,
    verification: Verification { bias: 3.0, margin: 10.0, owned: 0.0, dwell: 2.0, length: 2.5, unmasked: 0.0 },
};
const MISSING_DATA: Tuning = Tuning {
    entry: -120.0,
    beam: 300.0,
    middle_db: 8.0,
    slope: 0.4,
    alpha: 2.0,
    verification: Verification { bias: 6.5, margin: 22.0, owned: 0.0, dwell: 4.0, length: 2.0, unmasked: 7.0 },
};
const FRAGMENTS: Tuning = Tuning {
    entry: -35.0,
    beam: 150.0,
    middle_db: 3.0,
    slope: 0.5,
    alpha: 1.0,
    verification: Verification { bias: 3.0, margin: 25.0, owned: 1.2, dwell: 2.5, length: 2.7, unmasked: 5.7 },
};

/// Frames of one word or, for no word, of silence.
type Segment = (Option<usize>, Matrix);

/// Trains a model for each word of the listing, on the threads of the current rayon pool. With recordings of `noise`,
/// the models also learn from copies of the words in it. Of the options, only the features, seed and `cancel` apply.
pub fn train_words(listing: &Listing, noise: &[PathBuf], options: &Options) -> Result<WordModel> {
    listing.check()?;
    let features = features(listing, &options.overrides)?;
    let extractor = Extractor::new(features)?;
    let noise = noise.iter().map(|path| audio::load(path, features.sample_rate)).collect::<Result<Vec<_>>>()?.concat();
    let rng = |number: usize| Xoshiro256PlusPlus::seed_from_u64(options.seed.rotate_left(32) ^ number as u64);
    let read: Vec<_> = listing
        .entries
        .par_iter()
        .enumerate()
        .map(|(number, entry)| options.go_on().and_then(|()| examples(entry, &extractor, &noise, &mut rng(number))))
        .collect();
    let (mut by_word, mut periodicities) = (vec![Vec::new(); listing.classes.len() + 1], Vec::new());
    for (examples, periodicity) in read.into_iter().collect::<Result<Vec<_>>>()? {
        examples.into_iter().for_each(|(word, frames)| by_word[word.unwrap_or(listing.classes.len())].push(frames));
        periodicities.extend(periodicity);
    }
    // Digital silence is silence too, and may be all that there is of it.
    by_word[listing.classes.len()].push(observe(&Matrix::zeros((64, features.bands)), 1.0));

    let mut words = Vec::new();
    for (name, examples) in listing.classes.iter().zip(&mut by_word) {
        let length =
            |share: f32| level::quantile(examples.iter().map(|example| example.nrows() as f32), share) as usize;
        let states = (length(0.5) as f32 / FRAMES_PER_STATE).clamp(2.0, 24.0).min(length(0.03) as f32) as usize;
        if states == 0 {
            return Err(Error::Invalid(format!(
                "the examples of the word {name:?} are all silent or shorter than a frame"
            )));
        }
        examples.retain(|example| example.nrows() >= states);
        words.push(Word { name: name.clone(), states });
    }
    within("the states of all words", words.iter().map(|word| word.states).sum::<usize>() + 1, 2, MAX_STATES)?;
    let least = least_variances(&by_word[..words.len()].concat());
    let learn = |(number, mut examples): (usize, Vec<Matrix>)| {
        let rng = &mut rng(!number);
        let (sample, _) = examples.partial_shuffle(rng, MAX_EXAMPLES);
        baum_welch::train(sample, words.get(number).map_or(1, |word| word.states), COMPONENTS, &least, rng)
    };
    let states: Vec<Vec<State>> = by_word.into_par_iter().enumerate().with_max_len(1).map(learn).collect();
    let periodicity = periodicities.iter().sum::<f32>() / periodicities.len().max(1) as f32;
    options.go_on()?;
    let vocabulary = Vocabulary {
        features,
        words,
        periodicity: periodicity.clamp(-1.0, 1.0),
        reference: Reference::USUAL,
        compression: COMPRESSION,
        plain: PLAIN,
        missing_data: MISSING_DATA,
        fragments: FRAGMENTS,
        cells: CellWeights { surest: 0.95, change_trust: 0.8, usual_change: 0.08, leak: 0.05 },
        rejection: Rejection { cohort: 0.04, neighbours: 2, support: 6.0, reach: 100.0 },
    };
    Ok(assemble(vocabulary, &states.concat()))
}

fn observe(power: &Matrix, gain: f32) -> Matrix {
    Observations::new(power, &Reference::USUAL, &COMPRESSION, gain).values
}

/// The sample rate that the words need, and frames of 32 ms every 10 ms, or shorter above 32 kHz. All else follows from
/// the rate, so that models trained apart can be decoded together.
fn features(listing: &Listing, overrides: &Overrides) -> Result<Features> {
    let found = super::features::choose(listing, &Overrides { bands: overrides.bands.or(Some(32)), ..*overrides })?;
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
) -> Result<(Vec<Segment>, Vec<f32>)> {
    let features = extractor.features();
    let samples = entry.input.load(features.sample_rate)?;
    let clean = extractor.power(&samples, features.sample_rate)?;
    let (totals, frames) = (level::totals(&clean), clean.nrows());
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
        Role::Reviewed { .. } | Role::Site => return Ok(Default::default()),
        Role::Clip(word) => word.zip(level::runs(level::sounding(&totals), usize::MAX).pop()).into_iter().collect(),
    };
    let cues = periodicity(features, &samples, frames)?;
    let mean_periodicity = |(_, span): &(usize, Range<usize>)| {
        let cells = span.clone().flat_map(|frame| clean.row_slice(frame).iter().zip(cues.periodicity.row_slice(frame)));
        let (sum, weight) =
            cells.fold((0.0, 1e-20), |(sum, weight), (power, periodicity)| (sum + power * periodicity, weight + power));
        sum / weight
    };
    let mut between = vec![true; frames];
    spans.iter().for_each(|(_, span)| between[span.clone()].fill(false));
    let labelled = spans.iter().map(|(word, span)| (Some(*word), span.clone()));
    let stretches: Vec<_> = labelled.chain(level::runs(between, 0).into_iter().map(|run| (None, run))).collect();

    // A recording's level is never judged exactly, so the words are also learned a little louder and softer.
    let mut copies: Vec<(Matrix, f32)> = [1.0, 2.0, 0.5].map(|gain| (clean.clone(), gain)).into();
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
        let values = observe(&power, gain);
        examples.extend(
            stretches
                .iter()
                .filter(|(_, span)| !span.is_empty())
                .map(|(word, span)| (*word, values.copy_rows(span.clone()))),
        );
    }
    Ok((examples, spans.iter().map(mean_periodicity).collect()))
}

/// A share of each dimension's variance over all words.
fn least_variances(examples: &[Matrix]) -> Vec<f64> {
    let least = |dimension: usize| {
        let values = || examples.iter().flat_map(|example| example.column_cells(dimension)).map(f64::from);
        let count = values().count() as f64;
        let variance =
            values().map(|value| value * value).sum::<f64>() / count - (values().sum::<f64>() / count).powi(2);
        (0.04 * variance).max(1e-5)
    };
    (0..examples[0].ncols()).map(least).collect()
}

/// A state with fewer components than the others repeats its last, at next to no weight.
fn assemble(vocabulary: Vocabulary, states: &[State]) -> WordModel {
    let table = |pick: fn(&State) -> &Matrix<f64>| {
        Matrix::from_shape_fn((states.len() * COMPONENTS, 2 * vocabulary.features.bands), |(row, dimension)| {
            let matrix = pick(&states[row / COMPONENTS]);
            matrix[[(row % COMPONENTS).min(matrix.nrows() - 1), dimension]] as f32
        })
    };
    WordModel {
        stay: Matrix::from_shape_fn((states.len(), 1), |(state, _)| states[state].stay as f32),
        weights: Matrix::from_shape_fn((states.len(), COMPONENTS), |(state, component)| {
            states[state].gaussians.weights.get(component).map_or(1e-20, |&weight| weight as f32)
        }),
        means: table(|state| &state.gaussians.means),
        variances: table(|state| &state.gaussians.variances),
        vocabulary,
    }
}
