//! A dense table with a fixed number of columns.

use std::ops::{Index, IndexMut, Range};
use std::slice::{ChunksExact, ChunksExactMut};

/// Rows of equal width, stored one after another. Rows are usually frames, and columns bands or classes.
#[derive(Clone, Debug, PartialEq)]
pub struct Grid<T = f32> {
    width: usize,
    cells: Vec<T>,
}

impl<T: Clone> Grid<T> {
    /// A grid with no rows yet.
    pub fn empty(width: usize) -> Self {
        Self::from_cells(width, Vec::new())
    }

    /// A grid that holds `value` everywhere.
    pub fn filled(rows: usize, width: usize, value: T) -> Self {
        Self::from_cells(width, vec![value; rows * width])
    }

    /// A grid whose cells are `cell(row, column)`.
    pub fn from_fn(rows: usize, width: usize, mut cell: impl FnMut(usize, usize) -> T) -> Self {
        let mut cells = Vec::with_capacity(rows * width);
        for row in 0..rows {
            cells.extend((0..width).map(|column| cell(row, column)));
        }
        Self::from_cells(width, cells)
    }

    /// Wraps cells that are already in row order.
    ///
    /// # Panics
    /// If `width` is zero or does not divide the number of cells.
    pub fn from_cells(width: usize, cells: Vec<T>) -> Self {
        assert!(width > 0 && cells.len().is_multiple_of(width), "{} cells do not fill rows of {width}", cells.len());
        Self { width, cells }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.cells.len() / self.width
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.width
    }

    /// All cells, in row order.
    pub fn cells(&self) -> &[T] {
        &self.cells
    }

    /// All cells, in row order.
    pub fn cells_mut(&mut self) -> &mut [T] {
        &mut self.cells
    }

    /// The rows, in order.
    pub fn rows(&self) -> ChunksExact<'_, T> {
        self.cells.chunks_exact(self.width)
    }

    /// The rows, in order.
    pub fn rows_mut(&mut self) -> ChunksExactMut<'_, T> {
        self.cells.chunks_exact_mut(self.width)
    }

    /// One column, from the first row to the last.
    pub fn column(&self, column: usize) -> impl ExactSizeIterator<Item = T> {
        self.rows().map(move |row| row[column].clone())
    }

    /// Appends whole rows.
    ///
    /// # Panics
    /// If the cells do not fill whole rows.
    pub fn extend(&mut self, cells: &[T]) {
        assert!(cells.len().is_multiple_of(self.width), "{} cells do not fill rows of {}", cells.len(), self.width);
        self.cells.extend_from_slice(cells);
    }

    /// A copy of some rows.
    pub fn slice(&self, rows: Range<usize>) -> Self {
        Self::from_cells(self.width, self.cells[rows.start * self.width..rows.end * self.width].to_vec())
    }

    /// A copy of the first `width` columns of some rows.
    pub fn part(&self, rows: Range<usize>, width: usize) -> Self {
        Self::from_cells(width, rows.map(|row| &self[row][..width]).collect::<Vec<_>>().concat())
    }

    /// Each row followed by the same row of `other`.
    pub fn beside(&self, other: &Self) -> Self {
        Self::from_cells(
            self.width + other.width,
            self.rows().zip(other.rows()).flat_map(|(left, right)| [left, right]).collect::<Vec<_>>().concat(),
        )
    }

    /// Removes the first `rows` rows.
    pub fn drop_front(&mut self, rows: usize) {
        self.cells.drain(..rows * self.width);
    }

    /// The same shape, with `change` applied to every cell.
    pub fn map<U: Clone>(&self, change: impl FnMut(T) -> U) -> Grid<U> {
        Grid::from_cells(self.width, self.cells.iter().cloned().map(change).collect())
    }
}

impl Grid {
    /// Each cell's mean with those up to `reach` rows before and after it.
    pub fn blurred(&self, reach: usize) -> Self {
        let (mut out, mut sums) = (self.clone(), vec![0.0; self.width]);
        let (mut from, mut to) = (0, 0);
        for (row, means) in out.rows_mut().enumerate() {
            while to < self.len().min(row + reach + 1) {
                sums.iter_mut().zip(&self[to]).for_each(|(sum, &cell)| *sum += f64::from(cell));
                to += 1;
            }
            if row > reach {
                sums.iter_mut().zip(&self[from]).for_each(|(sum, &cell)| *sum -= f64::from(cell));
                from += 1;
            }
            let scale = 1.0 / (to - from) as f64;
            means.iter_mut().zip(&sums).for_each(|(mean, sum)| *mean = (sum * scale) as f32);
        }
        out
    }
}

impl<T> Index<usize> for Grid<T> {
    type Output = [T];

    #[inline]
    fn index(&self, row: usize) -> &[T] {
        &self.cells[row * self.width..][..self.width]
    }
}

impl<T> IndexMut<usize> for Grid<T> {
    #[inline]
    fn index_mut(&mut self, row: usize) -> &mut [T] {
        &mut self.cells[row * self.width..][..self.width]
    }
}
