//! Least squares and ridge regression: for each target, minimise
//!
//! ```text
//! Σ weight (y - x·β - b)² + α |β|²
//! ```
//!
//! and of several minimisers, return the shortest β.
//!
//! One rule holds for every direct method: **the residual is never worse than that of a plain SVD on
//! scaled columns.** That SVD is the reference method, in `svd`. The normal equation (`normal`, and for
//! wide data `dual`) is quicker, and goes first. It checks its answer, and gives way if that fails.
//!
//! Sparse data too large for those goes to conjugate gradients, which check their true gradient.

mod direct;
mod dual;
mod iterative;
mod model;
mod nonnegative;
mod normal;
mod refine;
mod shortest;
mod svd;

pub(super) use direct::{Method, Problem};
pub use model::Model;
pub(super) use refine::Residuals;
pub(super) use svd::Svd;

use crate::error::{require, same_size};
use crate::linalg::statistics::{Collinear, NormalFactor, Sample, SufficientStatistics};
use crate::{Context, Data, MatrixView, Result, linalg};
use dual::Dual;
use iterative::Scaling;
use model::{Sizes, Solution};
use nonnegative::Nonnegative;
use normal::OnBasis;

/// The multiply-adds that a direct method may spend on sparse data once conjugate gradients have
/// failed: some tens of seconds.
const LAST_RESORT_WORK: f64 = 1e12;

/// The most values in a dense copy of wide sparse data, of which the SVD holds several.
const MOST_DENSE_VALUES: f64 = (1u64 << 26) as f64;

/// How the problem is solved.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Solver {
    /// The cheapest way that passes its check.
    Auto,
    /// The normal equation with no refinement, unless that would leave under six digits.
    Normal,
    /// The SVD of a QR factor, and refinement.
    Qr,
    /// Batch gradient descent on standardised columns. Without a rate, a safe one is found.
    Descent {
        /// The length of a step, against the gradient of half the mean squared error.
        learning_rate: Option<f64>,
    },
}

/// The settings of [`fit`].
#[derive(Debug, Clone, PartialEq)]
pub struct Params {
    /// α: one for all targets, or one for each.
    pub alphas: Vec<f64>,
    /// Whether there is a b.
    pub fit_intercept: bool,
    /// Whether β may not be negative.
    pub positive: bool,
    /// The method.
    pub solver: Solver,
    /// Singular values of the scaled columns below this fraction of the greatest count as zero, as
    /// those within rounding of zero always do.
    pub rank_tol: f64,
    /// Iterative methods stop when the scaled gradient has fallen to this fraction of its first length.
    pub tol: f64,
    /// The most steps of an iterative method.
    pub max_iter: usize,
}

impl Default for Params {
    /// Ordinary least squares.
    fn default() -> Self {
        Self {
            alphas: vec![0.0],
            fit_intercept: true,
            positive: false,
            solver: Solver::Auto,
            rank_tol: 0.0,
            tol: 1e-10,
            max_iter: 10_000,
        }
    }
}

impl Params {
    fn alpha(&self, target: usize) -> f64 {
        self.alphas[target % self.alphas.len()]
    }

    fn check(&self, n_targets: usize) -> Result<()> {
        require(n_targets > 0, "the number of targets", "at least 1", n_targets)?;
        if self.alphas.len() != 1 {
            same_size("the number of penalties in alpha", self.alphas.len(), n_targets)?;
        }
        let check =
            |&a: &f64| require(a >= 0.0 && a.is_finite(), "alpha", "finite and at least 0", a);
        self.alphas.iter().try_for_each(check)
    }
}

/// Fits a row of weights to each column of `y`.
pub fn fit(
    x: Data,
    y: MatrixView<f64>,
    weights: Option<&[f64]>,
    params: &Params,
    ctx: Context,
) -> Result<Model> {
    let sample = Sample::new(x, Some(y), weights, ctx)?;
    params.check(y.n_cols())?;
    if let Solver::Descent { learning_rate } = params.solver {
        return iterative::descend(sample, params, learning_rate, ctx);
    }
    if x.is_sparse() && params.solver == Solver::Auto {
        return fit_sparse(sample, params, ctx);
    }
    match by_gram_matrix(sample, params, f64::INFINITY, ctx)? {
        Some(model) => Ok(model),
        None => {
            let model = by_r_factor(sample, params, ctx)?;
            Ok(Model { converged: model.converged && params.solver != Solver::Normal, ..model })
        }
    }
}

/// Fits the rows that a `scatter` stands for. There are no residuals to refine it by, so it is as
/// accurate as a QR factorisation: the condition number times 1e-16.
pub fn solve(scatter: SufficientStatistics, params: &Params, ctx: Context) -> Result<Model> {
    scatter.check()?;
    params.check(scatter.n_targets())?;
    match by_normal_equation(&Problem::new(&scatter, None, params)?, ctx)? {
        Some(model) => Ok(model),
        None => from_r_factor(&Problem::new(&scatter.into_r_factor()?, None, params)?, ctx),
    }
}

/// The singular values of the features that a `scatter` stands for, from the greatest down: one for each
/// row or each feature, whichever are fewer.
pub fn singular_values(
    scatter: SufficientStatistics,
    is_centred: bool,
    ctx: Context,
) -> Result<Vec<f64>> {
    scatter.check()?;
    let count = scatter.n_features.min(scatter.n_rows);
    let params = Params { fit_intercept: is_centred, ..Params::default() };
    let features = Problem::new(&scatter.into_r_factor()?, None, &params)?.features()?;
    let mut values = linalg::singular_values(features.view(), ctx)?;
    values.resize(count, 0.0);
    Ok(values)
}

/// A direct method if that is the cheaper, and else conjugate gradients. Where those fail, a direct
/// method at any bearable cost comes before a second try on scaled columns.
fn fit_sparse(sample: Sample, params: &Params, ctx: Context) -> Result<Model> {
    let x = sample.x;
    // This is what conjugate gradients would spend on some hundreds of passes.
    let budget = (4000.0 * x.n_rows() as f64 * x.row_cost() as f64).max(1e9);
    if let Some(model) = within_budget(sample, params, budget, ctx)? {
        return Ok(model);
    }
    let model = iterative::solve(sample, params, Scaling::KeepsShortest, ctx)?;
    if model.converged {
        return Ok(model);
    }
    let is_unpenalised = params.alphas.iter().all(|&alpha| alpha == 0.0) && !params.positive;
    let may_interpolate =
        x.n_rows() <= x.n_cols() && (x.n_rows() as f64).powi(3) <= LAST_RESORT_WORK;
    if is_unpenalised
        && may_interpolate
        && let Some(model) = dual::interpolate(sample, params, ctx)?
    {
        return Ok(model);
    }
    match within_budget(sample, params, LAST_RESORT_WORK, ctx)? {
        Some(model) => Ok(model),
        None if params.alphas.contains(&0.0) && !params.positive => {
            iterative::solve(sample, params, Scaling::Standardised, ctx)
        }
        None => Ok(model),
    }
}

/// By a direct method, if one that passes its check takes at most `budget` multiply-adds.
fn within_budget(
    sample: Sample,
    params: &Params,
    budget: f64,
    ctx: Context,
) -> Result<Option<Model>> {
    if let Some(model) = by_gram_matrix(sample, params, budget, ctx)? {
        return Ok(Some(model));
    }
    let n = sample.x.n_rows() as f64;
    let d = sample.x.n_cols() as f64;
    let is_affordable = 4.0 * n * d * d.min(n) <= budget && d * d.min(n) <= MOST_DENSE_VALUES;
    is_affordable.then(|| by_r_factor(sample, params, ctx)).transpose()
}

/// From one pass for the Gram matrix, and another if some columns seem to be combinations of others.
fn by_gram_matrix(
    sample: Sample,
    params: &Params,
    budget: f64,
    ctx: Context,
) -> Result<Option<Model>> {
    let n = sample.x.n_rows();
    let d = sample.x.n_cols();
    if params.solver == Solver::Qr || n <= d || (d as f64).powi(3) > budget {
        return Ok(None);
    }
    let Some(gram) = sample.gram(false, ctx)? else { return Ok(None) };
    if let Some(model) = by_normal_equation(&Problem::new(&gram, Some(sample), params)?, ctx)? {
        return Ok(Some(Model { scatter: gram.kept(), ..model }));
    }
    if params.solver == Solver::Normal && !params.positive {
        return Ok(None);
    }
    let is_good = |factor: &NormalFactor| normal::is_good(factor, params, true);
    let Some(collinear) = Collinear::find(&gram, sample, is_good, ctx)? else { return Ok(None) };
    let factor = collinear.r_factor(gram)?;
    let problem = Problem::new(&factor, Some(sample), params)?;
    let is_plain = params.fit_intercept && !params.positive && params.alphas == [0.0];
    let on_basis = |_| if is_plain { OnBasis::new(&collinear, ctx) } else { Ok(None) };
    let model = match problem.solve(on_basis, ctx)? {
        Some(model) => model,
        None => from_r_factor(&problem, ctx)?,
    };
    Ok(Some(Model { scatter: factor.kept(), ..model }))
}

/// `None` unless the scatter is a Gram matrix that is accurate enough, and there is no bound on β.
fn by_normal_equation(problem: &Problem, ctx: Context) -> Result<Option<Model>> {
    let Problem { scatter, sample, params, .. } = *problem;
    if params.positive {
        return Ok(None);
    }
    let factorise = |alpha| {
        let factor = NormalFactor::new(scatter, params.fit_intercept, alpha)?;
        Ok(factor.filter(|factor| normal::is_good(factor, params, sample.is_some())))
    };
    problem.solve(factorise, ctx)
}

fn by_r_factor(sample: Sample, params: &Params, ctx: Context) -> Result<Model> {
    let factor = sample.r_factor(ctx)?;
    let model = from_r_factor(&Problem::new(&factor, Some(sample), params)?, ctx)?;
    Ok(Model { scatter: factor.kept(), ..model })
}

fn from_r_factor(problem: &Problem, ctx: Context) -> Result<Model> {
    let params = problem.params;
    let is_wide = (1..problem.n_features()).contains(&problem.height());
    if is_wide && !params.positive && params.solver != Solver::Qr && params.rank_tol == 0.0 {
        let rows = problem.features()?;
        if let Some(model) = problem.solve(|alpha| Dual::new(&rows, alpha, ctx), ctx)? {
            return Ok(model);
        }
    }
    let model = match params.positive {
        true => problem.solve(|alpha| Ok(Some(Nonnegative { alpha })), ctx)?,
        false => {
            let svd = Svd::new(problem, ctx)?;
            problem.solve(|alpha| svd.with_ridge(alpha, ctx).map(Some), ctx)?
        }
    };
    Ok(model.expect("these methods never give way"))
}
