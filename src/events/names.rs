//! Matching the names that tables give to recordings.

use std::collections::HashMap;

use crate::error::{Error, Result};

/// A list of recordings' names, in which to look up the names that another table uses.
///
/// Two names match if, without their extensions, one's path ends with the other's. Either kind of slash will do.
#[derive(Debug)]
pub struct Names<'a> {
    names: Vec<&'a str>,
    by_stem: HashMap<String, Vec<usize>>,
}

impl<'a> Names<'a> {
    /// Indexes the names.
    pub fn new(names: impl IntoIterator<Item = &'a str>) -> Self {
        let names: Vec<&str> = names.into_iter().collect();
        let mut by_stem: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, name) in names.iter().enumerate() {
            by_stem.entry(parts(name).swap_remove(0)).or_default().push(index);
        }
        Self { names, by_stem }
    }

    /// The name at a position.
    pub fn name(&self, index: usize) -> &'a str {
        self.names[index]
    }

    /// The position of the one name that matches. Several are an error, unless one is exactly the same.
    pub fn find(&self, name: &str) -> Result<Option<usize>> {
        let wanted = parts(name);
        let candidates = self.by_stem.get(&wanted[0]).into_iter().flatten().copied();
        let matching: Vec<usize> =
            candidates.filter(|&index| parts(self.names[index]).iter().zip(&wanted).all(|(a, b)| a == b)).collect();
        let same = |&&index: &&usize| self.names[index].replace('\\', "/") == name.replace('\\', "/");
        match (matching.iter().find(same), &matching[..]) {
            (Some(&index), _) | (None, &[index]) => Ok(Some(index)),
            (None, []) => Ok(None),
            (None, &[a, b, ..]) => Err(Error::Invalid(format!(
                "the recording {name:?} could be {:?} or {:?}: give more of its path",
                self.names[a], self.names[b]
            ))),
        }
    }
}

/// The stem and then the folders, innermost first, in lower case.
fn parts(name: &str) -> Vec<String> {
    let name = name.to_lowercase();
    let (folders, file) = name.rsplit_once(['/', '\\']).unwrap_or(("", &name));
    let is_extension = |text: &str| text.len() <= 4 && text.starts_with(char::is_alphabetic);
    let stem = file.rsplit_once('.').filter(|(_, extension)| is_extension(extension)).map_or(file, |(stem, _)| stem);
    let folders = folders.rsplit(['/', '\\']).filter(|part| !["", "."].contains(part));
    [stem].into_iter().chain(folders).map(str::to_owned).collect()
}
