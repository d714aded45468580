//! A filter's input.

use super::random::Key;
use crate::grid::Grid;

/// An independent stretch of observed frames.
#[derive(Clone, Debug)]
pub struct Stream {
    /// Decides all of the stream's random numbers.
    pub key: Key,
    /// Band powers. Where there are fewer columns than the model has bands, the top bands are missing data.
    pub power: Grid,
    /// The mean power of the noise floor in each band; empty for no floor.
    pub floor: Vec<f32>,
    /// The floor's variance, relative to its mean's square.
    pub floor_spread: f32,
    /// For each frame and class, what a hypothesis's log-weight gains by holding that class.
    pub evidence: Option<Grid>,
}

impl Stream {
    /// A stream with no floor and no outside evidence.
    pub fn new(key: Key, power: Grid) -> Self {
        Self { key, power, floor: Vec::new(), floor_spread: 0.0, evidence: None }
    }
}
