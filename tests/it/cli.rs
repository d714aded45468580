use std::fs;
use std::path::Path;

use assert_cmd::Command;
use overhear::audio;
use overhear::synth::{self, SAMPLE_RATE};
use serde_json::Value;
use tempfile::TempDir;

use crate::common::{adapter, model};

const EARLIER: &str = "filename\tonset\toffset\tevent_label\tconfidence\tlevel_db\tclock_time\na.wav\t0\t1\tcat\n";

pub fn overhear(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_overhear"));
    command.current_dir(folder).args(arguments.split(' '));
    command
}

/// Standard output and standard error of a command that must succeed.
pub fn succeed(folder: &Path, arguments: &str) -> (String, String) {
    let output = overhear(folder, arguments).assert().success().get_output().clone();
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

pub fn json(folder: &Path, arguments: &str) -> Value {
    serde_json::from_str(&succeed(folder, arguments).0).unwrap()
}

pub fn assert_refused(command: &mut Command, cause: &str) {
    let message = String::from_utf8(command.assert().failure().get_output().stderr.clone()).unwrap();
    assert!(
        message.lines().count() == 1 && message.starts_with("error: ") && message.contains(cause),
        "{command:?}: {message}"
    );
}

/// A folder with `clips`, `scene.wav` and `good.model`.
pub fn workplace() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    synth::write_clips(&folder.path().join("clips"), 8).unwrap();
    audio::save(&folder.path().join("scene.wav"), &synth::figure_3(0).0, SAMPLE_RATE).unwrap();
    model().save(folder.path().join("good.model")).unwrap();
    folder
}

#[test]
fn the_demo_hears_what_it_played() {
    let folder = tempfile::tempdir().unwrap();
    let (text, _) = succeed(folder.path(), "demo");
    assert!(folder.path().join("overhear-demo.html").exists());
    let lanes = text.lines().filter(|line| line.contains('█')).count();
    let f1: f64 = text.split("segment F1: ").nth(1).unwrap()[..5].parse().unwrap();
    assert!(lanes == 4 && f1 > 0.9, "{text}");
}

#[test]
fn mix_train_detect_and_eval_work_together() {
    let folder = workplace();
    let folder = folder.path();
    succeed(folder, "mix clips -o scenes --scenes 3 --seconds 12");
    assert!(succeed(folder, "train clips -o new.model --no-guide").0.contains("precision"));
    let (_, notes) = succeed(folder, "detect scenes -m new.model -o found.csv");
    assert!(notes.contains("3 recordings") && !notes.contains("software"), "{notes}");
    assert!(fs::read_to_string(folder.join("found.csv")).unwrap().starts_with("filename,onset,offset,event_label,"));
    let scores = json(folder, "eval scenes/truth.tsv found.csv --json");
    assert!(
        scores["segments"]["f1"].as_f64().unwrap() > 0.85
            && scores["segments"]["classes"]["dog"]["recall"].as_f64().unwrap() > 0.8,
        "{scores}"
    );
    let bytes =
        |threads: &str| succeed(folder, &format!("detect scenes -m new.model --backend cpu --threads {threads}")).0;
    assert_eq!(bytes("1"), bytes("4"));
}

#[test]
fn bad_input_gets_one_line_and_harms_nothing() {
    let folder = workplace();
    let folder = folder.path();
    fs::create_dir_all(folder.join("bare/dog")).unwrap();
    fs::write(folder.join("empty.wav"), "").unwrap();
    fs::write(folder.join("text.wav"), "not a recording\n".repeat(20)).unwrap();
    fs::write(folder.join("cut.model"), &model().to_bytes()[..9000]).unwrap();
    fs::write(folder.join("old"), EARLIER).unwrap();
    fs::copy(folder.join("good.model"), folder.join("old.model")).unwrap();
    let before = (fs::read_dir(folder).unwrap().count(), fs::read(folder.join("scene.wav")).unwrap());
    for (arguments, cause) in [
        ("detect missing.wav -m good.model -o old", "missing.wav"),
        ("detect empty.wav -m good.model -o old", "empty.wav: no audio"),
        ("detect text.wav -m good.model -o old", "not audio"),
        ("detect bare -m good.model -o old", "no audio files"),
        ("detect scene.wav -m cut.model -o old", "cut short"),
        ("detect scene.wav -m scene.wav -o old", "not an overhear model"),
        ("detect scene.wav -m empty.wav -o old", "empty"),
        ("detect scene.wav -m good.model -o old --particles 0", "--particles"),
        ("detect scene.wav -m good.model -o old --min-confidence 80", "from 0 to 1"),
        ("detect scene.wav -m good.model -o old --channel 2", "no channel 2"),
        ("detect scene.wav -m good.model -o scene.wav", "one of the inputs"),
        ("detect scene.wav -m good.model -o good.model", "one of the inputs"),
        ("detect scene.wav -m good.model -o nowhere/found.tsv", "nowhere does not exist"),
        ("train bare -o old", "class folder holds no audio"),
        ("train clips/dog -o old", "no class folders"),
        ("train clips -o old.model --bands 9999", "bands"),
        ("mix clips -o bare", "not empty"),
        ("eval text.wav old", "header"),
        ("bench --particles 0", "particles"),
        ("simulate --runs 0", "runs"),
    ] {
        assert_refused(&mut overhear(folder, arguments), cause);
    }
    assert_eq!(fs::read_to_string(folder.join("old")).unwrap(), EARLIER);
    assert!((fs::read_dir(folder).unwrap().count(), fs::read(folder.join("scene.wav")).unwrap()) == before);
}

#[test]
fn a_bad_file_among_good_ones_loses_neither_their_results_nor_earlier_ones() {
    let folder = workplace();
    let folder = folder.path();
    fs::write(folder.join("empty.wav"), "").unwrap();
    fs::write(folder.join("old.tsv"), EARLIER).unwrap();
    for _ in 0..2 {
        overhear(folder, "detect empty.wav scene.wav -m good.model -o old.tsv").assert().code(1);
        assert!(fs::read_to_string(folder.join("old.tsv")).unwrap().contains("\tbird\t"));
    }
    assert_eq!(fs::read_to_string(folder.join("old.previous-1.tsv")).unwrap(), EARLIER);
    assert!(!folder.join("old.previous-2.tsv").exists());
}

#[test]
fn the_built_in_model_info_and_completions_need_no_set_up() {
    let folder = workplace();
    let folder = folder.path();
    assert!(
        succeed(folder, "detect scene.wav")
            .0
            .lines()
            .any(|line| line.starts_with("scene.wav\t") && line.contains("\tdog\t"))
    );
    assert_eq!(json(folder, "info --json")["classes"].as_array().unwrap().len(), 10);
    fs::rename(folder.join("scene.wav"), folder.join("20260504_043000.WAV")).unwrap();
    let expected =
        r#"{"channels":1,"duration_s":6.56,"kind":"recording","sample_rate":16000,"start_time":"2026-05-04T04:30:00"}"#;
    assert_eq!(json(folder, "info 20260504_043000.WAV --json").to_string(), expected);
    assert!(succeed(folder, "completions bash").0.contains("--min-confidence"));
}

#[test]
fn without_an_adapter_a_forced_gpu_says_what_to_do_and_auto_goes_on() {
    let folder = workplace();
    // This build has no OpenGL, so choosing it hides every adapter.
    let hidden = |arguments: &str| {
        let mut command = overhear(folder.path(), arguments);
        command.env("WGPU_BACKEND", "gl");
        command
    };
    assert_refused(&mut hidden("detect scene.wav -m good.model --backend gpu"), "driver");
    assert!(
        String::from_utf8_lossy(&hidden("detect scene.wav -m good.model").assert().success().get_output().stderr)
            .contains("on cpu")
    );
}

#[test]
fn devices_lists_the_adapter_that_detect_uses() {
    let Some(adapter) = adapter() else { return };
    let folder = workplace();
    assert!(succeed(folder.path(), "devices").0.contains(&adapter.name));
    let (events, notes) = succeed(folder.path(), "detect scene.wav -m good.model --backend gpu");
    assert!(events.contains("\tbird\t") && notes.contains(&adapter.name), "{notes}");
}

#[test]
fn bench_and_simulate_give_their_figures_and_plots() {
    let folder = tempfile::tempdir().unwrap();
    let results =
        json(folder.path(), "bench --particles 1024,2048 --streams 2 --threads 1 --backend cpu --frames 60 --json");
    for (result, particles) in results.as_array().unwrap().iter().zip([1024, 2048]) {
        assert_eq!([&result["particles"], &result["streams"], &result["threads"]], [particles, 2, 1]);
        assert!(result["backend"] == "cpu" && (result["mean_sources"].as_f64().unwrap() - 2.0).abs() < 0.2);
        assert!(result["step_per_s"].is_f64() && result["score_per_s"].is_f64());
    }
    let (text, _) = succeed(folder.path(), "simulate --runs 2 --plot figure.svg");
    let simulations = json(folder.path(), "simulate --runs 2 --json");
    for (simulation, table) in simulations.as_array().unwrap().iter().zip(text.split("Table 1").skip(1)) {
        let cell = |row: usize| format!(" {:.1} (", simulation["rows"][row]["right_count"]["mean"].as_f64().unwrap());
        let line = |name: &str| table.lines().find(|line| line.starts_with(name)).unwrap();
        assert!(line("50 ").contains(&cell(0)) && line("1500 ").contains(&cell(7)) && line("exact").contains(&cell(8)));
    }
    assert!(text.matches("Table 1").count() == 2 && simulations[0]["rows"] != simulations[1]["rows"]);
    assert!(fs::read_to_string(folder.path().join("figure.svg")).unwrap().contains("<polyline"));
}

#[test]
fn bench_times_the_whole_job_and_the_resident_backend_needs_few_dispatches() {
    let Some(_) = adapter() else { return };
    let jobs = json(Path::new("."), "bench --job 8 --repeats 2 --threads 1 --backend cpu,gpu,gpu-resident --json");
    let [cpu, gpu, resident] = [0, 1, 2].map(|job| jobs[job]["traffic"]["dispatches"].as_u64().unwrap());
    assert!(cpu == 0 && gpu > 200 && (12..60).contains(&resident), "{jobs}");
    // Each of 250 frames brings up 64 band powers and two levels. All else is a few words for each stream and pass.
    let [up, down] = ["bytes_up", "bytes_down"].map(|way| jobs[2]["traffic"][way].as_u64().unwrap());
    assert!((65_000..67_000).contains(&up) && down < up && jobs[2]["traffic"]["allocations"] == 0, "{jobs}");
    let on_device = |job: usize| jobs[job]["stages"][1]["device_seconds"].as_f64().unwrap() > 0.0;
    assert!(!on_device(1) && on_device(2) && jobs[2]["stages"][1]["name"] == "guide");
    assert!(jobs[0]["events"].as_u64() > Some(0) && jobs[1]["events"] == jobs[0]["events"], "{jobs}");
}
