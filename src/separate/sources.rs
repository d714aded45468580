//! Deciding what sounds when, for separating it.
//!
//! A source that is missed spoils the stems of those beside it, and one that is named wrongly takes next to nothing.
//! So this asks less of a class than detection does, wherever some class is likely.

use std::path::Path;

use crate::audio::Recording;
use crate::error::{Error, Result};
use crate::events::{Event, Names, is_reviewed_mark, read_table, sole_recording};
use crate::model::{Confidence, Model, Readout};
use crate::pipeline::Options;
use crate::sounds::Detector;

/// A class may sound above this probability, and is likely where an event's mean is above the second.
const POSSIBLE: f32 = 0.12;
const LIKELY: f32 = 0.35;

/// A possible event is kept within this many seconds of likely ones.
const NEAR: f64 = 2.0;

/// A detector of the possible events, whose confidence is their mean probability. Pass them through [`supported`].
pub fn detector(mut model: Model, options: &Options) -> Result<Detector> {
    let settings = &mut model.settings;
    settings.confidence = Confidence::PLAIN;
    if let (Readout::Smoothed(smoothing), Some(guide)) = (&mut settings.readout, &mut settings.guide) {
        (smoothing.counting, guide.wariness) = (0.0, 0.0);
        settings.classes.iter_mut().for_each(|class| class.rule.threshold = class.rule.threshold.min(POSSIBLE));
    }
    Detector::new(model, options)
}

/// What a table says sounds in a recording, or else in the only one that it has. A verdict decides its event's class.
pub fn known_events(path: &Path, recording: Option<&Recording>) -> Result<Vec<Event>> {
    let (mut table, names) = (read_table(path)?, Names::new(recording.map(|recording| recording.name.as_str())));
    if table.len() > 1 && recording.is_some() {
        let own = table.keys().filter(|name| matches!(names.find(name), Ok(Some(_)))).cloned().collect::<Vec<_>>();
        if own.is_empty() {
            return Err(Error::content(path, "it does not name this recording"));
        }
        table.retain(|name, _| own.contains(name));
    }
    Ok(sounding(sole_recording(table)?))
}

/// The events that are left once their verdicts are applied.
pub(crate) fn sounding(events: Vec<Event>) -> Vec<Event> {
    events.into_iter().filter(|event| !is_reviewed_mark(&event.label)).filter_map(Event::after_review).collect()
}

/// As much of each of a recording's possible events as lies between, or near, the likely ones that it touches.
pub fn supported(events: Vec<Event>) -> Vec<Event> {
    let mut likely: Vec<[f64; 2]> = events
        .iter()
        .filter(|event| event.confidence >= Some(LIKELY))
        .map(|event| [event.onset - NEAR, event.offset + NEAR])
        .collect();
    likely.dedup_by(|next, kept| {
        let overlaps = next[0] <= kept[1];
        kept[1] = if overlaps { kept[1].max(next[1]) } else { kept[1] };
        overlaps
    });
    let within = |event: Event| {
        let near = &likely[likely.partition_point(|span| span[1] <= event.onset)
            ..likely.partition_point(|span| span[0] < event.offset)];
        Some(Event { onset: event.onset.max(near.first()?[0]), offset: event.offset.min(near.last()?[1]), ..event })
    };
    events.into_iter().filter_map(within).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_doubtful_event_is_kept_only_near_a_likely_one() {
        let event = |onset: f64, offset: f64, chance: f32| Event {
            confidence: Some(chance),
            ..Event::new(onset, offset, "rain")
        };
        let kept = supported(vec![
            event(0.0, 3.0, 0.3),
            event(4.0, 60.0, 0.3),
            event(10.0, 11.0, 0.9),
            event(70.0, 71.0, 0.3),
        ]);
        assert_eq!(kept, [event(8.0, 13.0, 0.3), event(10.0, 11.0, 0.9)]);
    }
}
