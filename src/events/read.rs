//! Estimator DCASE tables, Raven selection tables and Audacity label tracks, also after a spreadsheet has saved them.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use csv::StringRecord;

use super::columns::Columns;
use super::{Event, restore};
use crate::audio::files_below;
use crate::error::{Error, Result};

/// Events by the name of their recording. An empty list says that the recording was reviewed and holds none.
pub type Table = BTreeMap<String, Vec<Event>>;

/// The label of a box that was drawn in Raven or Audacity and never named. It is no class.
pub const UNNAMED: &str = "(unnamed)";

/// The header may follow this many rows of titles.
const TITLE_ROWS: usize = 20;

/// No recording lasts this long: a year, in seconds.
const MAX_SECONDS: f64 = 3.2e7;

/// Ten million events fit in less.
const MAX_BYTES: u64 = 1 << 30;

/// Reads a file of labels, or all the `.txt`, `.tsv` and `.csv` files below a folder.
///
/// A file that names no recordings belongs to the one that shares its name, as `dawn.txt` and
/// `dawn.Table.1.selections.txt` do with `dawn.wav`.
pub fn read_table(path: &Path) -> Result<Table> {
    let files = if path.is_dir() { files_below(path, &["txt", "tsv", "csv"])? } else { vec![(path.to_owned(), 1)] };
    let (mut table, mut read) = (Table::new(), 0);
    for (file, depth) in files {
        let name = crate::audio::tail(&file, depth);
        // Recorders leave these beside their audio.
        if path.is_dir() && ["config.txt", "_summary.txt"].iter().any(|end| name.to_lowercase().ends_with(end)) {
            continue;
        }
        parse(&read_text(&file)?, &recording_of(&name), &mut table)
            .map_err(|problem| Error::content(&file, problem))?;
        read += 1;
    }
    if read == 0 { Err(Error::content(path, "this folder holds no label files")) } else { Ok(table) }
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

/// A label file's name, less its extension and what Raven adds.
fn recording_of(name: &str) -> String {
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    let lower = stem.to_ascii_lowercase();
    stem[..lower.rfind(".table.").or(lower.rfind(".selections")).unwrap_or(stem.len())].to_owned()
}

fn parse(text: &str, recording: &str, table: &mut Table) -> Result<(), String> {
    let rows = |delimiter: u8| {
        let mut reader = csv::ReaderBuilder::new();
        reader.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
        reader
            .from_reader(text.as_bytes())
            .into_records()
            .flatten()
            .filter(|row| row.iter().any(|cell| !cell.is_empty()))
    };
    let delimiters = [b'\t', b';', b','];
    for delimiter in delimiters {
        let mut rows = rows(delimiter);
        if let Some((columns, header)) =
            rows.by_ref().take(TITLE_ROWS).find_map(|row| Some((Columns::named(&row)?, row)))
        {
            return add_rows(rows.filter(|row| *row != header), &columns?, recording, table);
        }
    }
    let is_track = |row: StringRecord| row.len() >= 2 && row.iter().take(2).all(|cell| seconds("time", cell).is_ok());
    match delimiters.into_iter().find(|&delimiter| rows(delimiter).next().is_none_or(is_track)) {
        // Audacity puts a label's frequencies on a line of their own, after a backslash.
        Some(delimiter) => add_rows(rows(delimiter).filter(|row| &row[0] != "\\"), &Columns::AUDACITY, recording, table),
        None => Err("no header row with the columns filename, onset, offset and event_label, and no Raven table or Audacity track".into()),
    }
}

fn add_rows(
    rows: impl Iterator<Item = StringRecord>,
    columns: &Columns,
    recording: &str,
    table: &mut Table,
) -> Result<(), String> {
    if columns.recording.is_none() {
        table.entry(recording.to_owned()).or_default();
    }
    let mut selections = HashSet::new();
    for row in rows {
        let line = row.position().map_or(0, csv::Position::line);
        if row.iter().skip(columns.width).any(|cell| !cell.is_empty()) {
            return Err(format!(
                "line {line} has more cells than there are columns: put quotes round cells that hold the separator"
            ));
        }
        let cell = |column: Option<usize>| column.and_then(|column| row.get(column)).unwrap_or("");
        let name = if columns.recording.is_some() { restore(cell(columns.recording)) } else { recording };
        let event = event(columns, cell).map_err(|problem| format!("line {line}: {problem}"))?;
        if name.is_empty() {
            return Err(format!("line {line}: the file name is missing"));
        }
        // Raven repeats a selection for each of its views.
        let fresh = |event: &Event| {
            columns.selection.is_none()
                || selections.insert((cell(columns.selection).to_owned(), name.to_owned(), event.onset.to_bits()))
        };
        table.entry(name.to_owned()).or_default().extend(event.filter(fresh));
    }
    Ok(())
}

fn event<'a>(columns: &Columns, cell: impl Fn(Option<usize>) -> &'a str) -> Result<Option<Event>, String> {
    let [onset, offset, label] = [Some(columns.onset), Some(columns.offset), columns.label].map(&cell);
    if [onset, offset, label].iter().all(|cell| cell.is_empty()) {
        return Ok(None);
    }
    let (mut start, mut end) = (seconds("onset", onset)?, seconds("offset", offset)?);
    if end < start {
        return Err(format!("the offset {offset} is before the onset {onset}"));
    }
    let drawn = columns.selection.is_some() || columns.recording.is_none();
    if label.is_empty() && !(drawn && columns.label.is_some()) {
        return Err(
            "the label is missing: give every event one, in a column called event_label, Species or Annotation".into(),
        );
    }
    // Over several files, Raven's times accumulate, and only this column counts from the file's start.
    if columns.file_offset.is_some() {
        let within = seconds("file offset", cell(columns.file_offset))?;
        (start, end) = (within, ((within + end - start) * 1e9).round() / 1e9);
    }
    let number =
        |column: Option<usize>| cell(column).replace(',', ".").parse().ok().filter(|number: &f32| number.is_finite());
    let (confidence, level_db, clock_time) =
        (number(columns.confidence), number(columns.level), cell(columns.clock).parse().ok());
    let frequencies_hz = cell(columns.frequencies).split(' ').filter_map(|hz| hz.parse().ok()).collect();
    Ok(Some(Event {
        confidence,
        level_db,
        clock_time,
        frequencies_hz,
        period_s: number(columns.period),
        ..Event::new(start, end, if label.is_empty() { UNNAMED } else { restore(label) })
    }))
}

fn seconds(column: &str, cell: &str) -> Result<f64, String> {
    let value = cell.replace(',', ".").parse().ok().filter(|value| (0.0..MAX_SECONDS).contains(value));
    value.ok_or_else(|| format!("the {column} {cell:?} is not a plain number of seconds, such as 1234.5"))
}
