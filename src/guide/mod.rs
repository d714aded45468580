//! The guide: a small convolutional network that gives each source's log-odds in each frame.

mod buffer;
mod input;
mod layer;
pub mod learn;
mod muon;
mod network;
mod recurrent;

pub use input::input;
use ndarray::Axis;
use network::{Network, Scratch};
use rayon::prelude::*;

use crate::error::Result;
use crate::matrix::Matrix;
use crate::model::{GuideInput, Model, Output, sigmoid};

/// What the guide says of each frame of a piece.
#[derive(Clone, Debug)]
pub struct Guidance {
    /// A column for each source.
    pub log_odds: Matrix,
    /// The expected number of classes that sound.
    pub count: Vec<f32>,
    /// The chance that a sound outside the classes stands out, if the guide knows.
    pub salient: Option<Vec<f32>>,
}

/// A model's network, planned once.
#[derive(Debug)]
pub struct Guide {
    network: Network,
    input: GuideInput,
    bands: usize,
    /// The columns of the outputs of each kind.
    sources: Vec<usize>,
    counts: Vec<usize>,
    salient: Vec<usize>,
}

impl Guide {
    pub fn of(Model { settings, guide: weights, .. }: &Model) -> Result<Option<Self>> {
        let Some(guide) = &settings.guide else { return Ok(None) };
        let those =
            |kind: fn(&Output) -> bool| guide.columns(guide.outputs.iter().filter(|output| kind(output)).cloned());

        Ok(Some(Self {
            input: guide.input,
            bands: settings.features.bands,
            network: Network::new(guide.plan(settings.features.bands), weights),
            sources: guide.columns(settings.source_outputs())?,
            counts: those(|output| matches!(output, Output::AtLeast(_)))?,
            salient: those(|output| *output == Output::Salient)?,
        }))
    }

    /// What it sees of some band powers.
    pub fn input(&self, power: &Matrix) -> Matrix {
        input(&self.input, power, self.bands)
    }

    /// Takes the [`input`] of each piece.
    pub fn run(&self, batch: &[&Matrix]) -> Vec<Guidance> {
        let run = |scratch: &mut Scratch, input: &&Matrix| {
            let outputs = self.network.outputs(input, scratch);
            let expected = |columns: &[usize]| {
                outputs.rows().into_iter().map(|row| columns.iter().map(|&at| sigmoid(row[at])).sum()).collect()
            };
            let log_odds = outputs.select(Axis(1), &self.sources).as_standard_layout().into_owned();
            Guidance {
                log_odds,
                count: expected(&self.counts),
                salient: (!self.salient.is_empty()).then(|| expected(&self.salient)),
            }
        };
        batch.par_iter().map_init(Scratch::default, run).collect()
    }
}
