//! The posterior over every sounding source's component and gain, and the masks that follow from it.
//!
//! Each pass draws hypotheses for every frame from what the other frames say, and the engine weighs them. The weights
//! go back to each source's chain as evidence, and its Gaussians adapt. All frames of a pass are scored in batches.

use std::ops::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use ndarray::{Array3, ArrayView1, Axis, Zip, s};
use rayon::prelude::*;

use super::adaptation::{Misses, refined};
use super::chain::{self, GAINS, STEPS};
use crate::engine::hypotheses::{EMPTY, TILE};
use crate::engine::simd::math::{exp, ln, map_in_place};
use crate::engine::{Backend, Engine, Likelihood, Query, SimdLevel, Source};
use crate::error::{Result, within};
use crate::features::level::{self, Level};
use crate::filter::{Key, alias};
use crate::guide::masker::Sounding;
use crate::matrix::{Matrix, Rows};
use crate::model::{Density, Mixture, Model};

/// What each frame in which a source sounds says of its states.
type Evidence = Vec<Option<Vec<f32>>>;

const MAX_PARTICLES: usize = 1 << 20;

/// The most classes that share a frame. Any more get none of it.
const SLOTS: usize = 8;

const PASSES: u32 = 4;

/// Bands vary together, so a frame's likelihood is tempered to that of this many.
const INDEPENDENT_BANDS: f32 = 8.0;

/// A batch has about this many hypotheses.
const BATCH: usize = 1 << 19;

/// A mask is the mean of this many hypotheses, drawn by their weights.
const DRAWN: usize = 48;

/// This much of the level is added to the power, over all bands, as it was in training.
const LOG_OFFSET: f32 = 2e-3;

#[derive(Debug)]
pub struct Posterior {
    engine: Engine,
    mixtures: Vec<Mixture>,
    level: Level,
    particles: usize,
}

/// A source's chances for each of its states in one frame.
struct Proposal<'a> {
    source: usize,
    class: usize,
    mixture: &'a Mixture,
    chances: Vec<f32>,
}

/// What a frame's hypotheses say of one source.
struct Answer {
    /// The likelihood of each state, and the chance of each component.
    evidence: Vec<f32>,
    components: Vec<f32>,
    /// Its expected share of each band, and power there.
    shares: Vec<f32>,
    power: Vec<f32>,
}

impl Posterior {
    pub fn new(model: &Model, backend: &Backend, particles: Option<usize>, guided: bool) -> Result<Self> {
        let (settings, particles) = (&model.settings, particles.unwrap_or(if guided { 256 } else { 1024 }));
        within("the number of particles", particles, 1, MAX_PARTICLES)?;
        let mixtures: Vec<Mixture> =
            (0..settings.classes.len()).map(|class| refined(&model.spectra(class), settings)).collect();
        within(
            "the components of a class to separate",
            mixtures.iter().map(Mixture::components).max().unwrap_or(0),
            1,
            1024 / STEPS,
        )?;
        Ok(Self { engine: Engine::new(backend, likelihood(&mixtures)?)?, mixtures, level: settings.level, particles })
    }

    /// The shares of each source and then of the rest. The network's, if given, guide the hypotheses.
    pub fn shares(
        &self,
        power: &Matrix,
        sources: &[Sounding],
        known: Range<usize>,
        guided: Option<&Array3<f32>>,
        key: Key,
    ) -> Result<Array3<f32>> {
        let (offset, (frames, bands)) = (LOG_OFFSET / self.mixtures[0].means.ncols() as f32, power.dim());
        let levels = ndarray::Array1::from(self.level.of(&level::totals(power))).insert_axis(Axis(1));
        let sounding = |frame: usize| (0..sources.len()).filter(move |&source| sources[source].1[frame]).take(SLOTS);
        let (busy, quiet): (Vec<usize>, Vec<usize>) = known.partition(|&frame| sounding(frame).next().is_some());
        let floor = guided.map_or_else(|| background(power, &quiet), |shares| &shares.slice(s![-1, .., ..]) * power)
            / &levels
            + offset;
        let observed = power / &levels + offset;

        let (mut mixtures, mut shares) = (self.mixtures.clone(), Array3::zeros((sources.len() + 1, frames, bands)));
        let mut evidence: Vec<Vec<Option<Vec<f32>>>> = vec![vec![None; frames]; sources.len()];
        for (frame, source) in busy.iter().flat_map(|&frame| sounding(frame).map(move |source| (frame, source))) {
            evidence[source][frame] = Some(vec![1.0; mixtures[sources[source].0].components() * STEPS]);
        }

        for pass in 0..PASSES {
            let chances = |(source, (evidence, (class, _))): (usize, (&mut Evidence, &Sounding))| {
                let means = logarithms(mixtures[*class].means.slice(s![.., ..bands]).to_owned());
                let fit = |frame: usize| {
                    Some(fit_to(&means, guided?.slice(s![source, frame, ..]), observed.row(frame), offset))
                };
                let fits: Vec<_> = (0..frames).map(|frame| evidence[frame].as_ref().and_then(|_| fit(frame))).collect();
                let weigh = |(chances, fit): (&mut Vec<f32>, &Option<Vec<f32>>)| {
                    chances.iter_mut().zip(fit.iter().flatten()).for_each(|(chance, fit)| *chance *= fit)
                };
                evidence.iter_mut().zip(&fits).filter_map(|(own, fit)| Some((own.as_mut()?, fit))).for_each(weigh);
                let mut beliefs = chain::from_other_frames(&mixtures[*class], evidence);
                beliefs.iter_mut().zip(&fits).for_each(weigh);
                beliefs
            };
            let beliefs: Vec<Vec<Vec<f32>>> = evidence.par_iter_mut().zip(sources).enumerate().map(chances).collect();
            let proposals = |frame: usize| {
                let class = |source: usize| sources[source].0;
                let proposal = |source| Proposal {
                    source,
                    class: class(source),
                    mixture: &mixtures[class(source)],
                    chances: beliefs[source][frame].clone(),
                };
                sounding(frame).map(proposal).collect::<Vec<_>>()
            };
            let mut misses: Vec<Misses> = sources.iter().map(|(class, _)| Misses::new(&mixtures[*class])).collect();
            let engine = self.engine.with_likelihood(likelihood(&mixtures)?)?;
            let size = (BATCH / self.particles).clamp(1, 128).min(busy.len());
            let (mut scorer, mut queries) =
                (engine.scorer(), vec![Query::new(engine.likelihood(), self.particles); size]);
            for batch in busy.chunks(size) {
                let (queries, key) = (&mut queries[..batch.len()], |frame: usize| key.child(pass).child(frame as u32));
                let draw = |(query, &frame): (&mut Query, &usize)| {
                    query.frame.observe(observed.row_slice(frame));
                    query.frame.set_floor(floor.row_slice(frame), 0.5);
                    let proposals = proposals(frame);
                    draw(query, &proposals, key(frame));
                    proposals
                };
                let drawn: Vec<Vec<Proposal>> = queries.par_iter_mut().zip(batch).map(draw).collect();
                scorer.score(queries)?;
                let answer = |((query, proposals), &frame): ((&Query, &Vec<Proposal>), &usize)| dispatch!(SimdLevel::best().level, simd => answers(simd, query, proposals, floor.row_slice(frame)));
                let answers: Vec<Vec<Answer>> = queries.par_iter().zip(&drawn).zip(batch).map(answer).collect();
                for ((answers, proposals), &frame) in answers.into_iter().zip(&drawn).zip(batch) {
                    for (answer, &Proposal { source, .. }) in answers.into_iter().zip(proposals) {
                        let own = ArrayView1::from(&answer.shares);
                        shares.slice_mut(s![source, frame, ..]).assign(&own);
                        evidence[source][frame] = Some(answer.evidence);
                        if pass + 1 < PASSES {
                            let own = guided.map_or(own, |shares| shares.slice(s![source, frame, ..]));
                            let ratios = Zip::from(own)
                                .and(observed.row(frame))
                                .and(&answer.power)
                                .map_collect(|share, all, power| (share * all / power).clamp(0.05, 20.0));
                            misses[source].add(&answer.components, logarithms(ratios).view(), own);
                        }
                    }
                }
            }
            misses.into_iter().zip(sources).for_each(|(misses, (class, _))| misses.apply(&mut mixtures[*class]));
        }
        Ok(shares)
    }
}

fn likelihood(mixtures: &[Mixture]) -> Result<Likelihood> {
    Likelihood::new(Density::Log, mixtures, mixtures.len().min(SLOTS))
}

/// The usual power of the frames in which no class sounds, in every frame. A few of them say too little.
fn background(power: &Matrix, quiet: &[usize]) -> Matrix {
    let usual = |band: usize| {
        level::quantile(quiet.iter().map(|&frame| power[[frame, band]]).filter(|_| quiet.len() >= 8), 0.5)
    };
    Matrix::zeros(power.dim()) + ndarray::Array1::from_iter((0..power.ncols()).map(usual))
}

fn logarithms<D: ndarray::Dimension>(mut powers: ndarray::Array<f32, D>) -> ndarray::Array<f32, D> {
    #[inline(always)]
    fn in_place<S: Simd>(simd: S, cells: &mut [f32]) {
        map_in_place(
            simd,
            cells,
            #[inline(always)]
            |power| ln::<S>(power, 1.0),
        );
    }
    dispatch!(SimdLevel::best().level, simd => in_place(simd, powers.as_slice_memory_order_mut().expect("it owns its cells")));
    powers
}

/// The network's evidence for each state: how near it is to the source's share of a frame, mostly where that is large.
fn fit_to(log_means: &Matrix, shares: ArrayView1<f32>, observed: ArrayView1<f32>, offset: f32) -> Vec<f32> {
    let (own, weights) = (logarithms(&shares * &observed + offset), (&shares + 0.02) / shares.len() as f32);
    let (total, mut costs) = (weights.sum(), Vec::new());
    for means in log_means.rows() {
        let misses = &own - &means;
        let weighed = &misses * &weights;
        let (sum, squares) = (weighed.sum(), weighed.dot(&misses));
        costs.extend(
            GAINS
                .map(|gain| f32::from(gain) * std::f32::consts::LN_2)
                .map(|gain| squares - 2.0 * gain * sum + gain * gain * total),
        );
    }
    let least = costs.iter().copied().fold(f32::MAX, f32::min);
    // Heavy tails leave room for the network's being wrong.
    costs.into_iter().map(|cost| (1.0 + (cost - least) / 4.0).powi(-4)).collect()
}

/// Fills a query with hypotheses in which each source's state is drawn by its chances. The classes are in order.
fn draw(query: &mut Query, proposals: &[Proposal], key: Key) {
    let slots = query.hypotheses.slots();
    for slot in 0..slots {
        let planes = query.hypotheses.planes.iter_mut().skip(slot).step_by(slots);
        let Some(Proposal { class, chances, .. }) = proposals.get(slot) else {
            planes.for_each(|plane| plane.0.fill(EMPTY));
            continue;
        };
        let (mut table, key) = (vec![0; chances.len()], key.child(slot as u32));
        alias::build(&mut chances.clone(), &mut table);
        for (tile, plane) in planes.enumerate() {
            for (number, word) in (tile * TILE..).zip(&mut plane.0) {
                let state = alias::draw(&table, key.child(number as u32).0);
                *word = Source {
                    class: *class as u16,
                    component: (state / STEPS) as u8,
                    gain: GAINS.start() + (state % STEPS) as i8,
                }
                .pack();
            }
        }
    }
}

/// What a query's scored hypotheses say of each source.
#[inline(always)]
fn answers<S: Simd>(simd: S, query: &Query, proposals: &[Proposal], floor: &[f32]) -> Vec<Answer> {
    let (mut weights, bands) = (query.scores().to_vec(), floor.len());
    let (best, temper) = (weights.iter().copied().fold(f32::MIN, f32::max), INDEPENDENT_BANDS / bands as f32);
    map_in_place(
        simd,
        &mut weights,
        #[inline(always)]
        |score| exp::<S>(((score - best) * temper).max(-25.0)),
    );
    let (total, slots) = (ndarray::aview1(&weights).sum(), query.hypotheses.slots());
    let state = |source: Source| usize::from(source.component) * STEPS + (source.gain - GAINS.start()) as usize;
    let mut all = Vec::new();
    for (slot, Proposal { chances, .. }) in proposals.iter().enumerate() {
        let mut sums = vec![[0f32; 2]; chances.len()];
        let planes = query.hypotheses.planes.iter().skip(slot).step_by(slots);
        for (plane, weights) in planes.zip(weights.chunks(TILE)) {
            for (&word, weight) in plane.0.iter().zip(weights) {
                let [sum, count] = &mut sums[state(Source::unpack(word))];
                (*sum, *count) = (*sum + weight, *count + 1.0);
            }
        }
        // A state that was seldom drawn keeps some of the mean weight.
        let (mean, prior) = (total / weights.len() as f32, 0.05);
        all.push(Answer {
            evidence: sums.iter().map(|[sum, count]| (sum / mean + 0.3 * prior) / (count + prior)).collect(),
            components: sums.chunks(STEPS).map(|gains| gains.iter().map(|[sum, _]| sum / total).sum()).collect(),
            shares: vec![0.0; bands],
            power: vec![0.0; bands],
        });
    }
    let (mut reached, mut taken, mut predicted) = (0.5, 0, vec![0.0; bands]);
    for (number, weight) in weights.iter().enumerate() {
        reached += weight * DRAWN as f32 / total;
        let share = (reached as usize - taken) as f32 / DRAWN as f32;
        taken = reached as usize;
        if share == 0.0 {
            continue;
        }
        let parts = || {
            let sources = query.hypotheses.get(number).zip(proposals);
            sources.map(|(source, own)| {
                (2f32.powi(source.gain.into()), own.mixture.means.row_slice(source.component.into()))
            })
        };
        predicted.copy_from_slice(floor);
        for (gain, means) in parts() {
            predicted.iter_mut().zip(means).for_each(|(sum, mean)| *sum += gain * mean);
        }
        for ((gain, means), answer) in parts().zip(&mut all) {
            for (((own, power), mean), predicted) in
                answer.shares.iter_mut().zip(&mut answer.power).zip(means).zip(&predicted)
            {
                *power += share * gain * mean;
                *own += share * gain * mean / predicted;
            }
        }
    }
    all
}
