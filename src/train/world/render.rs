//! Drawing a new sound from one of the models, in any frames and bands.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use rand::distr::weighted::WeightedIndex;
use rand::prelude::*;
use rand_distr::StandardNormal;

use super::{DEVIATION_STEP, LEAST_MEAN, MEAN_STEP, SHARED, Sound, World};
use crate::engine::SimdLevel;
use crate::engine::simd::math::{exp, map_in_place};
use crate::matrix::{Matrix, Rows};
use crate::train::noise::Noise;

/// The vectorised exponential takes only negative numbers, so this is taken off first.
const HEADROOM: f32 = 14.0;

impl World {
    /// A sound played `ratio` times faster, for `frames` frames or else for its usual length, at no particular level.
    pub fn render(
        &self,
        sound: &Sound,
        noise: &Noise,
        ratio: f32,
        frames: Option<usize>,
        rng: &mut impl Rng,
    ) -> Matrix {
        // Sounds are moved into the range of a model that listens far above or below ours, as one of bats does.
        let (features, bands) = (&noise.features, noise.centres.len());
        let ratio = ratio * 1f32.clamp(features.high_hz / 12_000.0, features.high_hz / 3500.0);
        // Shorter frames than the model's would show its steps, so there it is played faster than its pitch says.
        let natural = ratio * (features.step() / self.features.step()) as f32;
        let rate = natural.max(rng.random_range(0.4..0.8f32).min(ratio)).min(3.0);
        let length = frames.unwrap_or((sound.frames as f32 / rate) as usize).max(1);
        let [means, noisy, swings] = self.warp(sound, noise, ratio);

        let chains: Vec<_> =
            sound.states.clone().map(|state| WeightedIndex::new(self.transitions.row_slice(state)).ok()).collect();
        let mut state = if frames.is_some() { rng.random_range(..chains.len()) } else { 0 };
        let (mut before, mut due, mut swing) = (state, 0.5f32, 0f32);
        let (mut power, start) = (Matrix::zeros((length, bands)), rng.random_range(..noise.log_fluctuation.nrows()));
        for (frame, row) in power.row_slices_mut().enumerate() {
            while due >= 1.0 {
                (before, due) = (state, due - 1.0);
                state = chains[state].as_ref().map_or(state, |chain| chain.sample(rng));
            }
            // Slow sounds glide from state to state.
            let blend = (1.0 - due / rate.clamp(0.5, 1.0) - 0.5).max(0.0);
            swing = 0.7 * swing + 0.71 * rng.sample::<f32, _>(StandardNormal);
            let white = noise.log_fluctuation.row_slice((start + frame) % noise.log_fluctuation.nrows());
            let (now, earlier, noisy, swings) =
                (means.row_slice(state), means.row_slice(before), noisy.row_slice(state), swings.row_slice(state));
            for band in 0..bands {
                let mean = now[band] + blend * (earlier[band] - now[band]);
                row[band] = mean + noisy[band] * white[band] + swings[band] * swing - HEADROOM;
            }
            due += rate;
        }
        dispatch!(SimdLevel::best().level, simd => exponentials(simd, power.cells_mut()));
        power
    }

    /// For each state and band: the mean, the weight of white noise's fluctuation, and the deviation of slower swings.
    fn warp(&self, sound: &Sound, noise: &Noise, ratio: f32) -> [Matrix; 3] {
        let mut out = [(); 3].map(|()| Matrix::zeros((sound.states.len(), noise.centres.len())));
        for (band, (hz, width)) in noise.centres.iter().zip(&noise.widths).enumerate() {
            let position = self.features.position(hz / ratio) - 1.0;
            let within = position.clamp(0.0, self.features.bands as f32 - 1.001);
            // A mel band's width is in proportion to 700 Hz more than its centre.
            let offset = LEAST_MEAN + (width / (700.0 + hz / ratio)).ln() - 0.35 * (position - within).abs().min(20.0);
            for (row, state) in sound.states.clone().enumerate() {
                let [low, high] = [0, 1].map(|step| f32::from(self.means[[state, within as usize + step]]));
                let deviation = DEVIATION_STEP * f32::from(self.deviations[[state, within as usize / SHARED]]);
                let noisy = deviation.min(1.0 + 0.5 * (deviation - 1.0));
                out[0][[row, band]] = offset + MEAN_STEP * (low + within.fract() * (high - low));
                out[1][[row, band]] = noisy;
                out[2][[row, band]] =
                    0.7 * noise.deviations[band].min(0.6) * (deviation * deviation - noisy * noisy).sqrt();
            }
        }
        out
    }
}

#[inline(always)]
fn exponentials<S: Simd>(simd: S, cells: &mut [f32]) {
    map_in_place(
        simd,
        cells,
        #[inline(always)]
        |level| exp::<S>(level.min(0.0)) * HEADROOM.exp(),
    );
}
