//! Scoring and detection through the library, on every backend that there is.

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use overhear::detect::Options;
use overhear::engine::{Backend, Engine, Likelihood, Query, SimdLevel, Source, adapters};
use overhear::model::{Density, Mixture};
use overhear::synth::Animal;
use overhear::{Detector, Matrix, Model, Result};

const BANDS: usize = 32;
const HYPOTHESES: usize = 65_536;

fn backends() -> impl Iterator<Item = Backend> {
    let gpu = adapters().into_iter().take(1).flat_map(|gpu| [Backend::Gpu(gpu.clone()), Backend::GpuResident(gpu)]);
    SimdLevel::available().into_iter().map(Backend::Cpu).chain(gpu)
}

/// Hypotheses of two sources, among 10 classes of 32 components.
fn query(backend: &Backend) -> Result<(Engine, Query)> {
    let means = Matrix::from_shape_fn((32, BANDS), |(component, band)| 1.0 + ((component * band) % 7) as f32);
    let mixture = Mixture::new(vec![1.0 / 32.0; 32], means.clone(), means, 0.5);
    let engine = Engine::new(backend, Likelihood::new(Density::Log, &vec![mixture; 10], 4)?)?;
    let mut query = Query::new(engine.likelihood(), HYPOTHESES);
    query.frame.observe(&[5.0; BANDS]);
    for index in 0..HYPOTHESES {
        let source =
            |first: usize| Source { class: (first + index % 5) as u16, component: (index % 31) as u8, gain: 0 };
        query.set(index, &[source(0), source(5)])?;
    }
    Ok((engine, query))
}

fn score(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("score");
    group.throughput(Throughput::Elements(HYPOTHESES as u64));
    for backend in backends() {
        let (engine, query) = query(&backend).expect("the backend opens");
        let (mut scorer, mut batch) = (engine.scorer(), [query]);
        group.bench_function(backend.to_string(), |bencher| {
            bencher.iter(|| scorer.score(&mut batch).expect("it scores"))
        });
    }
}

/// An element is a second of audio.
fn detect(criterion: &mut Criterion) {
    let (mut group, samples) = (criterion.benchmark_group("detect"), Animal::Dog.calls(300.0, 0));
    for backend in backends() {
        let options = Options { backend: backend.clone(), ..Options::default() };
        let detector = Model::built_in().and_then(|model| Detector::new(model, &options)).expect("the backend opens");
        for rate in [16_000, 48_000] {
            group.sample_size(10).throughput(Throughput::Elements(samples.len() as u64 / u64::from(rate)));
            group.bench_function(BenchmarkId::new(backend.to_string(), rate), |bencher| {
                bencher.iter(|| detector.detect(&samples, rate).expect("it detects"))
            });
        }
    }
}

criterion_group!(benches, score, detect);
criterion_main!(benches);
