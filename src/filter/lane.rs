//! Streams that step together, as one batch for the engine.

use rayon::prelude::*;

use super::census::{self, Posterior};
use super::{Filter, Stream};
use crate::engine::{Cloud, Query, Scorer};
use crate::error::Result;
use crate::grid::Grid;

/// One stream under way.
struct Track<'a> {
    stream: &'a Stream,
    posterior: &'a mut Posterior,
    cloud: Cloud,
    votes: Grid<u32>,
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
        let Filter { dynamics, polled, .. } = self.filter;
        let parallel = self.scorer.parallel;
        let lasting = |frames: usize| self.tracks.partition_point(|track| track.stream.power.len() >= frames);
        let (scored, going_on) = (lasting(frame), lasting(frame + 1));
        self.scorer.collect(&mut self.tracks[..scored])?;
        let step = |Track { stream, posterior, cloud, votes }: &mut Track| {
            if frame > 0 {
                cloud.resample(dynamics, parallel);
                census::poll(cloud.query.hypotheses(), *polled, votes);
                posterior.record(frame - 1, votes);
            }
            if frame < stream.power.len() {
                cloud.query.frame.observe(&stream.power[frame]);
                cloud.propose(dynamics, stream.evidence.as_ref().map(|evidence| &evidence[frame]), parallel);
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
