//! Least squares and ridge regression: for each target, minimise
//!
//! ```text
//! Σ weight (y - x·β - b)² + α |β|²
//! ```
//!
//! and of several minimisers, return the shortest β. The default climbs a ladder, and stops on the
//! first rung that the conditioning allows:
//!
//! 1. the normal equation, from one pass over the data;
//! 2. the same, refined by residuals in twice the precision;
//! 3. either of those without the columns that a further pass shows to be combinations of others;
//! 4. a QR factor, a test of its rank on scaled columns, and refinement.
//!
//! Sparse data too wide for a d × d matrix goes to conjugate gradients.

mod direct;
mod iterative;
mod nonnegative;
mod refine;

pub(super) use direct::Inverse;
pub use direct::singular_values;
pub(super) use refine::Residuals;

use super::collinear::Collinear;
use super::scatter::{Factored, Sample, Scatter, TRUSTED_ERROR};
use crate::error::{no_overflow, require, same_size};
use crate::simd::vector::inner;
use crate::{Context, Data, Matrix, MatrixView, Result};

/// The error of the normal equation past which one step of refinement does not restore every digit.
const REFINABLE_ERROR: f64 = 1e-7;

/// Up to this many values of X, refinement or a QR factor costs less than the call.
const FEW_VALUES: usize = 4096;

/// Up to this many features, the singular values cost little beside a fit.
const PROMPT_FEATURES: usize = 16;

/// How the problem is solved.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Solver {
    /// The cheapest way that is accurate.
    Auto,
    /// The normal equation, whatever its conditioning.
    Normal,
    /// A QR factor, and refinement.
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
    /// Singular values of the scaled columns below this share of the greatest count as zero, as
    /// those within rounding of zero always do.
    pub rank_tol: f64,
    /// Iterative methods stop when the scaled gradient has fallen to this share of its first length.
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

/// The outcome of [`fit`]. [`linear::scores`](super::scores) predicts with it.
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    /// A β for each target.
    pub weights: Matrix<f64>,
    /// A b for each target.
    pub intercepts: Vec<f64>,
    /// The rank of the centred X, if a factorisation was made and α is 0.
    pub rank: Option<usize>,
    /// Its singular values, along with the rank, unless they are left for [`singular_values`] to find from
    /// the scatter. They can take longer than all the rest.
    pub singular_values: Option<Vec<f64>>,
    /// The most passes over the data that any target took.
    pub n_iter: usize,
    /// Whether an iterative method reached `tol`, or [`Solver::Normal`] has six digits right.
    pub converged: bool,
    /// Half the objective over the total weight, after each step of [`Solver::Descent`].
    pub loss_curve: Vec<f64>,
    /// What later rows can be merged with, if it was formed and is small.
    pub scatter: Option<Scatter>,
}

impl Model {
    fn blank(n_targets: usize, n_features: usize) -> Result<Self> {
        Ok(Self {
            weights: Matrix::zeros(
                n_targets,
                n_features,
                "coef_",
                "Use fewer targets or features.",
            )?,
            intercepts: vec![0.0; n_targets],
            rank: None,
            singular_values: None,
            n_iter: 1,
            converged: true,
            loss_curve: Vec::new(),
            scatter: None,
        })
    }

    fn checked(self) -> Result<Self> {
        no_overflow("A coefficient", self.weights.values())?;
        no_overflow("An intercept", &self.intercepts).map(|()| self)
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
    let (n, d) = (x.n_rows() as f64, x.n_cols() as f64);
    // On sparse data, what conjugate gradients would spend on some hundreds of passes.
    let budget =
        if x.is_sparse() { (4000.0 * n * x.row_cost() as f64).max(1e9) } else { f64::INFINITY };
    let (tries_products, tries_root) = match params.solver {
        Solver::Descent { learning_rate } => {
            return iterative::descend(sample, params, learning_rate, ctx);
        }
        Solver::Auto => (n > d && d.powi(3) <= budget, 4.0 * n * d * d.min(n) <= budget),
        Solver::Normal => (true, true),
        Solver::Qr => (false, true),
    };
    if tries_products && let Some(products) = sample.products(false, ctx)? {
        if let Some(model) = from_products(&products, Some(sample), params, ctx)? {
            return Ok(Model { scatter: products.kept(), ..model });
        }
        if params.solver == Solver::Normal {
            // Singular: the pseudo-inverse, which cannot tell a small direction from none.
            let model = solve(products.clone(), params, ctx)?;
            let values = model.rank.map(|_| singular_values(products, params.fit_intercept));
            return Ok(Model { converged: false, singular_values: values.transpose()?, ..model });
        }
    }
    if !tries_root {
        return iterative::solve(sample, params, ctx);
    }
    let root = sample.root(ctx)?;
    let model = from_root(&root, Some(sample), params, ctx)?;
    Ok(Model { scatter: root.kept(), ..model })
}

/// Fits the rows that a `scatter` stands for. There are no residuals to refine it by, so it is as
/// accurate as a QR factorisation: the condition number times 1e-16.
pub fn solve(scatter: Scatter, params: &Params, ctx: Context) -> Result<Model> {
    scatter.check()?;
    params.check(scatter.origin.len() - scatter.n_features)?;
    match from_products(&scatter, None, params, ctx)? {
        Some(model) => Ok(model),
        None => from_root(&scatter.into_root()?, None, params, ctx),
    }
}

/// By the normal equation. `None` unless the scatter is products that are good enough.
fn from_products(
    scatter: &Scatter,
    sample: Option<Sample>,
    params: &Params,
    ctx: Context,
) -> Result<Option<Model>> {
    let is_forced = params.solver == Solver::Normal;
    let limit = if is_forced { 0.1 } else { REFINABLE_ERROR * leeway(scatter) };
    let is_good = |factored: &Factored| {
        // A share of the greatest singular value, which is at most √d, can only be told from a root.
        let spares_rank =
            factored.least > 4.0 * scatter.n_features as f64 * params.rank_tol.powi(2);
        factored.has_full_rank && factored.error <= limit && spares_rank
    };
    let invert = |alpha: f64| {
        scatter.factored(params.fit_intercept, alpha).filter(is_good).map(Inverse::Normal)
    };
    if params.positive {
        let least = params.alphas.iter().copied().fold(f64::INFINITY, f64::min);
        let is_good =
            invert(least).is_some_and(|inverse| is_forced || inverse.error() <= TRUSTED_ERROR);
        return is_good
            .then(|| from_root(&scatter.clone().into_root()?, None, params, ctx))
            .transpose();
    }
    let sample = sample.filter(|_| !is_forced);
    let invert_any = |alpha: f64| match (invert(alpha), sample) {
        (None, Some(sample))
            if alpha == 0.0 && sample.x.n_rows() * scatter.n_features > FEW_VALUES =>
        {
            let found = Collinear::find(scatter, sample, params.fit_intercept, is_good, ctx)?;
            Ok(found.map(Inverse::Collinear))
        }
        (inverse, _) => Ok(inverse),
    };
    each_target(scatter, sample, params, invert_any, ctx)
}

/// The factor on an error that is allowed: `f32` input has nothing to say about digits past its own.
fn leeway(scatter: &Scatter) -> f64 {
    (scatter.epsilon / f64::EPSILON).min(1e3)
}

pub(super) fn from_root(
    root: &Scatter,
    sample: Option<Sample>,
    params: &Params,
    ctx: Context,
) -> Result<Model> {
    if params.positive {
        return nonnegative::solve(root, params, ctx)?.checked();
    }
    let invert =
        |alpha| Inverse::of_root(root, params.fit_intercept, alpha, params.rank_tol, ctx).map(Some);
    Ok(each_target(root, sample, params, invert, ctx)?.expect("a root always has an inverse"))
}

/// Solves for each target with the inverse for its α, and refines by the `sample` if that is due.
fn each_target(
    scatter: &Scatter,
    sample: Option<Sample>,
    params: &Params,
    invert: impl Fn(f64) -> Result<Option<Inverse>>,
    ctx: Context,
) -> Result<Option<Model>> {
    let (d, mean) = (scatter.n_features, scatter.mean());
    let (mut model, mut last) = (Model::blank(mean.len() - d, d)?, None);
    for target in 0..mean.len() - d {
        ctx.check()?;
        let alpha = params.alpha(target);
        if target == 0 || alpha != params.alpha(target - 1) {
            last = invert(alpha)?;
        }
        let Some(inverse) = &last else { return Ok(None) };
        let mut beta = inverse.solution(scatter, params.fit_intercept, target);
        beta.push(if params.fit_intercept {
            mean[d + target] - inner(&mean[..d], &beta)
        } else {
            0.0
        });
        let trusted = TRUSTED_ERROR * leeway(scatter);
        let is_due = |s: &Sample| inverse.error() > trusted || s.x.n_rows() * d <= FEW_VALUES;
        if let Some(sample) = sample.filter(is_due).filter(|_| inverse.can_refine()) {
            let passes = refine::refine(sample, scatter, params, target, inverse, &mut beta, ctx)?;
            model.n_iter = model.n_iter.max(1 + passes);
        }
        model.converged &= params.solver != Solver::Normal || inverse.error() <= 1e-6;
        model.weights.row_mut(target).copy_from_slice(&beta[..d]);
        model.intercepts[target] = beta[d];
    }
    if let Some(inverse) = last.filter(|_| params.alphas == [0.0]) {
        model.rank = Some(inverse.rank());
        model.singular_values = match inverse.into_singular_values() {
            Some(mut values) => {
                values.resize(d.min(scatter.n_rows), 0.0);
                Some(values)
            }
            None if d > PROMPT_FEATURES && scatter.is_kept() => None,
            None => Some(singular_values(scatter.clone(), params.fit_intercept)?),
        };
    }
    model.checked().map(Some)
}
