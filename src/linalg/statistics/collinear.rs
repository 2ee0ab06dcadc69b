//! An R factor from the Gram matrix of collinear features, such as centred one-hot columns.
//!
//! A Gram matrix cannot tell a tiny singular value from zero, so pivoted Cholesky only proposes
//! which features are linear combinations of the others. One pass over the rows, at 2 n d
//! multiply-adds for each such feature, then corrects the combinations and measures their
//! residuals. Unless those are rounding error, the proposal is rejected.

use super::from_rows::WeightedRows;
use super::gram_factor::GramFactor;
use super::sufficient::{Centering, SufficientStatistics, error_growth};
use crate::data::typed;
use crate::linalg::cholesky::independent_columns;
use crate::linalg::dense::tabulate;
use crate::linalg::design::Design;
use crate::parallel::{chunks, rows_per_task};
use crate::simd::vector::{add_scaled, dot_product, l2_norm};
use crate::{Context, Matrix, Result};

/// A feature is proposed as dependent if the others explain all but this fraction of its variance.
/// It lies between the rounding error of a Gram matrix and the smallest pivot of a usable factor.
const MIN_PIVOT: f64 = 1e-10;

/// A partition of the centred features into a basis, linear combinations of it, and constants.
pub(crate) struct Collinearity {
    /// The factor of the basis, which also lists its features.
    pub basis: GramFactor,
    /// The features that are linear combinations of the basis.
    pub dependent: Vec<usize>,
    /// A row for each dependent feature, with its coefficient on each feature of the basis.
    pub combinations: Matrix<f64>,
}

impl Collinearity {
    /// Finds the partition from the `gram` statistics of `data`. `None` unless the factor of the
    /// basis `is_accurate`, and the rows confirm the combinations.
    pub fn find(
        gram: &SufficientStatistics,
        data: WeightedRows,
        is_accurate: impl Fn(&GramFactor) -> bool,
        ctx: Context,
    ) -> Result<Option<Self>> {
        let Some(proposal) = Proposal::new(gram, ctx)? else { return Ok(None) };
        if !is_accurate(&proposal.basis) || !zero_norms_are_exact(gram, data, ctx)? {
            return Ok(None);
        }
        let Some(combinations) = proposal.verify(gram, data, ctx)? else { return Ok(None) };
        Ok(Some(Self { basis: proposal.basis, dependent: proposal.dependent, combinations }))
    }

    /// Converts the `gram` statistics to an R factor, with a row for each feature of the basis.
    pub fn to_r_factor(&self, gram: SufficientStatistics) -> Result<SufficientStatistics> {
        let mut scatter = self.basis.to_r_factor(&gram)?;
        for row in scatter.chunks_mut(1) {
            let of_basis: Vec<f64> = self.basis.features.iter().map(|&j| row[j]).collect();
            for (&j, combination) in self.dependent.iter().zip(self.combinations.view().rows()) {
                row[j] = dot_product(&of_basis, combination);
            }
        }
        Ok(SufficientStatistics { scatter, gram_errors: None, ..gram })
    }
}

impl SufficientStatistics {
    /// Converts a Gram matrix to an R factor of exactly lower rank, with no check against the rows.
    /// It is for stored statistics whose rows are known to have confirmed their collinearity.
    pub(crate) fn assume_collinear(self, ctx: Context) -> Result<Self> {
        let Some(proposal) = Proposal::new(&self, ctx)? else { return Ok(self) };
        let regressions = proposal.regressions(&self)?;
        let Proposal { basis, dependent } = proposal;
        let coefficient = |a: usize, b: usize| regressions.row(a)[basis.features[b]];
        let combinations = tabulate(dependent.len(), basis.features.len(), coefficient)?;
        Collinearity { basis, dependent, combinations }.to_r_factor(self)
    }
}

/// The basis and the dependent features, as the Gram matrix alone suggests them.
struct Proposal {
    basis: GramFactor,
    dependent: Vec<usize>,
}

impl Proposal {
    /// `None` if there is no Gram matrix, no feature varies, or the matrix is too inexact to tell.
    fn new(gram: &SufficientStatistics, ctx: Context) -> Result<Option<Self>> {
        let Some(gram_errors) = &gram.gram_errors else { return Ok(None) };
        let norms = gram.centered_norms()?;
        let varying: Vec<usize> = (0..norms.len()).filter(|&j| norms[j] > 0.0).collect();
        let is_inexact = |&j: &usize| MIN_PIVOT * norms[j].powi(2) < gram_errors[j];
        if varying.is_empty() || varying.iter().any(is_inexact) {
            return Ok(None);
        }

        let correlation = |i, j| gram.gram_entry(i, j, Centering::AboutMean) / norms[i] / norms[j];
        let n = varying.len();
        let correlations = tabulate(n, n, |a, b| correlation(varying[a], varying[b]))?;

        let mut basis = Vec::new();
        let mut dependent = Vec::new();
        for (j, is_independent) in
            varying.into_iter().zip(independent_columns(correlations, MIN_PIVOT, ctx)?)
        {
            if is_independent {
                basis.push(j);
            } else {
                dependent.push(j);
            }
        }
        let factor = GramFactor::of_features(gram, basis, Centering::AboutMean, |_| 0.0, ctx)?;
        Ok(factor.map(|basis| Self { basis, dependent }))
    }

    /// For each dependent feature, the coefficients of its regression on the basis. Each row has a
    /// value for every feature, which is zero outside the basis.
    fn regressions(&self, gram: &SufficientStatistics) -> Result<Matrix<f64>> {
        let product = |a: usize, j| gram.gram_entry(j, self.dependent[a], Centering::AboutMean);
        let mut regressions = tabulate(self.dependent.len(), gram.n_features, product)?;
        regressions.chunks_mut(1).for_each(|row| self.basis.solve_in_place(row));
        Ok(regressions)
    }

    /// Each dependent feature as a combination of the basis, corrected by a pass over the rows.
    /// `None` if any leaves a residual above rounding error.
    fn verify(
        &self,
        gram: &SufficientStatistics,
        data: WeightedRows,
        ctx: Context,
    ) -> Result<Option<Matrix<f64>>> {
        let n_features = gram.n_features;
        let norms = gram.centered_norms()?;
        let basis = &self.basis.features;
        if self.dependent.is_empty() {
            return Matrix::new(Vec::new(), 0, basis.len()).map(Some);
        }

        // A null vector is a dependent feature minus its regression on the basis, over its norm.
        let mut null_vectors = self.regressions(gram)?;
        for (vector, &j) in null_vectors.chunks_mut(1).zip(&self.dependent) {
            vector[j] = -1.0;
            vector.iter_mut().for_each(|value| *value /= -norms[j]);
        }

        let shifts: Vec<f64> = gram.mean_offset[..n_features].iter().map(|value| -value).collect();
        let design = Design::centered_on(data.x, &gram.origin[..n_features]);
        let gradients = design.scatter_matvecs(null_vectors.view(), &shifts, data.weights, ctx)?;

        for (vector, gradient) in null_vectors.chunks_mut(1).zip(gradients.view().rows()) {
            // One step of iterative refinement.
            let mut correction = gradient.to_vec();
            self.basis.solve_in_place(&mut correction);
            add_scaled(vector, -1.0, &correction);

            // The corrected residual is orthogonal to the basis, so this product is its squared
            // norm. A residual near the rounding error is a doubtful case, which is left to the
            // SVD.
            let squared_residual = dot_product(vector, gradient).abs();
            let scaled: Vec<f64> = vector.iter().zip(&norms).map(|(v, scale)| v * scale).collect();
            let rounding =
                f64::EPSILON * error_growth(gram.n_samples, n_features) * l2_norm(&scaled);
            let is_null = squared_residual <= (0.5 * rounding).powi(2);
            if !is_null {
                return Ok(None);
            }

            // Zero the entries that are rounding error even when taken all together. On a feature
            // of a much smaller scale they would seem to be most of the vector.
            let negligible = rounding / (n_features as f64).sqrt();
            for (value, scaled) in vector.iter_mut().zip(scaled) {
                if scaled.abs() <= negligible {
                    *value = 0.0;
                }
            }
        }

        let coefficient =
            |a: usize, b: usize| -null_vectors.row(a)[basis[b]] * norms[self.dependent[a]];
        tabulate(self.dependent.len(), basis.len(), coefficient).map(Some)
    }
}

/// Whether each feature whose norm is zero is truly constant, and has not merely underflowed.
fn zero_norms_are_exact(
    gram: &SufficientStatistics,
    data: WeightedRows,
    ctx: Context,
) -> Result<bool> {
    let norms = gram.centered_norms()?;
    if !norms.contains(&0.0) {
        return Ok(true);
    }

    let WeightedRows { x, weights, .. } = data;
    let design = Design::centered_on(x, &gram.origin[..gram.n_features]);
    let tasks = chunks(x.n_rows(), rows_per_task(x.row_cost()));
    let varies_by_task = ctx.for_work(x.n_rows() * x.row_cost()).map(tasks, |rows| {
        let mut varies = false;
        for i in rows.filter(|&i| weights.get(i) > 0.0) {
            let inspect = |j: usize, value: f64| varies |= (norms[j] == 0.0) & (value != 0.0);
            typed!(x, x => design.for_each_feature(x.row(i), inspect));
        }
        Ok(varies)
    })?;
    Ok(!varies_by_task.contains(&true))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::statistics::from_rows::Precision;
    use crate::testing::{Hazard, table};

    /// The partition of three columns, the last being the sum of the others plus some noise.
    fn partition(noise: f64) -> Option<Collinearity> {
        let ctx = Context::default();
        let values = table(Hazard::Ties, 40, 3, 0);
        let x = Matrix::from_fn(40, 3, |i, j| {
            let row = values.row(i);
            if j < 2 { row[j] } else { row[0] + row[1] + noise * row[2] }
        });
        let data = WeightedRows::new(x.view().into(), None, None, ctx).unwrap();
        let gram = data.gram_statistics(Precision::F64, ctx).unwrap().unwrap();
        Collinearity::find(&gram, data, |_| true, ctx).unwrap()
    }

    #[test]
    fn an_exact_combination_is_found() {
        let found = partition(0.0).unwrap();
        assert_eq!(found.dependent.len(), 1);
        assert!(found.combinations.values().iter().all(|value| (value.abs() - 1.0).abs() < 1e-14));
    }

    #[test]
    fn a_direction_too_weak_for_the_gram_matrix_is_not_taken_for_zero() {
        assert!(partition(1e-9).is_none());
    }
}
