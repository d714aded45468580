//! Grouping tracks into sounds.

use super::tracks::Track;

/// Tracks that start within this many frames of each other have a common onset.
const ONSET: usize = 3;

/// Tracks that seem to come from one source.
#[derive(Clone, Debug)]
pub struct Group<'a> {
    /// The one with the most energy comes first, and stands for them all.
    pub tracks: Vec<&'a Track>,
    /// The first track's frequency, averaged by power.
    pub hz: f32,
    /// The mean power of them all, while the first lasts.
    pub power: f32,
}

impl Group<'_> {
    pub fn leader(&self) -> &Track {
        self.tracks[0]
    }
}

/// Takes tracks in the order that they start, and gives groups in the order that their leaders do.
pub fn groups(tracks: &[Track]) -> Vec<Group<'_>> {
    let energies: Vec<f32> = tracks.iter().map(|track| track.peaks.iter().map(|peak| peak.power).sum()).collect();
    let mut order: Vec<usize> = (0..tracks.len()).collect();
    order.sort_by(|&a, &b| energies[b].total_cmp(&energies[a]));
    let (mut taken, mut groups) = (vec![false; tracks.len()], Vec::new());
    for first in order {
        if std::mem::replace(&mut taken[first], true) {
            continue;
        }
        let leader = &tracks[first];
        let hz = leader.mean(|peak| peak.hz * peak.power) / leader.mean(|peak| peak.power);
        let mut group = Group { tracks: vec![leader], hz, power: energies[first] };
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
    groups.sort_by_key(|group| group.leader().start);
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
