use std::f32::consts::{PI, TAU};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use overhear::detect::{Detail, Detection, Options, Update};
use overhear::engine::Backend;
use overhear::eval::word_error_rate;
use overhear::events::{Table, read_table};
use overhear::model::WordModel;
use overhear::train::{Listing, train_words};
use overhear::words::{Method, Search, WordDecoder};
use overhear::{Event, audio};
use rand::prelude::*;

use crate::cli::{assert_refused, json, overhear, succeed};
use crate::common::{adapter, on_threads, rng, table};

const RATE: u32 = 8000;

/// Each word's two formants, at its start and at its end.
const WORDS: [(&str, [[f32; 2]; 2]); 3] = [
    ("ai", [[800.0, 1200.0], [300.0, 2400.0]]),
    ("oo", [[550.0, 900.0], [320.0, 700.0]]),
    ("ya", [[300.0, 2400.0], [800.0, 1300.0]]),
];

fn word(number: usize, pitch: f32, rng: &mut impl Rng) -> Vec<f32> {
    let ([from, to], length, pitch) =
        (WORDS[number].1, rng.random_range(2400..3200), pitch * rng.random_range(0.95..1.05));
    let sample = |index: usize| {
        let progress = index as f32 / length as f32;
        let gain = |hz: f32| {
            (0..2).map(|k| 1.0 / (1.0 + ((hz - from[k] - (to[k] - from[k]) * progress) / 120.0).powi(2))).sum::<f32>()
        };
        let harmonics = (1..(3600.0 / pitch) as usize).map(|k| k as f32 * pitch);
        0.08 * (PI * progress).sin().sqrt()
            * harmonics.map(|hz| gain(hz) * (TAU * hz * index as f32 / RATE as f32).sin()).sum::<f32>()
    };
    (0..length).map(sample).collect()
}

/// Words with pauses, over faint hiss.
pub fn string(count: usize, pitch: f32, seed: u64) -> (Vec<f32>, Vec<Event>) {
    let (rng, mut samples, mut truth) = (&mut rng(seed), vec![0.0; 1600], Vec::new());
    for _ in 0..count {
        let (number, onset) = (rng.random_range(..WORDS.len()), samples.len() as f64 / 8000.0);
        samples.extend(word(number, pitch, rng));
        truth.push(Event::new(onset, samples.len() as f64 / 8000.0, WORDS[number].0));
        samples.extend(vec![0.0; rng.random_range(800..2000)]);
    }
    (samples.iter().map(|sample| sample + rng.random_range(-5e-4..5e-4)).collect(), truth)
}

/// Hiss, with a loud knock twice a second.
pub fn noise(length: usize, seed: u64) -> Vec<f32> {
    let rng = &mut rng(seed);
    (0..length)
        .map(|index| rng.random_range(-1.0..1.0) * (0.04 + 0.4 * (-((index % 3700) as f32) / 250.0).exp()))
        .collect()
}

pub fn sum(a: &[f32], b: &[f32]) -> Vec<f32> {
    (0..a.len().max(b.len())).map(|index| a.get(index).unwrap_or(&0.0) + b.get(index).unwrap_or(&0.0)).collect()
}

/// Writes recordings and `labels.tsv`.
pub fn corpus(folder: &Path, pitch: f32) {
    let file = |seed: u64| {
        let (samples, truth) = string(6, pitch, seed);
        audio::save(&folder.join(format!("{seed}.wav")), &samples, RATE).unwrap();
        table(&format!("{seed}.wav"), &truth, "\t")
    };
    fs::write(folder.join("labels.tsv"), (0..10).map(file).collect::<String>()).unwrap();
}

fn learn(pitch: f32) -> WordModel {
    let folder = tempfile::tempdir().unwrap();
    corpus(folder.path(), pitch);
    let listing = Listing::from_labels(folder.path(), &folder.path().join("labels.tsv"), Default::default()).unwrap();
    on_threads(2, || train_words(&listing, &[], &Default::default())).unwrap()
}

static LOW: LazyLock<WordModel> = LazyLock::new(|| learn(130.0));

fn decoder(search: &Search, backend: Backend) -> WordDecoder {
    WordDecoder::new(vec![("low".into(), LOW.clone())], search.clone(), &Options { backend, ..Options::default() })
        .unwrap()
}

fn decode(search: &Search, samples: &[f32]) -> Vec<String> {
    let found = decoder(search, Backend::cpu()).detect(samples, RATE).unwrap().events;
    found.into_iter().map(|event| event.label).collect()
}

fn labels(events: &[Event]) -> Vec<&str> {
    events.iter().map(|event| event.label.as_str()).collect()
}

#[test]
fn every_method_and_kind_of_mask_reads_clean_words_at_any_level() {
    let (samples, truth) = string(6, 130.0, 50);
    for method in [Method::Plain, Method::MissingData, Method::Fragments] {
        for (hard_mask, full_marginalisation, gain) in
            [(false, false, 1.0), (false, false, 0.05), (true, false, 1.0), (false, true, 1.0)]
        {
            let options =
                Search { method, hard_mask, full_marginalisation, uniform_prior: hard_mask, ..Search::default() };
            assert_eq!(
                decode(&options, &samples.iter().map(|sample| gain * sample).collect::<Vec<_>>()),
                labels(&truth),
                "{options:?}"
            );
        }
        for nothing in [&[][..], &[0.1; 100], &[0.0; 16_000]] {
            assert_eq!(decode(&Search { method, ..Search::default() }, nothing), [""; 0], "{method:?}");
        }
    }
}

#[test]
fn fragments_read_through_noise_that_defeats_plain_decoding() {
    let (samples, truth) = string(8, 130.0, 51);
    let noisy = sum(&samples, &noise(samples.len(), 1));
    assert_eq!(decode(&Search::default(), &noisy), labels(&truth));
    assert_ne!(decode(&Search { method: Method::Plain, ..Search::default() }, &noisy), labels(&truth));
    assert_eq!(decode(&Search::default(), &noise(40_000, 2)), [""; 0]);
}

/// Notes with a voice's pitch and a fixed timbre, which come and go as words do.
fn tune(seed: u64) -> Vec<f32> {
    let rng = &mut rng(seed);
    let note = |_| {
        let (pitch, length, pause) = (rng.random_range(110.0..330.0), rng.random_range(1600..4000), 1200);
        let partials =
            move |index: usize| (1..9).map(move |k| (TAU * pitch * (k * index) as f32 / 8000.0).sin() / k as f32);
        (0..length).map(move |index| 0.1 * partials(index).sum::<f32>()).chain(vec![0.0; pause])
    };
    (0..20).flat_map(note).collect()
}

#[test]
fn a_tune_holds_no_words() {
    let hiss: Vec<f32> = noise(80_000, 4).iter().map(|sample| 0.02 * sample).collect();
    for method in [Method::MissingData, Method::Fragments] {
        assert_eq!(decode(&Search { method, ..Search::default() }, &sum(&tune(1), &hiss)), [""; 0], "{method:?}");
    }
}

#[test]
fn lone_words_are_found_in_a_long_noisy_recording_whatever_their_level() {
    let (rng, mut samples) = (&mut rng(5), noise(40 * 8000, 5));
    samples.iter_mut().for_each(|sample| *sample *= 0.03);
    for (number, (second, gain)) in [(3, 0.1), (15, 3.0), (21, 0.1), (34, 1.0)].into_iter().enumerate() {
        let spoken = word(number % 3, 130.0, rng);
        samples[second * 8000..].iter_mut().zip(spoken).for_each(|(sum, sample)| *sum += gain * sample);
    }
    assert_eq!(decode(&Search::default(), &samples), ["ai", "oo", "ya", "ai"]);
}

#[test]
fn fragments_read_through_noise_on_the_gpu() {
    let Some(adapter) = adapter() else { return };
    let (samples, truth) = string(3, 130.0, 51);
    let found =
        decoder(&Search::default(), Backend::Gpu(adapter)).detect(&sum(&samples, &noise(samples.len(), 1)), RATE);
    assert_eq!(labels(&found.unwrap().events), labels(&truth));
}

#[test]
fn a_live_feed_gives_the_words_of_its_file() {
    let (samples, truth) = string(8, 130.0, 50);
    let mut listener = decoder(&Search::default(), Backend::cpu()).listener(RATE).unwrap();
    let mut updates: Vec<Update> = samples.chunks(999).flat_map(|block| listener.push(block).unwrap()).collect();
    assert!(updates.len() > 8);
    updates.extend(listener.finish().unwrap());
    let stops =
        updates.into_iter().filter_map(|update| if let Update::Stop(word) = update { Some(word) } else { None });
    assert_eq!(labels(&stops.collect::<Vec<_>>()), labels(&truth));
}

#[test]
fn two_models_share_out_two_talkers() {
    let models = [("low".to_owned(), LOW.clone()), ("high".to_owned(), learn(240.0))];
    let options = Options { detail: Detail::Spectrogram { frames_per_column: 1 }, ..Options::default() };
    let [first, second, decoder] = [&models[..1], &models[1..], &models]
        .map(|models| WordDecoder::new(models.to_vec(), Search::default(), &options).unwrap());
    let errors = |detection: &Detection, prefix: &str, truth: &[Event]| {
        let found: Vec<&str> = detection.events.iter().filter_map(|word| word.label.strip_prefix(prefix)).collect();
        strsim::generic_levenshtein(&found, &labels(truth))
    };
    let (mut apart, mut jointly) = (0, 0);
    for seed in [52, 54, 56, 58, 60, 62] {
        let ((low, low_truth), (high, high_truth)) = (string(5, 130.0, seed), string(5, 240.0, seed + 1));
        let both = sum(&low, &high);
        let [first, second, decoding] = [&first, &second, &decoder].map(|decoder| decoder.detect(&both, RATE).unwrap());
        apart += errors(&first, "", &low_truth) + errors(&second, "", &high_truth);
        jointly += errors(&decoding, "low:", &low_truth) + errors(&decoding, "high:", &high_truth);
        let marks = decoding.spectrogram.unwrap().marks.unwrap();
        assert!([1, 2].iter().all(|owner| marks.iter().any(|mark| mark.0 >> 6 == *owner)));
    }
    assert!(jointly < apart, "{jointly} errors jointly, and {apart} apart");
}

#[test]
fn the_word_error_rate_counts_edits() {
    let one = |words: &str| {
        Table::from([(
            "a".into(),
            words.split(' ').zip(0..).map(|(word, at)| Event::new(at.into(), at.into(), word)).collect(),
        )])
    };
    assert_eq!(word_error_rate(&one("a b c d e"), &one("b x d e f")).unwrap(), Some(0.6));
}

#[test]
fn the_command_line_trains_decodes_long_recordings_and_takes_a_mask() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    for (number, name) in (0..24).map(|seed| (seed % 3, format!("clips/{}/{seed}.wav", WORDS[seed % 3].0))) {
        fs::create_dir_all(folder.join(&name).parent().unwrap()).unwrap();
        let clip = sum(
            &[vec![0.0; 1600], word(number, 130.0, &mut rng(name.bytes().map(u64::from).sum()))].concat(),
            &string(0, 130.0, 1).0.repeat(4),
        );
        audio::save(&folder.join(name), &clip, RATE).unwrap();
    }
    let (samples, truth) = string(90, 130.0, 54);
    audio::save(&folder.join("long.wav"), &samples, RATE).unwrap();
    audio::save(&folder.join("noise.wav"), &noise(40_000, 3), RATE).unwrap();
    fs::write(folder.join("truth.tsv"), table("long.wav", &truth, "\t")).unwrap();
    succeed(folder, "words train clips -o words.model");
    succeed(folder, "words decode long.wav -m words.model -o found.tsv");
    assert_eq!(json(folder, "eval truth.tsv found.tsv --words --json")["word_error_rate"], 0.0);
    for (found, truth) in read_table(&folder.join("found.tsv")).unwrap()["long.wav"].iter().zip(&truth) {
        assert!(
            (found.onset - truth.onset).abs() < 0.08
                && (found.offset - truth.offset).abs() < 0.08
                && found.confidence > Some(0.5),
            "{found:?}"
        );
    }

    // The mask that fragments won with serves as the user's own.
    let (samples, truth) = string(8, 130.0, 51);
    audio::save(&folder.join("noisy.wav"), &sum(&samples, &noise(samples.len(), 1)), RATE).unwrap();
    succeed(folder, "words decode noisy.wav -m words.model --format frames -o mask.tsv");
    succeed(folder, "words train clips -o noisy.model --noise noise.wav");
    for options in ["-m words.model --method missing-data --mask mask.tsv", "-m noisy.model --method plain"] {
        succeed(folder, &format!("words decode noisy.wav {options} -o found.tsv"));
        assert_eq!(labels(&read_table(&folder.join("found.tsv")).unwrap()["noisy.wav"]), labels(&truth), "{options}");
    }
    assert!(succeed(folder, "words decode noisy.wav -m words.model --format html").0.contains("\"marked\":true"));
    assert_eq!(json(folder, "info words.model --json")["classes"][2], "ya");

    overhear::Model::built_in().unwrap().save(folder.join("sounds.model")).unwrap();
    for (arguments, cause) in [
        ("words decode long.wav -m sounds.model", "\"words\" is needed"),
        ("detect long.wav -m words.model", "\"sounds\" is needed"),
        ("words train clips --labels truth.tsv", "long.wav"),
        ("words decode long.wav -m words.model -m noisy.model --method plain", "fragments"),
        ("words decode long.wav -m words.model --method missing-data --mask mask.tsv", "frames"),
        ("words decode long.wav -m words.model --method missing-data --mask truth.tsv", "line 2"),
    ] {
        assert_refused(overhear(folder, arguments).arg("-o").arg("none.tsv"), cause);
    }
}
