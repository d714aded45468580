//! The file or folder that results go to.

use std::path::{Path, PathBuf};

use super::{Format, Record, Writer};
use crate::error::{Error, Result};
use crate::file::{AtomicFile, safe_name};
use crate::pipeline::Legend;

#[derive(Debug)]
pub struct Destination {
    format: Format,
    pub(super) path: PathBuf,
    /// Whether it is a folder, with a file for each recording.
    pub(super) folder: bool,
}

impl Destination {
    /// Fails now if writing would, or if `path` is one of `inputs`. A format with a file for each recording goes to a
    /// folder, unless there is one recording and `path` has an extension.
    pub fn new<'a>(
        path: &Path,
        format: Format,
        recordings: usize,
        inputs: impl IntoIterator<Item = &'a Path>,
    ) -> Result<Self> {
        let folder = format.per_recording().is_some() && (path.is_dir() || path.extension().is_none());
        if format.per_recording().is_some() && !folder && recordings > 1 {
            return Err(Error::content(
                path,
                "this format has a file for each recording, so name a folder, or choose another format",
            ));
        }
        if folder {
            std::fs::create_dir_all(path).map_err(Error::io(path))?;
        } else {
            AtomicFile::create_apart_from(path, inputs)?;
        }
        Ok(Self { format, path: path.components().collect(), folder })
    }

    /// Writes all the records. If they are `incomplete`, a different result that is already there is kept under another
    /// name, which is returned.
    pub fn write(
        &self,
        legend: &Legend,
        records: impl Iterator<Item = Result<Record>>,
        incomplete: bool,
    ) -> Result<Option<PathBuf>> {
        let Some(extension) = self.format.per_recording().filter(|_| self.folder) else {
            let file = self.file(&self.path, legend, records)?;
            return if incomplete { file.commit_keeping_previous() } else { file.commit().map(|()| None) };
        };
        let mut used = std::collections::HashSet::new();
        for record in records {
            let record = record?;
            let whole: PathBuf = record.name.split('/').map(safe_name).collect();
            // Recordings that differ only in their extension, or in case, keep more of their name.
            let names = (0..).map(|number| match number {
                0 => whole.with_extension(extension),
                1 => format!("{}.{extension}", whole.display()).into(),
                _ => format!("{}.{number}.{extension}", whole.display()).into(),
            });
            let path = self.path.join(
                names.into_iter().find(|name| used.insert(name.to_string_lossy().to_lowercase())).unwrap_or_default(),
            );
            path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(Error::io(&path))?;
            self.file(&path, legend, [Ok(record)].into_iter())?.commit()?;
        }
        Ok(None)
    }

    fn file(&self, path: &Path, legend: &Legend, records: impl Iterator<Item = Result<Record>>) -> Result<AtomicFile> {
        let file = AtomicFile::create(path)?;
        let folder = file.path().parent().map(Path::to_owned);
        let mut writer = Writer::new(file, self.format, legend).map_err(Error::io(path))?;
        for record in records {
            writer.write(&record?).map_err(Error::io(path))?;
        }
        writer.finish(folder.as_deref()).map_err(Error::io(path))
    }
}
