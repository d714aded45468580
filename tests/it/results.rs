use std::fs;
use std::path::Path;
use std::process::Stdio;

use overhear::events::read_table;
use overhear::synth::{self, Animal, SAMPLE_RATE};
use overhear::{Event, audio};
use serde_json::Value;
use tempfile::TempDir;

use crate::cli::{assert_refused, json, overhear, succeed, workplace};
use crate::common::model;

/// A workplace with a folder `card` of recordings, in one of which nothing sounds.
pub fn season(recordings: u64) -> TempDir {
    let folder = workplace();
    for number in 0..recordings {
        let parts = [(Animal::Dog, 0.5, 2.5), (Animal::Bird, 2.0, 4.0)];
        let (samples, _) =
            if number == 1 { (vec![0.0; 24_000], Vec::new()) } else { synth::scene(&parts, 5.0, number) };
        let path =
            folder.path().join(format!("card/site{}/202605{:02}_04{number:02}00.WAV", number % 2, 4 + number % 3));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        audio::save(&path, &samples, SAMPLE_RATE).unwrap();
    }
    folder
}

pub fn text(folder: &Path, name: &str) -> String {
    fs::read_to_string(folder.join(name)).unwrap()
}

fn cells(text: &str) -> Vec<Vec<&str>> {
    text.lines().map(|line| line.split('\t').collect()).collect()
}

fn events(path: &Path) -> Vec<(i64, i64, String)> {
    let brief = |event: Event| ((event.onset * 1e3).round() as i64, (event.offset * 1e3).round() as i64, event.label);
    read_table(path).unwrap().into_values().flatten().map(brief).collect()
}

#[test]
fn every_format_holds_the_same_events() {
    let folder = season(4);
    let folder = folder.path();
    for output in [
        "a.tsv",
        "a.csv",
        "a.selections.txt",
        "a.jsonl",
        "tracks --format audacity",
        "frames --format frames",
        "counts.tsv --format counts",
    ] {
        succeed(folder, &format!("detect card -m good.model -o {output}"));
    }
    let expected = events(&folder.join("a.tsv"));
    assert_eq!(expected.len(), 6);
    for other in ["a.csv", "a.selections.txt", "a.jsonl", "tracks"] {
        assert_eq!(events(&folder.join(other)), expected, "{other}");
    }
    let first: Value = serde_json::from_str(text(folder, "a.jsonl").lines().next().unwrap()).unwrap();
    assert!(
        first["filename"] == "site0/20260504_040000.WAV"
            && first["clock_time"].as_str().unwrap().starts_with("2026-05-04T04:00:00.")
    );

    // The last recording follows two of five seconds, and all but the silent one come before that.
    let raven = text(folder, "a.selections.txt");
    let last = cells(&raven).pop().unwrap();
    let number = |column: usize| last[column].parse::<f64>().unwrap();
    assert!((last[0], last[7]) == ("6", "bird") && (number(3) - number(10) - 10.0).abs() < 0.002, "{last:?}");
    assert!((1500.0..3000.0).contains(&number(5)) && (3500.0..6000.0).contains(&number(6)), "{last:?}");

    let frames = text(folder, "frames/site0%2F20260504_040000.tsv");
    let rows = cells(&frames);
    assert_eq!(
        (&rows[0][..], rows[1][0], rows[rows.len() - 1][1]),
        (&["onset", "offset", "bird", "dog"][..], "0.000000", "5.000000")
    );
    assert!(rows[1..].windows(2).all(|pair| pair[0][1] == pair[1][0]));
    assert!(rows[40][2] < "0.3" && rows[40][3] > "0.7");
    let counts = text(folder, "counts.tsv");
    let rows = cells(&counts);
    assert_eq!(
        [1, 40, 70, 110].map(|row| (rows[row][3], rows[row][5])),
        [("0", ""), ("1", "dog"), ("2", "bird;dog"), ("1", "bird")]
    );
    assert_refused(&mut overhear(folder, "detect card -m good.model -o one.txt"), "name a folder");
}

#[test]
fn shards_merge_into_the_bytes_of_a_single_run() {
    let folder = season(5);
    let folder = folder.path();
    (1..=3)
        .for_each(|shard| _ = succeed(folder, &format!("detect card -m good.model --shard {shard}/3 -o {shard}.tsv")));
    succeed(folder, "detect card -m good.model --shard 3/3 -o other.tsv --seed 1");
    assert_refused(&mut overhear(folder, "merge 1.tsv 3.tsv -o no.tsv"), "shard 2/3");
    assert_refused(&mut overhear(folder, "merge 1.tsv 2.tsv other.tsv -o no.tsv"), "differ");
    assert_refused(&mut overhear(folder, "merge 1.tsv 2.tsv 3.tsv -o no.html"), "detail");
    assert_refused(&mut overhear(folder, "detect card --shard 0/3"), "from 1");
    let check = |name: &str| {
        succeed(folder, &format!("detect card -m good.model -o whole.{name}"));
        succeed(folder, &format!("merge 3.tsv 1.tsv 2.tsv -o merged.{name}"));
        assert_eq!(text(folder, &format!("merged.{name}")), text(folder, &format!("whole.{name}")));
    };
    ["tsv", "selections.txt"].into_iter().for_each(check);
    (1..=3).for_each(|shard| fs::remove_file(folder.join(format!("{shard}.tsv.journal"))).unwrap());
    ["tsv", "jsonl"].into_iter().for_each(check);
}

#[test]
fn a_journal_cut_anywhere_resumes_to_the_same_bytes() {
    let folder = season(4);
    let folder = folder.path();
    let command = "detect card -m good.model -o found.tsv --shard 1/1";
    succeed(folder, command);
    let (expected, journal) = (text(folder, "found.tsv"), text(folder, "found.tsv.journal"));
    for cut in (0..journal.len()).step_by(journal.len() / 9) {
        fs::write(folder.join("found.tsv.journal"), &journal[..cut]).unwrap();
        fs::remove_file(folder.join("found.tsv")).unwrap();
        let (_, notes) = succeed(folder, command);
        let done = journal[..cut].matches('\n').count().saturating_sub(1);
        assert_eq!(notes.contains(&format!("resuming: {done} of 4")), done > 0, "{notes}");
        assert_eq!(text(folder, "found.tsv"), expected);
    }
}

#[test]
fn a_killed_run_loses_and_repeats_nothing() {
    let folder = season(60);
    let folder = folder.path();
    succeed(folder, "detect card -m good.model -o whole.tsv --threads 1 --stream-seconds 5");
    let command = "detect card -m good.model -o found.tsv --threads 1 --stream-seconds 5";
    let journal_lines = || {
        fs::read(folder.join("found.tsv.journal"))
            .map_or(0, |bytes| bytes.iter().filter(|&&byte| byte == b'\n').count())
    };
    for lines in [1, 10, 30] {
        let mut child = std::process::Command::new(env!("CARGO_BIN_EXE_overhear"));
        let mut child = child.current_dir(folder).args(command.split(' ')).stderr(Stdio::null()).spawn().unwrap();
        while journal_lines() < lines && child.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        child.kill().and_then(|()| child.wait()).unwrap();
    }
    succeed(folder, command);
    assert!(text(folder, "found.tsv") == text(folder, "whole.tsv") && journal_lines() == 0);
}

#[test]
fn a_changed_model_setting_or_input_is_never_served_from_the_journal() {
    let folder = season(3);
    let folder = folder.path();
    let check = |options: &str, resumed: &str| {
        let (_, notes) = succeed(folder, &format!("detect card -m good.model -o found.tsv --shard 1/1{options}"));
        assert_eq!(notes.strip_prefix("resuming: ").map_or("0", |rest| &rest[..1]), resumed);
        assert_eq!(text(folder, "found.tsv"), succeed(folder, &format!("detect card -m good.model{options}")).0);
    };
    check("", "0");
    check("", "3");
    let path = folder.join("card/site0/20260504_040000.WAV");
    let modified = path.metadata().unwrap().modified().unwrap();
    audio::save(&path, &Animal::Bird.calls(5.0, 9), SAMPLE_RATE).unwrap();
    fs::File::options().write(true).open(&path).unwrap().set_modified(modified).unwrap();
    check("", "2");
    check(" --particles 300", "0");
    model().renamed(&["bird", "cat"]).unwrap().save(folder.join("good.model")).unwrap();
    check(" --particles 300", "0");
}

#[test]
fn clips_stay_in_their_folder_and_train_reads_them_back() {
    let folder = season(4);
    let folder = folder.path();
    model().renamed(&["../<script>", "=a\t\"b\""]).unwrap().save(folder.join("odd.model")).unwrap();
    succeed(folder, "detect card -m odd.model -o found.csv");
    let before = fs::read_dir(folder).unwrap().count();
    assert!(succeed(folder, "clips found.csv card -o review").1.contains("wrote 6 clips"));
    assert!(succeed(folder, "clips found.csv card -o review").1.contains("left 6"));
    assert_eq!(fs::read_dir(folder).unwrap().count(), before + 1);

    let (name, found) = read_table(&folder.join("found.csv")).unwrap().pop_first().unwrap();
    let clip = format!("review/=a%09%22b%22/site0%2F20260504_040000.WAV@{:.3}.wav", found[0].onset);
    let [from, to] = [found[0].onset, found[0].offset].map(|seconds| (seconds * 16_000.0).round() as usize);
    assert!(
        audio::load(&folder.join(clip), SAMPLE_RATE).unwrap()
            == audio::load(&folder.join("card").join(name), SAMPLE_RATE).unwrap()[from..to]
    );
    succeed(folder, "train review -o next.model --no-guide");
    assert_eq!(json(folder, "info next.model --json")["classes"], serde_json::json!(["../<script>", "=a\t\"b\""]));

    succeed(folder, "detect card -m odd.model -o report.html");
    let page = text(folder, "report.html");
    let data: Value =
        serde_json::from_str(page.split("application/json\">").nth(1).unwrap().split("</script>").next().unwrap())
            .unwrap();
    assert!(page.matches("<script").count() == 2 && data["classes"][0]["name"] == "../<script>");
    let first = &data["recordings"][0];
    assert!(
        first["packed"].as_array().unwrap().len() == 2
            && first["sounds"][0]["end"] == first["duration"]
            && first["link"].is_null()
    );
}

#[test]
fn a_live_feed_gives_a_start_and_a_stop_for_each_event() {
    let folder = workplace();
    let wav = fs::read(folder.path().join("scene.wav")).unwrap();
    let lines = |options: &str, bytes: &[u8]| {
        let output =
            overhear(folder.path(), &format!("detect - -m good.model --start-time 2026-05-04T04:30:00{options}"))
                .write_stdin(bytes)
                .assert()
                .success();
        let line = |line: &str| serde_json::from_str::<Value>(line).unwrap();
        String::from_utf8_lossy(&output.get_output().stdout).lines().map(line).collect::<Vec<_>>()
    };
    let updates = lines("", &wav);
    for kind in ["start", "stop"] {
        let labels: Vec<&Value> =
            updates.iter().filter(|update| update["type"] == kind).map(|update| &update["event_label"]).collect();
        assert_eq!(labels, ["dog", "bird", "dog"]);
    }
    assert_eq!(lines(" --raw-rate 16000", &wav[44..]), updates);
    assert_eq!(lines("", &[&wav[..40], &[0; 4], &wav[44..]].concat()), updates);
    assert_refused(overhear(folder.path(), "detect -").write_stdin(&wav[44..999]), "raw PCM");
}
