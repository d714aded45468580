//! Reading many recordings at once into batches of features, in bounded memory.

use std::sync::OnceLock;

use rayon::prelude::*;

use super::detection::levels;
use super::options::Options;
use super::stages::{Piece, Plan, Stages};
use crate::audio::{self, Blocks, Input, Summary};
use crate::error::Result;
use crate::features::{Cut, Cutter, Extractor, MARGIN, Spare};
use crate::matrix::{Matrix, Rows};

/// An open recording holds about this many decoded samples at most, beyond one piece.
const MAX_SAMPLES: usize = 1 << 24;

/// A batch holds at least this many pieces for each thread, so that few threads idle at its end. A GPU gets at most
/// the second number, which bounds the memory and the work lost to a failure.
const PIECES_PER_THREAD: usize = 6;
const MAX_PIECES: usize = 128;

/// Some stages, and what turns samples into their pieces.
pub struct FrontEnd<S> {
    pub stages: S,
    pub plan: Plan,
    pub extractor: Extractor,
    pub options: Options,
}

/// A piece that is ready for inference.
pub struct Extracted<F> {
    pub features: F,
    /// The frames of its core, and their levels.
    frames: usize,
    pub levels: Matrix<u8>,
}

/// What one round of reading got from one recording.
pub struct Part<F> {
    /// The recording's position among the inputs.
    pub input: usize,
    pub pieces: Vec<Extracted<F>>,
    /// Once the recording is over: what is known of it, or why it could not be read.
    pub end: Option<Result<Summary>>,
}

impl<F> Part<F> {
    pub fn frames(&self) -> usize {
        self.pieces.iter().map(|piece| piece.frames).sum()
    }
}

/// A recording, which is opened by the first thread that reads it.
type Source<'a> = (usize, Option<(Blocks<'a>, Cutter)>);

pub struct Batches<'a, S> {
    front: &'a FrontEnd<S>,
    inputs: &'a [Input<'a>],
    started: usize,
    sources: Vec<Source<'a>>,
    spare: Spare,
}

impl<'a, S: Stages> Batches<'a, S> {
    pub fn new(front: &'a FrontEnd<S>, inputs: &'a [Input<'a>]) -> Self {
        Self { front, inputs, started: 0, sources: Vec::new(), spare: Spare::default() }
    }

    /// The next batch, which is empty once all is read.
    pub fn read(&mut self) -> Vec<Part<S::Features>> {
        let (mut batch, core, threads) = (Vec::new(), self.front.plan.core, rayon::current_num_threads());
        let mut wanted = core * self.front.stages.plan().batch_size.min(MAX_PIECES).max(PIECES_PER_THREAD * threads);
        while wanted > 0 {
            while self.sources.len() < 2 * threads && self.started < self.inputs.len() {
                self.sources.push((self.started, None));
                self.started += 1;
            }
            if self.sources.is_empty() {
                break;
            }
            let quota = wanted.div_ceil(core).min(2 * threads).div_ceil(self.sources.len());
            let read = |source: &mut Source<'a>| self.front.read(&self.inputs[source.0], source, quota, &self.spare);
            let round: Vec<_> = self.sources.par_iter_mut().map(read).collect();
            let mut parts = round.iter();
            self.sources.retain(|_| parts.next().is_some_and(|part| part.end.is_none()));
            wanted = wanted.saturating_sub(round.iter().map(|part| part.frames().max(MARGIN)).sum());
            batch.extend(round);
        }
        batch
    }
}

impl<S: Stages> FrontEnd<S> {
    /// Decodes up to `quota` pieces. Other threads start on each as soon as it is decoded.
    fn read<'a>(
        &self,
        input: &'a Input,
        (number, open): &mut Source<'a>,
        quota: usize,
        spare: &Spare,
    ) -> Part<S::Features> {
        let places: Vec<_> = (0..quota).map(|_| OnceLock::new()).collect();
        let end = rayon::in_place_scope(|scope| {
            let (blocks, cutter) = match open {
                Some(open) => open,
                None => {
                    let (blocks, Plan { features, core, margin, .. }) = (input.open(self.options.channel)?, self.plan);
                    features.bands_in(blocks.sample_rate).map_err(|cause| input.error(cause))?;
                    let cutter = Cutter::new(features, blocks.sample_rate, core, margin).reusing(spare);
                    open.insert((blocks, cutter))
                }
            };
            let (sample_rate, mut held) = (blocks.sample_rate, 0);
            for place in &places {
                let (cut, last) = cutter.read(blocks)?;
                held += cut.channels.len() * cut.channels[0].len();
                scope.spawn(move |_| _ = place.set(self.extract(cut, sample_rate, spare)));
                if last || held > MAX_SAMPLES {
                    return Ok(last.then(|| blocks.summary()));
                }
            }
            Ok(None)
        });
        match (end, places.into_iter().filter_map(OnceLock::into_inner).collect()) {
            (Ok(end), Ok(pieces)) => Part { input: *number, pieces, end: end.map(Ok) },
            (Err(error), _) | (_, Err(error)) => Part { input: *number, pieces: Vec::new(), end: Some(Err(error)) },
        }
    }

    fn extract(
        &self,
        Cut { number, first, channels, core }: Cut,
        sample_rate: u32,
        spare: &Spare,
    ) -> Result<Extracted<S::Features>> {
        let (power, samples) = if self.plan.samples {
            let rate = self.plan.features.sample_rate;
            let resample = |samples: &Vec<f32>| audio::resample(samples, sample_rate, rate);
            let mut channels = channels.iter().map(resample).collect::<Result<Vec<_>>>()?;
            let power = self.extractor.mean_power(&channels, rate)?;
            (power, if channels.len() > 1 { audio::downmix(&channels, rate).into_owned() } else { channels.remove(0) })
        } else {
            (self.extractor.mean_power(&channels, sample_rate)?, Vec::new())
        };
        spare.keep(channels);
        let core = core.start.min(power.nrows())..core.end.min(power.nrows());
        let levels = levels(&power.copy_rows(core.clone()));
        let (frames, bands) = (core.len(), self.plan.features.bands_in(sample_rate)?);
        Ok(Extracted {
            features: self.stages.features(Piece { number, first, samples, power, bands, core })?,
            frames,
            levels,
        })
    }
}
