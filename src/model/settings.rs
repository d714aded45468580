//! The settings that turn a model's Gaussians into events.

use serde::{Deserialize, Serialize};

use super::encoder::Evidence;
use super::guide::{GuideSettings, Output};
use super::masker::MaskerSettings;
use super::mixture::Density;
use crate::error::{Result, all_within, within};
use crate::features::Features;
use crate::features::level::Level;
use crate::matrix::{Matrix, Rows, from_cells, moving_average};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Class {
    pub name: String,
    pub rule: Rule,
}

/// Everything in a model but its tensors.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub features: Features,
    /// Frames from one cut of a recording to the next, and of overlap on each side.
    pub core: usize,
    pub margin: usize,
    /// What the filter's powers are relative to.
    pub level: Level,
    /// The mixtures see the sums of this many neighbouring bands. The guide sees each.
    pub band_group: usize,
    /// With this, each such sum is followed by its flux: its mean change from frame to frame, over so many frames to each
    /// side. The fluxes of sources add roughly as their powers do, and tell a rattle from a hiss of the same colour.
    pub flux: Option<usize>,
    pub classes: Vec<Class>,
    /// Whether it has one more source, which explains other sounds and is never reported.
    pub unknown: bool,
    pub density: Density,
    pub floor: Option<Floor>,
    pub guide: Option<GuideSettings>,
    pub masker: Option<MaskerSettings>,
    pub evidence: Option<Evidence>,
    /// Without this, or without a guide, every frame gets every particle.
    pub effort: Option<Effort>,
    /// A hypothesis's log-weight gains this much for each of its sources.
    pub source_bias: f32,
    /// And this much more for the unknown source.
    pub unknown_bias: f32,
    pub moves: Moves,
    pub readout: Readout,
    pub confidence: Confidence,
    /// The number of particles, unless the user gives another.
    pub particles: usize,
}

/// How the guide decides the particles that a stretch of frames gets.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Effort {
    /// None, where every class's log-odds stay below this.
    pub quiet: f32,
    /// All, where the classes' `4 p (1 - p)` add up to more than this in the mean frame. Elsewhere it gets this share.
    pub doubt: f32,
    pub share: f32,
}

impl Effort {
    pub(super) fn check(&self) -> Result<()> {
        all_within("a bound on the filter's effort", [-self.quiet, self.doubt], 0.0, 100.0)?;
        within("the share of the particles", self.share, 1e-3, 1.0)
    }
}

impl Settings {
    /// The number of classes, the unknown source included.
    pub fn sources(&self) -> usize {
        self.classes.len() + usize::from(self.unknown)
    }

    /// The guide's output for each source.
    pub fn source_outputs(&self) -> impl Iterator<Item = Output> {
        self.classes
            .iter()
            .map(|class| Output::Class(class.name.clone()))
            .chain(self.unknown.then_some(Output::Unknown))
    }

    /// The groups in a recording's first so many bands. Where the top bands are missing, so is a group that they split.
    pub fn groups_in(&self, bands: usize) -> usize {
        if bands == self.features.bands { bands.div_ceil(self.band_group) } else { (bands / self.band_group).max(1) }
    }

    /// The mixtures' columns for each group of bands.
    pub fn columns_per_group(&self) -> usize {
        1 + usize::from(self.flux.is_some())
    }

    pub fn mixture_bands(&self) -> usize {
        self.groups_in(self.features.bands) * self.columns_per_group()
    }

    /// The frames before a piece's core that its answer can depend on.
    pub fn history(&self) -> usize {
        let input = self.guide.as_ref().map(|guide| guide.input);
        let levels = [self.level].into_iter().chain(input.map(|input| input.level));
        let behind = levels.map(|level| if let Level::Local { behind, .. } = level { behind } else { 0 });
        behind.chain(input.and_then(|input| Some(input.floor?[0]))).fold(self.margin, usize::max)
    }

    /// Sums band powers into the mixtures' bands.
    pub fn mixture_power(&self, power: &Matrix) -> Matrix {
        let group = |(frame, group): (usize, usize)| {
            power.row_slice(frame).iter().skip(group * self.band_group).take(self.band_group).sum()
        };
        let sums: Matrix = Matrix::from_shape_fn((power.nrows(), self.groups_in(power.ncols())), group);
        let Some(reach) = self.flux else { return sums };
        let change =
            |(frame, group): (usize, usize)| (sums[[frame, group]] - sums[[frame.saturating_sub(1), group]]).abs();
        let flux = moving_average(&Matrix::from_shape_fn(sums.dim(), change), reach);
        from_cells(2 * sums.ncols(), sums.iter().zip(&flux).flat_map(|(sum, flux)| [*sum, flux.max(0.0)]).collect())
    }

    /// The floor's variance, relative to its mean's square.
    pub fn floor_spread(&self) -> f32 {
        self.floor.map_or(0.0, |floor| floor.spread)
    }

    /// The power that is added to each of the mixtures' bands, in training and in detection.
    pub fn log_offset(&self) -> f32 {
        self.floor.map_or(0.0, |floor| floor.log_offset / self.mixture_bands() as f32)
    }
}

/// How hypotheses change between frames, and how they are weighed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Moves {
    pub max_sources: usize,
    /// The chances that a hypothesis gains and loses a source.
    pub birth: f32,
    pub death: f32,
    /// Whether the subsets of the classes are put back among the hypotheses in every frame.
    pub inject: bool,
    /// The range of gains, in steps of 3 dB.
    pub lowest_gain: i8,
    pub highest_gain: i8,
    /// The chance that a gain steps up, and also that it steps down.
    pub gain_step: f32,
    /// Weights are the likelihood to this power, since frames and bands are not independent.
    pub temper: f32,
    /// How many evenly spaced particles the answer is read from; if absent, all of them up to 16,384.
    pub subsample: Option<usize>,
}

impl Moves {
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
            subsample: None,
        }
    }

    pub fn check(&self) -> Result<()> {
        all_within("the chance of a birth, death or gain step", [self.birth, self.death, self.gain_step], 0.0, 0.5)?;
        within("the tempering power", self.temper, 0.0, 1.0)?;
        within("the number of particles counted", self.subsample.unwrap_or(1), 1, usize::MAX)
    }
}

/// The noise floor that is present in every hypothesis. Powers are relative to the level.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Floor {
    /// The floor is the power that a band stays above for all but this share of the time.
    pub quantile: f32,
    /// For steady noise, the mean is about this many times that.
    pub to_mean: f32,
    /// Its variance, relative to its mean's square.
    pub spread: f32,
    /// This much power, over all bands, is added to everything. It hides detail too faint to rely on.
    pub log_offset: f32,
    /// The floor's total never exceeds this, so that a sound that never stops is still a source.
    pub ceiling: f32,
}

impl Floor {
    pub(super) fn check(&self) -> Result<()> {
        all_within(
            "a setting of the noise floor",
            [self.to_mean, self.spread, self.log_offset, self.ceiling],
            0.0,
            100.0,
        )?;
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
    /// So are those whose probability never reaches this.
    #[serde(default)]
    pub peak: f32,
}

impl Rule {
    /// Every frame's answer stands as it is.
    pub const PLAIN: Self = Self { blur: 0, threshold: 0.5, gap: 0, shortest: 1, peak: 0.0 };

    pub const MAX_BLUR: usize = 64;

    pub(super) fn check(&self) -> Result<()> {
        within("a class's blur", self.blur, 0, Self::MAX_BLUR)?;
        all_within("a class's threshold", [self.threshold, self.peak], 0.0, 1.0)?;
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
    /// The chances that a class starts and stops in a frame, for the backward pass.
    pub birth: f32,
    pub death: f32,
    /// The share of the result that is the guide's own probability.
    pub guide_share: f32,
    /// The probabilities and the guide give an expected number of sources. That many of the likeliest classes gain up to half
    /// of this, and the rest lose as much. So two classes in doubt over one sound give one event, not none or two.
    pub counting: f32,
    /// The least probability that can gain so.
    pub least_promoted: f32,
    /// Beside a sound that no mixture models well, the filter adds classes just to mend the fit. So a class loses up
    /// to this share of what it has over the guide's own probability, as the guide grows sure of such a sound.
    pub distrust: f32,
}

impl Readout {
    pub(super) fn check(&self) -> Result<()> {
        let Self::Smoothed(Smoothing { birth, death, guide_share, counting, least_promoted, distrust }) = *self else {
            return Ok(());
        };
        all_within("a smoothing rate", [birth, death], 1e-9, 0.5)?;
        all_within("a share in the smoothing", [guide_share, counting, least_promoted, distrust], 0.0, 1.0)
    }
}

/// An event's confidence is the logistic function of its [`terms`](Self::terms), with these weights.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Confidence {
    pub weights: [f32; 3],
    /// Longer events count as this many seconds, since calibration sees few of them.
    pub longest_s: f64,
}

impl Confidence {
    /// The event's mean probability, as it is.
    pub const PLAIN: Self = Self { weights: [1.0, 0.0, 0.0], longest_s: 10.0 };

    /// The log-odds of an event's mean probability, the logarithm of its length, and 1.
    pub fn terms(&self, probability: f32, seconds: f64) -> [f32; 3] {
        let probability = probability.clamp(0.001, 0.999);
        [(probability / (1.0 - probability)).ln(), seconds.min(self.longest_s).max(0.01).ln() as f32, 1.0]
    }

    pub fn of(&self, terms: [f32; 3]) -> f32 {
        sigmoid(self.weights.iter().zip(terms).map(|(weight, term)| weight * term).sum())
    }
}

pub fn sigmoid(log_odds: f32) -> f32 {
    1.0 / (1.0 + (-log_odds).exp())
}
