//! Kernel values between dense rows, straight from their formulas.
//!
//! The tiled product first copies both of its operands, and for a few queries or for very wide rows
//! that takes longer than the arithmetic. Here the rows are read where they lie, in bands of
//! columns that stay in the L1 cache. A value costs O(d), and is summed in `f64`. Its bits depend
//! on its two rows alone, and differ from the tiles' by rounding.

use std::ops::Range;

use super::kernel::Kernel;
use crate::data::typed;
use crate::parallel::chunks;
use crate::simd::term::{Product, SquaredDifference, Term};
use crate::simd::{Simd, SimdBase, lanes, load, load_f64, splat, vectorized};
use crate::{Context, Data, Float, Matrix, Result, Rows};

/// The rows that share each load of a query. With two sums each, they fit in sixteen registers.
const GROUP_ROWS: usize = 4;

/// The columns in a band, of which a group of rows has 16 KiB.
const BAND_COLUMNS: usize = 512;

/// The most rows in a task, all of which meet a band of the queries while it is in the L2 cache.
const MAX_TASK_ROWS: usize = 32;

/// The kernel between two sets of dense rows.
#[derive(Clone, Copy)]
pub(super) struct Formula<'a> {
    pub kernel: Kernel,
    pub rows: Data<'a>,
    pub queries: Data<'a>,
    /// The point that both are centred on. It is empty if they are not centred.
    pub origin: &'a [f64],
}

impl Formula<'_> {
    /// A table with a row for each of the rows, and a column for each of some `queries`.
    pub fn table(&self, queries: Range<usize>, ctx: Context) -> Result<Matrix<f64>> {
        self.partial_table(queries.len(), &|_| queries.clone(), ctx)
    }

    /// The table of rows that are their own queries. One triangle is computed, and then mirrored.
    pub fn symmetric_table(&self, ctx: Context) -> Result<Matrix<f64>> {
        let n_rows = self.rows.n_rows();
        let mut table = self.partial_table(n_rows, &|rows| 0..rows.end, ctx)?;
        for i in 0..n_rows {
            for j in 0..i {
                table.row_mut(j)[i] = table.row(i)[j];
            }
        }
        Ok(table)
    }

    /// A table in which each group of rows begins with its values for the `queries_of` that group.
    fn partial_table(
        &self,
        n_columns: usize,
        queries_of: &(dyn Fn(Range<usize>) -> Range<usize> + Sync),
        ctx: Context,
    ) -> Result<Matrix<f64>> {
        let n_rows = self.rows.n_rows();
        let mut table = Matrix::zeros(n_rows, n_columns, "The kernel matrix", "Use fewer rows.")?;
        let ctx = ctx.for_work(n_rows * n_columns * self.rows.n_cols());
        let task_size = (n_rows / (4 * ctx.threads())).clamp(1, MAX_TASK_ROWS);
        let task_size = task_size.next_multiple_of(GROUP_ROWS);

        // In a triangle the last tasks are the longest, so they start first.
        let tasks = Vec::from_iter(chunks(n_rows, task_size).zip(table.chunks_mut(task_size)));
        ctx.for_each(tasks.into_iter().rev(), |(rows, out)| {
            for band in chunks(self.rows.n_cols(), BAND_COLUMNS) {
                ctx.check_interrupt()?;
                for (group, sums) in out.chunks_mut(GROUP_ROWS * n_columns).enumerate() {
                    let first = rows.start + group * GROUP_ROWS;
                    let rows = first..rows.end.min(first + GROUP_ROWS);
                    let tile = Tile { queries: queries_of(rows.clone()), rows, band: band.clone() };
                    typed!(self.rows, x => typed!(self.queries, q => self.add(x, q, &tile, sums)));
                }
            }
            out.iter_mut().for_each(|sum| *sum = self.kernel.of_sum(*sum));
            Ok(())
        })?;
        Ok(table)
    }

    fn add<T: Float, Q: Float>(&self, x: Rows<T>, queries: Rows<Q>, tile: &Tile, sums: &mut [f64]) {
        let origin = self.origin.get(tile.band.clone());
        if self.kernel.is_gaussian() {
            vectorized!(simd => tile.add::<_, _, _, SquaredDifference>(simd, x, queries, None, sums));
        } else {
            vectorized!(simd => tile.add::<_, _, _, Product>(simd, x, queries, origin, sums));
        }
    }
}

/// A group of rows, its queries, and a band of their columns.
struct Tile {
    rows: Range<usize>,
    queries: Range<usize>,
    band: Range<usize>,
}

impl Tile {
    /// Adds the terms `K` of the band to `sums`, which has a row for each row of the group.
    #[inline(always)]
    fn add<S: Simd, T: Float, Q: Float, K: Term>(
        &self,
        simd: S,
        x: Rows<T>,
        queries: Rows<Q>,
        origin: Option<&[f64]>,
        sums: &mut [f64],
    ) {
        // A short group repeats its last row.
        let mut rows: [&[T]; GROUP_ROWS] = [&[]; GROUP_ROWS];
        for (row, i) in rows.iter_mut().zip(self.rows.start..) {
            *row = &x.row(i.min(self.rows.end - 1)).values()[self.band.clone()];
        }
        let stride = sums.len() / self.rows.len();
        for (column, query) in self.queries.clone().enumerate() {
            let query = &queries.row(query).values()[self.band.clone()];
            let totals = match origin {
                Some(origin) => sum_terms::<S, T, Q, K, true>(simd, rows, query, origin),
                None => sum_terms::<S, T, Q, K, false>(simd, rows, query, &[]),
            };
            for (i, total) in totals.into_iter().enumerate().take(self.rows.len()) {
                sums[i * stride + column] += total;
            }
        }
    }
}

/// The sum of the terms `K` of the `query` with each of the `rows`, about the `origin` if there is
/// one.
#[inline(always)]
fn sum_terms<S: Simd, T: Float, Q: Float, K: Term, const HAS_ORIGIN: bool>(
    simd: S,
    rows: [&[T]; GROUP_ROWS],
    query: &[Q],
    origin: &[f64],
) -> [f64; GROUP_ROWS] {
    let n_lanes = lanes::<S, f64>();
    let step = 2 * n_lanes;
    let len = query.len();
    assert!(rows.iter().all(|row| row.len() == len) && (!HAS_ORIGIN || origin.len() == len));

    let zero = splat(simd, 0.0);
    let mut sums = [[zero; 2]; GROUP_ROWS];
    let mut first = 0;
    while first + step <= len {
        for half in 0..2 {
            let columns = first + half * n_lanes..first + (half + 1) * n_lanes;
            let origin = if HAS_ORIGIN { load(simd, &origin[columns.clone()]) } else { zero };
            let query = load_f64(simd, &query[columns.clone()]) - origin;
            for (sums, row) in sums.iter_mut().zip(rows) {
                sums[half] =
                    K::add(sums[half], load_f64(simd, &row[columns.clone()]) - origin, query);
            }
        }
        first += step;
    }

    let mut totals = [0.0; GROUP_ROWS];
    for (total, sums) in totals.iter_mut().zip(&sums) {
        *total = (sums[0] + sums[1]).reduce_sum();
    }
    // A term is defined on vectors only, so each value that is left over is broadcast.
    for j in first..len {
        let origin = if HAS_ORIGIN { origin[j] } else { 0.0 };
        let query = splat(simd, query[j].f64() - origin);
        for (total, row) in totals.iter_mut().zip(rows) {
            *total = K::add(splat(simd, *total), splat(simd, row[j].f64() - origin), query)[0];
        }
    }
    totals
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, Hazard};

    #[test]
    fn tables_match_a_plain_loop() {
        const N_ROWS: usize = 11;
        const N_COLS: usize = BAND_COLUMNS + 37;
        let ctx = Context::with_threads(1);
        for hazard in Hazard::ALL {
            let table = testing::table(hazard, N_ROWS, N_COLS, 1);
            let kernels = [
                (Kernel::Gaussian { gamma: 1e-3 }, &[][..]),
                (Kernel::Polynomial { gamma: 1e-3, coef0: 1.0, degree: 3 }, &[]),
                (Kernel::Linear, table.row(2)),
            ];
            for (kernel, origin) in kernels {
                let centre = |i: usize, j: usize| table.row(i)[j] - origin.get(j).unwrap_or(&0.0);
                let x = Matrix::from_fn(N_ROWS, N_COLS, centre);
                let naive = |i: usize, j: usize| kernel.naive(x.row(i), x.row(j));
                let whole = Matrix::from_fn(N_ROWS, N_ROWS, naive);
                let part = Matrix::from_fn(N_ROWS, 3, |i, j| naive(i, 4 + j));

                for rows in &testing::layouts(&table)[..2] {
                    let queries = table.view().into();
                    let formula = Formula { kernel, rows: rows.view(), queries, origin };
                    let found = formula.symmetric_table(ctx).unwrap();
                    testing::assert_close(found.values(), whole.values(), 1e-11);
                    let found = formula.table(4..7, ctx).unwrap();
                    testing::assert_close(found.values(), part.values(), 1e-11);
                }
            }
        }
    }
}
