//! Turning a picture and a mask into cells, and the engine's sums of them into scores for the search.

use super::picture::{Picture, SPAN};
use crate::engine::cells::{Cell, CellEngine, Cells};
use crate::error::Result;
use crate::grid::Grid;
use crate::hmm::{MAX_ALIVE, Scores};

/// Frames that the engine scores at a time.
const BATCH: usize = 64;

/// The chance that a change between two of the source's cells is the source's own, and the mean size of any change.
const CHANGE_TRUST: f32 = 0.8;
const USUAL_CHANGE: f32 = 0.08;

/// Fragments are not pure: a cell of a rejected one keeps this share of its chance of being the source's.
const LEAK: f32 = 0.05;

/// What is known of the cells before the search.
pub struct Evidence<'a> {
    pub picture: &'a Picture,
    /// The bands that the recording has. The rest say nothing.
    pub bands: usize,
    /// Each cell's chance of being the source's or, in a fragment, of being so if the fragment is. Without it, all are.
    pub mask: Option<&'a Grid>,
    /// Whether a masked cell bounds the source's value, or says nothing of it.
    pub bounded: bool,
    /// The weight of a masked cell against one of the source's.
    pub alpha: f32,
    /// Each cell's fragment, and each fragment's slot.
    pub fragments: Option<(&'a Grid<Option<u32>>, Vec<usize>)>,
}

/// The groups of one frame: its cells outside any fragment, and each slot's cells as background and as the source's.
#[derive(Clone, Debug, Default)]
struct Groups {
    rest: usize,
    slots: Vec<(usize, [usize; 2])>,
}

impl Evidence<'_> {
    fn label(&self, frame: usize, band: usize) -> Option<u32> {
        self.fragments.as_ref().and_then(|(labels, _)| labels[frame][band])
    }

    /// A band's level, with the chance `present` of being the source's.
    fn level(&self, frame: usize, band: usize, present: f32) -> Cell {
        // Dividing by the value makes the integral a mean density, which can be compared with a density.
        let value = self.picture.values[frame][band];
        let masked = (1.0 - present) * self.alpha / value;
        let (bounded, open) = if self.bounded { (masked, 0.0) } else { (0.0, masked) };
        Cell { dimension: band as u32, value, present, bounded, open }
    }

    /// A band's change, which is the source's only if the cells at both its ends are. It is weighed against the chance
    /// of such a change in any sound.
    fn change(&self, frame: usize, band: usize) -> Option<Cell> {
        let dimension = self.picture.values.width() / 2 + band;
        let cell = Cell {
            dimension: dimension as u32,
            value: self.picture.values[frame][dimension],
            present: 1.0,
            ..Cell::default()
        };
        let Some(mask) = self.mask else { return Some(cell) };
        let ends = [frame.saturating_sub(SPAN), (frame + SPAN).min(mask.len() - 1)];
        let present = CHANGE_TRUST * mask[ends[0]][band].min(mask[ends[1]][band]);
        let usual = (-cell.value.abs() / USUAL_CHANGE).max(-10.0).exp() / (2.0 * USUAL_CHANGE);
        (present > 0.1).then_some(Cell { present: present / usual, open: 1.0 - present, ..cell })
    }

    fn add_frame(&self, frame: usize, cells: &mut Cells) -> Groups {
        let chance = |band: usize| self.mask.map_or(1.0, |mask| mask[frame][band]);
        let bands = |label: Option<u32>| (0..self.bands).filter(move |&band| self.label(frame, band) == label);
        let own = |label: Option<u32>| {
            bands(label)
                .map(move |band| self.level(frame, band, chance(band)))
                .chain(bands(label).filter_map(move |band| self.change(frame, band)))
        };
        let mut groups = Groups { rest: cells.add_group(own(None)), slots: Vec::new() };
        if let Some((labels, slots)) = &self.fragments {
            let mut alive: Vec<u32> = labels[frame].iter().flatten().copied().collect();
            alive.sort_unstable();
            alive.dedup();
            for fragment in alive {
                let background = bands(Some(fragment)).map(|band| self.level(frame, band, LEAK * chance(band)));
                groups.slots.push((
                    slots[fragment as usize],
                    [cells.add_group(background), cells.add_group(own(Some(fragment)))],
                ));
            }
        }
        groups
    }
}

/// One model's Gaussians on the engine.
#[derive(Debug)]
pub struct Voice {
    pub engine: CellEngine,
    /// For each state, the logarithms of its components' weights.
    pub log_weights: Grid,
}

/// Scores states as the search asks for them. A labelling's score is a sum of groups that were each scored once.
pub struct Scorer<'a> {
    evidence: &'a Evidence<'a>,
    voices: &'a [Voice],
    /// The groups of the present batch of frames, and their sums under each source's Gaussians.
    groups: Vec<Groups>,
    sums: Vec<Grid>,
    frame: usize,
    /// For each source, state and set of slots: one more than the frame that it was last scored in, and its score.
    known: Vec<Vec<(u32, f32)>>,
    slots: usize,
}

impl<'a> Scorer<'a> {
    pub fn new(evidence: &'a Evidence<'a>, voices: &'a [Voice]) -> Self {
        let slots = evidence
            .fragments
            .iter()
            .flat_map(|(_, slots)| slots)
            .map(|slot| slot + 1)
            .max()
            .unwrap_or(0)
            .min(MAX_ALIVE);
        let known = voices.iter().map(|voice| vec![(0, 0.0); voice.log_weights.len() << slots]).collect();
        Self { evidence, voices, groups: Vec::new(), sums: Vec::new(), frame: 0, known, slots }
    }

    /// The best component stands for the mixture, as the best path does for the word.
    fn compute(&self, source: usize, state: usize, owned: u16) -> f32 {
        let (groups, weights) = (&self.groups[self.frame % BATCH], &self.voices[source].log_weights[state]);
        let mut best = f32::MIN;
        for (first, weights) in (state * weights.len()..).step_by(8).zip(weights.chunks(8)) {
            let mut sums = [f32::MIN; 8];
            sums[..weights.len()].copy_from_slice(weights);
            for group in
                groups.slots.iter().map(|(slot, groups)| groups[usize::from(owned >> slot & 1)]).chain([groups.rest])
            {
                sums.iter_mut()
                    .zip(&self.sums[source][group][first..][..weights.len()])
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
            let frames = frame..self.evidence.picture.values.len().min(frame + BATCH);
            self.groups = frames.map(|frame| self.evidence.add_frame(frame, &mut cells)).collect();
            self.sums = self.voices.iter().map(|voice| voice.engine.score(&cells)).collect::<Result<_>>()?;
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
