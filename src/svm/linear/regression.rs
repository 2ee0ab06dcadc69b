//! Linear support vector regression (Ho and Lin, 2012). It minimises
//!
//! ```text
//! ½ |w|² + C Σ sample_weight loss(|y - w·a| - ε)
//! ```
//!
//! where a is a row with a constant feature, so the intercept is penalised too, as in liblinear.
//! The solvers are the classifier's. On wide data, dual coordinate descent
//! goes first. Then comes the method of multipliers, or Newton's method for the squared loss.
//!
//! ```
//! use mlrs::svm::linear::regression::{self, Params};
//! use mlrs::{Context, Data, MatrixView};
//!
//! let x = Data::from(MatrixView::new(&[0.0, 1.0, 2.0, 3.0], 4, 1)?);
//! let ctx = Context::default();
//! let model = regression::fit(x, &[0.0, 2.0, 4.0, 6.0], None, &Params::default(), ctx)?;
//! assert!((model.predict(x, ctx)?[1] - 2.0).abs() < 1e-3);
//! # Ok::<(), mlrs::Error>(())
//! ```

use super::dual::{DualProblem, HingeKind};
use super::loss;
use super::model::Solution;
use super::multipliers::BoxProblem;
use super::newton::{PrimalSolver, StoppingRule};
use crate::data::{Weights, median};
use crate::error::{check_finite, check_overflow, require, require_size};
use crate::linalg::design::Design;
use crate::linalg::scores::scores;
use crate::optim::penalty::Penalty;
use crate::rng::Rng;
use crate::{Context, Data, MatrixView, Result, memory};

/// The loss of an error that exceeds ε by v.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Loss {
    /// max(0, v).
    EpsilonInsensitive,
    /// max(0, v)².
    SquaredEpsilonInsensitive,
}

/// The settings of [`fit`]. The defaults are scikit-learn's.
#[derive(Debug, Clone, PartialEq)]
pub struct Params {
    /// The default is [`Loss::EpsilonInsensitive`].
    pub loss: Loss,
    /// The largest error that has no loss: finite and at least 0. The default is 0.
    pub epsilon: f64,
    /// The weight of the loss against the penalty: finite and above 0. The default is 1.
    pub c: f64,
    /// The value of the constant feature: finite, and 0 for no intercept. The default is 1.
    pub intercept_scaling: f64,
    /// Newton's method stops when a step would gain less than `tol`² of the objective, and the dual
    /// methods when no optimality condition is violated by more than `tol` times the median
    /// absolute deviation of y. It is above 0, and the default is 10⁻⁴.
    pub tol: f64,
    /// The most iterations: Newton steps, plus rounds of coordinate descent. The default is 1,000.
    pub max_iter: usize,
    /// Seeds the order in which rows are visited. The default is 0.
    pub seed: u64,
}

impl Default for Params {
    fn default() -> Self {
        Self {
            loss: Loss::EpsilonInsensitive,
            epsilon: 0.0,
            c: 1.0,
            intercept_scaling: 1.0,
            tol: 1e-4,
            max_iter: 1000,
            seed: 0,
        }
    }
}

/// The result of [`fit`].
#[derive(Debug, Clone, PartialEq)]
pub struct Regressor {
    /// One for each feature.
    pub coefficients: Vec<f64>,
    /// The constant that is added to every prediction.
    pub intercept: f64,
    /// The number of iterations taken.
    pub n_iter: usize,
    /// Whether the solver reached the tolerance.
    pub converged: bool,
}

impl Regressor {
    /// The prediction for each row. Fails if `x` is not finite, or has the wrong number of
    /// features.
    pub fn predict(&self, x: Data, ctx: Context) -> Result<Vec<f64>> {
        let coefficients = MatrixView::new(&self.coefficients, 1, self.coefficients.len())?;
        Ok(scores(x, coefficients, &[self.intercept], ctx)?.into_values())
    }
}

/// Fits a regressor. A row's weight multiplies its C.
///
/// # Errors
///
/// Fails if a parameter is out of range, the lengths disagree, an input is not finite, or a weight
/// is negative. Not converging is no error: see [`Regressor::converged`].
pub fn fit(
    x: Data,
    y: &[f64],
    weights: Option<&[f64]>,
    params: &Params,
    ctx: Context,
) -> Result<Regressor> {
    let Params { epsilon, c, intercept_scaling, tol, .. } = *params;
    super::Params { c, intercept_scaling, tol, ..Default::default() }.check()?;
    require(epsilon >= 0.0 && epsilon.is_finite(), "epsilon", "finite and at least 0", epsilon)?;
    require_size("the length of y", y.len(), x.n_rows())?;
    x.check_finite("X", ctx)?;
    check_finite("y", y)?;
    let weights = Weights::new(weights, x.n_rows())?;

    let observed = || (0..y.len()).filter(|&i| weights.get(i) > 0.0).map(|i| y[i]);
    let center = median(memory::collect(observed())?);
    let magnitude = typical_magnitude(observed())?.unwrap_or(1.0);
    let target = |i: usize| if weights.get(i) > 0.0 { y[i] } else { 0.0 };
    let problem = Regression {
        design: Design::uncentered(x, intercept_scaling),
        targets: &memory::collect((0..y.len()).map(target))?,
        costs: &memory::collect((0..y.len()).map(|i| c * weights.get(i)))?,
        magnitude,
        spread: typical_magnitude(observed().map(|y| y - center))?.unwrap_or(magnitude),
        params,
    };
    let Solution { weights: mut coefficients, n_iter, converged } = problem.solve(ctx)?;
    ctx.report_progress(1.0);

    check_overflow("A coefficient", &coefficients)?;
    let intercept = intercept_scaling * coefficients[x.n_cols()];
    coefficients.truncate(x.n_cols());
    Ok(Regressor { coefficients, intercept, n_iter, converged })
}

/// The median magnitude of those `values` that are not zero.
fn typical_magnitude(values: impl Iterator<Item = f64>) -> Result<Option<f64>> {
    let magnitudes = memory::collect(values.map(f64::abs).filter(|&value| value > 0.0))?;
    Ok((!magnitudes.is_empty()).then(|| median(magnitudes)))
}

struct Regression<'a> {
    design: Design<'a>,
    targets: &'a [f64],
    /// Each row's C.
    costs: &'a [f64],
    /// The size of an ordinary target.
    magnitude: f64,
    /// The distance of an ordinary target from the median.
    spread: f64,
    params: &'a Params,
}

impl Regression<'_> {
    fn solve(&self, ctx: Context) -> Result<Solution> {
        let Self { design, targets, costs, params, .. } = *self;
        let rng = &mut Rng::new(params.seed);
        let tol = (params.tol * self.spread).max(4.0 * f64::EPSILON * self.magnitude);
        let kind = match params.loss {
            Loss::EpsilonInsensitive => HingeKind::Linear,
            Loss::SquaredEpsilonInsensitive => HingeKind::Squared,
        };

        let dual = DualProblem { design, targets, tube: Some(params.epsilon), costs, kind };
        let start = dual.solve(tol, dual.budget(params.max_iter), rng, ctx)?;
        if start.converged || start.n_iter >= params.max_iter {
            return Ok(start);
        }

        let max_iter = params.max_iter - start.n_iter;
        let end = match kind {
            HingeKind::Linear => self.by_multipliers(tol, max_iter, ctx)?,
            HingeKind::Squared => self.by_newton(start.weights, max_iter, rng, ctx)?,
        };
        Ok(Solution { n_iter: start.n_iter + end.n_iter, ..end })
    }

    fn by_multipliers(&self, tol: f64, max_iter: usize, ctx: Context) -> Result<Solution> {
        let problem = BoxProblem {
            design: self.design,
            has_free_intercept: false,
            targets: self.targets,
            lower: &memory::collect(self.costs.iter().map(|cost| -cost))?,
            upper: self.costs,
            epsilon: self.params.epsilon,
            target_scale: self.magnitude,
        };
        let (solution, _) = problem.solve(tol, max_iter, ctx)?;
        Ok(solution)
    }

    fn by_newton(
        &self,
        start: Vec<f64>,
        max_iter: usize,
        rng: &mut Rng,
        ctx: Context,
    ) -> Result<Solution> {
        let penalty = Penalty { l1: 0.0, l2: 1.0, n_penalized: self.design.width() };
        let loss = loss::Loss::squared(self.targets, Some(self.params.epsilon), self.costs)?;
        // An offset or one huge target may be most of the objective, and must not loosen the rule.
        let max_scale = self.spread.powi(2) * self.costs.iter().sum::<f64>();
        let rule = StoppingRule { fraction: self.params.tol.powi(2), max_scale, max_iter };

        let mut solver = PrimalSolver::new(self.design, penalty, self.targets, start, ctx)?;
        let converged = solver.minimize(&loss, rule, rng, ctx)?;
        Ok(Solution { weights: solver.weights, n_iter: solver.n_iter, converged })
    }
}
