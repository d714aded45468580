//! Fitting confidences, so that of the events reported at 0.8, eight in ten are right.

use crate::events::Event;
use crate::model::Confidence;

/// Labels' edges are uncertain by about this many seconds.
const COLLAR: f64 = 0.1;

/// The pull towards [`Confidence::PLAIN`], in events' worth. It keeps a fit to few or flawless events modest.
const PRIOR: f32 = 2.0;

/// Logistic regression on the true and the detected events of each scene. The detected ones must carry the plain
/// confidence. One is right if most of it lies within true events of its class. Each scene says how
/// many times a false one counts.
pub fn fit<'a>(scenes: impl Iterator<Item = (&'a [Event], &'a [Event], f32)>) -> Confidence {
    let mut cases = Vec::new();
    for (truth, found, false_weight) in scenes {
        for event in found {
            let shared = |other: &Event| {
                (event.offset.min(other.offset + COLLAR) - event.onset.max(other.onset - COLLAR)).max(0.0)
            };
            let (inside, seconds): (f64, f64) =
                (truth.iter().filter(|other| other.label == event.label).map(shared).sum(), event.offset - event.onset);
            let right = inside >= seconds / 2.0;
            cases.push((
                Confidence::PLAIN.terms(event.confidence.unwrap_or(0.5), seconds),
                right,
                if right { 1.0 } else { false_weight },
            ));
        }
    }
    let mut fitted = Confidence::PLAIN;
    // Each step goes to the least of a bound on the loss along one weight, so none can overshoot.
    for weight in (0..3).cycle().take(1500) {
        let (mut slope, mut curvature) = (PRIOR * (fitted.weights[weight] - Confidence::PLAIN.weights[weight]), PRIOR);
        for (terms, right, count) in &cases {
            slope += count * (fitted.of(*terms) - f32::from(*right)) * terms[weight];
            curvature += count * 0.25 * terms[weight].powi(2);
        }
        fitted.weights[weight] -= slope / curvature;
    }
    fitted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overconfident_events_come_down_to_their_true_rate() {
        let event = |index: usize| Event::new(3.0 * index as f64, 3.0 * index as f64 + 1.0, "dog");
        // Those claimed at 0.99 are right four times in five, and those at 0.7 once.
        let found: Vec<Event> =
            (0..1000).map(|index| Event { confidence: Some([0.99, 0.7][index % 2]), ..event(index) }).collect();
        let truth: Vec<Event> = (0..1000).filter(|index| index / 2 % 5 < [4, 1][index % 2]).map(event).collect();
        let fitted = fit([(&truth[..], &found[..], 1.0)].into_iter());
        assert!((fitted.of(fitted.terms(0.99, 1.0)) - 0.8).abs() < 0.02);
        assert!((fitted.of(fitted.terms(0.7, 1.0)) - 0.2).abs() < 0.02);
        let wary = fit([(&truth[..], &found[..], 4.0)].into_iter());
        assert!((wary.of(wary.terms(0.99, 1.0)) - 0.5).abs() < 0.02);
    }
}
