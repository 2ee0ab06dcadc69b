//! Classification by a vote of the k nearest training rows (Cover and Hart, 1967).
//!
//! Fitting only indexes the rows. A prediction costs one search of that [`Index`](super::Index).
//!
//! ```
//! use mlrs::neighbors::{Params, classifier};
//! use mlrs::{Context, MatrixView};
//!
//! let ctx = Context::default();
//! let x = MatrixView::new(&[0.0, 1.0, 2.0, 10.0, 11.0], 5, 1)?;
//! let params = Params { n_neighbors: 3, ..Params::default() };
//! let model = classifier::fit(x.into(), &[0, 0, 0, 1, 1], &params, ctx)?;
//!
//! let queries = MatrixView::new(&[0.5, 9.0], 2, 1)?;
//! assert_eq!(model.predict(queries.into(), ctx)?, [0, 1]);
//! # Ok::<(), mlrs::Error>(())
//! ```

use super::params::Params;
use super::training_set::TrainingSet;
use crate::data::Weights;
use crate::{Context, Data, Matrix, Result};

/// A fitted k-nearest-neighbours classifier. It borrows its training rows and their labels.
pub struct Classifier<'a> {
    training_set: TrainingSet<'a>,
    labels: &'a [u32],
    n_classes: usize,
}

/// Indexes the rows of `x`, whose classes `labels` numbers from zero.
///
/// # Errors
///
/// Fails if `x` is empty or not finite, if there is not one label for each row, if the labels imply
/// more classes than rows, or if a parameter is out of range.
pub fn fit<'a>(
    x: Data<'a>,
    labels: &'a [u32],
    params: &Params,
    ctx: Context,
) -> Result<Classifier<'a>> {
    let n_classes = Weights::UNIT.class_totals(labels, x.n_rows(), None)?.len();
    Ok(Classifier { training_set: TrainingSet::new(x, params, ctx)?, labels, n_classes })
}

impl Classifier<'_> {
    /// The number of classes: one more than the largest label.
    pub fn n_classes(&self) -> usize {
        self.n_classes
    }

    /// For each row of `x`, the class with the most weight among its neighbours. A tie goes to the
    /// lowest class.
    ///
    /// # Errors
    ///
    /// Fails if `x` is empty, is not finite, or has a different number of features.
    pub fn predict(&self, x: Data, ctx: Context) -> Result<Vec<u32>> {
        self.training_set
            .predict(x, ctx, |votes| votes.predicted_classes(self.labels, self.n_classes, ctx))
    }

    /// For each row of `x`, the fraction of its neighbours' weight that each class has.
    ///
    /// # Errors
    ///
    /// Fails where [`Classifier::predict`] does.
    pub fn predict_proba(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        self.training_set
            .predict(x, ctx, |votes| votes.class_probabilities(self.labels, self.n_classes, ctx))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MatrixView;
    use crate::neighbors::params::Weighting;

    fn column(values: &[f64]) -> Data<'_> {
        MatrixView::new(values, values.len(), 1).unwrap().into()
    }

    #[test]
    fn a_near_neighbour_outvotes_two_far_ones_only_by_distance() {
        let ctx = Context::default();
        let x = column(&[1.0, 4.0, -4.0, 50.0]);
        let query = column(&[0.0]);
        for (weights, class, probabilities) in [
            (Weighting::Uniform, 0, [2.0 / 3.0, 0.0, 1.0 / 3.0]),
            (Weighting::InverseDistance, 2, [1.0 / 3.0, 0.0, 2.0 / 3.0]),
        ] {
            let params = Params { n_neighbors: 3, weights, ..Params::default() };
            let model = fit(x, &[2, 0, 0, 1], &params, ctx).unwrap();
            assert_eq!(model.predict(query, ctx).unwrap(), [class]);
            assert_eq!(model.predict_proba(query, ctx).unwrap().values(), probabilities);
        }
    }

    #[test]
    fn bad_input_is_refused_by_fit() {
        let x = column(&[1.0, 2.0]);
        let fits = |labels: &[u32], n_neighbors| {
            let params = Params { n_neighbors, ..Params::default() };
            fit(x, labels, &params, Context::default()).is_ok()
        };
        assert!(fits(&[0, 1], 2));
        assert!(!fits(&[0, 1], 0));
        assert!(!fits(&[0, 1], 3));
        assert!(!fits(&[0], 1));
        assert!(!fits(&[0, u32::MAX], 1));
    }
}
