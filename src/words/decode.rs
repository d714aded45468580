//! Decoding one stretch of sound, and joining the stretches of a recording.

use std::ops::{ControlFlow, Range};

use super::doubt::drop_doubtful;
use super::evidence::{Evidence, Scorer, Voice};
use super::picture::Picture;
use super::{Method, Options};
use crate::audio::{self, Recording};
use crate::clock::Clock;
use crate::detect::detection::{self, Details};
use crate::detect::pipeline::{self, Analysis, Plan};
use crate::detect::{Detail, Detection, Recogniser};
use crate::engine::Backend;
use crate::engine::cells::CellEngine;
use crate::error::{Error, Result, within};
use crate::events::Event;
use crate::features::{CORE, Extractor, MARGIN, Piece, level};
use crate::fragments::{group, periodicity};
use crate::grid::Grid;
use crate::hmm::{Found, Graph, Pruning, search};
use crate::model::{WordModel, sigmoid};

/// The hypotheses that are kept in each frame, with one model and with two.
const TOKENS: [usize; 2] = [400, 2500];

/// Above this signal to noise ratio few cells are masked, so paths drift further apart and the beam is at least this.
const CLEAN_DB: f32 = 28.0;
const CLEAN_BEAM: f32 = 600.0;

/// However loud a cell is, it could be noise.
const SUREST: f32 = 0.95;

/// What was made of a stretch of sound.
#[derive(Clone, Debug)]
pub struct Decoding {
    /// The words, without the silences.
    pub words: Vec<Found>,
    /// The winning mask: each cell's chance of being a source's.
    pub mask: Grid,
    /// For each cell: 0 if it is masked or, for one that is not, 1 to 63 by its fragment, plus 64 if the first source
    /// has it and 128 if the second does.
    pub marks: Grid<u8>,
    power: Grid,
}

/// One word model, or two that sound at once, made ready on a backend.
pub struct Decoder {
    models: Vec<WordModel>,
    /// The label of each word of each model.
    labels: Vec<Vec<String>>,
    graphs: Vec<Graph>,
    voices: Vec<Voice>,
    extractor: Extractor,
    options: Options,
}

impl Decoder {
    /// Takes each model with a name. With two, a word's label is its model's name, a colon, and the word.
    pub fn new(named: Vec<(String, WordModel)>, options: &Options) -> Result<Self> {
        within("the number of models", named.len(), 1, 2)?;
        within("the least confidence", options.min_confidence, 0.0, 1.0)?;
        named.iter().try_for_each(|(_, model)| model.check())?;
        let (features, two) = (named[0].1.vocabulary.features, named.len() == 2);
        let refusals = [
            (two && options.method != Method::Fragments, "two models need the fragments method".into()),
            (two && named[0].0 == named[1].0, "the two models need different names".into()),
            (
                named.iter().any(|(_, model)| model.vocabulary.features != features),
                format!("the two models need the same features: train both with {features}"),
            ),
            (
                options.mask.is_some() && options.method != Method::MissingData,
                "a mask of your own needs the missing-data method".into(),
            ),
            (
                options.mask.as_ref().is_some_and(|mask| mask.width() != features.bands),
                format!("the mask must have {} bands", features.bands),
            ),
        ];
        if let Some((_, problem)) = refusals.into_iter().find(|refusal| refusal.0) {
            return Err(Error::Invalid(problem));
        }
        let penalty = options.method.tuning().entry;
        let graph = |model: &WordModel| {
            Graph::new(
                model.vocabulary.words.iter().map(|word| (word.states, penalty)).chain([(1, 0.0)]),
                model.stay.cells(),
            )
        };
        let voice = |model: &WordModel| {
            let engine = CellEngine::new(&options.backend, model.means.clone(), model.variances.clone())?;
            Ok(Voice { engine, log_weights: model.weights.map(f32::ln) })
        };
        let labels = |(name, model): &(String, WordModel)| {
            model
                .vocabulary
                .words
                .iter()
                .map(|word| if two { format!("{name}:{}", word.name) } else { word.name.clone() })
                .collect()
        };
        let (labels, models): (_, Vec<WordModel>) =
            (named.iter().map(labels).collect(), named.into_iter().map(|(_, model)| model).collect());
        let (graphs, voices) = (models.iter().map(graph).collect(), models.iter().map(voice).collect::<Result<_>>()?);
        Ok(Self { models, labels, graphs, voices, extractor: Extractor::new(features)?, options: options.clone() })
    }

    /// Every label that it can give.
    pub fn labels(&self) -> Vec<String> {
        self.labels.concat()
    }

    /// Decodes a stretch of mono samples, up to a minute or so, in one search.
    pub fn decode(&self, samples: &[f32], sample_rate: u32) -> Result<Decoding> {
        self.decode_from(samples, sample_rate, 0)
    }

    /// `first` is the frame of the recording at which the samples start.
    fn decode_from(&self, samples: &[f32], sample_rate: u32, first: usize) -> Result<Decoding> {
        let (features, options) = (self.extractor.features(), &self.options);
        let (samples, bands) =
            (audio::resample(samples, sample_rate, features.sample_rate)?, features.bands_within(sample_rate));
        let power = self.extractor.power(&samples, features.sample_rate)?;
        let (picture, frames) = (Picture::new(&power, 1.0), power.len());
        let tuning = options.method.tuning();
        let mut mask = match (&options.mask, options.method) {
            (Some(mask), _) if mask.len() < first + frames => {
                return Err(Error::Invalid(format!(
                    "the mask has {} frames, and the recording at least {}",
                    mask.len(),
                    first + frames
                )));
            }
            (Some(mask), _) => mask.slice(first..first + frames),
            (None, Method::Plain) => power.map(|_| 1.0),
            (None, _) => {
                picture.prominence.map(|decibels| SUREST * sigmoid(tuning.slope * (decibels - tuning.middle_db)))
            }
        };
        if options.hard_mask {
            mask = mask.map(f32::round);
        }
        let grouping = (options.method == Method::Fragments).then(|| {
            let typical =
                self.models.iter().map(|model| model.vocabulary.periodicity).sum::<f32>() / self.models.len() as f32;
            Ok::<_, Error>(group(
                &power,
                &picture.prominence,
                &periodicity(features, &samples, frames)?,
                (!options.uniform_prior).then_some(typical),
            ))
        });
        let grouping = grouping.transpose()?;
        let evidence = Evidence {
            picture: &picture,
            bands,
            mask: (options.method != Method::Plain).then_some(&mask),
            alpha: tuning.alpha,
            bounded: !options.full_marginalisation,
            fragments: grouping
                .as_ref()
                .map(|grouping| (&grouping.labels, grouping.fragments.iter().map(|fragment| fragment.slot).collect())),
        };
        let fragments = grouping.as_ref().map_or(&[][..], |grouping| &grouping.fragments);
        let beam = if picture.snr_db > CLEAN_DB { tuning.beam.max(CLEAN_BEAM) } else { tuning.beam };
        let pruning = options.pruning.unwrap_or(Pruning { beam, tokens: TOKENS[self.models.len() - 1] });
        let mut path = search(
            &self.graphs.iter().collect::<Vec<_>>(),
            fragments,
            frames,
            &mut Scorer::new(&evidence, &self.voices),
            pruning,
        )?;

        path.words.retain(|found| found.word < self.labels[found.source].len());
        let states = |found: &Found| self.models[found.source].vocabulary.words[found.word].states;
        // Only this method can leave a loud sound out of every word, which is what the doubt rests on.
        if options.method == Method::Fragments {
            drop_doubtful(&mut path.words, &level::totals(&power), states);
        }
        let fragment = |frame: usize, band: usize| grouping.as_ref().and_then(|grouping| grouping.labels[frame][band]);
        let marks = Grid::from_fn(frames, features.bands, |frame, band| match fragment(frame, band) {
            Some(number) => 1 + (number % 63) as u8 + path.owners[number as usize].map_or(0, |source| 64 << source),
            None => 65 * u8::from(grouping.is_none() && mask[frame][band] > 0.5),
        });
        mask.cells_mut()
            .iter_mut()
            .zip(marks.cells())
            .filter(|(_, mark)| (1..64).contains(*mark))
            .for_each(|(chance, _)| *chance = 0.0);
        Ok(Decoding { words: path.words, mask, marks, power })
    }
}

/// The words of one piece, and its rows of detail.
pub(crate) struct Stretch {
    /// Each with its source.
    words: Vec<(usize, Event)>,
    mask: Grid,
    picture: Option<Grid<u8>>,
}

impl Analysis for Decoder {
    type Heard = Stretch;
    type Judged = ();
    type Keeper<'a> = (Vec<(usize, Event)>, Details);

    fn plan(&self) -> Plan {
        // A word that starts in a core must end within the margin. A state lasts about three frames.
        let longest =
            self.models.iter().flat_map(|model| &model.vocabulary.words).map(|word| word.states).max().unwrap_or(0);
        let (features, channel) = (*self.extractor.features(), self.options.channel);
        Plan {
            features,
            core: CORE,
            margin: MARGIN.max(10 * longest),
            channel,
            streams: 4 * rayon::current_num_threads(),
        }
    }

    fn hear(&self, piece: Piece, sample_rate: u32) -> Result<(usize, Stretch)> {
        let Decoding { words, mask, marks, power } = self.decode_from(&piece.samples, sample_rate, piece.first)?;
        let (features, totals) = (self.extractor.features(), level::totals(&power));
        let core = piece.core.start.min(power.len())..piece.core.end.min(power.len());
        // Two pieces can place a word a little differently, so both keep those near their cut.
        let near = |frames: &Range<usize>| frames.end > core.start && frames.start < core.end;
        let event = |Found { source, word, frames, confidence }: Found| {
            let [onset, offset] = [frames.start, frames.end].map(|frame| features.boundary(piece.first + frame));
            let level = totals[frames.clone()].iter().sum::<f32>() / frames.len() as f32;
            (source, Event::detected(onset, offset, &self.labels[source][word], confidence, level.into()))
        };
        let pictured = matches!(self.options.detail, Detail::Spectrogram { .. });
        let (mask, picture) =
            (mask.slice(core.clone()), pictured.then(|| detection::levels(&power).beside(&marks).slice(core.clone())));
        Ok((
            core.len(),
            Stretch {
                words: words.into_iter().filter(|found| near(&found.frames)).map(event).collect(),
                mask,
                picture,
            },
        ))
    }

    fn judge(&self, heard: &[&Stretch]) -> Result<Vec<()>> {
        Ok(vec![(); heard.len()])
    }

    fn keeper(&self) -> Self::Keeper<'_> {
        (Vec::new(), Details::new(self.options.detail))
    }

    fn keep(&self, (words, details): &mut Self::Keeper<'_>, stretch: &Stretch, (): ()) {
        details.push_piece(&stretch.mask, stretch.picture.as_ref());
        for (source, word) in &stretch.words {
            let before = words.iter().rev().take(64).find(|(other, _)| other == source);
            if before.is_none_or(|(_, before)| before.offset < (word.onset + word.offset) / 2.0) {
                words.push((*source, word.clone()));
            }
        }
    }

    fn finish(&self, (words, details): Self::Keeper<'_>, duration: f64, start_time: Option<Clock>) -> Detection {
        let events = words.into_iter().map(|(_, word)| word).collect();
        details.into_detection(events, duration, start_time, self.options.channel, self.options.min_confidence)
    }
}

impl Recogniser for Decoder {
    fn detect_files(
        &self,
        recordings: &[Recording],
        progress: impl FnMut(f64),
        done: impl FnMut(&Recording, Result<Detection>) -> ControlFlow<()>,
    ) -> Result<()> {
        pipeline::run(self, recordings, progress, done)
    }

    fn fingerprint(&self) -> String {
        let Options {
            method,
            hard_mask,
            full_marginalisation,
            uniform_prior,
            pruning,
            channel,
            min_confidence,
            ref mask,
            ..
        } = self.options;
        let models: Vec<u32> = self.models.iter().map(|model| crc32fast::hash(&model.to_bytes())).collect();
        let mask = mask.as_ref().map(|mask| crc32fast::hash(bytemuck::cast_slice(mask.cells())));
        format!(
            "{:?}",
            (models, method, hard_mask, full_marginalisation, uniform_prior, pruning, channel, min_confidence, mask)
        )
    }

    fn backend(&self) -> Backend {
        self.voices[0].engine.backend().clone()
    }
}
