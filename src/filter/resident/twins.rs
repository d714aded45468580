//! Checks each stage of the resident filter against its CPU twin, given the same input.

use bytemuck::cast_slice;
use fearless_simd::dispatch;
use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;

use super::wave::Wave;
use super::{Resident, input};
use crate::engine::hypotheses::{Hypotheses, Plane, TILE};
use crate::engine::likelihood::{Frame, FrameChunk};
use crate::engine::simd::{GRAIN, GRAIN_TILES};
use crate::engine::{Backend, Engine, Likelihood, SimdLevel};
use crate::filter::alias;
use crate::filter::dynamics::{Dynamics, GuidedProposal};
use crate::filter::marginals::{self, Estimator, Posterior};
use crate::filter::particles::ParticleSet;
use crate::filter::resample::{self, Offspring};
use crate::filter::smooth::smooth;
use crate::filter::stream::Stream;
use crate::lab::bench::Workload;
use crate::matrix::{Matrix, Rows};
use crate::model::{Density, Moves};
use crate::testing::adapter;

/// The generation of one stream's buffer that a frame wrote.
fn generation<T: bytemuck::Pod>(wave: &Wave, binding: usize, len: usize, frame: usize) -> Vec<T> {
    let both = wave.resident.context.download(&wave.buffers[binding], (frame % 2 + 1) * len, &wave.receipt);
    both.unwrap().split_off(frame % 2 * len)
}

fn check_stages(classes: usize, moves: Moves, guided: bool, particles: usize) {
    const FRAMES: usize = 4;
    let Some(adapter) = adapter() else { return };
    let work = Workload::new(classes, 23).unwrap();
    let likelihood = Likelihood::new(Density::Log, &work.mixtures, moves.max_sources).unwrap();
    let (dynamics, simd) = (Dynamics::new(&likelihood, &work.mixtures, &moves).unwrap(), SimdLevel::best());
    let estimator = Estimator::new(&moves, particles, Some([0.02, 0.1]));
    let mut gpu = Engine::new(&Backend::Gpu(adapter), likelihood.clone()).unwrap().gpu.unwrap();
    gpu.max_tiles = 100;
    let (on_cpu, tiles) = (Engine::new(&Backend::cpu(), likelihood.clone()).unwrap(), particles.div_ceil(TILE));
    let resident = Resident::with_ownership(&gpu, (&likelihood, &dynamics), particles, estimator, false).unwrap();
    let stream = work.stream(0, FRAMES);
    // Where weights tie, rounding chooses between alias tables that are equally right. So none are left to tie.
    let evidence =
        stream.evidence.as_ref().map(|all| all + &Matrix::from_shape_fn(all.dim(), |(_, class)| (class as f32).sin()));
    let stream = Stream { evidence: evidence.filter(|_| guided), ..stream };
    let (rows, spans) = input::upload(&resident.context, &[&stream], [likelihood.bands, classes]);
    let mut wave = Wave::new(&resident, rows.into(), spans, None).unwrap();
    let mut set = ParticleSet::new(&likelihood, particles, simd, stream.key);

    let (mut expected, mut counts) =
        (Posterior::new(FRAMES, classes), Matrix::zeros((moves.max_sources + 1, classes + 1)));
    for frame in 0..FRAMES {
        wave.step(frame).and_then(|()| wave.flush()).unwrap();
        let planes: Vec<Plane> = generation(&wave, 4, tiles * moves.max_sources, frame);
        let sums: Vec<Plane> = generation(&wave, 5, tiles, frame);
        let shares: Vec<Offspring> = generation(&wave, 6, tiles, frame);

        // Finding ancestors, and proposing. A device may round a product and a sum separately, and so pick a neighbour.
        stream.observe(frame, &mut set.query.frame);
        set.propose(&dynamics, stream.evidence.as_ref().map(|evidence| evidence.row_slice(frame)), false);
        let mut proposed = set.query.hypotheses.clone();
        proposed.planes.clone_from(&planes);
        // The device leaves the lanes past the last particle as it found them.
        (particles..tiles * TILE).for_each(|index| proposed.set(index, &[]));
        let differing =
            (0..particles).filter(|&index| !proposed.get(index).eq(set.query.hypotheses.get(index))).count();
        assert!(
            differing <= frame.min(1) * particles / 500,
            "{differing} of {particles} proposals differ in frame {frame}"
        );

        // Scoring, the prefix sums, and sharing out the children.
        // A neighbour brings its own classes' evidence. The rest of a prior follows from the random numbers alone.
        for (index, evidence) in (0..particles).zip(stream.evidence.iter().cycle()) {
            let sum = |of: &Hypotheses| of.get(index).map(|source| evidence[[frame, source.class.into()]]).sum::<f32>();
            set.weights[index / TILE].floats_mut()[index % TILE] += sum(&proposed) - sum(&set.query.hypotheses);
        }
        set.query.hypotheses = proposed;
        on_cpu.scorer().score(&mut [&mut set]).unwrap();
        set.resample(&dynamics, false);
        for (tile, (ours, theirs)) in set.shares.iter().zip(&shares).enumerate() {
            assert!((ours.top - theirs.top).abs() < 1e-3, "{ours:?} and {theirs:?}");
            assert!((0..TILE).all(|lane| set.weights[tile].0[lane].abs_diff(sums[tile].0[lane]) <= ours.total / 1000));
            assert!(
                ours.end_child.abs_diff(theirs.end_child) <= 1 + particles as u32 / 10_000,
                "{ours:?} and {theirs:?}"
            );
        }

        // The CPU goes on from the device's weights, so that rounding cannot make the two drift apart.
        for (grain, children) in set.query.hypotheses.planes.chunks_mut(GRAIN_TILES * moves.max_sources).enumerate() {
            dispatch!(simd.level, simd => resample::ancestors(simd, &shares, &sums, &planes, (grain * GRAIN) as u32, children));
        }
        marginals::count(&set.query.hypotheses, estimator.stride, &mut counts);
        expected.record(frame, &counts);
    }
    let mut found = Posterior::new(FRAMES, classes);
    wave.finish(&mut [(&stream, &mut found)]).unwrap();
    smooth(&mut expected.presence, 0.02, 0.1);
    assert_eq!(found.answer, expected.answer);
    assert!((found.presence - expected.presence).iter().all(|miss| miss.abs() < 2e-3));
}

#[test]
fn a_window_holds_the_frames_and_the_guided_proposals_of_its_twins() {
    let Some(adapter) = adapter() else { return };
    for (classes, bands) in [(1, 5), (11, 32), (300, 40)] {
        let work = Workload::new(classes.max(2), bands).unwrap();
        let (mixtures, moves) = (&work.mixtures[..classes], Moves { max_sources: 1, ..Workload::MOVES });
        let likelihood = Likelihood::new(Density::Log, mixtures, 1).unwrap();
        let dynamics = Dynamics::new(&likelihood, mixtures, &moves).unwrap();
        let gpu = Engine::new(&Backend::Gpu(adapter.clone()), likelihood.clone()).unwrap().gpu.unwrap();
        let resident = Resident::new(&gpu, (&likelihood, &dynamics), 1, Estimator::new(&moves, 1, None)).unwrap();
        let rng = &mut Xoshiro256PlusPlus::seed_from_u64(1);
        let mut random = |width: usize, size: f32| Matrix::from_shape_fn((9, width), |_| rng.random_range(-size..size));
        let [power, floor] = [random(bands - 2, 40.0).exp(), random(bands - 1, 40.0).exp()];
        let evidence = random(classes, 1.0);
        let stream = Stream { power, floor, floor_spread: 0.3, evidence: Some(evidence.clone()), ..work.stream(0, 1) };
        let (rows, spans) = input::upload(&resident.context, &[&stream], [bands, classes]);
        let mut wave = Wave::new(&resident, rows.into(), spans, None).unwrap();
        wave.step(0).and_then(|()| wave.flush()).unwrap();
        let chunks: Vec<FrameChunk> = generation(&wave, 1, 9 * likelihood.chunks(), 0);
        let words: Vec<u32> = generation(&wave, 3, 9 * 3 * classes, 0);
        let (mut observed, mut guided) = (Frame::new(&likelihood), GuidedProposal::new(classes));
        for (frame, (chunks, words)) in chunks.chunks(likelihood.chunks()).zip(words.chunks(3 * classes)).enumerate() {
            stream.observe(frame, &mut observed);
            let mut pairs = cast_slice::<_, f32>(chunks).iter().zip(cast_slice::<_, f32>(&observed.chunks));
            assert!(pairs.all(|(found, expected)| (found - expected).abs() <= 1e-6 * expected));
            guided.set(evidence.row_slice(frame));
            assert_eq!(cast_slice::<_, f32>(&words[..classes]), &guided.evidence[..classes]);
            let births = alias::chances(&words[classes..2 * classes]);
            for ((birth, found), expected) in
                births.iter().zip(cast_slice::<_, f32>(&words[2 * classes..])).zip(&guided.correction)
            {
                assert!((found - expected).abs() < 1e-4 && ((birth * classes as f32).ln() + expected).abs() < 1e-3);
            }
        }
    }
}

#[test]
fn with_gains_and_evidence() {
    for (classes, particles) in [(10, 1), (10, 1000), (300, 70_001)] {
        check_stages(classes, Moves { temper: 0.05, subsample: None, ..Workload::MOVES }, true, particles);
    }
}

#[test]
fn with_the_papers_injection() {
    for (classes, particles) in [(5, 150), (10, 1000)] {
        check_stages(classes, Moves { birth: 0.2, death: 0.2, temper: 0.1, ..Moves::paper(classes) }, false, particles);
    }
}

#[test]
fn a_workgroup_that_owns_a_stream_gives_what_the_separate_stages_do() {
    let Some(adapter) = adapter() else { return };
    for (classes, bands, particles) in [(10, 32, 1024), (300, 128, 200)] {
        let (work, moves) = (Workload::new(classes, bands).unwrap(), Moves { temper: 0.05, ..Workload::MOVES });
        let likelihood = Likelihood::new(Density::Log, &work.mixtures, moves.max_sources).unwrap();
        let dynamics = Dynamics::new(&likelihood, &work.mixtures, &moves).unwrap();
        let mut gpu = Engine::new(&Backend::Gpu(adapter.clone()), likelihood.clone()).unwrap().gpu.unwrap();
        gpu.max_tiles = 64;
        let streams = [(0, 140), (1, 65), (2, 64), (3, 1)].map(|(number, frames)| work.stream(number, frames));
        let [owned, staged] = [true, false].map(|owns| {
            let estimator = Estimator::new(&moves, particles, Some([0.02, 0.1]));
            let resident =
                Resident::with_ownership(&gpu, (&likelihood, &dynamics), particles, estimator, owns).unwrap();
            assert_eq!(resident.owned_frames.is_some(), owns);
            let mut found = streams.each_ref().map(|stream| Posterior::new(stream.power.nrows(), classes));
            resident.run(&mut Vec::from_iter(streams.iter().zip(&mut found)), None).unwrap();
            found
        });
        // A compiler may round the two differently, and one changed draw then changes all later ones a little.
        for (owned, staged) in owned.iter().zip(&staged) {
            let misses = (&owned.presence - &staged.presence).mapv(f32::abs);
            assert!(misses.row(0).sum() < 0.05 && misses.sum() < 0.1 * staged.presence.sum(), "{}", misses.sum());
        }
    }
}
