//! Random numbers keyed by seed, stream, frame and particle, so that threads and batching cannot change them.

use fearless_simd::prelude::*;

/// The stride between the states of a key's children: 2^32 over the golden ratio.
pub const GOLDEN: u32 = 0x9e37_79b9;

/// The shifts and multipliers of Wellons's `lowbias32`, a bijective hash with full avalanche.
const HASH_ROUNDS: [(u32, u32); 3] = [(16, 0x7feb_352d), (15, 0x846c_a68b), (16, 1)];

/// The hash of a [`Key`], in every lane.
#[inline(always)]
pub fn hash_lanes<S: Simd>(mut x: S::u32s) -> S::u32s {
    for (shift, multiplier) in HASH_ROUNDS {
        x = (x ^ (x >> shift)) * multiplier;
    }
    x
}

fn hash(x: u32) -> u32 {
    HASH_ROUNDS.iter().fold(x, |x, &(shift, multiplier)| (x ^ (x >> shift)).wrapping_mul(multiplier))
}

/// A node in a tree of independent random sequences.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(pub u32);

/// What a frame's random numbers are for. Each slot takes one more after `Slots`.
#[derive(Clone, Copy)]
pub enum Draw {
    Event,
    Choice,
    Comb,
    Injection,
    Slots,
}

impl Key {
    pub fn new(seed: u64, stream: u64) -> Self {
        [seed >> 32, seed, stream >> 32, stream].into_iter().fold(Self(0), |key, word| key.child(word as u32))
    }

    /// An independent key for each `index`, whose word is also a uniform random number.
    pub fn child(self, index: u32) -> Self {
        Self(hash(self.0.wrapping_add(index.wrapping_add(1).wrapping_mul(GOLDEN))))
    }

    pub fn draw(self, purpose: Draw) -> Self {
        self.child(purpose as u32)
    }
}
