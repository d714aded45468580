use std::io::Write;
use std::sync::LazyLock;

use overhear::engine::{Adapter, Backend, SimdLevel, adapters};
use overhear::eval::Scores;
use overhear::train::{Listing, Options, train};
use overhear::{Event, Model, synth};
use proptest::test_runner::{Config, RngSeed};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

pub fn rng(seed: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(seed)
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// The best adapter. Without one, the calling test says that it is skipped, or fails if `OVERHEAR_REQUIRE_GPU` is set.
pub fn adapter() -> Option<Adapter> {
    static ADAPTER: LazyLock<Option<Adapter>> = LazyLock::new(|| adapters().into_iter().next());
    if ADAPTER.is_none() {
        assert!(std::env::var_os("OVERHEAR_REQUIRE_GPU").is_none(), "OVERHEAR_REQUIRE_GPU is set, and there is no adapter");
        // Unlike `eprintln!`, this is not captured, so it shows for a test that passes.
        let thread = std::thread::current();
        writeln!(std::io::stderr(), "SKIPPED {}: no GPU adapter", thread.name().unwrap_or("a test")).unwrap();
    }
    ADAPTER.clone()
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
    static MODEL: LazyLock<Model> = LazyLock::new(|| on_threads(2, || animals(&Options { steps: Some(200), ..Options::default() })));
    MODEL.clone()
}

/// Segment F1, and the share of right counts.
pub fn accuracy(truth: &[Event], found: &[Event]) -> (f64, f64) {
    let mut scores = Scores::default();
    scores.add(truth, found);
    (scores.segments.overall.f1().unwrap(), scores.counting.right_count().unwrap())
}
