//! Mixtures as samples, for an encoder. All else in training mixes band powers.

use std::collections::{BTreeMap, HashMap};

use ndarray::Axis;
use rand::prelude::*;
use rayon::prelude::*;

use super::example::{Example, Place};
use super::listing::Listing;
use super::noise::Noise;
use crate::audio;
use crate::error::Result;
use crate::features::Features;
use crate::matrix::Matrix;
use crate::separate::Synthesis;

/// An example in a mixture, unchanged but for its level.
#[derive(Clone, Copy, Debug)]
pub struct Placed {
    place: Place,
    frames: usize,
    /// Its frame that falls on the mixture's first, and its mean power there.
    start: f32,
    power: f32,
}

impl Placed {
    /// An example that was not read from a file has no samples.
    pub fn new(example: &Example, start: f32, gain: f32) -> Option<Self> {
        Some(Self {
            place: example.place?,
            frames: example.power.nrows(),
            start,
            power: gain * example.spectrum.iter().sum::<f32>(),
        })
    }
}

/// How a mixture is made: some examples, and the band powers of all else.
#[derive(Clone, Debug)]
pub struct Recipe {
    pub placed: Vec<Placed>,
    pub other: Matrix,
}

/// The samples of some examples, at the features' rate and a power of 1.
pub struct Waveforms<'a> {
    samples: HashMap<(Place, usize), Vec<f32>>,
    noise: &'a Noise,
    synthesis: Synthesis,
}

impl<'a> Waveforms<'a> {
    pub fn read(listing: &Listing, noise: &'a Noise, wanted: impl Iterator<Item = Placed>) -> Result<Self> {
        let (features, mut files) = (noise.features, BTreeMap::<usize, Vec<(Place, usize)>>::new());
        wanted.for_each(|Placed { place, frames, .. }| files.entry(place.entry).or_default().push((place, frames)));
        let read = |(entry, mut wanted): (usize, Vec<(Place, usize)>)| {
            wanted.sort_unstable();
            wanted.dedup();
            let (mut blocks, mut found) = (listing.entries[entry].input.open(None)?, Vec::new());
            let span = |(place, frames): &(Place, usize)| {
                place.frame as f64 * features.step()..(place.frame + frames + 1) as f64 * features.step()
            };
            let (spans, rate): (Vec<_>, _) = (wanted.iter().map(span).collect(), blocks.sample_rate);
            audio::sparse_excerpts(&mut blocks, &spans, |at, samples| {
                let samples = audio::resample(&samples, rate, features.sample_rate)?;
                let scale =
                    (samples.len() as f32 / (samples.iter().map(|sample| sample * sample).sum::<f32>() + 1e-20)).sqrt();
                found.push((wanted[at], samples.iter().map(|sample| sample * scale).collect()));
                Ok(())
            })?;
            Ok(found)
        };
        let samples = files.into_par_iter().map(read).collect::<Result<Vec<Vec<_>>>>()?.into_iter().flatten().collect();
        Ok(Self { samples, noise, synthesis: Synthesis::new(&features, features.bands, features.sample_rate) })
    }

    /// The other sound is noise with its band powers.
    pub fn mix(&self, Recipe { placed, other }: &Recipe, rng: &mut impl Rng) -> Vec<f32> {
        let (Features { hop, sample_rate, .. }, step) = (self.noise.features, self.synthesis.hop);
        let length = (other.nrows() + 1) * hop;
        // Samples from -1 to 1 have a power of a third, spread evenly up to half their rate.
        let white = ndarray::aview1(&self.noise.widths).mapv(|width| width * 2.0 / 3.0 / sample_rate as f32);
        let (gains, source) =
            ((other / &white).sqrt().insert_axis(Axis(0)), (0..length).map(|_| rng.random_range(-1.0..1.0)));
        let row = |sample: usize| sample as f32 / hop as f32 - 1.0;
        let shaped =
            self.synthesis.apply((&[source.collect()], 0), 0..length.div_ceil(step) + 1, &gains, row).swap_remove(0);
        let mut samples = shaped[step..][..length].to_vec();
        for &Placed { place, frames, start, power } in placed {
            let [skipped, delay] = [start, -start].map(|frames| frames.round() as usize * hop);
            let own = self.samples[&(place, frames)].iter().skip(skipped);
            samples.iter_mut().skip(delay).zip(own).for_each(|(sum, sample)| *sum += power.sqrt() * sample);
        }
        samples
    }
}
