//! Finding a call from a few examples.
//!
//! The examples are matched against every frame at several pitches and tempos. A ranker, learned from a sample of the
//! searched audio, then scores the places where they fit.
//!
//! ```
//! use overhear::find::{Examples, Finder};
//! use overhear::{Event, synth};
//!
//! let (samples, truth) = synth::figure_3(0);
//! let mut examples = Examples::default();
//! examples.add_recording(samples.clone(), synth::SAMPLE_RATE, &truth[..1])?;
//! let finder = Finder::for_samples(&examples, &samples, synth::SAMPLE_RATE, &Default::default())?;
//! let candidates: Vec<Event> = finder.detect(&samples, synth::SAMPLE_RATE)?.events;
//! assert!(candidates.iter().any(|found| (found.onset - truth[0].onset).abs() < 0.5));
//! # Ok::<(), overhear::Error>(())
//! ```

mod decode;
mod descriptor;
mod embeddings;
mod examples;
mod layout;
mod learn;
mod matcher;
mod ranker;
mod sample;
mod spectrogram;

use std::sync::Arc;

use decode::{Candidate, Joiner};
use embeddings::Embeddings;
pub use examples::Examples;
use learn::{Class, Learned};
use matcher::Peak;
use rayon::prelude::*;
use spectrogram::{Spectrogram, View};

use crate::audio::{Input, Recording};
use crate::engine::Backend;
use crate::error::Result;
use crate::events::Event;
use crate::features::Extractor;
use crate::matrix::{Matrix, from_cells};
use crate::pipeline::{Inferred, Kind, Legend, Options, Piece, Plan, Recogniser, Stages};

/// Below this, a candidate is little better than an ordinary place.
const LEAST_CONFIDENCE: f32 = 0.05;

/// A search made ready on a backend.
pub type Finder = Recogniser<Calls>;

impl Finder {
    /// Learns from the examples, and from a bounded sample of the recordings that are to be searched.
    pub fn new(examples: &Examples, searched: &[Recording], options: &Options) -> Result<Self> {
        let inputs: Vec<Input> = searched.iter().map(|one| Input::file(&one.path, options.time_expansion)).collect();
        Self::for_inputs(examples, &inputs, options)
    }

    /// The same, for a search of mono samples.
    pub fn for_samples(examples: &Examples, samples: &[f32], sample_rate: u32, options: &Options) -> Result<Self> {
        Self::for_inputs(examples, &[Input::Samples(samples.into(), sample_rate)], options)
    }

    /// The same, for files and samples alike.
    pub fn for_inputs(examples: &Examples, searched: &[Input], options: &Options) -> Result<Self> {
        Self::with_stages(Calls::new(examples, searched, options)?, options)
    }
}

/// The stages of a [`Finder`].
pub struct Calls {
    learned: Learned,
    backend: Backend,
}

impl Calls {
    fn new(examples: &Examples, searched: &[Input], options: &Options) -> Result<Self> {
        Ok(Self { learned: learn::learn(examples, searched, options)?, backend: options.backend.clone() })
    }

    fn events(&self, piece: &Piece) -> Result<Vec<Event>> {
        let Learned { layout, extractors, encoder, classes, .. } = &self.learned;
        let (features, start) = (layout.plan.features, piece.first as f64 * layout.plan.features.step());
        let [from, to] = [piece.core.start, piece.core.end].map(|frame| features.boundary(piece.first + frame));
        let embeddings =
            Arc::new(Embeddings::new(encoder.as_deref(), (&piece.samples, features.sample_rate), start, [from, to])?);
        let picture = |(view, extractor): (&View, &Extractor)| {
            let power =
                if view.features == features { piece.power.clone() } else { extractor.transform(&piece.samples) };
            let bands = (piece.bands * view.features.bands / features.bands).min(view.features.bands);
            Spectrogram { embeddings: embeddings.clone(), ..Spectrogram::new(view, power, (start, bands), false) }
        };
        let pictures: Vec<Spectrogram> = layout.views.iter().zip(extractors).map(picture).collect();
        let found = classes.par_iter().map(|class| candidates(class, &pictures[class.matcher.scale.view]));
        let (peaks, candidates): (Vec<_>, Vec<_>) = found.collect::<Result<Vec<_>>>()?.into_iter().unzip();

        let mut events = Vec::new();
        for ((Class { name, matcher, .. }, peaks), own) in classes.iter().zip(&peaks).zip(&candidates) {
            let picture = &pictures[matcher.scale.view];
            for (peak, candidate) in peaks.iter().zip(own) {
                let (confidence, reach) = (decode::confidence(candidate, &candidates), candidate.seconds / 2.0);
                if confidence >= LEAST_CONFIDENCE && (from - reach..to + reach).contains(&candidate.time) {
                    let [start, end] = matcher.edges(picture, peak);
                    let totals = &picture.totals[picture.around(start.midpoint(end), ((end - start) / 2.0).max(0.5))];
                    let power = f64::from(totals.iter().sum::<f32>()) / totals.len().max(1) as f64;
                    let times = [start, end].map(|position| picture.time(position).max(0.0));
                    events.push(Event::detected(times, picture.step, name, confidence, power));
                }
            }
        }
        Ok(events)
    }
}

/// The places in a spectrogram where a class's examples fit, and their scores.
fn candidates(
    Class { matcher, ranker, least_correlation, .. }: &Class,
    picture: &Spectrogram,
) -> Result<(Vec<Peak>, Vec<Candidate>)> {
    let mut peaks = matcher.peaks(picture, &matcher.score(picture)?);
    peaks.retain(|peak| peak.correlation >= *least_correlation);
    if peaks.is_empty() {
        return Ok((peaks, Vec::new()));
    }
    let descriptors: Vec<f32> = peaks.iter().flat_map(|peak| matcher.describe(picture, peak).0).collect();
    let correlations: Vec<f32> = peaks.iter().map(|peak| peak.correlation).collect();
    let scores = ranker.score(&correlations, from_cells(descriptors.len() / peaks.len(), descriptors));
    let [seconds, bout] = [matcher.scale.length, matcher.scale.bout].map(|frames| f64::from(frames) * picture.step);
    let candidate = |(peak, score): (&Peak, f32)| Candidate { time: picture.time(peak.middle), seconds, score };
    let all = decode::with_bouts(&Vec::from_iter(peaks.iter().zip(scores).map(candidate)), bout);
    Ok((peaks, all))
}

impl Stages for Calls {
    /// A piece's first frame and frames, and its events. A piece fills the engine alone, so none waits for a batch.
    type Features = (std::ops::Range<usize>, Vec<Event>);
    type Decoder = Joiner;

    fn plan(&self) -> Plan {
        self.learned.layout.plan
    }

    fn legend(&self) -> Legend {
        let Learned { layout, classes, .. } = &self.learned;
        let class = |Class { name, matcher, .. }: &Class| {
            let features = layout.views[matcher.scale.view].features;
            (name.clone(), [matcher.bands.start + 1, matcher.bands.end].map(|band| features.frequency(band as f32)))
        };
        Legend {
            features: layout.plan.features,
            classes: classes.iter().map(class).collect(),
            kind: Kind::Calls,
            levels: false,
        }
    }

    fn features(&self, piece: Piece) -> Result<Self::Features> {
        Ok((piece.first + piece.core.start..piece.first + piece.core.end, self.events(&piece)?))
    }

    fn infer(&self, batch: &[&Self::Features]) -> Result<Vec<Inferred<Vec<Event>>>> {
        let (classes, features) = (&self.learned.classes, self.plan().features);
        let inferred = |(core, events): &&Self::Features| {
            let mut probabilities = Matrix::zeros((core.len(), classes.len()));
            for event in events {
                let class = classes.partition_point(|class| class.name < event.label);
                for frame in
                    features.frame_at(event.onset).max(core.start)..features.frame_at(event.offset).min(core.end)
                {
                    let chance = &mut probabilities[[frame - core.start, class]];
                    *chance = event.confidence.unwrap_or(0.0).max(*chance);
                }
            }
            Inferred { scores: events.clone(), probabilities, marks: None }
        };
        Ok(batch.iter().map(inferred).collect())
    }

    fn decoder(&self) -> Joiner {
        Joiner::default()
    }

    fn fingerprint(&self) -> String {
        format!("{:08x}", self.learned.checksum)
    }

    fn backend(&self) -> (Backend, Option<&str>) {
        (self.backend.clone(), None)
    }
}
