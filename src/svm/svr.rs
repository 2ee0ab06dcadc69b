//! Support vector regression with the ε-insensitive loss (Drucker and others, 1997).
//!
//! With sample weights s, the objective is
//!
//! ```text
//! ½ |w|² + C Σ s max(0, |y - w·φ(x) - b| - ε)
//! ```
//!
//! where φ is the feature map of the kernel. The time grows at least as the rows times the support
//! vectors. [`fit_nu`] minimises over ε too, at a cost of C ν Σ s for each unit of it.
//!
//! ```
//! use mlrs::svm::{Kernel, Params, svr};
//! use mlrs::{Context, Data, MatrixView};
//!
//! let x = Data::from(MatrixView::new(&[0.0, 1.0, 2.0, 3.0], 4, 1)?);
//! let params = Params { kernel: Kernel::Linear, c: 100.0, ..Params::default() };
//! let ctx = Context::default();
//! let regressor = svr::fit(x, &[1.0, 3.0, 5.0, 7.0], None, &params, 0.1, ctx)?;
//! assert!((regressor.predict(x, ctx)?[1] - 3.0).abs() < 0.11);
//! # Ok::<(), mlrs::Error>(())
//! ```

use super::dual::{Dual, Variable};
use super::kernel_matrix::KernelMatrix;
use super::kernel_table::Accuracy;
use super::model::Model;
use super::nu::{self, NuProblem};
use super::nu_search::NuSearch;
use super::params::Params;
use super::solution::Solution;
use super::solver::solve;
use crate::data::{Weights, median};
use crate::error::{check_finite, require, require_size};
use crate::{Context, Data, Result, memory};

/// The range of the targets counts as at most this many median absolute deviations, so that one
/// outlier cannot pass for the range of the others. The value is a heuristic.
const MAX_RANGE_IN_DEVIATIONS: f64 = 32.0;

/// A fitted support vector regressor.
#[derive(Debug, Clone, PartialEq)]
pub struct Regressor {
    /// The support vectors and their coefficients.
    pub model: Model,
}

impl Regressor {
    /// The prediction for each row. Fails if `x` is not finite, or has the wrong number of
    /// features.
    pub fn predict(&self, x: Data, ctx: Context) -> Result<Vec<f64>> {
        require_size("the length of intercept_", self.model.intercepts.len(), 1)?;
        Ok(self.model.view().decision_values(x, ctx)?.into_values())
    }
}

/// Fits a regressor that ignores errors of up to `epsilon`. A row's weight multiplies its C.
///
/// `params.tol` is in the units of `y`. Where `y` spans less than the ±1 of class labels, the
/// tolerance shrinks in proportion, so that small units do not pass for a solved problem. It never
/// shrinks below the rounding error of `y`.
///
/// # Errors
///
/// Fails if a parameter is out of range, if `epsilon` is negative, if the lengths of the inputs
/// differ, or if an input is not finite. Not converging is no error: see [`Model::converged`].
pub fn fit(
    x: Data,
    y: &[f64],
    weights: Option<&[f64]>,
    params: &Params,
    epsilon: f64,
    ctx: Context,
) -> Result<Regressor> {
    require(epsilon >= 0.0 && epsilon.is_finite(), "epsilon", "finite and at least 0", epsilon)?;
    fit_centered(x, y, weights, params, ctx, &|problem| problem.with_tube(epsilon, ctx))
}

/// Fits a ν-regressor, which chooses its own ε: at most a fraction `nu` of the weight has a larger
/// error, and at least `nu` is in support vectors. The rest is as in [`fit`].
///
/// # Errors
///
/// Fails where [`fit`] does, if `nu` is not in (0, 1], or if C is infinite.
pub fn fit_nu(
    x: Data,
    y: &[f64],
    weights: Option<&[f64]>,
    params: &Params,
    nu: f64,
    ctx: Context,
) -> Result<Regressor> {
    nu::check(nu)?;
    require(params.c.is_finite(), "C", "finite", params.c)?;
    fit_centered(x, y, weights, params, ctx, &|problem| problem.with_fraction(nu, ctx))
}

/// Checks the input, and makes a regressor of what `solve` finds for the centred targets.
fn fit_centered(
    x: Data,
    y: &[f64],
    weights: Option<&[f64]>,
    params: &Params,
    ctx: Context,
    solve: &dyn Fn(Regression) -> Result<Solution>,
) -> Result<Regressor> {
    params.check(x, y.len(), ctx)?;
    check_finite("y", y)?;
    let weights = Weights::new(weights, x.n_rows())?;

    let rows = memory::collect((0..y.len() as u32).filter(|&i| weights.get(i as usize) > 0.0))?;
    let targets = memory::collect(rows.iter().map(|&i| y[i as usize]))?;
    // Subtracting the median keeps an offset in y from using up the precision of the residuals.
    let center = median(memory::copy(&targets)?);
    let params = &Params { tol: scaled_tolerance(params.tol, &targets, center)?, ..params.clone() };

    let matrix = &KernelMatrix::for_training(x, weights, params, Accuracy::Tolerance, 1, ctx)?;
    let variable = &|row: usize| {
        let sample_c = params.c * weights.get(row);
        Variable { target: y[row] - center, low: -sample_c, high: sample_c }
    };
    let mut solution = solve(Regression { matrix, rows, variable, params })?;
    solution.intercept += center;
    Ok(Regressor { model: Model::single(params.kernel, x, solution, ctx)? })
}

/// A regression whose tube is yet to be chosen.
struct Regression<'a> {
    matrix: &'a KernelMatrix<'a>,
    /// The rows of positive weight, in order.
    rows: Vec<u32>,
    variable: &'a dyn Fn(usize) -> Variable,
    params: &'a Params,
}

impl Regression<'_> {
    fn with_tube(self, epsilon: f64, ctx: Context) -> Result<Solution> {
        solve(self.matrix, Dual::new(self.rows, epsilon, self.variable)?, self.params, 1, ctx)
    }

    fn with_fraction(self, nu: f64, ctx: Context) -> Result<Solution> {
        let deviations = self.rows.iter().map(|&row| (self.variable)(row as usize).target.abs());
        let search = NuSearch {
            nu,
            pose: &|epsilon| Dual::new(memory::copy(&self.rows)?, epsilon, self.variable),
            start: 0.0,
            step: median(memory::collect(deviations)?).max(self.params.tol),
            max_steps: f64::MANTISSA_DIGITS,
            min: 0.0,
            needs_margin: false,
        };
        search.after(|params| self.solve_nu_dual(nu, params, ctx), self.matrix, self.params, ctx)
    }

    /// Each row has two variables side by side, α and -α*, and each kind has a sum of its own.
    fn solve_nu_dual(&self, nu: f64, params: &Params, ctx: Context) -> Result<Solution> {
        let matrix = self.matrix;
        let rows = memory::collect(self.rows.iter().flat_map(|&row| [row, row]))?;
        let mut dual = Dual { has_two_groups: true, ..Dual::new(rows, 0.0, self.variable)? };
        for i in (0..dual.len()).step_by(2) {
            dual.low[i] = 0.0;
            dual.high[i + 1] = 0.0;
        }
        let total = nu * dual.high.iter().sum::<f64>() / 2.0;
        let solution = NuProblem { matrix, dual, total, params, n_concurrent: 1 }.solve(ctx)?;

        let terms = memory::collect(solution.support.iter().zip(&solution.beta))?;
        let merged = terms
            .chunk_by(|a, b| a.0 == b.0)
            .map(|terms| (*terms[0].0, terms.iter().map(|term| term.1).sum::<f64>()))
            .filter(|&(_, beta)| beta != 0.0);
        let support = memory::collect(merged.clone().map(|(row, _)| row))?;
        let beta = memory::collect(merged.map(|(_, beta)| beta))?;
        Ok(Solution { support, beta, ..solution })
    }
}

/// The tolerance for `targets` whose median is `center`, as [`fit`] describes it.
fn scaled_tolerance(tol: f64, targets: &[f64], center: f64) -> Result<f64> {
    let max = targets.iter().fold(center, |max, &y| y.max(max));
    let min = targets.iter().fold(center, |min, &y| y.min(min));
    let deviations = targets.iter().map(|y| (y - center).abs());
    let deviations = memory::collect(deviations.filter(|&deviation| deviation > 0.0))?;
    let range = if deviations.is_empty() {
        0.0
    } else {
        (max - min).min(MAX_RANGE_IN_DEVIATIONS * median(deviations))
    };

    let rounding_error = (4.0 * f64::EPSILON * center.abs()).min(tol);
    Ok((tol * (range / 2.0).min(1.0)).max(rounding_error))
}
