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
    /// `create` makes a buffer where none is idle.
    pub fn lease(&self, size: u64, usage: wgpu::BufferUsages, create: impl FnOnce() -> wgpu::Buffer) -> Lease {
        let mut idle = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let fits = |buffer: &wgpu::Buffer| buffer.usage() == usage && (size..=2 * size).contains(&buffer.size());
        Lease(idle.iter().rposition(fits).map_or_else(create, |index| idle.remove(index)), self.clone())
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
