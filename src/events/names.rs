//! Matching the names that tables give to recordings.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;
use unicode_normalization::UnicodeNormalization;

use crate::audio::EXTENSIONS;
use crate::error::{Error, Result};

/// Extensions of recordings that a search of folders passes over, but that can be named one by one.
const OTHER_EXTENSIONS: [&str; 5] = ["mov", "mkv", "m4v", "raw", "pcm"];

/// A list of recordings' names, in which to look up the names that another table uses.
///
/// Two names match if one's path ends with the other's. The extension of an audio file, case, the kind of slash, Unicode
/// form and percent-encoding count only where several match.
#[derive(Debug)]
pub struct Names<'a> {
    names: Vec<&'a str>,
    /// Positions by the whole of a name's key, and by each shorter end of it.
    whole: HashMap<String, Vec<usize>>,
    ends: HashMap<String, Vec<usize>>,
}

impl<'a> Names<'a> {
    /// Indexes the names.
    pub fn new(names: impl IntoIterator<Item = &'a str>) -> Self {
        let names: Vec<&str> = names.into_iter().collect();
        let (mut whole, mut ends) = (HashMap::<_, Vec<_>>::with_capacity(names.len()), HashMap::<_, Vec<_>>::new());
        for (index, name) in names.iter().enumerate() {
            let key = key(name);
            shorter(&key).for_each(|end| ends.entry(end.to_owned()).or_default().push(index));
            whole.entry(key).or_default().push(index);
        }
        Self { names, whole, ends }
    }

    /// The name at a position.
    pub fn name(&self, index: usize) -> &'a str {
        self.names[index]
    }

    /// Whether at most one name has this path, and this extension if there is one, however they are spelt.
    pub(super) fn is_sole(&self, name: &str) -> bool {
        let extension = split_extension(name).1;
        let fits = |&&index: &&usize| {
            extension.is_empty() || extension.eq_ignore_ascii_case(split_extension(self.names[index]).1)
        };
        self.whole.get(&key(name)).into_iter().flatten().filter(fits).count() <= 1
    }

    /// The position of the name that matches best: the one with the same path, or else the one that has all of this
    /// path or the most of its end. Several that match equally well are an error.
    pub fn find(&self, name: &str) -> Result<Option<usize>> {
        let key = key(name);
        let mut best = self.whole.get(&key).cloned().unwrap_or_else(|| {
            let within = shorter(&key).find_map(|end| self.whole.get(end));
            self.ends.get(&key).into_iter().chain(within).flatten().copied().collect()
        });
        if best.len() > 1 {
            let most = best.iter().map(|&index| likeness(name, self.names[index])).max();
            best.retain(|&index| Some(likeness(name, self.names[index])) == most);
        }
        match best[..] {
            [a, b, ..] => Err(Error::Invalid(format!(
                "the recording {name:?} could be {:?} or {:?}: give more of its path, or its extension",
                self.names[a], self.names[b]
            ))),
            _ => Ok(best.pop()),
        }
    }
}

/// A name less the extension of an audio file, and that extension.
pub fn split_extension(name: &str) -> (&str, &str) {
    let is_audio =
        |text: &str| EXTENSIONS.iter().chain(&OTHER_EXTENSIONS).any(|known| text.eq_ignore_ascii_case(known));
    name.rsplit_once('.').filter(|(_, extension)| is_audio(extension)).unwrap_or((name, ""))
}

/// What is the same in every way of writing a path.
fn key(name: &str) -> String {
    let mut stem = split_extension(name).0.to_owned();
    while let Some(decoded) = percent_decode_str(&stem).decode_utf8().ok().filter(|text| text.len() < stem.len()) {
        stem = decoded.into_owned();
    }
    let plain = if stem.is_ascii() { stem.to_ascii_lowercase() } else { stem.to_lowercase().nfc().collect() };
    // Raven's tables have spaces in place of control characters.
    let plain = plain.replace(char::is_control, " ");
    let (folders, file) = plain.rsplit_once(['/', '\\']).unwrap_or(("", &plain));
    parts(folders).filter(|part| !["", "."].contains(part)).chain([file]).collect::<Vec<_>>().join("/")
}

fn parts(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.split(['/', '\\'])
}

/// A key less its first part, less its first two, and so on.
fn shorter(key: &str) -> impl Iterator<Item = &str> {
    key.match_indices('/').map(|(at, _)| &key[at + 1..])
}

/// Whether two names that match are the same, have the same extension, and are spelt alike as far as both go.
fn likeness(a: &str, b: &str) -> [bool; 4] {
    let ((a_stem, a_extension), (b_stem, b_extension)) = (split_extension(a), split_extension(b));
    let spelt_alike = parts(a_stem).rev().zip(parts(b_stem).rev()).all(|(a, b)| a == b);
    [a == b, a_extension.eq_ignore_ascii_case(b_extension), spelt_alike, a_extension == b_extension]
}
