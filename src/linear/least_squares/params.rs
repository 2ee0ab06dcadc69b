//! The settings of a least squares fit.

use crate::Result;
use crate::error::{require, require_size};
use crate::linalg::statistics::Centering;

/// How the problem is solved.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Solver {
    /// The cheapest method whose answer passes its check.
    Auto,
    /// The normal equation, with no refinement. If that would leave under six digits, the fit falls
    /// back on an R factor, and [`Model::converged`](super::Model::converged) is false.
    NormalEquation,
    /// The SVD of the R factor of a QR factorisation, with iterative refinement.
    Qr,
    /// Batch gradient descent on standardised columns.
    GradientDescent {
        /// The step size, for the gradient of half the mean squared error. It must be positive.
        /// With `None`, a safe one is found.
        learning_rate: Option<f64>,
    },
}

/// The settings of [`fit`](super::fit). The default is ordinary least squares with an intercept.
#[derive(Debug, Clone, PartialEq)]
pub struct Params {
    /// The ridge penalty α: one for all targets, or one for each. Finite and at least 0. Default
    /// `[0.0]`.
    pub alphas: Vec<f64>,
    /// Whether there is an intercept b, which is never penalised. Default true.
    pub fit_intercept: bool,
    /// Whether β is constrained to be non-negative. Default false.
    pub positive: bool,
    /// The method. Default [`Solver::Auto`].
    pub solver: Solver,
    /// Singular values of the scaled columns below this fraction of the largest count as zero, as
    /// those within rounding error of zero always do. At least 0. Default 0.
    pub rank_tol: f64,
    /// An iterative method stops when the norm of the scaled gradient has fallen to this fraction
    /// of its initial value. At least 0. Default 1e-10.
    pub tol: f64,
    /// The most steps of an iterative method. Default 10,000.
    pub max_iter: usize,
}

impl Default for Params {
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
    /// The penalty for one target.
    pub(super) fn alpha(&self, target: usize) -> f64 {
        self.alphas[target % self.alphas.len()]
    }

    /// An intercept drops out of the problem when the columns are centred.
    pub(super) fn centering(&self) -> Centering {
        if self.fit_intercept { Centering::AboutMean } else { Centering::AboutZero }
    }

    pub(super) fn check(&self, n_targets: usize) -> Result<()> {
        require(n_targets > 0, "the number of targets", "at least 1", n_targets)?;
        if self.alphas.len() != 1 {
            require_size("the number of penalties in alpha", self.alphas.len(), n_targets)?;
        }
        for &alpha in &self.alphas {
            require(alpha >= 0.0 && alpha.is_finite(), "alpha", "finite and at least 0", alpha)?;
        }
        if let Solver::GradientDescent { learning_rate: Some(rate) } = self.solver {
            require(rate > 0.0, "learning_rate", "above 0", rate)?;
        }
        require(self.rank_tol >= 0.0, "rank_tol", "at least 0", self.rank_tol)?;
        require(self.tol >= 0.0, "tol", "at least 0", self.tol)
    }
}
