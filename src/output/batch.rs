//! A run over many recordings that can be stopped and taken up again.

use std::collections::HashMap;
use std::path::PathBuf;

use super::journal::{self, Ending, Entry, Header, Journal, Stored};
use super::shard::Shard;
use super::survey::Survey;
use super::{Destination, Record};
use crate::audio::Recording;
use crate::engine::Backend;
use crate::error::Result;
use crate::pipeline::{Detail, Legend};

/// Results on their way to a destination, by way of a journal beside it.
#[derive(Debug)]
pub struct Batch<'a> {
    destination: Destination,
    journal: Journal,
    header: Header,
    recordings: &'a [Recording],
    /// Taken before a file is read, so a change during the run is seen by the next.
    stamps: HashMap<&'a str, String>,
    sharded: bool,
}

impl<'a> Batch<'a> {
    /// Opens the journal. Earlier work in it is kept if `run`, which must tell the model and all settings that change
    /// a result, is the same, and so is `backend` where it names one.
    pub fn open(
        mut destination: Destination,
        recordings: &'a [Recording],
        shard: Option<Shard>,
        (run, backend): (&str, Option<&str>),
        detail: Detail,
        legend: Legend,
    ) -> Result<Self> {
        let header = Header {
            journal: journal::VERSION,
            run: format!("{} {run}", env!("CARGO_PKG_VERSION")),
            detail,
            legend,
            shard: shard.unwrap_or(Shard::WHOLE),
        };
        // Shards that write to one folder each need their own journal.
        let mut path = Journal::beside(&destination.path);
        if let (true, Some(Shard { number, of })) = (destination.folder.is_some(), shard) {
            path.set_extension(format!("{number}-of-{of}.journal"));
            destination.survey = path.with_extension("recordings.tsv");
        }
        let stamp = |(_, recording): (usize, &'a Recording)| {
            (recording.name.as_str(), journal::stamp(&recording.path).unwrap_or_default())
        };
        let stamps = header.shard.deal(recordings).map(stamp).collect();
        let (journal, sharded) =
            (Journal::resume(&path, &header, backend)?, shard.is_some() && destination.folder.is_none());
        Ok(Self { journal, sharded, destination, header, recordings, stamps })
    }

    /// The name of the backend that the earlier work began on.
    pub fn first_backend(&self) -> Option<&str> {
        self.journal.first_backend()
    }

    /// The shard's recordings that have no result yet, or have changed since.
    pub fn pending(&self) -> Vec<Recording> {
        let share = self.header.shard.deal(self.recordings).map(|(_, recording)| recording);
        share.filter(|recording| !self.is_done(recording)).cloned().collect()
    }

    fn is_done(&self, recording: &Recording) -> bool {
        self.journal.has(&recording.name, &self.stamps[recording.name.as_str()])
    }

    pub fn add(&mut self, record: Record, backend: &Backend) -> Result<()> {
        self.journal.add(&Entry::Done(
            self.stamps.get(record.name.as_str()).cloned().unwrap_or_default(),
            Stored::new(record, backend).into(),
        ))
    }

    /// Writes the output from the results that there are. If some recordings have none, or `may_lack` says that some
    /// were not found, an earlier output is kept under another name, which is returned. If all have none, nothing is
    /// written.
    ///
    /// The journal is removed, unless it is a shard's or would spare work next time.
    pub fn finish(mut self, survey: &mut Survey, may_lack: bool) -> Result<Vec<PathBuf>> {
        let done = self.header.shard.deal(self.recordings).filter(|(_, recording)| self.is_done(recording));
        let done: Vec<(usize, String)> = done.map(|(position, recording)| (position, recording.name.clone())).collect();
        let incomplete = may_lack || done.len() < self.stamps.len();
        if done.is_empty() && incomplete && !self.sharded {
            return self.journal.remove().map(|()| Vec::new());
        }
        let records = done.iter().map(|(_, name)| self.journal.record(name, &self.header));
        let previous = self.destination.write(&self.header.legend, records, survey, incomplete)?;
        if self.sharded {
            let names: Vec<&str> = self.recordings.iter().map(|recording| recording.name.as_str()).collect();
            let names_checksum = crc32fast::hash(names.join("\0").as_bytes());
            self.journal.add(&Entry::End(Ending { done, recordings: names.len(), names_checksum }))?;
        } else if !incomplete {
            self.journal.remove()?;
        }
        Ok(previous)
    }
}
