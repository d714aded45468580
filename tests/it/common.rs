use std::sync::LazyLock;

use overhear::detect::Detection;
use overhear::engine::{Backend, SimdLevel};
use overhear::eval::Scores;
use overhear::results::{Format, Legend, Record, Writer};
use overhear::train::{Listing, Options, train};
use overhear::{Event, Model, synth};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

pub use crate::support::{adapter, seeded};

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

/// One recording's events as a table.
pub fn table(name: &str, events: &[Event], format: Format) -> String {
    let (legend, detection) = (Legend::none(), Detection { events: events.to_vec(), ..Detection::default() });
    let mut writer = Writer::new(Vec::new(), format, &legend).unwrap();
    writer.write(&Record { name: name.into(), path: name.into(), detection }).unwrap();
    String::from_utf8(writer.finish(None).unwrap()).unwrap()
}

/// Segment F1, and the share of right counts.
pub fn accuracy(truth: &[Event], found: &[Event]) -> (f64, f64) {
    let mut scores = Scores::default();
    scores.add(truth, found);
    (scores.segments.overall.f1().unwrap(), scores.counting.right_count().unwrap())
}
