//! Finding a table's separator, header and quoting, and splitting it into rows.

use csv::StringRecord;

use super::columns::Columns;
use super::defuse;

/// The header may follow this many rows of titles.
pub const TITLE_ROWS: usize = 20;

pub const DELIMITERS: [u8; 3] = [b'\t', b';', b','];

/// How a table is laid out.
pub struct Layout {
    pub columns: Columns,
    delimiter: u8,
    quoting: bool,
    /// The rows up to the header, and the header.
    skipped: usize,
}

impl Layout {
    pub fn of(text: &str, label: Option<&str>) -> Result<Self, String> {
        let start = |delimiter: u8, quoting: bool| split(text, delimiter, quoting).take(TITLE_ROWS);
        let headed = DELIMITERS.into_iter().find_map(|delimiter| {
            start(delimiter, true)
                .find_map(|row| Some((Columns::named(&row, label)?, delimiter, row.position()?.byte())))
        });
        let headerless = || {
            let cases = DELIMITERS.into_iter().flat_map(|delimiter| [(delimiter, 0), (delimiter, 1)]);
            cases.into_iter().find_map(|(delimiter, onset)| {
                let row =
                    start(delimiter, true).chain(start(delimiter, false)).find(|row| times_at(row) == Some(onset))?;
                Some((Ok(Columns::headerless(onset)), delimiter, row.position()?.byte()))
            })
        };
        let (columns, delimiter, at) = match (headed.or_else(headerless), start(b'\t', false).next()) {
            (Some(found), _) => found,
            (None, Some(row)) if row.iter().any(|cell| cell.contains(|c: char| !";,\" ".contains(c))) => {
                return Err(format!(
                    "line {} is neither a header with the columns filename, onset, offset and event_label, or those of \
                     Raven, nor an Audacity label with a start and an end in seconds",
                    line_counter(text)(&row)
                ));
            }
            (None, _) => (Ok(Columns::headerless(0)), b',', 0),
        };
        let columns = columns?;
        // Raven and Audacity never quote, but a program that has saved their file again may quote every cell.
        let is_literal = columns.is_drawn() && delimiter == b'\t' && !text[at as usize..].trim_start().starts_with('"');
        let quoting = !swallows_rows(text, delimiter) && (!is_literal || quotes_a_break(text));
        let is_before = |row: &StringRecord| row.position().is_some_and(|position| position.byte() <= at);
        let skipped =
            if columns.header.is_empty() { 0 } else { start(delimiter, quoting).take_while(is_before).count() };
        Ok(Self { columns, delimiter, quoting, skipped })
    }

    /// Whether there is a header, or else the first row has a stretch of time and a label, as no other text would.
    pub fn starts_well(&self, text: &str) -> bool {
        let onset = self.columns.onset;
        let is_event = |(_, row): (usize, StringRecord)| {
            let times = [onset, onset + 1].map(|column| row.get(column).and_then(number));
            times[0].is_some() && times[0] <= times[1] && (onset + 3..=onset + 4).contains(&row.len())
        };
        !self.columns.header.is_empty() || self.rows(text).next().is_some_and(is_event)
    }

    /// The rows of events, each with its line.
    pub fn rows(&self, text: &str) -> impl Iterator<Item = (usize, StringRecord)> {
        let (rows, mut line) = (split(text, self.delimiter, self.quoting).skip(self.skipped), line_counter(text));
        // Tables that were joined repeat their header. Audacity gives frequencies a line that starts with a backslash.
        rows.filter(|row| *row != self.columns.header && &row[0] != "\\").map(move |row| {
            if self.quoting || !row.as_slice().contains('"') {
                return (line(&row), row);
            }
            (line(&row), row.iter().map(|cell| from_spreadsheet(cell).unwrap_or(cell.into())).collect())
        })
    }
}

pub fn split(text: &str, delimiter: u8, quoting: bool) -> impl Iterator<Item = StringRecord> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(delimiter).quoting(quoting).has_headers(false).flexible(true).trim(csv::Trim::All);
    reader.from_reader(text.as_bytes()).into_records().flatten().filter(|row| row.iter().any(|cell| !cell.is_empty()))
}

/// Gives the line of each row in turn. The CSV reader's own count is short after a blank line or a carriage return.
pub fn line_counter(text: &str) -> impl FnMut(&StringRecord) -> usize {
    let (mut line, mut counted) = (1, 0);
    move |row| {
        let rest = &text[row.position().map_or(0, csv::Position::byte) as usize..];
        let start = text.len() - rest.trim_start_matches(['\r', '\n']).len();
        let passed = &text[std::mem::replace(&mut counted, start)..start];
        line += passed.matches('\n').count().max(passed.matches('\r').count());
        line
    }
}

/// A cell's number, with a decimal point or comma.
pub fn number(cell: &str) -> Option<f64> {
    if cell.contains(',') { cell.replace(',', ".").parse() } else { cell.parse() }
        .ok()
        .filter(|number: &f64| number.is_finite())
}

/// A cell's yes or no.
pub fn flag(cell: &str) -> Option<bool> {
    match cell.to_lowercase().as_str() {
        "true" | "yes" | "1" => Some(true),
        "false" | "no" | "0" => Some(false),
        _ => None,
    }
}

/// The first of two numbers side by side.
fn times_at<'a>(cells: impl IntoIterator<Item = &'a str>) -> Option<usize> {
    let numbers: Vec<bool> = cells.into_iter().map(|cell| number(cell.trim()).is_some()).collect();
    numbers.windows(2).position(|pair| pair == [true, true])
}

/// Whether a quote that was never meant as one would take later rows into its cell.
fn swallows_rows(text: &str, delimiter: u8) -> bool {
    let holds_row =
        |cell: &str| cell.split(['\n', '\r']).skip(1).any(|line| times_at(line.split(char::from(delimiter))).is_some());
    text.contains('"') && split(text, delimiter, true).any(|row| row.iter().any(holds_row))
}

/// Whether a spreadsheet has put quotes round a cell of a tab-separated text, because it holds a tab or a line break.
fn quotes_a_break(text: &str) -> bool {
    let broken = |row: StringRecord| row.iter().find(|cell| cell.contains(['\t', '\n', '\r'])).map(String::from);
    let first = text.contains('"').then(|| split(text, b'\t', true).find_map(broken)).flatten();
    first.is_some_and(|cell| text.contains(&format!("\"{}\"", cell.replace('"', "\"\""))))
}

/// The text of a cell that a spreadsheet has put in quotes because it holds a quote or a comma.
fn from_spreadsheet(cell: &str) -> Option<String> {
    let inner = cell.strip_prefix('"')?.strip_suffix('"')?;
    (inner.contains(['"', ',']) && !inner.replace("\"\"", "").contains('"')).then(|| inner.replace("\"\"", "\""))
}

/// A cell for programs that know no quotes, with spaces for the tabs and line breaks that would split it.
pub fn unquoted(text: &str) -> String {
    let cell = defuse(text).replace(char::is_control, " ");
    if from_spreadsheet(&cell).is_some() { format!("'{cell}") } else { cell }
}
