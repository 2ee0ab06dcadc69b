//! The map from rows to their coordinates along the components, and back. Either way costs n d k
//! multiply-adds for k components.

use super::passes::map_rows;
use crate::error::{check_finite, require_size};
use crate::linalg::combine_rows;
use crate::linalg::design::Design;
use crate::simd::vector::dot_product;
use crate::{Context, Data, Error, Float, Matrix, MatrixView, Result, memory};

/// Rounding error in `f32` is relative to the partial sums of a coordinate. So `f32` is used only if
/// each variance is above this fraction of theirs, which leaves the coordinate four digits.
const MIN_F32_VARIANCE_RATIO: f64 = 1e-6;

/// With a variance below this fraction of the largest, the weights span too much of `f32`'s range.
const MIN_F32_VARIANCE_RANGE: f64 = 1e-20;

/// With fewer rows, bounding each component's partial sums costs more than `f32` saves. A heuristic.
const MIN_ROWS_TO_BOUND: usize = 128;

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

        let mut intercepts = vec![0.0; self.n_components()];
        let design = if x.is_sparse() {
            // Centring would fill sparse rows in, so the mean is subtracted from the coordinates.
            for (intercept, row) in intercepts.iter_mut().zip(self.components.rows()) {
                *intercept = -dot_product(row, self.mean);
            }
            Design::uncentered(x, 1.0)
        } else {
            let use_f32 = x.is_f32() && self.variances_suit_f32(x.n_rows(), ctx)?;
            Design { use_f32, ..Design::centered_on(x, self.mean) }
        };

        let coordinates = if self.whiten {
            // A component that has no variance gets a coordinate of zero.
            let inverse = |unit: f64| if unit > 0.0 { unit.recip() } else { 0.0 };
            let scales: Vec<f64> = self.coordinate_units().into_iter().map(inverse).collect();
            design.scaled_affine_map(self.components, &intercepts, &scales, ctx)
        } else {
            design.affine_map(self.components, &intercepts, ctx)
        };
        coordinates.map_err(|error| self.root_cause(error))
    }

    /// The points that have these `coordinates`, and differ from the mean only along the
    /// components.
    pub fn inverse_transform<O: Float>(
        &self,
        coordinates: Data,
        ctx: Context,
    ) -> Result<Matrix<O>> {
        self.check_all_but_components()?;
        require_size("the number of components of X", coordinates.n_cols(), self.n_components())?;

        combine_rows(coordinates, &self.coordinate_units(), self.components, self.mean, ctx)
            .map_err(|error| self.root_cause(error))
    }

    /// The error that names the components if they are to blame, and otherwise `error`.
    fn root_cause(&self, error: Error) -> Error {
        self.check().err().unwrap_or(error)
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

    /// For each component, the distance along it that a coordinate of 1 stands for.
    fn coordinate_units(&self) -> Vec<f64> {
        let unit = |variance: &f64| if self.whiten { variance.max(0.0).sqrt() } else { 1.0 };
        self.explained_variance.iter().map(unit).collect()
    }

    /// Whether to compute the coordinates of this many rows in `f32`.
    fn variances_suit_f32(&self, n_rows: usize, ctx: Context) -> Result<bool> {
        let variances = self.explained_variance;
        let Some(&largest) = variances.first() else { return Ok(false) };
        let smallest = variances.iter().copied().rfind(|&variance| variance > 0.0).unwrap_or(0.0);
        // No partial sum varies more than the first coordinate.
        if smallest > MIN_F32_VARIANCE_RATIO * largest {
            return Ok(true);
        }
        if n_rows < MIN_ROWS_TO_BOUND || smallest <= MIN_F32_VARIANCE_RANGE * largest {
            return Ok(false);
        }

        // Nor does one spread more than its terms together, so a small variance is safe if it lies
        // along features of small spread.
        let spreads = self.feature_spread_bounds()?;
        let are_safe = map_rows(self.components, ctx, |c, component, magnitudes| {
            magnitudes.iter_mut().zip(component).for_each(|(out, entry)| *out = entry.abs());
            let of_partial_sums = dot_product(magnitudes, &spreads).powi(2).min(largest);
            variances[c] <= 0.0 || variances[c] > MIN_F32_VARIANCE_RATIO * of_partial_sums
        })?;
        Ok(!are_safe.contains(&false))
    }

    /// For each feature, a bound on its standard deviation in the training rows.
    fn feature_spread_bounds(&self) -> Result<Vec<f64>> {
        // No direction that was left out varies more than the last one kept.
        let left_out = self.explained_variance.last().copied().unwrap_or(0.0);
        let mut bounds = memory::filled(left_out, self.n_features())?;
        for (component, variance) in self.components.rows().zip(self.explained_variance) {
            bounds.iter_mut().zip(component).for_each(|(bound, v)| *bound += variance * v * v);
        }
        bounds.iter_mut().for_each(|bound| *bound = bound.sqrt());
        Ok(bounds)
    }
}
