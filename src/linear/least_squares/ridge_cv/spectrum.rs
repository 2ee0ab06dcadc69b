//! One factorisation that inverts Aᵀ A + α for many α, whatever the units of the columns of A.
//!
//! An SVD of A would lose its small columns beside its large ones. A triangular factor does not, so
//! the work starts from Tᵀ T = Aᵀ A + α₀, for the smallest α. With √α₀ T⁻¹ = U S Vᵀ and P = T⁻¹ V,
//!
//! ```text
//! (Aᵀ A + α)⁻¹ = P F Pᵀ,   where F = 1 / (1 + (α / α₀ - 1) S²).
//! ```
//!
//! This is the reduction of a symmetric-definite pencil (Golub and Van Loan, section 8.7), and
//! costs O(d³). S lies between 0 and 1, so its rounding moves F by only ε √(α / α₀).

use crate::linalg::statistics::{Centering, GramFactor, SufficientStatistics};
use crate::linalg::{matmul, r_factor, row_gram_matrix, svd, symmetric_eigen, tabulate};
use crate::parallel::chunks;
use crate::simd::vector::l2_norm;
use crate::simd::vectorized;
use crate::{Context, Matrix, MatrixView, Result, memory};

/// The largest α / α₀ that one factorisation serves. It leaves F ten digits.
const MAX_RATIO: f64 = 1e12;

/// Up to this α / α₀, the quicker eigendecomposition, whose error is ε α / α₀, does better still.
const MAX_EIGEN_RATIO: f64 = 1e4;

/// The largest bound on the relative error of a Gram matrix's factor. It leaves nine digits.
pub(super) const MAX_GRAM_ERROR: f64 = 1e-9;

/// The columns of an inverse that are found together. A row of them fits in the registers of AVX2.
const STRIP_COLUMNS: usize = 32;

/// Penalties that share a factorisation, in ascending order.
pub(super) struct Band {
    pub alphas: Vec<f64>,
    /// The index of each in the caller's list.
    pub indices: Vec<usize>,
}

/// The positive `alphas`, in as few bands as will do.
pub(super) fn bands(alphas: &[f64]) -> Vec<Band> {
    let mut order: Vec<usize> = (0..alphas.len()).filter(|&i| alphas[i] > 0.0).collect();
    order.sort_by(|&a, &b| alphas[a].total_cmp(&alphas[b]));

    let mut bands: Vec<Band> = Vec::new();
    for index in order {
        let alpha = alphas[index];
        match bands.last_mut() {
            Some(band) if alpha / band.alphas[0] <= 2.0 * MAX_RATIO => {
                band.alphas.push(alpha);
                band.indices.push(index);
            }
            _ => bands.push(Band { alphas: vec![alpha], indices: vec![index] }),
        }
    }
    bands
}

pub(super) struct RidgeSpectrum {
    /// P, with a row for each column of A.
    pub basis: Matrix<f64>,
    /// The diagonal of F, in a row for each α.
    pub filters: Matrix<f64>,
    /// Pᵀ Aᵀ y, with a column for each target.
    pub projections: Matrix<f64>,
    /// A bound on the relative error from a Gram matrix, or zero if none was used.
    pub gram_error: f64,
}

impl RidgeSpectrum {
    /// `None` unless the statistics hold a Gram matrix that is accurate enough.
    pub fn from_gram(
        gram: &SufficientStatistics,
        centering: Centering,
        band: &Band,
        ctx: Context,
    ) -> Result<Option<Self>> {
        let factor = GramFactor::new(gram, centering, band.alphas[0], ctx)?;
        let Some(factor) = factor.filter(|factor| factor.error <= MAX_GRAM_ERROR) else {
            return Ok(None);
        };
        let mut triangle = factor.to_r_factor(gram)?;
        for target in gram.n_features..gram.n_columns() {
            let column = factor.project(|j| gram.gram_entry(j, target, centering));
            triangle.chunks_mut(1).zip(column).for_each(|(row, value)| row[target] = value);
        }
        Ok(Some(Self { gram_error: factor.error, ..Self::from_triangle(&triangle, band, ctx)? }))
    }

    /// From statistics that hold an R factor.
    pub fn from_r_factor(
        statistics: &SufficientStatistics,
        centering: Centering,
        band: &Band,
        ctx: Context,
    ) -> Result<Self> {
        let mut rows = tabulate(0, statistics.n_columns(), |_, _| 0.0)?;
        if centering == Centering::AboutZero {
            let mean = |j| statistics.total_weight.sqrt() * statistics.mean(j);
            rows.extend(&(0..statistics.n_columns()).map(mean).collect::<Vec<f64>>());
        }
        rows.extend(statistics.scatter.values());
        Self::from_rows(rows.view(), statistics.n_features, band, ctx)
    }

    /// From the `rows` of A, which has `side` columns. Any further columns are targets.
    pub fn from_rows(
        rows: MatrixView<f64>,
        side: usize,
        band: &Band,
        ctx: Context,
    ) -> Result<Self> {
        // As in the SVD of a single fit, a column's rounding is added to its penalty.
        let ridge = |j| band.alphas[0].sqrt().hypot(f64::EPSILON * l2_norm(&rows.column(j)));
        let n_rows = rows.n_rows();
        let augmented =
            tabulate(n_rows + side, rows.n_cols(), |i, j| match i.checked_sub(n_rows) {
                None => rows.row(i)[j],
                Some(diagonal) if diagonal == j => ridge(j),
                Some(_) => 0.0,
            })?;
        Self::from_triangle(&r_factor(augmented.view(), side, ctx)?, band, ctx)
    }

    /// From T, with T⁻ᵀ Aᵀ y to its right.
    fn from_triangle(triangle: &Matrix<f64>, band: &Band, ctx: Context) -> Result<Self> {
        let side = triangle.n_rows();
        let ratio = |a: usize| band.alphas[a] / band.alphas[0];
        let inverse = invert_triangle(triangle, ctx)?;

        let sqrt_alpha = band.alphas[0].sqrt();
        let scaled = tabulate(side, side, |i, j| sqrt_alpha * inverse.row(i)[j])?;
        let squares = if ratio(band.alphas.len() - 1) <= MAX_EIGEN_RATIO {
            symmetric_eigen(
                row_gram_matrix(scaled.view().strided().transposed(), ctx)?.view(),
                ctx,
            )?
        } else {
            let mut spectrum = svd(scaled.view(), ctx)?.spectrum;
            spectrum.values.iter_mut().for_each(|value| *value *= *value);
            spectrum
        };

        let rotation = squares.vectors.view().strided();
        let targets = tabulate(side, triangle.n_cols() - side, |i, t| triangle.row(i)[side + t])?;
        let filter = |a, k: usize| 1.0 / (1.0 + (ratio(a) - 1.0) * squares.values[k].max(0.0));
        Ok(Self {
            basis: matmul(inverse.view().strided(), rotation.transposed(), ctx)?,
            filters: tabulate(band.alphas.len(), side, filter)?,
            projections: matmul(rotation, targets.view().strided(), ctx)?,
            gram_error: 0.0,
        })
    }

    /// The coefficients in the basis P, in a row for each α and, within that, each target.
    pub fn coordinates(&self) -> Result<Matrix<f64>> {
        let n_targets = self.projections.n_cols();
        tabulate(self.filters.n_rows() * n_targets, self.basis.n_cols(), |fit, k| {
            self.filters.row(fit / n_targets)[k] * self.projections.row(k)[fit % n_targets]
        })
    }
}

/// The inverse of the leading square of an upper `triangle`, by back substitution on strips of its
/// columns.
pub(super) fn invert_triangle(triangle: &Matrix<f64>, ctx: Context) -> Result<Matrix<f64>> {
    let side = triangle.n_rows();
    // The last strips are the longest, and so go first.
    let strips =
        ctx.for_work(side.pow(3) / 24).map((0..side.div_ceil(STRIP_COLUMNS)).rev(), |strip| {
            let first = strip * STRIP_COLUMNS;
            let mut rows = memory::filled([0.0; STRIP_COLUMNS], side.min(first + STRIP_COLUMNS))?;
            vectorized!(_simd => invert_strip(triangle, first, &mut rows));
            Ok(rows)
        })?;

    let mut inverse = Matrix::zeros(side, side, "An inverse", "Use fewer features.")?;
    for (columns, rows) in chunks(side, STRIP_COLUMNS).zip(strips.iter().rev()) {
        for (out, row) in inverse.chunks_mut(1).zip(rows) {
            out[columns.clone()].copy_from_slice(&row[..columns.len()]);
        }
    }
    Ok(inverse)
}

/// Fills in the leading `rows` of the inverse, for a strip of its columns from the `first` on.
#[inline(always)]
fn invert_strip(triangle: &Matrix<f64>, first: usize, rows: &mut [[f64; STRIP_COLUMNS]]) {
    for i in (0..rows.len()).rev() {
        let mut row = [0.0; STRIP_COLUMNS];
        for (entry, solved) in triangle.row(i)[i + 1..].iter().zip(&rows[i + 1..]) {
            for column in 0..STRIP_COLUMNS {
                row[column] -= entry * solved[column];
            }
        }
        let scale = triangle.row(i)[i].recip();
        for (out, value) in rows[i].iter_mut().zip(row) {
            *out = value * scale;
        }
        if i >= first {
            rows[i][i - first] = scale;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Hazard, assert_close, table};

    #[test]
    fn an_inverse_of_several_strips_undoes_its_triangle() {
        let ctx = Context::default();
        let side = 2 * STRIP_COLUMNS + 5;
        let triangle = r_factor(table(Hazard::None, 2 * side, side, 0).view(), side, ctx).unwrap();
        let inverse = invert_triangle(&triangle, ctx).unwrap();
        let product = matmul(triangle.view().strided(), inverse.view().strided(), ctx).unwrap();
        let identity: Matrix<f64> = Matrix::from_fn(side, side, |i, j| f64::from(i == j));
        assert_close(product.values(), identity.values(), 1e-12);
    }
}
