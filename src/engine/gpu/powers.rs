//! The band powers of a batch of pieces, on a device. `shaders/powers.wgsl` reads them.

use std::ops::Range;

use bytemuck::{Pod, Zeroable, cast_slice};
use wgpu::BufferUsages as Usage;

use super::context::Context;
use super::pool::Lease;
use super::shader::constants;
use crate::error::{Error, Result};
use crate::features::level::SPAN;
use crate::matrix::{Matrix, Rows};

/// The invocations in a workgroup of the shaders that go over pieces.
pub const LANES: usize = 64;

/// Every device allows this many workgroups in a dimension, and a piece takes one.
const MAX_PIECES: usize = 65_535;

/// Where a piece is.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Extent {
    /// The row of its first frame, in every buffer that has one for each frame.
    pub first: u32,
    pub frames: u32,
    pub bands: u32,
    /// Where its powers start. Its levels follow them.
    pub cell: u32,
}

#[derive(Debug)]
pub struct Powers {
    pub cells: Lease,
    pub extents: Vec<Extent>,
    /// Those of all pieces, with the room between them.
    pub rows: usize,
}

impl Powers {
    /// Sends up each piece's powers, with the guide's and the filter's level in each frame. Each starts a `stride`.
    pub fn new(context: &Context, pieces: &[(&Matrix, [&[f32]; 2])], stride: usize) -> Self {
        let len: usize = pieces.iter().map(|(power, _)| power.len() + 2 * power.nrows()).sum();
        let cells = context.buffer(4 * len.max(1), Usage::STORAGE | Usage::COPY_DST);
        let (mut extents, mut rows, mut cell) = (Vec::new(), 0, 0);
        for &(power, [for_guide, for_filter]) in pieces {
            let [first, frames, bands] = [rows, power.nrows(), power.ncols()].map(|size| size as u32);
            extents.push(Extent { first, frames, bands, cell: cell as u32 });
            for values in [power.cells(), for_guide, for_filter] {
                context.write(&cells, 4 * cell, cast_slice(values));
                cell += values.len();
            }
            rows += room(power.nrows(), stride);
        }
        Self { cells, extents, rows }
    }
}

/// The rows that a piece takes: whole strides, so that no pool mixes two pieces.
pub fn room(frames: usize, stride: usize) -> usize {
    frames.max(1).next_multiple_of(stride)
}

/// Splits pieces of some numbers of rows into runs of up to `usual` rows. A piece may be longer, up to `most`.
pub fn runs_that_fit(pieces: impl Iterator<Item = usize>, usual: usize, most: usize) -> Result<Vec<Range<usize>>> {
    let (mut runs, mut held) = (Vec::<Range<usize>>::new(), 0);
    for (index, rows) in pieces.enumerate() {
        if rows > most {
            return Err(Error::Gpu(format!("{rows} frames do not fit in a GPU buffer: use shorter streams")));
        }
        match runs.last_mut() {
            Some(run) if held + rows <= usual.min(most) && run.len() < MAX_PIECES => {
                (run.end, held) = (index + 1, held + rows)
            }
            _ => {
                runs.push(index..index + 1);
                held = rows;
            }
        }
    }
    Ok(runs)
}

/// The workgroups for so many values of each frame of some pieces.
pub fn grid(context: &Context, pieces: &[Extent], values: usize) -> [usize; 2] {
    let longest = pieces.iter().map(|piece| piece.frames as usize).max().unwrap_or(0);
    [(longest * values).div_ceil(LANES).clamp(1, context.max_groups()), pieces.len()]
}

/// A shader in which `rest` can read the powers of so many `bands`, and their floor over some frames before and after.
pub fn with_powers(bands: usize, [behind, ahead]: [usize; 2], rest: &str) -> String {
    let sizes = constants! { LANES, SPAN, BANDS = bands, BEHIND = behind, AHEAD = ahead };
    sizes + include_str!("../../../shaders/powers.wgsl") + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_keep_to_their_rows_unless_one_piece_cannot() {
        assert_eq!(runs_that_fit([4, 6, 1, 15, 2].into_iter(), 10, 20).unwrap(), [0..2, 2..3, 3..4, 4..5]);
        assert!(runs_that_fit([4, 21].into_iter(), 10, 20).is_err());
    }
}
