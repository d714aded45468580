//! Matrix products, by the `gemm` crate.

use ndarray::ArrayView2;

/// Cells as a row-major matrix.
pub fn view(cells: &[f32], width: usize) -> ArrayView2<'_, f32> {
    ArrayView2::from_shape((cells.len() / width, width), cells).expect("the cells fill whole rows")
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
