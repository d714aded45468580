//! The network's forward pass on a GPU. Its weights go up once, and its hidden values never come down.

use bytemuck::cast_slice;

use crate::engine::gpu::powers::{Extent, LANES, room};
use crate::engine::gpu::shader::{constants, reals};
use crate::engine::gpu::{Context, Lease};
use crate::error::Result;
use crate::matrix::{Matrix, Rows};
use crate::model::{Activation, Layer};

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
    /// Frames of its input for each of its output.
    pub stride: usize,
    /// The most bytes that any layer takes or gives, for each frame of the network's input.
    pub widest: usize,
}

fn shader(layer: &Layer, stride: usize) -> String {
    let sizes = constants! {
        LANES, STRIDE = stride, BANDS = layer.bands, INPUTS = layer.inputs, OUTPUTS = layer.outputs,
        TAP_FRAMES = layer.taps[0], TAP_BANDS = layer.taps[1], DILATION = layer.dilation,
        POOL_FRAMES = layer.pool[0], POOL_BANDS = layer.pool[1],
        RECTIFIES = u8::from(layer.activation.rectifies()), RESIDUAL = u8::from(layer.activation == Activation::Residual)
    };
    let bias = if let Activation::Recurrent { gate_bias } = layer.activation { gate_bias } else { 0.0 };
    sizes + &reals! { GATE_BIAS = bias } + include_str!("../../shaders/layer.wgsl")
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

    /// Records the layers, for the pieces in a `table` of `extents`. Their input is in the first of the two buffers, and
    /// so will their output be.
    pub fn record(
        &self,
        pass: &mut wgpu::ComputePass,
        (table, extents): (&Lease, &[Extent]),
        buffers: &mut [Lease; 2],
    ) {
        let (context, [given, made]) = (&self.context, buffers);
        let longest = extents.iter().map(|piece| room(piece.frames as usize, self.stride)).max().unwrap_or(0);
        for Stage { layer, stride, weights, convolve, recur } in &self.stages {
            let groups =
                (longest / stride / layer.pool[0] * layer.frame_out()).div_ceil(LANES).min(context.max_groups());
            let bindings = context.bind(convolve, &[(0, table), (1, weights), (2, given), (3, made)]);
            context.dispatch(pass, convolve, &bindings, [groups, extents.len()]);
            if let Some(recur) = recur {
                let bindings = context.bind(recur, &[(0, table), (2, made), (3, given)]);
                context.dispatch(pass, recur, &bindings, [layer.inputs.div_ceil(LANES), extents.len()]);
            } else {
                std::mem::swap(given, made);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Model;

    #[test]
    fn every_layers_shader_translates() {
        for layer in Model::built_in().unwrap().settings.guide.unwrap().plan(23) {
            let module = crate::testing::portable(&shader(&layer, 2));
            assert_eq!(module.entry_points.len(), 2);
        }
    }
}
