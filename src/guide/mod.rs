//! The networks. The guide gives each source's log-odds in each frame, and the mask network its share of each cell.

mod buffer;
#[cfg(feature = "gpu")]
mod device;
#[cfg(feature = "gpu")]
mod device_network;
mod direct;
mod evidence;
mod input;
mod layer;
pub mod learn;
pub mod masker;
pub mod masker_learn;
mod muon;
mod network;
mod optimiser;
mod recurrent;
mod winograd;

#[cfg(feature = "gpu")]
pub use device::DeviceGuide;
pub use evidence::SecondOpinion;
pub use input::{input, input_after};
use ndarray::Axis;
use network::{Network, Scratch};
use rayon::prelude::*;

use crate::error::Result;
use crate::features::level;
use crate::matrix::{Matrix, Rows, from_cells, moving_average};
use crate::model::{GuideInput, Model, Output, sigmoid};

/// Other sound makes the guide wary for this many frames to each side.
const WARY_FRAMES: usize = 32;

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

impl Guidance {
    /// Adds to the classes' log-odds, and as much to the count as that adds to their probabilities.
    pub fn revise(&mut self, changes: &Matrix) {
        for ((log_odds, count), changes) in
            self.log_odds.row_slices_mut().zip(&mut self.count).zip(changes.row_slices())
        {
            for (odds, change) in log_odds.iter_mut().zip(changes) {
                *count += sigmoid(*odds + change) - sigmoid(*odds);
                *odds += change;
            }
        }
    }
}

/// A model's network, planned once.
#[derive(Debug)]
pub struct Guide {
    network: Network,

    input: GuideInput,
    bands: usize,
    wariness: f32,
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
            wariness: if settings.unknown { guide.wariness } else { 0.0 },
            bands: settings.features.bands,
            network: Network::new(guide.plan(settings.features.bands), weights),
            sources: guide.columns(settings.source_outputs())?,
            counts: those(|output| matches!(output, Output::AtLeast(_)))?,
            salient: those(|output| *output == Output::Salient)?,
        }))
    }

    /// Applies [`GuideSettings::wariness`](crate::model::GuideSettings::wariness).
    fn be_wary(&self, outputs: &mut Matrix) {
        let Some((&unknown, classes)) = self.sources.split_last().filter(|_| self.wariness > 0.0) else { return };
        let others = moving_average(&from_cells(1, outputs.column_cells(unknown).map(sigmoid).collect()), WARY_FRAMES);
        for (row, other) in outputs.row_slices_mut().zip(others) {
            classes.iter().chain(&self.counts).for_each(|&column| row[column] -= self.wariness * other);
        }
    }

    /// Reads the network's outputs.
    pub fn guidance(&self, mut outputs: Matrix) -> Guidance {
        self.be_wary(&mut outputs);
        let expected = |columns: &[usize]| {
            outputs.row_slices().map(|row| columns.iter().map(|&at| sigmoid(row[at])).sum()).collect()
        };
        let log_odds = outputs.select(Axis(1), &self.sources).as_standard_layout().into_owned();
        Guidance {
            log_odds,
            count: expected(&self.counts),
            salient: (!self.salient.is_empty()).then(|| expected(&self.salient)),
        }
    }

    /// Runs on the CPU, from each piece's band powers.
    pub fn run(&self, batch: &[&Matrix]) -> Vec<Guidance> {
        let levels: Vec<Vec<f32>> = batch.par_iter().map(|power| self.input.level.of(&level::totals(power))).collect();
        self.run_at(&Vec::from_iter(batch.iter().zip(&levels).map(|(power, levels)| (*power, &levels[..]))))
    }

    /// The same, given the level in each frame.
    pub fn run_at(&self, batch: &[(&Matrix, &[f32])]) -> Vec<Guidance> {
        let run = |scratch: &mut Scratch, piece: &(&Matrix, &[f32])| {
            self.guidance(self.network.outputs(&input::input_at(&self.input, *piece, self.bands, &[]), scratch))
        };
        batch.par_iter().map_init(Scratch::default, run).collect()
    }
}
