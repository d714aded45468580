//! Choosing a backend, and the `devices` command.

use std::sync::OnceLock;

use crate::engine::{Adapter, Backend, SimdLevel, adapters};
use crate::error::Error;
use crate::lab::bench::{Size, fastest};
use crate::pipeline::Options;
use anyhow::Result;
use clap::{Args, ValueEnum};

use super::show::{note, print, table};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Choice {
    /// The fastest for the job, and never a software adapter
    Auto,
    /// Vector instructions on all cores
    Cpu,
    /// A shader scores the hypotheses, and the CPU proposes and resamples them
    Gpu,
    /// Shaders run the whole filter
    GpuResident,
    /// Plain f64 code, to check the others against
    Reference,
}

#[derive(Args)]
pub struct Device {
    /// Kept, so that all work shares one open device.
    #[arg(skip)]
    found: OnceLock<Adapter>,
    /// Which GPU to use, by its number in `overhear devices`
    #[arg(long, value_name = "N", default_value_t = 0)]
    adapter: usize,
}

impl Device {
    fn adapter(&self) -> crate::Result<Adapter> {
        let adapter = self.found.get().cloned().map_or_else(|| Adapter::numbered(self.adapter), Ok)?;
        Ok(self.found.get_or_init(|| adapter).clone())
    }

    /// The backends that a choice stands for: one, unless it is `auto` and there is a hardware GPU.
    pub fn all(&self, choice: Choice) -> Result<Vec<Backend>> {
        Ok(match choice {
            Choice::Auto => {
                let hardware = self.adapter().into_iter().filter(|adapter| !adapter.software);
                [Backend::cpu()]
                    .into_iter()
                    .chain(hardware.flat_map(|gpu| [Backend::Gpu(gpu.clone()), Backend::GpuResident(gpu)]))
                    .collect()
            }
            Choice::Cpu => vec![Backend::cpu()],
            Choice::Gpu => vec![Backend::Gpu(self.adapter()?)],
            Choice::GpuResident => vec![Backend::GpuResident(self.adapter()?)],
            Choice::Reference => vec![Backend::Reference],
        })
    }

    /// Has `make` ready a recogniser on the chosen backend. Only `auto` may turn from a GPU to the CPU, and without
    /// a `job` for the filter it is the CPU.
    pub fn open<R>(
        &self,
        choice: Choice,
        job: Option<Size>,
        options: Options,
        make: impl Fn(&Options) -> crate::Result<R>,
    ) -> Result<R> {
        if choice != Choice::Auto {
            return Ok(make(&Options { backend: self.all(choice)?.remove(0), ..options })?);
        }
        let backend = job.map_or_else(Backend::cpu, |job| fastest(job, || self.adapter().ok()));
        match make(&Options { backend, fall_back: true, ..options.clone() }) {
            Err(Error::Gpu(cause)) => {
                note(format_args!("going on with the CPU, since {cause}"));
                Ok(make(&Options { backend: Backend::cpu(), ..options })?)
            }
            other => Ok(other?),
        }
    }

    /// The same, for `auto` in a run that began on the backend of this name.
    pub fn reopen<R>(&self, name: &str, options: Options, make: impl Fn(&Options) -> crate::Result<R>) -> Result<R> {
        let choice = Choice::from_str(name, false).map_err(anyhow::Error::msg)?;
        self.open(choice, None, Options { fall_back: true, ..options }, make)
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
