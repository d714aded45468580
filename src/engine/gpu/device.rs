//! An open device, whose failures become errors rather than panics.

use std::sync::{Arc, OnceLock};

use wgpu::util::DeviceExt;

use super::adapter::Adapter;
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub struct Device {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    /// The first thing that went wrong. Later faults are usually its consequences.
    fault: Arc<OnceLock<String>>,
}

impl Device {
    pub fn open(adapter: &Adapter) -> Result<Self> {
        let descriptor = wgpu::DeviceDescriptor {
            required_limits: adapter.handle.limits(),
            required_features: adapter.handle.features() & wgpu::Features::TIMESTAMP_QUERY,
            ..Default::default()
        };
        let (device, queue) = pollster::block_on(adapter.handle.request_device(&descriptor)).map_err(|cause| {
            Error::Gpu(format!("{adapter} would not open ({cause}): update its driver, or use the cpu backend"))
        })?;
        let fault = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (fault.clone(), fault.clone());
        device.on_uncaptured_error(Arc::new(move |error| _ = on_error.set(error.to_string())));
        device.set_device_lost_callback(move |_, why| _ = on_loss.set(format!("the device was lost {why}")));
        Ok(Self { device, queue, fault })
    }

    /// The most bytes that one storage buffer can hold.
    pub fn max_bytes(&self) -> usize {
        let limits = self.device.limits();
        limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(1 << 30) as usize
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
        self.device.poll(wait).map_err(|cause| self.failure(cause))?;
        self.check()
    }

    pub fn buffer(&self, bytes: usize, usage: wgpu::BufferUsages) -> wgpu::Buffer {
        let mapped_at_creation = usage.contains(wgpu::BufferUsages::MAP_WRITE);
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: bytes as u64,
            usage,
            mapped_at_creation,
        })
    }

    /// A read-only storage buffer that holds a table of the model.
    pub fn table(&self, contents: &[u8]) -> Result<wgpu::Buffer> {
        if contents.len() > self.max_bytes() {
            let sizes =
                format!("the model needs a buffer of {} bytes, and the limit is {}", contents.len(), self.max_bytes());
            return Err(Error::Gpu(format!("{sizes} on this GPU: use the cpu backend")));
        }
        let usage = wgpu::BufferUsages::STORAGE;
        Ok(self.device.create_buffer_init(&wgpu::util::BufferInitDescriptor { label: None, contents, usage }))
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
