//! The mask network: each sounding source's share of each cell.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use ndarray::{ArrayView2, Axis, s};
use rand::Rng;

use super::input::input;
use super::network::{Network, Scratch};
use crate::engine::SimdLevel;
use crate::engine::simd::math::{exp, map_in_place};
use crate::matrix::{Matrix, Rows, from_cells, multiply, product};
use crate::model::{GuideInput, Model};

/// A class, and the frames in which it sounds.
pub type Sounding = (usize, Vec<bool>);

/// A model's mask network, planned once.
#[derive(Debug)]
pub struct Masker {
    input: GuideInput,
    bands: usize,
    networks: [Network; 2],
    head: Matrix,
}

impl Masker {
    pub fn of(Model { settings, masker: weights, .. }: &Model) -> Option<Self> {
        let (masker, bands) = (settings.masker.as_ref()?, settings.features.bands);
        let [context, cells, _] = masker.plan(bands, settings.classes.len());
        let (first, rest) = weights.split_at(context.len());
        let networks = [Network::new(context, first), Network::new(cells, rest)];
        Some(Self { input: masker.input, bands, networks, head: rest.last()?.clone() })
    }

    /// A row for each source and then for the rest, with its share of every band of every frame. `power` is as
    /// recorded, and may lack the top bands.
    pub fn shares(&self, power: &Matrix, sources: &[Sounding]) -> Matrix {
        let (input, scratch) = (input(&self.input, power, self.bands), &mut Default::default());
        forward(self.networks.each_ref(), &self.head, (&input, sources), scratch, None).shares
    }
}

/// What a pass forwards leaves. The features have a row for each cell.
pub struct Pass {
    /// Each cell's input with what the first part adds, and the second part's output.
    pub features: [Matrix; 2],
    /// The head's columns for the sources and the rest, without their bias.
    pub weights: Matrix,
    pub shares: Matrix,
}

/// For training, it takes a rate of dropout and its random numbers.
pub fn forward(
    [context, cells]: [&Network; 2],
    head: &Matrix,
    (input, sources): (&Matrix, &[Sounding]),
    [first, second]: &mut [Scratch; 2],
    mut training: Option<(f32, &mut dyn Rng)>,
) -> Pass {
    let (frames, bands, width) = (input.nrows(), cells.layers[0].bands, cells.layers[0].inputs);
    let (channels, stride) = (input.ncols() / bands, context.stride());
    let added = context.forward(input, first, training.as_mut().map(|(rate, rng)| (*rate, &mut **rng as &mut dyn Rng)));
    let mut joined = Vec::with_capacity(frames * bands * width);
    for (frame, own) in input.row_slices().enumerate() {
        let added = &added[frame / stride * bands * (width - channels)..];
        for (own, added) in own.chunks_exact(channels).zip(added.chunks_exact(width - channels)) {
            joined.extend(own.iter().chain(added));
        }
    }
    let joined = from_cells(bands * width, joined);
    let hidden = cells.forward(&joined, second, training).to_vec();
    let features =
        [from_cells(width, joined.into_raw_vec_and_offset().0), from_cells(hidden.len() / (frames * bands), hidden)];

    let weights = head.slice(s![..-1, ..]).select(Axis(1), &columns(head, sources));
    let (near, far): (ArrayView2<f32>, _) = weights.view().split_at(Axis(0), width);
    let mut shares = multiply(near.t(), features[0].t());
    product(shares.cells_mut(), 1.0, 1.0, far.t(), features[1].t());
    for (row, (_, sounding)) in shares.row_slices_mut().zip(sources) {
        row.chunks_exact_mut(bands).zip(sounding).filter(|(_, on)| !**on).for_each(|(cells, _)| cells.fill(f32::MIN));
    }
    dispatch!(SimdLevel::best().level, simd => softmax(simd, &mut shares));
    Pass { features, weights, shares }
}

/// The head's column for each source, and then for the rest.
pub fn columns(head: &Matrix, sources: &[Sounding]) -> Vec<usize> {
    sources.iter().map(|(class, _)| *class).chain([head.ncols() - 1]).collect()
}

/// Down each column. A share too small to matter becomes 0, which keeps gradients clear of subnormal numbers.
#[inline(always)]
fn softmax<S: Simd>(simd: S, logits: &mut Matrix) {
    let mut most = logits.row(logits.nrows() - 1).to_owned();
    logits
        .rows()
        .into_iter()
        .for_each(|row| most.zip_mut_with(&row, |most, &logit| *most = if logit > *most { logit } else { *most }));
    *logits -= &most;
    map_in_place(
        simd,
        logits.cells_mut(),
        #[inline(always)]
        |logit| logit.simd_gt(-20.0).select(exp::<S>(logit), S::f32s::splat(simd, 0.0)),
    );
    *logits /= &logits.sum_axis(Axis(0));
}
