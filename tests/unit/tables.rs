use crate::Event;
use crate::events::{Names, Table, UNNAMED, check_spelling, read_table};
use crate::output::Format;
use proptest::prelude::*;

use super::common::seeded;
use crate::output::{Record, Writer};
use crate::pipeline::{Detection, Legend};

/// One recording's events, as the product writes them.
fn written(name: &str, events: &[Event], format: Format) -> String {
    let (legend, detection) = (Legend::none(), Detection { events: events.to_vec(), ..Detection::default() });
    let mut writer = Writer::new(Vec::new(), format, &legend).unwrap();
    writer.write(&Record { name: name.into(), path: name.into(), detection }).unwrap();
    String::from_utf8(writer.finish(&Default::default(), None).unwrap()).unwrap()
}

fn read(bytes: &[u8]) -> crate::Result<Table> {
    let file = tempfile::NamedTempFile::with_prefix("labels").unwrap();
    std::fs::write(&file, bytes).unwrap();
    read_table(file.path())
}

#[test]
fn tables_read_the_same_after_a_spreadsheet() {
    let clean = "filename\tonset\toffset\tevent_label\na.wav\t0.5\t1.25\tgrünspecht\nb.wav\t\t\t\n";
    let expected =
        Table::from([("a.wav".into(), vec![Event::new(0.5, 1.25, "grünspecht")]), ("b.wav".into(), Vec::new())]);
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants = [
        clean.as_bytes(),
        &utf16,
        "\u{feff}Filename,Onset,Offset,Event Label\r\n\"a.wav\",0.5,1.25,grünspecht\r\n,,,\r\nb.wav\r\n".as_bytes(),
        "Survey;;;\n\nevent_label;offset;onset;FILENAME;\n grünspecht ;1,25;0,5;a.wav;\n;;;b.wav;".as_bytes(),
        "filename,onset,offset,event_label\ra.wav,\"0,5\",\"1,25\",grünspecht\rb.wav\r".as_bytes(),
    ];
    for variant in variants {
        assert_eq!(read(variant).unwrap(), expected);
    }
}

#[test]
fn raven_tables_and_audacity_tracks_belong_to_the_recordings_they_are_named_after() {
    let folder = tempfile::tempdir().unwrap();
    let header = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)";
    for (name, text) in [
        (
            "a.Table.1.selections.txt",
            format!(
                "{header}\tSpecies\tnote\t\n1\tWaveform 1\t1\t1.5\t2\t0\twren\n1\tSpectrogram 1\t1\t1.5\t2\t0\twren\t"
            ),
        ),
        ("b.selections.txt", format!("{header}\tAnnotation\t\n")),
        ("c.txt", "1.5\t2\twren\n\\\t300.5\t900\n".into()),
        ("d.csv", "\u{feff}1,5;2;wren\r\n;;\r\n".into()),
        ("e.txt", String::new()),
        (
            "many.txt",
            format!(
                "{header}\tBegin Path\tFile Offset (s)\tAnnotation\n7\tSpectrogram 1\t1\t61.5\t62\t0\tD:\\f.wav\t1.5\twren"
            ),
        ),
        ("CONFIG.TXT", "Device ID : 24".into()),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let entry = |name: &str| {
        (name.to_owned(), if "be".contains(name) { Vec::new() } else { vec![Event::new(1.5, 2.0, "wren")] })
    };
    assert_eq!(read_table(folder.path()).unwrap(), Table::from(["a", "b", "c", "d", "e", "D:\\f.wav"].map(entry)));
}

#[test]
fn a_box_that_was_never_named_is_kept_and_does_not_spoil_the_rest() {
    let header = "Selection\tBegin Time (s)\tEnd Time (s)\tSpecies\tdistance\n";
    for text in [
        format!("{header}1\t1\t2\twren\n2\t3\t4\t\n"),
        format!("{header}1\t1\t2\twren\n2\t3\t4"),
        "1\t2\twren\n3\t4\t\n".into(),
        "1\t2\twren\n3\t4".into(),
    ] {
        let events: Vec<_> = read(text.as_bytes()).unwrap().into_values().flatten().collect();
        assert_eq!(events, [Event::new(1.0, 2.0, "wren"), Event::new(3.0, 4.0, UNNAMED)]);
    }
}

#[test]
fn labels_that_only_look_different_are_refused() {
    let check = |other: &str| check_spelling(&["grün", "grün", other].map(String::from));
    for other in ["Grün", "grün.", "gru\u{308}n", "ｇrün"] {
        assert!(check(other).unwrap_err().contains("spell them alike"), "{other}");
    }
    assert_eq!(check("grun"), Ok(()));
}

#[test]
fn bad_rows_are_refused_with_their_line() {
    for (row, cause) in [
        ("a.wav,2,1,dog", "before"),
        ("a.wav,NaN,1,dog", "\"NaN\""),
        ("a.wav,-1,1,dog", "\"-1\""),
        ("a.wav,0:05,1,dog", "\"0:05\""),
        ("a.wav,0,1,", "label"),
        (",0,1,dog", "file name"),
        ("a.wav,0,5,1,5,dog", "more cells"),
    ] {
        let message = read(format!("filename,onset,offset,event_label\n{row}").as_bytes()).unwrap_err().to_string();
        assert!(message.contains("line 2") && message.contains(cause), "{message}");
    }
    assert!(read(b"shopping\tlist").unwrap_err().to_string().contains("header"));
    assert!(read(b"filename,onset,offset,event_label\na,0,1,gr\xfcn").unwrap_err().to_string().contains("UTF-8"));
}

#[test]
fn hostile_names_stay_text_and_survive_a_round_trip() {
    for format in [Format::Tsv, Format::Csv] {
        for name in ["=SUM(A1)", "+1", "-x", "@a", "'=b", "a\tb", "a,b", "say \"hi\"", "two\nlines", "../x"] {
            let events = vec![Event::new(1.0, 2.0, name)];
            let bytes = written(name, &events, format).into_bytes();
            let mut cells = csv::ReaderBuilder::new()
                .delimiter(if format == Format::Tsv { b'\t' } else { b',' })
                .from_reader(&bytes[..]);
            assert!(
                cells.records().next().unwrap().unwrap().iter().all(|cell| !cell.starts_with(['=', '+', '-', '@']))
            );
            assert_eq!(read(&bytes).unwrap(), Table::from([(name.to_owned(), events)]));
        }
    }
}

#[test]
fn names_match_by_their_ends_and_never_by_a_guess() {
    let names = Names::new(["north/a.wav", "south/a.wav", "b.flac", "take.1.wav", "take.2.wav"]);
    assert_eq!(names.find("cards\\South\\A.WAV").unwrap(), Some(1));
    assert_eq!(names.find("audio/b.wav").unwrap(), Some(2));
    assert_eq!(names.find("take.2").unwrap(), Some(4));
    assert_eq!(names.find("east/a.wav").unwrap(), None);
    assert!(names.find("a.wav").is_err());
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_rows_give_valid_events_or_an_error(rows in "([a0-9.,e\" -]{0,4}[\t\t\t\n]){0,12}") {
        if let Ok(table) = read(format!("filename\tonset\toffset\tevent_label\n{rows}").as_bytes()) {
            prop_assert!(table.values().flatten().all(|event| 0.0 <= event.onset && event.onset <= event.offset));
        }
    }
}
