//! The resident filter's input. It is a buffer with a row for each frame: the power in each band, their floors, and each
//! class's evidence.

use std::ops::Range;

use bytemuck::cast_slice;
use rayon::prelude::*;
use wgpu::BufferUsages as Usage;

use crate::engine::gpu::{Context, Lease};
use crate::engine::likelihood::bounded;
use crate::filter::random::Key;
use crate::filter::stream::Stream;
use crate::matrix::Rows;

/// A [`Stream`] whose frames are some of those rows.
#[derive(Clone, Debug)]
pub struct Span {
    pub key: Key,
    pub rows: Range<usize>,
    /// The bands that were observed.
    pub bands: usize,
    pub floor_spread: f32,
    /// Whether its evidence counts.
    pub guided: bool,
}

/// Sends up streams that were made on the host, for a likelihood of so many bands and classes.
pub fn upload(context: &Context, streams: &[&Stream], [bands, classes]: [usize; 2]) -> (Lease, Vec<Span>) {
    let (mut end, width) = (0, 2 * bands + classes);
    let span = |&&Stream { key, ref power, floor_spread, ref evidence, .. }: &&Stream| {
        end += power.nrows();
        Span { key, rows: end - power.nrows()..end, bands: power.ncols(), floor_spread, guided: evidence.is_some() }
    };
    let spans: Vec<Span> = streams.iter().map(span).collect();
    let buffer = context.buffer(4 * end * width, Usage::STORAGE | Usage::COPY_DST);
    streams.par_iter().zip(&spans).for_each(|(stream, span)| {
        let mut cells = vec![0.0; span.rows.len() * width];
        for (frame, row) in cells.chunks_exact_mut(width).enumerate() {
            let (powers, evidence) = row.split_at_mut(2 * bands);
            for (cells, all) in powers.chunks_exact_mut(bands).zip([&stream.power, &stream.floor]) {
                cells.iter_mut().zip(all.row_slice(frame)).for_each(|(cell, power)| *cell = bounded(*power));
            }
            stream.evidence.iter().for_each(|all| evidence.copy_from_slice(all.row_slice(frame)));
        }
        context.write(&buffer, 4 * span.rows.start * width, cast_slice(&cells));
    });
    (buffer, spans)
}
