//! The particles of one stream, held on the host, and the phases of their step.

use bytemuck::Zeroable;
use fearless_simd::dispatch;
use rayon::prelude::*;

use super::dynamics::{Dynamics, GuidedProposal};
use super::propose::Proposal;
use super::random::{Draw, Key};
use super::resample::{self, Offspring};
use crate::engine::Query;
use crate::engine::hypotheses::{Hypotheses, Plane, TILE};
use crate::engine::likelihood::Likelihood;
use crate::engine::simd::{GRAIN, GRAIN_TILES, SimdLevel, for_chunks};

/// A stream's particles. A step is [`propose`](Self::propose), scoring as a [`Query`], and
/// [`resample`](Self::resample). None of them allocates.
#[derive(Clone, Debug)]
pub struct ParticleSet {
    /// The present hypotheses, and the frame that they are to explain.
    pub query: Query,
    children: Hypotheses,
    /// Log-priors after proposing, and running sums of weights while resampling.
    pub weights: Vec<Plane>,
    pub shares: Vec<Offspring>,
    guidance: GuidedProposal,
    simd: SimdLevel,
    stream: Key,
    frame: u32,
}

impl ParticleSet {
    pub fn new(likelihood: &Likelihood, particles: usize, simd: SimdLevel, stream: Key) -> Self {
        let query = Query::new(likelihood, particles);
        let tiles = particles.div_ceil(TILE);
        Self {
            children: query.hypotheses.clone(),
            query,
            weights: vec![Plane::zeroed(); tiles],
            shares: vec![Offspring::default(); tiles],
            guidance: GuidedProposal::new(likelihood.classes),
            simd,
            stream,
            frame: 0,
        }
    }

    /// Moves every hypothesis on by a frame. In the first frame they are the subsets of the classes, repeated.
    ///
    /// `evidence` is added to the log-weight of a hypothesis for each class that it holds.
    pub fn propose(&mut self, dynamics: &Dynamics, evidence: Option<&[f32]>, parallel: bool) {
        let guidance = evidence.map(|evidence| {
            self.guidance.set(evidence);
            &self.guidance
        });
        let key = self.stream.child(self.frame);
        let hypotheses = &mut self.query.hypotheses;
        let (particles, slots, level) = (hypotheses.len(), hypotheses.slots(), self.simd.level);
        let injection = dynamics.injection(particles, self.frame, key);
        for_chunks!(parallel, (hypotheses.planes, GRAIN_TILES * slots), (self.weights, GRAIN_TILES) => |(grain, (planes, priors))| {
            let mut scratch = Zeroable::zeroed();
            for (tile, (planes, prior)) in planes.chunks_exact_mut(slots).zip(priors).enumerate() {
                let first = grain * GRAIN + tile * TILE;
                dispatch!(level, simd => Proposal { simd, dynamics, guidance, key, first }.apply(&injection, planes, prior, &mut scratch));
            }
        });
    }

    /// Replaces the scored hypotheses by a draw from them in proportion to their weights.
    pub fn resample(&mut self, dynamics: &Dynamics, parallel: bool) {
        let Query { hypotheses, scores, .. } = &mut self.query;
        let (particles, slots, level) = (hypotheses.len(), hypotheses.slots(), self.simd.level);
        for_chunks!(parallel, (self.weights, GRAIN_TILES), (self.shares, GRAIN_TILES) => |(grain, (planes, shares))| {
            for (tile, (plane, share)) in (grain * GRAIN_TILES..).zip(planes.iter_mut().zip(shares)) {
                let len = TILE.min(particles - tile * TILE);
                *share = dispatch!(level, simd => resample::weigh(simd, dynamics.temper, &scores[tile], len, plane));
            }
        });
        let offset = f64::from(self.stream.child(self.frame).draw(Draw::Comb).0) / 2f64.powi(32);
        resample::offspring_counts(&mut self.shares, particles, offset);
        let (shares, sums, parents) = (&self.shares, &self.weights, &hypotheses.planes);
        for_chunks!(parallel, (self.children.planes, GRAIN_TILES * slots) => |(grain, children)| {
            let first = (grain * GRAIN) as u32;
            dispatch!(level, simd => resample::ancestors(simd, shares, sums, parents, first, children));
        });
        std::mem::swap(hypotheses, &mut self.children);
        self.frame = self.frame.wrapping_add(1);
    }
}

impl AsMut<Query> for ParticleSet {
    fn as_mut(&mut self) -> &mut Query {
        &mut self.query
    }
}
