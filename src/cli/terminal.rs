//! Results for a person at a terminal.

use std::collections::BTreeMap;
use std::io;

use crate::output::Record;

use super::show::{length, print, table, timeline};

/// More timelines than this would scroll away.
const TIMELINES: usize = 3;

#[derive(Default)]
pub struct Summary {
    first: Vec<Record>,
    recordings: usize,
    /// Each class's events, seconds and sum of confidences.
    classes: BTreeMap<String, (usize, f64, f32)>,
}

impl Summary {
    pub fn add(&mut self, record: Record) {
        for event in &record.detection.events {
            let (events, seconds, confidence) = self.classes.entry(event.label.clone()).or_default();
            *events += 1;
            *seconds += event.offset - event.onset;
            *confidence += event.confidence.unwrap_or(0.0);
        }
        self.recordings += 1;
        if self.first.len() < TIMELINES && !record.detection.events.is_empty() {
            self.first.push(record);
        }
    }

    pub fn print(&self) -> io::Result<()> {
        for Record { name, detection, .. } in &self.first {
            print(format_args!("\n{}", timeline(&[(name, &detection.events)], detection.duration)))?;
        }
        let row = |(name, &(events, seconds, confidence)): (&String, &(usize, f64, f32))| {
            [name.clone(), events.to_string(), length(seconds), format!("{:.2}", confidence / events as f32)]
        };
        if !self.classes.is_empty() {
            print(format_args!(
                "\n{}",
                table(["class", "events", "sounding", "mean confidence"], self.classes.iter().map(row))
            ))?;
            let shown = if self.recordings > TIMELINES { "Only the first timelines are shown. " } else { "" };
            print(format_args!("\n{shown}For every event, add -o found.tsv or -o report.html."))?;
        }
        Ok(())
    }
}
