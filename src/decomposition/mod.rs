//! Principal component analysis: the directions of greatest variance, which are the right singular
//! vectors of the centred X.
//!
//! The default takes the cheapest of these whose rounding is small beside the least variance kept:
//!
//! | route | for | cost |
//! | --- | --- | --- |
//! | eigenvectors of the d × d covariance | tall data | n d² / 2, in one pass |
//! | eigenvectors of the n × n products of rows | wide data | n² d |
//! | block Lanczos on X itself | a few components of data that is large both ways | n d for each of some hundreds of vectors |
//! | an SVD of an R factor | all else | 2 n d², or n d² / 2 where the covariance yields the factor |
//!
//! Nothing is random, and the greatest entry of each component is positive.

mod axes;
mod dimension;
mod model;

pub use model::Projection;

use crate::error::{no_overflow, require};
use crate::linalg::statistics::{Collinear, NormalFactor, Sample, SufficientStatistics};
use crate::{Context, Data, Error, Matrix, Result};
use axes::Axes;

/// The most n d min(n, d) for which a dense route makes up for what Lanczos's method cannot resolve.
const DENSE_WORK: f64 = 2e11;

/// How many components to keep.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Components {
    /// As many as there are rows or features, whichever is fewer.
    All,
    /// So many.
    Count(usize),
    /// The fewest that keep at least this share of the variance.
    Share(f64),
    /// The most probable number under probabilistic PCA (Minka, 2000).
    MostLikely,
}

/// The settings of [`fit`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Params {
    /// How many components to keep.
    pub components: Components,
    /// Whether to take a true SVD, and never form products of the data.
    pub full_svd: bool,
}

impl Default for Params {
    fn default() -> Self {
        Self { components: Components::All, full_svd: false }
    }
}

/// The outcome of [`fit`].
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    /// The mean of each feature.
    pub mean: Vec<f64>,
    /// Orthonormal rows.
    pub components: Matrix<f64>,
    /// The length of the centred X along each; zero where that is no more than rounding.
    pub singular_values: Vec<f64>,
    /// The variance along each, with n - 1 as the divisor.
    pub variances: Vec<f64>,
    /// Each one's share of the whole variance.
    pub shares: Vec<f64>,
    /// The mean variance of the components left out.
    pub noise_variance: f64,
    /// The variance of each feature, with n as the divisor.
    pub feature_variances: Vec<f64>,
    /// Whether X is `f32`, and the mean gives each coordinate four digits when it is rounded to that.
    pub mean_suits_f32: bool,
    /// Whether the components do.
    pub components_suit_f32: bool,
    /// The number of rows.
    pub n_rows: usize,
    /// Whether Lanczos's method, if it was used, found four digits of every variance.
    pub converged: bool,
    /// What later rows can be merged with, if it was formed and is small.
    pub scatter: Option<SufficientStatistics>,
}

impl Components {
    fn check(self, n: usize, d: usize) -> Result<()> {
        match self {
            Self::Count(k) if k > n.min(d) => Err(Error::Input(format!(
                "n_components={k} must be between 0 and min(n_samples, n_features)={}.",
                n.min(d)
            ))),
            Self::MostLikely if n < d => {
                let why = "n_components='mle' is only supported if n_samples >= n_features.";
                Err(Error::Input(why.into()))
            }
            Self::Share(share) => {
                require(0.0 < share && share < 1.0, "n_components", "between 0 and 1", share)
            }
            _ => Ok(()),
        }
    }

    /// The number, if it is known beforehand.
    fn count(self) -> Option<usize> {
        if let Self::Count(k) = self { Some(k) } else { None }
    }
}

/// Finds the principal components of `x`.
pub fn fit(x: Data, params: &Params, ctx: Context) -> Result<Model> {
    let sample = Sample::new(x, None, None, ctx)?;
    let n = x.n_rows();
    let d = x.n_cols();
    params.components.check(n, d)?;
    x.check_scale()?;
    if !params.full_svd {
        if let Some(k) = params.components.count().filter(|&k| axes::suits_lanczos(x, k)) {
            let axes = Axes::of_data(x, k, ctx)?;
            if axes.resolves(params.components)
                || n as f64 * d as f64 * n.min(d) as f64 > DENSE_WORK
            {
                return axes.into_model(params.components);
            }
        }
        if n >= d
            && let Some(model) = from_gram_matrix(sample, params, ctx)?
        {
            return Ok(model);
        }
    }
    let factor = sample.r_factor(ctx)?;
    let model = from_r_factor(&factor, params, ctx)?;
    Ok(Model { scatter: factor.kept(), ..model })
}

/// From one pass for the Gram matrix, in the first precision that is accurate, if any is.
fn from_gram_matrix(sample: Sample, params: &Params, ctx: Context) -> Result<Option<Model>> {
    let x = sample.x;
    let components = params.components;
    let allowed = axes::allowed_error(x.epsilon());
    let precisions: &[bool] = if x.is_f32() && !x.is_sparse() { &[true, false] } else { &[false] };
    for &in_f32 in precisions {
        let Some(gram) = sample.gram(in_f32, ctx)? else { continue };
        // A factor shows that the least variance is out of reach far sooner than the eigenvectors would.
        let is_near =
            |factor: NormalFactor| factor.error <= 4.0 * (x.n_cols() as f64).sqrt() * allowed;
        if components != Components::All
            || NormalFactor::new(&gram, true, 0.0)?.is_some_and(is_near)
        {
            let axes = Axes::of_gram_matrix(&gram, components.count(), ctx)?;
            if axes.resolves(components) {
                return Ok(Some(Model { scatter: gram.kept(), ..axes.into_model(components)? }));
            }
        }
        // Columns in uneven units, or that are combinations of others, still have an accurate factor.
        let is_good = |factor: &NormalFactor| factor.error <= allowed;
        if !in_f32 && let Some(collinear) = Collinear::find(&gram, sample, is_good, ctx)? {
            let factor = collinear.r_factor(gram)?;
            let model = from_r_factor(&factor, params, ctx)?;
            return Ok(Some(Model { scatter: factor.kept(), ..model }));
        }
    }
    Ok(None)
}

/// Finds the principal components of the rows that a `scatter` stands for. Unless it `is_final`,
/// there are as many as they allow while they are too few for the components asked for.
pub fn solve(
    scatter: SufficientStatistics,
    params: &Params,
    is_final: bool,
    ctx: Context,
) -> Result<Model> {
    scatter.check()?;
    let n = scatter.n_rows;
    let d = scatter.n_features;
    params.components.check(if is_final { n } else { usize::MAX }, d)?;
    let components = match params.components {
        Components::Count(k) => Components::Count(k.min(n)),
        Components::MostLikely if n < d => Components::All,
        other => other,
    };
    from_r_factor(&scatter.into_r_factor()?, &Params { components, ..*params }, ctx)
}

fn from_r_factor(factor: &SufficientStatistics, params: &Params, ctx: Context) -> Result<Model> {
    no_overflow("The variance of X", &[factor.spreads()?.iter().map(|s| s * s).sum()])?;
    if !params.full_svd
        && (2..factor.n_features).contains(&factor.n_rows)
        && let Some(axes) = Axes::of_dual(factor, params.components, ctx)?
    {
        return axes.into_model(params.components);
    }
    Axes::of_r_factor(factor, ctx)?.into_model(params.components)
}
