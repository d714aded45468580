//! The simulation of Potamitis's paper: its Tables 1 and 2, and its Figure 2.

mod world;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rayon::prelude::*;
use serde::Serialize;
use world::World;
pub use world::{Generator, SECTION, SOURCES, STEPS};

use crate::engine::Backend;
use crate::error::{Result, within};
use crate::eval::Counting;
use crate::filter::{Filter, FilterSpec, Key, Stream, exact};
use crate::matrix::{Matrix, Rows};
use crate::model::{Density, Moves};

/// The particle counts of the paper's tables.
pub const PARTICLES: [usize; 4] = [50, 100, 150, 1500];

/// The paper's percentages of right counts and right classes, for each of [`PARTICLES`]: first with birth and
/// death, and then without.
const PUBLISHED: [[[f64; 2]; 2]; 4] = [
    [[77.41, 94.74], [77.57, 94.34]],
    [[91.16, 98.12], [91.01, 98.29]],
    [[92.20, 98.29], [91.44, 98.41]],
    [[92.20, 98.44], [91.42, 98.51]],
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "filter", rename_all = "snake_case")]
pub enum Method {
    /// The paper's.
    Particle { particles: usize, birth_and_death: bool },
    /// Bayes's rule over every set and component, knowing how often the set jumps and to what, but not when.
    Exact,
}

/// A percentage over the runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Percentage {
    pub mean: f64,
    /// Its standard deviation from run to run.
    pub deviation: f64,
    /// The paper's mean, where it has one.
    pub published: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub method: Method,
    /// Table 1: steps with the right number of sources.
    pub right_count: Percentage,
    /// Table 2: steps with the right classes, among those.
    pub right_classes: Percentage,
    /// Figure 2, top: the number of sources that it found in each step of the first run.
    pub first_run: Vec<usize>,
    /// Figure 2, bottom: the mean size of that number's error in each step.
    pub mean_error: Vec<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Simulation {
    pub generator: Generator,
    /// The true number of sources in each step of the first run.
    pub first_run: Vec<usize>,
    /// The particle filters, and then the exact one. All see the same runs.
    pub rows: Vec<Row>,
}

/// Runs every filter on `runs` random worlds.
pub fn simulate(generator: Generator, runs: usize, seed: u64) -> Result<Simulation> {
    within("the number of runs", runs, 1, 10_000)?;
    let variants =
        |particles: usize| [true, false].map(|birth_and_death| Method::Particle { particles, birth_and_death });
    let methods: Vec<Method> = PARTICLES.into_iter().flat_map(variants).chain([Method::Exact]).collect();
    let draw = |run: u64| World::draw(generator, &mut Xoshiro256PlusPlus::seed_from_u64(seed.rotate_left(32) ^ run));
    let worlds: Vec<World> = (0..runs as u64).map(draw).collect();
    let row = |(index, &method): (usize, &Method)| {
        let answers =
            worlds.par_iter().enumerate().map(|(run, world)| answer(method, world, Key::new(seed, run as u64)));
        Ok(summarise(method, &worlds, &answers.collect::<Result<Vec<_>>>()?, PUBLISHED.as_flattened().get(index)))
    };
    let rows = methods.iter().enumerate().map(row).collect::<Result<_>>()?;
    Ok(Simulation { generator, first_run: worlds[0].truth.row_slices().map(count).collect(), rows })
}

fn answer(method: Method, world: &World, key: Key) -> Result<Matrix<bool>> {
    let Method::Particle { particles, birth_and_death } = method else {
        let chain = exact::Chain { jump: 1.0 / SECTION as f64, targets: World::set_chances(), ..Default::default() };
        return Ok(exact::filter(&chain, &world.set_likelihoods())?.answer);
    };
    let paper = Moves::paper(SOURCES);
    let moves = if birth_and_death { paper } else { Moves { birth: 0.0, death: 0.0, ..paper } };
    let filter = Filter::new(
        &Backend::cpu(),
        &FilterSpec { density: Density::Linear, mixtures: &world.mixtures, moves, smoothing: None, particles },
    )?;
    Ok(filter.run(&[Stream::new(key, world.observed.clone())])?.remove(0).answer)
}

fn summarise(method: Method, worlds: &[World], answers: &[Matrix<bool>], published: Option<&[f64; 2]>) -> Row {
    let mut mean_error = vec![0.0; STEPS];
    let mut countings = vec![Counting::default(); worlds.len()];
    for ((world, answer), counting) in worlds.iter().zip(answers).zip(&mut countings) {
        for ((truth, found), error) in world.truth.row_slices().zip(answer.row_slices()).zip(&mut mean_error) {
            counting.add(1, count(truth), count(found), truth.iter().zip(found).filter(|&(&a, &b)| a && b).count());
            *error += count(truth).abs_diff(count(found)) as f64 / worlds.len() as f64;
        }
    }
    let percentage = |measure: fn(&Counting) -> Option<f64>, table: usize| {
        let values: Vec<f64> = countings.iter().filter_map(measure).map(|share| 100.0 * share).collect();
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64;
        Percentage { mean, deviation: variance.sqrt(), published: published.map(|tables| tables[table]) }
    };
    let (right_count, right_classes) = (percentage(Counting::right_count, 0), percentage(Counting::right_classes, 1));
    Row { method, right_count, right_classes, first_run: answers[0].row_slices().map(count).collect(), mean_error }
}

fn count(sounding: &[bool]) -> usize {
    sounding.iter().filter(|&&on| on).count()
}
