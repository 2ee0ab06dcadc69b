//! Maps of the rows that turn another metric into one that has fast searches.
//!
//! The correlation distance is the cosine distance between centred rows. The Mahalanobis (1936)
//! distance under a precision matrix Wᵀ W is the Euclidean distance between the whitened rows W x.
//! Centring costs O(d) a row, and whitening O(d²). The image of a row does not depend on the rows
//! that are mapped with it, so equal rows stay at a distance of exactly zero.

use crate::data::block::{Block, LoadMode, PackedRows};
use crate::data::{RowSelection, Weights, origin};
use crate::error::{check_finite, check_overflow, require, require_size};
use crate::linalg::{Spectrum, row_gram_matrix, symmetric_eigen, tabulate};
use crate::parallel::{chunks, rows_per_task};
use crate::simd::vector;
use crate::{Context, Data, Error, Matrix, MatrixView, Result, memory};

/// An eigenvalue of a precision matrix that is negative by less than this fraction of the largest
/// is rounding, and counts as zero. It allows for a matrix that was computed in `f32`.
const NEGATIVE_TOLERANCE: f64 = 16.0 * f32::EPSILON as f64;

/// The fewest rows in a task of whitening, which fills tiles of both heights (4 and 6).
const MIN_TASK_ROWS: usize = 24;

/// A map of rows to dense points. Apply the same one to the training rows and to the queries.
///
/// ```
/// use mlrs::neighbors::{Algorithm, Index};
/// use mlrs::{Context, Data, MatrixView, Metric, RowMap};
///
/// let ctx = Context::default();
/// let x = Data::from(MatrixView::new(&[1.0, 2.0, 3.0, 9.0, 5.0, 1.0, 20.0, 30.0, 40.0], 3, 3)?);
/// let points = RowMap::CENTERING.apply(x, ctx)?;
/// let index = Index::new(points.view().into(), Metric::Cosine.into(), Algorithm::Auto, ctx)?;
/// assert_eq!(index.nearest(None, 1, ctx)?.1.row(0), [2]);
/// # Ok::<(), mlrs::Error>(())
/// ```
pub struct RowMap {
    /// Without one, the map is centring.
    whitening: Option<Whitening>,
}

/// The map from x to W (x - origin).
struct Whitening {
    /// A point amid the data, so that an offset costs no digits.
    origin: Vec<f64>,
    /// The rows of W.
    factor: PackedRows<f64>,
}

impl RowMap {
    /// Subtracts from each row its own mean. [`Metric::Cosine`](crate::Metric::Cosine) is then the
    /// correlation distance. A constant row becomes zeros.
    pub const CENTERING: Self = Self { whitening: None };

    /// The map after which the Euclidean distance between rows like those of `x` is the Mahalanobis
    /// distance under `precision`, the inverse of a covariance matrix. It may be singular.
    ///
    /// # Errors
    ///
    /// Fails unless `x` is finite, and the matrix is positive semi-definite and of its width.
    pub fn from_precision(x: Data, precision: MatrixView<f64>, ctx: Context) -> Result<Self> {
        check_operands(x, "VI", precision, ctx)?;
        // A pseudo-inverse has only rounding in the row of a constant feature. Scaling would
        // magnify that, so the matrix is also tried as it is.
        for scales in [root_diagonal(precision), vec![1.0; x.n_cols()]] {
            let Spectrum { values, vectors } = scaled_spectrum(precision, &scales, ctx)?;
            if values[values.len() - 1] >= -NEGATIVE_TOLERANCE * values[0] {
                let entry =
                    |k: usize, j: usize| values[k].max(0.0).sqrt() * vectors.row(k)[j] * scales[j];
                return Self::from_factor(x, entry);
            }
        }
        Err(Error::Input("The Mahalanobis matrix VI must be positive semi-definite.".into()))
    }

    /// As [`RowMap::from_precision`], given the `covariance` matrix itself.
    ///
    /// # Errors
    ///
    /// Fails unless `x` is finite, and the matrix is positive definite and of its width.
    pub fn from_covariance(x: Data, covariance: MatrixView<f64>, ctx: Context) -> Result<Self> {
        check_operands(x, "V", covariance, ctx)?;
        let scales = root_diagonal(covariance);
        let Spectrum { values, vectors } = scaled_spectrum(covariance, &scales, ctx)?;
        let rounding = 8.0 * values.len() as f64 * f64::EPSILON * values[0];
        if values[values.len() - 1] <= rounding {
            return Err(Error::Input(
                "The covariance matrix of the Mahalanobis distance is singular or not positive \
                 definite. Drop constant and dependent features, or pass a pseudo-inverse as VI."
                    .into(),
            ));
        }
        Self::from_factor(x, |k, j| vectors.row(k)[j] / values[k].sqrt() / scales[j])
    }

    /// As [`RowMap::from_covariance`], for the sample covariance of the rows of `x`.
    ///
    /// # Errors
    ///
    /// Fails unless `x` is finite, and that matrix is positive definite.
    pub fn from_sample(x: Data, ctx: Context) -> Result<Self> {
        Self::from_covariance(x, covariance(x, ctx)?.view(), ctx)
    }

    fn from_factor(x: Data, entry: impl Fn(usize, usize) -> f64) -> Result<Self> {
        let d = x.n_cols();
        let mut rows = Block::default();
        rows.load(
            tabulate(d, d, entry)?.view().into(),
            &RowSelection::Range(0..d),
            LoadMode::PLAIN,
        );
        let origin = origin::for_dense_rows(x, Weights::new(None, x.n_rows())?);
        Ok(Self { whitening: Some(Whitening { origin, factor: PackedRows::new(&rows, false) }) })
    }

    /// The image of each row of `x`.
    ///
    /// # Errors
    ///
    /// Fails if `x` is not finite or has the wrong width, or if the result does not fit in memory.
    pub fn apply(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        let n = x.n_rows();
        let d = x.n_cols();
        x.check_queries(self.whitening.as_ref().map_or(d, |map| map.origin.len()), ctx)?;
        let mut points = dense_rows(x)?;

        let row_cost = if self.whitening.is_some() { d * d } else { 4 * d };
        let task_rows = rows_per_task(row_cost).max(MIN_TASK_ROWS);
        let tasks = chunks(n, task_rows).zip(points.chunks_mut(task_rows));
        ctx.for_work(n.saturating_mul(row_cost)).for_each(tasks, |(rows, out)| {
            match &self.whitening {
                Some(whitening) => whitening.apply(x, &RowSelection::Range(rows), out)?,
                None => rows.zip(out.chunks_exact_mut(d)).for_each(|(i, out)| center(x, i, out)),
            }
            check_overflow("A distance", out)
        })?;
        Ok(points)
    }
}

impl Whitening {
    fn apply(&self, x: Data, rows: &RowSelection, out: &mut [f64]) -> Result<()> {
        let mut shifted = Block::default();
        shifted.load(x, rows, LoadMode::Dense { origin: Some(&self.origin), scale: 1.0 });
        let stride = self.factor.stride();
        let mut products = memory::zeros(rows.len() * stride)?;
        self.factor.dot_products(&shifted, &mut products);
        for (out, padded) in out.chunks_exact_mut(x.n_cols()).zip(products.chunks_exact(stride)) {
            out.copy_from_slice(&padded[..out.len()]);
        }
        Ok(())
    }
}

/// Writes row `i` less its mean.
fn center(x: Data, i: usize, out: &mut [f64]) {
    x.read_row(i, out);
    // The first pass leaves a constant row exactly zero, and the second removes its rounding.
    let first = out[0];
    let rough_mean = first + out.iter().map(|value| value - first).sum::<f64>() / out.len() as f64;
    out.iter_mut().for_each(|value| *value -= rough_mean);
    let residual = vector::sum(out) / out.len() as f64;
    out.iter_mut().for_each(|value| *value -= residual);
}

fn dense_rows(x: Data) -> Result<Matrix<f64>> {
    let what = "The dense copy of X that this metric needs";
    Matrix::zeros(x.n_rows(), x.n_cols(), what, "Use fewer features, or another metric.")
}

fn check_operands(
    x: Data,
    name: &'static str,
    matrix: MatrixView<f64>,
    ctx: Context,
) -> Result<()> {
    x.check_finite("X", ctx)?;
    require_size("the number of rows of the Mahalanobis matrix", matrix.n_rows(), x.n_cols())?;
    require_size("the number of columns of the Mahalanobis matrix", matrix.n_cols(), x.n_cols())?;
    check_finite(name, matrix.values())
}

/// The scales that give a matrix a unit diagonal, so that the units of the features cost no digits.
fn root_diagonal(matrix: MatrixView<f64>) -> Vec<f64> {
    let diagonal = matrix.rows().enumerate().map(|(j, row)| row[j]);
    diagonal.map(|value| if value > 0.0 { value.sqrt() } else { 1.0 }).collect()
}

/// The spectrum of the symmetric part of `matrix`, with its rows and columns divided by `scales`.
fn scaled_spectrum(matrix: MatrixView<f64>, scales: &[f64], ctx: Context) -> Result<Spectrum> {
    let entry =
        |i: usize, j: usize| matrix.row(i)[j].midpoint(matrix.row(j)[i]) / scales[i] / scales[j];
    symmetric_eigen(tabulate(scales.len(), scales.len(), entry)?.view(), ctx)
}

/// Calls `each` with the index of every row of `x`, and its deviations from the columns' means.
fn for_each_deviation(x: Data, ctx: Context, each: &mut dyn FnMut(usize, &[f64])) -> Result<()> {
    x.check_finite("X", ctx)?;
    let n = x.n_rows();
    require(n > 1, "the number of samples", "at least 2 to estimate a variance", n)?;

    let origin = origin::for_dense_rows(x, Weights::new(None, n)?);
    let mut row = memory::zeros(x.n_cols())?;
    let mut for_each_shifted = |each: &mut dyn FnMut(usize, &mut [f64])| -> Result<()> {
        for rows in chunks(n, rows_per_task(x.n_cols())) {
            ctx.check_interrupt()?;
            for i in rows {
                x.read_row(i, &mut row);
                vector::add_scaled(&mut row, -1.0, &origin);
                each(i, &mut row);
            }
        }
        Ok(())
    };

    let mut means = memory::zeros(x.n_cols())?;
    for_each_shifted(&mut |_, row| vector::add_scaled(&mut means, 1.0, row))?;
    means.iter_mut().for_each(|sum| *sum /= n as f64);
    for_each_shifted(&mut |i, row| {
        vector::add_scaled(row, -1.0, &means);
        each(i, row);
    })
}

/// The sample covariance matrix of the columns of `x`.
fn covariance(x: Data, ctx: Context) -> Result<Matrix<f64>> {
    let mut deviations = dense_rows(x)?;
    for_each_deviation(x, ctx, &mut |i, row| deviations.row_mut(i).copy_from_slice(row))?;
    let mut covariance = row_gram_matrix(deviations.view().strided().transposed(), ctx)?;
    vector::scale(1.0 / (x.n_rows() - 1) as f64, covariance.values_mut());
    check_overflow("A covariance", covariance.values())?;
    Ok(covariance)
}

/// The sample variance of each column of `x`, by which the standardised Euclidean distance divides.
#[cfg(feature = "python")]
pub(crate) fn variances(x: Data, ctx: Context) -> Result<Vec<f64>> {
    let mut sums = memory::zeros::<f64>(x.n_cols())?;
    for_each_deviation(x, ctx, &mut |_, row| {
        sums.iter_mut().zip(row).for_each(|(sum, deviation)| *sum += deviation * deviation);
    })?;
    vector::scale(1.0 / (x.n_rows() - 1) as f64, &mut sums);
    check_overflow("A variance", &sums)?;
    Ok(sums)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Metric;
    use crate::spatial::naive;
    use crate::testing::{self, Hazard};

    #[test]
    fn whitened_rows_are_at_their_mahalanobis_distances() {
        let ctx = Context::default();
        let precision = MatrixView::new(&[2.0, 1.0, 0.0, 1.0, 3.0, -1.0, 0.0, -1.0, 1.0], 3, 3);
        let precision = precision.unwrap();
        for hazard in Hazard::ALL {
            let values = testing::table(hazard, 29, 3, 0);
            for x in testing::layouts(&values) {
                let map = RowMap::from_precision(x.view(), precision, ctx).unwrap();
                let points = map.apply(x.view(), ctx).unwrap();
                for i in 1..values.n_rows() {
                    let gap = |j: usize| values.row(i)[j] - values.row(0)[j];
                    let term = |k: usize| gap(k / 3) * precision.values()[k] * gap(k % 3);
                    let found = naive::distance(Metric::Euclidean, points.row(i), points.row(0));
                    naive::assert_same_distance(found, (0..9).map(term).sum::<f64>().sqrt());
                }
            }
        }
    }
}
