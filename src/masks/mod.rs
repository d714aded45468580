//! Sharing each band of each frame among the sources that sound, by the mask network and the engine's posterior.

mod adaptation;
mod chain;
mod posterior;

use std::ops::Range;

use ndarray::{Array3, Axis, s};
use posterior::Posterior;

use crate::engine::Backend;
use crate::error::{Error, Result};
use crate::features::level;
use crate::filter::Key;
use crate::guide::masker::Masker;
pub use crate::guide::masker::Sounding;
use crate::matrix::{Matrix, Rows};
use crate::model::Model;

/// A source may sound for so many frames before and after those that it is known to.
const COLLAR: [usize; 2] = [2, 5];

/// The frames to each side of a sounding one that the network and the levels look at.
const CONTEXT: usize = 96;

/// The engine's part in a mask, beside the network's.
const ENGINE_WEIGHT: f32 = 0.4;

/// Where masks come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// The engine's posterior, guided by the mask network if the model has one
    #[default]
    Combined,
    /// The mask network alone, which is the fastest
    Network,
    /// The engine's posterior alone
    Engine,
}

impl Method {
    /// The quickest that a model allows.
    pub(crate) fn quickest(model: &Model) -> Self {
        if model.settings.masker.is_some() { Self::Network } else { Self::Engine }
    }
}

/// The frames in which a source may sound, from those in which it is known to.
pub fn with_collar(mut sounding: Vec<bool>) -> Vec<bool> {
    for run in level::runs(sounding.iter().copied(), 0) {
        let end = sounding.len().min(run.end + COLLAR[1]);
        sounding[run.start.saturating_sub(COLLAR[0])..end].fill(true);
    }
    sounding
}

/// A model made ready to share out cells.
#[derive(Debug)]
pub struct Masks {
    network: Option<Masker>,
    posterior: Option<Posterior>,
    bands: usize,
}

impl Masks {
    pub fn new(model: &Model, method: Method, backend: &Backend, particles: Option<usize>) -> Result<Self> {
        let network = Masker::of(model).filter(|_| method != Method::Engine);
        if method == Method::Network && network.is_none() {
            return Err(Error::Invalid("this model has no mask network: train it again, with a guide".into()));
        }
        let posterior = (method != Method::Network)
            .then(|| Posterior::new(model, backend, particles, network.is_some()))
            .transpose()?;
        Ok(Self { network, posterior, bands: model.settings.features.bands })
    }

    /// Each source's share of each band of the `wanted` frames. What is left belongs to no class. `power` is as
    /// recorded, and may lack the top bands. Outside the wanted frames, what sounds need not be known.
    pub fn shares(&self, power: &Matrix, sources: &[Sounding], wanted: Range<usize>, key: Key) -> Result<Array3<f32>> {
        let mut all = Array3::zeros((sources.len(), wanted.len(), power.ncols()));
        let any = |frame: usize| wanted.contains(&frame) && sources.iter().any(|(_, sounding)| sounding[frame]);
        for run in level::runs((0..power.nrows()).map(any), 2 * CONTEXT) {
            let seen = run.start.saturating_sub(CONTEXT)..power.nrows().min(run.end + CONTEXT);
            let present =
                Vec::from_iter((0..sources.len()).filter(|&source| sources[source].1[run.clone()].contains(&true)));
            let own: Vec<Sounding> =
                present.iter().map(|&source| (sources[source].0, sources[source].1[seen.clone()].to_vec())).collect();
            let known = wanted.start.max(seen.start) - seen.start..wanted.end.min(seen.end) - seen.start;
            let shares = self.of_run(&power.copy_rows(seen.clone()), &own, known, key.child(run.start as u32))?;
            for (&source, shares) in present.iter().zip(shares.outer_iter()) {
                let own = shares.slice(s![run.start - seen.start..run.end - seen.start, ..]);
                all.slice_mut(s![source, run.start - wanted.start..run.end - wanted.start, ..]).assign(&own);
            }
        }
        Ok(all)
    }

    fn of_run(&self, power: &Matrix, sources: &[Sounding], known: Range<usize>, key: Key) -> Result<Array3<f32>> {
        let guided = self.network.as_ref().map(|network| {
            let shares =
                network.shares(power, sources).into_shape_with_order((sources.len() + 1, power.nrows(), self.bands));
            shares.expect("it has every cell").slice(s![.., .., ..power.ncols()]).as_standard_layout().into_owned()
        });
        let Some(posterior) = &self.posterior else { return Ok(guided.expect("there is one or the other")) };
        let mut shares = posterior.shares(power, sources, known, guided.as_ref(), key)?;
        if let Some(guided) = guided {
            // The network alone knows other sounds, so the engine has a say only in how the classes divide their part.
            let classes = guided.slice(s![..-1, .., ..]);
            let mut own = shares.slice_mut(s![..-1, .., ..]);
            own *= &(classes.sum_axis(Axis(0)) / (own.sum_axis(Axis(0)) + 1e-20));
            own.zip_mut_with(&classes, |own, &guided| *own = guided + ENGINE_WEIGHT * (*own - guided));
        }
        Ok(shares)
    }
}

/// Each source's power in each frame, from its shares of `power`.
pub fn powers(shares: &Array3<f32>, power: &Matrix, wanted: Range<usize>) -> Matrix {
    (shares * &power.slice(s![wanted, ..])).sum_axis(Axis(2))
}
