//! Complement naive Bayes (Rennie, Shih, Teevan and Karger, 2003), for unbalanced classes.
//!
//! For each class, a multinomial distribution θ is estimated from the rows of all the *other*
//! classes, so that a small class has as much data as a large one. A row goes to the class whose
//! complement fits it worst: its score is -Σⱼ xⱼ ln θⱼ. Priors play no part. A fit is one pass over
//! the stored values.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use super::counts::{self, Event};
use super::labels::Labels;
use super::prediction::impl_predictions;
use super::smoothing;
use crate::parallel::chunks;
use crate::simd::vector;
use crate::{Context, Data, Error, Matrix, MatrixView, Result, memory};

/// The parameters of [`fit`].
#[derive(Debug, Clone, PartialEq)]
pub struct Params {
    /// The pseudo-count that is added to every count: finite and non-negative. The default is 1.
    pub alpha: f64,
    /// Whether each class's weights are scaled to sum to 1. The default is false.
    pub norm: bool,
}

impl Default for Params {
    fn default() -> Self {
        Self { alpha: 1.0, norm: false }
    }
}

/// A fitted complement naive Bayes classifier. Its probabilities are the softmax of its scores.
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    feature_weights: Matrix<f64>,
    /// All zero.
    log_priors: Vec<f64>,
}

/// Fits a weight for each class and feature. The counts may be fractional.
///
/// Besides the [common errors](super), it fails if a count is negative, if `alpha` is out of range,
/// or if `alpha` is 0 and a feature occurs in no more than one class.
///
/// ```
/// use mlrs::bayes::complement::{self, Params};
/// use mlrs::{Context, MatrixView};
///
/// let ctx = Context::default();
/// let x = MatrixView::new(&[3.0, 0.0, 4.0, 1.0, 0.0, 5.0], 3, 2)?;
/// let model = complement::fit(x.into(), &[0, 0, 1], None, &Params::default(), ctx)?;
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
    let counts = counts::statistics(x.into(), &labels, ctx)?;
    let feature_weights = feature_weights(counts.view(), &[params.alpha], params.norm, ctx)?;
    Ok(Model { feature_weights, log_priors: memory::zeros(labels.n_classes())? })
}

impl Model {
    /// What one occurrence of each feature adds to a score, in a row for each class.
    pub fn feature_weights(&self) -> MatrixView<'_, f64> {
        self.feature_weights.view()
    }

    /// The scores, which stand in for ln P(class, row), with a column for each class.
    ///
    /// Fails if `x` has the wrong number of features, or a count that is negative or infinite.
    pub fn predict_joint_log_proba(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        Event::Count.check(x.into(), 0..x.n_rows())?;
        counts::joint_log_proba(x, Event::Count, self.feature_weights(), &self.log_priors, ctx)
    }
}

impl_predictions!(Model);

/// -ln θ for each class and feature, from the `counts` of each. With `norm`, each row sums to 1.
pub(crate) fn feature_weights(
    counts: MatrixView<f64>,
    alphas: &[f64],
    norm: bool,
    ctx: Context,
) -> Result<Matrix<f64>> {
    let mut weights = complements(counts)?;
    let distributions = smoothing::distributions(weights.view(), alphas, ctx)?;
    let has_infinity = AtomicBool::new(false);
    let weigh = |class: usize, features: Range<usize>, values: &mut [f64]| {
        distributions[class].take_logs(values, features.start);
        vector::scale(-1.0, values);
        if vector::sum(values).is_infinite() {
            has_infinity.store(true, Ordering::Relaxed);
        }
    };
    smoothing::for_each_tile(&mut weights, weigh, ctx)?;
    if has_infinity.into_inner() {
        let why =
            "A feature occurs in no more than one class, so with alpha=0 its weight is infinite";
        return Err(Error::Input(format!("{why}. Use an alpha above 0.")));
    }

    if norm {
        for row in weights.chunks_mut(1) {
            let sum = vector::sum(row);
            if sum > 0.0 {
                row.iter_mut().for_each(|weight| *weight /= sum);
            }
        }
    }
    Ok(weights)
}

/// For each class, the `counts` of those before it plus the counts of those after it. Taking its
/// own from the total would lose the others beside one huge count.
fn complements(counts: MatrixView<f64>) -> Result<Matrix<f64>> {
    let n_classes = counts.n_rows();
    let mut complements = smoothing::table_of_classes(n_classes, counts.n_cols())?;
    let mut running = [0.0; smoothing::TILE_VALUES];
    for features in chunks(counts.n_cols(), running.len()) {
        let running = &mut running[..features.len()];
        for class in 0..n_classes {
            complements.row_mut(class)[features.clone()].copy_from_slice(running);
            vector::add_scaled(running, 1.0, &counts.row(class)[features.clone()]);
        }
        running.fill(0.0);
        for class in (0..n_classes).rev() {
            vector::add_scaled(&mut complements.row_mut(class)[features.clone()], 1.0, running);
            vector::add_scaled(running, 1.0, &counts.row(class)[features.clone()]);
        }
        running.fill(0.0);
    }
    Ok(complements)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_close;

    #[test]
    fn a_class_is_weighted_by_the_counts_of_the_others() -> Result<()> {
        let x = MatrixView::new(&[2.0, 0.0, 0.0, 3.0], 2, 2)?;
        let model = fit(x.into(), &[0, 1], None, &Params::default(), Context::default())?;
        let expected = [0.2, 0.8, 0.75, 0.25].map(|theta: f64| -theta.ln());
        assert_close(model.feature_weights().values(), &expected, 1e-14);
        Ok(())
    }
}
