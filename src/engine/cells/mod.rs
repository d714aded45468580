//! Missing-data scores: how well each of many Gaussians explains cells that may be masked.

mod cpu;
#[cfg(feature = "gpu")]
mod gpu;
pub mod reference;

use bytemuck::{Pod, Zeroable};

use super::Backend;
use crate::error::{Result, all_within, same_size, within};
use crate::matrix::{Matrix, Rows, from_cells};

/// Gaussians are stored in blocks of this many: the widest vector.
const BLOCK: usize = 16;

/// The normal tail beyond `x`, times `exp(x^2 / 2)`, is `t` times this polynomial in `t = 1 / (1 + TAIL_SCALE * x)`,
/// within a relative 3e-6 for every `x >= 0`. The highest power comes first.
const TAIL: [f32; 8] = [
    0.021_705_428,
    -0.103_697_72,
    0.123_040_035,
    0.014_166_157,
    0.097_597_74,
    0.107_775_174,
    0.119_729_52,
    0.119_682_38,
];
const TAIL_SCALE: f32 = 0.3;

/// One observed value. Under a Gaussian it scores the logarithm of
///
/// `present * density(value) + bounded * integral of the density from 0 to value + open`.
///
/// At most one of `bounded` and `open` may be above 0. A bounded cell needs a value above 0 and means of at least 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Cell {
    pub dimension: u32,
    pub value: f32,
    /// The weight of its belonging to the source.
    pub present: f32,
    /// The weight of its hiding a lower value.
    pub bounded: f32,
    /// The weight of its saying nothing about the source.
    pub open: f32,
}

/// A batch of cells in groups, such as the part of a fragment that lies in one frame.
#[derive(Clone, Debug, Default)]
pub struct Cells {
    cells: Vec<Cell>,
    ends: Vec<u32>,
}

impl Cells {
    /// Adds a group, and returns its number.
    pub fn add_group(&mut self, cells: impl IntoIterator<Item = Cell>) -> usize {
        self.cells.extend(cells);
        self.ends.push(self.cells.len() as u32);
        self.ends.len() - 1
    }

    fn group(&self, number: usize) -> &[Cell] {
        &self.cells[number.checked_sub(1).map_or(0, |before| self.ends[before] as usize)..self.ends[number] as usize]
    }
}

/// One dimension of a block of Gaussians.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
struct Block {
    mean: [f32; BLOCK],
    /// One over the standard deviation.
    scale: [f32; BLOCK],
    /// The logarithm of the density at the mean.
    log_peak: [f32; BLOCK],
    /// The mass below 0, and the same times `exp((mean * scale)^2 / 2)`.
    below: [f32; BLOCK],
    scaled_below: [f32; BLOCK],
}

/// Diagonal Gaussians on a backend.
#[derive(Debug)]
pub struct CellEngine {
    backend: Backend,
    means: Matrix,
    variances: Matrix,
    /// Indexed by block and then dimension.
    table: Vec<Block>,
    #[cfg(feature = "gpu")]
    gpu: Option<gpu::Gpu>,
}

impl CellEngine {
    /// Takes a row of means and of variances for each Gaussian.
    pub fn new(backend: &Backend, means: Matrix, variances: Matrix) -> Result<Self> {
        same_size("variances", variances.cells().len(), means.cells().len())?;
        same_size("dimensions of variances", variances.ncols(), means.ncols())?;
        within("the number of Gaussians", means.nrows(), 1, 1 << 20)?;
        all_within("a mean", means.iter().copied(), -1e3, 1e3)?;
        all_within("a variance", variances.iter().copied(), 1e-8, 1e6)?;
        let mut table = vec![Block::zeroed(); means.nrows().div_ceil(BLOCK) * means.ncols()];
        for (index, block) in table.iter_mut().enumerate() {
            for lane in 0..BLOCK {
                let (gaussian, dimension) =
                    ((index / means.ncols() * BLOCK + lane).min(means.nrows() - 1), index % means.ncols());
                let (mean, scale) = (means[[gaussian, dimension]], variances[[gaussian, dimension]].sqrt().recip());
                let t = 1.0 / (1.0 + TAIL_SCALE * (mean * scale).abs());
                (block.mean[lane], block.scale[lane]) = (mean, scale);
                block.log_peak[lane] = (scale / std::f32::consts::TAU.sqrt()).ln();
                // The kernel subtracts this from its own tail, so it must come from the same approximation.
                block.scaled_below[lane] = t * TAIL.iter().fold(0.0, |sum, coefficient| sum * t + coefficient);
                block.below[lane] = block.scaled_below[lane] * (-0.5 * (mean * scale).powi(2)).max(-60.0).exp();
            }
        }
        Ok(Self {
            #[cfg(feature = "gpu")]
            gpu: backend.adapter().map(|adapter| gpu::Gpu::new(adapter, &table, means.ncols())).transpose()?,
            backend: backend.clone(),
            means,
            variances,
            table,
        })
    }

    /// For each group, the sum of its cells' scores under each Gaussian. Rows may have spare columns at the end.
    pub fn score(&self, cells: &Cells) -> Result<Matrix> {
        cells
            .cells
            .iter()
            .try_for_each(|cell| within("a cell's dimension", cell.dimension as usize, 0, self.means.ncols() - 1))?;
        #[cfg(feature = "gpu")]
        if let Some(gpu) = &self.gpu {
            return Ok(from_cells(self.means.nrows().next_multiple_of(BLOCK), gpu.score(cells)?));
        }
        if let Backend::Cpu(simd) = self.backend {
            return Ok(cpu::score(simd, &self.table, self.means.ncols(), cells));
        }
        Ok(Matrix::from_shape_fn((cells.ends.len(), self.means.nrows()), |(group, gaussian)| {
            let at = |cell: &Cell| [gaussian, cell.dimension as usize];
            let score = |cell: &Cell| reference::score(cell, self.means[at(cell)], self.variances[at(cell)]);
            cells.group(group).iter().map(score).sum::<f64>() as f32
        }))
    }
}
