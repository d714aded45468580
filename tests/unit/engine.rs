use crate::engine::{Backend, Engine, Likelihood, Query, Source, reference};
use crate::matrix::Matrix;
use crate::model::{Density, MAX_POWER, MAX_SPREAD, MIN_POWER, Mixture};
use rand::prelude::*;

use super::common::{adapter, cpus, rng};
use crate::engine::hypotheses::GAINS;

const CLASSES: u16 = 9;
const COMPONENTS: u8 = 5;

/// Powers whose logarithms are uniform over some decades.
#[derive(Clone, Copy, Debug)]
struct Decades(f32, f32);

const ORDINARY: Decades = Decades(-3.0, 0.0);
const EXTREME: Decades = Decades(-14.0, 5.0);

impl Decades {
    fn draw(self, rng: &mut impl Rng) -> f32 {
        10f32.powf(rng.random_range(self.0..self.1)).min(MAX_POWER)
    }
}

fn likelihood(density: Density, bands: usize, slots: usize, powers: Decades, rng: &mut impl Rng) -> Likelihood {
    let mixture = |_| {
        let means = Matrix::from_shape_fn((COMPONENTS.into(), bands), |_| powers.draw(rng));
        let most = if density == Density::Log && powers.0 < -10.0 { 0.99 * MAX_SPREAD } else { 1.0 };
        let variances = means.mapv(|mean| mean * mean * most * Decades(-2.0, 0.0).draw(rng));
        Mixture::new(vec![1.0 / f32::from(COMPONENTS); COMPONENTS.into()], means, variances, 0.0)
    };
    Likelihood::new(density, &(0..CLASSES).map(mixture).collect::<Vec<_>>(), slots).unwrap()
}

fn query(likelihood: &Likelihood, len: usize, power: &[f32], floor: &[f32], rng: &mut impl Rng) -> Query {
    let mut query = Query::new(likelihood, len);
    query.frame.observe(power);
    query.frame.set_floor(floor, 0.15);
    // Stretches with few sources exercise the kernels that are specialised for them.
    for index in 0..len {
        let most = query.hypotheses.slots().saturating_sub(index / 40 % 9);
        let source = |rng: &mut dyn Rng| Source {
            class: rng.random_range(..CLASSES),
            component: rng.random_range(..COMPONENTS),
            gain: rng.random_range(GAINS),
        };
        let sources: Vec<Source> = (0..rng.random_range(0..=most)).map(|_| source(rng)).collect();
        query.set(index, &sources).unwrap();
    }
    query
}

fn assert_match_the_oracle(engines: &[Engine], batch: &[Query], case: &str) {
    let exact = |query: &Query, index: usize| {
        reference::score(engines[0].likelihood(), &query.frame, &query.hypotheses.get(index).collect::<Vec<_>>())
    };
    let expected: Vec<Vec<f64>> =
        batch.iter().map(|query| (0..query.scores().len()).map(|index| exact(query, index)).collect()).collect();
    for engine in engines {
        // The second round reuses the scorer's buffers, with the queries in another order.
        let (mut scorer, mut batch) = (engine.scorer(), batch.to_vec());
        let mut reversed: Vec<Query> = batch.iter().rev().take(3).cloned().collect();
        scorer.score(&mut reversed).unwrap();
        scorer.score(&mut batch).unwrap();
        for (query, expected) in batch.iter().zip(&expected).chain(reversed.iter().zip(expected.iter().rev())) {
            for (index, (&found, expected)) in query.scores().iter().zip(expected).enumerate() {
                let close = (f64::from(found) - expected).abs() <= 1e-3 + 1e-4 * expected.abs();
                assert!(close, "{case} on {}: hypothesis {index} scored {found}, not {expected}", engine.backend());
            }
        }
    }
}

fn engines(backends: &[Backend], likelihood: &Likelihood) -> Vec<Engine> {
    backends.iter().map(|backend| Engine::new(backend, likelihood.clone()).unwrap()).collect()
}

fn check_every_shape_and_power(backends: &[Backend]) {
    let rng = &mut rng(1);
    for density in [Density::Linear, Density::Log] {
        for (bands, slots) in [(1, 8), (3, 1), (17, 16), (23, 8), (32, 4), (33, 8), (70, 8), (256, 8)] {
            for powers in [ORDINARY, EXTREME] {
                let likelihood = likelihood(density, bands, slots, powers, rng);
                let [power, floor] = [(); 2].map(|()| (0..bands).map(|_| powers.draw(rng)).collect::<Vec<_>>());
                let batch = [
                    query(&likelihood, 401, &power, &floor, rng),
                    query(&likelihood, 1, &power, &[], rng),
                    query(&likelihood, 0, &power, &[], rng),
                    query(&likelihood, 257, &vec![0.0; bands], &[], rng),
                    query(&likelihood, 255, &vec![1.0; bands], &[], rng),
                    query(&likelihood, 17, &vec![f32::INFINITY; bands], &[], rng),
                    query(&likelihood, 256, &power[..bands / 2], &floor, rng),
                ];
                assert_match_the_oracle(
                    &engines(backends, &likelihood),
                    &batch,
                    &format!("{density:?}, {bands} bands, {powers:?}"),
                );
            }
        }
    }
}

fn check_a_million(backends: &[Backend]) {
    let rng = &mut rng(2);
    for density in [Density::Linear, Density::Log] {
        let likelihood = likelihood(density, 5, 8, ORDINARY, rng);
        let batch = [1_048_576, 4097, 65_535, 3]
            .map(|len| query(&likelihood, len, &[0.1, 0.02, 0.5, 1e-3, 0.3], &[1e-3; 5], rng));
        assert_match_the_oracle(&engines(backends, &likelihood), &batch, "a million");
    }
}

#[test]
fn the_oracle_gives_hand_worked_values() {
    let mixtures = [Mixture::single(&[1.0], &[0.5]), Mixture::single(&[0.5], &[0.25])];
    let sources = [Source { class: 0, component: 0, gain: 0 }, Source { class: 1, component: 0, gain: 1 }];
    let score = |density: Density, power: f32, floor: &[f32], sources: &[Source]| {
        let likelihood = Likelihood::new(density, &mixtures, 2).unwrap();
        let mut frame = Query::new(&likelihood, 0).frame;
        frame.observe(&[power]);
        frame.set_floor(floor, 0.125);
        reference::score(&likelihood, &frame, sources)
    };
    // m = 2 + 1 + 2 * 0.5 = 4, and v = 0.125 * 4 + 0.5 + 4 * 0.25 = 2.
    assert!((score(Density::Linear, 6.0, &[2.0], &sources) - -0.5 * (2f64.ln() + 2.0)).abs() < 1e-9);
    let expected = -0.5 * (0.145f64.ln() + 5.0 * (1.0 + 1.5f64.ln().powi(2) / 0.58).ln());
    assert!((score(Density::Log, 6.0, &[2.0], &sources) - expected).abs() < 1e-6);
    // Digital silence is exactly what the empty hypothesis predicts.
    assert!((score(Density::Linear, 0.0, &[], &[]) + f64::from(MIN_POWER).ln()).abs() < 1e-6);
}

#[test]
fn every_simd_level_matches_the_oracle() {
    check_every_shape_and_power(&[cpus(), vec![Backend::Reference]].concat());
}

#[test]
fn every_simd_level_matches_the_oracle_on_a_million_hypotheses() {
    check_a_million(&cpus());
}

#[test]
fn the_gpu_matches_the_oracle() {
    let Some(adapter) = adapter() else { return };
    check_every_shape_and_power(&[Backend::Gpu(adapter)]);
}

#[test]
fn the_gpu_matches_the_oracle_on_a_million_hypotheses() {
    let Some(adapter) = adapter() else { return };
    check_a_million(&[Backend::Gpu(adapter)]);
}

#[test]
fn the_gpu_matches_the_oracle_on_either_side_of_the_limit_of_narrow_indices() {
    let Some(adapter) = adapter() else { return };
    for classes in [2047 / 23, 2047 / 23 + 1, 1024] {
        let mixture = |class: usize| {
            let means = Matrix::from_shape_fn((23, 2), |(component, band)| 1.0 + (class + 3 * component + band) as f32);
            Mixture::new(vec![1.0 / 23.0; 23], means.clone(), means, 0.0)
        };
        let likelihood = Likelihood::new(Density::Log, &(0..classes).map(mixture).collect::<Vec<_>>(), 3).unwrap();
        let mut query = Query::new(&likelihood, classes);
        query.frame.observe(&[30.0, 50.0]);
        (0..classes)
            .for_each(|class| query.set(class, &[Source { class: class as u16, component: 22, gain: 8 }]).unwrap());
        assert_match_the_oracle(&engines(&[Backend::Gpu(adapter.clone())], &likelihood), &[query], "many classes");
    }
}

#[test]
fn work_past_a_gpu_dispatch_is_split() {
    let Some(adapter) = adapter() else { return };
    let rng = &mut rng(3);
    let likelihood = likelihood(Density::Log, 6, 3, ORDINARY, rng);
    let batch = [700, 0, 5000, 1, 767, 0, 300].map(|len| query(&likelihood, len, &[ORDINARY.draw(rng); 6], &[], rng));
    let mut engine = Engine::new(&Backend::Gpu(adapter), likelihood).unwrap();
    engine.gpu.as_mut().unwrap().max_tiles = 3;
    assert_match_the_oracle(&[engine], &batch, "split");
}

#[test]
fn indices_and_queries_that_do_not_fit_are_refused() {
    let [small, large] = [3, 40].map(|bands| likelihood(Density::Log, bands, 1, ORDINARY, &mut rng(4)));
    let (mut query, good) = (Query::new(&small, 1), Source { class: 0, component: 0, gain: 0 });
    for bad in [Source { class: CLASSES, ..good }, Source { component: COMPONENTS, ..good }, Source { gain: 9, ..good }]
    {
        assert!(query.set(0, &[bad]).is_err());
    }
    assert!(query.set(1, &[good]).is_err() && query.set(0, &[good, good]).is_err());
    assert!(Engine::new(&Backend::cpu(), large).unwrap().scorer().score(&mut [query]).is_err());
}
