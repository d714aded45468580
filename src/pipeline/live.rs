//! Listening to a feed that has no end.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Serialize;

use super::batches::FrontEnd;
use super::stages::{Decoder, Piece, Stages};
use crate::audio::{Resampler, downmix, sanitise};
use crate::error::{Result, same_size};
use crate::events::Event;
use crate::matrix::{Matrix, Rows};

/// Frames are inferred this many seconds' worth at a time.
const STRIDE: f64 = 0.77;

/// And only once this many more seconds have come. With the stride and the longest pause within an event, which
/// is a second, an update is under 3 s late.
const LOOK_AHEAD: f64 = 1.06;

/// A long push is taken this many samples at a time.
const BLOCK: usize = 1 << 14;

/// A change in what is sounding.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Update {
    /// A class has started. Its offset and confidence are those so far.
    Start(Event),
    /// It has stopped, and this is the whole event.
    Stop(Event),
}

/// Takes samples as they come, and says when sources start and stop. Its memory does not grow.
///
/// Level and noise floor are those of a file. The filter sees less of the future, so events can differ a little.
pub struct Listener<S: Stages> {
    front: Arc<FrontEnd<S>>,
    /// One for each channel, from the first samples on.
    resamplers: Vec<Resampler>,
    sample_rate: u32,
    samples: u64,
    /// Each channel's recent samples, and their frames, which start at the feed's frame `first`. The first `done` have
    /// their answer.
    recent: Vec<Vec<f32>>,
    power: Matrix,
    first: usize,
    done: usize,
    pieces: usize,
    decoder: S::Decoder,
    /// The classes whose start has been announced, and their stop not yet.
    announced: HashSet<String>,
}

impl<S: Stages> Listener<S> {
    pub(super) fn new(front: Arc<FrontEnd<S>>, sample_rate: u32) -> Result<Self> {
        front.plan.features.bands_in(sample_rate)?;
        Ok(Self {
            resamplers: Vec::new(),
            sample_rate,
            samples: 0,
            recent: vec![Vec::new()],
            power: Matrix::default((0, front.plan.features.bands)),
            first: 0,
            done: 0,
            pieces: 0,
            decoder: front.stages.decoder(),
            announced: HashSet::new(),
            front,
        })
    }

    /// Takes any number of mono samples, with full scale at 1. How they are divided among calls changes nothing.
    pub fn push(&mut self, samples: &[f32]) -> Result<Vec<Update>> {
        self.push_channels(&[samples])
    }

    /// The same, for equally many samples of each channel. The channels' power is averaged.
    pub fn push_channels(&mut self, channels: &[impl AsRef<[f32]>]) -> Result<Vec<Update>> {
        if self.samples == 0 {
            let resampler = |_| Resampler::new(self.sample_rate, self.front.plan.features.sample_rate);
            self.resamplers = (0..channels.len().max(1)).map(resampler).collect::<Result<_>>()?;
            self.recent = vec![Vec::new(); self.resamplers.len()];
        }
        same_size("channels", channels.len(), self.resamplers.len())?;
        let length = channels[0].as_ref().len();
        channels.iter().try_for_each(|channel| same_size("samples in each channel", channel.as_ref().len(), length))?;
        let (features, margin, mut updates) = (self.front.plan.features, self.front.plan.margin, Vec::new());
        let (stride, ahead) = (features.frames_in(STRIDE).max(1), features.frames_in(LOOK_AHEAD).min(margin));
        for block in (0..length).step_by(BLOCK).map(|start| start..length.min(start + BLOCK)) {
            self.samples += block.len() as u64;
            for ((resampler, recent), channel) in self.resamplers.iter_mut().zip(&mut self.recent).zip(channels) {
                resampler
                    .push(&channel.as_ref()[block.clone()].iter().copied().map(sanitise).collect::<Vec<_>>(), recent);
            }
            self.extract()?;
            while self.power.nrows() >= self.done + stride + ahead {
                self.infer(self.done + stride, self.done + stride + ahead)?;
                let (closed, open) = (self.decoder.take_closed(), self.decoder.under_way());
                self.announce(closed, open, &mut updates);
            }
        }
        Ok(updates)
    }

    /// Ends the feed, and stops whatever is still sounding.
    pub fn finish(mut self) -> Result<Vec<Update>> {
        self.resamplers.iter_mut().zip(&mut self.recent).for_each(|(resampler, recent)| resampler.finish(recent));
        self.extract()?;
        self.infer(self.power.nrows(), self.power.nrows())?;
        let (closed, mut updates) =
            (self.decoder.finish(self.samples as f64 / f64::from(self.sample_rate)), Vec::new());
        self.announce(closed, Vec::new(), &mut updates);
        Ok(updates)
    }

    /// Appends the frames that the latest samples complete.
    fn extract(&mut self) -> Result<()> {
        let features = self.front.plan.features;
        let new: Vec<&[f32]> = self.recent.iter().map(|recent| &recent[self.power.nrows() * features.hop..]).collect();
        self.power.push_cells(self.front.extractor.mean_power(&new, features.sample_rate)?.cells());
        Ok(())
    }

    /// Answers for the frames before `end`, from those before `seen`.
    fn infer(&mut self, end: usize, seen: usize) -> Result<()> {
        let FrontEnd { stages, plan, .. } = &*self.front;
        let forgotten = end.saturating_sub(plan.history);
        let length = usize::from(plan.samples) * (seen * plan.features.hop + plan.features.frame - plan.features.hop);
        let channels: Vec<&[f32]> = self.recent.iter().map(|recent| &recent[..length.min(recent.len())]).collect();
        let (samples, power) =
            (downmix(&channels, plan.features.sample_rate).into_owned(), self.power.copy_rows(0..seen));
        let (number, first, bands) = (self.pieces, self.first, self.front.plan.features.bands_in(self.sample_rate)?);
        let features = stages.features(Piece { number, first, samples, power, bands, core: self.done..end })?;
        stages.infer(&[&features])?.iter().for_each(|inferred| self.decoder.push(&inferred.scores));
        self.power = self.power.copy_rows(forgotten..self.power.nrows());
        self.recent.iter_mut().for_each(|recent| _ = recent.drain(..forgotten * plan.features.hop));
        (self.first, self.done, self.pieces) = (first + forgotten, end - forgotten, number + 1);
        Ok(())
    }

    /// Every start that is announced gets its stop, even if the event's confidence falls in between.
    fn announce(&mut self, closed: Vec<Event>, open: Vec<Event>, updates: &mut Vec<Update>) {
        for (event, over) in
            closed.into_iter().map(|event| (event, true)).chain(open.into_iter().map(|event| (event, false)))
        {
            if self.front.options.keep(&event) && self.announced.insert(event.label.clone()) {
                updates.push(Update::Start(event.clone()));
            }
            if over && self.announced.remove(&event.label) {
                updates.push(Update::Stop(event));
            }
        }
    }
}
