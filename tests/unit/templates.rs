use crate::engine::Backend;
use crate::engine::templates::{Template, TemplateEngine};
use crate::matrix::{Matrix, Rows};
use rand::prelude::*;

use super::common::{adapter, cpus, rng};

#[test]
fn the_oracle_gives_pearsons_correlation_whatever_the_gain_and_offset() {
    let cells = Matrix::from_shape_vec((3, 1), vec![0.0, 1.0, 5.0]).unwrap();
    let template = Template::new([(cells.clone(), 1.0), (-&cells, 0.5), (cells.clone(), 0.1)]);
    let engine = TemplateEngine::new(&Backend::Reference, 1, vec![template]).unwrap();
    let score = |levels: Matrix| engine.score(levels.view()).unwrap()[[0, 1]];
    assert!((score(&cells * 100.0 - 7.0) - 1.0).abs() < 1e-5);
    assert!((score(&cells * -100.0) - 0.5).abs() < 1e-5);
    // The deviations are (-2, -1, 3) and (-1, 0, 1), and each cell adds 0.05 to the second's sum of squares.
    let expected = 5.0 / (14f32 * 2.15).sqrt();
    assert!((score(Matrix::from_shape_vec((3, 1), vec![1.0, 2.0, 3.0]).unwrap()) - expected).abs() < 1e-6);
}

fn check(backends: Vec<Backend>) {
    let rng = &mut rng(2);
    // The longest spans two dispatches, and the shortest is shorter than a template.
    for (frames, bands) in [(1, 3), (65, 1), (300, 19), (8300, 2)] {
        let mut random = |rows: usize| Matrix::from_shape_fn((rows, bands), |_| rng.random_range(-0.7f32..6.0));
        let templates =
            [3, 41, 8, 17].map(|length| Template::new([1.0, 0.9, 0.8].map(|prior| (random(length), prior))));
        let levels = random(frames);
        let score = |backend: &Backend| {
            TemplateEngine::new(backend, bands, templates.to_vec()).unwrap().score(levels.view()).unwrap()
        };
        let expected = score(&Backend::Reference);
        for backend in &backends {
            let found = score(backend);
            assert!(found.nrows() == 4 && found.ncols() >= frames);
            for (found, expected) in found.row_slices().zip(expected.row_slices()) {
                let worst = found.iter().zip(expected).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap();
                assert!(worst < 1e-4, "{backend}: off by {worst} in {frames} frames");
            }
        }
    }
}

#[test]
fn every_simd_level_matches_the_oracle() {
    check(cpus());
}

#[test]
fn the_gpu_matches_the_oracle() {
    let Some(adapter) = adapter() else { return };
    check(vec![Backend::Gpu(adapter)]);
}
