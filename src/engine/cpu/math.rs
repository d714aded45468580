//! Vector logarithm, exponential and prefix sum.

use std::f32::consts::{LN_2, LOG2_E};

use fearless_simd::prelude::*;

/// The natural logarithm of positive normal numbers, within 1e-6 plus rounding.
#[inline(always)]
pub fn ln<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    // x = 2^exponent * (1 + z), with 1 + z between the square roots of 1/2 and 2.
    let bits: S::i32s = x.bitcast();
    let scaled = (bits - 0x3f35_04f3) & !0x007f_ffff;
    let z = (bits - scaled).bitcast::<S::f32s>() - 1.0;
    let series = polynomial(
        simd,
        z,
        [0.118_275_89, -0.189_022_05, 0.206_047_22, -0.248_813_17, 0.333_032_94, -0.500_019_67, 1.000_003_2],
    );
    scaled.to_float::<S::f32s>().mul_add(LN_2 / (1 << 23) as f32, series * z)
}

/// `exp(x)` for `x <= 0`, within a relative 1e-5. Results below 1e-26 are raised to that.
#[inline(always)]
pub fn exp<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let doublings = x.max(-60.0) * LOG2_E;
    let whole = doublings.round_ties_even();
    let series =
        polynomial(simd, doublings - whole, [0.009_570_086, 0.055_917_9, 0.240_247_46, 0.693_121_8, 0.999_999_3]);
    (series.bitcast::<S::i32s>() + (whole.to_int::<S::i32s>() << 23)).bitcast()
}

/// Horner's rule, with the highest power's coefficient first.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(simd: S, x: S::f32s, coefficients: [f32; N]) -> S::f32s {
    let mut sum = S::f32s::splat(simd, coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, coefficient);
    }
    sum
}

/// Each lane plus all lanes before it.
#[inline(always)]
pub fn running_sum<S: Simd>(mut x: S::u32s) -> S::u32s {
    x += x.shift_elements_right::<1>(0);
    x += x.shift_elements_right::<2>(0);
    if S::u32s::LEN > 4 {
        x += x.shift_elements_right::<4>(0);
    }
    if S::u32s::LEN > 8 {
        x += x.shift_elements_right::<8>(0);
    }
    x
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
