//! Which column of a table holds what.

use csv::StringRecord;

/// Columns of labels, as [`plain`] gives their names. In each row, the first that is not empty counts.
const LABELS: [&str; 10] = [
    "eventlabel",
    "label",
    "species",
    "annotation",
    "class",
    "manualid",
    "commonname",
    "speciescode",
    "autoid",
    "top1match",
];

/// Where an event's end is.
#[derive(Clone, Copy, Debug)]
pub enum End {
    Offset(usize),
    Duration(usize),
}

/// Positions in a row.
#[derive(Clone, Debug)]
pub struct Columns {
    /// Empty where the table has none.
    pub header: StringRecord,
    pub width: usize,
    pub onset: usize,
    pub end: End,
    pub labels: Vec<usize>,
    pub recording: Option<usize>,
    /// Kaleidoscope's folder of the recording.
    pub folder: Option<usize>,
    /// Raven's number for an event.
    pub selection: Option<usize>,
    pub file_offset: Option<usize>,
    pub confidence: Option<usize>,
    pub level: Option<usize>,
    /// The source's own level, and its ratio to the rest.
    pub source: [Option<usize>; 2],
    pub clock: Option<usize>,
    pub frequencies: Option<usize>,
    pub period: Option<usize>,
    /// The lowest and highest frequency of a box.
    pub band: Option<[usize; 2]>,
    pub verdict: Option<usize>,
    pub weight: Option<usize>,
    pub stratum_size: Option<usize>,
    pub doubtful: Option<usize>,
}

impl Columns {
    /// Onset, offset, label and confidence: from the first cell in a label track, and after a file's name in a DCASE
    /// table.
    pub fn headerless(onset: usize) -> Self {
        Self {
            header: StringRecord::new(),
            width: onset + 4,
            onset,
            end: End::Offset(onset + 1),
            labels: vec![onset + 2],
            recording: onset.checked_sub(1),
            folder: None,
            selection: None,
            file_offset: None,
            confidence: Some(onset + 3),
            level: None,
            source: [None; 2],
            clock: None,
            frequencies: None,
            period: None,
            band: None,
            verdict: None,
            weight: None,
            stratum_size: None,
            doubtful: None,
        }
    }

    /// The columns that a header names, with the labels in the one called `label` if that is given. A row that names no
    /// start and end is no header.
    pub fn named(header: &StringRecord, label: Option<&str>) -> Option<Result<Self, String>> {
        let names: Vec<String> = header.iter().map(plain).collect();
        let position = |name: &str| names.iter().position(|cell| cell == name);
        let find = |names: &[&str]| names.iter().find_map(|name| position(name));
        let onset =
            find(&["onset", "begintimes", "eventonset", "onsets", "start", "starts", "starttime", "starttimes"]);
        let offset = find(&["offset", "endtimes", "eventoffset", "offsets", "end", "ends", "endtime"]);
        let (onset, end) = match (onset, offset, find(&["duration", "durations", "deltatimes"])) {
            (Some(onset), Some(offset), _) => (onset, End::Offset(offset)),
            (Some(onset), None, Some(duration)) => (onset, End::Duration(duration)),
            // Kaleidoscope's `OFFSET` is from the file's start.
            (None, Some(onset), Some(duration)) if position("infile").is_some() => (onset, End::Duration(duration)),
            _ => return None,
        };
        let columns = Self {
            header: header.clone(),
            width: header.len(),
            onset,
            end,
            labels: match label {
                Some(label) => position(&plain(label)).into_iter().collect(),
                None => LABELS.into_iter().filter_map(position).collect(),
            },
            recording: find(&[
                "filename",
                "beginpath",
                "beginfile",
                "file",
                "audiofilename",
                "recording",
                "filepath",
                "infile",
            ]),
            folder: position("infile").and(position("folder")),
            selection: position("selection"),
            file_offset: position("fileoffsets"),
            confidence: position("confidence"),
            level: position("leveldb"),
            source: ["sourcedb", "snrdb"].map(position),
            clock: position("clocktime"),
            frequencies: position("frequencieshz"),
            period: position("periods"),
            band: find(&["lowhz", "lowfreqhz"]).zip(find(&["highhz", "highfreqhz"])).map(Into::into),
            verdict: position("verdict"),
            weight: position("weight"),
            stratum_size: position("stratumsize"),
            doubtful: position("doubtful"),
        };
        let (End::Offset(end) | End::Duration(end)) = end;
        let mut used = [onset, end]
            .into_iter()
            .chain(columns.labels.first().copied())
            .chain(columns.recording)
            .chain(columns.verdict);
        Some(match (used.find(|&column| names[column + 1..].contains(&names[column])), label) {
            (Some(column), _) => Err(format!("two columns are called {:?}", &header[column])),
            (_, Some(label)) if columns.labels.is_empty() => {
                Err(format!("no column is called {label:?}: it has {}", columns.listed()))
            }
            _ => Ok(columns),
        })
    }

    /// Whether a column has one of these plain names.
    pub fn is_called(&self, column: Option<usize>, names: &[&str]) -> bool {
        column.and_then(|column| self.header.get(column)).is_some_and(|name| names.contains(&plain(name).as_str()))
    }

    /// Whether it is a Raven table or an Audacity track, whose boxes may have no label, and whose cells have no quotes.
    pub fn is_drawn(&self) -> bool {
        self.selection.is_some() || (self.header.is_empty() && self.recording.is_none())
    }

    /// The header, for a message.
    pub fn listed(&self) -> String {
        let names: Vec<_> =
            self.header.iter().filter(|name| !name.is_empty()).map(|name| format!("{name:?}")).collect();
        names.join(", ")
    }
}

/// A column's name without case, spaces and punctuation.
pub fn plain(name: &str) -> String {
    name.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect()
}
