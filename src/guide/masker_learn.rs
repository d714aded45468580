//! Training the mask network.

use ndarray::{Axis, concatenate, s};
use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use rayon::prelude::*;

use super::layer::Backward;
use super::masker::{Pass, Sounding, columns, forward};
use super::network::Scratch;
use super::optimiser::Optimiser;
use crate::matrix::{Matrix, Rows, multiply};
use crate::model::MaskerSettings;

/// A batch is this many mixtures.
const SHARDS: usize = 6;
const DROPOUT: f32 = 13.0 / 256.0;

/// An error below this share of a source's power and the mixture's no longer matters.
const GOOD_ENOUGH: [f32; 2] = [0.01, 0.001];

/// A mixture whose parts are known.
pub struct Stems {
    pub input: Matrix,
    pub sources: Vec<Sounding>,
    /// A row for each source and then for the rest, with its power in every band of every frame.
    pub parts: Matrix,
}

#[derive(Default)]
struct Shard {
    gradients: [Vec<Backward>; 3],
    scratch: [Scratch; 2],
}

pub struct MaskLearner {
    /// The two parts, and the head.
    parts: [Optimiser; 3],
    shards: [Shard; SHARDS],
    rng: Xoshiro256PlusPlus,
}

impl MaskLearner {
    /// Random weights, to be trained for `steps` batches.
    pub fn new(
        settings: &MaskerSettings,
        [bands, classes]: [usize; 2],
        steps: usize,
        mut rng: Xoshiro256PlusPlus,
    ) -> Self {
        let parts = settings.plan(bands, classes).map(|layers| Optimiser::new(layers, 0.0, steps, &mut rng));
        Self { parts, shards: Default::default(), rng }
    }

    pub fn weights(&self) -> Vec<Matrix> {
        self.parts.iter().flat_map(Optimiser::weights).collect()
    }

    /// Learns from one batch of the mixtures that `draw` makes.
    pub fn step(&mut self, draw: impl Fn(&mut Xoshiro256PlusPlus) -> Stems + Sync) {
        let seeds: [u64; SHARDS] = self.rng.random();
        self.shards.par_iter_mut().zip(seeds).with_max_len(1).for_each(|(shard, seed)| {
            let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
            shard.learn(&self.parts, &draw(&mut rng), DROPOUT, &mut rng);
        });
        self.parts
            .par_iter_mut()
            .enumerate()
            .for_each(|(at, part)| part.step(&self.shards.each_ref().map(|shard| &shard.gradients[at][..])));
    }
}

impl Shard {
    fn learn(&mut self, parts: &[Optimiser; 3], stems: &Stems, dropout: f32, rng: &mut impl Rng) {
        parts.iter().zip(&mut self.gradients).for_each(|(part, gradients)| part.clear(gradients));
        let ([context, cells, head], [of_context, of_cells, of_head]) = (parts, &mut self.gradients);
        let (networks, seen) = ([&context.network, &cells.network], (&stems.input, &stems.sources[..]));
        let Pass { features, weights, shares } =
            forward(networks, head.latest(0), seen, &mut self.scratch, Some((dropout, rng)));
        let above = loss(&shares, &stems.parts).1;

        let (own, mut all) =
            (features.each_ref().map(|part| multiply(above.view(), part.view())), Matrix::zeros(head.latest(0).dim()));
        for (row, column) in concatenate![Axis(1), own[0], own[1]].rows().into_iter().zip(columns(&all, &stems.sources))
        {
            all.slice_mut(s![..-1, column]).assign(&row);
        }
        of_head[0].set(&head.network.layers[0], &all);

        let (width, bands) = (features[0].ncols(), cells.network.layers[0].bands);
        let [mut joined, hidden] =
            [s![..width, ..], s![width.., ..]].map(|rows| multiply(above.t(), weights.slice(rows).t()));
        let below = cells.network.backward(
            (hidden.into_raw_vec_and_offset().0, dropout),
            &cells.transposed,
            of_cells,
            &mut self.scratch[1],
            true,
        );
        joined.cells_mut().iter_mut().zip(below).for_each(|(sum, part)| *sum += part);
        let (channels, stride) = (stems.input.ncols() / bands, context.network.stride());
        let mut added = Matrix::zeros((stems.input.nrows().div_ceil(stride) * bands, width - channels));
        for (cell, own) in joined.row_slices().enumerate() {
            let sums = added.row_slice_mut(cell / bands / stride * bands + cell % bands);
            sums.iter_mut().zip(&own[channels..]).for_each(|(sum, part)| *sum += part);
        }
        context.network.backward(
            (added.into_raw_vec_and_offset().0, dropout),
            &context.transposed,
            of_context,
            &mut self.scratch[0],
            false,
        );
    }
}

/// The sum of the logarithms of the sources' errors, and its gradient in the logits. Where phases are unrelated, a share
/// `m` of a mixture of power `x` misses a part of power `p` by `p (1 - m)^2 + (x - p) m^2`.
fn loss(shares: &Matrix, parts: &Matrix) -> (f32, Matrix) {
    let (mixture, mut gradient, mut loss) = (parts.sum_axis(Axis(0)), Matrix::zeros(shares.dim()), 0.0);
    for ((mut slopes, shares), part) in gradient.rows_mut().into_iter().zip(shares.rows()).zip(parts.rows()) {
        slopes.assign(&(&shares * &mixture - part));
        let error = slopes.dot(&shares) - shares.dot(&part) + part.sum();
        let error = error + GOOD_ENOUGH[0] * part.sum() + GOOD_ENOUGH[1] * mixture.sum() + 1e-20;
        slopes *= 2.0 / error;
        loss += error.ln();
    }
    gradient -= &(&gradient * shares).sum_axis(Axis(0));
    (loss, gradient * shares)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::guide::network::Network;
    use crate::model::{Hidden, Model};

    #[test]
    fn the_gradient_of_every_layer_is_that_of_finite_differences() {
        let context = vec![Hidden::Convolution { channels: 4, pool: [2, 2] }, Hidden::Dense { channels: 6 }];
        let settings = MaskerSettings {
            context,
            added: 2,
            cells: vec![5, 3],
            ..Model::built_in().unwrap().settings.masker.unwrap()
        };
        let MaskLearner { parts, shards: [mut shard, ..], mut rng } =
            MaskLearner::new(&settings, [6, 3], 1, Xoshiro256PlusPlus::seed_from_u64(1));
        let stems = Stems {
            input: Matrix::from_shape_fn((7, 6 * settings.input.channels()), |_| rng.random_range(-1.0..1.0)),
            sources: vec![(2, vec![true; 7]), (0, (0..7).map(|frame| frame > 2).collect())],
            parts: Matrix::from_shape_fn((3, 42), |_| rng.random::<f32>().powi(4)),
        };
        shard.learn(&parts, &stems, 0.0, &mut rng);
        for (part, gradients) in shard.gradients.iter().enumerate() {
            for (layer, gradient) in gradients.iter().enumerate() {
                // Along the gradient, the loss must change by its length.
                let gradient = gradient.get(&parts[part].network.layers[layer]);
                let length = gradient.iter().map(|slope| slope * slope).sum::<f32>().sqrt();
                let moved = |by: f32| {
                    let mut weights = parts.each_ref().map(Optimiser::weights);
                    weights[part][layer].scaled_add(by / length, &gradient);
                    let [context, cells] =
                        [0, 1].map(|at| Network::new(parts[at].network.layers.clone(), &weights[at]));
                    let pass = forward(
                        [&context, &cells],
                        &weights[2][0],
                        (&stems.input, &stems.sources),
                        &mut Default::default(),
                        None,
                    );
                    assert!(pass.shares.row_slice(1)[..18].iter().all(|share| *share == 0.0));
                    loss(&pass.shares, &stems.parts).0
                };
                let slope = (moved(0.003) - moved(-0.003)) / 0.006;
                assert!((slope / length - 1.0).abs() < 0.05, "part {part}, layer {layer}: {slope} for {length}");
            }
        }
    }
}
