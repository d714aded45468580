//! What the network sees.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use crate::engine::SimdLevel;
use crate::engine::simd::math::{ln, map_in_place};
use crate::features::level::{self, running_floor};
use crate::matrix::{Matrix, Rows, moving_average};
use crate::model::GuideInput;

/// For each frame, the channels of each of `bands` bands. `power` is as recorded, and may lack the top bands.
pub fn input(settings: &GuideInput, power: &Matrix, bands: usize) -> Matrix {
    input_after(settings, power, bands, &[])
}

/// The same for an excerpt, before which each band had fallen as low as `earlier`.
pub fn input_after(settings: &GuideInput, power: &Matrix, bands: usize, earlier: &[f32]) -> Matrix {
    input_at(settings, (power, &settings.level.of(&level::totals(power))), bands, earlier)
}

/// The same, given each frame's level: the twin of `shaders/guide.wgsl`.
pub fn input_at(settings: &GuideInput, (power, levels): (&Matrix, &[f32]), bands: usize, earlier: &[f32]) -> Matrix {
    let &GuideInput { log_offset, centre, scale, contrast, context, floor, missing, .. } = settings;
    let compressed = |mut power: Matrix| {
        power.row_slices_mut().zip(levels).for_each(|(row, level)| row.iter_mut().for_each(|cell| *cell /= level));
        let terms = [bands as f32, log_offset, centre, scale];
        dispatch!(SimdLevel::best().level, simd => compress(simd, power.cells_mut(), terms));
        power
    };
    let lowest = |[behind, ahead]: [usize; 2]| {
        let mut floor = running_floor(power, behind, ahead);
        for row in floor.row_slices_mut().take(behind) {
            row.iter_mut().zip(earlier).for_each(|(floor, earlier)| *floor = floor.min(*earlier));
        }
        compressed(floor)
    };
    let (relative, floors) = (compressed(power.clone()), floor.map(lowest));
    // The contrast is between the powers as recorded, so a change of level does not show in it.
    let mut absolute = relative.clone();
    for (row, level) in absolute.row_slices_mut().zip(levels) {
        let shift = level.ln() / scale;
        row.iter_mut().for_each(|cell| *cell += shift);
    }
    absolute -= &moving_average(&absolute, context);

    let channels = settings.channels();
    let mut input = Matrix::zeros((power.nrows(), bands * channels));
    for (frame, row) in input.row_slices_mut().enumerate() {
        let (seen, unseen) = row.split_at_mut(power.ncols() * channels);
        unseen.iter_mut().step_by(channels).for_each(|cell| *cell = missing);
        let values = relative.row_slice(frame).iter().zip(absolute.row_slice(frame));
        if let Some(floors) = &floors {
            for ((cell, (value, change)), floor) in
                seen.as_chunks_mut().0.iter_mut().zip(values).zip(floors.row_slice(frame))
            {
                *cell = [*value, contrast * change, value - floor];
            }
        } else {
            seen.as_chunks_mut()
                .0
                .iter_mut()
                .zip(values)
                .for_each(|(cell, (value, change))| *cell = [*value, contrast * change]);
        }
    }
    input
}

#[inline(always)]
fn compress<S: Simd>(simd: S, cells: &mut [f32], [gain, offset, centre, scale]: [f32; 4]) {
    map_in_place(
        simd,
        cells,
        #[inline(always)]
        |power| ln::<S>(power.mul_add(gain, offset), 1.0 / scale) - centre / scale,
    );
}
