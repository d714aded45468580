//! Tests of what the crate keeps to itself. They are compiled as part of it.

mod audio;
mod cells;
#[path = "../common/mod.rs"]
mod common;
mod engine;
mod eval;
mod filter;
mod gpu;
mod labels;
mod model;
mod recordings;
#[cfg(feature = "cli")]
mod round_trip;
mod search;
mod shaders;
mod tables;
mod templates;
mod train;

pub use common::{adapter, seeded};
pub use shaders::portable;
