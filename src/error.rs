//! The library's one error type.

use std::io;
use std::path::{Path, PathBuf};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Everything that can go wrong. Each message is one line that names the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused to read or write a path.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the operating system said.
        cause: io::Error,
    },
    /// A recording, model, table or folder does not hold what it should.
    #[error("{}: {problem}", path.display())]
    Content {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// A setting or argument is out of range.
    #[error("{0}")]
    Invalid(String),
    /// The GPU cannot be used, or stopped working.
    #[error("{0}")]
    Gpu(String),
    /// The caller asked for the work to stop.
    #[error("cancelled")]
    Cancelled,
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        |cause| Self::Io { path: path.to_owned(), cause }
    }

    /// The message, less the path that it starts with.
    pub(crate) fn problem(&self) -> String {
        match self {
            Self::Io { cause, .. } => cause.to_string(),
            Self::Content { problem, .. } => problem.clone(),
            other => other.to_string(),
        }
    }

    pub(crate) fn content(path: &Path, problem: impl ToString) -> Self {
        Self::Content { path: path.to_owned(), problem: problem.to_string() }
    }
}

/// Refuses a value outside its range, NaN included.
pub(crate) fn within<T: PartialOrd + std::fmt::Display>(name: &str, value: T, low: T, high: T) -> Result<()> {
    if value >= low && value <= high {
        Ok(())
    } else {
        Err(Error::Invalid(format!("{name} must be from {low} to {high}, not {value}")))
    }
}

/// The same for several values.
pub(crate) fn all_within<T: PartialOrd + std::fmt::Display + Copy>(
    name: &str,
    values: impl IntoIterator<Item = T>,
    low: T,
    high: T,
) -> Result<()> {
    values.into_iter().try_for_each(|value| within(name, value, low, high))
}

/// Refuses two sizes that should be equal, naming both.
pub(crate) fn same_size(name: &str, found: usize, expected: usize) -> Result<()> {
    if found == expected { Ok(()) } else { Err(Error::Invalid(format!("expected {expected} {name}, found {found}"))) }
}
