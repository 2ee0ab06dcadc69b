//! The leading axes of the centred X by each route, with the rounding error of each one's variance.

use super::{Components, Model, dimension};
use crate::data::{Moments, Weights, origin};
use crate::error::require;
use crate::linalg::design::Design;
use crate::linalg::statistics::{SufficientStatistics, error_growth};
use crate::linalg::{self, GradedQr, Spectrum, lanczos, tabulate};
use crate::simd::product::Strided;
use crate::simd::vector::{greatest_size, length, scale};
use crate::{Context, Data, Matrix, MatrixView, Result, memory};

/// The error of an eigenvalue, as a share of the greatest.
const EIGEN_ERROR: f64 = 8.0 * f64::EPSILON;

/// A plain SVD is accurate to ε times the longest column. That leaves nine digits of a column that is
/// this many times shorter.
const MOST_UNIT_RATIO: f64 = 1e7;

pub(super) struct Axes {
    n_rows: usize,
    mean: Vec<f64>,
    /// The length of each centred feature.
    spreads: Vec<f64>,
    /// The machine epsilon of the input.
    epsilon: f64,
    /// Singular values, with a vector for at least each that will be kept.
    spectrum: Spectrum,
    /// For each vector, the error that the route leaves in its value's square.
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
                linalg::product(matrix.strided(), rows.transposed().view().strided(), ctx)?;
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

/// Exchanges row `upper` with the row `lower`, which is not above it.
fn swap_rows(matrix: &mut Matrix<f64>, upper: usize, lower: usize) {
    let width = matrix.n_cols();
    if upper < lower {
        let (above, below) = matrix.values_mut().split_at_mut(lower * width);
        above[upper * width..][..width].swap_with_slice(&mut below[..width]);
    }
}

impl Axes {
    fn of(scatter: &SufficientStatistics, spectrum: Spectrum, errors: Vec<f64>) -> Result<Self> {
        Ok(Self {
            n_rows: scatter.n_rows,
            mean: scatter.feature_means()?,
            spreads: scatter.spreads()?,
            epsilon: scatter.epsilon,
            spectrum,
            errors,
            converged: true,
        })
    }

    pub fn of_gram_matrix(
        gram: &SufficientStatistics,
        count: Option<usize>,
        ctx: Context,
    ) -> Result<Self> {
        let d = gram.n_features;
        let noise = gram.noise.as_deref().unwrap_or_default();
        let full = tabulate(d, d, |i, j| gram.product(i, j, true))?;
        let spectrum = leading(full.view(), count, ctx)?;
        let floor = spectrum.values.first().map_or(0.0, |greatest| EIGEN_ERROR * greatest);
        let error =
            |v: &[f64]| floor + v.iter().zip(noise).map(|(v, noise)| v * v * noise).sum::<f64>();
        let errors = spectrum.vectors.view().rows().map(error).collect();
        Self::of(gram, roots(spectrum), errors)
    }

    /// From R Rᵀ, for a wide R factor. `None` if that does not resolve the `components`.
    pub fn of_dual(
        factor: &SufficientStatistics,
        components: Components,
        ctx: Context,
    ) -> Result<Option<Self>> {
        let rows = Strided { n_cols: factor.n_features, ..factor.matrix.view().strided() };
        let dual = linalg::row_products(rows, ctx)?;
        let mut spectrum = roots(leading(dual.view(), components.count(), ctx)?);
        let floor = spectrum.values.first().map_or(0.0, |greatest| EIGEN_ERROR * greatest.powi(2));
        // Centring takes a dimension from the rows.
        let rank = factor.n_rows - 1;
        if spectrum.values.len() >= rank {
            spectrum.values.truncate(rank);
            spectrum.values.push(0.0);
        }
        let errors = vec![floor + f64::MIN_POSITIVE / f64::EPSILON; spectrum.values.len()];
        let mut axes = Self::of(factor, spectrum, errors)?;
        let count = axes.count(components);
        if !axes.resolves(Components::Count(count.min(rank))) {
            return Ok(None);
        }
        let vectors = &mut axes.spectrum.vectors;
        vectors.truncate(count.min(rank));
        *vectors = linalg::product(vectors.view().strided(), rows, ctx)?;
        vectors.chunks_mut(1).for_each(|vector| scale(length(vector).recip(), vector));
        lanczos::complete(vectors, count, ctx)?;
        Ok(Some(axes))
    }

    /// By an SVD, which where the units are very uneven has to keep the digits of the short columns.
    pub fn of_r_factor(factor: &SufficientStatistics, ctx: Context) -> Result<Self> {
        let d = factor.n_features;
        let rows = &factor.matrix;
        let most = factor.n_rows.min(d);
        let growth = error_growth(factor.n_rows, d);
        let spreads = factor.spreads()?;
        let longest = greatest_size(&spreads);
        if spreads.iter().all(|&spread| spread == 0.0 || spread * MOST_UNIT_RATIO >= longest) {
            // Rows of zeros bring the vectors that a factor of low rank lacks.
            let value = |i: usize, j: usize| if i < rows.n_rows() { rows.row(i)[j] } else { 0.0 };
            let spectrum = linalg::svd(tabulate(rows.n_rows().max(most), d, value)?.view(), ctx)?.1;
            let error = (f64::EPSILON * growth * spectrum.values[0]).powi(2);
            return Self::of(factor, spectrum, vec![error; most]);
        }
        let unit = |j: usize| factor.resolution(j, spreads[j]).max(f64::MIN_POSITIVE);
        let units = memory::collect((0..d).map(unit))?;
        let columns = tabulate(d, rows.n_rows(), |j, i| rows.row(i)[j] / units[j])?;
        let mut spectrum = GradedQr::new(columns, units, f64::EPSILON, ctx)?.spectrum(ctx)?;
        spectrum.values.resize(most, 0.0);
        lanczos::complete(&mut spectrum.vectors, most, ctx)?;
        Self::of(factor, spectrum, vec![0.0; most])
    }

    /// By Lanczos's method on the covariance, which is never formed.
    pub fn of_data(x: Data, k: usize, ctx: Context) -> Result<Self> {
        let n = x.n_rows();
        let d = x.n_cols();
        let Moments { mean, scatter, .. } = Moments::of(x, Weights::UNIT, ctx)?;
        let origin =
            if x.is_sparse() { origin::of(x, Weights::UNIT) } else { memory::copy(&mean)? };
        let shifts = memory::collect(origin.iter().zip(&mean).map(|(origin, mean)| origin - mean))?;
        let design = Design::about(x, &origin);
        let apply =
            |rows: MatrixView<f64>| design.shifted_images(rows, &shifts, Weights::UNIT, ctx);
        let (spectrum, converged) = lanczos::leading(d, k, 200 * k + 20_000, apply, ctx)?;
        let errors =
            vec![spectrum.values.first().map_or(0.0, |greatest| EIGEN_ERROR * greatest); k];
        let converged = converged
            && spectrum.values.iter().zip(&errors).all(|(value, error)| *error <= 1e-4 * value);
        let spreads = memory::collect(scatter.iter().map(|squares| squares.sqrt()))?;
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

    /// Sets to zero each singular value that the rounding of the route could explain, or that of the
    /// values in `f64`, and moves those to the end. The type of X has no part in it.
    fn drop_rounding(&mut self) -> Result<()> {
        let growth = error_growth(self.n_rows, self.mean.len());
        let root_of_count = (self.n_rows as f64).sqrt();
        let resolution =
            |(spread, mean): (&f64, &f64)| growth * spread + root_of_count * mean.abs();
        let resolutions = memory::collect(self.spreads.iter().zip(&self.mean).map(resolution))?;
        let Spectrum { values, vectors } = &mut self.spectrum;
        let mut noise = memory::zeros(resolutions.len())?;
        let n_found = vectors.n_rows().min(values.len());
        let mut n_kept = 0;
        for i in 0..n_found {
            for ((noise, v), resolution) in noise.iter_mut().zip(vectors.row(i)).zip(&resolutions) {
                *noise = f64::EPSILON * v * resolution;
            }
            let of_route = self.errors.get(i).map_or(0.0, |error| error.sqrt());
            let value = std::mem::take(&mut values[i]);
            if value > length(&noise).max(of_route) {
                values[n_kept] = value;
                swap_rows(vectors, n_kept, i);
                n_kept += 1;
            }
        }
        Ok(())
    }

    /// Whether the coordinates along the first `k` axes keep their digits when the mean is rounded to
    /// `f32`, and whether they do when the axes are.
    fn suit_f32(&self, k: usize) -> [bool; 2] {
        let rounding = |value: f64| f64::from(value as f32) - value;
        let mut suits = [true; 2];
        let axes = self.spectrum.vectors.view().rows().zip(&self.spectrum.values);
        for (axis, &value) in axes.take(k).filter(|&(_, &value)| value > 0.0) {
            let shift: f64 = axis.iter().zip(&self.mean).map(|(v, &mean)| v * rounding(mean)).sum();
            let leaks = axis.iter().zip(&self.spreads).map(|(&v, spread)| rounding(v) * spread);
            let leak = leaks.map(|leak| leak * leak).sum::<f64>().sqrt();
            let allowed = allowed_error(f32::EPSILON.into()) * value;
            suits[0] &= shift.abs() * (self.n_rows as f64).sqrt() <= allowed;
            suits[1] &= leak <= allowed;
        }
        suits
    }

    pub fn into_model(mut self, components: Components) -> Result<Model> {
        self.drop_rounding()?;
        let k = self.count(components);
        let most = self.most();
        let mut shares = self.shares();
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
        let [mean_suits_f32, components_suit_f32] =
            if self.epsilon > f64::EPSILON { self.suit_f32(k) } else { [false; 2] };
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
            feature_variances: memory::collect(
                self.spreads.iter().map(|s| s * s / self.n_rows as f64),
            )?,
            mean_suits_f32,
            components_suit_f32,
            n_rows: self.n_rows,
            converged: self.converged,
            scatter: None,
        })
    }
}
