//! Raven selection tables.

use std::io::{self, Write};

use super::Record;
use crate::events::{Event, seconds_text, unquoted};
use crate::pipeline::Legend;

pub const HEADER: [&str; 11] = [
    "Selection",
    "View",
    "Channel",
    "Begin Time (s)",
    "End Time (s)",
    "Low Freq (Hz)",
    "High Freq (Hz)",
    "Annotation",
    "Confidence",
    "Begin Path",
    "File Offset (s)",
];

/// Raven lays recordings end to end, so numbers and times go on from the `events` and `seconds` before this one.
pub fn selections(
    out: &mut impl Write,
    legend: &Legend,
    record: &Record,
    (events, seconds): (usize, f64),
) -> io::Result<()> {
    // Whole milliseconds leave each event as long as it is in other formats.
    let seconds = (seconds * 1e3).round() / 1e3;
    let cells = |(number, event): (usize, &Event)| {
        let class = legend.classes.iter().find(|(name, _)| *name == event.label);
        let [low, high] = event
            .band_hz
            .or(class.map(|(_, range)| *range))
            .unwrap_or([legend.features.low_hz, legend.features.high_hz]);
        [
            number.to_string(),
            "Spectrogram 1".into(),
            record.detection.channel.map_or(1, |channel| channel + 1).to_string(),
            seconds_text(seconds + event.onset),
            seconds_text(seconds + event.offset),
            format!("{low:.1}"),
            format!("{high:.1}"),
            unquoted(&event.label),
            event.confidence.map(|confidence| format!("{confidence:.3}")).unwrap_or_default(),
            unquoted(&record.path),
            seconds_text(event.onset),
        ]
    };
    (events + 1..).zip(&record.detection.events).try_for_each(|event| writeln!(out, "{}", cells(event).join("\t")))
}
