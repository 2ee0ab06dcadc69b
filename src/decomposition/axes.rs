//! The leading axes of the centred X by each route, with the rounding error of each one's variance.

use super::{Components, Model, dimension, lanczos};
use crate::data::{Moments, Weights, origin};
use crate::error::require;
use crate::linalg::{self, Spectrum};
use crate::linear::Scatter;
use crate::linear::design::Design;
use crate::simd::product::Strided;
use crate::simd::vector::{length, scale};
use crate::{Context, Data, Matrix, MatrixView, Result};

/// The error of an eigenvalue, as a share of the greatest.
const EIGEN_ERROR: f64 = 8.0 * f64::EPSILON;

pub(super) struct Axes {
    n_rows: usize,
    mean: Vec<f64>,
    /// The length of each centred feature.
    spreads: Vec<f64>,
    /// The machine epsilon of the input.
    epsilon: f64,
    /// Singular values, with a vector for at least each that will be kept.
    spectrum: Spectrum,
    /// For each vector, the error that forming products leaves in its value's square.
    errors: Vec<f64>,
    converged: bool,
}

/// Whether products with X are cheaper than forming and decomposing a square matrix. Lanczos's
/// method takes some 10 k + 400 vectors, each through X and back.
pub(super) fn suits_lanczos(x: Data, k: usize) -> bool {
    let side = x.n_rows().min(x.n_cols());
    let is_wide = x.n_cols() > x.n_rows();
    if x.is_sparse() { side > 4 * k + if is_wide { 64 } else { 512 } } else { side > 40 * k + 1600 }
}

/// Of a variance, from input of this machine `epsilon`: it has nine digits right, or from `f32` four.
pub(super) fn allowed_error(epsilon: f64) -> f64 {
    if epsilon > f64::EPSILON { 1e-4 } else { 1e-9 }
}

/// The leading eigenpairs of a symmetric matrix: `count` of them, or else all.
fn leading(matrix: MatrixView<f64>, count: Option<usize>, ctx: Context) -> Result<Spectrum> {
    if let Some(k) = count.filter(|&k| matrix.n_rows() > 8 * k + 128) {
        let apply = |rows: MatrixView<f64>| {
            let images =
                linalg::product(Strided::of(matrix), Strided::of(rows.transposed().view()), ctx)?;
            Ok(images.view().transposed())
        };
        // Where the spectrum is flat, the whole decomposition is the sooner done.
        if let (spectrum, true) =
            lanczos::leading(matrix.n_rows(), k, matrix.n_rows() / 2, apply, ctx)?
        {
            return Ok(spectrum);
        }
    }
    linalg::eigen(matrix)
}

fn roots(mut spectrum: Spectrum) -> Spectrum {
    spectrum.values.iter_mut().for_each(|value| *value = value.max(0.0).sqrt());
    spectrum
}

impl Axes {
    fn of(scatter: &Scatter, spectrum: Spectrum, errors: Vec<f64>) -> Self {
        let (mut mean, spreads) = (scatter.mean(), scatter.spreads());
        mean.truncate(scatter.n_features);
        Self {
            n_rows: scatter.n_rows,
            mean,
            spreads,
            epsilon: scatter.epsilon,
            spectrum,
            errors,
            converged: true,
        }
    }

    pub fn of_products(products: &Scatter, count: Option<usize>, ctx: Context) -> Result<Self> {
        let (d, noise) = (products.n_features, products.noise.as_deref().unwrap_or_default());
        let full = Matrix::from_fn(d, d, |i, j| products.matrix.row(i.min(j))[i.max(j)]);
        let spectrum = leading(full.view(), count, ctx)?;
        let floor = spectrum.values.first().map_or(0.0, |greatest| EIGEN_ERROR * greatest);
        let error =
            |v: &[f64]| floor + v.iter().zip(noise).map(|(v, noise)| v * v * noise).sum::<f64>();
        let errors = spectrum.vectors.view().rows().map(error).collect();
        Ok(Self::of(products, roots(spectrum), errors))
    }

    /// From R Rᵀ, for a wide root R. `None` if that does not resolve the `components`.
    pub fn of_dual(root: &Scatter, components: Components, ctx: Context) -> Result<Option<Self>> {
        let rows = Strided { n_cols: root.n_features, ..Strided::of(root.matrix.view()) };
        let dual = linalg::row_products(rows, ctx)?;
        let spectrum = leading(dual.view(), components.count(), ctx)?;
        let floor = spectrum.values.first().map_or(0.0, |greatest| EIGEN_ERROR * greatest);
        let errors = vec![floor + f64::MIN_POSITIVE / f64::EPSILON; spectrum.values.len()];
        let mut axes = Self::of(root, roots(spectrum), errors);
        // Centring takes a dimension from the rows.
        let (count, rank) = (axes.count(components), root.n_rows - 1);
        if !axes.resolves(Components::Count(count.min(rank))) {
            return Ok(None);
        }
        let Spectrum { values, vectors } = &mut axes.spectrum;
        vectors.truncate(count.min(rank));
        *vectors = linalg::product(Strided::of(vectors.view()), rows, ctx)?;
        vectors.chunks_mut(1).for_each(|vector| scale(length(vector).recip(), vector));
        if count > rank {
            values.truncate(rank);
            values.push(0.0);
            vectors.extend(lanczos::orthogonal_to(vectors, ctx)?.values());
        }
        Ok(Some(axes))
    }

    pub fn of_root(root: &Scatter) -> Result<Self> {
        let (d, rows) = (root.n_features, &root.matrix);
        // Rows of zeros bring the vectors that a root of low rank lacks.
        let height = rows.n_rows().max(root.n_rows.min(d));
        let matrix =
            Matrix::from_fn(height, d, |i, j| if i < rows.n_rows() { rows.row(i)[j] } else { 0.0 });
        Ok(Self::of(root, linalg::svd(matrix.view())?.1, Vec::new()))
    }

    /// By Lanczos's method on the covariance, which is never formed.
    pub fn of_data(x: Data, k: usize, ctx: Context) -> Result<Self> {
        let (n, d) = (x.n_rows(), x.n_cols());
        let Moments { mean, scatter, .. } = Moments::of(x, Weights::UNIT, ctx)?;
        let origin = if x.is_sparse() { origin::of(x, Weights::UNIT) } else { mean.clone() };
        let shifts: Vec<f64> =
            origin.iter().zip(&mean).map(|(origin, mean)| origin - mean).collect();
        let design = Design::about(x, &origin);
        let apply =
            |rows: MatrixView<f64>| design.shifted_images(rows, &shifts, Weights::UNIT, ctx);
        let (spectrum, converged) = lanczos::leading(d, k, 200 * k + 20_000, apply, ctx)?;
        let errors =
            vec![spectrum.values.first().map_or(0.0, |greatest| EIGEN_ERROR * greatest); k];
        let converged = converged
            && spectrum.values.iter().zip(&errors).all(|(value, error)| *error <= 1e-4 * value);
        let spreads = scatter.iter().map(|squares| squares.sqrt()).collect();
        Ok(Self {
            n_rows: n,
            mean,
            spreads,
            epsilon: x.epsilon(),
            spectrum: roots(spectrum),
            errors,
            converged,
        })
    }

    /// The most components that there can be.
    fn most(&self) -> usize {
        self.n_rows.min(self.mean.len())
    }

    /// The square of each singular value found, as a share of the sum of all.
    fn shares(&self) -> Vec<f64> {
        let total = length(&self.spreads);
        let share = |value: &f64| if total > 0.0 { (value / total).powi(2) } else { 0.0 };
        self.spectrum.values.iter().take(self.most()).map(share).collect()
    }

    fn count(&self, components: Components) -> usize {
        match components {
            Components::All => self.most(),
            Components::Count(k) => k,
            Components::Share(share) => dimension::for_share(&self.shares(), share),
            Components::MostLikely => dimension::most_likely(&self.shares(), self.n_rows),
        }
    }

    /// Whether the variances that the `components` depend on are within the [`allowed_error`].
    pub fn resolves(&self, components: Components) -> bool {
        let needed =
            if components == Components::MostLikely { self.most() } else { self.count(components) };
        let allowed = allowed_error(self.epsilon);
        let values = self.spectrum.values.iter().zip(&self.errors);
        values.take(needed).filter(|&(value, error)| *error <= allowed * value * value).count()
            == needed
    }

    /// Sets to zero each singular value that the rounding of the input or of the route could explain.
    fn drop_rounding(&mut self) {
        let sizes = self
            .spreads
            .iter()
            .zip(&self.mean)
            .map(|(s, m)| s.hypot(m * (self.n_rows as f64).sqrt()));
        let resolutions: Vec<f64> = sizes.map(|size| self.epsilon * size).collect();
        let Spectrum { values, vectors } = &mut self.spectrum;
        let growth = 4.0 * f64::EPSILON * (self.n_rows.max(self.mean.len()) as f64).sqrt();
        let floor = values.first().map_or(0.0, |greatest| growth * greatest);
        for (i, (value, vector)) in values.iter_mut().zip(vectors.view().rows()).enumerate() {
            let noise: Vec<f64> = vector.iter().zip(&resolutions).map(|(v, r)| v * r).collect();
            let of_route = self.errors.get(i).map_or(0.0, |error| error.sqrt());
            if *value <= floor.max(length(&noise)).max(of_route) {
                *value = 0.0;
            }
        }
    }

    pub fn into_model(mut self, components: Components) -> Result<Model> {
        self.drop_rounding();
        let (k, most, mut shares) = (self.count(components), self.most(), self.shares());
        let divisor = (self.n_rows as f64 - 1.0).max(1.0);
        let left_out = match shares.len() == most {
            true => shares[k..].iter().sum::<f64>(),
            false => (1.0 - shares[..k].iter().sum::<f64>()).max(0.0),
        };
        // Without their vectors, the values left out have not been told from the rounding of the greatest.
        let is_rounding =
            self.spectrum.vectors.n_rows() < most && left_out <= EIGEN_ERROR * most as f64;
        let left_out = if is_rounding { 0.0 } else { left_out };
        let noise_variance =
            left_out * length(&self.spreads).powi(2) / divisor / (most - k).max(1) as f64;
        let Spectrum { mut values, mut vectors } = self.spectrum;
        shares.truncate(k);
        values.truncate(k);
        vectors.truncate(k);
        for vector in vectors.chunks_mut(1) {
            // Of entries that are equal but for rounding, the first decides.
            let greatest = vector.iter().fold(0.0, |most, v| v.abs().max(most));
            if vector.iter().find(|v| v.abs() >= (1.0 - 1e-12) * greatest).is_some_and(|&v| v < 0.0)
            {
                scale(-1.0, vector);
            }
        }
        let least = values.iter().copied().rfind(|&value| value > 0.0).unwrap_or(1.0);
        let allowed =
            "at least 1e-140 along each component, or its square vanishes; rescale the data";
        require(least >= 1e-140, "the spread of X", allowed, format!("{least:e}"))?;
        Ok(Model {
            mean: self.mean,
            components: vectors,
            variances: values.iter().map(|value| value * value / divisor).collect(),
            singular_values: values,
            shares,
            noise_variance,
            feature_variances: self.spreads.iter().map(|s| s * s / self.n_rows as f64).collect(),
            n_rows: self.n_rows,
            converged: self.converged,
            scatter: None,
        })
    }
}
