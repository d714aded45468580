//! Models, and training them.

use std::path::PathBuf;

use overhear::events::read_recording;
use overhear::train::{Listing, Options, Overrides, Preset, Unlabelled};
use pyo3::prelude::*;

use crate::arguments::{EncoderFile, Samples, choice};
use crate::work::{Run, exception};

/// What has been learned of some classes. It can be pickled.
#[pyclass(frozen, eq, module = "overhear")]
#[derive(PartialEq)]
pub struct Model(pub overhear::Model);

#[pymethods]
impl Model {
    /// Opens the bytes of a model file.
    #[new]
    fn new(data: &[u8]) -> PyResult<Self> {
        overhear::Model::from_bytes(data).map(Self).map_err(exception)
    }

    /// Reads a model file.
    #[staticmethod]
    fn load(path: PathBuf) -> PyResult<Self> {
        overhear::Model::load(path).map(Self).map_err(exception)
    }

    /// The model of ten everyday sounds.
    #[staticmethod]
    fn built_in() -> PyResult<Self> {
        overhear::Model::built_in().map(Self).map_err(exception)
    }

    /// Writes its file, whole or not at all. It replaces no other kind of file.
    fn save(&self, path: PathBuf) -> PyResult<()> {
        self.0.save(path).map_err(exception)
    }

    /// The names of its classes.
    #[getter]
    fn classes(&self) -> Vec<&str> {
        self.0.classes().collect()
    }

    fn __getnewargs__(&self) -> (Vec<u8>,) {
        (self.0.to_bytes(),)
    }

    fn __repr__(&self) -> String {
        format!("<overhear.Model of {}>", self.classes().join(", "))
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Material<'py> {
    inputs: Vec<PathBuf>,
    labels: Vec<PathBuf>,
    background: Vec<PathBuf>,
    clips: Vec<(Samples<'py>, String)>,
    recordings: Vec<(Samples<'py>, PathBuf)>,
    label_column: Option<String>,
    unlabelled: String,
    time_expansion: Option<u32>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Training {
    preset: String,
    guide: bool,
    steps: Option<usize>,
    seed: u64,
    encoder: Option<EncoderFile>,
    sample_rate: Option<u32>,
    frame_ms: Option<f64>,
    bands: Option<usize>,
    low_hz: Option<f32>,
    high_hz: Option<f32>,
}

/// A model, and warnings about the material.
#[pyfunction]
pub fn train(py: Python, material: Material, training: Training, run: Run) -> PyResult<(Model, Vec<String>)> {
    let Material { inputs, labels, background, clips, recordings, label_column, unlabelled, time_expansion } = material;
    let Training { preset, guide, steps, seed, encoder, sample_rate, frame_ms, bands, low_hz, high_hz } = training;
    let unlabelled = choice("unlabelled", &unlabelled, &[("skip", Unlabelled::Skip), ("empty", Unlabelled::Empty)])?;
    let preset = choice("the preset", &preset, &[("default", Preset::Default), ("paper", Preset::Paper)])?;
    let overrides = Overrides { sample_rate, frame_ms, bands, low_hz, high_hz };
    let (options, mut listing) =
        (Options { preset, no_guide: !guide, steps, overrides, seed, ..Options::default() }, Listing::default());
    for (samples, class) in clips {
        listing.add_clip(samples.mono()?, samples.1, Some(&class));
    }
    for (samples, table) in recordings {
        listing.add_recording(samples.mono()?, samples.1, &read_recording(&table).map_err(exception)?);
    }
    run.work(py, &options.cancel.clone(), |report| {
        if !inputs.is_empty() {
            listing.extend(Listing::from_inputs(&inputs, &labels, label_column.as_deref(), unlabelled)?);
        }
        if !background.is_empty() {
            listing.add_background(&background)?;
        }
        listing.set_time_expansion(time_expansion);
        let options = Options { encoder: encoder.map(EncoderFile::open).transpose()?, ..options };
        let trained =
            overhear::train::train(&listing, &options, |at| report(at.stage, at.done as f64, Some(at.total as f64)))?;
        let notes = listing
            .notes()
            .flat_map(|(path, notes)| notes.iter().map(move |note| format!("{}: {note}", path.display())));
        let weak = trained
            .report
            .iter()
            .filter(|class| class.needs_more())
            .map(|class| format!("{} needs more examples", class.name));
        Ok((Model(trained.model), listing.warnings().iter().cloned().chain(notes).chain(weak).collect()))
    })
}
