//! The map from rows to their coordinates along the components, and back. Either way costs n d k
//! multiply-adds for k components.

use super::few_rows;
use super::passes::map_rows;
#[cfg(feature = "python")]
use crate::data::{Number, Unconverted};
use crate::error::{check_finite, require_size};
use crate::linalg::combine_rows;
use crate::linalg::design::Design;
#[cfg(feature = "python")]
use crate::linalg::scores::predict_in_blocks;
use crate::simd::vector::{dot_product, max_abs};
use crate::{Context, Data, Error, Float, Matrix, MatrixView, Result, memory};

/// Rounding error in `f32` is relative to the partial sums of a coordinate. So `f32` is used only if
/// each variance is above this fraction of theirs, which leaves the coordinate four digits.
const MIN_F32_VARIANCE_RATIO: f64 = 1e-6;

/// With a variance below this fraction of the largest, the weights span too much of `f32`'s range.
const MIN_F32_VARIANCE_RANGE: f64 = 1e-20;

/// With a variance above this, a partial sum could overflow `f32` where no whitened coordinate does.
const MAX_F32_VARIANCE: f64 = 1e66;

/// With fewer rows, bounding each component's partial sums costs more than `f32` saves. A heuristic.
const MIN_ROWS_TO_BOUND: usize = 128;

/// Up to this many rows are transformed in about the time that it takes to read the components.
const FEW_ROWS: usize = 8;

/// Fewer rows than this make too few blocks to share among the threads. A heuristic.
#[cfg(feature = "python")]
const MIN_ROWS_FOR_BLOCKS: usize = 1024;

/// The parts of a [`Model`](super::Model) that apply it to rows, borrowed. They may come from
/// anywhere, so each method checks them.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Projection<'a, C = f64> {
    pub mean: &'a [f64],
    pub components: MatrixView<'a, C>,
    pub explained_variance: &'a [f64],
    pub noise_variance: f64,
    pub whiten: bool,
}

impl<C: Float> Projection<'_, C> {
    /// The coordinates of each row of `x`.
    pub fn transform<O: Float>(&self, x: Data, ctx: Context) -> Result<Matrix<O>> {
        self.check_for_rows_of(x.n_cols())?;
        // Centring would fill sparse rows in, so the mean is subtracted from the coordinates.
        let intercepts = if x.is_sparse() {
            self.coordinates_of_zero(ctx)?
        } else {
            vec![0.0; self.n_components()]
        };
        let coordinates = if x.n_rows() <= FEW_ROWS {
            self.transform_few_rows(x, &intercepts, ctx)
        } else {
            self.widened(|wide| {
                let is_dense_f32 = x.is_f32() && !x.is_sparse();
                let use_f32 = is_dense_f32 && wide.variances_suit_f32(x.n_rows(), ctx)?;
                wide.transform_many_rows(x, &intercepts, use_f32, ctx)
            })
        };
        coordinates.map_err(|error| self.root_cause(error))
    }

    /// [`Self::transform`], for a table that is converted a block at a time.
    #[cfg(feature = "python")]
    pub fn transform_unconverted<I: Number>(
        &self,
        x: Unconverted<I>,
        ctx: Context,
    ) -> Result<Matrix<I::Float>> {
        self.check_for_rows_of(x.n_cols())?;
        let k = self.n_components();
        if k == 0 || x.n_rows() < MIN_ROWS_FOR_BLOCKS {
            return self.transform(x.converted(ctx)?.view().into(), ctx);
        }
        let intercepts = vec![0.0; k];
        let coordinates = self.widened(|wide| {
            let use_f32 = I::Float::IS_F32 && wide.variances_suit_f32(x.n_rows(), ctx)?;
            let transform = |block: Data| {
                Ok(wide.transform_many_rows(block, &intercepts, use_f32, ctx)?.into_values())
            };
            predict_in_blocks(x, k, k, &transform, ctx)
        });
        coordinates.map_err(|error| self.root_cause(error))
    }

    fn transform_few_rows<O: Float>(
        &self,
        x: Data,
        intercepts: &[f64],
        ctx: Context,
    ) -> Result<Matrix<O>> {
        x.check_finite("X", ctx)?;
        let products = few_rows::products(x, self.mean, self.components, ctx)?;
        let scales = self.coordinate_scales();
        let coordinate = |i: usize, c| O::of((products.row(c)[i] + intercepts[c]) * scales[c]);
        let coordinates = Matrix::from_fn(x.n_rows(), self.n_components(), coordinate);
        let is_finite = coordinates.values().iter().all(|value| value.is_finite());
        if is_finite { Ok(coordinates) } else { Err(Error::Overflow { what: "A score" }) }
    }

    /// The coordinates of a row of zeros, before any whitening.
    fn coordinates_of_zero(&self, ctx: Context) -> Result<Vec<f64>> {
        if max_abs(self.mean) == 0.0 {
            return Ok(vec![0.0; self.n_components()]);
        }
        let mean = MatrixView::from_prefix(self.mean, 1, self.n_features());
        let dots = few_rows::dots_with(self.components, mean, ctx)?;
        Ok(dots.values().iter().map(|dot| -dot).collect())
    }

    /// Calls `apply` with the same projection in `f64`.
    fn widened<R>(&self, apply: impl FnOnce(Projection) -> Result<R>) -> Result<R> {
        let Self { mean, components, explained_variance, noise_variance, whiten } = *self;
        let copy;
        let components = match Data::from(components).as_dense() {
            Some(wide) => wide,
            None => {
                copy = memory::collect(components.values().iter().map(|value| value.f64()))?;
                MatrixView::from_prefix(&copy, components.n_rows(), components.n_cols())
            }
        };
        apply(Projection { mean, components, explained_variance, noise_variance, whiten })
    }

    /// The points that have these `coordinates`, and differ from the mean only along the
    /// components.
    pub fn inverse_transform<O: Float>(
        &self,
        coordinates: Data,
        ctx: Context,
    ) -> Result<Matrix<O>> {
        self.check_sizes_and_variances()?;
        require_size("the number of components of X", coordinates.n_cols(), self.n_components())?;

        combine_rows(coordinates, &self.coordinate_units(), self.components, self.mean, ctx)
            .map_err(|error| self.root_cause(error))
    }

    /// The error that names the mean or the components if they are to blame, and otherwise `error`.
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
        self.check_sizes_and_variances()?;
        check_finite("mean_", self.mean)?;
        self.widened(|wide| check_finite("components_", wide.components.values()))
    }

    fn check_for_rows_of(&self, n_cols: usize) -> Result<()> {
        self.check_sizes_and_variances()?;
        require_size("the number of features of X", n_cols, self.n_features())
    }

    /// Skips the values of the mean and the components, which take as long to check as to apply to
    /// a row, and spoil its result if they are not finite.
    fn check_sizes_and_variances(&self) -> Result<()> {
        let components = self.components;
        require_size("the length of mean_", self.n_features(), components.n_cols())?;
        require_size(
            "the length of explained_variance_",
            self.n_components(),
            components.n_rows(),
        )?;
        check_finite("explained_variance_", self.explained_variance)
    }

    /// For each component, the distance along it that a coordinate of 1 stands for.
    fn coordinate_units(&self) -> Vec<f64> {
        let unit = |variance: &f64| if self.whiten { variance.max(0.0).sqrt() } else { 1.0 };
        self.explained_variance.iter().map(unit).collect()
    }

    /// For each component, the coordinate of a unit step along it. If it has no variance, whitening
    /// makes that zero.
    fn coordinate_scales(&self) -> Vec<f64> {
        let inverse = |unit: f64| if unit > 0.0 { unit.recip() } else { 0.0 };
        self.coordinate_units().into_iter().map(inverse).collect()
    }
}

impl Projection<'_> {
    fn transform_many_rows<O: Float>(
        &self,
        x: Data,
        intercepts: &[f64],
        use_f32: bool,
        ctx: Context,
    ) -> Result<Matrix<O>> {
        let design = if x.is_sparse() {
            Design::uncentered(x, 1.0)
        } else {
            Design { use_f32, ..Design::centered_on(x, self.mean) }
        };
        if self.whiten {
            design.scaled_affine_map(self.components, intercepts, &self.coordinate_scales(), ctx)
        } else {
            design.affine_map(self.components, intercepts, ctx)
        }
    }

    /// Whether to compute the coordinates of this many rows in `f32`.
    fn variances_suit_f32(&self, n_rows: usize, ctx: Context) -> Result<bool> {
        let variances = self.explained_variance;
        let Some(&largest) = variances.first() else { return Ok(false) };
        if largest > MAX_F32_VARIANCE {
            return Ok(false);
        }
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
