//! Cutting stretches out of a recording, in one pass.

use std::ops::Range;

use super::input::Blocks;
use crate::error::Result;

/// A shorter gap between spans is read through, in seconds.
const WORTH_SKIPPING: f64 = 10.0;

/// The same as [`excerpts`], for spans that are in order. It jumps over long gaps where the format allows that.
pub fn sparse_excerpts(
    reader: &mut Blocks,
    spans: &[Range<f64>],
    mut take: impl FnMut(usize, Vec<f32>) -> Result<()>,
) -> Result<()> {
    let mut first = 0;
    for near in spans.chunk_by(|a, b| b.start - a.end < WORTH_SKIPPING) {
        reader.skip_toward(near[0].start);
        excerpts(reader, near, |index, samples| take(first + index, samples))?;
        first += near.len();
    }
    Ok(())
}

/// Hands `take` the position and the samples of each span of seconds, as soon as it has been read. A span is cut
/// short where the recording ends.
pub fn excerpts(
    reader: &mut Blocks,
    spans: &[Range<f64>],
    mut take: impl FnMut(usize, Vec<f32>) -> Result<()>,
) -> Result<()> {
    let rate = f64::from(reader.sample_rate);
    let bounds = |index: usize| [spans[index].start, spans[index].end].map(|seconds| (seconds * rate).round() as usize);
    let mut waiting: Vec<usize> = (0..spans.len()).collect();
    waiting.sort_by_key(|&index| std::cmp::Reverse(bounds(index)));
    let (mut open, mut position): (Vec<(usize, Vec<f32>)>, usize) =
        (Vec::new(), (reader.position() * rate).round() as usize);
    while !(waiting.is_empty() && open.is_empty())
        && let Some(samples) = reader.read()?
    {
        let end = position + samples.len();
        while let Some(index) = waiting.pop_if(|index| bounds(*index)[0] < end) {
            open.push((index, Vec::new()));
        }
        for (index, excerpt) in &mut open {
            let [from, to] = bounds(*index).map(|bound| bound.clamp(position, end) - position);
            excerpt.extend_from_slice(&samples[from..to.max(from)]);
        }
        open.extract_if(.., |(index, _)| bounds(*index)[1] <= end)
            .try_for_each(|(index, excerpt)| take(index, excerpt))?;
        position = end;
    }
    open.into_iter()
        .chain(waiting.into_iter().map(|index| (index, Vec::new())))
        .try_for_each(|(index, excerpt)| take(index, excerpt))
}
