//! The Gaussian that probabilistic PCA fits (Tipping and Bishop, 1999).
//!
//! It has the explained variance along each component, and the noise variance in every other
//! direction. That gives its precision and its density with no factorisation: a log density costs
//! 2 d k multiply-adds for k components.

use std::f64::consts::TAU;

use super::projection::Projection;
use crate::data::RowSelection;
use crate::data::block::{Block, LoadMode};
use crate::error::check_overflow;
use crate::linalg::{matmul, tabulate};
use crate::parallel::{chunks, rows_per_task};
use crate::simd::vector::{add_scaled, dot_product};
use crate::{Context, Data, Error, Matrix, Result, memory};

/// The fewest rows in a task, so that its matrix products are worth their packing. A heuristic.
const MIN_TASK_ROWS: usize = 96;

impl Projection<'_> {
    /// The covariance matrix.
    pub fn covariance(&self, ctx: Context) -> Result<Matrix<f64>> {
        self.check()?;
        self.matrix_with_eigenvalues(&self.component_variances(), self.noise_variance, ctx)
    }

    /// The inverse of the covariance matrix.
    pub fn precision(&self, ctx: Context) -> Result<Matrix<f64>> {
        self.check()?;
        let noise_variance = self.noise_variance_if_nonsingular()?;
        let inverses: Vec<f64> = self.component_variances().into_iter().map(f64::recip).collect();
        self.matrix_with_eigenvalues(&inverses, noise_variance.recip(), ctx)
    }

    /// The log density at each row of `x`.
    pub fn score_samples(&self, x: Data, ctx: Context) -> Result<Vec<f64>> {
        self.check()?;
        x.check_queries(self.n_features(), ctx)?;
        let noise_variance = self.noise_variance_if_nonsingular()?;
        let variances = self.component_variances();
        let normalizer = self.log_normalizer(&variances, noise_variance);
        let components = self.components.strided();

        let mut log_densities = memory::zeros(x.n_rows())?;
        let row_work = self.n_features() * self.n_components().max(4) / 2;
        let task_rows = rows_per_task(row_work).max(MIN_TASK_ROWS);
        let tasks = chunks(x.n_rows(), task_rows).zip(log_densities.chunks_mut(task_rows));
        let ctx = ctx.for_work(x.n_rows() * row_work);
        ctx.for_each_with(tasks, Block::<f64>::default, |block, (rows, out)| {
            let centered = LoadMode::Dense { origin: Some(self.mean), scale: 1.0 };
            block.load(x, &RowSelection::Range(rows), centered);
            let coordinates =
                matmul(block.dense().strided(), components.transposed(), ctx.serial())?;

            // The residuals are formed outright: a difference of squared norms would cancel.
            let mut residuals = matmul(coordinates.view().strided(), components, ctx.serial())?;
            add_scaled(residuals.values_mut(), -1.0, block.dense().values());

            // The squared Mahalanobis distance has a part along the components, and one off them.
            for (i, log_density) in out.iter_mut().enumerate() {
                let along: f64 =
                    coordinates.row(i).iter().zip(&variances).map(|(z, v)| z * z / v).sum();
                let off = dot_product(residuals.row(i), residuals.row(i)) / noise_variance;
                *log_density = -0.5 * (normalizer + along + off);
            }
            Ok(())
        })?;
        check_overflow("A log density", &log_densities)?;
        Ok(log_densities)
    }

    /// The Gaussian's variance along each component, which is at least that of the noise.
    fn component_variances(&self) -> Vec<f64> {
        self.explained_variance.iter().map(|variance| variance.max(self.noise_variance)).collect()
    }

    /// The variance off the components, or an error if the covariance is singular. If the
    /// components span every direction it is infinite, so that the residuals count for nothing.
    fn noise_variance_if_nonsingular(&self) -> Result<f64> {
        let is_complete = self.n_components() >= self.n_features();
        let noise_variance = if is_complete { f64::INFINITY } else { self.noise_variance };
        let is_positive = |&variance: &f64| variance > 0.0;
        if is_positive(&noise_variance) && self.component_variances().iter().all(is_positive) {
            return Ok(noise_variance);
        }
        let why = "The covariance is singular: the data has no variance in some direction, \
            so there is no density or precision. Use fewer components.";
        Err(Error::Input(why.into()))
    }

    /// d ln 2π, plus the log determinant of the covariance.
    fn log_normalizer(&self, variances: &[f64], noise_variance: f64) -> f64 {
        let d = self.n_features();
        let k = self.n_components();
        let from_noise = if k < d { (d - k) as f64 * noise_variance.ln() } else { 0.0 };
        let from_components: f64 = variances.iter().map(|variance| variance.ln()).sum();
        d as f64 * TAU.ln() + from_noise + from_components
    }

    /// The symmetric matrix with these eigenvalues `along` the components, and the eigenvalue
    /// `elsewhere` in every other direction.
    fn matrix_with_eigenvalues(
        &self,
        along: &[f64],
        elsewhere: f64,
        ctx: Context,
    ) -> Result<Matrix<f64>> {
        let entry = |c: usize, j: usize| (along[c] - elsewhere) * self.components.row(c)[j];
        let scaled = tabulate(self.n_components(), self.n_features(), entry)?;
        let mut matrix =
            matmul(self.components.strided().transposed(), scaled.view().strided(), ctx)?;
        for j in 0..self.n_features() {
            matrix.row_mut(j)[j] += elsewhere;
        }
        Ok(matrix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MatrixView;
    use crate::testing::assert_close;

    #[test]
    fn one_component_in_the_plane_matches_the_bivariate_formulas() {
        let ctx = Context::default();
        let gaussian = Projection {
            mean: &[1.0, 2.0],
            components: MatrixView::new(&[0.6, 0.8], 1, 2).unwrap(),
            explained_variance: &[26.0],
            noise_variance: 1.0,
            whiten: false,
        };
        assert_close(gaussian.covariance(ctx).unwrap().values(), &[10.0, 12.0, 12.0, 17.0], 1e-14);
        let precision = [17.0, -12.0, -12.0, 10.0].map(|cofactor| cofactor / 26.0);
        assert_close(gaussian.precision(ctx).unwrap().values(), &precision, 1e-14);

        let x = MatrixView::new(&[2.0, 2.0], 1, 2).unwrap();
        let expected = -TAU.ln() - 0.5 * (26f64.ln() + precision[0]);
        assert_close(&gaussian.score_samples(x.into(), ctx).unwrap(), &[expected], 1e-14);
    }
}
