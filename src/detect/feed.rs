//! Reading many recordings at once into batches of segments, in bounded memory.

use std::sync::OnceLock;

use rayon::prelude::*;

use super::Detector;
use super::judge::Heard;
use crate::audio::{Reader, Recording};
use crate::clock::Clock;
use crate::error::Result;
use crate::features::{Cutter, MARGIN};

/// An open recording holds about this many decoded samples at most, beyond one piece.
const MAX_SAMPLES: usize = 1 << 24;

/// What one round of reading got from one recording.
pub struct Delivery {
    /// The recording's position in the list.
    pub recording: usize,
    pub segments: Vec<Heard>,
    /// Once the recording is over: its duration and start, or why it could not be read.
    pub end: Option<Result<(f64, Option<Clock>)>>,
}

struct Source {
    recording: usize,
    /// Opened by the first thread that reads it.
    open: Option<(Reader, Cutter)>,
}

pub struct Feed<'a> {
    detector: &'a Detector,
    recordings: &'a [Recording],
    started: usize,
    sources: Vec<Source>,
}

impl<'a> Feed<'a> {
    pub fn new(detector: &'a Detector, recordings: &'a [Recording]) -> Self {
        Self { detector, recordings, started: 0, sources: Vec::new() }
    }

    /// About `streams` full segments' worth of frames, or nothing once all is read.
    pub fn batch(&mut self, streams: usize) -> Vec<Delivery> {
        let (mut batch, core) = (Vec::new(), self.detector.core);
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
            let (detector, recordings) = (self.detector, self.recordings);
            let round: Vec<Delivery> =
                self.sources.par_iter_mut().map(|source| source.deliver(detector, recordings, quota)).collect();
            let mut deliveries = round.iter();
            self.sources.retain(|_| deliveries.next().is_some_and(|delivery| delivery.end.is_none()));
            let frames = |delivery: &Delivery| {
                delivery.segments.iter().map(|segment| segment.core.len()).sum::<usize>().max(MARGIN)
            };
            wanted = wanted.saturating_sub(round.iter().map(frames).sum());
            batch.extend(round);
        }
        batch
    }
}

impl Source {
    /// Decodes up to `quota` pieces. Other threads start on each as soon as it is decoded.
    fn deliver(&mut self, detector: &Detector, recordings: &[Recording], quota: usize) -> Delivery {
        let recording = self.recording;
        let places: Vec<OnceLock<Result<Heard>>> = (0..quota).map(|_| OnceLock::new()).collect();
        let read = rayon::in_place_scope(|scope| {
            let (reader, cutter) = self.open(detector, &recordings[recording])?;
            let (sample_rate, mut held) = (reader.sample_rate(), 0);
            for place in &places {
                let (piece, last) = cutter.read(reader)?;
                held += piece.samples.len();
                scope.spawn(move |_| _ = place.set(detector.hear(piece, sample_rate)));
                if last || held > MAX_SAMPLES {
                    return Ok(last.then(|| (reader.position(), reader.start_time())));
                }
            }
            Ok(None)
        });
        match read.and_then(|duration| {
            Ok((duration, places.into_iter().filter_map(OnceLock::into_inner).collect::<Result<_>>()?))
        }) {
            Ok((duration, segments)) => Delivery { recording, segments, end: duration.map(Ok) },
            Err(error) => Delivery { recording, segments: Vec::new(), end: Some(Err(error)) },
        }
    }

    fn open(&mut self, detector: &Detector, recording: &Recording) -> Result<&mut (Reader, Cutter)> {
        Ok(match &mut self.open {
            Some(open) => open,
            closed => {
                let reader = Reader::open(&recording.path, detector.options.channel)?;
                let cutter = detector
                    .cutter(reader.sample_rate())
                    .map_err(|cause| crate::Error::content(&recording.path, cause))?;
                closed.insert((reader, cutter))
            }
        })
    }
}
