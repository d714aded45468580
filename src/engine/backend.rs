//! Where the work runs.

use std::fmt;

#[cfg(feature = "gpu")]
use super::gpu::Adapter;
use super::phases::Traffic;
use super::simd::SimdLevel;
use crate::error::Result;

/// Where hypotheses are scored.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Backend {
    /// Plain f64 code: slow, and the oracle for the others.
    Reference,
    /// Vector instructions, on all threads of the current rayon pool.
    Cpu(SimdLevel),
    /// A compute shader. The host proposes and resamples.
    #[cfg(feature = "gpu")]
    Gpu(Adapter),
    /// Compute shaders for the whole filter, whose particles never leave the device.
    #[cfg(feature = "gpu")]
    GpuResident(Adapter),
}

impl Backend {
    /// Its GPU's traffic since the last call. Until the next, passes can be `timed`, and are then waited for one by one.
    #[cfg_attr(not(feature = "gpu"), expect(unused_variables))]
    pub(crate) fn take_traffic(&self, timed: bool) -> Result<Traffic> {
        #[cfg(feature = "gpu")]
        if let Some(adapter) = self.adapter() {
            return Ok(adapter.context()?.take_traffic(timed));
        }
        Ok(Traffic::default())
    }

    /// The CPU, with its widest instructions.
    pub fn cpu() -> Self {
        Self::Cpu(SimdLevel::best())
    }

    /// Its name on the command line.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Reference => "reference",
            Self::Cpu(_) => "cpu",
            #[cfg(feature = "gpu")]
            Self::Gpu(_) => "gpu",
            #[cfg(feature = "gpu")]
            Self::GpuResident(_) => "gpu-resident",
        }
    }

    /// The adapter that it runs on, if any.
    #[cfg(feature = "gpu")]
    pub fn adapter(&self) -> Option<&Adapter> {
        if let Self::Gpu(adapter) | Self::GpuResident(adapter) = self { Some(adapter) } else { None }
    }

    /// The instruction set for the work that stays on the host.
    pub(crate) fn simd(&self) -> SimdLevel {
        if let Self::Cpu(simd) = self { *simd } else { SimdLevel::best() }
    }
}

impl Default for Backend {
    fn default() -> Self {
        Self::cpu()
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reference => write!(out, "reference (f64)"),
            Self::Cpu(simd) => write!(out, "cpu ({})", simd.name()),
            #[cfg(feature = "gpu")]
            Self::Gpu(adapter) | Self::GpuResident(adapter) => write!(out, "{} ({adapter})", self.name()),
        }
    }
}
