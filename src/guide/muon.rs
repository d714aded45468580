//! The step of the Muon optimiser.

use ndarray::ArrayView2;

use crate::matrix::{Matrix, Rows, product};

/// Brings all of a matrix's singular values near 1, by the Newton-Schulz steps of Jordan and others' Muon.
pub fn orthogonalise(matrix: &mut Matrix) {
    if matrix.ncols() > 2 * matrix.nrows() {
        // The cost grows as the square of the width.
        let mut tall = matrix.t().as_standard_layout().into_owned();
        orthogonalise(&mut tall);
        return matrix.assign(&tall.t());
    }
    let width = matrix.ncols();
    let norm = matrix.cells().iter().map(|cell| cell * cell).sum::<f32>().sqrt() + 1e-20;
    matrix.cells_mut().iter_mut().for_each(|cell| *cell /= norm);
    let mut gram = vec![0.0; width * width];
    for _ in 0..5 {
        let before = matrix.cells().to_vec();
        let before = view(&before, width);
        product(&mut gram, 0.0, 1.0, before.reversed_axes(), before);
        let mut polynomial = gram.clone();
        product(&mut polynomial, -4.775, 2.0315, view(&gram, width), view(&gram, width));
        product(matrix.cells_mut(), 3.4445, 1.0, before, view(&polynomial, width));
    }
}

/// Cells as a row-major matrix.
fn view(cells: &[f32], width: usize) -> ArrayView2<'_, f32> {
    ArrayView2::from_shape((cells.len() / width, width), cells).expect("the cells fill whole rows")
}
