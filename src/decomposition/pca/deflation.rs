//! Leading eigenpairs of Xᵀ X whose values span more orders of magnitude than one run of the
//! Lanczos method resolves, as they do when X has a wild row or a large offset.
//!
//! One run is accurate to ε times its largest eigenvalue. So the pairs that it has resolved are
//! *locked*, and the rest are sought again with P Xᵀ X P, where P projects the locked vectors out
//! (Parlett, 1980, chapter 5). X is applied to a vector that P has already cleaned, so what is left
//! of a locked eigenvalue is about ε² times it, as in an SVD. Most data needs only the first run.

use super::axes::{EIGENVALUE_ERROR, F64_TOLERANCE};
use super::basis::{extend_basis, resize_basis};
use super::passes::normalize_rows;
use crate::linalg::lanczos::{self, Limits, Operator};
use crate::linalg::panel::{self, Panel};
use crate::linalg::{Spectrum, tabulate};
use crate::simd::vector::l2_norm;
use crate::{Context, Result};

/// The outcome of [`leading_eigenpairs`].
pub(super) struct BoundedSpectrum {
    pub spectrum: Spectrum,
    /// The rounding error of each eigenvalue.
    pub errors: Vec<f64>,
    /// The number of leading pairs that the first run gave.
    pub n_undeflated: usize,
    pub converged: bool,
}

/// The `k` leading eigenpairs of an `operator` that multiplies by a matrix and its transpose in
/// turn. Where rounding allows, each value has a relative error within the `tolerance`.
pub(super) fn leading_eigenpairs(
    dimension: usize,
    k: usize,
    tolerance: f64,
    operator: &Operator,
    ctx: Context,
) -> Result<BoundedSpectrum> {
    // This is at least twenty times the usual number, which is some 10 k + 400.
    let max_matvecs = 200 * k + 20_000;
    let limits = Limits { max_matvecs, noise: 0.0 };
    let pairs = lanczos::leading_eigenpairs(dimension, k, limits, operator, ctx)?;
    let mut converged = pairs.converged;
    let mut spectrum = pairs.into_spectrum(ctx)?;
    let mut errors = vec![EIGENVALUE_ERROR * spectrum.max_value(); k];

    let mut n_undeflated = k;
    let mut n_locked = 0;
    while converged && k > 0 && errors[k - 1] > tolerance * spectrum.values[k - 1] {
        let error = errors[k - 1];
        let is_resolved = |&&value: &&f64| error < F64_TOLERANCE * value;
        let n_resolved = spectrum.values[n_locked..].iter().take_while(is_resolved).count();
        if n_resolved == 0 {
            break;
        }
        n_locked += n_resolved;
        n_undeflated = n_undeflated.min(n_locked);
        spectrum.truncate(n_locked);

        let locked = panel::from_rows(spectrum.vectors.view(), ctx)?;
        let noise = deflation_error(&locked, &spectrum.values, operator, ctx)?;
        let deflated = |panel: &Panel| {
            let cleaned = deflate(Panel::from_columns(panel.columns())?, &locked, ctx)?;
            deflate(operator(&cleaned)?, &locked, ctx)
        };
        let limits = Limits { max_matvecs, noise };
        let pairs = lanczos::leading_eigenpairs(dimension, k - n_locked, limits, &deflated, ctx)?;
        converged = pairs.converged;
        let rest = pairs.into_spectrum(ctx)?;

        errors[n_locked..].fill(EIGENVALUE_ERROR * rest.max_value().max(0.0) + noise);
        // Rounding could put a copy of the last locked value just above it.
        let ceiling = spectrum.values[n_locked - 1];
        spectrum.values.extend(rest.values.iter().map(|value| value.min(ceiling)));
        extend_basis(&mut spectrum.vectors, rest.vectors, ctx)?;
    }
    Ok(BoundedSpectrum { spectrum, errors, n_undeflated, converged })
}

impl BoundedSpectrum {
    /// From the eigenpairs of X Xᵀ to those of Xᵀ X, given the product of Xᵀ with a panel.
    ///
    /// Each right singular vector is Xᵀ u, normalised, unless its value is lost in rounding.
    pub fn into_right_vectors(mut self, transpose_times: &Operator, ctx: Context) -> Result<Self> {
        let Spectrum { values, vectors } = &mut self.spectrum;
        let n_nonzero = values.iter().zip(&self.errors).take_while(|(v, error)| v > error).count();
        let left = panel::from_rows(vectors.view(), ctx)?;
        let right = left.iter().map(transpose_times).collect::<Result<_>>()?;
        *vectors = panel::into_rows(right, values.len(), ctx)?;
        vectors.truncate(n_nonzero);

        // Xᵀ magnifies the trace of a locked vector in a later one, so that is removed again.
        let n_clean = self.n_undeflated.min(n_nonzero);
        let later =
            tabulate(n_nonzero - n_clean, vectors.n_cols(), |i, j| vectors.row(n_clean + i)[j])?;
        vectors.truncate(n_clean);
        normalize_rows(vectors, ctx)?;
        extend_basis(vectors, later, ctx)?;
        resize_basis(vectors, values.len(), ctx)?;
        Ok(self)
    }
}

/// Projects the `locked` vectors out of a `panel`. The second pass removes the rounding error that
/// the first leaves along them.
fn deflate(mut panel: Panel, locked: &[Panel], ctx: Context) -> Result<Panel> {
    panel.project_out(locked, ctx)?;
    panel.project_out(locked, ctx)?;
    Ok(panel)
}

/// What deflation leaves of the `locked` pairs, which have these `values`, in the other values.
///
/// A pair of value λ and residual r leaves |r|² / λ, which is its term in the Schur complement.
/// That is doubled, since the residual is itself rounded, and the rounding of a product is added.
fn deflation_error(
    locked: &[Panel],
    values: &[f64],
    operator: &Operator,
    ctx: Context,
) -> Result<f64> {
    let mut error = EIGENVALUE_ERROR.powi(2) * values[0];
    for (vectors, values) in locked.iter().zip(values.chunks(panel::WIDTH)) {
        let residuals = deflate(operator(vectors)?, locked, ctx)?;
        for (j, value) in values.iter().enumerate() {
            error += 2.0 * (l2_norm(&residuals.columns().column(j)) / value.sqrt()).powi(2);
        }
    }
    Ok(error)
}
