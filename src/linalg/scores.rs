//! The scores of a linear model, X Wᵀ + b, and the class that they predict.

use super::design::{self, Design};
use crate::error::{require, same_size};
use crate::simd::unrolled;
use crate::simd::vector::first_greatest;
use crate::{Context, Data, Matrix, MatrixView, Result};

/// `x` times the transpose of `weights`, plus `intercepts`: a column for each row of weights.
pub fn scores(
    x: Data,
    weights: MatrixView<f64>,
    intercepts: &[f64],
    ctx: Context,
) -> Result<Matrix<f64>> {
    check_model(x, weights, intercepts)?;
    let scores = Design::plain(x, 1.0).project(weights, intercepts, ctx);
    scores.or_else(|error| Data::from(weights).check("coef_", ctx).and(Err(error)))
}

/// For each row, the place of the greatest of its [`scores`], and of equals the first. A lone score
/// is that of the second of two classes, against zero.
pub fn winners(
    x: Data,
    weights: MatrixView<f64>,
    intercepts: &[f64],
    ctx: Context,
) -> Result<Vec<u32>> {
    check_model(x, weights, intercepts)?;
    let choose = |scores: &[f64], out: &mut [u32]| {
        unrolled(
            intercepts.len(),
            #[inline(always)]
            |k| {
                for (row, out) in scores.chunks_exact(k).zip(out) {
                    *out = if k == 1 { (row[0] > 0.0).into() } else { first_greatest(row) as u32 };
                }
            },
        );
        design::finite_scores(scores)
    };
    let winners = Design::plain(x, 1.0).map_projected(weights, intercepts, 1, &choose, ctx);
    winners
        .map(Matrix::into_values)
        .or_else(|error| Data::from(weights).check("coef_", ctx).and(Err(error)))
}

fn check_model(x: Data, weights: MatrixView<f64>, intercepts: &[f64]) -> Result<()> {
    same_size("the length of intercept_", intercepts.len(), weights.n_rows())?;
    same_size("the number of features of X", x.n_cols(), weights.n_cols())?;
    require(!intercepts.is_empty(), "the number of rows of coef_", "at least 1", 0)
}
