//! Counting and naming overlapping sounds: features, guide, filter and decoder.

mod effort;
pub mod fusion;
mod inference;
mod levels;
pub mod normalise;
#[cfg(feature = "gpu")]
mod resident;

use std::sync::{Arc, OnceLock};

use fusion::{fuse, salience};
use inference::{Guided, Inference};
use normalise::{Normalised, normalise};
use rayon::prelude::*;

use crate::encoder::Encoder;
use crate::engine::Backend;
use crate::error::{Error, Result, within};
use crate::events::UNKNOWN;
use crate::features::CORE;
use crate::features::level::Level;
use crate::filter::Posterior;
use crate::guide::{Guidance, SecondOpinion};
use crate::masks::{Masks, Method};
use crate::model::{Class, Model, Rule};
use crate::pipeline::{
    FrameScores, Inferred, Kind, Legend, Options, Piece, Plan, Recogniser, Stages, ThresholdDecoder,
};

/// A sound outside the classes has pauses of up to this many seconds, and lasts at least this many frames.
const UNKNOWN_GAP: f64 = 0.5;
const UNKNOWN_FRAMES: usize = 5;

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
    opinion: Option<SecondOpinion>,
    masks: Option<Masks>,
    inference: Inference,
    /// The CPU's, once it has taken over, and why it did.
    spare: OnceLock<(Inference, String)>,
    classes: Arc<[Class]>,
    options: Options,
}

impl Sounds {
    pub(crate) fn new(mut model: Model, options: &Options) -> Result<Self> {
        model.check()?;
        model.settings.particles = options.particles.unwrap_or(model.settings.particles);
        let inference = Inference::new(&model, &options.backend)?;
        let (features, mut classes) = (model.settings.features, model.settings.classes.clone());
        if options.unknown {
            if !model.settings.unknown {
                return Err(Error::Invalid("this model has no unknown source: train it without --preset paper".into()));
            }
            let rule = Rule { gap: features.frames_in(UNKNOWN_GAP), shortest: UNKNOWN_FRAMES, ..Rule::PLAIN };
            classes.push(Class { name: UNKNOWN.into(), rule });
        }
        if let Some(seconds) = options.max_gap {
            within("the longest gap in seconds", seconds, 0.0, 3600.0)?;
            classes.iter_mut().for_each(|class| class.rule.gap = features.frames_in(seconds));
        }
        let (classes, options) = (classes.into(), options.clone());
        let masks =
            options.levels.then(|| Masks::new(&model, Method::quickest(&model), &options.backend, None)).transpose()?;
        let opinion = SecondOpinion::of(&model, |evidence| {
            Encoder::reopen(&evidence.encoder, options.encoder.as_deref()).map(Arc::new)
        })?;
        if opinion.is_none() && options.encoder.is_some() {
            return Err(Error::Invalid("this model was trained without an encoder, so it has no use for one".into()));
        }
        Ok(Self { opinion, masks, inference, spare: OnceLock::new(), classes, options, model })
    }

    fn inference(&self) -> &Inference {
        self.spare.get().map_or(&self.inference, |(spare, _)| spare)
    }

    /// Where the options allow, the CPU does what a GPU fails at.
    fn on_backend<T>(&self, work: impl Fn(&Inference) -> Result<T>) -> Result<T> {
        match work(self.inference()) {
            Err(Error::Gpu(cause)) if self.options.fall_back => {
                let spare = Inference::new(&self.model, &Backend::cpu())?;
                work(&self.spare.get_or_init(|| (spare, cause)).0)
            }
            other => other,
        }
    }

    pub(crate) fn guidance(&self, batch: &[&Normalised]) -> Result<Guided> {
        let mut guided = self.on_backend(|inference| inference.guidance(&self.model.settings, batch))?;
        if let Some(opinion) = &self.opinion {
            guided.guidance.par_iter_mut().zip(batch).try_for_each(|(guidance, piece)| {
                opinion
                    .changes(&guidance.log_odds, (&piece.samples, piece.lead), piece.core.clone())
                    .map(|changes| guidance.revise(&changes))
            })?;
        }
        Ok(guided)
    }

    pub(crate) fn posteriors(&self, batch: &[&Normalised], guided: &Guided) -> Result<Vec<Posterior>> {
        self.on_backend(|inference| inference.posteriors(&self.model.settings, batch, guided, self.options.seed))
    }

    pub(crate) fn scores(
        &self,
        batch: &[&Normalised],
        guidance: &[Guidance],
        posteriors: Vec<Posterior>,
    ) -> Result<Vec<Inferred<FrameScores>>> {
        let settings = &self.model.settings;
        let pieces = batch.par_iter().enumerate().map(|(index, piece)| (piece, guidance.get(index)));
        let fused = pieces.zip(posteriors).map(|((piece, guidance), posterior)| {
            let mut scores = fuse(settings, piece, guidance, &posterior);
            let own = |masks: &Masks| levels::own_power(masks, (piece, &scores), &self.classes, &self.options);
            scores.own = self.masks.as_ref().map(own).transpose()?;
            if self.options.unknown {
                scores = scores.with_class(&salience(settings, piece, guidance, &posterior));
            }
            Ok(Inferred { probabilities: scores.presence.clone(), scores, marks: None })
        });
        fused.collect()
    }
}

impl Stages for Sounds {
    type Features = Normalised;
    type Decoder = ThresholdDecoder;

    fn plan(&self) -> Plan {
        let (settings, batch_size) = (&self.model.settings, self.inference().filter.batch_size());

        let margin = settings.history().max(self.opinion.as_ref().map_or(0, SecondOpinion::frames));
        let history = if matches!(settings.level, Level::Local { .. }) { margin } else { CORE };
        Plan {
            features: settings.features,
            core: settings.core,
            margin,
            history,
            samples: self.opinion.is_some(),
            batch_size,
        }
    }

    fn legend(&self) -> Legend {
        let class = |(index, class): (usize, &Class)| (class.name.clone(), self.model.frequency_range(index));
        let classes = self.classes.iter().enumerate().map(class).collect();
        Legend { features: self.model.settings.features, classes, kind: Kind::Sounds, levels: self.masks.is_some() }
    }

    fn features(&self, piece: Piece) -> Result<Normalised> {
        Ok(normalise(&self.model.settings, piece))
    }

    fn infer(&self, batch: &[&Normalised]) -> Result<Vec<Inferred<FrameScores>>> {
        let guided = self.guidance(batch)?;
        self.scores(batch, &guided.guidance, self.posteriors(batch, &guided)?)
    }

    fn decoder(&self) -> ThresholdDecoder {
        ThresholdDecoder::new(self.model.settings.features, self.classes.clone(), self.model.settings.confidence)
            .with_doubtful(|label| self.options.want_doubtful(label))
    }

    fn fingerprint(&self) -> String {
        let bytes = self.model.to_bytes_at(None);
        let Options { unknown, max_gap, levels, .. } = self.options;
        format!("{:08x}-{} {unknown} {max_gap:?} {levels}", crc32fast::hash(&bytes), bytes.len())
    }

    fn backend(&self) -> (Backend, Option<&str>) {
        (self.inference().filter.engine().backend().clone(), self.spare.get().map(|(_, cause)| cause.as_str()))
    }
}
