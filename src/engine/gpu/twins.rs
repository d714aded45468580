//! Checks each stage of the resident filter against its CPU twin, given the same input.

use fearless_simd::dispatch;

use super::resident::{Resident, Wave};
use crate::bench::Work;
use crate::engine::census::{self, Posterior, Reading};
use crate::engine::cpu::resample::{self, Share};
use crate::engine::cpu::{self, GRAIN, GRAIN_TILES};
use crate::engine::hypotheses::{Plane, TILE};
use crate::engine::{Cloud, Dynamics, Likelihood, SimdLevel, Stream, smooth};
use crate::grid::Grid;
use crate::model::{Density, Moves};
use crate::testing::adapter;

/// The generation of one stream's buffer that a frame wrote.
fn generation<T: bytemuck::Pod>(resident: &Resident, buffer: &wgpu::Buffer, frame: usize) -> Vec<T> {
    let both: Vec<T> = resident.device.download(buffer).unwrap();
    both.chunks(both.len() / 2).nth(frame % 2).unwrap().to_vec()
}

fn check_stages(classes: usize, moves: Moves, advised: bool, particles: usize) {
    const FRAMES: usize = 4;
    let Some(adapter) = adapter() else { return };
    let work = Work::new(classes, 23).unwrap();
    let likelihood = Likelihood::new(Density::Log, &work.mixtures, moves.max_sources).unwrap();
    let (dynamics, simd) = (Dynamics::new(&likelihood, &work.mixtures, &moves).unwrap(), SimdLevel::best());
    let reading = Reading::new(&moves, particles, Some([0.02, 0.1]));
    let mut gpu = super::Gpu::new(&adapter, &likelihood).unwrap();
    gpu.max_tiles = 100;
    let resident = Resident::new(&gpu, &likelihood, &dynamics, particles, reading).unwrap();
    let stream = work.stream(0, FRAMES);
    let stream = Stream { evidence: stream.evidence.clone().filter(|_| advised), ..stream };
    let mut wave = Wave::new(&resident, vec![&stream], None).unwrap();
    let mut cloud = Cloud::new(&likelihood, particles, simd, stream.key);
    cloud.query.frame.set_floor(&stream.floor, stream.floor_spread);
    let (mut expected, mut votes) =
        (Posterior::new(FRAMES, classes), Grid::filled(moves.max_sources + 1, classes + 1, 0));
    for frame in 0..FRAMES {
        wave.step(frame).and_then(|()| wave.flush()).unwrap();
        let planes: Vec<Plane> = generation(&resident, &wave.buffers.planes, frame);
        let sums: Vec<Plane> = generation(&resident, &wave.buffers.sums, frame);
        let shares: Vec<Share> = generation(&resident, &wave.buffers.shares, frame);

        // Descending and proposing. A device may round a product and a sum separately, and so pick a neighbour.
        cloud.query.frame.observe(&stream.power[frame]);
        cloud.propose(&dynamics, stream.evidence.as_ref().map(|evidence| &evidence[frame]), false);
        let mut proposed = cloud.query.hypotheses.clone();
        proposed.planes.clone_from(&planes);
        let differing =
            (0..particles).filter(|&index| !proposed.get(index).eq(cloud.query.hypotheses.get(index))).count();
        assert!(
            differing <= frame.min(1) * particles / 500,
            "{differing} of {particles} proposals differ in frame {frame}"
        );

        // Scoring, the prefix sums, and sharing out the children.
        cloud.query.hypotheses = proposed;
        cpu::score_query(simd, &likelihood, &mut cloud.query, false);
        cloud.resample(&dynamics, false);
        for (tile, (ours, theirs)) in cloud.shares.iter().zip(&shares).enumerate().filter(|_| differing == 0) {
            assert!((ours.top - theirs.top).abs() < 1e-3, "{ours:?} and {theirs:?}");
            assert!(
                (0..TILE).all(|lane| cloud.weights[tile].0[lane].abs_diff(sums[tile].0[lane]) <= ours.total / 1000)
            );
            assert!(
                ours.end_child.abs_diff(theirs.end_child) <= 1 + particles as u32 / 10_000,
                "{ours:?} and {theirs:?}"
            );
        }

        // The CPU goes on from the device's weights, so that rounding cannot make the two drift apart.
        for (grain, children) in cloud.query.hypotheses.planes.chunks_mut(GRAIN_TILES * moves.max_sources).enumerate() {
            dispatch!(simd.level, simd => resample::descend(simd, &shares, &sums, &planes, (grain * GRAIN) as u32, children));
        }
        census::poll(cloud.query.hypotheses(), reading.stride, &mut votes);
        expected.record(frame, &votes);
    }
    let mut found = Posterior::new(FRAMES, classes);
    wave.finish(&mut [(&stream, &mut found)]).unwrap();
    smooth(&mut expected.presence, 0.02, 0.1);
    assert_eq!(found.answer, expected.answer);
    assert!(
        found
            .presence
            .cells()
            .iter()
            .zip(expected.presence.cells())
            .all(|(found, expected)| (found - expected).abs() < 2e-3)
    );
}

#[test]
fn with_gains_and_evidence() {
    for (classes, particles) in [(10, 1), (10, 1000), (300, 70_001)] {
        check_stages(classes, Moves { temper: 0.05, polled: None, ..Work::MOVES }, true, particles);
    }
}

#[test]
fn with_the_papers_injection() {
    for (classes, particles) in [(5, 150), (10, 1000)] {
        check_stages(classes, Moves { birth: 0.2, death: 0.2, temper: 0.1, ..Moves::paper(classes) }, false, particles);
    }
}
