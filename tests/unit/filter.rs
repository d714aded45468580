use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use crate::engine::{Backend, Engine, Likelihood, Query, SimdLevel, Source, reference};
use crate::filter::{Filter, FilterSpec, Key, Posterior, Stream, exact};
use crate::lab::bench::Workload;
use crate::lab::simulate::{Generator, Method, simulate};
use crate::matrix::{Matrix, Rows};
use crate::model::{Density, Mixture, Moves};
use rand::prelude::*;

use super::common::{adapter, cpus, on_threads, rng};
use crate::filter::dynamics::Dynamics;
use crate::filter::particles::ParticleSet;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: it hands everything to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn run(backend: &Backend, work: &Workload, particles: usize, streams: &[Stream]) -> Vec<Posterior> {
    Filter::new(backend, &work.filter_spec(particles)).unwrap().run(streams).unwrap()
}

/// Three classes of two components on two bands, and frames that leave real doubt about which sound.
fn small_world(guided: bool) -> (Vec<Mixture>, Stream) {
    let rng = &mut rng(5);
    let mixture = |_| {
        let means = Matrix::from_shape_fn((2, 2), |_| rng.random_range(0.3..2.0));
        Mixture::new(vec![0.3, 0.7], means.clone(), means.mapv(|mean| 0.2 * mean * mean), 0.0)
    };
    let mixtures = (0..3).map(mixture).collect();
    let power = Matrix::from_shape_fn((30, 2), |(frame, _)| [1.0, 2.5, 0.7][frame / 10] * rng.random_range(0.7..1.4));
    let evidence = guided.then(|| Matrix::from_shape_fn((30, 3), |_| rng.random_range(-0.7..0.5)));
    (
        mixtures,
        Stream {
            key: Key::new(1, 0),
            power,
            floor: Matrix::from_shape_fn((30, 2), |(frame, _)| 0.1 + 0.01 * frame as f32),
            floor_spread: 0.3,
            evidence,
        },
    )
}

/// Each set's weight in each frame, by brute force over its components.
fn set_likelihoods(density: Density, mixtures: &[Mixture], temper: f32, stream: &Stream) -> Matrix<f64> {
    let likelihood = Likelihood::new(density, mixtures, 3).unwrap();
    let mut frame = Query::new(&likelihood, 0).frame;

    Matrix::from_shape_fn((stream.power.nrows(), 8), |(time, set)| {
        stream.observe(time, &mut frame);
        let weight = |choice: usize| {
            let classes = (0..3).filter(|class| set >> class & 1 == 1);
            let sources: Vec<_> = classes
                .clone()
                .map(|class| Source { class: class as u16, component: (choice >> class & 1) as u8, gain: 0 })
                .collect();
            let evidence: f32 =
                classes.map(|class| stream.evidence.as_ref().map_or(0.0, |evidence| evidence[[time, class]])).sum();
            let prior: f32 = (0..3).map(|class| mixtures[class].weights[choice >> class & 1]).product();
            f64::from(prior)
                * (f64::from(temper) * reference::score(&likelihood, &frame, &sources) + f64::from(evidence)).exp()
        };
        (0..8).map(weight).sum()
    })
}

fn check_against_the_exact_filter(backend: &Backend) {
    // The poll takes every eighth, which shares no factor with the seven subsets that the particles start from.
    const PARTICLES: usize = 131_071;
    for (density, guided, inject) in
        [(Density::Linear, false, true), (Density::Log, false, false), (Density::Log, true, false)]
    {
        let (mixtures, stream) = small_world(guided);
        let moves = Moves { birth: 0.15, death: 0.1, temper: 0.3, inject, ..Moves::paper(3) };
        let chain = exact::Chain {
            birth: moves.birth.into(),
            blind_births: guided,
            death: moves.death.into(),
            jump: if inject { 7.0 / PARTICLES as f64 } else { 0.0 },
            targets: [vec![0.0], vec![1.0 / 7.0; 7]].concat(),
        };
        let expected = exact::filter(&chain, &set_likelihoods(density, &mixtures, moves.temper, &stream)).unwrap();
        let found = Filter::new(
            backend,
            &FilterSpec { density, mixtures: &mixtures, moves, smoothing: None, particles: PARTICLES },
        )
        .unwrap()
        .run(&[stream])
        .unwrap();
        assert!(expected.presence.cells().iter().filter(|chance| (0.2..0.8).contains(*chance)).count() > 20);
        for (found, expected) in found[0].presence.cells().iter().zip(expected.presence.cells()) {
            assert!((found - expected).abs() < 0.02, "{backend}, {density:?}, guided {guided}: {found} for {expected}");
        }
    }
}

#[test]
fn many_particles_approach_the_exact_filter() {
    cpus().iter().for_each(check_against_the_exact_filter);
}

#[test]
fn many_particles_approach_the_exact_filter_on_the_gpu() {
    let Some(adapter) = adapter() else { return };
    [Backend::Gpu(adapter.clone()), Backend::GpuResident(adapter)].iter().for_each(check_against_the_exact_filter);
}

fn check_independence_of_threads_and_batching(backend: &Backend) {
    let work = Workload::new(10, 20).unwrap();
    let streams: Vec<Stream> =
        [7, 0, 12, 1, 12].into_iter().enumerate().map(|(number, frames)| work.stream(number, frames)).collect();
    for particles in [1, 300, 20_001] {
        let together = on_threads(1, || run(backend, &work, particles, &streams));
        for threads in [2, 7] {
            assert_eq!(on_threads(threads, || run(backend, &work, particles, &streams)), together);
        }
        assert_eq!(run(backend, &work, particles, &streams[2..3])[0], together[2]);
    }
    let reseeded = Stream { key: Key::new(1, 2), ..streams[2].clone() };
    assert_ne!(run(backend, &work, 300, &[reseeded]), run(backend, &work, 300, &streams[2..3]));
}

#[test]
fn neither_threads_nor_batching_change_a_result() {
    check_independence_of_threads_and_batching(&Backend::cpu());
}

#[test]
fn neither_threads_nor_batching_change_a_result_on_the_gpu() {
    let Some(adapter) = adapter() else { return };
    [Backend::Gpu(adapter.clone()), Backend::GpuResident(adapter)]
        .iter()
        .for_each(check_independence_of_threads_and_batching);
}

#[test]
fn the_sounding_classes_are_found_among_few_or_many() {
    for (classes, backend) in
        [10, 100].into_iter().flat_map(|classes| cpus().into_iter().map(move |backend| (classes, backend)))
    {
        let work = Workload::new(classes, 32).unwrap();
        let posterior = run(&backend, &work, 2048, &[work.stream(0, 120)]).remove(0);
        let sources = posterior.presence.cells().iter().sum::<f32>() / 120.0;
        assert!(work.recall(&posterior) > 0.85 && (sources - 2.0).abs() < 0.2, "{classes} classes on {backend}");
    }
}

#[test]
fn the_resident_filter_follows_a_stream_longer_than_its_windows() {
    let Some(adapter) = adapter() else { return };
    let work = Workload::new(4, 4).unwrap();
    // Without the likelihood or any change of class after the start, only the smoothing can carry the last frame's
    // evidence back to the first.
    let moves = Moves { temper: 0.0, birth: 0.0, death: 0.0, ..Workload::MOVES };
    let design = FilterSpec { moves, smoothing: Some([1e-9, 1e-9]), ..work.filter_spec(256) };
    let stream = |frames: usize, class: usize| {
        let evidence =
            Matrix::from_shape_fn(
                (frames, 4),
                |(frame, other)| if (frame + 1, other) == (frames, class) { 20.0 } else { 0.0 },
            );
        Stream { evidence: Some(evidence), ..work.stream(0, frames) }
    };
    let streams = [stream(65, 1), stream(4300, 2)];
    for backend in [Backend::GpuResident(adapter), Backend::cpu()] {
        let posteriors = Filter::new(&backend, &design).unwrap().run(&streams).unwrap();
        for (posterior, class) in posteriors.iter().zip([1, 2]) {
            assert!(posterior.presence.column_cells(class).all(|chance| chance > 0.99), "{backend}");
            assert!(posterior.presence.column_cells(0).all(|chance| chance < 0.9), "{backend}");
        }
    }
}

#[test]
fn the_frame_loop_allocates_nothing() {
    let work = Workload::new(10, 32).unwrap();
    let allocations = |frames: usize| {
        let streams = [work.stream(0, frames)];
        on_threads(1, || {
            run(&Backend::cpu(), &work, 5000, &streams);
            let before = ALLOCATIONS.get();
            run(&Backend::cpu(), &work, 5000, &streams);
            ALLOCATIONS.get() - before
        })
    };
    assert!(allocations(2) > 0);
    assert_eq!(allocations(200), allocations(2));
}

fn sources(set: &ParticleSet) -> Vec<Vec<Source>> {
    let hypotheses = &set.query.hypotheses;
    (0..hypotheses.len()).map(|index| hypotheses.get(index).collect()).collect()
}

fn parts(work: &Workload, moves: &Moves) -> (Engine, Dynamics) {
    let likelihood = Likelihood::new(Density::Log, &work.mixtures, moves.max_sources).unwrap();
    let dynamics = Dynamics::new(&likelihood, &work.mixtures, moves).unwrap();
    (Engine::new(&Backend::cpu(), likelihood).unwrap(), dynamics)
}

#[test]
fn each_hypothesis_gets_its_share_of_children_to_within_one() {
    let work = Workload::new(10, 32).unwrap();
    for simd in SimdLevel::available() {
        for (particles, temper) in [(1, 0.2), (255, 0.0), (4097, 0.02), (10_000, 0.2), (10_000, 1.0)] {
            let (engine, dynamics) = parts(&work, &Moves { temper, ..Workload::MOVES });
            let mut sets = [ParticleSet::new(engine.likelihood(), particles, simd, Key::new(2, 0))];
            for power in work.stream(0, 3).power.row_slices() {
                sets[0].query.frame.observe(power);
                sets[0].propose(&dynamics, None, true);
                engine.scorer().score(&mut sets).unwrap();
                let top = sets[0].query.scores().iter().copied().fold(f32::MIN, f32::max);
                let weights: Vec<f64> =
                    sets[0].query.scores().iter().map(|score| f64::from(temper * (score - top)).exp()).collect();
                let scale = particles as f64 / weights.iter().sum::<f64>();
                // For each distinct hypothesis: its copies, and the children that it is still owed.
                let mut owed: BTreeMap<Vec<Source>, (f64, f64)> = BTreeMap::new();
                for (hypothesis, weight) in sources(&sets[0]).into_iter().zip(weights) {
                    let entry = owed.entry(hypothesis).or_default();
                    *entry = (entry.0 + 1.0, entry.1 + weight * scale);
                }
                sets[0].resample(&dynamics, true);
                sources(&sets[0])
                    .iter()
                    .for_each(|child| owed.get_mut(child).expect("a child is a copy of a parent").1 -= 1.0);
                assert!(
                    owed.values().all(|(copies, owed)| owed.abs() < 1.05 * copies),
                    "{particles} particles, {}",
                    simd.name()
                );
            }
        }
    }
}

#[test]
fn the_papers_filter_starts_from_all_subsets_and_injects_them_in_every_frame() {
    let work = Workload::new(4, 32).unwrap();
    let (engine, dynamics) = parts(&work, &Moves::paper(4));
    let mut sets = [ParticleSet::new(engine.likelihood(), 150, SimdLevel::best(), Key::new(0, 0))];
    for (frame, power) in work.stream(0, 20).power.row_slices().enumerate() {
        sets[0].query.frame.observe(power);
        sets[0].propose(&dynamics, None, false);
        let mut copies: BTreeMap<Vec<u16>, usize> = BTreeMap::new();
        for hypothesis in sources(&sets[0]).into_iter().filter(|hypothesis| !hypothesis.is_empty()) {
            *copies.entry(hypothesis.iter().map(|source| source.class).collect()).or_default() += 1;
        }
        assert_eq!(copies.len(), 15);
        assert!(frame > 0 || copies.values().all(|&copies| copies == 10));
        engine.scorer().score(&mut sets).unwrap();
        sets[0].resample(&dynamics, false);
    }
}

#[test]
fn moves_keep_hypotheses_valid_and_follow_their_chances() {
    let work = Workload::new(40, 4).unwrap();
    let (engine, dynamics) = parts(&work, &Moves { temper: 0.0, birth: 0.2, death: 0.2, ..Workload::MOVES });
    let sets = SimdLevel::available()
        .into_iter()
        .map(|simd| ParticleSet::new(engine.likelihood(), 20_000, simd, Key::new(3, 0)));
    let mut outcomes = BTreeSet::new();
    for mut set in sets {
        for _ in 0..12 {
            set.propose(&dynamics, None, false);
            set.resample(&dynamics, false);
        }
        let before = sources(&set);
        set.propose(&dynamics, None, false);
        let after = sources(&set);
        let share = |among: &dyn Fn(usize) -> bool, change: isize| {
            let changes: Vec<isize> = before
                .iter()
                .zip(&after)
                .filter(|(a, _)| among(a.len()))
                .map(|(a, b)| b.len() as isize - a.len() as isize)
                .collect();
            changes.iter().filter(|&&found| found == change).count() as f64 / changes.len() as f64
        };
        assert!(
            (share(&|count| count < 4, 1) - 0.2).abs() < 0.015 && (share(&|count| count > 0, -1) - 0.2).abs() < 0.015
        );
        let survivors: Vec<_> =
            before.iter().zip(&after).filter(|(a, b)| a.len() == b.len()).flat_map(|(a, b)| a.iter().zip(b)).collect();
        let kept = survivors.iter().filter(|(a, b)| a.component == b.component).count() as f64 / survivors.len() as f64;
        let stepped: Vec<i8> = survivors.iter().filter(|(a, _)| a.gain < 2).map(|(a, b)| b.gain - a.gain).collect();
        assert!((kept - (0.5 + 0.5 / 32.0)).abs() < 0.015);
        assert!(
            (stepped.iter().filter(|&&step| step == 1).count() as f64 / stepped.len() as f64 - 0.0625).abs() < 0.008
        );
        assert!(after.iter().all(|hypothesis| hypothesis.is_sorted_by(|a, b| a.class < b.class)));
        assert!(
            after.iter().flatten().all(|source| source.class < 40 && source.component < 32 && source.gain.abs() <= 2)
        );
        outcomes.insert(after);
    }
    assert_eq!(outcomes.len(), 1, "every SIMD level draws the same numbers");
}

#[test]
fn the_papers_simulation_comes_close_to_the_exact_filter() {
    let simulation = simulate(Generator::Clustered, 20, 0).unwrap();
    let right = |method: Method| simulation.rows.iter().find(|row| row.method == method).unwrap().right_count.mean;
    let (particle, exact) = (right(Method::Particle { particles: 150, birth_and_death: true }), right(Method::Exact));
    assert!(particle > 80.0 && (exact - particle).abs() < 3.0, "{particle} against {exact}");
}
