//! Each detected source's own power.

use super::fusion::key;
use super::normalise::Normalised;
use crate::error::Result;
use crate::features::level;

use crate::masks::{self, Masks, Sounding, with_collar};
use crate::matrix::{Matrix, Rows};
use crate::model::Class;
use crate::pipeline::{FrameScores, LEVELS, Options};

/// For each frame of a piece's core, the power of each class that the decoder may take to sound.
pub fn own_power(
    masks: &Masks,
    (piece, scores): (&Normalised, &FrameScores),
    classes: &[Class],
    options: &Options,
) -> Result<Matrix> {
    let (core, mut own) = (piece.core.clone(), Matrix::zeros(scores.support.dim()));
    let sounding = |(index, Class { name, rule }): (usize, &Class)| {
        let least = rule.threshold * LEVELS[if options.want_doubtful(name) { LEVELS.len() - 1 } else { 0 }];
        let mut frames = vec![false; piece.power.nrows()];
        for run in level::runs(scores.support.column_cells(index).map(|support| support > least), rule.gap) {
            frames[core.start + run.start..core.start + run.end].fill(true);
        }
        frames.contains(&true).then(|| (index, with_collar(frames)))
    };
    let sources: Vec<Sounding> = classes[..own.ncols()].iter().enumerate().filter_map(sounding).collect();
    let shares = masks.shares(&piece.power, &sources, core.clone(), key(piece, options.seed))?;
    for ((class, _), power) in sources.iter().zip(masks::powers(&shares, &piece.power, core).rows()) {
        own.column_mut(*class).assign(&power);
    }
    Ok(own)
}
