//! What solvers ask about a design matrix besides its products: the norms and the Gram matrix of
//! its rows, and the moments of its columns. Each takes one pass over the data.

use std::ops::Range;

use super::matrix::Design;
use crate::data::{Row, RowSelection, median, typed};
use crate::linalg::dense::row_gram_matrix;
use crate::parallel::chunks;
use crate::simd::vector::add_scaled;
use crate::simd::{prefetch_all, vectorized};
use crate::{Context, Float, Matrix, MatrixView, Result, Rows, memory};

/// A row is an outlier if its squared norm is this many times the median. At a hundredth of this,
/// an L1 fit by coordinate descent already takes hundreds of Newton steps.
const OUTLIER_RATIO: f64 = 1e5;

/// The rows in a batch of moments: enough to hide the cost of starting one.
const BATCH_ROWS: usize = 256;

/// Dense rows are prefetched this far ahead, up to a length at which the processor does it well by
/// itself. Heuristics.
const PREFETCH_ROWS: usize = 2;
const MAX_PREFETCHED_VALUES: usize = 1024;

/// The columns in a band of the rows' Gram matrix: enough to hide the cost of adding its sums.
const BAND_COLUMNS: usize = 512;

impl Design<'_> {
    /// The squared norm of each row.
    pub fn squared_row_norms(&self) -> Result<Vec<f64>> {
        let squared_norm = |i| {
            let mut sum = 0.0;
            self.for_each_entry(i, |_, value| sum += value * value);
            sum
        };
        memory::collect((0..self.x.n_rows()).map(squared_norm))
    }

    /// The Gram matrix of the rows of a dense X, minus the origin. The constant column is left out.
    pub fn row_gram_matrix(&self, ctx: Context) -> Result<Matrix<f64>> {
        let n_rows = self.x.n_rows();
        let add_band = |block: &mut Vec<f64>, band: Range<usize>, sums: &mut [f64]| {
            memory::resize(block, n_rows * band.len(), 0.0)?;
            typed!(self.x, x => vectorized!(_simd => copy_band(self, x, band.clone(), block)));
            let block = MatrixView::from_prefix(block, n_rows, band.len());
            add_scaled(sums, 1.0, row_gram_matrix(block.strided(), ctx)?.values());
            Ok(())
        };
        let bands = chunks(self.x.n_cols(), BAND_COLUMNS);
        let len = n_rows * n_rows;
        Matrix::new(ctx.sum(bands, len * BAND_COLUMNS / 8, len, add_band)?, n_rows, n_rows)
    }

    /// Whether the norm of some row is far above the median. Rows at the origin are not counted.
    pub fn has_outlier_row(&self) -> Result<bool> {
        let mut squares = self.squared_row_norms()?;
        squares.retain(|&square| square > self.constant.powi(2));
        let largest = squares.iter().copied().fold(0.0, f64::max);
        Ok(!squares.is_empty() && largest > OUTLIER_RATIO * median(squares))
    }

    /// The weighted first and second moments of the columns over some `rows`, for each of `k`
    /// outputs. `weight(row, output)` gives the weights w.
    ///
    /// The first half of the result holds Σ w a, and the second half Σ w a². Each half has a row of
    /// `k` for each column a.
    pub fn column_moments(
        &self,
        rows: &RowSelection,
        k: usize,
        weight: &(dyn Fn(usize, usize) -> f64 + Sync),
        ctx: Context,
    ) -> Result<Vec<f64>> {
        let half_len = self.width() * k;
        let add_batch = |row_weights: &mut Vec<f64>, batch, moments: &mut [f64]| {
            let (sums, squares) = moments.split_at_mut(half_len);
            if k == 1 {
                let batch = rows.slice(batch);
                typed!(self.x, x => vectorized!(_simd => add_moments(self, x, &batch, weight, sums, squares)));
                return Ok(());
            }
            for i in rows.slice(batch).iter() {
                row_weights.clear();
                row_weights.extend((0..k).map(|output| weight(i, output)));
                self.for_each_entry(i, |j, value| {
                    let of_column = sums[j * k..].iter_mut().zip(&mut squares[j * k..]);
                    for (weight, (sum, square)) in row_weights.iter().zip(of_column) {
                        *sum += weight * value;
                        *square += weight * value * value;
                    }
                });
            }
            Ok(())
        };
        self.sum_batches(rows, BATCH_ROWS, 2 * self.x.row_cost() * k, 2 * half_len, add_batch, ctx)
    }

    /// Sums over some `rows`, each with a `factor` f that is not negative: Σ f |a| for each column
    /// a; then for each column, Σ f where a is not zero; and last, Σ f. They come in one vector, so
    /// that the sums of several partitions of the rows can be added.
    pub fn absolute_moments(
        &self,
        rows: &RowSelection,
        factor: &(dyn Fn(usize) -> f64 + Sync),
        ctx: Context,
    ) -> Result<Vec<f64>> {
        let add_batch = |(): &mut (), batch, sums: &mut [f64]| {
            let batch = rows.slice(batch);
            typed!(self.x, x => vectorized!(_simd => add_absolute_moments(self, x, &batch, factor, sums)));
            Ok(())
        };
        self.sum_batches(
            rows,
            BATCH_ROWS,
            2 * self.x.row_cost(),
            2 * self.width() + 1,
            add_batch,
            ctx,
        )
    }
}

/// Writes a `band` of the columns of dense rows to `block`, row by row.
#[inline(always)]
fn copy_band<T: Float>(design: &Design, x: Rows<T>, band: Range<usize>, block: &mut [f64]) {
    let zeros = [0.0; BAND_COLUMNS];
    let origin = design.origin.map_or(&zeros[..], |origin| &origin[band.clone()]);
    for (i, out) in block.chunks_exact_mut(band.len()).enumerate() {
        let values = &x.row(i).values()[band.clone()];
        for (out, (value, origin)) in out.iter_mut().zip(values.iter().zip(origin)) {
            *out = value.f64() - origin;
        }
    }
}

/// Adds the [`Design::column_moments`] of some `rows` of `x`, for one output.
#[inline(always)]
fn add_moments<T: Float>(
    design: &Design,
    x: Rows<T>,
    rows: &RowSelection,
    weight: &(dyn Fn(usize, usize) -> f64 + Sync),
    sums: &mut [f64],
    squares: &mut [f64],
) {
    let last = design.width() - 1;
    for i in rows.iter() {
        let weight = weight(i, 0);
        if let (Row::Dense(values), Some(origin)) = (x.row(i), design.origin) {
            let columns = sums.iter_mut().zip(squares.iter_mut());
            for ((sum, square), (value, origin)) in columns.zip(values.iter().zip(origin)) {
                add_powers(sum, square, weight, value.f64() - origin);
            }
        } else {
            design.for_each_feature(
                x.row(i),
                #[inline(always)]
                |j, value| add_powers(&mut sums[j], &mut squares[j], weight, value),
            );
        }
        add_powers(&mut sums[last], &mut squares[last], weight, design.constant);
    }
}

#[inline(always)]
fn add_powers(sum: &mut f64, square: &mut f64, weight: f64, value: f64) {
    *sum += weight * value;
    *square += weight * value * value;
}

/// Adds the [`Design::absolute_moments`] of some `rows` of `x` to the `sums`.
#[inline(always)]
fn add_absolute_moments<T: Float>(
    design: &Design,
    x: Rows<T>,
    rows: &RowSelection,
    factor: &(dyn Fn(usize) -> f64 + Sync),
    sums: &mut [f64],
) {
    let width = design.width();
    let (magnitudes, masses) = sums.split_at_mut(width);
    let mut total = 0.0;
    for i in rows.iter() {
        let factor = factor(i);
        total += factor;
        if !design.x.is_sparse() && i + PREFETCH_ROWS < design.x.n_rows() {
            let upcoming = x.row(i + PREFETCH_ROWS).values();
            prefetch_all(&upcoming[..upcoming.len().min(MAX_PREFETCHED_VALUES)]);
        }
        let columns = magnitudes.iter_mut().zip(masses.iter_mut());
        match (x.row(i), design.origin) {
            (Row::Dense(values), None) => {
                for ((magnitude, mass), value) in columns.zip(values) {
                    add_value(magnitude, mass, factor, value.f64());
                }
            }
            (Row::Dense(values), Some(origin)) => {
                for ((magnitude, mass), (value, origin)) in columns.zip(values.iter().zip(origin)) {
                    add_value(magnitude, mass, factor, value.f64() - origin);
                }
            }
            (row, _) => design.for_each_feature(
                row,
                #[inline(always)]
                |j, value| add_value(&mut magnitudes[j], &mut masses[j], factor, value),
            ),
        }
    }

    // The constant column, and then Σ f.
    magnitudes[width - 1] += total * design.constant;
    masses[width - 1] += total;
    masses[width] += total;
}

#[inline(always)]
fn add_value(magnitude: &mut f64, mass: &mut f64, factor: f64, value: f64) {
    *magnitude += factor * value.abs();
    *mass += if value != 0.0 { factor } else { 0.0 };
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Data;
    use crate::linalg::design::fixtures::{for_each_design, naive_product, random_values};
    use crate::testing::{self, Hazard, assert_close, table};

    #[test]
    fn moments_match_the_definition() {
        let weights = random_values(9, 2);
        for_each_design(9, 4, |design, explicit| {
            let columns = explicit.transposed();
            let squares = Matrix::from_fn(5, 9, |j, i| columns.row(j)[i].powi(2));
            let weight = |i: usize, output: usize| weights[2 * i + output];
            let rows = RowSelection::Range(0..9);
            let moments = design.column_moments(&rows, 2, &weight, Context::default()).unwrap();
            assert_close(&moments[..10], &naive_product(columns.view(), &weights), 1e-13);
            assert_close(&moments[10..], &naive_product(squares.view(), &weights), 1e-13);
        });
    }

    #[test]
    fn absolute_moments_match_a_plain_loop() {
        let n_rows = 261;
        let factors = testing::weights(n_rows, 2);
        for hazard in Hazard::ALL {
            let x = table(hazard, n_rows, 11, 1);
            for (data, shift) in testing::layouts(&x).iter().zip([1.0, 0.0, 0.0, 0.0]) {
                let origin = [shift; 11];
                let mut expected = vec![0.0; 25];
                for (row, factor) in x.view().rows().zip(&factors) {
                    for (j, value) in row.iter().map(|value| value - shift).chain([1.0]).enumerate()
                    {
                        expected[j] += factor * value.abs();
                        expected[12 + j] += factor * f64::from(value != 0.0);
                    }
                    expected[24] += factor;
                }

                let design = Design::centered_on(data.view(), &origin);
                let rows = RowSelection::Range(0..n_rows);
                let found = design.absolute_moments(&rows, &|i| factors[i], Context::default());
                for (found, expected) in found.unwrap().into_iter().zip(expected) {
                    assert_close(&[found], &[expected], 1e-12);
                }
            }
        }
    }

    #[test]
    fn the_gram_matrix_of_the_rows_matches_the_definition() {
        let n_features = BAND_COLUMNS + 3;
        for_each_design(5, n_features, |design, explicit| {
            if !design.x.is_sparse() {
                let rows = Matrix::from_fn(5, n_features, |i, j| explicit.row(i)[j]);
                let expected = naive_product(rows.view(), rows.view().transposed().values());
                let found = design.row_gram_matrix(Context::default()).unwrap();
                assert_close(found.values(), &expected, 1e-12);
            }
        });
    }

    #[test]
    fn only_a_wild_row_is_an_outlier() {
        for hazard in Hazard::ALL {
            let x = table(hazard, 20, 3, 0);
            let found = Design::uncentered(Data::from(x.view()), 1.0).has_outlier_row().unwrap();
            assert_eq!(found, hazard == Hazard::WildRow);
        }
    }
}
