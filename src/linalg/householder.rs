//! The Householder QR factorisation of an m × d matrix, at 2 m d² multiply-adds, most of them in
//! matrix products.
//!
//! faer's own QR skips any column whose remainder is under 16 m ε of its norm, which loses
//! directions that the data resolves. So faer's reflections are applied here, to every column, in
//! the recursive order of Elmroth and Gustavson (2000).

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::householder::{
    apply_block_householder_sequence_on_the_left_in_place_with_conj as apply_all_panels,
    apply_block_householder_transpose_on_the_left_in_place_scratch as apply_panel_scratch,
    apply_block_householder_transpose_on_the_left_in_place_with_conj as apply_panel_transposed,
    make_householder_in_place,
};
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, Conj, Mat, MatMut, Par};

use super::backend::{MEMORY_ADVICE, as_faer, prepare_thread};
use super::dense::tabulate;
use crate::{Context, Matrix, MatrixView, Result, memory};

/// The columns in a panel, whose reflections are applied to the later columns together. Matrix
/// products gain no more speed past this width.
const PANEL_WIDTH: usize = 32;

/// A = Q R for the first columns of a matrix, with Qᵀ applied to the other columns too.
pub(super) struct HouseholderQr {
    /// One column in each row: Qᵀ times the matrix on and above the diagonal, and the Householder
    /// vectors V below it.
    columns: Matrix<f64>,
    /// For each panel, side by side, the triangular T of its block reflector I - V T⁻¹ Vᵀ.
    t_factors: Mat<f64>,
}

impl HouseholderQr {
    /// Factorises the first `n_factored` columns of a matrix, given its transpose `columns`.
    pub fn new(mut columns: Matrix<f64>, n_factored: usize, ctx: Context) -> Result<Self> {
        let n_rows = columns.n_cols();
        let n_cols = columns.n_rows();
        let n_reflections = n_factored.min(n_rows);
        let mut matrix = MatMut::from_column_major_slice_mut(columns.values_mut(), n_rows, n_cols);
        let mut buffer = workspace(n_rows, n_cols)?;
        let stack = MemStack::new(&mut buffer);

        let mut t_factors = Mat::zeros(PANEL_WIDTH.min(n_reflections), n_reflections);
        for start in (0..n_reflections).step_by(PANEL_WIDTH) {
            ctx.check_interrupt()?;
            let width = PANEL_WIDTH.min(n_reflections - start);
            let unfactored = matrix.rb_mut().get_mut(start.., start..);
            let (mut panel, trailing) = unfactored.split_at_col_mut(width);
            let mut t = t_factors.get_mut(..width, start..start + width);
            factor_panel(panel.rb_mut(), t.rb_mut(), stack);
            apply_panel_transposed(panel.rb(), t.rb(), Conj::No, trailing, Par::Seq, stack);
        }
        Ok(Self { columns, t_factors })
    }

    /// R, with Qᵀ times the other columns to its right. It has a row for each factorised column, or
    /// for each row of the matrix if those are fewer.
    pub fn r_factor(&self) -> Result<Matrix<f64>> {
        let entry = |i: usize, j: usize| if j >= i { self.columns.row(j)[i] } else { 0.0 };
        tabulate(self.n_reflections(), self.columns.n_rows(), entry)
    }

    /// Q times each row of `vectors`, which has an entry for each row of R.
    pub fn apply_q(&self, vectors: MatrixView<f64>) -> Result<Matrix<f64>> {
        let n_rows = self.columns.n_cols();
        let n_vectors = vectors.n_rows();
        let zero_padded = |i: usize, j: usize| vectors.row(i).get(j).copied().unwrap_or(0.0);
        let mut products = tabulate(n_vectors, n_rows, zero_padded)?;
        apply_all_panels(
            as_faer(self.columns.view()).transpose().get(.., ..self.n_reflections()),
            self.t_factors.as_ref(),
            Conj::No,
            MatMut::from_column_major_slice_mut(products.values_mut(), n_rows, n_vectors),
            Par::Seq,
            MemStack::new(&mut workspace(n_rows, n_vectors)?),
        );
        Ok(products)
    }

    fn n_reflections(&self) -> usize {
        self.t_factors.ncols()
    }
}

/// The [R factor](HouseholderQr::r_factor) of the first `n_factored` columns of a `matrix`.
pub(crate) fn r_factor(
    matrix: MatrixView<f64>,
    n_factored: usize,
    ctx: Context,
) -> Result<Matrix<f64>> {
    let columns = matrix.par_transposed(ctx.serial())?;
    HouseholderQr::new(columns, n_factored, ctx)?.r_factor()
}

/// The memory that faer needs to apply a panel's reflections to a matrix of this shape.
fn workspace(n_rows: usize, n_cols: usize) -> Result<MemBuffer> {
    prepare_thread(n_rows * n_cols * PANEL_WIDTH.min(n_cols))?;
    let layout = apply_panel_scratch::<f64>(n_rows, PANEL_WIDTH, n_cols);
    memory::ensure_room(layout.size_bytes() as f64, "A QR factorisation", MEMORY_ADVICE)?;
    Ok(MemBuffer::new(layout))
}

/// Leaves R on and above the diagonal of `panel`, and the Householder vectors V below it. The upper
/// triangle of `t` becomes the T of Q = I - V T⁻¹ Vᵀ.
fn factor_panel(mut panel: MatMut<f64>, mut t: MatMut<f64>, stack: &mut MemStack) {
    let width = panel.ncols();
    if width == 1 {
        let (mut head, tail) = panel.col_mut(0).split_at_row_mut(1);
        t[(0, 0)] = make_householder_in_place(&mut head[0], tail).tau;
        return;
    }

    // Factorise the left half, reflect the right half by it, and factorise what remains of that.
    let half = width / 2;
    let (mut left, mut right) = panel.rb_mut().split_at_col_mut(half);
    let (mut t_left, mut t_corner, _, t_right) = t.split_at_mut(half, half);
    factor_panel(left.rb_mut(), t_left.rb_mut(), stack);
    apply_panel_transposed(left.rb(), t_left.rb(), Conj::No, right.rb_mut(), Par::Seq, stack);
    factor_panel(right.rb_mut().get_mut(half.., ..), t_right, stack);

    // The upper right corner of T holds the dot products of the left vectors with the right ones:
    // first over the rows in which the right ones are triangular, and then over the rows below.
    triangular::matmul(
        t_corner.rb_mut(),
        BlockStructure::Rectangular,
        Accum::Replace,
        left.rb().get(half..width, ..).transpose(),
        BlockStructure::Rectangular,
        right.rb().get(half..width, ..),
        BlockStructure::UnitTriangularLower,
        1.0,
        Par::Seq,
    );
    let left_below = left.rb().get(width.., ..);
    let right_below = right.rb().get(width.., ..);
    matmul(t_corner, Accum::Add, left_below.transpose(), right_below, 1.0, Par::Seq);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;

    fn column_dot(matrix: &Matrix<f64>, i: usize, j: usize) -> f64 {
        matrix.view().rows().map(|row| row[i] * row[j]).sum()
    }

    #[test]
    fn r_keeps_every_dot_product_with_a_factored_column() {
        let mut rng = Rng::new(0);
        for (n_rows, n_factored, n_cols) in [(1, 1, 2), (5, 9, 9), (90, 70, 75), (40, 3, 50)] {
            // A column of zeros and a duplicate column need no reflection of their own.
            let mut matrix = Matrix::from_fn(n_rows, n_cols, |_, _| rng.uniform() - 0.5);
            for row in matrix.chunks_mut(1).filter(|row| row.len() > 3) {
                row[1] = 0.0;
                row[2] = row[0];
            }

            let r = r_factor(matrix.view(), n_factored, Context::default()).unwrap();
            for i in 0..n_factored {
                for j in 0..n_cols {
                    assert!((column_dot(&r, i, j) - column_dot(&matrix, i, j)).abs() < 1e-13);
                }
            }
        }
    }

    #[test]
    fn r_keeps_a_remainder_that_is_tiny_beside_its_column() {
        let gap = 2f64.powi(-42);
        let alternating = |i: usize| if i.is_multiple_of(2) { gap } else { -gap };
        let matrix = Matrix::from_fn(4096, 2, |i, j| 1.0 + j as f64 * alternating(i));
        let r = r_factor(matrix.view(), 2, Context::default()).unwrap();
        assert!((r.row(1)[1].abs() / (64.0 * gap) - 1.0).abs() < 0.05);
    }
}
