//! The data of a fit, and small helpers for tables of centres.

use crate::data::Weights;
use crate::error::check_overflow;
use crate::{Data, Float, Matrix, Metric, Result};

/// The bookkeeping for one row of a pass, as a rough number of multiply-adds. It is used only to
/// choose a number of threads.
pub(super) const ROW_OVERHEAD: usize = 8;

/// The rows to cluster, their weights and the metric.
#[derive(Clone, Copy)]
pub(super) struct Problem<'a> {
    pub x: Data<'a>,
    pub weights: Weights<'a>,
    pub metric: Metric,
}

impl<'a> Problem<'a> {
    pub fn euclidean(x: Data<'a>, weights: Weights<'a>) -> Self {
        Self { x, weights, metric: Metric::Euclidean }
    }

    /// The work of reading every row once, in multiply-adds.
    pub fn pass_work(&self) -> usize {
        self.x.n_rows() * (ROW_OVERHEAD + self.x.row_cost())
    }

    /// Whether a row counts. One of weight zero gets a label, and has no other effect.
    #[inline(always)]
    pub fn has_weight(&self, row: usize) -> bool {
        self.weights.get(row) > 0.0
    }
}

/// Rounds the values of centres to `f32` if the data `is_f32`. The caller keeps the centres in the
/// precision of the data, and the training labels must be those that the kept centres predict.
#[inline(always)]
pub(super) fn round_centers(values: &mut [f64], is_f32: bool) {
    if is_f32 {
        for value in values {
            *value = f32::of(*value).f64();
        }
    }
}

/// Zeros for `k` centres, or for anything else of their shape.
pub(super) fn zero_centers(k: usize, d: usize) -> Result<Matrix<f64>> {
    Matrix::zeros(k, d, "The table of centres", "Use fewer clusters or features.")
}

/// The listed `rows` of `x`, as dense centres.
pub(super) fn rows_as_centers(x: Data, rows: &[u32]) -> Result<Matrix<f64>> {
    let mut centers = zero_centers(rows.len(), x.n_cols())?;
    for (&row, center) in rows.iter().zip(centers.chunks_mut(1)) {
        x.read_row(row as usize, center);
    }
    Ok(centers)
}

/// Fails if a distance has overflowed, as its square does where values pass about 1e150.
pub(super) fn check_distance(distance: f64) -> Result<()> {
    check_overflow("A distance to a centre", &[distance])
}
