//! Hearing each source alone, and measuring its own level.
//!
//! ```
//! use overhear::separate::Separator;
//! use overhear::{Event, Model, synth};
//!
//! let (samples, _truth) = synth::figure_3(0);
//! let separator = Separator::new(&Model::built_in()?, Default::default(), &Default::default())?;
//! let mut events = [Event::new(0.0, 1.8, "dog")];
//! let stems = separator.separate(&samples, synth::SAMPLE_RATE, &mut events)?;
//! let (dog, rest) = (&stems.classes["dog"], &stems.rest);
//! assert!((0..samples.len()).all(|at| (dog[at] + rest[at] - samples[at]).abs() < 1e-5));
//! assert!(events[0].source_db.is_some());
//! # Ok::<(), overhear::Error>(())
//! ```

mod sources;
mod synthesis;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use ndarray::s;
use rayon::prelude::*;
pub(crate) use sources::sounding;
pub use sources::{detector, known_events, supported};
pub(crate) use synthesis::Synthesis;

use crate::audio::{Blocks, Input};
use crate::error::{Error, Result};
use crate::events::Event;
use crate::features::{CORE, Cut, Cutter, Extractor, level};
use crate::filter::Key;
pub use crate::masks::Method;
use crate::masks::{self, Masks, Sounding, with_collar};
use crate::matrix::{Matrix, Rows};
use crate::model::Model;
use crate::pipeline::Options;

/// The frames of overlap on each side of a piece.
const MARGIN: usize = 128;

/// Pieces are shorter where they would have more samples than this, over all stems.
const MAX_SAMPLES: usize = 1 << 23;

/// Samples that add up to those that they came from.
#[derive(Clone, Debug, Default)]
pub struct Stems {
    /// Each class that has an event.
    pub classes: BTreeMap<String, Vec<f32>>,
    /// Everything else.
    pub rest: Vec<f32>,
    /// The channels, whose samples are interleaved.
    pub channels: usize,
    /// The recording's own.
    pub sample_rate: u32,
}

/// A model made ready on a backend, to separate the classes of known events.
pub struct Separator {
    masks: Masks,
    extractor: Extractor,
    classes: Vec<String>,
    options: Options,
}

impl std::fmt::Debug for Separator {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Separator").field("classes", &self.classes).finish_non_exhaustive()
    }
}

/// The next samples of a recording's stems, with their channels interleaved.
pub(crate) struct Block<'a> {
    /// One for each class heard, and then the rest. One that is empty is silent.
    pub stems: Vec<&'a [f32]>,
    pub channels: usize,
}

/// One piece's part.
struct Separated {
    /// As in a block, but from half a frame before its start to half a frame before its end, and a half frame more.
    stems: Vec<Vec<f32>>,
    /// For some events: their position, and the sums over their frames of their own power, of all, and of 1.
    sums: Vec<(usize, [f64; 3])>,
}

impl Separator {
    /// Of the options, it takes the backend, the particles, the seed, the channel and the way to cancel.
    pub fn new(model: &Model, method: Method, options: &Options) -> Result<Self> {
        model.check()?;
        Ok(Self {
            masks: Masks::new(model, method, &options.backend, options.particles)?,
            extractor: Extractor::new(model.settings.features)?,
            classes: model.classes().map(String::from).collect(),
            options: options.clone(),
        })
    }

    /// By the quickest method that the model allows, on the CPU.
    pub(crate) fn quickest(model: &Model) -> Result<Self> {
        Self::new(model, Method::quickest(model), &Options::default())
    }

    /// Whether the model has this class. Events of others stay in the rest.
    pub fn knows(&self, class: &str) -> bool {
        self.classes.iter().any(|own| own == class)
    }

    /// The classes that get a stem, in the model's order.
    pub(crate) fn heard(&self, events: &[Event]) -> Vec<&str> {
        let labels: BTreeSet<&str> = events.iter().map(|event| event.label.as_str()).collect();
        self.classes.iter().map(String::as_str).filter(|class| labels.contains(class)).collect()
    }

    /// Separates mono samples, and gives each event its own level.
    pub fn separate(&self, samples: &[f32], sample_rate: u32, events: &mut [Event]) -> Result<Stems> {
        self.separate_input(&Input::Samples(samples.into(), sample_rate), events)
    }

    /// The same for a file, or for any number of channels.
    pub fn separate_input(&self, input: &Input, events: &mut [Event]) -> Result<Stems> {
        let (mut blocks, heard) = (input.open(self.options.channel)?, self.heard(events));
        let (mut stems, mut channels) = (vec![Vec::new(); heard.len() + 1], 1);
        self.stream(&mut blocks, events, |block| {
            channels = block.channels;
            let length = stems[heard.len()].len() + block.stems[heard.len()].len();
            for (all, more) in stems.iter_mut().zip(block.stems) {
                all.extend_from_slice(more);
                all.resize(length, 0.0);
            }
            Ok(())
        })?;
        let rest = stems.pop().unwrap_or_default();
        Ok(Stems {
            classes: heard.into_iter().map(String::from).zip(stems).collect(),
            rest,
            channels,
            sample_rate: blocks.sample_rate,
        })
    }

    /// The same for an excerpt that starts at some time of the recording that the events are of.
    pub(crate) fn excerpt<'a>(
        &self,
        (samples, sample_rate): (&[f32], u32),
        start: f64,
        events: impl Iterator<Item = &'a Event>,
    ) -> Result<Stems> {
        let end = start + samples.len() as f64 / f64::from(sample_rate);
        let within = events.filter(|event| event.onset < end && start < event.offset);
        let moved = |event: &Event| Event::new((event.onset - start).max(0.0), event.offset - start, &event.label);
        self.separate(samples, sample_rate, &mut within.map(moved).collect::<Vec<_>>())
    }

    /// Reads a recording of any length, and hands its stems to `take` in order.
    pub(crate) fn stream(
        &self,
        blocks: &mut Blocks,
        events: &mut [Event],
        mut take: impl FnMut(Block) -> Result<()>,
    ) -> Result<()> {
        let (features, rate, heard) = (*self.extractor.features(), blocks.sample_rate, self.heard(events).len());
        let synthesis = Synthesis::new(&features, features.bands_in(rate)?, rate);
        let core = (MAX_SAMPLES / 3 / synthesis.hop).clamp(2 * MARGIN, CORE);
        let (mut cutter, mut sums) = (Cutter::new(features, rate, core, MARGIN), vec![[0.0; 3]; events.len()]);
        let (mut tails, mut written, mut ended) = (vec![Vec::new(); heard + 1], 0, false);
        while !ended {
            self.options.go_on()?;
            let mut cuts = Vec::new();
            while !ended && cuts.len() < rayon::current_num_threads() {
                let (cut, last) = cutter.read(blocks)?;
                cuts.push(cut);
                ended = last;
            }
            let pieces: Vec<Separated> =
                cuts.par_iter().map(|cut| self.piece(cut, rate, &synthesis, events)).collect::<Result<_>>()?;
            for (cut, Separated { mut stems, sums: own }) in cuts.iter().zip(pieces) {
                let (channels, length) =
                    (cut.channels.len(), features.sample_at(cut.first, rate) + cut.channels[0].len());
                let (half, end) = (synthesis.hop * channels, stems[heard].len() - synthesis.hop * channels);
                for (stem, tail) in
                    stems.iter_mut().zip(&mut tails).filter(|(stem, tail)| !(stem.is_empty() && tail.is_empty()))
                {
                    stem.resize(end + half, 0.0);
                    stem.iter_mut().zip(&*tail).for_each(|(sum, part)| *sum += part);
                    *tail = stem.split_off(end);
                    tail.truncate(if tail.iter().all(|sample| *sample == 0.0) { 0 } else { half });
                }
                let start = if cut.number == 0 { half } else { 0 };
                let kept = start..end.min(start + (length - written) * channels);
                written += kept.len() / channels;
                take(Block {
                    stems: stems.iter().map(|stem| stem.get(kept.clone()).unwrap_or_default()).collect(),
                    channels,
                })?;
                own.into_iter()
                    .for_each(|(event, own)| sums[event] = std::array::from_fn(|at| sums[event][at] + own[at]));
            }
        }
        if let Some(Event { onset, .. }) = events.iter().find(|event| event.onset > blocks.position()) {
            return Err(Error::Invalid(format!(
                "an event starts at {onset} s, but the recording lasts {:.3} s",
                blocks.position()
            )));
        }
        for (event, [own, all, frames]) in events.iter_mut().zip(sums).filter(|(_, sums)| sums[2] > 0.0) {
            event.set_source_level(own / frames, all / frames);
        }
        Ok(())
    }

    fn piece(&self, cut: &Cut, rate: u32, synthesis: &Synthesis, events: &[Event]) -> Result<Separated> {
        let (features, heard) = (self.extractor.features(), self.heard(events));
        let (start, is_last) = (features.sample_at(cut.first, rate), cut.core.end == usize::MAX);
        let rows = (cut.channels[0].len() as f64 / f64::from(rate) / features.step()) as usize;
        let span = |event: &Event| {
            let [from, to] = [event.onset, event.offset].map(|seconds| features.frame_at(seconds));
            [from, to.max(from + 1)].map(|frame| frame.clamp(cut.first, cut.first + rows) - cut.first)
        };
        let mut sounding: BTreeMap<usize, Vec<bool>> = BTreeMap::new();
        let near = events
            .iter()
            .enumerate()
            .map(|(at, event)| (at, span(event), event))
            .filter(|(_, [from, to], _)| from < to);
        let class = |event: &Event| self.classes.iter().position(|class| *class == event.label);
        let near: Vec<(usize, Range<usize>, usize)> =
            near.filter_map(|(at, [from, to], event)| Some((at, from..to, class(event)?))).collect();
        near.iter().for_each(|(_, frames, class)| {
            sounding.entry(*class).or_insert_with(|| vec![false; rows])[frames.clone()].fill(true)
        });
        let sources: Vec<Sounding> = sounding.into_iter().map(|(class, frames)| (class, with_collar(frames))).collect();

        let bands = features.bands_within(rate);
        let power = if sources.is_empty() {
            Matrix::zeros((0, bands))
        } else {
            self.extractor.mean_power(&cut.channels, rate)?.slice(s![.., ..bands]).as_standard_layout().into_owned()
        };
        let wanted =
            cut.core.start.saturating_sub(2).min(power.nrows())..cut.core.end.saturating_add(2).min(power.nrows());
        let shares =
            self.masks.shares(&power, &sources, wanted.clone(), Key::new(self.options.seed, cut.number as u64))?;
        let (own, totals) = (masks::powers(&shares, &power, wanted.clone()), level::totals(&power));
        let sums = |(event, frames, class): (usize, Range<usize>, usize)| {
            let (frames, source) = (
                frames.start.max(cut.core.start)..frames.end.min(cut.core.end).min(wanted.end),
                sources.partition_point(|own| own.0 < class),
            );
            let terms = frames.map(|frame| [own.row_slice(source)[frame - wanted.start], totals[frame], 1.0]);
            (event, terms.fold([0.0; 3], |sums, terms| std::array::from_fn(|at| sums[at] + f64::from(terms[at]))))
        };

        let first = |frame: usize| features.sample_at(cut.first + frame, rate).div_ceil(synthesis.hop);
        let frames = first(cut.core.start)..if is_last {
            (start + cut.channels[0].len()).div_ceil(synthesis.hop) + 1
        } else {
            first(cut.core.end)
        };
        let row = |sample: usize| {
            let middle = (sample - start) as f64 / f64::from(rate) * f64::from(features.sample_rate)
                - features.frame as f64 / 2.0;
            (middle / features.hop as f64) as f32 - wanted.start as f32
        };
        let mut found = synthesis.apply((&cut.channels, start), frames, &shares, row);
        let mut stems = vec![Vec::new(); heard.len() + 1];
        stems[heard.len()] = found.pop().unwrap_or_default();
        for ((class, _), stem) in sources.iter().zip(found) {
            stems[heard.iter().position(|own| *own == self.classes[*class]).expect("it has an event")] = stem;
        }
        Ok(Separated { stems, sums: near.into_iter().map(sums).collect() })
    }
}
