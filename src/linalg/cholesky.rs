//! The Cholesky factorisation of a symmetric matrix, at d³ / 6 multiply-adds: plain to solve a
//! positive definite system, and with pivoting to find the rank of a semi-definite one.
//!
//! Both go a panel at a time, and threads divide the update of the rest of the matrix (Golub and
//! Van Loan, 2013, section 4.2.9; Lucas, 2004).

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{MatMut, Par};

use super::backend::{column_bands, for_products, prepare_thread};
use super::dense::{Part, subtract_product};
use crate::parallel::chunks;
use crate::rng::Rng;
use crate::simd::{Simd, vector, vectorized};
use crate::{Context, Matrix, MatrixView, Result, memory};

/// The steps of inverse iteration for the smallest eigenvalue. Callers need only its order of
/// magnitude, and each step costs a solve. A heuristic.
const INVERSE_ITERATIONS: usize = 5;

/// The rows of R in a panel. More make a faster update, and leave more to one thread, which
/// factorises the block on the diagonal, or with pivoting the whole panel. Heuristics.
const PANEL_ROWS: usize = 96;
const PIVOTED_PANEL_ROWS: usize = 32;

/// The columns of a panel that one task solves for. A heuristic.
const TASK_COLUMNS: usize = 96;

/// A = Rᵀ R, with R upper triangular.
pub(crate) struct Cholesky {
    r: Matrix<f64>,
}

impl Cholesky {
    /// Factorises A, given its upper triangle. `None` if A is not positive definite to working
    /// precision.
    pub fn new(mut upper: Matrix<f64>, ctx: Context) -> Result<Option<Self>> {
        let n = upper.n_rows();
        let mut lower = MatMut::from_column_major_slice_mut(upper.values_mut(), n, n);
        for panel in chunks(n, PANEL_ROWS) {
            let unfactored = lower.rb_mut().get_mut(panel.start.., panel.start..);
            let (mut block, _, mut below, rest) = unfactored.split_at_mut(panel.len(), panel.len());
            if !factor_block(block.rb_mut())? {
                return Ok(None);
            }
            if panel.end == n {
                break;
            }

            let work = panel.len().pow(2) * below.nrows();
            let bands = column_bands(below.rb_mut().transpose_mut(), TASK_COLUMNS);
            for_products(ctx, work).for_each(bands, |(_, band)| {
                prepare_thread(work)?;
                solve_lower_triangular_in_place(block.rb(), band, Par::Seq);
                Ok(())
            })?;
            subtract_product(rest, below.rb(), below.rb(), Part::Triangle, ctx)?;
        }

        ctx.for_work(n * n / 2).for_each(
            upper.chunks_mut(PANEL_ROWS).enumerate(),
            |(panel, rows)| {
                let rows = (panel * PANEL_ROWS..).zip(rows.chunks_exact_mut(n));
                rows.for_each(|(i, row)| row[..i].fill(0.0));
                Ok(())
            },
        )?;
        Ok(Some(Self { r: upper }))
    }

    /// The upper triangular factor R.
    pub fn factor(&self) -> MatrixView<'_, f64> {
        self.r.view()
    }

    /// Replaces b with the solution of A x = b. For one vector, this is several times as fast as
    /// faer's solver.
    pub fn solve(&self, b: &mut [f64]) {
        self.solve_transposed_factor(b);
        vectorized!(simd => back_substitute(simd, self.factor(), b));
    }

    /// Replaces b with the solution of Rᵀ z = b.
    pub fn solve_transposed_factor(&self, b: &mut [f64]) {
        vectorized!(_simd => forward_substitute(self.factor(), b));
    }

    /// The smallest eigenvalue of A to within a small factor, by inverse iteration.
    pub fn min_eigenvalue(&self) -> f64 {
        let mut rng = Rng::new(0);
        let mut iterate: Vec<f64> = (0..self.r.n_rows()).map(|_| rng.uniform() - 0.5).collect();
        for _ in 0..INVERSE_ITERATIONS {
            vector::scale(vector::inverse_l2_norm(&iterate), &mut iterate);
            self.solve(&mut iterate);
        }
        vector::inverse_l2_norm(&iterate)
    }
}

/// Factorises a `block` in its lower triangle. Returns whether it is positive definite.
fn factor_block(block: MatMut<f64>) -> Result<bool> {
    let n = block.nrows();
    prepare_thread(n.pow(3))?;
    let mut buffer =
        MemBuffer::new(cholesky_in_place_scratch::<f64>(n, Par::Seq, Default::default()));
    let stack = MemStack::new(&mut buffer);
    Ok(cholesky_in_place(block, Default::default(), Par::Seq, stack, Default::default()).is_ok())
}

/// Replaces b with the solution of Rᵀ z = b.
#[inline(always)]
fn forward_substitute(r: MatrixView<f64>, b: &mut [f64]) {
    for (i, row) in r.rows().enumerate() {
        let solved = b[i] / row[i];
        b[i] = solved;
        for (later, entry) in b[i + 1..].iter_mut().zip(&row[i + 1..]) {
            *later -= solved * entry;
        }
    }
}

/// Replaces b with the solution of R x = b.
#[inline(always)]
fn back_substitute<S: Simd>(simd: S, r: MatrixView<f64>, b: &mut [f64]) {
    for (i, row) in r.rows().enumerate().rev() {
        b[i] = (b[i] - vector::dot(simd, &row[i + 1..], &b[i + 1..])) / row[i];
    }
}

/// Marks a linearly independent set of columns of a positive semi-definite matrix: those that
/// pivoted Cholesky takes, largest pivot first, until a pivot falls below `min_pivot`.
pub(crate) fn independent_columns(
    mut matrix: Matrix<f64>,
    min_pivot: f64,
    ctx: Context,
) -> Result<Vec<bool>> {
    let n = matrix.n_rows();
    let mut is_independent = memory::filled(false, n)?;
    let mut columns = memory::collect(0..n)?;
    // The pivot that each column would have if it were taken next.
    let mut pivots = memory::collect((0..n).map(|j| matrix.row(j)[j]))?;

    for panel in chunks(n, PIVOTED_PANEL_ROWS) {
        for step in panel.clone() {
            let best = step + vector::argmax(&pivots[step..]);
            let is_large_enough = pivots[best] >= min_pivot;
            if !is_large_enough {
                return Ok(is_independent);
            }
            is_independent[columns[best]] = true;
            columns.swap(step, best);
            pivots.swap(step, best);
            swap_symmetrically(&mut matrix, panel.start, step, best);

            // The earlier rows of this panel have not been subtracted yet.
            let (earlier, rest) = matrix.values_mut().split_at_mut(step * n);
            let row = &mut rest[step + 1..n];
            for above in earlier[panel.start * n..].chunks_exact(n) {
                vector::add_scaled(row, -above[step], &above[step + 1..]);
            }
            vector::scale(pivots[step].sqrt().recip(), row);
            pivots[step + 1..].iter_mut().zip(row).for_each(|(pivot, r)| *pivot -= *r * *r);
        }

        let lower = MatMut::from_column_major_slice_mut(matrix.values_mut(), n, n);
        let (below, rest) = lower.get_mut(panel.end.., panel.start..).split_at_col_mut(panel.len());
        subtract_product(rest, below.rb(), below.rb(), Part::Triangle, ctx)?;
    }
    Ok(is_independent)
}

/// Exchanges rows and columns `a` and `b` ≥ `a` of a symmetric matrix, above the diagonal and from
/// `first_row` on.
fn swap_symmetrically(upper: &mut Matrix<f64>, first_row: usize, a: usize, b: usize) {
    let n = upper.n_rows();
    let values = upper.values_mut();
    for other in (first_row..n).filter(|&other| other != a && other != b) {
        let index = |j: usize| j.min(other) * n + j.max(other);
        values.swap(index(a), index(b));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::backend::on_any_threads;
    use crate::linalg::row_gram_matrix;
    use crate::simd::vector::dot_product;
    use crate::testing::{Hazard, assert_close, table};

    fn gram_of_rows(rows: &Matrix<f64>) -> Matrix<f64> {
        Matrix::from_fn(rows.n_rows(), rows.n_rows(), |i, j| dot_product(rows.row(i), rows.row(j)))
    }

    #[test]
    fn solving_undoes_a_product() {
        for n in [1, 5, 37] {
            let matrix = gram_of_rows(&table(Hazard::None, n, 2 * n, 0));
            let x = table(Hazard::None, 1, n, 1).into_values();
            let mut b: Vec<f64> = matrix.view().rows().map(|row| dot_product(row, &x)).collect();
            Cholesky::new(matrix, Context::default()).unwrap().unwrap().solve(&mut b);
            assert_close(&b, &x, 1e-12);
        }
    }

    #[test]
    fn the_smallest_eigenvalue_is_found_unless_it_is_negative() {
        let factorise = |b: f64| {
            Cholesky::new(Matrix::new(vec![1.0, b, b, 1.0], 2, 2).unwrap(), Context::default())
                .unwrap()
        };
        assert_close(&[factorise(0.999).unwrap().min_eigenvalue()], &[0.001], 1e-6);
        assert!(factorise(1.001).is_none());
    }

    #[test]
    fn factors_of_several_panels_are_right_repeatable_and_can_be_interrupted() {
        let ctx = Context::default();
        let rows = table(Hazard::None, 430, 500, 0);
        let mut matrix = row_gram_matrix(rows.view().strided(), ctx).unwrap();
        let r = on_any_threads(|ctx| Ok(Cholesky::new(matrix.clone(), ctx)?.unwrap().r));
        let product = row_gram_matrix(r.view().strided().transposed(), ctx).unwrap();
        assert_close(product.values(), matrix.values(), 1e-14);

        matrix.row_mut(400)[400] = 0.0;
        assert!(Cholesky::new(matrix, ctx).unwrap().is_none());
    }

    #[test]
    fn as_many_columns_as_the_rank_are_independent() {
        let ctx = Context::default();
        let rows = table(Hazard::None, 400, 75, 0);
        let matrix = row_gram_matrix(rows.view().strided(), ctx).unwrap();
        let is_independent = on_any_threads(|ctx| independent_columns(matrix.clone(), 1e-8, ctx));
        assert_eq!(is_independent.iter().filter(|&&is_taken| is_taken).count(), 75);
    }

    #[test]
    fn one_of_each_set_of_copies_is_independent() {
        // Rows i, i + 3 and i + 6 are equal.
        let matrix = gram_of_rows(&table(Hazard::Duplicates, 9, 20, 0));
        let is_independent = independent_columns(matrix, 1e-10, Context::default()).unwrap();
        for first in 0..3 {
            assert_eq!((first..9).step_by(3).filter(|&j| is_independent[j]).count(), 1);
        }
    }
}
