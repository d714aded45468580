//! One stream's share of a batch.

use bytemuck::Zeroable;

use super::hypotheses::{GAINS, Hypotheses, MAX_SOURCES, Plane, Source, TILE};
use super::likelihood::{Frame, Likelihood};
use crate::error::{Result, within};

/// Hypotheses and an observed frame going in, and their log-likelihoods coming out.
#[derive(Clone, Debug)]
pub struct Query {
    /// The frame to explain.
    pub frame: Frame,
    pub(crate) hypotheses: Hypotheses,
    pub(crate) scores: Vec<Plane>,
    classes: usize,
    components: usize,
}

impl Query {
    /// `len` empty hypotheses, and a frame with nothing observed and no floor.
    pub fn new(likelihood: &Likelihood, len: usize) -> Self {
        Self {
            frame: Frame::new(likelihood),
            hypotheses: Hypotheses::new(len, likelihood.slots),
            scores: vec![Plane::zeroed(); len.div_ceil(TILE)],
            classes: likelihood.classes,
            components: likelihood.components,
        }
    }

    /// Replaces one hypothesis. Indices that the likelihood does not have are refused.
    pub fn set(&mut self, index: usize, sources: &[Source]) -> Result<()> {
        within("the hypothesis's number", index + 1, 1, self.hypotheses.len())?;
        within("the number of sources", sources.len(), 0, self.hypotheses.slots())?;
        let mut words = [0; MAX_SOURCES];
        for (word, source) in words.iter_mut().zip(sources) {
            within("a class index", usize::from(source.class), 0, self.classes - 1)?;
            within("a component index", usize::from(source.component), 0, self.components - 1)?;
            within("a gain", source.gain, *GAINS.start(), *GAINS.end())?;
            *word = source.pack();
        }
        words[..sources.len()].sort_unstable();
        self.hypotheses.set(index, &words[..sources.len()]);
        Ok(())
    }

    /// Each hypothesis's log-likelihood, less the constant that they all share, as last scored.
    pub fn scores(&self) -> &[f32] {
        &bytemuck::cast_slice(&self.scores)[..self.hypotheses.len()]
    }

    /// Whether this query was made for a likelihood of the same sizes.
    pub(crate) fn fits(&self, likelihood: &Likelihood) -> bool {
        (self.classes, self.components, self.hypotheses.slots(), self.frame.chunks.len())
            == (likelihood.classes, likelihood.components, likelihood.slots, likelihood.chunks())
    }
}

impl AsMut<Query> for Query {
    fn as_mut(&mut self) -> &mut Query {
        self
    }
}
