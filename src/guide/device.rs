//! The network's forward pass on a GPU. Its weights go up once, and its hidden values never come down.

use bytemuck::cast_slice;
use wgpu::BufferUsages as Usage;

use crate::engine::gpu::shader::constants;
use crate::engine::gpu::{Context, Lease, Receipt};
use crate::error::{Error, Result};
use crate::matrix::{Matrix, Rows};
use crate::model::{Activation, Layer};

/// The invocations in a workgroup.
const LANES: usize = 64;

/// The frames in a submission, which then takes about 20 GFLOP and 130 MB.
const FRAMES: usize = 1 << 16;

#[derive(Debug)]
struct Stage {
    layer: Layer,
    /// Frames of the network's input for each of this layer's.
    stride: usize,
    weights: Lease,
    convolve: wgpu::ComputePipeline,
    recur: Option<wgpu::ComputePipeline>,
}

#[derive(Debug)]
pub struct DeviceNetwork {
    context: Context,
    stages: Vec<Stage>,
    stride: usize,
    /// The most bytes that any layer takes or gives, for each frame of the network's input.
    widest: usize,
}

fn shader(layer: &Layer, stride: usize) -> String {
    let sizes = constants! {
        LANES, STRIDE = stride, BANDS = layer.bands, INPUTS = layer.inputs, OUTPUTS = layer.outputs,
        TAP_FRAMES = layer.taps[0], TAP_BANDS = layer.taps[1], DILATION = layer.dilation,
        POOL_FRAMES = layer.pool[0], POOL_BANDS = layer.pool[1],
        RECTIFIES = u8::from(layer.activation.rectifies()), RESIDUAL = u8::from(layer.activation == Activation::Residual)
    };
    let bias = if let Activation::Recurrent { gate_bias } = layer.activation { gate_bias } else { 0.0 };
    format!("{sizes}const GATE_BIAS = {bias:e}f;\n{}", include_str!("../../shaders/layer.wgsl"))
}

impl DeviceNetwork {
    pub fn new(context: Context, layers: &[Layer], weights: &[Matrix]) -> Result<Self> {
        let (mut stages, mut stride, mut widest) = (Vec::new(), 1, 0);
        for (&layer, weights) in layers.iter().zip(weights) {
            let (source, recurs) = (shader(&layer, stride), matches!(layer.activation, Activation::Recurrent { .. }));
            let (convolve, recur) =
                (context.pipeline(&source, "convolve"), recurs.then(|| context.pipeline(&source, "recur")));
            stages.push(Stage { layer, stride, weights: context.table(cast_slice(weights.cells()))?, convolve, recur });
            widest = widest
                .max(4 * (layer.bands * layer.inputs).max(layer.frame_out().div_ceil(layer.pool[0])).div_ceil(stride));
            stride *= layer.pool[0];
        }
        context.check().map(|()| Self { context, stages, stride, widest })
    }

    /// Each output's log-odds in each frame of each piece.
    pub fn outputs(&self, mut batch: &[&Matrix]) -> Result<Vec<Matrix>> {
        let (mut all, most) = (Vec::new(), FRAMES.min(self.context.max_bytes() / self.widest));
        while !batch.is_empty() {
            let ends = batch.iter().scan(0, |end, piece| {
                *end += self.room(piece);
                Some(*end)
            });
            let (now, later) = batch.split_at(ends.take_while(|end| *end <= most).count().max(1));
            all.extend(self.submit(now)?);
            batch = later;
        }
        Ok(all)
    }

    /// A piece takes whole strides, so that no pool mixes two.
    fn room(&self, piece: &Matrix) -> usize {
        piece.nrows().max(1).next_multiple_of(self.stride)
    }

    fn submit(&self, batch: &[&Matrix]) -> Result<Vec<Matrix>> {
        let (context, frames) = (&self.context, batch.iter().map(|piece| self.room(piece)).sum::<usize>());
        if frames * self.widest > context.max_bytes() {
            return Err(Error::Gpu(format!("{frames} frames do not fit in a GPU buffer: use shorter streams")));
        }
        let bytes = (frames * self.widest).next_power_of_two().min(context.max_bytes());
        let [mut given, mut made] =
            [(); 2].map(|()| context.buffer(bytes, Usage::STORAGE | Usage::COPY_DST | Usage::COPY_SRC));
        let (mut extents, mut first) = (Vec::new(), 0);
        for piece in batch {
            context.write(&given, 4 * first * piece.ncols(), cast_slice(piece.cells()));
            extents.push([first as u32, piece.nrows() as u32]);
            first += self.room(piece);
        }
        let (pieces, longest) =
            (context.table(cast_slice(&extents))?, batch.iter().map(|piece| self.room(piece)).max().unwrap_or(0));
        let (mut encoder, mut receipt) = (context.encoder(), Receipt::new(context));
        context.compute(&mut encoder, &mut receipt, None, |pass| {
            for Stage { layer, stride, weights, convolve, recur } in &self.stages {
                let groups =
                    (longest / stride / layer.pool[0] * layer.frame_out()).div_ceil(LANES).min(context.max_groups());
                let bindings = context.bind(convolve, &[(0, &pieces), (1, weights), (2, &given), (3, &made)]);
                context.dispatch(pass, convolve, &bindings, [groups, batch.len()]);
                if let Some(recur) = recur {
                    let bindings = context.bind(recur, &[(0, &pieces), (2, &made), (3, &given)]);
                    context.dispatch(pass, recur, &bindings, [layer.inputs.div_ceil(LANES), batch.len()]);
                } else {
                    std::mem::swap(&mut given, &mut made);
                }
            }
        })?;
        context.submit(encoder)?;
        let width = self.stages[self.stages.len() - 1].layer.outputs;
        let values: Vec<f32> = context.download(&given, frames / self.stride * width, &receipt)?;
        let outputs = |[first, frames]: [u32; 2]| {
            let value =
                |(frame, output): (usize, usize)| values[(first as usize + frame) / self.stride * width + output];
            Matrix::from_shape_fn((frames as usize, width), value)
        };
        Ok(extents.into_iter().map(outputs).collect())
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;
    use rand::rngs::Xoshiro256PlusPlus;

    use super::*;
    use crate::guide::network::{Network, Scratch};
    use crate::model::{GuideSettings, Hidden, Model};
    use crate::testing::{adapter, portable};

    #[test]
    fn the_gpu_gives_the_outputs_of_its_twin() {
        let usual = Model::built_in().unwrap().settings.guide.unwrap();
        let odd = vec![
            Hidden::Convolution { channels: 5, pool: [3, 2] },
            Hidden::Recurrent { gate_bias: -1.5 },
            Hidden::Residual { dilation: 4 },
        ];
        let rng = &mut Xoshiro256PlusPlus::seed_from_u64(1);
        for (layers, bands) in [(usual.plan(23), 23), (GuideSettings { layers: odd, ..usual }.plan(5), 5)] {
            layers.iter().for_each(|layer| _ = portable(&shader(layer, 2)));
            let Some(adapter) = adapter() else { return };
            let mut random =
                |shape: (usize, usize), size: f32| Matrix::from_shape_fn(shape, |_| rng.random_range(-size..size));
            let weights: Vec<_> = layers
                .iter()
                .map(|layer| random((layer.fan_in(), layer.outputs), 2.0 / (layer.fan_in() as f32).sqrt()))
                .collect();
            let pieces =
                [1, 70, 0, 33, if bands == 5 { FRAMES - 50 } else { 4 }].map(|frames| random((frames, 3 * bands), 1.0));
            let device = DeviceNetwork::new(adapter.context().unwrap(), &layers, &weights).unwrap();
            let (found, twin) = (device.outputs(&pieces.each_ref()).unwrap(), Network::new(layers, &weights));
            assert_eq!(found.len(), pieces.len());
            for (found, piece) in found.iter().zip(&pieces) {
                let expected = twin.outputs(piece, &mut Scratch::default());
                assert!(found.dim() == expected.dim() && (found - &expected).iter().all(|miss| miss.abs() < 1e-3));
            }
        }
    }
}
