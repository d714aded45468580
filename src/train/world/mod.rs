//! What other sounds are like: a small hidden Markov model for each of some thousands of them.
//!
//! Training draws new sounds from these models, in its own frames and bands, as examples of what to keep quiet about.

pub mod fit;
pub mod render;

use std::collections::HashMap;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::features::Features;
use crate::file::FileKind;
use crate::matrix::{Matrix, Rows, from_cells};

/// The frames and bands that the models are in.
const FEATURES: Features =
    Features { sample_rate: 32_000, frame: 2048, hop: 1024, bands: 96, low_hz: 40.0, high_hz: 15_200.0 };

const MAX_STATES: usize = 16;

/// Deviations change slowly with frequency, so this many bands share one.
const SHARED: usize = 4;

/// A mean is `LEAST_MEAN + MEAN_STEP * byte`, in natural logarithms of power relative to the sound's level. A standard
/// deviation is `DEVIATION_STEP * byte` times that of white noise.
const LEAST_MEAN: f32 = -18.0;
const MEAN_STEP: f32 = 0.125;
const DEVIATION_STEP: f32 = 0.25;

/// One sound's part of the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sound {
    /// The path of the file that it was learned from. Its first folder is its category.
    pub name: String,
    /// Its rows of the matrices. It starts in the first.
    states: std::ops::Range<usize>,
    /// Its usual length.
    pub frames: usize,
}

/// Each matrix has a row for each state.
#[derive(Clone, Debug, PartialEq)]
pub struct World {
    features: Features,
    pub sounds: Vec<Sound>,
    means: Matrix<u8>,
    deviations: Matrix<u8>,
    /// The weight of each of its sound's states as the next.
    transitions: Matrix<u8>,
}

impl World {
    pub const FILE: FileKind = FileKind {
        name: "a model of other sounds",
        starts: |start| String::from_utf8_lossy(start).contains(r#"{"__metadata__":{"sounds":"#),
    };

    /// The one that ships with the library.
    pub fn built_in() -> Result<Self> {
        let damaged = || Error::Invalid("the built-in model of other sounds is damaged".into());
        Self::from_bytes(include_bytes!("../../../models/world.model")).ok_or_else(damaged)
    }

    pub fn empty(features: Features) -> Self {
        let [means, deviations, transitions] =
            [features.bands, features.bands.div_ceil(SHARED), MAX_STATES].map(|width| Matrix::default((0, width)));
        Self { features, sounds: Vec::new(), means, deviations, transitions }
    }

    pub fn push(&mut self, name: &str, frames: usize, states: [Matrix<u8>; 3]) {
        let first = self.means.nrows();
        self.sounds.push(Sound { name: name.into(), states: first..first + states[0].nrows(), frames });
        [&mut self.means, &mut self.deviations, &mut self.transitions]
            .into_iter()
            .zip(states)
            .for_each(|(all, own)| all.push_cells(own.cells()));
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (metadata, tensors) = (SafeTensors::read_metadata(bytes).ok()?.1, SafeTensors::deserialize(bytes).ok()?);
        let matrix =
            |name: &str| tensors.tensor(name).ok().map(|view| from_cells(view.shape()[1], view.data().to_vec()));
        let sounds = serde_json::from_str(metadata.metadata().as_ref()?.get("sounds")?).ok()?;
        Some(Self {
            features: FEATURES,
            sounds,
            means: matrix("means")?,
            deviations: matrix("deviations")?,
            transitions: matrix("transitions")?,
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let tensors = [("means", &self.means), ("deviations", &self.deviations), ("transitions", &self.transitions)];
        let views = tensors.map(|(name, of)| {
            (name, TensorView::new(Dtype::U8, of.shape().to_vec(), of.cells()).expect("that is its shape"))
        });
        let sounds = serde_json::to_string(&self.sounds).expect("they are plain data");
        safetensors::serialize(views, Some(HashMap::from([("sounds".to_owned(), sounds)])))
            .expect("the tensors are consistent")
    }
}

impl Sound {
    pub fn category(&self) -> &str {
        self.name.split('/').next().unwrap_or_default()
    }
}

/// The words of a name, in lower case and without the `s` of a plural.
pub fn words(name: &str) -> impl Iterator<Item = String> {
    let words =
        name.split(|c: char| !c.is_alphabetic()).map(|word| word.to_lowercase().trim_end_matches('s').to_owned());
    words.filter(|word| word.len() > 2)
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::Xoshiro256PlusPlus;

    use super::*;
    use crate::audio;
    use crate::train::noise::Noise;

    const BATS: Features =
        Features { sample_rate: 256_000, frame: 512, hop: 256, bands: 64, low_hz: 15_000.0, high_hz: 120_000.0 };

    #[test]
    fn a_learned_whistle_comes_back_at_its_pitch_in_any_features_and_moves_up_for_bats() {
        let (folder, rng) = (tempfile::tempdir().unwrap(), &mut Xoshiro256PlusPlus::seed_from_u64(0));
        let samples: Vec<f32> =
            (0..32_000).map(|index| 0.3 * ((index % 16) as f32 * std::f32::consts::TAU / 16.0).sin()).collect();
        audio::save(&folder.path().join("whistle.wav"), &samples, 32_000).unwrap();
        let bytes = fit::fit(&audio::find(&[folder.path()], &mut Vec::new()).unwrap()).unwrap().to_bytes();
        assert!((World::FILE.starts)(&bytes));
        let world = World::from_bytes(&bytes).unwrap();
        for (features, ratio, hertz) in
            [(Features::PAPER, 1.0, 2000.0), (Features::PAPER, 0.5, 1000.0), (BATS, 2.0, 40_000.0)]
        {
            let noise = Noise::new(features, rng).unwrap();
            let spectrum = world.render(&world.sounds[0], &noise, ratio, Some(50), rng).sum_axis(ndarray::Axis(0));
            let peak = (0..features.bands).max_by(|&a, &b| spectrum[a].total_cmp(&spectrum[b])).unwrap();
            assert!((noise.centres[peak] / hertz - 1.0).abs() < 0.08, "{} for {hertz}", noise.centres[peak]);
        }
    }

    #[test]
    fn every_built_in_sound_renders() {
        let (world, rng) = (World::built_in().unwrap(), &mut Xoshiro256PlusPlus::seed_from_u64(0));
        let noise = Noise::new(BATS, rng).unwrap();
        assert!(world.sounds.len() > 1000);
        for sound in &world.sounds {
            let power = world.render(sound, &noise, 1.0, Some(8), rng).sum();
            assert!(power.is_finite() && power > 0.0, "{}", sound.name);
        }
    }
}
