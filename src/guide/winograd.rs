//! A layer's weighted sums in half of the multiplications, by Winograd's F(4, 3) across the bands.
//!
//! Six combinations of six neighbouring bands each go through a convolution over time alone. Combinations of those
//! six results are the sums of four bands. See Lavin and Gray, "Fast algorithms for convolutional neural networks".

use fearless_simd::prelude::*;

use super::buffer::Buffer;
use super::direct::{Layout, ROWS, convolve};
use crate::engine::simd::math::{load, store};
use crate::matrix::{Matrix, Rows};
use crate::model::Layer;

/// The bands of a group, and the terms that make their sums.
const GROUP: usize = 4;
const TERMS: usize = 6;

/// Each term's share of the three taps across bands.
const SHARES: [[f32; 3]; TERMS] = [
    [1.0 / 4.0, 0.0, 0.0],
    [-1.0 / 6.0, -1.0 / 6.0, -1.0 / 6.0],
    [-1.0 / 6.0, 1.0 / 6.0, -1.0 / 6.0],
    [1.0 / 24.0, 1.0 / 12.0, 1.0 / 6.0],
    [1.0 / 24.0, -1.0 / 12.0, 1.0 / 6.0],
    [0.0, 0.0, 1.0],
];

/// This term counts once in every sum, so it carries the bias.
const BIASED: usize = 1;

/// With fewer input channels, the combinations cost more than they save.
const LEAST_INPUTS: usize = 8;

/// A layer's weights, laid out for [`convolve`]: as they are, or those of each term in turn.
#[derive(Clone, Debug, Default)]
pub struct Forward(Buffer);

/// Buffers that are reused from block to block.
#[derive(Debug, Default)]
pub struct Scratch {
    combined: Buffer,
    terms: Buffer,
    sums: Buffer,
}

/// The layer that each term goes through, if terms pay.
fn over_time(layer: &Layer) -> Option<Layer> {
    let bands = layer.bands.div_ceil(GROUP);
    (layer.taps[1] == 3 && layer.inputs >= LEAST_INPUTS).then_some(Layer { bands, taps: [layer.taps[0], 1], ..*layer })
}

impl Forward {
    pub fn set(&mut self, layer: &Layer, weights: &Matrix) {
        let width = Layout::of(layer).width;
        let Some(term) = over_time(layer) else {
            let rows = self.0.zero(layer.fan_in() * width).chunks_exact_mut(width);
            return rows.zip(weights.row_slices()).for_each(|(padded, row)| padded[..row.len()].copy_from_slice(row));
        };
        let (inputs, rows) = (layer.inputs, term.fan_in());
        for (at, padded) in self.0.zero(TERMS * rows * width).chunks_exact_mut(width).take(TERMS * rows).enumerate() {
            let (number, row) = (at / rows, at % rows);
            let mut add = |from: usize, share: f32| {
                padded.iter_mut().zip(weights.row_slice(from)).for_each(|(sum, weight)| *sum += share * weight)
            };
            if row + 1 < rows {
                (0..3).for_each(|tap| add((row / inputs * 3 + tap) * inputs + row % inputs, SHARES[number][tap]));
            } else if number == BIASED {
                add(layer.fan_in() - 1, 1.0);
            }
        }
    }

    /// The sums at every position of the first so many `frames` of a padded input.
    #[inline(always)]
    pub fn sums<'a, S: Simd>(
        &self,
        simd: S,
        (layer, layout): (&Layer, Layout),
        input: &[f32],
        frames: usize,
        scratch: &'a mut Scratch,
    ) -> &'a [f32] {
        let (width, weights) = (layout.width, self.0.cells());
        let sums = scratch.sums.reserve((frames * layout.positions + ROWS) * width);
        let Some(term) = over_time(layer) else {
            convolve(simd, (layer, layout), weights, input, frames * layout.positions, sums);
            return sums;
        };
        let (inner, inputs, groups) = (Layout::of(&term), layer.inputs, term.bands);
        let (seen, made) = (inner.len(frames) + S::f32s::LEN, (frames * groups + ROWS) * width);
        let (combined, terms) = (scratch.combined.reserve(TERMS * seen), scratch.terms.reserve(TERMS * made));
        for frame in 0..frames + (layer.taps[0] - 1) * layer.dilation {
            for group in 0..groups {
                for channel in (0..inputs).step_by(S::f32s::LEN) {
                    let bands = &input[frame * layout.frame + group * GROUP * inputs + channel..];
                    let to = (frame * groups + group) * inputs + channel;
                    for (number, value) in combine(simd, bands, inputs).iter().enumerate() {
                        store(*value, combined, number * seen + to);
                    }
                }
            }
        }
        for number in 0..TERMS {
            let (weights, input) = (&weights[number * term.fan_in() * width..], &combined[number * seen..]);
            convolve(simd, (&term, inner), weights, input, frames * groups, &mut terms[number * made..]);
        }
        // A last group that runs past its frame's bands is overwritten by the next frame's first.
        for frame in 0..frames {
            for group in 0..groups {
                for channel in (0..width).step_by(S::f32s::LEN) {
                    let own = &terms[(frame * groups + group) * width + channel..];
                    let to = (frame * layout.positions + group * GROUP) * width + channel;
                    for (band, sum) in resolve(simd, own, made).iter().enumerate() {
                        store(*sum, sums, to + band * width);
                    }
                }
            }
        }
        sums
    }
}

/// Six vectors that lie `step` apart.
#[inline(always)]
fn six<S: Simd>(simd: S, from: &[f32], step: usize) -> [S::f32s; TERMS] {
    let mut vectors = [S::f32s::splat(simd, 0.0); TERMS];
    for (number, vector) in vectors.iter_mut().enumerate() {
        *vector = load(simd, from, number * step);
    }
    vectors
}

/// Each term's input, from a group's bands and one on each side.
#[inline(always)]
fn combine<S: Simd>(simd: S, bands: &[f32], step: usize) -> [S::f32s; TERMS] {
    let [a, b, c, d, e, f] = six(simd, bands, step);
    let (even, odd, near, far) = (c.mul_add(-4.0, e), b.mul_add(-4.0, d), e - c, d - b);
    let [first, last] = [(a - c).mul_add(4.0, near), far.mul_add(-4.0, f - d)];
    [first, even + odd, even - odd, far.mul_add(2.0, near), far.mul_add(-2.0, near), last]
}

/// A group's sums, from its terms.
#[inline(always)]
fn resolve<S: Simd>(simd: S, terms: &[f32], step: usize) -> [S::f32s; GROUP] {
    let [a, b, c, d, e, f] = six(simd, terms, step);
    let (even, odd, far_even, far_odd) = (b + c, b - c, d + e, d - e);
    [a + even + far_even, far_odd.mul_add(2.0, odd), far_even.mul_add(4.0, even), far_odd.mul_add(8.0, odd + f)]
}
