//! Least squares with β ≥ 0, by block principal pivoting (Júdice and Pires, 1994).
//!
//! Each coefficient is either free, or bound at zero. A round fits the free ones with no
//! constraint, and then exchanges all that break the optimality conditions: the free ones that are
//! negative, and the bound ones whose gradient is. It ends when none does, so an answer is optimal.
//! That usually takes under ten Cholesky factorisations, of the normal equation or of its dual. The
//! method can cycle, and then leaves the problem to [`nonnegative`](super::nonnegative).

use super::dual::DualFactor;
use super::model::Solution;
use super::problem::{DirectSolver, Problem};
use crate::linalg::statistics::GramFactor;
use crate::linalg::{copy, row_gram_matrix};
use crate::simd::vector::{add_scaled, l2_norm};
use crate::{Context, Matrix, MatrixView, Result, memory};

/// The method gives up after this many rounds in a row that fail to reach a new low in the number
/// of exchanges. A heuristic.
const PATIENCE: usize = 10;

/// A gradient below this, relative to the size of its terms, may be the rounding error of its sum.
const MIN_GRADIENT: f64 = 16.0 * f64::EPSILON;

/// The largest bound on the error of a dual factor. It leaves nine digits before refinement.
const MAX_DUAL_ERROR: f64 = 1e-9;

/// The fit of the free coefficients.
struct Trial {
    /// β, which is zero where it is bound.
    coefficients: Vec<f64>,
    /// Any positive multiple of the negative gradient.
    descent: Vec<f64>,
    /// The size of the terms of `descent`, for a feature of unit norm.
    magnitude: f64,
}

/// The solver for one α, given statistics whose Gram matrix has an accurate factor.
pub(super) struct PrimalPivoting {
    pub alpha: f64,
}

impl DirectSolver for PrimalPivoting {
    fn solve(&self, problem: &Problem, target: usize, ctx: Context) -> Result<Option<Solution>> {
        let statistics = problem.statistics;
        let centering = problem.params.centering();
        let right_hand_side = problem.right_hand_side(target);
        let mut last_factor = None;
        let fit = |free: Vec<usize>| {
            last_factor =
                GramFactor::of_features(statistics, free, centering, |_| self.alpha, ctx)?;
            let Some(factor) = &last_factor else { return Ok(None) };
            let mut coefficients = right_hand_side.clone();
            factor.solve_in_place(&mut coefficients);

            let mut descent = right_hand_side.clone();
            add_scaled(&mut descent, -1.0, &statistics.gram_times(&coefficients, centering));
            let magnitude = problem.scaled_norm(&coefficients)?;
            Ok(Some(Trial { coefficients, descent, magnitude }))
        };
        if pivot(problem, &right_hand_side, fit, ctx)?.is_none() {
            return Ok(None);
        }

        // This repeats the last fit, with any refinement that it needs.
        let solution = last_factor.map(|factor| factor.solve(problem, target, ctx)).transpose()?;
        Ok(solution
            .flatten()
            .filter(|solution| solution.coefficients.iter().all(|&beta| beta >= 0.0)))
    }

    fn rank(&self) -> Option<usize> {
        None
    }
}

/// The solver for a positive α, given statistics that hold a wide R factor.
pub(super) struct DualPivoting {
    pub alpha: f64,
}

impl DirectSolver for DualPivoting {
    fn solve(&self, problem: &Problem, target: usize, ctx: Context) -> Result<Option<Solution>> {
        let z = problem.r_target(target);
        let r = problem.r_factor()?;
        let mut gram = FreeGram::new(r.view())?;
        let fit = |free: Vec<usize>| {
            let mut coefficients = memory::zeros(problem.n_features())?;
            let mut duals = z.clone();
            if !free.is_empty() {
                let rows = select_columns(r.view(), &free, ctx)?;
                gram.move_to(&free, rows.view(), ctx)?;
                let factor =
                    DualFactor::of_gram_matrix(copy(gram.matrix.view(), ctx)?, self.alpha, ctx)?;
                let Some(factor) = factor.filter(|factor| factor.error <= MAX_DUAL_ERROR) else {
                    return Ok(None);
                };
                let solution = factor.solve(rows.view().into(), free.len(), &z, ctx)?;
                free.iter()
                    .zip(solution.coefficients)
                    .for_each(|(&j, beta)| coefficients[j] = beta);
                duals = solution.duals;
            }

            // The residual is α times the dual variables.
            let descent = problem.r_transposed_times(&duals);
            Ok(Some(Trial { coefficients, descent, magnitude: l2_norm(&duals) }))
        };
        let coefficients = pivot(problem, &problem.r_transposed_times(&z), fit, ctx)?;
        Ok(coefficients.map(|coefficients| problem.solution(target, coefficients, l2_norm(&z))))
    }

    fn rank(&self) -> Option<usize> {
        None
    }
}

/// The Gram matrix of the rows of R in its free columns, which follows them from round to round.
struct FreeGram<'a> {
    r: MatrixView<'a, f64>,
    free: Vec<usize>,
    matrix: Matrix<f64>,
    /// The largest entry since the matrix was formed afresh, which sets its rounding error.
    peak: f64,
}

impl<'a> FreeGram<'a> {
    fn new(r: MatrixView<'a, f64>) -> Result<Self> {
        Ok(Self { r, free: Vec::new(), matrix: Matrix::new(Vec::new(), 0, 0)?, peak: 0.0 })
    }

    /// Becomes the Gram matrix of these `rows`, which are the ascending columns `free` of R.
    fn move_to(&mut self, free: &[usize], rows: MatrixView<f64>, ctx: Context) -> Result<()> {
        let difference = |a: &[usize], b: &[usize]| {
            memory::collect(a.iter().copied().filter(|j| b.binary_search(j).is_err()))
        };
        let entering = difference(free, &self.free)?;
        let leaving = difference(&self.free, free)?;
        self.free = memory::copy(free)?;

        if entering.len() + leaving.len() < free.len() {
            for (columns, sign) in [(entering, 1.0), (leaving, -1.0)] {
                if !columns.is_empty() {
                    let change = row_gram_matrix(
                        select_columns(self.r, &columns, ctx)?.view().strided(),
                        ctx,
                    )?;
                    add_scaled(self.matrix.values_mut(), sign, change.values());
                    self.peak = self.peak.max(self.largest_entry());
                }
            }
            // A large column that leaves takes the digits of the others with it.
            if self.largest_entry() >= 0.5 * self.peak {
                return Ok(());
            }
        }
        self.matrix = row_gram_matrix(rows.strided(), ctx)?;
        self.peak = self.largest_entry();
        Ok(())
    }

    fn largest_entry(&self) -> f64 {
        (0..self.matrix.n_rows()).map(|i| self.matrix.row(i)[i]).fold(0.0, f64::max)
    }
}

/// A copy of some `columns` of a `matrix`, of which there is at least one.
fn select_columns(matrix: MatrixView<f64>, columns: &[usize], ctx: Context) -> Result<Matrix<f64>> {
    let mut out =
        Matrix::zeros(matrix.n_rows(), columns.len(), "A copy of X", "Use fewer features.")?;
    let ctx = ctx.for_work(out.values().len());
    ctx.for_each(out.chunks_mut(1).zip(matrix.rows()), |(out, row)| {
        out.iter_mut().zip(columns).for_each(|(out, &j)| *out = row[j]);
        Ok(())
    })?;
    Ok(out)
}

/// The optimal β, given the negative gradient at zero, and a way to `fit` some free features.
/// `None` if a fit fails, or the method makes no progress.
fn pivot(
    problem: &Problem,
    initial_descent: &[f64],
    mut fit: impl FnMut(Vec<usize>) -> Result<Option<Trial>>,
    ctx: Context,
) -> Result<Option<Vec<f64>>> {
    let d = problem.n_features();
    let mut is_free = memory::collect(initial_descent.iter().map(|&descent| descent > 0.0))?;
    let mut fewest_exchanges = usize::MAX;
    let mut patience = PATIENCE;
    while patience > 0 {
        ctx.check_interrupt()?;
        let Some(trial) = fit(memory::collect((0..d).filter(|&j| is_free[j]))?)? else { break };

        let mut n_exchanges = 0;
        for (j, is_free) in is_free.iter_mut().enumerate() {
            let rounding = MIN_GRADIENT * problem.norms[j] * trial.magnitude;
            let is_optimal =
                if *is_free { trial.coefficients[j] >= 0.0 } else { trial.descent[j] <= rounding };
            *is_free ^= !is_optimal;
            n_exchanges += usize::from(!is_optimal);
        }
        if n_exchanges == 0 {
            return Ok(Some(trial.coefficients));
        }
        patience = if n_exchanges < fewest_exchanges { PATIENCE } else { patience - 1 };
        fewest_exchanges = fewest_exchanges.min(n_exchanges);
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::statistics::{Precision, WeightedRows};
    use crate::linear::least_squares::Params;
    use crate::linear::least_squares::nonnegative::Nonnegative;
    use crate::testing::{Hazard, assert_close, table, weights};

    #[test]
    fn the_gram_matrix_follows_the_free_columns_even_when_a_huge_one_leaves() {
        let ctx = Context::default();
        let values = table(Hazard::None, 4, 9, 0);
        let r = Matrix::from_fn(4, 9, |i, j| values.row(i)[j] * if j == 8 { 1e9 } else { 1.0 });
        let mut gram = FreeGram::new(r.view()).unwrap();
        for free in [&[0, 1, 2, 3, 4][..], &[0, 1, 2, 4, 6], &[0, 1, 2, 4, 6, 8], &[0, 1, 2, 4, 6]]
        {
            let rows = select_columns(r.view(), free, ctx).unwrap();
            gram.move_to(free, rows.view(), ctx).unwrap();
            let expected = row_gram_matrix(rows.view().strided(), ctx).unwrap();
            assert_close(gram.matrix.values(), expected.values(), 1e-13);
        }
    }

    #[test]
    fn both_forms_agree_with_the_active_set_method() {
        let ctx = Context::default();
        let alpha = 0.5;
        let y = table(Hazard::None, 30, 1, 1);
        let weights = weights(30, 2);
        for (hazard, n_features) in [
            (Hazard::MixedUnits, 9),
            (Hazard::Ties, 12),
            (Hazard::Duplicates, 70),
            (Hazard::None, 70),
        ] {
            for fit_intercept in [true, false] {
                let params = Params {
                    fit_intercept,
                    positive: true,
                    alphas: vec![alpha],
                    ..Params::default()
                };
                let x = table(hazard, 30, n_features, 0);
                let data = WeightedRows::new(x.view().into(), Some(y.view()), Some(&weights), ctx)
                    .unwrap();
                let r_factor = data.r_factor_statistics(ctx).unwrap();
                let problem = Problem::new(&r_factor, Some(data), &params).unwrap();
                let expected = Nonnegative { alpha }.solve(&problem, 0, ctx).unwrap().unwrap();

                let found = if n_features > 30 {
                    DualPivoting { alpha }.solve(&problem, 0, ctx)
                } else {
                    let gram = data.gram_statistics(Precision::F64, ctx).unwrap().unwrap();
                    PrimalPivoting { alpha }.solve(
                        &Problem::new(&gram, Some(data), &params).unwrap(),
                        0,
                        ctx,
                    )
                };
                let found = found.unwrap().unwrap();
                assert_close(&found.coefficients, &expected.coefficients, 1e-9);
                assert_close(&[found.intercept], &[expected.intercept], 1e-9);
            }
        }
    }
}
