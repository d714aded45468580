//! Choosing a model's weights, rates and thresholds on material that it has not learned from.

use rayon::prelude::*;

use super::confidence;
use super::durations::{Durations, Scale};
use super::report::HeldOut;
use super::validation::ValidationScene;
use crate::engine::Backend;
use crate::error::Result;
use crate::eval::{Scores, Tally};
use crate::events::Event;
use crate::filter::{Filter, FilterSpec, Posterior};
use crate::guide::{Guidance, Guide};
use crate::model::{Class, Confidence, Model, Readout, Settings, Smoothing};
use crate::pipeline::{FrameScores, Piece, ThresholdDecoder};
use crate::sounds::fusion::{filter_spec, fuse, stream};
use crate::sounds::normalise::{Normalised, normalise};

/// A change must gain this much merit, and about as much as this many more right segments would. Less could be the luck
/// of a few recordings.
const MARGIN: f64 = 0.012;
const MARGIN_SEGMENTS: f64 = 4.0;

/// A class's own threshold must gain this much of its F1, and this many segments' share of it. It then moves half-way.
const CLASS_MARGIN: f64 = 0.03;
const CLASS_MARGIN_SEGMENTS: f64 = 2.0;

/// Fewer particles than detection uses rank the candidates as well, in a quarter of the time.
const PARTICLES: usize = 256;

/// One thing to choose: its candidate values, and how to set it.
type Choice = (&'static [f32], fn(&mut Candidate, f32));

/// Each of these needs the filter to run again. They scale or shift the present value, and are tried twice over.
const FILTER_CHOICES: [Choice; 5] = [
    (&[0.6, 1.6], |candidate, factor| candidate.settings.moves.temper *= factor),
    (&[0.6, 1.6], |candidate, factor| match &mut candidate.settings.guide {
        Some(guide) => guide.weight *= factor,
        None => candidate.settings.unknown_bias += factor.ln(),
    }),
    (&[-0.07, 0.07], |candidate, shift| candidate.settings.source_bias += shift),
    (&[0.45, 2.2], |candidate, factor| {
        let moves = &mut candidate.settings.moves;
        (moves.birth, moves.death) = (moves.birth * factor, moves.death * factor);
    }),
    (&[0.25, 4.0], |candidate, factor| {
        candidate.read(|reading| (reading.birth, reading.death) = (reading.birth * factor, reading.death * factor))
    }),
];

const THRESHOLD: Choice = (&[0.13, 0.22, 0.32, 0.41, 0.5, 0.59, 0.68, 0.77, 0.86, 0.95], |candidate, threshold| {
    candidate.settings.classes.iter_mut().for_each(|class| class.rule.threshold = threshold);
});

/// These only read the filter's output differently.
const READING_CHOICES: [Choice; 5] = [
    (&[0.0, 0.35, 0.7], |candidate, weight| candidate.read(|reading| reading.counting = weight)),
    (&[0.2, 0.4, 0.6, 0.8], |candidate, share| candidate.read(|reading| reading.guide_share = share)),
    (&[0.0, 0.025, 0.08, 0.2], |candidate, share| candidate.scale.blur = share),
    (&[0.0, 0.3, 0.6, 1.0], |candidate, share| candidate.scale.gap = share),
    (&[0.0, 0.15, 0.3, 0.6], |candidate, share| candidate.scale.shortest = share),
];

#[derive(Clone)]
struct Candidate {
    settings: Settings,
    scale: Scale,
}

impl Candidate {
    fn read(&mut self, change: impl Fn(&mut Smoothing)) {
        if let Readout::Smoothed(reading) = &mut self.settings.readout {
            change(reading);
        }
    }

    fn with(&self, (_, set): Choice, value: f32, durations: &[Durations]) -> Self {
        let mut changed = self.clone();
        set(&mut changed, value);
        changed.scale.apply(durations, &mut changed.settings);
        changed
    }
}

/// Validation scenes, and their first two stages under a model that has not learned from them.
pub struct Calibration<'a> {
    model: &'a Model,
    scenes: &'a [ValidationScene],
    pieces: Vec<Normalised>,
    pub guidance: Vec<Guidance>,
    durations: &'a [Durations],
}

impl<'a> Calibration<'a> {
    /// How often [`choose`](Self::choose) calls its `tick`.
    pub const TICKS: usize = 2 * FILTER_CHOICES.len();

    pub fn new(model: &'a Model, scenes: &'a [ValidationScene], durations: &'a [Durations]) -> Result<Self> {
        let piece = |(number, ValidationScene { power, .. }): (usize, &ValidationScene)| {
            let (core, bands) = (0..power.nrows(), power.ncols());
            normalise(
                &model.settings,
                Piece { number, first: 0, samples: Vec::new(), power: power.clone(), bands, core },
            )
        };
        let pieces: Vec<Normalised> = scenes.par_iter().enumerate().map(piece).collect();
        let powers: Vec<_> = pieces.iter().map(|piece| (&piece.power, &piece.guide_levels[..])).collect();
        let guidance = Guide::of(model)?.map_or_else(Vec::new, |guide| guide.run_at(&powers));
        Ok(Self { model, scenes, pieces, guidance, durations })
    }

    /// The best settings that a coordinate search finds from `start`, and their scores on the scenes.
    pub fn choose(&self, start: &Settings, mut tick: impl FnMut() -> Result<()>) -> Result<(Settings, HeldOut)> {
        let usual = start.classes[0].rule.threshold;
        let mut start = Candidate { settings: start.clone(), scale: Scale::USUAL };
        // The scenes lack the false events that the peaks are for, so a search would only work against them.
        let peaks = Vec::from_iter(start.settings.classes.iter_mut().map(|class| std::mem::take(&mut class.rule.peak)));
        let segments = self.score(std::iter::repeat(&[][..])).segments.overall.truth;
        let margin = MARGIN.max(MARGIN_SEGMENTS / segments.max(1) as f64);
        let mut posteriors = self.filter(&start.settings)?;
        let (mut best, mut merit) = self.with_threshold(start, &posteriors);
        for _ in 0..2 {
            for choice in FILTER_CHOICES {
                for candidate in
                    choice.0.iter().map(|&value| best.with(choice, value, self.durations)).collect::<Vec<_>>()
                {
                    // Without a guide, a search of these on a few clips ends worse than it began.
                    if best.settings.guide.is_some() && candidate.settings != best.settings {
                        let filtered = self.filter(&candidate.settings)?;
                        let (candidate, gained) = self.with_threshold(candidate, &filtered);
                        if gained > merit + margin {
                            (best, merit, posteriors) = (candidate, gained, filtered);
                        }
                    }
                }
                tick()?;
            }
            for choice in READING_CHOICES {
                let tried = choice
                    .0
                    .iter()
                    .map(|&value| self.with_threshold(best.with(choice, value, self.durations), &posteriors));
                if let Some(better) = tried.filter(|tried| tried.1 > merit + margin).max_by(|a, b| a.1.total_cmp(&b.1))
                {
                    (best, merit) = better;
                }
            }
        }
        let mut settings = self.with_class_thresholds(&best, &posteriors);
        // The best threshold on a few recordings is partly luck, and the finished model will need a milder one.
        for (Class { rule, .. }, peak) in settings.classes.iter_mut().zip(peaks) {
            (rule.threshold, rule.peak) = (rule.threshold.midpoint(usual), peak);
        }
        settings.confidence = Confidence::PLAIN;
        let found: Vec<_> =
            self.fused(&settings, &posteriors).map(|scores| ThresholdDecoder::events(&settings, &scores)).collect();
        settings.confidence = confidence::fit(
            self.scenes.iter().zip(&found).map(|(scene, found)| (&scene.truth[..], &found[..], scene.false_weight)),
        );
        let held_out = HeldOut::new(self.scenes, &found, &settings);
        Ok((settings, held_out))
    }

    fn filter(&self, settings: &Settings) -> Result<Vec<Posterior>> {
        let filter = Filter::new(
            &Backend::cpu(),
            &FilterSpec { particles: PARTICLES, ..filter_spec(settings, &self.model.mixtures) },
        )?;
        let stream = |piece: &Normalised| stream(settings, piece, self.guidance.get(piece.number), 0);
        filter.run(&self.pieces.iter().map(stream).collect::<Vec<_>>())
    }

    fn fused(&self, settings: &Settings, posteriors: &[Posterior]) -> impl ParallelIterator<Item = FrameScores> {
        let pairs = self.pieces.par_iter().zip(posteriors);
        pairs.map(|(piece, posterior)| fuse(settings, piece, self.guidance.get(piece.number), posterior))
    }

    fn score<'b>(&self, found: impl Iterator<Item = &'b [Event]>) -> Scores {
        let mut scores = Scores::default();
        self.scenes
            .iter()
            .zip(found)
            .for_each(|(scene, found)| (0..scene.weight).for_each(|_| scores.add(&scene.truth, found)));
        scores
    }

    /// The scores at each of the thresholds that all classes could share.
    fn by_threshold(&self, candidate: &Candidate, posteriors: &[Posterior]) -> Vec<(Candidate, Scores)> {
        let candidates: Vec<Candidate> =
            THRESHOLD.0.iter().map(|&threshold| candidate.with(THRESHOLD, threshold, self.durations)).collect();
        let events = |scores: FrameScores| {
            candidates.iter().map(|tried| ThresholdDecoder::events(&tried.settings, &scores)).collect()
        };
        let found: Vec<Vec<Vec<Event>>> = self.fused(&candidates[0].settings, posteriors).map(events).collect();
        let score = |(index, candidate): (usize, Candidate)| {
            (candidate, self.score(found.iter().map(|found| &found[index][..])))
        };
        candidates.into_par_iter().enumerate().map(score).collect()
    }

    /// The candidate at its best shared threshold, and its merit there. Blending in the neighbouring thresholds'
    /// merits favours a broad peak over a lucky one.
    fn with_threshold(&self, candidate: Candidate, posteriors: &[Posterior]) -> (Candidate, f64) {
        let mut tried = self.by_threshold(&candidate, posteriors);
        let (index, merit) = broad_peak(&tried.iter().map(|(_, scores)| merit(scores)).collect::<Vec<_>>());

        (tried.swap_remove(index).0, merit)
    }

    fn with_class_thresholds(&self, best: &Candidate, posteriors: &[Posterior]) -> Settings {
        let (tried, mut settings) = (self.by_threshold(best, posteriors), best.settings.clone());
        for class in &mut settings.classes {
            let f1 = |(_, scores): &(Candidate, Scores)| {
                scores.segments.classes.get(&class.name).and_then(Tally::f1).unwrap_or(0.0)
            };
            let f1s: Vec<f64> = tried.iter().map(f1).collect();
            let (index, peak) = broad_peak(&f1s);
            let shared = THRESHOLD.0.iter().position(|&threshold| threshold == class.rule.threshold);
            let shared = shared.map_or(0.0, |index| f1s[index]);
            let segments = tried[0].1.segments.classes.get(&class.name).map_or(0, |tally| tally.truth);
            if peak > shared + CLASS_MARGIN.max(CLASS_MARGIN_SEGMENTS / segments.max(1) as f64) {
                class.rule.threshold = (class.rule.threshold + THRESHOLD.0[index]) / 2.0;
            }
        }
        settings
    }
}

/// What calibration maximises: naming and counting weigh about equally.
fn merit(scores: &Scores) -> f64 {
    let segments = &scores.segments.overall;
    segments.f1().unwrap_or(0.0) - 0.5 * segments.error_rate().unwrap_or(0.0)
        + 0.7 * scores.counting.right_count().unwrap_or(0.0)
}

/// The position and height of the highest point after smoothing. Of equals, it is the one nearest the middle.
fn broad_peak(values: &[f64]) -> (usize, f64) {
    let last = values.len() - 1;
    let smoothed = |index: usize| {
        (index, (values[index.saturating_sub(1)] + 2.0 * values[index] + values[last.min(index + 1)]) / 4.0)
    };
    let better = |a: &(usize, f64), b: &(usize, f64)| {
        a.1.total_cmp(&b.1).then((2 * b.0).abs_diff(last).cmp(&(2 * a.0).abs_diff(last)))
    };
    (0..=last).map(smoothed).max_by(better).expect("there is a value")
}
