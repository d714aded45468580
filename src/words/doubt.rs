//! Dropping the words that noise alone would give.
//!
//! A stretch is brought to the models' level whatever it holds, so where there are no words, bursts of noise are as loud
//! as words would be. Such a stretch shows itself: most of its power lies outside the words that were found.

use std::ops::RangeInclusive;

use crate::hmm::Found;

/// Where the words' frames hold less than this share of the power, each word must be sure and of a usual length.
const EXPLAINED: f32 = 0.45;
const SURE: f32 = 0.99;
const FRAMES_PER_STATE: RangeInclusive<f32> = 1.5..=6.0;

/// `totals` is each frame's power, and `states` gives the number of states in a word's model.
pub fn drop_doubtful(words: &mut Vec<Found>, totals: &[f32], states: impl Fn(&Found) -> usize) {
    let explained: f32 = words.iter().flat_map(|word| &totals[word.frames.clone()]).sum();
    if explained < EXPLAINED * totals.iter().sum::<f32>() {
        words.retain(|word| {
            word.confidence >= SURE && FRAMES_PER_STATE.contains(&(word.frames.len() as f32 / states(word) as f32))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_words_among_much_other_sound_are_doubted() {
        let words = [(0..12, 1.0), (20..32, 0.8), (40..44, 1.0), (50..90, 1.0)].map(|(frames, confidence)| Found {
            source: 0,
            word: 0,
            frames,
            confidence,
        });
        let kept = |pause: f32| {
            let mut kept = words.to_vec();
            drop_doubtful(&mut kept, &[[1.0; 100], [pause; 100]].concat(), |_| 4);
            kept
        };
        assert_eq!(kept(0.0), words);
        assert_eq!(kept(1.0), words[..1]);
    }
}
