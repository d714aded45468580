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

/// Sets the row-major `out` to `kept * out + scale * a * b`.
pub fn product(out: &mut [f32], kept: f32, scale: f32, a: ArrayView2<f32>, b: ArrayView2<f32>) {
    let ((rows, depth), columns, [a_step, b_step]) = (a.dim(), b.ncols(), [a.strides(), b.strides()]);
    assert_eq!((depth, out.len()), (b.nrows(), rows * columns));
    // SAFETY: a view's shape and strides stay within its cells, `out` has just been checked, and it is borrowed
    // exclusively, so it overlaps neither.
    #[rustfmt::skip]
    unsafe {
        gemm::gemm(
            rows, columns, depth,
            out.as_mut_ptr(), 1, columns as isize, kept != 0.0,
            a.as_ptr(), a_step[1], a_step[0],
            b.as_ptr(), b_step[1], b_step[0],
            kept, scale, false, false, false, gemm::Parallelism::None,
        );
    };
}

pub fn multiply(a: ArrayView2<f32>, b: ArrayView2<f32>) -> Matrix {
    let mut out = Matrix::zeros((a.nrows(), b.ncols()));
    product(out.cells_mut(), 0.0, 1.0, a, b);
    out
}

/// Inverts a well-conditioned, positive definite matrix, by halves and the Schur complement.
pub fn invert(matrix: &mut Matrix) {
    let half = matrix.nrows() / 2;
    if half == 0 {
        return matrix.mapv_inplace(f32::recip);
    }
    let (mut first, side) = (matrix.slice(s![..half, ..half]).to_owned(), matrix.slice(s![..half, half..]));
    invert(&mut first);
    let solved = multiply(first.view(), side);
    let mut rest = &matrix.slice(s![half.., half..]) - multiply(side.t(), solved.view());
    invert(&mut rest);
    let side = -multiply(solved.view(), rest.view());
    matrix.slice_mut(s![..half, ..half]).assign(&(first - multiply(side.view(), solved.t())));
    matrix.slice_mut(s![..half, half..]).assign(&side);
    matrix.slice_mut(s![half.., ..half]).assign(&side.t());
    matrix.slice_mut(s![half.., half..]).assign(&rest);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inverse_undoes_its_matrix_at_any_size() {
        for size in [1, 2, 7, 50] {
            let factor = Matrix::from_shape_fn((size, 9), |(row, column)| ((row * row + 3 * column) as f32).sin());
            let matrix = multiply(factor.view(), factor.t()) + Matrix::<f32>::eye(size);
            let mut inverse = matrix.clone();
            invert(&mut inverse);
            assert!((matrix.dot(&inverse) - Matrix::<f32>::eye(size)).iter().all(|miss| miss.abs() < 1e-3), "{size}");
        }
    }
}
