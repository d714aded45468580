//! The guide and the filter on one backend.

use rayon::prelude::*;

use super::effort::{Stretch, stretches};
use super::fusion::{filter_spec, stream};
use super::normalise::Normalised;
#[cfg(feature = "gpu")]
use super::resident::{Observed, Resident};
use crate::engine::Backend;
use crate::error::Result;
use crate::filter::{Filter, FilterSpec, Posterior, Stream};
use crate::guide::{Guidance, Guide};
use crate::model::{Model, Settings, sigmoid};

pub struct Inference {
    guide: Option<Guide>,
    #[cfg(feature = "gpu")]
    resident: Option<Resident>,
    /// With all of the particles, and with the share of them that a model spends where there is little doubt.
    pub filter: Filter,
    light: Option<Filter>,
}

/// What the guide made of a batch.
#[derive(Debug, Default)]
pub struct Guided {
    /// One for each piece, if there is a guide.
    pub guidance: Vec<Guidance>,
    /// The filter's input, if a device has made it.
    #[cfg(feature = "gpu")]
    observed: Vec<Observed>,
}

impl Inference {
    pub fn new(model: &Model, backend: &Backend) -> Result<Self> {
        let (spec, guide) = (filter_spec(&model.settings, &model.mixtures), Guide::of(model)?);
        let light = |share: f32| FilterSpec { particles: (share * spec.particles as f32).ceil() as usize, ..spec };
        Ok(Self {
            filter: Filter::new(backend, &spec)?,
            light: model.settings.effort.map(|effort| Filter::new(backend, &light(effort.share))).transpose()?,
            #[cfg(feature = "gpu")]
            resident: match (&guide, backend) {
                (Some(guide), Backend::GpuResident(adapter)) => Some(Resident::new(adapter.context()?, model, guide)?),
                _ => None,
            },
            guide,
        })
    }

    #[cfg_attr(not(feature = "gpu"), expect(unused_variables, reason = "only a device needs the settings"))]
    pub fn guidance(&self, settings: &Settings, batch: &[&Normalised]) -> Result<Guided> {
        let Some(guide) = &self.guide else { return Ok(Guided::default()) };
        #[cfg(feature = "gpu")]
        if let Some(resident) = &self.resident {
            return resident
                .guidance((settings, guide), batch)
                .map(|(guidance, observed)| Guided { guidance, observed });
        }
        Ok(Guided {
            guidance: guide.run_at(&Vec::from_iter(batch.iter().map(|piece| (&piece.power, &piece.guide_levels[..])))),
            #[cfg(feature = "gpu")]
            observed: Vec::new(),
        })
    }

    pub fn posteriors(
        &self,
        settings: &Settings,
        batch: &[&Normalised],
        guided: &Guided,
        seed: u64,
    ) -> Result<Vec<Posterior>> {
        let whole = |piece: usize| stream(settings, batch[piece], guided.guidance.get(piece), seed);
        let Some((effort, light)) = settings.effort.zip(self.light.as_ref()).filter(|_| self.guide.is_some()) else {
            return self.filter.run(&(0..batch.len()).into_par_iter().map(whole).collect::<Vec<_>>());
        };
        // Where the filter does not run, the guide's word stands.
        let plan = |(piece, Guidance { log_odds, .. }): (&&Normalised, &Guidance)| {
            let posterior = Posterior { presence: log_odds.mapv(sigmoid), answer: log_odds.mapv(|odds| odds > 0.0) };
            (posterior, stretches(&effort, log_odds, settings.classes.len(), piece.core.clone()))
        };
        let (mut posteriors, plans): (Vec<Posterior>, Vec<Vec<Stretch>>) =
            batch.par_iter().zip(&guided.guidance).map(plan).unzip();
        let filters = [&self.filter, light];
        #[cfg(feature = "gpu")]
        if self.resident.is_some() && !guided.observed.is_empty() {
            let done = run_stretches(filters, &plans, &mut posteriors, |filter, those| {
                let parts = guided.observed.iter().map(|part| part.filter((settings, filter), (batch, those), seed));
                Ok(parts.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
            });
            return done.map(|()| posteriors);
        }
        let needed = |(piece, plan): (usize, &Vec<Stretch>)| (!plan.is_empty()).then(|| whole(piece));
        let streams: Vec<Option<Stream>> = plans.par_iter().enumerate().map(needed).collect();
        let part = |&(piece, stretch): &(usize, &Stretch)| Some(stretch.stream(streams[piece].as_ref()?));
        let run =
            |filter: &Filter, those: &[(usize, &Stretch)]| filter.run(&Vec::from_iter(those.iter().filter_map(part)));
        run_stretches(filters, &plans, &mut posteriors, run).map(|()| posteriors)
    }
}

/// Revises each piece's posterior in the stretches of its plan. `run` takes a filter through some stretches, each with its
/// piece's place in the batch.
fn run_stretches(
    [full, light]: [&Filter; 2],
    plans: &[Vec<Stretch>],
    posteriors: &mut [Posterior],
    run: impl Fn(&Filter, &[(usize, &Stretch)]) -> Result<Vec<Posterior>> + Sync,
) -> Result<()> {
    let of_kind = |filter: &Filter, in_doubt: bool| {
        let all = plans.iter().enumerate().flat_map(|(piece, all)| all.iter().map(move |one| (piece, one)));
        let those: Vec<(usize, &Stretch)> = all.filter(|(_, stretch)| stretch.in_doubt == in_doubt).collect();
        run(filter, &those).map(|found| those.into_iter().zip(found))
    };
    let (full, light) = rayon::join(|| of_kind(full, true), || of_kind(light, false));
    full?.chain(light?).for_each(|((piece, stretch), own)| stretch.put(&own, &mut posteriors[piece]));
    Ok(())
}
