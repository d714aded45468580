//! What commands make of stereo, damage, bad folder entries and other tools' layouts.

use std::fs;
use std::path::Path;

use overhear::audio;
use overhear::synth::{self, SAMPLE_RATE};
use serde_json::{Value, json};

use crate::cli::{json, overhear, succeed, workplace};
use crate::results::text;

/// A stereo copy whose second channel is the first times `sign`, `delay` samples later.
fn save_stereo(path: &Path, samples: &[f32], delay: usize, sign: f32) {
    let spec = hound::WavSpec {
        channels: 2,
        sample_rate: SAMPLE_RATE,
        bits_per_sample: 32,
        sample_format: hound::SampleFormat::Float,
    };
    let mut writer = hound::WavWriter::create(path, spec).unwrap();
    for (index, &sample) in samples.iter().enumerate() {
        writer.write_sample(sample).unwrap();
        writer.write_sample(sign * index.checked_sub(delay).map_or(0.0, |earlier| samples[earlier])).unwrap();
    }
    writer.finalize().unwrap();
}

#[test]
fn channels_out_of_phase_give_what_one_gives() {
    let folder = workplace();
    let folder = folder.path();
    let beep = |index: usize| if index / 8000 % 2 == 1 { 0.3 * (index as f32 * 1.2).sin() } else { 0.0 };
    for (command, samples) in [("detect", synth::figure_3(0).0), ("alarms", (0..96_000).map(beep).collect())] {
        save_stereo(&folder.join("a.wav"), &samples, 0, -1.0);
        let run = |options: &str| {
            let mut command = overhear(folder, &format!("{command} {options}"));
            command.write_stdin(fs::read(folder.join("a.wav")).unwrap()).assert().success().get_output().stdout.clone()
        };
        for input in ["a.wav", "- --start-time 2026-05-04T04:30:00"] {
            let one = run(&format!("{input} --channel 1"));
            assert!(one.split(|&byte| byte == b'\n').count() > 2 && run(input) == one, "{command} {input}");
        }
    }
    // Three samples put a notch in the bird's band.
    save_stereo(&folder.join("b.wav"), &synth::figure_3(0).0, 3, 1.0);
    succeed(folder, "detect b.wav -m good.model -o both.tsv");
    succeed(folder, "detect b.wav -m good.model -o one.selections.txt --channel 2");
    assert!(json(folder, "eval one.selections.txt both.tsv --json")["events"]["f1"] == 1.0);
    assert!(text(folder, "one.selections.txt").contains("Spectrogram 1\t2\t"));
}

#[test]
fn training_on_opposed_channels_gives_the_model_of_one() {
    let folder = workplace();
    let folder = folder.path();
    succeed(folder, "train clips --no-guide -o mono.model");
    for clip in audio::find(&[folder.join("clips")], &mut Vec::new()).unwrap() {
        save_stereo(&clip.path, &audio::load(&clip.path, SAMPLE_RATE).unwrap(), 0, -1.0);
    }
    succeed(folder, "train clips --no-guide -o stereo.model");
    assert!(fs::read(folder.join("mono.model")).unwrap() == fs::read(folder.join("stereo.model")).unwrap());
}

#[test]
fn what_was_guessed_is_said_on_the_terminal_and_in_the_report() {
    let folder = workplace();
    let folder = folder.path();
    let scene = fs::read(folder.join("scene.wav")).unwrap();
    fs::write(folder.join("cut.wav"), &scene[..64_044]).unwrap();
    let said = "its header says 6.560 s, but it holds 2.000 s, which were read";
    fs::copy(folder.join("cut.wav"), folder.join("clips/dog/cut.wav")).unwrap();
    for command in [
        "detect cut.wav --shard 1/1 -o part.html",
        "merge part.html -o all.html",
        "info cut.wav",
        "train clips --no-guide -o a.model",
    ] {
        assert!(succeed(folder, command).1.contains(&format!("cut.wav: {said}")), "{command}");
    }
    let page = text(folder, "all.html");
    let data: Value =
        serde_json::from_str(page.split("application/json\">").nth(1).unwrap().split("</script>").next().unwrap())
            .unwrap();
    assert_eq!(data["recordings"][0]["notes"], json!([said]));
}

#[test]
fn an_option_gives_the_time_expansion() {
    let folder = workplace();
    let folder = folder.path();
    fs::create_dir(folder.join("slow")).unwrap();
    audio::save(
        &folder.join("slow/scene.wav"),
        &audio::load(&folder.join("scene.wav"), SAMPLE_RATE).unwrap(),
        SAMPLE_RATE / 10,
    )
    .unwrap();
    let expected = succeed(folder, "detect scene.wav -m good.model").0;
    assert_eq!(succeed(folder, "detect slow -m good.model --time-expansion 10").0, expected);
}

#[test]
fn clock_times_have_three_decimals_in_every_row() {
    let folder = workplace();
    let folder = folder.path();
    let row = |clock: &str| format!("a.wav\t1\t2\tdog\t2026-05-04T04:30:{clock}\n");
    fs::write(
        folder.join("a.tsv"),
        format!("filename\tonset\toffset\tlabel\tclock_time\n{}{}", row("01"), row("01.25")),
    )
    .unwrap();
    for format in ["tsv", "jsonl"] {
        let table = succeed(folder, &format!("merge a.tsv --format {format} -o -")).0;
        assert!(table.contains("04:30:01.000") && table.contains("04:30:01.250"), "{table}");
    }
}

#[cfg(unix)]
#[test]
fn a_bad_entry_is_named_and_the_batch_goes_on() {
    let folder = workplace();
    let folder = folder.path();
    for (link, target, status) in [("notes.pdf", "gone", 0), ("loop", ".", 0), ("card", "gone", 1)] {
        std::os::unix::fs::symlink(target, folder.join("clips/dog").join(link)).unwrap();
        let output = overhear(folder, "detect clips/dog -m good.model").assert().code(status).get_output().clone();
        assert!(String::from_utf8_lossy(&output.stderr).contains(&format!("{link}: this link")));
        assert!(String::from_utf8_lossy(&output.stdout).contains("\tdog\t"));
    }
    assert!(succeed(folder, "train clips --no-guide -o a.model").1.contains("card: this link"));
}

#[test]
fn birdnets_folders_of_other_sounds_are_no_classes() {
    let folder = workplace();
    let folder = folder.path();
    for name in ["Noise", "Other", "Silence", "-dog"] {
        fs::create_dir(folder.join("clips").join(name)).unwrap();
        fs::copy(folder.join("scene.wav"), folder.join("clips").join(name).join("a.wav")).unwrap();
    }
    succeed(folder, "train clips --no-guide -o a.model");
    assert_eq!(json(folder, "info a.model --json")["classes"], json!(["bird", "dog"]));
}
