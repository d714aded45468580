//! The settings that training starts from.

use super::Options;
use crate::features::Features;
use crate::model::{Class, Confidence, Density, Floor, GuideSettings, Moves, Readout, Rule, Settings, Smoothing};

/// A family of settings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Preset {
    /// The most accurate
    #[default]
    Default,
    /// Potamitis's method, as published
    Paper,
}

/// `continuous` says that the material is whole recordings rather than clips.
pub fn settings(options: &Options, features: Features, names: &[String], continuous: bool) -> Settings {
    let classes = |rule: Rule| names.iter().map(|name| Class { name: name.clone(), rule }).collect();
    if options.preset == Preset::Paper {
        return Settings {
            features,
            band_group: 1,
            classes: classes(Rule::PLAIN),
            unknown: false,
            density: Density::Linear,
            floor: None,
            guide: None,
            guide_weight: 0.0,
            source_bias: 0.0,
            moves: Moves::paper(names.len()),
            readout: Readout::Count,
            confidence: Confidence::PLAIN,
            particles: 1000,
        };
    }
    // Memories let a call in a recording draw on the song around it. Clips are too short to teach them.
    let dilations = if continuous { vec![1, 2, 0, 4, 8, 0, 1] } else { vec![1, 2, 4, 8, 1] };
    let guide = GuideSettings { convolutions: vec![[16, 2, 2], [32, 2, 2], [64, 1, 4]], width: 96, dilations };
    let (temper, guide_weight, guide_share) = if options.no_guide { (0.17, 0.0, 0.0) } else { (0.1, 0.14, 0.6) };
    Settings {
        features,
        band_group: features.bands.div_ceil(32),
        classes: classes(Rule { threshold: 0.41, ..Rule::PLAIN }),
        unknown: true,
        density: Density::Log,
        floor: Some(Floor { quantile: 0.05, spread: 0.3, veil: 2e-3, ceiling: 0.03 }),
        guide: (!options.no_guide).then_some(guide),
        guide_weight,
        source_bias: if options.no_guide { -0.1 } else { 0.0 },
        moves: Moves {
            max_sources: (names.len() + 1).min(4),
            birth: 0.05,
            death: 0.05,
            inject: false,
            lowest_gain: -3,
            highest_gain: 1,
            gain_step: 0.0625,
            temper,
            polled: Some(128),
        },
        readout: Readout::Smoothed(Smoothing { birth: 0.005, death: 0.025, guide_share, counting: 0.7 }),
        confidence: Confidence::PLAIN,
        particles: 1024,
    }
}

/// The same settings, with the likelihood's weight at zero.
pub fn without_likelihood(settings: &Settings) -> Settings {
    Settings { moves: Moves { temper: 0.0, ..settings.moves }, ..settings.clone() }
}
