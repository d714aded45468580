//! Whatever is written reads back as the same events of the same recordings.

use std::collections::BTreeSet;

use proptest::prelude::*;

use super::common::seeded;
use crate::Event;
use crate::events::{Names, read_table};
use crate::output::{Destination, Format, Record};
use crate::pipeline::{Detection, Legend};

/// Names are joined from these, so that many are near twins.
const PIECES: [&str; 24] = [
    "a",
    "A",
    ".L",
    ".",
    ":",
    "%",
    "%3A",
    "%25",
    "ü",
    "u\u{308}",
    " ",
    "\"",
    "'",
    "=",
    ",",
    ";",
    "#",
    ".wav",
    ".Table.1",
    ".selections",
    ".BirdNET.results",
    "config",
    "CON",
    "1",
];

fn name() -> impl Strategy<Value = String> {
    let folder = prop::sample::select(vec!["", "", "day/", "day/night/", "x.table.y/", "4:30 /"]);
    let stem = prop::collection::vec(prop::sample::select(&PIECES[..]), 1..4);
    (folder, stem, prop::sample::select(vec![".wav", ".wav", ".WAV", ".flac", ".xyz"]))
        .prop_map(|(folder, stem, extension)| format!("{folder}{}{extension}", stem.concat()))
}

fn label() -> impl Strategy<Value = String> {
    prop_oneof!["[a1\"',;=@\\\\ é#-]{0,5}[a1\"',;é]", Just("nocall".to_owned()), Just("\"a,b\"".to_owned())]
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn every_format_reads_back_under_any_names(
        names in prop::collection::btree_set(name(), 1..8),
        labels in prop::collection::vec(label(), 3),
        onset in 0u32..100_000,
    ) {
        let names: Vec<&str> = BTreeSet::iter(&names).map(String::as_str).collect();
        let seconds = |milliseconds: u32| f64::from(milliseconds) / 1e3;
        let events = |number: usize| -> Vec<Event> {
            let event = |(start, label): (u32, &String)| Event::new(seconds(start), seconds(start + 777), label);
            (onset + 10 * number as u32..).zip(&labels).map(event).collect()
        };
        let record = |(number, name): (usize, &&str)| {
            let detection = Detection { events: events(number), duration: 123.456_5, ..Detection::default() };
            Ok(Record { name: name.to_string(), path: format!("/cards/{name}"), detection })
        };
        let (folder, index) = (tempfile::tempdir().unwrap(), Names::new(names.iter().copied()));
        for (format, file) in [
            (Format::Tsv, "a.tsv"), (Format::Csv, "a.csv"), (Format::Jsonl, "a.jsonl"), (Format::Raven, "a.selections.txt"), (Format::Audacity, "tracks"),
        ] {
            let path = folder.path().join(file);
            for _ in 0..2 {
                let mut destination = Destination::new(&path, format, &names, []).unwrap();
                prop_assert_eq!(destination.write(&Legend::none(), names.iter().enumerate().map(record), &mut Default::default(), false).unwrap(), Vec::<std::path::PathBuf>::new());
            }
            let table = read_table(&path).unwrap();
            prop_assert_eq!(table.len(), names.len(), "{:?}", format);
            for (name, mut found) in table {
                // Only a Raven table has frequencies.
                prop_assert!(found.iter_mut().all(|event| event.band_hz.take().is_some() == (format == Format::Raven)));
                let number = index.find(&name).map_err(|error| error.to_string());
                prop_assert_eq!(number.map(|number| number.map(events)), Ok(Some(found)), "{:?} {}", format, name);
            }
        }
    }
}
