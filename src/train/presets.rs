//! The settings that training starts from.

use super::Options;
use crate::features::Features;
use crate::knob;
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

pub fn settings(options: &Options, features: Features, names: &[String]) -> Settings {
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
    let k = |name: &str, default: usize| knob(name, default as f32) as usize;
    let guide = GuideSettings {
        convolutions: vec![
            [k("C1", 16), k("T1", 2), 2],
            [k("C2", 32), k("T2", 2), 2],
            [k("C3", 64), k("T3", 1), k("F3", 4)],
        ],
        width: k("W", 96),
        dilations: std::env::var("DILS").unwrap_or("1,2,4,8,1".into()).split(',').map(|x| x.parse().unwrap()).collect(),
    };
    Settings {
        features,
        band_group: features.bands.div_ceil(k("GB", 32)),
        classes: classes(Rule { threshold: 0.5, ..Rule::PLAIN }),
        unknown: true,
        density: Density::Log,
        floor: Some(Floor { quantile: 0.05, spread: 0.3, veil: knob("VEIL", 2e-3), ceiling: knob("CEIL", 0.03) }),
        guide: (!options.no_guide).then_some(guide),
        guide_weight: if options.no_guide { 0.0 } else { 0.1 },
        source_bias: if options.no_guide { -0.1 } else { 0.1 },
        moves: Moves {
            max_sources: (names.len() + 1).min(4),
            birth: 0.05,
            death: 0.05,
            inject: false,
            lowest_gain: knob("GLO", -3.0) as i8,
            highest_gain: knob("GHI", 1.0) as i8,
            gain_step: knob("GS", 0.0625),
            temper: if options.no_guide { 0.15 } else { 0.03 },
            polled: Some(256),
        },
        readout: Readout::Smoothed(Smoothing { birth: 0.005, death: 0.025, guide_share: 0.25, counting: 0.5 }),
        confidence: Confidence::PLAIN,
        particles: 1024,
    }
}

/// The same settings, with the likelihood's weight at zero.
pub fn without_likelihood(settings: &Settings) -> Settings {
    Settings { moves: Moves { temper: 0.0, ..settings.moves }, ..settings.clone() }
}
