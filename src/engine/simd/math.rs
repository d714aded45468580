//! Vector building blocks: logarithm, exponential, scans and table look-ups.

use std::f32::consts::{LN_2, LOG2_E};

use fearless_simd::prelude::*;

use crate::engine::hypotheses::{Plane, TILE};

/// `factor` times the natural logarithm of positive normal numbers, within 2e-6 times `factor`, plus rounding.
/// A constant factor costs nothing, since it goes into the coefficients.
#[inline(always)]
pub fn ln<S: Simd>(x: S::f32s, factor: f32) -> S::f32s {
    ln_plus::<S>(x, factor, -0.0)
}

/// The same plus a `term`, which also costs nothing.
#[inline(always)]
pub fn ln_plus<S: Simd>(x: S::f32s, factor: f32, term: impl SimdInto<S::f32s, S>) -> S::f32s {
    // x = 2^exponent * (1 + z), with 1 + z between the square roots of 1/2 and 2.
    let bits: S::i32s = x.bitcast();
    let scaled = (bits - 0x3f35_04f3) & !0x007f_ffff;
    let z = (bits - scaled).bitcast::<S::f32s>() - 1.0;
    let series = polynomial::<S, 6>(
        z,
        [-0.143_199_68, 0.223_302_83, -0.254_724_98, 0.332_258_55, -0.499_850_48, 1.000_012_8],
        factor,
    );
    series.mul_add(z, scaled.to_float::<S::f32s>().mul_add(factor * LN_2 / (1 << 23) as f32, term))
}

/// `exp(x)` for `x <= 0`, within a relative 1e-5. Results below 1e-26 are raised to that.
#[inline(always)]
pub fn exp<S: Simd>(x: S::f32s) -> S::f32s {
    let doublings = x.max(-60.0) * LOG2_E;
    let whole = doublings.round_ties_even();
    let series = polynomial::<S, 5>(
        doublings - whole,
        [0.009_570_086, 0.055_917_9, 0.240_247_46, 0.693_121_8, 0.999_999_3],
        1.0,
    );
    (series.bitcast::<S::i32s>() + (whole.to_int::<S::i32s>() << 23)).bitcast()
}

/// `factor` times a polynomial by Horner's rule, with the highest power's coefficient first.
#[inline(always)]
pub fn polynomial<S: Simd, const N: usize>(x: S::f32s, coefficients: [f32; N], factor: f32) -> S::f32s {
    let mut sum = x.mul_add(factor * coefficients[0], factor * coefficients[1]);
    for &coefficient in &coefficients[2..] {
        sum = sum.mul_add(x, factor * coefficient);
    }
    sum
}

/// In each lane, the sum of that lane and all before it or, with `MAX`, the largest of them.
#[inline(always)]
pub fn scan<S: Simd, const MAX: bool>(x: S::u32s) -> S::u32s {
    let x = scan_step::<S, MAX, 2>(scan_step::<S, MAX, 1>(x));
    scan_step::<S, MAX, 8>(scan_step::<S, MAX, 4>(x))
}

#[inline(always)]
fn scan_step<S: Simd, const MAX: bool, const BY: usize>(x: S::u32s) -> S::u32s {
    match (BY < S::u32s::LEN, MAX) {
        (false, _) => x,
        (true, true) => x.max(x.shift_elements_right::<BY>(0)),
        (true, false) => x + x.shift_elements_right::<BY>(0),
    }
}

/// 0, 1, 2 and so on.
#[inline(always)]
pub fn lane_numbers<S: Simd>(simd: S) -> S::u32s {
    S::u32s::from_fn(simd, |lane| lane as u32)
}

/// The byte indices with which a swizzle picks whole lanes.
#[inline(always)]
pub fn lane_bytes<S: Simd>(lanes: S::u32s) -> S::u8s {
    (lanes * 0x0404_0404 + u32::from_ne_bytes([0, 1, 2, 3])).bitcast()
}

/// Sets each word of `out` to the table's entry at that word of `places`.
#[inline(always)]
pub fn look_up<S: Simd>(simd: S, table: &[u32], places: &Plane, out: &mut Plane) {
    let lanes = S::u32s::LEN;
    if table.len() <= 2 * lanes {
        let mut padded = [0; 32];
        padded[..table.len()].copy_from_slice(table);
        let (low, high): (S::u32s, S::u32s) = (load(simd, &padded, 0), load(simd, &padded, lanes));
        for at in (0..TILE).step_by(lanes) {
            store(low.concat_swizzle_dyn(high, lane_bytes::<S>(load(simd, &places.0, at))), &mut out.0, at);
        }
    } else {
        // The bounds check keeps these as plain loads, which beat the gather instructions on AMD's processors.
        for (out, places) in out.0.as_chunks_mut::<8>().0.iter_mut().zip(places.0.as_chunks::<8>().0) {
            for (out, &place) in out.iter_mut().zip(places) {
                *out = table[place as usize];
            }
        }
    }
}

/// Applies a function of vectors to every cell.
#[inline(always)]
pub fn map_in_place<S: Simd>(simd: S, cells: &mut [f32], change: impl Fn(S::f32s) -> S::f32s) {
    let mut chunks = cells.chunks_exact_mut(S::f32s::LEN);
    for chunk in &mut chunks {
        store(change(load(simd, chunk, 0)), chunk, 0);
    }
    let (rest, mut padded) = (chunks.into_remainder(), [1.0; 16]);
    padded[..rest.len()].copy_from_slice(rest);
    store(change(load(simd, &padded, 0)), &mut padded, 0);
    rest.copy_from_slice(&padded[..rest.len()]);
}

/// The vector that starts at `at`.
#[inline(always)]
pub fn load<S: Simd, V: SimdBase<S>>(simd: S, from: &[V::Element], at: usize) -> V {
    V::from_slice(simd, &from[at..at + V::LEN])
}

/// Writes a vector starting at `at`.
#[inline(always)]
pub fn store<S: Simd, V: SimdBase<S>>(vector: V, to: &mut [V::Element], at: usize) {
    vector.store_slice(&mut to[at..at + V::LEN]);
}
