//! Matrices whose rows are slices, which is what the vectorised loops need.

use std::ops::Range;
use std::slice::{ChunksExact, ChunksExactMut};

use ndarray::{Array2, ArrayView2, Axis, s};

/// Rows are usually frames, and columns bands or classes. Every one here is in row-major order.
pub type Matrix<T = f32> = Array2<T>;

/// Wraps cells that fill whole rows of `width`.
pub fn from_cells<T>(width: usize, cells: Vec<T>) -> Matrix<T> {
    Matrix::from_shape_vec((cells.len() / width, width), cells).expect("the cells fill whole rows")
}

/// A row-major matrix as slices.
pub trait Rows<T: Clone> {
    fn cells(&self) -> &[T];
    fn cells_mut(&mut self) -> &mut [T];
    fn row_slices(&self) -> ChunksExact<'_, T>;
    fn row_slices_mut(&mut self) -> ChunksExactMut<'_, T>;
    fn row_slice(&self, row: usize) -> &[T];
    fn row_slice_mut(&mut self, row: usize) -> &mut [T];
    fn column_cells(&self, column: usize) -> impl ExactSizeIterator<Item = T>;
    fn copy_rows(&self, rows: Range<usize>) -> Self;
    /// Appends whole rows.
    fn push_cells(&mut self, cells: &[T]);
}

impl<T: Clone> Rows<T> for Matrix<T> {
    #[inline]
    fn cells(&self) -> &[T] {
        self.as_slice().expect("it is row-major")
    }

    #[inline]
    fn cells_mut(&mut self) -> &mut [T] {
        self.as_slice_mut().expect("it is row-major")
    }

    fn row_slices(&self) -> ChunksExact<'_, T> {
        self.cells().chunks_exact(self.ncols())
    }

    fn row_slices_mut(&mut self) -> ChunksExactMut<'_, T> {
        let width = self.ncols();
        self.cells_mut().chunks_exact_mut(width)
    }

    #[inline]
    fn row_slice(&self, row: usize) -> &[T] {
        self.row(row).to_slice().expect("it is row-major")
    }

    #[inline]
    fn row_slice_mut(&mut self, row: usize) -> &mut [T] {
        self.row_mut(row).into_slice().expect("it is row-major")
    }

    fn column_cells(&self, column: usize) -> impl ExactSizeIterator<Item = T> {
        self.row_slices().map(move |row| row[column].clone())
    }

    fn copy_rows(&self, rows: Range<usize>) -> Self {
        self.slice(s![rows, ..]).to_owned()
    }

    fn push_cells(&mut self, cells: &[T]) {
        let rows = ArrayView2::from_shape((cells.len() / self.ncols(), self.ncols()), cells);
        rows.and_then(|rows| self.append(Axis(0), rows)).expect("the cells fill whole rows");
    }
}

/// Each cell's mean with those up to `reach` rows before and after it.
pub fn moving_average(matrix: &Matrix, reach: usize) -> Matrix {
    let (mut out, mut sums) = (matrix.clone(), vec![0.0; matrix.ncols()]);
    let (mut entering, mut leaving, mut count) = (matrix.row_slices(), matrix.row_slices(), 0);
    for (row, means) in out.row_slices_mut().enumerate() {
        for cells in entering.by_ref().take(if row == 0 { reach + 1 } else { 1 }) {
            sums.iter_mut().zip(cells).for_each(|(sum, &cell)| *sum += f64::from(cell));
            count += 1;
        }
        for cells in leaving.by_ref().take(usize::from(row > reach)) {
            sums.iter_mut().zip(cells).for_each(|(sum, &cell)| *sum -= f64::from(cell));
            count -= 1;
        }
        let scale = 1.0 / f64::from(count);
        means.iter_mut().zip(&sums).for_each(|(mean, sum)| *mean = (sum * scale) as f32);
    }
    out
}
