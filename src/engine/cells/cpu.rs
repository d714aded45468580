//! The cell kernel, the twin of `shaders/cells.wgsl`. Lanes run across Gaussians, so a cell's kind is one branch.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::{BLOCK, Block, Cell, Cells, TAIL, TAIL_SCALE};
use crate::engine::simd::SimdLevel;
use crate::engine::simd::math::{exp, ln, load, polynomial, store};
use crate::matrix::{Matrix, Rows};

const PEAK: f32 = 0.398_942_3;

pub fn score(simd: SimdLevel, table: &[Block], dimensions: usize, cells: &Cells) -> Matrix {
    let mut out = Matrix::zeros((cells.ends.len(), table.len() / dimensions * BLOCK));
    // A cell of the source alone adds the same to every Gaussian for its weight.
    let weight =
        |cell: &Cell| if cell.bounded + cell.open == 0.0 && cell.present != 1.0 { cell.present.ln() } else { 0.0 };
    let constants: Vec<f32> = (0..out.nrows()).map(|group| cells.group(group).iter().map(weight).sum()).collect();
    dispatch!(simd.level, simd => score_all(simd, table, dimensions, cells, &constants, &mut out));
    out
}

/// One block of Gaussians stays in the cache while all the cells pass it.
#[inline(always)]
fn score_all<S: Simd>(simd: S, table: &[Block], dimensions: usize, cells: &Cells, constants: &[f32], out: &mut Matrix) {
    for (number, blocks) in table.chunks_exact(dimensions).enumerate() {
        for at in (0..BLOCK / S::f32s::LEN).map(|vector| vector * S::f32s::LEN) {
            for (group, row) in out.row_slices_mut().enumerate() {
                let mut sum = S::f32s::splat(simd, constants[group]);
                for cell in cells.group(group) {
                    sum += score_cell(simd, &blocks[cell.dimension as usize], at, cell);
                }
                store(sum, row, number * BLOCK + at);
            }
        }
    }
}

#[inline(always)]
fn score_cell<S: Simd>(simd: S, block: &Block, at: usize, cell: &Cell) -> S::f32s {
    let (mean, scale): (S::f32s, S::f32s) = (load(simd, &block.mean, at), load(simd, &block.scale, at));
    let z = (mean - cell.value) * -scale;
    let exponent = z * z * -0.5;
    if cell.bounded == 0.0 && cell.open == 0.0 {
        return exponent + load::<S, S::f32s>(simd, &block.log_peak, at);
    }
    let peak = scale * (PEAK * cell.present);
    if cell.bounded == 0.0 {
        return ln::<S>(peak.mul_add(exp::<S>(exponent), cell.open), 1.0);
    }
    // Below the mean, `exp(exponent)` is taken out of the sum as a factor, so that nothing underflows.
    let (low, reach) = (z.simd_lt(0.0), scale * cell.value);
    let power = exp::<S>(low.select(reach * reach.mul_add(-0.5, z), exponent));
    let t = z.abs().mul_add(TAIL_SCALE, 1.0).recip();
    let tail = polynomial::<S, 8>(t, TAIL, 1.0) * t;
    let under = (tail - power * load::<S, S::f32s>(simd, &block.scaled_below, at)).mul_add(cell.bounded, peak);
    let over =
        (power.mul_add(tail, load::<S, S::f32s>(simd, &block.below, at)) - 1.0).mul_add(-cell.bounded, peak * power);
    ln::<S>(low.select(under, over).max(1e-30), 1.0) + low.select(exponent, S::f32s::splat(simd, 0.0))
}
