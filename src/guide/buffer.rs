//! Working space for the kernels.

use bytemuck::{Pod, Zeroable};

/// The lanes of the widest vector. Rows that the kernels read by vectors are padded to a multiple of this.
pub const LANES: usize = 16;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([f32; LANES]);

/// Floats that start at a cache line, so that no vector straddles two.
#[derive(Clone, Debug, Default)]
pub struct Buffer(Vec<Line>);

impl Buffer {
    /// Makes it zeros: at least `len`, and a vector more.
    pub fn zero(&mut self, len: usize) -> &mut [f32] {
        self.0.clear();
        self.reserve(len)
    }

    /// The same room, with whatever it held.
    pub fn reserve(&mut self, len: usize) -> &mut [f32] {
        self.0.resize(self.0.len().max(len.div_ceil(LANES) + 1), Line::zeroed());
        self.cells_mut()
    }

    pub fn cells(&self) -> &[f32] {
        bytemuck::cast_slice(&self.0)
    }

    pub fn cells_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}
