//! Finding events in recordings.

mod feed;
pub(crate) mod judge;
pub(crate) mod tracker;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use feed::Feed;
use judge::{Heard, Segment, design};
use rayon::prelude::*;
use tracker::{Frames, Tracker};

use crate::audio::{self, Recording};
use crate::bench::Size;
use crate::engine::Backend;
use crate::error::{Error, Result, within};
use crate::events::Event;
use crate::features::{CORE, Cutter, Extractor, Piece};
use crate::filter::Filter;
use crate::grid::Grid;
use crate::model::Model;

/// A batch holds at least this many streams for each thread, so that few threads idle at its end.
const STREAMS_PER_THREAD: usize = 6;

/// And a GPU gets at most this many, which bounds the memory and the work lost to a failure.
const MAX_STREAMS: usize = 512;

/// How to detect.
#[derive(Clone, Debug)]
pub struct Options {
    /// Where the filter runs.
    pub backend: Backend,
    /// Whether the CPU finishes the work if a GPU is lost or runs out of memory.
    pub fall_back: bool,
    /// Hypotheses per frame, if not the model's own number.
    pub particles: Option<usize>,
    /// Decides every random choice.
    pub seed: u64,
    /// The one channel to listen to, from 0, instead of the mean of all.
    pub channel: Option<usize>,
    /// Events of lower confidence are left out.
    pub min_confidence: f32,
    /// Seconds from one cut of a long recording to the next, if not the usual.
    pub stream_seconds: Option<f64>,
}

impl Options {
    fn core(&self, model: &Model) -> usize {
        self.stream_seconds.map_or(CORE, |seconds| model.settings.features.frames_in(seconds).max(1))
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            backend: Backend::cpu(),
            fall_back: false,
            particles: None,
            seed: 0,
            channel: None,
            min_confidence: 0.0,
            stream_seconds: None,
        }
    }
}

/// The filter's work on `seconds` of audio in some recordings, for [`fastest`](crate::bench::fastest) to judge.
pub fn job(model: &Model, options: &Options, recordings: usize, seconds: f64) -> Size {
    let settings = &model.settings;
    let frames = settings.features.frames_in(seconds);
    let streams = recordings.max(frames / options.core(model)).max(1);
    let particles = options.particles.unwrap_or(settings.particles);
    Size { particles, streams, classes: settings.sources(), bands: settings.mixture_bands(), frames: frames / streams }
}

/// What was heard in one recording.
#[derive(Clone, Debug, PartialEq)]
pub struct Detection {
    /// The recording's length in seconds.
    pub duration: f64,
    /// Its events, in order of onset.
    pub events: Vec<Event>,
}

/// A model made ready on a backend. It works on the threads of the current rayon pool.
pub struct Detector {
    model: Model,
    extractor: Extractor,
    filter: Filter,
    fall_back: bool,
    /// The CPU's filter, once it has taken over, and why it did.
    spare: OnceLock<(Filter, String)>,
    seed: u64,
    channel: Option<usize>,
    min_confidence: f32,
    core: usize,
}

impl Detector {
    /// Checks the model and opens the backend.
    pub fn new(mut model: Model, options: &Options) -> Result<Self> {
        model.check()?;
        {
            let m = &mut model.settings.moves;
            m.temper = crate::knob("DBETA", m.temper);
            m.birth = crate::knob("DBIRTH", m.birth);
            m.death = crate::knob("DDEATH", m.death);
        } //KNOB
        within("the least confidence", options.min_confidence, 0.0, 1.0)?;
        model.settings.particles = options.particles.unwrap_or(model.settings.particles);
        let settings = &model.settings;
        options
            .stream_seconds
            .map_or(Ok(()), |seconds| within("a stream's length in seconds", seconds, 5.0, 3600.0))?;
        Ok(Self {
            filter: Filter::new(&options.backend, &design(settings, &model.mixtures))?,
            fall_back: options.fall_back,
            spare: OnceLock::new(),
            extractor: Extractor::new(settings.features)?,
            core: options.core(&model),
            seed: options.seed,
            channel: options.channel,
            min_confidence: options.min_confidence,
            model,
        })
    }

    /// The model.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The backend that it now runs on.
    pub fn backend(&self) -> &Backend {
        self.filter().engine().backend()
    }

    /// Why the CPU took over from the GPU, if it has.
    pub fn fell_back(&self) -> Option<&str> {
        self.spare.get().map(|(_, cause)| cause.as_str())
    }

    /// Listens to mono samples, with full scale at 1.
    pub fn detect(&self, samples: &[f32], sample_rate: u32) -> Result<Detection> {
        let mut cutter = self.cutter(sample_rate)?;
        let mut tracker = Tracker::new(&self.model.settings);
        let mut pieces = Vec::new();
        for block in samples.chunks(1 << 16).map(Some).chain([None]) {
            match block {
                Some(block) => cutter.push(&block.iter().copied().map(audio::sanitise).collect::<Vec<_>>()),
                None => pieces.push(cutter.finish()),
            }
            pieces.extend(std::iter::from_fn(|| cutter.cut()));
            if block.is_none() || pieces.len() >= self.batch_streams() {
                let segments: Vec<_> =
                    pieces.par_drain(..).map(|piece| self.hear(piece, sample_rate)).collect::<Result<_>>()?;
                self.judge(&segments.iter().collect::<Vec<_>>())?.iter().for_each(|frames| tracker.push(frames));
            }
        }
        let duration = samples.len() as f64 / f64::from(sample_rate);
        Ok(self.finish(tracker, duration))
    }

    /// Listens to many recordings, of any length, and hands each one's result to `done`, in order.
    ///
    /// A recording that cannot be read gives `done` its error, and the rest go on. A failure of the backend or of
    /// `done` ends the run.
    pub fn detect_files<E: From<Error>>(
        &self,
        recordings: &[Recording],
        mut done: impl FnMut(&Recording, Result<Detection>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut feed = Feed::new(self, recordings);
        let mut trackers = BTreeMap::new();
        let (mut finished, mut reported) = (BTreeMap::new(), 0);
        let mut batch = feed.batch(self.batch_streams());
        while !batch.is_empty() {
            let segments: Vec<&Heard> = batch.iter().flat_map(|delivery| &delivery.segments).collect();
            let (next, frames) = rayon::join(|| feed.batch(self.batch_streams()), || self.judge(&segments));
            let mut frames = frames?.into_iter();
            for delivery in std::mem::replace(&mut batch, next) {
                let mut tracker =
                    trackers.remove(&delivery.recording).unwrap_or_else(|| Tracker::new(&self.model.settings));
                frames.by_ref().take(delivery.segments.len()).for_each(|frames| tracker.push(&frames));
                if let Ok(dir) = std::env::var("DUMP") {
                    std::fs::write(
                        format!("{dir}/{}.f32", recordings[delivery.recording].name),
                        bytemuck::cast_slice(&tracker.dump),
                    )
                    .unwrap();
                } //KNOB
                match delivery.end {
                    None => _ = trackers.insert(delivery.recording, tracker),
                    Some(end) => {
                        let detection = end.map(|duration| self.finish(tracker, duration));
                        finished.insert(delivery.recording, detection);
                    }
                }
            }
            while let Some(detection) = finished.remove(&reported) {
                done(&recordings[reported], detection)?;
                reported += 1;
            }
        }
        Ok(())
    }

    fn finish(&self, tracker: Tracker, duration: f64) -> Detection {
        let mut events = tracker.finish(duration);
        events.retain(|event| event.confidence >= Some(self.min_confidence));
        Detection { duration, events }
    }

    fn batch_streams(&self) -> usize {
        self.filter().appetite().min(MAX_STREAMS).max(STREAMS_PER_THREAD * rayon::current_num_threads())
    }

    fn cutter(&self, sample_rate: u32) -> Result<Cutter> {
        let features = self.model.settings.features;
        within("the sample rate", sample_rate, *audio::RATES.start(), *audio::RATES.end())?;
        if features.bands_within(sample_rate) == 0 {
            let lowest = features.low_hz;
            return Err(Error::Invalid(format!(
                "a recording at {sample_rate} Hz holds none of the model's bands, which start at {lowest:.0} Hz"
            )));
        }
        Ok(Cutter::new(features, sample_rate, self.core))
    }

    fn hear(&self, Piece { number, samples, core }: Piece, sample_rate: u32) -> Result<Heard> {
        let power = self.extractor.power(&samples, sample_rate)?;
        drop(samples);
        let bands = self.extractor.features().bands_within(sample_rate);
        let core = core.start.min(power.len())..core.end.min(power.len());
        Ok(Heard::new(
            &self.model,
            &Segment { number, power: Grid::from_fn(power.len(), bands, |row, band| power[row][band]), core },
        ))
    }

    fn judge(&self, heard: &[&Heard]) -> Result<Vec<Frames>> {
        let settings = &self.model.settings;
        let streams: Vec<_> = heard.par_iter().map(|heard| heard.stream(settings, self.seed)).collect();
        let posteriors = match self.filter().run(&streams) {
            Err(Error::Gpu(cause)) if self.fall_back => {
                let spare = Filter::new(&Backend::cpu(), &design(settings, &self.model.mixtures))?;
                self.spare.get_or_init(|| (spare, cause)).0.run(&streams)?
            }
            other => other?,
        };
        Ok(heard.par_iter().zip(posteriors).map(|(heard, posterior)| heard.frames(settings, &posterior)).collect())
    }

    fn filter(&self) -> &Filter {
        self.spare.get().map_or(&self.filter, |(spare, _)| spare)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::adapter;
    use crate::{synth, train};

    #[test]
    fn a_lost_gpu_is_an_error_unless_the_cpu_may_finish() {
        let Some(adapter) = adapter() else { return };
        let clips = tempfile::tempdir().unwrap();
        synth::write_clips(clips.path(), 2).unwrap();
        let options = train::Options { no_guide: true, ..Default::default() };
        let model = train::train(&train::Listing::from_folders(clips.path()).unwrap(), &options, drop).unwrap().model;
        let listen = |detector: &Detector| detector.detect(&synth::figure_3(0).0, synth::SAMPLE_RATE);
        let on_cpu = listen(&Detector::new(model.clone(), &Options::default()).unwrap()).unwrap();
        for backend in [Backend::Gpu, Backend::GpuResident] {
            for fall_back in [false, true] {
                let options = Options { backend: backend(adapter.clone()), fall_back, ..Options::default() };
                let detector = Detector::new(model.clone(), &options).unwrap();
                assert!(listen(&detector).is_ok() && detector.fell_back().is_none());
                detector.filter.engine().lose_device();
                match listen(&detector) {
                    Ok(detection) => assert!(fall_back && detection == on_cpu && detector.fell_back().is_some()),
                    Err(error) => assert!(!fall_back && matches!(error, Error::Gpu(_))),
                }
            }
        }
    }
}
