//! The first pass: each example at several pitches and tempos, against every frame.

use std::ops::Range;

use ndarray::s;

use super::descriptor::describe;
use super::layout::Scale;
use super::spectrogram::{AT_NOISE, Spectrogram};
use crate::engine::Backend;
use crate::engine::templates::{Template, TemplateEngine};
use crate::error::Result;
use crate::events::Event;
use crate::features::{Features, level};
use crate::matrix::{Matrix, Rows};

/// The lengths that an example is tried at, each with its prior.
const STRETCHES: [(f32, f32); 3] = [(1.0, 1.0), (0.75, 0.96), (1.33, 0.96)];

/// A template takes in this share of its example's length on each side, and has at most so many frames.
const PAD: f32 = 0.3;
const MAX_FRAMES: usize = 255;

/// A class's bands reach this share of their frequency past its boxes, and examples are also tried this share higher and
/// lower. Larger steps match other species.
const SPARE: f32 = 0.04;
const PITCH_STEP: f32 = 0.02;

/// How far a candidate's edges move from its template's towards its own. A call of several notes has no clear ones.
const OWN_EDGES: f32 = 0.3;

/// Candidates are at least this share of the usual length apart.
const APART: f32 = 0.6;

/// A place where the examples fit better than they do nearby.
#[derive(Clone, Copy, Debug)]
pub struct Peak {
    /// In frames.
    pub middle: f32,
    pub length: f32,
    pub correlation: f32,
}

/// Every hypothesis's score at every frame of a spectrogram.
pub struct Scores(Matrix);

/// One class's templates.
#[derive(Debug)]
pub struct Matcher {
    engine: TemplateEngine,
    /// The frames that each template's call lasts.
    lengths: Vec<f32>,
    pub scale: Scale,
    pub bands: Range<usize>,
}

impl Matcher {
    /// From some examples, each in its spectrogram.
    pub fn new(
        backend: &Backend,
        features: &Features,
        scale: Scale,
        examples: &[(&Event, Spectrogram)],
    ) -> Result<Self> {
        // Bands are evenly spaced in the logarithm of 700 Hz more than their frequency.
        let per_neper = features.position((700.0 + features.low_hz) * 1f32.exp() - 700.0);
        let bands = bands(features, SPARE * per_neper, examples);
        let centre = features.frequency((bands.start + bands.end) as f32 / 2.0);
        let shift = PITCH_STEP * per_neper * (2.0 * centre / (700.0 + centre)).min(1.0);
        let (mut templates, mut lengths) = (Vec::new(), Vec::new());
        for (event, picture) in examples {
            let [from, to] = [event.onset, event.offset].map(|seconds| picture.position(seconds));
            for (stretch, prior) in STRETCHES {
                let frames = (((to - from) * stretch * (1.0 + 2.0 * PAD)).round() as usize).clamp(3, MAX_FRAMES) | 1;
                let variant = |(pitch, own): (f32, f32)| {
                    let cell = |(frame, band): (usize, usize)| {
                        let frame = from.midpoint(to) + (frame as f32 - (frames / 2) as f32) / stretch;
                        picture.level_at(frame, (bands.start + band) as f32 - pitch * shift)
                    };
                    (Matrix::from_shape_fn((frames, bands.len()), cell), prior * own)
                };
                templates.push(Template::new([(0.0, 1.0), (-1.0, 0.96), (1.0, 0.96)].map(variant)));
                lengths.push((to - from) * stretch);
            }
        }
        Ok(Self { engine: TemplateEngine::new(backend, bands.len(), templates)?, lengths, scale, bands })
    }

    pub fn score(&self, picture: &Spectrogram) -> Result<Scores> {
        self.engine.score(picture.levels.slice(s![.., self.bands.clone()])).map(Scores)
    }

    /// In some frames, the mean score of the two examples that fit best, without one that is `left_out`.
    fn correlations(&self, Scores(scores): &Scores, frames: Range<usize>, left_out: Option<usize>) -> Vec<f32> {
        let (mut best, mut second, mut own) =
            (vec![-1f32; frames.len()], vec![-1f32; frames.len()], vec![0.0; frames.len()]);
        let examples = (0..self.lengths.len() / STRETCHES.len()).filter(|&example| Some(example) != left_out);
        for example in examples.clone() {
            own.fill(-1f32);
            for row in (0..STRETCHES.len()).map(|stretch| scores.row_slice(example * STRETCHES.len() + stretch)) {
                own.iter_mut().zip(&row[frames.clone()]).for_each(|(own, score)| *own = own.max(*score));
            }
            for ((best, second), own) in best.iter_mut().zip(&mut second).zip(&own) {
                (*best, *second) = (best.max(*own), second.max(best.min(*own)));
            }
        }
        if examples.count() > 1 {
            best.iter_mut().zip(second).for_each(|(best, second)| *best = best.midpoint(second));
        }
        best
    }

    /// In order of time.
    pub fn peaks(&self, picture: &Spectrogram, scores: &Scores) -> Vec<Peak> {
        let all = self.correlations(scores, 0..picture.totals.len(), None);
        let reach = (APART * self.scale.length).max(1.0) as usize;
        let is_peak = |&frame: &usize| {
            let (mut before, mut after) = (all[..frame].iter().rev().take(reach), all[frame + 1..].iter().take(reach));
            all[frame] > 0.0
                && all.get(frame + 1).is_none_or(|next| *next <= all[frame])
                && before.all(|other| *other < all[frame])
                && after.all(|other| *other <= all[frame])
        };
        let peak = |frame: usize| {
            let best = scores.0.column_cells(frame).zip(&self.lengths).max_by(|a, b| a.0.total_cmp(&b.0));
            Peak { middle: frame as f32, length: best.map_or(0.0, |(_, length)| *length), correlation: all[frame] }
        };
        (0..all.len()).filter(is_peak).map(peak).collect()
    }

    /// The best fit near the middle of a known event, by examples other than the one that is `left_out`.
    pub fn at(&self, picture: &Spectrogram, scores: &Scores, event: &Event, left_out: Option<usize>) -> Peak {
        let middle = picture.position(event.onset.midpoint(event.offset));
        let near = self.correlations(scores, picture.around(middle, (self.scale.length / 4.0).max(1.0)), left_out);
        Peak { middle, length: self.scale.length, correlation: near.into_iter().fold(-1.0, f32::max) }
    }

    pub fn describe(&self, picture: &Spectrogram, peak: &Peak) -> (Vec<f32>, usize) {
        describe(picture, peak.middle, &self.scale, &self.bands)
    }

    /// A candidate's start and end: those of its template, drawn towards where its own power rises and falls.
    pub fn edges(&self, picture: &Spectrogram, &Peak { middle, length, .. }: &Peak) -> [f32; 2] {
        let frames = picture.around(middle, 1.5 * length + 1.0);
        let power = |frame: usize| {
            picture.levels.row_slice(frame)[self.bands.clone()].iter().map(|level| level.exp()).sum::<f32>()
        };
        let levels: Vec<f32> =
            frames.clone().map(|frame| (2.0 * power(frame) / self.bands.len() as f32 - 0.99).max(0.01).ln()).collect();
        let inner = picture.around(middle, length / 3.0).map(|frame| frame - frames.start);
        let top = inner.max_by(|&a, &b| levels[a].total_cmp(&levels[b])).unwrap_or(0);
        let floor = levels.iter().copied().fold(f32::MAX, f32::min);
        let is_loud = |level: &&f32| **level > (levels[top] - 4.0).max(floor + 0.35 * (levels[top] - floor));
        let (before, after) =
            (levels[..top].iter().rev().take_while(is_loud), levels[top + 1..].iter().take_while(is_loud));
        let own =
            [-(before.count() as f32) - 0.5, after.count() as f32 + 0.5].map(|step| (frames.start + top) as f32 + step);
        [0, 1].map(|side| {
            let fitted = middle + (side as f32 - 0.5) * length;
            fitted + OWN_EDGES * (own[side] - fitted)
        })
    }
}

/// The bands of the examples' boxes or else those in which they rise above the noise, and `spare` more on each side.
fn bands(features: &Features, spare: f32, examples: &[(&Event, Spectrogram)]) -> Range<usize> {
    let boxes = || examples.iter().filter_map(|(event, _)| event.band_hz);
    let [low, high] = if boxes().next().is_some() {
        [(0, 0.25), (1, 0.75)]
            .map(|(side, share)| features.position(level::quantile(boxes().map(|hz| hz[side]), share).max(0.0)) - 1.0)
    } else {
        let rise = |band: usize| {
            let own = |(event, picture): &(&Event, Spectrogram)| {
                let [from, to] = [event.onset, event.offset].map(|seconds| picture.position(seconds));
                let frames = picture.around(from.midpoint(to), (to - from) / 2.0 + 0.5);
                let ratios = frames.clone().map(|frame| (picture.levels[[frame, band]] + AT_NOISE).exp_m1());
                (ratios.sum::<f32>() / frames.len().max(1) as f32).max(0.1).ln()
            };
            examples.iter().map(own).sum::<f32>()
        };
        let rises: Vec<f32> = (0..features.bands).map(rise).collect();
        let smooth = |band: usize| rises[band.saturating_sub(1)] + rises[band] + rises[(band + 1).min(rises.len() - 1)];
        let half = 0.5 * level::quantile((0..rises.len()).map(smooth), 1.0);
        let mut loud = (0..rises.len()).filter(|&band| smooth(band) >= half);
        [loud.clone().next().unwrap_or(0), loud.next_back().unwrap_or(rises.len())].map(|band| band as f32)
    };
    let end = ((high + spare.max(2.0) + 1.5) as usize).clamp(3, features.bands);
    ((low - spare.max(2.0)) as usize).min(end - 3)..end
}
