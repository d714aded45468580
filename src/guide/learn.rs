//! Training the guide: back-propagation, and the Muon optimiser.

use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use rand_distr::StandardNormal;
use rayon::prelude::*;

use super::layer::{self, BLOCKED, Scratch};
use super::matrix::{View, product};
use super::{Network, add_residual, memory};
use crate::grid::Grid;
use crate::model::{Activation, GUIDE_COUNTS, Layer, sigmoid};

/// A batch is this many shards. They are summed in order, so the thread count cannot change the result.
const SHARDS: usize = 8;
const RATE: f32 = 0.02;
const WEIGHT_DECAY: f32 = 0.05;
const DROPOUT: f32 = 0.1;
const MOMENTUM: f32 = 0.9;

/// Band powers, and whether each source sounds in each of their frames. The unknown source is last.
pub struct Example {
    pub power: Grid,
    pub sounding: Grid<bool>,
    /// Whether it is nothing but hiss, as loud as a source. That can be the very sound of a class, such as heavy
    /// rain, so it teaches the last output alone.
    pub hiss: bool,
}

/// One thread's share of a batch.
struct Shard {
    gradients: Vec<Grid>,
    /// The input of each layer, and then the last one's output.
    values: Vec<Vec<f32>>,
    routes: Vec<Vec<u32>>,
    /// The sums and states of each memory.
    memories: Vec<(Vec<f32>, Vec<f32>)>,
    above: Vec<f32>,
    below: Vec<f32>,
    scratch: Scratch,
}

/// A network being trained.
pub struct Learner {
    layers: Vec<Layer>,
    weights: Vec<Grid>,
    /// A running mean of the weights, which generalises better than they do.
    average: Vec<Grid>,
    momentum: Vec<Grid>,
    shards: Vec<Shard>,
    rng: Xoshiro256PlusPlus,
    step: usize,
    steps: usize,
}

impl Learner {
    /// Random weights, to be trained for `steps` batches.
    pub fn new(layers: Vec<Layer>, steps: usize, mut rng: Xoshiro256PlusPlus) -> Self {
        let random = |layer: &Layer| {
            let (variance, bias) = match layer.activation {
                Activation::Rectified => (1.5, 0.0),
                Activation::Residual | Activation::Memory => (0.3, 0.0),
                Activation::Linear => (0.1, -2.0),
            };
            let deviation = (variance / layer.fan_in() as f32).sqrt();
            Grid::from_fn(layer.fan_in(), layer.outputs, |row, _| {
                if row + 1 == layer.fan_in() { bias } else { deviation * rng.sample::<f32, _>(StandardNormal) }
            })
        };
        let weights: Vec<Grid> = layers.iter().map(random).collect();
        let shards = (0..SHARDS).map(|_| Shard::new(&weights)).collect();
        Self { layers, average: weights.clone(), momentum: zeros(&weights), weights, shards, rng, step: 0, steps }
    }

    /// The weights to use, if training stopped now.
    pub fn weights(&self) -> Vec<Grid> {
        self.average.clone()
    }

    /// Learns from one batch. `draw` makes the examples of one shard.
    pub fn step(&mut self, draw: impl Fn(&mut Xoshiro256PlusPlus) -> Vec<Example> + Sync) {
        let network = Network { layers: &self.layers, weights: &self.weights };
        let seeds: [u64; SHARDS] = self.rng.random();
        self.shards.par_iter_mut().zip(seeds).with_max_len(1).for_each(|(shard, seed)| {
            let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
            shard.gradients.iter_mut().for_each(|gradient| gradient.cells_mut().fill(0.0));
            for example in draw(&mut rng) {
                shard.learn(network, &example, DROPOUT, &mut rng);
            }
        });
        self.step += 1;
        let progress = self.step as f32 / self.steps as f32;
        // The rate warms up, holds for half of the run, and falls. The average is over the last tenth or so.
        let rate = RATE * (self.step as f32 / 20.0).min(1.0).min((1.05 - progress) / 0.5);
        let (decay, forgetting) = (1.0 - rate * WEIGHT_DECAY, (10.0 / self.step as f32).min(1.0));
        let shards = &self.shards;
        let each =
            self.weights.par_iter_mut().zip(&mut self.average).zip(&mut self.momentum).enumerate().with_max_len(1);
        each.for_each(|(index, ((weights, average), momentum))| {
            let mut update = shards[0].gradients[index].clone();
            for shard in &shards[1..] {
                update.cells_mut().iter_mut().zip(shard.gradients[index].cells()).for_each(|(sum, part)| *sum += part);
            }
            for (gradient, momentum) in update.cells_mut().iter_mut().zip(momentum.cells_mut()) {
                *momentum = MOMENTUM * *momentum + *gradient;
                *gradient += MOMENTUM * *momentum;
            }
            orthogonalise(&mut update);
            for ((weight, average), update) in
                weights.cells_mut().iter_mut().zip(average.cells_mut()).zip(update.cells())
            {
                *weight = decay * *weight - rate * update;
                *average += forgetting * (*weight - *average);
            }
        });
    }
}

fn zeros(like: &[Grid]) -> Vec<Grid> {
    like.iter().map(|grid| grid.map(|_| 0.0)).collect()
}

/// Brings all of a matrix's singular values near 1, by the Newton-Schulz steps of Jordan and others' Muon.
fn orthogonalise(matrix: &mut Grid) {
    let width = matrix.width();
    let norm = matrix.cells().iter().map(|cell| cell * cell).sum::<f32>().sqrt() + 1e-20;
    matrix.cells_mut().iter_mut().for_each(|cell| *cell /= norm);
    let mut gram = vec![0.0; width * width];
    for _ in 0..5 {
        let before = matrix.cells().to_vec();
        let before = View::new(&before, width);
        product(&mut gram, 0.0, 1.0, before.transposed(), before);
        let mut polynomial = gram.clone();
        product(&mut polynomial, -4.775, 2.0315, View::new(&gram, width), View::new(&gram, width));
        product(matrix.cells_mut(), 3.4445, 1.0, before, View::new(&polynomial, width));
    }
}

impl Shard {
    fn new(weights: &[Grid]) -> Self {
        let (values, routes) = (vec![Vec::new(); weights.len() + 1], vec![Vec::new(); weights.len()]);
        Self {
            gradients: zeros(weights),
            values,
            routes,
            memories: vec![Default::default(); weights.len()],
            above: Vec::new(),
            below: Vec::new(),
            scratch: Scratch::default(),
        }
    }

    /// Adds the gradient of one example's cross-entropy, summed over frames and sources.
    fn learn(&mut self, network: Network, example: &Example, dropout: f32, rng: &mut impl Rng) {
        let Network { layers, weights } = network;
        // Dropout acts where frames have lost their bands. What is kept grows to make up for the rest.
        let drops = |index: usize| {
            index + 1 < layers.len() && layers[index + 1].bands == 1 && layers[index].activation.rectifies()
        };
        let (threshold, boost) = ((dropout * u32::MAX as f32) as u32, 1.0 / (1.0 - dropout));
        self.values[0] = network.input(&example.power);
        for (index, layer) in layers.iter().enumerate() {
            let [input, output] =
                self.values.get_disjoint_mut([index, index + 1]).expect("there is one more than layers");
            layer::forward(layer, &weights[index], input, output, Some(&mut self.routes[index]), &mut self.scratch);
            if drops(index) {
                for (value, route) in output.iter_mut().zip(&mut self.routes[index]) {
                    (*value, *route) =
                        if rng.next_u32() < threshold { (0.0, BLOCKED) } else { (*value * boost, *route) };
                }
            }
            if layer.activation == Activation::Memory {
                let (sums, states) = &mut self.memories[index];
                std::mem::swap(sums, output);
                memory::forward(layer.inputs, sums, states);
                output.clone_from(states);
            }
            add_residual(layer, input, output);
        }
        let (log_odds, sources, stride) = (&self.values[layers.len()], network.sources(), network.stride());
        self.above.clear();
        self.above.resize(log_odds.len(), 0.0);
        for (frame, sounding) in example.sounding.rows().enumerate() {
            let count = sounding[..sounding.len() - 1].iter().filter(|&&on| on).count();
            let targets =
                sounding.iter().copied().chain((0..GUIDE_COUNTS).map(|fewer| count > fewer)).chain([example.hiss]);
            for (at, on) in (frame / stride * sources..).zip(targets).skip(if example.hiss { sources - 1 } else { 0 }) {
                // Bounding the log-odds keeps gradients clear of subnormal numbers, which are slow.
                self.above[at] += sigmoid(log_odds[at].max(-20.0)) - f32::from(on);
            }
        }
        for (index, layer) in layers.iter().enumerate().rev() {
            self.below.clear();
            self.below.resize(self.values[index].len(), 0.0);
            add_residual(layer, &self.above, &mut self.below);
            if drops(index) {
                self.above.iter_mut().for_each(|gradient| *gradient *= boost);
            }
            if layer.activation == Activation::Memory {
                memory::backward(layer.inputs, &self.memories[index].0, &self.memories[index].1, &mut self.above);
            }
            let (seen, below) =
                ((&self.values[index][..], &self.routes[index][..]), (index > 0).then_some(&mut self.below[..]));
            layer::backward(
                (layer, &weights[index]),
                seen,
                &self.above,
                &mut self.gradients[index],
                below,
                &mut self.scratch,
            );
            std::mem::swap(&mut self.above, &mut self.below);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::GuideSettings;

    /// Odd sizes leave partial pools, and the frames span several blocks.
    fn small() -> (Learner, Example) {
        let settings = GuideSettings { convolutions: vec![[3, 1, 2], [5, 2, 3]], width: 6, dilations: vec![1, 0, 4] };
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(3);
        let power = Grid::from_fn(31, 17, |_, _| rng.random_range(-6f32..1.0).exp());
        let sounding = Grid::from_fn(31, 2, |_, _| rng.random());
        (Learner::new(settings.layers(19, 2), 10, rng), Example { power, sounding, hiss: false })
    }

    /// The network as its definition reads, in f64.
    fn plain(layers: &[Layer], weights: &[Grid<f64>], input: &[f32]) -> Vec<f64> {
        let mut values: Vec<f64> = input.iter().map(|&value| value.into()).collect();
        for (layer, weights) in layers.iter().zip(weights) {
            let frames = values.len() / (layer.bands * layer.inputs);
            let least = if layer.activation.rectifies() { 0.0 } else { f64::MIN };
            let mut next = vec![least; frames.div_ceil(layer.pool[0]) * layer.frame_out()];
            for cell in 0..frames * layer.bands * layer.outputs {
                let (frame, band, output) =
                    (cell / layer.outputs / layer.bands, cell / layer.outputs % layer.bands, cell % layer.outputs);
                let mut sum = weights[layer.fan_in() - 1][output];
                for row in 0..layer.fan_in() - 1 {
                    let (tap, channel) = (row / layer.inputs, row % layer.inputs);
                    let time =
                        (frame + tap / layer.taps[1] * layer.dilation).wrapping_sub(layer.taps[0] / 2 * layer.dilation);
                    let place = (band + tap % layer.taps[1]).wrapping_sub(layer.taps[1] / 2);
                    if time < frames && place < layer.bands {
                        sum += weights[row][output] * values[(time * layer.bands + place) * layer.inputs + channel];
                    }
                }
                let at = frame / layer.pool[0] * layer.frame_out() + band / layer.pool[1] * layer.outputs + output;
                next[at] = next[at].max(sum);
            }
            if layer.activation == Activation::Memory {
                let (sums, width) = (std::mem::take(&mut next), layer.inputs);
                let state = |cell: usize| {
                    let (frame, channel) = (cell / width, cell % width);
                    let path: Vec<usize> =
                        if channel < width / 2 { (0..=frame).collect() } else { (frame..frames).rev().collect() };
                    let places = path.into_iter().map(|frame| 2 * frame * width + channel);
                    places.fold(0.0, |held, at| held + (sums[at + width] - held) / (1.0 + (1.5 - sums[at]).exp()))
                };
                next = (0..values.len()).map(state).collect();
            }
            if matches!(layer.activation, Activation::Residual | Activation::Memory) {
                next.iter_mut().zip(&values).for_each(|(next, value)| *next += value);
            }
            values = next;
        }
        values
    }

    #[test]
    fn outputs_and_gradients_match_a_plain_network_and_its_finite_differences() {
        let (mut learner, example) = small();
        for weights in &mut learner.weights {
            weights.cells_mut().iter_mut().for_each(|weight| *weight += learner.rng.random_range(-0.05..0.05));
        }
        let network = Network { layers: &learner.layers, weights: &learner.weights };
        let input = network.input(&example.power);
        let exact: Vec<Grid<f64>> = network.weights.iter().map(|grid| grid.map(f64::from)).collect();
        let frames = |values: Vec<f64>| (0..31 * 7).map(move |cell| values[cell / 14 * 7 + cell % 7]);
        for (found, expected) in
            network.log_odds(&example.power).cells().iter().zip(frames(plain(network.layers, &exact, &input)))
        {
            assert!((f64::from(*found) - expected).abs() < 1e-4);
        }

        let mut shard = Shard::new(network.weights);
        shard.learn(network, &example, 0.0, &mut learner.rng);
        let loss = |layer: usize, cell: usize, nudge: f64| -> f64 {
            let mut weights = exact.clone();
            weights[layer].cells_mut()[cell] += nudge;
            let terms = frames(plain(network.layers, &weights, &input))
                .zip(example.sounding.rows().flat_map(|row| [row[0], row[1], row[0], false, false, false, false]));
            terms.map(|(log_odds, on)| log_odds.exp().ln_1p() - f64::from(on) * log_odds).sum()
        };
        for (layer, gradient) in shard.gradients.iter().enumerate() {
            assert!(gradient.cells().iter().any(|cell| cell.abs() > 0.01));
            for (cell, &found) in gradient.cells().iter().enumerate() {
                let expected = (loss(layer, cell, 1e-7) - loss(layer, cell, -1e-7)) / 2e-7;
                assert!(
                    (f64::from(found) - expected).abs() < 1e-3,
                    "layer {layer}, weight {cell}: {found} for {expected}"
                );
            }
        }
    }
}
