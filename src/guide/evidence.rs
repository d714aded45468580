//! A pretrained encoder's second opinion, as a change to the guide's log-odds.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array1, Axis, aview1, s};
use rayon::prelude::*;

use crate::encoder::Encoder;
use crate::error::Result;
use crate::features::Features;
use crate::matrix::Matrix;
use crate::model::{Evidence, Model, sigmoid};

/// An encoder, with the head that a model has learned on it.
#[derive(Debug)]
pub struct SecondOpinion {
    encoder: Arc<Encoder>,
    head: Matrix,
    evidence: Evidence,
    features: Features,
    has_unknown: bool,
}

impl SecondOpinion {
    /// `open` gives the encoder of a model that has one.
    pub fn of(model: &Model, open: impl FnOnce(&Evidence) -> Result<Arc<Encoder>>) -> Result<Option<Self>> {
        let Some((evidence, head)) = model.settings.evidence.as_ref().zip(model.head.first()) else { return Ok(None) };
        Ok(Some(Self {
            encoder: open(evidence)?,
            head: head.clone(),
            evidence: evidence.clone(),
            features: model.settings.features,
            has_unknown: model.settings.unknown,
        }))
    }

    /// The frames in one of the encoder's windows.
    pub fn frames(&self) -> usize {
        self.features.frames_in(self.evidence.encoder.seconds())
    }

    /// What each class's `log_odds` gain in each frame, from the windows over the `core`. The samples are at the
    /// features' rate, and `lead` frames of them come before the first of the log-odds.
    pub fn changes(&self, log_odds: &Matrix, (samples, lead): (&[f32], usize), core: Range<usize>) -> Result<Matrix> {
        let Features { hop, sample_rate, .. } = self.features;
        let Evidence { overlap, gate, limits: [low, high], weight, bias, shrink, veto, .. } = self.evidence;
        let (frames, classes) = (log_odds.nrows(), self.head.ncols());
        let rows = |window: &Range<usize>| {
            let [from, to] = [window.start, window.end].map(|at| (at / hop).saturating_sub(lead).min(frames));
            from..to
        };
        let peaks = |window: &Range<usize>| {
            log_odds.slice(s![rows(window), ..classes]).fold_axis(Axis(0), -20f32, |most, odds| most.max(*odds))
        };
        let opinion = |window: &Range<usize>| {
            if peaks(window).iter().all(|odds| *odds < gate) {
                return Ok(Array1::from_elem(classes, gate));
            }
            let values = self.encoder.encode(&samples[window.clone()], sample_rate)?;
            let odds = aview1(&values).dot(&self.head.slice(s![..-1, ..])) + self.head.row(values.len());
            Ok(odds.mapv(|odds| odds.clamp(low, high)))
        };
        let wanted = (lead + core.start) * hop..(lead + core.end) * hop;
        let windows = self.encoder.windows(wanted, samples.len(), sample_rate, overlap);
        let opinions: Vec<Array1<f32>> = windows.par_iter().with_max_len(1).map(opinion).collect::<Result<_>>()?;
        let (mut sums, mut shares) = (Matrix::zeros((frames, classes)), Matrix::from_elem((frames, 1), 1e-9));
        for (at, window) in windows.iter().enumerate() {
            let near = &opinions[at.saturating_sub(veto.reach)..opinions.len().min(at + veto.reach + 1)];
            let best = near.iter().flatten().fold(f32::MIN, |best, odds| best.max(*odds));
            let chances = |column: usize| log_odds.slice(s![rows(window), column]).mapv(sigmoid).mean();
            let unknown = self.has_unknown.then_some(classes).and_then(chances).unwrap_or(0.0);
            let shortfall = (veto.doubt[0] + veto.doubt[1] * unknown - best).max(0.0);
            let change = &opinions[at] * weight - peaks(window) * shrink + (bias - veto.weight * shortfall);
            let Range { start, end } = rows(window);
            for frame in start..end {
                // A window knows most of its middle.
                let share = (frame - start + 1).min(end - frame) as f32;
                sums.row_mut(frame).scaled_add(share, &change);
                shares[[frame, 0]] += share;
            }
        }
        Ok(sums / shares)
    }
}
