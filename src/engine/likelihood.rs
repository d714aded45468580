//! What a scorer needs to know: the Gaussians and the density.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use ndarray::{ArrayView2, Axis};

use super::hypotheses::{EMPTY, MAX_SOURCES, Source};
use crate::error::{Result, same_size, within};
use crate::features::MAX_BANDS;
use crate::model::{Density, MAX_CLASSES, MAX_COMPONENTS, MAX_POWER, MAX_SPREAD, MIN_POWER, Mixture};

/// Added to the relative variance of every band in the log-domain density.
pub(crate) const MIN_SPREAD: f32 = 0.02;

/// Rows are padded to a multiple of this many bands: two of the widest vectors.
pub(crate) const CHUNK: usize = 32;

/// Part of one Gaussian.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Chunk {
    pub mean: [f32; CHUNK],
    pub variance: [f32; CHUNK],
}

/// The means and variances of every component of every class, laid out for scoring.
#[derive(Clone, Debug)]
pub struct Likelihood {
    pub(crate) density: Density,
    pub(crate) classes: usize,
    pub(crate) components: usize,
    pub(crate) bands: usize,
    pub(crate) slots: usize,
    /// Indexed by class, component and chunk, in that order.
    pub(crate) table: Vec<Chunk>,
    /// The source of each Gaussian, class after class, packed at no gain. An empty slot comes first.
    pub(crate) sources: Arc<[u32]>,
}

impl Likelihood {
    /// Lays out one mixture per class, for hypotheses of up to `slots` sources.
    ///
    /// Classes with fewer components than the largest are padded with silent ones.
    pub fn new(density: Density, mixtures: &[Mixture], slots: usize) -> Result<Self> {
        within("the number of classes", mixtures.len(), 1, MAX_CLASSES)?;
        within("the number of simultaneous sources", slots, 1, MAX_SOURCES)?;
        let bands = mixtures[0].means.ncols();
        let components = mixtures.iter().map(Mixture::components).max().unwrap_or(0);
        within("the number of bands", bands, 1, MAX_BANDS)?;
        within("the number of components", components, 1, MAX_COMPONENTS)?;
        let chunks = bands.div_ceil(CHUNK);
        let mut table = vec![Chunk::zeroed(); mixtures.len() * components * chunks];
        for (mixture, rows) in mixtures.iter().zip(table.chunks_mut(components * chunks)) {
            same_size("bands in every class", mixture.means.ncols(), bands)?;
            mixture.check(density)?;
            for (component, row) in rows.chunks_mut(chunks).take(mixture.components()).enumerate() {
                for band in 0..bands {
                    row[band / CHUNK].mean[band % CHUNK] = mixture.means[[component, band]];
                    row[band / CHUNK].variance[band % CHUNK] = mixture.variances[[component, band]];
                }
            }
        }
        let sources = (0..).zip(mixtures).flat_map(|(class, mixture)| {
            (0..mixture.components()).map(move |component| Source { class, component: component as u8, gain: 0 }.pack())
        });
        let sources = [EMPTY].into_iter().chain(sources).collect();
        Ok(Self { density, classes: mixtures.len(), components, bands, slots, table, sources })
    }

    /// Gaussians without classes, a row for each, for [`Query::set_all`](super::Query::set_all) to name by their rows.
    pub fn of_gaussians(
        density: Density,
        means: ArrayView2<f32>,
        variances: ArrayView2<f32>,
        slots: usize,
    ) -> Result<Self> {
        within("the number of Gaussians", means.nrows(), 1, MAX_CLASSES * MAX_COMPONENTS)?;
        same_size("rows of variances", variances.nrows(), means.nrows())?;
        let (means, variances) =
            (means.axis_chunks_iter(Axis(0), MAX_COMPONENTS), variances.axis_chunks_iter(Axis(0), MAX_COMPONENTS));
        let mixture = |(means, variances): (ArrayView2<f32>, ArrayView2<f32>)| {
            Mixture::new(vec![1.0 / means.nrows() as f32; means.nrows()], means.to_owned(), variances.to_owned(), 0.0)
        };
        Self::new(density, &means.zip(variances).map(mixture).collect::<Vec<_>>(), slots)
    }

    pub(crate) fn chunks(&self) -> usize {
        self.bands.div_ceil(CHUNK)
    }
}

/// Part of one frame.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct FrameChunk {
    pub power: [f32; CHUNK],
    pub floor: [f32; CHUNK],
    pub floor_variance: [f32; CHUNK],
    /// 1 where the band was observed, and 0 where it is missing data or padding.
    pub present: [f32; CHUNK],
}

/// One observed frame, with the noise floor that every hypothesis adds its sources to.
#[derive(Clone, Debug)]
pub struct Frame {
    pub(crate) chunks: Vec<FrameChunk>,
}

impl Frame {
    pub(crate) fn new(likelihood: &Likelihood) -> Self {
        let ones = [1.0; CHUNK];
        let unobserved = FrameChunk { power: ones, floor: ones, floor_variance: ones, present: [0.0; CHUNK] };
        let mut frame = Self { chunks: vec![unobserved; likelihood.chunks()] };
        frame.set_floor(&[], 0.0);
        frame
    }

    /// Sets the band powers. Bands past the end of `power` are missing data, and score nothing.
    pub fn observe(&mut self, power: &[f32]) {
        for (index, chunk) in self.chunks.iter_mut().enumerate() {
            let observed = power.chunks(CHUNK).nth(index).unwrap_or_default();
            for (cell, &power) in chunk.power.iter_mut().zip(observed) {
                *cell = bounded(power);
            }
            chunk.present[..observed.len()].fill(1.0);
            chunk.present[observed.len()..].fill(0.0);
        }
    }

    /// Sets the floor's mean power per band, and none past the end. Its variance is `spread` times the mean's square.
    ///
    /// The lower bounds applied here are also those of every predicted mean and variance, so they define the empty
    /// hypothesis and digital silence for all backends at once.
    pub fn set_floor(&mut self, floor: &[f32], spread: f32) {
        for (index, chunk) in self.chunks.iter_mut().enumerate() {
            let given = floor.chunks(CHUNK).nth(index).unwrap_or_default();
            chunk.floor[..given.len()].copy_from_slice(given);
            chunk.floor[given.len()..].fill(0.0);
            chunk.floor = chunk.floor.map(bounded);
            chunk.floor_variance =
                chunk.floor.map(|mean| (spread.min(MAX_SPREAD) * mean * mean).max(MIN_POWER * MIN_POWER));
        }
    }
}

/// Brings a power into the range where f32 arithmetic on its square is safe. NaN counts as silence.
pub(crate) fn bounded(power: f32) -> f32 {
    if power > MIN_POWER { power.min(MAX_POWER) } else { MIN_POWER }
}
