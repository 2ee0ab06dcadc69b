//! The settings of logistic regression.

use crate::error::require;
use crate::{Matrix, Result};

/// How the intercept b is fitted.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Intercept {
    /// It is zero.
    None,
    /// It is not penalised.
    Free,
    /// As in liblinear: a constant feature of this value, which is finite and at least 0, is
    /// penalised like any other. The intercept is that value times the feature's weight.
    Penalized(f64),
}

/// The method of minimisation.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Solver {
    /// Newton's method. It stops when a step would gain less than `tol`² of the objective, or
    /// for a `tol` above the default, less than the square of that excess times the first
    /// objective.
    Newton,
    /// Batch gradient descent on standardised columns. It stops when the norm of a step is `tol`
    /// times the largest so far.
    GradientDescent {
        /// The multiple of the mean loss's gradient in a step, above 0. `None` finds a safe one.
        learning_rate: Option<f64>,
    },
}

/// Coefficients to start from, laid out as in a [`Model`](super::Model).
#[derive(Debug, Clone, PartialEq)]
pub struct WarmStart {
    /// A row for each class, or one row for two classes.
    pub coefficients: Matrix<f64>,
    /// One for each row of weights.
    pub intercepts: Vec<f64>,
}

/// The settings of [`fit`](super::fit()). The defaults are scikit-learn's.
#[derive(Debug, Clone, PartialEq)]
pub struct Params {
    /// The strength of the L1 penalty: finite and at least 0. The default is 0.
    pub l1: f64,
    /// The strength of the L2 penalty: finite and at least 0. The default is 1. With no L1
    /// penalty, it is 1 / C.
    pub l2: f64,
    /// The default is [`Intercept::Free`].
    pub intercept: Intercept,
    /// The default is [`Solver::Newton`].
    pub solver: Solver,
    /// The tolerance of the [`Solver`]: finite and at least 0. The default is 10⁻⁴.
    pub tol: f64,
    /// The most steps. The default is 100.
    pub max_iter: usize,
    /// It is used unless a model that ignores X is better. The default is `None`.
    pub warm_start: Option<WarmStart>,
}

impl Default for Params {
    fn default() -> Self {
        Self {
            l1: 0.0,
            l2: 1.0,
            intercept: Intercept::Free,
            solver: Solver::Newton,
            tol: 1e-4,
            max_iter: 100,
            warm_start: None,
        }
    }
}

impl Params {
    pub(super) fn check(&self) -> Result<()> {
        let check = |name, value: f64| {
            require(value >= 0.0 && value.is_finite(), name, "finite and at least 0", value)
        };
        check("the L1 penalty", self.l1)?;
        check("the L2 penalty", self.l2)?;
        check("tol", self.tol)?;
        if let Intercept::Penalized(scaling) = self.intercept {
            check("intercept_scaling", scaling)?;
        }
        Ok(())
    }
}
