//! Where a step's time goes.

use std::time::Instant;

use serde::Serialize;

/// Seconds in each phase, when the phases are run one after another instead of overlapping.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Phases {
    /// Moving hypotheses on the host. The resident backend does this within its kernel.
    pub propose: f64,
    pub upload: f64,
    /// Scoring. On a GPU this is by timestamp queries, where it has them.
    pub kernel: f64,
    pub readback: f64,
    /// Resampling, and reading the answer.
    pub resample: f64,
}

impl Phases {
    /// Runs `work`, and adds its seconds to a phase.
    pub fn time<T>(phase: &mut f64, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        *phase += start.elapsed().as_secs_f64();
        result
    }

    pub fn all(&self) -> [f64; 5] {
        [self.propose, self.upload, self.kernel, self.readback, self.resample]
    }
}

/// What the host has asked of a GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Traffic {
    pub dispatches: usize,
    pub submissions: usize,
    /// Buffers that the pool did not have.
    pub allocations: usize,
    pub bytes_up: usize,
    pub bytes_down: usize,
    /// The time in compute passes, while they are being timed.
    #[serde(skip)]
    pub device_seconds: f64,
}
