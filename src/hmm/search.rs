//! The joint search over words and the labelling of fragments, for one source or two.
//!
//! A token is a state for each source and an owner for each fragment under way. Tokens split when a fragment starts
//! and merge when it ends, so the cost follows the fragments that are alive together, not their total. Without
//! fragments, this is connected Viterbi decoding.

use std::collections::hash_map::Entry;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Fragment, Graph, MAX_ALIVE, Scores};
use crate::error::{Result, within};

/// Frames are far from independent, so scores are scaled by this before they become a confidence.
const CONFIDENCE_SCALE: f32 = 0.05;

/// The state of a token that has yet to enter its first word.
const START: u16 = u16::MAX;

/// Which tokens are dropped after each frame.
#[derive(Clone, Copy, Debug)]
pub struct Pruning {
    /// Those this far behind the best.
    pub beam: f32,
    /// And all but this many.
    pub tokens: usize,
}

impl Pruning {
    /// None are, and the search is exact.
    pub const OFF: Self = Self { beam: f32::INFINITY, tokens: usize::MAX };
}

/// A word on the best path.
#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    pub source: usize,
    /// Its number in that source's graph.
    pub word: usize,
    pub frames: Range<usize>,
    /// Its share of the belief, among the words that could have ended when it did.
    pub confidence: f32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Path {
    /// Its log-probability.
    pub score: f64,
    /// Its words, in the order that they ended.
    pub words: Vec<Found>,
    /// Each fragment's source, if it has one.
    pub owners: Vec<Option<usize>>,
}

/// For each source, its state and the slots of its fragments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Place {
    states: [u16; 2],
    owned: [u16; 2],
}

#[derive(Clone, Copy, Debug)]
struct Token {
    place: Place,
    /// Relative to the best token of the frame before.
    score: f32,
    /// Its latest link, counting from 1.
    history: u32,
}

#[derive(Clone, Copy, Debug)]
enum Link {
    Word { source: u8, word: u16, end: u32, confidence: f32 },
    Fragment { source: u8, fragment: u32 },
}

struct Search<'a> {
    graphs: &'a [&'a Graph],
    tokens: Vec<Token>,
    /// The next tokens, and the position among them of each place.
    next: Vec<Token>,
    positions: FxHashMap<u64, u32>,
    /// Each with the history before it.
    links: Vec<(u32, Link)>,
}

/// Finds the best words and owners over `frames` frames. `fragments` must be in the order that they start.
pub fn search(
    graphs: &[&Graph],
    fragments: &[Fragment],
    frames: usize,
    scores: &mut impl Scores,
    pruning: Pruning,
) -> Result<Path> {
    within("the number of sources", graphs.len(), 1, 2)?;
    within("the number of tokens", pruning.tokens, 1, usize::MAX)?;
    within("the beam", pruning.beam, 0.0, f32::INFINITY)?;
    fragments.iter().try_for_each(|fragment| within("a fragment's slot", fragment.slot, 0, MAX_ALIVE - 1))?;
    let start = Token { place: Place { states: [START; 2], owned: [0; 2] }, score: 0.0, history: 0 };
    let mut search =
        Search { graphs, tokens: vec![start], next: Vec::new(), positions: FxHashMap::default(), links: Vec::new() };
    let (mut waiting, mut alive, mut total) = (fragments.iter().enumerate().peekable(), Vec::new(), 0.0);
    for frame in 0..frames {
        (0..graphs.len()).for_each(|source| search.step(source, frame));
        while let Some((number, fragment)) = waiting.next_if(|(_, fragment)| fragment.frames.start <= frame) {
            // Splitting is not scored yet, so this bound on it only binds when many fragments start together.
            search.keep_best(pruning.tokens.saturating_mul(16));
            search.split(fragment);
            alive.push((number, fragment));
        }
        scores.advance(frame)?;
        for token in &mut search.tokens {
            let Place { states, owned } = token.place;
            token.score +=
                (0..graphs.len()).map(|source| scores.score(source, states[source].into(), owned[source])).sum::<f32>();
        }
        total += f64::from(search.prune(pruning));
        for (number, fragment) in
            alive.extract_if(.., |(_, fragment)| fragment.frames.end <= frame + 1 || frame + 1 == frames)
        {
            search.release(number, fragment.slot);
        }
    }
    let mut path = if frames == 0 { Path::default() } else { search.finish(frames, fragments.len()) };
    path.score += total;
    Ok(path)
}

impl Search<'_> {
    /// Moves one source on by a frame. Tokens that reach the same place merge, and the better one stays.
    fn step(&mut self, source: usize, frame: usize) {
        let (graph, confidences) = (self.graphs[source], self.confidences(source));
        let mut tokens = std::mem::take(&mut self.tokens);
        self.positions.clear();
        for &token in &tokens {
            let at = |state: usize, gain: f32, history: u32| {
                let mut place = token.place;
                place.states[source] = state as u16;
                Token { place, score: token.score + gain, history }
            };
            let number = usize::from(token.place.states[source]);
            let (mut leave, mut history) = (0.0, token.history);
            if let Some(state) = graph.states.get(number) {
                self.offer(at(number, state.stay, history));
                let Some(word) = state.ends else {
                    self.offer(at(number + 1, state.leave, history));
                    continue;
                };
                let link = Link::Word {
                    source: source as u8,
                    word: word as u16,
                    end: frame as u32,
                    confidence: confidences[word],
                };
                (leave, history) = (state.leave, self.link(history, link));
            }
            graph.words.iter().for_each(|(states, entry)| self.offer(at(states.start, leave + entry, history)));
        }
        tokens.clear();
        self.tokens = std::mem::replace(&mut self.next, tokens);
    }

    #[inline]
    fn offer(&mut self, token: Token) {
        let Place { states, owned } = token.place;
        match self.positions.entry(bytemuck::cast([states, owned])) {
            Entry::Occupied(position) => {
                let rival = &mut self.next[*position.get() as usize];
                if token.score > rival.score {
                    *rival = token;
                }
            }
            Entry::Vacant(position) => {
                position.insert(self.next.len() as u32);
                self.next.push(token);
            }
        }
    }

    fn link(&mut self, history: u32, link: Link) -> u32 {
        self.links.push((history, link));
        self.links.len() as u32
    }

    /// For each word, its share among the best tokens that are at the end of a word.
    fn confidences(&self, source: usize) -> Vec<f32> {
        let graph = self.graphs[source];
        let mut best = vec![f32::MIN; graph.words.len()];
        for token in &self.tokens {
            if let Some(word) = graph.states.get(usize::from(token.place.states[source])).and_then(|state| state.ends) {
                best[word] = best[word].max(token.score);
            }
        }
        // A word of one state, as silence is, always has a token that has only just followed the best word.
        let rivals =
            || best.iter().zip(&graph.words).filter(|(_, (states, _))| states.len() > 1).map(|(score, _)| *score);
        let top = rivals().fold(f32::MIN, f32::max);
        let weight = |score: f32| (CONFIDENCE_SCALE * (score - top)).min(0.0).exp();
        let total = rivals().map(weight).sum::<f32>().max(1.0);
        best.iter().map(|&score| weight(score) / total).collect()
    }

    fn split(&mut self, fragment: &Fragment) {
        for index in 0..self.tokens.len() {
            for source in 0..self.graphs.len() {
                let mut token = self.tokens[index];
                token.place.owned[source] |= 1 << fragment.slot;
                token.score += fragment.prior;
                self.tokens.push(token);
            }
        }
    }

    /// Moves an ended fragment's owner into the tokens' histories. They merge at the next step.
    fn release(&mut self, fragment: usize, slot: usize) {
        for index in 0..self.tokens.len() {
            let Token { place, history, .. } = self.tokens[index];
            if let Some(source) = place.owned.iter().position(|owned| owned >> slot & 1 == 1) {
                self.tokens[index].history =
                    self.link(history, Link::Fragment { source: source as u8, fragment: fragment as u32 });
                self.tokens[index].place.owned[source] ^= 1 << slot;
            }
        }
    }

    /// Returns the best score, and makes the others relative to it.
    fn prune(&mut self, pruning: Pruning) -> f32 {
        let best = self.tokens.iter().fold(f32::MIN, |best, token| best.max(token.score));
        self.tokens.retain_mut(|token| {
            token.score -= best;
            token.score >= -pruning.beam
        });
        self.keep_best(pruning.tokens);
        best
    }

    fn keep_best(&mut self, count: usize) {
        if self.tokens.len() > count {
            self.tokens.select_nth_unstable_by(count, |a, b| b.score.total_cmp(&a.score));
            self.tokens.truncate(count);
        }
    }

    /// The best token that is at the end of a word in every source or, if pruning left none, the best of all.
    fn finish(mut self, frames: usize, fragments: usize) -> Path {
        let graphs = self.graphs;
        let ends = |token: &Token, source: usize| graphs[source].states[usize::from(token.place.states[source])].ends;
        let complete = |token: &Token| (0..graphs.len()).all(|source| ends(token, source).is_some());
        let Some(&token) =
            self.tokens.iter().max_by(|a, b| complete(a).cmp(&complete(b)).then(a.score.total_cmp(&b.score)))
        else {
            return Path::default();
        };
        let mut history = token.history;
        for (source, word) in (0..graphs.len()).filter_map(|source| Some((source, ends(&token, source)?))) {
            let confidence = self.confidences(source)[word];
            history = self
                .link(history, Link::Word { source: source as u8, word: word as u16, end: frames as u32, confidence });
        }
        let earlier = |&(history, _): &(u32, Link)| self.links.get((history as usize).wrapping_sub(1)).copied();
        let links: Vec<_> =
            std::iter::successors(self.links.get((history as usize).wrapping_sub(1)).copied(), earlier).collect();
        let (mut path, mut starts) =
            (Path { score: token.score.into(), words: Vec::new(), owners: vec![None; fragments] }, [0; 2]);
        for (_, link) in links.into_iter().rev() {
            match link {
                Link::Fragment { source, fragment } => path.owners[fragment as usize] = Some(source.into()),
                Link::Word { source, word, end, confidence } => {
                    let start = std::mem::replace(&mut starts[usize::from(source)], end as usize);
                    let (source, word) = (source.into(), word.into());
                    path.words.push(Found { source, word, frames: start..end as usize, confidence });
                }
            }
        }
        path
    }
}
