//! Turning a recording's frames, as they come, into events.

use crate::events::Event;
use crate::grid::Grid;
use crate::model::{Confidence, Settings};

/// The answer for some consecutive frames.
#[derive(Clone, Debug)]
pub struct Frames {
    /// The probability that each class sounds.
    pub presence: Grid,
    /// What its rule's threshold is applied to.
    pub support: Grid,
    /// The recording's power.
    pub totals: Vec<f32>,
}

/// An event that may yet go on. The sums are over its sounding frames.
#[derive(Clone, Copy, Debug, Default)]
struct Open {
    start: usize,
    end: usize,
    frames: usize,
    presence: f64,
    power: f64,
}

/// Follows one recording across its pieces, so that no cut splits or doubles an event.
#[derive(Debug)]
pub struct Tracker<'a> {
    settings: &'a Settings,
    frame: usize,
    open: Vec<Option<Open>>,
    events: Vec<Event>,
}

impl<'a> Tracker<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        Self { settings, frame: 0, open: vec![None; settings.classes.len()], events: Vec::new() }
    }

    /// The events of a recording that is all in `frames`.
    pub fn events(settings: &'a Settings, frames: &Frames) -> Vec<Event> {
        let mut tracker = Self::new(settings);
        tracker.push(frames);
        tracker.finish(settings.features.boundary(frames.totals.len()))
    }

    pub fn push(&mut self, frames: &Frames) {
        for (row, &total) in frames.totals.iter().enumerate() {
            for class in 0..self.open.len() {
                if frames.support[row][class] > self.settings.classes[class].rule.threshold {
                    let open = self.open[class].get_or_insert(Open { start: self.frame, ..Open::default() });
                    open.end = self.frame + 1;
                    open.frames += 1;
                    open.presence += f64::from(frames.presence[row][class]);
                    open.power += f64::from(total);
                } else if let Some(open) = self.open[class]
                    && self.frame - open.end >= self.settings.classes[class].rule.gap
                {
                    self.close(class, self.settings.features.boundary(open.end));
                }
            }
            self.frame += 1;
        }
    }

    /// The events that have ended since the last call, in the order that they did.
    pub fn take_closed(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    /// Those that have not, as far as they have come, once they are long enough to count.
    pub fn under_way(&self) -> Vec<Event> {
        (0..self.open.len())
            .filter_map(|class| self.event(class, self.settings.features.boundary(self.open[class]?.end)))
            .collect()
    }

    /// The events not yet taken of a recording that lasted `duration` seconds, in order of onset.
    pub fn finish(&mut self, duration: f64) -> Vec<Event> {
        for class in 0..self.open.len() {
            if let Some(Open { end, .. }) = self.open[class] {
                self.close(class, if end == self.frame { duration } else { self.settings.features.boundary(end) });
            }
        }
        self.events.sort_by(|a, b| a.onset.total_cmp(&b.onset).then_with(|| a.label.cmp(&b.label)));
        self.take_closed()
    }

    fn close(&mut self, class: usize, offset: f64) {
        self.events.extend(self.event(class, offset));
        self.open[class] = None;
    }

    fn event(&self, class: usize, offset: f64) -> Option<Event> {
        let (open, class) = (self.open[class]?, &self.settings.classes[class]);
        let (onset, frames) = (self.settings.features.boundary(open.start), open.frames as f64);
        let confidence =
            self.settings.confidence.of(Confidence::terms((open.presence / frames) as f32, offset - onset));
        (open.end - open.start >= class.rule.shortest)
            .then(|| Event::detected(onset, offset, &class.name, confidence, open.power / frames))
    }
}
