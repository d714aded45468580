//! The settings that training starts from.

use super::Options;
use crate::features::level::Reference;
use crate::features::{CORE, Features, MARGIN};
use crate::model::{
    Class, Confidence, Density, Floor, GuideInput, GuideSettings, Hidden, Moves, Output, Readout, Rule, Settings,
    Smoothing,
};

/// A family of settings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
    let paper = Settings {
        features,
        core: CORE,
        margin: MARGIN,
        reference: Reference::USUAL,
        band_group: 1,
        classes: classes(Rule::PLAIN),
        unknown: false,
        density: Density::Linear,
        floor: None,
        guide: None,
        source_bias: 0.0,
        moves: Moves::paper(names.len()),
        readout: Readout::Count,
        confidence: Confidence::PLAIN,
        particles: 1000,
    };
    if options.preset == Preset::Paper {
        return paper;
    }
    let (temper, guide_share) = if options.no_guide { (0.17, 0.0) } else { (0.1, 0.6) };
    Settings {
        band_group: features.bands.div_ceil(32),
        classes: classes(Rule { threshold: 0.41, ..Rule::PLAIN }),
        unknown: true,
        density: Density::Log,
        floor: Some(Floor { quantile: 0.05, to_mean: 2.0, spread: 0.3, log_offset: 2e-3, ceiling: 0.03 }),
        guide: (!options.no_guide).then(|| guide(names, continuous)),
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
            subsample: Some(128),
        },
        readout: Readout::Smoothed(Smoothing {
            birth: 0.005,
            death: 0.025,
            guide_share,
            counting: 0.7,
            least_promoted: 0.1,
        }),
        particles: 1024,
        ..paper
    }
}

fn guide(names: &[String], continuous: bool) -> GuideSettings {
    let mut layers = [(16, [2, 2]), (32, [2, 2]), (64, [1, 4])]
        .map(|(channels, pool)| Hidden::Convolution { channels, pool })
        .to_vec();
    layers.push(Hidden::Dense { channels: 96 });
    for dilation in [1, 2, 4, 8, 1] {
        layers.push(Hidden::Residual { dilation });
        // Recurrence lets a call in a recording draw on the song around it. Clips are too short to teach it.
        layers.extend((continuous && [2, 8].contains(&dilation)).then_some(Hidden::Recurrent { gate_bias: -1.5 }));
    }
    let sources = names.iter().cloned().map(Output::Class).chain([Output::Unknown]);
    GuideSettings {
        input: GuideInput { log_offset: 1e-4, centre: -2.0, scale: 3.0, contrast: 2.0, context: 15, missing: -3.0 },
        layers,
        outputs: sources.chain((1..=4).map(Output::AtLeast)).chain([Output::Hiss]).collect(),
        weight: 0.14,
        limit: 12.0,
        slope: 0.6,
        count_share: 0.6,
        hiss_shares: [0.4, 0.65],
        hiss_db: [-12.0, -4.0],
    }
}

/// The same settings, with the likelihood's weight at zero.
pub fn without_likelihood(settings: &Settings) -> Settings {
    Settings { moves: Moves { temper: 0.0, ..settings.moves }, ..settings.clone() }
}
