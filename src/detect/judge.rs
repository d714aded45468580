//! From a piece's band powers to the filter's input, and from the filter's output to an answer for each frame.

use std::ops::Range;

use super::tracker::Frames;
use crate::engine::Key;
use crate::features::level;
use crate::filter::{Posterior, Stream, smooth};
use crate::grid::Grid;
use crate::model::{Model, Readout, Settings};

/// The band powers of one piece of a recording.
#[derive(Clone, Debug)]
pub struct Segment {
    pub number: usize,
    /// Only the bands that the recording has.
    pub power: Grid,
    /// The frames that it answers for.
    pub core: Range<usize>,
}

/// Brings a segment to the level that the model was trained at, and finds its noise floor.
pub fn stream(model: &Model, segment: &Segment, seed: u64) -> Stream {
    let settings = &model.settings;
    let totals = level::totals(&segment.power);
    let reference = level::reference(&totals);
    let mut stream = Stream::new(Key::new(seed, segment.number as u64), segment.power.map(|power| power / reference));
    if let Some(floor) = settings.floor {
        let veil = floor.veil / settings.features.bands as f32;
        let background = level::background(&stream.power, &totals, floor.quantile);
        let scale = (floor.ceiling / background.iter().sum::<f32>()).min(crate::knob("FM", 2.0));
        stream.floor = background.iter().map(|power| power * scale + veil).collect();
        stream.floor_spread = floor.spread;
        stream.power.cells_mut().iter_mut().for_each(|power| *power += veil);
    }
    let pen = crate::knob("PEN", 0.0);
    if pen != 0.0 {
        stream.evidence = Some(Grid::filled(stream.power.len(), settings.sources(), pen));
    }
    stream
}

/// Smooths the filter's output, and keeps the segment's core.
pub fn frames(settings: &Settings, segment: &Segment, posterior: Posterior) -> Frames {
    let Posterior { mut presence, answer } = posterior;
    let (core, classes) = (&segment.core, &settings.classes);
    let totals = level::totals(&segment.power.slice(core.clone()));
    if let Readout::Smoothed { birth, death } = settings.readout {
        smooth(&mut presence, birth, death);
    }
    let columns: Vec<Vec<f32>> =
        classes.iter().enumerate().map(|(index, class)| blur(presence.column(index), class.rule.blur)).collect();
    let heard = |row: usize| totals[row] > level::SILENCE;
    let presence =
        Grid::from_fn(
            core.len(),
            classes.len(),
            |row, class| if heard(row) { columns[class][core.start + row] } else { 0.0 },
        );
    let sounding = Grid::from_fn(core.len(), classes.len(), |row, class| match settings.readout {
        Readout::Count => heard(row) && answer[core.start + row][class],
        Readout::Smoothed { .. } => presence[row][class] > classes[class].rule.threshold,
    });
    Frames { presence, sounding, totals }
}

/// The mean of each value and up to `reach` on each side.
pub fn blur(values: impl Iterator<Item = f32>, reach: usize) -> Vec<f32> {
    let mut sums = vec![0.0];
    values.for_each(|value| sums.push(sums[sums.len() - 1] + f64::from(value)));
    let len = sums.len() - 1;
    let mean = |from: usize, to: usize| ((sums[to] - sums[from]) / (to - from) as f64) as f32;
    (0..len).map(|at| mean(at.saturating_sub(reach), len.min(at + reach + 1))).collect()
}
