//! Turning observations and a mask into cells, and the engine's sums of them into scores for the search.

use std::ops::Range;

use super::observations::Observations;
use crate::engine::cells::{Cell, CellEngine, Cells};
use crate::error::Result;
use crate::hmm::{MAX_ALIVE, Scores};
use crate::matrix::{Matrix, Rows};
use crate::model::{CellWeights, Vocabulary};

/// Frames that the engine scores at a time.
const BATCH: usize = 64;

/// What is known of the cells before the search.
pub struct Evidence<'a> {
    pub observations: &'a Observations,
    pub vocabulary: &'a Vocabulary,
    /// The bands that the recording has. The rest say nothing.
    pub bands: usize,
    /// Each cell's chance of being the source's or, in a fragment, of being so if the fragment is. Without it, all are.
    pub mask: Option<&'a Matrix>,
    /// Whether a masked cell bounds the source's value, or says nothing of it.
    pub bounded: bool,
    /// The weight of a masked cell against one of the source's.
    pub alpha: f32,
    /// Each cell's fragment, and each fragment's slot.
    pub fragments: Option<(&'a Matrix<Option<u32>>, Vec<usize>)>,
}

/// The groups of one frame: its cells outside any fragment, and each slot's cells as background and as the source's.
#[derive(Clone, Debug, Default)]
struct Groups {
    rest: usize,
    slots: Vec<(usize, [usize; 2])>,
}

impl Evidence<'_> {
    fn label(&self, frame: usize, band: usize) -> Option<u32> {
        self.fragments.as_ref().and_then(|(labels, _)| labels[[frame, band]])
    }

    /// A band's level, with the chance `present` of being the source's.
    fn level(&self, frame: usize, band: usize, present: f32) -> Cell {
        // Dividing by the value makes the integral a mean density, which can be compared with a density.
        let value = self.observations.values[[frame, band]];
        let masked = (1.0 - present) * self.alpha / value;
        let (bounded, open) = if self.bounded { (masked, 0.0) } else { (0.0, masked) };
        Cell { dimension: band as u32, value, present, bounded, open }
    }

    /// A band's change, which is the source's only if the cells at both its ends are. It is weighed against the chance
    /// of such a change in any sound.
    fn change(&self, frame: usize, band: usize) -> Option<Cell> {
        let dimension = self.observations.values.ncols() / 2 + band;
        let cell = Cell {
            dimension: dimension as u32,
            value: self.observations.values[[frame, dimension]],
            present: 1.0,
            ..Cell::default()
        };
        let Some(mask) = self.mask else { return Some(cell) };
        let (span, CellWeights { change_trust, usual_change, .. }) =
            (self.vocabulary.compression.span, self.vocabulary.cells);
        let ends = [frame.saturating_sub(span), (frame + span).min(mask.nrows() - 1)];
        let present = change_trust * mask[[ends[0], band]].min(mask[[ends[1], band]]);
        let usual = (-cell.value.abs() / usual_change).max(-10.0).exp() / (2.0 * usual_change);
        (present > 0.1).then_some(Cell { present: present / usual, open: 1.0 - present, ..cell })
    }

    fn chance(&self, frame: usize, band: usize) -> f32 {
        self.mask.map_or(1.0, |mask| mask[[frame, band]])
    }

    /// The levels and changes of some bands, as the source's.
    fn cells(&self, frame: usize, bands: impl Iterator<Item = usize> + Clone) -> impl Iterator<Item = Cell> {
        let levels = bands.clone().map(move |band| self.level(frame, band, self.chance(frame, band)));
        levels.chain(bands.filter_map(move |band| self.change(frame, band)))
    }

    fn add_frame(&self, frame: usize, cells: &mut Cells) -> Groups {
        let leak = self.vocabulary.cells.leak;
        let bands = |label: Option<u32>| (0..self.bands).filter(move |&band| self.label(frame, band) == label);
        let own = |label: Option<u32>| self.cells(frame, bands(label));
        let mut groups = Groups { rest: cells.add_group(own(None)), slots: Vec::new() };
        if let Some((labels, slots)) = &self.fragments {
            let mut alive: Vec<u32> = labels.row_slice(frame).iter().flatten().copied().collect();
            alive.sort_unstable();
            alive.dedup();
            for fragment in alive {
                let background =
                    bands(Some(fragment)).map(|band| self.level(frame, band, leak * self.chance(frame, band)));
                groups.slots.push((
                    slots[fragment as usize],
                    [cells.add_group(background), cells.add_group(own(Some(fragment)))],
                ));
            }
        }
        groups
    }

    /// Every state's score in some frames, with a row for each frame. It takes no notice of fragments.
    pub fn score_all(&self, model: &AcousticModel, frames: Range<usize>) -> Result<Matrix> {
        let mut cells = Cells::default();
        frames.for_each(|frame| _ = cells.add_group(self.cells(frame, 0..self.bands)));
        let (sums, (states, components)) = (model.engine.score(&cells)?, model.log_weights.dim());
        Ok(Matrix::from_shape_fn((sums.nrows(), states), |(frame, state)| {
            let sums = sums.row_slice(frame)[state * components..].iter().zip(model.log_weights.row_slice(state));
            sums.fold(f32::MIN, |best, (sum, weight)| best.max(sum + weight))
        }))
    }
}

/// One model's Gaussians on the engine.
#[derive(Debug)]
pub struct AcousticModel {
    pub engine: CellEngine,
    /// For each state, the logarithms of its components' weights.
    pub log_weights: Matrix,
}

/// Scores states as the search asks for them. A labelling's score is a sum of groups that were each scored once.
pub struct Scorer<'a> {
    evidence: &'a Evidence<'a>,
    acoustic_models: &'a [AcousticModel],
    /// The groups of the present batch of frames, and their sums under each source's Gaussians.
    groups: Vec<Groups>,
    sums: Vec<Matrix>,
    frame: usize,
    /// For each source, state and set of slots: one more than the frame that it was last scored in, and its score.
    known: Vec<Vec<(u32, f32)>>,
    slots: usize,
}

impl<'a> Scorer<'a> {
    pub fn new(evidence: &'a Evidence<'a>, acoustic_models: &'a [AcousticModel]) -> Self {
        let highest = evidence.fragments.iter().flat_map(|(_, slots)| slots).max();
        let slots = highest.map_or(0, |slot| slot + 1).min(MAX_ALIVE);
        let known = acoustic_models.iter().map(|model| vec![(0, 0.0); model.log_weights.nrows() << slots]).collect();
        Self { evidence, acoustic_models, groups: Vec::new(), sums: Vec::new(), frame: 0, known, slots }
    }

    /// The best component stands for the mixture, as the best path does for the word.
    fn compute(&self, source: usize, state: usize, owned: u16) -> f32 {
        let (groups, weights) =
            (&self.groups[self.frame % BATCH], self.acoustic_models[source].log_weights.row_slice(state));
        let mut best = f32::MIN;
        for (first, weights) in (state * weights.len()..).step_by(8).zip(weights.chunks(8)) {
            let mut sums = [f32::MIN; 8];
            sums[..weights.len()].copy_from_slice(weights);
            for group in
                groups.slots.iter().map(|(slot, groups)| groups[usize::from(owned >> slot & 1)]).chain([groups.rest])
            {
                sums.iter_mut()
                    .zip(&self.sums[source].row_slice(group)[first..][..weights.len()])
                    .for_each(|(sum, part)| *sum += part);
            }
            best = sums.into_iter().fold(best, f32::max);
        }
        best
    }
}

impl Scores for Scorer<'_> {
    fn advance(&mut self, frame: usize) -> Result<()> {
        self.frame = frame;
        if frame.is_multiple_of(BATCH) {
            let mut cells = Cells::default();
            let frames = frame..self.evidence.observations.values.nrows().min(frame + BATCH);
            self.groups = frames.map(|frame| self.evidence.add_frame(frame, &mut cells)).collect();
            self.sums = self.acoustic_models.iter().map(|model| model.engine.score(&cells)).collect::<Result<_>>()?;
        }
        Ok(())
    }

    #[inline]
    fn score(&mut self, source: usize, state: usize, owned: u16) -> f32 {
        let (at, now) = (state << self.slots | usize::from(owned), self.frame as u32 + 1);
        if self.known[source][at].0 != now {
            self.known[source][at] = (now, self.compute(source, state, owned));
        }
        self.known[source][at].1
    }
}
