//! Shader sources, specialised to a model's sizes so that the driver can unroll their loops.

use crate::engine::hypotheses::{EMPTY, GAIN_BIAS, TILE};
use crate::engine::likelihood::{CHUNK, Likelihood, MIN_SPREAD};
use crate::model::Density;

/// The shader that scores hypotheses from the host.
pub fn score(likelihood: &Likelihood) -> String {
    with_likelihood(likelihood, include_str!("../../../shaders/score.wgsl"))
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

fn constants(values: &[(&str, usize)]) -> String {
    values.iter().map(|(name, value)| format!("const {name} = {value}u;\n")).collect()
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use super::*;
    use crate::engine::likelihood::{Chunk, FrameChunk};
    use crate::model::Mixture;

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

    #[test]
    fn shaders_validate_and_share_the_hosts_layouts() {
        for density in [Density::Linear, Density::Log] {
            let likelihood = Likelihood::new(density, &[Mixture::single(&[1.0; 23], &[1.0; 23])], 3).unwrap();
            let module = validated(&score(&likelihood));
            assert_eq!(
                layout(&module, "Chunk"),
                [offset_of!(Chunk, mean), offset_of!(Chunk, variance), size_of::<Chunk>()]
            );
            let frame = [
                offset_of!(FrameChunk, power),
                offset_of!(FrameChunk, floor),
                offset_of!(FrameChunk, floor_variance),
                offset_of!(FrameChunk, present),
                size_of::<FrameChunk>(),
            ];
            assert_eq!(layout(&module, "FrameChunk"), frame);
        }
    }
}
