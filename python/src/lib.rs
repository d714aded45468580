//! The native half of the Python package. `overhear/_native.pyi` gives its types.

mod arguments;
mod engine;
mod listener;
mod model;
mod recognise;
mod work;

use std::ffi::OsString;
use std::path::PathBuf;

use overhear::events::read_table;
use pyo3::prelude::*;

use crate::work::exception;

/// Runs the command on these arguments, and returns its exit status.
#[pyfunction]
fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| overhear::cli::main(arguments))
}

/// The scores of one table against another, as JSON.
#[pyfunction]
fn evaluate(py: Python, truth: PathBuf, found: PathBuf) -> PyResult<String> {
    let scores = py.detach(|| overhear::eval::evaluate_labelled(read_table(&truth)?, read_table(&found)?));
    Ok(scores.map_err(exception)?.to_json().to_string())
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{evaluate, main};
    #[pymodule_export]
    use crate::engine::Engine;
    #[pymodule_export]
    use crate::listener::Listener;
    #[pymodule_export]
    use crate::model::{Model, train};
    #[pymodule_export]
    use crate::recognise::{detect, find, separate};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
