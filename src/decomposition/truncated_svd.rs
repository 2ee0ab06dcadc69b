//! The truncated singular value decomposition: the best approximation of X of a given rank. On
//! counts of words it is latent semantic analysis (Deerwester and others, 1990).
//!
//! It is [PCA](super::pca) without centring, and has the same methods, costs and accuracy.
//!
//! ```
//! use mlrs::decomposition::truncated_svd::{self, Params};
//! use mlrs::{Context, Data, MatrixView};
//!
//! let x = Data::from(MatrixView::new(&[3.0, 4.0, 6.0, 8.0], 2, 2)?);
//! let ctx = Context::default();
//!
//! let model = truncated_svd::fit(x, &Params { n_components: 1 }, ctx)?;
//! assert!((model.transform::<f64>(x, ctx)?.row(1)[0] - 10.0).abs() < 1e-12);
//! # Ok::<(), mlrs::Error>(())
//! ```

use super::pca::{self, Components, Projection};
use crate::data::{Moments, Weights};
use crate::error::require;
use crate::linalg::design::Design;
use crate::linalg::statistics::Centering;
use crate::{Context, Data, Error, Float, Matrix, Result, memory};

/// The settings of [`fit`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Params {
    /// The rank, from 1 to the number of features. With fewer rows, there is a component for each.
    pub n_components: usize,
}

/// The leading singular vectors, in descending order of their values.
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    /// The right singular vectors, as orthonormal rows.
    pub components: Matrix<f64>,
    /// The norm of X along each component. It is zero where it would be only rounding error.
    pub singular_values: Vec<f64>,
    /// The variance of the training rows along each component, with n as the divisor.
    pub explained_variance: Vec<f64>,
    /// Each of those as a fraction of the total variance.
    pub explained_variance_ratio: Vec<f64>,
    /// False if the Lanczos method was used, and did not find four digits of every value.
    pub converged: bool,
    pub(crate) components_suit_f32: bool,
}

/// Finds the leading singular vectors of `x`.
///
/// # Errors
///
/// Fails if `n_components` is out of range, `x` is empty or holds a value that is not finite, its
/// squares overflow or underflow, or memory is short.
pub fn fit(x: Data, params: &Params, ctx: Context) -> Result<Model> {
    fit_transform(x, params, ctx).map(|(model, _)| model)
}

/// As [`fit`], and also returns the coordinates of the rows of `x`, at no further cost.
pub fn fit_transform(x: Data, params: &Params, ctx: Context) -> Result<(Model, Matrix<f64>)> {
    let k = params.n_components;
    require(k >= 1, "n_components", "at least 1", k)?;
    if k > x.n_cols() {
        let why = format!("n_components({k}) must be <= n_features({}).", x.n_cols());
        return Err(Error::Input(why));
    }
    let total_squares: f64 = Moments::of(x, Weights::UNIT, ctx)?.squared_deviations.iter().sum();

    let k = k.min(x.n_rows());
    let params = pca::Params { n_components: Components::Count(k), ..pca::Params::default() };
    let axes = pca::fit_about(x, &params, Centering::AboutZero, ctx)?;
    let coordinates: Matrix<f64> =
        Design::uncentered(x, 1.0).affine_map(axes.components.view(), &vec![0.0; k], ctx)?;

    let squares = Moments::of(coordinates.view().into(), Weights::UNIT, ctx)?.squared_deviations;
    let ratio = |squares: &f64| if total_squares > 0.0 { squares / total_squares } else { 0.0 };
    let model = Model {
        components: axes.components,
        singular_values: axes.singular_values,
        explained_variance: squares.iter().map(|squares| squares / x.n_rows() as f64).collect(),
        explained_variance_ratio: squares.iter().map(ratio).collect(),
        converged: axes.converged,
        components_suit_f32: axes.suits_f32.components,
    };
    Ok((model, coordinates))
}

impl Model {
    /// The coordinates of each row of `x` along the components, as `f32` or `f64`.
    pub fn transform<O: Float>(&self, x: Data, ctx: Context) -> Result<Matrix<O>> {
        self.with_projection(|projection| projection.transform(x, ctx))
    }

    /// The points in the span of the components that have these `coordinates`.
    pub fn inverse_transform<O: Float>(
        &self,
        coordinates: Data,
        ctx: Context,
    ) -> Result<Matrix<O>> {
        self.with_projection(|projection| projection.inverse_transform(coordinates, ctx))
    }

    fn with_projection<R>(&self, apply: impl FnOnce(Projection) -> Result<R>) -> Result<R> {
        let squares: Vec<f64> = self.singular_values.iter().map(|value| value * value).collect();
        apply(Projection {
            mean: &memory::zeros(self.components.n_cols())?,
            components: self.components.view(),
            explained_variance: &squares,
            noise_variance: 0.0,
            whiten: false,
        })
    }
}
