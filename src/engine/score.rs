//! The likelihood kernel, the twin of `shaders/likelihood.wgsl`.
//!
//! Lanes run across bands, so a Gaussian is contiguous loads and never a gather. The vectors of neighbouring
//! hypotheses are then folded together, so that no lane is idle while bands are summed.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use rayon::prelude::*;

use super::hypotheses::{EMPTY, GAIN_BIAS, MAX_SOURCES, Plane, TILE};
use super::likelihood::{CHUNK, Chunk, Frame, Likelihood, MIN_SPREAD};
use super::query::Query;
use super::simd::math::{ln, ln_plus, load, store};
use super::simd::{GRAIN, GRAIN_TILES, SimdLevel, for_chunks};
use crate::model::Density;

const MAX_LANES: usize = 16;

/// One slot of a vector's worth of hypotheses, unpacked. An empty slot is the first Gaussian at no gain.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct Slot {
    chunk: [u32; MAX_LANES],
    gain: [f32; MAX_LANES],
    gain_squared: [f32; MAX_LANES],
}

/// Two vectors of bands of the frame.
struct Bands<S: Simd> {
    /// In the log domain, half of its logarithm.
    power: [S::f32s; 2],
    floor: [S::f32s; 2],
    floor_variance: [S::f32s; 2],
    present: [S::mask32s; 2],
    complete: bool,
    /// Where these bands start in a chunk.
    offset: usize,
}

pub fn score_query(simd: SimdLevel, likelihood: &Likelihood, query: &mut Query, parallel: bool) {
    let Query { frame, hypotheses, scores, .. } = query;
    for_chunks!(parallel, (scores, GRAIN_TILES) => |(grain, out)| {
        let planes = &hypotheses.planes[grain * GRAIN_TILES * likelihood.slots..];
        let len = hypotheses.len() - grain * GRAIN;
        dispatch!(simd.level, simd => score(simd, likelihood, frame, planes, len, out));
    });
}

/// Scores the first `len` hypotheses of some whole tiles.
#[inline(always)]
fn score<S: Simd>(simd: S, likelihood: &Likelihood, frame: &Frame, planes: &[Plane], len: usize, out: &mut [Plane]) {
    let mut slots = [Slot::default(); MAX_SOURCES];
    let terms = &mut [[S::f32s::splat(simd, 0.0); 2]; MAX_LANES];
    for (tile, (planes, out)) in planes.chunks_exact(likelihood.slots).zip(out).enumerate() {
        for at in (0..TILE.min(len - tile * TILE)).step_by(S::f32s::LEN) {
            let used = unpack(simd, likelihood, planes, at, &mut slots);
            // Known lengths let the compiler unroll the sum over sources in the common cases.
            let scores = match (likelihood.density, used) {
                (Density::Log, 1) => score_vector::<S, true>(simd, likelihood, frame, &slots[..1], terms),
                (Density::Log, 2) => score_vector::<S, true>(simd, likelihood, frame, &slots[..2], terms),
                (Density::Log, 3) => score_vector::<S, true>(simd, likelihood, frame, &slots[..3], terms),
                (Density::Log, _) => score_vector::<S, true>(simd, likelihood, frame, &slots[..used], terms),
                (Density::Linear, _) => score_vector::<S, false>(simd, likelihood, frame, &slots[..used], terms),
            };
            store(scores, out.floats_mut(), at);
        }
    }
}

/// Unpacks a vector of hypotheses, and returns the most sources that any of them has.
#[inline(always)]
fn unpack<S: Simd>(simd: S, likelihood: &Likelihood, planes: &[Plane], at: usize, slots: &mut [Slot]) -> usize {
    let zero = S::u32s::splat(simd, 0);
    let mut used = 0;
    for (plane, slot) in planes.iter().zip(slots) {
        let word: S::u32s = load(simd, &plane.0, at);
        let empty = word.simd_eq(EMPTY);
        used += usize::from(empty.any_false());
        let row = (word >> 16) * likelihood.components as u32 + ((word >> 8) & 255);
        let gain: S::f32s = empty.select(zero, ((word & 255) + (127 - GAIN_BIAS) as u32) << 23).bitcast();
        let (chunk, last) = (row * likelihood.chunks() as u32, (likelihood.table.len() - likelihood.chunks()) as u32);
        store(empty.select(zero, chunk.min(last)), &mut slot.chunk, 0);
        store(gain, &mut slot.gain, 0);
        store(gain * gain, &mut slot.gain_squared, 0);
    }
    used
}

/// The work is two short passes rather than one long chain, which the processor could not overlap with the next.
#[inline(always)]
fn score_vector<S: Simd, const LOG: bool>(
    simd: S,
    likelihood: &Likelihood,
    frame: &Frame,
    slots: &[Slot],
    terms: &mut [[S::f32s; 2]; MAX_LANES],
) -> S::f32s {
    let lanes = S::f32s::LEN;
    // Each of these holds four hypotheses, in a quarter of the lanes each.
    let mut sums = [S::f32s::splat(simd, 0.0); MAX_LANES / 4];
    for first in (0..likelihood.bands).step_by(2 * lanes) {
        let bands = Bands::load::<LOG>(simd, frame, first);
        let table = &likelihood.table[first / CHUNK..];
        for (lane, terms) in terms.iter_mut().enumerate().take(lanes) {
            *terms = density::<S, LOG>(simd, &bands, predict(simd, table, &bands, slots, lane));
        }
        for ([a, b, c, d], sum) in terms.as_chunks().0.iter().zip(&mut sums).take(lanes / 4) {
            let first = fold::<S, LOG>(fold::<S, LOG>(a[0], b[0]), fold::<S, LOG>(c[0], d[0]));
            let second = fold::<S, LOG>(fold::<S, LOG>(a[1], b[1]), fold::<S, LOG>(c[1], d[1]));
            // One logarithm serves eight bands. Factors lie in 0.02..2,000, so eight of them stay within f32.
            *sum += if LOG { ln::<S>(first, 2.0) + ln::<S>(second, -2.5) } else { (first + second) * -0.5 };
        }
    }
    match lanes {
        4 => sums[0],
        8 => fold::<S, false>(sums[0], sums[1]),
        _ => fold::<S, false>(fold::<S, false>(sums[0], sums[1]), fold::<S, false>(sums[2], sums[3])),
    }
}

/// Combines neighbouring lanes, leaving `a`'s results in the low half and `b`'s in the high half.
#[inline(always)]
fn fold<S: Simd, const MULTIPLY: bool>(a: S::f32s, b: S::f32s) -> S::f32s {
    let (even, odd) = a.deinterleave(b);
    if MULTIPLY { even * odd } else { even + odd }
}

/// The sums of one hypothesis's means and of its variances, on two vectors of bands.
#[inline(always)]
fn predict<S: Simd>(simd: S, table: &[Chunk], bands: &Bands<S>, slots: &[Slot], lane: usize) -> [[S::f32s; 2]; 2] {
    let (mut mean, mut variance) = (bands.floor, bands.floor_variance);
    for slot in slots {
        // SAFETY: `unpack` holds this to the first chunk of the last Gaussian, and `table` starts within the first one.
        let gaussian = unsafe { table.get_unchecked(slot.chunk[lane] as usize) };
        for half in 0..2 {
            let at = bands.offset + half * S::f32s::LEN;
            mean[half] = load::<S, S::f32s>(simd, &gaussian.mean, at).mul_add(slot.gain[lane], mean[half]);
            variance[half] =
                load::<S, S::f32s>(simd, &gaussian.variance, at).mul_add(slot.gain_squared[lane], variance[half]);
        }
    }
    [mean, variance]
}

/// In the log domain, `-0.5 (ln q + 5 ln(1 + d^2 / 4q))` is `2 ln q - 2.5 ln(q + d^2 / 4)`, and this returns the
/// products of `q` and of `q + d^2 / 4`. In the linear domain it returns the sums of `ln v` and of `(x - m)^2 / v`.
#[inline(always)]
fn density<S: Simd, const LOG: bool>(simd: S, bands: &Bands<S>, [means, variances]: [[S::f32s; 2]; 2]) -> [S::f32s; 2] {
    let neutral = S::f32s::splat(simd, if LOG { 1.0 } else { 0.0 });
    let mut terms = [neutral; 4];
    for half in 0..2 {
        // Means lie in 1e-12..1e9, so their squares are safe.
        let (mean, variance) = (means[half], variances[half]);
        (terms[half], terms[2 + half]) = if LOG {
            let (spread, half_miss) =
                (variance / (mean * mean) + MIN_SPREAD, ln_plus::<S>(mean, -0.5, bands.power[half]));
            (spread, half_miss.mul_add(half_miss, spread))
        } else {
            let miss = bands.power[half] - mean;
            (ln::<S>(variance, 1.0), miss * miss / variance)
        };
    }
    if !bands.complete {
        for (index, term) in terms.iter_mut().enumerate() {
            *term = bands.present[index % 2].select(*term, neutral);
        }
    }
    if LOG { [terms[0] * terms[1], terms[2] * terms[3]] } else { [terms[0] + terms[1], terms[2] + terms[3]] }
}

impl<S: Simd> Bands<S> {
    #[inline(always)]
    fn load<const LOG: bool>(simd: S, frame: &Frame, first: usize) -> Self {
        let chunk = &frame.chunks[first / CHUNK];
        let offset = first % CHUNK / (2 * S::f32s::LEN) * (2 * S::f32s::LEN);
        let [low, high] = Self::pair(simd, &chunk.present, offset);
        let present = [low.simd_gt(0.0), high.simd_gt(0.0)];
        let power = Self::pair(simd, &chunk.power, offset);
        Self {
            power: if LOG { [ln::<S>(power[0], 0.5), ln::<S>(power[1], 0.5)] } else { power },
            floor: Self::pair(simd, &chunk.floor, offset),
            floor_variance: Self::pair(simd, &chunk.floor_variance, offset),
            present,
            complete: (present[0] & present[1]).all_true(),
            offset,
        }
    }

    #[inline(always)]
    fn pair(simd: S, row: &[f32; CHUNK], offset: usize) -> [S::f32s; 2] {
        [load(simd, row, offset), load(simd, row, offset + S::f32s::LEN)]
    }
}
