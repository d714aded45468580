//! Buffers that outlast the work that used them, since allocating on a device is slow.

use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError};

/// Past this many idle bytes, the buffers that have waited longest are freed.
const MAX_IDLE_BYTES: u64 = 1 << 29;

#[derive(Clone, Debug, Default)]
pub struct Pool(Arc<Mutex<Vec<wgpu::Buffer>>>);

/// A buffer that returns to its pool when dropped, so keep it until the work that uses it has been submitted.
#[derive(Debug)]
pub struct Lease(wgpu::Buffer, Pool);

impl Pool {
    /// At least `size` bytes, with any contents. One that the host writes to is mapped, and must be returned so.
    pub fn lease(&self, device: &wgpu::Device, size: u64, usage: wgpu::BufferUsages) -> Lease {
        let mut idle = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let fits = |buffer: &wgpu::Buffer| buffer.usage() == usage && (size..=2 * size).contains(&buffer.size());
        let mapped_at_creation = usage.contains(wgpu::BufferUsages::MAP_WRITE);
        let buffer = match idle.iter().rposition(fits) {
            Some(index) => idle.remove(index),
            None => device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation }),
        };
        Lease(buffer, self.clone())
    }
}

impl Deref for Lease {
    type Target = wgpu::Buffer;

    fn deref(&self) -> &wgpu::Buffer {
        &self.0
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut idle = self.1.0.lock().unwrap_or_else(PoisonError::into_inner);
        idle.push(self.0.clone());
        while idle.iter().map(wgpu::Buffer::size).sum::<u64>() > MAX_IDLE_BYTES {
            idle.remove(0);
        }
    }
}
