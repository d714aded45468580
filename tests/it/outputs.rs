//! No slip of the hand loses a file.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use overhear::Model;
use overhear::audio;
use overhear::synth::{self, Animal, SAMPLE_RATE};

use crate::cli::{assert_refused, overhear, succeed, workplace};
use crate::results::{season, text};

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let files = walkdir::WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
    files.filter(|path| path.is_file()).map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

#[test]
fn no_command_replaces_another_kind_of_file() {
    let folder = season(2);
    let folder = folder.path();
    succeed(folder, "detect card -m good.model --shard 1/1 -o part.tsv");
    fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/words-v1.model"), folder.join("words.model"))
        .unwrap();
    for (name, text) in [
        ("labels.txt", "1\t2\twren\n"),
        ("notes.tsv", "site\tweather\n1\train\n"),
        ("page.html", "<!doctype html><title>Mine</title>"),
        ("failed.wav", ""),
        ("new.tsv.journal", "Dear diary"),
    ] {
        fs::write(folder.join(name), text).unwrap();
    }
    let before = contents(folder);
    for (command, own) in [
        ("detect card -o", "labels.txt"),
        ("detect card --format html -o", ""),
        ("alarms card -o", "labels.txt"),
        ("words decode card -m words.model -o", "labels.txt"),
        ("merge part.tsv --format tsv -o", "labels.txt"),
        ("train clips -o", "good.model"),
        ("train clips -o new.model --ablation", "good.model"),
        ("words train clips -o", "words.model"),
        ("demo -o", ""),
        ("simulate --plot", ""),
        ("bench --plot", ""),
    ] {
        let files = [
            "scene.wav",
            "failed.wav",
            "good.model",
            "words.model",
            "labels.txt",
            "notes.tsv",
            "page.html",
            "part.tsv.journal",
        ];
        for file in files.into_iter().filter(|file| *file != own) {
            assert_refused(&mut overhear(folder, &format!("{command} {file}")), "will not be");
        }
    }
    assert_refused(&mut overhear(folder, "detect card -o new.tsv"), "not a journal");
    assert!(contents(folder) == before);
}

#[test]
fn a_command_replaces_its_own_output_and_keeps_a_users_table() {
    let folder = season(2);
    let folder = folder.path();
    for output in [
        "a.tsv",
        "a.csv",
        "a.jsonl",
        "a.selections.txt",
        "a.html",
        "tracks --format audacity",
        "frames --format frames",
        "n --format counts",
    ] {
        for seed in 0..2 {
            succeed(folder, &format!("detect card -m good.model --seed {seed} -o {output}"));
        }
    }
    for _ in 0..2 {
        succeed(folder, "train clips --no-guide -o good.model");
        succeed(folder, "simulate --runs 1 --plot a.svg");
        succeed(folder, "alarms card -o alarms.tsv");
    }
    assert!(contents(folder).keys().all(|path| !path.to_string_lossy().contains("previous")));
    assert!(
        fs::read_dir(folder.join("frames")).unwrap().all(|entry| entry.unwrap().path().extension().unwrap() == "tsv")
    );

    let truth = "filename\tonset\toffset\tevent_label\na.wav\t1\t2\twren\n";
    fs::write(folder.join("truth.tsv"), truth).unwrap();
    assert!(succeed(folder, "detect card -m good.model -o truth.tsv").1.contains("truth.previous-1.tsv"));
    assert_eq!(text(folder, "truth.previous-1.tsv"), truth);
}

#[test]
fn a_file_in_an_output_folder_is_replaced_only_if_it_is_ours_and_unedited() {
    let folder = season(2);
    let folder = folder.path();
    succeed(folder, "detect card/site0 -m good.model --format audacity -o tracks");
    let edited = text(folder, "tracks/20260504_040000.txt").replace("dog", "fox");
    for (file, text, output) in [
        ("tracks/20260504_040000.txt", edited.as_str(), "audacity -o tracks"),
        ("card/site0/20260504_040000.txt", "", "audacity -o card/site0"),
        (
            "card/site0/20260504_040000.tsv",
            "onset\toffset\tevent_label\n0.000000\t1.000000\tfox\n",
            "frames -o card/site0",
        ),
    ] {
        fs::write(folder.join(file), text).unwrap();
        let before = contents(folder);
        assert_refused(&mut overhear(folder, &format!("detect card/site0 -m good.model --format {output}")), file);
        assert!(contents(folder) == before);
    }
}

#[test]
fn a_dash_is_standard_output() {
    let folder = season(2);
    let folder = folder.path();
    succeed(folder, "detect card -m good.model --shard 1/1 -o part.tsv");
    assert_eq!(succeed(folder, "detect card -m good.model -o -").0, text(folder, "part.tsv"));
    assert_eq!(succeed(folder, "merge part.tsv -o -").0, text(folder, "part.tsv"));
    let plot = succeed(folder, "simulate --runs 1 --plot -").0;
    assert!(plot.starts_with("<svg") && plot.trim_end().ends_with("</svg>"));
    let model = overhear(folder, "train clips --no-guide -o -").assert().success().get_output().stdout.clone();
    assert!(Model::from_bytes(&model).is_ok());
    assert_refused(&mut overhear(folder, "clips part.tsv card -o -"), "folder");
    assert_refused(&mut overhear(folder, "mix clips -o -"), "folder");
    assert!(!folder.join("-").exists());
}

#[test]
fn a_resumed_run_keeps_its_backend_and_merge_says_when_shards_differ() {
    let folder = season(4);
    let folder = folder.path();
    let command = "detect card -m good.model --particles 256 --shard 1/2 -o 1.tsv";
    succeed(folder, &format!("{command} --backend reference"));
    let (expected, journal) = (text(folder, "1.tsv"), text(folder, "1.tsv.journal"));
    let cut =
        || fs::write(folder.join("1.tsv.journal"), journal.split_inclusive('\n').take(2).collect::<String>()).unwrap();
    cut();
    let notes = succeed(folder, command).1;
    assert!(
        notes.contains("resuming: 1 of 2") && notes.contains("on reference") && text(folder, "1.tsv") == expected,
        "{notes}"
    );

    succeed(folder, "detect card -m good.model --particles 256 --shard 2/2 -o 2.tsv --backend cpu");
    assert!(succeed(folder, "merge 1.tsv 2.tsv -o all.tsv").1.contains("differ in backend"));
    cut();
    assert!(!succeed(folder, &format!("{command} --backend cpu")).1.contains("resuming"));
    assert_eq!(succeed(folder, "merge 1.tsv 2.tsv -o all.tsv").1, "");
}

#[test]
fn clips_tell_recorders_apart_and_fit_any_path() {
    let folder = workplace();
    let folder = folder.path();
    let deep = format!("{0}/{0}/{0}", "é".repeat(60));
    for (seed, card) in [(1, "north"), (2, "south")] {
        fs::create_dir_all(folder.join(card).join(&deep)).unwrap();
        let samples = synth::scene(&[(Animal::Dog, 0.5, 4.0)], 5.0, seed).0;
        audio::save(&folder.join(card).join(&deep).join("a.wav"), &samples, SAMPLE_RATE).unwrap();
    }
    fs::write(folder.join("a.txt"), "1\t2\tdog\n3\t3\tpoint\n").unwrap();
    for (options, written) in [("north", 2), ("south", 2), ("north --pad 0.5", 0), ("south", 0)] {
        let notes = succeed(folder, &format!("clips a.txt {options} -o review")).1;
        assert!(notes.contains(&format!("wrote {written} clips")), "{options}: {notes}");
    }
    let point = contents(&folder.join("review/point")).pop_first().unwrap().0;
    assert_eq!(audio::load(&point, SAMPLE_RATE).unwrap().len(), 2 * SAMPLE_RATE as usize);
    assert_refused(&mut overhear(folder, "train north --labels a.txt -o new.model"), "has no length");
}
