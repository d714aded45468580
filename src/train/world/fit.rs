//! Learning the model of other sounds from recordings of them.

use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use rayon::prelude::*;

use super::{DEVIATION_STEP, FEATURES, LEAST_MEAN, MAX_STATES, MEAN_STEP, SHARED, World};
use crate::audio::{self, Recording};
use crate::error::Result;
use crate::features::Extractor;
use crate::gmm;
use crate::matrix::{Matrix, Rows};
use crate::train::example::Example;
use crate::train::noise::Noise;

/// A longer recording is several sounds.
const LONGEST: usize = 160;
const FRAMES_PER_STATE: usize = 4;

/// The means, deviations and transitions of one sound's states.
type States = [Matrix<u8>; 3];

/// Learns from recordings whose first folder names their category.
pub fn fit(recordings: &[Recording]) -> Result<World> {
    let (extractor, noise) =
        (Extractor::new(FEATURES)?, Noise::new(FEATURES, &mut Xoshiro256PlusPlus::seed_from_u64(0))?);
    let learn = |recording: &Recording| {
        let (pad, samples) = (vec![0.0; FEATURES.hop], audio::load(&recording.path, FEATURES.sample_rate)?);
        let power = extractor.transform(&[&pad[..], &samples, &pad].concat());
        let (frames, parts) = (power.nrows(), power.nrows().div_ceil(LONGEST));
        let clip = |part: usize| {
            Example::clip(&power.copy_rows(part * frames / parts..(part + 1) * frames / parts), None, usize::MAX, 0)
        };
        Ok((0..parts).filter_map(clip).map(|clip| (clip.power.nrows(), states(&clip.power, &noise))).collect())
    };
    let learned: Vec<Vec<(usize, States)>> = recordings.par_iter().map(learn).collect::<Result<_>>()?;
    let mut world = World::empty(FEATURES);
    for (recording, parts) in recordings.iter().zip(learned) {
        let name = recording.name.rsplit_once('.').map_or(&recording.name[..], |(stem, _)| stem);
        parts.into_iter().for_each(|(frames, states)| world.push(name, frames, states));
    }
    Ok(world)
}

fn states(power: &Matrix, noise: &Noise) -> States {
    let levels = power.mapv(|power| (power + LEAST_MEAN.exp()).ln());
    // Compressed powers group frames by what is loud in them, where logarithms would by what is faint.
    let compressed = power.mapv(|power| power.powf(0.2));
    let count = power.nrows().div_ceil(FRAMES_PER_STATE).max(power.nrows().min(3)).min(MAX_STATES);
    let mut path = gmm::cluster(&compressed, count, &mut Xoshiro256PlusPlus::seed_from_u64(0));
    // States are numbered in the order that they first occur.
    let mut order = Vec::new();
    for state in &mut path {
        order.extend((!order.contains(state)).then_some(*state));
        *state = order.iter().position(|known| known == state).unwrap_or(0);
    }
    let [mut means, mut deviations] = [1, SHARED].map(|shared| Matrix::default((0, power.ncols().div_ceil(shared))));
    let mut transitions = Matrix::<u8>::zeros((order.len(), MAX_STATES));
    path.iter().zip(path.iter().cycle().skip(1)).for_each(|(&from, &to)| transitions[[from, to]] += 1);
    for state in 0..order.len() {
        let frames: Vec<usize> = (0..path.len()).filter(|&frame| path[frame] == state).collect();
        let own = levels.select(ndarray::Axis(0), &frames);
        let (bands, scale) = (own.columns().into_iter(), if frames.len() > 1 { 1.0 } else { 0.0 });
        let byte = |(band, white): (ndarray::ArrayView1<f32>, &f32)| {
            let mean = (band.sum() / band.len() as f32 - LEAST_MEAN) / MEAN_STEP;
            (mean.round() as u8, band.std(scale) / white / DEVIATION_STEP)
        };
        let (mean, deviation): (Vec<u8>, Vec<f32>) = bands.zip(&noise.deviations).map(byte).unzip();
        means.push_cells(&mean);
        let shared = |group: &[f32]| (group.iter().sum::<f32>() / group.len() as f32).round() as u8;
        deviations.push_cells(&deviation.chunks(SHARED).map(shared).collect::<Vec<_>>());
    }
    [means, deviations, transitions]
}
