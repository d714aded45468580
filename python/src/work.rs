//! Long work without the interpreter's lock, which Ctrl-C can stop, and its errors as exceptions.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use overhear::Error;
use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// How often the calling thread looks for signals and reports progress.
const INTERVAL: Duration = Duration::from_millis(50);

/// Takes a stage, how much of it is done, and its whole if that is known.
pub type Report<'a> = &'a (dyn Fn(&'static str, f64, Option<f64>) + Sync);

pub fn exception(error: Error) -> PyErr {
    match &error {
        Error::Io { cause, .. } => std::io::Error::new(cause.kind(), error.to_string()).into(),
        Error::Gpu(_) => PyRuntimeError::new_err(error.to_string()),
        Error::Cancelled => PyKeyboardInterrupt::new_err(()),
        _ => PyValueError::new_err(error.to_string()),
    }
}

/// A pool that is not the global one, whose threads a forked process would lack.
pub fn pool(threads: Option<usize>) -> PyResult<ThreadPool> {
    if threads.is_some_and(|threads| !(1..=1024).contains(&threads)) {
        return Err(PyValueError::new_err("threads must be from 1 to 1024"));
    }
    let pool = ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0)).build();
    pool.map_err(|cause| PyRuntimeError::new_err(cause.to_string()))
}

/// How a call is to run.
#[derive(FromPyObject)]
pub struct Run<'py>(Option<usize>, Option<Bound<'py, PyAny>>);

impl Run<'_> {
    /// Python handles signals only on its main thread, so the caller's thread waits here and calls back. An exception
    /// in either sets `cancel`.
    pub fn work<T: Send>(
        &self,
        py: Python,
        cancel: &AtomicBool,
        work: impl FnOnce(Report) -> overhear::Result<T> + Send,
    ) -> PyResult<T> {
        let (Self(threads, callback), latest) = (self, Mutex::new(None));
        let (pool, (sender, receiver)) = (pool(*threads)?, mpsc::channel::<()>());
        let (receiver, report) = (Mutex::new(receiver), |stage, done, total| {
            *latest.lock().expect("it only holds a copy") = Some((stage, done, total))
        });
        let attend = || {
            py.check_signals()?;
            let progress = latest.lock().expect("it only holds a copy").take();
            callback.iter().zip(progress).try_for_each(|(callback, progress)| callback.call1(progress).map(drop))
        };
        std::thread::scope(|scope| {
            let worker = scope.spawn(|| {
                let _working = sender;
                pool.install(|| work(&report))
            });
            let wait = || receiver.lock().expect("no other thread has it").recv_timeout(INTERVAL);
            let attended = loop {
                let is_over = py.detach(wait) != Err(mpsc::RecvTimeoutError::Timeout);
                let attended = attend();
                if is_over || attended.is_err() {
                    break attended;
                }
            };
            cancel.store(attended.is_err(), Ordering::Relaxed);
            let result = py.detach(|| worker.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            attended.and_then(|()| result.map_err(exception))
        })
    }
}
