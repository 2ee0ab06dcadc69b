//! Multinomial naive Bayes (McCallum and Nigam, 1998), for counts such as those of words.
//!
//! Each class has a distribution θ over the features, and a row is a number of draws from it:
//!
//! ```text
//! ln P(row | class) = Σⱼ xⱼ ln θⱼ        θⱼ = (Nⱼ + alpha) / Σᵢ (Nᵢ + alpha)
//! ```
//!
//! where Nⱼ is the count of feature j in the class. The multinomial coefficient is the same for
//! every class, and is left out. A fit is one pass over the stored values.

use super::counts::{self, Event};
use super::labels::Labels;
use super::prediction::impl_predictions;
use super::{Prior, smoothing};
use crate::{Context, Data, Matrix, MatrixView, Result};

/// The parameters of [`fit`].
#[derive(Debug, Clone, PartialEq)]
pub struct Params {
    /// The pseudo-count that is added to every count: finite and non-negative. The default is 1.
    pub alpha: f64,
    /// The probabilities of the classes. The default is their fractions of the training weight.
    pub prior: Prior,
}

impl Default for Params {
    fn default() -> Self {
        Self { alpha: 1.0, prior: Prior::default() }
    }
}

/// A fitted multinomial naive Bayes classifier.
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    feature_log_prob: Matrix<f64>,
    log_priors: Vec<f64>,
}

/// Fits a distribution over the features for each class. The counts may be fractional.
///
/// Besides the [common errors](super), it fails if a count is negative or a parameter is out of
/// range.
///
/// ```
/// use mlrs::bayes::multinomial::{self, Params};
/// use mlrs::{Context, MatrixView};
///
/// let ctx = Context::default();
/// let x = MatrixView::new(&[3.0, 0.0, 4.0, 1.0, 0.0, 5.0], 3, 2)?;
/// let model = multinomial::fit(x.into(), &[0, 0, 1], None, &Params::default(), ctx)?;
///
/// let query = MatrixView::new(&[1.0, 6.0], 1, 2)?;
/// assert_eq!(model.predict(query.into(), ctx)?, [1]);
/// # Ok::<(), mlrs::Error>(())
/// ```
pub fn fit(
    x: Data,
    labels: &[u32],
    weights: Option<&[f64]>,
    params: &Params,
    ctx: Context,
) -> Result<Model> {
    smoothing::require_non_negative("alpha", params.alpha)?;
    let labels = Labels::new(x, labels, weights)?;
    let log_priors = params.prior.log_probabilities(&labels.class_totals)?;
    let counts = counts::statistics(x.into(), &labels, ctx)?;
    let feature_log_prob = smoothing::log_probabilities(counts.view(), &[params.alpha], ctx)?;
    Ok(Model { feature_log_prob, log_priors })
}

impl Model {
    /// ln θ, with a row for each class and a column for each feature.
    pub fn feature_log_prob(&self) -> MatrixView<'_, f64> {
        self.feature_log_prob.view()
    }

    /// ln P(class, row) without the multinomial coefficient, with a column for each class.
    ///
    /// Fails if `x` has the wrong number of features, or a count that is negative or infinite.
    pub fn predict_joint_log_proba(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        Event::Count.check(x.into(), 0..x.n_rows())?;
        counts::joint_log_proba(x, Event::Count, self.feature_log_prob(), &self.log_priors, ctx)
    }
}

impl_predictions!(Model);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bayes::tests::Case;
    use crate::testing::Hazard;

    #[test]
    fn the_joint_agrees_with_the_textbook_formula() {
        for case in Case::with_and_without_missing(Hazard::Ties, 11, f64::abs) {
            let log_likelihood = |i: usize, class: usize| {
                let smoothed = |j: usize| case.class_sum(class, j, |count| count) + 0.5;
                let total: f64 = (0..11).map(smoothed).sum();
                case.present(i).map(|(j, count)| count * (smoothed(j) / total).ln()).sum()
            };
            let params = Params { alpha: 0.5, prior: Prior::Empirical };
            case.check_all_layouts(log_likelihood, |x, ctx| {
                fit(x, &case.labels, Some(&case.weights), &params, ctx)?
                    .predict_joint_log_proba(x, ctx)
            });
        }
    }

    #[test]
    fn a_row_that_no_class_allows_gets_the_priors() -> Result<()> {
        let ctx = Context::default();
        let x = MatrixView::new(&[1.0, 0.0, 0.0, 1.0], 2, 2)?;
        let params = Params { alpha: 0.0, prior: Prior::Given(vec![1.0, 3.0]) };
        let model = fit(x.into(), &[0, 1], None, &params, ctx)?;

        let queries = MatrixView::new(&[2.0, 0.0, 1.0, 1.0], 2, 2)?.into();
        let found = model.predict_proba(queries, ctx)?;
        crate::testing::assert_close(found.values(), &[1.0, 0.0, 0.25, 0.75], 1e-14);
        assert_eq!(model.predict(queries, ctx)?, [0, 1]);
        Ok(())
    }
}
