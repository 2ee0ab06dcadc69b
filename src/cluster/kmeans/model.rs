//! A fitted K-means model.

use super::predict;
use crate::{Context, Data, Float, Matrix, Metric, Result};

/// The centres that K-means found, and how the run that found them ended.
///
/// Its methods fail if `x` is empty, is not finite or has the wrong number of columns, and under
/// the cosine metric if a row is all zeros.
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    /// One centre in each row. For `f32` data, every value is exactly an `f32`.
    pub centers: Matrix<f64>,
    /// The metric of the fit.
    pub metric: Metric,
    /// The index of each training row's nearest centre.
    pub labels: Vec<u32>,
    /// The weighted sum of the training rows' costs.
    pub inertia: f64,
    /// The number of iterations of the best run.
    pub n_iter: usize,
    /// False if the best run reached `max_iter`, or began to cycle.
    pub converged: bool,
}

impl Model {
    /// The index of each row's nearest centre, and on a tie the lowest.
    pub fn predict(&self, x: Data, ctx: Context) -> Result<Vec<u32>> {
        predict::labels(x, self.centers.view().into(), self.metric, ctx)
    }

    /// The distance from each row to each centre.
    pub fn transform<T: Float>(&self, x: Data, ctx: Context) -> Result<Matrix<T>> {
        predict::distances(x, self.centers.view().into(), self.metric, ctx)
    }

    /// Minus the inertia of `x`, so that higher is better.
    pub fn score(&self, x: Data, weights: Option<&[f64]>, ctx: Context) -> Result<f64> {
        let (_, inertia) =
            predict::labels_and_inertia(x, weights, self.centers.view().into(), self.metric, ctx)?;
        Ok(-inertia)
    }
}
