//! Choosing the sample rate, band range and frame length from the training material.

use rayon::prelude::*;

use super::listing::{Entry, Listing};
use crate::audio::RATES;
use crate::error::{Result, within};
use crate::features::{Extractor, Features, USABLE, level};
use crate::matrix::{Matrix, Rows};

const FILES_PER_CLASS: usize = 9;

/// The most of each file that is looked at.
const SECONDS: f64 = 60.0;

/// A band is in use where it rises to this share of a sound's strongest band: within 20 dB.
const IN_USE: f32 = 0.01;

const USUAL_RATES: [u32; 7] = [16_000, 24_000, 32_000, 48_000, 96_000, 192_000, 384_000];

/// Feature settings that the user has fixed. The rest follow the data.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overrides {
    /// In hertz.
    pub sample_rate: Option<u32>,
    /// A frame's length in milliseconds.
    pub frame_ms: Option<f64>,
    /// The number of mel bands.
    pub bands: Option<usize>,
    /// The lower edge of the first.
    pub low_hz: Option<f32>,
    /// The upper edge of the last.
    pub high_hz: Option<f32>,
}

/// Where one example of a class lives.
struct Extent {
    sample_rate: f32,
    low_hz: f32,
    high_hz: f32,
    seconds: f32,
}

impl Overrides {
    /// `features`, with whatever is fixed here in place of its own.
    pub(super) fn apply(&self, features: Features) -> Result<Features> {
        let sample_rate = self.sample_rate.unwrap_or(features.sample_rate);
        let milliseconds = self.frame_ms.unwrap_or(1e3 * features.frame as f64 / f64::from(features.sample_rate));
        within("a frame's length in milliseconds", milliseconds, 0.05, 2000.0)?;
        let hop = (milliseconds * f64::from(sample_rate) / 2e3).round() as usize;
        let features = Features {
            sample_rate,
            frame: 2 * hop,
            hop,
            bands: self.bands.unwrap_or(features.bands),
            low_hz: self.low_hz.unwrap_or(features.low_hz),
            high_hz: self.high_hz.unwrap_or(features.high_hz.min(USABLE * sample_rate as f32 / 2.0)),
        };
        features.check().map(|()| features)
    }
}

/// The narrowest range and lowest rate that cover every class, and frames of about a fifth of the usual event.
pub fn choose(listing: &Listing, overrides: &Overrides) -> Result<Features> {
    let survey = |class: usize| {
        let files: Vec<&Entry> = listing.entries.iter().filter(|entry| entry.role.classes().contains(&class)).collect();
        let extents =
            files.iter().step_by(files.len().div_ceil(FILES_PER_CLASS).max(1)).map(|entry| extent(entry, class));
        Ok(extents.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect::<Vec<Extent>>())
    };
    let classes: Vec<_> = (0..listing.classes.len()).into_par_iter().map(survey).collect();
    let classes = classes.into_iter().collect::<Result<Vec<_>>>()?;
    // A quantile within each class ignores odd files, and another across classes can then be an extreme.
    let typical = |pick: fn(&Extent) -> f32, within: f32, across: f32| {
        let heard = classes.iter().filter(|extents| !extents.is_empty());
        level::quantile(heard.map(|extents| level::quantile(extents.iter().map(pick), within)), across)
    };
    let recorded = (typical(|extent| extent.sample_rate, 0.5, 1.0) as u32).max(*RATES.start());
    let needed = overrides.high_hz.unwrap_or((1.2 * typical(|extent| extent.high_hz, 0.5, 1.0)).max(7600.0));
    let enough = USUAL_RATES.into_iter().find(|&rate| USABLE * rate as f32 / 2.0 >= needed);
    let sample_rate = overrides.sample_rate.unwrap_or(enough.map_or(recorded, |rate| rate.min(recorded)));
    let high_hz = needed.min(USABLE * sample_rate.min(recorded) as f32 / 2.0);
    let low_hz = (0.6 * typical(|extent| extent.low_hz, 0.5, 0.0)).min(high_hz / 4.0);
    // A few low bands cost little, and the fundamentals there tell voices and music from the classes.
    let low_hz = if low_hz < 500.0 { 40.0 } else { low_hz };
    let samples = (typical(|extent| extent.seconds, 0.5, 0.25) / 5.0).min(0.064) * sample_rate as f32;
    let frame = 1 << samples.log2().round().clamp(8.0, 11.0) as usize;
    let (low_hz, high_hz) = (low_hz.round(), high_hz.floor());
    overrides.apply(Features { sample_rate, frame, hop: frame / 2, bands: 64, low_hz, high_hz })
}

/// The frequencies that a class uses in a file, and the length of its events there. Silence has no extent.
fn extent(entry: &Entry, class: usize) -> Result<Option<Extent>> {
    let own = entry.role.events().iter().filter(|event| event.0 == class);
    let events: Vec<(f64, f64)> = own.map(|event| (event.1, event.2)).collect();
    let start = events.iter().map(|event| (event.0 - SECONDS / 2.0).max(0.0)).reduce(f64::min).unwrap_or(0.0);
    let mut reader = entry.input.open(None)?;
    let (sample_rate, mut samples) = (reader.sample_rate, Vec::new());
    while reader.position() < start && reader.read()?.is_some() {}
    let start = reader.position();
    while reader.position() < start + SECONDS
        && let Some(more) = reader.read()?
    {
        samples.extend_from_slice(more);
    }
    let features =
        Features { sample_rate, frame: 512, hop: 256, bands: 48, low_hz: 0.0, high_hz: sample_rate as f32 / 2.0 };
    samples.resize(samples.len().max(features.frame), 0.0);
    let power = Extractor::new(features)?.power(&samples, sample_rate)?;
    let totals = level::totals(&power);
    let (peaks, seconds) = if events.is_empty() {
        let runs = level::runs(level::sounding(&totals), features.frames_in(level::PAUSE));
        let seconds = runs.iter().map(|run| run.len() as f32 * features.step() as f32).fold(0.0, f32::max);
        (band_quantiles(&power, 0.995), seconds)
    } else {
        // A recording has its own background, and only what rises above that is the class's.
        let mut during = Matrix::default((0, features.bands));
        for &(onset, offset) in &events {
            let [from, to] = [onset, offset].map(|time| features.frame_at(time - start));
            during.push_cells(power.copy_rows(from.min(power.nrows())..(to + 1).min(power.nrows())).cells());
        }
        let excess = |(peak, usual): (f32, f32)| if peak > 10.0 * usual { peak } else { 1e-4 * peak };
        let peaks = band_quantiles(&during, 0.95).into_iter().zip(band_quantiles(&power, 0.3)).map(excess).collect();
        (peaks, level::quantile(events.iter().map(|event| (event.1 - event.0) as f32), 0.5))
    };
    let least = IN_USE * level::quantile(peaks.iter().copied(), 1.0);
    let used = level::runs(peaks.iter().map(|&peak| peak > least), features.bands);
    Ok(used.first().map(|bands| Extent {
        sample_rate: sample_rate as f32,
        low_hz: features.frequency(bands.start as f32),
        high_hz: features.frequency(bands.end as f32 + 1.0),
        seconds,
    }))
}

fn band_quantiles(power: &Matrix, share: f32) -> Vec<f32> {
    (0..power.ncols()).map(|band| level::quantile(power.column_cells(band), share)).collect()
}
