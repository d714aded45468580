//! Live feeds.

use std::sync::Mutex;

use overhear::Detector;
use overhear::detect::{SoundListener, Update};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rayon::ThreadPool;

use crate::arguments::{Row, Samples, Settings, row};
use crate::model::Model;
use crate::work::{exception, pool};

#[pyclass(frozen)]
pub struct Listener {
    /// Until the feed is finished.
    feed: Mutex<Option<SoundListener>>,
    pool: ThreadPool,
}

impl Listener {
    /// Whether each update is a start, and its event.
    fn updates(
        &self,
        py: Python,
        work: impl FnOnce(&mut Option<SoundListener>) -> Option<overhear::Result<Vec<Update>>> + Send,
    ) -> PyResult<Vec<(bool, Row)>> {
        let updates = py.detach(|| {
            self.feed.lock().ok().and_then(|mut feed| {
                let feed = &mut *feed;
                self.pool.install(|| work(feed))
            })
        });
        let update = |update: Update| match update {
            Update::Start(event) => (true, row(event)),
            Update::Stop(event) => (false, row(event)),
        };
        Ok(updates
            .ok_or_else(|| PyValueError::new_err("the feed is finished"))?
            .map_err(exception)?
            .into_iter()
            .map(update)
            .collect())
    }
}

#[pymethods]
impl Listener {
    #[new]
    fn new(py: Python, model: &Model, sample_rate: u32, settings: Settings, threads: Option<usize>) -> PyResult<Self> {
        let (options, pool) = (settings.options()?, pool(threads)?);
        let feed = py.detach(|| pool.install(|| Detector::new(model.0.clone(), &options)?.listener(sample_rate)));
        Ok(Self { feed: Mutex::new(Some(feed.map_err(exception)?)), pool })
    }

    fn push(&self, py: Python, samples: Samples) -> PyResult<Vec<(bool, Row)>> {
        let channels = samples.channels()?;
        self.updates(py, |feed| feed.as_mut().map(|feed| feed.push_channels(&channels)))
    }

    fn finish(&self, py: Python) -> PyResult<Vec<(bool, Row)>> {
        self.updates(py, |feed| feed.take().map(SoundListener::finish))
    }
}
