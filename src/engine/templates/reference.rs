//! The oracle for template scores, in f64.

use ndarray::ArrayView2;

use super::{LEAST_VARIANCE, Template, VARIANTS};

pub fn score(Template { frames, weights }: &Template, levels: ArrayView2<f32>, middle: usize) -> f64 {
    let cell = |at: usize| levels.get([(middle + at % frames).wrapping_sub(frames / 2), at / frames]).copied();
    let cells: Vec<f64> = (0..weights.len()).map(|at| cell(at).unwrap_or(0.0).into()).collect();
    let mean = cells.iter().sum::<f64>() / cells.len() as f64;
    let norm = cells.iter().map(|cell| (cell - mean).powi(2) + f64::from(LEAST_VARIANCE)).sum::<f64>().sqrt();
    let product = |variant: usize| {
        cells.iter().zip(weights).map(|(cell, weights)| (cell - mean) * f64::from(weights[variant])).sum::<f64>()
    };
    (0..VARIANTS).map(product).fold(f64::MIN, f64::max) / norm
}
