//! Counts and names the overlapping sounds in a one-microphone recording.
//!
//! [`train`](train::train) learns a [`Model`] from clips. A [`Detector`] runs it over recordings, on a
//! [`Backend`](engine::Backend), and gives [`Event`]s.
//!
//! ```
//! use overhear::train::{Listing, Options, train};
//! use overhear::{Detector, synth};
//!
//! let clips = tempfile::tempdir()?;
//! synth::write_clips(clips.path(), 12)?;
//! let options = Options { no_guide: true, ..Options::default() };
//! let model = train(&Listing::from_folders(clips.path())?, &options, |_progress| ())?.model;
//!
//! let (samples, _truth) = synth::figure_3(0);
//! let detector = Detector::new(model, &Default::default())?;
//! let events = detector.detect(&samples, synth::SAMPLE_RATE)?.events;
//! let labels: Vec<&str> = events.iter().map(|event| event.label.as_str()).collect();
//! assert_eq!(labels, ["dog", "bird", "dog"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`find`], [`alarms`] and [`words`] are three more recognisers, [`separate`] gives each source alone, and [`engine`] scores hypotheses for a filter of your own. All
//! parallel work runs on the current rayon pool, and no result depends on its size. The library never prints or exits.
//!
//! The Cargo features `gpu` (the GPU backends), `encoder` (the ONNX runtime) and `cli` (the command, which needs `gpu`) are on by default.

#![warn(missing_docs)]
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports, unused_variables))]

pub mod alarms;
pub mod audio;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod clock;
pub mod encoder;
pub mod engine;
mod error;
pub mod eval;
pub mod events;
mod features;
mod file;
mod filter;
pub mod find;
mod fragments;
mod gmm;
mod guide;
mod hmm;
#[cfg(feature = "cli")]
mod lab;
mod masks;
mod matrix;
pub mod model;
#[cfg(feature = "cli")]
mod output;
mod pipeline;
pub mod separate;
mod sounds;
pub mod synth;
pub mod train;
pub mod words;

/// The options and results of every recogniser.
pub mod detect {
    #[doc(hidden)]
    pub use crate::pipeline::Stages;
    pub use crate::pipeline::{Detail, Detection, Listener, Mark, Options, Recogniser, Spectrogram, Update};

    /// A [`Detector`](crate::Detector)'s listener.
    pub type SoundListener = Listener<crate::sounds::Sounds>;
}

pub use clock::Clock;
pub use error::{Error, Result};
pub use events::Event;
pub use matrix::Matrix;
pub use model::Model;
pub use sounds::Detector;

#[cfg(test)]
extern crate self as overhear;
#[cfg(test)]
#[path = "../tests/unit/mod.rs"]
mod testing;
