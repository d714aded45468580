//! Measures over a fixed grid of time, at a cost that follows the events and not the duration.

use std::collections::BTreeMap;

use super::{COUNT_STEP, Counting, SEGMENT, Tallies};
use crate::events::Event;

/// For each class that either side has at some moment: how many true and detected events of it are under way.
type Active<'a> = BTreeMap<&'a str, [i64; 2]>;

pub fn tally(truth: &[Event], found: &[Event], tallies: &mut Tallies) {
    sweep(truth, found, SEGMENT, |length, active| {
        for (label, &[truth, found]) in active {
            let segments = |on: bool| u64::from(on) * length;
            tallies.add(label, segments(truth > 0), segments(found > 0), segments(truth > 0 && found > 0));
        }
        let (truth, found, hits) = sizes(active);
        tallies.overall.substitutions += (truth.min(found) - hits) as u64 * length;
    });
}

pub fn count(truth: &[Event], found: &[Event], counting: &mut Counting) {
    sweep(truth, found, COUNT_STEP, |length, active| {
        let (truth, found, hits) = sizes(active);
        counting.add(length, truth, found, hits);
    });
}

fn sizes(active: &Active) -> (usize, usize, usize) {
    let side = |side: usize| active.values().filter(|events| events[side] > 0).count();
    let (truth, found) = (side(0), side(1));
    (truth, found, truth + found - active.len())
}

/// Visits each run of steps in which nothing changes, with its length. An event covers every step that it touches.
fn sweep(truth: &[Event], found: &[Event], step: f64, mut visit: impl FnMut(u64, &Active)) {
    let mut changes = Vec::new();
    for (side, events) in [truth, found].into_iter().enumerate() {
        for event in events {
            changes.push(((event.onset / step).floor() as u64, side, event.label.as_str(), 1));
            changes.push(((event.offset / step).ceil() as u64, side, event.label.as_str(), -1));
        }
    }
    changes.sort_by_key(|change| change.0);
    let (mut active, mut now) = (Active::new(), 0);
    for (time, side, label, change) in changes {
        if time > now {
            visit(time - now, &active);
            now = time;
        }
        let events = active.entry(label).or_default();
        events[side] += change;
        if *events == [0, 0] {
            active.remove(label);
        }
    }
}
