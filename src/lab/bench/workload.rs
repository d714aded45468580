//! The synthetic job that every backend is timed on.

use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;

use crate::engine::{Likelihood, Query, Source};
use crate::error::{Result, within};
use crate::features::MAX_BANDS;
use crate::filter::{FilterSpec, Key, Posterior, Stream};
use crate::matrix::{Matrix, Rows};
use crate::model::{Density, MAX_CLASSES, Mixture, Moves};

const COMPONENTS: usize = 32;

/// Random classes of 32 components, of which two sound in every frame.
#[derive(Clone, Debug)]
pub struct Workload {
    /// The classes, for the log-domain density.
    pub mixtures: Vec<Mixture>,
}

impl Workload {
    pub const MOVES: Moves = Moves {
        max_sources: 4,
        birth: 0.05,
        death: 0.05,
        inject: false,
        lowest_gain: -2,
        highest_gain: 2,
        gain_step: 0.0625,
        temper: 0.2,
        subsample: Some(64),
    };

    /// The same classes for the same sizes.
    pub fn new(classes: usize, bands: usize) -> Result<Self> {
        Self::check(classes, bands)?;
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        let mixture = |_| {
            let means = Matrix::from_shape_fn((COMPONENTS, bands), |_| rng.random_range(-1.75f32..1.75).exp());
            let variances = means.mapv(|mean| mean * mean * rng.random_range(0.1..1.0));
            Mixture::new(vec![1.0 / COMPONENTS as f32; COMPONENTS], means, variances, 0.5)
        };
        Ok(Self { mixtures: (0..classes).map(mixture).collect() })
    }

    pub(super) fn check(classes: usize, bands: usize) -> Result<()> {
        within("the number of classes", classes, 2, MAX_CLASSES)?;
        within("the number of bands", bands, 1, MAX_BANDS)
    }

    /// The mean probability that a filter gave to the sounding classes.
    pub fn recall(&self, posterior: &Posterior) -> f64 {
        let frames = posterior.presence.row_slices().enumerate();
        let sum: f32 = frames.flat_map(|(frame, row)| self.sounding(frame).map(|class| row[class])).sum();
        f64::from(sum) / (2 * posterior.presence.nrows()) as f64
    }

    pub fn filter_spec(&self, particles: usize) -> FilterSpec<'_> {
        let smoothing = Some([Self::MOVES.birth / self.mixtures.len() as f32, Self::MOVES.death / 2.0]);
        FilterSpec { density: Density::Log, mixtures: &self.mixtures, moves: Self::MOVES, smoothing, particles }
    }

    /// The two classes that sound in a frame. One changes every 50 frames, and the other every 70.
    pub fn sounding(&self, frame: usize) -> [usize; 2] {
        let half = self.mixtures.len() / 2;
        [frame / 50 % half, half + frame / 70 % half]
    }

    /// A stream with a faint floor, and evidence that favours the sounding classes.
    pub fn stream(&self, number: usize, frames: usize) -> Stream {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(number as u64 + 1);
        let bands = self.mixtures[0].means.ncols();
        let mut power = Matrix::zeros((frames, bands));
        for (frame, row) in power.row_slices_mut().enumerate() {
            for class in self.sounding(frame) {
                let mean = self.mixtures[class].means.row_slice(rng.random_range(..COMPONENTS));
                row.iter_mut().zip(mean).for_each(|(power, mean)| *power += mean);
            }
        }
        let evidence = |(frame, class): (usize, usize)| if self.sounding(frame).contains(&class) { 0.5 } else { -1.5 };
        let evidence = Some(Matrix::from_shape_fn((frames, self.mixtures.len()), evidence));
        Stream {
            key: Key::new(0, number as u64),
            power,
            floor: Matrix::from_elem((frames, bands), 1e-3),
            floor_spread: 0.15,
            evidence,
        }
    }

    /// Random two-source hypotheses about the first frame of a stream.
    pub fn query(&self, likelihood: &Likelihood, number: usize, particles: usize) -> Result<Query> {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(number as u64);
        let (stream, half) = (self.stream(number, 1), self.mixtures.len() as u16 / 2);
        let mut query = Query::new(likelihood, particles);
        stream.observe(0, &mut query.frame);
        for index in 0..particles {
            let sources = [0, half].map(|first| Source {
                class: first + rng.random_range(..half),
                component: rng.random_range(..COMPONENTS as u8),
                gain: rng.random_range(-2..=2),
            });
            query.set(index, &sources)?;
        }
        Ok(query)
    }
}
