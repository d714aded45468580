//! Files that appear whole or not at all, and replace only their own kind.

use std::fs;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use percent_encoding::percent_encode_byte;
use tempfile::NamedTempFile;

use crate::error::{Error, Result};

/// The most bytes in one part of a path.
const MAX_NAME_BYTES: usize = 255;

/// A kind of file that is written.
#[derive(Clone, Copy, Debug)]
pub struct FileKind {
    /// What messages call one, with its article.
    pub name: &'static str,
    /// Whether a file that starts with these bytes is one.
    pub starts: fn(&[u8]) -> bool,
}

impl FileKind {
    /// The rule for every output: it may replace a file of its own kind, or an empty one, and nothing else.
    pub fn check(self, path: &Path) -> Result<()> {
        let Some(start) = start_of(path)? else { return Ok(()) };
        // An empty recording is the trace of a failed recorder, which its owner may want.
        let is_recording =
            path.extension().is_some_and(|end| ["wav", "flac"].iter().any(|own| end.eq_ignore_ascii_case(own)));
        if (start.is_empty() && !is_recording) || (self.starts)(&start) {
            return Ok(());
        }
        Err(Error::content(path, format!("this is not {}, so it will not be replaced: name another output", self.name)))
    }
}

/// Enough of a file to tell its kind, if there is one.
pub fn start_of(path: &Path) -> Result<Option<Vec<u8>>> {
    let mut start = Vec::new();
    match path.metadata() {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        Ok(metadata) if !metadata.is_file() => {
            return Err(Error::content(path, "this is not an ordinary file, so it cannot be replaced"));
        }
        _ => {
            fs::File::open(path).and_then(|file| file.take(1 << 16).read_to_end(&mut start)).map_err(Error::io(path))?
        }
    };
    Ok(Some(start))
}

/// A file written under a temporary name beside its destination. What is at the destination stays untouched until
/// [`commit`](Self::commit), and dropping the file instead leaves nothing behind.
#[derive(Debug)]
pub struct AtomicFile {
    destination: PathBuf,
    temporary: BufWriter<NamedTempFile>,
}

impl AtomicFile {
    /// Fails at once if the destination could not be written, or holds another kind of file, so create it before the
    /// work starts.
    pub fn create(path: &Path, kind: FileKind) -> Result<Self> {
        kind.check(path)?;
        // Following a link writes to the file that it names, and leaves the link in place.
        let absolute = std::path::absolute(path).map_err(Error::io(path))?;
        // On Windows, the final rename takes a path of 260 characters or more only in its canonical form.
        let beside = || Some(fs::canonicalize(absolute.parent()?).ok()?.join(absolute.file_name()?));
        let destination = fs::canonicalize(path).ok().or_else(beside).unwrap_or_else(|| absolute.clone());
        let existing = destination.metadata().ok();
        let folder = destination.parent().unwrap_or(&destination);
        // Creating it ourselves gives it the usual permissions, where a temporary file's would be private.
        let temporary = tempfile::Builder::new()
            .prefix(".overhear-")
            .make_in(folder, |name| fs::File::create_new(name))
            .map_err(|cause| match cause.kind() {
                io::ErrorKind::NotFound => {
                    Error::content(path, format!("the folder {} does not exist", folder.display()))
                }
                other => Error::io(path)(other.into()),
            })?;
        if let Some(existing) = existing {
            if existing.permissions().readonly() {
                return Err(Error::content(path, "this file is read-only"));
            }
            temporary.as_file().set_permissions(existing.permissions()).map_err(Error::io(path))?;
        }
        Ok(Self { destination, temporary: BufWriter::new(temporary) })
    }

    /// As [`create`](Self::create), but refuses a destination that is one of `inputs`.
    pub fn create_apart_from<'a>(
        path: &Path,
        kind: FileKind,
        inputs: impl IntoIterator<Item = &'a Path>,
    ) -> Result<Self> {
        if let Ok(existing) = fs::canonicalize(path)
            && inputs.into_iter().any(|input| fs::canonicalize(input).is_ok_and(|input| input == existing))
        {
            return Err(Error::content(path, "this is one of the inputs, so it will not be overwritten"));
        }
        Self::create(path, kind)
    }

    /// Puts the file in place, and first copies a different one that is there to a free name such
    /// as `found.previous-1.tsv`, which it returns.
    pub fn commit_keeping_previous(mut self) -> Result<Option<PathBuf>> {
        let path = self.destination.clone();
        self.flush().map_err(Error::io(&path))?;
        let mut previous = None;
        if path.exists()
            && fs::read(&path).map_err(Error::io(&path))?
                != fs::read(self.temporary.get_ref()).map_err(Error::io(&path))?
        {
            let extension = path.extension().unwrap_or_default().to_string_lossy();
            let names =
                (1..).map(|number| path.with_extension(format!("previous-{number}.{extension}").trim_end_matches('.')));
            previous = names.into_iter().find(|name| !name.exists());
            previous.iter().try_for_each(|name| fs::copy(&path, name).map(drop).map_err(Error::io(name)))?;
        }
        self.commit().map(|()| previous)
    }

    pub fn commit_with(mut self, bytes: &[u8]) -> Result<()> {
        self.temporary.write_all(bytes).map_err(Error::io(&self.destination))?;
        self.commit()
    }

    pub fn path(&self) -> &Path {
        &self.destination
    }

    /// Puts the finished file in place.
    pub fn commit(self) -> Result<()> {
        let failed = Error::io(&self.destination);
        let temporary = self.temporary.into_inner().map_err(|cause| failed(cause.into_error()))?;
        temporary.as_file().sync_all().map_err(&failed)?;
        temporary.persist(&self.destination).map_err(|cause| failed(cause.error))?;
        Ok(())
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.temporary.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.temporary.flush()
    }
}

impl Seek for AtomicFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.temporary.seek(to)
    }
}

/// The parts of the way from a folder to a file, if both exist and there is one.
pub(crate) fn relative_path(path: &Path, folder: &Path) -> Option<Vec<String>> {
    let (path, folder) = (path.canonicalize().ok()?, folder.canonicalize().ok()?);
    let (ups, below) =
        folder.ancestors().enumerate().find_map(|(ups, shared)| Some((ups, path.strip_prefix(shared).ok()?)))?;
    Some(std::iter::repeat_n("..".into(), ups).chain(below.iter().map(|part| part.to_string_lossy().into())).collect())
}

/// A user's text as one part of a path, on any system. What could leave the folder, hide the file or be refused is
/// percent-encoded, as in a web address.
pub(crate) fn safe_name(text: &str) -> String {
    let stem = text.split('.').next().unwrap_or_default().to_ascii_uppercase();
    let is_device =
        matches!(stem.trim_end_matches(|c: char| c.is_ascii_digit()), "CON" | "PRN" | "AUX" | "NUL" | "COM" | "LPT");
    percent_encoded(text, |at, c| {
        let at_an_end = (at == 0 || at + 1 == text.len()) && ". ".contains(c);
        c.is_ascii_control() || "%/\\:*?\"<>|".contains(c) || at_an_end || (at == 0 && is_device)
    })
}

/// `name`, short enough to be a file's name with `spare` more bytes. A checksum stands in for what is cut from its start.
pub(crate) fn fitted(name: &str, spare: usize) -> String {
    let room = MAX_NAME_BYTES - spare;
    if name.len() <= room {
        return name.to_owned();
    }
    let kept = (name.len() + 9 - room..).find(|&at| name.is_char_boundary(at)).unwrap_or(name.len());
    format!("{:08x}~{}", crc32fast::hash(name.as_bytes()), &name[kept..])
}

/// `text`, with the characters that `encode` picks by their position percent-encoded.
pub(crate) fn percent_encoded(text: &str, encode: impl Fn(usize, char) -> bool) -> String {
    let written = |(at, c): (usize, char)| {
        if encode(at, c) { c.to_string().bytes().map(percent_encode_byte).collect() } else { c.to_string() }
    };
    text.char_indices().map(written).collect()
}
