//! Recognising words in noise with models of clean ones, after Ellis and Barker's "Machine recognition of sounds in
//! mixtures".

mod decode;
mod doubt;
mod evidence;
mod mask;
mod picture;
pub mod train;

pub use decode::{Decoder, Decoding};
pub use mask::read_mask;

use crate::detect::Detail;
use crate::engine::Backend;
use crate::grid::Grid;
use crate::hmm::Pruning;

/// How noise is dealt with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Method {
    /// It is not: every cell is taken for the word's
    Plain,
    /// Cells near the noise floor are masked
    MissingData,
    /// The rest are also grouped into fragments, and the search decides whose each one is
    #[default]
    Fragments,
}

/// A method's constants, chosen on training words mixed with training noise.
struct Tuning {
    /// The log-chance of entering a word.
    entry: f32,
    beam: f32,
    /// A cell this far above the noise floor is as likely the source's as not, and the log-odds rise by the slope for
    /// each decibel more. Fragments can be rejected later, so that method masks less.
    middle_db: f32,
    slope: f32,
    /// The weight of a masked cell against one of the source's.
    alpha: f32,
}

impl Method {
    fn tuning(self) -> Tuning {
        match self {
            Self::Plain => Tuning { entry: -150.0, beam: 1000.0, middle_db: 0.0, slope: 0.0, alpha: 1.0 },
            Self::MissingData => Tuning { entry: -120.0, beam: 300.0, middle_db: 8.0, slope: 0.4, alpha: 2.0 },
            Self::Fragments => Tuning { entry: -35.0, beam: 150.0, middle_db: 3.0, slope: 0.7, alpha: 1.0 },
        }
    }
}

/// How to decode.
#[derive(Clone, Debug)]
pub struct Options {
    /// Where cells are scored.
    pub backend: Backend,
    /// How noise is dealt with.
    pub method: Method,
    /// Whether a cell is simply masked or not, rather than by degrees.
    pub hard_mask: bool,
    /// Whether a masked cell says nothing, rather than that the source is below it.
    pub full_marginalisation: bool,
    /// For [`Method::MissingData`] on one recording: a mask in place of the estimated one, with a row for each frame.
    pub mask: Option<Grid>,
    /// Whether all labellings of the fragments are equally likely, rather than weighed by their cues.
    pub uniform_prior: bool,
    /// The pruning, if not the usual.
    pub pruning: Option<Pruning>,
    /// The one channel to listen to, from 0, instead of the mean of all.
    pub channel: Option<usize>,
    /// Words of lower confidence are left out.
    pub min_confidence: f32,
    /// What to keep besides words. The probabilities are the winning mask: each band's chance of being a source's.
    /// A spectrogram has two bytes for each band: the levels, and then the marks of [`Decoding::marks`].
    pub detail: Detail,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            backend: Backend::cpu(),
            method: Method::default(),
            hard_mask: false,
            full_marginalisation: false,
            mask: None,
            uniform_prior: false,
            pruning: None,
            channel: None,
            min_confidence: 0.0,
            detail: Detail::Events,
        }
    }
}
