//! Python's values as the library's, and events as rows.

use std::path::PathBuf;
use std::sync::Arc;

use numpy::{PyReadonlyArray2, PyUntypedArrayMethods};
use overhear::Event;
use overhear::audio::Input;
use overhear::detect::{Detail, Options};
use overhear::encoder::{Description, Encoder};
use overhear::engine::{Adapter, Backend};
use overhear::events::Thresholds;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::work::exception;

/// Samples with a row for each channel, and their rate.
#[derive(FromPyObject)]
pub struct Samples<'py>(pub PyReadonlyArray2<'py, f32>, pub u32);

impl Samples<'_> {
    pub fn channels(&self) -> PyResult<Vec<&[f32]>> {
        let (all, &[channels, length]) = (self.0.as_slice()?, self.0.shape()) else { unreachable!("it has two axes") };
        Ok((0..channels).map(|channel| &all[channel * length..][..length]).collect())
    }

    pub fn input(&self) -> PyResult<Input<'_>> {
        Ok(Input::Channels(self.channels()?, self.1))
    }

    pub fn mono(&self) -> PyResult<Vec<f32>> {
        self.input()?.load(self.1).map_err(exception)
    }
}

#[derive(FromPyObject)]
pub enum Audio<'py> {
    Samples(Samples<'py>),
    Paths(Vec<PathBuf>),
}

/// The value that a name stands for.
pub fn choice<T: Clone>(what: &str, name: &str, choices: &[(&str, T)]) -> PyResult<T> {
    let names = || Vec::from_iter(choices.iter().map(|choice| choice.0)).join(", ");
    let found = choices.iter().find(|choice| choice.0 == name);
    Ok(found
        .ok_or_else(|| PyValueError::new_err(format!("{what} must be one of {}, not {name:?}", names())))?
        .1
        .clone())
}

pub fn backend(name: &str, adapter: usize) -> PyResult<Backend> {
    type Open = fn(usize) -> overhear::Result<Backend>;
    let choices: [(&str, Open); 4] = [
        ("cpu", |_| Ok(Backend::cpu())),
        ("gpu", |number| Adapter::numbered(number).map(Backend::Gpu)),
        ("gpu-resident", |number| Adapter::numbered(number).map(Backend::GpuResident)),
        ("reference", |_| Ok(Backend::Reference)),
    ];
    choice("the backend", name, &choices)?(adapter).map_err(exception)
}

#[derive(FromPyObject)]
pub struct Settings {
    backend: String,
    adapter: usize,
    particles: Option<usize>,
    seed: u64,
    channel: Option<usize>,
    time_expansion: Option<u32>,
    min_confidence: f32,
    thresholds: Option<PathBuf>,
    doubtful: bool,
    unknown: bool,
    max_gap: Option<f64>,
    levels: bool,
    probabilities: bool,
    encoder: Option<PathBuf>,
}

impl Settings {
    pub fn options(self) -> PyResult<Options> {
        let Self {
            particles,
            seed,
            channel,
            time_expansion,
            min_confidence,
            doubtful,
            unknown,
            max_gap,
            levels,
            encoder,
            ..
        } = self;
        let thresholds = self.thresholds.as_deref().map(Thresholds::read).transpose().map_err(exception)?;
        Ok(Options {
            backend: backend(&self.backend, self.adapter)?,
            thresholds: thresholds.unwrap_or_default(),
            detail: if self.probabilities { Detail::Probabilities } else { Detail::Events },
            particles,
            seed,
            channel,
            time_expansion,
            min_confidence,
            doubtful,
            unknown,
            max_gap,
            levels,
            encoder,
            ..Options::default()
        })
    }
}

#[derive(FromPyObject)]
pub struct EncoderFile {
    path: PathBuf,
    sample_rate: Option<u32>,
    seconds: Option<f64>,
    peak: Option<f32>,
    embedding: Option<String>,
    scores: Option<String>,
}

impl EncoderFile {
    pub fn open(self) -> overhear::Result<Arc<Encoder>> {
        let Self { path, sample_rate, seconds, peak, embedding, scores } = self;
        Encoder::open(&path, &Description { sample_rate, seconds, peak, embedding, scores }).map(Arc::new)
    }
}

/// The columns of `overhear/_results.py`, after the file name.
pub type Row = (f64, f64, String, Option<f32>, Option<f32>, String, Option<f32>, Option<f32>, Option<f32>, Option<f32>);

pub fn row(event: Event) -> Row {
    let clock = event.clock_time.map_or_else(String::new, |clock| format!("{clock:.3}"));
    let [low, high] = [0, 1].map(|edge| event.band_hz.map(|band| band[edge]));
    let Event { onset, offset, label, confidence, level_db, source_db, snr_db, .. } = event;
    (onset, offset, label, confidence, level_db, clock, low, high, source_db, snr_db)
}
