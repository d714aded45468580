//! Joining the results of shards into those of a single run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::journal::{Ending, Header, Journal};
use super::survey::{Run, Survey};
use super::{Format, Record};
use crate::audio::{Recording, name_order};
use crate::error::{Error, Result};
use crate::events::{Table, read_table};
use crate::pipeline::{Detection, Kind, Legend};

/// The results of all shards, ready to be written.
pub struct Merged {
    pub legend: Legend,
    /// The recordings that have a result, in order.
    pub names: Vec<String>,
    /// How many have none. Without journals, nothing tells.
    pub missing: Option<usize>,
    /// Those that the results came from, as far as the journals say.
    pub backends: BTreeSet<String>,
    /// The files that it is read from.
    pub inputs: Vec<PathBuf>,
    source: Source,
}

enum Source {
    /// With the shard of each name.
    Journals(Vec<(Journal, Header)>, Vec<usize>),
    Tables(Table),
}

impl Merged {
    /// Opens the outputs of `--shard` runs.
    ///
    /// The journals that shards leave beside their outputs hold everything, so they give any format, and show whether a
    /// shard is missing. Tables without journals give the formats that list events alone.
    pub fn open(parts: &[PathBuf], format: Format) -> Result<Self> {
        // A pattern such as `part*.tsv` also finds the shards' tables of recordings.
        let parts = &Vec::from_iter(parts.iter().filter(|part| !Survey::is_name(part)).cloned())[..];
        let is_journal = |part: &Path| part.extension().is_some_and(|end| end == "journal");
        let mut journals: Vec<_> =
            parts.iter().map(|part| if is_journal(part) { part.into() } else { Journal::beside(part) }).collect();
        journals.sort();
        journals.dedup();
        if !journals.iter().any(|journal| journal.exists()) {
            return Self::of_tables(parts, format);
        }
        let shards = journals.iter().map(|path| Journal::open(path)).collect::<Result<Vec<_>>>()?;
        let (first, mut records) = (&shards[0], Vec::new());
        for (shard, ((journal, header), path)) in shards.iter().zip(&journals).enumerate() {
            let unfinished = || Error::content(path, "this shard has not finished: run it again");
            let ending = journal.ending.as_ref().ok_or_else(unfinished)?;
            let listing = |ending: &Ending| (ending.recordings, ending.names_checksum);
            let same_list = first.0.ending.as_ref().map(listing) == Some(listing(ending));
            if !same_list
                || (&header.run, header.detail, header.shard.of) != (&first.1.run, first.1.detail, first.1.shard.of)
            {
                let problem =
                    format!("this shard and {} differ in model, settings or recordings", journals[0].display());
                return Err(Error::content(path, problem));
            }
            records.extend(ending.done.iter().map(|(position, name)| (*position, name.clone(), shard)));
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
        let (names, homes): (Vec<_>, _) = records.into_iter().map(|(_, name, shard)| (name, shard)).unzip();
        Ok(Self {
            legend: first.1.legend.clone(),
            missing: first.0.ending.as_ref().map(|ending| ending.recordings.saturating_sub(names.len())),
            names,
            backends: shards.iter().flat_map(|(journal, _)| journal.backends.clone()).collect(),
            inputs: [parts, &journals].concat(),
            source: Source::Journals(shards, homes),
        })
    }

    fn of_tables(parts: &[PathBuf], format: Format) -> Result<Self> {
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
        let mut names: Vec<String> = all.keys().cloned().collect();
        names.sort_by(|a, b| name_order(a, b));
        let tonal = all.values().flatten().any(|event| !event.frequencies_hz.is_empty());
        let boxed = all.values().flatten().any(|event| event.band_hz.is_some());
        let kind = if tonal {
            Kind::Alarms
        } else if boxed {
            Kind::Calls
        } else {
            Kind::Sounds
        };
        let legend =
            Legend { kind, levels: all.values().flatten().any(|event| event.source_db.is_some()), ..Legend::none() };
        Ok(Self {
            legend,
            names,
            missing: None,
            backends: BTreeSet::new(),
            inputs: parts.into(),
            source: Source::Tables(all),
        })
    }

    /// The shards' tables of recordings, joined. Without those, journals tell of the recordings that were read, and
    /// tables of events tell too little for any.
    pub fn survey(&self) -> Result<Survey> {
        let part = |path: &PathBuf| {
            if path.extension().is_some_and(|end| end == "journal") { path.with_extension("") } else { path.clone() }
        };
        let tables =
            Vec::from_iter(self.inputs.iter().map(|path| Survey::beside(&part(path))).collect::<BTreeSet<_>>());
        // A shard that was dealt no recording has none.
        let survey = Survey::read(&Vec::from_iter(tables.into_iter().filter(|table| table.exists())))?;
        if self.names.iter().all(|name| survey.get(name).is_some()) {
            return Ok(survey);
        } else if let Source::Tables(_) = self.source {
            return Ok(Survey::default());
        }
        let recording =
            |record: Result<Record>| record.map(|Record { name, path, .. }| Recording { name, path: path.into() });
        let classes = self.legend.classes.iter().map(|(name, _)| name.clone()).collect();
        let run = Run { classes, sample_rate: Some(self.legend.features.sample_rate), ..Run::default() };
        Ok(Survey::new(&self.records().map(recording).collect::<Result<Vec<_>>>()?, run))
    }

    pub fn records(&self) -> impl Iterator<Item = Result<Record>> {
        self.names.iter().enumerate().map(|(position, name)| match &self.source {
            Source::Journals(shards, homes) => shards[homes[position]].0.record(name, &shards[homes[position]].1),
            Source::Tables(all) => {
                let detection = Detection { events: all[name].clone(), ..Detection::default() };
                Ok(Record { name: name.clone(), path: String::new(), detection })
            }
        })
    }
}
