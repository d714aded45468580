//! A spectrogram relative to its own noise, and its texture.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use ndarray::Axis;

use super::embeddings::Embeddings;
use crate::engine::SimdLevel;
use crate::engine::simd::math::{ln, map_in_place};
use crate::features::{Features, level};
use crate::matrix::{Matrix, Rows};

/// Texture is summed over groups of this many bands.
pub const GROUP: usize = 4;

/// What stands above the noise, and the steepness of its edges in time, in frequency and along both diagonals.
pub const TEXTURES: usize = 5;

/// The noise is found from about this many frames.
const SAMPLED: usize = 300;

/// No band's noise is below this share of the noisiest's, so that what a codec left empty stays empty.
const LEAST_NOISE: f32 = 1e-7;

/// A level is `ln(1 + power / noise)` less this, so that it is 0 at the noise.
pub const AT_NOISE: f32 = std::f32::consts::LN_2;

/// Levels below this are noise, and have no texture.
const AUDIBLE: f32 = 0.3;

/// The frames that a class is looked at in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct View {
    pub features: Features,
    /// Each of its frames is the mean of this many.
    pub pool: usize,
}

impl View {
    /// Seconds from one frame to the next.
    pub fn step(&self) -> f64 {
        self.features.step() * self.pool as f64
    }
}

#[derive(Clone, Debug)]
pub struct Spectrogram {
    pub levels: Matrix,
    /// In each frame, each texture of each group of bands.
    pub texture: Matrix,
    /// What an encoder makes of the sound.
    pub embeddings: Arc<Embeddings>,
    /// Each frame's power.
    pub totals: Vec<f32>,
    /// The time of the first frame's middle, and from one frame to the next.
    pub first: f64,
    pub step: f64,
}

impl Spectrogram {
    /// `power` starts at `start` seconds, and only its first `bands` were recorded. A clip can be `filled` by its call.
    pub fn new(view: &View, mut power: Matrix, (start, bands): (f64, usize), filled: bool) -> Self {
        if view.pool > 1 {
            let mut pooled = Matrix::zeros((power.nrows().div_ceil(view.pool), power.ncols()));
            for (mut mean, frames) in pooled.rows_mut().into_iter().zip(power.axis_chunks_iter(Axis(0), view.pool)) {
                frames.rows().into_iter().for_each(|frame| mean.scaled_add(1.0 / frames.nrows() as f32, &frame));
            }
            power = pooled;
        }
        let totals = level::totals(&power);
        let scales: Vec<f32> = noise(&power, &totals, bands, filled).into_iter().map(f32::recip).collect();
        for (row, total) in power.row_slices_mut().zip(&totals) {
            row.iter_mut().zip(&scales).for_each(|(cell, scale)| *cell *= scale);
            // What was not recorded is taken for noise.
            row[if *total > 0.0 { bands } else { 0 }..].fill(1.0);
        }
        let texture = dispatch!(SimdLevel::best().level, simd => compress(simd, &mut power));
        let Features { frame, hop, sample_rate, .. } = view.features;
        let first = start + (frame + (view.pool - 1) * hop) as f64 / 2.0 / f64::from(sample_rate);
        Self { levels: power, texture, embeddings: Arc::default(), totals, first, step: view.step() }
    }

    /// The time at a position, where frames have their middles at whole numbers.
    pub fn time(&self, position: f32) -> f64 {
        self.first + f64::from(position) * self.step
    }

    pub fn position(&self, seconds: f64) -> f32 {
        ((seconds - self.first) / self.step) as f32
    }

    /// The frames whose middles are within `reach` of a position.
    pub fn around(&self, position: f32, reach: f32) -> Range<usize> {
        let end = ((position + reach + 1.0) as usize).min(self.totals.len());
        ((position - reach).ceil() as usize).min(end)..end
    }

    /// The level between frames and bands. Outside the spectrogram there is only noise.
    pub fn level_at(&self, frame: f32, band: f32) -> f32 {
        let sides = |at: f32| [(at.floor(), 1.0 - (at - at.floor())), (at.floor() + 1.0, at - at.floor())];
        let cell =
            |frame: f32, band: f32| self.levels.get([frame, band].map(|at| at as isize as usize)).unwrap_or(&0.0);
        let row = |(frame, share): (f32, f32)| sides(band).map(|(band, part)| share * part * cell(frame, band));
        sides(frame).into_iter().flat_map(row).sum()
    }
}

/// Each band's median power, without digital silence.
fn noise(power: &Matrix, totals: &[f32], bands: usize, filled: bool) -> Vec<f32> {
    let heard: Vec<&[f32]> =
        power.row_slices().zip(totals).filter(|(_, total)| **total > 0.0).map(|row| row.0).collect();
    let rows = heard.iter().step_by((heard.len() / SAMPLED).max(1));
    let quantile = |band: usize| level::quantile(rows.clone().map(|row| row[band]), if filled { 0.3 } else { 0.5 });
    let mut noise: Vec<f32> = (0..bands).map(quantile).collect();
    if filled {
        // The call is a hill in the spectrum, and the noise under it is like that at its feet.
        let lowest = |near: Range<usize>| level::quantile(noise[near].iter().copied(), 0.1);
        let feet = |band: usize| {
            lowest(band.saturating_sub(bands / 4)..band + 1).max(lowest(band..bands.min(band + bands / 4 + 1)))
        };
        noise = (0..bands).map(|band| 1.5 * noise[band].min(1.5 * feet(band))).collect();
    }
    let least = (LEAST_NOISE * level::quantile(noise.iter().copied(), 1.0)).max(1e-16);
    noise.into_iter().map(|noise| noise.max(least)).collect()
}

/// Turns ratios to the noise into levels, and gives their texture.
#[inline(always)]
fn compress<S: Simd>(simd: S, levels: &mut Matrix) -> Matrix {
    map_in_place(
        simd,
        levels.cells_mut(),
        #[inline(always)]
        |ratio| ln::<S>(ratio + 1.0, 1.0) - AT_NOISE,
    );
    let ((frames, bands), blur) = (levels.dim(), |a: f32, b: f32, c: f32| 0.21 * (a + c) + 0.58 * b);
    let mut texture = Matrix::zeros((frames, TEXTURES * bands / GROUP));
    // Three blurred frames in a row, each with a band to spare at both ends.
    let (mut blurred, mut column) = ([(); 3].map(|()| vec![0.0; bands + 2]), vec![0.0; bands + 2]);
    let mut cells = vec![0.0; TEXTURES * bands];
    for frame in (0..=frames).filter(|_| frames > 0) {
        let [a, b, c] = [frame.saturating_sub(1), frame, frame + 1].map(|at| levels.row_slice(at.min(frames - 1)));
        for (((cell, a), b), c) in column[1..].iter_mut().zip(a).zip(b).zip(c) {
            let [a, b, c] = [a, b, c].map(|level| if *level > AUDIBLE { level - AUDIBLE } else { 0.0 });
            *cell = blur(a, b, c);
        }
        blurred.rotate_left(1);
        for (((cell, a), b), c) in blurred[2][1..].iter_mut().zip(&column).zip(&column[1..]).zip(&column[2..]) {
            *cell = blur(*a, *b, *c);
        }
        let Some(before) = frame.checked_sub(1) else { continue };
        let (earlier, now, later) = (&blurred[0][1..=bands], &blurred[1][..bands + 2], &blurred[2][1..=bands]);
        let mut planes = cells.chunks_exact_mut(bands);
        let [own, time, pitch, up, down] = [(); TEXTURES].map(|()| planes.next().expect("there is one for each"));
        for band in 0..bands {
            let (in_time, in_pitch) = (0.5 * (later[band] - earlier[band]), 0.5 * (now[band + 2] - now[band]));
            (own[band], time[band], pitch[band]) = (now[band + 1], in_time.abs(), in_pitch.abs());
            (up[band], down[band]) = ((in_time + in_pitch).abs(), (in_time - in_pitch).abs());
        }
        for (mean, [a, b, c, d]) in texture.row_slice_mut(before).iter_mut().zip(cells.as_chunks::<GROUP>().0) {
            *mean = (a + b + c + d) / GROUP as f32;
        }
    }
    texture
}
