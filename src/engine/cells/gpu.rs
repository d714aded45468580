//! Cell scores on a device.

use bytemuck::{Zeroable, cast_slice};
use wgpu::BufferUsages as Usage;

use super::{BLOCK, Block, Cell, Cells, TAIL, TAIL_SCALE};
use crate::engine::gpu::{Adapter, Device, constants};
use crate::error::Result;

const WORKGROUP: usize = 64;

/// The most sums in one dispatch. Groups have tens of cells, so this is far from any driver's watchdog.
const MAX_SUMS: usize = 1 << 21;

#[derive(Debug)]
pub struct Gpu {
    device: Device,
    table: wgpu::Buffer,
    pipeline: wgpu::ComputePipeline,
    gaussians: usize,
}

impl Gpu {
    pub fn new(adapter: &Adapter, table: &[Block], dimensions: usize) -> Result<Self> {
        let (device, gaussians) = (Device::open(adapter)?, table.len() / dimensions * BLOCK);
        let sizes = constants(&[
            ("BLOCK", BLOCK),
            ("WORKGROUP", WORKGROUP),
            ("DIMENSIONS", dimensions),
            ("GAUSSIANS", gaussians),
        ]);
        let tail = format!(
            "const TAIL_SCALE = {TAIL_SCALE}f;\nconst TAIL = array<f32, 8>({});\n",
            TAIL.map(|term| format!("{term:e}")).join(", ")
        );
        let pipeline = device.pipeline(&(sizes + &tail + include_str!("../../../shaders/cells.wgsl")), "score_cells");
        Ok(Self { table: device.table(cast_slice(table))?, device, pipeline, gaussians })
    }

    pub fn score(&self, cells: &Cells) -> Result<Vec<f32>> {
        let (device, edges) = (&self.device, [&[0], &cells.ends[..]].concat());
        let (most, mut all) = ((MAX_SUMS / self.gaussians).min(device.max_groups()), Vec::new());
        for first in (0..cells.ends.len()).step_by(most) {
            let edges = &edges[first..edges.len().min(first + most + 1)];
            let groups = edges.len() - 1;
            // A binding cannot be empty, so a spare cell follows.
            let part = [&cells.cells[edges[0] as usize..edges[groups] as usize], &[Cell::zeroed()]].concat();
            let (part, edges) = (device.table(cast_slice(&part))?, device.table(cast_slice(edges))?);
            let sums = device.buffer(4 * groups * self.gaussians, Usage::STORAGE | Usage::COPY_SRC);
            let (bindings, mut encoder) = (
                device.bind(&self.pipeline, &[(0, &self.table), (1, &part), (2, &edges), (3, &sums)]),
                device.encoder(),
            );
            device.compute(&mut encoder, None, |pass| {
                pass.set_pipeline(&self.pipeline);
                pass.set_bind_group(0, &bindings, &[]);
                pass.dispatch_workgroups(self.gaussians.div_ceil(WORKGROUP) as u32, groups as u32, 1);
            })?;
            device.submit(encoder)?;
            all.extend(device.download::<f32>(&sums)?);
        }
        Ok(all)
    }
}
