use std::collections::BTreeSet;

use crate::Event;
use crate::eval::{Scores, Tally, evaluate};
use crate::events::Table;
use proptest::prelude::*;

use super::common::seeded;

#[test]
fn a_hand_worked_recording() {
    let truth = vec![Event::new(0.0, 2.0, "dog"), Event::new(1.0, 4.0, "bird")];
    let found = vec![Event::new(0.1, 2.0, "dog"), Event::new(1.0, 3.0, "rain")];
    let stray = vec![Event::new(0.0, 1.0, "dog")];
    let tables =
        [Table::from([("a.wav".into(), truth)]), Table::from([("x/a.flac".into(), found), ("b.wav".into(), stray)])];
    let scores = evaluate(&tables[0], &tables[1]).unwrap();
    assert_eq!(scores.segments.overall, Tally { truth: 5, found: 5, hits: 2, substitutions: 2 });
    assert_eq!((scores.segments.overall.f1(), scores.segments.overall.error_rate()), (Some(0.4), Some(0.8)));
    assert_eq!(scores.events.overall, Tally { truth: 2, found: 3, hits: 1, substitutions: 1 });
    assert_eq!(scores.segments.classes["dog"].precision(), Some(2.0 / 3.0));
    assert_eq!((scores.counting.steps, scores.counting.right_counts, scores.counting.right_sets), (50, 29, 9));
}

fn events() -> impl Strategy<Value = Vec<Event>> {
    let event =
        (0.0..1.5f64, 0.0..1.5f64, "[ab]").prop_map(|(onset, length, label)| Event::new(onset, onset + length, label));
    prop::collection::vec(event, 0..9)
}

/// The most pairs, by trying every assignment.
fn most_matches(truth: &[Event], found: &[&Event]) -> u64 {
    let Some((event, rest)) = truth.split_first() else { return 0 };
    let fits = |other: &Event| {
        let slack = 0.2f64.max(0.5 * (event.offset - event.onset));
        other.label == event.label
            && (other.onset - event.onset).abs() <= 0.2
            && (other.offset - event.offset).abs() <= slack
    };
    let taking = |index: usize| 1 + most_matches(rest, &[&found[..index], &found[index + 1..]].concat());
    (0..found.len()).filter(|&index| fits(found[index])).map(taking).fold(most_matches(rest, found), u64::max)
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn the_measures_equal_brute_force(truth in events(), found in events()) {
        let mut scores = Scores::default();
        scores.add(&truth, &found);
        prop_assert_eq!(scores.events.overall.hits, most_matches(&truth, &found.iter().collect::<Vec<_>>()));
        let mut tally = Tally::default();
        for second in [0.0, 1.0, 2.0] {
            let [truth, found] = [&truth, &found].map(|events| {
                events.iter().filter(|event| event.onset < second + 1.0 && event.offset > second).map(|event| &event.label).collect::<BTreeSet<_>>()
            });
            tally.truth += truth.len() as u64;
            tally.found += found.len() as u64;
            tally.hits += truth.intersection(&found).count() as u64;
            tally.substitutions += truth.difference(&found).count().min(found.difference(&truth).count()) as u64;
        }
        prop_assert_eq!(scores.segments.overall, tally);
    }
}
