//! Template scores on a device.

use bytemuck::{bytes_of, cast_slice};
use ndarray::s;

use super::{BLOCK, LEAST_VARIANCE, Padded, Template};
use crate::engine::gpu::shader::constants;
use crate::engine::gpu::{Adapter, Context, Lease};
use crate::error::Result;
use crate::matrix::{Matrix, Rows, from_cells};

/// The most frames times weights in one dispatch, which keeps it far from any driver's watchdog.
const MAX_PRODUCTS: usize = 1 << 31;

/// And the most frames, which keeps its buffers within the default limits.
const MAX_FRAMES: usize = 1 << 13;

#[derive(Debug)]
pub struct Gpu {
    context: Context,
    pipeline: wgpu::ComputePipeline,
    templates: Lease,
    weights: Lease,
    /// In one dispatch.
    frames: usize,
}

impl Gpu {
    pub fn new(adapter: &Adapter, bands: usize, templates: &[Template]) -> Result<Self> {
        let (context, mut places, mut weights) = (adapter.context()?, Vec::new(), Vec::new());
        for template in templates {
            places.push([weights.len() as u32, template.frames as u32]);
            weights.extend(template.weights.iter().map(|&[a, b, c]| [a, b, c, 0.0]));
        }
        let longest = templates.iter().map(|template| template.frames).max().unwrap_or(0);
        Ok(Self {
            pipeline: context.pipeline(&shader(bands, longest), "score_templates"),
            templates: context.table(cast_slice(&places))?,
            weights: context.table(cast_slice(&weights))?,
            frames: (MAX_PRODUCTS / weights.len()).clamp(1, MAX_FRAMES).next_multiple_of(BLOCK),
            context,
        })
    }

    pub fn score(&self, padded: &Padded, out: &mut Matrix) -> Result<()> {
        let (context, padding) = (&self.context, padded.rows.ncols() - padded.frames);
        for first in (0..padded.frames).step_by(self.frames) {
            let frames = self.frames.min(padded.frames - first);
            let rows = padded.rows.slice(s![.., first..first + frames + padding]).as_standard_layout().into_owned();
            let (rows, count) = (context.table(cast_slice(rows.cells()))?, context.table(bytes_of(&(frames as u32)))?);
            let inputs = [(0, &*self.templates), (1, &self.weights), (2, &rows), (4, &count)];
            let scores =
                context.run(&self.pipeline, &inputs, (3, frames * out.nrows()), [frames / BLOCK, out.nrows()])?;
            out.slice_mut(s![.., first..first + frames]).assign(&from_cells(frames, scores));
        }
        Ok(())
    }
}

fn shader(bands: usize, longest: usize) -> String {
    let sizes = constants! { BLOCK, BANDS = bands, LONGEST = longest };
    format!("{sizes}const LEAST_VARIANCE = {LEAST_VARIANCE}f;\n{}", include_str!("../../../shaders/templates.wgsl"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_shader_translates_for_every_platform() {
        crate::testing::portable(&super::shader(23, 17));
    }
}
