//! Where results go.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::folder::Folder;
use super::survey::Survey;
use super::{Format, Record, Writer};
use crate::error::{Error, Result};
use crate::file::{AtomicFile, start_of};
use crate::pipeline::Legend;

/// A file, or a folder with a file for each recording.
#[derive(Debug)]
pub struct Destination {
    format: Format,
    pub(super) path: PathBuf,
    pub(super) folder: Option<Folder>,
    /// Where the table of recordings goes.
    pub(super) survey: PathBuf,
}

impl Destination {
    /// Fails now if writing would, or would replace one of `inputs` or another kind of file. A format with a file for
    /// each recording goes to a folder, unless there is one recording and `path` has an extension.
    pub fn new<'a>(
        path: &Path,
        format: Format,
        recordings: &[&str],
        inputs: impl IntoIterator<Item = &'a Path>,
    ) -> Result<Self> {
        let is_folder = format.is_per_recording() && (path.is_dir() || (path.extension().is_none() && !path.exists()));
        if format.is_per_recording() && !is_folder && recordings.len() > 1 {
            return Err(Error::content(
                path,
                "this format has a file for each recording, so name a folder, or choose another format",
            ));
        }
        let folder = is_folder.then(|| Folder::new(path, format, recordings)).transpose()?;
        if let Some(folder) = &folder {
            let replaced: HashSet<PathBuf> = folder.paths().filter_map(|path| path.canonicalize().ok()).collect();
            let is_replaced = |input: &&Path| input.canonicalize().is_ok_and(|input| replaced.contains(&input));
            if let Some(input) = inputs.into_iter().take_while(|_| !replaced.is_empty()).find(is_replaced) {
                return Err(Error::content(input, "this is one of the inputs, so it will not be overwritten"));
            }
        } else {
            AtomicFile::create_apart_from(path, format.file_kind(), inputs)?;
        }
        Survey::FILE.check(&Survey::beside(path))?;
        Ok(Self { format, path: path.components().collect(), folder, survey: Survey::beside(path) })
    }

    /// Writes all the records, and then the table of recordings, if there are any in `survey`. Gives the names under which
    /// earlier tables were kept.
    pub fn write(
        &mut self,
        legend: &Legend,
        records: impl Iterator<Item = Result<Record>>,
        survey: &mut Survey,
        incomplete: bool,
    ) -> Result<Vec<PathBuf>> {
        let events = self.write_events(legend, records, survey, incomplete)?;
        let recordings = if survey.recordings.is_empty() { None } else { survey.write(&self.survey)? };
        Ok(events.into_iter().chain(recordings).collect())
    }

    /// A different table that is already there is kept under another name, which is returned,
    /// if the records may be `incomplete` or it is a table of the user's.
    fn write_events(
        &mut self,
        legend: &Legend,
        records: impl Iterator<Item = Result<Record>>,
        survey: &mut Survey,
        incomplete: bool,
    ) -> Result<Option<PathBuf>> {
        let (path, format) = (&self.path, self.format);
        if let Some(folder) = &mut self.folder {
            for record in records {
                let (record, mut writer) = (record?, Writer::new(Vec::new(), format, legend).map_err(Error::io(path))?);
                let bytes =
                    writer.write(&record).and_then(|()| writer.finish(survey, None)).map_err(Error::io(path))?;
                folder.write(&record.name, &bytes)?;
                survey.add(&record.name, &record.detection);
            }
            return Ok(None);
        }
        let file = AtomicFile::create(path, format.file_kind())?;
        let folder = file.path().parent().map(Path::to_owned);
        let mut writer = Writer::new(file, format, legend).map_err(Error::io(path))?;
        for record in records {
            let record = record?;
            writer.write(&record).map_err(Error::io(path))?;
            survey.add(&record.name, &record.detection);
        }
        let file = writer.finish(survey, folder.as_deref()).map_err(Error::io(path))?;
        let is_users = start_of(path)?.is_some_and(|start| !is_result(&String::from_utf8_lossy(&start), format));
        if incomplete || is_users { file.commit_keeping_previous() } else { file.commit().map(|()| None) }
    }
}

/// Whether a file starts as one of our results does. A label track could be anyone's, and is taken for a result only
/// by a run that writes one.
fn is_result(start: &str, writing: Format) -> bool {
    let header = start.lines().next().unwrap_or_default().replace(',', "\t");
    let is_track = header.starts_with(|c: char| c.is_ascii_digit());
    let endings = ["\tlevel_db\tclock_time", "\tfrequencies_hz\tperiod_s", "\tcount\tprobability\tclasses"];
    start.is_empty()
        || (is_track && writing == Format::Audacity)
        || ["<!doctype", "{\"filename\""].iter().any(|opening| start.starts_with(opening))
        || endings.iter().any(|ending| header.ends_with(ending))
        || header == super::raven::HEADER.join("\t")
        || super::folder::is_frames(start)
}
