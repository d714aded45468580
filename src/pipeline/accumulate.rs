//! Joining the answers for a recording's pieces.

use super::band::Recent;
use super::detection::{Detail, Detection};
use super::options::Options;
use super::stages::{Decoder, Inferred, Legend};
use crate::audio::Summary;
use crate::events::Event;
use crate::matrix::{Matrix, Rows};

/// A recording's result so far.
pub struct Accumulator<'a, D> {
    decoder: D,
    options: &'a Options,
    legend: &'a Legend,
    recent: Recent,
    frames: usize,
    detection: Detection,
}

impl<'a, D: Decoder> Accumulator<'a, D> {
    pub fn new(decoder: D, options: &'a Options, legend: &'a Legend) -> Self {
        Self { decoder, options, legend, recent: Recent::default(), frames: 0, detection: Detection::default() }
    }

    pub fn push(&mut self, Inferred { scores, probabilities, marks }: Inferred<D::Input>, levels: Matrix<u8>) {
        self.decoder.push(&scores);
        if self.options.detail == Detail::Probabilities {
            let bytes = probabilities.mapv(|chance| (255.0 * chance + 0.5) as u8);
            append_pooled(self.detection.probabilities.get_or_insert_default(), &bytes, self.frames, 1);
        } else if let Detail::Spectrogram { frames_per_column } = self.options.detail {
            let picture = self.detection.spectrogram.get_or_insert_default();
            append_pooled(&mut picture.levels, &levels, self.frames, frames_per_column);
            marks.inspect(|marks| {
                append_pooled(picture.marks.get_or_insert_default(), marks, self.frames, frames_per_column)
            });
        }
        self.frames += probabilities.nrows();
        self.recent.push(levels);
        let closed = self.decoder.take_closed();
        self.keep(closed);
    }

    fn keep(&mut self, events: Vec<Event>) {
        let kept = events.into_iter().filter(|event| self.options.keep(event));
        self.detection
            .events
            .extend(kept.map(|event| Event { band_hz: self.recent.band(&event, self.legend), ..event }));
    }

    /// With the events of at least some confidence, in order, and with their clock times.
    pub fn finish(mut self, Summary { duration, start_time, retimed, notes }: Summary) -> Detection {
        let last = self.decoder.finish(duration);
        self.keep(last);
        let mut events = std::mem::take(&mut self.detection.events);
        events.sort_by(|a, b| a.onset.total_cmp(&b.onset).then_with(|| a.label.cmp(&b.label)));
        events.iter_mut().for_each(|event| event.clock_time = start_time.map(|start| start.after(event.onset)));
        let &Options { channel, time_expansion, .. } = self.options;
        Detection { duration, start_time, channel, time_expansion, retimed, notes, events, ..self.detection }
    }
}

/// Adds frames, counted from `first`, to a matrix whose every row holds the highest values of `pool` of them.
pub fn append_pooled<T: Copy + Ord + Default>(all: &mut Matrix<T>, frames: &Matrix<T>, first: usize, pool: usize) {
    if all.is_empty() {
        *all = Matrix::default((0, frames.ncols()));
    }
    let pool = pool.max(1);
    all.push_cells(&vec![T::default(); ((first + frames.nrows()).div_ceil(pool) - all.nrows()) * all.ncols()]);
    for (frame, values) in (first..).zip(frames.row_slices()) {
        all.row_slice_mut(frame / pool)
            .iter_mut()
            .zip(values)
            .for_each(|(highest, &value)| *highest = value.max(*highest));
    }
}
