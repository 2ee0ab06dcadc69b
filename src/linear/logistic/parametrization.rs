//! The translation between a model's coefficients and the weights that the solvers work with.
//!
//! A solver sees a design matrix: X less an origin, with a constant column. Its weights have a row
//! for each of those columns, and in that row a value for each output. A model has a row of
//! coefficients for each output, and intercepts that apply to X as it is.

use super::loss::LogisticLoss;
use super::model::{Model, Solution};
use super::params::{Intercept, Params};
use crate::error::{check_overflow, require_size};
use crate::linalg::design::Design;
use crate::optim::penalty::Penalty;
use crate::optim::softmax::center_rows;
use crate::simd::vector::{add_scaled, dot_product};
use crate::{Data, Error, Matrix, MatrixView, Result, memory};

/// A class of no weight starts with this prior probability, so that its intercept is finite.
const MIN_PRIOR: f64 = 1e-12;

pub(crate) struct Parametrization {
    /// What is subtracted from each row of X.
    pub origin: Vec<f64>,
    /// The value of the constant column, which is zero for no intercept.
    pub constant: f64,
    pub penalty: Penalty,
    /// The number of scores of a row: one for two classes, and otherwise one for each class.
    pub n_outputs: usize,
}

impl Parametrization {
    /// Checks the `params`. `find_origin` gives a point inside the data, and is called only if a
    /// free intercept can make up for the shift.
    pub fn new(
        n_features: usize,
        n_classes: usize,
        find_origin: impl FnOnce() -> Vec<f64>,
        params: &Params,
    ) -> Result<Self> {
        params.check()?;
        let n_outputs = if n_classes == 2 { 1 } else { n_classes };
        let is_free = params.intercept == Intercept::Free;
        let origin = if is_free { find_origin() } else { memory::zeros(n_features)? };
        let constant = match params.intercept {
            Intercept::None => 0.0,
            Intercept::Free => 1.0,
            Intercept::Penalized(scaling) => scaling,
        };

        let n_penalized_columns = if is_free { n_features } else { n_features + 1 };
        let penalty =
            Penalty { l1: params.l1, l2: params.l2, n_penalized: n_penalized_columns * n_outputs };
        Ok(Self { origin, constant, penalty, n_outputs })
    }

    fn n_features(&self) -> usize {
        self.origin.len()
    }

    pub fn design<'a>(&'a self, x: Data<'a>) -> Design<'a> {
        Design { constant: self.constant, ..Design::centered_on(x, &self.origin) }
    }

    /// The weights of the design that give the same scores as a model's.
    pub fn design_weights(
        &self,
        coefficients: MatrixView<f64>,
        intercepts: &[f64],
    ) -> Result<Vec<f64>> {
        require_size("the number of rows of coef_", coefficients.n_rows(), self.n_outputs)?;
        require_size("the number of features of coef_", coefficients.n_cols(), self.n_features())?;
        require_size("the length of intercept_", intercepts.len(), self.n_outputs)?;

        let constant_weight = |(row, intercept): (&[f64], &f64)| {
            let score_at_origin = intercept + dot_product(row, &self.origin);
            if self.constant > 0.0 { score_at_origin / self.constant } else { 0.0 }
        };
        let mut weights = coefficients.transposed().into_values();
        memory::extend(&mut weights, coefficients.rows().zip(intercepts).map(constant_weight))?;
        check_overflow("A coefficient", &weights)?;
        Ok(weights)
    }

    /// The best weights that ignore X. `class_totals` holds the sample weight of each class.
    pub(super) fn null_weights(&self, class_totals: &[f64], params: &Params) -> Result<Vec<f64>> {
        let advice = "Use fewer classes or features.";
        let mut cold = Matrix::zeros(self.n_features() + 1, self.n_outputs, "coef_", advice)?;
        if params.intercept == Intercept::Free {
            let floor = MIN_PRIOR * class_totals.iter().sum::<f64>();
            let logs: Vec<f64> = class_totals.iter().map(|total| total.max(floor).ln()).collect();
            let intercepts = if self.n_outputs == 1 { vec![logs[1] - logs[0]] } else { logs };
            cold.row_mut(self.n_features()).copy_from_slice(&intercepts);
        }
        Ok(cold.into_values())
    }

    /// The [`null_weights`](Self::null_weights), unless the warm start is better.
    pub(super) fn initial_weights(
        &self,
        loss: &mut impl LogisticLoss,
        class_totals: &[f64],
        params: &Params,
    ) -> Result<Vec<f64>> {
        let cold = self.null_weights(class_totals, params)?;
        let Some(start) = &params.warm_start else { return Ok(cold) };

        // A model of other data may be so sure, and so wrong, that it has no curvature to go by.
        let warm = self.design_weights(start.coefficients.view(), &start.intercepts)?;
        let warm_objective = loss.move_to(&warm)? + self.penalty.value(&warm);
        let cold_objective = loss.move_to(&cold)? + self.penalty.value(&cold);
        Ok(if warm_objective <= cold_objective { warm } else { cold })
    }

    /// The model that a `solution` stands for.
    pub(super) fn model(&self, solution: Solution, class_totals: &[f64]) -> Result<Model> {
        let Solution { weights, mut loss_curve, outcome } = solution;
        let n_outputs = self.n_outputs;
        let first_intercept = self.n_features() * n_outputs;

        let mut intercepts: Vec<f64> =
            weights[first_intercept..].iter().map(|weight| weight * self.constant).collect();
        for (row, origin) in weights.chunks_exact(n_outputs).zip(&self.origin) {
            add_scaled(&mut intercepts, -origin, row);
        }
        // Free intercepts of several classes are determined only up to a common shift.
        if n_outputs > 1 && self.penalty.n_penalized == first_intercept {
            center_rows(&mut intercepts, n_outputs);
        }
        check_overflow("A coefficient", &weights)?;
        check_overflow("An intercept", &intercepts)?;

        let total_weight: f64 = class_totals.iter().sum();
        loss_curve.iter_mut().for_each(|value| *value /= total_weight);
        Ok(Model {
            coefficients: MatrixView::from_prefix(&weights, self.n_features(), n_outputs)
                .transposed(),
            intercepts,
            n_iter: loss_curve.len(),
            outcome,
            loss_curve,
        })
    }
}

/// Fails unless at least two classes have some sample weight.
pub(super) fn check_classes(class_totals: &[f64]) -> Result<()> {
    if class_totals.iter().filter(|&&total| total > 0.0).count() >= 2 {
        return Ok(());
    }
    let why = "This solver needs samples of at least 2 classes in the data";
    Err(Error::Input(format!("{why}, but the data contains only one class with any weight.")))
}
