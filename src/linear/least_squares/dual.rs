//! The dual normal equation, for a matrix A of independent rows that are fewer than its columns:
//! β = Aᵀ γ, where (A Aᵀ + α I) γ = z. It costs n² d / 2 multiply-adds.
//!
//! Such a β lies in the span of the rows, so it has the minimum norm for its fit. The residual z -
//! A β - α γ is zero only at the optimum, so it serves both to refine the answer and to check it.

use super::model::Solution;
use super::problem::{DirectSolver, FIT_TOLERANCE, Problem};
use crate::data::{RowSelection, typed};
use crate::linalg::design::Design;
use crate::linalg::{self, Cholesky};
use crate::simd::product::Strided;
use crate::simd::vector::{SAFE_SQUARES, add_scaled, l2_norm};
use crate::{Context, Csr, Data, Matrix, Result, memory};

/// The largest relative error of a usable factor. Each step of refinement multiplies the residual
/// by that error.
const MAX_ERROR: f64 = 1e-3;

/// Enough steps to gain all sixteen digits at that rate.
const MAX_STEPS: usize = 6;

/// A residual this small, relative to the right-hand side, is only the rounding of its own sums.
pub(super) const RESIDUAL_ROUNDING: f64 = 16.0 * f64::EPSILON;

/// The Cholesky factor of A Aᵀ + α I.
pub(super) struct DualFactor {
    cholesky: Cholesky,
    alpha: f64,
    /// A bound on the relative error of a solution.
    pub error: f64,
}

/// The outcome of [`DualFactor::solve`].
pub(super) struct DualSolution {
    pub coefficients: Vec<f64>,
    /// γ.
    pub duals: Vec<f64>,
    /// The norm of z - A β - α γ.
    pub residual_norm: f64,
}

impl DualFactor {
    /// `None` unless the dense `rows` are independent enough, or α is large enough.
    pub fn of_rows(rows: Strided<f64>, alpha: f64, ctx: Context) -> Result<Option<Self>> {
        Self::of_gram_matrix(linalg::row_gram_matrix(rows, ctx)?, alpha, ctx)
    }

    /// As [`of_rows`](Self::of_rows), from the upper triangle of A Aᵀ.
    ///
    /// The matrix is not scaled to a unit diagonal: a row that is only the rounding error of a
    /// difference would then pass for an independent direction.
    pub fn of_gram_matrix(mut gram: Matrix<f64>, alpha: f64, ctx: Context) -> Result<Option<Self>> {
        let n = gram.n_rows();
        for i in 0..n {
            gram.row_mut(i)[i] += alpha;
        }
        let max_diagonal = (0..n).map(|i| gram.row(i)[i]).fold(0.0, f64::max);
        if !SAFE_SQUARES.contains(&max_diagonal) {
            return Ok(None);
        }

        let Some(cholesky) = Cholesky::new(gram, ctx)? else { return Ok(None) };
        let rounding = 4.0 * f64::EPSILON * max_diagonal * (n as f64).sqrt();
        let error = rounding / cholesky.min_eigenvalue();
        Ok((error <= MAX_ERROR).then_some(Self { cholesky, alpha, error }))
    }

    /// Solves for β by iterative refinement from zero, where A is the first `n_features` columns of
    /// the `rows`.
    pub fn solve(
        &self,
        rows: Data,
        n_features: usize,
        z: &[f64],
        ctx: Context,
    ) -> Result<DualSolution> {
        let design = Design::uncentered(rows, 0.0);
        let all_rows = RowSelection::Range(0..z.len());
        // β is padded with zeros for the other columns of the design.
        let mut beta = memory::zeros(design.width())?;
        let mut gamma = vec![0.0; z.len()];
        let mut residual = z.to_vec();
        let mut residual_norm = l2_norm(z);

        for _ in 0..MAX_STEPS {
            let step = &mut residual;
            self.cholesky.solve(step);
            add_scaled(&mut gamma, 1.0, step);
            let multipliers = |rows: &RowSelection, out: &mut [f64]| {
                out.iter_mut().zip(rows.iter()).for_each(|(out, i)| *out = step[i]);
            };
            let change = design.transpose_matvec(&all_rows, 1, None, &multipliers, ctx)?;
            add_scaled(&mut beta[..n_features], 1.0, &change[..n_features]);

            // The buffer takes A β first, and then the new residual.
            design.matvec(&beta, &mut residual, ctx)?;
            for ((value, z), gamma) in residual.iter_mut().zip(z).zip(&gamma) {
                *value = z - *value - self.alpha * gamma;
            }

            let previous_norm = residual_norm;
            residual_norm = l2_norm(&residual);
            let has_stalled = residual_norm > 0.5 * previous_norm;
            if residual_norm <= RESIDUAL_ROUNDING * l2_norm(z) || has_stalled {
                break;
            }
        }
        beta.truncate(n_features);
        Ok(DualSolution { coefficients: beta, duals: gamma, residual_norm })
    }
}

/// The solver for a wide R factor, whose features' columns are A.
pub(super) struct DualEquation<'a> {
    rows: &'a Matrix<f64>,
    factor: DualFactor,
}

impl<'a> DualEquation<'a> {
    /// `None` unless the `rows` are independent enough, or α is large enough.
    pub fn new(
        rows: &'a Matrix<f64>,
        n_features: usize,
        alpha: f64,
        ctx: Context,
    ) -> Result<Option<Self>> {
        let features = Strided { n_cols: n_features, ..rows.view().strided() };
        Ok(DualFactor::of_rows(features, alpha, ctx)?.map(|factor| Self { rows, factor }))
    }
}

impl DirectSolver for DualEquation<'_> {
    fn solve(&self, problem: &Problem, target: usize, ctx: Context) -> Result<Option<Solution>> {
        let z = problem.r_target(target);
        let DualSolution { coefficients, residual_norm, .. } =
            self.factor.solve(self.rows.view().into(), problem.n_features(), &z, ctx)?;

        let fitted_norm = l2_norm(&z);
        let error = residual_norm + problem.evaluation_error(&coefficients)?;
        let is_optimal = error <= FIT_TOLERANCE * fitted_norm;
        Ok(is_optimal.then(|| problem.solution(target, coefficients, fitted_norm)))
    }

    fn rank(&self) -> Option<usize> {
        Some(self.rows.n_rows())
    }
}

/// The dense Gram matrix A Aᵀ of the sparse `rows` of A.
pub(super) fn sparse_row_gram_matrix(rows: &Csr<f64>, ctx: Context) -> Result<Matrix<f64>> {
    let rows = rows.view();
    let transposed = rows.transposed();
    let columns = Data::from(transposed.view());
    let mut gram =
        Matrix::zeros(rows.n_rows(), rows.n_rows(), "A product of matrices", "Use fewer rows.")?;
    ctx.for_each(gram.chunks_mut(1).enumerate(), |(i, out)| {
        let (indices, values) = rows.row(i);
        for (&j, &value) in indices.iter().zip(values) {
            typed!(columns, columns => columns.row(j as usize).add_to(out, value));
        }
        Ok(())
    })?;
    Ok(gram)
}
