//! The fitted model.

use super::projection::Projection;
use crate::linalg::statistics::SufficientStatistics;
use crate::{Context, Data, Float, Matrix, Result};

/// Fitted principal components, in descending order of variance.
///
/// Each method that takes rows fails if there are none, if they have the wrong number of columns,
/// or if they hold a value that is not finite.
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    /// The mean of each feature.
    pub mean: Vec<f64>,
    /// The components, as orthonormal rows.
    pub components: Matrix<f64>,
    /// The norm of the centred X along each component. It is zero where it would be only rounding
    /// error.
    pub singular_values: Vec<f64>,
    /// The variance along each component, with n - 1 as the divisor.
    pub explained_variance: Vec<f64>,
    /// Each component's fraction of the total variance.
    pub explained_variance_ratio: Vec<f64>,
    /// The mean variance of the components left out.
    pub noise_variance: f64,
    /// The variance of each feature, with n as the divisor.
    pub feature_variances: Vec<f64>,
    /// Whether coordinates are scaled to unit variance. Those with no variance are then zero.
    pub whiten: bool,
    /// The number of training rows.
    pub n_samples: usize,
    /// False if the Lanczos method was used, and did not find four digits of every variance.
    pub converged: bool,
    /// The statistics of the training rows, if they were formed and are small. Those of later rows
    /// can be merged with them.
    pub statistics: Option<SufficientStatistics>,
    pub(crate) suits_f32: SuitsF32,
}

/// Which parts of a model of `f32` data can be rounded to `f32`, and still give each coordinate
/// four digits. For `f64` data, neither can.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub(crate) struct SuitsF32 {
    pub mean: bool,
    pub components: bool,
}

impl Model {
    /// The coordinates of each row of `x` along the components, as `f32` or `f64`.
    pub fn transform<O: Float>(&self, x: Data, ctx: Context) -> Result<Matrix<O>> {
        self.projection().transform(x, ctx)
    }

    /// The points that have these `coordinates`, and differ from the mean only along the
    /// components.
    pub fn inverse_transform<O: Float>(
        &self,
        coordinates: Data,
        ctx: Context,
    ) -> Result<Matrix<O>> {
        self.projection().inverse_transform(coordinates, ctx)
    }

    /// The covariance matrix of the Gaussian that probabilistic PCA fits (Tipping and Bishop,
    /// 1999).
    pub fn covariance(&self, ctx: Context) -> Result<Matrix<f64>> {
        self.projection().covariance(ctx)
    }

    /// The inverse of the [covariance](Self::covariance). Fails if that is singular.
    pub fn precision(&self, ctx: Context) -> Result<Matrix<f64>> {
        self.projection().precision(ctx)
    }

    /// The log density of each row of `x` under that Gaussian. Fails if its covariance is singular.
    pub fn score_samples(&self, x: Data, ctx: Context) -> Result<Vec<f64>> {
        self.projection().score_samples(x, ctx)
    }

    fn projection(&self) -> Projection<'_> {
        Projection {
            mean: &self.mean,
            components: self.components.view(),
            explained_variance: &self.explained_variance,
            noise_variance: self.noise_variance,
            whiten: self.whiten,
        }
    }
}
