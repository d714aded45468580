//! The guide on a GPU, from band powers to each source's log-odds.

use bytemuck::cast_slice;
use wgpu::BufferUsages as Usage;

use super::device_network::DeviceNetwork;
use super::{Guide, WARY_FRAMES};
use crate::engine::gpu::powers::{Extent, Powers, grid, room, runs_that_fit, with_powers};
use crate::engine::gpu::shader::{constants, reals};
use crate::engine::gpu::{Context, Lease, Receipt};
use crate::error::Result;
use crate::matrix::Matrix;
use crate::model::GuideInput;

/// The frames in a submission, which then takes about 20 GFLOP and 130 MB.
const FRAMES: usize = 1 << 16;

#[derive(Debug)]
pub struct DeviceGuide {
    context: Context,
    network: DeviceNetwork,
    /// The stages before the network and after it.
    input: wgpu::ComputePipeline,
    log_odds: wgpu::ComputePipeline,
    /// The column of each source among the outputs.
    columns: Lease,
    bands: usize,
    outputs: usize,
    sources: usize,
}

fn shader(guide: &Guide, stride: usize, outputs: usize) -> String {
    let GuideInput { log_offset, centre, scale, contrast, context, floor, missing, .. } = guide.input;
    let sizes = constants! {
        WARY_FRAMES, CONTEXT = context, CHANNELS = guide.input.channels(), STRIDE = stride, OUTPUTS = outputs,
        SOURCES = guide.sources.len()
    };
    let terms = reals! {
        LOG_OFFSET = log_offset, CENTRE = centre, SCALE = scale, CONTRAST = contrast, MISSING = missing,
        WARINESS = guide.wariness.max(0.0)
    };
    with_powers(guide.bands, floor.unwrap_or_default(), &(sizes + &terms + include_str!("../../shaders/guide.wgsl")))
}

impl DeviceGuide {
    pub fn new(context: Context, guide: &Guide, weights: &[Matrix]) -> Result<Self> {
        let layers = &guide.network.layers;
        let (network, outputs) =
            (DeviceNetwork::new(context.clone(), layers, weights)?, layers[layers.len() - 1].outputs);
        let source = shader(guide, network.stride, outputs);
        let [input, log_odds] = ["guide_input", "log_odds"].map(|name| context.pipeline(&source, name));
        let columns = context.table(cast_slice(&Vec::from_iter(guide.sources.iter().map(|&column| column as u32))))?;
        Ok(Self {
            context,
            network,
            input,
            log_odds,
            columns,
            bands: guide.bands,
            outputs,
            sources: guide.sources.len(),
        })
    }

    /// Each piece of the powers must start at a multiple of this many rows.
    pub fn stride(&self) -> usize {
        self.network.stride
    }

    /// Adds each piece's outputs to `outputs`. The sources' log-odds in each row stay in the buffer that it returns.
    pub fn run(&self, powers: &Powers, outputs: &mut Vec<Matrix>) -> Result<Lease> {
        let (context, stride) = (&self.context, self.stride());
        let log_odds = context.buffer(4 * powers.rows * self.sources, Usage::STORAGE);
        let rows = |piece: &Extent| room(piece.frames as usize, stride);
        for run in runs_that_fit(powers.extents.iter().map(rows), FRAMES, context.max_bytes() / self.network.widest)? {
            let extents = &powers.extents[run];
            let (table, frames) = (context.table(cast_slice(extents))?, extents.iter().map(rows).sum::<usize>());
            let mut buffers =
                [(); 2].map(|()| context.buffer(frames * self.network.widest, Usage::STORAGE | Usage::COPY_SRC));
            let (mut encoder, mut receipt) = (context.encoder(), Receipt::new(context));
            context.compute(&mut encoder, &mut receipt, None, |pass| {
                let bindings = context.bind(&self.input, &[(0, &table), (1, &powers.cells), (3, &buffers[0])]);
                context.dispatch(pass, &self.input, &bindings, grid(context, extents, self.bands));
                self.network.record(pass, (&table, extents), &mut buffers);
                let bound = [(0, &*table), (2, &buffers[0]), (3, &log_odds), (4, &self.columns)];
                context.dispatch(
                    pass,
                    &self.log_odds,
                    &context.bind(&self.log_odds, &bound),
                    grid(context, extents, 1),
                );
            })?;
            context.submit(encoder)?;
            let values: Vec<f32> = context.download(&buffers[0], frames / stride * self.outputs, &receipt)?;
            outputs.extend(extents.iter().map(|piece| {
                let first = (piece.first - extents[0].first) as usize;
                let value = |(frame, output): (usize, usize)| values[(first + frame) / stride * self.outputs + output];
                Matrix::from_shape_fn((piece.frames as usize, self.outputs), value)
            }));
        }
        Ok(log_odds)
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;
    use rand::rngs::Xoshiro256PlusPlus;

    use super::*;
    use crate::features::level;
    use crate::guide::network::Scratch;
    use crate::model::{Hidden, Model};
    use crate::testing::{adapter, portable};

    #[test]
    fn the_gpu_gives_the_outputs_of_its_twin() {
        let (mut model, rng) = (Model::built_in().unwrap(), &mut Xoshiro256PlusPlus::seed_from_u64(1));
        for bands in [23, 5] {
            let settings = model.settings.guide.as_mut().unwrap();
            if bands == 5 {
                settings.input.floor = None;
                settings.layers = vec![
                    Hidden::Convolution { channels: 5, pool: [3, 2] },
                    Hidden::Recurrent { gate_bias: -1.5 },
                    Hidden::Residual { dilation: 4 },
                ];
            }
            let mut random =
                |shape: (usize, usize), size: f32| Matrix::from_shape_fn(shape, |_| rng.random_range(-size..size));
            let layers = settings.plan(bands).into_iter();
            model.guide = layers
                .map(|layer| random((layer.fan_in(), layer.outputs), 2.0 / (layer.fan_in() as f32).sqrt()))
                .collect();
            model.settings.features.bands = bands;
            let guide = Guide::of(&model).unwrap().unwrap();
            portable(&shader(&guide, 2, 16));
            let Some(adapter) = adapter() else { return };
            let shapes =
                [(1, bands), (270, bands), (0, bands), (33, 3), (if bands == 5 { FRAMES - 50 } else { 4 }, bands)];
            let pieces = shapes.map(|shape| random(shape, 3.0).exp());
            let levels = pieces.each_ref().map(|power| guide.input.level.of(&level::totals(power)));
            let device = DeviceGuide::new(adapter.context().unwrap(), &guide, &model.guide).unwrap();
            let batch = Vec::from_iter(pieces.iter().zip(&levels).map(|(power, levels)| (power, [&levels[..]; 2])));
            let mut found = Vec::new();
            device.run(&Powers::new(&device.context, &batch, device.stride()), &mut found).unwrap();
            assert_eq!(found.len(), pieces.len());
            for (found, piece) in found.iter().zip(&pieces) {
                let expected = guide
                    .network
                    .outputs(&crate::guide::input(&guide.input, piece, guide.bands), &mut Scratch::default());
                assert!(found.dim() == expected.dim() && (found - &expected).iter().all(|miss| miss.abs() < 1e-3));
            }
        }
    }
}
