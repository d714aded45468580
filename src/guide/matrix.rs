//! Matrix products, by the `gemm` crate.

/// A borrowed row-major matrix, or its transpose.
#[derive(Clone, Copy)]
pub struct View<'a> {
    cells: &'a [f32],
    shape: [usize; 2],
    strides: [isize; 2],
}

impl<'a> View<'a> {
    pub fn new(cells: &'a [f32], width: usize) -> Self {
        Self { cells, shape: [cells.len() / width, width], strides: [width as isize, 1] }
    }

    pub fn transposed(self) -> Self {
        Self { shape: [self.shape[1], self.shape[0]], strides: [self.strides[1], self.strides[0]], ..self }
    }
}

/// Sets the row-major `out` to `kept * out + scale * a * b`.
pub fn product(out: &mut [f32], kept: f32, scale: f32, a: View, b: View) {
    let ([rows, depth], [b_rows, columns]) = (a.shape, b.shape);
    assert!(
        depth == b_rows && out.len() == rows * columns,
        "{:?} times {:?} is not {} cells",
        a.shape,
        b.shape,
        out.len()
    );
    let (to, from_a, from_b) = (out.as_mut_ptr(), a.cells.as_ptr(), b.cells.as_ptr());
    let ([a_row, a_column], [b_row, b_column]) = (a.strides, b.strides);
    // SAFETY: a view's shape and strides stay within its cells, `out` has just been checked, and it is borrowed
    // exclusively, so it overlaps neither.
    #[rustfmt::skip]
    unsafe {
        gemm::gemm(
            rows, columns, depth,
            to, 1, columns as isize, kept != 0.0,
            from_a, a_column, a_row,
            from_b, b_column, b_row,
            kept, scale, false, false, false, gemm::Parallelism::None,
        );
    };
}
