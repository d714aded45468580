//! The guide and the filter on one backend.

use rayon::prelude::*;

use super::effort::{Stretch, stretches};
use super::fusion::{filter_spec, stream};
use super::normalise::Normalised;
use crate::engine::Backend;
use crate::error::Result;
use crate::filter::{Filter, FilterSpec, Posterior, Stream};
use crate::guide::{Guidance, Guide};
use crate::model::{Model, Settings, sigmoid};

pub struct Inference {
    guide: Option<Guide>,
    /// With all of the particles, and with the share of them that a model spends where there is little doubt.
    pub filter: Filter,
    light: Option<Filter>,
}

impl Inference {
    pub fn new(model: &Model, backend: &Backend) -> Result<Self> {
        let spec = filter_spec(&model.settings, &model.mixtures);
        let light = |share: f32| FilterSpec { particles: (share * spec.particles as f32).ceil() as usize, ..spec };
        Ok(Self {
            filter: Filter::new(backend, &spec)?,
            light: model.settings.effort.map(|effort| Filter::new(backend, &light(effort.share))).transpose()?,
            guide: Guide::on(model, backend)?,
        })
    }

    /// Without a guide, there is none.
    pub fn guidance(&self, batch: &[&Normalised]) -> Result<Vec<Guidance>> {
        let inputs: Vec<_> = batch.iter().map(|piece| &piece.input).collect();
        self.guide.as_ref().map_or(Ok(Vec::new()), |guide| guide.run_on_backend(&inputs))
    }

    pub fn posteriors(
        &self,
        settings: &Settings,
        batch: &[&Normalised],
        guidance: &[Guidance],
        seed: u64,
    ) -> Result<Vec<Posterior>> {
        let whole = |(index, piece): (usize, &&Normalised)| stream(settings, piece, guidance.get(index), seed);
        let streams: Vec<Stream> = batch.par_iter().enumerate().map(whole).collect();
        let Some((effort, light)) = settings.effort.zip(self.light.as_ref()).filter(|_| self.guide.is_some()) else {
            return self.filter.run(&streams);
        };
        // Where the filter does not run, the guide's word stands.
        let plan = |(piece, Guidance { log_odds, .. }): (&&Normalised, &Guidance)| {
            let posterior = Posterior { presence: log_odds.mapv(sigmoid), answer: log_odds.mapv(|odds| odds > 0.0) };
            (posterior, stretches(&effort, log_odds, settings.classes.len(), piece.core.clone()))
        };
        let (mut posteriors, plans): (Vec<Posterior>, Vec<Vec<Stretch>>) =
            batch.par_iter().zip(guidance).map(plan).unzip();
        let run = |filter: &Filter, in_doubt: bool| {
            let all = plans.iter().enumerate().flat_map(|(piece, own)| own.iter().map(move |stretch| (piece, stretch)));
            let those: Vec<(usize, &Stretch)> = all.filter(|(_, stretch)| stretch.in_doubt == in_doubt).collect();
            let parts: Vec<Stream> = those.iter().map(|(piece, stretch)| stretch.stream(&streams[*piece])).collect();
            filter.run(&parts).map(|found| those.into_iter().zip(found))
        };
        let (full, light) = rayon::join(|| run(&self.filter, true), || run(light, false));
        full?.chain(light?).for_each(|((piece, stretch), own)| stretch.put(&own, &mut posteriors[piece]));
        Ok(posteriors)
    }
}
