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

use crate::error::same_size;
use crate::{Context, Data, Matrix, MatrixView, Result};

/// `x` times the transpose of `weights`, plus `intercepts`: a column for each row of weights.
pub fn scores(
    x: Data,
    weights: MatrixView<f64>,
    intercepts: &[f64],
    ctx: Context,
) -> Result<Matrix<f64>> {
    Data::from(weights).check("coef_", ctx)?;
    same_size("the length of intercept_", intercepts.len(), weights.n_rows())?;
    same_size("the number of features of X", x.n_cols(), weights.n_cols())?;
    let mut by_feature = weights.transposed();
    by_feature.extend(intercepts);
    Design::plain(x, 1.0).project(by_feature.view(), ctx)
}
