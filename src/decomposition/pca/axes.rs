//! The principal axes as a solver finds them, with error bounds, and the steps from there to a
//! model: zeroing rounding error, choosing the number of components, and fixing their signs.

use super::dimension;
use super::model::{Model, SuitsF32};
use super::params::{Components, Params};
use super::passes::map_rows;
use crate::error::require;
use crate::linalg::Spectrum;
use crate::linalg::statistics::error_growth;
use crate::simd::vector::{dot_product, l2_norm, max_abs, scale};
use crate::{Context, Matrix, Result, memory};

/// The error allowed for a computed eigenvalue, as a fraction of the largest: a few roundings.
pub(super) const EIGENVALUE_ERROR: f64 = 8.0 * f64::EPSILON;

/// The relative errors allowed in a variance: nine correct digits from `f64` data, and four from
/// `f32`.
pub(super) const F64_TOLERANCE: f64 = 1e-9;
pub(super) const F32_TOLERANCE: f64 = 1e-4;

/// The square of a smaller singular value is too near underflow to be used as a variance.
const MIN_SINGULAR_VALUE: f64 = 1e-140;

/// Entries of a component whose magnitudes are within this fraction tie in deciding its sign.
const SIGN_TIE_TOLERANCE: f64 = 1e-12;

/// The relative error allowed in a variance, for input of this machine epsilon.
pub(super) fn variance_tolerance(input_epsilon: f64) -> f64 {
    if input_epsilon > f64::EPSILON { F32_TOLERANCE } else { F64_TOLERANCE }
}

/// What a solver has found out about the centred X.
pub(super) struct PrincipalAxes {
    pub n_samples: usize,
    pub mean: Vec<f64>,
    /// The norm of each centred feature.
    pub feature_norms: Vec<f64>,
    /// The machine epsilon of the type of X.
    pub input_epsilon: f64,
    /// The leading singular values, with a right vector for at least each that will be kept.
    pub spectrum: Spectrum,
    /// For each vector, the error that the solver leaves in the square of its singular value.
    pub eigenvalue_errors: Vec<f64>,
    pub converged: bool,
}

impl PrincipalAxes {
    /// The number of components to keep.
    pub fn count(&self, n_components: Components) -> usize {
        match n_components {
            Components::All => self.max_components(),
            Components::Count(k) => k,
            Components::VarianceFraction(fraction) => {
                dimension::for_variance_fraction(&self.variance_ratios(), fraction)
            }
            Components::Mle => dimension::by_minka_mle(&self.variance_ratios(), self.n_samples),
        }
    }

    /// Whether every variance on which these components depend is within the
    /// [`variance_tolerance`].
    pub fn is_accurate_for(&self, n_components: Components) -> bool {
        let n_needed = match n_components {
            Components::Mle => self.max_components(),
            _ => self.count(n_components),
        };
        let tolerance = variance_tolerance(self.input_epsilon);
        let mut found = self.spectrum.values.iter().zip(&self.eigenvalue_errors).take(n_needed);
        found.len() == n_needed && found.all(|(value, &error)| error <= tolerance * value * value)
    }

    pub fn into_model(mut self, params: &Params, ctx: Context) -> Result<Model> {
        self.zero_rounding_error(ctx)?;
        let k = self.count(params.n_components);
        let mut ratios = self.variance_ratios();
        let noise_variance = self.noise_variance(&ratios, k);

        ratios.truncate(k);
        self.spectrum.truncate(k);
        let suits_f32 = self.suits_f32(ctx)?;
        let divisor = self.degrees_of_freedom();
        let Spectrum { values: singular_values, vectors: mut components } = self.spectrum;
        ctx.for_work(components.values().len()).for_each(
            components.chunks_mut(1),
            |component| {
                fix_sign(component);
                Ok(())
            },
        )?;
        check_no_underflow(&singular_values)?;

        let n = self.n_samples as f64;
        let feature_variances = self.feature_norms.iter().map(|value| value * value / n);
        Ok(Model {
            mean: self.mean,
            components,
            explained_variance: singular_values.iter().map(|s| s * s / divisor).collect(),
            singular_values,
            explained_variance_ratio: ratios,
            noise_variance,
            feature_variances: memory::collect(feature_variances)?,
            whiten: params.whiten,
            n_samples: self.n_samples,
            converged: self.converged,
            statistics: None,
            suits_f32,
        })
    }

    fn max_components(&self) -> usize {
        self.n_samples.min(self.mean.len())
    }

    /// The divisor of a variance.
    fn degrees_of_freedom(&self) -> f64 {
        (self.n_samples as f64 - 1.0).max(1.0)
    }

    /// For each singular value found, its fraction of the total variance.
    fn variance_ratios(&self) -> Vec<f64> {
        let total_norm = l2_norm(&self.feature_norms);
        let ratio = |value: &f64| if total_norm > 0.0 { (value / total_norm).powi(2) } else { 0.0 };
        self.spectrum.values.iter().take(self.max_components()).map(ratio).collect()
    }

    /// The mean variance of the components after the first `k`.
    fn noise_variance(&self, ratios: &[f64], k: usize) -> f64 {
        let max_components = self.max_components();
        let left_out = if ratios.len() == max_components {
            ratios[k..].iter().sum::<f64>()
        } else {
            (1.0 - ratios[..k].iter().sum::<f64>()).max(0.0)
        };

        // A value with no vector has not been tested for being rounding error, so test their sum.
        let lacks_vectors = self.spectrum.vectors.n_rows() < max_components;
        let is_rounding = lacks_vectors && left_out <= EIGENVALUE_ERROR * max_components as f64;
        let left_out = if is_rounding { 0.0 } else { left_out };

        let total_squares = l2_norm(&self.feature_norms).powi(2);
        let n_left_out = (max_components - k).max(1) as f64;
        left_out * total_squares / self.degrees_of_freedom() / n_left_out
    }

    /// Sets to zero each singular value that could be the solver's rounding error, or that of
    /// holding the data in `f64`, and moves those to the end. The type of X makes no difference.
    fn zero_rounding_error(&mut self, ctx: Context) -> Result<()> {
        let growth = error_growth(self.n_samples, self.mean.len());
        let sqrt_n = (self.n_samples as f64).sqrt();
        let resolution = |(spread, mean): (&f64, &f64)| growth * spread + sqrt_n * mean.abs();
        let resolutions =
            memory::collect(self.feature_norms.iter().zip(&self.mean).map(resolution))?;

        let Spectrum { values, vectors } = &mut self.spectrum;
        let data_errors = map_rows(vectors.view(), ctx, |_, vector, errors| {
            for ((error, entry), resolution) in errors.iter_mut().zip(vector).zip(&resolutions) {
                *error = f64::EPSILON * entry * resolution;
            }
            l2_norm(errors)
        })?;

        let mut n_nonzero = 0;
        for (i, data_error) in data_errors.into_iter().enumerate().take(values.len()) {
            let solver_error = self.eigenvalue_errors.get(i).map_or(0.0, |error| error.sqrt());

            let value = std::mem::take(&mut values[i]);
            if value > data_error.max(solver_error) {
                values[n_nonzero] = value;
                swap_rows(vectors, n_nonzero, i);
                n_nonzero += 1;
            }
        }
        Ok(())
    }

    /// Whether the coordinates along every axis keep their digits when the mean is rounded to
    /// `f32`, and when the axes are.
    fn suits_f32(&self, ctx: Context) -> Result<SuitsF32> {
        let is_f32 = self.input_epsilon > f64::EPSILON;
        if !is_f32 {
            return Ok(SuitsF32::default());
        }

        let rounding = |value: f64| f64::from(value as f32) - value;
        let mean_errors = memory::collect(self.mean.iter().copied().map(rounding))?;
        let suits = map_rows(self.spectrum.vectors.view(), ctx, |i, axis, errors| {
            let singular_value = self.spectrum.values[i];
            let is_allowed =
                |error: f64| singular_value == 0.0 || error <= F32_TOLERANCE * singular_value;

            // Rounding the mean shifts every coordinate alike.
            let shift = dot_product(axis, &mean_errors).abs() * (self.n_samples as f64).sqrt();

            // Rounding the axis mixes a little of each feature into the coordinates.
            for ((error, &v), spread) in errors.iter_mut().zip(axis).zip(&self.feature_norms) {
                *error = rounding(v) * spread;
            }
            let mixed = dot_product(errors, errors).sqrt();
            SuitsF32 { mean: is_allowed(shift), components: is_allowed(mixed) }
        })?;
        Ok(SuitsF32 {
            mean: suits.iter().all(|axis| axis.mean),
            components: suits.iter().all(|axis| axis.components),
        })
    }
}

/// Flips a component if its entry of largest magnitude is negative. Of entries that tie but for
/// rounding, the first decides.
fn fix_sign(component: &mut [f64]) {
    let largest = max_abs(component);
    let threshold = (1.0 - SIGN_TIE_TOLERANCE) * largest;
    let deciding = component.iter().find(|value| value.abs() >= threshold);
    if deciding.is_some_and(|&value| value < 0.0) {
        scale(-1.0, component);
    }
}

fn check_no_underflow(singular_values: &[f64]) -> Result<()> {
    let smallest = singular_values.iter().copied().rfind(|&value| value > 0.0).unwrap_or(1.0);
    let allowed = "at least 1e-140 along each component, or its square vanishes; rescale the data";
    require(smallest >= MIN_SINGULAR_VALUE, "the spread of X", allowed, format!("{smallest:e}"))
}

/// Exchanges two rows, where `upper` is at most `lower`.
fn swap_rows(matrix: &mut Matrix<f64>, upper: usize, lower: usize) {
    let width = matrix.n_cols();
    if upper < lower {
        let (above, below) = matrix.values_mut().split_at_mut(lower * width);
        above[upper * width..][..width].swap_with_slice(&mut below[..width]);
    }
}
