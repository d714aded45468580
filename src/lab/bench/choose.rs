//! Which backend wins, for a job or across a sweep.

use super::{Measurement, Size, Workload, rates};
use crate::engine::{Adapter, Backend};
use crate::error::Result;
use crate::filter::Filter;

/// Particle-steps that take one thread about a second: several times what opening a GPU costs.
const WORTH_A_GPU: f64 = 5e7;

/// A GPU must be this many times faster than the best so far. Near ties then fall the same way in every run.
const ADVANTAGE: f64 = 1.3;

/// The backend that would finish a job first: the CPU for a small one, and otherwise the winner of a short race.
///
/// `adapter` is asked only for a large job. One that is software, or that fails, never wins.
pub fn fastest(job: Size, adapter: impl FnOnce() -> Option<Adapter>) -> Backend {
    let steps = job.particles as f64 * job.streams as f64 * job.frames as f64;
    if steps < WORTH_A_GPU * rayon::current_num_threads() as f64 {
        return Backend::cpu();
    }
    let Some(adapter) = adapter().filter(|adapter| !adapter.software) else { return Backend::cpu() };
    let entrants = [Backend::cpu(), Backend::GpuResident(adapter.clone()), Backend::Gpu(adapter)];
    winner(entrants.into_iter().filter_map(|backend| Some((pace(&backend, job).ok()?, backend))))
        .unwrap_or_else(Backend::cpu)
}

fn winner<T>(entrants: impl Iterator<Item = (f64, T)>) -> Option<T> {
    entrants.reduce(|best, next| if next.0 > ADVANTAGE * best.0 { next } else { best }).map(|(_, backend)| backend)
}

/// Particle-steps per second over a few frames of as many streams as the job would run at once.
fn pace(backend: &Backend, job: Size) -> Result<f64> {
    let work = Workload::new(job.classes.max(2), job.bands)?;
    let filter = Filter::new(backend, &work.filter_spec(job.particles))?;
    let count = job.streams.clamp(1, filter.batch_size().min(512));
    let frames = ((1 << 22) / (count * job.particles)).clamp(4, 64);
    let streams: Vec<_> = (0..count).map(|number| work.stream(number, frames)).collect();
    Ok(rates(job.particles * count * frames, 2, || filter.run(&streams).map(drop))?[1])
}

/// The fewest particles from which `backend` beats the CPU at every larger number measured, among the results whose
/// streams, classes and bands are those of `like`.
pub fn crossover(results: &[Measurement], backend: &str, like: Size) -> Option<usize> {
    let alike = |result: &&Measurement| Size { particles: like.particles, frames: like.frames, ..result.size } == like;
    let on_cpu = |particles: usize| {
        results.iter().filter(alike).find(|cpu| cpu.backend == "cpu" && cpu.size.particles == particles)
    };
    let ours = results.iter().filter(alike).filter(|result| result.backend == backend);
    let mut races: Vec<_> = ours
        .filter_map(|ours| Some((ours.size.particles, ours.step_per_s > on_cpu(ours.size.particles)?.step_per_s)))
        .collect();
    races.sort_unstable();
    races.iter().rev().take_while(|(_, won)| *won).last().map(|(particles, _)| *particles)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::adapter;

    const SMALL: Size = Size { particles: 256, streams: 2, classes: 4, bands: 8, frames: 100 };
    const LARGE: Size = Size { frames: 1 << 30, ..SMALL };

    #[test]
    fn a_small_job_never_opens_a_gpu_and_a_near_tie_stays_put() {
        assert_eq!(fastest(SMALL, || panic!("it asked for an adapter")).name(), "cpu");
        assert_eq!(fastest(LARGE, || None).name(), "cpu");
        assert_eq!(winner([(10.0, "cpu"), (11.0, "gpu")].into_iter()), Some("cpu"));
        assert_eq!(winner([(10.0, "cpu"), (50.0, "gpu-resident"), (20.0, "gpu")].into_iter()), Some("gpu-resident"));
    }

    #[test]
    fn every_backend_can_race_but_a_software_adapter_may_not() {
        let Some(mut adapter) = adapter() else { return };
        for backend in [Backend::Gpu(adapter.clone()), Backend::GpuResident(adapter.clone())] {
            pace(&backend, LARGE).unwrap();
        }
        adapter.software = true;
        assert_eq!(fastest(LARGE, || Some(adapter)).name(), "cpu");
    }

    #[test]
    fn the_crossover_is_where_the_lead_becomes_lasting() {
        let base = crate::lab::bench::measure(&Backend::cpu(), SMALL, 1).unwrap();
        let result = |backend, particles, step_per_s| Measurement {
            backend,
            size: Size { particles, ..SMALL },
            step_per_s,
            ..base.clone()
        };
        let paces = [(1, 9.0), (2, 1.0), (3, 6.0), (4, 7.0)];
        let results: Vec<_> =
            paces.into_iter().flat_map(|(size, pace)| [result("cpu", size, 5.0), result("gpu", size, pace)]).collect();
        assert_eq!(crossover(&results, "gpu", SMALL), Some(3));
        assert_eq!(crossover(&results[..4], "gpu", SMALL), None);
    }
}
