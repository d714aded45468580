//! Left-to-right hidden Markov models: training one, and searching a loop of them.

mod align;
pub(crate) mod baum_welch;
mod search;

use std::ops::Range;

pub use align::align;
pub use search::{Found, Path, Pruning, search};

/// The most fragments that can be under way at once.
pub const MAX_ALIVE: usize = 16;

/// Words that can follow each other in any order.
#[derive(Clone, Debug)]
pub struct Graph {
    /// Each word's states, and the log-chance of entering it.
    words: Vec<(Range<usize>, f32)>,
    states: Vec<State>,
}

#[derive(Clone, Copy, Debug)]
struct State {
    stay: f32,
    leave: f32,
    /// The word that it is the last state of.
    ends: Option<usize>,
}

impl Graph {
    /// Takes each word's number of states and the log-chance of entering it, and every state's chance of staying.
    ///
    /// # Panics
    /// If a word has no states, or the words' states are not those of `stay`.
    pub fn new(words: impl IntoIterator<Item = (usize, f32)>, stay: &[f32]) -> Self {
        let mut states: Vec<State> =
            stay.iter().map(|&stay| State { stay: stay.ln(), leave: (1.0 - stay).ln(), ends: None }).collect();
        let mut end = 0;
        let place = |(word, (count, entry)): (usize, (usize, f32))| {
            end += count;
            states[end - count..end].last_mut().expect("a word has a state").ends = Some(word);
            (end - count..end, entry)
        };
        let words = words.into_iter().enumerate().map(place).collect();
        assert_eq!(end, states.len(), "the words have {end} states");
        Self { words, states }
    }
}

/// A piece of the picture that belongs whole to one source, or to none.
#[derive(Clone, Debug, PartialEq)]
pub struct Fragment {
    pub frames: Range<usize>,
    /// Its bit in a set of fragments, below [`MAX_ALIVE`]. Fragments under way together have different ones.
    pub slot: usize,
    /// The log-odds, before any word is considered, that it belongs to a source.
    pub prior: f32,
}

/// All that the search sees of the sound.
pub trait Scores {
    /// The search will now ask about this frame. Frames come in order.
    fn advance(&mut self, frame: usize) -> crate::Result<()>;

    /// The log-likelihood of a source's state in this frame, if it owns the fragments whose slots are set.
    fn score(&mut self, source: usize, state: usize, owned: u16) -> f32;
}
