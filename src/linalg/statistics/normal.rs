//! The Cholesky factor of a Gram matrix, and a bound on the error that its rounding leaves.

use super::SufficientStatistics;
use crate::linalg::{Cholesky, tabulate};
use crate::{Error, Matrix, Result};

/// A factor with a greater relative error has no digit in its weakest direction.
const USABLE_ERROR: f64 = 0.1;

/// The Gram matrix of some features, plus a ridge, scaled to a unit diagonal and factorised.
pub(crate) struct NormalFactor {
    /// The features, in rising order.
    pub columns: Vec<usize>,
    /// The length of each, with its ridge.
    lengths: Vec<f64>,
    cholesky: Cholesky,
    /// A bound on the relative error of a solution, or of a variance in any direction.
    pub error: f64,
    /// About the least singular value of the scaled features.
    pub least_singular_value: f64,
    /// Whether that stands clear of every feature's [resolution](SufficientStatistics::resolution).
    pub has_full_rank: bool,
}

impl NormalFactor {
    /// That of all features. `None` if the matrix is singular, or the scatter is no Gram matrix.
    pub fn new(gram: &SufficientStatistics, is_centred: bool, ridge: f64) -> Result<Option<Self>> {
        Self::among(gram, (0..gram.n_features).collect(), is_centred, |_| ridge)
    }

    /// As [`new`](Self::new), for some `columns` in rising order, with a ridge for each.
    pub fn among(
        gram: &SufficientStatistics,
        columns: Vec<usize>,
        is_centred: bool,
        ridge: impl Fn(usize) -> f64,
    ) -> Result<Option<Self>> {
        let Some(noise) = &gram.noise else { return Ok(None) };
        let length = |&j: &usize| (gram.product(j, j, is_centred) + ridge(j)).sqrt();
        let lengths: Vec<f64> = columns.iter().map(length).collect();
        if !lengths.iter().all(|length| length.is_normal()) {
            return Ok(None);
        }
        let side = columns.len();
        let scales: Vec<f64> = lengths.iter().map(|length| length.recip()).collect();
        let scaled = tabulate(side, side, |a, b| match b > a {
            true => gram.product(columns[a], columns[b], is_centred) * scales[a] * scales[b],
            false => f64::from(a == b),
        })?;
        let Some(cholesky) = Cholesky::new(scaled) else { return Ok(None) };
        let least_eigenvalue = if side == 0 { 1.0 } else { cholesky.least_eigenvalue() };

        let mut rounding = 4.0 * f64::EPSILON;
        let mut resolution = 0f64;
        for (&j, &length) in columns.iter().zip(&lengths) {
            rounding = rounding.max(noise[j] / length / length);
            resolution = resolution.max(f64::EPSILON * gram.resolution(j, length) / length);
        }
        Ok(Some(Self {
            error: rounding * (side as f64).sqrt() / least_eigenvalue,
            least_singular_value: least_eigenvalue.sqrt(),
            has_full_rank: least_eigenvalue.sqrt() > 4.0 * resolution,
            columns,
            lengths,
            cholesky,
        }))
    }

    /// A factor of the centred matrix, or where that is nearly singular, of one that differs from it
    /// by rounding on the diagonal. That acts as a slight ridge, where dropping the directions in
    /// doubt would lose their products with the targets. Constant features are left out.
    pub fn within_rounding(gram: &SufficientStatistics) -> Result<Self> {
        let noise = gram.noise.as_deref().unwrap_or_default();
        let varied = (0..noise.len()).filter(|&j| gram.product(j, j, true) > noise[j]);
        let varied: Vec<usize> = varied.collect();
        let plain = Self::among(gram, varied.clone(), true, |_| 0.0)?;
        if let Some(factor) = plain.filter(|factor| factor.error <= USABLE_ERROR) {
            return Ok(factor);
        }
        for multiple in (0..12).map(|power| 4f64.powi(power)) {
            if let Some(factor) = Self::among(gram, varied.clone(), true, |j| multiple * noise[j])?
            {
                return Ok(factor);
            }
        }
        Err(Error::Input("The stored Gram matrix is not positive semi-definite.".into()))
    }

    /// Applies the inverse to a value for each feature. Features outside the factor get zero.
    pub fn solve(&self, vector: &mut [f64]) {
        let mut scaled = self.scaled(|j| vector[j]);
        self.cholesky.solve(&mut scaled);
        vector.fill(0.0);
        for ((&j, value), length) in self.columns.iter().zip(scaled).zip(&self.lengths) {
            vector[j] = value / length;
        }
    }

    /// A column's part in the span of the features, in an orthonormal basis of that, given its
    /// `product` with each feature.
    pub fn projection(&self, product: impl Fn(usize) -> f64) -> Vec<f64> {
        let mut column = self.scaled(product);
        self.cholesky.solve_transposed_factor(&mut column);
        column
    }

    fn scaled(&self, value: impl Fn(usize) -> f64) -> Vec<f64> {
        self.columns.iter().zip(&self.lengths).map(|(&j, length)| value(j) / length).collect()
    }

    /// For a centred factor, the R factor with the targets beside it. Other features are zero in it.
    pub fn r_factor(&self, gram: &SufficientStatistics) -> Result<Matrix<f64>> {
        let width = gram.origin.len();
        let mut factor = tabulate(self.columns.len(), width, |_, _| 0.0)?;
        for (out, row) in factor.chunks_mut(1).zip(self.cholesky.factor().rows()) {
            for ((&j, value), length) in self.columns.iter().zip(row).zip(&self.lengths) {
                out[j] = value * length;
            }
        }
        for target in gram.n_features..width {
            let column = self.projection(|j| gram.product(j, target, true));
            factor.chunks_mut(1).zip(column).for_each(|(out, value)| out[target] = value);
        }
        Ok(factor)
    }
}
