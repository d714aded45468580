//! The journal beside an output, in which finished recordings outlast a kill or a full disk.
//!
//! It is text. Each line is a CRC-32 in hexadecimal, a space, and JSON: first a [`Header`], and then an [`Entry`] for
//! each recording. A line that is cut or damaged ends it.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use ndarray::s;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Record, Shard, spectrogram_bytes};
use crate::engine::Backend;
use crate::error::{Error, Result};
use crate::file::FileKind;
use crate::matrix::{Matrix, Rows};
use crate::pipeline::{Detail, Detection, Kind, Legend, Mark, Spectrogram};

pub const VERSION: u32 = 1;

/// A journal may be cut anywhere, even within the checksum and the word that it starts with.
const FILE: FileKind = FileKind {
    name: "a journal",
    starts: |start| {
        let (checksum, rest) = start.split_at(start.len().min(8));
        checksum.iter().all(u8::is_ascii_hexdigit) && rest.iter().zip(b" {\"journal\"").all(|(a, b)| a == b)
    },
};

/// Bytes from each end of a recording that go into its stamp.
const SAMPLED: u64 = 1 << 12;

/// What must stay the same for earlier work to be used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub journal: u32,
    /// The release, the model and every setting that can change a result.
    pub run: String,
    pub detail: Detail,
    pub legend: Legend,
    pub shard: Shard,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Entry {
    /// A recording's result, and the stamp of the file that it came from.
    Done(String, Box<Stored>),
    End(Ending),
}

/// A record, whose detail is bytes in base 64 that take their shape from the header.
#[derive(Debug, Serialize, Deserialize)]
pub struct Stored {
    name: String,
    path: String,
    detection: StoredDetection,
    /// The one that found it, which the first release did not keep.
    #[serde(default)]
    backend: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
struct StoredDetection {
    #[serde(flatten)]
    plain: Detection,
    detail: String,
    /// Each event's, which the first release did not keep.
    #[serde(default)]
    bands_hz: Vec<Option<[f32; 2]>>,
}

impl Stored {
    pub fn new(Record { name, path, detection }: Record, backend: &Backend) -> Self {
        let probabilities = detection.probabilities.as_ref().map(|matrix| matrix.cells().to_vec());
        let bytes = probabilities.or(detection.spectrogram.as_ref().map(spectrogram_bytes)).unwrap_or_default();
        let bands_hz = detection.events.iter().map(|event| event.band_hz).collect();
        let detection = StoredDetection { plain: detection, bands_hz, detail: BASE64_STANDARD.encode(bytes) };
        Self { name, path, detection, backend: Some(backend.to_string()) }
    }

    fn restore(self, Header { detail, legend, .. }: &Header) -> Option<Record> {
        let (mut detection, bytes) = (self.detection.plain, BASE64_STANDARD.decode(self.detection.detail).ok()?);
        detection.events.iter_mut().zip(self.detection.bands_hz).for_each(|(event, band)| event.band_hz = band);
        let rows = |width: usize| Matrix::from_shape_vec((bytes.len().checked_div(width)?, width), bytes).ok();
        let (bands, marked) = (legend.features.bands, matches!(legend.kind, Kind::Words | Kind::Alarms));
        if *detail == Detail::Probabilities {
            detection.probabilities = Some(rows(legend.columns().len())?);
        } else if *detail != Detail::Events {
            let both = rows(bands << u8::from(marked))?;
            let marks = marked.then(|| both.slice(s![.., bands..]).mapv(Mark));
            detection.spectrogram = Some(Spectrogram { levels: both.slice(s![.., ..bands]).to_owned(), marks });
        }
        Some(Record { name: self.name, path: self.path, detection })
    }
}

/// What a shard leaves for `merge` when it ends.
#[derive(Debug, Serialize, Deserialize)]
pub struct Ending {
    /// Its recordings that have a result, with their positions among those of all shards.
    pub done: Vec<(usize, String)>,
    /// How many all shards have.
    pub recordings: usize,
    pub names_checksum: u32,
}

#[derive(Debug)]
pub struct Journal {
    path: PathBuf,
    file: File,
    length: u64,
    /// For each name: the stamp of its latest entry, and where that starts.
    index: HashMap<String, (String, u64)>,
    /// The last entry, if that is an ending.
    pub ending: Option<Ending>,
    /// Those of the entries that it was opened with, in the order of their first use.
    pub backends: Vec<String>,
}

impl Journal {
    pub fn beside(output: &Path) -> PathBuf {
        let mut name = output.as_os_str().to_owned();
        name.push(".journal");
        name.into()
    }

    /// Takes up a journal, or starts it afresh if it is of another run, or began on another backend than one that is
    /// required. It stays locked while it is open.
    pub fn resume(path: &Path, header: &Header, backend: Option<&str>) -> Result<Self> {
        FILE.check(path)?;
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(path).map_err(Error::io(path))?;
        // Some network file systems have no locks, and then the run goes on without one.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(Error::content(path, "another run is writing the same output"));
        }
        let (mut journal, found) = Self::scan(path, file)?;
        if found.as_ref() != Some(header) || backend.is_some_and(|name| journal.first_backend() != Some(name)) {
            (journal.length, journal.index, journal.backends) = (0, HashMap::new(), Vec::new());
        }
        journal.file.set_len(journal.length).map_err(Error::io(path))?;
        if journal.length == 0 {
            journal.append(header)?;
        }
        Ok(journal)
    }

    pub fn open(path: &Path) -> Result<(Self, Header)> {
        match Self::scan(path, File::open(path).map_err(Error::io(path))?)? {
            (journal, Some(header)) if header.journal == VERSION => Ok((journal, header)),
            _ => Err(Error::content(path, "this is not a journal that this release can read")),
        }
    }

    fn scan(path: &Path, file: File) -> Result<(Self, Option<Header>)> {
        let mut lines = BufReader::new(&file);
        let (header, mut length) = line::<Header>(&mut lines)
            .map_err(Error::io(path))?
            .map_or((None, 0), |(header, bytes)| (Some(header), bytes));
        let (mut index, mut ending, mut backends) = (HashMap::new(), None, Vec::new());
        while let Some((entry, bytes)) = line(&mut lines).map_err(Error::io(path))? {
            ending = match entry {
                Entry::Done(stamp, record) => {
                    index.insert(record.name, (stamp, length));
                    backends.extend(record.backend.filter(|backend| !backends.contains(backend)));
                    None
                }
                Entry::End(ending) => Some(ending),
            };
            length += bytes;
        }
        Ok((Self { path: path.to_owned(), file, length, index, ending, backends }, header))
    }

    /// The name of the backend that its first entry came from.
    pub fn first_backend(&self) -> Option<&str> {
        self.backends.first()?.split(' ').next()
    }

    pub fn has(&self, name: &str, stamp: &str) -> bool {
        self.index.get(name).is_some_and(|(known, _)| known == stamp)
    }

    pub fn add(&mut self, entry: &Entry) -> Result<()> {
        let at = self.length;
        self.append(entry)?;
        if let Entry::Done(stamp, record) = entry {
            self.index.insert(record.name.clone(), (stamp.clone(), at));
        }
        Ok(())
    }

    fn append(&mut self, value: &impl Serialize) -> Result<()> {
        let json = serde_json::to_string(value).expect("it is plain data");
        let text = format!("{:08x} {json}\n", crc32fast::hash(json.as_bytes()));
        self.file
            .seek(SeekFrom::Start(self.length))
            .and_then(|_| self.file.write_all(text.as_bytes()))
            .map_err(Error::io(&self.path))?;
        self.length += text.len() as u64;
        Ok(())
    }

    pub fn record(&self, name: &str, header: &Header) -> Result<Record> {
        let mut lines = BufReader::new(&self.file);
        let read = |&(_, at): &(String, u64)| lines.seek(SeekFrom::Start(at)).and_then(|_| line(&mut lines));
        let record = match self.index.get(name).map(read).transpose().map_err(Error::io(&self.path))? {
            Some(Some((Entry::Done(_, stored), _))) => stored.restore(header),
            _ => None,
        };
        record.ok_or_else(|| Error::content(&self.path, format!("the result for {name:?} is missing or damaged")))
    }

    pub fn remove(self) -> Result<()> {
        drop(self.file);
        std::fs::remove_file(&self.path).map_err(Error::io(&self.path))
    }
}

/// The next line's value and length, if it is whole.
fn line<T: DeserializeOwned>(lines: &mut impl BufRead) -> io::Result<Option<(T, u64)>> {
    let mut bytes = Vec::new();
    lines.read_until(b'\n', &mut bytes)?;
    let parts = bytes.strip_suffix(b"\n").and_then(|line| line.split_at_checked(9));
    let whole = parts.filter(|(checksum, json)| *checksum == format!("{:08x} ", crc32fast::hash(json)).as_bytes());
    Ok(whole.and_then(|(_, json)| serde_json::from_slice(json).ok()).map(|value| (value, bytes.len() as u64)))
}

/// Changes when a file does: its path, size and times, and a checksum of both its ends.
pub fn stamp(path: &Path) -> io::Result<String> {
    let (mut file, mut ends) = (File::open(path)?, Vec::with_capacity(2 * SAMPLED as usize));
    let metadata = file.metadata()?;
    for from in [0, metadata.len().saturating_sub(SAMPLED)] {
        file.seek(SeekFrom::Start(from))?;
        Read::by_ref(&mut file).take(SAMPLED).read_to_end(&mut ends)?;
    }
    let since = |time: io::Result<SystemTime>| {
        time.ok()?.duration_since(SystemTime::UNIX_EPOCH).ok().map(|since| since.as_nanos())
    };
    // Unlike the modification time, this one cannot be set back.
    #[cfg(unix)]
    let changed =
        (std::os::unix::fs::MetadataExt::ctime(&metadata), std::os::unix::fs::MetadataExt::ctime_nsec(&metadata));
    #[cfg(not(unix))]
    let changed = since(metadata.created());
    ends.extend(std::path::absolute(path)?.as_os_str().as_encoded_bytes());
    Ok(format!("{} {:?} {changed:?} {:08x}", metadata.len(), since(metadata.modified()), crc32fast::hash(&ends)))
}
