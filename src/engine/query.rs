//! One stream's share of a batch.

use std::sync::Arc;

use bytemuck::Zeroable;
use fearless_simd::{Level, dispatch};
use ndarray::{ArrayView2, s};

use super::hypotheses::{EMPTY, GAINS, Hypotheses, MAX_SOURCES, Plane, Source, TILE};
use super::likelihood::{Frame, Likelihood};
use crate::error::{Error, Result, all_within, within};

/// Hypotheses and an observed frame going in, and their log-likelihoods coming out.
#[derive(Clone, Debug)]
pub struct Query {
    /// The frame to explain.
    pub frame: Frame,
    pub(crate) hypotheses: Hypotheses,
    pub(crate) scores: Vec<Plane>,
    classes: usize,
    components: usize,
    sources: Arc<[u32]>,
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
            sources: likelihood.sources.clone(),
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

    /// Replaces every hypothesis, from an index matrix with a row for each. An index counts the Gaussians class after
    /// class, and -1 is no source. `gains` has the same shape.
    pub fn set_all<T: Copy + Into<i64>>(
        &mut self,
        indices: ArrayView2<T>,
        gains: Option<ArrayView2<i32>>,
    ) -> Result<()> {
        let ((len, columns), slots, sources) = (indices.dim(), self.hypotheses.slots(), &self.sources[..]);
        let level = Level::new();
        within("the number of sources", columns, 0, slots)?;
        if len != self.hypotheses.len() || gains.is_some_and(|gains| gains.dim() != indices.dim()) {
            return Err(Error::Invalid(
                "indices and gains need a row for each hypothesis, and the same columns".into(),
            ));
        }
        for (tile, planes) in self.hypotheses.planes.chunks_mut(slots).enumerate() {
            let rows = tile * TILE..len.min((tile + 1) * TILE);
            let own = indices.slice(s![rows.clone(), ..]);
            let own = own.as_standard_layout();
            let cells = own.as_slice().expect("it is row-major");
            planes[columns..].fill(Plane([EMPTY; TILE]));
            for column in 0..columns {
                let words = &mut planes[column].0[..rows.len()];
                for (word, row) in words.iter_mut().zip(cells.chunks_exact(columns)) {
                    let index: i64 = row[column].into();
                    let Some(source) = usize::try_from(index.wrapping_add(1)).ok().and_then(|at| sources.get(at))
                    else {
                        return Err(Error::Invalid(format!(
                            "an index must be from -1 to {}, not {index}",
                            sources.len() - 2
                        )));
                    };
                    *word = *source;
                }
                if let Some(gains) = gains.as_ref().map(|gains| gains.slice(s![rows.clone(), column])) {
                    all_within("a gain", gains.iter().copied(), (*GAINS.start()).into(), (*GAINS.end()).into())?;
                    let sounding = words.iter_mut().zip(gains).filter(|(word, _)| **word != EMPTY);
                    sounding.for_each(|(word, gain)| *word = word.wrapping_add_signed(*gain));
                }
                // An insertion sort, of all of the tile's hypotheses at once, puts the empty slots last.
                for slot in (0..column).rev() {
                    let [low, high] = planes.get_disjoint_mut([slot, slot + 1]).expect("they differ");
                    dispatch!(level, _ => order(low, high));
                }
            }
        }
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

/// Puts the lower of each pair of words in the first plane.
#[inline(always)]
fn order(low: &mut Plane, high: &mut Plane) {
    low.0.iter_mut().zip(&mut high.0).for_each(|(low, high)| (*low, *high) = ((*low).min(*high), (*low).max(*high)));
}

impl AsMut<Query> for Query {
    fn as_mut(&mut self) -> &mut Query {
        self
    }
}
