//! Counting and naming overlapping sounds: features, guide, filter and decoder.

pub mod fusion;
pub mod normalise;

use std::sync::{Arc, OnceLock};

use fusion::{filter_spec, fuse, stream};
use normalise::{Normalised, normalise};
use rayon::prelude::*;

use crate::engine::Backend;
use crate::error::{Error, Result};
use crate::filter::{Filter, Posterior, Stream};
use crate::guide::Guide;
use crate::model::{Class, Model};
use crate::pipeline::{
    FrameScores, Inferred, Kind, Legend, Options, Piece, Plan, Recogniser, Stages, ThresholdDecoder,
};

/// A model made ready on a backend.
pub type Detector = Recogniser<Sounds>;

impl Detector {
    /// Opens the backend.
    pub fn new(model: Model, options: &Options) -> Result<Self> {
        Self::with_stages(Sounds::new(model, options)?, options)
    }

    /// The model.
    pub fn model(&self) -> &Model {
        &self.front.stages.model
    }
}

/// The stages of a [`Detector`].
pub struct Sounds {
    pub(crate) model: Model,
    guide: Option<Guide>,
    filter: Filter,
    /// The CPU's filter, once it has taken over, and why it did.
    spare: OnceLock<(Filter, String)>,
    classes: Arc<[Class]>,
    options: Options,
}

impl Sounds {
    pub(crate) fn new(mut model: Model, options: &Options) -> Result<Self> {
        model.check()?;
        model.settings.particles = options.particles.unwrap_or(model.settings.particles);
        let filter = Filter::new(&options.backend, &filter_spec(&model.settings, &model.mixtures))?;
        let (classes, options) = (model.settings.classes.as_slice().into(), options.clone());
        Ok(Self { guide: Guide::of(&model)?, filter, spare: OnceLock::new(), classes, options, model })
    }

    fn filter(&self) -> &Filter {
        self.spare.get().map_or(&self.filter, |(spare, _)| spare)
    }

    fn run_filter(&self, streams: &[Stream]) -> Result<Vec<Posterior>> {
        match self.filter().run(streams) {
            Err(Error::Gpu(cause)) if self.options.fall_back => {
                let spare = Filter::new(&Backend::cpu(), &filter_spec(&self.model.settings, &self.model.mixtures))?;
                self.spare.get_or_init(|| (spare, cause)).0.run(streams)
            }
            other => other,
        }
    }
}

impl Stages for Sounds {
    type Features = Normalised;
    type Decoder = ThresholdDecoder;

    fn plan(&self) -> Plan {
        let (settings, batch_size) = (&self.model.settings, self.filter().batch_size());
        Plan { features: settings.features, core: settings.core, margin: settings.margin, samples: false, batch_size }
    }

    fn legend(&self) -> Legend {
        let class = |(index, name): (usize, &str)| (name.into(), self.model.frequency_range(index));
        let classes = self.model.classes().enumerate().map(class).collect();
        Legend { features: self.model.settings.features, classes, kind: Kind::Sounds }
    }

    fn features(&self, piece: Piece) -> Result<Normalised> {
        Ok(normalise(&self.model.settings, &piece))
    }

    fn infer(&self, batch: &[&Normalised]) -> Result<Vec<Inferred<FrameScores>>> {
        let (settings, powers): (_, Vec<_>) = (&self.model.settings, batch.iter().map(|piece| &piece.power).collect());
        let guidance = self.guide.as_ref().map_or_else(Vec::new, |guide| guide.run(&powers));
        let pieces = || batch.par_iter().enumerate().map(|(index, piece)| (piece, guidance.get(index)));
        let streams = pieces().map(|(piece, guidance)| stream(settings, piece, guidance, self.options.seed));
        let posteriors = self.run_filter(&streams.collect::<Vec<_>>())?;
        let fused =
            pieces().zip(posteriors).map(|((piece, guidance), posterior)| fuse(settings, piece, guidance, &posterior));
        Ok(fused.map(|scores| Inferred { probabilities: scores.presence.clone(), scores, marks: None }).collect())
    }

    fn decoder(&self) -> ThresholdDecoder {
        ThresholdDecoder::new(self.model.settings.features, self.classes.clone(), self.model.settings.confidence)
            .with_doubtful(|label| self.options.want_doubtful(label))
    }

    fn fingerprint(&self) -> String {
        let bytes = self.model.to_bytes();
        format!("{:08x}-{}", crc32fast::hash(&bytes), bytes.len())
    }

    fn backend(&self) -> (Backend, Option<&str>) {
        (self.filter().engine().backend().clone(), self.spare.get().map(|(_, cause)| cause.as_str()))
    }
}
