//! A filter's input.

use super::random::Key;
use crate::engine::Frame;
use crate::matrix::{Matrix, Rows};

/// An independent stretch of observed frames.
#[derive(Clone, Debug)]
pub struct Stream {
    /// Decides all of the stream's random numbers.
    pub key: Key,
    /// Band powers. Where there are fewer columns than the model has bands, the top bands are missing data.
    pub power: Matrix,
    /// The mean power of the noise floor in each cell.
    pub floor: Matrix,
    /// The floor's variance, relative to its mean's square.
    pub floor_spread: f32,
    /// For each frame and class, what a hypothesis's log-weight gains by holding that class.
    pub evidence: Option<Matrix>,
}

impl Stream {
    pub fn observe(&self, frame: usize, observed: &mut Frame) {
        observed.observe(self.power.row_slice(frame));
        observed.set_floor(self.floor.row_slice(frame), self.floor_spread);
    }

    pub fn new(key: Key, power: Matrix) -> Self {
        Self { key, floor: Matrix::zeros(power.dim()), power, floor_spread: 0.0, evidence: None }
    }
}
