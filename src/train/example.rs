//! A stretch of training material, as band powers with what is known of them.

use std::ops::Range;

use ndarray::Axis;

use crate::features::level;
use crate::guide::learn::Label;
use crate::matrix::{Matrix, Rows};

/// Frames in which a class sounds.
#[derive(Clone, Debug)]
pub struct Span {
    pub class: usize,
    pub frames: Range<usize>,
}

/// What holds for one class, or for all, in some frames outside its spans.
#[derive(Clone, Debug)]
pub struct Exception {
    pub class: Option<usize>,
    pub frames: Range<usize>,
    pub label: Label,
}

/// A frame of an entry of the listing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub entry: usize,
    pub frame: usize,
}

impl Place {
    fn after(self, frames: usize) -> Self {
        Self { frame: self.frame + frames, ..self }
    }
}

/// At most about a minute of a file.
#[derive(Clone, Debug)]
pub struct Example {
    /// Relative to the source's level in a clip, and to the reference level in a recording.
    pub power: Matrix,
    /// Its mean over time.
    pub spectrum: Vec<f32>,
    pub spans: Vec<Span>,
    /// Outside its spans a class is absent, unless these say otherwise. The last that applies wins.
    pub exceptions: Vec<Exception>,
    /// Whether it is one source cut from its surroundings, rather than all that a microphone heard.
    pub isolated: bool,
    /// Examples from one recording share this number.
    pub origin: usize,
    /// Where its samples are, if it has any.
    pub place: Option<Place>,
}

impl Example {
    /// A clip of one source: a class, or something else. It is cut down to its sounding frames, if it has any.
    pub fn clip(power: &Matrix, class: Option<usize>, pause: usize, origin: usize) -> Option<Self> {
        Self::new(power.clone(), true, origin).into_clip(class, pause)
    }

    /// The same, for the whole of a clip as it was read.
    pub fn into_clip(self, class: Option<usize>, pause: usize) -> Option<Self> {
        let Self { ref power, origin, place, .. } = self;
        let totals = level::totals(power);
        let runs = level::runs(level::sounding(&totals), pause);
        let (start, end, level) = (runs.first()?.start, runs.last()?.end, level::clip_level(&totals));
        let spans =
            runs.iter().filter_map(|run| Some(Span { class: class?, frames: run.start - start..run.end - start }));
        Some(Self {
            spans: spans.collect(),
            place: place.map(|place| place.after(start)),
            ..Self::new(power.copy_rows(start..end) / level, true, origin)
        })
    }

    /// All that a microphone heard, with no class marked in it.
    pub fn recording(power: &Matrix, origin: usize) -> Self {
        Self::new(power / level::Reference::USUAL.of(&level::totals(power)), false, origin)
    }

    /// With no class in it.
    pub fn new(power: Matrix, isolated: bool, origin: usize) -> Self {
        let spectrum = (power.sum_axis(Axis(0)) / power.nrows().max(1) as f32).to_vec();
        Self { power, spectrum, spans: Vec::new(), exceptions: Vec::new(), isolated, origin, place: None }
    }

    pub fn has(&self, class: usize) -> bool {
        self.spans.iter().any(|span| span.class == class)
    }

    /// Sets the label of each class in a frame.
    pub fn label(&self, frame: usize, labels: &mut [Label]) {
        labels.fill(Label::Absent);
        for exception in self.exceptions.iter().filter(|exception| exception.frames.contains(&frame)) {
            match exception.class {
                Some(class) => labels[class] = exception.label,
                None => labels.fill(exception.label),
            }
        }
        self.spans
            .iter()
            .filter(|span| span.frames.contains(&frame))
            .for_each(|span| labels[span.class] = Label::Present);
    }

    /// Some of its frames, with their labels.
    pub fn part(&self, frames: Range<usize>) -> Self {
        let within = |whole: &Range<usize>| {
            let (from, to) = (whole.start.max(frames.start), whole.end.min(frames.end));
            (from < to).then(|| from - frames.start..to - frames.start)
        };
        Self {
            spans: self.spans.iter().filter_map(|span| Some(Span { frames: within(&span.frames)?, ..*span })).collect(),
            exceptions: self
                .exceptions
                .iter()
                .filter_map(|one| Some(Exception { frames: within(&one.frames)?, ..*one }))
                .collect(),
            place: self.place.map(|place| place.after(frames.start)),
            ..Self::new(self.power.copy_rows(frames.clone()), self.isolated, self.origin)
        }
    }
}
