//! Scoring, the filter's whole step, and feature extraction, on every backend that there is.

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use overhear::bench::Work;
use overhear::engine::{Backend, SimdLevel, adapters};
use overhear::features::{Extractor, Features};
use overhear::filter::Filter;
use overhear::synth::{Animal, SAMPLE_RATE};

const FRAMES: usize = 20;

fn filter(criterion: &mut Criterion) {
    let work = Work::new(10, 32).expect("the sizes are in range");
    let gpu = adapters()
        .into_iter()
        .take(1)
        .flat_map(|adapter| [Backend::Gpu(adapter.clone()), Backend::GpuResident(adapter)]);
    for backend in SimdLevel::available().into_iter().map(Backend::Cpu).chain(gpu) {
        let mut group = criterion.benchmark_group(backend.to_string());
        for particles in [4096, 65_536] {
            let filter = Filter::new(&backend, &work.design(particles)).expect("the backend opens");
            let mut batch = [work.query(filter.engine().likelihood(), 0, particles).expect("the indices are in range")];
            let (mut scorer, streams) = (filter.engine().scorer(), [work.stream(0, FRAMES)]);
            group.throughput(Throughput::Elements(particles as u64));
            group.bench_function(BenchmarkId::new("score", particles), |bencher| {
                bencher.iter(|| scorer.score(&mut batch).expect("it scores"))
            });
            group.throughput(Throughput::Elements((particles * FRAMES) as u64));
            group.bench_function(BenchmarkId::new("step", particles), |bencher| {
                bencher.iter(|| filter.run(&streams).expect("it runs"))
            });
        }
    }
}

fn features(criterion: &mut Criterion) {
    let features =
        Features { sample_rate: SAMPLE_RATE, frame: 1024, hop: 512, bands: 64, low_hz: 40.0, high_hz: 7600.0 };
    let (extractor, samples) =
        (Extractor::new(features).expect("the settings are in range"), Animal::Dog.calls(30.0, 0));
    let mut group = criterion.benchmark_group("mel power");
    group.throughput(Throughput::Elements(samples.len() as u64));
    for rate in [SAMPLE_RATE, 44_100, 48_000] {
        group.bench_function(BenchmarkId::from_parameter(rate), |bencher| {
            bencher.iter(|| extractor.power(&samples, rate).expect("the rate is in range"))
        });
    }
}

criterion_group!(benches, filter, features);
criterion_main!(benches);
