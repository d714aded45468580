//! What `train` learns, and the file that holds it.

mod container;
mod encoder;
mod guide;
mod masker;
mod migrate;
mod mixture;
mod settings;
mod words;

use std::collections::HashSet;
use std::path::Path;

pub(crate) use container::FORMAT_VERSION;
pub(crate) use encoder::{EncoderOutput, EncoderSettings, Evidence, MAX_WIDTH, Values, Veto};
pub(crate) use guide::{Activation, GuideInput, GuideSettings, Hidden, Layer, Output};
pub(crate) use masker::MaskerSettings;
pub use mixture::{Density, Mixture};
pub(crate) use mixture::{MAX_CLASSES, MAX_COMPONENTS, MAX_POWER, MAX_SPREAD, MIN_POWER};
pub(crate) use settings::{Class, Confidence, Effort, Floor, Moves, Readout, Rule, Settings, Smoothing, sigmoid};
pub use words::WordModel;
pub(crate) use words::{CellWeights, Compression, MAX_STATES, Rejection, Tuning, Verification, Vocabulary, Word};

use ndarray::{Array1, Axis, s};

use crate::error::{Error, Result, all_within, same_size, within};
use crate::file::{AtomicFile, FileKind, relative_path};
use crate::matrix::{Matrix, Rows, from_cells};

/// The container's name for this kind of model.
const KIND: &str = "sounds";

/// A trained model.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub(crate) settings: Settings,
    /// A mixture for each class, and then one for the unknown source if there is one.
    pub(crate) mixtures: Vec<Mixture>,
    /// The weights of each layer of the guide, of the mask network, and of the head on an encoder.
    pub(crate) guide: Vec<Matrix>,
    pub(crate) masker: Vec<Matrix>,
    pub(crate) head: Vec<Matrix>,
}

impl Model {
    pub(crate) const FILE: FileKind =
        FileKind { name: "a model of sounds", starts: |start| container::is_of_kind(KIND, start) };

    /// Reads and checks a model file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut model = Self::from_bytes(&container::read(path)?).map_err(|problem| Error::content(path, problem))?;
        for Evidence { encoder, .. } in model.settings.evidence.iter_mut() {
            encoder.path = path.canonicalize().map_err(Error::io(path))?.with_file_name(&encoder.path);
        }
        Ok(model)
    }

    /// With no network yet.
    pub(crate) fn new(mixtures: Vec<Mixture>, settings: Settings) -> Self {
        Self { settings, mixtures, guide: Vec::new(), masker: Vec::new(), head: Vec::new() }
    }

    /// The bytes of a file at some path, or of one that could go anywhere. Models are shared, so it gives its encoder's
    /// place only from its own folder.
    pub(crate) fn to_bytes_at(&self, path: Option<&Path>) -> Vec<u8> {
        let mut model = self.clone();
        for Evidence { encoder, .. } in model.settings.evidence.iter_mut() {
            let relative = path.and_then(Path::parent).and_then(|folder| relative_path(&encoder.path, folder));
            let parts = relative.unwrap_or_else(|| {
                encoder.path.file_name().into_iter().map(|name| name.to_string_lossy().into()).collect()
            });
            encoder.path = parts.join("/").into();
        }
        model.to_bytes()
    }

    /// The names of its classes.
    pub fn classes(&self) -> impl Iterator<Item = &str> {
        self.settings.classes.iter().map(|class| class.name.as_str())
    }

    /// The same model, with other names for its classes.
    pub fn renamed(mut self, names: &[&str]) -> Result<Self> {
        same_size("names", names.len(), self.settings.classes.len())?;
        let columns =
            self.settings.guide.as_ref().map(|guide| guide.columns(self.settings.source_outputs())).transpose()?;
        for (index, &name) in names.iter().enumerate() {
            self.settings.classes[index].name = name.into();
            self.settings
                .guide
                .iter_mut()
                .zip(&columns)
                .for_each(|(guide, at)| guide.outputs[at[index]] = Output::Class(name.into()));
        }
        self.check().map(|()| self)
    }

    /// Whether a file starts as a model does.
    pub(crate) fn is_at(path: &Path) -> bool {
        container::open(path).is_ok()
    }

    /// A class's mixture over the powers of the groups of bands, without their fluxes.
    pub(crate) fn spectra(&self, class: usize) -> Mixture {
        let mixture = &self.mixtures[class];
        let powers =
            |all: &Matrix| all.slice(s![.., ..;self.settings.columns_per_group()]).as_standard_layout().into_owned();
        Mixture { means: powers(&mixture.means), variances: powers(&mixture.variances), ..mixture.clone() }
    }

    /// The frequencies between which nine tenths of a class's power lie, in hertz.
    pub(crate) fn frequency_range(&self, class: usize) -> [f32; 2] {
        let Mixture { weights, means, .. } = &self.spectra(class);
        let power =
            |band: usize| means.column_cells(band).zip(weights).map(|(mean, weight)| mean * weight).sum::<f32>();
        let mut sums: Array1<f32> = (0..means.ncols()).map(power).collect();
        sums.accumulate_axis_inplace(Axis(0), |&below, sum| *sum += below);
        let sum = sums[sums.len() - 1];
        let [low, high] = [0.05, 0.95]
            .map(|share| sums.iter().take_while(|&&below| below < share * sum).count() * self.settings.band_group);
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
            let matrix = |part: &str| tensors.matrix(&format!("mixture.{source}.{part}"));
            let [weights, means, variances, transitions] = ["weights", "means", "variances", "transitions"].map(matrix);
            Ok(Mixture {
                weights: weights?.cells().to_vec(),
                means: means?,
                variances: variances?,
                transitions: transitions?,
            })
        };
        let mixtures = (0..settings.sources()).map(mixture).collect::<Result<_>>()?;
        let layers = |network: &str| {
            (0..).map_while(|layer: usize| tensors.matrix(&format!("{network}.{layer}")).ok()).collect()
        };
        let model = Self { settings, mixtures, guide: layers("guide"), masker: layers("masker"), head: layers("head") };
        model.check()?;
        Ok(model)
    }

    /// The bytes of its file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let weights: Vec<Matrix> = self.mixtures.iter().map(|mixture| from_cells(1, mixture.weights.clone())).collect();
        let mut tensors = Vec::new();
        for (network, layers) in [("guide", &self.guide), ("masker", &self.masker), ("head", &self.head)] {
            tensors.extend(layers.iter().enumerate().map(|(layer, weights)| (format!("{network}.{layer}"), weights)));
        }
        for (source, (mixture, weights)) in self.mixtures.iter().zip(&weights).enumerate() {
            let Mixture { means, variances, transitions, .. } = mixture;
            let parts =
                [("weights", weights), ("means", means), ("variances", variances), ("transitions", transitions)];
            tensors.extend(parts.map(|(part, matrix)| (format!("mixture.{source}.{part}"), matrix)));
        }
        container::pack(KIND, &self.settings, &tensors)
    }

    /// Writes its file, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let file = AtomicFile::create(path.as_ref(), Self::FILE)?;
        let bytes = self.to_bytes_at(Some(file.path()));
        file.commit_with(&bytes)
    }

    /// Refuses a model whose parts disagree or are out of range.
    pub(crate) fn check(&self) -> Result<()> {
        let settings = &self.settings;
        settings.features.check()?;
        settings.moves.check()?;
        settings.readout.check()?;
        settings.effort.iter().try_for_each(Effort::check)?;
        settings.floor.as_ref().map_or(Ok(()), Floor::check)?;
        within("the number of classes", settings.classes.len(), 1, MAX_CLASSES - 1)?;
        settings.level.check()?;
        within("the frames between cuts", settings.core, 16, 1 << 20)?;
        within("the frames of overlap", settings.margin, 0, settings.core)?;
        all_within("a weight of the confidence", settings.confidence.weights, -1e3, 1e3)?;
        within("the bands in a group", settings.band_group, 1, settings.features.bands)?;
        within("the reach of the flux", settings.flux.unwrap_or(0), 0, settings.margin)?;

        all_within("a source's bias", [settings.source_bias, settings.unknown_bias], -100.0, 100.0)?;
        if let Some(guide) = &settings.guide {
            guide.check(settings.features.bands, &self.guide)?;
            guide.columns(settings.source_outputs())?;
        }
        if let Some(masker) = &settings.masker {
            masker.check(settings.features.bands, settings.classes.len(), &self.masker)?;
        }
        settings.evidence.iter().try_for_each(|evidence| evidence.check(settings.classes.len(), &self.head))?;
        let mut names = HashSet::new();
        for class in &settings.classes {
            class.rule.check()?;
            if class.name.is_empty() || !names.insert(&class.name) {
                return Err(Error::Invalid(format!("the class name {:?} is empty or used twice", class.name)));
            }
        }
        same_size("mixtures", self.mixtures.len(), settings.sources())?;
        for mixture in &self.mixtures {
            same_size("bands in every mixture", mixture.means.ncols(), settings.mixture_bands())?;
            mixture.check(settings.density)?;
        }
        Ok(())
    }
}
