//! Shader sources, specialised to a model's sizes so that the driver can unroll their loops.

use super::packing::{GAIN_BITS, Packing};
use crate::engine::hypotheses::{EMPTY, GAIN_BIAS, TILE};
use crate::engine::likelihood::{CHUNK, Likelihood, MIN_SPREAD};
use crate::model::Density;

pub const RECEIPT: &str = include_str!("../../../shaders/receipt.wgsl");

/// The shader that scores hypotheses from the host.
pub fn score(likelihood: &Likelihood) -> String {
    let sizes = constants! { GAIN_BITS, NARROW = u8::from(Packing::new(likelihood).narrow) };
    with_likelihood(likelihood, &(sizes + include_str!("../../../shaders/score.wgsl")))
}

/// A shader in which `rest` can call `log_likelihood`, with the Gaussians at binding 0 and frames at binding 1.
pub fn with_likelihood(likelihood: &Likelihood, rest: &str) -> String {
    let sizes = constants! {
        TILE, EMPTY, GAIN_BIAS, CHUNK_QUADS = CHUNK / 4, SLOTS = likelihood.slots, COMPONENTS = likelihood.components,
        CHUNKS = likelihood.chunks(), QUADS = likelihood.bands.div_ceil(4)
    };
    let log = likelihood.density == Density::Log;
    let shared = include_str!("../../../shaders/likelihood.wgsl");
    format!("{sizes}const LOG_DOMAIN = {log};\nconst MIN_SPREAD = {MIN_SPREAD}f;\n{shared}{rest}")
}

/// WGSL declarations of whole numbers. A name without a value takes that of the Rust constant.
macro_rules! constants {
    ($($name:ident $(= $value:expr)?),*) => {
        [$(format!("const {} = {}u;\n", stringify!($name), $crate::engine::gpu::shader::constants!(@ $name $($value)?))),*].concat()
    };
    (@ $name:ident) => { $name };
    (@ $name:ident $value:expr) => { $value };
}
pub(crate) use constants;

/// The same for `f32` values.
macro_rules! reals {
    ($($name:ident = $value:expr),*) => {
        [$(format!("const {} = {:e}f;\n", stringify!($name), $value)),*].concat()
    };
}
pub(crate) use reals;
