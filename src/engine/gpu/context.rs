//! An open device that all work shares, whose failures become errors rather than panics.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use wgpu::BufferUsages as Usage;

use super::pool::{Lease, Pool};
use super::shader::RECEIPT;
use crate::engine::phases::{Phases, Traffic};
use crate::error::{Error, Result};

/// A submission takes tens of milliseconds on a GPU, so one that takes this long has hung. A software adapter shares
/// the processor with everything else.
const TIME_LIMIT: Duration = Duration::from_secs(30);
const SOFTWARE_TIME_LIMIT: Duration = Duration::from_secs(600);

/// The bytes that a receipt takes after the values in a readback.
pub const RECEIPT_BYTES: usize = 8;

#[derive(Clone, Debug)]
pub struct Context {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub time_limit: Duration,
    pub is_software: bool,
    pool: Pool,
    traffic: Arc<Mutex<Traffic>>,
    timed: Arc<AtomicBool>,
    signer: wgpu::ComputePipeline,
    /// The first thing that went wrong. Later faults are usually its consequences.
    fault: Arc<OnceLock<String>>,
}

/// Proof that results are fresh. Metal does not report a failed command buffer, and leaves old bytes in its place.
///
/// So each pass ends by adding a ticket of its own to a sum on the device, which is read back with the results.
#[derive(Debug)]
pub struct Receipt {
    buffer: Lease,
    bindings: wgpu::BindGroup,
    /// What the sum should be.
    expected: u32,
}

impl Receipt {
    pub fn new(context: &Context) -> Self {
        let buffer = context.buffer(RECEIPT_BYTES, Usage::STORAGE | Usage::COPY_DST | Usage::COPY_SRC);
        let expected = ticket();
        context.write(&buffer, 0, bytemuck::cast_slice(&[0, expected]));
        Self { bindings: context.bind(&context.signer, &[(0, &buffer)]), buffer, expected }
    }

    /// The ticket goes up with the pass's other inputs, so it vouches for them too.
    fn sign(&mut self, context: &Context, pass: &mut wgpu::ComputePass) {
        let ticket = ticket();
        self.expected = self.expected.wrapping_add(ticket);
        context.write(&self.buffer, 0, bytemuck::bytes_of(&ticket));
        context.dispatch(pass, &context.signer, &self.bindings, [1, 1]);
    }

    /// Records the copy of the first `bytes` of a buffer, with the receipt after them, and the mapping of the copy.
    pub fn read_back(&self, encoder: &mut wgpu::CommandEncoder, from: &wgpu::Buffer, to: &wgpu::Buffer, bytes: usize) {
        encoder.copy_buffer_to_buffer(from, 0, to, 0, bytes as u64);
        encoder.copy_buffer_to_buffer(&self.buffer, 0, to, bytes as u64, RECEIPT_BYTES as u64);
        // A mapping that fails is reported when its range is asked for.
        encoder.map_buffer_on_submit(to, wgpu::MapMode::Read, .., drop);
    }

    /// The first `bytes` of a readback, unless any pass or copy failed, in which case the device counts as lost.
    pub fn check<'a>(&self, context: &Context, readback: &'a [u8], bytes: usize) -> Result<&'a [u8]> {
        context.traffic().bytes_down += bytes + RECEIPT_BYTES;
        if readback[bytes + 4..bytes + RECEIPT_BYTES] == self.expected.to_ne_bytes() {
            Ok(&readback[..bytes])
        } else {
            Err(context.failure("the device was lost: it gave back stale results"))
        }
    }
}

/// A number that no recent pass has had, and that no few others add up to.
fn ticket() -> u32 {
    static ISSUED: AtomicU32 = AtomicU32::new(1);
    crc32fast::hash(&ISSUED.fetch_add(1, Ordering::Relaxed).to_le_bytes())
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
        let is_software = adapter.get_info().device_type == wgpu::DeviceType::Cpu;
        let (time_limit, signer) =
            (if is_software { SOFTWARE_TIME_LIMIT } else { TIME_LIMIT }, pipeline(&device, RECEIPT, "sign_receipt"));
        Ok(Self {
            device,
            queue,
            time_limit,
            is_software,
            pool: Pool::default(),
            traffic: Arc::default(),
            timed: Arc::default(),
            signer,
            fault,
        })
    }

    pub fn traffic(&self) -> MutexGuard<'_, Traffic> {
        self.traffic.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The traffic since the last call. Until the next, all passes can be `timed`.
    pub fn take_traffic(&self, timed: bool) -> Traffic {
        self.timed.store(timed, Ordering::Relaxed);
        std::mem::take(&mut self.traffic())
    }

    /// The queue copies the bytes after all that was submitted before.
    pub fn write(&self, buffer: &wgpu::Buffer, offset: usize, bytes: &[u8]) {
        self.traffic().bytes_up += bytes.len();
        self.queue.write_buffer(buffer, offset as u64, bytes);
    }

    pub fn dispatch(
        &self,
        pass: &mut wgpu::ComputePass,
        pipeline: &wgpu::ComputePipeline,
        bindings: &wgpu::BindGroup,
        [x, y]: [usize; 2],
    ) {
        self.traffic().dispatches += 1;
        pass.set_pipeline(pipeline);
        pass.set_bind_group(0, bindings, &[]);
        pass.dispatch_workgroups(x as u32, y as u32, 1);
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
        self.traffic().submissions += 1;
        self.queue.submit([encoder.finish()]).ok_or_else(|| self.failure("it refused the work"))
    }

    /// Blocks until a submission has run and the buffers mapped with it can be used. A hang counts as a lost device.
    pub fn wait(&self, submission: wgpu::SubmissionIndex) -> Result<()> {
        self.check()?;
        let wait = wgpu::PollType::Wait { submission_index: Some(submission), timeout: Some(self.time_limit) };
        // wgpu panics, rather than return an error, if the device is lost during the wait.
        let polled = catch_unwind(AssertUnwindSafe(|| self.device.poll(wait)))
            .map_err(|_| self.failure("the device was lost"))?;
        if let Err(wgpu::PollError::Timeout) = polled {
            // Closing a device waits for it with no limit, so a hung one stays open.
            std::mem::forget(self.clone());
            return Err(self.failure(format!("the device was lost: it gave no answer in {:?}", self.time_limit)));
        }
        polled.map_err(|cause| self.failure(cause))?;
        self.check()
    }

    pub fn encoder(&self) -> wgpu::CommandEncoder {
        self.device.create_command_encoder(&Default::default())
    }

    /// Records a compute pass, which must be submitted before the next with the same receipt. With `phase`, the pass is
    /// run at once instead, and its seconds on the device are added.
    pub fn compute(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        receipt: &mut Receipt,
        phase: Option<&mut f64>,
        record: impl FnOnce(&mut wgpu::ComputePass),
    ) -> Result<()> {
        if phase.is_none() && self.timed.load(Ordering::Relaxed) {
            let mut seconds = 0.0;
            self.compute(encoder, receipt, Some(&mut seconds), record)?;
            self.traffic().device_seconds += seconds;
            return Ok(());
        }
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
        let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
        record(&mut pass);
        receipt.sign(self, &mut pass);
        drop(pass);
        let Some(phase) = phase else { return Ok(()) };
        let Some(stamps) = stamps else { return Phases::time(phase, || self.complete(encoder)) };
        let resolved = self.buffer(16, Usage::QUERY_RESOLVE | Usage::COPY_SRC);
        encoder.resolve_query_set(&stamps, 0..2, &resolved, 0);
        self.complete(encoder)?;
        let ticks: Vec<u64> = self.download(&resolved, 2, receipt)?;
        *phase += ticks[1].saturating_sub(ticks[0]) as f64 * f64::from(self.queue.get_timestamp_period()) * 1e-9;
        Ok(())
    }

    /// Runs a pipeline once over a grid of workgroups, and gives the values that it wrote at some binding.
    pub fn run(
        &self,
        pipeline: &wgpu::ComputePipeline,
        inputs: &[(u32, &wgpu::Buffer)],
        (binding, len): (u32, usize),
        groups: [usize; 2],
    ) -> Result<Vec<f32>> {
        let output = self.buffer(4 * len, Usage::STORAGE | Usage::COPY_SRC);
        let bindings = self.bind(pipeline, &[inputs, &[(binding, &output)]].concat());
        let (mut encoder, mut receipt) = (self.encoder(), Receipt::new(self));
        self.compute(&mut encoder, &mut receipt, None, |pass| {
            self.dispatch(pass, pipeline, &bindings, groups);
        })?;
        self.submit(encoder)?;
        self.download(&output, len, &receipt)
    }

    /// Runs what an encoder holds to its end, and leaves a fresh one in its place.
    pub fn complete(&self, encoder: &mut wgpu::CommandEncoder) -> Result<()> {
        self.wait(self.submit(std::mem::replace(encoder, self.encoder()))?)
    }

    /// A buffer's first `len` values, once all that was submitted has run.
    pub fn download<T: bytemuck::Pod>(&self, buffer: &wgpu::Buffer, len: usize, receipt: &Receipt) -> Result<Vec<T>> {
        let bytes = len * size_of::<T>();
        let (mut encoder, copy) =
            (self.encoder(), self.buffer(bytes + RECEIPT_BYTES, Usage::MAP_READ | Usage::COPY_DST));
        receipt.read_back(&mut encoder, buffer, &copy, bytes);
        self.complete(&mut encoder)?;
        let mut values = vec![T::zeroed(); len];
        let view = copy.get_mapped_range(..).map_err(|cause| self.failure(cause))?;
        bytemuck::cast_slice_mut(&mut values).copy_from_slice(receipt.check(self, &view, bytes)?);
        drop(view);
        copy.unmap();
        Ok(values)
    }

    pub fn buffer(&self, bytes: usize, usage: Usage) -> Lease {
        self.pool.lease(bytes as u64, usage, || {
            self.traffic().allocations += 1;
            // With a little to spare, it will also serve the next batch.
            let size =
                bytes.next_multiple_of(bytes.next_power_of_two().div_ceil(8)).min(self.max_bytes().max(bytes)) as u64;
            let mapped_at_creation = usage.contains(Usage::MAP_WRITE);
            self.device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation })
        })
    }

    /// A storage buffer that starts with some contents.
    pub fn table(&self, contents: &[u8]) -> Result<Lease> {
        if contents.len() > self.max_bytes() {
            let sizes =
                format!("the model needs a buffer of {} bytes, and the limit is {}", contents.len(), self.max_bytes());
            return Err(Error::Gpu(format!("{sizes} on this GPU: use the cpu backend")));
        }
        let buffer = self.buffer(contents.len(), Usage::STORAGE | Usage::COPY_DST);
        self.write(&buffer, 0, contents);
        self.check().map(|()| buffer)
    }

    pub fn pipeline(&self, source: &str, entry_point: &str) -> wgpu::ComputePipeline {
        pipeline(&self.device, source, entry_point)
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

fn pipeline(device: &wgpu::Device, source: &str, entry_point: &str) -> wgpu::ComputePipeline {
    let source = wgpu::ShaderSource::Wgsl(source.into());
    device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: Some(entry_point),
        layout: None,
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
        entry_point: Some(entry_point),
        compilation_options: Default::default(),
        cache: None,
    })
}
