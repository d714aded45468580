//! Training the guide by back-propagation.

use ndarray::Zip;
use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use rand_distr::StandardNormal;
use rayon::prelude::*;

use super::layer::Backward;
use super::muon::orthogonalise;
use super::network::{Network, Scratch};
use crate::matrix::{Matrix, Rows};
use crate::model::{Activation, GuideSettings, Layer, sigmoid};

/// A batch is this many shards. They are summed in order, so the thread count cannot change the result.
const SHARDS: usize = 8;
const RATE: f32 = 0.02;
const WEIGHT_DECAY: f32 = 0.05;
const DROPOUT: f32 = 26.0 / 256.0;
const MOMENTUM: f32 = 0.9;

/// What is known of an output in a frame. Where sounds are mixed, the later of these wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Label {
    #[default]
    Absent,
    /// It teaches nothing.
    Unsure,
    Present,
}

impl From<bool> for Label {
    fn from(present: bool) -> Self {
        if present { Self::Present } else { Self::Absent }
    }
}

/// The input, and a label for each output, in each frame.
pub struct Scene {
    pub input: Matrix,
    pub labels: Matrix<Label>,
}

/// One thread's share of a batch.
struct Shard {
    gradients: Vec<Backward>,
    scratch: Scratch,
}

/// One layer's weights, their running mean, which generalises better than they do, and their momentum.
struct Parameters {
    weights: Matrix,
    average: Matrix,
    momentum: Matrix,
}

pub struct Learner {
    network: Network,
    transposed: Vec<Backward>,
    parameters: Vec<Parameters>,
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
        let mut transposed = vec![Backward::default(); layers.len()];
        transposed.iter_mut().zip(&layers).zip(&weights).for_each(|((to, layer), weights)| to.set(layer, weights));
        let shards =
            (0..SHARDS).map(|_| Shard { gradients: transposed.clone(), scratch: Scratch::default() }).collect();
        let network = Network::new(layers, &weights);
        let start =
            |weights: Matrix| Parameters { average: weights.clone(), momentum: Matrix::zeros(weights.dim()), weights };
        Self { network, transposed, parameters: weights.into_iter().map(start).collect(), shards, rng, step: 0, steps }
    }

    /// The weights to use, if training stopped now.
    pub fn weights(&self) -> Vec<Matrix> {
        self.parameters.iter().map(|layer| layer.average.clone()).collect()
    }

    /// Learns from one batch. `draw` makes the scenes of one shard.
    pub fn step(&mut self, draw: impl Fn(&mut Xoshiro256PlusPlus) -> Vec<Scene> + Sync) {
        let seeds: [u64; SHARDS] = self.rng.random();
        self.shards.par_iter_mut().zip(seeds).with_max_len(1).for_each(|(shard, seed)| {
            let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
            shard.learn(&self.network, &self.transposed, &draw(&mut rng), DROPOUT, &mut rng);
        });
        self.step += 1;
        let progress = self.step as f32 / self.steps as f32;
        // The rate warms up, holds for half of the run, and falls. The average is over the last tenth or so.
        let rate = RATE * (self.step as f32 / 20.0).min(1.0).min((1.05 - progress) / 0.5);
        let (decay, forgetting) = (1.0 - rate * WEIGHT_DECAY, (10.0 / self.step as f32).min(1.0));
        let (Network { layers, weights: forward, .. }, shards) = (&mut self.network, &self.shards);
        let each = self.parameters.par_iter_mut().zip(forward).zip(&mut self.transposed).enumerate().with_max_len(1);
        each.for_each(|(index, ((Parameters { weights, average, momentum }, forward), transposed))| {
            // The transposed weights are set again below, so their room can hold the sum.
            let (layer, sum) = (&layers[index], transposed.zero(&layers[index]));
            for shard in shards {
                sum.iter_mut().zip(shard.gradients[index].0.cells()).for_each(|(sum, part)| *sum += part);
            }
            let mut update = transposed.get(layer);
            Zip::from(&mut update).and(momentum).for_each(|gradient, momentum| {
                *momentum = MOMENTUM * *momentum + *gradient;
                *gradient += MOMENTUM * *momentum;
            });
            orthogonalise(&mut update);
            Zip::from(&mut *weights).and(average).and(&update).for_each(|weight, average, update| {
                *weight = decay * *weight - rate * update;
                *average += forgetting * (*weight - *average);
            });
            forward.set(layer, weights);
            transposed.set(layer, weights);
        });
    }
}

impl Shard {
    /// Finds the gradient of the scenes' cross-entropy, summed over frames and outputs.
    fn learn(&mut self, network: &Network, weights: &[Backward], scenes: &[Scene], dropout: f32, rng: &mut impl Rng) {
        self.gradients.iter_mut().zip(&network.layers).for_each(|(gradient, layer)| _ = gradient.zero(layer));
        for Scene { input, labels } in scenes {
            let log_odds = network.forward(input, &mut self.scratch, Some((dropout, rng)));
            // Bounding the log-odds keeps gradients clear of subnormal numbers, which are slow.
            let chances: Vec<f32> = log_odds.iter().map(|odds| sigmoid(odds.max(-20.0))).collect();
            let (mut gradient, stride) = (vec![0.0; chances.len()], network.stride());
            for (frame, labels) in labels.row_slices().enumerate() {
                for (at, label) in (frame / stride * labels.len()..).zip(labels) {
                    gradient[at] += [chances[at], 0.0, chances[at] - 1.0][*label as usize];
                }
            }
            network.backward((gradient, dropout), weights, &mut self.gradients, &mut self.scratch);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::SimdLevel;
    use crate::model::{Hidden, Model, Output};

    /// Odd sizes leave partial pools and vectors.
    fn small() -> (GuideSettings, Scene) {
        let layers = vec![
            Hidden::Convolution { channels: 3, pool: [1, 2] },
            Hidden::Convolution { channels: 18, pool: [2, 3] },
            Hidden::Dense { channels: 6 },
            Hidden::Residual { dilation: 1 },
            Hidden::Recurrent { gate_bias: -1.5 },
            Hidden::Residual { dilation: 4 },
        ];
        let outputs = (1..=7).map(Output::AtLeast).collect();
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(3);
        let built_in = Model::built_in().unwrap().settings.guide.unwrap();
        let input = Matrix::from_shape_fn((31, 19 * built_in.input.channels()), |_| rng.random_range(-2.0..1.0));
        let labels = Matrix::from_shape_fn((31, 7), |_| {
            [Label::Absent, Label::Unsure, Label::Present][rng.random_range(..3usize)]
        });
        (GuideSettings { layers, outputs, ..built_in }, Scene { input, labels })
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

    /// Compares every `stride`th weight's gradient, on every instruction set, with scratch that is not clean.
    fn check(guide: &GuideSettings, bands: usize, scene: Scene, stride: usize) {
        let mut learner = Learner::new(guide, bands, 10, Xoshiro256PlusPlus::seed_from_u64(3));
        let (layers, mut weights, scenes) = (learner.network.layers.clone(), learner.weights(), [scene]);
        weights.iter_mut().flatten().for_each(|weight| *weight += learner.rng.random_range(-0.02..0.02));
        learner.transposed.iter_mut().zip(&layers).zip(&weights).for_each(|((to, layer), from)| to.set(layer, from));
        let mut network = Network::new(layers.clone(), &weights);
        let (exact, pooled): (Vec<_>, _) =
            (weights.iter().map(|matrix| matrix.mapv(f64::from)).collect(), network.stride());
        let outputs = |weights: &[Matrix<f64>]| {
            let (values, shape) = (plain(&layers, weights, scenes[0].input.cells()), scenes[0].labels.dim());
            Matrix::from_shape_fn(shape, |(frame, output)| values[frame / pooled * shape.1 + output])
        };
        let loss = |layer: usize, cell: usize, nudge: f64| -> f64 {
            let mut weights = exact.clone();
            weights[layer].cells_mut()[cell] += nudge;
            let terms = outputs(&weights).into_iter().zip(&scenes[0].labels).filter(|term| *term.1 != Label::Unsure);
            terms.map(|(odds, &label)| odds.exp().ln_1p() - f64::from(label == Label::Present) * odds).sum()
        };
        let cells = weights
            .iter()
            .enumerate()
            .flat_map(|(layer, all)| (0..all.len()).rev().step_by(stride).map(move |cell| (layer, cell)));
        let slopes: Vec<_> = cells
            .map(|(layer, cell)| (layer, cell, (loss(layer, cell, 1e-7) - loss(layer, cell, -1e-7)) / 2e-7))
            .collect();
        assert!((0..layers.len()).all(|layer| slopes.iter().any(|slope| slope.0 == layer && slope.2.abs() > 0.01)));
        for simd in SimdLevel::available() {
            network.simd = simd;
            let shard = &mut learner.shards[0];
            let found = network.outputs(&scenes[0].input, &mut shard.scratch).mapv(f64::from);
            assert!((found - outputs(&exact)).iter().all(|miss| miss.abs() < 1e-4), "{}", simd.name());
            shard.learn(&network, &learner.transposed, &scenes, 0.0, &mut learner.rng);
            let gradients: Vec<Matrix> =
                shard.gradients.iter().zip(&layers).map(|(sums, layer)| sums.get(layer)).collect();
            for &(layer, cell, expected) in &slopes {
                let found = f64::from(gradients[layer].cells()[cell]);
                assert!(
                    (found - expected).abs() < 1e-3,
                    "{}: layer {layer}, weight {cell}: {found} for {expected}",
                    simd.name()
                );
            }
        }
    }

    #[test]
    fn outputs_and_gradients_match_a_plain_network_and_its_finite_differences() {
        let (guide, scene) = small();
        check(&guide, 19, scene, 1);
    }

    #[test]
    fn so_do_those_of_wide_layers_whose_frames_span_several_blocks() {
        let (guide, Scene { input, labels }) = small();
        let convolution = |channels: usize| Hidden::Convolution { channels, pool: [2, 2] };
        let layers =
            vec![convolution(32), convolution(48), Hidden::Dense { channels: 96 }, Hidden::Residual { dilation: 2 }];
        check(&GuideSettings { layers, ..guide }, 19, Scene { input, labels }, 401);
    }
}
