//! Helpers that the tests inside and outside the crate share. Each uses some of them.

#![allow(dead_code)]

use std::io::Write;
use std::sync::LazyLock;

use overhear::engine::{Adapter, Backend, SimdLevel, adapters};
use overhear::eval::Scores;
use overhear::train::{Listing, Options, train};
use overhear::{Event, Model, synth};
use proptest::test_runner::{Config, RngSeed};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

/// Property tests that try the same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// The best adapter. Without one, the calling test is skipped.
pub fn adapter() -> Option<Adapter> {
    static ADAPTER: LazyLock<Option<Adapter>> = LazyLock::new(|| adapters().into_iter().next());
    if ADAPTER.is_none() {
        skip("GPU adapter", "OVERHEAR_REQUIRE_GPU");
    }
    ADAPTER.clone()
}

/// Says that the calling test is skipped for want of something, or fails it if `variable` is set.
pub fn skip(wanted: &str, variable: &str) {
    assert!(std::env::var_os(variable).is_none(), "{variable} is set, and there is no {wanted}");
    // Unlike `eprintln!`, this is not captured, so it shows for a test that passes.
    _ = writeln!(std::io::stderr(), "SKIPPED {}: no {wanted}", std::thread::current().name().unwrap_or("a test"));
}

pub fn rng(seed: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(seed)
}

pub fn cpus() -> Vec<Backend> {
    SimdLevel::available().into_iter().map(Backend::Cpu).collect()
}

pub fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

/// Trains on synthetic dogs and birds.
pub fn animals(options: &Options) -> Model {
    let clips = tempfile::tempdir().unwrap();
    synth::write_clips(clips.path(), 12).unwrap();
    train(&Listing::from_folders(clips.path()).unwrap(), options, drop).unwrap().model
}

/// A model of dogs and birds with a guide, trained once for all tests.
pub fn model() -> Model {
    static MODEL: LazyLock<Model> =
        LazyLock::new(|| on_threads(2, || animals(&Options { steps: Some(200), ..Options::default() })));
    MODEL.clone()
}

/// One recording's events as a plain table.
pub fn table(name: &str, events: &[Event], separator: &str) -> String {
    let rows = events.iter().map(|event| format!("{name},{:.3},{:.3},{}\n", event.onset, event.offset, event.label));
    format!("filename,onset,offset,event_label\n{}", rows.collect::<String>()).replace(',', separator)
}

/// Segment F1, and the share of right counts.
pub fn accuracy(truth: &[Event], found: &[Event]) -> (f64, f64) {
    let mut scores = Scores::default();
    scores.add(truth, found);
    (scores.segments.overall.f1().unwrap(), scores.counting.right_count().unwrap())
}
