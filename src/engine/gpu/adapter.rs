//! Finding and choosing graphics adapters.

use std::sync::{Arc, Mutex, PoisonError};

use super::context::Context;
use crate::error::{Error, Result};

/// A GPU, or a program that pretends to be one. Everything that runs on it and its clones shares one open device.
#[derive(Clone, Debug)]
pub struct Adapter {
    /// The product's name.
    pub name: String,
    /// The graphics interface: Vulkan, Metal or DirectX 12.
    pub api: String,
    /// The driver's name and version, where it gives them.
    pub driver: String,
    /// Whether it is emulated on the CPU, and so shows correctness but never a GPU's speed.
    pub software: bool,
    handle: wgpu::Adapter,
    context: Arc<Mutex<Option<Context>>>,
}

/// Every adapter that can run compute shaders, best first.
pub fn adapters() -> Vec<Adapter> {
    let descriptor = wgpu::InstanceDescriptor {
        flags: wgpu::InstanceFlags::empty(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    }
    .with_env();
    let backends = descriptor.backends;
    let mut found = pollster::block_on(wgpu::Instance::new(descriptor).enumerate_adapters(backends));
    found.retain(|adapter| adapter.get_downlevel_capabilities().flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS));
    found.sort_by_key(|adapter| match adapter.get_info().device_type {
        wgpu::DeviceType::DiscreteGpu => 0,
        wgpu::DeviceType::IntegratedGpu => 1,
        wgpu::DeviceType::VirtualGpu | wgpu::DeviceType::Other => 2,
        wgpu::DeviceType::Cpu => 3,
    });
    found.into_iter().map(Adapter::describe).collect()
}

impl Adapter {
    fn describe(handle: wgpu::Adapter) -> Self {
        let info = handle.get_info();
        Self {
            name: info.name,
            api: format!("{:?}", info.backend),
            driver: format!("{} {}", info.driver, info.driver_info).trim().to_owned(),
            software: info.device_type == wgpu::DeviceType::Cpu,
            handle,
            context: Arc::default(),
        }
    }

    /// The device, which is opened when it is first needed, and again after it has failed.
    pub(crate) fn context(&self) -> Result<Context> {
        let mut open = self.context.lock().unwrap_or_else(PoisonError::into_inner);
        let working = open.take().filter(|context| context.check().is_ok());
        Ok(open.insert(working.map_or_else(|| Context::open(&self.handle), Ok)?).clone())
    }

    /// The adapter at `index` in [`adapters`].
    pub fn numbered(index: usize) -> Result<Self> {
        let mut found = adapters();
        match found.len() {
            0 => Err(Error::Gpu(
                "no GPU adapter was found: install your card's driver with Vulkan, Metal or DirectX 12 support, \
                 or use the cpu backend"
                    .into(),
            )),
            len if index >= len => Err(Error::Gpu(format!(
                "there is no adapter {index}: choose from 0 to {}, as `devices` lists them",
                len - 1
            ))),
            _ => Ok(found.swap_remove(index)),
        }
    }
}

impl std::fmt::Display for Adapter {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}, {}{}", self.name, self.api, if self.software { ", software adapter" } else { "" })
    }
}
