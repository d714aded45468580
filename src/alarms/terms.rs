//! What the classifier is told of a group of tracks: its own shape, its partials, how exactly it repeats, and the groups
//! round it. Nothing depends on the recording's level, or on sound more than 1.6 s from the group.
//!
//! The weights in `models/` were learned from these very terms, so any change here needs `scripts/alarms` run again.

use super::groups::Group;
use super::tracks::{Analysis, Peak, Track, decibels};
use crate::matrix::{Matrix, Rows, from_cells, moving_average};

/// Repetitions and neighbours are looked for this many frames, 1.6 s, to each side.
const REACH: usize = 100;

/// Voices, instruments and mains hum have partials below this. Alarms are built to be heard above them.
const LOW_HZ: f32 = 380.0;

/// Not even a siren that is running up is judged below this.
const LOWEST_HZ: f32 = 320.0;

/// A steady tone below this frequency that holds for more frames than this, eight seconds, is a machine's hum.
pub const HUM: (f32, usize) = (1000.0, 500);

/// A group with less than this share of the power round it is not judged.
const FAINTEST: f32 = 3e-3;

/// Where other partials are looked for, as multiples of the leader's frequency.
const RATIOS: [f32; 9] = [1.0 / 3.0, 0.5, 2.0 / 3.0, 0.75, 1.25, 4.0 / 3.0, 1.5, 2.0, 3.0];

/// A track's spectrum is sampled in at most this many of its frames.
const SAMPLED: usize = 24;

/// Levels that are further apart than this many decibels are simply different.
const DIFFERENT_DB: f32 = 20.0;

/// The terms of a group alone, and all of its terms.
const OWN: usize = 24 + 2 * RATIOS.len() + 6 + 11;
pub const TERMS: usize = 2 * OWN + 16;

/// The positions of the groups that could be alarms, and a row of terms for each.
pub fn describe(analysis: &Analysis, groups: &[Group]) -> (Vec<usize>, Matrix) {
    let usual = moving_average(&from_cells(1, analysis.totals.clone()), REACH);
    let usual = |group: &Group| usual[[group.leader().start + group.leader().peaks.len() / 2, 0]] + 1e-20;
    let could_be = |group: &Group| {
        let peaks = &group.leader().peaks;
        let steady = || peaks.iter().all(|peak| (peak.hz / group.hz - 1.0).abs() < 0.05);
        let hum = group.hz < HUM.0 && peaks.len() > HUM.1 && steady();
        group.hz >= LOWEST_HZ && group.power >= FAINTEST * usual(group) && !hum
    };
    let positions: Vec<usize> = (0..groups.len()).filter(|&at| could_be(&groups[at])).collect();
    let judged: Vec<&Group> = positions.iter().map(|&at| &groups[at]).collect();
    let (by_bin, mut own) = (by_bin(&analysis.levels), Vec::with_capacity(judged.len() * OWN));
    for group in &judged {
        own.extend(shape(analysis, group, usual(group)));
        own.extend(RATIOS.iter().flat_map(|&ratio| partial(analysis, group.leader(), ratio)));
        own.extend(surroundings(analysis, group.leader()));
        own.extend(repetition(&by_bin, analysis, group.leader()));
    }
    let (own, mut terms) = (from_cells(OWN, own), Vec::with_capacity(judged.len() * TERMS));
    // Leaders are in the order that they start, so those that are still near only need to be told from those that left.
    let (mut near, mut waiting) = (Vec::new(), (0..judged.len()).peekable());
    for (at, group) in judged.iter().enumerate() {
        let leader = group.leader();
        near.extend(std::iter::from_fn(|| {
            waiting.next_if(|&other| judged[other].leader().start < leader.end() + REACH)
        }));
        near.retain(|&other| judged[other].leader().end() + REACH > leader.start);
        let others = near.iter().take_while(|&&other| judged[other].leader().start < leader.end() + REACH);
        terms.extend(own.row_slice(at));
        let others = others.filter(|&&other| other != at).map(|&other| (judged[other], own.row_slice(other)));
        neighbours(group, others, &mut terms);
    }
    (positions, from_cells(TERMS, terms))
}

/// A row of levels for each bin, with silence for [`REACH`] frames at both ends.
fn by_bin(levels: &Matrix) -> Matrix {
    let mut rows = Matrix::from_elem((levels.ncols(), levels.nrows() + 2 * REACH), decibels(0.0));
    rows.slice_mut(ndarray::s![.., REACH..REACH + levels.nrows()]).assign(&levels.t());
    rows
}

fn bin(analysis: &Analysis, hz: f32) -> usize {
    ((hz / analysis.bin_hz + 0.5) as usize).min(analysis.levels.ncols() - 1)
}

fn sampled(track: &Track) -> impl ExactSizeIterator<Item = (usize, &Peak)> {
    let frames = track.peaks.iter().enumerate().step_by(track.peaks.len().div_ceil(SAMPLED));
    frames.map(|(frame, peak)| (track.start + frame, peak))
}

/// A series' weighted mean, slope, and the spread round that line.
fn line(values: &[f32], weights: &[f32]) -> [f32; 3] {
    let total: f32 = weights.iter().sum();
    let mean = |of: &dyn Fn(f32, f32) -> f32| {
        values.iter().zip(weights).enumerate().map(|(at, (&value, weight))| weight * of(at as f32, value)).sum::<f32>()
            / total
    };
    let (middle, level) = (mean(&|at, _| at), mean(&|_, value| value));
    let slope = mean(&|at, value| (at - middle) * (value - level)) / (mean(&|at, _| (at - middle).powi(2)) + 1e-6);
    [level, slope, mean(&|at, value| (value - level - slope * (at - middle)).powi(2)).sqrt()]
}

/// How far a series is, by weighted mean, from the midpoint of its values `span` before and after.
fn bend(values: &[f32], weights: &[f32], span: usize) -> f32 {
    let span = span.min((values.len() - 1) / 2);
    let (sum, total) = (span..values.len() - span).fold((0.0, 1e-20), |(sum, total), at| {
        let weight = weights[at - span].min(weights[at]).min(weights[at + span]);
        (sum + weight * (values[at] - 0.5 * (values[at - span] + values[at + span])).abs(), total + weight)
    });
    sum / total
}

/// A machine holds its pitch and level, or sweeps smoothly, and switches at once. Animals and players do not.
fn shape(analysis: &Analysis, group: &Group, usual: f32) -> [f32; 24] {
    let (leader, frames) = (group.leader(), group.leader().peaks.len());
    let series = |of: &dyn Fn(&Peak) -> f32| leader.peaks.iter().map(of).collect::<Vec<f32>>();
    let power = leader.mean(|peak| peak.power);
    let weights = series(&|peak| (peak.power / power).min(1.0) + 1e-6);
    let (pitch, level) = (series(&|peak| peak.hz / group.hz - 1.0), series(&|peak| decibels(peak.power / power)));
    let ([_, sweep, wander], [typical, fade, flutter]) = (line(&pitch, &weights), line(&level, &vec![1.0; frames]));
    let loudest = (0..frames).max_by(|&a, &b| level[a].total_cmp(&level[b])).unwrap_or(0);
    let steps = pitch.windows(2).zip(&weights).map(|(pair, weight)| weight * (pair[1] - pair[0]).abs());
    let during = analysis.totals[leader.start..leader.end()].iter().sum::<f32>() / frames as f32;
    let low = group.tracks.iter().filter(|track| track.peaks[0].hz < LOW_HZ);
    let beyond = |frame: Option<usize>, peak: &Peak| {
        let level = frame.and_then(|frame| analysis.levels.get([frame, bin(analysis, peak.hz)]));
        level.map_or(-DIFFERENT_DB, |level| (level - decibels(power)).clamp(-40.0, 10.0))
    };
    let fine = |share: f32| (share + 3e-5).ln();
    [
        group.hz.ln(),
        (frames.min(REACH + REACH / 2) as f32).ln(),
        // How near it is to a note of the tempered scale.
        (std::f32::consts::TAU * 12.0 * (group.hz / 440.0).log2()).cos(),
        (sweep * 1e4).asinh(),
        fine(sweep.abs()),
        fine(wander),
        fine(steps.sum::<f32>() / weights.iter().sum::<f32>()),
        fine(bend(&pitch, &weights, 1)),
        fine(bend(&pitch, &weights, 4)),
        fine(bend(&pitch, &weights, 12)),
        typical.max(-20.0),
        (fade * frames.min(REACH) as f32).asinh(),
        (flutter + 0.2).ln(),
        (bend(&level, &weights, 1) + 0.1).ln(),
        (bend(&level, &weights, 4) + 0.1).ln(),
        level[loudest],
        loudest as f32 / frames as f32,
        level[2].max(-30.0),
        beyond(leader.start.checked_sub(2), &leader.peaks[0]),
        beyond(Some(leader.end() + 1), &leader.peaks[frames - 1]),
        leader.mean(|peak| peak.prominence_db).min(45.0),
        (power / during).clamp(1e-4, 1.0).ln(),
        (group.power / usual).min(10.0).ln(),
        (group.power / power).min(4.0).ln()
            - (low.map(|track| track.mean(|peak| peak.power)).sum::<f32>() / power).min(2.0),
    ]
}

/// At a multiple of a track's frequency: the decibels over the track itself, and over the bins to each side.
fn partial(analysis: &Analysis, track: &Track, ratio: f32) -> [f32; 2] {
    let (count, mut sums) = (sampled(track).len() as f32, [0.0; 2]);
    for (frame, peak) in sampled(track) {
        let (levels, at) = (analysis.levels.row_slice(frame), bin(analysis, ratio * peak.hz));
        if let Some([below, _, _, level, _, _, above]) = levels.get(at.saturating_sub(3)..at + 4) {
            sums[0] += (level - levels[bin(analysis, peak.hz)]).clamp(-45.0, 15.0);
            sums[1] += (level - 0.5 * (below + above)).clamp(-10.0, 30.0);
        } else {
            sums[0] -= 45.0;
        }
    }
    sums.map(|sum| sum / count)
}

/// The loudest bin in each of six ranges round a track, in decibels over the track. A voice's or an instrument's partial
/// has others close by, and a resonance in noise has shoulders.
fn surroundings(analysis: &Analysis, track: &Track) -> [f32; 6] {
    let (share, mut means) = (1.0 / sampled(track).len() as f32, [0.0; 6]);
    for (frame, peak) in sampled(track) {
        let (levels, at) = (analysis.levels.row_slice(frame), bin(analysis, peak.hz));
        let [far, near, close] = [20, 8, 2].map(|bins| at.saturating_sub(bins));
        let ranges = [0..far, far..near, near..close, at + 3..at + 9, at + 9..at + 21, at + 21..at + 85];
        for (mean, range) in means.iter_mut().zip(ranges) {
            let within = &levels[range.start.min(levels.len())..range.end.min(levels.len())];
            *mean +=
                share * (within.iter().fold(levels[at] - 45.0, |most, &level| most.max(level)) - levels[at]).min(20.0);
        }
    }
    means
}

/// How unlike a track the spectrum is along its course, when that is shifted in time. This finds repetitions that
/// other sounds kept from being tracked.
fn repetition(by_bin: &Matrix, analysis: &Analysis, track: &Track) -> [f32; 11] {
    let (share, mut unlike) = (1.0 / sampled(track).len() as f32, [0f32; 2 * REACH + 1]);
    for (frame, peak) in sampled(track) {
        let levels = &by_bin.row_slice(bin(analysis, peak.hz))[frame..][..2 * REACH + 1];
        for (sum, level) in unlike.iter_mut().zip(levels) {
            *sum += share * (level - levels[REACH]).abs().min(DIFFERENT_DB);
        }
    }
    let side = |direction: isize| {
        let at = |lag: usize| unlike[REACH.wrapping_add_signed(direction * lag as isize)];
        let (most, sum) = (1..=REACH).map(at).fold((0f32, 0.0), |(most, sum), value| (most.max(value), sum + value));
        let left = (1..=REACH).find(|&lag| at(lag) >= 0.75 * most).unwrap_or(REACH);
        let least = (left..=REACH).map(at).fold(f32::MAX, f32::min);
        let period = (left..=REACH).find(|&lag| at(lag) <= least + 1.0).unwrap_or(REACH);
        let alike = (left..=REACH).filter(|&lag| at(lag) <= least + 0.25 * (most - least)).count();
        let mirrored = unlike[REACH.wrapping_add_signed(-direction * period as isize)];
        [
            (least + 0.3).ln(),
            sum / REACH as f32,
            most,
            (period as f32).ln(),
            (alike as f32).ln(),
            (left as f32).ln(),
            mirrored,
        ]
    };
    let (before, after) = (side(-1), side(1));
    let (best, other) = if before[0] < after[0] { (before, after) } else { (after, before) };
    std::array::from_fn(|term| if term < best.len() { best[term] } else { other[term - best.len()] })
}

/// Appends the mean terms of the groups nearby that could be from the same source, and how much of them is at this very
/// pitch. An alarm has few pitches, and returns to them exactly; a song or a tune has many.
fn neighbours<'a>(group: &Group, others: impl Iterator<Item = (&'a Group<'a>, &'a [f32])>, terms: &mut Vec<f32>) {
    const WITHIN: [f32; 5] = [0.001, 0.004, 0.015, 0.06, 0.3];
    let (leader, mut mean, mut total) = (group.leader(), [0f32; OWN], 0.0);
    let (mut within, mut twins, mut louder, mut scale, mut chord) = ([0f32; 5], [0f32; 2], 0.0, 0.0, 0.0);
    let (mut nearest, mut all) = (1f32, 0.0);
    for (other, own) in others {
        let (track, ratio) = (other.leader(), other.power / group.power);
        let frames =
            (track.end().min(leader.end() + REACH) - track.start.max(leader.start.saturating_sub(REACH))) as f32;
        let apart = (other.hz - group.hz).abs() / other.hz.min(group.hz);
        let weight = frames * ratio.min(ratio.recip());
        louder += frames * f32::from(ratio > 3.0);
        all += weight;
        within.iter_mut().zip(WITHIN).for_each(|(sum, limit)| *sum += weight * f32::from(apart < limit));
        chord += weight * f32::from(track.start < leader.end() && leader.start < track.end());
        if apart > 0.04 && ratio > 0.03 {
            scale += weight * (std::f32::consts::TAU * 12.0 * (other.hz / group.hz).log2()).cos();
        }
        if (0.3..3.3).contains(&ratio) {
            nearest = nearest.min(apart);
            let same_length = track.peaks.len().abs_diff(leader.peaks.len()) <= 1 + leader.peaks.len() / 10;
            twins[0] += f32::from(same_length && apart < WITHIN[1]);
            twins[1] += f32::from(same_length && apart < WITHIN[3]);
        }
        let weight = weight / (1.0 + 4.0 * apart);
        mean.iter_mut().zip(own).for_each(|(mean, term)| *mean += weight * term);
        total += weight;
    }
    // The group counts among its neighbours, so that one alone has a mean.
    let (frames, own) = (leader.peaks.len().min(REACH) as f32 / 2.0, terms.len() - OWN);
    mean.iter_mut().zip(&terms[own..]).for_each(|(mean, term)| *mean = (*mean + frames * term) / (total + frames));
    terms.extend(mean);
    terms.extend(within.into_iter().chain(twins).chain([all, total, louder, chord]).map(|sum| sum.min(1e3).ln_1p()));
    let all = all + frames;
    terms.extend([(nearest + 1e-4).ln(), scale / all, (within[1] + frames) / all, (within[3] + frames) / all]);
    terms.push((group.tracks.len().min(12) as f32).ln());
}
