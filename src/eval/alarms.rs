//! The measure of Ellis and Barker's alarm experiment.

use serde::Serialize;

use super::{pairs, ratio};
use crate::error::Result;
use crate::events::{Event, Table};

/// Seconds by which a detection may outlast its alarm at either end.
const OUTLAST: f64 = 1.5;

/// The errors in one recording, or in several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct AlarmErrors {
    /// The true alarms.
    pub alarms: u64,
    /// Those that no detection claimed.
    pub deletions: u64,
    /// Detections that claimed none.
    pub insertions: u64,
}

impl AlarmErrors {
    /// Deletions and insertions, over the alarms.
    pub fn total(&self) -> Option<f64> {
        ratio(self.deletions + self.insertions, self.alarms)
    }
}

/// Each recording's errors. A detection claims the first unclaimed alarm that it overlaps, unless it outlasts that by
/// more than 1.5 s at either end. Labels are ignored.
pub fn alarm_errors<'a>(truth: &'a Table, found: &'a Table) -> Result<Vec<(&'a str, AlarmErrors)>> {
    let errors = |(name, lists): (&'a str, [&[Event]; 2])| {
        let [mut left, found] = lists.map(super::in_order);
        let (alarms, mut passed, mut hits) = (left.len() as u64, 0, 0);
        for event in &found {
            passed += left[passed..].iter().take_while(|alarm| alarm.offset <= event.onset).count();
            let mut started = left[passed..].iter().take_while(|alarm| alarm.onset < event.offset);
            let overlapped = started.position(|alarm| event.onset < alarm.offset).map(|position| passed + position);
            if let Some(at) = overlapped
                .filter(|&at| event.onset >= left[at].onset - OUTLAST && event.offset <= left[at].offset + OUTLAST)
            {
                left[passed..=at].rotate_right(1);
                (passed, hits) = (passed + 1, hits + 1);
            }
        }
        (name, AlarmErrors { alarms, deletions: alarms - hits, insertions: found.len() as u64 - hits })
    };
    Ok(pairs(truth, found)?.into_iter().map(errors).collect())
}
