//! Whole-word hidden Markov models.

use std::collections::HashSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::container;
use crate::error::{Error, Result, all_within, same_size, within};
use crate::features::Features;
use crate::features::level::Reference;
use crate::file::{AtomicFile, FileKind};
use crate::matrix::{Matrix, Rows};

const KIND: &str = "words";

pub const MAX_STATES: usize = 8192;

/// A word, or any other sound with a beginning, a middle and an end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Word {
    pub name: String,
    /// Its states, which are passed through from first to last.
    pub states: usize,
}

/// Everything in a word model but its tensors.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Vocabulary {
    pub features: Features,
    /// The words. Their states are numbered in this order, and one more after them is silence.
    pub words: Vec<Word>,
    /// The mean periodicity of the words' loud cells, from about 0 for noise to 1 for a pure voice.
    pub periodicity: f32,
    pub reference: Reference,
    pub compression: Compression,
    pub plain: Tuning,
    pub missing_data: Tuning,
    pub fragments: Tuning,
    pub cells: CellWeights,
    pub rejection: Rejection,
}

/// The states see `(power + log_offset)^exponent`, and its change from `span` frames before to as many after.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Compression {
    pub log_offset: f32,
    pub exponent: f32,
    pub span: usize,
    /// The level is that of what exceeds this many times the noise floor, so noise does not make words seem quieter.
    pub floor_weight: f32,
    /// Level and noise floor are judged over this many frames round each one.
    pub window: usize,
}

/// One decoding method's constants.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    /// The log-chance of entering a word.
    pub entry: f32,
    pub beam: f32,
    /// A cell this far above the noise floor is as likely the source's as not, and the log-odds rise by the slope for
    /// each decibel more.
    pub middle_db: f32,
    pub slope: f32,
    /// The weight of a masked cell against one of the source's.
    pub alpha: f32,
    pub verification: Verification,
}

/// How far cells are trusted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CellWeights {
    /// However loud a cell is, it could be noise.
    pub surest: f32,
    /// The chance that a change between two of the source's cells is the source's own, and the mean size of any change.
    pub change_trust: f32,
    pub usual_change: f32,
    /// Fragments are not pure: a cell of a rejected one keeps this share of its chance of being the source's.
    pub leak: f32,
}

/// The garbage model that found words are tested against, and how they support each other.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    /// In each frame, garbage scores the mean of this best share of the states. The word's own state is left out, with
    /// this many `neighbours` to each side.
    pub cohort: f32,
    pub neighbours: usize,
    /// A sure word adds this to the log-odds of the next and the previous. It falls by e over a gap of `reach` frames.
    pub support: f32,
    pub reach: f32,
}

/// The log-odds that a found word is real are the bias, plus the terms of its fit times these weights.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verification {
    pub bias: f32,
    pub margin: f32,
    pub owned: f32,
    /// These three count against it.
    pub dwell: f32,
    pub length: f32,
    pub unmasked: f32,
}

/// A model for each word, and one for silence.
#[derive(Clone, Debug, PartialEq)]
pub struct WordModel {
    pub(crate) vocabulary: Vocabulary,
    /// For each state: the chance of staying for another frame.
    pub(crate) stay: Matrix,
    /// For each state: its components' weights.
    pub(crate) weights: Matrix,
    /// For each component of each state: the mean of each band's compressed power, and then of each one's change.
    pub(crate) means: Matrix,
    /// Their variances.
    pub(crate) variances: Matrix,
}

impl WordModel {
    pub(crate) const FILE: FileKind =
        FileKind { name: "a model of words", starts: |start| container::is_of_kind(KIND, start) };

    /// Reads and checks a model file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_bytes(&container::read(path)?).map_err(|problem| Error::content(path, problem))
    }

    /// Checks and opens the bytes of a model file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (vocabulary, tensors) = container::unpack(KIND, bytes)?;
        let [stay, weights, means, variances] =
            ["stay", "weights", "means", "variances"].map(|name| tensors.matrix(name));
        let model = Self { vocabulary, stay: stay?, weights: weights?, means: means?, variances: variances? };
        model.check().map(|()| model)
    }

    /// The bytes of its file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let tensors =
            [("stay", &self.stay), ("weights", &self.weights), ("means", &self.means), ("variances", &self.variances)];
        container::pack(KIND, &self.vocabulary, &tensors.map(|(name, matrix)| (name.to_owned(), matrix)))
    }

    /// Writes its file, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        AtomicFile::create(path.as_ref(), Self::FILE)?.commit_with(&self.to_bytes())
    }

    /// Refuses a model whose parts disagree or are out of range.
    pub(crate) fn check(&self) -> Result<()> {
        let Vocabulary { features, words, periodicity, reference, compression, cells, .. } = &self.vocabulary;
        let Vocabulary { plain, missing_data, fragments, rejection, .. } = self.vocabulary;
        reference.check()?;
        within("the frames that a change spans", compression.span, 1, 64)?;
        within("the frames that a level is judged over", compression.window, 8, 10_000)?;
        all_within("a share in the compression", [compression.log_offset, compression.exponent], 1e-9, 1.0)?;
        all_within("a weight of cells", [cells.surest, cells.change_trust, cells.usual_change, cells.leak], 1e-9, 1.0)?;
        all_within(
            "a beam or weight",
            [plain, missing_data, fragments].iter().flat_map(|of| [of.beam, of.alpha]),
            1e-3,
            1e6,
        )?;
        all_within("a setting of rejection", [rejection.cohort, rejection.reach], 1e-6, 1e6)?;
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
        same_size("rows of weights", self.weights.nrows(), states)?;
        all_within("a chance of staying", self.stay.iter().copied(), 1e-6, 0.999_999)?;
        all_within("a component's weight", self.weights.iter().copied(), 1e-30, 1.001)?;
        for matrix in [&self.means, &self.variances] {
            same_size("Gaussians", matrix.nrows(), self.weights.cells().len())?;
            same_size("dimensions", matrix.ncols(), 2 * features.bands)?;
        }
        self.means
            .row_slices()
            .flat_map(|row| &row[..features.bands])
            .try_for_each(|&mean| within("a mean level", mean, 0.0, 1e3))
    }
}
