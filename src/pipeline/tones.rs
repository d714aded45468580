//! Describing a tonal event by its frequencies and its repetition.

use crate::matrix::{Matrix, Rows};

/// An event is described by its first this many frames, so a long one takes no more memory.
pub const DESCRIBED: usize = 600;

/// Frequencies within this factor of each other are one partial.
const SAME: f32 = 1.04;

/// A sinusoid in one frame.
#[derive(Clone, Copy, Debug)]
pub struct Tone {
    pub frame: usize,
    pub hz: f32,
    /// How much it counts.
    pub weight: f32,
}

/// Up to three frequencies within 13 dB of the strongest, strongest first. A sweep gives those that it dwells on.
pub fn frequencies(tones: &[Tone]) -> Vec<f32> {
    let (mut left, mut found, mut strongest) = (tones.to_vec(), Vec::new(), 0f32);
    while found.len() < 3 {
        let mut weights = [0f32; 256];
        left.iter().for_each(|tone| weights[channel(tone.hz)] += tone.weight);
        let best = (0..256).max_by(|&a, &b| weights[a].total_cmp(&weights[b])).unwrap_or(0);
        let near = left.extract_if(.., |tone| channel(tone.hz).abs_diff(best) <= 1);
        let (sum, weight) =
            near.fold((0.0, 0.0), |(sum, weight), tone| (sum + tone.hz * tone.weight, weight + tone.weight));
        if weight <= 0.05 * strongest {
            break;
        }
        strongest = strongest.max(weight);
        found.push((sum / weight).round());
    }
    found
}

/// The frames after which the pattern of tones first repeats clearly, if it does. Frames count from the event's start.
pub fn period(tones: &[Tone]) -> Option<f32> {
    let frames = tones.last()?.frame + 1;
    let mut channels: Vec<usize> = tones.iter().map(|tone| channel(tone.hz)).collect();
    channels.sort_unstable();
    channels.dedup();
    let mut picture = Matrix::from_elem((channels.len(), frames), 0f32);
    tones.iter().for_each(|tone| {
        picture[[channels.partition_point(|&known| known < channel(tone.hz)), tone.frame]] += tone.weight.sqrt()
    });
    let energy = |picture: &Matrix| picture.cells().iter().map(|cell| cell * cell).sum::<f32>();
    let whole = energy(&picture);
    for row in picture.row_slices_mut() {
        let mean = row.iter().sum::<f32>() / frames as f32;
        row.iter_mut().for_each(|cell| *cell -= mean);
    }
    let varying = energy(&picture);
    let likeness = |lag: usize| {
        let sum: f32 =
            picture.row_slices().map(|row| row.iter().zip(&row[lag..]).map(|(a, b)| a * b).sum::<f32>()).sum();
        sum / varying * frames as f32 / (frames - lag) as f32
    };
    let likeness: Vec<f32> = (0..frames * 2 / 3).map(likeness).collect();
    let dip = likeness.iter().position(|&likeness| likeness < 0.2).filter(|_| varying > 0.1 * whole)?;
    let round = |at: usize| (at, [likeness[at], likeness[at + 1], likeness[at + 2]]);
    let (at, [before, peak, after]) =
        (dip..likeness.len().saturating_sub(2)).map(round).find(|(_, [a, b, c])| *b > 0.45 && b >= a && b > c)?;
    Some((at + 1) as f32 + 0.5 * (after - before) / (2.0 * peak - before - after))
}

fn channel(hz: f32) -> usize {
    ((hz / 20.0).ln() / SAME.ln()).clamp(0.0, 255.0) as usize
}
