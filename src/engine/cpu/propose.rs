//! Births, deaths, component redraws and gain steps, for a tile at a time.
//!
//! Every loop runs across the hypotheses of a tile and has no branch, so the compiler vectorises it at the level
//! that the caller dispatched to. Table look-ups have loops of their own, since they stay scalar.

use crate::engine::alias;
use crate::engine::dynamics::{Advice, Dynamics, Injection};
use crate::engine::hypotheses::{EMPTY, Plane, TILE};
use crate::engine::random::{Draw, Key};

type Words = [u32; TILE];

/// Gives some hypotheses one source more, and some one fewer. `first` is the index of the tile's first hypothesis.
///
/// Sets `prior` to the importance correction of births that `advice` steered.
#[inline(always)]
pub fn birth_and_death(
    dynamics: &Dynamics,
    advice: Option<&Advice>,
    key: Key,
    first: u32,
    planes: &mut [Plane],
    prior: &mut [f32; TILE],
) {
    let event = randoms(key.draw(Draw::Event), first);
    let choice = randoms(key.draw(Draw::Choice), first);
    let mut count = [0; TILE];
    for plane in planes.iter() {
        for i in 0..TILE {
            count[i] += u32::from(plane.0[i] != EMPTY);
        }
    }
    let class = match advice {
        None => absent_class(dynamics.classes, planes, &count, &choice),
        Some(advice) => advised_class(dynamics, advice, planes, &event, &choice, prior),
    };
    let (slots, gains) = (planes.len() as u32, dynamics.highest_gain - dynamics.lowest_gain + 1);
    let (mut newborn, mut victim) = ([0; TILE], [0; TILE]);
    for i in 0..TILE {
        let chance = event[i] >> 8;
        let born = (chance < dynamics.birth) & (count[i] < slots) & (class[i] < dynamics.classes);
        let gain = dynamics.lowest_gain.wrapping_add((event[i] & 255).wrapping_mul(gains) >> 8);
        newborn[i] = if born { class[i] << 16 | dynamics.components << 8 | gain } else { EMPTY };
        let dies = chance.wrapping_sub(dynamics.birth) < dynamics.death;
        victim[i] = if dies { below(choice[i], count[i]) } else { slots };
    }
    // One pass of insertion sort carries the newborn to its place, and slots after the victim move down.
    for slot in 0..planes.len() {
        let (plane, later) = planes[slot..].split_at_mut(1);
        let next = later.first().map_or(&[EMPTY; TILE], |plane| &plane.0);
        for i in 0..TILE {
            let (here, next) = (plane[0].0[i], next[i]);
            let word = if slot as u32 >= victim[i] { next } else { here };
            plane[0].0[i] = word.min(newborn[i]);
            newborn[i] = word.max(newborn[i]);
        }
    }
}

/// A uniform choice among the classes that each hypothesis lacks, or `classes` or more if it lacks none.
#[inline(always)]
fn absent_class(classes: u32, planes: &[Plane], count: &Words, choice: &Words) -> Words {
    let mut class = [0; TILE];
    for i in 0..TILE {
        class[i] = below(choice[i], classes.wrapping_sub(count[i]));
    }
    for plane in planes {
        for i in 0..TILE {
            class[i] = class[i].wrapping_add(u32::from(plane.0[i] >> 16 <= class[i]));
        }
    }
    class
}

/// A class drawn from the advice, or `EMPTY` if the hypothesis already has it.
#[inline(always)]
fn advised_class(
    dynamics: &Dynamics,
    advice: &Advice,
    planes: &[Plane],
    event: &Words,
    choice: &Words,
    prior: &mut [f32; TILE],
) -> Words {
    let mut class = [EMPTY; TILE];
    for start in (0..TILE).step_by(64) {
        let mut births = 0u64;
        for bit in 0..64 {
            births |= u64::from(event[start + bit] >> 8 < dynamics.birth) << bit;
        }
        while births != 0 {
            let i = start + births.trailing_zeros() as usize;
            births &= births - 1;
            let column = alias::column(choice[i], dynamics.classes);
            class[i] = alias::pick(column, advice.births[column.0 as usize]);
            prior[i] = advice.correction[class[i] as usize];
        }
    }
    for plane in planes {
        for i in 0..TILE {
            class[i] = if plane.0[i] >> 16 == class[i] { EMPTY } else { class[i] };
        }
    }
    class
}

/// Overwrites those hypotheses of a tile that the injection falls on.
#[inline(always)]
pub fn inject(dynamics: &Dynamics, injection: &Injection, first: usize, planes: &mut [Plane], prior: &mut [f32; TILE]) {
    let [count, particles, phase] = [injection.count, injection.particles, injection.phase].map(|size| size as u64);
    let reaching = |particle: usize| (particle as u64 * count).saturating_sub(phase).div_ceil(particles).min(count);
    for j in reaching(first)..reaching(first + TILE) {
        let i = ((j * particles + phase) / count) as usize - first;
        let subset = &dynamics.subsets[(injection.first_subset + j as usize) % dynamics.subsets.len()];
        for (plane, &word) in planes.iter_mut().zip(subset) {
            plane.0[i] = word;
        }
        prior[i] = 0.0;
    }
}

/// Draws every source's next component, steps its gain, and adds the advice's evidence for its class to `prior`.
#[inline(always)]
pub fn redraw(
    dynamics: &Dynamics,
    advice: Option<&Advice>,
    key: Key,
    first: u32,
    planes: &mut [Plane],
    prior: &mut [f32; TILE],
) {
    let components = dynamics.components;
    for (slot, Plane(words)) in planes.iter_mut().enumerate() {
        if words.iter().fold(EMPTY, |all, &word| all & word) == EMPTY {
            break;
        }
        let random = randoms(key.child(Draw::Slots as u32 + slot as u32), first);
        let mut entry = [0; TILE];
        for i in 0..TILE {
            let row = (words[i] >> 16).wrapping_mul(components + 1).wrapping_add(words[i] >> 8 & 255);
            let at = row.wrapping_mul(components).wrapping_add(alias::column(random[i], components).0);
            entry[i] = if words[i] == EMPTY { 0 } else { at };
        }
        for entry in &mut entry {
            *entry = dynamics.transitions[*entry as usize];
        }
        for i in 0..TILE {
            let component = alias::pick(alias::column(random[i], components), entry[i]);
            let (gain, walk) = (words[i] & 255, random[i] & 255);
            let up = (walk < dynamics.gain_step) & (gain < dynamics.highest_gain);
            let down = (walk ^ 255 < dynamics.gain_step) & (gain > dynamics.lowest_gain);
            let gain = gain.wrapping_add(u32::from(up)).wrapping_sub(u32::from(down));
            words[i] = if words[i] == EMPTY { EMPTY } else { words[i] & !0xffff | component << 8 | gain };
        }
        if let Some(advice) = advice {
            let last = advice.evidence.len() - 1;
            for i in 0..TILE {
                prior[i] += advice.evidence[last.min(words[i] as usize >> 16)];
            }
        }
    }
}

#[inline(always)]
fn randoms(key: Key, first: u32) -> Words {
    let mut words = [0; TILE];
    for (i, word) in words.iter_mut().enumerate() {
        *word = key.child(first.wrapping_add(i as u32)).0;
    }
    words
}

/// A uniform whole number below `bound`, which is at most 1,024.
#[inline(always)]
fn below(random: u32, bound: u32) -> u32 {
    alias::column(random, bound).0
}
