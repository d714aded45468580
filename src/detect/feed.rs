//! Reading many recordings at once into batches of pieces, in bounded memory.

use std::sync::OnceLock;

use rayon::prelude::*;

use super::pipeline::{Analysis, Plan};
use crate::audio::{Reader, Recording};
use crate::clock::Clock;
use crate::error::{Error, Result};
use crate::features::{Cutter, MARGIN};

/// An open recording holds about this many decoded samples at most, beyond one piece.
const MAX_SAMPLES: usize = 1 << 24;

/// What one round of reading got from one recording.
pub struct Delivery<H> {
    /// The recording's position in the list.
    pub recording: usize,
    pub pieces: Vec<H>,
    /// The frames that they answer for.
    pub frames: usize,
    /// Once the recording is over: its duration and start, or why it could not be read.
    pub end: Option<Result<(f64, Option<Clock>)>>,
}

struct Source {
    recording: usize,
    /// Opened by the first thread that reads it.
    open: Option<(Reader, Cutter)>,
}

pub struct Feed<'a, A> {
    analysis: &'a A,
    recordings: &'a [Recording],
    started: usize,
    sources: Vec<Source>,
}

impl<'a, A: Analysis> Feed<'a, A> {
    pub fn new(analysis: &'a A, recordings: &'a [Recording]) -> Self {
        Self { analysis, recordings, started: 0, sources: Vec::new() }
    }

    /// About a plan's worth of frames, or nothing once all is read.
    pub fn batch(&mut self) -> Vec<Delivery<A::Heard>> {
        let (mut batch, Plan { core, streams, .. }) = (Vec::new(), self.analysis.plan());
        let mut wanted = streams * core;
        let threads = rayon::current_num_threads();
        while wanted > 0 {
            while self.sources.len() < 2 * threads && self.started < self.recordings.len() {
                self.sources.push(Source { recording: self.started, open: None });
                self.started += 1;
            }
            if self.sources.is_empty() {
                break;
            }
            let quota = wanted.div_ceil(core).min(2 * threads).div_ceil(self.sources.len());
            let (analysis, recordings) = (self.analysis, self.recordings);
            let round: Vec<_> =
                self.sources.par_iter_mut().map(|source| source.deliver(analysis, recordings, quota)).collect();
            let mut deliveries = round.iter();
            self.sources.retain(|_| deliveries.next().is_some_and(|delivery| delivery.end.is_none()));
            wanted = wanted.saturating_sub(round.iter().map(|delivery| delivery.frames.max(MARGIN)).sum());
            batch.extend(round);
        }
        batch
    }
}

impl Source {
    /// Decodes up to `quota` pieces. Other threads start on each as soon as it is decoded.
    fn deliver<A: Analysis>(&mut self, analysis: &A, recordings: &[Recording], quota: usize) -> Delivery<A::Heard> {
        let recording = self.recording;
        let places: Vec<_> = (0..quota).map(|_| OnceLock::new()).collect();
        let read = rayon::in_place_scope(|scope| {
            let (reader, cutter) = self.open(&analysis.plan(), &recordings[recording])?;
            let (sample_rate, mut held) = (reader.sample_rate(), 0);
            for place in &places {
                let (piece, last) = cutter.read(reader)?;
                held += piece.samples.len();
                scope.spawn(move |_| _ = place.set(analysis.hear(piece, sample_rate)));
                if last || held > MAX_SAMPLES {
                    return Ok(last.then(|| (reader.position(), reader.start_time())));
                }
            }
            Ok(None)
        });
        let heard: Result<(Vec<usize>, _)> = places.into_iter().filter_map(OnceLock::into_inner).collect();
        match (read, heard) {
            (Ok(end), Ok((frames, pieces))) => {
                Delivery { recording, pieces, frames: frames.iter().sum(), end: end.map(Ok) }
            }
            (Err(error), _) | (_, Err(error)) => {
                Delivery { recording, pieces: Vec::new(), frames: 0, end: Some(Err(error)) }
            }
        }
    }

    fn open(&mut self, plan: &Plan, recording: &Recording) -> Result<&mut (Reader, Cutter)> {
        Ok(match &mut self.open {
            Some(open) => open,
            closed => {
                let reader = Reader::open(&recording.path, plan.channel)?;
                let cutter =
                    plan.cutter(reader.sample_rate()).map_err(|cause| Error::content(&recording.path, cause))?;
                closed.insert((reader, cutter))
            }
        })
    }
}
