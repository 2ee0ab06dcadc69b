//! Linear models, and what they share.

mod batch;
pub(crate) mod conjugate;
mod descent;
pub(crate) mod design;
mod gram;
pub mod inference;
pub(crate) mod lasso;
pub mod least_squares;
pub mod logistic;
pub(crate) mod penalty;
pub(crate) mod scatter;

use design::Design;
pub use scatter::Scatter;

use crate::error::{require, same_size};
use crate::{Context, Data, Matrix, MatrixView, Result};

/// `x` times the transpose of `weights`, plus `intercepts`: a column for each row of weights.
pub fn scores(
    x: Data,
    weights: MatrixView<f64>,
    intercepts: &[f64],
    ctx: Context,
) -> Result<Matrix<f64>> {
    same_size("the length of intercept_", intercepts.len(), weights.n_rows())?;
    same_size("the number of features of X", x.n_cols(), weights.n_cols())?;
    require(!intercepts.is_empty(), "the number of rows of coef_", "at least 1", 0)?;
    let scores = Design::plain(x, 1.0).project(weights, intercepts, ctx);
    scores.or_else(|error| Data::from(weights).check("coef_", ctx).and(Err(error)))
}
