//! Finding recordings in files and folders.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::{Component, Path, PathBuf};

use walkdir::WalkDir;

use crate::error::{Error, Result};

/// Extensions that mark audio in a folder. Those of formats that cannot be decoded are here too, so that such files
/// are reported rather than passed over in silence.
pub(crate) const EXTENSIONS: &[&str] = &[
    "wav", "wave", "bwf", "rf64", "flac", "mp3", "ogg", "oga", "opus", "aif", "aiff", "aifc", "caf", "aac", "m4a",
    "m4b", "mp4", "3gp", "3ga", "3gpp", "webm", "weba", "mka", "ac3", "amr", "ape", "au", "awb", "dss", "ds2", "mp2",
    "snd", "spx", "sud", "w4v", "w64", "wac", "wma", "wv",
];

/// A file to listen to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recording {
    /// Where it is.
    pub path: PathBuf,
    /// What results call it: its path below the folder that was searched, or as much more of its path as tells it
    /// from the others, with `/` between the parts on every system.
    pub name: String,
}

/// An entry of a folder that could not be looked into.
#[derive(Debug)]
pub struct Skipped {
    /// Its path, and the cause.
    pub error: Error,
    /// False where nothing is lost by it: a link back to a folder above it, or a broken link to another kind of file.
    pub is_loss: bool,
}

/// The files named in `inputs` and the audio in the folders named there, searched recursively, in name order.
/// A file that is reached twice is listed once. What cannot be searched is added to `skipped`.
pub fn find(inputs: &[impl AsRef<Path>], skipped: &mut Vec<Skipped>) -> Result<Vec<Recording>> {
    let mut seen = HashSet::new();
    let mut found = Vec::new();
    for input in inputs.iter().map(AsRef::as_ref) {
        let is_folder = input.metadata().map_err(Error::io(input))?.is_dir();
        let files = if is_folder { files_below(input, EXTENSIONS, skipped)? } else { vec![(input.to_owned(), 1)] };
        if files.is_empty() {
            return Err(Error::content(input, "this folder holds no audio files"));
        }
        for (path, depth) in files {
            let whole = std::path::absolute(&path).map_err(Error::io(&path))?;
            if seen.insert(whole.clone()) {
                found.push((path, whole, depth));
            }
        }
    }
    loop {
        let names: Vec<String> = found.iter().map(|(_, whole, depth)| tail(whole, *depth)).collect();
        let mut uses: HashMap<&str, usize> = HashMap::new();
        names.iter().for_each(|name| *uses.entry(name).or_default() += 1);
        let mut grew = false;
        for ((_, whole, depth), name) in found.iter_mut().zip(&names) {
            if uses[name.as_str()] > 1 && *depth < whole.components().count() {
                *depth += 1;
                grew = true;
            }
        }
        if !grew {
            let mut all: Vec<_> =
                found.into_iter().zip(names).map(|((path, ..), name)| Recording { path, name }).collect();
            all.sort_by(|a, b| name_order(&a.name, &b.name));
            // Names that are not Unicode can differ and still be written alike.
            return match all.windows(2).find(|pair| pair[0].name == pair[1].name) {
                Some(pair) => {
                    Err(Error::content(&pair[0].path, "another file's name would be written the same: rename one"))
                }
                None => Ok(all),
            };
        }
    }
}

/// The order of recordings, which is the same on every system.
pub(crate) fn name_order(a: &str, b: &str) -> std::cmp::Ordering {
    a.split('/').cmp(b.split('/'))
}

/// The audio files in each sub-folder of `folder`, by the sub-folder's name.
pub fn class_folders(folder: &Path, skipped: &mut Vec<Skipped>) -> Result<BTreeMap<String, Vec<PathBuf>>> {
    let mut classes = BTreeMap::new();
    for entry in folder.read_dir().map_err(Error::io(folder))? {
        let path = entry.map_err(Error::io(folder))?.path();
        if is_hidden(&path) {
            continue;
        }
        if let Err(cause) = path.metadata() {
            skipped.push(Skipped::new(&path, &cause, EXTENSIONS));
        } else if path.is_dir() {
            let clips: Vec<PathBuf> =
                files_below(&path, EXTENSIONS, skipped)?.into_iter().map(|(clip, _)| clip).collect();
            if clips.is_empty() {
                return Err(Error::content(&path, "this class folder holds no audio files: add some, or remove it"));
            }
            classes.entry(class_of_folder(&tail(&path, 1))).or_insert_with(Vec::new).extend(clips);
        }
    }
    if classes.is_empty() {
        return Err(Error::content(folder, "no class folders: put each class's clips in a sub-folder named after it"));
    }
    Ok(classes)
}

/// Undoes the encoding that `clips` gives to labels that could not be folder names.
pub fn class_of_folder(name: &str) -> String {
    percent_encoding::percent_decode_str(name).decode_utf8_lossy().into_owned()
}

/// Whether a label of this name marks sounds that are no class.
pub fn is_background(name: &str) -> bool {
    ["background", "noise", "(unknown)"].iter().any(|word| name.eq_ignore_ascii_case(word))
}

/// The same, for a folder of clips. BirdNET's trainer has two more names for it, and `-NAME` for what is not `NAME`.
pub fn is_background_folder(name: &str) -> bool {
    is_background(name)
        || name.starts_with('-')
        || ["other", "silence"].iter().any(|word| name.eq_ignore_ascii_case(word))
}

/// Each file of some kinds, with the number of its path's parts that lie below `folder`.
pub(crate) fn files_below(
    folder: &Path,
    extensions: &[&str],
    skipped: &mut Vec<Skipped>,
) -> Result<Vec<(PathBuf, usize)>> {
    folder.read_dir().map_err(Error::io(folder))?;
    let walk = WalkDir::new(folder).follow_links(true).sort_by(|a, b| a.file_name().cmp(b.file_name()));
    let mut files = Vec::new();
    for entry in walk.into_iter().filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.path())) {
        match entry {
            Ok(entry) if entry.file_type().is_file() && has_extension(entry.path(), extensions) => {
                files.push((entry.path().to_owned(), entry.depth()));
            }
            Ok(_) => {}
            Err(fault) if fault.depth() > 0 && fault.path().is_some_and(is_hidden) => {}
            Err(fault) => {
                let path = fault.path().unwrap_or(folder);
                skipped.push(match fault.io_error() {
                    Some(cause) => Skipped::new(path, cause, extensions),
                    None => Skipped {
                        error: Error::content(path, "this link leads back to a folder above it"),
                        is_loss: false,
                    },
                });
            }
        }
    }
    Ok(files)
}

impl Skipped {
    fn new(path: &Path, cause: &io::Error, extensions: &[&str]) -> Self {
        let is_broken_link = path.is_symlink() && !path.is_dir();
        let problem = if is_broken_link { "this link cannot be followed" } else { "this cannot be searched" };
        Self {
            error: Error::content(path, format!("{problem}: {cause}")),
            is_loss: !is_broken_link || path.extension().is_none() || has_extension(path, extensions),
        }
    }
}

pub(crate) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|extension| extensions.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

/// Dot files, such as macOS's `._name.wav`, and the folders that systems leave on memory cards and in archives.
fn is_hidden(path: &Path) -> bool {
    let name = tail(path, 1);
    name.starts_with('.')
        || ["__MACOSX", "$RECYCLE.BIN", "System Volume Information", "lost+found"].contains(&name.as_str())
}

/// The last parts of a path, with `/` between them.
pub(crate) fn tail(path: &Path, parts: usize) -> String {
    let all: Vec<_> = path.components().filter(|part| *part != Component::RootDir).collect();
    let names: Vec<_> =
        all[all.len().saturating_sub(parts)..].iter().map(|part| part.as_os_str().to_string_lossy()).collect();
    names.join("/")
}
