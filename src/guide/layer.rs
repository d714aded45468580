//! One layer, forwards and backwards.

use fearless_simd::prelude::*;

use super::buffer::{Buffer, LANES};
use super::direct::{Layout, ROWS};
use super::winograd::{self, Forward};
use crate::engine::simd::math::{load, store};
use crate::matrix::{Matrix, Rows};
use crate::model::Layer;

/// Work goes in blocks of frames whose input is about this many floats, and stays in the fastest cache.
const BLOCK: usize = 4096;

/// The route of an output that no sum reached. Others name where their position's first run starts.
pub const BLOCKED: u32 = u32::MAX;

/// A layer's weights or their gradient, with a row for each output channel: each run padded to whole vectors, then the bias.
#[derive(Clone, Debug, Default)]
pub struct Backward(pub Buffer);

/// Buffers that are reused from layer to layer.
#[derive(Debug, Default)]
pub struct Scratch {
    sums: winograd::Scratch,
    below: Buffer,
    reached: Vec<(u32, f32)>,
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
    // A vector's lanes past the last channel land in the next pool, which is written after it.
    let len = frames.div_ceil(pooled_frames) * layer.frame_out();
    output.resize(len + LANES, 0.0);
    let mut routes = routes.map(|routes| {
        routes.resize(len + LANES, BLOCKED);
        &mut routes[..]
    });
    let (least, mut to) = (if layer.activation.rectifies() { 0.0 } else { f32::MIN }, 0);
    let step = (BLOCK / layout.frame).max(1).next_multiple_of(ROWS).next_multiple_of(pooled_frames);
    for first in (0..frames).step_by(step) {
        let count = step.min(frames - first);
        let sums = weights.sums(simd, (layer, layout), &padded[first * layout.frame..], count, &mut scratch.sums);
        for frame in (0..count).step_by(pooled_frames) {
            for band in (0..layer.bands).step_by(pooled_bands) {
                let corner = frame * layout.positions + band;
                let size = [pooled_frames.min(count - frame), pooled_bands.min(layer.bands - band)];
                let (sums, start) = (&sums[corner * layout.width..], first * layout.frame + corner * layer.inputs);
                for at in (0..channels).step_by(S::f32s::LEN) {
                    let seen = (&sums[at..], start, least);
                    // Known sizes let the compiler unroll the common pools.
                    let (best, route) = match size {
                        [1, 1] => pool(simd, (layer, layout), seen, [1, 1]),
                        [2, 2] => pool(simd, (layer, layout), seen, [2, 2]),
                        _ => pool(simd, (layer, layout), seen, size),
                    };
                    store(best, output, to + at);
                    if let Some(routes) = &mut routes {
                        store(route, routes, to + at);
                    }
                }
                to += channels;
            }
        }
    }
    output.truncate(len);
}

/// The largest of a pool's sums that is above `least`, and its route, for a vector of channels. The pool's first
/// position has its first run at `start`.
#[inline(always)]
fn pool<S: Simd>(
    simd: S,
    (layer, layout): (&Layer, Layout),
    (sums, start, least): (&[f32], usize, f32),
    [frames, bands]: [usize; 2],
) -> (S::f32s, S::u32s) {
    let (mut best, mut route) = (S::f32s::splat(simd, least), S::u32s::splat(simd, BLOCKED));
    for frame in 0..frames {
        for position in (0..bands).map(|band| frame * layout.positions + band) {
            let sum: S::f32s = load(simd, sums, position * layout.width);
            route = sum.simd_gt(best).select(S::u32s::splat(simd, (start + position * layer.inputs) as u32), route);
            best = best.max(sum);
        }
    }
    (best, route)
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
    let mut biases = vec![0.0; channels];
    for (above, routes) in above.chunks_exact(channels).zip(routes.chunks_exact(channels)) {
        for ((bias, above), route) in biases.iter_mut().zip(above).zip(routes) {
            *bias += if *route == BLOCKED { 0.0 } else { *above };
        }
    }
    let rows = gradient.0.cells_mut().chunks_exact_mut(layout.depth);
    rows.zip(biases).for_each(|(row, bias)| row[layer.taps[0] * run] += bias);
    for (above, routes) in above.chunks(step).zip(routes.chunks(step)) {
        for channel in 0..channels {
            let (mut count, reached) = (0, &mut reached[..]);
            for (above, routes) in above.chunks_exact(channels).zip(routes.chunks_exact(channels)) {
                reached[count] = (routes[channel], above[channel]);
                count += usize::from(routes[channel] != BLOCKED);
            }
            let (reached, row) = (&reached[..count], channel * layout.depth);
            let (weights, gradient) = (&weights.0.cells()[row..], &mut gradient.0.cells_mut()[row..]);

            let mut at = 0;
            while at < run {
                let below = below.is_some().then(|| &mut padded_below[at..]);
                let (seen, own) = ((reached, &input[at..], layout.tap), (&weights[at..], &mut gradient[at..], run));
                // The most sums that fit in registers hide the latency of each.
                at += match (layer.taps[0], (run - at) / S::f32s::LEN) {
                    (1, 6..) => follow::<S, 1, 6>(simd, seen, own, below),
                    (1, _) => follow::<S, 1, 1>(simd, seen, own, below),
                    (_, 3..) if S::f32s::LEN == LANES => follow::<S, 3, 3>(simd, seen, own, below),
                    (_, 2..) => follow::<S, 3, 2>(simd, seen, own, below),
                    _ => follow::<S, 3, 1>(simd, seen, own, below),
                };
            }
        }
    }
    for (frame, below) in below.into_iter().flat_map(|below| below.chunks_exact_mut(cells)).enumerate() {
        below.iter_mut().zip(&padded_below[layout.start + frame * layout.frame..]).for_each(|(sum, part)| *sum += part);
    }
}

/// Follows one channel's routes through `V` vectors of each of `T` runs, which stay in registers. Runs are `tap` apart
/// in the input, and `run` apart in the weights. Returns the vectors' length.
#[inline(always)]
fn follow<S: Simd, const T: usize, const V: usize>(
    simd: S,
    (reached, input, tap): (&[(u32, f32)], &[f32], usize),
    (weights, gradient, run): (&[f32], &mut [f32], usize),
    mut below: Option<&mut [f32]>,
) -> usize {
    let (lanes, zero) = (S::f32s::LEN, S::f32s::splat(simd, 0.0));
    let (mut held, mut sums) = ([[zero; V]; T], [[zero; V]; T]);
    for number in 0..T {
        for vector in 0..V {
            held[number][vector] = load(simd, weights, number * run + vector * lanes);
            sums[number][vector] = load(simd, gradient, number * run + vector * lanes);
        }
    }
    for &(route, above) in reached {
        for number in 0..T {
            let start = route as usize + number * tap;
            let seen = &input[start..start + V * lanes];
            for (vector, sum) in sums[number].iter_mut().enumerate() {
                *sum = load::<S, S::f32s>(simd, seen, vector * lanes).mul_add(above, *sum);
            }
            if let Some(below) = &mut below {
                let below = &mut below[start..start + V * lanes];
                for (vector, weights) in held[number].iter().enumerate() {
                    let sum = weights.mul_add(above, load::<S, S::f32s>(simd, below, vector * lanes));
                    store(sum, below, vector * lanes);
                }
            }
        }
    }
    for (number, sums) in sums.iter().enumerate() {
        for (vector, sum) in sums.iter().enumerate() {
            store(*sum, gradient, number * run + vector * lanes);
        }
    }
    V * lanes
}
