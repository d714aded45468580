//! From results to a survey: the table of recordings, samples, thresholds and summaries.

use std::fs;
use std::path::Path;

use overhear::eval::{curves_from_truth, curves_from_verdicts, threshold_for};
use overhear::events::{Review, Table, Verdict, read_table};
use overhear::synth::{self, SAMPLE_RATE};
use overhear::{Event, audio};
use proptest::prelude::*;
use serde_json::Value;

use crate::cli::{assert_refused, json, overhear, succeed, workplace};
use crate::common::seeded;

fn read(folder: &Path, name: &str) -> String {
    fs::read_to_string(folder.join(name)).unwrap()
}

/// Writes a file, with tabs for the bars.
fn write(folder: &Path, name: &str, text: &str) {
    fs::write(folder.join(name), text.replace('|', "\t")).unwrap();
}

fn save(folder: &Path, name: &str, samples: &[f32]) {
    fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
    audio::save(&folder.join(name), samples, SAMPLE_RATE).unwrap();
}

fn report_data(folder: &Path, name: &str) -> Value {
    let page = read(folder, name);
    serde_json::from_str(page.split("application/json\">").nth(1).unwrap().split("</script>").next().unwrap()).unwrap()
}

#[test]
fn a_silent_site_has_zeros_an_unread_one_has_none_and_shards_agree() {
    let folder = workplace();
    let folder = folder.path();
    save(folder, "cards/farm/Data/20260504_043000.wav", &synth::figure_3(0).0);
    save(folder, "cards/moor/20260506_043000.wav", &vec![0.0; 6 * SAMPLE_RATE as usize]);
    fs::create_dir(folder.join("cards/wood")).unwrap();
    write(folder, "cards/wood/20260504_043000.wav", "");
    overhear(folder, "detect cards -m good.model -o found.tsv").assert().code(1);
    let table = read(folder, "found.recordings.tsv");
    let rows: Vec<Vec<&str>> = table.lines().map(|line| line.split('\t').collect()).collect();
    assert_eq!(rows[2][..5], ["moor/20260506_043000.wav", "moor", "2026-05-06T04:30:00.000", "6.000", "TRUE"]);
    assert!(rows[3][4] == "FALSE" && rows[3][5].contains("empty") && rows[3][6].starts_with("good.model"), "{table}");
    assert!(rows[1][8] == "bird;dog" && rows[1][9].contains("detect --min-confidence 0"), "{table}");
    for shard in 1..=4 {
        _ = overhear(folder, &format!("detect cards -m good.model --shard {shard}/4 -o part{shard}.tsv")).output();
    }
    overhear(folder, "merge part1.recordings.tsv part1.tsv part2.tsv part3.tsv part4.tsv -o merged.tsv")
        .assert()
        .code(1);
    assert_eq!(read(folder, "merged.recordings.tsv"), table);

    let long = succeed(folder, "summary found.tsv --class dog").0;
    let lines: Vec<&str> = long.lines().collect();
    assert!(lines[1].starts_with("farm\t2026-05-04\tdog\t2\t"), "{long}");
    assert_eq!(lines[2..], ["moor\t2026-05-06\tdog\t0\t0.000\t0\t0.100", "wood\t2026-05-04\tdog\tNA\tNA\tNA\t0.000"]);
    assert_eq!(succeed(folder, "summary found.tsv --class dog --audio cards").0, long);
    for _ in 0..2 {
        succeed(folder, "summary found.tsv --class bird --matrix -o matrix.csv");
    }
    let matrix =
        "site,event_label,2026-05-04,2026-05-05,2026-05-06\nfarm,bird,1,NA,NA\nmoor,bird,NA,NA,0\nwood,bird,NA,NA,NA\n";
    assert_eq!(read(folder, "matrix.csv"), matrix);
    for output in ["merged.tsv", "found.recordings.tsv", "good.model"] {
        assert_refused(&mut overhear(folder, &format!("summary found.tsv -o {output}")), "not a summary");
    }

    write(folder, "found.recordings.tsv", &table.replace("\tmoor\t", "\theath\t"));
    assert!(succeed(folder, "summary found.tsv").0.contains("heath\t"));
    overhear(folder, "detect cards -m good.model -o found.tsv").assert().code(1);
    assert!(read(folder, "found.recordings.previous-1.tsv").contains("heath"));
}

#[test]
fn a_summary_splits_hours_and_applies_thresholds_and_verdicts() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let recordings = "filename|site|start|duration_s|classes\na.wav|x/1|2026-05-03T23:59:00Z|120|bat;owl\n";
    write(folder, "found.recordings.tsv", recordings);
    let header = "filename|onset|offset|event_label|confidence";
    write(
        folder,
        "found.tsv",
        &format!("{header}\na.wav|50|70|owl|0.9\na.wav|100|101|owl|0.4\na.wav|119|122|owl|0.6\n"),
    );
    let summary = |options: &str| {
        let text = succeed(folder, &format!("summary found.tsv {options}")).0;
        text.lines().skip(1).collect::<Vec<_>>().join("; ").replace('\t', " ")
    };
    let hours = "2026-05-03 23 owl 1 10.000 1 1.000; 2026-05-04 0 owl 2 14.000 1 1.000";
    assert_eq!(summary("--by day,hour --class owl"), hours);
    assert_eq!(summary("--by week --class owl --matrix events"), "owl 1 2");
    assert_eq!(summary("--by night --class owl"), "2026-05-03 owl 3 24.000 1 2.000");
    assert_eq!(summary("--class owl --utc-offset -3:30 --site-depth 1"), "x 2026-05-03 owl 3 24.000 1 2.000");
    write(folder, "least.csv", "Species;Threshold\r\nowl;0,6\r\nbat;Inf\r\n");
    assert_eq!(summary("--by month --thresholds least.csv"), "2026-05 owl 2 23.000 1 2.000");
    let verdicts =
        "a.wav|50|70|owl|0.9|Wrong\na.wav|100|101|owl|0.4|right\na.wav|119|122|owl|0.6|fox\na.wav|5|7|owl||right\n";
    write(folder, "verdicts.tsv", &format!("{header}|verdict\n{verdicts}"));
    let corrected = "x/1 fox 1 3.000 1 2.000; x/1 owl 2 3.000 1 2.000";
    assert_eq!(summary("--by site --thresholds least.csv --verdicts verdicts.tsv"), corrected);

    write(folder, "verdicts.tsv", &format!("{header}|verdict\na.wav|50|70|owl|0.9|rigth\n"));
    assert_refused(&mut overhear(folder, "summary found.tsv --verdicts verdicts.tsv"), "\"rigth\" is unclear");
    write(folder, "least.csv", "event_label,threshold\nowl,60\n");
    assert_refused(&mut overhear(folder, "summary found.tsv --thresholds least.csv"), "line 2: the threshold \"60\"");
    write(folder, "found.tsv", &format!("{header}\nb.wav|1|2|owl|0.9\n"));
    assert_refused(&mut overhear(folder, "summary found.tsv"), "\"b.wav\" has events");
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn a_summarys_totals_are_the_tables(events in prop::collection::vec((0..5usize, 0..9_000_000u64, 0..5_000_000u64), 0..40), by in 0..4usize) {
        let folder = tempfile::tempdir().unwrap();
        let start = |at: usize| if at == 0 { String::new() } else { format!("2026-05-0{at}T22:17:03.25") };
        let recordings: String = (0..5).map(|at| format!("{at}.wav|{}|{}|9000|owl\n", at % 2, start(at))).collect();
        write(folder.path(), "found.recordings.tsv", &format!("filename|site|start|duration_s|classes\n{recordings}"));
        let row = |&(at, onset, length): &(usize, u64, u64)| format!("{at}.wav|{}|{}|owl\n", onset as f64 / 1e3, (onset + length) as f64 / 1e3);
        write(folder.path(), "found.tsv", &format!("filename|onset|offset|event_label\n{}", events.iter().map(row).collect::<String>()));
        let by = ["site,day,hour", "hour", "night,recording", "site"][by];
        let text = succeed(folder.path(), &format!("summary found.tsv --by {by}")).0;
        let sum = |column: usize| text.lines().skip(1).map(|line| line.rsplit('\t').nth(column).unwrap().parse::<f64>().unwrap()).sum::<f64>();
        prop_assert_eq!(sum(3) as usize, events.len());
        prop_assert_eq!((sum(2) * 1e3).round() as u64, events.iter().map(|event| event.2).sum::<u64>());
        prop_assert!((sum(0) - 750.0).abs() < 0.02);
    }
}

fn detected(onset: f64, offset: f64, confidence: f32) -> Event {
    Event { confidence: Some(confidence), ..Event::new(onset, offset, "owl") }
}

#[test]
fn a_curve_from_the_truth_worked_by_hand() {
    let truth = [(0.0, 4.0), (11.0, 11.2), (20.0, 21.0), (30.0, 31.0)].map(|(from, to)| Event::new(from, to, "owl"));
    // Part of a long call, a window round a short one, a false event, a graze, and a faint call.
    let found = [(1.0, 2.0, 0.9), (9.0, 12.0, 0.8), (15.0, 16.0, 0.7), (20.9, 24.0, 0.6), (30.0, 31.0, 0.5)];
    let found = found.map(|(from, to, confidence)| detected(from, to, confidence));
    let tables = [&truth[..], &found].map(|events| Table::from([("a".into(), events.to_vec())]));
    let curve = &curves_from_truth(&tables[0], &tables[1]).unwrap()["owl"];
    let points: Vec<_> =
        curve.iter().map(|at| (at.precision.value, at.recall.unwrap().value, at.false_events)).collect();
    assert_eq!(points, [(0.6, 0.75, 2.0), (0.5, 0.5, 2.0), (2.0 / 3.0, 0.5, 1.0), (1.0, 0.5, 0.0), (1.0, 0.25, 0.0)]);
    assert_eq!([0.6, 0.65, 0.9].map(|wanted| threshold_for(curve, wanted).unwrap().threshold), [0.5, 0.7, 0.8]);
    // Wilson's interval for 3 of 5.
    assert!((curve[0].precision.low - 0.2307).abs() < 1e-4 && (curve[0].precision.high - 0.8824).abs() < 1e-4);
}

#[test]
fn verdicts_on_a_sample_speak_for_all_the_results() {
    // Of 900 events at 0.15 a tenth are right, and of 100 at 0.95 all are. Ten of each are judged.
    let all: Vec<Event> =
        (0..1000).map(|at| detected(at.into(), f64::from(at) + 0.5, if at < 900 { 0.15 } else { 0.95 })).collect();
    let judged = |sizes: bool| {
        let judge = |at: usize| {
            let verdict = if (1..900).contains(&at) { Verdict::Wrong } else { Verdict::Right };
            let stratum_size = sizes.then_some(if at < 900 { 900.0 } else { 100.0 });
            Event { review: Some(Review { verdict, stratum_size, ..Review::default() }.into()), ..all[at].clone() }
        };
        Table::from([("a".into(), (0..10).chain(900..910).map(judge).collect())])
    };
    let found = Table::from([("a.wav".into(), all.clone())]);
    for curves in [curves_from_verdicts(&judged(true), None), curves_from_verdicts(&judged(false), Some(&found))] {
        let curve = &curves.unwrap()["owl"];
        assert_eq!((curve[0].precision.value, curve[0].false_events), (0.19, 810.0));
        assert_eq!((curve[1].precision.value, curve[1].recall.unwrap().value), (1.0, 100.0 / 190.0));
    }
    let others = Table::from([("a.wav".into(), all[500..600].to_vec())]);
    assert!(curves_from_verdicts(&judged(false), Some(&others)).unwrap_err().to_string().contains("results lack"));
}

#[test]
fn thresholds_lower_recall_and_raise_it() {
    let folder = workplace();
    let folder = folder.path();
    let events = |options: &str| {
        succeed(folder, &format!("detect scene.wav -o found.tsv{options}"));
        read_table(&folder.join("found.tsv")).unwrap().into_values().flatten().collect::<Vec<_>>()
    };
    // Barks that sink into the hiss, 2 dB at a time, must pass through doubt.
    let mut samples = synth::scene(&[], 120.0, 1).0;
    for (number, part) in samples.chunks_mut(5 * synth::SAMPLE_RATE as usize).enumerate() {
        let calls = synth::Animal::Dog.calls(1.0, number as u64);
        part.iter_mut().zip(calls).for_each(|(sum, call)| *sum += call * 0.8f32.powi(number as i32));
    }
    save(folder, "scene.wav", &samples);
    let (usual, all) = (events(""), events(" --doubtful"));
    assert!(usual.iter().all(|event| all.contains(event)) && all.len() > usual.len());
    let overlap = |a: &Event, b: &Event| a != b && a.label == b.label && a.onset < b.offset && b.onset < a.offset;
    assert!(!all.iter().any(|a| all.iter().any(|b| overlap(a, b))));
    let faint = all.iter().find(|event| !usual.contains(event)).unwrap();
    write(
        folder,
        "truth.tsv",
        &format!("filename|onset|offset|event_label\nscene.wav|{}|{}|{}\n", faint.onset, faint.offset, faint.label),
    );
    let chosen =
        json(folder, "eval truth.tsv found.tsv --precision 0.01 --thresholds least.tsv --plot curves.svg --json");
    let class = &chosen["thresholds"]["classes"][&faint.label]["chosen"];
    assert!(class["recall"]["value"] == 1.0 && class["false_per_hour"].is_number(), "{class}");
    assert!(read(folder, "curves.svg").contains("<polygon"));
    let kept = events(" --thresholds least.tsv");
    assert!(kept.contains(faint) && kept.iter().all(|event| event.label == faint.label));

    write(folder, "least.tsv", "event_label|threshold\nunicorn|0.5\n");
    assert_refused(&mut overhear(folder, "detect scene.wav --thresholds least.tsv"), "\"unicorn\"");
    assert_refused(&mut overhear(folder, "eval truth.tsv"), "no verdicts");
    assert_refused(&mut overhear(folder, "eval truth.tsv found.tsv -o scene.wav"), "not a table of thresholds");
}

#[test]
fn eval_stops_where_the_labels_do() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "a.txt", "1|2|owl\n10|10|Reviewed up to here\n");
    write(folder.path(), "found.tsv", "filename|onset|offset|event_label\na.wav|1|2|owl\na.wav|20|21|owl\n");
    assert_eq!(json(folder.path(), "eval a.txt found.tsv --json")["segments"]["f1"], 1.0);
}

#[test]
fn a_sample_of_birdnets_tables_holds_each_events_sound() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    fs::create_dir(folder.join("tables")).unwrap();
    for at in 0..4 {
        save(folder, &format!("cards/{at}.wav"), &vec![0.1; 30 * SAMPLE_RATE as usize]);
        let rows: String =
            (0..10).map(|row| format!("{},{},Strix aluco,Tawny Owl,0.{row}5\n", 3 * row, 3 * row + 3)).collect();
        let table = format!("Start (s),End (s),Scientific name,Common name,Confidence\n{rows}");
        write(folder, &format!("tables/{at}.BirdNET.results.csv"), &table);
    }
    succeed(folder, "report tables cards --sample 10 -o review.html");
    let (data, mut tenths) = (report_data(folder, "review.html"), Vec::new());
    assert!(data["classes"][0]["name"] == "Tawny Owl" && data["classes"][0]["events"] == 40);
    for recording in data["recordings"].as_array().unwrap() {
        for event in recording["packed"].as_array().unwrap() {
            let holds = |sound: &Value| {
                sound["start"].as_f64() <= event[0].as_f64() && event[1].as_f64() <= sound["end"].as_f64()
            };
            assert!(recording["sounds"].as_array().unwrap().iter().any(holds) && event[9] == 4.0, "{event}");
            tenths.push((event[3].as_f64().unwrap() * 10.0) as usize);
        }
    }
    tenths.sort_unstable();
    assert_eq!(tenths, Vec::from_iter(0..10));
    assert_refused(&mut overhear(folder, "report tables cards -o cards/0.wav"), "one of the inputs");
    assert_refused(&mut overhear(folder, "report tables cards --class Dodo -o review.html"), "\"Dodo\"");
}

#[test]
fn each_raven_box_has_its_own_events_frequencies() {
    let folder = workplace();
    succeed(folder.path(), "detect scene.wav -m good.model -o boxes.selections.txt");
    let events = read_table(&folder.path().join("boxes.selections.txt")).unwrap().into_values().flatten();
    let [dog, bird, other_dog] = events.map(|event| event.band_hz.unwrap()).collect::<Vec<_>>()[..] else { panic!() };
    assert!(dog != other_dog && dog[0] < bird[0] && other_dog[1] < bird[1], "{dog:?} {bird:?} {other_dog:?}");
}

#[test]
fn live_events_have_clock_times_and_clips() {
    let folder = workplace();
    let folder = folder.path();
    let stops = |options: &str| -> Vec<Value> {
        let mut command = overhear(folder, &format!("detect - -m good.model {options}"));
        let output = command.env("TZ", "<+0530>-5:30").pipe_stdin(folder.join("scene.wav")).unwrap().output().unwrap();
        let lines = String::from_utf8(output.stdout).unwrap();
        lines
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .filter(|line: &Value| line["type"] == "stop")
            .collect()
    };
    let before = jiff::Timestamp::now().as_second() as f64;
    let now = stops("--save-clips live");
    let after = jiff::Timestamp::now().as_second() as f64;
    let (scene, rate) = (audio::load(&folder.join("scene.wav"), SAMPLE_RATE).unwrap(), f64::from(SAMPLE_RATE));
    assert!(now.len() >= 3);
    for stop in &now {
        let ([onset, offset], time) =
            (["onset", "offset"].map(|key| stop[key].as_f64().unwrap()), stop["clock_time"].as_str().unwrap());
        let began = time.parse::<jiff::Timestamp>().unwrap().as_second() as f64 - onset;
        assert!((before - 6.0..after + 1.0).contains(&began) && (time.ends_with("+05:30") || cfg!(windows)), "{stop}");
        let [from, to] = [onset - 1.0, offset + 1.0].map(|time| ((time * rate).round() as usize).min(scene.len()));
        assert!(
            audio::load(&folder.join(stop["clip"].as_str().unwrap()), SAMPLE_RATE).unwrap() == scene[from..to],
            "{stop}"
        );
    }
    let then = &stops("--start-time 2026-05-04T04:30:00")[0];
    assert_eq!(then["clock_time"], format!("2026-05-04T04:30:{:06.3}", then["onset"].as_f64().unwrap()));
    assert_refused(&mut overhear(folder, "detect scene.wav --save-clips live"), "for a live feed");
}

#[test]
fn clips_never_brings_back_one_that_was_moved_or_deleted() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    save(folder, "a.wav", &synth::figure_3(0).0);
    write(folder, "a.txt", "1|2|dog\n4|5|dog\n");
    succeed(folder, "clips a.txt a.wav -o review");
    fs::create_dir(folder.join("review/background")).unwrap();
    fs::rename(folder.join("review/dog/a.wav@1.000.wav"), folder.join("review/background/a.wav@1.000.wav")).unwrap();
    // As in a folder from the first release.
    fs::remove_file(folder.join("review/.overhear-clips")).unwrap();
    assert!(succeed(folder, "clips a.txt a.wav -o review").1.contains("wrote 0 clips"));
    fs::remove_file(folder.join("review/dog/a.wav@4.000.wav")).unwrap();
    write(folder, "a.txt", "1|2|dog\n4|5|dog\n4|5|bird\n");
    assert!(succeed(folder, "clips a.txt a.wav -o review --pad 0.5").1.contains("wrote 1 clip "));
    assert_eq!(fs::read_dir(folder.join("review/dog")).unwrap().count(), 0);
}

#[test]
fn verdicts_teach_a_class_that_the_clips_lack() {
    let folder = workplace();
    let folder = folder.path();
    fs::remove_dir_all(folder.join("clips/bird")).unwrap();
    let mut verdicts = String::from("filename|onset|offset|event_label|verdict\n");
    for seed in 1..9 {
        let (samples, truth) = synth::scene(&[(synth::Animal::Bird, 1.0, 4.0)], 6.0, seed);
        save(folder, &format!("cards/{seed}.wav"), &samples);
        verdicts.extend(truth.iter().map(|event| format!("{seed}.wav|{}|{}|dog|bird\n", event.onset, event.offset)));
    }
    write(folder, "verdicts.tsv", &verdicts);
    let notes = succeed(folder, "train clips cards verdicts.tsv --steps 200 -o better.model").1;
    assert!(notes.contains("8 of them are known only in part"), "{notes}");
    succeed(folder, "detect scene.wav -m better.model -o found.tsv");
    let (f1, _) =
        crate::common::accuracy(&synth::figure_3(0).1, &read_table(&folder.join("found.tsv")).unwrap()["scene.wav"]);
    assert!(f1 > 0.8, "{f1}");
    let refused = overhear(folder, "train clips cards verdicts.tsv -o verdicts.tsv").assert().failure();
    assert!(String::from_utf8_lossy(&refused.get_output().stderr).contains("one of the inputs"));
}
