//! The likelihood engine, for filters written in Python.

use std::sync::Mutex;

use numpy::ndarray::{Array2, ArrayView2, ArrayView3, aview1};
use numpy::{IntoPyArray, PyArray2, PyReadonlyArray2, PyReadonlyArray3};
use overhear::engine::{Likelihood, Query};
use overhear::model::Density;
use pyo3::prelude::*;
use rayon::ThreadPool;
use rayon::prelude::*;

use crate::arguments::{backend, choice};
use crate::work::{exception, pool};

/// Frames go to the engine together until they have about this many hypotheses.
const BATCH: usize = 1 << 20;

#[pyclass(frozen)]
pub struct Engine {
    engine: overhear::engine::Engine,
    pool: ThreadPool,
    /// Those of the last call, whose memory the next can use.
    queries: Mutex<Vec<Query>>,
}

#[derive(FromPyObject)]
enum Indices<'py> {
    Long(PyReadonlyArray3<'py, i64>),
    Short(PyReadonlyArray3<'py, i32>),
}

impl Engine {
    fn run<T: Copy + Into<i64> + Sync>(
        &self,
        (indices, gains): (ArrayView3<T>, Option<ArrayView3<i32>>),
        [frames, floors]: [ArrayView2<f32>; 2],
        spread: f32,
    ) -> overhear::Result<Array2<f32>> {
        let (count, len, _) = indices.dim();
        let (mut scores, size) = (Array2::zeros((count, len)), count.min(BATCH / len.max(1)).max(1));
        let mut queries = self.queries.try_lock().map(|mut kept| std::mem::take(&mut *kept)).unwrap_or_default();
        queries.retain(|query| query.scores().len() == len);
        queries.resize_with(size, || Query::new(self.engine.likelihood(), len));
        let mut scorer = self.engine.scorer();
        for first in (0..count).step_by(size) {
            let batch = &mut queries[..size.min(count - first)];
            batch.par_iter_mut().zip(first..count).try_for_each(|(query, frame)| {
                query.frame.observe(&frames.row(frame).to_vec());
                query.frame.set_floor(&floors.row(frame).to_vec(), spread);
                let of_frame = numpy::ndarray::s![frame, .., ..];
                query.set_all(indices.slice(of_frame), gains.as_ref().map(|gains| gains.slice(of_frame)))
            })?;
            scorer.score(batch)?;
            batch.iter().zip(first..).for_each(|(query, frame)| scores.row_mut(frame).assign(&aview1(query.scores())));
        }
        _ = self.queries.try_lock().map(|mut kept| *kept = queries);
        Ok(scores)
    }
}

#[pymethods]
impl Engine {
    #[new]
    fn new(
        means: PyReadonlyArray2<f32>,
        variances: PyReadonlyArray2<f32>,
        density: &str,
        slots: usize,
        device: (String, usize),
        threads: Option<usize>,
    ) -> PyResult<Self> {
        let density = choice("the density", density, &[("linear", Density::Linear), ("log", Density::Log)])?;
        let likelihood =
            Likelihood::of_gaussians(density, means.as_array(), variances.as_array(), slots).map_err(exception)?;
        let engine = overhear::engine::Engine::new(&backend(&device.0, device.1)?, likelihood).map_err(exception)?;
        Ok(Self { engine, pool: pool(threads)?, queries: Mutex::default() })
    }

    /// Every array has a row for each frame.
    fn score<'py>(
        &self,
        py: Python<'py>,
        indices: Indices,
        gains: Option<PyReadonlyArray3<i32>>,
        frames: PyReadonlyArray2<f32>,
        floors: PyReadonlyArray2<f32>,
        spread: f32,
    ) -> PyResult<Bound<'py, PyArray2<f32>>> {
        let (gains, observed) = (gains.as_ref().map(|gains| gains.as_array()), [frames.as_array(), floors.as_array()]);
        let scores = match &indices {
            Indices::Long(indices) => {
                let indices = indices.as_array();
                py.detach(|| self.pool.install(|| self.run((indices, gains), observed, spread)))
            }
            Indices::Short(indices) => {
                let indices = indices.as_array();
                py.detach(|| self.pool.install(|| self.run((indices, gains), observed, spread)))
            }
        };
        Ok(scores.map_err(exception)?.into_pyarray(py))
    }
}
