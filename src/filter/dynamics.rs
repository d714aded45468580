//! How hypotheses move from frame to frame, as tables that every backend can follow.

use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;

use super::alias;
use super::random::{Draw, Key};
use crate::engine::hypotheses::{EMPTY, GAIN_BIAS, GAINS, Source};
use crate::engine::likelihood::Likelihood;
use crate::error::{Result, within};
use crate::matrix::{Matrix, Rows};
use crate::model::{Mixture, Moves, sigmoid};

/// All non-empty subsets of 16 classes. Where there are more, a random sample of this size stands for them.
const MAX_SUBSETS: usize = 65_535;

/// Up to this many subsets are always injected whole, however few the particles.
const ALWAYS_INJECTED: usize = 31;

/// The moves of a filter, compiled for one likelihood.
#[derive(Clone, Debug)]
pub struct Dynamics {
    pub classes: u32,
    pub components: u32,
    /// Chances, out of 2^24.
    pub birth: u32,
    pub death: u32,
    /// The chance of a step in each direction, out of 256.
    pub gain_step: u32,
    /// Packed gains.
    pub lowest_gain: u32,
    pub highest_gain: u32,
    pub temper: f32,
    pub inject: bool,
    /// An alias table of the next component, for each class and present component. One more for each class, at
    /// the component index `components`, serves newborn sources.
    pub transitions: Vec<u32>,
    /// Packed hypotheses of newborn sources, in random order.
    pub subsets: Matrix<u32>,
}

impl Dynamics {
    /// Compiles `moves` for the mixtures that `likelihood` was made from.
    pub fn new(likelihood: &Likelihood, mixtures: &[Mixture], moves: &Moves) -> Result<Self> {
        moves.check()?;
        within("the lowest gain", moves.lowest_gain, *GAINS.start(), *GAINS.end())?;
        within("the highest gain", moves.highest_gain, moves.lowest_gain, *GAINS.end())?;
        let components = likelihood.components;
        let mut transitions = vec![0; mixtures.len() * (components + 1) * components];
        for (row, table) in transitions.chunks_mut(components).enumerate() {
            let (mixture, from) = (&mixtures[row / (components + 1)], row % (components + 1));
            let mut weights =
                if from < mixture.components() { mixture.transitions.row_slice(from) } else { &mixture.weights }
                    .to_vec();
            weights.resize(components, 0.0);
            alias::build(&mut weights, table);
        }
        let chance = |probability: f32| (probability * (1 << 24) as f32).round() as u32;
        let gain = 0.clamp(moves.lowest_gain, moves.highest_gain);
        let newborn = |class: usize| Source { class: class as u16, component: components as u8, gain }.pack();
        Ok(Self {
            classes: mixtures.len() as u32,
            components: components as u32,
            birth: chance(moves.birth),
            death: chance(moves.death),
            gain_step: (moves.gain_step * 256.0).round() as u32,
            lowest_gain: (i32::from(moves.lowest_gain) + GAIN_BIAS) as u32,
            highest_gain: (i32::from(moves.highest_gain) + GAIN_BIAS) as u32,
            temper: moves.temper,
            inject: moves.inject,
            transitions,
            subsets: subsets(mixtures.len(), likelihood.slots, newborn),
        })
    }

    /// How many subsets are injected in each frame after the first.
    pub fn injected(&self, particles: usize) -> usize {
        match self.subsets.nrows() {
            _ if !self.inject => 0,
            subsets @ ..=ALWAYS_INJECTED => subsets.min(particles),
            subsets => subsets.min(particles / 2),
        }
    }

    pub fn injection(&self, particles: usize, frame: u32, key: Key) -> Injection {
        let count = if frame == 0 { particles } else { self.injected(particles) } as u32;
        let (key, particles) = (key.draw(Draw::Injection), particles as u32);
        Injection {
            count,
            particles,
            first_subset: key.child(0).0 % self.subsets.nrows() as u32,
            first_particle: key.child(1).0 % particles.max(1),
        }
    }
}

/// `count` consecutive subsets, put at evenly spaced particles. Both start at random and wrap round, so every
/// particle is equally likely to be replaced.
pub struct Injection {
    pub count: u32,
    pub particles: u32,
    pub first_subset: u32,
    pub first_particle: u32,
}

/// The non-empty sets of at most `slots` classes, one to a row.
fn subsets(classes: usize, slots: usize, newborn: impl Fn(usize) -> u32) -> Matrix<u32> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let of_size: Vec<f64> = (1..=slots.min(classes))
        .scan(1.0, |ways, size| {
            *ways *= (classes + 1 - size) as f64 / size as f64;
            Some(ways.round())
        })
        .collect();
    let total: f64 = of_size.iter().sum();
    let mut sets: Vec<Vec<usize>> = Vec::new();
    if total <= MAX_SUBSETS as f64 {
        for class in 0..classes {
            let grown = sets.iter().filter(|set| set.len() < slots).map(|set| [set, &[class][..]].concat());
            let grown: Vec<_> = grown.chain([vec![class]]).collect();
            sets.extend(grown);
        }
    } else {
        for (size, ways) in of_size.iter().enumerate() {
            for _ in 0..(ways / total * MAX_SUBSETS as f64).round() as usize {
                let mut set = rand::seq::index::sample(&mut rng, classes, size + 1).into_vec();
                set.sort_unstable();
                sets.push(set);
            }
        }
    }
    sets.shuffle(&mut rng);
    Matrix::from_shape_fn((sets.len(), slots), |(set, slot)| sets[set].get(slot).map_or(EMPTY, |&class| newborn(class)))
}

/// The proposal for one frame that has outside evidence, which weighs hypotheses, and steers births towards likely classes.
#[derive(Clone, Debug)]
pub struct GuidedProposal {
    /// Added to a hypothesis's log-weight for each class it holds. A last entry of 0 serves empty slots.
    pub evidence: Vec<f32>,
    /// An alias table of the class to be born.
    pub births: Vec<u32>,
    /// The importance correction for each class's birth: the log of its uniform chance over its chance here.
    pub correction: Vec<f32>,
    scratch: Vec<f32>,
}

impl GuidedProposal {
    pub fn new(classes: usize) -> Self {
        let zeros = vec![0.0; classes];
        Self { evidence: vec![0.0; classes + 1], births: vec![0; classes], correction: zeros.clone(), scratch: zeros }
    }

    /// Half of the births stay uniform, which bounds every importance weight by 2.
    pub fn set(&mut self, evidence: &[f32]) {
        let classes = evidence.len();
        self.evidence[..classes].copy_from_slice(evidence);
        for (chance, &evidence) in self.scratch.iter_mut().zip(evidence) {
            *chance = sigmoid((8.0 * evidence).max(-30.0));
        }
        let scale = 0.5 * classes as f32 / self.scratch.iter().sum::<f32>();
        for (chance, correction) in self.scratch.iter_mut().zip(&mut self.correction) {
            *chance = 0.5 + *chance * scale;
            *correction = -chance.ln();
        }
        alias::build(&mut self.scratch, &mut self.births);
    }
}
