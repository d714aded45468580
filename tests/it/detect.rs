use overhear::detect::{Detection, Options, Update};
use overhear::engine::Backend;
use overhear::synth::{self, Animal, SAMPLE_RATE};
use overhear::{Detector, Event, audio};

use crate::common::{accuracy, adapter, model, on_threads};

fn detect(options: &Options, samples: &[f32], rate: u32) -> Vec<Event> {
    Detector::new(model(), options).unwrap().detect(samples, rate).unwrap().events
}

fn assert_hears_figure_3(options: &Options, change: impl Fn(Vec<f32>) -> (Vec<f32>, u32)) {
    let (samples, truth) = synth::figure_3(1);
    let (samples, rate) = change(samples);
    let found = detect(options, &samples, rate);
    let (f1, count) = accuracy(&truth, &found);
    assert!(f1 > 0.9 && count > 0.85, "F1 {f1} and right count {count} at {rate} Hz: {found:?}");
}

#[test]
fn the_papers_scene_is_heard_at_any_level_and_rate() {
    for (gain, rate) in [(1.0, SAMPLE_RATE), (0.01, SAMPLE_RATE), (30.0, SAMPLE_RATE), (1.0, 44_100), (1.0, 11_025)] {
        assert_hears_figure_3(&Options::default(), |samples| {
            let file = tempfile::NamedTempFile::new().unwrap();
            audio::save(file.path(), &samples, SAMPLE_RATE).unwrap();
            let out = audio::load(file.path(), rate).unwrap();
            (out.iter().map(|sample| gain * sample).collect(), rate)
        });
    }
}

#[test]
fn the_papers_scene_is_heard_on_the_gpu() {
    let Some(adapter) = adapter() else { return };
    for backend in [Backend::Gpu(adapter.clone()), Backend::GpuResident(adapter)] {
        assert_hears_figure_3(&Options { backend, ..Options::default() }, |samples| (samples, SAMPLE_RATE));
    }
}

#[test]
fn what_is_no_sound_gives_no_event() {
    let dither: Vec<f32> = (0..80_000u32)
        .map(|index| (index.wrapping_pow(3).wrapping_mul(2_654_435_761) >> 31) as f32 / 32768.0)
        .collect();
    let inputs = [vec![], vec![0.5; 100], vec![0.0; 80_000], vec![0.4; 80_000], vec![f32::NAN; 80_000], dither];
    for (number, samples) in inputs.iter().enumerate() {
        for rate in [SAMPLE_RATE, 44_100] {
            assert_eq!(detect(&Options::default(), samples, rate), [], "input {number} at {rate} Hz");
        }
    }
}

#[test]
fn cuts_neither_split_nor_double_nor_shift_events() {
    let parts = [(Animal::Dog, 2.0, 23.0), (Animal::Bird, 9.0, 15.1), (Animal::Bird, 24.9, 33.0)];
    let (samples, truth) = synth::scene(&parts, 36.0, 4);
    for seconds in [5.0, 7.3, 3600.0] {
        let found = detect(&Options { stream_seconds: Some(seconds), ..Options::default() }, &samples, SAMPLE_RATE);
        assert_eq!(found.len(), truth.len(), "{found:?}");
        for (found, truth) in found.iter().zip(&truth) {
            let close = (found.onset - truth.onset).abs() < 0.4 && (found.offset - truth.offset).abs() < 0.4;
            assert!(close && found.label == truth.label, "cut every {seconds} s: {found:?} for {truth:?}");
        }
    }
}

#[test]
fn a_file_gives_the_same_result_alone_or_among_others_on_any_threads() {
    let folder = tempfile::tempdir().unwrap();
    for (number, seconds) in [90.0, 1.0, 3.0, 0.01, 31.0, 2.0, 2.0].into_iter().enumerate() {
        let (samples, _) =
            synth::scene(&[(Animal::Dog, 0.0, seconds / 2.0), (Animal::Bird, seconds / 3.0, seconds)], seconds, 1);
        audio::save(&folder.path().join(format!("{number}.wav")), &samples, SAMPLE_RATE).unwrap();
    }
    std::fs::write(folder.path().join("2-broken.wav"), "").unwrap();
    let recordings = audio::find(&[folder.path()], &mut Vec::new()).unwrap();
    let detector =
        Detector::new(model(), &Options { stream_seconds: Some(5.0), particles: Some(300), ..Options::default() })
            .unwrap();
    let alone = |recording: &audio::Recording| {
        Some(detector.detect(&audio::load(&recording.path, SAMPLE_RATE).ok()?, SAMPLE_RATE).unwrap())
    };
    let expected: Vec<Option<Detection>> = recordings.iter().map(alone).collect();
    assert_eq!(expected.iter().flatten().count(), 7);
    for threads in [1, 3] {
        let mut found = Vec::new();
        let note = |_: &audio::Recording, detection: overhear::Result<Detection>| {
            found.push(detection.ok());
            std::ops::ControlFlow::Continue(())
        };
        on_threads(threads, || detector.detect_files(&recordings, drop, note)).unwrap();
        assert_eq!(found, expected);
    }
}

#[test]
fn a_least_confidence_leaves_out_exactly_the_events_below_it() {
    let (samples, _) = synth::figure_3(2);
    let mut all = detect(&Options::default(), &samples, SAMPLE_RATE);
    let min_confidence = all.iter().filter_map(|event| event.confidence).fold(0.0, f32::max);
    let count = all.len();
    all.retain(|event| event.confidence == Some(min_confidence));
    assert!(all.len() < count);
    assert_eq!(detect(&Options { min_confidence, ..Options::default() }, &samples, SAMPLE_RATE), all);
}

#[test]
fn a_listener_is_at_most_three_seconds_late_however_samples_arrive() {
    let parts = [(Animal::Dog, 2.0, 9.0), (Animal::Bird, 6.0, 12.0), (Animal::Bird, 56.0, 60.0)];
    let (samples, truth) = synth::scene(&parts, 60.0, 4);
    let listen = |piece: usize| {
        // The listener outlives its detector.
        let mut listener = Detector::new(model(), &Options::default()).unwrap().listener(SAMPLE_RATE).unwrap();
        let mut updates = Vec::new();
        for (number, samples) in (1..).zip(samples.chunks(piece)) {
            updates.extend(
                listener.push(samples).unwrap().into_iter().map(|update| (update, (number * piece) as f64 / 16_000.0)),
            );
        }
        updates
            .into_iter()
            .chain(listener.finish().unwrap().into_iter().map(|update| (update, 60.0)))
            .unzip::<_, _, Vec<_>, Vec<_>>()
    };
    let (updates, times) = listen(777);
    assert_eq!(listen(400_000).0, updates);
    let mut found = Vec::new();
    for (update, now) in updates.into_iter().zip(times) {
        match update {
            Update::Start(event) => assert!(now - event.onset < 3.0),
            Update::Stop(event) => {
                assert!(now - event.offset < 3.0);
                found.push(event);
            }
        }
    }
    assert!(found.len() == 3 && accuracy(&truth, &found).1 > 0.9, "{found:?}");
}
