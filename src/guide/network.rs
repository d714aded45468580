//! The passes through the whole network.

use fearless_simd::dispatch;
use rand::Rng;

use super::buffer::Buffer;
use super::layer::{self, BLOCKED, Backward};
use super::recurrent;
use super::winograd::Forward;
use crate::engine::SimdLevel;
use crate::matrix::{Matrix, Rows};
use crate::model::{Activation, Layer};

/// Layers, with their weights laid out for the kernels.
#[derive(Clone, Debug)]
pub struct Network {
    pub simd: SimdLevel,
    pub layers: Vec<Layer>,
    pub weights: Vec<Forward>,
}

/// Buffers that are reused from pass to pass. A backward pass reads what the forward one left in them.
#[derive(Debug, Default)]
pub struct Scratch {
    values: [Vec<f32>; 2],
    layers: Vec<Kept>,
    shared: layer::Scratch,
    randoms: Vec<u8>,
}

#[derive(Clone, Debug, Default)]
struct Kept {
    inputs: usize,
    padded: Buffer,
    routes: Vec<u32>,
    /// The sums and states of a recurrent layer.
    sums: Vec<f32>,
    states: Vec<f32>,
}

impl Network {
    pub fn new(layers: Vec<Layer>, matrices: &[Matrix]) -> Self {
        let mut weights = vec![Forward::default(); layers.len()];
        weights.iter_mut().zip(&layers).zip(matrices).for_each(|((weights, layer), matrix)| weights.set(layer, matrix));
        Self { simd: SimdLevel::best(), layers, weights }
    }

    /// Each output's log-odds in each frame.
    pub fn outputs(&self, features: &Matrix, scratch: &mut Scratch) -> Matrix {
        let (values, stride) = (self.forward(features, scratch, None), self.stride());
        let mut outputs = Matrix::zeros((features.nrows(), self.layers[self.layers.len() - 1].outputs));
        for (frame, row) in outputs.row_slices_mut().enumerate() {
            row.copy_from_slice(&values[frame / stride * row.len()..][..row.len()]);
        }
        outputs
    }

    /// Frames of input for each of output.
    pub fn stride(&self) -> usize {
        self.layers.iter().map(|layer| layer.pool[0]).product()
    }

    /// A row of outputs for each stride of frames. For training, it takes a rate of dropout and its random numbers.
    pub fn forward<'a>(
        &self,
        features: &Matrix,
        scratch: &'a mut Scratch,
        mut training: Option<(f32, &mut dyn Rng)>,
    ) -> &'a [f32] {
        let Scratch { values: [input, output], layers, shared, randoms } = scratch;
        layers.resize(self.layers.len(), Kept::default());
        input.clear();
        input.extend_from_slice(features.cells());
        for (index, layer) in self.layers.iter().enumerate() {
            // Only training needs each layer's own.
            let Kept { inputs, padded, routes, sums, states } = &mut layers[if training.is_some() { index } else { 0 }];
            let (shape, wanted) = ((layer, &self.weights[index]), training.is_some().then_some(&mut *routes));
            dispatch!(self.simd.level, simd => layer::forward(simd, shape, (input, padded), output, wanted, shared));
            if let Some((rate, rng)) = training.as_mut().filter(|_| self.drops(index)) {
                // What is kept grows to make up for the rest.
                let (threshold, boost) = ((*rate * 256.0).round() as u8, 1.0 / (1.0 - *rate));
                randoms.resize(output.len().next_multiple_of(8), 0);
                rng.fill_bytes(randoms);
                dispatch!(self.simd.level, _ => drop_out(output, routes, randoms, threshold, boost));
            }
            if let Activation::Recurrent { gate_bias } = layer.activation {
                std::mem::swap(sums, output);
                recurrent::forward(layer.inputs, gate_bias, sums, states);
                output.clone_from(states);
            }
            add_residual(layer, input, output);
            *inputs = input.len();
            std::mem::swap(input, output);
        }
        input
    }

    /// Adds to the `gradients` of the `weights`, given that of the outputs of a forward pass with this rate of dropout.
    /// If it goes on `to_input`, it returns the gradient there.
    pub fn backward(
        &self,
        (mut above, dropout): (Vec<f32>, f32),
        weights: &[Backward],
        gradients: &mut [Backward],
        scratch: &mut Scratch,
        to_input: bool,
    ) -> Vec<f32> {
        let Scratch { values: [below, _], layers, shared, .. } = scratch;
        for (index, (layer, kept)) in self.layers.iter().zip(layers).enumerate().rev() {
            below.clear();
            below.resize(if index > 0 || to_input { kept.inputs } else { 0 }, 0.0);
            add_residual(layer, &above, below);
            if self.drops(index) {
                above.iter_mut().for_each(|gradient| *gradient *= 1.0 / (1.0 - dropout));
            }
            if let Activation::Recurrent { .. } = layer.activation {
                recurrent::backward(layer.inputs, &kept.sums, &kept.states, &mut above);
            }
            let (shape, seen) = ((layer, &weights[index]), (&kept.padded, &kept.routes[..]));
            let (gradient, wanted) = (&mut gradients[index], (index > 0 || to_input).then_some(&mut below[..]));
            dispatch!(self.simd.level, simd => layer::backward(simd, shape, seen, &above, gradient, wanted, shared));
            std::mem::swap(&mut above, below);
        }
        above
    }

    /// Dropout acts where frames have lost their bands.
    fn drops(&self, index: usize) -> bool {
        self.layers.get(index + 1).is_some_and(|next| next.bands == 1) && self.layers[index].activation.rectifies()
    }
}

#[inline(always)]
fn drop_out(values: &mut [f32], routes: &mut [u32], randoms: &[u8], threshold: u8, boost: f32) {
    for ((value, route), random) in values.iter_mut().zip(routes).zip(randoms) {
        (*value, *route) = if *random < threshold { (0.0, BLOCKED) } else { (*value * boost, *route) };
    }
}

fn add_residual(layer: &Layer, from: &[f32], to: &mut [f32]) {
    if matches!(layer.activation, Activation::Residual | Activation::Recurrent { .. }) {
        to.iter_mut().zip(from).for_each(|(to, from)| *to += from);
    }
}
