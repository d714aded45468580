//! Dropping the words that noise alone would give.
//!
//! A stretch is brought to the models' level whatever it holds, so where there are no words, bursts of noise are as loud
//! as words would be. Such a stretch shows itself: most of its power lies outside the words that were found.

use crate::hmm::Found;
use crate::model::Rejection;

/// `totals` is each frame's power, and `states` gives the number of states in a word's model.
pub fn reject(rule: &Rejection, words: &mut Vec<Found>, totals: &[f32], states: impl Fn(&Found) -> usize) {
    let explained: f32 = words.iter().flat_map(|word| &totals[word.frames.clone()]).sum();
    if explained < rule.explained * totals.iter().sum::<f32>() {
        words.retain(|word| {
            word.confidence >= rule.sure
                && (rule.frames_per_state[0]..=rule.frames_per_state[1])
                    .contains(&(word.frames.len() as f32 / states(word) as f32))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_words_among_much_other_sound_are_rejected() {
        let words = [(0..12, 1.0), (20..32, 0.8), (40..44, 1.0), (50..90, 1.0)].map(|(frames, confidence)| Found {
            source: 0,
            word: 0,
            frames,
            confidence,
        });
        let kept = |pause: f32| {
            let mut kept = words.to_vec();
            reject(
                &Rejection { explained: 0.45, sure: 0.99, frames_per_state: [1.5, 6.0] },
                &mut kept,
                &[[1.0; 100], [pause; 100]].concat(),
                |_| 4,
            );
            kept
        };
        assert_eq!(kept(0.0), words);
        assert_eq!(kept(1.0), words[..1]);
    }
}
