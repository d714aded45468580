//! The source of the resident filter, specialised to its sizes and rates.

use crate::engine::Likelihood;
use crate::engine::gpu::shader::{constants, reals, with_likelihood};
use crate::engine::hypotheses::TILE;
use crate::engine::likelihood::CHUNK;
use crate::filter::alias::{ALIAS_BITS, PRECISION};
use crate::filter::dynamics::Dynamics;
use crate::filter::marginals::Estimator;
use crate::filter::random::{Draw, GOLDEN};
use crate::filter::resample::UNIT;
use crate::model::{MAX_POWER, MAX_SPREAD, MIN_POWER};

const STREAM: &str = include_str!("../../../shaders/stream.wgsl");

/// The frames of each stream that are on the device at a time.
pub const WINDOW: usize = 64;

/// The frames that one dispatch smooths.
pub const SMOOTHED: usize = 4096;

/// Mesa's software device ends an invocation's loops, silently, after this many turns in all.
const SOFTWARE_TURNS: usize = 65_535;

/// The frames that a workgroup which owns a stream runs in a dispatch. They divide the window.
pub fn owned_frames(likelihood: &Likelihood, tiles: usize, is_software: bool) -> usize {
    let Likelihood { classes, slots, bands, .. } = *likelihood;
    let (of_tile, of_answer) =
        (80 + 7 * slots + bands.div_ceil(4) * (slots + 2), classes.div_ceil(TILE) * (classes + 4));
    let turns = tiles * (of_tile + 2 * (12 + 3 * slots)) + 160 + of_answer;
    if is_software { WINDOW.min(1 << (SOFTWARE_TURNS / turns).max(1).ilog2()) } else { WINDOW }
}

pub fn resident(
    likelihood: &Likelihood,
    dynamics: &Dynamics,
    [particles, owned_frames]: [usize; 2],
    estimator: Estimator,
) -> String {
    let tiles = particles.div_ceil(TILE);
    let sizes = constants! {
        UNIT, WINDOW, SMOOTHED, GOLDEN, ALIAS_BITS, PRECISION,
        CLASSES = likelihood.classes, PARTICLES = particles, STRIDE = estimator.stride, OWNED_FRAMES = owned_frames,
        TILES = tiles, TILE_SEARCH = tiles.next_power_of_two() / 2, FRACTION_BITS = 30 - particles.ilog2(),
        DRAW_EVENT = Draw::Event as u32, DRAW_CHOICE = Draw::Choice as u32, DRAW_COMB = Draw::Comb as u32,
        DRAW_INJECTION = Draw::Injection as u32, DRAW_SLOTS = Draw::Slots as u32,
        BIRTH = dynamics.birth, DEATH = dynamics.death, INJECTED = dynamics.injected(particles),
        GAIN_STEP = dynamics.gain_step, LOWEST_GAIN = dynamics.lowest_gain, HIGHEST_GAIN = dynamics.highest_gain,
        SUBSETS = dynamics.subsets.nrows(), SUBSETS_AT = dynamics.transitions.len()
    };
    let [starts, stops] = estimator.smoothing.unwrap_or_default();
    let rates = reals! { TEMPER = dynamics.temper, STARTS = starts, STOPS = stops };
    let stages = concat!(
        include_str!("../../../shaders/propose.wgsl"),
        include_str!("../../../shaders/resample.wgsl"),
        include_str!("../../../shaders/step.wgsl"),
        include_str!("../../../shaders/marginals.wgsl"),
        include_str!("../../../shaders/smooth.wgsl"),
    );
    with_likelihood(likelihood, &(sizes + &rates + STREAM + stages))
}

/// The stage that lays out a window of frames. It writes what the others only read, so it has a module of its own.
pub fn window(likelihood: &Likelihood) -> String {
    let sizes = constants! {
        WINDOW, CHUNK, ALIAS_BITS, PRECISION,
        CHUNKS = likelihood.chunks(), BANDS = likelihood.bands, CLASSES = likelihood.classes
    };
    let limits = reals! { MIN_POWER = MIN_POWER, MAX_POWER = MAX_POWER, MAX_SPREAD = MAX_SPREAD };
    sizes + &limits + STREAM + include_str!("../../../shaders/window.wgsl")
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use super::*;
    use crate::engine::gpu::shader::{RECEIPT, score};
    use crate::engine::likelihood::{Chunk, FrameChunk};
    use crate::filter::resample::Offspring;
    use crate::filter::resident::wave::{Answer, StreamState};
    use crate::model::{Density, Mixture, Moves};
    use crate::testing::portable;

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
    fn shaders_translate_and_share_the_hosts_layouts() {
        for (density, slots) in [(Density::Linear, 1), (Density::Log, 3)] {
            let (mixtures, moves) = ([Mixture::single(&[1.0; 23], &[1.0; 23])], Moves::paper(1));
            let likelihood = Likelihood::new(density, &mixtures, slots).unwrap();
            let dynamics = Dynamics::new(&likelihood, &mixtures, &moves).unwrap();
            portable(RECEIPT);
            portable(&score(&likelihood));
            let module =
                &portable(&resident(&likelihood, &dynamics, [1000, WINDOW], Estimator::new(&moves, 1000, None)));
            assert_same_layout!(module, "Chunk", Chunk, mean, variance);
            assert_same_layout!(module, "FrameChunk", FrameChunk, power, floor, floor_variance, present);
            assert_same_layout!(module, "Offspring", Offspring, top, total, first_child, end_child, phase, density);
            assert_same_layout!(
                module,
                "Stream",
                StreamState,
                key,
                frames,
                guided,
                first_row,
                input_row,
                bands,
                floor_spread,
                frame
            );
            assert_same_layout!(
                &portable(&window(&likelihood)),
                "FrameChunk",
                FrameChunk,
                power,
                floor,
                floor_variance,
                present
            );
            assert_same_layout!(module, "Answer", Answer, presence, chosen);
        }
    }
}
