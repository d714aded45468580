//! Reading events from the tables of DCASE, Raven, Audacity, BirdNET and Kaleidoscope, also after a spreadsheet has
//! saved them, and from JSON lines.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use csv::StringRecord;
use serde::Deserialize;

use super::columns::{Columns, End};
use super::label_files::{EXTENSIONS, is_settings, recording_of};
use super::rows::{Layout, flag, number};

use super::verdict::{Review, Verdict, check_verdicts};
use super::{Event, restore};
use crate::audio::{files_below, tail};
use crate::error::{Error, Result};

/// Events by the name of their recording. An empty list says that the recording was reviewed and holds none.
pub type Table = BTreeMap<String, Vec<Event>>;

/// The label of a box that was drawn in Raven or Audacity and never named. It is no class.
pub const UNNAMED: &str = "(unnamed)";

/// No recording lasts this long: a year, in seconds.
const MAX_SECONDS: f64 = 3.2e7;

/// Ten million events fit in less.
const MAX_BYTES: u64 = 1 << 30;

/// Reads a file of labels, or all the `.txt`, `.tsv`, `.csv` and `.jsonl` files below a folder.
///
/// A file that names no recordings belongs to the one that shares its name, as `dawn.txt` and
/// `dawn.Table.1.selections.txt` do with `dawn.wav`.
pub fn read_table(path: &Path) -> Result<Table> {
    read_table_by(path, None)
}

/// The same, with the labels in the column of this name, where a table has a header.
pub fn read_table_by(path: &Path, label_column: Option<&str>) -> Result<Table> {
    let (mut files, mut skipped) = (vec![(path.to_owned(), 1)], Vec::new());
    if path.is_dir() {
        files = files_below(path, &EXTENSIONS, &mut skipped)?;
        files.retain(|(file, _)| !is_settings(&tail(file, 1)));
    }
    // Labels that are left out would turn their recordings' events into mistakes.
    if let Some(lost) = skipped.into_iter().find(|entry| entry.is_loss) {
        return Err(lost.error);
    }
    if files.is_empty() {
        return Err(Error::content(path, "this folder holds no label files"));
    }
    let mut table = Table::new();
    for (file, depth) in files {
        parse(&read_text(&file)?, &tail(&file, depth), label_column, &mut table)
            .map_err(|problem| Error::content(&file, problem))?;
    }
    let verdicts = table.values().flatten().filter_map(|event| Some((event.label.as_str(), event.verdict()?)));
    check_verdicts(verdicts).map_err(|problem| Error::content(path, problem))?;
    Ok(table)
}

/// The events in a table of one recording, whatever it calls that.
pub fn read_recording(path: &Path) -> Result<Vec<Event>> {
    sole_recording(read_table(path)?)
}

pub(crate) fn sole_recording(table: Table) -> Result<Vec<Event>> {
    if table.len() > 1 {
        return Err(Error::Invalid(format!("these events should be of one recording, and are of {}", table.len())));
    }
    Ok(table.into_values().flatten().collect())
}

/// A table's text, in UTF-8 or, with a byte order mark, UTF-16.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    if path.metadata().map_err(Error::io(path))?.len() > MAX_BYTES {
        return Err(Error::content(path, "a table of events can be at most 1 GB"));
    }
    match encoding_rs::UTF_8.decode(&std::fs::read(path).map_err(Error::io(path))?) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(Error::content(path, "this is not UTF-8 text: save it as \"CSV UTF-8\" or \"Unicode text\"")),
    }
}

/// Whether a text starts as a table of events or frames does.
pub(crate) fn is_table(start: &str) -> bool {
    let is_json =
        start.starts_with("{\"") && start.lines().next().is_some_and(|line| line.contains("\"event_label\":"));
    // A table of frames can have a class with a column's name.
    is_json
        || start.starts_with("onset\toffset\t")
        || Layout::of(start, None).is_ok_and(|layout| layout.starts_well(start))
}

fn parse(text: &str, file: &str, label_column: Option<&str>, table: &mut Table) -> Result<(), String> {
    let recording = recording_of(file);
    if text.trim_start().starts_with("{\"") || file.to_ascii_lowercase().ends_with(".jsonl") {
        return parse_json_lines(text, &recording, table);
    }
    let layout = Layout::of(text, label_column)?;
    let (columns, is_birdnet) = (&layout.columns, file.to_ascii_lowercase().contains(".birdnet."));
    if columns.recording.is_none() {
        table.entry(recording.clone()).or_default();
    }
    let (mut selections, mut spans) = (HashSet::new(), BTreeMap::new());
    let may_run_on = columns.file_offset.is_none() && columns.is_called(columns.recording, &["beginfile", "beginpath"]);
    for (line, cells) in layout.rows(text) {
        let row = Row { columns, cells: &cells, is_birdnet };
        let on_line = |problem: String| format!("line {line}: {problem}");
        let event = row.event().map_err(on_line)?;
        let name = row.recording().map_err(on_line)?.unwrap_or_else(|| recording.clone());
        if let Some(event) = event.as_ref().filter(|_| may_run_on) {
            let [first, last] = spans.entry(name.clone()).or_insert([event.onset; 2]);
            (*first, *last) = (event.onset.min(*first), event.onset.max(*last));
        }
        // Raven repeats a selection for each of its views.
        let fresh = |event: &Event| {
            columns.selection.is_none()
                || selections.insert((row.cell(columns.selection).to_owned(), name.clone(), event.onset.to_bits()))
        };
        let event = event.filter(fresh);
        table.entry(name).or_default().extend(event);
    }
    // Raven's times run on from one file to the next. Only if two files' times overlap can they be each file's own.
    let mut spans: Vec<[f64; 2]> = spans.into_values().collect();
    spans.sort_by(|a, b| a[0].total_cmp(&b[0]));
    if spans.len() > 1 && spans.windows(2).all(|pair| pair[0][1] < pair[1][0]) {
        return Err(
            "its times run on from one recording to the next, and it lacks the column \"File Offset (s)\": add \
                    that measurement in Raven, and save the table again"
                .into(),
        );
    }
    Ok(())
}

/// Results, or the lines of a live feed, in which an event's stop repeats its start.
fn parse_json_lines(text: &str, recording: &str, table: &mut Table) -> Result<(), String> {
    #[derive(Deserialize)]
    struct Line {
        r#type: Option<String>,
        filename: Option<String>,
        low_hz: Option<f32>,
        high_hz: Option<f32>,
        #[serde(flatten)]
        event: Event,
    }
    let mut own = Table::new();
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        let Line { r#type, filename, low_hz, high_hz, mut event } =
            serde_json::from_str(line).map_err(|cause| format!("line {number} is no event in JSON: {cause}"))?;
        if !(0.0 <= event.onset && event.onset <= event.offset && event.offset < MAX_SECONDS) {
            return Err(format!("line {number}: {} to {} is no stretch of a recording", event.onset, event.offset));
        }
        if event.label.is_empty() {
            return Err(format!("line {number}: the label is missing"));
        }
        event.band_hz = low_hz.zip(high_hz).filter(|(low, high)| low < high).map(Into::into);
        let events = own.entry(filename.unwrap_or_else(|| recording.to_owned())).or_default();
        events.extend((r#type.as_deref() != Some("start")).then_some(event));
    }
    for (name, mut events) in own {
        // They are written as they end.
        events.sort_by(|a, b| a.onset.total_cmp(&b.onset));
        table.entry(name).or_default().extend(events);
    }
    Ok(())
}

struct Row<'a> {
    columns: &'a Columns,
    cells: &'a StringRecord,
    /// Whether the file is named as BirdNET's are.
    is_birdnet: bool,
}

impl Row<'_> {
    fn cell(&self, column: impl Into<Option<usize>>) -> &str {
        column.into().and_then(|column| self.cells.get(column)).unwrap_or("")
    }

    fn recording(&self) -> Result<Option<String>, String> {
        match (restore(self.cell(self.columns.recording)), self.cell(self.columns.folder)) {
            _ if self.columns.recording.is_none() => Ok(None),
            ("", _) => Err("the file name is missing".into()),
            (name, "") => Ok(Some(name.to_owned())),
            (name, folder) => Ok(Some(format!("{folder}/{name}"))),
        }
    }

    /// Absent where the row says that its recording was reviewed, and no more.
    fn event(&self) -> Result<Option<Event>, String> {
        let columns = self.columns;
        let number = |column: Option<usize>| number(self.cell(column)).map(|number| number as f32);
        let confidence = number(columns.confidence);
        let is_stray = columns.header.is_empty() && !self.cell(columns.confidence).is_empty() && confidence.is_none();
        if is_stray || self.cells.iter().skip(columns.width).any(|cell| !cell.is_empty()) {
            return Err(
                "it has more cells than there are columns: put quotes round cells that hold the separator".into()
            );
        }
        let (End::Offset(end) | End::Duration(end)) = columns.end;
        if [columns.onset, end].iter().chain(&columns.labels).all(|&column| self.cell(column).is_empty()) {
            return Ok(None);
        }
        let (onset, offset) = self.times()?;
        Ok(self.label()?.map(|label| Event {
            confidence,
            level_db: number(columns.level),
            source_db: number(columns.source[0]),
            snr_db: number(columns.source[1]),
            clock_time: self.cell(columns.clock).parse().ok(),
            frequencies_hz: self.cell(columns.frequencies).split(' ').filter_map(|hz| hz.parse().ok()).collect(),
            period_s: number(columns.period),
            band_hz: columns
                .band
                .and_then(|[low, high]| Some([number(Some(low))?, number(Some(high))?]))
                .filter(|[low, high]| low < high),
            review: self.review(label),
            ..Event::new(onset, offset, label)
        }))
    }

    fn review(&self, label: &str) -> Option<Box<Review>> {
        let count = |column: Option<usize>| number(self.cell(column)).filter(|count| (1e-3..1e12).contains(count));
        Some(Box::new(Review {
            verdict: Verdict::of(restore(self.cell(self.columns.verdict?)), label),
            weight: count(self.columns.weight),
            stratum_size: count(self.columns.stratum_size),
            doubtful: flag(self.cell(self.columns.doubtful)).unwrap_or(false),
        }))
    }

    fn times(&self) -> Result<(f64, f64), String> {
        let (columns, onset) = (self.columns, seconds("onset", self.cell(self.columns.onset))?);
        let sum = |start: f64, length: f64| ((start + length) * 1e9).round() / 1e9;
        let offset = match columns.end {
            End::Offset(column) => seconds("offset", self.cell(column))?,
            End::Duration(column) => sum(onset, seconds("duration", self.cell(column))?).max(onset),
        };
        if offset < onset {
            return Err(format!("the offset {offset} is before the onset {onset}"));
        }
        // Over several files, Raven's times accumulate, and only this column counts from the file's start.
        let Some(column) = columns.file_offset else { return Ok((onset, offset)) };
        let within = seconds("file offset", self.cell(column))?;
        Ok((within, sum(within, offset - onset).max(within)))
    }

    /// Absent where BirdNET heard nothing.
    fn label(&self) -> Result<Option<&str>, String> {
        let columns = self.columns;
        let column = columns.labels.iter().copied().find(|&column| !self.cell(column).is_empty());
        Ok(Some(match restore(self.cell(column)) {
            "" if columns.labels.is_empty() => {
                return Err(format!("no column holds labels: name one of {} with --label-column", columns.listed()));
            }
            "" if columns.is_drawn() || columns.recording.is_none() => UNNAMED,
            "" if columns.is_called(columns.recording, &["infile"]) => UNNAMED,
            "" => return Err("the label is missing".into()),
            "nocall" if self.is_birdnet || columns.is_called(column, &["commonname", "speciescode"]) => {
                return Ok(None);
            }
            "NoID" if columns.is_called(column, &["manualid", "autoid", "top1match"]) => UNNAMED,
            // BirdNET's tracks give the scientific name, and then the common one that its tables give.
            both if self.is_birdnet && columns.header.is_empty() => {
                both.split_once(", ").or(both.split_once('_')).map_or(both, |(_, common)| common)
            }
            label => label,
        }))
    }
}

fn seconds(column: &str, cell: &str) -> Result<f64, String> {
    match number(cell) {
        Some(value) if (0.0..MAX_SECONDS).contains(&value) => Ok(value),
        Some(value) if value > 0.0 => Err(format!(
            "the {column} {cell:?} is over a year, and looks like a Unix time: give seconds from the recording's start"
        )),
        _ => Err(format!("the {column} {cell:?} is not a plain number of seconds, such as 1234.5")),
    }
}
