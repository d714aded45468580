//! Detection's way through a GPU. Band powers go up, and the guide's outputs and the filter's probabilities come down.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::cast_slice;
use rayon::prelude::*;
use wgpu::BufferUsages as Usage;

use super::effort::Stretch;
use super::fusion::key;
use super::normalise::Normalised;
use crate::engine::gpu::powers::{Extent, Powers, grid, room, runs_that_fit, with_powers};
use crate::engine::gpu::shader::{constants, reals};
use crate::engine::gpu::{Context, Lease, Receipt};
use crate::error::Result;
use crate::features::level::Level;
use crate::filter::{Filter, Posterior, Span};
use crate::guide::{DeviceGuide, Guidance, Guide};
use crate::model::{Floor, Model, Settings};

#[derive(Debug)]
pub struct Resident {
    context: Context,
    guide: DeviceGuide,
    /// The stages that make the filter's input, unless the host must.
    observers: Option<[wgpu::ComputePipeline; 2]>,
}

/// The filter's input for some consecutive pieces of a batch.
#[derive(Debug)]
pub struct Observed {
    pieces: Range<usize>,
    extents: Vec<Extent>,
    rows: Arc<Lease>,
}

/// There is none for a model whose floor is a quantile of a whole piece, or whose evidence an encoder revises.
fn shader(settings: &Settings) -> Option<String> {
    let (Level::Local { behind, ahead, .. }, None, None) = (settings.level, settings.flux, &settings.evidence) else {
        return None;
    };
    let (guide, Floor { ceiling, to_mean, .. }, _) = (settings.guide.as_ref()?, settings.floor?, settings.effort?);
    let sizes = constants! {
        GROUP = settings.band_group, GROUPS = settings.mixture_bands(),
        SOURCES = settings.sources(), CLASSES = settings.classes.len()
    };
    let terms = reals! {
        CEILING = ceiling, TO_MEAN = to_mean, LOG_OFFSET = settings.log_offset(), LIMIT = guide.limit,
        WEIGHT = guide.weight, SOURCE_BIAS = settings.source_bias, UNKNOWN_BIAS = settings.unknown_bias
    };
    let own = sizes + &terms + include_str!("../../shaders/observe.wgsl");
    Some(with_powers(settings.features.bands, [behind, ahead], &own))
}

impl Resident {
    pub fn new(context: Context, model: &Model, guide: &Guide) -> Result<Self> {
        let stages = |source: String| ["group_bands", "observe"].map(|name| context.pipeline(&source, name));
        let observers = shader(&model.settings).map(stages);
        Ok(Self { guide: DeviceGuide::new(context.clone(), guide, &model.guide)?, observers, context })
    }

    /// Each piece's guidance, and what stays on the device for the filter.
    pub fn guidance(
        &self,
        (settings, guide): (&Settings, &Guide),
        batch: &[&Normalised],
    ) -> Result<(Vec<Guidance>, Vec<Observed>)> {
        let (context, stride, width) =
            (&self.context, self.guide.stride(), 2 * settings.mixture_bands() + settings.sources());
        let most = context.max_bytes() / (4 * width.max(settings.features.bands + 2));
        let (mut outputs, mut observed) = (Vec::new(), Vec::new());
        for pieces in runs_that_fit(batch.iter().map(|piece| room(piece.power.nrows(), stride)), most, most)? {
            let own =
                batch[pieces.clone()].iter().map(|piece| (&piece.power, [&piece.guide_levels[..], &piece.levels]));
            let powers = Powers::new(context, &Vec::from_iter(own), stride);
            let log_odds = self.guide.run(&powers, &mut outputs)?;
            let Some([group, observe]) = &self.observers else { continue };
            let rows = Arc::new(context.buffer(4 * powers.rows * width, Usage::STORAGE | Usage::COPY_SRC));
            let (table, extents) = (context.table(cast_slice(&powers.extents))?, powers.extents);
            let shared = [(0, &*table), (1, &powers.cells), (3, &rows)];
            let (mut encoder, mut receipt) = (context.encoder(), Receipt::new(context));
            context.compute(&mut encoder, &mut receipt, None, |pass| {
                let bindings = context.bind(group, &shared);
                context.dispatch(pass, group, &bindings, grid(context, &extents, settings.mixture_bands()));
                let bindings = context.bind(observe, &[&shared[..], &[(2, &log_odds)]].concat());
                context.dispatch(pass, observe, &bindings, grid(context, &extents, 1));
            })?;
            context.submit(encoder)?;
            // Only a readback shows that a pass has run.
            context.download::<f32>(&rows, 1, &receipt)?;
            observed.push(Observed { pieces, extents, rows });
        }
        Ok((outputs.into_par_iter().map(|outputs| guide.guidance(outputs)).collect(), observed))
    }
}

impl Observed {
    /// Filters those of some stretches of a batch's pieces that lie in its own.
    pub fn filter(
        &self,
        (settings, filter): (&Settings, &Filter),
        (batch, stretches): (&[&Normalised], &[(usize, &Stretch)]),
        seed: u64,
    ) -> Result<Vec<Posterior>> {
        let span = |&(index, stretch): &(usize, &Stretch)| {
            let (piece, first) = (batch[index], self.extents[index - self.pieces.start].first as usize);
            let Range { start, end } = stretch.rows(piece.power.nrows());
            Span {
                key: stretch.key(key(piece, seed)),
                rows: first + start..first + end,
                bands: settings.groups_in(piece.power.ncols()),
                floor_spread: settings.floor_spread(),
                guided: true,
            }
        };
        let own = stretches.iter().filter(|(index, _)| self.pieces.contains(index));
        filter.run_spans(&self.rows, &Vec::from_iter(own.map(span)))
    }
}

#[cfg(test)]
mod tests {
    use ndarray::s;
    use rand::prelude::*;
    use rand::rngs::Xoshiro256PlusPlus;

    use super::*;
    use crate::matrix::{Matrix, from_cells};
    use crate::pipeline::Piece;
    use crate::sounds::fusion::stream;
    use crate::sounds::normalise::normalise;
    use crate::testing::{adapter, portable};

    #[test]
    fn the_gpu_makes_the_guidance_and_the_filters_input_of_its_twins() {
        let mut model = Model::built_in().unwrap();
        (model.settings.source_bias, model.settings.unknown_bias) = (0.07, -0.3);
        let (settings, guide) = (&model.settings, Guide::of(&model).unwrap().unwrap());
        portable(&shader(settings).unwrap());
        let Some(adapter) = adapter() else { return };
        let rng = &mut Xoshiro256PlusPlus::seed_from_u64(1);
        let pieces = [(1, 64), (333, 64), (0, 64), (70, 41), (5, 1)].map(|(frames, bands)| {
            let mut power = Matrix::from_shape_fn((frames, 64), |(frame, band)| {
                10f32.powf(rng.random_range(-7.0..-6.0) + ((frame / 9 + band / 16) % 4) as f32)
            });
            power.slice_mut(s![frames / 2..frames * 2 / 3, ..]).fill(0.0);
            normalise(settings, Piece { number: 0, first: 0, samples: Vec::new(), power, bands, core: 0..frames })
        });
        let (batch, context) = (pieces.each_ref(), adapter.context().unwrap());
        let resident = Resident::new(context.clone(), &model, &guide).unwrap();
        let (guidance, observed) = resident.guidance((settings, &guide), &batch).unwrap();
        let Observed { extents, rows, .. } = &observed[0];
        let width = 2 * 32 + 11;
        let rows = context.download(rows, (extents[4].first as usize + 5) * width, &Receipt::new(&context)).unwrap();
        let rows: Matrix = from_cells(width, rows);
        for ((piece, found), extent) in batch.iter().zip(&guidance).zip(extents) {
            let expected = guide.run_at(&[(&piece.power, &piece.guide_levels)]).remove(0);
            assert!((&found.log_odds - &expected.log_odds).iter().all(|miss| miss.abs() < 0.01));
            let twin = stream(settings, piece, Some(&expected), 0);
            let own = rows.slice(s![extent.first as usize..(extent.first + extent.frames) as usize, ..]);
            for (first, expected) in [(0, &twin.power), (32, &twin.floor)] {
                let ratios = &own.slice(s![.., first..first + expected.ncols()]) / expected;
                assert!(ratios.iter().all(|ratio| (ratio - 1.0).abs() < 1e-4));
            }
            assert!((&own.slice(s![.., 64..]) - &twin.evidence.unwrap()).iter().all(|miss| miss.abs() < 0.01));
        }
    }
}
