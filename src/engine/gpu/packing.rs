//! Halving the traffic to the device, where a model is small enough for a source to fit in 16 bits.

use bytemuck::{Zeroable, cast_ref};
use fearless_simd::dispatch;

use crate::engine::hypotheses::{EMPTY, Plane};
use crate::engine::likelihood::Likelihood;
use crate::engine::simd::SimdLevel;

/// A narrow source is its Gaussian's row above this many bits of gain. All ones is an empty slot.
pub const GAIN_BITS: u32 = 5;

/// How a tile's planes are sent. `shaders/score.wgsl` undoes it.
#[derive(Clone, Copy, Debug)]
pub struct Packing {
    /// Whether two slots share a word, the first in its low half.
    pub narrow: bool,
    slots: usize,
    components: u32,
    simd: SimdLevel,
}

impl Packing {
    pub fn new(likelihood: &Likelihood) -> Self {
        let narrow = (likelihood.classes * likelihood.components) < 1 << (16 - GAIN_BITS);
        Self { narrow, slots: likelihood.slots, components: likelihood.components as u32, simd: SimdLevel::best() }
    }

    /// Planes in a packed tile.
    pub fn planes(&self) -> usize {
        if self.narrow { self.slots.div_ceil(2) } else { self.slots }
    }

    /// Packs whole tiles.
    pub fn pack(&self, tiles: &[Plane], mut out: wgpu::WriteOnly<[[u8; size_of::<Plane>()]]>) {
        if !self.narrow {
            return out.copy_from_slice(bytemuck::cast_slice(tiles));
        }
        let (mut packed, components) = (Plane::zeroed(), self.components);
        for (index, pair) in tiles.chunks(self.slots).flat_map(|tile| tile.chunks(2)).enumerate() {
            // An odd last slot is sent twice, and read once.
            dispatch!(self.simd.level, _simd => {
                for ((packed, &low), &high) in packed.0.iter_mut().zip(&pair[0].0).zip(&pair[pair.len() - 1].0) {
                    *packed = narrow(low, components) | narrow(high, components) << 16;
                }
            });
            out.slice(index..=index).copy_from_slice(std::slice::from_ref(cast_ref(&packed)));
        }
    }
}

#[inline(always)]
fn narrow(word: u32, components: u32) -> u32 {
    let row = (word >> 16).wrapping_mul(components).wrapping_add(word >> 8 & 255);
    if word == EMPTY { 0xffff } else { row << GAIN_BITS | word & 255 }
}
