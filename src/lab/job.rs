//! Timing the whole of detection, and each of its stages.

use serde::Serialize;

use crate::audio::{self, Input};
use crate::engine::{Backend, Phases, Traffic};
use crate::error::{Result, within};
use crate::model::Model;
use crate::pipeline::Options;
use crate::sounds::Detector;
use crate::synth;

const SAMPLE_RATE: u32 = 48_000;

/// Seconds by the host's clock and, on a GPU, in its compute passes.
#[derive(Clone, Debug, Serialize)]
pub struct Stage {
    pub name: &'static str,
    pub seconds: f64,
    pub device_seconds: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Job {
    pub backend: &'static str,
    pub audio_seconds: f64,
    /// The median of the whole job, in which the stages overlap.
    pub seconds: f64,
    pub events: usize,
    /// From a run in which they do not.
    pub stages: Vec<Stage>,
    pub traffic: Traffic,
}

/// A synthetic dog and bird, which call again and again.
pub fn recording(seconds: f64) -> Result<Vec<f32>> {
    within("the job's length in seconds", seconds, 1.0, 7200.0)?;
    let scenes: Vec<f32> = (0..4).flat_map(|seed| synth::figure_3(seed).0).collect();
    let scenes = audio::resample(&scenes, synth::SAMPLE_RATE, SAMPLE_RATE)?;
    Ok(scenes.into_iter().cycle().take((seconds * f64::from(SAMPLE_RATE)) as usize).collect())
}

/// Detects the built-in classes in a [`recording`].
pub fn measure(backend: &Backend, samples: &[f32], repeats: usize) -> Result<Job> {
    within("the repeats", repeats, 1, 1000)?;
    let detector = Detector::new(Model::built_in()?, &Options { backend: backend.clone(), ..Options::default() })?;
    let (sounds, mut stages) = (&detector.front.stages, Vec::new());
    let (mut seconds, mut done) = ([0.0; 4], |name: &'static str, seconds: f64| {
        backend
            .take_traffic(true)
            .map(|traffic| stages.push(Stage { name, seconds, device_seconds: traffic.device_seconds }))
    });
    backend.take_traffic(true)?;
    let pieces = Phases::time(&mut seconds[0], || detector.features(Input::Samples(samples.into(), SAMPLE_RATE)))?;
    done("features", seconds[0])?;
    let batch = Vec::from_iter(&pieces);
    let guided = Phases::time(&mut seconds[1], || sounds.guidance(&batch))?;
    done("guide", seconds[1])?;
    let posteriors = Phases::time(&mut seconds[2], || sounds.posteriors(&batch, &guided))?;
    done("filter", seconds[2])?;
    Phases::time(&mut seconds[3], || sounds.scores(&batch, &guided.guidance, posteriors))?;
    done("fusion", seconds[3])?;

    let (mut runs, mut events) = (vec![0.0; repeats], 0);
    for seconds in &mut runs {
        backend.take_traffic(false)?;
        events = Phases::time(seconds, || detector.detect(samples, SAMPLE_RATE))?.events.len();
    }
    runs.sort_by(f64::total_cmp);
    let (audio_seconds, traffic) = (samples.len() as f64 / f64::from(SAMPLE_RATE), backend.take_traffic(false)?);
    Ok(Job { backend: backend.name(), audio_seconds, seconds: runs[repeats / 2], events, stages, traffic })
}
