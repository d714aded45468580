//! A network that is being trained, and the steps that change its weights.

use ndarray::Zip;
use rand::prelude::*;
use rand_distr::StandardNormal;
use rayon::prelude::*;

use super::layer::Backward;
use super::muon::orthogonalise;
use super::network::Network;
use crate::matrix::Matrix;
use crate::model::{Activation, Layer};

const RATE: f32 = 0.02;
const WEIGHT_DECAY: f32 = 0.05;
const MOMENTUM: f32 = 0.9;

/// One layer's weights, their running mean, which generalises better than they do, and their momentum.
struct Parameters {
    weights: Matrix,
    average: Matrix,
    momentum: Matrix,
}

pub struct Optimiser {
    pub network: Network,
    pub transposed: Vec<Backward>,
    parameters: Vec<Parameters>,
    step: usize,
    steps: usize,
}

impl Optimiser {
    /// Random weights, to be trained for `steps` batches. A linear layer starts with some `bias`.
    pub fn new(layers: Vec<Layer>, bias: f32, steps: usize, rng: &mut impl Rng) -> Self {
        let random = |layer: &Layer| {
            let (variance, bias) = match layer.activation {
                Activation::Rectified => (1.5, 0.0),
                Activation::Residual | Activation::Recurrent { .. } => (0.3, 0.0),
                Activation::Linear => (0.1, bias),
            };
            let deviation = (variance / layer.fan_in() as f32).sqrt();
            Matrix::from_shape_fn((layer.fan_in(), layer.outputs), |(row, _)| {
                if row + 1 == layer.fan_in() { bias } else { deviation * rng.sample::<f32, _>(StandardNormal) }
            })
        };
        let weights: Vec<Matrix> = layers.iter().map(random).collect();
        let mut transposed = vec![Backward::default(); layers.len()];
        transposed.iter_mut().zip(&layers).zip(&weights).for_each(|((to, layer), weights)| to.set(layer, weights));
        let network = Network::new(layers, &weights);
        let start =
            |weights: Matrix| Parameters { average: weights.clone(), momentum: Matrix::zeros(weights.dim()), weights };
        Self { network, transposed, parameters: weights.into_iter().map(start).collect(), step: 0, steps }
    }

    /// The weights to use, if training stopped now.
    pub fn weights(&self) -> Vec<Matrix> {
        self.parameters.iter().map(|layer| layer.average.clone()).collect()
    }

    /// A layer's weights as they are at this step.
    pub fn latest(&self, layer: usize) -> &Matrix {
        &self.parameters[layer].weights
    }

    /// Makes each layer's gradient zero.
    pub fn clear(&self, gradients: &mut Vec<Backward>) {
        gradients.resize(self.transposed.len(), Backward::default());
        gradients.iter_mut().zip(&self.network.layers).for_each(|(gradient, layer)| _ = gradient.zero(layer));
    }

    /// Takes a step by the gradients of a batch's shards. They are summed in order, so threads cannot change the result.
    pub fn step(&mut self, shards: &[&[Backward]]) {
        self.step += 1;
        let progress = self.step as f32 / self.steps as f32;
        // The rate warms up, holds for half of the run, and falls. The average is over the last tenth or so.
        let rate = RATE * (self.step as f32 / 20.0).min(1.0).min((1.05 - progress) / 0.5);
        let (decay, forgetting) = (1.0 - rate * WEIGHT_DECAY, (10.0 / self.step as f32).min(1.0));
        let Network { layers, weights: forward, .. } = &mut self.network;
        let each = self.parameters.par_iter_mut().zip(forward).zip(&mut self.transposed).enumerate().with_max_len(1);
        each.for_each(|(index, ((Parameters { weights, average, momentum }, forward), transposed))| {
            // The transposed weights are set again below, so their room can hold the sum.
            let (layer, sum) = (&layers[index], transposed.zero(&layers[index]));
            for shard in shards {
                sum.iter_mut().zip(shard[index].0.cells()).for_each(|(sum, part)| *sum += part);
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
