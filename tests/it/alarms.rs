use std::f32::consts::TAU;
use std::fs;

use overhear::alarms::{AlarmDetector, Method};
use overhear::detect::Update;
use overhear::eval::{AlarmErrors, alarm_errors};
use overhear::events::{Table, read_table};
use overhear::synth::{self, Animal, SAMPLE_RATE};
use overhear::train::{self, Listing};
use overhear::{Event, audio};
use rand::prelude::*;

use crate::cli::{assert_refused, json, overhear, succeed};
use crate::common::rng;

/// A tone whose frequency and loudness follow the time.
fn tone(seconds: f32, shape: impl Fn(f32) -> (f32, f32)) -> Vec<f32> {
    let mut phase = 0.0;
    let sample = |index: usize| {
        let (hz, gain) = shape(index as f32 / 16_000.0);
        phase = (phase + TAU * hz / 16_000.0) % TAU;
        0.1 * gain * phase.sin()
    };
    (0..(seconds * 16_000.0) as usize).map(sample).collect()
}

/// Three half-second pulses, and a rest of a second and a half.
pub fn smoke_alarm(hz: f32) -> Vec<f32> {
    tone(6.5, |time| (hz, f32::from(time % 1.0 < 0.5 && time % 4.0 < 3.0)))
}

/// A sound from 5 s on, in 16 s of a dog barking over hiss.
pub fn scene(sound: &[f32]) -> Vec<f32> {
    let (mut samples, _) = synth::scene(&[(Animal::Dog, 1.0, 15.0)], 16.0, 1);
    let rng = &mut rng(1);
    samples.iter_mut().for_each(|sample| *sample = 0.5 * *sample + rng.random_range(-0.05..0.05));
    samples[80_000..].iter_mut().zip(sound).for_each(|(sum, sample)| *sum += sample);
    samples
}

fn by_sinusoids(samples: &[f32]) -> Vec<Event> {
    AlarmDetector::new(None, None, 0.5, &Default::default()).unwrap().detect(samples, SAMPLE_RATE).unwrap().events
}

#[test]
fn beeps_warbles_and_sweeps_are_each_one_event_with_their_frequencies_and_period() {
    let cases = [
        (smoke_alarm(3100.0), 3090.0..3110.0, Some(1.0)),
        (tone(4.0, |time| (2048.0, f32::from(time % 0.25 < 0.12))), 2038.0..2058.0, Some(0.25)),
        (tone(4.0, |time| (if time % 0.6 < 0.3 { 1500.0 } else { 1900.0 }, 1.0)), 1490.0..1910.0, Some(0.6)),
        (tone(4.0, |time| (900.0 + 150.0 * time, 1.0)), 900.0..1500.0, None),
        (tone(4.0, |_| (2900.0, 1.0)), 2890.0..2910.0, None),
    ];
    for (sound, hertz, period) in cases {
        let found = by_sinusoids(&scene(&sound));
        let [event] = &found[..] else { panic!("{hertz:?}: {found:?}") };
        let timely =
            (event.onset - 5.0).abs() < 0.3 && (event.offset - 5.0 - sound.len() as f64 / 16_000.0).abs() < 0.3;
        let periodic = (event.period_s.unwrap_or(0.0) - period.unwrap_or(0.0f32)).abs() < 0.03;
        assert!(timely && periodic && hertz.contains(&event.frequencies_hz[0]), "{hertz:?}: {event:?}");
    }
}

#[test]
fn hum_silence_and_barking_are_no_alarms() {
    let hum = |mains: f32| {
        let harmonics: Vec<Vec<f32>> =
            (1..40).map(|k| tone(12.0, |_| (mains * k as f32, (k % 2) as f32 / k as f32))).collect();
        (0..harmonics[0].len()).map(|index| harmonics.iter().map(|harmonic| harmonic[index]).sum()).collect()
    };
    for (number, samples) in
        [hum(50.0), hum(60.0), vec![0.0; 160_000], vec![0.3; 50], Vec::new(), scene(&[])].iter().enumerate()
    {
        assert_eq!(by_sinusoids(samples), [], "sound {number}");
    }
}

#[test]
fn a_smoke_alarm_is_found_at_any_pitch_and_level_alone_or_in_noise() {
    let square: Vec<f32> = smoke_alarm(520.0).iter().map(|sample| (5.0 * sample).clamp(-0.07, 0.07)).collect();
    for (number, sound) in [square, smoke_alarm(2637.0), smoke_alarm(3520.0), smoke_alarm(4000.0)].iter().enumerate() {
        for samples in [scene(sound), sound.clone(), sound.iter().map(|sample| 0.01 * sample).collect()] {
            let found = by_sinusoids(&samples);
            assert!(matches!(&found[..], [event] if event.offset - event.onset > 6.0), "{number}: {found:?}");
        }
    }
}

#[test]
fn a_higher_sensitivity_finds_fainter_alarms() {
    let found = |sensitivity: f32| {
        let detector = AlarmDetector::new(None, None, sensitivity, &Default::default()).unwrap();
        let is_found = |step: &i32| {
            let faint: Vec<f32> = smoke_alarm(3100.0).iter().map(|sample| 0.7f32.powi(*step) * sample).collect();
            !detector.detect(&scene(&faint), SAMPLE_RATE).unwrap().events.is_empty()
        };
        (0..9).filter(is_found).count()
    };
    assert!(found(0.01) < found(0.99));
}

#[test]
fn song_a_cry_and_a_tune_are_no_alarms() {
    let rng = &mut rng(2);
    let draws: Vec<f32> = (0..40).map(|_| rng.random()).collect();
    let swell = |progress: f32| (progress.min(1.0) * TAU / 2.0).sin().max(0.0);
    let song = tone(6.0, |time| {
        let (draw, progress) = (draws[(time / 0.3) as usize], time % 0.3 / 0.2);
        (2500.0 + 1500.0 * draw + 500.0 * (4.0 * progress + 9.0 * draw).sin(), swell(progress))
    });
    let voice = |shape: &dyn Fn(f32) -> (f32, f32)| {
        let partial = |k: f32| tone(6.0, |time| (k * shape(time).0, shape(time).1 / k));
        let partials: Vec<Vec<f32>> = (1..8).map(|k| partial(k as f32)).collect();
        (0..96_000).map(|index| partials.iter().map(|partial| partial[index]).sum()).collect::<Vec<f32>>()
    };
    let cry = voice(&|time| {
        let (draw, arch) = (draws[(time / 1.5) as usize], swell(time % 1.5 / 1.1));
        (400.0 + 60.0 * draw + 90.0 * arch + 7.0 * (43.0 * time).sin() + 9.0 * (17.0 * time).sin(), arch)
    });
    let tune = voice(&|time| {
        let semitones = (12.0 * draws[(time / 0.5) as usize]).floor() + 0.2 * (35.0 * time).sin();
        (440.0 * (semitones / 12.0).exp2(), swell(time % 0.5 / 0.5).sqrt())
    });
    for (name, sound) in [("song", song), ("cry", cry), ("tune", tune)] {
        assert_eq!(by_sinusoids(&scene(&sound)), [], "{name}");
    }
}

#[test]
fn a_live_smoke_alarm_is_announced_within_three_seconds() {
    let detector = AlarmDetector::new(None, None, 0.5, &Default::default()).unwrap();
    let (mut listener, mut updates) = (detector.listener(SAMPLE_RATE).unwrap(), Vec::new());
    for (tenths, samples) in (1..).zip(scene(&smoke_alarm(3100.0)).chunks(1600)) {
        updates.extend(listener.push(samples).unwrap().into_iter().map(|update| (tenths, update)));
    }
    assert!(
        matches!(&updates[..], [(50..=80, Update::Start(_)), (_, Update::Stop(event))] if (event.offset - 11.5).abs() < 0.3),
        "{updates:?}"
    );
}

#[test]
fn a_trained_model_serves_alone_and_combined() {
    let folder = tempfile::tempdir().unwrap();
    for number in 0..8 {
        for (class, samples) in
            [("alarm", smoke_alarm(2800.0 + 90.0 * number as f32)), ("background", Animal::Dog.calls(6.0, number))]
        {
            fs::create_dir_all(folder.path().join(class)).unwrap();
            audio::save(&folder.path().join(format!("{class}/{number}.wav")), &samples, SAMPLE_RATE).unwrap();
        }
    }
    let options = train::Options { steps: Some(200), ..Default::default() };
    let model = train::train(&Listing::from_folders(folder.path()).unwrap(), &options, drop).unwrap().model;
    for method in [Some(Method::Net), None] {
        let detector = AlarmDetector::new(Some(model.clone()), method, 0.5, &Default::default()).unwrap();
        let found = detector.detect(&scene(&smoke_alarm(3100.0)), SAMPLE_RATE).unwrap().events;
        assert!(
            matches!(&found[..], [event] if (event.onset - 5.0).abs() < 0.7 && (event.offset - 11.5).abs() < 0.7),
            "{method:?}: {found:?}"
        );
    }
}

#[test]
fn a_detection_claims_one_alarm_unless_it_outlasts_it() {
    let table = |spans: &[(f64, f64)]| {
        Table::from([("a".into(), spans.iter().map(|span| Event::new(span.0, span.1, "alarm")).collect())])
    };
    let truth = table(&[(10.0, 13.0), (20.0, 23.0), (30.0, 33.0), (40.0, 43.0)]);
    let found = table(&[(1.0, 2.0), (9.0, 11.0), (12.0, 13.0), (18.0, 22.0), (32.0, 34.4)]);
    assert_eq!(alarm_errors(&truth, &found).unwrap(), [("a", AlarmErrors { alarms: 4, deletions: 2, insertions: 3 })]);
}

#[test]
fn the_command_line_writes_scores_and_listens_as_detect_does() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    audio::save(&folder.join("night.wav"), &scene(&smoke_alarm(3100.0)), SAMPLE_RATE).unwrap();
    fs::write(folder.join("truth.csv"), "filename,onset,offset,event_label\nnight.wav,14,15,alarm\n").unwrap();
    succeed(folder, "alarms night.wav -o found.tsv");
    let event = &read_table(&folder.join("found.tsv")).unwrap()["night.wav"][0];
    assert!(
        (event.frequencies_hz[0] - 3100.0).abs() < 10.0 && (event.period_s.unwrap() - 1.0).abs() < 0.03,
        "{event:?}"
    );
    let scores = json(folder, "eval truth.csv found.tsv --alarms --audio night.wav --json");
    assert_eq!([&scores["total_error"], &scores["false_alarms_per_hour"]], [2.0, 225.0]);
    assert!(succeed(folder, "alarms night.wav --format html").0.contains("\"marked\":true"));
    assert_refused(&mut overhear(folder, "alarms night.wav --sensitivity 1"), "sensitivity");
    let live = overhear(folder, "alarms -").write_stdin(fs::read(folder.join("night.wav")).unwrap()).assert().success();
    assert_eq!(String::from_utf8_lossy(&live.get_output().stdout).matches("frequencies_hz").count(), 2);
    assert_refused(&mut overhear(folder, "alarms night.wav --method net"), "needs a model");
}
