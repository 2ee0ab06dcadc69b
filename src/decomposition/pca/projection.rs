//! The map from rows to their coordinates along the components, and back. Either way costs n d k
//! multiply-adds for k components.

use crate::error::{check_finite, require_size};
use crate::linalg::design::Design;
use crate::linalg::tabulate;
use crate::simd::vector::dot_product;
use crate::{Context, Data, Float, Matrix, MatrixView, Result};

/// Rounding error in `f32` is relative to the largest coordinate. So `f32` is used only if every
/// variance is above this fraction of the largest, which leaves each coordinate four digits.
const MIN_F32_VARIANCE_RATIO: f64 = 1e-6;

/// The parts of a [`Model`](super::Model) that apply it to rows, borrowed. They may come from
/// anywhere, so each method checks them.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Projection<'a> {
    pub mean: &'a [f64],
    pub components: MatrixView<'a, f64>,
    pub explained_variance: &'a [f64],
    pub noise_variance: f64,
    pub whiten: bool,
}

impl Projection<'_> {
    /// The coordinates of each row of `x`.
    pub fn transform<O: Float>(&self, x: Data, ctx: Context) -> Result<Matrix<O>> {
        self.check_all_but_components()?;
        require_size("the number of features of X", x.n_cols(), self.n_features())?;
        let whitened = self.whiten.then(|| self.whitened_components()).transpose()?;
        let coefficients = whitened.as_ref().map_or(self.components, Matrix::view);

        let mut intercepts = vec![0.0; self.n_components()];
        let design = if x.is_sparse() {
            // Centring would fill sparse rows in, so the mean is subtracted from the coordinates.
            for (intercept, row) in intercepts.iter_mut().zip(coefficients.rows()) {
                *intercept = -dot_product(row, self.mean);
            }
            Design::uncentered(x, 1.0)
        } else {
            let use_f32 = x.is_f32() && self.variances_suit_f32();
            Design { use_f32, ..Design::centered_on(x, self.mean) }
        };

        // If the components are to blame for a failure, say so.
        design.affine_map(coefficients, &intercepts, ctx).or_else(|error| {
            self.check()?;
            Err(error)
        })
    }

    /// The points that have these `coordinates`, and differ from the mean only along the
    /// components.
    pub fn inverse_transform<O: Float>(
        &self,
        coordinates: Data,
        ctx: Context,
    ) -> Result<Matrix<O>> {
        self.check()?;
        require_size("the number of components of X", coordinates.n_cols(), self.n_components())?;

        let entry = |j: usize, c: usize| self.components.row(c)[j] * self.coordinate_unit(c);
        let coefficients = tabulate(self.n_features(), self.n_components(), entry)?;
        let design = Design { use_f32: O::IS_F32, ..Design::uncentered(coordinates, 1.0) };
        design.affine_map(coefficients.view(), self.mean, ctx)
    }

    pub(super) fn n_features(&self) -> usize {
        self.mean.len()
    }

    pub(super) fn n_components(&self) -> usize {
        self.explained_variance.len()
    }

    /// Fails unless the sizes agree, and the arrays are finite.
    pub(super) fn check(&self) -> Result<()> {
        self.check_all_but_components()?;
        check_finite("components_", self.components.values())
    }

    /// Skips the values of the components, which take as long to check as to apply to a row.
    fn check_all_but_components(&self) -> Result<()> {
        let components = self.components;
        require_size("the length of mean_", self.n_features(), components.n_cols())?;
        require_size(
            "the length of explained_variance_",
            self.n_components(),
            components.n_rows(),
        )?;
        check_finite("mean_", self.mean)?;
        check_finite("explained_variance_", self.explained_variance)
    }

    /// The distance along a component that a coordinate of 1 stands for.
    fn coordinate_unit(&self, component: usize) -> f64 {
        if self.whiten { self.explained_variance[component].max(0.0).sqrt() } else { 1.0 }
    }

    /// Each component divided by its standard deviation, or zero if it has none.
    fn whitened_components(&self) -> Result<Matrix<f64>> {
        let units = (0..self.n_components()).map(|c| self.coordinate_unit(c));
        let scales: Vec<f64> =
            units.map(|unit| if unit > 0.0 { unit.recip() } else { 0.0 }).collect();
        tabulate(scales.len(), self.n_features(), |c, j| self.components.row(c)[j] * scales[c])
    }

    fn variances_suit_f32(&self) -> bool {
        let variances = self.explained_variance;
        let smallest = variances.iter().copied().rfind(|&variance| variance > 0.0).unwrap_or(0.0);
        variances.first().is_some_and(|largest| smallest > MIN_F32_VARIANCE_RATIO * largest)
    }
}
