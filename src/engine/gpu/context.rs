//! An open device that all work shares, whose failures become errors rather than panics.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use wgpu::BufferUsages as Usage;

use super::pool::{Lease, Pool};
use crate::engine::phases::Phases;
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub struct Context {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pool: Pool,
    /// The first thing that went wrong. Later faults are usually its consequences.
    fault: Arc<OnceLock<String>>,
}

impl Context {
    pub fn open(adapter: &wgpu::Adapter) -> Result<Self> {
        let descriptor = wgpu::DeviceDescriptor {
            required_limits: adapter.limits(),
            required_features: adapter.features() & wgpu::Features::TIMESTAMP_QUERY,
            ..Default::default()
        };
        let (device, queue) = pollster::block_on(adapter.request_device(&descriptor)).map_err(|cause| {
            Error::Gpu(format!("the GPU would not open ({cause}): update its driver, or use the cpu backend"))
        })?;
        let fault = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (fault.clone(), fault.clone());
        device.on_uncaptured_error(Arc::new(move |error| _ = on_error.set(error.to_string())));
        device.set_device_lost_callback(move |_, why| _ = on_loss.set(format!("the device was lost {why}")));
        Ok(Self { device, queue, pool: Pool::default(), fault })
    }

    /// The most bytes that one storage buffer can hold.
    pub fn max_bytes(&self) -> usize {
        let limits = self.device.limits();
        limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(1 << 30) as usize
    }

    /// The most workgroups in one dispatch.
    pub fn max_groups(&self) -> usize {
        self.device.limits().max_compute_workgroups_per_dimension as usize
    }

    /// Fails if anything asked of the device so far has failed.
    pub fn check(&self) -> Result<()> {
        self.fault.get().map_or(Ok(()), |fault| Err(self.failure(fault)))
    }

    /// The error for a failed call, which names the first fault if there was an earlier one.
    pub fn failure(&self, cause: impl ToString) -> Error {
        let cause = self.fault.get_or_init(|| cause.to_string()).split_whitespace().collect::<Vec<_>>().join(" ");
        Error::Gpu(format!("the GPU failed ({cause}): try fewer particles, or the cpu backend"))
    }

    pub fn submit(&self, encoder: wgpu::CommandEncoder) -> Result<wgpu::SubmissionIndex> {
        self.queue.submit([encoder.finish()]).ok_or_else(|| self.failure("it refused the work"))
    }

    /// Blocks until a submission has run and the buffers mapped with it can be used.
    pub fn wait(&self, submission: wgpu::SubmissionIndex) -> Result<()> {
        self.check()?;
        let wait = wgpu::PollType::Wait { submission_index: Some(submission), timeout: None };
        // wgpu panics, rather than return an error, if the device is lost during the wait.
        let subsample = catch_unwind(AssertUnwindSafe(|| self.device.poll(wait)))
            .map_err(|_| self.failure("the device was lost"))?;
        subsample.map_err(|cause| self.failure(cause))?;
        self.check()
    }

    pub fn encoder(&self) -> wgpu::CommandEncoder {
        self.device.create_command_encoder(&Default::default())
    }

    /// Records a compute pass. With `phase`, the pass is run at once instead, and its seconds on the device are added.
    pub fn compute(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        phase: Option<&mut f64>,
        record: impl FnOnce(&mut wgpu::ComputePass),
    ) -> Result<()> {
        let stamped = phase.is_some() && self.device.features().contains(wgpu::Features::TIMESTAMP_QUERY);
        let stamps = stamped.then(|| {
            self.device.create_query_set(&wgpu::QuerySetDescriptor {
                label: None,
                ty: wgpu::QueryType::Timestamp,
                count: 2,
            })
        });
        let timestamp_writes = stamps.as_ref().map(|query_set| wgpu::ComputePassTimestampWrites {
            query_set,
            beginning_of_pass_write_index: Some(0),
            end_of_pass_write_index: Some(1),
        });
        record(&mut encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes }));
        let Some(phase) = phase else { return Ok(()) };
        let Some(stamps) = stamps else { return Phases::time(phase, || self.complete(encoder)) };
        let resolved = self.buffer(16, Usage::QUERY_RESOLVE | Usage::COPY_SRC);
        encoder.resolve_query_set(&stamps, 0..2, &resolved, 0);
        self.complete(encoder)?;
        let ticks: Vec<u64> = self.download(&resolved, 2)?;
        *phase += ticks[1].saturating_sub(ticks[0]) as f64 * f64::from(self.queue.get_timestamp_period()) * 1e-9;
        Ok(())
    }

    /// Runs what an encoder holds to its end, and leaves a fresh one in its place.
    pub fn complete(&self, encoder: &mut wgpu::CommandEncoder) -> Result<()> {
        self.wait(self.submit(std::mem::replace(encoder, self.encoder()))?)
    }

    /// A buffer's first `len` values, once all that was submitted has run.
    pub fn download<T: bytemuck::Pod>(&self, buffer: &wgpu::Buffer, len: usize) -> Result<Vec<T>> {
        let bytes = len * size_of::<T>();
        let (mut encoder, copy) = (self.encoder(), self.buffer(bytes, Usage::MAP_READ | Usage::COPY_DST));
        encoder.copy_buffer_to_buffer(buffer, 0, &copy, 0, bytes as u64);
        encoder.map_buffer_on_submit(&copy, wgpu::MapMode::Read, .., drop);
        self.complete(&mut encoder)?;
        let mut values = vec![T::zeroed(); len];
        bytemuck::cast_slice_mut(&mut values)
            .copy_from_slice(&copy.get_mapped_range(..).map_err(|cause| self.failure(cause))?[..bytes]);
        copy.unmap();
        Ok(values)
    }

    pub fn buffer(&self, bytes: usize, usage: Usage) -> Lease {
        self.pool.lease(&self.device, bytes as u64, usage)
    }

    /// A storage buffer that starts with some contents.
    pub fn table(&self, contents: &[u8]) -> Result<Lease> {
        if contents.len() > self.max_bytes() {
            let sizes =
                format!("the model needs a buffer of {} bytes, and the limit is {}", contents.len(), self.max_bytes());
            return Err(Error::Gpu(format!("{sizes} on this GPU: use the cpu backend")));
        }
        let buffer = self.buffer(contents.len(), Usage::STORAGE | Usage::COPY_DST);
        self.queue.write_buffer(&buffer, 0, contents);
        self.check().map(|()| buffer)
    }

    pub fn pipeline(&self, source: &str, entry_point: &str) -> wgpu::ComputePipeline {
        let source = wgpu::ShaderSource::Wgsl(source.into());
        self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some(entry_point),
            layout: None,
            module: &self.device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
            entry_point: Some(entry_point),
            compilation_options: Default::default(),
            cache: None,
        })
    }

    /// Binds buffers to a pipeline, each at its binding number.
    pub fn bind(&self, pipeline: &wgpu::ComputePipeline, buffers: &[(u32, &wgpu::Buffer)]) -> wgpu::BindGroup {
        let entries: Vec<_> = buffers
            .iter()
            .map(|&(binding, buffer)| wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() })
            .collect();
        let layout = &pipeline.get_bind_group_layout(0);
        self.device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries })
    }
}
