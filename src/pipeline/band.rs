//! Each event's own frequencies: those in which it stands above its surroundings.

use std::ops::Range;
use std::sync::LazyLock;

use super::detection::SPECTROGRAM_STEP_DB;
use super::stages::Legend;
use crate::events::Event;
use crate::matrix::{Matrix, Rows};

/// The box leaves out this share of the event's power below it, and as much above.
const TAIL: f32 = 0.05;

/// The background is the lower quartile of this many frames, from this many on each side of the event.
const SAMPLED: usize = 32;
const SURROUNDINGS: usize = 128;

/// Noise's mean power is below this many times its lower quartile.
const ABOVE_BACKGROUND: f32 = 4.0;

/// Each band further outside its class's usual range counts this much less, since other sounds may be going on there.
const OUTSIDE: f32 = 0.6;

static POWERS: LazyLock<[f32; 256]> =
    LazyLock::new(|| std::array::from_fn(|level| 10f32.powf((level as f32 - 240.0) * SPECTROGRAM_STEP_DB / 10.0)));

/// The levels of a recording's last two pieces.
#[derive(Default)]
pub struct Recent {
    /// The frame of the recording at which they start.
    first: usize,
    earlier: Matrix<u8>,
    later: Matrix<u8>,
}

impl Recent {
    pub fn push(&mut self, levels: Matrix<u8>) {
        self.first += self.earlier.nrows();
        self.earlier = std::mem::replace(&mut self.later, levels);
    }

    fn row(&self, frame: usize) -> &[u8] {
        match (frame - self.first).checked_sub(self.earlier.nrows()) {
            Some(row) => self.later.row_slice(row),
            None => self.earlier.row_slice(frame - self.first),
        }
    }

    fn held(&self, frames: Range<usize>) -> Range<usize> {
        frames.start.max(self.first)..frames.end.min(self.first + self.earlier.nrows() + self.later.nrows())
    }

    /// The lowest and highest hertz of an event, from as much of it as is held.
    pub fn band(&self, event: &Event, Legend { features, classes, .. }: &Legend) -> Option<[f32; 2]> {
        let start = features.frame_at(event.onset);
        let frames =
            Some(self.held(start..features.frame_at(event.offset).max(start + 1))).filter(|held| !held.is_empty())?;
        let (before, after) =
            (frames.start.saturating_sub(SURROUNDINGS)..frames.start, frames.end..frames.end + SURROUNDINGS);
        let around = self.held(before).chain(self.held(after)).step_by(2 * SURROUNDINGS / SAMPLED);
        let around: Vec<&[u8]> = around.map(|frame| self.row(frame)).collect();
        let (powers, mut means) = (&*POWERS, vec![0.0; features.bands]);
        for frame in frames.clone() {
            means
                .iter_mut()
                .zip(self.row(frame))
                .for_each(|(mean, &level)| *mean += powers[usize::from(level)] / frames.len() as f32);
        }
        let usual = classes
            .iter()
            .find(|(name, _)| *name == event.label)
            .map(|(_, range)| range.map(|hz| features.position(hz)));
        let weight = |band: usize| {
            let centre = band as f32 + 1.0;
            usual.map_or(1.0, |[low, high]| OUTSIDE.powf((low - centre).max(centre - high).max(0.0)))
        };
        let mut levels = Vec::with_capacity(around.len());
        let excess = |(band, mean): (usize, &f32)| {
            levels.clear();
            levels.extend(around.iter().map(|row| row[band]));
            let background = if levels.is_empty() { 0 } else { *levels.select_nth_unstable(around.len() / 4).1 };
            // A sound that never stops is its own background, and is left with a faint copy of its spectrum.
            weight(band) * (mean - ABOVE_BACKGROUND * powers[usize::from(background)]).max(1e-7 * mean)
        };
        let excess: Vec<f32> = means.iter().enumerate().map(excess).collect();
        let tail = TAIL * excess.iter().sum::<f32>();
        let passes = |sum: &mut f32, power: &f32| {
            *sum += power;
            Some(*sum > tail)
        };
        let low = excess.iter().scan(0.0, passes).position(|passed| passed)?;
        let high = excess.len() - 1 - excess.iter().rev().scan(0.0, passes).position(|passed| passed)?;
        Some([low as f32 + 0.5, high as f32 + 1.5].map(|position| features.frequency(position).round()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::features::{Extractor, Features};
    use crate::pipeline::{Kind, levels};

    #[test]
    fn a_band_is_the_events_own_under_a_louder_hum_and_across_a_cut() {
        let features = Features { bands: 64, ..Features::PAPER };
        let tone = |hertz: f64, at: usize| (std::f64::consts::TAU * hertz * at as f64 / 8000.0).sin() as f32;
        let pitch = |at: usize| [0.0, 0.0, 1000.0, 0.0, 0.0, 3000.0, 0.0, 0.0][at / 8000];
        let samples: Vec<f32> = (0..64_000).map(|at| 0.5 * tone(200.0, at) + 0.01 * tone(pitch(at), at)).collect();
        let (all, mut recent) = (levels(&Extractor::new(features).unwrap().transform(&samples)), Recent::default());
        [0..10, 10..170, 170..all.nrows()].into_iter().for_each(|frames| recent.push(all.copy_rows(frames)));
        for (onset, hertz) in [(2.0, 1000.0), (5.0, 3000.0)] {
            let legend = Legend::new(Kind::Sounds, features, ["beep".into()]);
            let [low, high] = recent.band(&Event::new(onset, onset + 1.0, "beep"), &legend).unwrap();
            assert!((0.9 * hertz..hertz).contains(&low) && (hertz..1.1 * hertz).contains(&high), "{low} to {high}");
        }
    }
}
