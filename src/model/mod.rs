//! What `train` learns, and the file that holds it.

mod container;
mod mixture;
mod settings;

use std::collections::HashSet;
use std::path::Path;

pub use container::FORMAT_VERSION;
pub use mixture::{Density, MAX_CLASSES, MAX_COMPONENTS, MAX_POWER, MAX_SPREAD, MIN_POWER, Mixture};
use serde::{Deserialize, Serialize};
pub use settings::{Floor, Moves, Readout, Rule};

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
    /// What it reports.
    pub classes: Vec<Class>,
    /// Whether it has one more source, which explains other sounds and is never reported.
    pub unknown: bool,
    /// How observed powers are scored.
    pub density: Density,
    /// The noise floor, if it has one.
    pub floor: Option<Floor>,
    /// How hypotheses move.
    pub moves: Moves,
    /// Where each frame's answer comes from.
    pub readout: Readout,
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
}

impl Model {
    /// Reads and checks a model file.
    pub fn load(path: &Path) -> Result<Self> {
        Self::from_bytes(&container::read(path)?).map_err(|problem| Error::content(path, problem))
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
        let model = Self { settings, mixtures };
        model.check()?;
        Ok(model)
    }

    /// The bytes of its file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let weights: Vec<Grid> =
            self.mixtures.iter().map(|mixture| Grid::from_cells(1, mixture.weights.clone())).collect();
        let mut tensors = Vec::new();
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
        let mut names = HashSet::new();
        for class in &settings.classes {
            class.rule.check()?;
            if class.name.is_empty() || !names.insert(&class.name) {
                return Err(Error::Invalid(format!("the class name {:?} is empty or used twice", class.name)));
            }
        }
        same_size("mixtures", self.mixtures.len(), settings.sources())?;
        for mixture in &self.mixtures {
            same_size("bands in every mixture", mixture.means.width(), settings.features.bands)?;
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
}
