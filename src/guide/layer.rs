//! One layer, forwards and backwards, by direct convolution.
//!
//! The input is copied once with zeros round it. What a position sees is then a few contiguous runs, one for each tap
//! over time, and the next position's runs start one band later.

use fearless_simd::prelude::*;

use super::buffer::{Buffer, LANES};
use crate::engine::simd::math::{lane_numbers, load, store};
use crate::matrix::{Matrix, Rows};
use crate::model::Layer;

/// Work goes in blocks of frames whose input is about this many floats, and stays in the fastest cache.
const BLOCK: usize = 4096;

/// The most positions in a tile of sums.
const ROWS: usize = 8;

/// The route of an output that no sum reached. Others name where their position's first run starts.
pub const BLOCKED: u32 = u32::MAX;

/// A layer's weights, with a row for each tap and input channel and a last one for the bias, padded to whole vectors.
#[derive(Clone, Debug, Default)]
pub struct Forward(Buffer);

/// Its weights or their gradient, with a row for each output channel: each run padded to whole vectors, then the bias.
#[derive(Clone, Debug, Default)]
pub struct Backward(pub Buffer);

/// Buffers that are reused from layer to layer.
#[derive(Debug, Default)]
pub struct Scratch {
    sums: Buffer,
    below: Buffer,
    reached: Vec<(u32, f32)>,
}

/// Where things lie in a padded input, in floats.
#[derive(Clone, Copy)]
struct Layout {
    /// Positions in a frame. One band of zeros between frames serves both, and its sums are never used.
    positions: usize,
    frame: usize,
    /// The first real cell, the length of a run, and the distance from one run to the next.
    start: usize,
    run: usize,
    tap: usize,
    /// The lengths of the rows of [`Forward`] and [`Backward`].
    width: usize,
    depth: usize,
}

impl Layout {
    fn of(layer: &Layer) -> Self {
        let (positions, run) = (layer.bands + layer.taps[1] / 2, layer.taps[1] * layer.inputs);
        let (frame, depth) = (positions * layer.inputs, layer.taps[0] * run.next_multiple_of(LANES) + LANES);
        let start = layer.taps[0] / 2 * layer.dilation * frame + layer.taps[1] / 2 * layer.inputs;
        let width = layer.outputs.next_multiple_of(LANES);
        Self { positions, frame, start, run, tap: layer.dilation * frame, width, depth }
    }

    /// With room for a last tile to run past the end.
    fn len(&self, frames: usize) -> usize {
        2 * self.start + frames * self.frame + ROWS * self.run
    }

    /// The place in a row of [`Backward`] of each row of the weights.
    fn places(&self, layer: &Layer) -> impl Iterator<Item = usize> {
        (0..layer.fan_in()).map(|row| row / self.run * self.run.next_multiple_of(LANES) + row % self.run)
    }
}

impl Forward {
    pub fn set(&mut self, layer: &Layer, weights: &Matrix) {
        let width = Layout::of(layer).width;
        for (padded, row) in self.0.zero(layer.fan_in() * width).chunks_exact_mut(width).zip(weights.row_slices()) {
            padded[..row.len()].copy_from_slice(row);
        }
    }
}

impl Backward {
    pub fn zero(&mut self, layer: &Layer) -> &mut [f32] {
        self.0.zero(layer.outputs * Layout::of(layer).depth)
    }

    pub fn set(&mut self, layer: &Layer, weights: &Matrix) {
        let (layout, cells) = (Layout::of(layer), self.zero(layer));
        for (place, row) in layout.places(layer).zip(weights.row_slices()) {
            cells[place..].iter_mut().step_by(layout.depth).zip(row).for_each(|(cell, weight)| *cell = *weight);
        }
    }

    pub fn get(&self, layer: &Layer) -> Matrix {
        let (layout, mut weights) = (Layout::of(layer), Matrix::zeros((layer.fan_in(), layer.outputs)));
        for (place, row) in layout.places(layer).zip(weights.row_slices_mut()) {
            row.iter_mut().zip(self.0.cells()[place..].iter().step_by(layout.depth)).for_each(|(to, from)| *to = *from);
        }
        weights
    }
}

/// Computes a layer's output, and the `routes` by which gradients will return. `padded` keeps its input for that.
/// A residual layer's input is not yet added.
#[inline(always)]
pub fn forward<S: Simd>(
    simd: S,
    (layer, weights): (&Layer, &Forward),
    (input, padded): (&[f32], &mut Buffer),
    output: &mut Vec<f32>,
    routes: Option<&mut Vec<u32>>,
    scratch: &mut Scratch,
) {
    let (layout, channels, cells) = (Layout::of(layer), layer.outputs, layer.bands * layer.inputs);
    let (frames, [pooled_frames, pooled_bands]) = (input.len() / cells, layer.pool);
    let padded = padded.zero(layout.len(frames));
    for (frame, values) in input.chunks_exact(cells).enumerate() {
        padded[layout.start + frame * layout.frame..][..cells].copy_from_slice(values);
    }
    let len = frames.div_ceil(pooled_frames) * layer.frame_out();
    output.clear();
    output.resize(len + LANES, if layer.activation.rectifies() { 0.0 } else { f32::MIN });
    let mut routes = routes.map(|routes| {
        routes.clear();
        routes.resize(len + LANES, BLOCKED);
        &mut routes[..]
    });
    let (best_sums, lanes) = (&mut output[..], lane_numbers(simd));
    let step = (BLOCK / layout.frame).max(1).next_multiple_of(ROWS);
    for first in (0..frames).step_by(step) {
        let count = step.min(frames - first);
        let sums = scratch.sums.reserve((count * layout.positions + ROWS) * layout.width);
        convolve(
            simd,
            (layer, layout),
            weights.0.cells(),
            &padded[first * layout.frame..],
            count * layout.positions,
            sums,
        );
        for frame in first..first + count {
            let (mut to, mut place) = (frame / pooled_frames * layer.frame_out(), 0);
            for band in 0..layer.bands {
                let sums = &sums[((frame - first) * layout.positions + band) * layout.width..];
                let route = S::u32s::splat(simd, (frame * layout.frame + band * layer.inputs) as u32);
                for at in (0..channels).step_by(S::f32s::LEN) {
                    let (sum, best): (S::f32s, S::f32s) = (load(simd, sums, at), load(simd, best_sums, to + at));
                    // Lanes past the last channel belong to the next pool, and stay as they are.
                    let better = sum.simd_gt(best) & lanes.simd_lt((channels - at) as u32);
                    store(better.select(sum, best), best_sums, to + at);
                    if let Some(routes) = &mut routes {
                        store(better.select(route, load(simd, routes, to + at)), routes, to + at);
                    }
                }
                place += 1;
                if place == pooled_bands {
                    (to, place) = (to + channels, 0);
                }
            }
        }
    }
    output.truncate(len);
}

/// The sums of some consecutive positions, in tiles that fill the processor's registers.
#[inline(always)]
fn convolve<S: Simd>(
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
        let runs: [&[f32]; R] = std::array::from_fn(|row| &input[number * tap + row * layer.inputs..][..run]);
        let weights = &weights[number * run * width..][..(run - 1) * width + V * S::f32s::LEN];
        #[expect(clippy::needless_range_loop, reason = "constant bounds keep the tile in registers")]
        for at in 0..run {
            for vector in 0..V {
                let from = at * width + vector * S::f32s::LEN;
                // SAFETY: `at` is below `run` and `vector` below `V`, so this lies within the slice just taken.
                let weights = S::f32s::from_slice(simd, unsafe { weights.get_unchecked(from..from + S::f32s::LEN) });
                for row in 0..R {
                    tile[row][vector] = weights.mul_add(runs[row][at], tile[row][vector]);
                }
            }
        }
    }
    for (row, vectors) in tile.into_iter().enumerate() {
        for (vector, sum) in vectors.into_iter().enumerate() {
            store(sum, sums, row * width + vector * S::f32s::LEN);
        }
    }
}

/// Given the gradient `above` of the layer's output, adds those of its weights to `gradient`, and of its input to
/// `below`. Pooling and rectifying block most routes, so it follows those that are open, one by one.
#[inline(always)]
pub fn backward<S: Simd>(
    simd: S,
    (layer, weights): (&Layer, &Backward),
    (padded, routes): (&Buffer, &[u32]),
    above: &[f32],
    gradient: &mut Backward,
    below: Option<&mut [f32]>,
    Scratch { below: padded_below, reached, .. }: &mut Scratch,
) {
    let (layout, channels, input) = (Layout::of(layer), layer.outputs, padded.cells());
    let (run, cells) = (layout.run.next_multiple_of(LANES), layer.bands * layer.inputs);
    let padded_below = padded_below.zero(below.as_ref().map_or(0, |below| layout.len(below.len() / cells)));
    let step = (BLOCK / (layer.pool[0] * layout.frame)).max(1) * layer.frame_out();
    reached.resize(step / channels + 1, (0, 0.0));
    for (above, routes) in above.chunks(step).zip(routes.chunks(step)) {
        for channel in 0..channels {
            let mut count = 0;
            for at in (channel..above.len()).step_by(channels) {
                reached[count] = (routes[at], above[at]);
                count += usize::from(routes[at] != BLOCKED);
            }
            let (reached, row) = (&reached[..count], channel * layout.depth);
            let (weights, gradient) = (&weights.0.cells()[row..], &mut gradient.0.cells_mut()[row..]);
            gradient[layer.taps[0] * run] += reached.iter().map(|(_, above)| above).sum::<f32>();
            for number in 0..layer.taps[0] {
                let mut at = 0;
                while at < run {
                    let (place, offset) = (number * run + at, number * layout.tap + at);
                    let below = below.is_some().then(|| &mut padded_below[offset..]);
                    let (weights, gradient) = (&weights[place..], &mut gradient[place..]);
                    at += match (run - at) / S::f32s::LEN {
                        6.. => follow::<S, 6>(simd, reached, weights, &input[offset..], gradient, below),
                        3.. => follow::<S, 3>(simd, reached, weights, &input[offset..], gradient, below),
                        _ => follow::<S, 1>(simd, reached, weights, &input[offset..], gradient, below),
                    };
                }
            }
        }
    }
    for (frame, below) in below.into_iter().flat_map(|below| below.chunks_exact_mut(cells)).enumerate() {
        below.iter_mut().zip(&padded_below[layout.start + frame * layout.frame..]).for_each(|(sum, part)| *sum += part);
    }
}

/// Follows one channel's routes through `V` vectors of a run, which stay in registers. Returns their length.
#[inline(always)]
fn follow<S: Simd, const V: usize>(
    simd: S,
    reached: &[(u32, f32)],
    weights: &[f32],
    input: &[f32],
    gradient: &mut [f32],
    mut below: Option<&mut [f32]>,
) -> usize {
    let (lanes, zero) = (S::f32s::LEN, S::f32s::splat(simd, 0.0));
    let (mut held, mut sums) = ([zero; V], [zero; V]);
    for vector in 0..V {
        (held[vector], sums[vector]) = (load(simd, weights, vector * lanes), load(simd, gradient, vector * lanes));
    }
    for &(route, above) in reached {
        let seen = &input[route as usize..][..V * lanes];
        for (vector, sum) in sums.iter_mut().enumerate() {
            *sum = load::<S, S::f32s>(simd, seen, vector * lanes).mul_add(above, *sum);
        }
        if let Some(below) = &mut below {
            let below = &mut below[route as usize..][..V * lanes];
            for (vector, weights) in held.iter().enumerate() {
                store(weights.mul_add(above, load::<S, S::f32s>(simd, below, vector * lanes)), below, vector * lanes);
            }
        }
    }
    for (vector, sum) in sums.into_iter().enumerate() {
        store(sum, gradient, vector * lanes);
    }
    V * lanes
}
