//! What [`SufficientStatistics`] stores, and what can be read from it without a factorisation.

use crate::error::{check_overflow, require, require_size};
use crate::simd::vector::{SAFE_SQUARES, add_scaled, dot_product, l2_norm};
use crate::simd::vectorized;
use crate::{Matrix, MatrixView, Result, memory};

/// The most values in a scatter matrix that a fitted model keeps, for later rows to be merged with.
/// They take 8 MiB.
pub(crate) const MAX_KEPT_VALUES: usize = 1 << 20;

/// All that least squares and PCA need to know about some rows, in space that does not grow with
/// their number: their total weight, their mean, and their scatter about it.
///
/// Compute them for each batch or on each machine with [`from_data`](Self::from_data),
/// [`merge`](Self::merge) the parts, and pass the total to
/// [`least_squares::fit_statistics`](crate::linear::least_squares::fit_statistics) or
/// [`pca::fit_statistics`](crate::decomposition::pca::fit_statistics).
///
/// ```
/// use mlrs::linear::SufficientStatistics;
/// use mlrs::{Context, MatrixView};
///
/// let ctx = Context::default();
/// let of_batch = |values: &[f64]| {
///     SufficientStatistics::from_data(MatrixView::new(values, 2, 1)?.into(), None, None, ctx)
/// };
/// let total = of_batch(&[1.0, 2.0])?.merge(of_batch(&[4.0, 5.0])?, ctx)?;
/// assert_eq!(total.n_samples(), 4);
/// assert_eq!(total.feature_means()?, [3.0]);
/// # Ok::<(), mlrs::Error>(())
/// ```
#[derive(Debug, PartialEq)]
pub struct SufficientStatistics {
    /// The number of rows whose weight is not zero.
    pub(crate) n_samples: usize,
    /// The sum of their weights.
    pub(crate) total_weight: f64,
    /// The number of columns that are features. Any others follow them, and are targets.
    pub(crate) n_features: usize,
    /// The machine epsilon of the type in which the features came. It sets the accuracy that PCA
    /// must reach, and has no effect on any rank.
    pub(crate) input_epsilon: f64,
    /// A point near the mean. The mean is stored in two parts, so that the difference between two
    /// large means keeps its digits.
    pub(crate) origin: Vec<f64>,
    /// The mean minus `origin`.
    pub(crate) mean_offset: Vec<f64>,
    /// The scatter matrix, as the upper triangle of a Gram matrix or as an R factor. It has every
    /// column, and at most a row for each feature.
    pub(crate) scatter: Matrix<f64>,
    /// If `scatter` is a Gram matrix, the rounding error of each entry of its diagonal. `None` if
    /// it is an R factor.
    pub(crate) gram_errors: Option<Vec<f64>>,
}

/// The point about which products of columns are taken.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Centering {
    /// For PCA, and for a model with an intercept.
    AboutMean,
    /// For a model with no intercept.
    AboutZero,
}

/// The rounding error that a factorisation leaves in a column, in units of ε times its norm.
///
/// Errors grow as the square root of the size (Higham and Mary, 2019). The usual cutoff of an SVD
/// assumes the size itself, so past 16 rows or columns it keeps no direction that this one drops.
pub(crate) fn error_growth(n_samples: usize, n_features: usize) -> f64 {
    4.0 * (n_samples.max(n_features) as f64).sqrt()
}

impl SufficientStatistics {
    /// The number of rows whose weight is not zero.
    pub fn n_samples(&self) -> usize {
        self.n_samples
    }

    /// The number of columns of X.
    pub fn n_features(&self) -> usize {
        self.n_features
    }

    /// The number of columns of y.
    pub fn n_targets(&self) -> usize {
        self.n_columns() - self.n_features
    }

    /// The weighted mean of each feature.
    pub fn feature_means(&self) -> Result<Vec<f64>> {
        memory::collect((0..self.n_features).map(|j| self.mean(j)))
    }

    /// Fails unless the sizes agree, the weight is positive and the values are finite.
    pub(crate) fn check(&self) -> Result<()> {
        let n_columns = self.n_columns();
        let n_features = self.n_features;
        let allowed = "between 1 and the number of columns";
        require((1..=n_columns).contains(&n_features), "n_features", allowed, n_features)?;
        require_size("the length of the offset", self.mean_offset.len(), n_columns)?;
        require_size("the width of the scatter", self.scatter.n_cols(), n_columns)?;
        if let Some(gram_errors) = &self.gram_errors {
            require_size("the length of the noise", gram_errors.len(), n_features)?;
            require_size("the height of the Gram matrix", self.scatter.n_rows(), n_features)?;
        }

        let has_rows = self.total_weight > 0.0 && self.n_samples > 0;
        require(has_rows, "the weight of the rows", "above 0", self.total_weight)?;

        let scalars = [self.total_weight, self.input_epsilon];
        for values in [&scalars[..], &self.origin, &self.mean_offset, self.scatter.values()] {
            check_overflow("The scatter of X", values)?;
        }
        Ok(())
    }

    /// The number of features and targets together.
    pub(crate) fn n_columns(&self) -> usize {
        self.origin.len()
    }

    /// Whether the scatter matrix is stored as a Gram matrix, and not as an R factor.
    pub(crate) fn is_gram(&self) -> bool {
        self.gram_errors.is_some()
    }

    /// Whether these are small enough for a fitted model to keep.
    pub(crate) fn is_small(&self) -> bool {
        self.scatter.n_rows() * self.n_features <= MAX_KEPT_VALUES
    }

    /// These statistics, if they are small enough for a fitted model to keep.
    pub(crate) fn keep_if_small(self) -> Option<Self> {
        self.is_small().then_some(self)
    }

    /// The mean of column `j`.
    pub(crate) fn mean(&self, j: usize) -> f64 {
        self.origin[j] + self.mean_offset[j]
    }

    /// The weighted norm of a column in which every value is the mean of column `j`.
    pub(crate) fn norm_of_mean(&self, j: usize) -> f64 {
        self.total_weight.sqrt() * self.mean(j).abs()
    }

    /// The weighted norm of each feature about its mean.
    pub(crate) fn centered_norms(&self) -> Result<Vec<f64>> {
        let scatter = self.scatter.view();
        if self.is_gram() {
            let from_diagonal = |j: usize| scatter.row(j)[j].max(0.0).sqrt();
            return memory::collect((0..self.n_features).map(from_diagonal));
        }

        // Each value is first a sum of squares, and then its root. A sum that has overflowed or
        // underflowed is computed again, with scaling.
        let mut norms: Vec<f64> = memory::zeros(self.n_features)?;
        vectorized!(_simd => add_squares(scatter, &mut norms));
        for (j, value) in norms.iter_mut().enumerate() {
            let is_in_range = SAFE_SQUARES.contains(value);
            *value = if is_in_range { value.sqrt() } else { l2_norm(&scatter.column(j)) };
        }
        Ok(norms)
    }

    /// The rounding error of feature `j` in units of ε, when it has this norm in a factorisation.
    /// No smaller change in the feature can be resolved.
    ///
    /// Its mean counts too: however exact the values are, x·β is rounded at their full magnitude,
    /// so no model can use a finer direction.
    pub(crate) fn resolution(&self, j: usize, column_norm: f64) -> f64 {
        error_growth(self.n_samples, self.n_features) * column_norm + self.norm_of_mean(j)
    }

    /// The weighted dot product of two columns, at least one of which is a feature. The scatter
    /// matrix must be stored as a Gram matrix.
    pub(crate) fn gram_entry(&self, i: usize, j: usize, centering: Centering) -> f64 {
        let centered = self.scatter.row(i.min(j))[i.max(j)];
        match centering {
            Centering::AboutMean => centered,
            Centering::AboutZero => centered + self.total_weight * self.mean(i) * self.mean(j),
        }
    }

    /// The Gram matrix of the features times a `vector`. It must be stored as a Gram matrix.
    pub(crate) fn gram_times(&self, vector: &[f64], centering: Centering) -> Vec<f64> {
        let d = self.n_features;
        let mut product = vec![0.0; d];
        for (i, row) in self.scatter.view().rows().enumerate() {
            product[i] += dot_product(&row[i..d], &vector[i..]);
            add_scaled(&mut product[i + 1..], vector[i], &row[i + 1..d]);
        }
        if centering == Centering::AboutZero {
            let means: Vec<f64> = (0..d).map(|j| self.mean(j)).collect();
            add_scaled(&mut product, self.total_weight * dot_product(&means, vector), &means);
        }
        product
    }
}

/// Adds the squares of the leading columns of a `matrix` to their `sums`.
#[inline(always)]
fn add_squares(matrix: MatrixView<f64>, sums: &mut [f64]) {
    for row in matrix.rows() {
        for (sum, value) in sums.iter_mut().zip(row) {
            *sum += value * value;
        }
    }
}

// Copies through `memory`, so that a lack of memory becomes an error and not an abort.
impl Clone for SufficientStatistics {
    fn clone(&self) -> Self {
        let copy = |values: &[f64]| memory::or_unwind(memory::copy(values));
        Self {
            origin: copy(&self.origin),
            mean_offset: copy(&self.mean_offset),
            scatter: self.scatter.clone(),
            gram_errors: self.gram_errors.as_deref().map(copy),
            ..*self
        }
    }
}
