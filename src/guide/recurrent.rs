//! A gated running mean over time, which carries what was heard across overlaps and pauses.
//!
//! It is the minimal GRU of Feng and others: `h[t] = h[t - 1] + sigmoid(gate[t]) * (value[t] - h[t - 1])`. A frame of
//! sums holds the gates and then the values. The first half of the channels runs forwards, and the rest backwards.

use std::ops::Range;

use crate::model::sigmoid;

/// Turns the sums of `width` channels into their states. The gates' sums become the gates.
pub fn forward(width: usize, gate_bias: f32, sums: &mut [f32], states: &mut Vec<f32>) {
    states.clear();
    states.resize(sums.len() / 2, 0.0);
    for (frame, before, channels) in steps(width, states.len() / width) {
        let (gates, values) = sums[2 * frame * width..][..2 * width].split_at_mut(width);
        for channel in channels {
            let held = before.map_or(0.0, |before| states[before * width + channel]);
            gates[channel] = sigmoid((gates[channel] + gate_bias).clamp(-12.0, 12.0));
            states[frame * width + channel] = held + gates[channel] * (values[channel] - held);
        }
    }
}

/// Replaces the gradient of the states by that of the sums. `sums` are as [`forward`] left them.
pub fn backward(width: usize, sums: &[f32], states: &[f32], gradient: &mut Vec<f32>) {
    let mut of_sums = vec![0.0; sums.len()];
    for (frame, before, channels) in steps(width, states.len() / width).rev() {
        for channel in channels {
            let (at, above) = (2 * frame * width + channel, gradient[frame * width + channel]);
            let (gate, held) = (sums[at], before.map_or(0.0, |before| states[before * width + channel]));
            of_sums[at] = above * (sums[at + width] - held) * gate * (1.0 - gate);
            of_sums[at + width] = above * gate;
            before.inspect(|before| gradient[before * width + channel] += above * (1.0 - gate));
        }
    }
    *gradient = of_sums;
}

/// Each frame with the one that it follows, for the channels of one direction and then the other.
fn steps(width: usize, frames: usize) -> impl DoubleEndedIterator<Item = (usize, Option<usize>, Range<usize>)> {
    let forwards = (0..frames).map(move |frame| (frame, frame.checked_sub(1), 0..width / 2));
    forwards
        .chain((0..frames).rev().map(move |frame| (frame, (frame + 1 < frames).then_some(frame + 1), width / 2..width)))
}
