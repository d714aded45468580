//! Systematic resampling, in pieces whose results do not depend on which thread ran them: the twin of
//! `shaders/resample.wgsl`.
//!
//! Weights are whole numbers relative to the best of their own tile, so running sums are exact. A short serial pass
//! then shares the children among the tiles, and any range of children can be filled on its own.

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;

use crate::engine::hypotheses::{Plane, TILE};
use crate::engine::simd::GRAIN;
use crate::engine::simd::math::{exp, lane_bytes, load, scan, store};

/// The weight of a tile's best hypothesis. A whole tile of them still fits an i32.
pub const UNIT: u32 = 1 << 22;

/// A tile's part in resampling.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Offspring {
    /// The log-weight that `UNIT` stands for.
    pub top: f32,
    /// The sum of the tile's whole-number weights.
    pub total: u32,
    /// The tile's children are `first_child..end_child`.
    pub first_child: u32,
    pub end_child: u32,
    /// Where the comb stands at the tile's start, and how many children a unit of weight earns.
    pub phase: f32,
    pub density: f32,
}

/// Turns a tile's first `len` log-weights, `prior + temper * score`, into the sum of the weights before each.
/// The sums replace the priors.
#[inline(always)]
pub fn weigh<S: Simd>(simd: S, temper: f32, scores: &Plane, len: usize, plane: &mut Plane) -> Offspring {
    let lanes = S::f32s::LEN;
    let log_weights = plane.floats_mut();
    for (weight, score) in log_weights.iter_mut().zip(scores.floats()) {
        *weight += temper * score;
    }
    log_weights[len..].fill(f32::MIN);
    let mut top = S::f32s::splat(simd, f32::MIN);
    for at in (0..TILE).step_by(lanes) {
        top = top.max(load::<S, S::f32s>(simd, log_weights, at));
    }
    let top = top.reduce_max();
    let mut total = 0;
    for at in (0..TILE).step_by(lanes) {
        let weight = exp::<S>(load::<S, S::f32s>(simd, plane.floats(), at) - top) * UNIT as f32;
        let weight: S::u32s = weight.to_int::<S::i32s>().bitcast();
        let sums = scan::<S, false>(weight);
        store(sums - weight + total, &mut plane.0, at);
        total += sums[lanes - 1];
    }
    Offspring { top, total, ..Offspring::default() }
}

/// Shares `children` among the tiles by weight. `offset`, in 0..1, is the comb's random start.
pub fn offspring_counts(shares: &mut [Offspring], children: usize, offset: f64) {
    let top = shares.iter().fold(f32::MIN, |top, share| top.max(share.top));
    let mut total = 0.0;
    for share in shares.iter_mut() {
        share.density = (share.top - top).exp();
        total += f64::from(share.density) * f64::from(share.total);
    }
    let scale = children as f64 / total;
    // Keeping the start off 0 and 1 lets no rounding lose or add a child.
    let mut reached = offset.clamp(1e-5, 1.0 - 1e-5);
    for share in shares {
        let density = f64::from(share.density) * scale;
        (share.first_child, share.phase, share.density) = (reached as u32, reached.fract() as f32, density as f32);
        reached += density * f64::from(share.total);
        share.end_child = reached as u32;
    }
}

/// Copies into `children`, which start at index `first`, the hypotheses that they ancestors from.
#[inline(always)]
pub fn ancestors<S: Simd>(
    simd: S,
    shares: &[Offspring],
    sums: &[Plane],
    parents: &[Plane],
    first: u32,
    children: &mut [Plane],
) {
    let slots = parents.len() / shares.len();
    let len = children.len() / slots * TILE;
    // Each parent marks its first child. A childless one is overwritten by the next, or marks the spare last entry.
    let mut marks = [0u32; GRAIN + 1];
    let from = shares.partition_point(|share| share.end_child <= first);
    let parent_tiles = shares.iter().zip(sums).enumerate().skip(from);
    for (tile, (share, sums)) in
        parent_tiles.take_while(|(_, (share, _))| (share.first_child as usize) < first as usize + len)
    {
        if share.first_child == share.end_child {
            continue;
        }
        let mut starts = [0i32; TILE];
        let (base, end) = (share.first_child as i32 - first as i32, share.end_child as i32 - first as i32);
        for at in (0..TILE).step_by(S::f32s::LEN) {
            let before: S::i32s = load::<S, S::u32s>(simd, &sums.0, at).bitcast();
            let start = before.to_float::<S::f32s>().mul_add(share.density, share.phase).to_int::<S::i32s>() + base;
            let childless = before.simd_eq(share.total as i32) | start.simd_ge(end);
            store(
                childless.select(S::i32s::splat(simd, GRAIN as i32), start.max(0).min(GRAIN as i32)),
                &mut starts,
                at,
            );
        }
        // Hiding the indices' range keeps these as plain stores, which beat the scatter instructions.
        for (i, starts) in std::hint::black_box(&starts).as_chunks::<8>().0.iter().enumerate() {
            for (j, &start) in starts.iter().enumerate() {
                marks[start as usize] = (tile * TILE + 8 * i + j) as u32;
            }
        }
    }
    // Parents are in order, so a vector of children draws on few vectors of parents, and swizzles replace gathers.
    let lanes = S::u32s::LEN;
    let mut latest = 0;
    for at in (0..len).step_by(lanes) {
        let chosen = scan::<S, true>(load(simd, &marks, at)).max(latest);
        latest = chosen[lanes - 1];
        let (bytes, to) = (lane_bytes::<S>(chosen & (lanes as u32 - 1)), &mut children[at / TILE * slots..][..slots]);
        let mut from = chosen[0] as usize / lanes * lanes;
        while from <= latest as usize {
            let onward = chosen.simd_ge(from as u32);
            for (child, parent) in to.iter_mut().zip(&parents[from / TILE * slots..]) {
                let words = load::<S, S::u32s>(simd, &parent.0, from % TILE / lanes * lanes).swizzle_dyn(bytes);
                store(
                    onward.select(words, load(simd, &child.0, at % TILE / lanes * lanes)),
                    &mut child.0,
                    at % TILE / lanes * lanes,
                );
            }
            from += lanes;
        }
    }
}
