//! The settings that training starts from.

use super::Options;
use crate::encoder::Encoder;
use crate::features::level::{Cap, Level, Reference};
use crate::features::{CORE, Features, MARGIN};
use crate::model::{
    Class, Confidence, Density, Effort, Evidence, Floor, GuideInput, GuideSettings, Hidden, MaskerSettings, Moves,
    Output, Readout, Rule, Settings, Smoothing, Veto,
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

/// The frames before each that its level and floor are taken from.
const LOOK_BEHIND: usize = 128;

/// What there is to learn from, besides clips.
#[derive(Clone, Copy, Debug)]
pub struct Material {
    /// Whole recordings with labels.
    pub continuous: bool,
    /// Unlabelled recordings of the user's sites.
    pub sites: bool,
}

pub fn settings(options: &Options, features: Features, names: &[String], material: Material) -> Settings {
    let classes = |rule: Rule| names.iter().map(|name| Class { name: name.clone(), rule }).collect();
    let paper = Settings {
        features,
        core: CORE,
        margin: MARGIN,
        level: Level::Piece(Reference::USUAL),
        band_group: 1,
        flux: None,
        classes: classes(Rule::PLAIN),
        unknown: false,
        density: Density::Linear,
        floor: None,
        guide: None,
        masker: None,
        evidence: None,
        effort: None,
        source_bias: 0.0,
        unknown_bias: 0.0,
        moves: Moves::paper(names.len()),
        readout: Readout::Count,
        confidence: Confidence::PLAIN,
        particles: 1000,
    };
    if options.preset == Preset::Paper {
        return paper;
    }
    let floor = Floor { quantile: 0.05, to_mean: 2.0, spread: 0.3, log_offset: 2e-3, ceiling: 0.5 };
    let moves = Moves {
        max_sources: (names.len() + 1).min(4),
        birth: 0.05,
        death: 0.05,
        inject: false,
        lowest_gain: -4,
        highest_gain: 2,
        gain_step: 0.0625,
        temper: 0.08,
        subsample: Some(128),
    };
    let smoothing =
        Smoothing { birth: 0.005, death: 0.025, guide_share: 0.6, counting: 0.7, least_promoted: 0.1, distrust: 1.0 };
    let common = Settings {
        band_group: features.bands.div_ceil(32),

        unknown: true,
        density: Density::Log,
        particles: 1024,
        ..paper
    };
    if !options.no_guide {
        return Settings {
            // The probability of a short call among others has little time to rise.
            classes: classes(Rule { threshold: if material.continuous { 0.4 } else { 0.5 }, ..Rule::PLAIN }),
            level: local_level([1.0, 0.5], &features, material),
            floor: Some(floor),
            guide: Some(guide(names, material, &features)),
            evidence: options.encoder.as_deref().map(|encoder| evidence(encoder, material)),
            effort: Some(Effort { quiet: -3.0, doubt: 0.5, share: 0.25 }),
            moves,
            readout: Readout::Smoothed(smoothing),
            ..common
        };
    }
    // Learned beside clips, the unknown source is so broad that it would stand in for the classes. Learned from recordings,
    // it is their background, which the classes would otherwise have to explain.
    let (source_bias, unknown_bias) = if material.continuous { (-0.3, 0.3) } else { (-0.07, -3.0) };
    // Alone, the filter needs a low floor to hear steady rain, and a level that stays up in the pauses between barks.
    Settings {
        level: Level::Local {
            behind: 192,
            ahead: look_ahead(&features),
            orders: [1.0, 0.35],
            quietest: Reference::USUAL.quietest,
            cap: None,
        },
        flux: Some(3),
        floor: Some(Floor { log_offset: 2e-4, ceiling: 0.003, spread: 1.0, ..floor }),
        source_bias,
        unknown_bias,
        moves: Moves {
            birth: 0.1,
            death: 0.1,
            lowest_gain: -3,
            highest_gain: 0,
            gain_step: 0.15,
            temper: 0.05,
            ..moves
        },
        readout: Readout::Smoothed(Smoothing { guide_share: 0.0, counting: 0.0, ..smoothing }),
        ..common
    }
}

/// The frames after each that its level and floor are taken from: at most a second, which a live feed can wait for.
fn look_ahead(features: &Features) -> usize {
    features.frames_in(1.0).clamp(1, 64)
}

fn local_level(orders: [f32; 2], features: &Features, material: Material) -> Level {
    let ahead = look_ahead(features);
    // Calls in recordings are told apart better when each is measured against the loudest song round it.
    let cap = (!material.continuous).then(|| Cap { near: features.frames_in(0.1).min(ahead), ratio: 10.0 });
    Level::Local { behind: LOOK_BEHIND, ahead, orders, quietest: Reference::USUAL.quietest, cap }
}

fn guide(names: &[String], material: Material, features: &Features) -> GuideSettings {
    let Material { continuous, sites } = material;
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
        input: GuideInput {
            level: local_level([0.35, 0.0], features, material),
            floor: Some([LOOK_BEHIND, look_ahead(features)]),
            log_offset: 1e-4,
            centre: -2.0,
            scale: 3.0,
            contrast: 2.0,
            context: 15,
            missing: -3.0,
        },
        layers,
        outputs: sources.chain((1..=4).map(Output::AtLeast)).chain([Output::Salient]).collect(),
        weight: 0.18,
        limit: 12.0,
        slope: 0.6,
        count_share: 0.6,
        // A guide that has heard the real surroundings knows how rare the classes are in them.
        wariness: if continuous || sites { 0.0 } else { 2.0 },
    }
}

fn evidence(encoder: &Encoder, material: Material) -> Evidence {
    // A head that has heard only clips has yet to meet the sounds that it will be asked about.
    let is_at_home = material.continuous || material.sites;
    let (gate, weight, bias) = if is_at_home { (-0.8, 0.8, 0.5) } else { (-3.0, 0.6, 1.0) };
    let (doubt, strength) = if is_at_home { ([1.5, 0.0], 1.8) } else { ([1.0, 2.2], 6.0) };
    let is_long = encoder.settings.seconds() >= 2.0;
    Evidence {
        encoder: encoder.settings.clone(),
        overlap: if is_long { 1 } else { 2 },
        gate,
        limits: [-6.0, 3.0],
        weight,
        bias,
        shrink: 0.3,
        veto: Veto { reach: if is_long { 0 } else { 3 }, doubt, weight: strength },
    }
}

/// A mask network that sees what a guide does.
pub fn masker(guide: &GuideSettings) -> MaskerSettings {
    let mut context = [(16, [2, 2]), (32, [1, 2]), (32, [1, 2])]
        .map(|(channels, pool)| Hidden::Convolution { channels, pool })
        .to_vec();
    context.extend([
        Hidden::Dense { channels: 96 },
        Hidden::Residual { dilation: 1 },
        Hidden::Residual { dilation: 2 },
    ]);
    context.extend([Hidden::Recurrent { gate_bias: -1.5 }, Hidden::Residual { dilation: 4 }]);
    MaskerSettings { input: guide.input, context, added: 7, cells: vec![16; 2] }
}

/// The same settings, with the likelihood's weight at zero.
pub fn without_likelihood(settings: &Settings) -> Settings {
    Settings { moves: Moves { temper: 0.0, ..settings.moves }, ..settings.clone() }
}
