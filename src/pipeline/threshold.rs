//! The decoder that makes an event of each run of frames above a class's threshold.

use std::sync::Arc;

use super::stages::Decoder;
use super::tones::{self, DESCRIBED, Tone};
use crate::events::Event;
use crate::features::Features;
use crate::matrix::Matrix;
use crate::model::{Class, Confidence, Settings};

/// The answer for some consecutive frames.
#[derive(Clone, Debug)]
pub struct FrameScores {
    /// The probability that each class sounds.
    pub presence: Matrix,
    /// What its rule's threshold is applied to.
    pub support: Matrix,
    /// The recording's power.
    pub totals: Vec<f32>,
    /// The sinusoids that would describe an event, in order of frame.
    pub tones: Vec<Tone>,
}

/// An event that may yet go on. The sums are over its sounding frames.
#[derive(Clone, Debug, Default)]
struct Open {
    start: usize,
    end: usize,
    frames: usize,
    presence: f64,
    power: f64,
    tones: Vec<Tone>,
}

#[derive(Debug)]
pub struct ThresholdDecoder {
    features: Features,
    classes: Arc<[Class]>,
    confidence: Confidence,
    frame: usize,
    open: Vec<Option<Open>>,
    events: Vec<Event>,
}

impl ThresholdDecoder {
    pub fn new(features: Features, classes: Arc<[Class]>, confidence: Confidence) -> Self {
        Self { features, confidence, frame: 0, open: vec![None; classes.len()], classes, events: Vec::new() }
    }

    /// The events of a recording that is all in `frames`.
    pub fn events(settings: &Settings, frames: &FrameScores) -> Vec<Event> {
        let mut decoder = Self::new(settings.features, settings.classes.as_slice().into(), settings.confidence);
        decoder.push(frames);
        decoder.finish(settings.features.boundary(frames.totals.len()))
    }

    fn close(&mut self, class: usize, offset: f64) {
        self.events.extend(self.event(class, offset));
        self.open[class] = None;
    }

    fn event(&self, class: usize, offset: f64) -> Option<Event> {
        let (open, class) = (self.open[class].as_ref()?, &self.classes[class]);
        let (onset, frames) = (self.features.boundary(open.start), open.frames as f64);
        let confidence = self.confidence.of(self.confidence.terms((open.presence / frames) as f32, offset - onset));
        (open.end - open.start >= class.rule.shortest).then(|| Event {
            frequencies_hz: if open.tones.is_empty() { Vec::new() } else { tones::frequencies(&open.tones) },
            period_s: tones::period(&open.tones)
                .map(|frames| (frames * self.features.step() as f32 * 100.0).round() / 100.0),
            ..Event::detected(onset, offset, &class.name, confidence, open.power / frames)
        })
    }
}

impl Decoder for ThresholdDecoder {
    type Input = FrameScores;

    fn push(&mut self, frames: &FrameScores) {
        for (row, &total) in frames.totals.iter().enumerate() {
            for class in 0..self.open.len() {
                if frames.support[[row, class]] > self.classes[class].rule.threshold {
                    let open = self.open[class].get_or_insert_with(|| Open { start: self.frame, ..Open::default() });
                    open.end = self.frame + 1;
                    open.frames += 1;
                    open.presence += f64::from(frames.presence[[row, class]]);
                    open.power += f64::from(total);
                    let (frame, now) = (
                        self.frame - open.start,
                        &frames.tones[frames.tones.partition_point(|tone| tone.frame < row)..],
                    );
                    open.tones.extend(
                        now.iter()
                            .take_while(|tone| tone.frame == row && frame < DESCRIBED)
                            .map(|&tone| Tone { frame, ..tone }),
                    );
                } else if let Some(open) = &self.open[class]
                    && self.frame - open.end >= self.classes[class].rule.gap
                {
                    self.close(class, self.features.boundary(open.end));
                }
            }
            self.frame += 1;
        }
    }

    fn take_closed(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    fn under_way(&self) -> Vec<Event> {
        (0..self.open.len())
            .filter_map(|class| self.event(class, self.features.boundary(self.open[class].as_ref()?.end)))
            .collect()
    }

    fn finish(&mut self, duration: f64) -> Vec<Event> {
        for class in 0..self.open.len() {
            if let Some(Open { end, .. }) = self.open[class] {
                self.close(class, if end == self.frame { duration } else { self.features.boundary(end) });
            }
        }
        self.events.sort_by(|a, b| a.onset.total_cmp(&b.onset).then_with(|| a.label.cmp(&b.label)));
        self.take_closed()
    }
}
