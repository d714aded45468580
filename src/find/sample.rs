//! Reading the examples, and the sample of the searched audio that a search learns from.

use std::collections::BTreeSet;
use std::ops::Range;

use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use rayon::prelude::*;

use super::examples::{Example, is_same};
use super::layout::LENGTHS;
use super::spectrogram::{Spectrogram, View};
use crate::audio::{self, Input};
use crate::error::Result;
use crate::features::{Extractor, Features, level};
use crate::matrix::Rows;
use crate::pipeline::Plan;

/// The sample has at most this many seconds and samples, from at most this many recordings.
const MAX_SECONDS: f64 = 600.0;
const MAX_SAMPLES: f64 = (1 << 25) as f64;
const MAX_RECORDINGS: usize = 256;

/// One thread reads up to this many stretches of a recording in a pass.
const PER_PASS: usize = 4;

/// Some seconds of a recording.
pub struct Stretch {
    pub start: f64,
    pub samples: Vec<f32>,
    pub sample_rate: u32,
    /// Whether it is a clip with little but its call.
    pub filled: bool,
}

impl Stretch {
    pub fn spectrogram(&self, view: &View, extractor: &Extractor) -> Result<Spectrogram> {
        let (power, bands) =
            (extractor.power(&self.samples, self.sample_rate)?, view.features.bands_within(self.sample_rate));
        Ok(Spectrogram::new(view, power, (self.start, bands), self.filled))
    }
}

/// Hands `take` the position and the sound of each span, which are in order.
pub fn read(
    input: &Input,
    channel: Option<usize>,
    spans: &[Range<f64>],
    mut take: impl FnMut(usize, Stretch) -> Result<()>,
) -> Result<()> {
    let mut blocks = input.open(channel)?;
    let sample_rate = blocks.sample_rate;
    audio::sparse_excerpts(&mut blocks, spans, |at, samples| {
        take(at, Stretch { start: spans[at].start, samples, sample_rate, filled: false })
    })
}

/// An example with enough around it to tell the noise. A clip gets silence at its ends, so that frames cover all of it.
pub fn surroundings(input: &Input, channel: Option<usize>, example: &Example, plan: &Plan) -> Result<Stretch> {
    let (reach, mut found) = (plan.features.step() * plan.margin.max(plan.core / 4) as f64, None);
    let span = if example.isolated {
        0.0..LENGTHS[1]
    } else {
        (example.event.onset - reach).max(0.0)..example.event.offset + reach
    };
    read(input, channel, &[span], |_, stretch| {
        found = Some(stretch);
        Ok(())
    })?;
    let mut stretch = found.expect("every span is handed over");
    let end = stretch.start + stretch.samples.len() as f64 / f64::from(stretch.sample_rate);
    if example.event.onset >= end {
        return Err(input.error(format!("an example starts at {} s, after the recording's end", example.event.onset)));
    } else if example.wanted && stretch.samples.iter().all(|sample| *sample == 0.0) {
        return Err(input.error(format!("the example at {} s is silent", example.event.onset)));
    } else if example.isolated {
        stretch.filled = example.event.offset - example.event.onset > 0.45 * end;
        let pad = vec![0.0; (stretch.samples.len() / 2).max(64)];
        stretch.start -= pad.len() as f64 / f64::from(stretch.sample_rate);
        stretch.samples = [&pad[..], &stretch.samples, &pad].concat();
    }
    Ok(stretch)
}

/// The seconds of a clip from the first to the last that is within 20 dB of its call's peak above the noise.
pub fn call_in(clip: &Input, channel: Option<usize>) -> Result<[f64; 2]> {
    let mut found = [0.0; 2];
    read(clip, channel, &[0.0..LENGTHS[1] + 1.0], |_, Stretch { samples, sample_rate, .. }| {
        let (frame, seconds) =
            ((samples.len() / 64).next_power_of_two().clamp(32, 1024), samples.len() as f64 / f64::from(sample_rate));
        let features =
            Features { sample_rate, frame, hop: frame / 2, bands: 16, low_hz: 0.0, high_hz: sample_rate as f32 / 2.0 };
        let power = Extractor::new(features)?.transform(&samples);
        let noise = level::background(&power, &level::totals(&power), 0.3);
        let excess = |row: &[f32]| row.iter().zip(&noise).map(|(power, noise)| (power - 10.0 * noise).max(0.0)).sum();
        let excess: Vec<f32> = power.row_slices().map(excess).collect();
        let least = 0.01 * level::quantile(excess.iter().copied(), 1.0);
        let call = level::runs(excess.iter().map(|&excess| excess > least), usize::MAX).pop();
        // Where nothing stands out, or little does, the call fills the clip.
        let stands_out = excess.iter().sum::<f32>() > 0.05 * power.sum();
        found = call
            .filter(|_| stands_out)
            .map_or([0.0, seconds], |call| [call.start, call.end].map(|frame| features.boundary(frame)));
        if seconds > LENGTHS[1] {
            return Err(clip.error(format!(
                "a clip can last at most {} s: cut it to one call, or box the calls in it",
                LENGTHS[1]
            )));
        }
        Ok(())
    })?;
    Ok(found)
}

/// Some pieces of one input to read in a pass.
pub struct Pass<'a> {
    pub input: &'a Input<'a>,
    /// Its position among the examples' sources, if it is one.
    pub source: Option<usize>,
    /// The seconds that each piece answers for.
    pub cores: Vec<Range<f64>>,
}

/// The pieces that hold a known stretch, and a bounded sample of all the others. Recordings that cannot be read are
/// passed over here, and reported when they are searched.
pub fn passes<'a>(
    sources: &'a [Input<'a>],
    known: &[&Example],
    searched: &'a [Input<'a>],
    plan: &Plan,
) -> Vec<Pass<'a>> {
    let (length, rng) = (plan.core as f64 * plan.features.step(), &mut Xoshiro256PlusPlus::seed_from_u64(0));
    let piece =
        |example: &&Example| (example.source, (example.event.onset.midpoint(example.event.offset) / length) as usize);
    let mut chosen: BTreeSet<(usize, usize)> = known.iter().filter(|example| !example.isolated).map(piece).collect();
    let pieces = |at: usize| {
        let is_twin = |source: &Input| source.path().zip(searched[at].path()).is_some_and(|(a, b)| is_same(a, b));
        let number = sources.iter().position(is_twin).unwrap_or(sources.len() + at);
        let seconds = searched[at].open(None).map_or(0.0, |blocks| blocks.expected_seconds().unwrap_or(length));
        let count = (seconds / length).ceil() as usize;
        (0..count)
            .step_by(count.div_ceil(1024).max(1))
            .map(move |piece| (number, piece, length.min(seconds - piece as f64 * length)))
    };
    let recordings = rand::seq::index::sample(rng, searched.len(), searched.len().min(MAX_RECORDINGS)).into_vec();
    let mut all: Vec<_> = recordings.into_par_iter().flat_map_iter(pieces).collect();
    all.shuffle(rng);
    let mut left = MAX_SECONDS.min(MAX_SAMPLES / f64::from(plan.features.sample_rate));
    for (number, piece, seconds) in all {
        if left > 0.0 && chosen.insert((number, piece)) {
            left -= seconds;
        }
    }
    let pass = |pieces: &[(usize, usize)]| Pass {
        input: sources.get(pieces[0].0).unwrap_or_else(|| &searched[pieces[0].0 - sources.len()]),
        source: Some(pieces[0].0).filter(|&number| number < sources.len()),
        cores: pieces.iter().map(|&(_, piece)| piece as f64 * length..(piece + 1) as f64 * length).collect(),
    };
    Vec::from_iter(chosen).chunk_by(|a, b| a.0 == b.0).flat_map(|pieces| pieces.chunks(PER_PASS)).map(pass).collect()
}
