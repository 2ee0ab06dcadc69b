//! The Cholesky factor of the Gram matrix of some statistics, with a bound on its error.
//!
//! The matrix is first scaled to a unit diagonal, so that the bound does not depend on the units of
//! the features. The bound is the relative rounding error of the entries, times √d for its growth,
//! divided by the smallest eigenvalue. Callers use it to decide whether they need an R factor from
//! the rows instead.

use super::sufficient::{Centering, SufficientStatistics};
use crate::linalg::cholesky::Cholesky;
use crate::linalg::dense::tabulate;
use crate::{Context, Error, Matrix, Result};

/// The relative error up to which a factorisation is used as it is, with no refinement: it leaves
/// eleven digits.
pub(crate) const NEGLIGIBLE_ERROR: f64 = 1e-11;

/// A factor with a larger relative error has no correct digit in its weakest direction.
const MAX_USABLE_ERROR: f64 = 0.1;

/// The attempts to factorise a nearly singular matrix. The first adds its rounding error to its
/// diagonal, and each later one adds four times as much as the one before.
const MAX_JITTER_ATTEMPTS: i32 = 12;

/// The Gram matrix of some features, plus a ridge, scaled to a unit diagonal and factorised.
pub(crate) struct GramFactor {
    /// The indices of the features, in ascending order.
    pub features: Vec<usize>,
    /// The norm of each, including its ridge.
    norms: Vec<f64>,
    cholesky: Cholesky,
    /// A bound on the relative error of a solution, or of the variance in any direction.
    pub error: f64,
    /// An estimate of the smallest singular value of the scaled features.
    pub min_singular_value: f64,
    /// Whether that is well above every feature's [resolution](SufficientStatistics::resolution).
    pub has_full_rank: bool,
}

impl GramFactor {
    /// The factor of all features. `None` if the matrix is singular, or the statistics hold an R
    /// factor.
    pub fn new(
        statistics: &SufficientStatistics,
        centering: Centering,
        ridge: f64,
        ctx: Context,
    ) -> Result<Option<Self>> {
        Self::of_features(
            statistics,
            (0..statistics.n_features).collect(),
            centering,
            |_| ridge,
            ctx,
        )
    }

    /// As [`new`](Self::new), for some `features` in ascending order, each with its own `ridge`.
    pub fn of_features(
        statistics: &SufficientStatistics,
        features: Vec<usize>,
        centering: Centering,
        ridge: impl Fn(usize) -> f64,
        ctx: Context,
    ) -> Result<Option<Self>> {
        let Some(gram_errors) = &statistics.gram_errors else { return Ok(None) };
        let entry = |i: usize, j: usize| statistics.gram_entry(i, j, centering);
        let norms: Vec<f64> = features.iter().map(|&j| (entry(j, j) + ridge(j)).sqrt()).collect();
        if !norms.iter().all(|norm| norm.is_normal()) {
            return Ok(None);
        }

        let n = features.len();
        let scales: Vec<f64> = norms.iter().map(|norm| norm.recip()).collect();
        let upper = tabulate(n, n, |a, b| {
            if b > a {
                entry(features[a], features[b]) * scales[a] * scales[b]
            } else {
                f64::from(a == b)
            }
        })?;
        let Some(cholesky) = Cholesky::new(upper, ctx)? else { return Ok(None) };
        let min_eigenvalue = if n == 0 { 1.0 } else { cholesky.min_eigenvalue() };

        // The worst relative error of an entry, and the coarsest relative resolution of a feature.
        let mut entry_error = 4.0 * f64::EPSILON;
        let mut resolution = 0f64;
        for (&j, &norm) in features.iter().zip(&norms) {
            entry_error = entry_error.max(gram_errors[j] / norm / norm);
            resolution = resolution.max(f64::EPSILON * statistics.resolution(j, norm) / norm);
        }

        let min_singular_value = min_eigenvalue.sqrt();
        Ok(Some(Self {
            features,
            norms,
            cholesky,
            error: entry_error * (n as f64).sqrt() / min_eigenvalue,
            min_singular_value,
            has_full_rank: min_singular_value > 4.0 * resolution,
        }))
    }

    /// The centred factor of the features that are not constant, even if they are nearly collinear.
    ///
    /// If need be, a jitter of the order of the rounding error is added to the diagonal. That acts
    /// as a slight ridge, whereas dropping the doubtful directions would lose their products with
    /// the targets.
    fn with_jitter(
        statistics: &SufficientStatistics,
        gram_errors: &[f64],
        ctx: Context,
    ) -> Result<Self> {
        let centering = Centering::AboutMean;
        let varies = |&j: &usize| statistics.gram_entry(j, j, centering) > gram_errors[j];
        let features: Vec<usize> = (0..statistics.n_features).filter(varies).collect();

        let exact = Self::of_features(statistics, features.clone(), centering, |_| 0.0, ctx)?;
        if let Some(factor) = exact.filter(|factor| factor.error <= MAX_USABLE_ERROR) {
            return Ok(factor);
        }
        for attempt in 0..MAX_JITTER_ATTEMPTS {
            let jitter = |j: usize| 4f64.powi(attempt) * gram_errors[j];
            let jittered = Self::of_features(statistics, features.clone(), centering, jitter, ctx)?;
            if let Some(factor) = jittered {
                return Ok(factor);
            }
        }
        Err(Error::Input("The stored Gram matrix is not positive semi-definite.".into()))
    }

    /// Multiplies `vector` by the inverse of the matrix. It has a value for every feature, and
    /// those of features outside the factor become zero.
    pub fn solve_in_place(&self, vector: &mut [f64]) {
        let mut scaled = self.divide_by_norms(|j| vector[j]);
        self.cholesky.solve(&mut scaled);
        vector.fill(0.0);
        for ((&j, value), norm) in self.features.iter().zip(scaled).zip(&self.norms) {
            vector[j] = value / norm;
        }
    }

    /// Qᵀ y: the projection of a column y on the span of the features, in an orthonormal basis of
    /// that span. `dot_with_feature(j)` is the dot product of y with feature j.
    pub fn project(&self, dot_with_feature: impl Fn(usize) -> f64) -> Vec<f64> {
        let mut projection = self.divide_by_norms(dot_with_feature);
        self.cholesky.solve_transposed_factor(&mut projection);
        projection
    }

    /// For a centred factor, the R factor with a column for every feature and target. The columns
    /// of features outside this factor are zero.
    pub fn to_r_factor(&self, statistics: &SufficientStatistics) -> Result<Matrix<f64>> {
        let mut r = tabulate(self.features.len(), statistics.n_columns(), |_, _| 0.0)?;
        for (row, scaled_row) in r.chunks_mut(1).zip(self.cholesky.factor().rows()) {
            for ((&j, value), norm) in self.features.iter().zip(scaled_row).zip(&self.norms) {
                row[j] = value * norm;
            }
        }
        for target in statistics.n_features..statistics.n_columns() {
            let column = self.project(|j| statistics.gram_entry(j, target, Centering::AboutMean));
            for (row, value) in r.chunks_mut(1).zip(column) {
                row[target] = value;
            }
        }
        Ok(r)
    }

    fn divide_by_norms(&self, value: impl Fn(usize) -> f64) -> Vec<f64> {
        self.features.iter().zip(&self.norms).map(|(&j, norm)| value(j) / norm).collect()
    }
}

impl SufficientStatistics {
    /// The same statistics, with the scatter matrix as an R factor.
    pub(crate) fn into_r_factor(self, ctx: Context) -> Result<Self> {
        let Some(gram_errors) = &self.gram_errors else { return Ok(self) };
        let scatter = GramFactor::with_jitter(&self, gram_errors, ctx)?.to_r_factor(&self)?;
        Ok(Self { scatter, gram_errors: None, ..self })
    }
}
