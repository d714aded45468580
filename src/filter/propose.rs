//! Births, deaths, injection, component redraws and gain steps, for a tile at a time: the twin of
//! `shaders/propose.wgsl`.
//!
//! Lanes run across hypotheses, and no move needs a branch. Each pass over the tile is short, so that the processor
//! can overlap its iterations.

use fearless_simd::prelude::*;

use super::alias::{ALIAS_BITS, PRECISION};
use super::dynamics::{Dynamics, GuidedProposal, Injection};
use super::random::{Draw, GOLDEN, Key, hash_lanes};
use crate::engine::hypotheses::{EMPTY, Plane, TILE};
use crate::engine::simd::math::{lane_numbers, load, look_up, store};
use crate::matrix::Rows;

/// Working space for one tile. Nothing in it lasts from one call to the next.
pub type Scratch = [Plane; 4];

/// The moves of one tile in one frame.
pub struct Proposal<'a, S: Simd> {
    pub simd: S,
    pub dynamics: &'a Dynamics,
    pub guidance: Option<&'a GuidedProposal>,
    pub key: Key,
    /// The index of the tile's first hypothesis.
    pub first: usize,
}

impl<S: Simd> Proposal<'_, S> {
    /// Moves the tile's hypotheses, and sets `prior` to what their log-weights hold besides the likelihood.
    #[inline(always)]
    pub fn apply(&self, injection: &Injection, planes: &mut [Plane], prior: &mut Plane, scratch: &mut Scratch) {
        self.birth_and_death(planes, prior, scratch);
        self.inject(injection, planes, prior);
        for (slot, plane) in planes.iter_mut().enumerate() {
            if plane.0.iter().fold(EMPTY, |all, &word| all & word) != EMPTY {
                self.redraw(slot, plane, scratch);
                self.add_evidence(plane, prior, scratch);
            }
        }
    }

    #[inline(always)]
    fn birth_and_death(&self, planes: &mut [Plane], prior: &mut Plane, scratch: &mut Scratch) {
        let Self { simd, dynamics, .. } = *self;
        let [events, choices, guided, corrections] = scratch;
        self.randoms(self.key.draw(Draw::Event), events);
        self.randoms(self.key.draw(Draw::Choice), choices);
        if let Some(guidance) = self.guidance {
            for at in Self::vectors() {
                store(column::<S>(load(simd, &choices.0, at), self.splat(dynamics.classes)), &mut guided.0, at);
            }
            look_up(simd, &guidance.births, guided, corrections);
            for at in Self::vectors() {
                let class = pick::<S>(
                    load(simd, &choices.0, at),
                    self.splat(dynamics.classes),
                    load::<S, S::u32s>(simd, &corrections.0, at),
                );
                store(class, &mut guided.0, at);
            }
            look_up(simd, bytemuck::cast_slice(&guidance.correction), guided, corrections);
        }
        let (empty, zero, slots) = (self.splat(EMPTY), self.splat(0), planes.len() as u32);
        for at in Self::vectors() {
            let (event, choice): (S::u32s, S::u32s) = (load(simd, &events.0, at), load(simd, &choices.0, at));
            let mut count = zero;
            for plane in planes.iter() {
                count = load::<S, S::u32s>(simd, &plane.0, at).simd_eq(empty).select(count, count + 1);
            }
            let birth = (event >> 8).simd_lt(dynamics.birth);
            let mut class;
            if self.guidance.is_some() {
                // The birth fails if the hypothesis already has the class.
                class = load::<S, S::u32s>(simd, &guided.0, at);
                for plane in planes.iter() {
                    class = (load::<S, S::u32s>(simd, &plane.0, at) >> 16).simd_eq(class).select(empty, class);
                }
                store(birth.select(load(simd, &corrections.0, at), zero), &mut prior.0, at);
            } else {
                // A rank among the absent classes becomes a class by stepping over the present ones.
                class = column::<S>(choice, self.splat(dynamics.classes) - count);
                for plane in planes.iter() {
                    class = (load::<S, S::u32s>(simd, &plane.0, at) >> 16).simd_le(class).select(class + 1, class);
                }
                store(zero, &mut prior.0, at);
            }
            let gain =
                (((event & 255) * (dynamics.highest_gain - dynamics.lowest_gain + 1)) >> 8) + dynamics.lowest_gain;
            let born = birth & count.simd_lt(slots) & class.simd_lt(dynamics.classes);
            let mut carried = born.select((class << 16) | (dynamics.components << 8) | gain, empty);
            let dies = ((event >> 8) - dynamics.birth).simd_lt(dynamics.death);
            let victim = dies.select(column::<S>(choice, count), empty);
            // One pass of insertion sort carries a newborn to its place, and the slots after a victim move down.
            let mut here: S::u32s = load(simd, &planes[0].0, at);
            for slot in 0..planes.len() {
                let next = if slot + 1 < planes.len() { load(simd, &planes[slot + 1].0, at) } else { empty };
                let word = victim.simd_le(slot as u32).select(next, here);
                store(word.min(carried), &mut planes[slot].0, at);
                (carried, here) = (word.max(carried), next);
            }
        }
    }

    /// Overwrites the hypotheses that the injection falls on.
    #[inline(always)]
    fn inject(&self, injection: &Injection, planes: &mut [Plane], prior: &mut Plane) {
        let Injection { count, particles, first_subset, first_particle } = *injection;
        let Some(stride) = particles.checked_div(count) else { return };
        let (subsets, len) = (&self.dynamics.subsets, TILE.min(particles as usize - self.first));
        let mut i = 0;
        while i < len {
            let distance = ((self.first + i) as u32 + particles - first_particle) % particles;
            if distance.is_multiple_of(stride) && distance / stride < count {
                for (plane, &word) in planes
                    .iter_mut()
                    .zip(subsets.row_slice((first_subset + distance / stride) as usize % subsets.nrows()))
                {
                    plane.0[i] = word;
                }
                prior.floats_mut()[i] = 0.0;
            }
            i += (stride - distance % stride).min(particles - distance) as usize;
        }
    }

    /// Draws the next component of each source in a slot, and steps its gain.
    #[inline(always)]
    fn redraw(&self, slot: usize, plane: &mut Plane, [randoms, places, entries, _]: &mut Scratch) {
        let Self { simd, dynamics, .. } = *self;
        let components = self.splat(dynamics.components);
        self.randoms(self.key.child(Draw::Slots as u32 + slot as u32), randoms);
        for at in Self::vectors() {
            let word: S::u32s = load(simd, &plane.0, at);
            let row = (word >> 16) * (components + 1) + ((word >> 8) & 255);
            let place = row * components + column::<S>(load(simd, &randoms.0, at), components);
            store(word.simd_eq(EMPTY).select(self.splat(0), place), &mut places.0, at);
        }
        look_up(simd, &dynamics.transitions, places, entries);
        for at in Self::vectors() {
            let (word, random): (S::u32s, S::u32s) = (load(simd, &plane.0, at), load(simd, &randoms.0, at));
            let component = pick::<S>(random, components, load::<S, S::u32s>(simd, &entries.0, at));
            let (gain, walk) = (word & 255, random & 255);
            let up = walk.simd_lt(dynamics.gain_step) & gain.simd_lt(dynamics.highest_gain);
            let down = (walk ^ 255).simd_lt(dynamics.gain_step) & gain.simd_gt(dynamics.lowest_gain);
            let moved = (word & !0xffff) | (component << 8) | up.select(gain + 1, down.select(gain - 1, gain));
            store(word.simd_eq(EMPTY).select(word, moved), &mut plane.0, at);
        }
    }

    #[inline(always)]
    fn add_evidence(&self, plane: &Plane, prior: &mut Plane, [classes, evidence, ..]: &mut Scratch) {
        let Some(guidance) = self.guidance else { return };
        for at in Self::vectors() {
            store((load::<S, S::u32s>(self.simd, &plane.0, at) >> 16).min(self.dynamics.classes), &mut classes.0, at);
        }
        look_up(self.simd, bytemuck::cast_slice(&guidance.evidence), classes, evidence);
        for (prior, evidence) in prior.floats_mut().iter_mut().zip(evidence.floats()) {
            *prior += evidence;
        }
    }

    /// The word of `key`'s child for each hypothesis.
    #[inline(always)]
    fn randoms(&self, key: Key, out: &mut Plane) {
        let mut state = (lane_numbers(self.simd) + (self.first as u32 + 1)) * GOLDEN + key.0;
        for at in Self::vectors() {
            store(hash_lanes::<S>(state), &mut out.0, at);
            state += GOLDEN.wrapping_mul(S::u32s::LEN as u32);
        }
    }

    #[inline(always)]
    fn vectors() -> impl Iterator<Item = usize> {
        (0..TILE / S::u32s::LEN).map(|vector| vector * S::u32s::LEN)
    }

    #[inline(always)]
    fn splat(&self, value: u32) -> S::u32s {
        S::u32s::splat(self.simd, value)
    }
}

/// A uniform whole number below `len`, which is at most 1,024: the column of an alias table to look in.
#[inline(always)]
fn column<S: Simd>(random: S::u32s, len: S::u32s) -> S::u32s {
    ((random >> ALIAS_BITS) * len) >> PRECISION
}

/// The outcome of a draw from an alias table, given the entry at its [`column`].
#[inline(always)]
fn pick<S: Simd>(random: S::u32s, len: S::u32s, entry: S::u32s) -> S::u32s {
    let fraction = ((random >> ALIAS_BITS) * len) & ((1 << PRECISION) - 1);
    fraction.simd_lt(entry >> ALIAS_BITS).select(column::<S>(random, len), entry & ((1 << ALIAS_BITS) - 1))
}
