//! The statistics of the union of two sets of rows, whether from two threads, two batches or two
//! machines.
//!
//! The two R factors are stacked, with one more row for the difference between the means, and the
//! stack is factorised again. This is a step of TSQR (Demmel, Grigori, Hoemmen and Langou, 2012),
//! and costs O(d³).

use super::sufficient::SufficientStatistics;
use crate::data::Pooling;
use crate::error::require_size;
use crate::linalg::householder;
use crate::{Context, Matrix, Result, memory};

impl SufficientStatistics {
    /// The statistics of these rows and the `other` rows together.
    ///
    /// # Errors
    ///
    /// Fails if the numbers of features or of targets differ, or if the result overflows.
    pub fn merge(self, other: Self, ctx: Context) -> Result<Self> {
        require_size("the number of features", other.n_features, self.n_features)?;
        require_size("the number of targets", other.n_targets(), self.n_targets())?;
        let mut total = self.into_r_factor(ctx)?;
        let other = other.into_r_factor(ctx)?;

        // Move the mean, and find the row that stands for the scatter between the two means.
        let pooling = Pooling::new(total.total_weight, other.total_weight);
        let mut between_means = memory::with_capacity(total.n_columns())?;
        for (j, offset) in total.mean_offset.iter_mut().enumerate() {
            let difference = (other.origin[j] - total.origin[j]) + (other.mean_offset[j] - *offset);
            *offset += pooling.fraction * difference;
            between_means.push(pooling.cross_weight.sqrt() * difference);
        }

        total.scatter = if total.total_weight > 0.0 {
            stack(total.scatter, &other.scatter, &between_means)?
        } else {
            other.scatter
        };
        if total.scatter.n_rows() > total.n_features {
            total.scatter = householder::r_factor(total.scatter.view(), total.n_features, ctx)?;
        }

        total.n_samples = total.n_samples.saturating_add(other.n_samples);
        total.total_weight += other.total_weight;
        total.input_epsilon = total.input_epsilon.max(other.input_epsilon);
        total.check()?;
        Ok(total)
    }
}

/// The rows of `top`, then those of `bottom`, and then one `last_row`.
fn stack(top: Matrix<f64>, bottom: &Matrix<f64>, last_row: &[f64]) -> Result<Matrix<f64>> {
    let n_rows = top.n_rows() + bottom.n_rows() + 1;
    let mut values = top.into_values();
    memory::reserve(&mut values, bottom.values().len() + last_row.len())?;
    values.extend_from_slice(bottom.values());
    values.extend_from_slice(last_row);
    Matrix::new(values, n_rows, last_row.len())
}
