//! The kernel functions, and the vector code that derives their values from dot products.

use crate::error::require;
use crate::simd::math::exp2_in_place;
use crate::simd::{Simd, SimdBase, SimdFloat, lanes, load, splat, store};
use crate::{Data, Error, Float, Result};

/// The kernel K(a, b). `gamma` must be finite and at least 0.
#[derive(Debug, Clone, Copy, PartialEq)]
#[allow(missing_docs, reason = "each field is named in its variant's formula")]
pub enum Kernel {
    /// a·b
    Linear,
    /// (gamma a·b + coef0)^degree
    Polynomial { gamma: f64, coef0: f64, degree: u32 },
    /// exp(-gamma |a - b|²), also known as the radial basis function (RBF) kernel.
    Gaussian { gamma: f64 },
    /// tanh(gamma a·b + coef0)
    Sigmoid { gamma: f64, coef0: f64 },
    /// The data holds the kernel values: it is dense, with a column for each training row.
    Precomputed,
}

impl Kernel {
    /// The linear kernel, treated like any other: with no centring, and no weights on the features.
    pub(super) const DOT_PRODUCT: Self = Self::Polynomial { gamma: 1.0, coef0: 0.0, degree: 1 };

    /// Fails unless the parameters are in range and the kernel can take `x`.
    pub(super) fn check(self, x: Data) -> Result<()> {
        match self {
            Self::Precomputed if x.is_sparse() => {
                Err(Error::Input("Sparse precomputed kernels are not supported.".into()))
            }
            Self::Linear | Self::Precomputed => Ok(()),
            Self::Gaussian { gamma }
            | Self::Polynomial { gamma, .. }
            | Self::Sigmoid { gamma, .. } => {
                require(gamma >= 0.0 && gamma.is_finite(), "gamma", "finite and at least 0", gamma)
            }
        }
    }

    pub(super) fn is_gaussian(self) -> bool {
        matches!(self, Self::Gaussian { .. })
    }

    /// K(a, b) from a `sum` over the features: |a - b|² for the Gaussian kernel, and otherwise a·b.
    pub(super) fn of_sum(self, sum: f64) -> f64 {
        match self {
            Self::Linear | Self::Precomputed => sum,
            Self::Polynomial { gamma, coef0, degree } => (gamma * sum + coef0).powf(degree.into()),
            Self::Gaussian { gamma } => (-gamma * sum).exp(),
            Self::Sigmoid { gamma, coef0 } => (gamma * sum + coef0).tanh(),
        }
    }

    /// K(a, b) straight from its formula, for tests to compare with.
    #[cfg(test)]
    pub(super) fn naive(self, a: &[f64], b: &[f64]) -> f64 {
        let dot: f64 = a.iter().zip(b).map(|(a, b)| a * b).sum();
        let squared_distance: f64 = a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum();
        match self {
            Self::Linear => dot,
            Self::Polynomial { gamma, coef0, degree } => (gamma * dot + coef0).powi(degree as i32),
            Self::Gaussian { gamma } => (-gamma * squared_distance).exp(),
            Self::Sigmoid { gamma, coef0 } => (gamma * dot + coef0).tanh(),
            Self::Precomputed => unreachable!("a precomputed kernel has no formula"),
        }
    }
}

/// Replaces a table of dot products with Gaussian kernel values.
///
/// The rows must have been scaled so that K = 2^(a·b - |a|²/2 - |b|²/2). `squared_norms` holds |a|²
/// for each row of the table, and `half_squared_norms` holds |b|²/2 for each column.
#[inline(always)]
pub(super) fn gaussian_from_dots<S: Simd, C: Float>(
    simd: S,
    table: &mut [C],
    squared_norms: &[C],
    half_squared_norms: &[C],
) {
    let width = lanes::<S, C>();
    let rows = table.chunks_exact_mut(half_squared_norms.len());
    for (row, &squared_norm) in rows.zip(squared_norms) {
        let row_term = squared_norm * C::of(0.5);
        let column_terms = half_squared_norms.chunks_exact(width);
        for (dots, column_terms) in row.chunks_exact_mut(width).zip(column_terms) {
            let exponent = load(simd, dots) - (load(simd, column_terms) + row_term);
            // Only rounding can make the exponent positive.
            store(-exponent.abs(), dots);
        }
    }
    // A short row alone would have too few vectors to hide the latency of the polynomial.
    exp2_in_place(simd, table);
}

/// Replaces each dot product with (gamma a·b + coef0)^degree, by repeated squaring.
#[inline(always)]
pub(super) fn polynomial_from_dots<S: Simd, C: Float>(
    simd: S,
    table: &mut [C],
    gamma: C,
    coef0: C,
    degree: u32,
) {
    for dots in table.chunks_exact_mut(lanes::<S, C>()) {
        let base = load(simd, dots).mul_add(gamma, coef0);
        let mut power = splat(simd, C::one());
        for bit in (0..u32::BITS - degree.leading_zeros()).rev() {
            power = if degree >> bit & 1 == 1 { base * power * power } else { power * power };
        }
        store(power, dots);
    }
}
