//! What every kind of model does to predict: from likelihoods to joint log probabilities, and from
//! those to posteriors and classes.

use std::ops::Range;

use crate::error::require_size;
use crate::optim::softmax::softmax_in_place;
use crate::parallel::{chunks, rows_per_task};
use crate::simd::specialize_short_len;
use crate::simd::vector::argmax;
use crate::{Context, Data, Error, Matrix, MatrixView, Result, memory};

/// ln P(class, row), with a column for each class.
///
/// Each row of the result starts as the `log_priors`. Then `add_log_likelihoods(scratch, rows,
/// out)` adds ln P(row | class) for a few rows, at a cost of `row_work` each.
pub(super) fn joint_from_likelihoods<S: Default>(
    x: Data,
    n_features: usize,
    log_priors: &[f64],
    row_work: usize,
    add_log_likelihoods: impl Fn(&mut S, Range<usize>, &mut [f64]) + Sync,
    ctx: Context,
) -> Result<Matrix<f64>> {
    require_size("the number of features of X", x.n_cols(), n_features)?;
    x.check_size()?;
    let n_rows = x.n_rows();
    let n_classes = log_priors.len();

    let mut joint = Matrix::for_results(n_rows, n_classes)?;
    let task_rows = rows_per_task(4 * row_work);
    let tasks = chunks(n_rows, task_rows).zip(joint.chunks_mut(task_rows));
    ctx.for_work(n_rows * row_work).for_each_with(tasks, S::default, |scratch, (rows, out)| {
        x.check_rows_allowing_nan(rows.clone())?;
        specialize_short_len(
            n_classes,
            #[inline(always)]
            |len| {
                out.chunks_exact_mut(len).for_each(|row| row.copy_from_slice(&log_priors[..len]));
            },
        );
        add_log_likelihoods(scratch, rows, out);

        // -∞ is a probability of zero, and no error.
        let overflowed = out.iter().fold(false, |any, &v| any | v.is_nan() | (v == f64::INFINITY));
        if overflowed { Err(Error::Overflow { what: "A log probability" }) } else { Ok(()) }
    })?;
    Ok(joint)
}

/// A row's joint log probabilities, or the priors if every class finds the row impossible.
fn joint_or_priors<'a>(joint: &'a [f64], log_priors: &'a [f64]) -> &'a [f64] {
    if joint.iter().all(|&value| value == f64::NEG_INFINITY) { log_priors } else { joint }
}

/// P(class | row) from the `joint` log probabilities, or its logarithm if `as_logs`.
pub(crate) fn posteriors(
    joint: MatrixView<f64>,
    log_priors: &[f64],
    as_logs: bool,
    ctx: Context,
) -> Result<Matrix<f64>> {
    require_size("the number of priors", log_priors.len(), joint.n_cols())?;
    let mut out = Matrix::for_results(joint.n_rows(), joint.n_cols())?;
    for (out, row) in out.chunks_mut(1).zip(joint.rows()) {
        out.copy_from_slice(joint_or_priors(row, log_priors));
    }
    softmax_in_place(&mut out, as_logs, ctx)?;
    Ok(out)
}

/// The most probable class of each row. A tie goes to the first.
pub(crate) fn predicted_classes(joint: MatrixView<f64>, log_priors: &[f64]) -> Result<Vec<u32>> {
    memory::collect(joint.rows().map(|row| argmax(joint_or_priors(row, log_priors)) as u32))
}

/// Defines the methods that every model shares, for a type that has a field `log_priors` and a
/// method `predict_joint_log_proba`.
macro_rules! impl_predictions {
    ($model:ty) => {
        impl $model {
            /// The most probable class of each row. A tie goes to the first.
            ///
            /// Fails as [`predict_joint_log_proba`](Self::predict_joint_log_proba) does.
            pub fn predict(&self, x: Data, ctx: Context) -> Result<Vec<u32>> {
                let joint = self.predict_joint_log_proba(x, ctx)?;
                $crate::bayes::prediction::predicted_classes(joint.view(), &self.log_priors)
            }

            /// P(class | row), with a column for each class. A row that every class finds
            /// impossible gets the priors.
            ///
            /// Fails as [`predict_joint_log_proba`](Self::predict_joint_log_proba) does.
            pub fn predict_proba(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
                let joint = self.predict_joint_log_proba(x, ctx)?;
                $crate::bayes::prediction::posteriors(joint.view(), &self.log_priors, false, ctx)
            }

            /// The logarithm of [`predict_proba`](Self::predict_proba), which does not underflow.
            pub fn predict_log_proba(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
                let joint = self.predict_joint_log_proba(x, ctx)?;
                $crate::bayes::prediction::posteriors(joint.view(), &self.log_priors, true, ctx)
            }

            /// The number of classes.
            pub fn n_classes(&self) -> usize {
                self.log_priors.len()
            }
        }
    };
}
pub(super) use impl_predictions;
