//! Finding events in recordings.

mod feed;
pub(crate) mod judge;
pub(crate) mod tracker;

use std::collections::BTreeMap;

use feed::Feed;
use judge::{Heard, Segment};
use rayon::prelude::*;
use tracker::{Frames, Tracker};

use crate::audio::{self, Recording};
use crate::engine::Backend;
use crate::error::{Error, Result, within};
use crate::events::Event;
use crate::features::{CORE, Cutter, Extractor, Piece};
use crate::filter::Filter;
use crate::grid::Grid;
use crate::model::Model;

/// A batch holds at least this many streams for each thread, so that few threads idle at its end.
const STREAMS_PER_THREAD: usize = 6;

/// How to detect.
#[derive(Clone, Debug)]
pub struct Options {
    /// Where the filter runs.
    pub backend: Backend,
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

impl Default for Options {
    fn default() -> Self {
        Self { backend: Backend::cpu(), particles: None, seed: 0, channel: None, min_confidence: 0.0, stream_seconds: None }
    }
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
    seed: u64,
    channel: Option<usize>,
    min_confidence: f32,
    core: usize,
}

impl Detector {
    /// Checks the model and opens the backend.
    pub fn new(model: Model, options: &Options) -> Result<Self> {
        model.check()?;
        let mut model = model; { let m = &mut model.settings.moves; m.temper = crate::knob("DBETA", m.temper); m.birth = crate::knob("DBIRTH", m.birth); m.death = crate::knob("DDEATH", m.death); } //KNOB
        within("the least confidence", options.min_confidence, 0.0, 1.0)?;
        let settings = &model.settings;
        let particles = options.particles.unwrap_or(settings.particles);
        options
            .stream_seconds
            .map_or(Ok(()), |seconds| within("a stream's length in seconds", seconds, 5.0, 3600.0))?;
        Ok(Self {
            filter: Filter::new(&options.backend, settings.density, &model.mixtures, &settings.moves, particles)?,
            extractor: Extractor::new(settings.features)?,
            core: options.stream_seconds.map_or(CORE, |seconds| settings.features.frames_in(seconds).max(1)),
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
                    pieces.par_drain(..).map(|piece| self.segment(&piece, sample_rate)).collect::<Result<_>>()?;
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
            let segments: Vec<&Segment> = batch.iter().flat_map(|delivery| &delivery.segments).collect();
            let (next, frames) = rayon::join(|| feed.batch(self.batch_streams()), || self.judge(&segments));
            let mut frames = frames?.into_iter();
            for delivery in std::mem::replace(&mut batch, next) {
                let mut tracker =
                    trackers.remove(&delivery.recording).unwrap_or_else(|| Tracker::new(&self.model.settings));
                frames.by_ref().take(delivery.segments.len()).for_each(|frames| tracker.push(&frames));
                if let Ok(dir) = std::env::var("DUMP") { std::fs::write(format!("{dir}/{}.f32", recordings[delivery.recording].name), bytemuck::cast_slice(&tracker.dump)).unwrap(); } //KNOB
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
        self.filter.appetite().max(STREAMS_PER_THREAD * rayon::current_num_threads())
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

    fn segment(&self, piece: &Piece, sample_rate: u32) -> Result<Segment> {
        let power = self.extractor.power(&piece.samples, sample_rate)?;
        let bands = self.extractor.features().bands_within(sample_rate);
        let core = piece.core.start.min(power.len())..piece.core.end.min(power.len());
        Ok(Segment {
            number: piece.number,
            power: Grid::from_fn(power.len(), bands, |row, band| power[row][band]),
            core,
        })
    }

    fn judge(&self, segments: &[&Segment]) -> Result<Vec<Frames>> {
        let settings = &self.model.settings;
        let heard: Vec<Heard> = segments.par_iter().with_max_len(1).map(|segment| Heard::new(&self.model, segment)).collect();
        let streams: Vec<_> = heard.par_iter().map(|heard| heard.stream(settings, self.seed)).collect();
        let posteriors = self.filter.run(&streams)?;
        Ok(heard.par_iter().zip(posteriors).map(|(heard, posterior)| heard.frames(settings, &posterior)).collect())
    }
}
