//! Text for people: notes, tables and timelines.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::events::Event;

/// Characters in a timeline's lane.
const LANE: usize = 64;

/// A line on standard error. If that is closed, there is nobody to tell.
pub fn note(text: impl Display) {
    _ = writeln!(io::stderr(), "{}", plain(&text.to_string()));
}

pub fn error(text: impl Display) {
    note(format_args!("error: {text}"));
}

/// Whether an output has standard output to itself.
static TAKEN: AtomicBool = AtomicBool::new(false);

/// Sends all later text to standard error, so that a file can go to standard output.
pub fn give_up_standard_output() {
    TAKEN.store(true, Ordering::Relaxed);
}

/// Lines on standard output.
pub fn print(text: impl Display) -> io::Result<()> {
    if TAKEN.load(Ordering::Relaxed) { writeln!(io::stderr(), "{text}") } else { writeln!(io::stdout(), "{text}") }
}

pub fn json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    Ok(print(serde_json::to_string_pretty(value)?)?)
}

/// Users' text without the control characters that would break a line or drive the terminal.
pub fn plain(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// A number of things.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A duration, in the unit that suits it.
pub fn length(seconds: f64) -> String {
    match seconds {
        ..120.0 => format!("{seconds:.1} s"),
        ..7200.0 => format!("{:.1} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

/// A share with three decimals, or a dash where it is undefined.
pub fn share(value: Option<f64>) -> String {
    value.map_or("-".into(), |value| format!("{value:.3}"))
}

/// Columns padded to line up: the first to the left, and the rest to the right.
pub fn table<'a>(
    header: impl IntoIterator<Item = &'a str>,
    rows: impl Iterator<Item = impl AsRef<[String]>>,
) -> String {
    let mut cells: Vec<Vec<String>> = vec![header.into_iter().map(plain).collect()];
    cells.extend(rows.map(|row| row.as_ref().iter().map(|cell| plain(cell)).collect()));
    let width = |column: usize| cells.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let (widths, rows): (Vec<usize>, _) = ((0..cells[0].len()).map(width).collect(), &cells);
    let cell = |(column, (cell, &width)): (usize, (&String, &usize))| match column {
        0 => format!("{cell:<width$}"),
        _ => format!("  {cell:>width$}"),
    };
    let lines: Vec<String> = rows.iter().map(|row| row.iter().zip(&widths).enumerate().map(cell).collect()).collect();
    lines.iter().map(|line| line.trim_end()).collect::<Vec<_>>().join("\n")
}

/// For each titled list of events: the number of sources over time, and a lane for each class.
pub fn timeline(lists: &[(&str, &[Event])], duration: f64) -> String {
    let labels: BTreeSet<&str> =
        lists.iter().flat_map(|(_, events)| *events).map(|event| event.label.as_str()).collect();
    let width = labels.iter().map(|label| plain(label).chars().count()).fold("count".len(), usize::max);
    let times = || (0..LANE).map(|cell| (cell as f64 + 0.5) * duration / LANE as f64);
    let mut lines = Vec::new();
    for (title, events) in lists {
        let sounding = |time: f64| events.iter().filter(move |event| (event.onset..event.offset).contains(&time));
        let digit = |time: f64| char::from_digit(sounding(time).count() as u32, 10).unwrap_or('+');
        lines.push(plain(title));
        lines.push(format!("  {:width$}  {}", "count", times().map(digit).collect::<String>()));
        for label in &labels {
            // An event too short to cover a cell's middle still shows.
            let near = |time: f64| {
                events.iter().any(|event| {
                    event.label == *label
                        && ((event.onset + event.offset) / 2.0 - time).abs() <= duration / (2 * LANE) as f64
                })
            };
            let mark = |time: f64| match sounding(time).any(|event| event.label == *label) {
                true => '█',
                false if near(time) => '|',
                false => '·',
            };
            lines.push(format!("  {:width$}  {}", plain(label), times().map(mark).collect::<String>()));
        }
    }
    lines.push(format!("  {:width$}  0 s{:>2$}", "", length(duration), LANE - 3));
    lines.join("\n")
}
