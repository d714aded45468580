//! The guide: a small convolutional network that gives each source's log-odds in each frame.

mod layer;
pub mod learn;
mod network;
mod product;
mod recurrent;

use ndarray::Axis;
use network::{Network, Scratch};
use rayon::prelude::*;

use crate::error::Result;
use crate::matrix::Matrix;
use crate::model::{Model, Output, sigmoid};

/// What the guide says of each frame of a piece.
#[derive(Clone, Debug)]
pub struct Guidance {
    /// A column for each source.
    pub log_odds: Matrix,
    /// The expected number of classes that sound.
    pub count: Vec<f32>,
    /// The chance that there is nothing but hiss.
    pub hiss: Vec<f32>,
}

/// A model's network, planned once.
#[derive(Debug)]
pub struct Guide {
    network: Network,
    /// The columns of the outputs of each kind.
    sources: Vec<usize>,
    counts: Vec<usize>,
    hiss: Vec<usize>,
}

impl Guide {
    pub fn of(Model { settings, guide: weights, .. }: &Model) -> Result<Option<Self>> {
        let Some(guide) = &settings.guide else { return Ok(None) };
        let those =
            |kind: fn(&Output) -> bool| guide.columns(guide.outputs.iter().filter(|output| kind(output)).cloned());
        let layers = guide.plan(settings.features.bands);
        Ok(Some(Self {
            network: Network { input: guide.input, layers, weights: weights.clone() },
            sources: guide.columns(settings.source_outputs())?,
            counts: those(|output| matches!(output, Output::AtLeast(_)))?,
            hiss: those(|output| *output == Output::Hiss)?,
        }))
    }

    /// Takes band powers relative to the reference level, which may lack the top bands.
    pub fn run(&self, batch: &[&Matrix]) -> Vec<Guidance> {
        let run = |scratch: &mut Scratch, power: &&Matrix| {
            let outputs = self.network.outputs(power, scratch);
            let expected = |columns: &[usize]| {
                outputs.rows().into_iter().map(|row| columns.iter().map(|&at| sigmoid(row[at])).sum()).collect()
            };
            let log_odds = outputs.select(Axis(1), &self.sources).as_standard_layout().into_owned();
            Guidance { log_odds, count: expected(&self.counts), hiss: expected(&self.hiss) }
        };
        batch.par_iter().map_init(Scratch::default, run).collect()
    }
}
