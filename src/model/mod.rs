//! What `train` learns, and the file that holds it.

mod container;
mod guide;
mod mixture;
mod settings;
mod words;

use std::collections::HashSet;
use std::path::Path;

pub use container::FORMAT_VERSION;
pub use guide::{Activation, GUIDE_COUNTS, GUIDE_INPUTS, GuideSettings, Layer};
pub use mixture::{Density, MAX_CLASSES, MAX_COMPONENTS, MAX_POWER, MAX_SPREAD, MIN_POWER, Mixture};
use serde::{Deserialize, Serialize};
pub use settings::{Confidence, Floor, Moves, Readout, Rule, Smoothing, sigmoid};
pub use words::{MAX_STATES, Vocabulary, Word, WordModel};

use crate::error::{Error, Result, same_size, within};
use crate::features::Features;
use crate::grid::Grid;
use crate::output::AtomicFile;

/// The container's name for this kind of model.
const KIND: &str = "sounds";

/// A sound that a model can report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Class {
    /// The label of its events.
    pub name: String,
    /// How its probabilities become events.
    pub rule: Rule,
}

/// Everything in a model but its tensors.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The frames and bands that it listens in.
    pub features: Features,
    /// The mixtures see the sums of this many neighbouring bands. The guide sees each.
    pub band_group: usize,
    /// What it reports.
    pub classes: Vec<Class>,
    /// Whether it has one more source, which explains other sounds and is never reported.
    pub unknown: bool,
    /// How observed powers are scored.
    pub density: Density,
    /// The noise floor, if it has one.
    pub floor: Option<Floor>,
    /// The guide network, if it has one.
    pub guide: Option<GuideSettings>,
    /// For each of its sources, a hypothesis's log-weight gains this many times the guide's log-odds.
    pub guide_weight: f32,
    /// And this much more.
    pub source_bias: f32,
    /// How hypotheses move.
    pub moves: Moves,
    /// Where each frame's answer comes from.
    pub readout: Readout,
    /// How sure an event is said to be.
    pub confidence: Confidence,
    /// The number of particles, unless the user gives another.
    pub particles: usize,
}

/// A trained model.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// Its settings.
    pub settings: Settings,
    /// A mixture for each class, and then one for the unknown source if there is one.
    pub mixtures: Vec<Mixture>,
    /// The weights of each layer of the guide.
    pub guide: Vec<Grid>,
}

impl Model {
    /// Reads and checks a model file.
    pub fn load(path: &Path) -> Result<Self> {
        Self::from_bytes(&container::read(path)?).map_err(|problem| Error::content(path, problem))
    }

    /// Whether a file starts as a model does.
    pub fn is_at(path: &Path) -> bool {
        container::open(path).is_ok()
    }

    /// The frequencies between which nine tenths of a class's power lie, in hertz.
    pub fn frequency_range(&self, class: usize) -> [f32; 2] {
        let Mixture { weights, means, .. } = &self.mixtures[class];
        let power = |band: usize| means.column(band).zip(weights).map(|(mean, weight)| mean * weight).sum::<f32>();
        let mut sum = 0.0;
        let sums: Vec<f32> = (0..means.width())
            .map(power)
            .map(|power| {
                sum += power;
                sum
            })
            .collect();
        let [low, high] =
            [0.05, 0.95].map(|share| sums.partition_point(|&below| below < share * sum) * self.settings.band_group);
        let Settings { features, band_group, .. } = &self.settings;
        [low, (high + band_group).min(features.bands) + 1].map(|position| features.frequency(position as f32))
    }

    /// The model that ships with the library: ten everyday sounds, learned from ESC-10.
    pub fn built_in() -> Result<Self> {
        Self::from_bytes(include_bytes!("../../models/everyday.model"))
    }

    /// Checks and opens the bytes of a model file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (settings, tensors) = container::unpack::<Settings>(KIND, bytes)?;
        let mixture = |source: usize| {
            let grid = |part: &str| tensors.grid(&format!("mixture.{source}.{part}"));
            let weights = grid("weights")?.cells().to_vec();
            Ok(Mixture {
                weights,
                means: grid("means")?,
                variances: grid("variances")?,
                transitions: grid("transitions")?,
            })
        };
        let mixtures = (0..settings.sources()).map(mixture).collect::<Result<_>>()?;
        let guide = (0..).map_while(|layer: usize| tensors.grid(&format!("guide.{layer}")).ok()).collect();
        let model = Self { settings, mixtures, guide };
        model.check()?;
        Ok(model)
    }

    /// The bytes of its file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let weights: Vec<Grid> =
            self.mixtures.iter().map(|mixture| Grid::from_cells(1, mixture.weights.clone())).collect();
        let mut tensors: Vec<_> =
            self.guide.iter().enumerate().map(|(layer, weights)| (format!("guide.{layer}"), weights)).collect();
        for (source, (mixture, weights)) in self.mixtures.iter().zip(&weights).enumerate() {
            let Mixture { means, variances, transitions, .. } = mixture;
            let parts =
                [("weights", weights), ("means", means), ("variances", variances), ("transitions", transitions)];
            tensors.extend(parts.map(|(part, grid)| (format!("mixture.{source}.{part}"), grid)));
        }
        container::pack(KIND, &self.settings, &tensors)
    }

    /// Writes the model, and puts the file in place.
    pub fn save(&self, file: AtomicFile) -> Result<()> {
        self.check()?;
        file.commit_with(&self.to_bytes())
    }

    /// Refuses a model whose parts disagree or are out of range.
    pub fn check(&self) -> Result<()> {
        let settings = &self.settings;
        settings.features.check()?;
        settings.moves.check()?;
        settings.readout.check()?;
        settings.floor.as_ref().map_or(Ok(()), Floor::check)?;
        within("the number of classes", settings.classes.len(), 1, MAX_CLASSES - 1)?;
        settings.confidence.0.iter().try_for_each(|&weight| within("a weight of the confidence", weight, -1e3, 1e3))?;
        within("the bands in a group", settings.band_group, 1, settings.features.bands)?;
        within("the guide's weight", settings.guide_weight, 0.0, 100.0)?;
        within("the sources' bias", settings.source_bias, -100.0, 100.0)?;
        if let Some(guide) = &settings.guide {
            guide.check(settings.features.bands, settings.sources(), &self.guide)?;
        }
        let mut names = HashSet::new();
        for class in &settings.classes {
            class.rule.check()?;
            if class.name.is_empty() || !names.insert(&class.name) {
                return Err(Error::Invalid(format!("the class name {:?} is empty or used twice", class.name)));
            }
        }
        same_size("mixtures", self.mixtures.len(), settings.sources())?;
        for mixture in &self.mixtures {
            same_size("bands in every mixture", mixture.means.width(), settings.mixture_bands())?;
            mixture.check(settings.density)?;
        }
        Ok(())
    }
}

impl Settings {
    /// The number of classes, the unknown source included.
    pub fn sources(&self) -> usize {
        self.classes.len() + usize::from(self.unknown)
    }

    /// The number of bands that the mixtures have.
    pub fn mixture_bands(&self) -> usize {
        self.features.bands.div_ceil(self.band_group)
    }

    /// Sums band powers into the mixtures' bands. Where the top bands are missing, so is a group that they split.
    pub fn mixture_power(&self, power: &Grid) -> Grid {
        let groups =
            if power.width() == self.features.bands { self.mixture_bands() } else { power.width() / self.band_group };
        let group =
            |frame: usize, group: usize| power[frame].iter().skip(group * self.band_group).take(self.band_group).sum();
        Grid::from_fn(power.len(), groups.max(1), group)
    }

    /// The power that is added to each of the mixtures' bands, in training and in detection.
    pub fn veil(&self) -> f32 {
        self.floor.map_or(0.0, |floor| floor.veil / self.mixture_bands() as f32)
    }
}
