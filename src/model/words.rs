//! Whole-word hidden Markov models.

use std::collections::HashSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::container;
use crate::error::{Error, Result, same_size, within};
use crate::features::Features;
use crate::grid::Grid;
use crate::output::AtomicFile;

const KIND: &str = "words";

/// The most states in all the words of a model.
pub const MAX_STATES: usize = 8192;

/// A word, or any other sound with a beginning, a middle and an end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Word {
    /// The label of its events.
    pub name: String,
    /// Its states, which are passed through from first to last.
    pub states: usize,
}

/// Everything in a word model but its tensors.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Vocabulary {
    /// The frames and bands that it listens in.
    pub features: Features,
    /// The words. Their states are numbered in this order, and one more after them is silence.
    pub words: Vec<Word>,
    /// The mean periodicity of the words' loud cells, from about 0 for noise to 1 for a pure voice.
    pub periodicity: f32,
}

/// A model for each word, and one for silence.
#[derive(Clone, Debug, PartialEq)]
pub struct WordModel {
    /// Its settings.
    pub vocabulary: Vocabulary,
    /// For each state: the chance of staying for another frame.
    pub stay: Grid,
    /// For each state: its components' weights.
    pub weights: Grid,
    /// For each component of each state: the mean of each band's compressed power, and then of each one's change.
    pub means: Grid,
    /// Their variances.
    pub variances: Grid,
}

impl WordModel {
    /// Reads and checks a model file.
    pub fn load(path: &Path) -> Result<Self> {
        Self::from_bytes(&container::read(path)?).map_err(|problem| Error::content(path, problem))
    }

    /// Checks and opens the bytes of a model file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (vocabulary, tensors) = container::unpack(KIND, bytes)?;
        let [stay, weights, means, variances] =
            ["stay", "weights", "means", "variances"].map(|name| tensors.grid(name));
        let model = Self { vocabulary, stay: stay?, weights: weights?, means: means?, variances: variances? };
        model.check().map(|()| model)
    }

    /// The bytes of its file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let tensors =
            [("stay", &self.stay), ("weights", &self.weights), ("means", &self.means), ("variances", &self.variances)];
        container::pack(KIND, &self.vocabulary, &tensors.map(|(name, grid)| (name.to_owned(), grid)))
    }

    /// Writes the model, and puts the file in place.
    pub fn save(&self, file: AtomicFile) -> Result<()> {
        self.check()?;
        file.commit_with(&self.to_bytes())
    }

    /// Refuses a model whose parts disagree or are out of range.
    pub fn check(&self) -> Result<()> {
        let Vocabulary { features, words, periodicity } = &self.vocabulary;
        features.check()?;
        within("the words' periodicity", *periodicity, -1.0, 1.0)?;
        let mut names = HashSet::new();
        for word in words {
            within("the states of a word", word.states, 1, 64)?;
            if word.name.is_empty() || !names.insert(&word.name) {
                return Err(Error::Invalid(format!("the word {:?} is empty or used twice", word.name)));
            }
        }
        let states = words.iter().map(|word| word.states).sum::<usize>() + 1;
        within("the states of all words", states, 2, MAX_STATES)?;
        same_size("chances of staying", self.stay.cells().len(), states)?;
        same_size("rows of weights", self.weights.len(), states)?;
        self.stay.cells().iter().try_for_each(|&chance| within("a chance of staying", chance, 1e-6, 0.999_999))?;
        self.weights.cells().iter().try_for_each(|&weight| within("a component's weight", weight, 1e-30, 1.001))?;
        for grid in [&self.means, &self.variances] {
            same_size("Gaussians", grid.len(), self.weights.cells().len())?;
            same_size("dimensions", grid.width(), 2 * features.bands)?;
        }
        self.means
            .rows()
            .flat_map(|row| &row[..features.bands])
            .try_for_each(|&mean| within("a mean level", mean, 0.0, 1e3))
    }
}
