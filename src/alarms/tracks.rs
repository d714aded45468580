//! Spectral peaks, tracked through time.

use crate::features::{Extractor, Features};
use crate::matrix::{Matrix, from_cells};

/// The frames that sinusoids are tracked in. The classifier has learned from these, and suits no others.
pub const TRACKING: Features =
    Features { sample_rate: 16_000, frame: 512, hop: 256, bands: 1, low_hz: 0.0, high_hz: 7600.0 };

/// A peak stands at least this many decibels above the mean level of the bins within `NEIGHBOURS` of it.
const PROMINENT_DB: f32 = 7.0;
const NEIGHBOURS: usize = 10;

/// The peaks that are followed in each frame, most prominent first.
const MAX_PEAKS: usize = 14;

/// Tracks of fewer frames are chance.
const SHORTEST: usize = 4;

/// A track's place in one frame.
#[derive(Clone, Copy, Debug, Default)]
pub struct Peak {
    pub hz: f32,
    pub power: f32,
    pub prominence_db: f32,
}

/// A sinusoid, with a peak in each frame from `start`.
#[derive(Clone, Debug)]
pub struct Track {
    pub start: usize,
    pub peaks: Vec<Peak>,
}

impl Track {
    pub fn end(&self) -> usize {
        self.start + self.peaks.len()
    }

    pub fn mean(&self, of: impl Fn(&Peak) -> f32) -> f32 {
        self.peaks.iter().map(of).sum::<f32>() / self.peaks.len() as f32
    }

    /// Where it should be in the next frame, if its sweep goes on.
    fn expected_hz(&self) -> f32 {
        match self.peaks[..] {
            [.., before, last] => last.hz + 0.5 * (last.hz - before.hz),
            _ => self.peaks[0].hz,
        }
    }
}

/// A stretch of sound, and its sinusoids.
pub struct Analysis {
    /// In the order that they start.
    pub tracks: Vec<Track>,
    /// Each frame's power, on the same scale as theirs.
    pub totals: Vec<f32>,
    /// The decibels in each frame and bin.
    pub levels: Matrix,
    pub bin_hz: f32,
}

/// A float's bits are its logarithm to within 0.3 dB.
const DB_PER_BIT: f32 = 3.0103 / (1 << 23) as f32;

pub fn decibels(power: f32) -> f32 {
    ((power + 1e-12).to_bits() as i32 - 1f32.to_bits() as i32) as f32 * DB_PER_BIT
}

pub fn analyse(extractor: &Extractor, samples: &[f32]) -> Analysis {
    let features = extractor.features();
    let (bins, bin_hz) = ((features.high_hz / features.bin_hz()) as usize, features.bin_hz());
    let (mut done, mut alive, mut totals): (Vec<Track>, Vec<Track>, Vec<f32>) = Default::default();
    let (mut sums, mut peaks) = (Vec::new(), Vec::new());
    let mut levels = Vec::with_capacity(samples.len() / features.hop * bins);
    extractor.spectra(samples, |power| {
        let frame = totals.len();
        levels.extend(power[..bins].iter().map(|&power| decibels(power)));
        find_peaks(&power[..bins], &levels[frame * bins..], bin_hz, &mut sums, &mut peaks);
        totals.push(power.iter().sum());
        // The most prominent peaks choose first.
        for &peak in &peaks {
            let miss = |track: &Track| (track.expected_hz() - peak.hz).abs();
            let waiting =
                alive.iter_mut().filter(|track| track.end() == frame && miss(track) < bin_hz + 0.02 * peak.hz);
            match waiting.min_by(|a, b| miss(a).total_cmp(&miss(b))) {
                Some(track) => track.peaks.push(peak),
                None => alive.push(Track { start: frame, peaks: vec![peak] }),
            }
        }
        done.extend(alive.extract_if(.., |track| track.end() <= frame).filter(|track| track.peaks.len() >= SHORTEST));
    });
    done.extend(alive.into_iter().filter(|track| track.peaks.len() >= SHORTEST));
    done.sort_by_key(|track| track.start);
    Analysis { tracks: done, totals, levels: from_cells(bins, levels), bin_hz }
}

fn find_peaks(power: &[f32], levels: &[f32], bin_hz: f32, sums: &mut Vec<f32>, peaks: &mut Vec<Peak>) {
    sums.clear();
    sums.extend(levels.iter().scan(0.0, |sum, level| Some(std::mem::replace(sum, *sum + level))));
    peaks.clear();
    for bin in 3..power.len().saturating_sub(2) {
        let (from, to) = (bin.saturating_sub(NEIGHBOURS).max(2), (bin + NEIGHBOURS + 1).min(power.len() - 1));
        let prominence_db = levels[bin] - (sums[to] - sums[from]) / (to - from) as f32;
        if (prominence_db > PROMINENT_DB) & (power[bin] > power[bin - 1]) & (power[bin] >= power[bin + 1]) {
            // Under a Hann window, the neighbours' magnitudes give a sinusoid's place between the bins.
            let [below, at, above] = [power[bin - 1], power[bin], power[bin + 1]].map(f32::sqrt);
            let hz = (bin as f32 + 2.0 * (above - below) / (below + 2.0 * at + above)) * bin_hz;
            peaks.push(Peak { hz, power: power[bin - 1..=bin + 1].iter().sum(), prominence_db });
        }
    }
    peaks.sort_unstable_by(|a, b| b.prominence_db.total_cmp(&a.prominence_db));
    peaks.truncate(MAX_PEAKS);
}
