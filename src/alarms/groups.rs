//! Grouping tracks into sounds, and judging which of those are alarms.

use std::ops::Range;

use super::tracks::Track;
use crate::model::sigmoid;

/// Tracks that start within this many frames of each other have a common onset.
const ONSET: usize = 3;

/// Repetitions are looked for this many frames, 1.6 s, to each side.
const REACH: usize = 100;

/// Voices, instruments and mains hum have partials below this. Alarms are built to be heard above them.
const LOW_HZ: f32 = 380.0;

/// A bark or a spoken syllable: at most this many frames, below this frequency, and falling by such a share in each frame.
/// A yelping siren falls faster, and a wailing one more slowly.
const CALL_FRAMES: usize = 22;
const CALL_HZ: f32 = 1000.0;
const CALL_FALL: Range<f32> = 0.01..0.05;

/// The log-odds of an alarm are these weights times the terms of [`Group::terms`]. They were chosen on alarms mixed
/// into speech, babble, music and ambience, and against everyday sounds.
const WEIGHTS: [f32; 10] = [-6.3, 1.8, 0.1, 1.6, 0.2, 0.1, 1.2, 0.7, -0.2, 1.0];

/// Tracks that seem to come from one source.
#[derive(Clone, Debug)]
pub struct Group<'a> {
    /// The one with the most energy comes first, and stands for them all.
    pub tracks: Vec<&'a Track>,
    /// The chance that it is an alarm.
    pub chance: f32,
    /// The first track's mean frequency.
    hz: f32,
    /// The mean power of them all, while the first lasts.
    power: f32,
}

/// Groups and judges tracks, which must be in the order that they start. `totals` is each frame's power.
pub fn groups<'a>(tracks: &'a [Track], totals: &[f32]) -> Vec<Group<'a>> {
    let energies: Vec<f32> = tracks.iter().map(|track| track.peaks.iter().map(|peak| peak.power).sum()).collect();
    let mut order: Vec<usize> = (0..tracks.len()).collect();
    order.sort_by(|&a, &b| energies[b].total_cmp(&energies[a]));
    let (mut taken, mut groups) = (vec![false; tracks.len()], Vec::new());
    for first in order {
        if std::mem::replace(&mut taken[first], true) {
            continue;
        }
        let leader = &tracks[first];
        let mut group =
            Group { tracks: vec![leader], chance: 0.0, hz: leader.mean(|peak| peak.hz), power: energies[first] };
        let from = tracks.partition_point(|track| track.start + ONSET < leader.start);
        for other in (from..tracks.len()).take_while(|&other| tracks[other].start + 2 < leader.end()) {
            if !taken[other] && belong_together(leader, &tracks[other]) {
                taken[other] = true;
                group.tracks.push(&tracks[other]);
                group.power += energies[other];
            }
        }
        group.power /= leader.peaks.len() as f32;
        groups.push(group);
    }
    groups.sort_by_key(|group| group.tracks[0].start);
    let usual = totals.iter().sum::<f32>() / totals.len().max(1) as f32;
    let chances: Vec<f32> = groups.iter().map(|group| group.chance_of_alarm(&groups, totals, usual)).collect();
    groups.iter_mut().zip(chances).for_each(|(group, chance)| group.chance = chance);
    groups
}

/// By a common onset and end, or by moving in step at a harmonic ratio or through a shared sweep.
fn belong_together(leader: &Track, other: &Track) -> bool {
    if other.end() > leader.end() + 2 * ONSET {
        return false;
    }
    let (from, to) = (leader.start.max(other.start), leader.end().min(other.end()));
    let hz = |track: &Track, frame: usize| track.peaks[frame - track.start].hz;
    if leader.start.abs_diff(other.start) <= ONSET && leader.end().abs_diff(other.end()) <= 2 * ONSET {
        return true;
    } else if to < from + 3 {
        return false;
    }
    let [first, last] = [from, to - 1].map(|frame| hz(other, frame) / hz(leader, frame));
    let in_step = (first / last - 1.0).abs() < 0.01;
    let sweeps = (hz(leader, from) / hz(leader, to - 1) - 1.0).abs() > 0.025;
    let multiple = 2.0 * first.max(first.recip());
    in_step && (sweeps || (multiple / multiple.round() - 1.0).abs() < 0.01)
}

impl Group<'_> {
    fn chance_of_alarm(&self, all: &[Group], totals: &[f32], usual: f32) -> f32 {
        // A low tone that holds for more than about eight seconds is a machine's hum.
        let leader = self.tracks[0];
        let steady = || leader.peaks.iter().all(|peak| (peak.hz / self.hz - 1.0).abs() < 0.05);
        let frames = leader.peaks.len();
        let fall = (leader.peaks[0].hz / leader.peaks[frames - 1].hz).ln() / frames as f32;
        if self.hz < LOW_HZ
            || (frames <= CALL_FRAMES && self.hz < CALL_HZ && CALL_FALL.contains(&fall))
            || self.power < 1e-3 * usual
            || (self.hz < 1000.0 && frames > 5 * REACH && steady())
        {
            return 0.0;
        }
        let terms = self.terms(all, totals, usual);
        sigmoid(WEIGHTS.iter().zip(terms).map(|(weight, term)| weight * term).sum())
    }

    fn terms(&self, all: &[Group], totals: &[f32], usual: f32) -> [f32; 10] {
        let (leader, frames) = (self.tracks[0], self.tracks[0].peaks.len() as f32);
        let during = totals[leader.start..leader.end()].iter().sum::<f32>() / frames;
        let bends = leader.peaks.windows(3).map(|peaks| (peaks[0].hz - 2.0 * peaks[1].hz + peaks[2].hz).abs());
        let half = leader.peaks.len() / 2;
        let [early, late] =
            [0, half].map(|from| leader.peaks[from..][..half].iter().map(|peak| peak.power).sum::<f32>());
        let from = all.partition_point(|other| other.tracks[0].start + REACH < leader.start);
        let near = all[from..].iter().take_while(|other| other.tracks[0].start < leader.end() + REACH);
        let alike = near.filter(|other| {
            (other.hz / self.hz - 1.0).abs() < 0.012 && (0.3..3.3).contains(&(other.power / self.power))
        });
        let low = self.tracks.iter().filter(|track| track.peaks[0].hz < LOW_HZ);
        let low: f32 = low.map(|track| track.mean(|peak| peak.power)).sum();
        [
            1.0,
            // Height, duration, and the duration with its repetitions.
            (self.hz / 1000.0).ln().min(1.0),
            frames.min(120.0).ln(),
            (alike.map(|other| other.tracks[0].peaks.len()).sum::<usize>() as f32).clamp(frames.min(120.0), 120.0).ln(),
            // Prominence over the neighbouring bins, over all that sounds with it, and over the recording.
            leader.mean(|peak| peak.prominence_db).min(30.0) / 10.0,
            (self.power / during).clamp(1e-3, 1.0).ln(),
            (self.power / usual).min(1.0).ln(),
            // Wavering of pitch, which sirens and bells have and most notes lack; dying away; and low partials.
            ((bends.sum::<f32>() / frames / self.hz + 5e-4).ln() + 6.0).max(0.0),
            (early / late).ln().clamp(0.0, 2.0),
            (10.0 * low / self.power).min(1.0),
        ]
    }
}
