//! Joining the results of shards into those of a single run.

use std::path::{Path, PathBuf};

use super::journal::{Ending, Journal};
use super::{Destination, Format, Record};
use crate::audio::name_order;
use crate::error::{Error, Result};
use crate::events::{Table, read_table};
use crate::pipeline::{Detection, Kind, Legend};

/// Merges the outputs of `--shard` runs, and returns how many recordings have no result in any of them.
///
/// The journals that shards leave beside their outputs hold everything, so they give any format, and show whether a
/// shard is missing. Tables without journals give the formats that list events alone.
pub fn merge(parts: &[PathBuf], output: &Path, format: Format) -> Result<usize> {
    let inputs = || parts.iter().map(PathBuf::as_path);
    let is_journal = |part: &Path| part.extension().is_some_and(|end| end == "journal");
    let mut journals: Vec<_> =
        inputs().map(|part| if is_journal(part) { part.into() } else { Journal::beside(part) }).collect();
    journals.sort();
    journals.dedup();
    if !journals.iter().any(|journal| journal.exists()) {
        return merge_tables(parts, output, format).map(|()| 0);
    }
    let shards = journals.iter().map(|path| Journal::open(path)).collect::<Result<Vec<_>>>()?;
    let (first, mut records) = (&shards[0], Vec::new());
    for ((journal, header), path) in shards.iter().zip(&journals) {
        let ending =
            journal.ending.as_ref().ok_or_else(|| Error::content(path, "this shard has not finished: run it again"))?;
        let listing = |ending: &Ending| (ending.recordings, ending.names_checksum);
        let same_list = first.0.ending.as_ref().map(listing) == Some(listing(ending));
        if !same_list
            || (&header.run, header.detail, header.shard.of) != (&first.1.run, first.1.detail, first.1.shard.of)
        {
            let problem = format!("this shard and {} differ in model, settings or recordings", journals[0].display());
            return Err(Error::content(path, problem));
        }
        records.extend(ending.done.iter().map(|(position, name)| (position, name, journal)));
    }
    let given = |number: usize| shards.iter().filter(|(_, header)| header.shard.number == number).count();
    if let Some(number) = (1..=first.1.shard.of).find(|&number| given(number) != 1) {
        let (of, times) = (first.1.shard.of, given(number));
        return Err(Error::Invalid(format!("shard {number}/{of} is needed once, and was given {times} times")));
    }
    if !first.1.detail.serves(format.detail(0)) {
        return Err(Error::Invalid("the shards lack the detail for this format: run them with it".into()));
    }
    records.sort_by_key(|record| record.0);
    let missing = first.0.ending.as_ref().map_or(0, |ending| ending.recordings.saturating_sub(records.len()));
    let destination =
        Destination::new(output, format, records.len(), inputs().chain(journals.iter().map(PathBuf::as_path)))?;
    let records = records.into_iter().map(|(_, name, journal)| journal.record(name, &first.1));
    destination.write(&first.1.legend, records, missing > 0).map(|_| missing)
}

fn merge_tables(parts: &[PathBuf], output: &Path, format: Format) -> Result<()> {
    if ![Format::Tsv, Format::Csv, Format::Jsonl, Format::Audacity].contains(&format) {
        return Err(Error::Invalid(
            "this format needs the .journal file that each shard left beside its output".into(),
        ));
    }
    let mut all = Table::new();
    for part in parts {
        for (name, events) in read_table(part)? {
            if all.insert(name.clone(), events).is_some() {
                return Err(Error::content(part, format!("{name:?} is in an earlier part too")));
            }
        }
    }
    let mut all: Vec<_> = all.into_iter().collect();
    all.sort_by(|a, b| name_order(&a.0, &b.0));
    let destination = Destination::new(output, format, all.len(), parts.iter().map(PathBuf::as_path))?;
    let tonal = all.iter().flat_map(|(_, events)| events).any(|event| !event.frequencies_hz.is_empty());
    let legend = Legend { kind: if tonal { Kind::Alarms } else { Kind::Sounds }, ..Legend::none() };
    let record = |(name, events)| {
        Ok(Record { name, path: String::new(), detection: Detection { events, ..Detection::default() } })
    };
    destination.write(&legend, all.into_iter().map(record), false).map(drop)
}
