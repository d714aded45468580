//! Finding events in recordings.

mod detection;
mod feed;
pub(crate) mod judge;
mod live;
pub(crate) mod tracker;

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::OnceLock;

use detection::Keeper;
pub use detection::{Detail, Detection, SPECTROGRAM_STEP_DB};
use feed::Feed;
use judge::{Heard, Segment, design};
pub use live::{Listener, Update};
use rayon::prelude::*;
use tracker::Frames;

use crate::audio::{self, Recording};
use crate::bench::Size;
use crate::clock::Clock;
use crate::engine::Backend;
use crate::error::{Error, Result, within};
use crate::events::Event;
use crate::features::{CORE, Cutter, Extractor, Piece};
use crate::filter::Filter;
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
    /// What to keep besides events.
    pub detail: Detail,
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
            detail: Detail::Events,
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

/// A model made ready on a backend. It works on the threads of the current rayon pool.
pub struct Detector {
    model: Model,
    extractor: Extractor,
    filter: Filter,
    options: Options,
    /// The CPU's filter, once it has taken over, and why it did.
    spare: OnceLock<(Filter, String)>,
    core: usize,
}

impl Detector {
    /// Checks the model and opens the backend.
    pub fn new(mut model: Model, options: &Options) -> Result<Self> {
        model.check()?;
        within("the least confidence", options.min_confidence, 0.0, 1.0)?;
        model.settings.particles = options.particles.unwrap_or(model.settings.particles);
        let settings = &model.settings;
        options
            .stream_seconds
            .map_or(Ok(()), |seconds| within("a stream's length in seconds", seconds, 5.0, 3600.0))?;
        Ok(Self {
            filter: Filter::new(&options.backend, &design(settings, &model.mixtures))?,
            options: options.clone(),
            spare: OnceLock::new(),
            extractor: Extractor::new(settings.features)?,
            core: options.core(&model),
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

    /// Text that changes with the model, and with any option but the backend that can change a result.
    pub fn fingerprint(&self) -> String {
        let Options { seed, channel, min_confidence, .. } = self.options;
        let bytes = self.model.to_bytes();
        format!("{:08x}-{} {seed} {channel:?} {min_confidence} {}", crc32fast::hash(&bytes), bytes.len(), self.core)
    }

    /// Listens to mono samples, with full scale at 1.
    pub fn detect(&self, samples: &[f32], sample_rate: u32) -> Result<Detection> {
        let (mut cutter, mut keeper, mut pieces) = (self.cutter(sample_rate)?, self.keeper(), Vec::new());
        for block in samples.chunks(1 << 16).map(Some).chain([None]) {
            match block {
                Some(block) => cutter.push(&block.iter().copied().map(audio::sanitise).collect::<Vec<_>>()),
                None => pieces.push(cutter.finish()),
            }
            pieces.extend(std::iter::from_fn(|| cutter.cut()));
            if block.is_none() || pieces.len() >= self.batch_streams() {
                let heard: Vec<_> =
                    pieces.par_drain(..).map(|piece| self.hear(piece, sample_rate)).collect::<Result<_>>()?;
                heard
                    .iter()
                    .zip(self.judge(&heard.iter().collect::<Vec<_>>())?)
                    .for_each(|(heard, frames)| keeper.push(heard, &frames));
            }
        }
        Ok(self.finish(keeper, samples.len() as f64 / f64::from(sample_rate), None))
    }

    /// Listens to many recordings, of any length, and hands each one's result to `done`, in order, until it says to
    /// stop. `progress` is told the seconds of audio heard so far.
    ///
    /// A recording that cannot be read gives `done` its error, and the rest go on. A failure of the backend ends the run.
    pub fn detect_files(
        &self,
        recordings: &[Recording],
        mut progress: impl FnMut(f64),
        mut done: impl FnMut(&Recording, Result<Detection>) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut feed = Feed::new(self, recordings);
        let (mut keepers, mut finished, mut reported, mut frames_heard) = (BTreeMap::new(), BTreeMap::new(), 0, 0);
        let mut batch = feed.batch(self.batch_streams());
        while !batch.is_empty() {
            let segments: Vec<&Heard> = batch.iter().flat_map(|delivery| &delivery.segments).collect();
            frames_heard += segments.iter().map(|heard| heard.core.len()).sum::<usize>();
            let (next, frames) = rayon::join(|| feed.batch(self.batch_streams()), || self.judge(&segments));
            let mut frames = frames?.into_iter();
            for delivery in std::mem::replace(&mut batch, next) {
                let mut keeper = keepers.remove(&delivery.recording).unwrap_or_else(|| self.keeper());
                delivery.segments.iter().zip(&mut frames).for_each(|(heard, frames)| keeper.push(heard, &frames));
                match delivery.end {
                    None => _ = keepers.insert(delivery.recording, keeper),
                    Some(end) => {
                        _ = finished.insert(
                            delivery.recording,
                            end.map(|(duration, start)| self.finish(keeper, duration, start)),
                        )
                    }
                }
            }
            progress(frames_heard as f64 * self.model.settings.features.step());
            while let Some(detection) = finished.remove(&reported) {
                if done(&recordings[reported], detection).is_break() {
                    return Ok(());
                }
                reported += 1;
            }
        }
        Ok(())
    }

    fn keeper(&self) -> Keeper<'_> {
        Keeper::new(&self.model.settings, self.options.detail)
    }

    fn finish(&self, mut keeper: Keeper, duration: f64, start_time: Option<Clock>) -> Detection {
        let events = keeper.tracker.finish(duration).into_iter().filter(|event| self.is_confident(event));
        let events = events
            .map(|event| Event { clock_time: start_time.map(|start| start.after(event.onset)), ..event })
            .collect();
        Detection { duration, start_time, channel: self.options.channel, events, detail: keeper.detail }
    }

    fn is_confident(&self, event: &Event) -> bool {
        event.confidence >= Some(self.options.min_confidence)
    }

    fn batch_streams(&self) -> usize {
        self.filter().appetite().min(MAX_STREAMS).max(STREAMS_PER_THREAD * rayon::current_num_threads())
    }

    fn cutter(&self, sample_rate: u32) -> Result<Cutter> {
        self.check_rate(sample_rate).map(|()| Cutter::new(self.model.settings.features, sample_rate, self.core))
    }

    fn check_rate(&self, sample_rate: u32) -> Result<()> {
        let features = self.model.settings.features;
        within("the sample rate", sample_rate, *audio::RATES.start(), *audio::RATES.end())?;
        if features.bands_within(sample_rate) == 0 {
            let lowest = features.low_hz;
            return Err(Error::Invalid(format!(
                "a recording at {sample_rate} Hz holds none of the model's bands, which start at {lowest:.0} Hz"
            )));
        }
        Ok(())
    }

    fn hear(&self, Piece { number, samples, core }: Piece, sample_rate: u32) -> Result<Heard> {
        let power = self.extractor.power(&samples, sample_rate)?;
        drop(samples);
        let bands = self.extractor.features().bands_within(sample_rate);
        let core = core.start.min(power.len())..core.end.min(power.len());
        let pictured = matches!(self.options.detail, Detail::Spectrogram { .. })
            .then(|| detection::levels(&power.slice(core.clone())));
        let mut heard =
            Heard::new(&self.model, &Segment { number, power: power.part(0..power.len(), bands), past: 0, core });
        heard.spectrogram = pictured;
        Ok(heard)
    }

    fn judge(&self, heard: &[&Heard]) -> Result<Vec<Frames>> {
        let settings = &self.model.settings;
        let streams: Vec<_> = heard.par_iter().map(|heard| heard.stream(settings, self.options.seed)).collect();
        let posteriors = match self.filter().run(&streams) {
            Err(Error::Gpu(cause)) if self.options.fall_back => {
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
