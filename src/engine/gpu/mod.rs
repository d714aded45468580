//! The wgpu backend.

mod adapter;
mod device;
mod scorer;
mod shader;

pub use adapter::{Adapter, adapters};
pub(super) use scorer::{Gpu, GpuScorer};
