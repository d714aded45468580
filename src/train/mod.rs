//! Learning a model from clips.

mod em;
mod mixtures;

use std::path::Path;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rayon::prelude::*;

use crate::audio;
use crate::error::{Error, Result};
use crate::features::{Extractor, Features, level};
use crate::grid::Grid;
use crate::knob;
use crate::model::{Class, Density, Floor, Model, Moves, Readout, Rule, Settings};

/// A family of settings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Preset {
    /// The most accurate
    #[default]
    Default,
    /// Potamitis's method, exactly as published
    Paper,
}

/// How to train.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The family of settings.
    pub preset: Preset,
    /// Decides every random choice.
    pub seed: u64,
}

/// Trains on a folder that holds a sub-folder of clips for each class.
pub fn train(folder: &Path, options: &Options) -> Result<Model> {
    let mut folders = audio::class_folders(folder)?;
    folders.retain(|name, _| !audio::is_background(name));
    let settings = settings(options.preset, folders.keys().cloned().collect());
    let extractor = Extractor::new(settings.features)?;
    let components = if options.preset == Preset::Paper { 16 } else { knob("K", 32.0) as usize };
    let veil = settings.floor.map_or(0.0, |floor| floor.veil / settings.features.bands as f32);
    let classes: Vec<_> = folders.iter().collect();
    let mixtures = classes.par_iter().enumerate().map(|(class, (name, clips))| {
        let mut runs: Vec<Grid> = Vec::new();
        for clip in clips.iter() {
            let rate = settings.features.sample_rate;
            let power = extractor.power(&audio::load(clip, rate)?, rate)?;
            let totals = level::totals(&power);
            let level = level::clip_level(&totals);
            runs.extend(
                level::runs(level::sounding(&totals), knob("TGAP", 0.0) as usize)
                    .into_iter()
                    .map(|run| power.slice(run).map(|x| x / level)),
            );
        }
        if runs.is_empty() {
            return Err(Error::content(&folder.join(name), "its clips are all silent or shorter than a frame"));
        }
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(options.seed.wrapping_add(class as u64));
        Ok(mixtures::fit(&runs, settings.density, components, veil, &mut rng))
    });
    Ok(Model { mixtures: mixtures.collect::<Result<_>>()?, settings })
}

fn settings(preset: Preset, names: Vec<String>) -> Settings {
    let count = names.len();
    let classes = |rule: Rule| names.into_iter().map(|name| Class { name, rule }).collect();
    match preset {
        Preset::Paper => Settings {
            features: Features::PAPER,
            classes: classes(Rule::PLAIN),
            unknown: false,
            density: Density::Linear,
            floor: None,
            moves: Moves::paper(count),
            readout: Readout::Count,
            particles: 1000,
        },
        Preset::Default => Settings {
            features: Features {
                sample_rate: 16_000,
                frame: 1024,
                hop: 512,
                bands: knob("B", 32.0) as usize,
                low_hz: 40.0,
                high_hz: 7600.0,
            },
            classes: classes(Rule {
                blur: knob("BLUR", 8.0) as usize,
                threshold: knob("TH", 0.5),
                gap: knob("GAP", 16.0) as usize,
                shortest: knob("SHORT", 8.0) as usize,
            }),
            unknown: false,
            density: Density::Log,
            floor: Some(Floor {
                quantile: knob("FQ", 0.05),
                spread: knob("FS", 0.3),
                veil: knob("VEIL", 1e-3),
                ceiling: knob("CEIL", 0.03),
            }),
            moves: Moves {
                max_sources: count.min(knob("SLOTS", 4.0) as usize),
                birth: knob("BIRTH", 0.05),
                death: knob("DEATH", 0.05),
                inject: false,
                lowest_gain: knob("GLO", -3.0) as i8,
                highest_gain: knob("GHI", 2.0) as i8,
                gain_step: knob("GS", 0.0625),
                temper: knob("BETA", 0.15),
                polled: Some(256),
            },
            readout: Readout::Smoothed { birth: knob("SB", 0.005), death: knob("SD", 0.025) },
            particles: knob("N", 4096.0) as usize,
        },
    }
}
