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
//! Below them, [`filter`] is the particle filter and [`engine`] scores its hypotheses. All parallel work runs on the
//! current rayon pool, and no result depends on its size. The library never prints or exits.

#![warn(missing_docs)]

pub mod alarms;
pub mod audio;
pub mod bench;
pub mod clips;
mod clock;
pub mod detect;
pub mod engine;
mod error;
pub mod eval;
pub mod events;
pub mod features;
pub mod filter;
pub mod fragments;
mod gmm;
mod grid;
pub mod guide;
pub mod hmm;
pub mod mix;
pub mod model;
mod output;
pub mod plot;
pub mod report;
pub mod results;
pub mod simulate;
pub mod synth;
pub mod train;
pub mod words;

pub use clock::Clock;
pub use detect::Detector;
pub use error::{Error, Result};
pub use events::Event;
pub use grid::Grid;
pub use model::Model;
pub use output::AtomicFile;

#[cfg(test)]
extern crate self as overhear;
#[cfg(test)]
#[path = "../tests/it/support.rs"]
mod testing;
