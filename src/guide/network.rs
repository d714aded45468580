//! The passes through the whole network.

use rand::Rng;

use super::layer::{self, BLOCKED};
use super::recurrent;
use crate::matrix::{Matrix, Rows, moving_average};
use crate::model::{Activation, GUIDE_INPUTS, GuideInput, Layer};

#[derive(Clone, Debug)]
pub struct Network {
    pub input: GuideInput,
    pub layers: Vec<Layer>,
    pub weights: Vec<Matrix>,
}

/// Buffers that are reused from pass to pass. A backward pass reads what the forward one left in them.
#[derive(Debug, Default)]
pub struct Scratch {
    /// The input of each layer, and then the last one's output.
    values: Vec<Vec<f32>>,
    routes: Vec<Vec<u32>>,
    /// The sums and states of each recurrent layer.
    states: Vec<(Vec<f32>, Vec<f32>)>,
    below: Vec<f32>,
    layer: layer::Scratch,
}

impl Network {
    /// Each output's log-odds in each frame.
    pub fn outputs(&self, power: &Matrix, scratch: &mut Scratch) -> Matrix {
        let (values, width, stride) = (self.forward(power, scratch, None), self.width(), self.stride());
        Matrix::from_shape_fn((power.nrows(), width), |(frame, output)| values[frame / stride * width + output])
    }

    pub fn width(&self) -> usize {
        self.layers[self.layers.len() - 1].outputs
    }

    /// Frames of input for each of output.
    pub fn stride(&self) -> usize {
        self.layers.iter().map(|layer| layer.pool[0]).product()
    }

    /// A row of outputs for each stride of frames. For training, it takes a rate of dropout and its random numbers.
    pub fn forward<'a>(
        &self,
        power: &Matrix,
        scratch: &'a mut Scratch,
        mut training: Option<(f32, &mut dyn Rng)>,
    ) -> &'a [f32] {
        let Scratch { values, routes, states, layer: shared, .. } = scratch;
        values.resize(self.layers.len() + 1, Vec::new());
        routes.resize(self.layers.len(), Vec::new());
        states.resize(self.layers.len(), Default::default());
        values[0] = self.input(power);
        for (index, (layer, routes)) in self.layers.iter().zip(routes).enumerate() {
            let [input, output] = values.get_disjoint_mut([index, index + 1]).expect("there is one more than layers");
            layer::forward(layer, &self.weights[index], input, output, training.is_some().then_some(routes), shared);
            if let Some((rate, rng)) = training.as_mut().filter(|_| self.drops(index)) {
                // What is kept grows to make up for the rest.
                let (threshold, boost) = ((*rate * u32::MAX as f32) as u32, 1.0 / (1.0 - *rate));
                for (value, route) in output.iter_mut().zip(routes) {
                    (*value, *route) =
                        if rng.next_u32() < threshold { (0.0, BLOCKED) } else { (*value * boost, *route) };
                }
            }
            if let (Activation::Recurrent { gate_bias }, (sums, states)) = (layer.activation, &mut states[index]) {
                std::mem::swap(sums, output);
                recurrent::forward(layer.inputs, gate_bias, sums, states);
                output.clone_from(states);
            }
            add_residual(layer, input, output);
        }
        &values[self.layers.len()]
    }

    /// Adds to the weights' `gradients`, given that of the outputs of a forward pass with this rate of dropout.
    pub fn backward(&self, mut above: Vec<f32>, dropout: f32, gradients: &mut [Matrix], scratch: &mut Scratch) {
        let Scratch { values, routes, states, below, layer: shared } = scratch;
        for (index, layer) in self.layers.iter().enumerate().rev() {
            below.clear();
            below.resize(values[index].len(), 0.0);
            add_residual(layer, &above, below);
            if self.drops(index) {
                above.iter_mut().for_each(|gradient| *gradient *= 1.0 / (1.0 - dropout));
            }
            if let Activation::Recurrent { .. } = layer.activation {
                recurrent::backward(layer.inputs, &states[index].0, &states[index].1, &mut above);
            }
            let (seen, wanted) = ((&values[index][..], &routes[index][..]), (index > 0).then_some(&mut below[..]));
            layer::backward((layer, &self.weights[index]), seen, &above, &mut gradients[index], wanted, shared);
            std::mem::swap(&mut above, below);
        }
    }

    /// Dropout acts where frames have lost their bands.
    fn drops(&self, index: usize) -> bool {
        self.layers.get(index + 1).is_some_and(|next| next.bands == 1) && self.layers[index].activation.rectifies()
    }

    pub fn input(&self, power: &Matrix) -> Vec<f32> {
        let GuideInput { log_offset, centre, scale, contrast, context, missing } = self.input;
        let bands = self.layers[0].bands * self.layers[0].inputs / GUIDE_INPUTS;
        let levels = power.mapv(|power| ((power * bands as f32 + log_offset).ln() - centre) / scale);
        let (means, mut input) = (moving_average(&levels, context), [missing, 0.0].repeat(power.nrows() * bands));
        let frames = input.chunks_exact_mut(bands * GUIDE_INPUTS).zip(levels.row_slices()).zip(means.row_slices());
        for ((frame, levels), means) in frames {
            for ((cell, level), mean) in frame.as_chunks_mut().0.iter_mut().zip(levels).zip(means) {
                *cell = [*level, contrast * (level - mean)];
            }
        }
        input
    }
}

fn add_residual(layer: &Layer, from: &[f32], to: &mut [f32]) {
    if matches!(layer.activation, Activation::Residual | Activation::Recurrent { .. }) {
        to.iter_mut().zip(from).for_each(|(to, from)| *to += from);
    }
}
