//! Choosing a backend, and the `devices` command.

use anyhow::Result;
use clap::{Args, ValueEnum};
use overhear::bench::fastest;
use overhear::detect::{Options, job};
use overhear::engine::{Adapter, Backend, SimdLevel, adapters};
use overhear::{Detector, Error, Model};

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
    /// Which GPU to use, by its number in `overhear devices`
    #[arg(long, value_name = "N", default_value_t = 0)]
    adapter: usize,
}

impl Device {
    /// The backends that a choice stands for: one, unless it is `auto` and there is a hardware GPU.
    pub fn all(&self, choice: Choice) -> Result<Vec<Backend>> {
        Ok(match choice {
            Choice::Auto => {
                let hardware = Adapter::numbered(self.adapter).into_iter().filter(|adapter| !adapter.software);
                [Backend::cpu()]
                    .into_iter()
                    .chain(hardware.flat_map(|gpu| [Backend::Gpu(gpu.clone()), Backend::GpuResident(gpu)]))
                    .collect()
            }
            Choice::Cpu => vec![Backend::cpu()],
            Choice::Gpu => vec![Backend::Gpu(Adapter::numbered(self.adapter)?)],
            Choice::GpuResident => vec![Backend::GpuResident(Adapter::numbered(self.adapter)?)],
            Choice::Reference => vec![Backend::Reference],
        })
    }

    /// Readies a model for `seconds` of audio in some recordings. Only `auto` may turn from a GPU to the CPU.
    pub fn detector(
        &self,
        choice: Choice,
        model: Model,
        options: Options,
        (recordings, seconds): (usize, f64),
    ) -> Result<Detector> {
        if choice != Choice::Auto {
            return Ok(Detector::new(model, &Options { backend: self.all(choice)?.remove(0), ..options })?);
        }
        let backend = fastest(job(&model, &options, recordings, seconds), || Adapter::numbered(self.adapter).ok());
        match Detector::new(model.clone(), &Options { backend, fall_back: true, ..options }) {
            Err(Error::Gpu(cause)) => {
                note(format_args!("going on with the CPU, since {cause}"));
                Ok(Detector::new(model, &Options { backend: Backend::cpu(), ..options })?)
            }
            other => Ok(other?),
        }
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
