//! Recognising words in noise with models of clean ones, after Ellis and Barker's "Machine recognition of sounds in
//! mixtures".

mod decode;
mod evidence;
mod mask;
pub(crate) mod observations;
mod rejection;

pub use decode::WordDecoder;
pub(crate) use mask::read_mask;

use crate::matrix::Matrix;

/// How noise is dealt with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// It is not: every cell is taken for the word's
    Plain,
    /// Cells near the noise floor are masked
    MissingData,
    /// The rest are also grouped into fragments, and the search decides whose each one is
    #[default]
    Fragments,
}

/// How words are searched for.
#[derive(Clone, Debug, Default)]
pub struct Search {
    /// How noise is dealt with.
    pub method: Method,
    /// Whether a cell is simply masked or not, rather than by degrees.
    pub hard_mask: bool,
    /// Whether a masked cell says nothing, rather than that the source is below it.
    pub full_marginalisation: bool,
    /// For [`Method::MissingData`] on one recording: a mask in place of the estimated one, with a row for each frame.
    pub mask: Option<Matrix>,
    /// Whether all labellings of the fragments are equally likely, rather than weighed by their cues.
    pub uniform_prior: bool,
    /// Keeps this many hypotheses in each frame, however far behind they are, in place of the model's beam.
    pub tokens: Option<usize>,
}
