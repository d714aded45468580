//! Spending particles where the guide is in doubt, and none where it hears nothing.

use std::ops::Range;

use ndarray::s;

use crate::filter::{Key, Posterior, Stream};
use crate::matrix::{Matrix, Rows};
use crate::model::{Effort, sigmoid};

/// The effort is the same for so many frames. A stretch has at most so many blocks, so that many run side by side.
const BLOCK: usize = 32;
const MAX_BLOCKS: usize = 15;

/// A stretch's filter starts this many frames before it, and its backward pass this many after.
const MARGINS: [usize; 2] = [12, 8];

/// Frames that get a filter of their own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stretch {
    /// Whether it gets all of the particles, or only a share.
    pub in_doubt: bool,
    pub frames: Range<usize>,
}

/// The stretches of a `core` in which one of the first so many `classes` may sound.
pub fn stretches(effort: &Effort, log_odds: &Matrix, classes: usize, core: Range<usize>) -> Vec<Stretch> {
    let block = |start: usize| {
        let frames = start..core.end.min(start + BLOCK);
        let heard = log_odds.slice(s![frames.clone(), ..classes]).into_iter().filter(|odds| **odds > effort.quiet);
        let doubt = heard.map(|odds| 4.0 * sigmoid(*odds) * sigmoid(-odds)).reduce(|sum, doubt| sum + doubt)?;
        Some(Stretch { in_doubt: doubt > effort.doubt * frames.len() as f32, frames })
    };
    let blocks: Vec<Stretch> = core.clone().step_by(BLOCK).filter_map(block).collect();
    let runs = blocks.chunk_by(|a, b| a.in_doubt == b.in_doubt && a.frames.end == b.frames.start);
    let joined = |run: &[Stretch]| Stretch { frames: run[0].frames.start..run[run.len() - 1].frames.end, ..run[0] };
    runs.flat_map(|run| run.chunks(MAX_BLOCKS)).map(joined).collect()
}

impl Stretch {
    fn first(&self) -> usize {
        self.frames.start.saturating_sub(MARGINS[0])
    }

    /// The frames that its filter runs on, of a piece's so many.
    pub fn rows(&self, frames: usize) -> Range<usize> {
        self.first()..frames.min(self.frames.end + MARGINS[1])
    }

    pub fn key(&self, piece: Key) -> Key {
        piece.child(self.frames.start as u32)
    }

    /// Its part of a piece's stream.
    pub fn stream(&self, whole: &Stream) -> Stream {
        let rows = |all: &Matrix| all.copy_rows(self.rows(all.nrows()));
        Stream {
            key: self.key(whole.key),
            power: rows(&whole.power),
            floor: rows(&whole.floor),
            floor_spread: whole.floor_spread,
            evidence: whole.evidence.as_ref().map(rows),
        }
    }

    /// Puts what the filter made of that stream in its place.
    pub fn put(&self, own: &Posterior, whole: &mut Posterior) {
        let (from, to) =
            (s![self.frames.start - self.first()..self.frames.end - self.first(), ..], s![self.frames.clone(), ..]);
        whole.presence.slice_mut(to).assign(&own.presence.slice(from));
        whole.answer.slice_mut(to).assign(&own.answer.slice(from));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stretches_cover_what_may_sound_and_doubt_gets_more() {
        let mut log_odds = Matrix::from_elem((1000, 3), -9.0);
        log_odds.column_mut(2).fill(0.0);
        log_odds.slice_mut(s![100..138, ..2]).fill(0.0);
        log_odds.slice_mut(s![300.., 0]).fill(9.0);
        let found = stretches(&Effort { quiet: -4.0, doubt: 1.0, share: 0.25 }, &log_odds, 2, 10..990);
        let expected = [(false, 74..106), (true, 106..138), (false, 298..778), (false, 778..990)];
        assert_eq!(found, expected.map(|(in_doubt, frames)| Stretch { in_doubt, frames }));
    }
}
