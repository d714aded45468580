//! Shader sources, specialised to a model's sizes so that the driver can unroll their loops.

use super::packing::{GAIN_BITS, Packing};
use crate::engine::alias::{ALIAS_BITS, PRECISION};
use crate::engine::census::Reading;
use crate::engine::cpu::resample::UNIT;
use crate::engine::dynamics::Dynamics;
use crate::engine::hypotheses::{EMPTY, GAIN_BIAS, TILE};
use crate::engine::likelihood::{CHUNK, Likelihood, MIN_SPREAD};
use crate::engine::random::{Draw, GOLDEN};
use crate::model::Density;

/// The frames of each stream that are on the device at a time.
pub const WINDOW: usize = 64;

/// The frames that one dispatch smooths.
pub const SMOOTHED: usize = 4096;

/// The shader that scores hypotheses from the host.
pub fn score(likelihood: &Likelihood) -> String {
    let sizes = constants(&[("NARROW", Packing::new(likelihood).narrow.into()), ("GAIN_BITS", GAIN_BITS as usize)]);
    with_likelihood(likelihood, &(sizes + include_str!("../../../shaders/score.wgsl")))
}

/// The stages of the resident filter.
pub fn resident(likelihood: &Likelihood, dynamics: &Dynamics, particles: usize, reading: Reading) -> String {
    let tiles = particles.div_ceil(TILE);
    let sizes = constants(&[
        ("CLASSES", likelihood.classes),
        ("PARTICLES", particles),
        ("TILES", tiles),
        ("TILE_SEARCH", tiles.next_power_of_two() / 2),
        ("FRACTION_BITS", 30 - particles.ilog2() as usize),
        ("UNIT", UNIT as usize),
        ("STRIDE", reading.stride),
        ("WINDOW", WINDOW),
        ("SMOOTHED", SMOOTHED),
        ("GOLDEN", GOLDEN as usize),
        ("ALIAS_BITS", ALIAS_BITS as usize),
        ("PRECISION", PRECISION as usize),
        ("DRAW_EVENT", Draw::Event as usize),
        ("DRAW_CHOICE", Draw::Choice as usize),
        ("DRAW_COMB", Draw::Comb as usize),
        ("DRAW_INJECTION", Draw::Injection as usize),
        ("DRAW_SLOTS", Draw::Slots as usize),
        ("BIRTH", dynamics.birth as usize),
        ("DEATH", dynamics.death as usize),
        ("GAIN_STEP", dynamics.gain_step as usize),
        ("LOWEST_GAIN", dynamics.lowest_gain as usize),
        ("HIGHEST_GAIN", dynamics.highest_gain as usize),
        ("INJECTED", dynamics.injected(particles)),
        ("SUBSETS", dynamics.subsets.len()),
        ("SUBSETS_AT", dynamics.transitions.len()),
    ]);
    let [starts, stops] = reading.smoothing.unwrap_or_default();
    let rates =
        format!("const TEMPER = {:e}f;\nconst STARTS = {starts:e}f;\nconst STOPS = {stops:e}f;\n", dynamics.temper);
    let stages = concat!(
        include_str!("../../../shaders/propose.wgsl"),
        include_str!("../../../shaders/resample.wgsl"),
        include_str!("../../../shaders/step.wgsl"),
        include_str!("../../../shaders/census.wgsl"),
        include_str!("../../../shaders/smooth.wgsl"),
    );
    with_likelihood(likelihood, &(sizes + &rates + stages))
}

fn with_likelihood(likelihood: &Likelihood, rest: &str) -> String {
    let sizes = constants(&[
        ("TILE", TILE),
        ("EMPTY", EMPTY as usize),
        ("GAIN_BIAS", GAIN_BIAS as usize),
        ("CHUNK_QUADS", CHUNK / 4),
        ("SLOTS", likelihood.slots),
        ("COMPONENTS", likelihood.components),
        ("CHUNKS", likelihood.chunks()),
        ("QUADS", likelihood.bands.div_ceil(4)),
    ]);
    let log = likelihood.density == Density::Log;
    let shared = include_str!("../../../shaders/likelihood.wgsl");
    format!("{sizes}const LOG_DOMAIN = {log};\nconst MIN_SPREAD = {MIN_SPREAD}f;\n{shared}{rest}")
}

/// WGSL declarations of whole numbers.
pub fn constants(values: &[(&str, usize)]) -> String {
    values.iter().map(|(name, value)| format!("const {name} = {value}u;\n")).collect()
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use super::*;
    use crate::engine::cpu::resample::Share;
    use crate::engine::gpu::resident::{Answer, StreamState};
    use crate::engine::likelihood::{Chunk, FrameChunk};
    use crate::model::{Mixture, Moves};

    fn validated(source: &str) -> naga::Module {
        let module =
            naga::front::wgsl::parse_str(source).unwrap_or_else(|error| panic!("{}", error.emit_to_string(source)));
        naga::valid::Validator::new(naga::valid::ValidationFlags::all(), naga::valid::Capabilities::empty())
            .validate(&module)
            .unwrap();
        module
    }

    /// The offsets of a structure's members, and then its size.
    fn layout(module: &naga::Module, name: &str) -> Vec<usize> {
        let (_, found) = module.types.iter().find(|(_, found)| found.name.as_deref() == Some(name)).unwrap();
        let naga::TypeInner::Struct { members, span } = &found.inner else { panic!("{name} is no structure") };
        members.iter().map(|member| member.offset).chain([*span]).map(|bytes| bytes as usize).collect()
    }

    macro_rules! assert_same_layout {
        ($module:expr, $name:expr, $host:ty, $($field:ident),*) => {
            assert_eq!(layout($module, $name), [$(offset_of!($host, $field),)* size_of::<$host>()]);
        };
    }

    #[test]
    fn shaders_validate_and_share_the_hosts_layouts() {
        for (density, slots) in [(Density::Linear, 1), (Density::Log, 3)] {
            let (mixtures, moves) = ([Mixture::single(&[1.0; 23], &[1.0; 23])], Moves::paper(1));
            let likelihood = Likelihood::new(density, &mixtures, slots).unwrap();
            let dynamics = Dynamics::new(&likelihood, &mixtures, &moves).unwrap();
            validated(&score(&likelihood));
            let module = &validated(&resident(&likelihood, &dynamics, 1000, Reading::new(&moves, 1000, None)));
            assert_same_layout!(module, "Chunk", Chunk, mean, variance);
            assert_same_layout!(module, "FrameChunk", FrameChunk, power, floor, floor_variance, present);
            assert_same_layout!(module, "Share", Share, top, total, first_child, end_child, phase, density);
            assert_same_layout!(module, "Stream", StreamState, key, frames, advised, first_row, frame);
            assert_same_layout!(module, "Answer", Answer, presence, chosen);
        }
    }
}
