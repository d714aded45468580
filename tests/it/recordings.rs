//! Recordings as people have them: long, sparse, and full of other sounds.

use std::f32::consts::TAU;

use overhear::detect::{Options, Update};
use overhear::synth::{self, Animal, SAMPLE_RATE};
use overhear::train::{self, Listing};
use overhear::{Detector, Event, Model, audio};
use rand::prelude::*;

use crate::cli::{succeed, workplace};
use crate::common::{accuracy, model, rng};

const SECOND: usize = SAMPLE_RATE as usize;

fn detect(model: Model, options: &Options, samples: &[f32]) -> Vec<Event> {
    Detector::new(model, options).unwrap().detect(samples, SAMPLE_RATE).unwrap().events
}

/// A sinusoid whose frequency follows the time.
fn tone(seconds: f32, hertz: impl Fn(f32) -> f32) -> Vec<f32> {
    let step = |phase: &mut f32, index: usize| {
        *phase = (*phase + hertz(index as f32 / SECOND as f32) / SECOND as f32).fract();
        Some(0.2 * (TAU * *phase).sin())
    };
    (0..(seconds * SECOND as f32) as usize).scan(0.0, step).collect()
}

fn add(samples: &mut [f32], onset: f32, more: &[f32]) {
    samples.iter_mut().skip((onset * SECOND as f32) as usize).zip(more).for_each(|(sum, more)| *sum += more);
}

fn assert_same(found: &[Event], expected: &[Event], shift: f64) {
    let same = |(a, b): (&Event, &Event)| {
        a.label == b.label && (a.onset - shift - b.onset).abs() < 0.25 && (a.offset - shift - b.offset).abs() < 0.25
    };
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(same), "{found:?} for {expected:?}");
}

#[test]
fn a_lone_call_is_the_same_at_any_length_and_position_and_far_from_a_bang() {
    let (short, truth) = synth::scene(&[(Animal::Dog, 1.0, 2.5)], 3.5, 3);
    let expected = detect(model(), &Options::default(), &short);
    assert!(expected.len() == 1 && accuracy(&truth, &expected).0 == 1.0, "{expected:?}");
    for onset in [0.0, 30.0, 47.5, 86.0] {
        let (mut long, rng) = (synth::scene(&[], 90.0, 5).0, &mut rng(1));
        long[(onset * SECOND as f64) as usize..][..short.len()].copy_from_slice(&short);
        add(&mut long, 20.0, &(0..SECOND).map(|_| rng.random_range(-20.0..20.0)).collect::<Vec<_>>());
        assert_same(&detect(model(), &Options::default(), &long), &expected, onset);
    }
}

#[test]
fn a_call_just_after_a_bang_is_heard() {
    let (mut samples, truth) = synth::scene(&[(Animal::Bird, 5.5, 8.0)], 10.0, 3);
    let rng = &mut rng(1);
    add(&mut samples, 4.0, &(0..SECOND).map(|_| rng.random_range(-20.0..20.0)).collect::<Vec<_>>());
    let found = detect(model(), &Options::default(), &samples);
    assert!(
        found.iter().any(|event| event.label == truth[0].label && (event.onset - truth[0].onset).abs() < 0.3),
        "{found:?}"
    );
}

#[test]
fn a_live_feed_gives_a_files_events_though_its_level_falls_by_40_db() {
    let mut samples = synth::scene(&[(Animal::Dog, 2.0, 6.0), (Animal::Bird, 20.0, 24.0)], 30.0, 2).0;
    samples[10 * SECOND..].iter_mut().for_each(|sample| *sample *= 0.01);
    let mut listener = Detector::new(model(), &Options::default()).unwrap().listener(SAMPLE_RATE).unwrap();
    let updates = listener.push(&samples).unwrap().into_iter().chain(listener.finish().unwrap());
    let live: Vec<Event> =
        updates.filter_map(|update| if let Update::Stop(event) = update { Some(event) } else { None }).collect();
    assert_eq!(live.len(), 2);
    assert_same(&live, &detect(model(), &Options::default(), &samples), 0.0);
}

#[test]
fn the_built_in_model_names_no_hum_siren_or_noise() {
    let noise = |kept: f32| {
        let (mut rng, mut last) = (rng(2), 0.0);
        let next = |_| {
            last = kept * last + rng.random_range(-0.02..0.02);
            last
        };
        (0..20 * SECOND).map(next).collect()
    };
    let sounds = [
        tone(20.0, |_| 100.0),
        tone(20.0, |time| 900.0 + 300.0 * (TAU * 0.5 * time).sin()),
        noise(0.0),
        noise(0.9),
        noise(0.998),
    ];
    for (number, samples) in sounds.iter().enumerate() {
        assert_eq!(detect(Model::built_in().unwrap(), &Options::default(), samples), [], "sound {number}");
    }
}

#[test]
fn a_foreign_sound_is_unknown_if_asked_for_and_always_in_a_report() {
    let (folder, (mut samples, _)) = (workplace(), synth::scene(&[(Animal::Dog, 2.0, 5.0)], 20.0, 2));
    (0..4).for_each(|note| add(&mut samples, 12.0 + 0.4 * note as f32, &tone(0.3, |_| 220.0 + 30.0 * note as f32)));
    let plain = detect(model(), &Options::default(), &samples);
    assert!(matches!(&plain[..], [dog] if dog.label == "dog"), "{plain:?}");
    let all = detect(model(), &Options { unknown: true, ..Options::default() }, &samples);
    assert!(
        matches!(&all[..], [dog, other] if *dog == plain[0] && other.label == "(unknown)" && (other.onset - 12.0).abs() < 0.5),
        "{all:?}"
    );

    audio::save(&folder.path().join("tune.wav"), &samples, SAMPLE_RATE).unwrap();
    let run = |options: &str| succeed(folder.path(), &format!("detect tune.wav -m good.model {options}")).0;
    assert_ne!(run("--format counts --unknown"), run("--format counts"));
    assert!(run("--format html").contains(r#""name":"(unknown)""#));
}

#[test]
fn short_calls_stay_apart_unless_the_gap_is_overridden() {
    let call = |number: usize| tone(0.3, |time| 2500.0 + 20.0 * number as f32 + 2000.0 * time);
    let (mut listing, mut samples) = (Listing::default(), synth::scene(&[], 8.0, 1).0);
    for number in 0..5 {
        listing.add_clip(call(number), SAMPLE_RATE, Some("call"));
        add(&mut samples, 2.0 + 0.9 * number as f32, &call(2));
    }
    let model = train::train(&listing, &train::Options { steps: Some(150), ..Default::default() }, drop).unwrap().model;
    assert_eq!(detect(model.clone(), &Options::default(), &samples).len(), 5);
    assert_eq!(detect(model, &Options { max_gap: Some(1.0), ..Options::default() }, &samples).len(), 1);
}

#[test]
fn a_background_that_holds_the_wanted_sounds_does_not_teach_them_away() {
    let (folder, parts) =
        (workplace(), [(Animal::Dog, 5.0, 8.0), (Animal::Bird, 20.0, 24.0), (Animal::Dog, 33.0, 35.0)]);
    let (mut samples, truth) = synth::scene(&parts, 40.0, 9);
    add(&mut samples, 11.0, &tone(6.0, |time| 200.0 + 10.0 * time));
    std::fs::create_dir(folder.path().join("site")).unwrap();
    audio::save(&folder.path().join("site/a.wav"), &samples, SAMPLE_RATE).unwrap();
    let table = succeed(folder.path(), "train clips --background site --steps 450 -o site.model").0;
    assert!(table.contains("false/hour"));
    let found = detect(Model::load(folder.path().join("site.model")).unwrap(), &Options::default(), &samples);
    assert_same(&found, &truth, 0.0);
}
