//! Linear models, and what they share.

pub(crate) mod design;

use crate::data::typed;
use crate::error::{no_overflow, same_size};
use crate::parallel::{chunks, rows_per_task};
use crate::simd::{vector, vectorized};
use crate::{Context, Data, Matrix, MatrixView, Result};

/// `x` times the transpose of `weights`, plus `intercepts`: a column for each row of weights.
pub fn scores(
    x: Data,
    weights: MatrixView<f64>,
    intercepts: &[f64],
    ctx: Context,
) -> Result<Matrix<f64>> {
    let (n, k) = (x.n_rows(), weights.n_rows());
    Data::from(weights).check("coef_", ctx)?;
    same_size("the length of intercept_", intercepts.len(), k)?;
    same_size("the number of features of X", x.n_cols(), weights.n_cols())?;
    x.check_size()?;
    let (mut scores, size) = (Matrix::for_results(n, k)?, rows_per_task(k * x.row_cost()));
    let tasks = chunks(n, size).zip(scores.chunks_mut(size));
    let finite = ctx.for_work(n * k * x.row_cost()).for_each(tasks, |(part, out)| {
        typed!(x, rows => vectorized!(simd => for (i, out) in part.zip(out.chunks_exact_mut(k)) {
            for ((out, weights), intercept) in out.iter_mut().zip(weights.rows()).zip(intercepts) {
                *out = vector::row_dot(simd, rows.row(i), weights) + intercept;
            }
        }));
        no_overflow("A score", out)
    });
    // A value that is not finite spoils its row's scores, so only then is there one to look for.
    finite.or_else(|error| x.check("X", ctx).and(Err(error)))?;
    Ok(scores)
}
