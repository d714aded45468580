//! The numbers by which candidates are compared: a call's shape, spectrum, edges and rhythm, and the sound around it.

use std::ops::Range;

use super::layout::Scale;
use super::spectrogram::{GROUP, Spectrogram, TEXTURES};
use crate::matrix::{Matrix, Rows};

/// Describes the call whose middle is at a position. The second part, from the returned index on, is of its surroundings.
pub fn describe(picture: &Spectrogram, middle: f32, scale: &Scale, bands: &Range<usize>) -> (Vec<f32>, usize) {
    let (length, groups) = (scale.length, picture.texture.ncols() / TEXTURES);
    let own = |texture: usize| texture * groups + bands.start / GROUP..texture * groups + bands.end.div_ceil(GROUP);
    let grid = |cells: &Matrix, columns: Range<usize>, reach: f32, size: [usize; 2]| {
        pooled(cells, columns, [middle - reach, middle + reach], size)
    };
    let rooted = |values: Vec<f32>| values.into_iter().map(|value| (value + 1e-3).sqrt()).collect();
    let edges = (1..TEXTURES).flat_map(|texture| grid(&picture.texture, own(texture), 0.7 * length, [3, 6]));
    let surroundings =
        grid(&picture.texture, groups..TEXTURES * groups, (8.0 * length).min(scale.bout), [1, usize::MAX]);
    // Each part has its weight, and the variance below which it counts as flat.
    let parts = [
        (grid(&picture.levels, bands.clone(), 0.7 * length, [((1.4 * length) as usize).min(12), 24]), 1.0, 0.02),
        (grid(&picture.texture, 0..groups, 0.5 * length, [1, usize::MAX]), 0.3, 1e-3),
        (rooted(edges.collect()), 0.5, 1e-3),
        (grid(&picture.texture, own(0), 2.0 * length, [16, 1]), 1.0, 1e-3),
        (rooted(surroundings), 0.4, 1e-5),
    ];
    let embedding = picture.embeddings.at(picture.time(middle)).iter().map(|value| value * 2.0);
    let (mut all, mut last) = (Vec::from_iter(embedding), 0);
    for (values, weight, flat) in parts {
        let mean = values.iter().sum::<f32>() / values.len() as f32;
        let scale = (weight / values.iter().map(|value| (value - mean).powi(2) + flat).sum::<f32>()).sqrt();
        last = all.len();
        all.extend(values.iter().map(|value| scale * (value - mean)));
    }
    (all, last)
}

/// The means of some columns between two positions, in so many equal steps of time and at most so many of columns.
fn pooled(cells: &Matrix, columns: Range<usize>, [from, to]: [f32; 2], [steps, most]: [usize; 2]) -> Vec<f32> {
    let (width, shared) = ((to - from) / steps as f32, columns.len().div_ceil(most));
    let (mut all, mut sums) = (Vec::new(), vec![0.0; columns.len()]);
    for start in (0..steps).map(|step| from + 0.5 + step as f32 * width) {
        sums.fill(0.0);
        for frame in start as usize..((start + width).ceil() as usize).min(cells.nrows()) {
            let share = ((start + width).min(frame as f32 + 1.0) - start.max(frame as f32)) / width;
            sums.iter_mut().zip(&cells.row_slice(frame)[columns.clone()]).for_each(|(sum, cell)| *sum += share * cell);
        }
        all.extend(sums.chunks(shared).map(|sums| sums.iter().sum::<f32>() / sums.len() as f32));
    }
    all
}
