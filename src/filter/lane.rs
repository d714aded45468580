//! Streams that step together, as one batch for the engine.

use rayon::prelude::*;

use super::{Filter, Posterior, Stream};
use crate::engine::{Cloud, Phases, Query, Scorer, census, smooth};
use crate::error::Result;
use crate::grid::Grid;

/// One stream under way.
struct Track<'a> {
    stream: &'a Stream,
    posterior: &'a mut Posterior,
    cloud: Cloud,
    votes: Grid<u32>,
}

impl Track<'_> {
    fn propose(&mut self, filter: &Filter, frame: usize, parallel: bool) {
        self.cloud.query.frame.observe(&self.stream.power[frame]);
        self.cloud.propose(&filter.dynamics, self.stream.evidence.as_ref().map(|evidence| &evidence[frame]), parallel);
    }

    /// Resamples a scored frame, and reads its answer.
    fn conclude(&mut self, filter: &Filter, frame: usize, parallel: bool) {
        self.cloud.resample(&filter.dynamics, parallel);
        census::poll(self.cloud.query.hypotheses(), filter.reading.stride, &mut self.votes);
        self.posterior.record(frame, &self.votes);
        if let Some([birth, death]) = filter.reading.smoothing.filter(|_| frame + 1 == self.stream.power.len()) {
            smooth(&mut self.posterior.presence, birth, death);
        }
    }
}

impl AsMut<Query> for Track<'_> {
    fn as_mut(&mut self) -> &mut Query {
        &mut self.cloud.query
    }
}

/// A stream, and the place for its answer.
pub(super) type Job<'a> = (&'a Stream, &'a mut Posterior);

pub(super) struct Lane<'a> {
    filter: &'a Filter,
    scorer: Scorer<'a>,
    /// Longest first, so that those still running are always a prefix.
    tracks: Vec<Track<'a>>,
}

impl<'a> Lane<'a> {
    /// `jobs` must come longest first. With `parallel`, the lane uses every thread.
    pub fn new(filter: &'a Filter, jobs: impl IntoIterator<Item = Job<'a>>, parallel: bool) -> Self {
        let mut scorer = filter.engine.scorer();
        scorer.parallel = parallel;
        let track = |(stream, posterior): Job<'a>| {
            let mut cloud = Cloud::new(filter.engine.likelihood(), filter.particles, filter.engine.simd(), stream.key);
            cloud.query.frame.set_floor(&stream.floor, stream.floor_spread);
            let votes = Grid::filled(cloud.query.hypotheses().slots() + 1, posterior.presence.width() + 1, 0);
            Track { stream, posterior, cloud, votes }
        };
        Self { filter, scorer, tracks: jobs.into_iter().map(track).collect() }
    }

    /// Finishes the frame before `frame`, and sends `frame` off to be scored. Returns whether any stream has it.
    fn advance(&mut self, frame: usize) -> Result<bool> {
        let (filter, parallel) = (self.filter, self.scorer.parallel);
        let (scored, going_on) = (self.lasting(frame), self.lasting(frame + 1));
        self.scorer.collect(&mut self.tracks[..scored])?;
        let step = |track: &mut Track| {
            if frame > 0 {
                track.conclude(filter, frame - 1, parallel);
            }
            if frame < track.stream.power.len() {
                track.propose(filter, frame, parallel);
            }
        };
        if parallel {
            self.tracks[..scored].par_iter_mut().for_each(step);
        } else {
            self.tracks[..scored].iter_mut().for_each(step);
        }
        self.scorer.submit(&mut self.tracks[..going_on])?;
        Ok(going_on > 0)
    }

    /// Runs to the end a phase at a time, and times each.
    pub fn profile(mut self) -> Result<Phases> {
        let (filter, mut propose, mut resample) = (self.filter, 0.0, 0.0);
        self.scorer.phases = Some(Phases::default());
        for frame in 0..self.tracks.first().map_or(0, |track| track.stream.power.len()) {
            let running = self.lasting(frame + 1);
            let tracks = &mut self.tracks[..running];
            Phases::time(&mut propose, || tracks.par_iter_mut().for_each(|track| track.propose(filter, frame, true)));
            self.scorer.score(tracks)?;
            Phases::time(&mut resample, || tracks.par_iter_mut().for_each(|track| track.conclude(filter, frame, true)));
        }
        Ok(Phases { propose, resample, ..self.scorer.phases.unwrap_or_default() })
    }

    /// How many of the streams have at least this many frames.
    fn lasting(&self, frames: usize) -> usize {
        self.tracks.partition_point(|track| track.stream.power.len() >= frames)
    }
}

/// Runs lanes to their ends in turns, so that the host works on one while a GPU scores the others.
pub(super) fn run(mut lanes: Vec<Lane>) -> Result<()> {
    let mut frame = 0;
    while !lanes.is_empty() {
        for index in (0..lanes.len()).rev() {
            if !lanes[index].advance(frame)? {
                lanes.remove(index);
            }
        }
        frame += 1;
    }
    Ok(())
}
