//! Detecting, finding and separating.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::PathBuf;

use numpy::{IntoPyArray, PyArray1, PyArray2};
use overhear::audio::{self, Input, Recording};
use overhear::detect::{Detection, Options, Recogniser, Stages};
use overhear::events::read_recording;
use overhear::find::{Examples, Finder};
use overhear::separate::{Method, Separator, detector, known_events, supported};
use overhear::{Detector, Error};
use pyo3::prelude::*;

use crate::arguments::{Audio, EncoderFile, Row, Samples, Settings, choice, row};
use crate::model::Model;
use crate::work::{Report, Run, exception};

/// What results call samples that came from no file.
const NAMELESS: &str = "audio";

/// The recordings of a call, and warnings about what could not be searched.
struct Sources<'a> {
    files: Vec<Recording>,
    inputs: Vec<Input<'a>>,
    warnings: Vec<String>,
}

impl<'a> Sources<'a> {
    fn new(py: Python, audio: &'a Audio, options: &Options) -> PyResult<Self> {
        let paths = match audio {
            Audio::Samples(samples) => {
                return Ok(Self { files: Vec::new(), inputs: vec![samples.input()?], warnings: Vec::new() });
            }
            Audio::Paths(paths) => paths,
        };
        let mut skipped = Vec::new();
        let files = py.detach(|| audio::find(paths, &mut skipped)).map_err(exception)?;
        let inputs = files.iter().map(|file| Input::file(file.path.clone(), options.time_expansion)).collect();
        Ok(Self { files, inputs, warnings: skipped.iter().map(|entry| entry.error.to_string()).collect() })
    }

    fn name(&self, number: usize) -> String {
        self.files.get(number).map_or(NAMELESS, |file| &file.name).to_owned()
    }

    /// A recording that cannot be read is an error only if it is the only one.
    fn hear<S: Stages>(&self, recogniser: &Recogniser<S>, report: Report) -> overhear::Result<Heard> {
        let mut all = Vec::new();
        recogniser.detect_inputs(
            &self.inputs,
            |seconds| report("listening", seconds, None),
            |_, found| {
                all.push(found);
                ControlFlow::Continue(())
            },
        )?;
        if let [Err(_)] = all[..] {
            all.remove(0)?;
        }
        Ok((recogniser.classes(), recogniser.frame_seconds(), all))
    }

    fn found<'py>(&self, py: Python<'py>, (classes, step, all): Heard) -> Found<'py> {
        let record = |(number, found): (usize, overhear::Result<Detection>)| {
            let (read, notes) = (
                found.is_ok(),
                found.as_ref().map_or_else(|cause| vec![cause.to_string()], |found| found.notes.clone()),
            );
            let Detection { duration, events, probabilities, .. } = found.unwrap_or_default();
            let probabilities =
                probabilities.map(|levels| levels.mapv(|level| f32::from(level) / 255.0).into_pyarray(py));
            (self.name(number), duration, read, notes, events.into_iter().map(row).collect(), probabilities)
        };
        (classes, step, all.into_iter().enumerate().map(record).collect(), self.warnings.clone())
    }
}

/// The classes, the seconds from frame to frame, and each recording's result.
type Heard = (Vec<String>, f64, Vec<overhear::Result<Detection>>);

/// As `overhear/_native.pyi` has them.
type Record<'py> = (String, f64, bool, Vec<String>, Vec<Row>, Option<Bound<'py, PyArray2<f32>>>);
type Found<'py> = (Vec<String>, f64, Vec<Record<'py>>, Vec<String>);
type Stem<'py> = Bound<'py, PyArray1<f32>>;
type Separated<'py> = (BTreeMap<String, Stem<'py>>, Stem<'py>, usize, u32, String, Vec<Row>);

#[pyfunction]
pub fn detect<'py>(py: Python<'py>, audio: Audio, model: &Model, settings: Settings, run: Run) -> PyResult<Found<'py>> {
    let options = settings.options()?;
    let sources = Sources::new(py, &audio, &options)?;
    let heard =
        run.work(py, &options.cancel, |report| sources.hear(&Detector::new(model.0.clone(), &options)?, report))?;
    Ok(sources.found(py, heard))
}

#[pyfunction]
pub fn find<'py>(
    py: Python<'py>,
    audio: Audio,
    given: (Vec<PathBuf>, Vec<(Samples, String)>, Option<String>),
    encoder: Option<EncoderFile>,
    settings: Settings,
    run: Run,
) -> PyResult<Found<'py>> {
    let (paths, clips, column) = given;
    let (options, mut examples) = (settings.options()?, Examples::default());
    let mut sources = Sources::new(py, &audio, &options)?;
    for (samples, class) in clips {
        examples.add_clip(samples.mono()?, samples.1, &class);
    }
    let rate = if let Audio::Samples(samples) = &audio { Some(samples.1) } else { None };
    let heard = run.work(py, &options.cancel, |report| {
        for path in &paths {
            match rate.filter(|_| path.is_file() && !audio::is_audio(path)) {
                Some(rate) => examples.add_recording(sources.inputs[0].load(rate)?, rate, &read_recording(path)?)?,
                None => examples.read(path, &sources.files, column.as_deref())?,
            }
        }
        examples.encoder = encoder.map(EncoderFile::open).transpose()?;
        sources.hear(&Finder::for_inputs(&examples, &sources.inputs, &options)?, report)
    })?;
    sources.warnings.extend_from_slice(examples.warnings());
    Ok(sources.found(py, heard))
}

#[pyfunction]
pub fn separate<'py>(
    py: Python<'py>,
    audio: Audio,
    model: &Model,
    how: (Option<PathBuf>, String),
    settings: Settings,
    run: Run,
) -> PyResult<Separated<'py>> {
    let (table, method) = how;
    let methods = [("combined", Method::Combined), ("network", Method::Network), ("engine", Method::Engine)];
    let (method, options) = (choice("the method", &method, &methods)?, settings.options()?);
    let sources = Sources::new(py, &audio, &options)?;
    let (stems, events) = run.work(py, &options.cancel, |report| {
        let [input] = &sources.inputs[..] else {
            return Err(Error::Invalid("separate takes one recording at a time".into()));
        };
        let mut events = match &table {
            Some(table) => known_events(table, sources.files.first())?,
            None => {
                let detector = detector(model.0.clone(), &Options { particles: None, ..options.clone() })?;
                supported(sources.hear(&detector, report)?.2.remove(0)?.events)
            }
        };
        Ok((Separator::new(&model.0, method, &options)?.separate_input(input, &mut events)?, events))
    })?;
    let classes = stems.classes.into_iter().map(|(class, stem)| (class, stem.into_pyarray(py))).collect();
    Ok((
        classes,
        stems.rest.into_pyarray(py),
        stems.channels,
        stems.sample_rate,
        sources.name(0),
        events.into_iter().map(row).collect(),
    ))
}
