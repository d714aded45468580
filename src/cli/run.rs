//! Running a detector over recordings, with progress.

use std::time::Instant;

use crate::audio::{self, Recording};
use crate::output::{Record, Survey};
use crate::pipeline::{Recogniser, Stages};
use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

use super::files::Notes;
use super::show::{self, count, length, note};

/// Sums over the recordings that gave a result.
#[derive(Default)]
pub struct Totals {
    pub read: usize,
    events: usize,
    seconds: f64,
}

/// Reports recordings that cannot be read, and a backend that fails. Only a failure of `keep` is an error.
pub fn listen(
    detector: &Recogniser<impl Stages>,
    recordings: &[Recording],
    survey: &mut Survey,
    mut keep: impl FnMut(Record) -> Result<()>,
) -> Result<Totals> {
    let bar = ProgressBar::new(0).with_style(ProgressStyle::with_template("{wide_bar} {percent}%, {msg}, {eta} left")?);
    if !bar.is_hidden() {
        bar.set_length(audio::estimate_seconds(recordings, detector.front.options.time_expansion) as u64);
    }
    let (start, mut totals, mut kept) = (Instant::now(), Totals::default(), Ok(()));
    let speed = |seconds: f64| format!("{:.0}x real time", seconds / start.elapsed().as_secs_f64());
    let progress = |seconds: f64| {
        bar.set_position(seconds as u64);
        bar.set_message(speed(seconds));
    };
    let mut notes = Notes::default();
    let outcome = detector.detect_files(recordings, progress, |recording, detection| {
        match detection {
            Ok(detection) => {
                if !detection.notes.is_empty() {
                    bar.suspend(|| notes.print(&recording.path, &detection.notes));
                }
                totals.read += 1;
                totals.events += detection.events.len();
                totals.seconds += detection.duration;
                survey.add(&recording.name, &detection);
                kept = keep(Record::new(recording, detection));
            }
            Err(error) => {
                survey.fail(&recording.name, &error);
                bar.suspend(|| show::error(error));
            }
        }
        if kept.is_ok() { std::ops::ControlFlow::Continue(()) } else { std::ops::ControlFlow::Break(()) }
    });
    bar.finish_and_clear();
    drop(notes);
    kept?;
    outcome.unwrap_or_else(show::error);
    if let Some(cause) = detector.fell_back() {
        note(format_args!("finished on the CPU, since {cause}"));
    }
    if totals.read > 0 {
        let found = format!("{} in {}", count(totals.events, "event"), count(totals.read, "recording"));
        let (length, speed) = (length(totals.seconds), speed(totals.seconds));
        note(format_args!("{found}, {length} of audio, at {speed} on {}", detector.backend()));
    }
    Ok(totals)
}
