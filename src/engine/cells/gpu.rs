//! Cell scores on a device.

use bytemuck::{Zeroable, cast_slice};

use super::{BLOCK, Block, Cell, Cells, TAIL, TAIL_SCALE};
use crate::engine::gpu::shader::constants;
use crate::engine::gpu::{Adapter, Context, Lease};
use crate::error::Result;

const WORKGROUP: usize = 64;

/// The most sums in one dispatch. Groups have tens of cells, so this is far from any driver's watchdog.
const MAX_SUMS: usize = 1 << 21;

#[derive(Debug)]
pub struct Gpu {
    context: Context,
    table: Lease,
    pipeline: wgpu::ComputePipeline,
    gaussians: usize,
}

impl Gpu {
    pub fn new(adapter: &Adapter, table: &[Block], dimensions: usize) -> Result<Self> {
        let (context, gaussians) = (adapter.context()?, table.len() / dimensions * BLOCK);
        let pipeline = context.pipeline(&shader(dimensions, gaussians), "score_cells");
        Ok(Self { table: context.table(cast_slice(table))?, context, pipeline, gaussians })
    }

    pub fn score(&self, cells: &Cells) -> Result<Vec<f32>> {
        let (context, edges) = (&self.context, [&[0], &cells.ends[..]].concat());
        let (most, mut all) = ((MAX_SUMS / self.gaussians).min(context.max_groups()), Vec::new());
        for first in (0..cells.ends.len()).step_by(most) {
            let edges = &edges[first..edges.len().min(first + most + 1)];
            let groups = edges.len() - 1;
            // A binding cannot be empty, so a spare cell follows.
            let part = [&cells.cells[edges[0] as usize..edges[groups] as usize], &[Cell::zeroed()]].concat();
            let (part, edges) = (context.table(cast_slice(&part))?, context.table(cast_slice(edges))?);
            let (inputs, grid) =
                ([(0, &*self.table), (1, &part), (2, &edges)], [self.gaussians.div_ceil(WORKGROUP), groups]);
            all.extend(context.run(&self.pipeline, &inputs, (3, groups * self.gaussians), grid)?);
        }
        Ok(all)
    }
}

pub fn shader(dimensions: usize, gaussians: usize) -> String {
    let sizes = constants! { BLOCK, WORKGROUP, DIMENSIONS = dimensions, GAUSSIANS = gaussians };
    let terms = TAIL.map(|term| format!("{term:e}")).join(", ");
    let tail = format!("const TAIL_SCALE = {TAIL_SCALE}f;\nconst TAIL = array<f32, 8>({terms});\n");
    sizes + &tail + include_str!("../../../shaders/cells.wgsl")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_shader_translates_for_every_platform() {
        crate::testing::portable(&super::shader(23, 8 * super::BLOCK));
    }
}
