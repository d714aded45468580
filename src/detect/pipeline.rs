//! The way from files to results that every kind of recogniser shares.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use rayon::prelude::*;

use super::Detection;
use super::feed::Feed;
use crate::audio::{RATES, Recording, sanitise};
use crate::clock::Clock;
use crate::engine::Backend;
use crate::error::{Error, Result, within};
use crate::features::{Cutter, Features, Piece};

/// Something that finds events in recordings: a [`Detector`](super::Detector), a
/// [`Decoder`](crate::words::Decoder) of words, or a [`Monitor`](crate::alarms::Monitor) of alarms.
/// It works on the threads of the current rayon pool.
pub trait Recogniser {
    /// Listens to many recordings, of any length, and hands each one's result to `done`, in order, until it says to
    /// stop. `progress` is told the seconds of audio heard so far.
    ///
    /// A recording that cannot be read gives `done` its error, and the rest go on. A failure of the backend ends the run.
    fn detect_files(
        &self,
        recordings: &[Recording],
        progress: impl FnMut(f64),
        done: impl FnMut(&Recording, Result<Detection>) -> ControlFlow<()>,
    ) -> Result<()>;

    /// Text that changes with the model, and with any option but the backend that can change a result.
    fn fingerprint(&self) -> String;

    /// The backend that it now runs on.
    fn backend(&self) -> Backend;

    /// Why the CPU took over from the GPU, if it has.
    fn fell_back(&self) -> Option<&str> {
        None
    }
}

/// How recordings are read for an analysis.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub features: Features,
    /// Frames from one cut to the next, and of overlap on each side.
    pub core: usize,
    pub margin: usize,
    pub channel: Option<usize>,
    /// Full pieces in a batch.
    pub streams: usize,
}

impl Plan {
    pub fn cutter(&self, sample_rate: u32) -> Result<Cutter> {
        within("the sample rate", sample_rate, *RATES.start(), *RATES.end())?;
        if self.features.bands_within(sample_rate) == 0 {
            let start = format!("which start at {:.0} Hz", self.features.low_hz);
            return Err(Error::Invalid(format!(
                "a recording at {sample_rate} Hz holds none of the model's bands, {start}"
            )));
        }
        Ok(Cutter::new(self.features, sample_rate, self.core, self.margin))
    }
}

/// The stages of a recogniser. Each piece is heard on its own, a batch of them is judged together while the next is
/// being read, and the results are kept in order.
pub(crate) trait Analysis: Sync {
    type Heard: Send + Sync;
    type Judged: Send;
    type Keeper<'a>
    where
        Self: 'a;

    fn plan(&self) -> Plan;
    /// Also gives the number of frames that the piece answers for.
    fn hear(&self, piece: Piece, sample_rate: u32) -> Result<(usize, Self::Heard)>;
    fn judge(&self, heard: &[&Self::Heard]) -> Result<Vec<Self::Judged>>;
    fn keeper(&self) -> Self::Keeper<'_>;
    fn keep(&self, keeper: &mut Self::Keeper<'_>, heard: &Self::Heard, judged: Self::Judged);
    fn finish(&self, keeper: Self::Keeper<'_>, duration: f64, start_time: Option<Clock>) -> Detection;
}

/// [`Recogniser::detect_files`], for any analysis.
pub(crate) fn run<A: Analysis>(
    analysis: &A,
    recordings: &[Recording],
    mut progress: impl FnMut(f64),
    mut done: impl FnMut(&Recording, Result<Detection>) -> ControlFlow<()>,
) -> Result<()> {
    let mut feed = Feed::new(analysis, recordings);
    let (mut keepers, mut finished, mut reported, mut frames) = (BTreeMap::new(), BTreeMap::new(), 0, 0);
    let mut batch = feed.batch();
    while !batch.is_empty() {
        let pieces: Vec<&A::Heard> = batch.iter().flat_map(|delivery| &delivery.pieces).collect();
        let (next, judged) = rayon::join(|| feed.batch(), || analysis.judge(&pieces));
        let mut judged = judged?.into_iter();
        for delivery in std::mem::replace(&mut batch, next) {
            let mut keeper = keepers.remove(&delivery.recording).unwrap_or_else(|| analysis.keeper());
            delivery
                .pieces
                .iter()
                .zip(&mut judged)
                .for_each(|(heard, judged)| analysis.keep(&mut keeper, heard, judged));
            frames += delivery.frames;
            if let Some(end) = delivery.end {
                finished
                    .insert(delivery.recording, end.map(|(duration, start)| analysis.finish(keeper, duration, start)));
            } else {
                keepers.insert(delivery.recording, keeper);
            }
        }
        progress(frames as f64 * analysis.plan().features.step());
        while let Some(detection) = finished.remove(&reported) {
            if done(&recordings[reported], detection).is_break() {
                return Ok(());
            }
            reported += 1;
        }
    }
    Ok(())
}

/// The same, for one recording that is already in memory.
pub(crate) fn run_on_samples<A: Analysis>(analysis: &A, samples: &[f32], sample_rate: u32) -> Result<Detection> {
    let (mut cutter, mut keeper, mut pieces) = (analysis.plan().cutter(sample_rate)?, analysis.keeper(), Vec::new());
    for block in samples.chunks(1 << 16).map(Some).chain([None]) {
        match block {
            Some(block) => cutter.push(&block.iter().copied().map(sanitise).collect::<Vec<_>>()),
            None => pieces.push(cutter.finish()),
        }
        pieces.extend(std::iter::from_fn(|| cutter.cut()));
        if block.is_none() || pieces.len() >= analysis.plan().streams {
            let heard: Vec<_> =
                pieces.par_drain(..).map(|piece| analysis.hear(piece, sample_rate)).collect::<Result<_>>()?;
            let heard: Vec<_> = heard.iter().map(|(_, heard)| heard).collect();
            heard
                .iter()
                .zip(analysis.judge(&heard)?)
                .for_each(|(heard, judged)| analysis.keep(&mut keeper, heard, judged));
        }
    }
    Ok(analysis.finish(keeper, samples.len() as f64 / f64::from(sample_rate), None))
}
