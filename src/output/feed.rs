//! What a live feed's events get that a file's have: a time of day, and sound that can be heard again.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};

use crate::audio;
use crate::clock::Clock;
use crate::error::{Error, Result};
use crate::events::Event;
use crate::file::{fitted, safe_name};

/// The feed's clock is set by the computer's once in this many seconds, if they have come to differ by the second number.
const CHECK: f64 = 60.0;
const TOLERANCE: f64 = 0.25;

/// No sound card runs fast by more than this share, so a feed that does is a file being piped, and keeps its own time.
const FASTEST: f64 = 0.01;

/// Seconds of sound on each side of an event, and the most of the event itself.
const PAD: f64 = 1.0;
const LONGEST: f64 = 60.0;

/// An update comes at most this many seconds after what it tells of.
const LATENESS: f64 = 10.0;

/// The Unix time of a feed's first sample, as it must be for the latest samples to have come when they did. It follows
/// a sound card's drift, lost samples, and a computer that slept.
#[derive(Debug, Default)]
pub struct WallClock {
    /// From each position on, latest last.
    origins: VecDeque<(f64, f64)>,
    /// When the present check began, and the earliest origin that its arrivals allow. Samples come late, never early.
    check: (f64, f64),
}

impl WallClock {
    /// Notes that the feed had reached `position` seconds at the Unix time `now`.
    pub fn arrived(&mut self, position: f64, now: f64) {
        let Some(&(_, origin)) = self.origins.back() else {
            self.origins.push_back((0.0, now - position));
            return self.check = (now, now - position);
        };
        self.check.1 = self.check.1.min(now - position);
        if (now - self.check.0).abs() >= CHECK {
            let shift = self.check.1 - origin;
            if shift > TOLERANCE || (-FASTEST * CHECK - TOLERANCE..-TOLERANCE).contains(&shift) {
                self.origins.push_back((position, self.check.1));
                self.origins.drain(..self.origins.len().saturating_sub(1000));
            }
            self.check = (now, now - position);
        }
    }

    /// The Unix time at a position.
    pub fn at(&self, position: f64) -> f64 {
        let later = self.origins.partition_point(|&(from, _)| from <= position);
        self.origins.get(later.saturating_sub(1)).map_or(0.0, |(_, origin)| origin + position)
    }
}

/// Keeps a feed's last minute, and writes each event from it to `FOLDER/CLASS/TIME.wav`.
#[derive(Debug)]
pub struct FeedClips {
    folder: PathBuf,
    sample_rate: u32,
    /// Each channel's samples from the `first` on.
    recent: Vec<Vec<f32>>,
    first: usize,
    /// The onset of each class that is sounding, and its clip once it has grown too long to wait.
    open: HashMap<String, (f64, Option<Vec<f32>>)>,
}

impl FeedClips {
    pub fn new(folder: &Path, sample_rate: u32) -> Result<Self> {
        std::fs::create_dir_all(folder).map_err(Error::io(folder))?;
        Ok(Self { folder: folder.into(), sample_rate, recent: vec![Vec::new()], first: 0, open: HashMap::new() })
    }

    fn sample(&self, seconds: f64) -> usize {
        (seconds * f64::from(self.sample_rate)).round() as usize
    }

    fn cut(&self, onset: f64, offset: f64) -> Vec<f32> {
        let place = |seconds: f64| self.sample(seconds).saturating_sub(self.first).min(self.recent[0].len());
        let held = place(onset - PAD)..place(offset.min(onset + LONGEST) + PAD);
        let channels: Vec<&[f32]> = self.recent.iter().map(|samples| &samples[held.clone()]).collect();
        audio::downmix(&channels, self.sample_rate).into_owned()
    }

    pub fn push(&mut self, channels: &[Vec<f32>]) {
        let (kept, held) = (self.sample(LONGEST + 2.0 * PAD + LATENESS), self.recent[0].len());
        if held > kept + kept / 4 {
            let is_leaving = |(onset, clip): &(f64, Option<Vec<f32>>)| {
                clip.is_none() && self.sample(onset - PAD) < self.first + held - kept
            };
            let leaving = self.open.iter().filter(|(_, open)| is_leaving(open));
            let clips: Vec<_> =
                leaving.map(|(label, &(onset, _))| (label.clone(), (onset, Some(self.cut(onset, f64::MAX))))).collect();
            self.open.extend(clips);
            self.recent.iter_mut().for_each(|samples| _ = samples.drain(..held - kept));
            self.first += held - kept;
        }
        self.recent.resize(channels.len().max(1), Vec::new());
        self.recent.iter_mut().zip(channels).for_each(|(recent, new)| recent.extend(new));
    }

    pub fn start(&mut self, event: &Event) {
        self.open.insert(event.label.clone(), (event.onset, None));
    }

    /// Writes the event's clip, under the time of its first sample, and never over another.
    pub fn stop(&mut self, event: &Event, onset: Clock) -> Result<PathBuf> {
        let early = self.open.remove(&event.label).and_then(|(_, clip)| clip);
        let samples = early.unwrap_or_else(|| self.cut(event.onset, event.offset));
        let class = self.folder.join(fitted(&safe_name(&event.label), 0));
        std::fs::create_dir_all(&class).map_err(Error::io(&class))?;
        let time = format!("{:.3}", onset.after(-event.onset.min(PAD)));
        let (day, rest) = time.split_once('T').unwrap_or_default();
        let stem = format!("{}_{}", day.replace('-', ""), rest.replace(':', ""));
        let names = (1..)
            .map(|number| class.join(if number == 1 { format!("{stem}.wav") } else { format!("{stem}_{number}.wav") }));
        let path = names.into_iter().find(|path| !path.exists()).unwrap_or_default();
        audio::save(&path, &samples, self.sample_rate).map(|()| path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The error at the end of a day's feed, in blocks of a second that come up to 0.2 s late.
    fn error(true_time: impl Fn(f64) -> f64) -> f64 {
        let mut clock = WallClock::default();
        (1..=86_400)
            .map(f64::from)
            .for_each(|position| clock.arrived(position, true_time(position) + position % 3.0 * 0.1));
        clock.at(86_399.0) - true_time(86_399.0)
    }

    #[test]
    fn the_clock_follows_drift_and_sleep_but_not_a_piped_file() {
        assert!(error(|position| 1e9 + position * 1.0002).abs() < 0.3);
        assert!(error(|position| 1e9 + position * 0.9998).abs() < 0.3);
        assert!(error(|position| 1e9 + position + if position > 5e4 { 3600.0 } else { 0.0 }).abs() < 0.3);
        assert!((error(|position| 1e9 + position / 100.0) - 86_399.0 * 0.99).abs() < 1.0);
    }

    #[test]
    fn an_event_longer_than_the_memory_keeps_its_start() {
        let folder = tempfile::tempdir().unwrap();
        let (mut clips, event) = (FeedClips::new(folder.path(), 1000).unwrap(), Event::new(100.0, 400.0, "rain"));
        for second in 0..402 {
            clips.push(&[vec![second as f32 / 1024.0; 1000]]);
            (second == 102).then(|| clips.start(&event));
            assert!(clips.recent[0].len() < 100_000);
        }
        let path = clips.stop(&event, "2026-05-04T04:30:00-03:00".parse().unwrap()).unwrap();
        assert!(path.ends_with("rain/20260504_042959.000-0300.wav"), "{path:?}");
        let samples = audio::load(&path, 1000).unwrap();
        assert_eq!((samples.len(), samples[0] * 1024.0, samples[61_999] * 1024.0), (62_000, 99.0, 160.0));
    }
}
