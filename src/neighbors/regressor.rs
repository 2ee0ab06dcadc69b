//! Regression by the weighted mean of the targets of the k nearest training rows.
//!
//! Fitting only indexes the rows. A prediction costs one search of that [`Index`](super::Index).
//!
//! ```
//! use mlrs::neighbors::{Params, regressor};
//! use mlrs::{Context, MatrixView};
//!
//! let ctx = Context::default();
//! let x = MatrixView::new(&[0.0, 1.0, 10.0], 3, 1)?;
//! let y = MatrixView::new(&[2.0, 4.0, 100.0], 3, 1)?;
//! let params = Params { n_neighbors: 2, ..Params::default() };
//! let model = regressor::fit(x.into(), y, &params, ctx)?;
//!
//! let query = MatrixView::new(&[0.2], 1, 1)?;
//! assert_eq!(model.predict(query.into(), ctx)?.values(), [3.0]);
//! # Ok::<(), mlrs::Error>(())
//! ```

use super::params::Params;
use super::training_set::TrainingSet;
use crate::error::{check_overflow, require_size};
use crate::{Context, Data, Matrix, MatrixView, Result};

/// A fitted k-nearest-neighbours regressor. It borrows its training rows and their targets.
pub struct Regressor<'a> {
    training_set: TrainingSet<'a>,
    targets: MatrixView<'a, f64>,
}

/// Indexes the rows of `x`. `targets` has a row for each of them, and a column for each output.
///
/// # Errors
///
/// Fails if `x` or `targets` is empty or not finite, if they differ in their numbers of rows, or if
/// a parameter is out of range.
pub fn fit<'a>(
    x: Data<'a>,
    targets: MatrixView<'a, f64>,
    params: &Params,
    ctx: Context,
) -> Result<Regressor<'a>> {
    require_size("the length of y", targets.n_rows(), x.n_rows())?;
    Data::from(targets).check_finite("y", ctx)?;
    Ok(Regressor { training_set: TrainingSet::new(x, params, ctx)?, targets })
}

impl Regressor<'_> {
    /// For each row of `x`, the weighted mean of its neighbours' targets.
    ///
    /// # Errors
    ///
    /// Fails if `x` is empty, is not finite, or has a different number of features, or if a sum of
    /// targets overflows.
    pub fn predict(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        let means = self.training_set.predict(x, ctx, |votes| votes.means(self.targets, ctx))?;
        check_overflow("A prediction", means.values())?;
        Ok(means)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::neighbors::params::Weighting;
    use crate::testing::{self, Hazard};

    #[test]
    fn weighting_by_distance_interpolates_the_training_rows() {
        let ctx = Context::default();
        let values = testing::table(Hazard::MixedUnits, 30, 3, 0);
        let targets = testing::table(Hazard::None, 30, 2, 1);
        let params = Params { weights: Weighting::InverseDistance, ..Params::default() };
        for x in testing::layouts(&values) {
            let model = fit(x.view(), targets.view(), &params, ctx).unwrap();
            assert_eq!(model.predict(x.view(), ctx).unwrap(), targets);
        }
    }

    #[test]
    fn bad_targets_are_refused_by_fit() {
        let x = testing::table(Hazard::None, 5, 2, 0);
        let fits = |y: Matrix<f64>| {
            fit(x.view().into(), y.view(), &Params::default(), Context::default()).is_ok()
        };
        assert!(fits(Matrix::from_fn(5, 1, |_, _| 1.0)));
        assert!(!fits(Matrix::from_fn(4, 1, |_, _| 1.0)));
        assert!(!fits(Matrix::from_fn(5, 0, |_, _| 1.0)));
        assert!(!fits(Matrix::from_fn(5, 1, |_, _| f64::NAN)));
    }
}
