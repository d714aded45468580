//! Which column of a table holds what.

use csv::StringRecord;

/// Positions in a row.
#[derive(Clone, Copy, Debug)]
pub struct Columns {
    pub width: usize,
    pub onset: usize,
    pub offset: usize,
    pub label: Option<usize>,
    pub recording: Option<usize>,
    /// Raven's number for an event.
    pub selection: Option<usize>,
    pub file_offset: Option<usize>,
    pub confidence: Option<usize>,
    pub level: Option<usize>,
    pub clock: Option<usize>,
    pub frequencies: Option<usize>,
    pub period: Option<usize>,
}

impl Columns {
    /// A label track has no header.
    pub const AUDACITY: Self = Self {
        width: 3,
        onset: 0,
        offset: 1,
        label: Some(2),
        recording: None,
        selection: None,
        file_offset: None,
        confidence: None,
        level: None,
        clock: None,
        frequencies: None,
        period: None,
    };

    /// The columns that a header names, ignoring case, spaces and punctuation. A row that names no onset and offset
    /// is no header.
    pub fn named(header: &StringRecord) -> Option<Result<Self, String>> {
        let plain: Vec<String> =
            header.iter().map(|cell| cell.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect()).collect();
        let find = |names: &[&str]| names.iter().find_map(|name| plain.iter().position(|cell| cell == name));
        let columns = Self {
            width: header.len(),
            onset: find(&[
                "onset",
                "begintimes",
                "eventonset",
                "onsets",
                "start",
                "starts",
                "starttime",
                "starttimes",
            ])?,
            offset: find(&["offset", "endtimes", "eventoffset", "offsets", "end", "ends", "endtime"])?,
            label: find(&["eventlabel", "label", "species", "annotation", "class", "commonname", "speciescode"]),
            recording: find(&["filename", "beginpath", "beginfile", "file", "audiofilename", "recording"]),
            selection: find(&["selection"]),
            file_offset: find(&["fileoffsets"]),
            confidence: find(&["confidence"]),
            level: find(&["leveldb"]),
            clock: find(&["clocktime"]),
            frequencies: find(&["frequencieshz"]),
            period: find(&["periods"]),
        };
        let used = [Some(columns.onset), Some(columns.offset), columns.label, columns.recording];
        Some(match used.into_iter().flatten().find(|&column| plain[column + 1..].contains(&plain[column])) {
            Some(column) => Err(format!("two columns are called {:?}", &header[column])),
            None => Ok(columns),
        })
    }
}
