//! The Householder QR factorisation of an m × d matrix, at 2 m d² multiply-adds, most of them in
//! matrix products.
//!
//! faer's own QR skips any column whose remainder is under 16 m ε of its norm, which loses
//! directions that the data resolves. So faer's reflections are applied here, to every column, in
//! the recursive order of Elmroth and Gustavson (2000).
//!
//! Threads divide the columns that a panel reflects. The one that has the next panel goes on to
//! factorise it meanwhile, so that the others do not wait for that.

use faer::dyn_stack::MemStack;
use faer::linalg::householder::{
    apply_block_householder_transpose_on_the_left_in_place_with_conj as apply_panel_transposed,
    make_householder_in_place,
};
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, Conj, Mat, MatMut, Par};

use super::backend::{MEMORY_ADVICE, as_faer, column_bands, for_products};
use super::dense::tabulate;
use super::reflectors::{Reflectors, workspace};
use crate::parallel::chunks;
use crate::{Context, Matrix, MatrixView, Result, memory};

/// The columns in a panel, whose reflections are applied to the later columns together. Matrix
/// products gain no more speed past this width.
const PANEL_WIDTH: usize = 32;

/// The columns that a task reflects. More would pack the panel less often. A heuristic.
const TASK_COLUMNS: usize = 64;

/// The rows that are transposed together, which stay in the first-level cache.
const TRANSPOSED_ROWS: usize = 32;

/// A = Q R for the first columns of a matrix, with Qᵀ applied to the other columns too.
pub(super) struct HouseholderQr {
    /// One column in each row: Qᵀ times the matrix on and above the diagonal, and the Householder
    /// vectors V below it.
    columns: Matrix<f64>,
    /// The τ of each reflection I - v vᵀ / τ.
    taus: Vec<f64>,
}

impl HouseholderQr {
    /// Factorises the first `n_factored` columns of a matrix, given its transpose `columns`.
    pub fn new(mut columns: Matrix<f64>, n_factored: usize, ctx: Context) -> Result<Self> {
        let n_rows = columns.n_cols();
        let n_cols = columns.n_rows();
        let n_reflections = n_factored.min(n_rows);
        let mut matrix = MatMut::from_column_major_slice_mut(columns.values_mut(), n_rows, n_cols);
        let mut taus = memory::with_capacity(n_reflections)?;

        // A round reflects the columns from `end` on by the panel before, and factorises the next.
        let mut t = Mat::zeros(0, 0);
        // From this row down, the columns that have been factorised are zero.
        let mut height = 0;
        loop {
            let end = taus.len();
            let start = end - t.ncols();
            let width = PANEL_WIDTH.min(n_reflections - end);
            let panel_height = height - start;
            for j in end..end + width {
                let is_nonzero = |&i: &usize| matrix[(i, j)] != 0.0;
                height = (height..n_rows).rfind(is_nonzero).map_or(height, |last| last + 1);
            }
            height = height.max(end + width);

            let rows = matrix.rb_mut().get_mut(start..height, ..);
            let (factored, unfactored) = rows.split_at_col_mut(end);
            let panel = factored.rb().get(..panel_height, start..);
            let (next_panel, others) = unfactored.split_at_col_mut(width);
            let mut next_t = Mat::zeros(width, width);

            let others = column_bands(others, TASK_COLUMNS).map(|(_, band)| (band, None));
            let tasks = std::iter::once((next_panel, Some(&mut next_t))).chain(others);
            let work = 2 * panel.nrows() * panel.ncols() * (n_cols - end);
            for_products(ctx, work).for_each(tasks, |(mut band, next_t)| {
                if band.ncols() == 0 {
                    return Ok(());
                }
                let mut buffer = workspace(n_rows, PANEL_WIDTH.min(n_cols), band.ncols())?;
                let stack = MemStack::new(&mut buffer);
                if start < end {
                    let band = band.rb_mut().get_mut(..panel_height, ..);
                    apply_panel_transposed(panel, t.as_ref(), Conj::No, band, Par::Seq, stack);
                }
                if let Some(next_t) = next_t {
                    factor_panel(band.get_mut(end - start.., ..), next_t.as_mut(), stack);
                }
                Ok(())
            })?;

            if width == 0 {
                return Ok(Self { columns, taus });
            }
            t = next_t;
            taus.extend((0..width).map(|j| t[(j, j)]));
        }
    }

    /// R, with Qᵀ times the other columns to its right. It has a row for each factorised column, or
    /// for each row of the matrix if those are fewer.
    pub fn r_factor(&self) -> Result<Matrix<f64>> {
        let entry = |i: usize, j: usize| if j >= i { self.columns.row(j)[i] } else { 0.0 };
        tabulate(self.taus.len(), self.columns.n_rows(), entry)
    }

    /// Q times each row of `vectors`, which has an entry for each row of R.
    pub fn apply_q(&self, vectors: MatrixView<f64>, ctx: Context) -> Result<Matrix<f64>> {
        let reflectors = as_faer(self.columns.view()).transpose().get(.., ..self.taus.len());
        Reflectors { vectors: reflectors, taus: &self.taus }.apply_thin(vectors, ctx)
    }
}

/// The [R factor](HouseholderQr::r_factor) of the first `n_factored` columns of a `matrix`.
pub(crate) fn r_factor(
    matrix: MatrixView<f64>,
    n_factored: usize,
    ctx: Context,
) -> Result<Matrix<f64>> {
    // The order of the rows does not matter to R. In this one, a panel's reflections end above the
    // rows that start in later panels, so a triangular factor among the rows costs almost nothing.
    let first_panel =
        |row: &[f64]| row.iter().take_while(|&&value| value == 0.0).count() / PANEL_WIDTH;
    let mut rows = memory::collect(matrix.rows().map(|row| (first_panel(row), row)))?;
    memory::ensure_room_to_sort(&rows)?;
    rows.sort_by_key(|&(panel, _)| panel);

    let n_rows = matrix.n_rows();
    let mut columns = Matrix::zeros(matrix.n_cols(), n_rows, "A QR factorisation", MEMORY_ADVICE)?;
    let tasks = chunks(matrix.n_cols(), PANEL_WIDTH).zip(columns.chunks_mut(PANEL_WIDTH));
    ctx.for_work(2 * matrix.values().len()).for_each(tasks, |(strip, out)| {
        for (group, rows) in rows.chunks(TRANSPOSED_ROWS).enumerate() {
            for (j, column) in strip.clone().zip(out.chunks_exact_mut(n_rows)) {
                let column = &mut column[group * TRANSPOSED_ROWS..];
                column.iter_mut().zip(rows).for_each(|(value, (_, row))| *value = row[j]);
            }
        }
        Ok(())
    })?;
    HouseholderQr::new(columns, n_factored, ctx)?.r_factor()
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
    use crate::linalg::backend::on_any_threads;
    use crate::linalg::row_gram_matrix;
    use crate::rng::Rng;
    use crate::testing::{Hazard, assert_close, table};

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
    fn a_triangle_stacked_on_other_rows_is_right_repeatable_and_can_be_interrupted() {
        let ctx = Context::default();
        let normal = table(Hazard::None, 450, 300, 0);
        let entry =
            |i: usize, j: usize| if (j + 1..300).contains(&i) { 0.0 } else { normal.row(i)[j] };
        let matrix = Matrix::from_fn(450, 300, entry);
        let r = on_any_threads(|ctx| r_factor(matrix.view(), 300, ctx));
        let gram = |a: &Matrix<f64>| row_gram_matrix(a.view().strided().transposed(), ctx).unwrap();
        assert_close(gram(&r).values(), gram(&matrix).values(), 1e-14);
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
