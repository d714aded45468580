//! The way from files, samples and live feeds to events, once for every recogniser.

mod accumulate;
mod band;
mod batches;
mod detection;
mod live;
mod options;
mod recogniser;
mod stages;
mod threshold;
pub mod tones;

pub use accumulate::append_pooled;
pub use detection::{Detail, Detection, Mark, SPECTROGRAM_STEP_DB, Spectrogram, levels};
pub use live::{Listener, Update};
pub use options::Options;
pub use recogniser::Recogniser;
pub use stages::{Decoder, Inferred, Kind, Legend, Piece, Plan, Stages};
pub use threshold::{FrameScores, LEVELS, ThresholdDecoder};
