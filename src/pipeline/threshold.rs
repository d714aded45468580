//! The decoder that makes an event of each run of frames above a class's threshold.

use std::sync::Arc;

use super::stages::Decoder;
use super::tones::{self, DESCRIBED, Tone};
use crate::events::{Event, UNKNOWN};
use crate::features::Features;
use crate::matrix::{Matrix, Rows};
use crate::model::{Class, Confidence, Rule, Settings};

/// The shares of a class's threshold at which it is looked for: all of it, and then less and less for doubtful events.
pub const LEVELS: [f32; 4] = [1.0, 0.6, 0.3, 0.1];

/// So many classes are checked at once for any that is not at rest.
const GROUP: usize = 32;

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
    peak: f32,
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
    /// For each class, the support up to which a frame changes nothing. Most classes are at rest in most frames.
    resting: Vec<f32>,
    events: Vec<Event>,
}

impl ThresholdDecoder {
    pub fn new(features: Features, classes: Arc<[Class]>, confidence: Confidence) -> Self {
        let (open, resting) = (vec![vec![None]; classes.len()], vec![f32::MIN; classes.len()]);
        Self { features, confidence, frame: 0, open, resting, classes, events: Vec::new() }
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

    /// Takes one class through one frame.
    fn step(&mut self, class: usize, frames: &FrameScores, row: usize) {
        let (Rule { threshold, gap, .. }, levels) = (self.classes[class].rule, self.open[class].len());
        for (level, share) in LEVELS.iter().enumerate().take(levels) {
            if frames.support[[row, class]] > share * threshold {
                let open = self.open[class][level].get_or_insert_with(|| Open { start: self.frame, ..Open::default() });
                open.end = self.frame + 1;
                open.frames += 1;
                open.presence += f64::from(frames.presence[[row, class]]);
                open.peak = open.peak.max(frames.presence[[row, class]]);
                open.power += f64::from(frames.totals[row]);
                if let Some(own) = frames.own.as_ref().and_then(|own| own.get([row, class])) {
                    *open.own.get_or_insert(0.0) += f64::from(*own);
                }
                let frame = self.frame - open.start;
                let later = &frames.tones[frames.tones.partition_point(|tone| tone.frame < row)..];
                let now = later.iter().take_while(|tone| tone.frame == row && frame < DESCRIBED);
                open.tones.extend(now.map(|&tone| Tone { frame, ..tone }));
            } else if let Some(open) = &self.open[class][level]
                && self.frame - open.end >= gap
            {
                self.close(class, level, self.features.boundary(open.end));
            }
        }
        let is_open = self.open[class].iter().any(Option::is_some);
        self.resting[class] = if is_open { f32::MIN } else { LEVELS[levels - 1] * threshold };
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
        let stands = open.end - open.start >= class.rule.shortest && open.peak >= LEVELS[level] * class.rule.peak;
        let mut event = stands.then(|| Event {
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
        for (row, support) in frames.support.row_slices().enumerate() {
            for first in (0..self.open.len()).step_by(GROUP) {
                let group = first..self.open.len().min(first + GROUP);
                let pairs = support[group.clone()].iter().zip(&self.resting[group.clone()]);
                if pairs.fold(false, |any, (support, resting)| any | (support > resting)) {
                    for class in group {
                        if support[class] > self.resting[class] {
                            self.step(class, frames, row);
                        }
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::features::level::runs;
    use crate::matrix::from_cells;

    const CLASSES: usize = GROUP + 3;

    fn decode(rule: Rule, presence: &Matrix, doubtful: bool) -> Vec<Event> {
        let classes = (0..presence.ncols()).map(|class| Class { name: format!("{class:02}"), rule }).collect();
        let mut decoder =
            ThresholdDecoder::new(Features::PAPER, classes, Confidence::PLAIN).with_doubtful(|_| doubtful);
        let (totals, support) = (vec![1.0; presence.nrows()], presence.clone());
        decoder.push(&FrameScores { presence: presence.clone(), support, totals, own: None, tones: Vec::new() });
        decoder.finish(Features::PAPER.boundary(presence.nrows()))
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(16))]

        #[test]
        fn events_are_the_runs_that_are_long_and_high_enough(
            cells in prop::collection::vec(prop_oneof![4 => Just(0f32), 1 => 0f32..1.0], 40 * CLASSES),
            (gap, shortest, peak) in (0usize..4, 1usize..4, 0f32..0.9),
        ) {
            let presence = from_cells(CLASSES, cells);
            let found = decode(Rule { gap, shortest, peak, ..Rule::PLAIN }, &presence, false);
            for (class, column) in presence.columns().into_iter().enumerate() {
                let mut expected = runs(column.iter().map(|&chance| chance > 0.5), gap);
                expected.retain(|run| run.len() >= shortest && run.clone().any(|frame| column[frame] >= peak));
                let own = Vec::from_iter(found.iter().filter(|event| event.label == format!("{class:02}")));
                prop_assert_eq!(own.len(), expected.len());
                for (event, run) in own.into_iter().zip(expected) {
                    prop_assert!((event.onset - Features::PAPER.boundary(run.start)).abs() < 1e-3);
                    prop_assert!((event.offset - Features::PAPER.boundary(run.end)).abs() < 1e-3);
                }
            }
        }
    }

    #[test]
    fn an_event_short_of_its_peak_is_a_doubtful_one() {
        let (rule, presence) = (Rule { peak: 0.7, ..Rule::PLAIN }, from_cells(1, vec![0.0, 0.6, 0.6, 0.0]));
        assert_eq!([false, true].map(|doubtful| decode(rule, &presence, doubtful).len()), [0, 1]);
    }
}
