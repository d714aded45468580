//! Event-based measures, from a largest one-to-one matching.

use std::collections::{HashMap, VecDeque};

use super::Tallies;
use crate::events::Event;

/// Seconds by which onsets, and at least offsets, may differ.
const COLLAR: f64 = 0.2;

pub fn tally(truth: &[Event], found: &[Event], tallies: &mut Tallies) {
    let timely = timely(truth, found);
    let candidates =
        |event: usize| timely[event].iter().copied().filter(move |&other| found[other].label == truth[event].label);
    let mut partner_of_found: Vec<Option<usize>> = vec![None; found.len()];
    let mut partner_of_truth: Vec<Option<usize>> = vec![None; truth.len()];
    for start in 0..truth.len() {
        // A breadth-first search for a path that frees a partner by moving earlier matches.
        let (mut queue, mut reached_from) = (VecDeque::from([start]), HashMap::new());
        let mut free = None;
        while let (None, Some(event)) = (free, queue.pop_front()) {
            for other in candidates(event) {
                if free.is_none() && !reached_from.contains_key(&other) {
                    reached_from.insert(other, event);
                    match partner_of_found[other] {
                        Some(holder) => queue.push_back(holder),
                        None => free = Some(other),
                    }
                }
            }
        }
        while let Some(other) = free {
            partner_of_found[other] = Some(reached_from[&other]);
            free = partner_of_truth[reached_from[&other]].replace(other);
        }
    }
    for (index, event) in truth.iter().enumerate() {
        tallies.add(&event.label, 1, 0, partner_of_truth[index].is_some().into());
        if partner_of_truth[index].is_none()
            && let Some(&other) = timely[index].iter().find(|&&other| partner_of_found[other].is_none())
        {
            partner_of_found[other] = Some(index);
            tallies.overall.substitutions += 1;
        }
    }
    found.iter().for_each(|event| tallies.add(&event.label, 0, 1, 0));
}

/// For each true event, the detected events of any class that start and end close enough to it.
fn timely(truth: &[Event], found: &[Event]) -> Vec<Vec<usize>> {
    let mut order: Vec<usize> = (0..found.len()).collect();
    order.sort_by(|&a, &b| found[a].onset.total_cmp(&found[b].onset));
    let near = |event: &Event| {
        let first = order.partition_point(|&other| event.onset - found[other].onset > COLLAR);
        let starting = order[first..].iter().copied().take_while(|&other| found[other].onset - event.onset <= COLLAR);
        let slack = COLLAR.max(0.5 * (event.offset - event.onset));
        starting.filter(|&other| (event.offset - found[other].offset).abs() <= slack).collect()
    };
    truth.iter().map(near).collect()
}
