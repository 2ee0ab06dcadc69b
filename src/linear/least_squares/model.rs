//! The fitted model, and how the solution for each target is recorded in it.

use crate::data::Moments;
use crate::error::check_overflow;
use crate::linalg::scores::scores;
use crate::linalg::statistics::SufficientStatistics;
use crate::{Context, Data, Matrix, Result, memory};

/// Rounding the coefficients to `f32` may move the fitted values by this fraction of their norm:
/// about what a sum of a hundred `f32` products loses anyway.
const F32_TOLERANCE: f64 = 1e-5;

/// A fitted least squares model.
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    /// β: a row for each target, and a column for each feature.
    pub coefficients: Matrix<f64>,
    /// b, for each target.
    pub intercepts: Vec<f64>,
    /// The rank of X, centred if there is an intercept. It is known only if α is 0, there is no
    /// constraint, and a dense factorisation was made.
    pub rank: Option<usize>,
    /// The singular values of the same matrix. They can take longer than the rest of the fit, so
    /// they may be `None` even if the rank is known. [`singular_values`](super::singular_values)
    /// then finds them from the `statistics`.
    pub singular_values: Option<Vec<f64>>,
    /// The most iterations, or passes over the data, that any target took.
    pub n_iter: usize,
    /// Whether an iterative method reached the optimum of minimum norm, or whether
    /// [`Solver::NormalEquation`](super::Solver::NormalEquation) was accurate enough to be used.
    pub converged: bool,
    /// After each step of gradient descent, half the objective divided by the total weight.
    pub loss_curve: Vec<f64>,
    /// The statistics of the training rows, if they were formed and are small. Those of later rows
    /// can be merged with them.
    pub statistics: Option<SufficientStatistics>,
    /// Whether the fit survives rounding the coefficients and intercepts to `f32`.
    pub(crate) suits_f32: bool,
}

impl Model {
    /// The predictions X βᵀ + b: a row for each row of `x`, and a column for each target.
    ///
    /// # Errors
    ///
    /// Fails if `x` is empty, has the wrong number of features, or holds a value that is not
    /// finite.
    pub fn predict(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        scores(x, self.coefficients.view(), &self.intercepts, ctx)
    }

    /// A model of zeros, for each target to be [recorded](Self::record) in.
    pub(super) fn zeros(n_targets: usize, n_features: usize) -> Result<Self> {
        let advice = "Use fewer targets or features.";
        Ok(Self {
            coefficients: Matrix::zeros(n_targets, n_features, "coef_", advice)?,
            intercepts: memory::zeros(n_targets)?,
            rank: None,
            singular_values: None,
            n_iter: 1,
            converged: true,
            loss_curve: Vec::new(),
            statistics: None,
            suits_f32: true,
        })
    }

    /// Stores the solution for one target.
    pub(super) fn record(&mut self, target: usize, solution: &Solution, scales: FeatureScales) {
        self.record_features(target, 0..self.coefficients.n_cols(), solution, scales);
    }

    /// As [`record`](Self::record), where the `solution` and the `scales` cover only some
    /// `features`.
    pub(super) fn record_features(
        &mut self,
        target: usize,
        features: impl Iterator<Item = usize>,
        solution: &Solution,
        scales: FeatureScales,
    ) {
        let row = self.coefficients.row_mut(target);
        features.zip(&solution.coefficients).for_each(|(j, &beta)| row[j] = beta);
        self.intercepts[target] = solution.intercept;
        self.suits_f32 &= solution.f32_error(scales) <= F32_TOLERANCE * solution.fitted_norm;
        self.n_iter = self.n_iter.max(1 + solution.n_refinements);
        self.converged &= solution.converged;
    }

    /// The model, unless a coefficient or an intercept has overflowed.
    pub(super) fn checked(self) -> Result<Self> {
        check_overflow("A coefficient", self.coefficients.values())?;
        check_overflow("An intercept", &self.intercepts)?;
        Ok(self)
    }
}

/// The fit to one target.
pub(crate) struct Solution {
    pub coefficients: Vec<f64>,
    pub intercept: f64,
    /// Roughly the norm of the fitted values, about their mean if there is an intercept. Tolerances
    /// on the fit are relative to it.
    pub fitted_norm: f64,
    /// The passes of iterative refinement.
    pub n_refinements: usize,
    /// False if the method ran out of steps.
    pub converged: bool,
}

impl Solution {
    pub fn new(coefficients: Vec<f64>, intercept: f64, fitted_norm: f64) -> Self {
        Self { coefficients, intercept, fitted_norm, n_refinements: 0, converged: true }
    }

    /// A bound on how far the fitted values move when this solution is rounded to `f32`.
    fn f32_error(&self, scales: FeatureScales) -> f64 {
        let rounding = |value: f64| f64::from(value as f32) - value;
        let mut at_mean = rounding(self.intercept);
        let mut about_mean = 0.0;
        for (j, &coefficient) in self.coefficients.iter().enumerate() {
            at_mean += rounding(coefficient) * scales.means[j];
            about_mean += rounding(coefficient).abs() * scales.norms[j];
        }
        about_mean + at_mean.abs() * scales.total_weight.sqrt()
    }
}

/// The mean and norm of each feature, which tell how much an error in its coefficient matters.
#[derive(Clone, Copy)]
pub(super) struct FeatureScales<'a> {
    pub means: &'a [f64],
    pub norms: &'a [f64],
    pub total_weight: f64,
}

impl<'a> FeatureScales<'a> {
    /// For a method that forms no statistics. The sums of squares in `moments` are overwritten with
    /// their roots.
    pub fn from_moments(moments: &'a mut Moments) -> Self {
        moments.squared_deviations.iter_mut().for_each(|squares| *squares = squares.sqrt());
        Self {
            means: &moments.mean,
            norms: &moments.squared_deviations,
            total_weight: moments.weight,
        }
    }
}
