//! Streams that step together, as one batch for the engine.

use rayon::prelude::*;

use super::particles::ParticleSet;
use super::smooth::smooth;
use super::{Filter, Posterior, Stream, marginals};
use crate::engine::{Phases, Query, Scorer};
use crate::error::Result;
use crate::matrix::{Matrix, Rows};

struct Running<'a> {
    stream: &'a Stream,
    posterior: &'a mut Posterior,
    set: ParticleSet,
    counts: Matrix<u32>,
}

impl Running<'_> {
    fn propose(&mut self, filter: &Filter, frame: usize, parallel: bool) {
        self.stream.observe(frame, &mut self.set.query.frame);
        self.set.propose(
            &filter.dynamics,
            self.stream.evidence.as_ref().map(|evidence| evidence.row_slice(frame)),
            parallel,
        );
    }

    /// Resamples a scored frame, and reads its answer.
    fn conclude(&mut self, filter: &Filter, frame: usize, parallel: bool) {
        self.set.resample(&filter.dynamics, parallel);
        marginals::count(&self.set.query.hypotheses, filter.estimator.stride, &mut self.counts);
        self.posterior.record(frame, &self.counts);
        if let Some([birth, death]) = filter.estimator.smoothing.filter(|_| frame + 1 == self.stream.power.nrows()) {
            smooth(&mut self.posterior.presence, birth, death);
        }
    }
}

impl AsMut<Query> for Running<'_> {
    fn as_mut(&mut self) -> &mut Query {
        &mut self.set.query
    }
}

pub(super) type Job<'a> = (&'a Stream, &'a mut Posterior);

pub struct Batch<'a> {
    filter: &'a Filter,
    scorer: Scorer<'a>,
    /// Longest first, so that those still running are always a prefix.
    streams: Vec<Running<'a>>,
}

impl<'a> Batch<'a> {
    /// `jobs` must come longest first. With `parallel`, the batch uses every thread.
    pub fn new(filter: &'a Filter, jobs: impl IntoIterator<Item = Job<'a>>, parallel: bool) -> Self {
        let mut scorer = filter.engine.scorer();
        scorer.parallel = parallel;
        let running = |(stream, posterior): Job<'a>| {
            let Filter { engine, particles, .. } = filter;
            let set = ParticleSet::new(engine.likelihood(), *particles, engine.backend().simd(), stream.key);
            let counts = Matrix::zeros((set.query.hypotheses.slots() + 1, posterior.presence.ncols() + 1));
            Running { stream, posterior, set, counts }
        };
        Self { filter, scorer, streams: jobs.into_iter().map(running).collect() }
    }

    /// Finishes the frame before `frame`, and sends `frame` off to be scored. Returns whether any stream has it.
    fn advance(&mut self, frame: usize) -> Result<bool> {
        let (filter, parallel) = (self.filter, self.scorer.parallel);
        let (scored, going_on) = (self.lasting(frame), self.lasting(frame + 1));
        self.scorer.collect(&mut self.streams[..scored])?;
        let step = |running: &mut Running| {
            if frame > 0 {
                running.conclude(filter, frame - 1, parallel);
            }
            if frame < running.stream.power.nrows() {
                running.propose(filter, frame, parallel);
            }
        };
        if parallel {
            self.streams[..scored].par_iter_mut().for_each(step);
        } else {
            self.streams[..scored].iter_mut().for_each(step);
        }
        self.scorer.submit(&mut self.streams[..going_on])?;
        Ok(going_on > 0)
    }

    /// Runs to the end a phase at a time, and times each.
    pub fn profile(mut self) -> Result<Phases> {
        let (filter, mut propose, mut resample) = (self.filter, 0.0, 0.0);
        self.scorer.phases = Some(Phases::default());
        for frame in 0..self.streams.first().map_or(0, |running| running.stream.power.nrows()) {
            let running = self.lasting(frame + 1);
            let streams = &mut self.streams[..running];
            Phases::time(&mut propose, || {
                streams.par_iter_mut().for_each(|running| running.propose(filter, frame, true))
            });
            self.scorer.score(streams)?;
            Phases::time(&mut resample, || {
                streams.par_iter_mut().for_each(|running| running.conclude(filter, frame, true))
            });
        }
        Ok(Phases { propose, resample, ..self.scorer.phases.unwrap_or_default() })
    }

    /// How many of the streams have at least this many frames.
    fn lasting(&self, frames: usize) -> usize {
        self.streams.partition_point(|running| running.stream.power.nrows() >= frames)
    }
}

/// Runs batches to their ends in turns, so that the host works on one while a GPU scores the others.
pub fn run(mut batches: Vec<Batch>) -> Result<()> {
    let mut frame = 0;
    while !batches.is_empty() {
        for index in (0..batches.len()).rev() {
            if !batches[index].advance(frame)? {
                batches.remove(index);
            }
        }
        frame += 1;
    }
    Ok(())
}
