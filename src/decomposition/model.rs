//! What fitted components do: project, restore, and stand for a Gaussian (Tipping and Bishop, 1999).

use std::f64::consts::TAU;

use super::Model;
use crate::data::RowSelection;
use crate::data::block::{Block, Reading};
use crate::error::{finite_vector, no_overflow, same_size};
use crate::linalg::design::Design;
use crate::linalg::{self, tabulate};
use crate::parallel::{chunks, rows_per_task};
use crate::simd::vector::{add_scaled, inner};
use crate::{Context, Data, Error, Float, Matrix, MatrixView, Result, memory};

/// The parts of a [`Model`] that apply it to rows.
#[derive(Debug, Clone, Copy)]
pub struct Projection<'a> {
    /// The mean of each feature.
    pub mean: &'a [f64],
    /// Orthonormal rows.
    pub components: MatrixView<'a, f64>,
    /// The variance along each.
    pub variances: &'a [f64],
    /// The variance along every other direction.
    pub noise_variance: f64,
    /// Whether coordinates are scaled to unit variance. Those with none are then zero.
    pub whiten: bool,
}

impl<'a> Projection<'a> {
    /// That of a fitted model.
    pub fn of(model: &'a Model, whiten: bool) -> Self {
        let Model { mean, components, variances, noise_variance, .. } = model;
        Self {
            mean,
            components: components.view(),
            variances,
            noise_variance: *noise_variance,
            whiten,
        }
    }
    fn check(&self) -> Result<()> {
        self.check_briefly()?;
        finite_vector("components_", self.components.values())
    }

    /// All but the values of the components, which take as long to check as to apply to a row.
    fn check_briefly(&self) -> Result<()> {
        same_size("the length of mean_", self.mean.len(), self.components.n_cols())?;
        same_size(
            "the length of explained_variance_",
            self.variances.len(),
            self.components.n_rows(),
        )?;
        finite_vector("mean_", self.mean)?;
        finite_vector("explained_variance_", self.variances)
    }

    /// What a coordinate of 1 stands for along a component.
    fn unit(&self, component: usize) -> f64 {
        if self.whiten { self.variances[component].max(0.0).sqrt() } else { 1.0 }
    }

    /// The coordinates of each row.
    pub fn transform<O: Float>(&self, x: Data, ctx: Context) -> Result<Matrix<O>> {
        self.check_briefly()?;
        same_size("the number of features of X", x.n_cols(), self.mean.len())?;
        let k = self.variances.len();
        let d = self.mean.len();
        let scale = |c: usize| if self.unit(c) > 0.0 { self.unit(c).recip() } else { 0.0 };
        let scales: Vec<f64> = (0..k).map(scale).collect();
        let whitened = || tabulate(k, d, |c, j| self.components.row(c)[j] * scales[c]);
        let scaled = self.whiten.then(whitened).transpose()?;
        let slopes = scaled.as_ref().map_or(self.components, Matrix::view);
        // Sparse rows stay as they are, and the mean comes off their coordinates.
        let mut levels = vec![0.0; k];
        let mut design = Design::plain(x, 1.0);
        if x.is_sparse() {
            levels
                .iter_mut()
                .zip(slopes.rows())
                .for_each(|(level, row)| *level = -inner(row, self.mean));
        } else {
            // The rounding of `f32` is relative to the greatest variance, and must not swamp the least.
            let least = self.variances.iter().copied().rfind(|&v| v > 0.0).unwrap_or(0.0);
            let single =
                x.is_f32() && self.variances.first().is_some_and(|first| least > 1e-6 * first);
            design = Design { single, ..Design::about(x, self.mean) };
        }
        design.project(slopes, &levels, ctx).or_else(|error| self.check().and(Err(error)))
    }

    /// The rows that have these coordinates, and lie in the span of the components.
    pub fn inverse_transform<O: Float>(
        &self,
        coordinates: Data,
        ctx: Context,
    ) -> Result<Matrix<O>> {
        self.check()?;
        let k = self.variances.len();
        let d = self.mean.len();
        same_size("the number of components of X", coordinates.n_cols(), k)?;
        let slopes = tabulate(d, k, |j, c| self.components.row(c)[j] * self.unit(c))?;
        Design { single: O::IS_F32, ..Design::plain(coordinates, 1.0) }.project(
            slopes.view(),
            self.mean,
            ctx,
        )
    }

    /// The variance along each component in the Gaussian, which is at least that of the noise.
    fn spectrum(&self) -> Vec<f64> {
        self.variances.iter().map(|variance| variance.max(self.noise_variance)).collect()
    }

    /// The variance outside the components, after checking that the Gaussian has a density.
    fn noise_for_density(&self) -> Result<f64> {
        let noise = if self.variances.len() < self.mean.len() {
            self.noise_variance
        } else {
            f64::INFINITY
        };
        if noise > 0.0 && self.spectrum().iter().all(|&variance| variance > 0.0) {
            return Ok(noise);
        }
        let why = "The covariance is singular: the data has no variance in some direction";
        Err(Error::Input(format!(
            "{why}, so there is no density or precision. Use fewer components."
        )))
    }

    /// The covariance of the Gaussian, or with `inverse` its precision.
    pub fn covariance(&self, inverse: bool, ctx: Context) -> Result<Matrix<f64>> {
        self.check()?;
        let power = |variance: f64| if inverse { variance.recip() } else { variance };
        let base = power(if inverse { self.noise_for_density()? } else { self.noise_variance });
        let spectrum = self.spectrum();
        let d = self.mean.len();
        let scaled = tabulate(spectrum.len(), d, |c, j| {
            (power(spectrum[c]) - base) * self.components.row(c)[j]
        })?;
        let mut matrix =
            linalg::product(self.components.strided().transposed(), scaled.view().strided(), ctx)?;
        (0..d).for_each(|j| matrix.row_mut(j)[j] += base);
        Ok(matrix)
    }

    /// The log of the Gaussian's density at each row.
    pub fn log_densities(&self, x: Data, ctx: Context) -> Result<Vec<f64>> {
        self.check()?;
        x.check_queries(self.mean.len(), ctx)?;
        let noise = self.noise_for_density()?;
        let spectrum = self.spectrum();
        let d = self.mean.len();
        let outside =
            if spectrum.len() < d { (d - spectrum.len()) as f64 * noise.ln() } else { 0.0 };
        let constant = d as f64 * TAU.ln() + outside + spectrum.iter().map(|v| v.ln()).sum::<f64>();
        let axes = self.components.strided();
        let work = d * spectrum.len().max(4) / 2;
        let mut out = memory::zeros(x.n_rows())?;
        let size = rows_per_task(work).max(96);
        let tasks = chunks(x.n_rows(), size).zip(out.chunks_mut(size));
        ctx.for_work(x.n_rows() * work).for_each_with(
            tasks,
            Block::<f64>::default,
            |block, (rows, out)| {
                block.load(
                    x,
                    &RowSelection::Range(rows),
                    Reading::Dense { origin: Some(self.mean), scale: 1.0 },
                );
                let coordinates =
                    linalg::product(block.dense().strided(), axes.transposed(), ctx.serial())?;
                // What is left is measured itself: a difference of squared lengths would lose it.
                let mut left = linalg::product(coordinates.view().strided(), axes, ctx.serial())?;
                add_scaled(left.values_mut(), -1.0, block.dense().values());
                for (i, out) in out.iter_mut().enumerate() {
                    let inside: f64 =
                        coordinates.row(i).iter().zip(&spectrum).map(|(z, v)| z * z / v).sum();
                    *out = -0.5 * (constant + inside + inner(left.row(i), left.row(i)) / noise);
                }
                Ok(())
            },
        )?;
        no_overflow("A log density", &out).map(|()| out)
    }
}
