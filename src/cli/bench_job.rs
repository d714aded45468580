//! The part of `bench` that times the whole job.

use anyhow::Result;

use super::show::{length, table};
use crate::engine::Backend;
use crate::lab::job::{self, Job, Stage};

pub fn measure(backends: &[Backend], seconds: f64, repeats: usize) -> Result<Vec<Job>> {
    let samples = job::recording(seconds)?;
    backends.iter().map(|backend| Ok(job::measure(backend, &samples, repeats)?)).collect()
}

pub fn report(jobs: &[Job]) -> String {
    let stage = |stage: &Stage| match stage.device_seconds {
        0.0 => format!("{:.1}", 1e3 * stage.seconds),
        device => format!("{:.1} ({:.1})", 1e3 * stage.seconds, 1e3 * device),
    };
    let row = |Job { backend, audio_seconds, seconds, events, stages, traffic }: &Job| {
        let mut cells = vec![backend.to_string(), format!("{:.0}", audio_seconds / seconds), events.to_string()];
        cells.extend(
            stages
                .iter()
                .map(stage)
                .chain([traffic.dispatches, traffic.submissions, traffic.allocations].map(|count| count.to_string())),
        );
        cells.extend([traffic.bytes_up, traffic.bytes_down].map(|bytes| format!("{:.1}", bytes as f64 / 1e6)));
        cells
    };
    let header =
        "backend,x real time,events,features,guide,filter,fusion,dispatches,submissions,allocations,MB up,MB down";
    format!(
        "detect, on {} at 48 kHz\n{}\n\nStages are in ms, from a run in which they do not overlap. A GPU's own time is in brackets.",
        length(jobs[0].audio_seconds),
        table(header.split(','), jobs.iter().map(row))
    )
}
