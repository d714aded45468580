//! The likelihood engine, for filters written in Python.

use std::sync::Mutex;

use numpy::ndarray::{Array2, ArrayView2, ArrayView3, aview1, s};
use numpy::{IntoPyArray, PyArray2, PyReadonlyArray2, PyReadonlyArray3};
use overhear::engine::{Backend, Likelihood, Query};
use overhear::model::Density;
use pyo3::prelude::*;
use rayon::ThreadPool;
use rayon::prelude::*;

use crate::arguments::{backend, choice};
use crate::work::{exception, pool};

/// A frame's hypotheses are cut into parts that stay in the cache from packing to scoring.
const PART: usize = 4096;

/// Where threads or a GPU share the work, parts go to the engine together until they have about this many hypotheses.
const BATCH: usize = 1 << 20;

#[pyclass(frozen)]
pub struct Engine {
    engine: overhear::engine::Engine,
    /// Without one, the calling thread does the work, which spares waking another.
    pool: Option<ThreadPool>,
    /// Those of the last call, whose memory the next can use.
    queries: Mutex<Vec<Query>>,
}

#[derive(FromPyObject)]
enum Indices<'py> {
    Long(PyReadonlyArray3<'py, i64>),
    Short(PyReadonlyArray3<'py, i32>),
}

impl Engine {
    fn install<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        match &self.pool {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }

    fn run<T: Copy + Into<i64> + Sync>(
        &self,
        (indices, gains): (ArrayView3<T>, Option<ArrayView3<i32>>),
        [frames, floors]: [ArrayView2<f32>; 2],
        spread: f32,
    ) -> overhear::Result<Array2<f32>> {
        let (count, len, _) = indices.dim();
        let (mut scores, part) = (Array2::zeros((count, len)), len.div_ceil(len.div_ceil(PART).max(1)));
        // A last part that would be short overlaps the one before it.
        let starts = (0..len.max(1)).step_by(part.max(1)).map(|start| start.min(len - part));
        let parts = Vec::from_iter((0..count).flat_map(|frame| starts.clone().map(move |start| (frame, start))));
        let size = if self.pool.is_some() { BATCH / part.max(1) } else { 1 };
        let mut queries = self.queries.try_lock().map(|mut kept| std::mem::take(&mut *kept)).unwrap_or_default();
        queries.retain(|query| query.scores().len() == part);
        queries.resize_with(size.min(parts.len()), || Query::new(self.engine.likelihood(), part));
        let mut scorer = self.engine.scorer();
        scorer.parallel = self.pool.is_some();
        let set = |(query, &(frame, start)): (&mut Query, &(usize, usize))| {
            query.frame.observe(&frames.row(frame).to_vec());
            query.frame.set_floor(&floors.row(frame).to_vec(), spread);
            let own = s![frame, start..start + part, ..];
            query.set_all(indices.slice(own), gains.as_ref().map(|gains| gains.slice(own)))
        };
        for parts in parts.chunks(size) {
            let batch = &mut queries[..parts.len()];
            if scorer.parallel {
                batch.par_iter_mut().zip(parts).try_for_each(set)?;
            } else {
                batch.iter_mut().zip(parts).try_for_each(set)?;
            }
            scorer.score(batch)?;
            for (query, &(frame, start)) in batch.iter().zip(parts) {
                scores.slice_mut(s![frame, start..start + part]).assign(&aview1(query.scores()));
            }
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
        let is_alone = threads == Some(1) && matches!(engine.backend(), Backend::Cpu(_));
        Ok(Self { engine, pool: (!is_alone).then(|| pool(threads)).transpose()?, queries: Mutex::default() })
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
                py.detach(|| self.install(|| self.run((indices, gains), observed, spread)))
            }
            Indices::Short(indices) => {
                let indices = indices.as_array();
                py.detach(|| self.install(|| self.run((indices, gains), observed, spread)))
            }
        };
        Ok(scores.map_err(exception)?.into_pyarray(py))
    }
}
