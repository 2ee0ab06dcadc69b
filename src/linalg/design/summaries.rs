//! What solvers ask about a design matrix besides its products: the norms of its rows, the moments
//! of its columns, and a copy that can be read by columns. Each takes one pass over the data.

use super::matrix::Design;
use crate::data::{Row, RowSelection, median, typed};
use crate::parallel::chunks;
use crate::simd::vectorized;
use crate::{Context, Csr, Float, Result, Rows, memory};

/// A row is an outlier if its squared norm is this many times the median. At a hundredth of this,
/// an L1 fit by coordinate descent already takes hundreds of Newton steps.
const OUTLIER_RATIO: f64 = 1e5;

/// The rows in a batch of moments: enough to hide the cost of starting one.
const BATCH_ROWS: usize = 256;

/// The bytes of one entry of a sparse matrix: an `f64` and a `u32` index.
const ENTRY_BYTES: f64 = 12.0;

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
        let batch_work = BATCH_ROWS * self.x.row_cost() * k;
        ctx.sum(chunks(rows.len(), BATCH_ROWS), batch_work, 2 * half_len, add_batch)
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
        let batch_work = BATCH_ROWS * self.x.row_cost();
        ctx.sum(chunks(rows.len(), BATCH_ROWS), batch_work, 2 * self.width() + 1, add_batch)
    }

    /// A sparse copy of Aᵀ, whose rows are the columns of A.
    pub fn to_sparse_columns(self) -> Result<Csr<f64>> {
        let n_rows = self.x.n_rows();
        let n_entries = n_rows as f64 * (self.x.density() * self.width() as f64 + 1.0);
        memory::ensure_room(
            ENTRY_BYTES * n_entries,
            "A copy of X by columns",
            "Use an L2 penalty.",
        )?;

        let mut starts: Vec<usize> = memory::zeros(self.width() + 1)?;
        for i in 0..n_rows {
            self.for_each_entry(i, |j, value| starts[j] += usize::from(value != 0.0));
        }
        for j in 1..starts.len() {
            starts[j] += starts[j - 1];
        }

        let mut rows = memory::zeros(starts[self.width()])?;
        let mut values = memory::zeros(rows.len())?;
        // Filling from the back turns each column's end into its start.
        for i in (0..n_rows).rev() {
            self.for_each_entry(i, |j, value| {
                if value != 0.0 {
                    starts[j] -= 1;
                    rows[starts[j]] = i as u32;
                    values[starts[j]] = value;
                }
            });
        }
        Ok(Csr::from_parts(starts, rows, values, n_rows))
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
    use crate::linalg::design::fixtures::{for_each_design, naive_product, random_values};
    use crate::testing::{self, Hazard, assert_close, csr, table};
    use crate::{Data, Matrix};

    #[test]
    fn moments_and_the_copy_by_columns_match_the_definition() {
        let weights = random_values(9, 2);
        for_each_design(9, 4, |design, explicit| {
            let columns = explicit.transposed();
            assert_eq!(design.to_sparse_columns().unwrap(), csr(&columns));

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
    fn only_a_wild_row_is_an_outlier() {
        for hazard in Hazard::ALL {
            let x = table(hazard, 20, 3, 0);
            let found = Design::uncentered(Data::from(x.view()), 1.0).has_outlier_row().unwrap();
            assert_eq!(found, hazard == Hazard::WildRow);
        }
    }
}
