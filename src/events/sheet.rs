//! Tables with named columns that are not of events, also after a spreadsheet has saved them.

use std::path::Path;

use csv::StringRecord;

use super::columns::plain;
use super::read::read_text;
use super::restore;
use super::rows::{DELIMITERS, TITLE_ROWS, flag, line_counter, number, split};
use crate::error::{Error, Result};

/// A row, whose cells are found by their columns' names.
pub struct SheetRow<'a> {
    header: &'a [String],
    cells: &'a StringRecord,
}

impl SheetRow<'_> {
    /// Empty where there is no such column. The name is in lower case, without punctuation.
    pub fn text(&self, column: &str) -> &str {
        restore(self.header.iter().position(|name| name == column).and_then(|at| self.cells.get(at)).unwrap_or(""))
    }

    /// Absent where the cell is empty, or holds R's mark for that.
    pub fn given(&self, column: &str) -> Option<&str> {
        Some(self.text(column)).filter(|cell| !["", "NA"].contains(cell))
    }

    pub fn number(&self, column: &str) -> Result<Option<f64>, String> {
        let parse = |cell: &str| number(cell).ok_or_else(|| format!("{cell:?} is not a plain number"));
        self.given(column).map(parse).transpose()
    }

    pub fn flag(&self, column: &str) -> Result<Option<bool>, String> {
        self.given(column)
            .map(|cell| flag(cell).ok_or_else(|| format!("{cell:?} is neither TRUE nor FALSE")))
            .transpose()
    }
}

/// The separator, and the header and its position, if a row names one of each list of columns.
fn header(text: &str, needed: &[&[&str]]) -> Option<(u8, usize, StringRecord)> {
    let has =
        |row: &StringRecord, names: &[&str]| row.iter().any(|cell| names.iter().any(|name| plain(cell) == plain(name)));
    DELIMITERS.into_iter().find_map(|delimiter| {
        let mut start = split(text, delimiter, true).take(TITLE_ROWS).enumerate();
        start.find(|(_, row)| needed.iter().all(|names| has(row, names))).map(|(at, row)| (delimiter, at, row))
    })
}

/// Whether a file that starts with these bytes has the `needed` columns.
pub fn has_columns(start: &[u8], needed: &[&[&str]]) -> bool {
    header(&encoding_rs::UTF_8.decode(start).0, needed).is_some()
}

/// Visits each row of a table that has one of each list of `needed` columns.
pub fn read_sheet(
    path: &Path,
    needed: &[&[&str]],
    mut visit: impl FnMut(SheetRow) -> Result<(), String>,
) -> Result<()> {
    let text = read_text(path)?;
    let (delimiter, at, first) = header(&text, needed).ok_or_else(|| {
        let names: Vec<&str> = needed.iter().map(|names| names[0]).collect();
        Error::content(path, format!("no header row has the columns {}", names.join(" and ")))
    })?;
    let (header, mut line): (Vec<String>, _) = (first.iter().map(plain).collect(), line_counter(&text));
    let is_needed = |name: &String| needed.iter().copied().flatten().any(|needed| plain(needed) == *name);
    if let Some(at) = (0..header.len()).find(|&at| is_needed(&header[at]) && header[..at].contains(&header[at])) {
        return Err(Error::content(path, format!("two columns are called {:?}", &first[at])));
    }
    for cells in split(&text, delimiter, true).skip(at + 1).filter(|cells| *cells != first) {
        let outcome = match cells.iter().skip(header.len()).all(str::is_empty) {
            true => visit(SheetRow { header: &header, cells: &cells }),
            false => {
                Err("it has more cells than there are columns: put quotes round cells that hold the separator".into())
            }
        };
        outcome.map_err(|problem| Error::content(path, format!("line {}: {problem}", line(&cells))))?;
    }
    Ok(())
}
