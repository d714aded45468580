//! One layer, forwards and backwards: its taps are copied into rows, and the rest is a matrix product.

use std::ops::Range;

use super::product::{product, view};
use crate::matrix::{Matrix, Rows};
use crate::model::Layer;

/// Frames are taken in blocks of about this many positions, whose taps stay in the cache.
const BLOCK: usize = 256;

/// The route of an output that no sum reached. Others name their sum's place in the pool.
pub const BLOCKED: u32 = u32::MAX;

#[derive(Debug, Default)]
pub struct Scratch {
    taps: Vec<f32>,
    sums: Vec<f32>,
}

/// Computes a layer's output and, for training, the `routes` by which gradients will return.
/// A residual layer's input is not yet added.
pub fn forward(
    layer: &Layer,
    weights: &Matrix,
    input: &[f32],
    output: &mut Vec<f32>,
    mut routes: Option<&mut Vec<u32>>,
    scratch: &mut Scratch,
) {
    let frames = input.len() / (layer.bands * layer.inputs);
    let (channels, len) = (layer.outputs, frames.div_ceil(layer.pool[0]) * layer.frame_out());
    output.clear();
    output.resize(len, if layer.activation.rectifies() { 0.0 } else { f32::MIN });
    if let Some(routes) = &mut routes {
        routes.clear();
        routes.resize(len, BLOCKED);
    }
    for block in blocks(layer, frames) {
        let (taps, sums) = scratch.gather(layer, input, block.clone());
        product(sums, 0.0, 1.0, view(taps, layer.fan_in()), view(weights.cells(), channels));
        pools(layer, block, |from, to, place| {
            let (sums, output) = (&sums[from..][..channels], &mut output[to..][..channels]);
            if let Some(routes) = &mut routes {
                for ((route, &best), &sum) in routes[to..][..channels].iter_mut().zip(&*output).zip(sums) {
                    *route = if sum > best { place } else { *route };
                }
            }
            for (best, &sum) in output.iter_mut().zip(sums) {
                *best = if sum > *best { sum } else { *best };
            }
        });
    }
}

/// Given the gradient `above` of the layer's output, adds those of its weights to `gradient`, and of its input to
/// `below`.
pub fn backward(
    (layer, weights): (&Layer, &Matrix),
    (input, routes): (&[f32], &[u32]),
    above: &[f32],
    gradient: &mut Matrix,
    mut below: Option<&mut [f32]>,
    scratch: &mut Scratch,
) {
    let (frames, channels) = (input.len() / (layer.bands * layer.inputs), layer.outputs);
    for block in blocks(layer, frames) {
        let (taps, sums) = scratch.gather(layer, input, block.clone());
        pools(layer, block.clone(), |from, to, place| {
            for ((sum, &route), &above) in
                sums[from..][..channels].iter_mut().zip(&routes[to..][..channels]).zip(&above[to..][..channels])
            {
                *sum = if route == place { above } else { 0.0 };
            }
        });
        let sums = view(sums, channels);
        product(gradient.cells_mut(), 1.0, 1.0, view(taps, layer.fan_in()).reversed_axes(), sums);
        if let Some(below) = &mut below {
            let width = layer.fan_in() - 1;
            let taps = &mut taps[..block.len() * layer.bands * width];
            product(taps, 0.0, 1.0, sums, view(&weights.cells()[..width * channels], channels).reversed_axes());
            runs(layer, frames, block, width, |tap, from| {
                below[from].iter_mut().zip(&taps[tap..]).for_each(|(below, tap)| *below += tap);
            });
        }
    }
}

impl Scratch {
    /// Fills a row of taps for each position of a block, and makes room for its sums.
    fn gather(&mut self, layer: &Layer, input: &[f32], block: Range<usize>) -> (&mut [f32], &mut [f32]) {
        let (positions, width) = (block.len() * layer.bands, layer.fan_in());
        self.taps.clear();
        self.taps.resize(positions * width, 0.0);
        self.sums.resize(self.sums.len().max(positions * layer.outputs), 0.0);
        let taps = &mut self.taps[..];
        taps.chunks_exact_mut(width).for_each(|row| row[width - 1] = 1.0);
        runs(layer, input.len() / (layer.bands * layer.inputs), block, width, |tap, from| {
            taps[tap..][..from.len()].copy_from_slice(&input[from]);
        });
        (taps, &mut self.sums[..positions * layer.outputs])
    }
}

fn blocks(layer: &Layer, frames: usize) -> impl Iterator<Item = Range<usize>> {
    let step = (BLOCK / layer.bands).max(1);
    (0..frames).step_by(step).map(move |start| start..frames.min(start + step))
}

/// Visits each contiguous run of input that a block's positions see, with its start among rows of taps of `width`.
/// Taps outside the input are not visited.
#[inline(always)]
fn runs(layer: &Layer, frames: usize, block: Range<usize>, width: usize, mut visit: impl FnMut(usize, Range<usize>)) {
    let (reach, channels) = (layer.taps[1] / 2, layer.inputs);
    for (row, frame) in block.enumerate() {
        for tap in 0..layer.taps[0] {
            let seen = (frame + tap * layer.dilation).checked_sub(layer.taps[0] / 2 * layer.dilation);
            let Some(seen) = seen.filter(|&seen| seen < frames) else { continue };
            for band in 0..layer.bands {
                let (low, high) = (band.saturating_sub(reach), layer.bands.min(band + reach + 1));
                let start = (row * layer.bands + band) * width + (tap * layer.taps[1] + low + reach - band) * channels;
                visit(start, (seen * layer.bands + low) * channels..(seen * layer.bands + high) * channels);
            }
        }
    }
}

/// Visits each position of a block with the start of its sums, the start of its pool's output, and its place there.
#[inline(always)]
fn pools(layer: &Layer, block: Range<usize>, mut visit: impl FnMut(usize, usize, u32)) {
    let ([frames, bands], frame_out) = (layer.pool, layer.frame_out());
    for (row, frame) in block.enumerate() {
        let (mut to, first_place, mut place) = (frame / frames * frame_out, frame % frames * bands, 0);
        for band in 0..layer.bands {
            visit((row * layer.bands + band) * layer.outputs, to, (first_place + place) as u32);
            place += 1;
            if place == bands {
                (to, place) = (to + layer.outputs, 0);
            }
        }
    }
}
