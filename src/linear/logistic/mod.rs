//! Logistic regression, binary and multinomial: minimise
//!
//! ```text
//! -Σ weight ln p(y | x) + l1 |W|₁ + ½ l2 |W|²
//! ```
//!
//! where p is the softmax of the scores x W + b; of two classes, the first has the score 0. The
//! default is Newton's method, which is blind to the offsets and units of the columns.

mod basis;
mod direction;
mod loss;
mod newton;
pub mod remote;
mod separation;

pub(super) use direction::full_hessian;
pub(super) use loss::{Local, Loss};

use crate::data::{Weights, origin};
use crate::error::{no_overflow, require, same_size};
use crate::linalg::design::Design;
use crate::optim::gradient_descent::Descent;
use crate::optim::penalty::Penalty;
use crate::optim::softmax;
use crate::simd::vector::{add_scaled, inner};
use crate::{Context, Data, Error, Matrix, MatrixView, Result, memory};

/// What b is.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Intercept {
    /// Zero.
    None,
    /// Not penalised.
    Free,
    /// The weight of a constant feature of this value, times that value, as in liblinear.
    Penalised(f64),
}

/// How the problem is solved.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Solver {
    /// Stops when a step would gain less than `tol`² of the objective.
    Newton,
    /// Batch gradient descent on standardised columns. Stops when a step is `tol` of the longest.
    Descent {
        /// The length of a step, against the gradient of the mean loss. Without one, a safe one is found.
        learning_rate: Option<f64>,
    },
}

/// The settings of [`fit`].
#[derive(Debug, Clone, PartialEq)]
pub struct Params {
    /// The strength of the L1 penalty.
    pub l1: f64,
    /// The strength of the L2 penalty.
    pub l2: f64,
    /// What b is.
    pub intercept: Intercept,
    /// The method.
    pub solver: Solver,
    /// See [`Solver`].
    pub tol: f64,
    /// The most steps.
    pub max_iter: usize,
    /// Weights and intercepts to start from, as a [`Model`] has them.
    pub start: Option<(Matrix<f64>, Vec<f64>)>,
}

impl Default for Params {
    /// scikit-learn's defaults.
    fn default() -> Self {
        Self {
            l1: 0.0,
            l2: 1.0,
            intercept: Intercept::Free,
            solver: Solver::Newton,
            tol: 1e-4,
            max_iter: 100,
            start: None,
        }
    }
}

/// How a fit ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// At the optimum, to the tolerance.
    Converged,
    /// Short of it.
    Stopped,
    /// There is no optimum: a plane separates some rows perfectly, and no penalty holds the weights.
    Separable,
}

/// The outcome of [`fit`]. [`linear::scores`](super::scores) and [`softmax::probabilities`] predict with it.
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    /// A row for each class; for two classes one row, which scores the second.
    pub weights: Matrix<f64>,
    /// One for each row of weights.
    pub intercepts: Vec<f64>,
    /// The steps taken.
    pub n_iter: usize,
    /// How the fit ended.
    pub outcome: Outcome,
    /// The objective over the total weight, after each step.
    pub loss_curve: Vec<f64>,
}

/// How the weights of a design, a row for each of its columns, stand for a model's.
pub(super) struct Frame {
    pub origin: Vec<f64>,
    pub constant: f64,
    pub penalty: Penalty,
    /// The number of scores for a row.
    pub k: usize,
}

impl Frame {
    /// `origin` finds a point inside the data, which only a free intercept can make up for.
    pub fn new(
        d: usize,
        n_classes: usize,
        origin: impl FnOnce() -> Vec<f64>,
        params: &Params,
    ) -> Result<Self> {
        for (name, value) in
            [("the L1 penalty", params.l1), ("the L2 penalty", params.l2), ("tol", params.tol)]
        {
            require(value >= 0.0 && value.is_finite(), name, "finite and at least 0", value)?;
        }
        let k = if n_classes == 2 { 1 } else { n_classes };
        let (origin, constant, penalised) = match params.intercept {
            Intercept::None => (memory::zeros(d)?, 0.0, d + 1),
            Intercept::Free => (origin(), 1.0, d),
            Intercept::Penalised(scaling) => (memory::zeros(d)?, scaling, d + 1),
        };
        Ok(Self {
            origin,
            constant,
            penalty: Penalty { l1: params.l1, l2: params.l2, len: penalised * k },
            k,
        })
    }

    pub fn design<'a>(&'a self, x: Data<'a>) -> Design<'a> {
        Design { constant: self.constant, ..Design::about(x, &self.origin) }
    }

    /// The weights of the design for a model's.
    pub fn weights(&self, slopes: MatrixView<f64>, intercepts: &[f64]) -> Result<Vec<f64>> {
        same_size("the number of rows of coef_", slopes.n_rows(), self.k)?;
        same_size("the number of features of coef_", slopes.n_cols(), self.origin.len())?;
        same_size("the length of intercept_", intercepts.len(), self.k)?;
        let mut weights = slopes.transposed().into_values();
        let levels = slopes.rows().zip(intercepts).map(|(row, b)| b + inner(row, &self.origin));
        memory::extend(
            &mut weights,
            levels.map(|level| if self.constant > 0.0 { level / self.constant } else { 0.0 }),
        )?;
        no_overflow("A coefficient", &weights).map(|()| weights)
    }

    /// The best weights that ignore X, unless the start that was asked for is better.
    fn start(&self, loss: &mut impl Loss, totals: &[f64], params: &Params) -> Result<Vec<f64>> {
        let advice = "Use fewer classes or features.";
        let mut weights = Matrix::zeros(self.origin.len() + 1, self.k, "coef_", advice)?;
        if params.intercept == Intercept::Free {
            let floor = 1e-12 * totals.iter().sum::<f64>();
            let logs: Vec<f64> = totals.iter().map(|total| total.max(floor).ln()).collect();
            let levels = if self.k == 1 { vec![logs[1] - logs[0]] } else { logs };
            weights.row_mut(self.origin.len()).copy_from_slice(&levels);
        }
        let Some((slopes, intercepts)) = &params.start else { return Ok(weights.into_values()) };
        // On other data, the last model may be so sure and so wrong that it has no curvature to go by.
        let cold = weights.into_values();
        let warm = self.weights(slopes.view(), intercepts)?;
        let mut objective =
            |weights: &[f64]| Result::Ok(loss.move_to(weights)? + self.penalty.value(weights));
        Ok(if objective(&warm)? <= objective(&cold)? { warm } else { cold })
    }

    fn model(&self, mut path: newton::Path, total: f64) -> Result<Model> {
        let d = self.origin.len();
        let mut intercepts: Vec<f64> =
            path.weights[d * self.k..].iter().map(|w| w * self.constant).collect();
        for (row, origin) in path.weights.chunks_exact(self.k).zip(&self.origin) {
            add_scaled(&mut intercepts, -origin, row);
        }
        if self.k > 1 && self.penalty.len == d * self.k {
            softmax::centre(&mut intercepts, self.k);
        }
        no_overflow("A coefficient", &path.weights)?;
        no_overflow("An intercept", &intercepts)?;
        path.curve.iter_mut().for_each(|value| *value /= total);
        Ok(Model {
            weights: MatrixView::leading(&path.weights, d, self.k).transposed(),
            intercepts,
            n_iter: path.curve.len(),
            outcome: path.outcome,
            loss_curve: path.curve,
        })
    }
}

/// Fails unless two classes have some weight.
fn check_classes(totals: &[f64]) -> Result<()> {
    if totals.iter().filter(|&&total| total > 0.0).count() >= 2 {
        return Ok(());
    }
    let why = "This solver needs samples of at least 2 classes in the data";
    Err(Error::Input(format!("{why}, but the data contains only one class with any weight.")))
}

/// Fits a classifier of the classes that `labels` numbers from zero.
pub fn fit(
    x: Data,
    labels: &[u32],
    weights: Option<&[f64]>,
    params: &Params,
    ctx: Context,
) -> Result<Model> {
    x.check("X", ctx)?;
    x.check_scale()?;
    let weights = Weights::new(weights, x.n_rows())?;
    let totals = weights.by_class(labels, x.n_rows(), None)?;
    check_classes(&totals)?;
    let frame = Frame::new(x.n_cols(), totals.len(), || origin::of(x, weights), params)?;
    // In `f32`, rounding would swamp a tight tolerance, or wander where nothing holds the weights.
    let is_held = params.l2 > 0.0 && params.intercept == Intercept::Free;
    let design = Design { single: x.is_f32() && is_held && params.tol >= 1e-5, ..frame.design(x) };
    let path = ctx.for_loops(design.pass_work(frame.k), |ctx| {
        let mut loss = Local::new(design, labels, weights, frame.k, ctx)?;
        let start = frame.start(&mut loss, &totals, params)?;
        match params.solver {
            Solver::Newton => newton::solve(&mut loss, start, frame.penalty, params, ctx),
            Solver::Descent { learning_rate } => {
                let descent = Descent {
                    design,
                    row_weights: weights,
                    penalty: frame.penalty,
                    positive: false,
                    curvature: if frame.k == 1 { 0.25 } else { 0.5 },
                    learning_rate,
                    accelerated: false,
                    tol: params.tol,
                    max_iter: params.max_iter,
                };
                let path = descent.run(
                    start,
                    |weights| Ok((loss.move_to(weights)?, loss.gradient()?)),
                    ctx,
                )?;
                // Descent slows to nothing beside a far row, which sets the scale of its columns.
                if path.converged
                    && let Some(&objective) = path.curve.last()
                    && !newton::is_stationary(
                        &loss,
                        &path.weights,
                        frame.penalty,
                        objective,
                        params.tol,
                    )?
                {
                    let mut rest =
                        newton::solve(&mut loss, path.weights, frame.penalty, params, ctx)?;
                    rest.curve.splice(..0, path.curve);
                    return Ok(rest);
                }
                let outcome = if path.converged { Outcome::Converged } else { Outcome::Stopped };
                let is_separable = frame.penalty.is_none() && loss.separates();
                let outcome = if is_separable { Outcome::Separable } else { outcome };
                Ok(newton::Path { weights: path.weights, curve: path.curve, outcome })
            }
        }
    })?;
    frame.model(path, totals.iter().sum())
}
