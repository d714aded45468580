//! Choosing events to review, so that few verdicts tell of all.

use std::collections::BTreeMap;

use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;

use crate::events::{Event, stratum};

/// For each recording, the position and the weight of the chosen events: `size` of each class, or all that it has.
///
/// Each tenth of confidence gets an equal share. Within one, a recording's share grows as the square root of its
/// events, so that a noisy night does not fill the sample. The weights undo both.
pub fn choose(recordings: &[&[Event]], size: usize, seed: u64) -> Vec<BTreeMap<usize, f64>> {
    let mut classes: BTreeMap<&str, [Vec<(usize, usize)>; 10]> = BTreeMap::new();
    for (recording, events) in recordings.iter().enumerate() {
        for (at, event) in events.iter().enumerate() {
            classes.entry(&event.label).or_default()[stratum(event.confidence)].push((recording, at));
        }
    }
    let (mut chosen, mut rng) = (vec![BTreeMap::new(); recordings.len()], Xoshiro256PlusPlus::seed_from_u64(seed));
    for strata in classes.values() {
        for (events, share) in strata.iter().zip(shares(strata.each_ref().map(Vec::len), size)) {
            // Systematic sampling: the chances lie end to end, and a pick falls at every whole step along them.
            let mut ahead: f64 = rng.random_range(1e-6..1.0 - 1e-6);
            for (&(recording, at), chance) in events.iter().zip(chances(events, share)) {
                ahead -= chance;
                if ahead < 0.0 {
                    chosen[recording].insert(at, 1.0 / chance);
                    ahead += 1.0;
                }
            }
        }
    }
    chosen
}

/// Deals `size` among strata of some sizes, in an order that covers the range however soon it ends.
fn shares(sizes: [usize; 10], size: usize) -> [usize; 10] {
    let (mut shares, mut left) = ([0; 10], size.min(sizes.iter().sum()));
    for tenth in [9, 5, 7, 2, 8, 4, 6, 0, 3, 1].into_iter().cycle() {
        if left == 0 {
            break;
        } else if shares[tenth] < sizes[tenth] {
            (shares[tenth], left) = (shares[tenth] + 1, left - 1);
        }
    }
    shares
}

/// Each event's chance, which is at most 1, and which add up to `share`.
fn chances(events: &[(usize, usize)], share: usize) -> Vec<f64> {
    let by_recording = || events.chunk_by(|a, b| a.0 == b.0).map(|own| own.len() as f64);
    let mut counts: Vec<f64> = by_recording().collect();
    counts.sort_by(f64::total_cmp);
    let (mut left, mut roots) = (share as f64, counts.iter().map(|count| count.sqrt()).sum::<f64>());
    // The recordings with the fewest events are the first whose every event is sure to be picked.
    let mut scale = f64::INFINITY;
    for count in counts {
        if left / roots < count.sqrt() - 1e-9 {
            scale = left / roots;
            break;
        }
        (left, roots) = (left - count, roots - count.sqrt());
    }
    by_recording().flat_map(|count| std::iter::repeat_n((scale / count.sqrt()).min(1.0), count as usize)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn events(confidences: impl IntoIterator<Item = f32>) -> Vec<Event> {
        confidences
            .into_iter()
            .map(|confidence| Event { confidence: Some(confidence), ..Event::new(0.0, 1.0, "owl") })
            .collect()
    }

    #[test]
    fn rare_confidences_and_quiet_recordings_are_heard_and_weights_undo_that() {
        let mut lists = vec![events([0.15; 900])];
        lists.extend((0..100).map(|at| events([0.15].into_iter().chain((at < 20).then_some(0.95)))));
        let chosen = choose(&lists.iter().map(Vec::as_slice).collect::<Vec<_>>(), 46, 0);
        assert_eq!(chosen.iter().filter(|own| own.contains_key(&1)).count(), 20);
        assert_eq!(chosen[0].len(), 6);
        assert!((chosen[0].values().sum::<f64>() - 900.0).abs() < 1e-6);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(300))]

        #[test]
        fn a_sample_has_its_size(lists in prop::collection::vec(prop::collection::vec(0f32..=1.0, 0..40), 1..12), size in 1usize..300, seed: u64) {
            let lists: Vec<_> = lists.into_iter().map(events).collect();
            let chosen = choose(&lists.iter().map(Vec::as_slice).collect::<Vec<_>>(), size, seed);
            prop_assert_eq!(chosen.iter().map(BTreeMap::len).sum::<usize>(), size.min(lists.iter().map(Vec::len).sum()));
            prop_assert!(chosen.iter().flat_map(BTreeMap::values).all(|&weight| weight >= 1.0));
        }
    }
}
