//! The decoder that makes an event of each run of frames above a class's threshold.

use std::sync::Arc;

use super::stages::Decoder;
use super::tones::{self, DESCRIBED, Tone};
use crate::events::{Event, UNKNOWN};
use crate::features::Features;
use crate::matrix::Matrix;
use crate::model::{Class, Confidence, Settings};

/// The shares of a class's threshold at which it is looked for: all of it, and then less and less for doubtful events.
pub const LEVELS: [f32; 4] = [1.0, 0.6, 0.3, 0.1];

/// The answer for some consecutive frames.
#[derive(Clone, Debug)]
pub struct FrameScores {
    /// The probability that each class sounds.
    pub presence: Matrix,
    /// What its rule's threshold is applied to.
    pub support: Matrix,
    /// The recording's power.
    pub totals: Vec<f32>,
    /// Each class's own part of that, if the sources were separated.
    pub own: Option<Matrix>,
    /// The sinusoids that would describe an event, in order of frame.
    pub tones: Vec<Tone>,
}

impl FrameScores {
    /// With one more class, whose threshold applies to its probabilities.
    pub fn with_class(self, chances: &[f32]) -> Self {
        let wider = |all: Matrix| {
            let cell = |(frame, class): (usize, usize)| all.get([frame, class]).copied().unwrap_or(chances[frame]);
            Matrix::from_shape_fn((all.nrows(), all.ncols() + 1), cell)
        };
        Self { presence: wider(self.presence), support: wider(self.support), ..self }
    }
}

/// An event that may yet go on. The sums are over its sounding frames.
#[derive(Clone, Debug, Default)]
struct Open {
    start: usize,
    end: usize,
    frames: usize,
    presence: f64,
    power: f64,
    own: Option<f64>,
    tones: Vec<Tone>,
    /// Whether it holds an event of a higher level, which stands in its place.
    superseded: bool,
}

#[derive(Debug)]
pub struct ThresholdDecoder {
    features: Features,
    classes: Arc<[Class]>,
    confidence: Confidence,
    frame: usize,
    /// For each class, one at each level at which it is looked for.
    open: Vec<Vec<Option<Open>>>,
    events: Vec<Event>,
}

impl ThresholdDecoder {
    pub fn new(features: Features, classes: Arc<[Class]>, confidence: Confidence) -> Self {
        Self { features, confidence, frame: 0, open: vec![vec![None]; classes.len()], classes, events: Vec::new() }
    }

    /// Also gives the doubtful events of some classes: runs above a lower threshold, where a higher one gives no event.
    pub fn with_doubtful(mut self, wanted: impl Fn(&str) -> bool) -> Self {
        let classes = self.open.iter_mut().zip(self.classes.iter()).filter(|(_, class)| wanted(&class.name));
        classes.for_each(|(levels, _)| levels.resize(LEVELS.len(), None));
        self
    }

    /// The events of a recording that is all in `frames`.
    pub fn events(settings: &Settings, frames: &FrameScores) -> Vec<Event> {
        let mut decoder = Self::new(settings.features, settings.classes.as_slice().into(), settings.confidence);
        decoder.push(frames);
        decoder.finish(settings.features.boundary(frames.totals.len()))
    }

    fn close(&mut self, class: usize, level: usize, offset: f64) {
        if let Some(event) = self.event(class, level, offset) {
            self.events.push(event);
            self.open[class][level..].iter_mut().flatten().for_each(|open| open.superseded = true);
        }
        self.open[class][level] = None;
    }

    fn event(&self, class: usize, level: usize, offset: f64) -> Option<Event> {
        let (open, class) = (self.open[class][level].as_ref().filter(|open| !open.superseded)?, &self.classes[class]);
        let (onset, frames) = (self.features.boundary(open.start), open.frames as f64);
        // Calibration has no truth about sounds outside the classes.
        let fitted = if class.name == UNKNOWN { Confidence::PLAIN } else { self.confidence };
        let confidence = fitted.of(fitted.terms((open.presence / frames) as f32, offset - onset));
        let mut event = (open.end - open.start >= class.rule.shortest).then(|| Event {
            frequencies_hz: if open.tones.is_empty() { Vec::new() } else { tones::frequencies(&open.tones) },
            period_s: tones::period(&open.tones)
                .map(|frames| (frames * self.features.step() as f32 * 100.0).round() / 100.0),
            ..Event::detected([onset, offset], self.features.step(), &class.name, confidence, open.power / frames)
        })?;
        open.own.inspect(|own| event.set_source_level(own / frames, open.power / frames));
        Some(event)
    }
}

impl Decoder for ThresholdDecoder {
    type Input = FrameScores;

    fn push(&mut self, frames: &FrameScores) {
        for (row, &total) in frames.totals.iter().enumerate() {
            for class in 0..self.open.len() {
                for (level, share) in LEVELS.into_iter().enumerate().take(self.open[class].len()) {
                    if frames.support[[row, class]] > share * self.classes[class].rule.threshold {
                        let open = self.open[class][level]
                            .get_or_insert_with(|| Open { start: self.frame, ..Open::default() });
                        open.end = self.frame + 1;
                        open.frames += 1;
                        open.presence += f64::from(frames.presence[[row, class]]);
                        open.power += f64::from(total);
                        if let Some(own) = frames.own.as_ref().and_then(|own| own.get([row, class])) {
                            *open.own.get_or_insert(0.0) += f64::from(*own);
                        }
                        let (frame, now) = (
                            self.frame - open.start,
                            &frames.tones[frames.tones.partition_point(|tone| tone.frame < row)..],
                        );
                        open.tones.extend(
                            now.iter()
                                .take_while(|tone| tone.frame == row && frame < DESCRIBED)
                                .map(|&tone| Tone { frame, ..tone }),
                        );
                    } else if let Some(open) = &self.open[class][level]
                        && self.frame - open.end >= self.classes[class].rule.gap
                    {
                        self.close(class, level, self.features.boundary(open.end));
                    }
                }
            }
            self.frame += 1;
        }
    }

    fn take_closed(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    /// A doubtful event may yet be superseded, so it is told of only when it has ended.
    fn under_way(&self) -> Vec<Event> {
        (0..self.open.len())
            .filter_map(|class| self.event(class, 0, self.features.boundary(self.open[class][0].as_ref()?.end)))
            .collect()
    }

    fn finish(&mut self, duration: f64) -> Vec<Event> {
        for class in 0..self.open.len() {
            for level in 0..self.open[class].len() {
                if let Some(Open { end, .. }) = self.open[class][level] {
                    self.close(class, level, if end == self.frame { duration } else { self.features.boundary(end) });
                }
            }
        }
        self.events.sort_by(|a, b| a.onset.total_cmp(&b.onset).then_with(|| a.label.cmp(&b.label)));
        self.take_closed()
    }
}
