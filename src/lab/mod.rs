//! Benchmarks, the paper's simulation, synthetic scenes and plots.

pub mod bench;
pub mod job;
pub mod mix;
pub mod plot;
pub mod simulate;
