//! A filter's input.

use super::random::Key;
use crate::matrix::Matrix;

/// An independent stretch of observed frames.
#[derive(Clone, Debug)]
pub struct Stream {
    /// Decides all of the stream's random numbers.
    pub key: Key,
    /// Band powers. Where there are fewer columns than the model has bands, the top bands are missing data.
    pub power: Matrix,
    /// The mean power of the noise floor in each band; empty for no floor.
    pub floor: Vec<f32>,
    /// The floor's variance, relative to its mean's square.
    pub floor_spread: f32,
    /// For each frame and class, what a hypothesis's log-weight gains by holding that class.
    pub evidence: Option<Matrix>,
}

impl Stream {
    pub fn new(key: Key, power: Matrix) -> Self {
        Self { key, power, floor: Vec::new(), floor_spread: 0.0, evidence: None }
    }
}
