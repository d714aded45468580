use crate::engine::Backend;
use crate::engine::cells::{Cell, CellEngine, Cells, reference};
use crate::matrix::{Matrix, Rows};
use rand::prelude::*;

use super::common::{adapter, cpus, rng};

#[test]
fn the_oracle_gives_known_values_far_into_the_tail() {
    let cell = |value: f32, present: f32, bounded: f32, open: f32| Cell { dimension: 0, value, present, bounded, open };
    let close = |found: f64, expected: f64| assert!((found - expected).abs() < 1e-5, "{found} for {expected}");
    close(reference::score(&cell(3.0, 1.0, 0.0, 0.0), 1.0, 4.0), -2.112_086);
    close(reference::score(&cell(2.0, 0.0, 1.0, 0.0), 1.0, 1.0), 0.682_689_5f64.ln());
    close(reference::score(&cell(1.0, 0.5, 0.0, 0.25), 1.0, 1.0), (0.5 * 0.398_942_3f64 + 0.25).ln());
    // The normal tails beyond 10 and 40 deviations.
    close(reference::score(&cell(10.0, 0.0, 1.0, 0.0), 20.0, 1.0), -53.231_285);
    close(reference::score(&cell(10.0, 0.0, 1.0, 0.0), 50.0, 1.0), -804.608_442);
}

fn check(backends: Vec<Backend>) {
    let rng = &mut rng(1);
    // Values lie up to 1,000 deviations from their means, on either side.
    let means = Matrix::from_shape_fn((37, 5), |_| rng.random_range(0.0f32..3.0));
    let variances = means.mapv(|_| 10f32.powf(rng.random_range(-5.0..0.0)));
    let (mut cells, mut groups) = (Cells::default(), Vec::new());
    for size in [0, 64].into_iter().chain([1; 3000]).chain([0]) {
        let mut cell = || {
            let share = [0.0, 1.0, rng.random(), 1e-4][rng.random_range(..4usize)];
            let (bounded, open) = if rng.random_bool(0.7) { (2.0 * (1.0 - share), 0.0) } else { (0.0, 1.0 - share) };
            Cell { dimension: rng.random_range(..5), value: rng.random_range(0.2..3.0), present: share, bounded, open }
        };
        groups.push((0..size).map(|_| cell()).collect::<Vec<_>>());
        cells.add_group(groups[groups.len() - 1].clone());
    }
    for backend in backends {
        let found = CellEngine::new(&backend, means.clone(), variances.clone()).unwrap().score(&cells).unwrap();
        for (group, found) in groups.iter().zip(found.row_slices()) {
            for (gaussian, &found) in found.iter().enumerate().take(means.nrows()) {
                let exact = |cell: &Cell| {
                    reference::score(
                        cell,
                        means[[gaussian, cell.dimension as usize]],
                        variances[[gaussian, cell.dimension as usize]],
                    )
                };
                let expected: f64 = group.iter().map(exact).sum();
                assert!(
                    (f64::from(found) - expected).abs() <= 1e-3 + 1e-4 * expected.abs(),
                    "{backend}: {found} for {expected}, {group:?}"
                );
            }
        }
    }
}

#[test]
fn every_simd_level_matches_the_oracle() {
    check([cpus(), vec![Backend::Reference]].concat());
}

#[test]
fn the_gpu_matches_the_oracle() {
    let Some(adapter) = adapter() else { return };
    check(vec![Backend::Gpu(adapter)]);
}
