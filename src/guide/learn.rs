//! Training the guide: back-propagation, and the Muon optimiser.

use ndarray::Zip;
use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use rand_distr::StandardNormal;
use rayon::prelude::*;

use super::network::{Network, Scratch};
use super::product::{product, view};
use crate::matrix::{Matrix, Rows};
use crate::model::{Activation, GuideSettings, Layer, Output, sigmoid};

/// A batch is this many shards. They are summed in order, so the thread count cannot change the result.
const SHARDS: usize = 8;
const RATE: f32 = 0.02;
const WEIGHT_DECAY: f32 = 0.05;
const DROPOUT: f32 = 0.1;
const MOMENTUM: f32 = 0.9;

/// Band powers, and whether each source sounds in each of their frames. The unknown source is last.
pub struct Scene {
    pub power: Matrix,
    pub sounding: Matrix<bool>,
    /// Whether it is nothing but hiss, as loud as a source. That can be the very sound of a class, such as heavy
    /// rain, so it teaches the last output alone.
    pub hiss: bool,
}

/// One thread's share of a batch.
struct Shard {
    gradients: Vec<Matrix>,
    scratch: Scratch,
}

pub struct Learner {
    network: Network,
    /// Those of the sources come first, in their order.
    outputs: Vec<Output>,
    /// A running mean of the weights, which generalises better than they do.
    average: Vec<Matrix>,
    momentum: Vec<Matrix>,
    shards: Vec<Shard>,
    rng: Xoshiro256PlusPlus,
    step: usize,
    steps: usize,
}

impl Learner {
    /// Random weights, to be trained for `steps` batches.
    pub fn new(guide: &GuideSettings, bands: usize, steps: usize, mut rng: Xoshiro256PlusPlus) -> Self {
        let layers = guide.plan(bands);
        let random = |layer: &Layer| {
            let (variance, bias) = match layer.activation {
                Activation::Rectified => (1.5, 0.0),
                Activation::Residual | Activation::Recurrent { .. } => (0.3, 0.0),
                Activation::Linear => (0.1, -2.0),
            };
            let deviation = (variance / layer.fan_in() as f32).sqrt();
            Matrix::from_shape_fn((layer.fan_in(), layer.outputs), |(row, _)| {
                if row + 1 == layer.fan_in() { bias } else { deviation * rng.sample::<f32, _>(StandardNormal) }
            })
        };
        let weights: Vec<Matrix> = layers.iter().map(random).collect();
        let shards = (0..SHARDS).map(|_| Shard { gradients: zeros(&weights), scratch: Scratch::default() }).collect();
        let (average, momentum, outputs) = (weights.clone(), zeros(&weights), guide.outputs.clone());
        let network = Network { input: guide.input, layers, weights };
        Self { network, outputs, average, momentum, shards, rng, step: 0, steps }
    }

    /// The weights to use, if training stopped now.
    pub fn weights(&self) -> Vec<Matrix> {
        self.average.clone()
    }

    /// Learns from one batch. `draw` makes the examples of one shard.
    pub fn step(&mut self, draw: impl Fn(&mut Xoshiro256PlusPlus) -> Vec<Scene> + Sync) {
        let seeds: [u64; SHARDS] = self.rng.random();
        self.shards.par_iter_mut().zip(seeds).with_max_len(1).for_each(|(shard, seed)| {
            let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
            shard.gradients.iter_mut().for_each(|gradient| gradient.cells_mut().fill(0.0));
            for scene in draw(&mut rng) {
                shard.learn(&self.network, &self.outputs, &scene, DROPOUT, &mut rng);
            }
        });
        self.step += 1;
        let progress = self.step as f32 / self.steps as f32;
        // The rate warms up, holds for half of the run, and falls. The average is over the last tenth or so.
        let rate = RATE * (self.step as f32 / 20.0).min(1.0).min((1.05 - progress) / 0.5);
        let (decay, forgetting) = (1.0 - rate * WEIGHT_DECAY, (10.0 / self.step as f32).min(1.0));
        let shards = &self.shards;
        let each = self.network.weights.par_iter_mut().zip(&mut self.average).zip(&mut self.momentum);
        each.enumerate().with_max_len(1).for_each(|(index, ((weights, average), momentum))| {
            let mut update = shards[0].gradients[index].clone();
            shards[1..].iter().for_each(|shard| update += &shard.gradients[index]);
            for (gradient, momentum) in update.cells_mut().iter_mut().zip(momentum.cells_mut()) {
                *momentum = MOMENTUM * *momentum + *gradient;
                *gradient += MOMENTUM * *momentum;
            }
            orthogonalise(&mut update);
            Zip::from(weights).and(average).and(&update).for_each(|weight, average, update| {
                *weight = decay * *weight - rate * update;
                *average += forgetting * (*weight - *average);
            });
        });
    }
}

fn zeros(like: &[Matrix]) -> Vec<Matrix> {
    like.iter().map(|matrix| matrix.mapv(|_| 0.0)).collect()
}

/// Brings all of a matrix's singular values near 1, by the Newton-Schulz steps of Jordan and others' Muon.
fn orthogonalise(matrix: &mut Matrix) {
    let width = matrix.ncols();
    let norm = matrix.cells().iter().map(|cell| cell * cell).sum::<f32>().sqrt() + 1e-20;
    matrix.cells_mut().iter_mut().for_each(|cell| *cell /= norm);
    let mut gram = vec![0.0; width * width];
    for _ in 0..5 {
        let before = matrix.cells().to_vec();
        let before = view(&before, width);
        product(&mut gram, 0.0, 1.0, before.reversed_axes(), before);
        let mut polynomial = gram.clone();
        product(&mut polynomial, -4.775, 2.0315, view(&gram, width), view(&gram, width));
        product(matrix.cells_mut(), 3.4445, 1.0, before, view(&polynomial, width));
    }
}

impl Shard {
    /// Adds the gradient of one scene's cross-entropy, summed over frames and outputs.
    fn learn(&mut self, network: &Network, outputs: &[Output], scene: &Scene, dropout: f32, rng: &mut impl Rng) {
        let log_odds = network.forward(&scene.power, &mut self.scratch, Some((dropout, rng)));
        let (mut gradient, stride) = (vec![0.0; log_odds.len()], network.stride());
        for (frame, sounding) in scene.sounding.row_slices().enumerate() {
            let count = sounding[..sounding.len() - 1].iter().filter(|&&on| on).count();
            for (column, output) in outputs.iter().enumerate() {
                let on = match output {
                    Output::Hiss => scene.hiss,
                    _ if scene.hiss => continue,
                    Output::AtLeast(least) => count >= *least,
                    Output::Class(_) | Output::Unknown => sounding[column],
                };
                // Bounding the log-odds keeps gradients clear of subnormal numbers, which are slow.
                let at = frame / stride * outputs.len() + column;
                gradient[at] += sigmoid(log_odds[at].max(-20.0)) - f32::from(on);
            }
        }
        network.backward(gradient, dropout, &mut self.gradients, &mut self.scratch);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Hidden, Model};

    /// Odd sizes leave partial pools, and the frames span several blocks.
    fn small() -> (Learner, Scene) {
        let layers = vec![
            Hidden::Convolution { channels: 3, pool: [1, 2] },
            Hidden::Convolution { channels: 5, pool: [2, 3] },
            Hidden::Dense { channels: 6 },
            Hidden::Residual { dilation: 1 },
            Hidden::Recurrent { gate_bias: -1.5 },
            Hidden::Residual { dilation: 4 },
        ];
        let outputs = [Output::Class("dog".into()), Output::Unknown]
            .into_iter()
            .chain((1..=4).map(Output::AtLeast))
            .chain([Output::Hiss])
            .collect();
        let settings = GuideSettings { layers, outputs, ..Model::built_in().unwrap().settings.guide.unwrap() };
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(3);
        let power = Matrix::from_shape_fn((31, 17), |_| rng.random_range(-6f32..1.0).exp());
        let sounding = Matrix::from_shape_fn((31, 2), |_| rng.random());
        (Learner::new(&settings, 19, 10, rng), Scene { power, sounding, hiss: false })
    }

    /// The network as its definition reads, in f64.
    fn plain(layers: &[Layer], weights: &[Matrix<f64>], input: &[f32]) -> Vec<f64> {
        let mut values: Vec<f64> = input.iter().map(|&value| value.into()).collect();
        for (layer, weights) in layers.iter().zip(weights) {
            let frames = values.len() / (layer.bands * layer.inputs);
            let least = if layer.activation.rectifies() { 0.0 } else { f64::MIN };
            let mut next = vec![least; frames.div_ceil(layer.pool[0]) * layer.frame_out()];
            for cell in 0..frames * layer.bands * layer.outputs {
                let (frame, band, output) =
                    (cell / layer.outputs / layer.bands, cell / layer.outputs % layer.bands, cell % layer.outputs);
                let mut sum = weights[[layer.fan_in() - 1, output]];
                for row in 0..layer.fan_in() - 1 {
                    let (tap, channel) = (row / layer.inputs, row % layer.inputs);
                    let time =
                        (frame + tap / layer.taps[1] * layer.dilation).wrapping_sub(layer.taps[0] / 2 * layer.dilation);
                    let place = (band + tap % layer.taps[1]).wrapping_sub(layer.taps[1] / 2);
                    if time < frames && place < layer.bands {
                        sum += weights[[row, output]] * values[(time * layer.bands + place) * layer.inputs + channel];
                    }
                }
                let at = frame / layer.pool[0] * layer.frame_out() + band / layer.pool[1] * layer.outputs + output;
                next[at] = next[at].max(sum);
            }
            if let Activation::Recurrent { .. } = layer.activation {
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
            if matches!(layer.activation, Activation::Residual | Activation::Recurrent { .. }) {
                next.iter_mut().zip(&values).for_each(|(next, value)| *next += value);
            }
            values = next;
        }
        values
    }

    #[test]
    fn outputs_and_gradients_match_a_plain_network_and_its_finite_differences() {
        let (mut learner, scene) = small();
        for weights in &mut learner.network.weights {
            weights.cells_mut().iter_mut().for_each(|weight| *weight += learner.rng.random_range(-0.05..0.05));
        }
        let network = &learner.network;
        let input = network.input(&scene.power);
        let exact: Vec<Matrix<f64>> = network.weights.iter().map(|matrix| matrix.mapv(f64::from)).collect();
        let frames = |values: Vec<f64>| (0..31 * 7).map(move |cell| values[cell / 14 * 7 + cell % 7]);
        for (found, expected) in network
            .outputs(&scene.power, &mut Scratch::default())
            .cells()
            .iter()
            .zip(frames(plain(&network.layers, &exact, &input)))
        {
            assert!((f64::from(*found) - expected).abs() < 1e-4);
        }

        let shard = &mut learner.shards[0];
        shard.learn(network, &learner.outputs, &scene, 0.0, &mut learner.rng);
        let loss = |layer: usize, cell: usize, nudge: f64| -> f64 {
            let mut weights = exact.clone();
            weights[layer].cells_mut()[cell] += nudge;
            let terms = frames(plain(&network.layers, &weights, &input))
                .zip(scene.sounding.row_slices().flat_map(|row| [row[0], row[1], row[0], false, false, false, false]));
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
