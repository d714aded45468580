//! The formats that have a row for every frame.

use std::io::{self, Write};

use super::tables::row;
use super::{Format, Record};
use crate::events::defuse;
use crate::matrix::Rows;
use crate::pipeline::{Detection, Legend};

pub const COUNTS_HEADER: [&str; 6] = ["filename", "onset", "offset", "count", "probability", "classes"];

/// Each frame's onset, offset and probabilities. The frames cover the recording without a gap.
fn frames<'a>(legend: &Legend, detection: &'a Detection) -> impl Iterator<Item = (f64, f64, &'a [u8])> {
    let rows = detection.probabilities.iter().flat_map(Rows::row_slices);
    let (count, features) = (rows.clone().count(), legend.features);
    let edge = move |frame: usize| if frame == count { detection.duration } else { features.boundary(frame) };
    rows.enumerate().map(move |(frame, row)| (edge(frame), edge(frame + 1), row))
}

/// Formatting millions of floats would cost more than detecting did, so times are written as whole microseconds.
fn times(line: &mut Vec<u8>, onset: f64, offset: f64) -> io::Result<()> {
    let [onset, offset] = [onset, offset].map(|seconds| (seconds * 1e6).round() as u64);
    write!(line, "{}.{:06}\t{}.{:06}", onset / 1_000_000, onset % 1_000_000, offset / 1_000_000, offset % 1_000_000)
}

pub fn probabilities(out: &mut impl Write, legend: &Legend, record: &Record) -> io::Result<()> {
    row(
        out,
        Format::Frames,
        ["onset".into(), "offset".into()].into_iter().chain(legend.columns().iter().map(|name| defuse(name))),
    )?;
    static CELLS: std::sync::LazyLock<[String; 256]> =
        std::sync::LazyLock::new(|| std::array::from_fn(|level| format!("\t{:.3}", level as f32 / 255.0)));
    let mut line = Vec::new();
    for (onset, offset, levels) in frames(legend, &record.detection) {
        line.clear();
        times(&mut line, onset, offset)?;
        levels.iter().for_each(|&level| line.extend_from_slice(CELLS[usize::from(level)].as_bytes()));
        line.push(b'\n');
        out.write_all(&line)?;
    }
    Ok(())
}

/// The classes are those of the events under way, and the probability is that of exactly so many sounding.
pub fn counts(out: &mut impl Write, legend: &Legend, record: &Record) -> io::Result<()> {
    let quoted = |text: &str| {
        let mut cell = Vec::new();
        // A second cell keeps the writer from quoting an empty one.
        row(&mut cell, Format::Counts, [&defuse(text), ""]).map(|()| cell[..cell.len() - 2].to_vec())
    };
    let (name, mut classes, mut line) = (quoted(&record.name)?, Vec::new(), Vec::new());
    let (mut waiting, mut sounding, mut chances) = (record.detection.events.iter().peekable(), Vec::new(), Vec::new());
    for (onset, offset, levels) in frames(legend, &record.detection) {
        let (middle, before) = ((onset + offset) / 2.0, sounding.len());
        sounding.extend(std::iter::from_fn(|| waiting.next_if(|event| event.onset <= middle)));
        let most = sounding.len();
        sounding.retain(|event| event.offset > middle);
        if before != most || most != sounding.len() {
            let mut labels: Vec<&str> = sounding.iter().map(|event| event.label.as_str()).collect();
            labels.sort_unstable();
            classes = quoted(&labels.join(";"))?;
        }
        line.clone_from(&name);
        line.push(b'\t');
        times(&mut line, onset, offset)?;
        let chance = (1000.0 * chance_of_count(levels, sounding.len(), &mut chances)).round() as u32;
        write!(line, "\t{}\t{}.{:03}\t", sounding.len(), chance / 1000, chance % 1000)?;
        line.extend(classes.iter().chain(b"\n"));
        out.write_all(&line)?;
    }
    Ok(())
}

/// The Poisson binomial distribution, which takes the classes as independent.
fn chance_of_count(levels: &[u8], count: usize, chances: &mut Vec<f32>) -> f32 {
    chances.clear();
    chances.resize(count + 1, 0.0);
    chances[0] = 1.0;
    for on in levels.iter().filter(|&&level| level > 0).map(|&level| f32::from(level) / 255.0) {
        let mut fewer = 0.0;
        for chance in chances.iter_mut() {
            (*chance, fewer) = (*chance * (1.0 - on) + fewer * on, *chance);
        }
    }
    chances[count]
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_chances_of_each_count() {
        // Classes at 1, 0.2 and 0.6.
        for (count, expected) in [0.0, 0.32, 0.56, 0.12].into_iter().enumerate() {
            assert!((super::chance_of_count(&[255, 51, 0, 153], count, &mut Vec::new()) - expected).abs() < 1e-6);
        }
    }
}
