//! Adding rows to a model that has kept no statistics of its own rows (Ross, Lim, Lin and Yang,
//! 2008).
//!
//! The k components, scaled by their singular values, stand for the earlier rows. So the mean and
//! the variance of each feature are exact, but the new components take no account of what lay
//! outside the old ones. For b new rows, fewer than the d features, that costs (k + b)² d.

use super::model::Model;
use super::params::Params;
use super::projection::Projection;
use super::strategy::fit_statistics_so_far;
use crate::error::{check_finite, require_size};
use crate::linalg::statistics::SufficientStatistics;
use crate::linalg::tabulate;
use crate::{Context, Data, Result, memory};

/// What a [`Model`] with no statistics knows of its training rows.
pub(crate) struct Summary<'a> {
    pub projection: Projection<'a>,
    pub feature_variances: &'a [f64],
    pub n_samples: usize,
}

impl Summary<'_> {
    /// The model of these rows and those of `x`.
    pub fn update(&self, x: Data, params: &Params, ctx: Context) -> Result<Model> {
        let kept = self.statistics(x.epsilon())?;
        let kept_norms = kept.centered_norms()?;
        let statistics = kept.merge(SufficientStatistics::from_data(x, None, None, ctx)?, ctx)?;
        let mut model = fit_statistics_so_far(statistics, params, ctx)?;

        // What the old components left out still counts in every total.
        let n = model.n_samples as f64;
        for (j, variance) in model.feature_variances.iter_mut().enumerate() {
            let squares = self.n_samples as f64 * self.feature_variances[j];
            *variance += (squares - kept_norms[j].powi(2)).max(0.0) / n;
        }
        let total = model.feature_variances.iter().sum::<f64>() * n / (n - 1.0);
        let ratio = |variance: &f64| if total > 0.0 { variance / total } else { 0.0 };
        model.explained_variance_ratio = model.explained_variance.iter().map(ratio).collect();

        let n_left_out = model.n_samples.min(x.n_cols()) - model.explained_variance.len();
        if n_left_out > 0 {
            let left_out = total - model.explained_variance.iter().sum::<f64>();
            model.noise_variance = left_out.max(0.0) / n_left_out as f64;
        }
        Ok(model)
    }

    /// The statistics of the rows as the components reconstruct them.
    fn statistics(&self, input_epsilon: f64) -> Result<SufficientStatistics> {
        let Projection { mean, components, explained_variance, .. } = self.projection;
        self.projection.check()?;
        require_size("the length of var_", self.feature_variances.len(), mean.len())?;
        check_finite("var_", self.feature_variances)?;

        let total_weight = self.n_samples as f64;
        let singular_value = |i: usize| (explained_variance[i] * (total_weight - 1.0)).sqrt();
        let entry = |i: usize, j: usize| singular_value(i) * components.row(i)[j];
        let statistics = SufficientStatistics {
            n_samples: self.n_samples,
            total_weight,
            n_features: mean.len(),
            input_epsilon,
            origin: memory::copy(mean)?,
            mean_offset: memory::zeros(mean.len())?,
            scatter: tabulate(components.n_rows(), mean.len(), entry)?,
            gram_errors: None,
        };
        statistics.check()?;
        Ok(statistics)
    }
}
