//! From examples and a sample of the searched audio to each class's two passes.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::embeddings::Embeddings;
use super::examples::{Example, Examples};
use super::layout::{Layout, Scale};
use super::matcher::{Matcher, Peak};
use super::ranker::{Case, Ranker};
use super::sample::{self, Pass, Stretch};
use super::spectrogram::Spectrogram;
use crate::audio::{self, Input};
use crate::encoder::Encoder;
use crate::error::{Result, within};
use crate::events::Event;
use crate::features::{Extractor, level};
use crate::model::EncoderSettings;
use crate::pipeline::Options;

const MAX_CLASSES: usize = 100;

/// Of each class's examples, at most this many become templates. This many, and as many counter-examples, are learned from.
const MAX_TEMPLATES: usize = 12;
const MAX_KNOWN: usize = 150;

/// A ranker learns from so many of the candidates that fit best, and so many drawn at random.
const BEST: usize = 450;
const ORDINARY: usize = 60;

/// So many passes are read at once.
const PASSES: usize = 8;

/// The search for one class.
#[derive(Debug)]
pub struct Class {
    pub name: String,
    pub matcher: Matcher,
    pub ranker: Ranker,
    /// Candidates that fit less well are not looked at again.
    pub least_correlation: f32,
}

pub struct Learned {
    pub layout: Layout,
    /// One for each view.
    pub extractors: Vec<Extractor>,
    pub encoder: Option<Arc<Encoder>>,
    pub classes: Vec<Class>,
    /// Changes with the examples, and with the sample.
    pub checksum: u32,
}

/// What one class learns from.
#[derive(Clone, Default)]
struct Pool {
    known: Vec<Case>,
    /// The candidates that fit best, and some at random, each with its place in the draw.
    best: Vec<(u32, Case)>,
    ordinary: Vec<(u32, Case)>,
}

impl Pool {
    fn extend(&mut self, other: Self) {
        self.known.extend(other.known);
        self.best.extend(other.best);
        self.ordinary.extend(other.ordinary);
        self.best.sort_by(|a, b| b.1.correlation.total_cmp(&a.1.correlation));
        self.best.truncate(BEST);
        self.ordinary.sort_by_key(|(draw, _)| *draw);
        self.ordinary.truncate(ORDINARY);
    }

    fn learn(self, is_encoded: bool) -> (Ranker, f32) {
        let Self { known, mut best, ordinary } = self;
        let correlations = ordinary.iter().map(|(_, case)| case.correlation);
        let least = level::quantile(correlations, 0.6).min(best.last().map_or(0.0, |(_, case)| case.correlation));
        best.retain(|(draw, _)| ordinary.iter().all(|(other, _)| other != draw));
        let (first, unknown) = (known.len() + best.len(), best.into_iter().chain(ordinary).map(|(_, case)| case));
        (Ranker::learn(&Vec::from_iter(known.into_iter().chain(unknown)), first, is_encoded), least)
    }
}

/// At most so many, from all along.
fn spaced<'a>(all: impl Iterator<Item = &'a Example>, most: usize) -> Vec<&'a Example> {
    let all: Vec<_> = all.collect();
    (0..most.min(all.len())).map(|at| all[at * all.len() / most.min(all.len())]).collect()
}

struct Learner<'a> {
    layout: &'a Layout,
    extractors: &'a [Extractor],
    matchers: &'a [Matcher],
    /// For each class: its name, and the examples that are its templates.
    templates: &'a [(&'a String, Vec<&'a Example>)],
    known: Vec<&'a Example>,
    encoder: Option<&'a Encoder>,
    channel: Option<usize>,
}

pub fn learn(examples: &Examples, searched: &[Input], options: &Options) -> Result<Learned> {
    let (names, channel) = (examples.classes()?, options.channel);
    within("the number of classes", names.len(), 1, MAX_CLASSES)?;
    let sources: Vec<Input> = examples.sources.iter().map(|source| source.expanded(options.time_expansion)).collect();
    let measured = |example: &Example| {
        let mut example = example.clone();
        if example.isolated {
            [example.event.onset, example.event.offset] = sample::call_in(&sources[example.source], channel)?;
        }
        Ok(example)
    };
    let all: Vec<Example> = examples.all.par_iter().map(measured).collect::<Result<_>>()?;
    let those = |name: &str, wanted: bool| {
        let is_named = |label: &str| label == name || (name.is_empty() && audio::is_background(label));
        spaced(all.iter().filter(|example| example.wanted == wanted && is_named(&example.event.label)), MAX_KNOWN)
    };
    let templates: Vec<_> =
        names.iter().map(|name| (name, spaced(those(name, true).into_iter(), MAX_TEMPLATES))).collect();
    let chosen = || templates.iter().flat_map(|(_, examples)| examples);
    let rates = chosen().map(|example| Ok(sources[example.source].open(channel)?.sample_rate as f32));
    let sample_rate = level::quantile(rates.collect::<Result<Vec<_>>>()?, 0.5) as u32;
    let events: Vec<Vec<&Event>> =
        templates.iter().map(|(_, examples)| examples.iter().map(|example| &example.event).collect()).collect();
    let layout = Layout::new(&events, sample_rate, examples.encoder.as_deref())?;
    let extractors: Vec<Extractor> =
        layout.views.iter().map(|view| Extractor::new(view.features)).collect::<Result<_>>()?;

    let matcher = |((_, examples), &scale): (&(_, Vec<&Example>), &Scale)| {
        let view = &layout.views[scale.view];
        let picture = |example: &&Example| {
            let stretch = sample::surroundings(&sources[example.source], channel, example, &layout.plan)?;
            stretch.spectrogram(view, &extractors[scale.view])
        };
        let pictures: Vec<_> = examples.par_iter().map(picture).collect::<Result<_>>()?;
        Matcher::new(
            &options.backend,
            &view.features,
            scale,
            &Vec::from_iter(examples.iter().map(|example| &example.event).zip(pictures)),
        )
    };
    let matchers: Vec<Matcher> = templates.par_iter().zip(&layout.scales).map(matcher).collect::<Result<_>>()?;
    let known = names
        .iter()
        .flat_map(|name| [those(name, true), those(name, false)])
        .chain([those("", false)])
        .flatten()
        .collect();
    let learner = Learner {
        layout: &layout,
        extractors: &extractors,
        matchers: &matchers,
        templates: &templates,
        known,
        encoder: examples.encoder.as_deref(),
        channel,
    };
    let passes = sample::passes(&sources, &learner.known, searched, &layout.plan);
    let pools = learner.pools(&sources, &passes)?;

    // Processors differ in the last digits of what is learned, and shards on any of them must agree on this.
    let size = |input: &Input| input.path().and_then(|path| path.metadata().ok()).map(|metadata| metadata.len());
    let told = all.iter().map(|Example { source, event, wanted, .. }| {
        format!("{:?}{:?}{:?}{wanted}", size(&sources[*source]), event.key(), event.band_hz)
    });
    let sampled = passes.iter().map(|pass| format!("{:?}{:?}", size(pass.input), pass.cores));
    let encoder = examples
        .encoder
        .iter()
        .map(|encoder| format!("{:?}", EncoderSettings { path: Default::default(), ..encoder.settings.clone() }));
    let checksum = crc32fast::hash(told.chain(sampled).chain(encoder).collect::<String>().as_bytes());
    let class = |((pool, matcher), name): ((Pool, Matcher), String)| {
        let (ranker, least_correlation) = pool.learn(examples.encoder.is_some());
        Class { name, matcher, ranker, least_correlation }
    };
    let classes = pools.into_par_iter().zip(matchers).zip(names.clone()).map(class).collect();
    Ok(Learned { layout, extractors, encoder: examples.encoder.clone(), classes, checksum })
}

impl Learner<'_> {
    fn pools(&self, sources: &[Input], passes: &[Pass]) -> Result<Vec<Pool>> {
        let mut pools = vec![Pool::default(); self.matchers.len()];
        let mut add = |found: Vec<Vec<Pool>>| {
            found.into_iter().for_each(|own| pools.iter_mut().zip(own).for_each(|(pool, own)| pool.extend(own)))
        };
        let clip = |&example: &&Example| {
            let stretch = sample::surroundings(&sources[example.source], self.channel, example, &self.layout.plan)?;
            self.cases(&stretch, &[example], None)
        };
        add(self.known.par_iter().filter(|example| example.isolated).map(clip).collect::<Result<_>>()?);
        for passes in Vec::from_iter(passes.iter().enumerate()).chunks(PASSES) {
            let found = passes
                .par_iter()
                .with_max_len(1)
                .map(|(number, pass)| self.read(*number, pass))
                .collect::<Result<Vec<_>>>()?;
            found.into_iter().for_each(&mut add);
        }
        Ok(pools)
    }

    fn read(&self, number: usize, Pass { input, source, cores }: &Pass) -> Result<Vec<Vec<Pool>>> {
        let (margin, mut found) = (self.layout.plan.margin as f64 * self.layout.plan.features.step(), Vec::new());
        let spans: Vec<_> = cores.iter().map(|core| (core.start - margin).max(0.0)..core.end + margin).collect();
        let known: Vec<&Example> =
            self.known.iter().copied().filter(|example| Some(example.source) == *source && !example.isolated).collect();
        let outcome = sample::read(input, self.channel, &spans, |at, stretch| {
            found.push(self.cases(&stretch, &known, Some((number, &cores[at]))));
            Ok(())
        });
        // What is wrong with a searched recording is told when its turn comes.
        outcome.or_else(|cause| if known.is_empty() { Ok(()) } else { Err(cause) })?;
        found.into_iter().collect()
    }

    /// Each class's cases in the core of a piece of some pass, or else in a clip.
    fn cases(&self, stretch: &Stretch, known: &[&Example], piece: Option<(usize, &Range<f64>)>) -> Result<Vec<Pool>> {
        let views = self.layout.views.iter().zip(self.extractors);
        let wanted = piece.map_or([0.0, f64::MAX], |(_, core)| [core.start, core.end]);
        let embeddings =
            Arc::new(Embeddings::new(self.encoder, (&stretch.samples, stretch.sample_rate), stretch.start, wanted)?);
        let picture = |(view, extractor)| {
            Ok(Spectrogram { embeddings: embeddings.clone(), ..stretch.spectrogram(view, extractor)? })
        };
        let pictures: Vec<_> = views.map(picture).collect::<Result<_>>()?;
        let pool = |(matcher, (name, templates)): (&Matcher, &(&String, Vec<&Example>))| {
            let picture = &pictures[matcher.scale.view];
            let (scores, mut pool) = (matcher.score(picture)?, Pool::default());
            let tells =
                |example: &&Example| example.event.label == **name || audio::is_background(&example.event.label);
            let told: Vec<&Example> = known.iter().copied().filter(tells).collect();
            for &example in &told {
                if piece.is_none_or(|(_, core)| core.contains(&example.event.onset.midpoint(example.event.offset))) {
                    let peak = matcher.at(
                        picture,
                        &scores,
                        &example.event,
                        templates.iter().position(|own| std::ptr::eq(*own, example)),
                    );
                    let (mut descriptor, own) = matcher.describe(picture, &peak);
                    descriptor.truncate(if example.isolated { own } else { usize::MAX });
                    pool.known.push(Case { correlation: peak.correlation, descriptor, wanted: Some(example.wanted) });
                }
            }
            let Some((number, core)) = piece else { return Ok(pool) };
            let is_unknown = |time: f64| {
                core.contains(&time)
                    && !told.iter().any(|example| (example.event.onset..example.event.offset).contains(&time))
            };
            let draw =
                |time: f64| crc32fast::hash(bytemuck::cast_slice(&[time, number as f64])).wrapping_mul(0x9e37_79b1);
            let peaks =
                matcher.peaks(picture, &scores).into_iter().filter(|peak| is_unknown(picture.time(peak.middle)));
            let mut peaks: Vec<_> = peaks.map(|peak| (draw(picture.time(peak.middle)), peak)).collect();
            let case = |(draw, peak): &(u32, Peak)| {
                (
                    *draw,
                    Case { correlation: peak.correlation, descriptor: matcher.describe(picture, peak).0, wanted: None },
                )
            };
            peaks.sort_by(|a, b| b.1.correlation.total_cmp(&a.1.correlation));
            pool.best = peaks.iter().take(BEST).map(case).collect();
            peaks.sort_by_key(|(draw, _)| *draw);
            pool.ordinary = peaks.iter().take(ORDINARY).map(case).collect();
            Ok(pool)
        };
        self.matchers.par_iter().zip(self.templates).map(pool).collect()
    }
}
