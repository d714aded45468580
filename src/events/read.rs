//! Reading a table of events, also after a spreadsheet has saved it.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Event, restore};
use crate::error::{Error, Result};

/// Events by the name of their recording. A row that names a recording and nothing else gives it an empty list.
pub type Table = BTreeMap<String, Vec<Event>>;

/// What the recording, onset, offset and label columns can be called, without case, spaces or punctuation.
const COLUMNS: [&[&str]; 4] = [
    &["filename", "file", "audiofilename", "recording"],
    &["onset", "start", "starttime", "eventonset", "onsets", "starts"],
    &["offset", "end", "endtime", "eventoffset", "offsets", "ends"],
    &["eventlabel", "label", "class", "species"],
];

/// The header may follow this many rows of titles.
const TITLE_ROWS: usize = 20;

/// No recording lasts this long: a year, in seconds.
const MAX_SECONDS: f64 = 3.2e7;

/// Reads a table with the columns `filename`, `onset`, `offset` and `event_label`, in any order, separated by tabs,
/// commas or semicolons.
pub fn read_table(path: &Path) -> Result<Table> {
    let bytes = std::fs::read(path).map_err(Error::io(path))?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        return Err(Error::content(path, "this is not UTF-8 text: save it as \"CSV UTF-8\" or \"Unicode text\""));
    }
    parse(&text).map_err(|problem| Error::content(path, problem))
}

fn parse(text: &str) -> Result<Table, String> {
    for delimiter in [b'\t', b';', b','] {
        let mut reader = csv::ReaderBuilder::new();
        reader.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
        let mut rows = reader.from_reader(text.as_bytes()).into_records();
        let Some((header, columns)) =
            rows.by_ref().take(TITLE_ROWS).flatten().find_map(|row| Some((row.clone(), columns(&row)?)))
        else {
            continue;
        };
        let mut table = Table::new();
        for row in rows {
            let row = row.map_err(|cause| cause.to_string())?;
            let line = row.position().map_or(0, csv::Position::line);
            if row.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
                return Err(format!(
                    "line {line} has more cells than the header: put quotes round cells that hold the separator"
                ));
            }
            if row != header {
                add_row(&mut table, columns.map(|column| row.get(column).unwrap_or("")))
                    .map_err(|problem| format!("line {line}: {problem}"))?;
            }
        }
        return Ok(table);
    }
    Err("no header row with the columns filename, onset, offset and event_label".into())
}

fn columns(header: &csv::StringRecord) -> Option<[usize; 4]> {
    let plain: Vec<String> =
        header.iter().map(|cell| cell.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect()).collect();
    let find = |names: &[&str]| names.iter().find_map(|name| plain.iter().position(|cell| cell == name));
    Some([find(COLUMNS[0])?, find(COLUMNS[1])?, find(COLUMNS[2])?, find(COLUMNS[3])?])
}

fn add_row(table: &mut Table, [recording, onset, offset, label]: [&str; 4]) -> Result<(), String> {
    let no_event = [onset, offset, label].iter().all(|cell| cell.is_empty());
    if recording.is_empty() {
        return if no_event { Ok(()) } else { Err("the file name is missing".into()) };
    }
    let events = table.entry(restore(recording).to_owned()).or_default();
    if no_event {
        return Ok(());
    }
    let event = Event::new(seconds("onset", onset)?, seconds("offset", offset)?, restore(label));
    if event.offset < event.onset {
        return Err(format!("the offset {offset} is before the onset {onset}"));
    }
    if label.is_empty() {
        return Err("the label is missing".into());
    }
    events.push(event);
    Ok(())
}

fn seconds(column: &str, cell: &str) -> Result<f64, String> {
    let value = cell.replace(',', ".").parse().ok().filter(|value| (0.0..MAX_SECONDS).contains(value));
    value.ok_or_else(|| format!("the {column} {cell:?} is not a plain number of seconds, such as 1234.5"))
}
