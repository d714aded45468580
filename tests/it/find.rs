//! Searching from a few examples, and the manual's walk-through.

use std::f32::consts::{PI, TAU};
use std::fs;
use std::path::Path;

use overhear::audio;
use rand::prelude::*;
use tempfile::TempDir;

use crate::cli::{assert_refused, overhear, succeed};
use crate::common::{adapter, rng};

const RATE: usize = 16_000;
const NAMES: [&str; 2] = ["farm/20260504_050000.wav", "moor/20260505_050000.wav"];

/// The onsets of the calls in every recording. One lies across the cut between two pieces.
fn onsets() -> Vec<f64> {
    (0..13).map(|call| 1.0 + 4.0 * f64::from(call) + 0.3 * f64::from(call % 3)).collect()
}

/// A rising call at several levels, pitches and tempos, with a falling one after each, in noise.
fn recording(seed: u64) -> Vec<f32> {
    let rng = &mut rng(seed);
    let mut samples: Vec<f32> = (0..54 * RATE).map(|_| rng.random_range(-0.01..0.01)).collect();
    for (onset, [from, to]) in onsets().into_iter().flat_map(|at| [(at, [2e3, 3e3]), (at + 1.9, [3e3, 2e3])]) {
        let (gain, pitch) = (rng.random_range(0.03..0.3), rng.random_range(0.97..1.03));
        let (length, mut phase) = ((rng.random_range(0.28..0.32) * RATE as f32) as usize, 0.0);
        for (at, sample) in samples[(onset * RATE as f64) as usize..][..length].iter_mut().enumerate() {
            let share = at as f32 / length as f32;
            phase += TAU * pitch * (from + (to - from) * share) / RATE as f32;
            *sample += gain * (PI * share).sin().sqrt() * phase.sin();
        }
    }
    samples
}

/// A folder with `cards`, and five boxes in `boxes.tsv`.
fn survey() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (seed, name) in (0..).zip(NAMES) {
        let path = folder.path().join("cards").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        audio::save(&path, &recording(seed), RATE as u32).unwrap();
    }
    let rows = onsets().into_iter().take(5).map(|at| format!("{}\t{at}\t{}\twhip\t1800\t3200\n", NAMES[0], at + 0.3));
    let table = format!("filename\tonset\toffset\tevent_label\tlow_hz\thigh_hz\n{}", rows.collect::<String>());
    fs::write(folder.path().join("boxes.tsv"), table).unwrap();
    folder
}

fn rows(table: &str) -> Vec<Vec<&str>> {
    table.lines().skip(1).map(|line| line.split('\t').collect()).collect()
}

fn is_call(row: &[&str]) -> bool {
    onsets().iter().any(|onset| (row[1].parse::<f64>().unwrap() - onset).abs() < 0.2)
}

/// Every call is there once, above 0.5 and above all else, of which hardly any reaches that.
fn assert_finds_the_calls(table: &str) {
    let (calls, others) = confidences(table);
    let least = calls.iter().copied().fold(1.0, f64::min);
    assert!(calls.len() == 26 && least >= 0.5 && others.iter().all(|other| *other < least), "{table}");
    assert!(others.iter().filter(|other| **other >= 0.5).count() <= 2, "{table}");
}

/// Those of the calls, and of the other candidates.
fn confidences(table: &str) -> (Vec<f64>, Vec<f64>) {
    let of = |wanted: bool| {
        rows(table).iter().filter(|row| is_call(row) == wanted).map(|row| row[4].parse().unwrap()).collect()
    };
    (of(true), of(false))
}

fn read(folder: &Path, name: &str) -> String {
    fs::read_to_string(folder.join(name)).unwrap()
}

#[test]
fn five_boxes_find_each_call_once_on_every_backend_and_in_shards() {
    let folder = survey();
    let (folder, search) = (folder.path(), "find cards --examples boxes.tsv");
    let found = succeed(folder, &format!("{search} --backend cpu --threads 1")).0;
    assert_finds_the_calls(&found);
    for row in rows(&found).iter().filter(|row| is_call(row)) {
        let [low, high] = [2, 1].map(|back| row[row.len() - back].parse::<f64>().unwrap());
        // Nine tenths of a call's power lie from 2,144 to 2,856 Hz, give or take its pitch and a band.
        assert!((low - 2144.0).abs() < 200.0 && (high - 2856.0).abs() < 200.0, "{row:?}");
    }
    (1..=2).for_each(|part| _ = succeed(folder, &format!("{search} --backend cpu --shard {part}/2 -o {part}.tsv")));
    succeed(folder, "merge 1.tsv 2.tsv -o all.tsv");
    assert_eq!(read(folder, "all.tsv"), found);
    assert!(succeed(folder, &format!("{search} --format raven")).0.contains("Low Freq (Hz)"));
    if adapter().is_some() {
        assert_finds_the_calls(&succeed(folder, &format!("{search} --backend gpu")).0);
    }
}

#[test]
fn clips_serve_as_examples_and_wrong_verdicts_as_counter_examples() {
    let folder = survey();
    let (folder, samples) = (folder.path(), recording(7));
    fs::create_dir_all(folder.join("clips/whip")).unwrap();
    for (number, onset) in onsets().into_iter().take(3).enumerate() {
        let clip = &samples[((onset - 0.2) * RATE as f64) as usize..][..RATE * 7 / 10];
        audio::save(&folder.join(format!("clips/whip/{number}.wav")), clip, RATE as u32).unwrap();
    }
    assert_finds_the_calls(&succeed(folder, "find cards --examples clips").0);

    // A box on the falling call too finds both, until verdicts reject that kind.
    let table = read(folder, "boxes.tsv") + &format!("{}\t2.9\t3.2\twhip\t1800\t3200\n", NAMES[0]);
    fs::write(folder.join("mixed.tsv"), table).unwrap();
    let others = |table: &str| confidences(table).1.into_iter().filter(|other| *other > 0.2).count();
    assert!(others(&succeed(folder, "find cards --examples mixed.tsv").0) > 20);
    let wrong =
        onsets().into_iter().take(3).map(|at| format!("{}\t{}\t{}\twhip\twrong\n", NAMES[0], at + 1.9, at + 2.2));
    let verdicts = format!("filename\tonset\toffset\tevent_label\tverdict\n{}", wrong.collect::<String>());
    fs::write(folder.join("verdicts.tsv"), verdicts).unwrap();
    let better = succeed(folder, "find cards --examples mixed.tsv --examples verdicts.tsv").0;
    assert_finds_the_calls(&better);
    assert!(others(&better) < 5, "{better}");

    assert_refused(&mut overhear(folder, "find cards --examples verdicts.tsv"), "there is no example");
    fs::write(folder.join("lost.tsv"), read(folder, "boxes.tsv").replace("farm/2026", "lost")).unwrap();
    assert_refused(&mut overhear(folder, "find cards --examples lost.tsv"), "there is no recording");
    assert_refused(&mut overhear(folder, "find cards --examples boxes.tsv -o boxes.tsv"), "one of the inputs");
}

#[test]
fn the_manuals_walk_through_leads_from_boxes_to_a_summary() {
    let folder = survey();
    let folder = folder.path();
    for command in include_str!("../../docs/survey.md").lines().filter_map(|line| line.strip_prefix("    overhear ")) {
        succeed(folder, &if command.starts_with("train") { format!("{command} --steps 300") } else { command.into() });
        if command.starts_with("report") {
            let candidates = read(folder, "candidates.tsv");
            let judged = |row: Vec<&str>| {
                format!("{}\t{}\n", row[..5].join("\t"), if is_call(&row) { "right" } else { "wrong" })
            };
            let rows: String = rows(&candidates).into_iter().map(judged).collect();
            fs::write(
                folder.join("verdicts.tsv"),
                format!("filename\tonset\toffset\tevent_label\tconfidence\tverdict\n{rows}"),
            )
            .unwrap();
        }
    }
    let days = read(folder, "days.csv");
    for site in ["farm,2026-05-04,whip,", "moor,2026-05-05,whip,"] {
        let events = days.split(site).nth(1).unwrap().split(',').next().unwrap();
        assert!((12..=14).contains(&events.parse::<i32>().unwrap()), "{days}");
    }
}
