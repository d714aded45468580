//! The options that every recogniser takes.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::detection::Detail;
use crate::engine::Backend;
use crate::error::{Error, Result};
use crate::events::{Event, Thresholds};

/// How to detect.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Where likelihoods are scored.
    pub backend: Backend,
    /// Whether the CPU finishes the filter's work if a GPU is lost or runs out of memory.
    pub fall_back: bool,
    /// Hypotheses per frame, if not the model's own number.
    pub particles: Option<usize>,
    /// Decides every random choice.
    pub seed: u64,
    /// The one channel to listen to, from 0, instead of the mean power of all.
    pub channel: Option<usize>,
    /// How many times slower than life files play, where their metadata does not say.
    pub time_expansion: Option<u32>,
    /// Events of lower confidence are left out.
    pub min_confidence: f32,
    /// So are events below their class's threshold.
    pub thresholds: Thresholds,
    /// Whether to give doubtful events too: those that fall short of the model's own rule for an event.
    pub doubtful: bool,
    /// Seconds from one cut of a long recording to the next, if not the usual.
    pub stream_seconds: Option<f64>,
    /// Whether sounds outside the classes that stand out are events too, labelled `(unknown)`.
    pub unknown: bool,
    /// The longest pause within an event, in seconds, if not each class's own.
    pub max_gap: Option<f64>,
    /// Where the model's encoder is, if not where it was.
    pub encoder: Option<PathBuf>,
    /// Whether each event gets its source's own level, which takes separating them.
    pub levels: bool,
    /// What to keep besides events.
    pub detail: Detail,
    /// Setting this, from any thread, ends the work soon after with [`Error::Cancelled`].
    pub cancel: Arc<AtomicBool>,
}

impl Options {
    pub(crate) fn go_on(&self) -> Result<()> {
        if self.cancel.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    pub(crate) fn keep(&self, event: &Event) -> bool {
        event.confidence >= Some(self.min_confidence) && self.thresholds.keep(&event.label, event.confidence)
    }

    pub(crate) fn want_doubtful(&self, label: &str) -> bool {
        self.doubtful || self.thresholds.0.get(label).is_some_and(|threshold| threshold.doubtful)
    }
}
