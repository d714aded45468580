//! Events that must not change by accident. After a change that is meant, run with `OVERHEAR_BLESS=1`, and read the
//! difference in `tests/data/golden`.

use std::fs;
use std::path::Path;

use overhear::audio;
use overhear::synth::{self, Animal, SAMPLE_RATE};

use crate::cli::succeed;
use crate::{alarms, words};

/// Processors round differently, which can move an edge by a frame or two. So cells may differ by this much: the
/// onset, offset, confidence and level.
const TOLERANCES: [(usize, f64); 4] = [(1, 0.1), (2, 0.1), (4, 0.03), (5, 0.3)];

fn assert_golden(name: &str, command: &str, model: Option<&str>, samples: &[f32], sample_rate: u32) {
    let (folder, data) = (tempfile::tempdir().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data"));
    audio::save(&folder.path().join("scene.wav"), samples, sample_rate).unwrap();
    let mut command = format!("{command} scene.wav --backend cpu");
    if let Some(model) = model {
        fs::copy(data.join(model), folder.path().join(model)).unwrap();
        command += &format!(" -m {model}");
    }
    let (found, path) = (succeed(folder.path(), &command).0, data.join(format!("golden/{name}.tsv")));
    if std::env::var_os("OVERHEAR_BLESS").is_some() {
        fs::write(&path, &found).unwrap();
    }
    let expected = fs::read_to_string(path).unwrap();
    assert!(expected.lines().count() > 1 && found.lines().count() == expected.lines().count(), "{found}");
    for (found, expected) in found.lines().zip(expected.lines()).skip(1) {
        let [found, expected] = [found, expected].map(|row| row.split('\t').collect::<Vec<_>>());
        let close = |(column, tolerance): (usize, f64)| {
            (found[column].parse::<f64>().unwrap() - expected[column].parse::<f64>().unwrap()).abs() <= tolerance
        };
        assert!(found[3] == expected[3] && TOLERANCES.into_iter().all(close), "{found:?} for {expected:?}");
    }
}

/// Long enough to be cut into two pieces.
fn animals() -> Vec<f32> {
    let parts =
        [(Animal::Dog, 2.0, 9.0), (Animal::Bird, 6.0, 14.0), (Animal::Dog, 45.0, 53.0), (Animal::Bird, 70.0, 75.0)];
    synth::scene(&parts, 80.0, 7).0
}

#[test]
fn the_built_in_model() {
    assert_golden("built-in", "detect", None, &animals(), SAMPLE_RATE);
}

#[test]
fn a_model_of_version_1() {
    assert_golden("version-1", "detect", Some("animals-v1.model"), &animals(), SAMPLE_RATE);
}

#[test]
fn a_smoke_alarm() {
    assert_golden("alarms", "alarms", None, &alarms::scene(&alarms::smoke_alarm(3100.0)), SAMPLE_RATE);
}

#[test]
fn words_in_noise_with_a_model_of_version_1() {
    let (samples, _) = words::string(8, 130.0, 51);
    let noisy = words::sum(&samples, &words::noise(samples.len(), 1));
    assert_golden("words", "words decode", Some("words-v1.model"), &noisy, 8000);
}
