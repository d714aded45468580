//! Training the guide by back-propagation.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use rayon::prelude::*;

use super::layer::Backward;
use super::network::Scratch;
use super::optimiser::Optimiser;
use crate::engine::simd::math::{exp, map_in_place};
use crate::matrix::{Matrix, Rows};
use crate::model::GuideSettings;

/// A batch is this many shards.
const SHARDS: usize = 8;
const DROPOUT: f32 = 26.0 / 256.0;

/// Above this chance, an unreviewed frame is more likely a missing label than a mistake.
const SUSPECTED: f32 = 0.45;

/// What is known of an output in a frame. Where sounds are mixed, the later of these wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Label {
    #[default]
    Absent,
    /// Nobody has listened, and most such frames lack it. It teaches absence until the network says otherwise.
    Unreviewed,
    /// It teaches nothing.
    Unsure,
    Present,
}

impl Label {
    /// The gradient of the cross-entropy in the log-odds, where the network gives this chance.
    pub fn gradient(self, chance: f32) -> f32 {
        // Without branches, a loop over many outputs becomes vector code.
        let is_silent = (self == Self::Unsure) | ((self == Self::Unreviewed) & (chance > SUSPECTED));
        if is_silent { 0.0 } else { chance - f32::from(self == Self::Present) }
    }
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
#[derive(Default)]
struct Shard {
    gradients: Vec<Backward>,
    scratch: Scratch,
}

pub struct Learner {
    optimiser: Optimiser,
    shards: [Shard; SHARDS],
    rng: Xoshiro256PlusPlus,
}

impl Learner {
    /// Random weights, to be trained for `steps` batches.
    pub fn new(guide: &GuideSettings, bands: usize, steps: usize, mut rng: Xoshiro256PlusPlus) -> Self {
        Self { optimiser: Optimiser::new(guide.plan(bands), -2.0, steps, &mut rng), shards: Default::default(), rng }
    }

    /// The weights to use, if training stopped now.
    pub fn weights(&self) -> Vec<Matrix> {
        self.optimiser.weights()
    }

    /// Learns from one batch. `draw` makes the scenes of one shard.
    pub fn step(&mut self, draw: impl Fn(&mut Xoshiro256PlusPlus) -> Vec<Scene> + Sync) {
        let seeds: [u64; SHARDS] = self.rng.random();
        self.shards.par_iter_mut().zip(seeds).with_max_len(1).for_each(|(shard, seed)| {
            let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
            shard.learn(&self.optimiser, &draw(&mut rng), DROPOUT, &mut rng);
        });
        self.optimiser.step(&self.shards.each_ref().map(|shard| &shard.gradients[..]));
    }
}

impl Shard {
    /// Finds the gradient of the scenes' cross-entropy, summed over frames and outputs.
    fn learn(&mut self, optimiser: &Optimiser, scenes: &[Scene], dropout: f32, rng: &mut impl Rng) {
        let Optimiser { network, transposed, .. } = optimiser;
        optimiser.clear(&mut self.gradients);
        for Scene { input, labels } in scenes {
            let log_odds = network.forward(input, &mut self.scratch, Some((dropout, rng)));
            let gradient = dispatch!(network.simd.level, simd => slopes(simd, log_odds, labels, network.stride()));
            network.backward((gradient, dropout), transposed, &mut self.gradients, &mut self.scratch, false);
        }
    }
}

/// The gradient of the cross-entropy in some log-odds, each row of which stands for `stride` rows of the labels.
#[inline(always)]
fn slopes<S: Simd>(simd: S, log_odds: &[f32], labels: &Matrix<Label>, stride: usize) -> Vec<f32> {
    let (mut chances, mut gradient) = (log_odds.to_vec(), vec![0.0; log_odds.len()]);
    map_in_place(
        simd,
        &mut chances,
        #[inline(always)]
        |odds| {
            // Bounding the log-odds keeps gradients clear of subnormal numbers, which are slow.
            let lesser = exp::<S>((-odds.abs()).max(-20.0));
            odds.simd_gt(0.0).select(S::f32s::splat(simd, 1.0), lesser) / (lesser + 1.0)
        },
    );
    for (frame, labels) in labels.row_slices().enumerate() {
        let first = frame / stride * labels.len();
        for ((sum, chance), label) in gradient[first..].iter_mut().zip(&chances[first..]).zip(labels) {
            *sum += label.gradient(*chance);
        }
    }
    gradient
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::SimdLevel;
    use crate::guide::network::Network;
    use crate::model::{Activation, Hidden, Layer, Model, Output};

    /// Odd sizes leave partial pools and vectors.
    fn small() -> (GuideSettings, Scene) {
        let layers = vec![
            Hidden::Convolution { channels: 9, pool: [1, 2] },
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
        let (layers, mut weights, scenes) = (learner.optimiser.network.layers.clone(), learner.weights(), [scene]);
        weights.iter_mut().flatten().for_each(|weight| *weight += learner.rng.random_range(-0.02..0.02));
        learner
            .optimiser
            .transposed
            .iter_mut()
            .zip(&layers)
            .zip(&weights)
            .for_each(|((to, layer), from)| to.set(layer, from));
        learner.optimiser.network = Network::new(layers.clone(), &weights);
        let (exact, pooled): (Vec<_>, _) =
            (weights.iter().map(|matrix| matrix.mapv(f64::from)).collect(), learner.optimiser.network.stride());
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
            learner.optimiser.network.simd = simd;
            let shard = &mut learner.shards[0];
            let found = learner.optimiser.network.outputs(&scenes[0].input, &mut shard.scratch).mapv(f64::from);
            assert!((found - outputs(&exact)).iter().all(|miss| miss.abs() < 1e-4), "{}", simd.name());
            shard.learn(&learner.optimiser, &scenes, 0.0, &mut learner.rng);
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
