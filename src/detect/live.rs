//! Listening to a feed that has no end.

use std::collections::HashSet;
use std::ops::Range;

use serde::Serialize;

use super::pipeline::Plan;
use super::tracker::{Frames, Tracker};
use crate::audio::{Resampler, sanitise};
use crate::error::Result;
use crate::events::Event;
use crate::features::{CORE, Extractor, MARGIN, PowerStream};
use crate::grid::Grid;

/// Frames are judged this many seconds' worth at a time.
const STRIDE: f64 = 0.4;

/// And only once this many more seconds have been heard. With the stride and the longest pause within an event, which
/// is a second, an update is under 3 s late.
const LOOK_AHEAD: f64 = 1.2;

/// A stretch of a recording, and the frames of it that are to be answered for.
pub(crate) struct Window<'a> {
    /// Its position among the recording's windows.
    pub number: usize,
    /// At the features' rate. A detector of classes needs none.
    pub samples: &'a [f32],
    pub power: &'a Grid,
    /// The recording's own rate.
    pub sample_rate: u32,
    pub core: Range<usize>,
}

/// What a listener listens with.
pub(crate) trait Ear: Sync {
    fn extractor(&self) -> &Extractor;
    fn answer(&self, window: &Window) -> Result<Vec<Frames>>;
}

/// A change in what is sounding.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Update {
    /// A class has started. Its offset and confidence are those so far.
    Start(Event),
    /// It has stopped, and this is the whole event.
    Stop(Event),
}

/// Takes samples as they come, and says when sources start and stop. Its memory does not grow.
///
/// Level and noise floor are judged from the past alone, so events can differ a little from those of a whole file.
pub struct Listener<'a> {
    ear: &'a dyn Ear,
    min_confidence: f32,
    resampler: Resampler,
    stream: PowerStream<'a>,
    sample_rate: u32,
    samples: u64,
    /// Recent samples, and their frames. The first `judged` of those have had their answer.
    recent: Vec<f32>,
    power: Grid,
    judged: usize,
    rounds: usize,
    tracker: Tracker<'a>,
    /// The classes whose start has been announced, and their stop not yet.
    announced: HashSet<String>,
}

impl<'a> Listener<'a> {
    pub(crate) fn new(
        ear: &'a dyn Ear,
        plan: Plan,
        tracker: Tracker<'a>,
        sample_rate: u32,
        min_confidence: f32,
    ) -> Result<Self> {
        plan.cutter(sample_rate)?;
        Ok(Self {
            ear,
            min_confidence,
            resampler: Resampler::new(sample_rate, plan.features.sample_rate)?,
            stream: ear.extractor().stream(plan.features.sample_rate)?,
            sample_rate,
            samples: 0,
            recent: Vec::new(),
            power: Grid::empty(plan.features.bands),
            judged: 0,
            rounds: 0,
            tracker,
            announced: HashSet::new(),
        })
    }

    /// Takes any number of samples, with full scale at 1. How they are divided among calls changes nothing.
    pub fn push(&mut self, samples: &[f32]) -> Result<Vec<Update>> {
        let features = *self.ear.extractor().features();
        let (stride, ahead) = (features.frames_in(STRIDE).max(1), features.frames_in(LOOK_AHEAD).min(MARGIN));
        let mut updates = Vec::new();
        for samples in samples.chunks(1 << 14) {
            self.samples += samples.len() as u64;
            let before = self.recent.len();
            self.resampler.push(&samples.iter().copied().map(sanitise).collect::<Vec<_>>(), &mut self.recent);
            self.stream.push(&self.recent[before..], &mut self.power);
            while self.power.len() >= self.judged + stride + ahead {
                self.judge(self.judged + stride, self.judged + stride + ahead)?;
                let (closed, open) = (self.tracker.take_closed(), self.tracker.under_way());
                self.announce(closed, open, &mut updates);
            }
        }
        Ok(updates)
    }

    /// Ends the feed, and stops whatever is still sounding.
    pub fn finish(mut self) -> Result<Vec<Update>> {
        let before = self.recent.len();
        self.resampler.finish(&mut self.recent);
        self.stream.push(&self.recent[before..], &mut self.power);
        self.judge(self.power.len(), self.power.len())?;
        let (closed, mut updates) =
            (self.tracker.finish(self.samples as f64 / f64::from(self.sample_rate)), Vec::new());
        self.announce(closed, Vec::new(), &mut updates);
        Ok(updates)
    }

    /// Answers for the frames before `end`, having heard those before `heard`.
    fn judge(&mut self, end: usize, heard: usize) -> Result<()> {
        let (features, forgotten) = (self.ear.extractor().features(), end.saturating_sub(CORE));
        let samples = &self.recent[..self.recent.len().min((heard * features.hop + features.frame) - features.hop)];
        let (number, power, sample_rate) = (self.rounds, &self.power.slice(0..heard), self.sample_rate);
        self.ear
            .answer(&Window { number, samples, power, sample_rate, core: self.judged..end })?
            .iter()
            .for_each(|frames| self.tracker.push(frames));
        self.power.drop_front(forgotten);
        self.recent.drain(..forgotten * features.hop);
        (self.judged, self.rounds) = (end.min(CORE), self.rounds + 1);
        Ok(())
    }

    /// Every start that is announced gets its stop, even if the event's confidence falls in between.
    fn announce(&mut self, closed: Vec<Event>, open: Vec<Event>, updates: &mut Vec<Update>) {
        for (event, over) in
            closed.into_iter().map(|event| (event, true)).chain(open.into_iter().map(|event| (event, false)))
        {
            if event.confidence >= Some(self.min_confidence) && self.announced.insert(event.label.clone()) {
                updates.push(Update::Start(event.clone()));
            }
            if over && self.announced.remove(&event.label) {
                updates.push(Update::Stop(event));
            }
        }
    }
}
