//! The ridge fits of every fold, at every α.
//!
//! In k-fold schemes each training set is the union of the other test sets. One pass then gives the
//! sufficient statistics of each test set, and k log k merges give those of each training set.
//! Nothing is subtracted, so a wild row leaves no trace in the fold that holds it out. Other
//! schemes take a pass for each fold. Either way, one [`RidgeSpectrum`] of a fold serves all its α.
//!
//! Statistics save nothing on wide data. There each fold of dense rows has its [`RowGramFits`], and
//! any other fold or α has an ordinary fit.

use super::row_gram::RowGramFits;
use super::spectrum::{RidgeSpectrum, bands};
use crate::linalg::design::MAX_HESSIAN_WIDTH;
use crate::linalg::matmul;
use crate::linalg::statistics::{SufficientStatistics, WeightedRows};
use crate::linear::fold::{Fold, is_partition};
use crate::linear::least_squares::model::Model;
use crate::linear::least_squares::params::Params;
use crate::linear::least_squares::strategy::{fit, fit_statistics};
use crate::simd::vector::dot_product;
use crate::{Context, Data, MatrixView, Result, memory};

/// For each of the `folds`, a model of its training rows for each of the `alphas`. Only their
/// coefficients, intercepts and `converged` are filled in.
///
/// # Errors
///
/// Fails if an index is out of range, or where [`fit`] would fail on a fold.
pub fn fit_folds(
    x: Data,
    y: MatrixView<f64>,
    weights: Option<&[f64]>,
    folds: &[Fold],
    alphas: &[f64],
    fit_intercept: bool,
    ctx: Context,
) -> Result<Vec<Vec<Model>>> {
    let data = WeightedRows::new(x, Some(y), weights, ctx)?;
    let n_rows = x.n_rows();
    let path = Path { alphas, fit_intercept };
    alphas.iter().try_for_each(|&alpha| path.params(alpha).check(y.n_cols()))?;
    folds.iter().try_for_each(|fold| fold.check(n_rows))?;

    let suits_statistics =
        n_rows > x.n_cols() && !(x.is_sparse() && x.n_cols() > MAX_HESSIAN_WIDTH);
    let has_weight = |fold: &Fold| fold.test.iter().any(|&i| data.weights.get(i) > 0.0);
    let can_share = folds.len() > 1 && folds.iter().all(has_weight) && is_partition(folds, n_rows)?;
    if suits_statistics && can_share {
        let parts = ctx.map(folds.iter(), |fold| {
            let held_out = Fold { train: fold.test, test: &[] };
            let weights = held_out.training_weights(data.weights, n_rows)?;
            SufficientStatistics::from_data(x, Some(y), Some(&weights), ctx)?.into_r_factor(ctx)
        })?;
        return path.fit_without_each(&parts, None, ctx);
    }

    ctx.map(folds.iter(), |fold| {
        let weights = fold.training_weights(data.weights, n_rows)?;
        if suits_statistics {
            return path
                .fit(SufficientStatistics::from_data(x, Some(y), Some(&weights), ctx)?, ctx);
        }
        let training = WeightedRows::new(x, Some(y), Some(&weights), ctx)?;
        let mut models = memory::filled(None, alphas.len())?;
        if !x.is_sparse()
            && let Some(fits) = RowGramFits::new(training, alphas, fit_intercept, ctx)?
        {
            fits.fill_models(&mut models, ctx)?;
        }
        let refit = |alpha| fit(x, y, Some(&weights), &path.params(alpha), ctx).map(stripped);
        let finish =
            |(model, &alpha): (Option<Model>, &f64)| model.map_or_else(|| refit(alpha), Ok);
        models.into_iter().zip(alphas).map(finish).collect()
    })
}

/// The `model` without its statistics, which are large.
fn stripped(model: Model) -> Model {
    Model { statistics: None, ..model }
}

struct Path<'a> {
    alphas: &'a [f64],
    fit_intercept: bool,
}

impl Path<'_> {
    fn params(&self, alpha: f64) -> Params {
        Params { alphas: vec![alpha], fit_intercept: self.fit_intercept, ..Params::default() }
    }

    /// For each of the `parts`, the models of the other parts and of the rows `outside` them all.
    fn fit_without_each(
        &self,
        parts: &[SufficientStatistics],
        outside: Option<&SufficientStatistics>,
        ctx: Context,
    ) -> Result<Vec<Vec<Model>>> {
        if let ([_], Some(outside)) = (parts, outside) {
            return Ok(vec![self.fit(outside.clone(), ctx)?]);
        }
        let (left, right) = parts.split_at(parts.len() / 2);
        let halves = ctx.map([(left, right), (right, left)].into_iter(), |(half, other)| {
            let mut rest = other[1..].iter().chain(outside);
            let rest = rest.try_fold(other[0].clone(), |sum, part| sum.merge(part.clone(), ctx))?;
            self.fit_without_each(half, Some(&rest), ctx)
        })?;
        memory::collect(halves.into_iter().flatten())
    }

    /// A model for each α.
    fn fit(&self, statistics: SufficientStatistics, ctx: Context) -> Result<Vec<Model>> {
        let statistics = statistics.into_r_factor(ctx)?;
        let d = statistics.n_features;
        let n_targets = statistics.n_targets();
        let means = statistics.feature_means()?;
        let unpenalized = self.params(0.0);

        // Those with a penalty start as zeros, and are filled in a band at a time.
        let start = |&alpha: &f64| {
            if alpha > 0.0 {
                Model::zeros(n_targets, d)
            } else {
                fit_statistics(statistics.clone(), &unpenalized, ctx).map(stripped)
            }
        };
        let mut models = memory::try_collect(self.alphas.iter().map(start))?;
        for band in bands(self.alphas) {
            let centering = unpenalized.centering();
            let spectrum = RidgeSpectrum::from_r_factor(&statistics, centering, &band, ctx)?;
            let basis = spectrum.basis.view().strided().transposed();
            let coefficients = matmul(spectrum.coordinates()?.view().strided(), basis, ctx)?;
            for (fit, row) in coefficients.view().rows().enumerate() {
                let model = &mut models[band.indices[fit / n_targets]];
                let target = fit % n_targets;
                model.coefficients.row_mut(target).copy_from_slice(row);
                if self.fit_intercept {
                    model.intercepts[target] =
                        statistics.mean(d + target) - dot_product(row, &means);
                }
            }
        }
        models.into_iter().map(Model::checked).collect()
    }
}
