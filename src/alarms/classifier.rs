//! The small network that tells which groups of tracks are alarms. `models/README.md` says what it learned from.

use std::sync::LazyLock;

use ndarray::s;
use safetensors::SafeTensors;

use super::groups::Group;
use super::terms::describe;
use super::tracks::Analysis;
use crate::matrix::{Matrix, from_cells};
use crate::model::sigmoid;

pub const FILE: &[u8] = include_bytes!("../../models/alarms.safetensors");

/// A stray blip is no alarm. A group's log-odds gain `SUPPORT` times the logarithm of the frames of alarm within `NEAR`
/// frames of it, over `ENOUGH`, and at most 1.
const NEAR: usize = 75;
const ENOUGH: f32 = 25.0;
const SUPPORT: f32 = 3.0;

/// Each layer's weights, with its biases as the last row. All but the last layer are rectified.
static LAYERS: LazyLock<Vec<Matrix>> = LazyLock::new(|| {
    let tensors = SafeTensors::deserialize(FILE).expect("the built-in weights are whole");
    let layer = |number: usize| {
        let view = tensors.tensor(&number.to_string()).expect("the layers are numbered from 0");
        from_cells(view.shape()[1], view.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect())
    };
    (0..tensors.len()).map(layer).collect()
});

/// Each group's chance of being an alarm.
pub fn chances(analysis: &Analysis, groups: &[Group]) -> Vec<f32> {
    let (positions, mut values) = describe(analysis, groups);
    for (number, layer) in LAYERS.iter().enumerate() {
        if number > 0 {
            values.mapv_inplace(|value| value.max(0.0));
        }
        values = values.dot(&layer.slice(s![..-1, ..])) + layer.slice(s![-1, ..]);
    }
    let judged = || positions.iter().copied().zip(values.iter().copied());
    let (mut best, mut chances) = (vec![0f32; analysis.totals.len()], vec![0.0; groups.len()]);
    for (at, log_odds) in judged() {
        let (leader, chance) = (groups[at].leader(), sigmoid(log_odds));
        best[leader.start..leader.end()].iter_mut().for_each(|best| *best = best.max(chance));
    }
    for (at, log_odds) in judged() {
        let leader = groups[at].leader();
        let near: f32 = best[leader.start.saturating_sub(NEAR)..best.len().min(leader.end() + NEAR)].iter().sum();
        chances[at] = sigmoid(log_odds + (SUPPORT * (near / ENOUGH + 1e-6).ln()).min(1.0));
    }
    chances
}
