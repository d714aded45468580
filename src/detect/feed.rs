//! Reading many recordings at once into batches of segments, in bounded memory.

use rayon::prelude::*;

use super::Detector;
use super::judge::Segment;
use crate::audio::{Reader, Recording};
use crate::error::Result;
use crate::features::{Cutter, MARGIN, Piece};

/// An open recording holds about this many decoded samples at most, beyond one piece.
const MAX_SAMPLES: usize = 1 << 24;

/// What one round of reading got from one recording.
pub struct Delivery {
    /// The recording's position in the list.
    pub recording: usize,
    pub segments: Vec<Segment>,
    /// Once the recording is over: its duration, or why it could not be read.
    pub end: Option<Result<f64>>,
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
            let quota = (wanted.div_ceil(core)).min(threads).div_ceil(self.sources.len());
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
    fn deliver(&mut self, detector: &Detector, recordings: &[Recording], quota: usize) -> Delivery {
        let recording = self.recording;
        let read = self.read(detector, &recordings[recording], quota).and_then(|(pieces, sample_rate, duration)| {
            let segments = pieces.into_par_iter().map(|piece| detector.segment(&piece, sample_rate));
            Ok((segments.collect::<Result<_>>()?, duration))
        });
        match read {
            Ok((segments, duration)) => Delivery { recording, segments, end: duration.map(Ok) },
            Err(error) => Delivery { recording, segments: Vec::new(), end: Some(Err(error)) },
        }
    }

    /// Up to `quota` pieces, their sample rate, and the duration if they are the last.
    fn read(
        &mut self,
        detector: &Detector,
        recording: &Recording,
        quota: usize,
    ) -> Result<(Vec<Piece>, u32, Option<f64>)> {
        let (reader, cutter) = match &mut self.open {
            Some(open) => open,
            closed => {
                let reader = Reader::open(&recording.path, detector.channel)?;
                let cutter = detector
                    .cutter(reader.sample_rate())
                    .map_err(|cause| crate::Error::content(&recording.path, cause))?;
                closed.insert((reader, cutter))
            }
        };
        let (mut pieces, mut held) = (Vec::new(), 0);
        while pieces.len() < quota && held < MAX_SAMPLES {
            let (piece, last) = cutter.read(reader)?;
            held += piece.samples.len();
            pieces.push(piece);
            if last {
                return Ok((pieces, reader.sample_rate(), Some(reader.position())));
            }
        }
        Ok((pieces, reader.sample_rate(), None))
    }
}
