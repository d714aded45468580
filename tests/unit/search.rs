use crate::hmm::{Fragment, Graph, Pruning, Scores, search};
use rand::prelude::*;

use super::common::rng;

const FRAMES: usize = 12;
const WORDS: [(usize, f32); 3] = [(2, -1.0), (3, -0.5), (1, 0.0)];
const STAY: [f32; 6] = [0.5, 0.3, 0.6, 0.2, 0.7, 0.8];
const FIRSTS: [usize; 3] = [0, 2, 5];
const LASTS: [usize; 3] = [1, 4, 5];

/// Scores that depend on everything, in no way that a search could exploit.
struct Arbitrary {
    seed: u64,
    frame: usize,
}

fn arbitrary(seed: u64, frame: usize, source: usize, state: usize, owned: u16) -> f32 {
    rng(seed << 40 | (frame << 32 | source << 24 | state << 16) as u64 | u64::from(owned)).random_range(-4.0..0.0)
}

impl Scores for Arbitrary {
    fn advance(&mut self, frame: usize) -> crate::Result<()> {
        self.frame = frame;
        Ok(())
    }

    fn score(&mut self, source: usize, state: usize, owned: u16) -> f32 {
        arbitrary(self.seed, self.frame, source, state, owned)
    }
}

/// Plain Viterbi for one source that owns given fragments: its score, and each word with its first frame.
fn viterbi(seed: u64, source: usize, owned: &[&Fragment]) -> (f32, Vec<(usize, usize)>) {
    let mut paths: Vec<(f32, Vec<(usize, usize)>)> = vec![(f32::MIN, Vec::new()); STAY.len()];
    for frame in 0..FRAMES {
        let slots =
            owned.iter().filter(|fragment| fragment.frames.contains(&frame)).map(|fragment| 1 << fragment.slot).sum();
        let leaving = |state: usize| (paths[state].0 + (1.0 - STAY[state]).ln(), paths[state].1.clone());
        let better = |a: (f32, _), b: (f32, _)| if b.0 > a.0 { b } else { a };
        let next = |state: usize| {
            let entering = match FIRSTS.iter().position(|&first| first == state) {
                None => leaving(state - 1),
                Some(word) => {
                    let (score, words) = if frame == 0 {
                        (0.0, Vec::new())
                    } else {
                        LASTS.map(leaving).into_iter().reduce(better).unwrap()
                    };
                    (score + WORDS[word].1, [words, vec![(word, frame)]].concat())
                }
            };
            let (score, words) = better((paths[state].0 + STAY[state].ln(), paths[state].1.clone()), entering);
            (score + arbitrary(seed, frame, source, state, slots), words)
        };
        paths = (0..STAY.len()).map(next).collect();
    }
    LASTS.map(|state| paths[state].clone()).into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap()
}

fn fragments(seed: u64, count: usize) -> Vec<Fragment> {
    let rng = &mut rng(seed);
    let mut starts: Vec<usize> = (0..count).map(|_| rng.random_range(..FRAMES)).collect();
    starts.sort_unstable();
    let mut fragments: Vec<Fragment> = Vec::new();
    for start in starts {
        let slot =
            (0..).find(|&slot| !fragments.iter().any(|other| other.slot == slot && other.frames.end > start)).unwrap();
        fragments.push(Fragment {
            frames: start..FRAMES.min(start + rng.random_range(1..8)),
            slot,
            prior: rng.random_range(-1.0..1.0),
        });
    }
    fragments
}

fn check(sources: usize, count: usize, seed: u64) {
    let (fragments, graph) = (fragments(seed, count), Graph::new(WORDS, &STAY));
    let try_labelling = |number: usize| {
        let owners: Vec<Option<usize>> =
            (0..count as u32).map(|digit| (number / (sources + 1).pow(digit) % (sources + 1)).checked_sub(1)).collect();
        let owned = |source: usize| {
            fragments.iter().zip(&owners).filter(|pair| *pair.1 == Some(source)).map(|pair| pair.0).collect::<Vec<_>>()
        };
        let (scores, words): (Vec<f32>, Vec<_>) =
            (0..sources).map(|source| viterbi(seed, source, &owned(source))).unzip();
        (
            scores.iter().sum::<f32>() + (0..sources).flat_map(owned).map(|fragment| fragment.prior).sum::<f32>(),
            owners,
            words,
        )
    };
    let (score, owners, words) =
        (0..(sources + 1).pow(count as u32)).map(try_labelling).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
    let path =
        search(&vec![&graph; sources], &fragments, FRAMES, &mut Arbitrary { seed, frame: 0 }, Pruning::OFF).unwrap();
    let of = |source: usize| {
        path.words
            .iter()
            .filter(|found| found.source == source)
            .map(|found| (found.word, found.frames.start))
            .collect::<Vec<_>>()
    };
    assert!((path.score - f64::from(score)).abs() < 1e-3, "{} for {score}", path.score);
    assert_eq!((&path.owners, (0..sources).map(of).collect::<Vec<_>>()), (&owners, words), "seed {seed}");
}

#[test]
fn one_source_equals_brute_force_over_all_labellings() {
    (0..44).for_each(|seed| check(1, seed as usize % 11, seed));
}

#[test]
fn two_sources_equal_brute_force_over_all_labellings() {
    (0..28).for_each(|seed| check(2, seed as usize % 7, seed));
}

#[test]
fn sixteen_fragments_at_once_are_pruned_rather_than_enumerated() {
    struct Counted(usize);
    impl Scores for Counted {
        fn advance(&mut self, _: usize) -> crate::Result<()> {
            Ok(())
        }

        fn score(&mut self, _: usize, _: usize, _: u16) -> f32 {
            self.0 += 1;
            0.0
        }
    }
    let fragments: Vec<Fragment> =
        (0..16).map(|slot| Fragment { frames: 0..FRAMES, slot, prior: [1.0, -1.0][slot % 2] }).collect();
    let (graph, mut scores) = (Graph::new(WORDS, &STAY), Counted(0));
    let path = search(&[&graph, &graph], &fragments, FRAMES, &mut scores, Pruning { beam: 50.0, tokens: 100 }).unwrap();
    assert!(
        scores.0 < 100_000 && path.owners.iter().enumerate().all(|(slot, owner)| owner.is_some() == (slot % 2 == 0))
    );
}
