//! The stages that decode words: masks and fragments, the search, and joining the pieces of a recording.

use std::ops::Range;

use ndarray::s;
use rayon::prelude::*;

use super::evidence::{AcousticModel, Evidence, Scorer};
use super::observations::Observations;
use super::rejection::{self, Fit};
use super::{Method, Search};
use crate::engine::Backend;
use crate::engine::cells::CellEngine;
use crate::error::{Error, Result, within};
use crate::events::Event;
use crate::features::{CORE, level};
use crate::fragments::{Grouping, group, periodicity};
use crate::hmm::{Found, Graph, Path, Pruning, search};
use crate::matrix::{Matrix, Rows};
use crate::model::{Tuning, Vocabulary, WordModel, sigmoid};
use crate::pipeline::{Decoder, Inferred, Kind, Legend, Mark, Options, Piece, Plan, Recogniser, Stages};

/// The hypotheses that are kept in each frame, with one model and with two.
const TOKENS: [usize; 2] = [400, 2500];

/// Above this signal to noise ratio few cells are masked, so paths drift further apart and the beam is at least this.
const CLEAN_DB: f32 = 28.0;
const CLEAN_BEAM: f32 = 600.0;

/// One word model, or two that sound at once, made ready on a backend.
pub type WordDecoder = Recogniser<Words>;

/// The stages of a [`WordDecoder`].
pub struct Words {
    models: Vec<WordModel>,
    /// The label of each word of each model.
    labels: Vec<Vec<String>>,
    graphs: Vec<Graph>,
    acoustic_models: Vec<AcousticModel>,
    search: Search,
    tuning: Tuning,
    backend: Backend,
}

/// A piece before the search.
pub struct Segregated {
    piece: Piece,
    observations: Observations,
    /// Each cell's chance of being a source's.
    mask: Matrix,
    grouping: Option<Grouping>,
}

/// Joins the pieces of a recording. Two can place a word a little differently, so both keep those near their cut.
#[derive(Default)]
pub struct Transcript {
    words: Vec<Event>,
    /// Where each source's last word ended.
    ends: [Option<f64>; 2],
}

impl WordDecoder {
    /// Takes each model with a name. With two, a word's label is its model's name, a colon, and the word.
    pub fn new(named: Vec<(String, WordModel)>, search: Search, options: &Options) -> Result<Self> {
        within("the number of models", named.len(), 1, 2)?;
        within("the number of tokens", search.tokens.unwrap_or(1), 1, 100_000)?;
        let (names, models): (Vec<String>, Vec<WordModel>) = named.into_iter().unzip();
        let (&Vocabulary { features, plain, missing_data, fragments, .. }, two) =
            (&models[0].vocabulary, names.len() == 2);
        let (method, mask) = (search.method, search.mask.as_ref());
        let unlike = models.iter().any(|model| {
            (model.vocabulary.features, model.vocabulary.compression) != (features, models[0].vocabulary.compression)
        });
        let refusals = [
            (two && method != Method::Fragments, "two models need the fragments method".into()),
            (two && names[0] == names[1], "the two models need different names".into()),
            (unlike, format!("the two models need the same features: train both with {features}")),
            (
                mask.is_some() && method != Method::MissingData,
                "a mask of your own needs the missing-data method".into(),
            ),
            (
                mask.is_some_and(|mask| mask.ncols() != features.bands),
                format!("the mask must have {} bands", features.bands),
            ),
        ];
        if let Some((_, problem)) = refusals.into_iter().find(|refusal| refusal.0) {
            return Err(Error::Invalid(problem));
        }
        let search = Search { mask: mask.map(|mask| mask.as_standard_layout().into_owned()), ..search };
        let (tuning, backend) = ([plain, missing_data, fragments][method as usize], options.backend.clone());
        let (mut labels, mut graphs, mut acoustic_models) = (Vec::new(), Vec::new(), Vec::new());
        for (name, model) in names.iter().zip(&models) {
            let words = || model.vocabulary.words.iter();
            labels.push(
                words().map(|word| if two { format!("{name}:{}", word.name) } else { word.name.clone() }).collect(),
            );
            graphs.push(Graph::new(
                words().map(|word| (word.states, tuning.entry)).chain([(1, 0.0)]),
                model.stay.cells(),
            ));
            let engine = CellEngine::new(&backend, model.means.clone(), model.variances.clone())?;
            acoustic_models.push(AcousticModel { engine, log_weights: model.weights.mapv(f32::ln) });
        }
        Self::with_stages(Words { models, labels, graphs, acoustic_models, search, tuning, backend }, options)
    }
}

impl Words {
    /// The words that touch a piece's core, each with its source.
    fn decode(
        &self,
        segregated @ Segregated { piece, observations, mask, grouping }: &Segregated,
    ) -> Result<Inferred<Vec<(usize, Event)>>> {
        let (vocabulary, method, core) = (&self.models[0].vocabulary, self.search.method, &piece.core);
        let fragments = grouping.as_ref().map_or(&[][..], |grouping| &grouping.fragments);
        let evidence = Evidence {
            observations,
            vocabulary,
            bands: piece.bands,
            mask: (method != Method::Plain).then_some(mask),
            alpha: self.tuning.alpha,
            bounded: !self.search.full_marginalisation,
            fragments: grouping.as_ref().map(|all| (&all.labels, fragments.iter().map(|one| one.slot).collect())),
        };
        let beam = self.tuning.beam.max(if observations.snr_db > CLEAN_DB { CLEAN_BEAM } else { 0.0 });
        let usual = Pruning { beam, tokens: TOKENS[self.models.len() - 1] };
        let pruning = self.search.tokens.map_or(usual, |tokens| Pruning { tokens, ..Pruning::OFF });
        let (graphs, mut scorer): (Vec<_>, _) =
            (self.graphs.iter().collect(), Scorer::new(&evidence, &self.acoustic_models));
        let (mut path, totals) =
            (search(&graphs, fragments, mask.nrows(), &mut scorer, pruning)?, level::totals(&piece.power));

        path.words.retain(|found| found.word < self.labels[found.source].len());
        let near = |frames: &Range<usize>| frames.end > core.start && frames.start < core.end;
        let words = self.verify(segregated, &evidence, &path)?;
        let mut probabilities = mask.copy_rows(core.clone());
        let marks = Matrix::from_shape_fn(probabilities.dim(), |(row, band)| {
            let (chance, at) = (&mut probabilities[[row, band]], [core.start + row, band]);
            match grouping.as_ref().map(|grouping| grouping.labels[at]) {
                Some(Some(fragment)) => {
                    *chance *= f32::from(path.owners[fragment as usize].is_some());
                    Mark::new(fragment as usize, path.owners[fragment as usize])
                }
                None if *chance > 0.5 => Mark::new(0, Some(0)),
                _ => Mark::default(),
            }
        });
        let event = |Found { source, word, frames, confidence }: Found| {
            let [onset, offset] =
                [frames.start, frames.end].map(|frame| vocabulary.features.boundary(piece.first + frame));
            let level = totals[frames.clone()].iter().sum::<f32>() / frames.len() as f32;
            (
                source,
                Event::detected(
                    [onset, offset],
                    vocabulary.features.step(),
                    &self.labels[source][word],
                    confidence,
                    level.into(),
                ),
            )
        };
        let scores = words.into_iter().filter(|found| near(&found.frames)).map(event).collect();
        Ok(Inferred { scores, probabilities, marks: Some(marks) })
    }

    /// The words of a path that pass the test against garbage, with their confidences lowered by its doubt.
    fn verify(&self, segregated: &Segregated, evidence: &Evidence, path: &Path) -> Result<Vec<Found>> {
        let (Segregated { piece, mask, grouping, .. }, mut kept) = (segregated, Vec::new());
        for (source, (model, acoustic)) in self.models.iter().zip(&self.acoustic_models).enumerate() {
            let (Vocabulary { words, rejection: rule, cells, .. }, mut owned) = (&model.vocabulary, mask.clone());
            for (chance, label) in owned.iter_mut().zip(grouping.iter().flat_map(|grouping| &grouping.labels)) {
                if label.is_some_and(|fragment| path.owners[fragment as usize] != Some(source)) {
                    *chance *= cells.leak;
                }
            }
            let evidence = Evidence { mask: evidence.mask.and(Some(&owned)), fragments: None, ..*evidence };
            let fit = |Found { word, frames, .. }: &Found| {
                let first: usize = words[..*word].iter().map(|word| word.states).sum();
                let scores = evidence.score_all(acoustic, frames.clone())?;
                let [margin, dwell, length] =
                    rejection::compare(rule, &scores, first..first + words[*word].states, model.stay.cells());
                let part = s![frames.clone(), ..piece.bands];
                let power = |mask: &Matrix| (&mask.slice(part) * &piece.power.slice(part)).sum() + 1e-20;
                let (unmasked, owned) = (mask.slice(part).mean().unwrap_or(0.0), (power(&owned) / power(mask)).ln());
                Ok((frames.clone(), Fit { margin: margin / piece.bands as f32, dwell, length, unmasked, owned }))
            };
            let found = || path.words.iter().filter(|found| found.source == source);
            let fits = found().map(fit).collect::<Result<Vec<_>>>()?;
            let chances = rejection::chances(rule, &self.tuning.verification, &fits);
            let real = found().zip(chances).filter(|&(_, chance)| chance > 0.5);
            kept.extend(real.map(|(found, chance)| Found { confidence: found.confidence * chance, ..found.clone() }));
        }
        kept.sort_by_key(|found| found.frames.end);
        Ok(kept)
    }
}

impl Stages for Words {
    type Features = Segregated;
    type Decoder = Transcript;

    fn plan(&self) -> Plan {
        // A word that starts in a core must end within the margin, as must its level's window. A state lasts about three frames.
        let longest = self.models.iter().flat_map(|model| &model.vocabulary.words).map(|word| word.states).max();
        let Vocabulary { features, compression, .. } = self.models[0].vocabulary;
        let margin = (compression.window / 2).max(10 * longest.unwrap_or(0));
        Plan { features, core: CORE, margin, history: CORE, samples: true, batch_size: 1 }
    }

    fn legend(&self) -> Legend {
        Legend::new(Kind::Words, self.models[0].vocabulary.features, self.labels.concat())
    }

    fn features(&self, mut piece: Piece) -> Result<Segregated> {
        let (vocabulary, Tuning { slope, middle_db, .. }) = (&self.models[0].vocabulary, self.tuning);
        let observations = Observations::new(&piece.power, &vocabulary.reference, &vocabulary.compression, 1.0);
        let (frames, samples) = (piece.first..piece.first + piece.power.nrows(), std::mem::take(&mut piece.samples));
        let mut mask = match (&self.search.mask, self.search.method) {
            (Some(mask), _) if mask.nrows() < frames.end => {
                let sizes = format!("the mask has {} frames, and the recording at least {}", mask.nrows(), frames.end);
                return Err(Error::Invalid(sizes));
            }
            (Some(mask), _) => mask.copy_rows(frames),
            (None, Method::Plain) => Matrix::ones(piece.power.dim()),
            (None, _) => observations.prominence.mapv(|db| vocabulary.cells.surest * sigmoid(slope * (db - middle_db))),
        };
        if self.search.hard_mask {
            mask.mapv_inplace(f32::round);
        }
        let mut grouping = None;
        if self.search.method == Method::Fragments {
            let typical =
                self.models.iter().map(|model| model.vocabulary.periodicity).sum::<f32>() / self.models.len() as f32;
            let (cues, prior) =
                (periodicity(&vocabulary.features, &samples, mask.nrows())?, !self.search.uniform_prior);
            grouping = Some(group(&piece.power, &observations.prominence, &cues, prior.then_some(typical)));
        }
        Ok(Segregated { piece, observations, mask, grouping })
    }

    fn infer(&self, batch: &[&Segregated]) -> Result<Vec<Inferred<Vec<(usize, Event)>>>> {
        batch.par_iter().with_max_len(1).map(|piece| self.decode(piece)).collect()
    }

    fn decoder(&self) -> Transcript {
        Transcript::default()
    }

    fn fingerprint(&self) -> String {
        let models: Vec<u32> = self.models.iter().map(|model| crc32fast::hash(&model.to_bytes())).collect();
        let mask = self.search.mask.as_ref().map(|mask| crc32fast::hash(bytemuck::cast_slice(mask.cells())));
        format!("{models:?} {mask:?} {:?}", Search { mask: None, ..self.search })
    }

    fn backend(&self) -> (Backend, Option<&str>) {
        (self.backend.clone(), None)
    }
}

impl Decoder for Transcript {
    type Input = Vec<(usize, Event)>;

    fn push(&mut self, words: &Self::Input) {
        for (source, word) in words {
            if self.ends[*source].is_none_or(|end| end < (word.onset + word.offset) / 2.0) {
                self.ends[*source] = Some(word.offset);
                self.words.push(word.clone());
            }
        }
    }

    fn take_closed(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.words)
    }
}
