//! A layer's weighted sums, by direct convolution.
//!
//! The input is copied once with zeros round it. What a position sees is then a few contiguous runs, one for each tap
//! over time, and the next position's runs start one band later.

use fearless_simd::prelude::*;

use super::buffer::LANES;
use crate::engine::simd::math::{load, store};
use crate::model::Layer;

/// The most positions in a tile of sums.
pub const ROWS: usize = 8;

/// Where things lie in a padded input, in floats.
#[derive(Clone, Copy)]
pub struct Layout {
    /// Positions in a frame. One band of zeros between frames serves both, and its sums are never used.
    pub positions: usize,
    pub frame: usize,
    /// The first real cell, the length of a run, and the distance from one run to the next.
    pub start: usize,
    pub run: usize,
    pub tap: usize,
    /// The lengths of the rows of the weights, forwards and backwards.
    pub width: usize,
    pub depth: usize,
}

impl Layout {
    pub fn of(layer: &Layer) -> Self {
        let (positions, run) = (layer.bands + layer.taps[1] / 2, layer.taps[1] * layer.inputs);
        let (frame, depth) = (positions * layer.inputs, layer.taps[0] * run.next_multiple_of(LANES) + LANES);
        let start = layer.taps[0] / 2 * layer.dilation * frame + layer.taps[1] / 2 * layer.inputs;
        let width = layer.outputs.next_multiple_of(LANES);
        Self { positions, frame, start, run, tap: layer.dilation * frame, width, depth }
    }

    /// With room for a last tile to run past the end.
    pub fn len(&self, frames: usize) -> usize {
        2 * self.start + frames * self.frame + ROWS * self.run
    }

    /// The place in a row of the backward weights of each row of the weights.
    pub fn places(&self, layer: &Layer) -> impl Iterator<Item = usize> {
        (0..layer.fan_in()).map(|row| row / self.run * self.run.next_multiple_of(LANES) + row % self.run)
    }
}

/// The sums of some consecutive positions, in tiles that fill the processor's registers. The weights have a
/// row for each tap and input channel and a last one for the bias, padded to whole vectors.
#[inline(always)]
pub fn convolve<S: Simd>(
    simd: S,
    shape: (&Layer, Layout),
    weights: &[f32],
    input: &[f32],
    positions: usize,
    sums: &mut [f32],
) {
    let (lanes, width, inputs) = (S::f32s::LEN, shape.1.width, shape.0.inputs);
    let rows = if lanes == LANES { ROWS } else { 6 };
    for column in (0..width).step_by(2 * lanes) {
        for position in (0..positions).step_by(rows) {
            let (weights, input, sums) =
                (&weights[column..], &input[position * inputs..], &mut sums[position * width + column..]);
            match (lanes == LANES, column + lanes < width) {
                (true, true) => tile::<S, ROWS, 2>(simd, shape, weights, input, sums),
                (true, false) => tile::<S, ROWS, 1>(simd, shape, weights, input, sums),
                (false, _) => tile::<S, 6, 2>(simd, shape, weights, input, sums),
            }
        }
    }
}

/// `V` vectors of channels at `R` positions.
#[inline(always)]
fn tile<S: Simd, const R: usize, const V: usize>(
    simd: S,
    (layer, Layout { run, tap, width, .. }): (&Layer, Layout),
    weights: &[f32],
    input: &[f32],
    sums: &mut [f32],
) {
    let mut tile = [[S::f32s::splat(simd, 0.0); V]; R];
    for vector in 0..V {
        let bias: S::f32s = load(simd, weights, layer.taps[0] * run * width + vector * S::f32s::LEN);
        tile.iter_mut().for_each(|row| row[vector] = bias);
    }
    for number in 0..layer.taps[0] {
        let runs = &input[number * tap..][..(R - 1) * layer.inputs + run];
        let weights = &weights[number * run * width..][..(run - 1) * width + V * S::f32s::LEN];
        for at in 0..run {
            for vector in 0..V {
                let from = at * width + vector * S::f32s::LEN;
                // SAFETY: `at` is below `run` and `vector` below `V`, so this lies within the slice just taken.
                let weights = S::f32s::from_slice(simd, unsafe { weights.get_unchecked(from..from + S::f32s::LEN) });
                for (row, sums) in tile.iter_mut().enumerate() {
                    // SAFETY: so does this, as `row` is below `R`.
                    let value = unsafe { *runs.get_unchecked(row * layer.inputs + at) };
                    sums[vector] = weights.mul_add(value, sums[vector]);
                }
            }
        }
    }
    // An array that is iterated by value is copied through memory, which costs more than a short run's sums.
    for (row, vectors) in tile.iter().enumerate() {
        for (vector, sum) in vectors.iter().enumerate() {
            store(*sum, sums, row * width + vector * S::f32s::LEN);
        }
    }
}
