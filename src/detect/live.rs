//! Listening to a feed that has no end.

use std::collections::HashSet;

use serde::Serialize;

use super::Detector;
use super::judge::{Heard, Segment};
use super::pipeline::Analysis;
use super::tracker::Tracker;
use crate::audio::sanitise;
use crate::error::Result;
use crate::events::Event;
use crate::features::{CORE, MARGIN, PowerStream};
use crate::grid::Grid;

/// Frames are judged this many seconds' worth at a time.
const STRIDE: f64 = 0.4;

/// And only once this many more seconds have been heard. With the stride and the longest pause within an event, which
/// is a second, an update is under 3 s late.
const LOOK_AHEAD: f64 = 1.2;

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
    detector: &'a Detector,
    stream: PowerStream<'a>,
    sample_rate: u32,
    samples: u64,
    /// Recent frames. The first `judged` of them have had their answer.
    power: Grid,
    judged: usize,
    rounds: usize,
    tracker: Tracker<'a>,
    /// The classes whose start has been announced, and their stop not yet.
    announced: HashSet<String>,
}

impl Detector {
    /// Starts listening to mono samples at some rate.
    pub fn listener(&self, sample_rate: u32) -> Result<Listener<'_>> {
        self.plan().cutter(sample_rate)?;
        Ok(Listener {
            detector: self,
            stream: self.extractor.stream(sample_rate)?,
            sample_rate,
            samples: 0,
            power: Grid::empty(self.model.settings.features.bands),
            judged: 0,
            rounds: 0,
            tracker: Tracker::new(&self.model.settings),
            announced: HashSet::new(),
        })
    }
}

impl Listener<'_> {
    /// Takes any number of samples, with full scale at 1. How they are divided among calls changes nothing.
    pub fn push(&mut self, samples: &[f32]) -> Result<Vec<Update>> {
        let features = self.detector.model.settings.features;
        let (stride, ahead) = (features.frames_in(STRIDE).max(1), features.frames_in(LOOK_AHEAD).min(MARGIN));
        let mut updates = Vec::new();
        for samples in samples.chunks(1 << 14) {
            self.samples += samples.len() as u64;
            self.stream.push(&samples.iter().copied().map(sanitise).collect::<Vec<_>>(), &mut self.power);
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
        self.stream.finish(&mut self.power);
        self.judge(self.power.len(), self.power.len())?;
        let (closed, mut updates) =
            (self.tracker.finish(self.samples as f64 / f64::from(self.sample_rate)), Vec::new());
        self.announce(closed, Vec::new(), &mut updates);
        Ok(updates)
    }

    /// Answers for the frames before `end`, having heard those before `heard`.
    fn judge(&mut self, end: usize, heard: usize) -> Result<()> {
        let (model, past) = (&self.detector.model, self.judged.saturating_sub(MARGIN));
        let power = self.power.part(0..heard, model.settings.features.bands_within(self.sample_rate));
        let heard =
            Heard::new(model, &Segment { number: self.rounds, power, past, core: self.judged - past..end - past });
        self.detector.judge(&[&heard])?.iter().for_each(|frames| self.tracker.push(frames));
        self.power.drop_front(end.saturating_sub(CORE));
        (self.judged, self.rounds) = (end.min(CORE), self.rounds + 1);
        Ok(())
    }

    /// Every start that is announced gets its stop, even if the event's confidence falls in between.
    fn announce(&mut self, closed: Vec<Event>, open: Vec<Event>, updates: &mut Vec<Update>) {
        for (event, over) in
            closed.into_iter().map(|event| (event, true)).chain(open.into_iter().map(|event| (event, false)))
        {
            if event.confidence >= Some(self.detector.options.min_confidence)
                && self.announced.insert(event.label.clone())
            {
                updates.push(Update::Start(event.clone()));
            }
            if over && self.announced.remove(&event.label) {
                updates.push(Update::Stop(event));
            }
        }
    }
}
