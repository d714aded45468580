//! The settings that turn a model's Gaussians into events.

use serde::{Deserialize, Serialize};

use crate::error::{Result, within};

/// How hypotheses change between frames, and how they are weighed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Moves {
    /// The most sources in a hypothesis.
    pub max_sources: usize,
    /// The chance that a hypothesis gains a source.
    pub birth: f32,
    /// The chance that it loses one.
    pub death: f32,
    /// Whether the subsets of the classes are put back among the hypotheses in every frame.
    pub inject: bool,
    /// The lowest gain, in steps of 3 dB.
    pub lowest_gain: i8,
    /// The highest gain.
    pub highest_gain: i8,
    /// The chance that a gain steps up, and also that it steps down.
    pub gain_step: f32,
    /// Weights are the likelihood to this power, since frames and bands are not independent.
    pub temper: f32,
    /// How many evenly spaced particles the answer is read from; if absent, all of them up to 16,384.
    pub polled: Option<usize>,
}

impl Moves {
    /// The paper's, for some number of classes.
    pub fn paper(classes: usize) -> Self {
        Self {
            max_sources: classes.min(16),
            birth: 0.01,
            death: 0.01,
            inject: true,
            lowest_gain: 0,
            highest_gain: 0,
            gain_step: 0.0,
            temper: 1.0,
            polled: None,
        }
    }

    /// Refuses chances that are out of range.
    pub fn check(&self) -> Result<()> {
        within("the chance of birth", self.birth, 0.0, 0.5)?;
        within("the chance of death", self.death, 0.0, 0.5)?;
        within("the chance of a gain step", self.gain_step, 0.0, 0.5)?;
        within("the tempering power", self.temper, 0.0, 1.0)?;
        within("the number of particles polled", self.polled.unwrap_or(1), 1, usize::MAX)
    }
}

/// The noise floor that is present in every hypothesis. Powers are relative to the recording's reference level.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Floor {
    /// The floor is the power that a band stays above for all but this share of the time.
    pub quantile: f32,
    /// Its variance, relative to its mean's square.
    pub spread: f32,
    /// This much power, over all bands, is added to everything. It hides detail too faint to rely on.
    pub veil: f32,
    /// The floor's total never exceeds this, so that a sound that never stops is still a source.
    pub ceiling: f32,
}

impl Floor {
    pub(super) fn check(&self) -> Result<()> {
        [self.quantile, self.spread, self.veil, self.ceiling]
            .into_iter()
            .try_for_each(|value| within("a setting of the noise floor", value, 0.0, 100.0))?;
        within("the noise floor's quantile", self.quantile, 0.0, 1.0)
    }
}

/// How a class's probabilities become events.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// Probabilities are averaged over this many frames to each side.
    pub blur: usize,
    /// The class is sounding where the result exceeds this.
    pub threshold: f32,
    /// Gaps of up to this many frames do not end an event.
    pub gap: usize,
    /// Events of fewer frames are dropped.
    pub shortest: usize,
}

impl Rule {
    /// Every frame's answer stands as it is.
    pub const PLAIN: Self = Self { blur: 0, threshold: 0.5, gap: 0, shortest: 1 };

    /// The most frames that a rule can average over to each side.
    pub const MAX_BLUR: usize = 64;

    pub(super) fn check(&self) -> Result<()> {
        within("a class's blur", self.blur, 0, Self::MAX_BLUR)?;
        within("a class's threshold", self.threshold, 0.0, 1.0)?;
        within("a class's longest gap", self.gap, 0, 1 << 20)
    }
}

/// Where the answer for a frame comes from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Readout {
    /// The most probable number of sources, and then the most frequent classes among hypotheses of that number.
    Count,
    /// Each class's smoothed probability.
    Smoothed(Smoothing),
}

/// How the filter's probabilities are revised before a class's rule sees them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Smoothing {
    /// The chance that a class starts in a frame, for the backward pass.
    pub birth: f32,
    /// The chance that it stops.
    pub death: f32,
    /// The share of the result that is the guide's own probability.
    pub guide_share: f32,
    /// The probabilities and the guide give an expected number of sources. That many of the likeliest classes gain up to half
    /// of this, and the rest lose as much. So two classes in doubt over one sound give one event, not none or two.
    pub counting: f32,
}

impl Readout {
    pub(super) fn check(&self) -> Result<()> {
        let Self::Smoothed(Smoothing { birth, death, guide_share, counting }) = *self else { return Ok(()) };
        [birth, death].into_iter().try_for_each(|rate| within("a smoothing rate", rate, 1e-9, 0.5))?;
        [guide_share, counting].into_iter().try_for_each(|share| within("a share in the smoothing", share, 0.0, 1.0))
    }
}

/// An event's confidence is the logistic function of its [`terms`](Self::terms), with these weights.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Confidence(pub [f32; 3]);

impl Confidence {
    /// The event's mean probability, as it is.
    pub const PLAIN: Self = Self([1.0, 0.0, 0.0]);

    /// The log-odds of an event's mean probability, the logarithm of its length, and 1. Lengths count up to 10 s,
    /// since calibration sees few that are longer.
    pub fn terms(probability: f32, seconds: f64) -> [f32; 3] {
        let probability = probability.clamp(0.001, 0.999);
        [(probability / (1.0 - probability)).ln(), seconds.clamp(0.01, 10.0).ln() as f32, 1.0]
    }

    /// The confidence of an event with these terms.
    pub fn of(&self, terms: [f32; 3]) -> f32 {
        sigmoid(self.0.iter().zip(terms).map(|(weight, term)| weight * term).sum())
    }
}

/// The probability that log-odds stand for.
pub fn sigmoid(log_odds: f32) -> f32 {
    1.0 / (1.0 + (-log_odds).exp())
}
