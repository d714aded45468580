//! Finding events in recordings.

pub(crate) mod detection;
mod feed;
pub(crate) mod judge;
pub(crate) mod live;
pub(crate) mod pipeline;
pub(crate) mod tones;
pub(crate) mod tracker;

use std::ops::ControlFlow;
use std::sync::OnceLock;

use detection::Details;
pub use detection::{Detail, Detection, SPECTROGRAM_STEP_DB};
use judge::{Heard, Segment, design};
use live::{Ear, Window};
pub use live::{Listener, Update};
pub use pipeline::Recogniser;
use pipeline::{Analysis, Plan};
use rayon::prelude::*;
use tracker::{Frames, Tracker};

use crate::audio::Recording;
use crate::bench::Size;
use crate::clock::Clock;
use crate::engine::Backend;
use crate::error::{Error, Result, within};
use crate::features::{CORE, Extractor, MARGIN, Piece};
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

    /// Listens to mono samples, with full scale at 1.
    pub fn detect(&self, samples: &[f32], sample_rate: u32) -> Result<Detection> {
        pipeline::run_on_samples(self, samples, sample_rate)
    }

    /// Starts listening to a live feed of mono samples at some rate.
    pub fn listener(&self, sample_rate: u32) -> Result<Listener<'_>> {
        Listener::new(self, self.plan(), self.keeper().0, sample_rate, self.options.min_confidence)
    }

    /// All that can be done for a window before the filter runs. Frames long before its core serve only to judge levels.
    pub(crate) fn observe(&self, &Window { number, power, sample_rate, ref core, .. }: &Window) -> Heard {
        let (bands, past) = (self.extractor.features().bands_within(sample_rate), core.start.saturating_sub(MARGIN));
        let segment = Segment {
            number,
            power: power.part(0..power.len(), bands),
            past,
            core: core.start - past..core.end - past,
        };
        let mut heard = Heard::new(&self.model, &segment);
        heard.spectrogram = matches!(self.options.detail, Detail::Spectrogram { .. })
            .then(|| detection::levels(&power.slice(core.clone())));
        heard
    }

    fn filter(&self) -> &Filter {
        self.spare.get().map_or(&self.filter, |(spare, _)| spare)
    }
}

impl Ear for Detector {
    fn extractor(&self) -> &Extractor {
        &self.extractor
    }

    fn answer(&self, window: &Window) -> Result<Vec<Frames>> {
        self.judge(&[&self.observe(window)])
    }
}

impl Recogniser for Detector {
    fn detect_files(
        &self,
        recordings: &[Recording],
        progress: impl FnMut(f64),
        done: impl FnMut(&Recording, Result<Detection>) -> ControlFlow<()>,
    ) -> Result<()> {
        pipeline::run(self, recordings, progress, done)
    }

    fn fingerprint(&self) -> String {
        let Options { seed, channel, min_confidence, .. } = self.options;
        let bytes = self.model.to_bytes();
        format!("{:08x}-{} {seed} {channel:?} {min_confidence} {}", crc32fast::hash(&bytes), bytes.len(), self.core)
    }

    fn backend(&self) -> Backend {
        self.filter().engine().backend().clone()
    }

    fn fell_back(&self) -> Option<&str> {
        self.spare.get().map(|(_, cause)| cause.as_str())
    }
}

impl Analysis for Detector {
    type Heard = Heard;
    type Judged = Frames;
    type Keeper<'a> = (Tracker<'a>, Details);

    fn plan(&self) -> Plan {
        let streams = self.filter().appetite().min(MAX_STREAMS).max(STREAMS_PER_THREAD * rayon::current_num_threads());
        Plan {
            features: self.model.settings.features,
            core: self.core,
            margin: MARGIN,
            channel: self.options.channel,
            streams,
        }
    }

    fn hear(&self, Piece { number, samples, core, .. }: Piece, sample_rate: u32) -> Result<(usize, Heard)> {
        let power = self.extractor.power(&samples, sample_rate)?;
        drop(samples);
        let core = core.start.min(power.len())..core.end.min(power.len());
        Ok((core.len(), self.observe(&Window { number, samples: &[], power: &power, sample_rate, core })))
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

    fn keeper(&self) -> Self::Keeper<'_> {
        (Tracker::of(&self.model.settings), Details::new(self.options.detail))
    }

    fn keep(&self, (tracker, details): &mut Self::Keeper<'_>, heard: &Heard, frames: Frames) {
        tracker.push(&frames);
        details.push_piece(&frames.presence, heard.spectrogram.as_ref());
    }

    fn finish(&self, (mut tracker, details): Self::Keeper<'_>, duration: f64, start_time: Option<Clock>) -> Detection {
        details.into_detection(
            tracker.finish(duration),
            duration,
            start_time,
            self.options.channel,
            self.options.min_confidence,
        )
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
