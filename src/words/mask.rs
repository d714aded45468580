//! A mask of the user's own.

use std::path::Path;

use crate::error::{Error, Result};
use crate::events::read_text;
use crate::matrix::{Matrix, Rows};

/// Reads a tab-separated table with a row for each frame, as the `frames` format writes: a header, and then an onset,
/// an offset, and each band's chance of being the source's.
pub fn read_mask(path: &Path, bands: usize) -> Result<Matrix> {
    let (text, mut mask) = (read_text(path)?, Matrix::default((0, bands)));
    for (number, line) in (1..).zip(text.lines()).skip(1).filter(|(_, line)| !line.trim().is_empty()) {
        let chance =
            |cell: &str| cell.trim().replace(',', ".").parse().ok().filter(|chance| (0.0..=1.0).contains(chance));
        match line.trim_end().split('\t').skip(2).map(chance).collect::<Option<Vec<f32>>>() {
            Some(row) if row.len() == bands => mask.push_cells(&row),
            _ => {
                return Err(Error::content(
                    path,
                    format!("line {number} is not two times and {bands} numbers from 0 to 1, separated by tabs"),
                ));
            }
        }
    }
    Ok(mask)
}
