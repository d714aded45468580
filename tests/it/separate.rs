//! Separating sources, and measuring their own levels.

use std::fs;

use overhear::engine::Backend;
use overhear::separate::{Method, Separator, Stems};
use overhear::synth::{self, SAMPLE_RATE};
use overhear::{Model, audio, detect};

use crate::cli::{assert_refused, overhear, succeed, workplace};
use crate::common::{adapter, cpus, model, on_threads, table};

fn energy(samples: impl IntoIterator<Item = f32>) -> f64 {
    samples.into_iter().map(|sample| f64::from(sample).powi(2)).sum()
}

/// The ratio of the truth to its difference from an estimate, in decibels.
fn sdr(truth: &[f32], estimate: &[f32]) -> f64 {
    assert_eq!(truth.len(), estimate.len());
    10.0 * (energy(truth.iter().copied()) / energy(truth.iter().zip(estimate).map(|(a, b)| a - b))).log10()
}

fn separate(model: &Model, method: Method, backend: Backend) -> Stems {
    let (samples, mut events) = synth::figure_3(0);
    let options = detect::Options { backend, particles: Some(256), ..Default::default() };
    Separator::new(model, method, &options).unwrap().separate(&samples, SAMPLE_RATE, &mut events).unwrap()
}

#[test]
fn every_method_and_a_released_model_bring_each_stem_nearer_to_its_source() {
    let released = Model::load(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/animals-v1.model")).unwrap();
    let methods = [Method::Combined, Method::Network, Method::Engine].map(|method| (model(), method));
    for (model, method) in methods.into_iter().chain([(released, Method::Combined)]) {
        let stems = separate(&model, method, Backend::cpu());
        for (animal, part) in synth::figure_3_parts(0) {
            let gain = sdr(&part, &stems.classes[animal.name()]) - sdr(&part, &synth::figure_3(0).0);
            assert!(gain > 4.0, "{method:?} gains {gain} dB on the {animal:?}");
        }
    }
}

#[test]
fn every_backend_gives_the_oracles_stems_at_any_thread_count() {
    let expected = separate(&model(), Method::Engine, Backend::Reference);
    let gpus = adapter().into_iter().flat_map(|adapter| [Backend::Gpu(adapter.clone()), Backend::GpuResident(adapter)]);
    for backend in cpus().into_iter().chain(gpus) {
        // A rounding error can change a draw, so they agree as two samples of one posterior do.
        let agreement =
            sdr(&expected.classes["dog"], &separate(&model(), Method::Engine, backend.clone()).classes["dog"]);
        assert!(agreement > 20.0, "{backend}: {agreement} dB");
    }
    let model = model();
    let on = |threads: usize| on_threads(threads, || separate(&model, Method::Combined, Backend::cpu()).classes);
    assert!(on(1) == on(3));
}

#[test]
fn stems_add_up_across_cuts_at_any_rate_and_length() {
    let separator = Separator::new(&model(), Method::Network, &Default::default()).unwrap();
    let dog = synth::Animal::Dog.calls(3.0, 1);
    for (rate, length) in [(8000, 900_001), (44_100, 200_000), (16_000, 700), (16_000, 1)] {
        let samples: Vec<f32> = dog.iter().copied().cycle().skip(500).take(length).collect();
        let mut events = [overhear::Event::new(0.0, length as f64 / f64::from(rate), "dog")];
        let Stems { classes, rest, .. } = separator.separate(&samples, rate, &mut events).unwrap();
        assert_eq!((classes["dog"].len(), rest.len()), (length, length));
        assert!((0..length).all(|at| (classes["dog"][at] + rest[at] - samples[at]).abs() < 1e-5), "{rate} Hz");
    }
}

#[test]
fn a_sources_own_level_follows_it_and_not_the_scene() {
    let separator = Separator::new(&model(), Method::Combined, &Default::default()).unwrap();
    let levels = |gain: f32| {
        let ([(_, dog), (_, bird)], (_, mut events)) = (synth::figure_3_parts(0), synth::figure_3(0));
        let samples: Vec<f32> = dog.iter().zip(bird).map(|(dog, bird)| dog + gain * bird).collect();
        separator.separate(&samples, SAMPLE_RATE, &mut events).unwrap();
        ["dog", "bird"].map(|class| events.iter().find(|event| event.label == class).unwrap().source_db.unwrap())
    };
    let ([dog, bird], [same_dog, louder_bird]) = (levels(0.7), levels(1.4));
    assert!(
        (same_dog - dog).abs() < 1.5 && (louder_bird - bird - 6.0).abs() < 1.5,
        "{dog} {same_dog} {bird} {louder_bird}"
    );
}

#[test]
fn the_command_writes_stems_removes_a_class_and_replaces_only_its_own_files() {
    let folder = workplace();
    let folder = folder.path();
    let load = |name: &str| audio::load(&folder.join(name), SAMPLE_RATE).unwrap();
    let sum = |names: &[&str]| {
        names.iter().map(|name| load(name)).reduce(|a, b| a.iter().zip(b).map(|(a, b)| a + b).collect()).unwrap()
    };
    let stems = ["stems/scene/dog.wav", "stems/scene/rest.wav", "stems/scene/bird.wav"];
    let command = "separate scene.wav -m good.model -o stems";
    assert!(succeed(folder, command).0.lines().next().unwrap().ends_with("source_db\tsnr_db"));
    assert!(sdr(&load("scene.wav"), &sum(&stems)) > 60.0);
    succeed(folder, "separate scene.wav -m good.model -o quiet --remove bird");
    assert!(sdr(&sum(&stems[..2]), &load("quiet/scene.wav")) > 60.0);

    fs::write(folder.join("dogs.tsv"), table("scene.wav", &synth::figure_3(0).1[..1], "\t")).unwrap();
    succeed(folder, &format!("{command} --events dogs.tsv"));
    assert!(!folder.join(stems[2]).exists() && sdr(&load("scene.wav"), &sum(&stems[..2])) > 60.0);

    let own = fs::read(folder.join("scene.wav")).unwrap();
    fs::write(folder.join(stems[0]), &own).unwrap();
    overhear(folder, command).assert().failure();
    overhear(folder, "separate scene.wav -m good.model -o . --remove dog").assert().failure();
    assert!(fs::read(folder.join(stems[0])).unwrap() == own && fs::read(folder.join("scene.wav")).unwrap() == own);
    assert_refused(&mut overhear(folder, &format!("{command} --remove cat")), "no class \"cat\"");
}

#[test]
fn levels_add_columns_and_change_no_other_and_clips_can_be_alone() {
    let folder = workplace();
    let folder = folder.path();
    let [plain, with] =
        ["", " --levels"].map(|more| succeed(folder, &format!("detect scene.wav -m good.model{more}")).0);
    assert!(plain.lines().count() == with.lines().count() && plain.lines().count() > 2);
    for (plain, with) in plain.lines().zip(with.lines()).skip(1) {
        let cells: Vec<&str> = with.split('\t').collect();
        assert!(
            with.starts_with(plain) && cells[7].parse::<f32>().unwrap() <= cells[5].parse::<f32>().unwrap() + 0.1,
            "{with}"
        );
    }
    fs::write(folder.join("found.tsv"), plain).unwrap();
    let clip = |name: &str, more: &str| {
        succeed(folder, &format!("clips found.tsv scene.wav -o {name}{more}"));
        let path =
            fs::read_dir(folder.join(name).join("dog")).unwrap().map(|entry| entry.unwrap().path()).max().unwrap();
        energy(audio::load(&path, SAMPLE_RATE).unwrap())
    };
    let share = clip("alone", " --alone -m good.model") / clip("whole", "");
    assert!((0.1..0.98).contains(&share), "{share}");
}
