//! Pitch, and how far each band follows it.

use std::f32::consts::TAU;

use realfft::RealFftPlanner;
use rustfft::num_complex::Complex32;

use crate::error::Result;
use crate::features::{Extractor, Features};
use crate::matrix::{Matrix, Rows, from_cells, moving_average};

/// The strongest pitch in each frame, and each cell's agreement with it.
#[derive(Clone, Debug)]
pub struct Cues {
    /// The period, in samples.
    pub period: Vec<f32>,
    /// The correlation of the spectrum round each band with that pitch's harmonics: near 0 for noise, and up to 1.
    pub periodicity: Matrix,
}

/// Finds the cues of `frames` frames of samples at the features' rate. Harmonics need twice the usual window.
pub fn periodicity(features: &Features, samples: &[f32], frames: usize) -> Result<Cues> {
    let long = Features { frame: 2 * features.frame, hop: 2 * features.hop, ..*features };
    let padded = [&vec![0.0; features.frame / 2][..], samples, &vec![0.0; long.frame]].concat();
    let (size, bins) = (long.frame, long.frame / 2 + 1);
    let inverse = RealFftPlanner::<f32>::new().plan_fft_inverse(size);
    let (mut spectrum, mut correlation) = (inverse.make_input_vec(), inverse.make_output_vec());
    // At 8 kHz, these are pitches from 400 Hz down to 80 Hz, and 200 Hz to each side of a bin.
    let (periods, reach) = (size / 26..size / 5, size / 40);
    let mut cues = Cues { period: Vec::new(), periodicity: Matrix::default((0, features.bands)) };
    let centres: Vec<usize> =
        (1..=features.bands).map(|band| (features.frequency(band as f32) / long.bin_hz()) as usize).collect();
    Extractor::new(long)?.spectra(&padded, |power| {
        let magnitude = from_cells(1, power[..bins].iter().map(|power| power.sqrt()).collect());
        let envelope = moving_average(&magnitude, reach);
        let ripple: Vec<f32> = magnitude
            .cells()
            .iter()
            .zip(envelope.cells())
            .map(|(magnitude, envelope)| magnitude / (envelope + 1e-12) - 1.0)
            .collect();
        for ((bin, ripple), envelope) in spectrum.iter_mut().zip(&ripple).zip(envelope.cells()) {
            *bin = Complex32::from(ripple * envelope.sqrt());
        }
        inverse
            .process(&mut spectrum, &mut correlation)
            .expect("the plan made these buffers, and the spectrum is real");
        let best = periods.clone().max_by(|&a, &b| correlation[a].total_cmp(&correlation[b])).unwrap_or(1).max(1);
        let [before, peak, after] = [correlation[best - 1], correlation[best], correlation[best + 1]];
        let period = best as f32 + (0.5 * (after - before) / (2.0 * peak - before - after).max(1e-20)).clamp(-0.5, 0.5);

        let (turn, mut comb) = (Complex32::cis(TAU * period / size as f32), Complex32::from(1.0));
        let mut products = Matrix::zeros((bins, 2));
        for (products, ripple) in products.row_slices_mut().zip(&ripple) {
            products.copy_from_slice(&[ripple * comb.re, ripple * ripple]);
            comb *= turn;
        }
        let products = moving_average(&products, reach);
        let agreement: Vec<f32> =
            centres.iter().map(|&bin| products[[bin, 0]] / (0.5 * products[[bin, 1]] + 1e-6).sqrt()).collect();
        // Each long frame serves two short ones.
        for _ in 0..2 {
            cues.period.push(period);
            cues.periodicity.push_cells(&agreement);
        }
    });
    cues.period.resize(frames, 1.0);
    cues.periodicity = Matrix::from_shape_fn((frames, features.bands), |(frame, band)| {
        cues.periodicity[[frame.min(cues.periodicity.nrows() - 1), band]]
    });
    Ok(cues)
}
