//! Learning a linear head on a pretrained encoder.

use ndarray::{Array1, ArrayView2, Axis, Zip, concatenate, s};
use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use rayon::prelude::*;

use super::augment::{Augmentation, decibels};
use super::example::Example;
use super::listing::Listing;
use super::negatives::Negatives;
use super::waveforms::{Placed, Recipe, Waveforms};
use crate::encoder::Encoder;
use crate::error::Result;
use crate::guide::learn::Label;
use crate::matrix::{Matrix, Rows, from_cells, multiply};
use crate::model::{EncoderSettings, Values, sigmoid};

/// The samples that are held for mixing, and the most values in the encoded windows: 200 MB each.
const MAX_SAMPLES: usize = 50_000_000;
const MAX_VALUES: usize = 50_000_000;

/// Windows are encoded so many at a time.
const BATCH: usize = 64;

/// The embedding's share in the head, where there are scores too, and the scores that each class draws on.
const EMBEDDING_SHARE: f32 = 0.65;
const TELLING_SCORES: usize = 3;

/// What an encoder made of some windows, and what is known of each class in them.
#[derive(Clone, Debug)]
pub struct Encoded {
    values: Matrix,
    labels: Matrix<Label>,
}

/// Examples to draw windows from.
struct Material<'a> {
    by_class: Vec<Vec<&'a Example>>,
    /// Recordings, and clips of other sounds.
    others: Vec<&'a Example>,
    negatives: &'a Negatives<'a>,
    frames: usize,
}

impl Encoded {
    /// Encodes about `seconds` of mixtures of some examples. `progress` is told the windows done, and their number.
    pub fn new(
        (encoder, listing): (&Encoder, &Listing),
        (examples, negatives): (&[&Example], &Negatives),
        seconds: f64,
        rng: &mut impl Rng,
        progress: impl Fn(usize, usize) -> Result<()>,
    ) -> Result<Self> {
        let (features, classes) = (negatives.noise.features, listing.classes.len());
        let (mut examples, mut seen, mut room) = (examples.to_vec(), vec![0; classes + 1], MAX_SAMPLES as isize);
        // The classes take turns, so that a rare one is not crowded out.
        examples.shuffle(rng);
        examples.sort_by_cached_key(|example| {
            let turn = &mut seen[example.spans.first().map_or(classes, |span| span.class)];
            std::mem::replace(turn, *turn + 1)
        });
        examples.retain(|example| {
            room -= (example.power.nrows() * features.hop) as isize;
            room > 0
        });
        let waveforms = Waveforms::read(
            listing,
            negatives.noise,
            examples.iter().filter_map(|example| Placed::new(example, 0.0, 1.0)),
        )?;
        let those = |keep: &dyn Fn(&Example) -> bool| {
            examples.iter().copied().filter(|example| keep(example)).collect::<Vec<_>>()
        };
        let material = Material {
            by_class: (0..classes).map(|class| those(&|example| example.has(class))).collect(),
            others: those(&|example| !example.isolated || example.spans.is_empty()),
            negatives,
            frames: features.frames_in(encoder.settings.seconds()).max(1),
        };
        let count =
            ((seconds / encoder.settings.seconds()) as usize).clamp(BATCH, MAX_VALUES / encoder.settings.width());
        let (mut values, mut labels) = (Vec::new(), Vec::new());
        for first in (0..count).step_by(BATCH) {
            let window = |seed: u64| {
                let rng = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
                let (recipe, labels) = material.window(rng);
                Ok((encoder.encode(&waveforms.mix(&recipe, rng), features.sample_rate)?, labels))
            };
            for (own, known) in
                rng.random::<[u64; BATCH]>().into_par_iter().with_max_len(1).map(window).collect::<Result<Vec<_>>>()?
            {
                values.extend(own);
                labels.extend(known);
            }
            progress(first, count)?;
        }
        Ok(Self { values: from_cells(encoder.settings.width(), values), labels: from_cells(classes, labels) })
    }

    pub fn extend(&mut self, other: &Self) {
        self.values.push_cells(other.values.cells());
        self.labels.push_cells(other.labels.cells());
    }

    /// The mean of a logistic regression on each of the encoder's outputs. The one on its scores has few weights and
    /// none below 0, so it keeps quiet about any sound that the encoder does not take for something like the class.
    pub fn fit(&self, settings: &EncoderSettings) -> Matrix {
        let (mut head, mut first) = (Matrix::zeros((settings.width() + 1, self.labels.ncols())), 0);
        for output in &settings.outputs {
            let values = self.values.slice(s![.., first..first + output.width]);
            let own = self.regression(values, (output.values != Values::Embedding).then(|| self.telling(values)));
            let usual = if output.values == Values::Embedding { EMBEDDING_SHARE } else { 1.0 - EMBEDDING_SHARE };
            let share = if settings.outputs.len() == 1 { 1.0 } else { usual };
            head.slice_mut(s![first..first + output.width, ..]).scaled_add(share, &own.slice(s![..-1, ..]));
            head.row_mut(settings.width()).scaled_add(share, &own.row(output.width));
            first += output.width;
        }
        head
    }

    /// For each class, 1 at the few scores that rise most with it and are low without it, and elsewhere 0.
    fn telling(&self, scores: ArrayView2<f32>) -> Matrix {
        let mean = |label: Label| {
            let windows = self.labels.mapv(|own| f32::from(own == label));
            multiply(scores.t(), windows.view()) / (windows.sum_axis(Axis(0)) + 1.0)
        };
        let mut merits = mean(Label::Present) - mean(Label::Absent) * 4.0;
        for mut merits in merits.columns_mut() {
            let mut sorted = merits.to_vec();
            sorted.sort_by(|a, b| b.total_cmp(a));
            merits.mapv_inplace(|merit| f32::from(merit >= sorted[TELLING_SCORES.min(sorted.len()) - 1]));
        }
        merits
    }

    /// Weights and then a bias for each class, by Adam. They give log-odds where one window in five has the class.
    fn regression(&self, values: ArrayView2<f32>, allowed: Option<Matrix>) -> Matrix {
        let (windows, mean) = (values.nrows() as f32, values.mean_axis(Axis(0)).expect("there are windows"));
        let centred = concatenate![Axis(1), &values - &mean, Matrix::ones((values.nrows(), 1))];
        let [mut weights, mut momentum, mut squares] =
            [(); 3].map(|()| Matrix::zeros((centred.ncols(), self.labels.ncols())));
        let ridge = if allowed.is_some() { 1e-3 } else { 1e-5 };
        for step in 1..=300 {
            let mut misses = multiply(centred.view(), weights.view());
            misses.zip_mut_with(&self.labels, |odds, label| *odds = label.gradient(sigmoid(odds.max(-20.0))) / windows);
            let mut gradient = multiply(centred.t(), misses.view());
            gradient.slice_mut(s![..-1, ..]).scaled_add(ridge, &weights.slice(s![..-1, ..]));
            let (rate, known) = (0.1 * (1.01 - step as f32 / 300.0), 1.0 - 0.99f32.powi(step));
            Zip::from(&mut weights).and(&mut momentum).and(&mut squares).and(&gradient).for_each(
                |weight, momentum, square, gradient| {
                    (*momentum, *square) =
                        (0.9 * *momentum + 0.1 * gradient + 1e-20, 0.99 * *square + 0.01 * gradient * gradient + 1e-20);
                    *weight -= rate * *momentum / (*square / known).sqrt();
                },
            );
            allowed.iter().for_each(|allowed| {
                weights.slice_mut(s![..-1, ..]).zip_mut_with(allowed, |weight, on| *weight = on * weight.max(0.0))
            });
        }
        let present: Array1<f32> = self.labels.mapv(|label| f32::from(label == Label::Present)).sum_axis(Axis(0)) + 1.0;
        let shift = mean.dot(&weights.slice(s![..-1, ..]))
            + present.mapv(|present| (4.0 * present / (windows + 2.0 - present)).ln());
        weights.row_mut(values.ncols()).scaled_add(-1.0, &shift);
        weights
    }
}

impl Material<'_> {
    /// A few examples over noise or other sounds, and each class's label in the whole.
    fn window(&self, rng: &mut impl Rng) -> (Recipe, Vec<Label>) {
        let (frames, classes) = (self.frames, self.by_class.len());
        let mut mix = self.negatives.quiet(frames, classes, rng.random_range(-60.0..-20.0), rng);
        let mut chosen = Vec::new();
        if let Some(&other) = self.others.choose(rng).filter(|_| rng.random_bool(0.7)) {
            let known: Vec<_> = other.exceptions.iter().filter(|exception| exception.label == Label::Absent).collect();
            chosen.push((other, known.choose(rng).map_or(0..other.power.nrows(), |known| known.frames.clone())));
        } else if rng.random_bool(if self.others.is_empty() { 0.4 } else { 0.15 }) {
            self.negatives.add_beds(&mut mix, rng);
            self.negatives.add_events(&mut mix, rng);
        }
        let among = mix.power.sum() / frames as f32;
        let count = if among > 0.02 || !chosen.is_empty() { [0, 0, 0, 1, 1, 1] } else { [1, 1, 1, 2, 2, 3] }
            [rng.random_range(..6usize)];
        for class in rand::seq::index::sample(rng, classes, classes.min(count)) {
            let Some(&example) = self.by_class[class].choose(rng) else { continue };
            let span = example.spans.iter().filter(|span| span.class == class).choose(rng);
            chosen.extend(span.map(|span| (example, span.frames.clone())));
        }
        let mut recipe = Recipe { placed: Vec::new(), other: mix.power.clone() };
        for (example, focus) in chosen {
            let mut start = rng.random_range(focus) as f32 - (rng.random_range(0.1..0.9) * frames as f32).round();
            if !example.isolated {
                start = start.clamp(0.0, example.power.nrows().saturating_sub(frames) as f32);
            }
            let mut how = Augmentation::plain(example, start, rng);
            (how.looped, how.gain) = (false, how.gain * (among * decibels(rng.random_range(0.0..18.0))).max(1.0));
            mix.add(example, &how);
            recipe.placed.extend(Placed::new(example, start, how.gain));
        }
        // A glimpse at a window's edge teaches nothing.
        let label = |class: usize| {
            let middle = mix
                .labels
                .column_cells(class)
                .skip(frames / 10)
                .take(frames - 2 * (frames / 10))
                .max()
                .unwrap_or_default();
            middle.max(mix.labels.column_cells(class).max().unwrap_or_default().min(Label::Unsure))
        };
        (recipe, (0..classes).map(label).collect())
    }
}
