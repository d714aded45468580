use std::f32::consts::TAU;
use std::fs;
use std::path::Path;
use std::sync::atomic::Ordering;

use crate::features::Features;
use crate::synth::{self, Animal, SAMPLE_RATE};
use crate::train::{Counts, Listing, Options, Preset, Trained, Unlabelled, train};
use crate::{Detector, Event, Model, audio};
use rand::prelude::*;

use super::common::{accuracy, animals, on_threads, rng, table};

fn quick() -> Options {
    Options { no_guide: true, ..Options::default() }
}

fn from_folders(folder: &Path, options: &Options) -> crate::Result<Trained> {
    train(&Listing::from_folders(folder)?, options, drop)
}

fn put(folder: &Path, name: &str, samples: &[f32], rate: u32) {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    audio::save(&path, samples, rate).unwrap();
}

fn hear(model: Model, samples: &[f32], rate: u32) -> Vec<Event> {
    Detector::new(model, &Default::default()).unwrap().detect(samples, rate).unwrap().events
}

#[test]
fn the_paper_preset_has_the_papers_sizes_and_hears_its_scene() {
    let model = animals(&Options { preset: Preset::Paper, ..Options::default() });
    assert_eq!((model.settings.features, model.settings.particles), (Features::PAPER, 1000));
    assert!(model.mixtures.iter().all(|mixture| (12..=16).contains(&mixture.components())) && model.guide.is_empty());
    let (samples, truth) = synth::figure_3(1);
    assert!(accuracy(&truth, &hear(model, &samples, SAMPLE_RATE)).0 > 0.75);
}

#[test]
fn the_filter_alone_hears_the_papers_scene() {
    let (samples, truth) = synth::figure_3(1);
    let (f1, count) = accuracy(&truth, &hear(animals(&quick()), &samples, SAMPLE_RATE));
    assert!(f1 > 0.9 && count > 0.8, "{f1} {count}");
}

#[test]
fn a_seed_gives_the_same_model_on_any_threads() {
    let bytes = |threads: usize, seed: u64| {
        on_threads(threads, || animals(&Options { steps: Some(6), seed, ..Options::default() })).to_bytes()
    };
    let first = bytes(1, 0);
    assert!(first == bytes(3, 0) && first != bytes(3, 1));
}

#[test]
fn tiny_or_unchanging_classes_train_and_silent_ones_are_named() {
    let folder = tempfile::tempdir().unwrap();
    put(folder.path(), "click/one.wav", &[0.0, 0.9, -0.9, 0.0], SAMPLE_RATE);
    put(folder.path(), "square/one.wav", &[[0.5; 8], [-0.5; 8]].concat().repeat(2000), SAMPLE_RATE);
    for options in [Options { steps: Some(2), ..Options::default() }, Options { preset: Preset::Paper, ..quick() }] {
        let Trained { model, report, .. } = from_folders(folder.path(), &options).unwrap();
        model.check().unwrap();
        assert!(report.iter().all(|class| class.recordings == 1 && class.held_out.is_none() && class.needs_more()));
    }
    put(folder.path(), "nothing/one.wav", &[0.0; 9000], SAMPLE_RATE);
    assert!(from_folders(folder.path(), &quick()).unwrap_err().to_string().contains("\"nothing\""));
}

#[test]
fn a_background_folder_teaches_what_not_to_report() {
    let folder = tempfile::tempdir().unwrap();
    synth::write_clips(folder.path(), 12).unwrap();
    fs::rename(folder.path().join("bird"), folder.path().join("Background")).unwrap();
    let Trained { model, report, .. } = from_folders(folder.path(), &quick()).unwrap();
    assert!(
        matches!(&report[..], [dog] if dog.name == "dog" && dog.held_out.unwrap().f1() > Some(0.8) && !dog.needs_more())
    );
    let (samples, truth) = synth::scene(&[(Animal::Dog, 0.0, 3.0), (Animal::Bird, 4.0, 10.0)], 10.0, 1);
    assert!(accuracy(&truth[..1], &hear(model, &samples, SAMPLE_RATE)).0 > 0.85);
}

#[test]
fn overlapping_labelled_recordings_teach_as_clips_do() {
    let folder = tempfile::tempdir().unwrap();
    let mut text = String::new();
    for number in 0..11 {
        let shift = number as f64 * 0.1;
        let parts = [(Animal::Dog, 0.5, 3.0 + shift), (Animal::Bird, 2.0 - shift, 5.0 + shift)];
        let (samples, truth) = synth::scene(&parts[..if number < 9 { 2 } else { 0 }], 7.0, 100 + number);
        put(folder.path(), &format!("day/{number}.wav"), &samples, SAMPLE_RATE);
        text += &table(&format!("{number}.wav"), &truth, ",");
    }
    let labels = folder.path().join("labels.csv");
    let listing = |more: &str, unlabelled: Unlabelled| {
        fs::write(&labels, format!("{text}{more}")).unwrap();
        Listing::from_labels(folder.path(), &labels, unlabelled)
    };
    assert_eq!(
        listing("9.wav\n", Unlabelled::Skip).unwrap().counts(),
        Counts { classes: 2, labelled: 9, empty: 1, skipped: 1 }
    );
    assert_eq!(
        listing("", Unlabelled::Empty).unwrap().counts(),
        Counts { classes: 2, labelled: 9, empty: 2, skipped: 0 }
    );
    for (row, cause) in [("gone.wav,0,1,dog", "gone.wav"), ("1.wav,0,1,Dog", "case"), ("1.wav,500,501,dog", "lasts 7")]
    {
        let message =
            listing(row, Unlabelled::Skip).and_then(|listing| train(&listing, &quick(), drop)).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    let model =
        train(&listing("", Unlabelled::Empty).unwrap(), &Options { steps: Some(150), ..Options::default() }, drop)
            .unwrap()
            .model;
    let (samples, truth) = synth::figure_3(1);
    assert!(accuracy(&truth, &hear(model, &samples, SAMPLE_RATE)).0 > 0.85);
}

#[test]
fn features_follow_ultrasonic_classes() {
    const RATE: u32 = 192_000;
    let calls = |hz: f32, seed: u64| -> Vec<f32> {
        let (rng, hz) = (&mut rng(seed), hz * (1.0 + 0.005 * seed as f32));
        let sample = |index: u32| {
            let time = (index % 6000) as f32 / RATE as f32;
            let call = if time < 0.012 { 0.3 * (TAU * hz * time * (1.0 - 3.0 * time)).sin() } else { 0.0 };
            call + rng.random_range(-0.002..0.002)
        };
        (0..RATE).map(sample).collect()
    };
    let folder = tempfile::tempdir().unwrap();
    for seed in 0..6 {
        put(folder.path(), &format!("low/{seed}.wav"), &calls(40_000.0, seed), RATE);
        put(folder.path(), &format!("high/{seed}.wav"), &calls(55_000.0, seed), RATE);
    }
    let model = from_folders(folder.path(), &quick()).unwrap().model;
    let features = model.settings.features;
    assert!(features.sample_rate == RATE && features.low_hz > 5000.0 && features.high_hz > 57_000.0, "{features}");
    let samples = [calls(40_100.0, 2), vec![0.0; 2 * RATE as usize], calls(55_100.0, 3)].concat();
    let truth = [Event::new(0.0, 1.0, "low"), Event::new(3.0, 4.0, "high")];
    assert!(accuracy(&truth, &hear(model.clone(), &samples, RATE)).1 > 0.85);
    assert!(
        Detector::new(model, &Default::default())
            .unwrap()
            .detect(&samples, 8000)
            .unwrap_err()
            .to_string()
            .contains("none of the model's bands")
    );
}

#[test]
fn samples_in_memory_teach_as_their_files_do() {
    let (folder, mut listing) = (tempfile::tempdir().unwrap(), Listing::default());
    assert!(train(&listing, &quick(), drop).is_err());
    synth::write_clips(folder.path(), 6).unwrap();
    for clip in audio::find(&[folder.path()], &mut Vec::new()).unwrap() {
        listing.add_clip(audio::load(&clip.path, SAMPLE_RATE).unwrap(), SAMPLE_RATE, clip.name.split('/').next());
    }
    assert_eq!(train(&listing, &quick(), drop).unwrap().model, from_folders(folder.path(), &quick()).unwrap().model);
    let (samples, truth) = synth::scene(&[(Animal::Dog, 1.0, 3.0)], 4.0, 0);
    listing.add_recording(samples, SAMPLE_RATE, &truth);
    let report = train(&listing, &quick(), drop).unwrap().report;
    assert_eq!([report[0].recordings, report[1].recordings], [6, 7]);
}

#[test]
fn training_stops_at_the_step_in_which_it_is_cancelled() {
    let folder = tempfile::tempdir().unwrap();
    synth::write_clips(folder.path(), 3).unwrap();
    let options = Options { steps: Some(100_000), ..Options::default() };
    let outcome = train(&Listing::from_folders(folder.path()).unwrap(), &options, |progress| {
        assert!(!options.cancel.swap(progress.stage == "training the guide" && progress.done == 3, Ordering::Relaxed));
    });
    assert!(matches!(outcome, Err(crate::Error::Cancelled)));
}
