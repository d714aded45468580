//! The wgpu backend.

mod adapter;
mod device;
mod packing;
mod resident;
mod scorer;
mod shader;
#[cfg(test)]
mod twins;

pub use adapter::{Adapter, adapters};
pub(super) use device::Device;
pub(crate) use resident::Resident;
pub(super) use scorer::{Gpu, GpuScorer};
pub(super) use shader::constants;
