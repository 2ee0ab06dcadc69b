//! What a fit gives, and how each target's solution goes into it.

use crate::error::no_overflow;
use crate::linalg::statistics::SufficientStatistics;
use crate::{Matrix, Result, memory};

/// Rounding the coefficients to `f32` may move the fitted values by this fraction of their length:
/// about what a sum of a hundred `f32` products loses anyway.
const F32_TOLERANCE: f64 = 1e-5;

/// The outcome of [`fit`](super::fit). [`linear::scores`](crate::linear::scores) predicts with it.
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    /// A β for each target.
    pub weights: Matrix<f64>,
    /// A b for each target.
    pub intercepts: Vec<f64>,
    /// Whether those keep the fit when they are rounded to `f32`.
    pub suits_f32: bool,
    /// The rank of the centred X, if a dense factorisation was made and α is 0.
    pub rank: Option<usize>,
    /// Its singular values, along with the rank, unless they are left for
    /// [`singular_values`](super::singular_values) to find from the scatter. They can take longer than
    /// all the rest.
    pub singular_values: Option<Vec<f64>>,
    /// The most passes over the data that any target took.
    pub n_iter: usize,
    /// Whether an iterative method reached the shortest optimum, or
    /// [`Solver::Normal`](super::Solver::Normal) was accurate enough to be used.
    pub converged: bool,
    /// Half the objective over the total weight, after each step of gradient descent.
    pub loss_curve: Vec<f64>,
    /// What later rows can be merged with, if it was formed and is small.
    pub scatter: Option<SufficientStatistics>,
}

/// The fit to one target.
pub(crate) struct Solution {
    pub coefficients: Vec<f64>,
    pub intercept: f64,
    /// About the length of the fitted values, less their mean if there is an intercept.
    pub fitted_length: f64,
    /// The passes of refinement.
    pub n_passes: usize,
    /// Whether a method that takes steps came to its end.
    pub converged: bool,
}

impl Solution {
    pub fn new(coefficients: Vec<f64>, intercept: f64, fitted_length: f64) -> Self {
        Self { coefficients, intercept, fitted_length, n_passes: 0, converged: true }
    }
}

/// The mean and length of each feature, over rows of this total weight.
#[derive(Clone, Copy)]
pub(super) struct Sizes<'a> {
    pub means: &'a [f64],
    pub lengths: &'a [f64],
    pub weight: f64,
}

impl Model {
    pub(super) fn blank(n_targets: usize, n_features: usize) -> Result<Self> {
        let advice = "Use fewer targets or features.";
        Ok(Self {
            weights: Matrix::zeros(n_targets, n_features, "coef_", advice)?,
            intercepts: memory::zeros(n_targets)?,
            suits_f32: true,
            rank: None,
            singular_values: None,
            n_iter: 1,
            converged: true,
            loss_curve: Vec::new(),
            scatter: None,
        })
    }

    pub(super) fn set(&mut self, target: usize, solution: &Solution, sizes: Sizes) {
        self.weights.row_mut(target).copy_from_slice(&solution.coefficients);
        self.intercepts[target] = solution.intercept;
        self.suits_f32 &= f32_error(solution, sizes) <= F32_TOLERANCE * solution.fitted_length;
        self.n_iter = self.n_iter.max(1 + solution.n_passes);
        self.converged &= solution.converged;
    }

    pub(super) fn checked(self) -> Result<Self> {
        no_overflow("A coefficient", self.weights.values())?;
        no_overflow("An intercept", &self.intercepts).map(|()| self)
    }
}

/// A bound on how far the fitted values move when a `solution` is rounded to `f32`.
fn f32_error(solution: &Solution, sizes: Sizes) -> f64 {
    let rounding = |value: f64| f64::from(value as f32) - value;
    let mut at_mean = rounding(solution.intercept);
    let mut about_mean = 0.0;
    for (j, &coefficient) in solution.coefficients.iter().enumerate() {
        at_mean += rounding(coefficient) * sizes.means[j];
        about_mean += rounding(coefficient).abs() * sizes.lengths[j];
    }
    about_mean + at_mean.abs() * sizes.weight.sqrt()
}
