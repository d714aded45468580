//! The wgpu backend.

mod adapter;
mod context;
mod packing;
mod pool;
pub mod powers;
mod scorer;
pub mod shader;

pub use adapter::{Adapter, adapters};
pub use context::{Context, Receipt};
pub use pool::Lease;
pub use scorer::{Gpu, GpuScorer};
