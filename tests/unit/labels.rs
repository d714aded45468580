//! Other tools' tables, and the recordings that they belong to.

use crate::Event;
use crate::eval::evaluate;
use crate::events::{Names, Table, UNNAMED, read_table_by};

const RAVEN: &str = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)";

fn read(name: &str, text: &str, label_column: Option<&str>) -> Result<Table, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), text).unwrap();
    std::fs::write(folder.path().join("BirdNET_analysis_params.csv"), "File splitting duration,Segment length\n600,3")
        .unwrap();
    read_table_by(folder.path(), label_column).map_err(|error| error.to_string())
}

fn labels(text: &str) -> Vec<String> {
    read("a.txt", text, None).unwrap().into_values().flatten().map(|event| event.label).collect()
}

#[test]
fn every_tools_table_gives_the_same_event() {
    let birdnet = format!("{RAVEN}\tCommon Name\tSpecies Code\tConfidence\tBegin Path\tFile Offset (s)\n");
    for (name, text, confidence) in [
        ("a.Table.1.selections.txt", format!("{RAVEN}\tSpecies\tAnnotation\n1\tS\t1\t1.5\t3\t\twren"), None),
        ("all.txt", format!("{birdnet}1\tS\t1\t7.5\t9\twren\twinwre\t0.5\tD:\\survey\\a.wav\t1.5"), Some(0.5)),
        (
            "a.BirdNET.selection.table.txt",
            format!("{RAVEN}\tSpecies Code\tCommon Name\n1\tS\t1\t1.5\t3\twinwre\twren"),
            None,
        ),
        ("a.BirdNET.results.txt", "1.5\t3.0\tTroglodytes troglodytes, wren\t0.5".into(), Some(0.5)),
        ("a.BirdNET.results.csv", "Start (s),End (s),Scientific name,Common name\n1.5,3,T t,wren".into(), None),
        ("id.csv", "INDIR,FOLDER,IN FILE,OFFSET,DURATION,AUTO ID*,MANUAL ID\n.,x,a.wav,1.5,1.5,tit,wren".into(), None),
        ("id.csv", "INDIR,FOLDER,IN FILE,OFFSET,DURATION,TOP1MATCH,MANUAL ID\n.,,a.wav,1.5,1.5,wren,".into(), None),
        ("all.tsv", "a.wav\t1.5\t3.0\twren".into(), None),
        ("all.jsonl", r#"{"filename":"a.wav","onset":1.5,"offset":3,"event_label":"wren"}"#.into(), None),
        (
            "a.jsonl",
            ["start\",\"offset\":2", "stop\",\"offset\":3"]
                .map(|middle| format!("{{\"type\":\"{middle},\"onset\":1.5,\"event_label\":\"wren\"}}\n"))
                .concat(),
            None,
        ),
    ] {
        let (recording, events) = read(name, &text, None).unwrap().pop_first().unwrap();
        assert_eq!(Names::new(["b.wav", "a.wav"]).find(&recording).unwrap(), Some(1), "{text}");
        assert_eq!(events, [Event { confidence, ..Event::new(1.5, 3.0, "wren") }], "{text}");
    }
    let nothing = read("b.txt", &format!("{birdnet}1\tS\t1\t0\t3\tnocall\tnocall\t1.0\tb.wav\t0"), None);
    assert_eq!(nothing.unwrap(), Table::from([("b.wav".into(), Vec::new())]));
    assert_eq!(labels("IN FILE,OFFSET,DURATION,AUTO ID\na.wav,0,1,NoID"), [UNNAMED]);
}

#[test]
fn a_quote_swallows_no_row() {
    for [first, second] in [["\"dog", "wren"], ["\"dog", "wren\""], ["\"dog\"", "6\" nail"]] {
        assert_eq!(labels(&format!("0\t1\t{first}\n2\t3\t{second}\n")), [first, second]);
        assert_eq!(
            labels(&format!("{RAVEN}\tSpecies\n1\tS\t1\t0\t1\t{first}\n2\tS\t1\t2\t3\t{second}\n")),
            [first, second]
        );
    }
    assert_eq!(labels("filename,onset,offset,label\na,0,1,\"dog\na,2,3,wren\n"), ["\"dog", "wren"]);
    // As a spreadsheet saves a track.
    assert_eq!(labels("0\t1\t\"dog, big\"\n2\t3\t\"6\"\" nail\"\n"), ["dog, big", "6\" nail"]);
    for note in ["far\toff", "far\noff"] {
        assert_eq!(labels(&format!("{RAVEN}\tNote\tSpecies\n1\tS\t1\t0\t1\t\"{note}\"\twren\n")), ["wren"]);
    }
    assert_eq!(labels("0\t1\t\"dog\t0.9\n"), ["\"dog"]);
    assert_eq!(labels("\"0\"\t\"1\"\t\"dog\"\n"), ["dog"]);
}

#[test]
fn any_column_can_hold_the_labels() {
    let text = format!("{RAVEN}\tCall Type\n1\tS\t1\t1.5\t3\tsong");
    assert_eq!(read("a.txt", &text, Some("call type")).unwrap()["a"], [Event::new(1.5, 3.0, "song")]);
    assert!(read("a.txt", &text, None).unwrap_err().contains("\"Call Type\" with --label-column"));
    assert!(read("a.txt", &text, Some("Kind")).unwrap_err().contains("\"Call Type\""));
}

#[test]
fn raven_times_that_may_run_on_across_files_are_refused() {
    let table = |onset: f64| {
        let rows = format!("1\tS\t1\t1\t2\ta.wav\tx\n2\tS\t1\t5\t6\ta.wav\tx\n3\tS\t1\t{onset}\t70\tb.wav\tx");
        read("all.txt", &format!("{RAVEN}\tBegin File\tSpecies\n{rows}"), None)
    };
    assert!(table(61.0).unwrap_err().contains("File Offset (s)"));
    assert_eq!(table(3.0).unwrap()["b.wav"], [Event::new(3.0, 70.0, "x")]);
}

#[test]
fn a_bad_first_row_and_a_unix_time_are_explained() {
    for (text, line, cause) in [
        ("0:01\t2\tdog\n3\t4\tdog", 1, "\"0:01\""),
        ("\n1\ttwo\tdog", 2, "Audacity"),
        ("1\t2\tdog\r\n\r\n3\tx\tdog\r\n", 3, "\"x\""),
        ("1777869000\t1777869002\tdog", 1, "Unix time"),
        ("1,5,3,0,dog", 1, "more cells"),
    ] {
        let message = read("a.txt", text, None).unwrap_err();
        assert!(message.contains(&format!("line {line}")) && message.contains(cause), "{message}");
    }
}

#[test]
fn a_name_finds_its_own_recording_among_near_twins() {
    let all =
        ["dawn.wav", "dawn.L.wav", "day/dawn.wav", "gru\u{308}n.wav", "04:30.wav", "b.wav", "b.flac", "C.wav", "c.wav"];
    let names = Names::new(all);
    for (name, index) in
        [("dawn", 0), ("dawn.L", 1), ("/cards/day/dawn.wav", 2), ("grün", 3), ("04%3A30", 4), ("x/b.flac", 6), ("c", 8)]
    {
        assert_eq!(names.find(name).unwrap(), Some(index), "{name}");
    }
    assert_eq!(names.find("dawn.R").unwrap(), None);
    assert!(names.find("b").is_err());
}

#[test]
fn scoring_pairs_each_recording_once_and_never_by_a_guess() {
    let table = |rows: &[(&str, &str)]| -> Table {
        rows.iter().map(|&(name, label)| (name.to_owned(), vec![Event::new(0.0, 1.0, label)])).collect()
    };
    let (near, far) =
        (table(&[("a.wav", "x"), ("day/a.wav", "y")]), table(&[("/c/a.wav", "x"), ("/c/day/a.wav", "y")]));
    for (truth, found) in [(&near, &far), (&far, &near)] {
        assert_eq!(evaluate(truth, found).unwrap().segments.overall.f1(), Some(1.0));
    }
    let one = table(&[("a.wav", "x")]);
    assert!(evaluate(&one, &far).is_err() && evaluate(&far, &one).is_err());
}
