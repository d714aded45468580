//! The second pass, which is learned from the searched audio's own candidates.
//!
//! Ridge regression tells the examples from the rest, and then takes its own best finds for more examples. Scores then
//! spread between candidates that are alike, so that a chain of calls can lead far from any example.

use ndarray::{Array1, ArrayView1, Axis};

use crate::features::level;
use crate::matrix::{Matrix, Rows, invert, multiply};

/// The ridge, in units of a descriptor's mean square: without an encoder, and with its thousands of values more.
const RIDGES: [f32; 2] = [4.0, 30.0];

/// Beside an example: the target of a counter-example, and of the best find. Later finds count less and less, by a
/// factor of e in so many more ranks each round.
const COUNTER_WEIGHT: f32 = 0.5;
const FOUND_WEIGHT: f32 = 0.6;
const FOUND_EACH_ROUND: f32 = 5.0;
const ROUNDS: usize = 2;

/// Beside the correlation.
const REGRESSION_WEIGHT: f32 = 2.5;

/// A case's score is drawn by a share towards those of this many others, which have spread by another. One that is as
/// similar as the last number is the case itself.
const NEIGHBOURS: usize = 10;
const NEIGHBOURS_SHARE: f32 = 0.4;
const SPREADING: f32 = 0.8;
const SAME: f32 = 0.97;

/// What another example would usually score against a lone one.
const LONE_CORRELATION: f32 = 0.6;

/// A candidate, or a known stretch.
#[derive(Clone, Debug)]
pub struct Case {
    /// It is -1 where no other example could be compared with it.
    pub correlation: f32,
    pub descriptor: Vec<f32>,
    /// Whether it is of the class, if that is known.
    pub wanted: Option<bool>,
}

/// Maps values to their distance from the median, in standard deviations.
#[derive(Clone, Copy, Debug, Default)]
struct Standard {
    median: f32,
    scale: f32,
}

impl Standard {
    fn of(values: ArrayView1<f32>) -> Self {
        let deviation = if values.len() > 1 { values.std(0.0) } else { 1.0 };
        Self { median: level::quantile(values.iter().copied(), 0.5), scale: 1.0 / (deviation + 1e-6) }
    }

    fn apply(self, value: f32) -> f32 {
        (value - self.median) * self.scale
    }
}

#[derive(Clone, Debug)]
pub struct Ranker {
    mean: Array1<f32>,
    weights: Array1<f32>,
    correlation: Standard,
    regression: Standard,
    /// The cases' descriptors at unit length, and their scores once those have spread.
    directions: Matrix,
    spread: Array1<f32>,
    /// The scores of an ordinary candidate and of an ordinary example.
    levels: [f32; 2],
}

impl Ranker {
    /// `known` cases come first. Of the rest, those from `ordinary` on were drawn at random. A descriptor that is short
    /// lacks its last part.
    pub fn learn(cases: &[Case], ordinary: usize, is_encoded: bool) -> Self {
        let (known, width) = (
            cases.partition_point(|case| case.wanted.is_some()),
            cases.iter().map(|case| case.descriptor.len()).max().unwrap_or(0),
        );
        let unknown = |all: &Array1<f32>| Standard::of(all.slice(ndarray::s![known..]));
        let mut mean = Array1::zeros(width);
        cases[known..]
            .iter()
            .for_each(|case| mean.scaled_add(1.0 / (cases.len() - known) as f32, &ArrayView1::from(&case.descriptor)));
        let centred = Matrix::from_shape_fn((cases.len(), width), |(case, at)| {
            cases[case].descriptor.get(at).map_or(0.0, |value| value - mean[at])
        });
        let gram = multiply(centred.view(), centred.t());
        let mut inverse = gram.clone();
        inverse.diag_mut().scaled_add(
            RIDGES[usize::from(is_encoded)],
            &Array1::from_elem(cases.len(), gram.diag().mean().unwrap_or(0.0) + 1e-6),
        );
        invert(&mut inverse);

        // A lone example is taken to fit others as well as the best candidates fit it.
        let best = level::quantile(cases[known..].iter().map(|case| case.correlation), 1.0).max(LONE_CORRELATION);
        let correlations =
            Array1::from_iter(cases.iter().map(|case| if case.correlation <= -1.0 { best } else { case.correlation }));
        let correlation = unknown(&correlations);
        let wanted = |scores: &Array1<f32>| {
            level::quantile((0..known).filter(|&case| cases[case].wanted == Some(true)).map(|case| scores[case]), 0.5)
        };
        let mut targets = Array1::from_iter(
            cases.iter().map(|case| case.wanted.map_or(0.0, |wanted| if wanted { 1.0 } else { -COUNTER_WEIGHT })),
        );
        let (mut scores, mut duals, mut regression) = (Array1::zeros(0), Array1::zeros(0), Standard::default());
        for round in 0..=ROUNDS {
            if round > 0 {
                let mut order: Vec<usize> = (known..cases.len()).collect();
                order.sort_by(|&a, &b| f32::total_cmp(&scores[b], &scores[a]));
                let usual = wanted(&scores).max(1e-3);
                for (rank, case) in order.into_iter().enumerate() {
                    let trust = (2.0 * scores[case] / usual).clamp(0.0, 1.0);
                    targets[case] =
                        trust * FOUND_WEIGHT * (-(rank as f32) / (FOUND_EACH_ROUND * (round + 1) as f32)).exp();
                }
            }
            let centred = &targets - targets.mean().unwrap_or(0.0);
            duals = inverse.dot(&centred);
            // What the regression would say of each case had it not learned from it.
            let left_out = centred - &duals / &inverse.diag();
            regression = unknown(&left_out);
            scores = correlations.mapv(|value| correlation.apply(value))
                + left_out.mapv(|value| REGRESSION_WEIGHT * regression.apply(value));
        }

        let lengths = gram.diag().mapv(|square| (square + 1e-9).sqrt());
        let similarities = |case: usize| &gram.row(case) / &lengths / lengths[case];
        let graph: Vec<_> = (0..cases.len()).map(|case| neighbours(similarities(case).view())).collect();
        let high = level::quantile(scores.iter().skip(known).copied(), 0.99).max(wanted(&scores));
        let mut spread = scores.clone();
        spread
            .iter_mut()
            .zip(&cases[..known])
            .for_each(|(score, case)| *score = if case.wanted == Some(true) { high } else { 0.0 });
        for _ in 0..8 {
            let before = spread.clone();
            (known..cases.len()).for_each(|case| spread[case] = blend(scores[case], SPREADING, &graph[case], &before));
        }
        let last = Array1::from_iter(
            (0..cases.len()).map(|case| blend(scores[case], NEIGHBOURS_SHARE, &graph[case], &spread)),
        );
        let low = level::quantile(last.iter().skip(ordinary).copied(), 0.5);
        let mut found: Vec<f32> = last.iter().skip(known).copied().collect();
        found.sort_by(|a, b| b.total_cmp(a));
        let top = found.get(8).copied().unwrap_or(low);

        // A few examples can all be louder or fainter than is usual, so the best finds have a say in the scale.
        Self {
            weights: centred.t().dot(&duals),
            directions: centred / lengths.insert_axis(Axis(1)),
            levels: [low, wanted(&last).midpoint(top).max(low + 1.0)],
            mean,
            correlation,
            regression,
            spread,
        }
    }

    /// For each candidate's correlation and descriptor: 0 for an ordinary candidate, and 1 for an ordinary example.
    pub fn score(&self, correlations: &[f32], descriptors: Matrix) -> Vec<f32> {
        let (centred, [low, high]) = (descriptors - &self.mean, self.levels);
        let products = multiply(centred.view(), self.directions.t());
        let score = |((correlation, own), products): ((&f32, &[f32]), &[f32])| {
            let (own, products) = (ArrayView1::from(own), ArrayView1::from(products));
            let score = self.correlation.apply(*correlation)
                + REGRESSION_WEIGHT * self.regression.apply(own.dot(&self.weights));
            let near = neighbours((&products / (own.dot(&own) + 1e-9).sqrt()).view());
            (blend(score, NEIGHBOURS_SHARE, &near, &self.spread) - low) / (high - low)
        };
        correlations.iter().zip(centred.row_slices()).zip(products.row_slices()).map(score).collect()
    }
}

/// The most similar cases but for the same one, and their weights.
fn neighbours(similarities: ArrayView1<f32>) -> Vec<(usize, f32)> {
    let mut best: Vec<(usize, f32)> = Vec::with_capacity(NEIGHBOURS + 1);
    for (case, &similarity) in similarities.iter().enumerate() {
        if similarity > best.get(NEIGHBOURS - 1).map_or(0.0, |last| last.1) && similarity < SAME {
            best.insert(best.partition_point(|other| other.1 >= similarity), (case, similarity));
            best.truncate(NEIGHBOURS);
        }
    }
    best.into_iter().map(|(case, similarity)| (case, similarity.powi(3))).collect()
}

/// A score, moved by a share towards the mean of its neighbours'.
fn blend(own: f32, share: f32, neighbours: &[(usize, f32)], scores: &Array1<f32>) -> f32 {
    let (pull, total) = neighbours
        .iter()
        .fold((0.0, 1e-9), |(pull, total), &(case, weight)| (pull + weight * (scores[case] - own), total + weight));
    own + share * pull / total
}
