//! Running stages over whole recordings.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::accumulate::Accumulator;
use super::batches::{Batches, FrontEnd};
use super::detection::{Detail, Detection};
use super::live::Listener;
use super::options::Options;
use super::stages::Stages;
use crate::audio::{Input, Recording};
use crate::engine::Backend;
use crate::error::{Error, Result, within};
use crate::features::Extractor;

/// Finds events in samples, files and live feeds, on the threads of the current rayon pool.
pub struct Recogniser<S> {
    pub(crate) front: Arc<FrontEnd<S>>,
}

impl<S: Stages> Recogniser<S> {
    pub(crate) fn with_stages(stages: S, options: &Options) -> Result<Self> {
        within("the least confidence", options.min_confidence, 0.0, 1.0)?;
        let classes = stages.legend().classes;
        if let Some(stranger) = options.thresholds.0.keys().find(|&name| classes.iter().all(|class| class.0 != *name)) {
            return Err(Error::Invalid(format!(
                "there is a threshold for {stranger:?}, and the model has no such class"
            )));
        }
        let mut plan = stages.plan();
        if let Some(seconds) = options.stream_seconds {
            within("a stream's length in seconds", seconds, 5.0, 3600.0)?;
            plan.core = plan.features.frames_in(seconds).max(1);
        }
        let extractor = Extractor::new(plan.features)?;
        Ok(Self { front: Arc::new(FrontEnd { stages, plan, extractor, options: options.clone() }) })
    }

    /// Listens to mono samples, with full scale at 1.
    pub fn detect(&self, samples: &[f32], sample_rate: u32) -> Result<Detection> {
        let mut found = Ok(Detection::default());
        self.detect_inputs(&[Input::Samples(samples.into(), sample_rate)], drop, |_, detection| {
            found = detection;
            ControlFlow::Break(())
        })?;
        found
    }

    /// Listens to many recordings, of any length, and hands each one's result to `done`, in order, until it says to
    /// stop. `progress` is told the seconds of audio heard so far.
    ///
    /// A recording that cannot be read gives `done` its error, and the rest go on. A failure of the backend ends the run.
    pub fn detect_files(
        &self,
        recordings: &[Recording],
        progress: impl FnMut(f64),
        mut done: impl FnMut(&Recording, Result<Detection>) -> ControlFlow<()>,
    ) -> Result<()> {
        let time_expansion = self.front.options.time_expansion;
        let inputs: Vec<Input> =
            recordings.iter().map(|recording| Input::file(&recording.path, time_expansion)).collect();
        self.detect_inputs(&inputs, progress, |number, detection| done(&recordings[number], detection))
    }

    /// Starts listening to a live feed at some rate. The listener can outlive this.
    pub fn listener(&self, sample_rate: u32) -> Result<Listener<S>> {
        Listener::new(self.front.clone(), sample_rate)
    }

    /// Changes what it keeps besides events, which can depend on its own frames. No listener may have started.
    pub(crate) fn set_detail(&mut self, detail: Detail) {
        Arc::get_mut(&mut self.front).expect("no listener shares it").options.detail = detail;
    }

    /// The classes that it looks for, in the order of [`Detection::probabilities`].
    pub fn classes(&self) -> Vec<String> {
        self.front.stages.legend().classes.into_iter().map(|class| class.0).collect()
    }

    /// The time from one frame to the next.
    pub fn frame_seconds(&self) -> f64 {
        self.front.plan.features.step()
    }

    /// The backend that it now runs on.
    pub fn backend(&self) -> Backend {
        self.front.stages.backend().0
    }

    /// Why the CPU took over from the GPU, if it has.
    pub fn fell_back(&self) -> Option<&str> {
        self.front.stages.backend().1
    }

    /// Text that changes with the model, and with any option but the backend that can change a result.
    pub(crate) fn fingerprint(&self) -> String {
        let Options { seed, channel, time_expansion, min_confidence, doubtful, ref thresholds, .. } =
            self.front.options;
        format!(
            "{} {seed} {channel:?} {time_expansion:?} {min_confidence} {doubtful} {thresholds} {}",
            self.front.stages.fingerprint(),
            self.front.plan.core
        )
    }

    /// The first stage alone, for all pieces of a recording.
    pub(crate) fn features(&self, input: Input) -> Result<Vec<S::Features>> {
        let (inputs, mut all) = ([input], Vec::new());
        let mut batches = Batches::new(&self.front, &inputs);
        for part in std::iter::from_fn(|| Some(batches.read()).filter(|batch| !batch.is_empty())).flatten() {
            part.end.transpose()?;
            all.extend(part.pieces.into_iter().map(|piece| piece.features));
        }
        Ok(all)
    }

    /// As [`detect_files`](Self::detect_files), for files and samples alike, which `done` knows by their position.
    pub fn detect_inputs(
        &self,
        inputs: &[Input],
        mut progress: impl FnMut(f64),
        mut done: impl FnMut(usize, Result<Detection>) -> ControlFlow<()>,
    ) -> Result<()> {
        let FrontEnd { stages, plan, options, .. } = &*self.front;
        let (mut batches, legend) = (Batches::new(&self.front, inputs), stages.legend());
        let (mut open, mut finished, mut reported, mut frames) = (BTreeMap::new(), BTreeMap::new(), 0, 0);
        let mut batch = batches.read();
        while !batch.is_empty() {
            let features: Vec<_> = batch.iter().flat_map(|part| &part.pieces).map(|piece| &piece.features).collect();
            options.go_on()?;
            // One batch is inferred while the next is being read.
            let (next, inferred) = rayon::join(|| batches.read(), || stages.infer(&features));
            let mut inferred = inferred?.into_iter();
            for part in std::mem::replace(&mut batch, next) {
                let mut so_far =
                    open.remove(&part.input).unwrap_or_else(|| Accumulator::new(stages.decoder(), options, &legend));
                frames += part.frames();
                part.pieces
                    .into_iter()
                    .zip(&mut inferred)
                    .for_each(|(piece, answer)| so_far.push(answer, piece.levels));
                match part.end {
                    Some(end) => _ = finished.insert(part.input, end.map(|summary| so_far.finish(summary))),
                    None => _ = open.insert(part.input, so_far),
                }
            }
            progress(frames as f64 * plan.features.step());
            while let Some(detection) = finished.remove(&reported) {
                if done(reported, detection).is_break() {
                    return Ok(());
                }
                reported += 1;
            }
        }
        Ok(())
    }
}
