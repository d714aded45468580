//! The template kernel, the twin of `shaders/templates.wgsl`. Lanes run across frames.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::{LEAST_VARIANCE, Padded, Template, VARIANTS};
use crate::engine::simd::SimdLevel;
use crate::engine::simd::math::{load, store};
use crate::matrix::Rows;

/// With the variants, these many vectors of frames fill the registers.
const VECTORS: usize = 4;

pub fn score(simd: SimdLevel, templates: &[Template], padded: &Padded, out: &mut [f32]) {
    dispatch!(simd.level, simd => score_all(simd, templates, padded, out));
}

/// One block of frames stays in the cache while all the templates pass it.
#[inline(always)]
fn score_all<S: Simd>(simd: S, templates: &[Template], padded: &Padded, out: &mut [f32]) {
    for first in (0..padded.frames).step_by(VECTORS * S::f32s::LEN) {
        for (template, out) in templates.iter().zip(out.chunks_exact_mut(padded.frames)) {
            score_block(simd, template, padded, first, &mut out[first..]);
        }
    }
}

#[inline(always)]
fn score_block<S: Simd>(
    simd: S,
    Template { frames, weights }: &Template,
    padded: &Padded,
    first: usize,
    out: &mut [f32],
) {
    let (lanes, start, zero) = (S::f32s::LEN, padded.lead + first - frames / 2, S::f32s::splat(simd, 0.0));
    let (mut rows, mut products) = (padded.rows.row_slices(), [[zero; VARIANTS]; VECTORS]);
    for (weights, row) in weights.chunks_exact(*frames).zip(&mut rows) {
        for (weights, cells) in weights.iter().zip(row[start..].windows(VECTORS * lanes)) {
            for (vector, products) in products.iter_mut().enumerate() {
                let cells: S::f32s = load(simd, cells, vector * lanes);
                for (product, &weight) in products.iter_mut().zip(weights) {
                    *product = cells.mul_add(weight, *product);
                }
            }
        }
    }
    let mut moments = [[zero; VECTORS]; 2];
    for (moments, row) in moments.iter_mut().zip(rows) {
        for cells in row[start..].windows(VECTORS * lanes).take(*frames) {
            for (vector, moment) in moments.iter_mut().enumerate() {
                *moment += load::<S, S::f32s>(simd, cells, vector * lanes);
            }
        }
    }
    let count = weights.len() as f32;
    for (vector, products) in products.iter().enumerate() {
        let (sum, squares, mut best) = (moments[0][vector], moments[1][vector], products[0]);
        for product in products {
            best = best.max(*product);
        }
        store(best / (squares - sum * sum / count + LEAST_VARIANCE * count).sqrt(), out, vector * lanes);
    }
}
