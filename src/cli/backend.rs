//! Choosing a backend, and the `devices` command.

use anyhow::Result;
use clap::{Args, ValueEnum};
use overhear::engine::{Adapter, Backend, SimdLevel, adapters};

use super::show::{print, table};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Choice {
    /// A hardware GPU if there is one, and otherwise the CPU
    Auto,
    /// Vector instructions on all cores
    Cpu,
    /// A shader scores the hypotheses, and the CPU proposes and resamples them
    Gpu,
    /// Plain f64 code, to check the others against
    Reference,
}

#[derive(Args)]
pub struct Device {
    /// Which GPU to use, by its number in `overhear devices`
    #[arg(long, value_name = "N", default_value_t = 0)]
    adapter: usize,
}

impl Device {
    pub fn backend(&self, choice: Choice) -> Result<Backend> {
        Ok(match choice {
            Choice::Auto => Adapter::numbered(self.adapter)
                .ok()
                .filter(|adapter| !adapter.software)
                .map_or_else(Backend::cpu, Backend::Gpu),
            Choice::Cpu => Backend::cpu(),
            Choice::Gpu => Backend::Gpu(Adapter::numbered(self.adapter)?),
            Choice::Reference => Backend::Reference,
        })
    }
}

/// The processor's name, as its maker gives it.
pub fn processor() -> String {
    let mut system = sysinfo::System::new();
    system.refresh_cpu_list(sysinfo::CpuRefreshKind::nothing());
    system.cpus().first().map_or(std::env::consts::ARCH, |cpu| cpu.brand().trim()).to_owned()
}

pub fn list() -> Result<()> {
    let levels: Vec<&str> = SimdLevel::available().into_iter().map(SimdLevel::name).collect();
    print(format_args!("CPU: {}, {} threads, {}", processor(), rayon::current_num_threads(), levels.join(", ")))?;
    let adapters = adapters();
    if adapters.is_empty() {
        return Ok(print("No GPU adapter: that needs a driver with Vulkan, Metal or DirectX 12 support.")?);
    }
    let row = |(number, adapter): (usize, Adapter)| {
        let kind = if adapter.software { "software" } else { "hardware" };
        [number.to_string(), adapter.name, adapter.api, kind.into(), adapter.driver]
    };
    Ok(print(table(["adapter", "name", "interface", "kind", "driver"], adapters.into_iter().enumerate().map(row)))?)
}
