//! From samples to band powers, and the levels that make those comparable between recordings.

mod cutter;
pub mod level;
mod mel;
mod partial;

pub(crate) use cutter::{CORE, Cut, Cutter, MARGIN, Spare};
pub use mel::Extractor;
use serde::{Deserialize, Serialize};

use crate::audio::RATES;
use crate::error::{Error, Result, within};

pub const MAX_BANDS: usize = 256;

/// The share of a recording's Nyquist frequency that resamplers and recorders leave flat.
pub(crate) const USABLE: f32 = 0.95;

/// How audio is cut into frames and bands.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Features {
    /// Recordings are resampled to this many hertz.
    pub sample_rate: u32,
    /// Samples in a frame, which is also the size of the FFT.
    pub frame: usize,
    /// Samples from one frame to the next.
    pub hop: usize,
    pub bands: usize,
    /// The outer edges of the first and last bands.
    pub low_hz: f32,
    pub high_hz: f32,
}

impl Features {
    /// The paper's: 8 kHz, a 512-point FFT with 50% overlap, and 23 bands.
    pub const PAPER: Self = Self { sample_rate: 8000, frame: 512, hop: 256, bands: 23, low_hz: 64.0, high_hz: 3800.0 };

    pub fn check(&self) -> Result<()> {
        within("the sample rate", self.sample_rate, *RATES.start(), *RATES.end())?;
        within("the frame's length in samples", self.frame, 32, 1 << 15)?;
        within("the hop's length in samples", self.hop, self.frame / 8, self.frame)?;
        within("the number of bands", self.bands, 1, MAX_BANDS)?;
        within("the highest frequency", self.high_hz, 2.0, self.sample_rate as f32 / 2.0)?;
        within("the lowest frequency", self.low_hz, 0.0, self.high_hz - 1.0)
    }

    /// Seconds from one frame to the next.
    pub fn step(&self) -> f64 {
        self.hop as f64 / f64::from(self.sample_rate)
    }

    /// The nearest whole number of frames to a duration.
    pub fn frames_in(&self, seconds: f64) -> usize {
        (seconds / self.step()).round() as usize
    }

    /// The time at which `frame` takes over from the one before: half a hop before its centre.
    pub fn boundary(&self, frame: usize) -> f64 {
        if frame == 0 { 0.0 } else { frame as f64 * self.step() + self.lead() }
    }

    /// The frame whose [`boundary`](Self::boundary) is nearest to a time.
    pub fn frame_at(&self, seconds: f64) -> usize {
        self.frames_in(seconds - self.lead())
    }

    /// The sample at which a frame starts, in a recording at some rate.
    pub(crate) fn sample_at(&self, frame: usize, sample_rate: u32) -> usize {
        (frame as f64 * self.step() * f64::from(sample_rate)).round() as usize
    }

    fn lead(&self) -> f64 {
        (self.frame - self.hop) as f64 / 2.0 / f64::from(self.sample_rate)
    }

    /// The frequency at a position on the mel scale. Band `b` starts at `b`, peaks at `b + 1` and ends at `b + 2`.
    pub fn frequency(&self, position: f32) -> f32 {
        let ratio = (700.0 + self.high_hz) / (700.0 + self.low_hz);
        (700.0 + self.low_hz) * ratio.powf(position / (self.bands + 1) as f32) - 700.0
    }

    /// The inverse of [`frequency`](Self::frequency).
    pub fn position(&self, hz: f32) -> f32 {
        let mel = |hz: f32| ((700.0 + hz) / (700.0 + self.low_hz)).ln();
        (self.bands + 1) as f32 * mel(hz) / mel(self.high_hz)
    }

    /// The spacing of the FFT's bins.
    pub fn bin_hz(&self) -> f32 {
        self.sample_rate as f32 / self.frame as f32
    }

    /// The bands that a recording at some rate has, which must be some.
    pub(crate) fn bands_in(&self, sample_rate: u32) -> Result<usize> {
        within("the sample rate", sample_rate, *RATES.start(), *RATES.end())?;
        let (bands, low_hz) = (self.bands_within(sample_rate), self.low_hz);
        let none = || {
            format!("a recording at {sample_rate} Hz holds none of the model's bands, which start at {low_hz:.0} Hz")
        };
        if bands > 0 { Ok(bands) } else { Err(Error::Invalid(none())) }
    }

    /// How many of the bands a recording at `sample_rate` holds. The rest are missing data.
    pub fn bands_within(&self, sample_rate: u32) -> usize {
        if sample_rate >= self.sample_rate {
            return self.bands;
        }
        (0..self.bands)
            .take_while(|&band| self.frequency(band as f32 + 1.5) <= USABLE * sample_rate as f32 / 2.0)
            .count()
    }
}

impl std::fmt::Display for Features {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { sample_rate, bands, low_hz, high_hz, .. } = self;
        let milliseconds = 1e3 / self.bin_hz();
        write!(
            out,
            "{bands} bands from {low_hz:.0} to {high_hz:.0} Hz, in frames of {milliseconds:.1} ms at {sample_rate} Hz"
        )
    }
}
