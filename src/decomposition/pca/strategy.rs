//! The choice of a solver: the cheapest whose error bounds are within the tolerance.

use super::axes::{EIGENVALUE_ERROR, variance_tolerance};
use super::model::Model;
use super::params::{Components, Params};
use super::solvers;
use super::uncentered::recentered;
use crate::error::check_overflow;
use crate::linalg::lanczos::min_dimension;
use crate::linalg::statistics::{
    Centering, Collinearity, GramFactor, Precision, SufficientStatistics, WeightedRows,
};
use crate::linalg::{self, Cholesky};
use crate::{Context, Data, Result};

/// Up to this n d min(n, d), a dense solver takes over when the Lanczos method is not accurate
/// enough. Past it, the answer of the Lanczos method is returned. A heuristic limit on the wait.
const MAX_DENSE_WORK: f64 = 2e11;

/// A Gram matrix in `f32` often misses the smallest variance of all. With fewer rows than this for
/// each feature it is not worth trying, as it would save less than the eigenvectors cost. A
/// heuristic.
const MIN_F32_ROWS_PER_FEATURE: usize = 16;

/// The SVD of an R factor of about this side is too quick to be worth trying anything else first. A
/// heuristic.
const MAX_CHEAP_SVD_SIDE: usize = 128;

/// Finds the principal components of `x`.
///
/// # Errors
///
/// Fails if `n_components` is out of range, `x` is empty or holds a value that is not finite, its
/// variances overflow or underflow, or memory is short.
pub fn fit(x: Data, params: &Params, ctx: Context) -> Result<Model> {
    fit_about(x, params, Centering::AboutMean, ctx)
}

/// As [`fit`], with a choice of centre. About zero, only the model's components, singular values,
/// `converged` and `suits_f32` have a meaning.
pub(in crate::decomposition) fn fit_about(
    x: Data,
    params: &Params,
    centering: Centering,
    ctx: Context,
) -> Result<Model> {
    let data = WeightedRows::new(x, None, None, ctx)?;
    params.n_components.check(x.n_rows(), x.n_cols())?;
    x.check_underflow()?;

    if !params.full_svd {
        if let Some(model) = fit_by_lanczos(x, params, centering, ctx)? {
            return Ok(model);
        }
        if x.n_rows() >= x.n_cols()
            && let Some(model) = fit_by_covariance(data, params, centering, ctx)?
        {
            return Ok(model);
        }
    }
    let statistics = recentered(data.r_factor_statistics(ctx)?, centering)?;
    let model = fit_r_factor(&statistics, params, ctx)?;
    Ok(Model { statistics: statistics.keep_if_small(), ..model })
}

/// Finds the principal components of the rows that some `statistics` summarise. Any targets in them
/// are ignored, and sample weights count as relative: they are rescaled to a mean of 1.
///
/// # Errors
///
/// Fails if `n_components` is out of range, the variances overflow or underflow, or memory is
/// short.
pub fn fit_statistics(
    statistics: SufficientStatistics,
    params: &Params,
    ctx: Context,
) -> Result<Model> {
    statistics.check()?;
    params.n_components.check(statistics.n_samples, statistics.n_features)?;
    fit_statistics_so_far(statistics, params, ctx)
}

/// As [`fit_statistics`], when more rows are still to come. While they are too few for the
/// components asked for, there are as many as they allow.
pub(crate) fn fit_statistics_so_far(
    statistics: SufficientStatistics,
    params: &Params,
    ctx: Context,
) -> Result<Model> {
    statistics.check()?;
    params.n_components.check(usize::MAX, statistics.n_features)?;
    let n_components = match params.n_components {
        Components::Count(k) => Components::Count(k.min(statistics.n_samples)),
        Components::Mle if statistics.n_samples < statistics.n_features => Components::All,
        other => other,
    };

    // Variances are divided by the number of rows, so the weights have to add up to that.
    let mut statistics = statistics.into_r_factor(ctx)?;
    let n_samples = statistics.n_samples as f64;
    if statistics.total_weight != n_samples {
        let factor = n_samples.sqrt() / statistics.total_weight.sqrt();
        statistics.scatter.values_mut().iter_mut().for_each(|value| *value *= factor);
        statistics.total_weight = n_samples;
    }
    fit_r_factor(&statistics, &Params { n_components, ..*params }, ctx)
}

/// `None` unless the Lanczos method is the cheapest, and is either accurate or the only one
/// affordable.
fn fit_by_lanczos(
    x: Data,
    params: &Params,
    centering: Centering,
    ctx: Context,
) -> Result<Option<Model>> {
    let count = params.n_components.fixed_count();
    let Some(k) = count.filter(|&k| lanczos_is_faster(x, k)) else { return Ok(None) };
    let axes = solvers::by_lanczos(x, k, centering, ctx)?;

    let n = x.n_rows() as f64;
    let d = x.n_cols() as f64;
    let is_accepted =
        axes.is_accurate_for(params.n_components) || n * d * n.min(d) > MAX_DENSE_WORK;
    is_accepted.then(|| axes.into_model(params, ctx)).transpose()
}

/// Whether products with X are cheaper than forming and decomposing a square matrix. The Lanczos
/// method takes some 10 k + 400 vectors, each through X and back. The thresholds are heuristics.
fn lanczos_is_faster(x: Data, k: usize) -> bool {
    let is_wide = x.n_cols() > x.n_rows();
    let threshold = match (x.is_sparse(), is_wide) {
        (true, true) => min_dimension(k),
        (true, false) => 4 * k + 512,
        (false, _) => 40 * k + 1600,
    };
    x.n_rows().min(x.n_cols()) > threshold
}

/// From the Gram matrix of the features, in the first precision that is accurate. `None` if neither
/// is.
fn fit_by_covariance(
    data: WeightedRows,
    params: &Params,
    centering: Centering,
    ctx: Context,
) -> Result<Option<Model>> {
    let x = data.x;
    let n_components = params.n_components;
    let tolerance = variance_tolerance(x.epsilon());
    let is_gram_cheap =
        n_components == Components::All && x.n_rows() < MIN_F32_ROWS_PER_FEATURE * x.n_cols();
    let precisions: &[Precision] = if x.is_f32() && !x.is_sparse() && !is_gram_cheap {
        &[Precision::F32, Precision::F64]
    } else {
        &[Precision::F64]
    };

    for &precision in precisions {
        let Some(gram) = data.gram_statistics(precision, ctx)? else { continue };
        let gram = recentered(gram, centering)?;
        if n_components != Components::All || may_resolve_every_variance(&gram, tolerance, ctx)? {
            let axes = solvers::by_covariance(&gram, n_components.fixed_count(), ctx)?;
            if axes.is_accurate_for(n_components) {
                let statistics = gram.keep_if_small();
                return Ok(Some(Model { statistics, ..axes.into_model(params, ctx)? }));
            }
        }

        // Features that have uneven scales or are collinear may still have an accurate Cholesky
        // factor, which gives an R factor with no QR factorisation of the rows.
        let is_accurate = |factor: &GramFactor| factor.error <= tolerance;
        if precision == Precision::F64
            && centering == Centering::AboutMean
            && let Some(collinearity) = Collinearity::find(&gram, data, is_accurate, ctx)?
        {
            let statistics = collinearity.to_r_factor(gram)?;
            let model = fit_r_factor(&statistics, params, ctx)?;
            return Ok(Some(Model { statistics: statistics.keep_if_small(), ..model }));
        }
    }
    Ok(None)
}

/// False if the smallest variance is out of reach, which a Cholesky factorisation shows far sooner
/// than the eigenvectors would. Every variance exceeds its error over the `tolerance` if the matrix
/// stays positive definite when those are subtracted. Half of them are, to leave a margin.
fn may_resolve_every_variance(
    gram: &SufficientStatistics,
    tolerance: f64,
    ctx: Context,
) -> Result<bool> {
    let mut upper = linalg::copy(gram.scatter.view(), ctx)?;
    let max_diagonal = (0..gram.n_features).map(|j| upper.row(j)[j]).fold(0.0, f64::max);
    for (j, error) in gram.gram_errors.iter().flatten().enumerate() {
        upper.row_mut(j)[j] -= 0.5 * (error + EIGENVALUE_ERROR * max_diagonal) / tolerance;
    }
    Ok(Cholesky::new(upper, ctx)?.is_some())
}

/// Fits `statistics` that hold an R factor.
fn fit_r_factor(statistics: &SufficientStatistics, params: &Params, ctx: Context) -> Result<Model> {
    let total_squares = statistics.centered_norms()?.iter().map(|norm| norm * norm).sum();
    check_overflow("The variance of X", &[total_squares])?;

    let is_wide = (2..statistics.n_features).contains(&statistics.n_samples);
    let max_components = statistics.n_samples.min(statistics.n_features);
    let are_few = |k: usize| k > 0 && max_components > 2 * k + MAX_CHEAP_SVD_SIDE;
    if !params.full_svd
        && (is_wide || params.n_components.fixed_count().is_some_and(are_few))
        && let Some(axes) = solvers::by_row_gram_matrix(statistics, params.n_components, ctx)?
    {
        return axes.into_model(params, ctx);
    }
    solvers::by_svd(statistics, ctx)?.into_model(params, ctx)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Hazard, assert_close, layouts, table};

    #[test]
    fn whitened_coordinates_have_unit_variance_and_restore_the_rows() {
        let ctx = Context::default();
        let values = table(Hazard::Ties, 21, 5, 0);
        for x in layouts(&values) {
            let model = fit(x.view(), &Params { whiten: true, ..Params::default() }, ctx).unwrap();
            let coordinates = model.transform::<f64>(x.view(), ctx).unwrap();
            for j in 0..5 {
                let squares = coordinates.view().rows().map(|row| row[j] * row[j]).sum();
                assert_close(&[squares], &[20.0], 1e-4);
            }
            let restored = model.inverse_transform(coordinates.view().into(), ctx).unwrap();
            assert_close(restored.values(), values.values(), 1e-5);
        }
    }

    #[test]
    fn equal_weights_of_any_size_give_the_unweighted_variances() {
        let ctx = Context::default();
        let values = table(Hazard::None, 9, 3, 0);
        let x = Data::from(values.view());
        let statistics = SufficientStatistics::from_data(x, None, Some(&[7.0; 9]), ctx).unwrap();
        let weighted = fit_statistics(statistics, &Params::default(), ctx).unwrap();
        let plain = fit(x, &Params::default(), ctx).unwrap();
        assert_close(&weighted.explained_variance, &plain.explained_variance, 1e-12);
    }
}
