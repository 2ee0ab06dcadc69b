//! The rows C B + m: combinations of the rows of a basis B, about a point m, at k d multiply-adds
//! each for k rows of d entries.
//!
//! The basis is taken a *band* of columns at a time, so that the band and the results that it gives
//! stay in cache however long the rows are. The sums have the precision of the result.

use std::ops::Range;

use super::rounding::{check_finite, round};
use crate::data::RowSelection;
use crate::data::block::{Block, LoadMode};
use crate::parallel::{chunks, rows_per_task};
use crate::simd::product::{Strided, TILE_HEIGHT, multiply, round_up_to_lanes};
use crate::simd::{Aligned, Simd, lanes, load, store, vectorized};
use crate::{Context, Data, Float, Matrix, MatrixView, Result, memory};

/// With fewer rows than this, packing the basis takes longer than it saves. A heuristic.
const MIN_ROWS_TO_PACK: usize = 3;

/// The columns of a band that is read in place: enough for the prefetcher to follow each row.
const UNPACKED_BAND_COLUMNS: usize = 2048;

/// The values of a packed band, and the most results that it gives at once. Both are heuristics,
/// which keep them in the second-level and the first-level cache.
const PACKED_BAND_VALUES: usize = 1 << 14;
const TILE_VALUES: usize = 1 << 11;

/// The least and the most columns of a packed band. Heuristics.
const BAND_COLUMNS: Range<usize> = 64..512;

/// Each task packs the whole basis, so it takes this many rows if there are enough. A heuristic.
const MIN_TASK_ROWS: usize = 192;

/// In `f32`, a smaller entry of the basis, whose rows have unit length, is flushed to zero. It is
/// negligible, and its products could be subnormal numbers, which are slow.
const FLUSH_TO_ZERO: f64 = 1e-30;

/// `coefficients` times `basis`, plus `origin` in each row, as `O`. Column c of the coefficients is
/// first multiplied by `units[c]`.
pub(crate) fn combine_rows<B: Float, O: Float>(
    coefficients: Data,
    units: &[f64],
    basis: MatrixView<B>,
    origin: &[f64],
    ctx: Context,
) -> Result<Matrix<O>> {
    coefficients.check_finite("X", ctx)?;
    let n_rows = coefficients.n_rows();
    let mut out = Matrix::for_results(n_rows, origin.len())?;
    let combination = Combination { coefficients, units, basis, origin };
    // Writing a result to fresh memory costs about as much as this many multiply-adds in a tile.
    const WRITE_COST: usize = 16;
    let row_work = origin.len() * (basis.n_rows() + WRITE_COST);

    if n_rows < MIN_ROWS_TO_PACK {
        for i in 0..n_rows {
            combination.write_row(i, out.row_mut(i), ctx.for_work(basis.values().len()))?;
        }
    } else {
        // No result depends on how the rows are divided.
        let ctx = ctx.for_work(n_rows.saturating_mul(row_work) / 8);
        let task_rows = rows_per_task(row_work).max(MIN_TASK_ROWS);
        let task_rows = task_rows.min(n_rows.div_ceil(ctx.threads())).next_multiple_of(TILE_HEIGHT);
        let tasks = chunks(n_rows, task_rows).zip(out.chunks_mut(task_rows));
        ctx.for_each_with(tasks, Scratch::default, |scratch, (rows, out)| {
            combination.write_rows(rows, out, scratch, ctx)
        })?;
    }
    Ok(out)
}

#[derive(Clone, Copy)]
struct Combination<'a, B> {
    coefficients: Data<'a>,
    units: &'a [f64],
    basis: MatrixView<'a, B>,
    origin: &'a [f64],
}

#[derive(Default)]
struct Scratch<O: Float> {
    coefficients: Block<O>,
    /// A band of the basis, with that of the origin as a last row. The rows are whole vectors.
    band: Aligned<O>,
    /// Some rows of results, padded as the band is.
    tile: Aligned<O>,
}

impl<B: Float> Combination<'_, B> {
    /// Writes the combination of row `i`, and shares its bands among the threads.
    fn write_row<O: Float>(self, i: usize, out: &mut [O], ctx: Context) -> Result<()> {
        let mut coefficients = memory::zeros(self.basis.n_rows())?;
        self.coefficients.read_row(i, &mut coefficients);
        coefficients.iter_mut().zip(self.units).for_each(|(value, unit)| *value *= unit);

        let bands = chunks(out.len(), UNPACKED_BAND_COLUMNS);
        let tasks = bands.zip(out.chunks_mut(UNPACKED_BAND_COLUMNS));
        ctx.for_each(tasks, |(columns, out)| {
            let mut sums = memory::copy(&self.origin[columns.clone()])?;
            vectorized!(_simd => self.add_band(&coefficients, columns, &mut sums));
            round(&sums, out)
        })
    }

    #[inline(always)]
    fn add_band(self, coefficients: &[f64], columns: Range<usize>, sums: &mut [f64]) {
        // Rows go four at a time, to share the loads and stores of the sums.
        let len = sums.len();
        let band = |c: usize| &self.basis.row(c)[columns.start..][..len];
        let (fours, rest) = coefficients.as_chunks::<4>();
        for (four, &[p, q, r, s]) in fours.iter().enumerate() {
            let [a, b, c, d] = [0, 1, 2, 3].map(|offset| band(4 * four + offset));
            for j in 0..len {
                sums[j] += (p * a[j].f64() + q * b[j].f64()) + (r * c[j].f64() + s * d[j].f64());
            }
        }
        for (c, coefficient) in (4 * fours.len()..).zip(rest) {
            sums.iter_mut().zip(band(c)).for_each(|(sum, value)| *sum += coefficient * value.f64());
        }
    }

    /// Writes the combinations of some `rows`.
    fn write_rows<O: Float>(
        self,
        rows: Range<usize>,
        out: &mut [O],
        scratch: &mut Scratch<O>,
        ctx: Context,
    ) -> Result<()> {
        let depth = self.basis.n_rows();
        let n_cols = self.basis.n_cols();
        let left = match self.coefficients.as_dense::<O>() {
            Some(all) => all.strided().rows(rows),
            None => {
                let rows = RowSelection::Range(rows);
                scratch.coefficients.load(self.coefficients, &rows, LoadMode::PLAIN);
                scratch.coefficients.dense().strided()
            }
        };

        let band_columns = (PACKED_BAND_VALUES / depth.max(1)).next_power_of_two();
        for columns in chunks(n_cols, band_columns.clamp(BAND_COLUMNS.start, BAND_COLUMNS.end)) {
            ctx.check_interrupt()?;
            let stride = round_up_to_lanes::<O>(columns.len());
            let band = scratch.band.prefix_mut((depth + 1) * stride);
            vectorized!(_simd => self.pack(columns.clone(), band));
            let band = MatrixView::from_prefix(band, depth + 1, stride);

            let tile_rows = (TILE_VALUES / stride).next_multiple_of(TILE_HEIGHT);
            for rows in chunks(left.n_rows, tile_rows) {
                let tile = scratch.tile.prefix_mut(rows.len() * stride);
                let out = &mut out[rows.start * n_cols + columns.start..];
                vectorized!(simd => multiply_band(simd, left.rows(rows.clone()), band, tile));
                check_finite(tile)?;
                if columns.len() == n_cols {
                    let out = &mut out[..rows.len() * n_cols];
                    vectorized!(simd => close_up(simd, tile, n_cols, out));
                } else {
                    for (row, out) in tile.chunks_exact(stride).zip(out.chunks_mut(n_cols)) {
                        out[..columns.len()].copy_from_slice(&row[..columns.len()]);
                    }
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn pack<O: Float>(self, columns: Range<usize>, band: &mut [O]) {
        let negligible = if O::IS_F32 { FLUSH_TO_ZERO } else { 0.0 };
        let stride = band.len() / (self.basis.n_rows() + 1);
        let (of_basis, of_origin) = band.split_at_mut(band.len() - stride);

        let rows = self.basis.rows().zip(self.units);
        for (out, (row, unit)) in of_basis.chunks_exact_mut(stride).zip(rows) {
            for (out, value) in out.iter_mut().zip(&row[columns.clone()]) {
                let value = value.f64();
                *out = O::of(if value.abs() < negligible { 0.0 } else { value * unit });
            }
            out[columns.len()..].fill(O::zero());
        }
        for (out, &value) in of_origin.iter_mut().zip(&self.origin[columns.clone()]) {
            *out = O::of(value);
        }
        of_origin[columns.len()..].fill(O::zero());
    }
}

/// Sets `tile` to `left` times the `band`, whose last row is only added.
#[inline(always)]
fn multiply_band<S: Simd, O: Float>(
    simd: S,
    left: Strided<O>,
    band: MatrixView<O>,
    tile: &mut [O],
) {
    let origin = band.row(left.n_cols);
    let right = MatrixView::from_prefix(band.values(), left.n_cols, band.n_cols());
    multiply(
        simd,
        left,
        right.strided(),
        #[inline(always)]
        |i, j, sums| store(sums + load(simd, &origin[j..]), &mut tile[i * origin.len() + j..]),
    );
}

/// Copies the rows of `tile` to `out` without their padding.
///
/// It stores whole vectors, since rows may be very short, and each row overwrites what the one
/// before it spilled.
#[inline(always)]
fn close_up<S: Simd, O: Float>(simd: S, tile: &[O], n_cols: usize, out: &mut [O]) {
    let n_lanes = lanes::<S, O>();
    let stride = n_cols.next_multiple_of(n_lanes);
    for (i, row) in tile.chunks_exact(stride).enumerate() {
        let out = &mut out[i * n_cols..];
        if out.len() < stride {
            out[..n_cols].copy_from_slice(&row[..n_cols]);
        } else if stride == n_lanes {
            store(load(simd, row), out);
        } else {
            for first in (0..stride).step_by(n_lanes) {
                store(load(simd, &row[first..]), &mut out[first..]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Hazard, assert_close, layouts, table};

    #[test]
    fn combinations_match_the_definition_by_either_route() {
        const UNITS: [f64; 5] = [1.0, 0.5, 3.0, 1.0, 2.0];
        let shapes = [(1, 5), (2, UNPACKED_BAND_COLUMNS + 1), (700, 2), (25, BAND_COLUMNS.end + 3)];
        for (n_rows, n_cols) in shapes {
            let coefficients = table(Hazard::Ties, n_rows, 5, 0);
            let basis = table(Hazard::None, 5, n_cols, 1);
            let origin = table(Hazard::None, 1, n_cols, 2).into_values();
            let term = |i: usize, j: usize, c| coefficients.row(i)[c] * UNITS[c] * basis.row(c)[j];
            let entry = |i, j: usize| origin[j] + (0..5).map(|c| term(i, j, c)).sum::<f64>();
            let expected = Matrix::from_fn(n_rows, n_cols, entry);

            for x in layouts(&coefficients) {
                let ctx = Context::default();
                let found = combine_rows(x.view(), &UNITS, basis.view(), &origin, ctx).unwrap();
                assert_close(found.values(), expected.values(), 1e-14);

                let found = combine_rows::<f64, f32>(x.view(), &UNITS, basis.view(), &origin, ctx);
                let found: Vec<f64> = found.unwrap().values().iter().map(|v| v.f64()).collect();
                assert_close(&found, expected.values(), 1e-6);
            }
        }
    }

    #[test]
    fn a_result_beyond_the_range_of_its_type_is_an_error() {
        let basis = MatrixView::new(&[1.0], 1, 1).unwrap();
        for n_rows in [1, MIN_ROWS_TO_PACK] {
            let x = Matrix::from_fn(n_rows, 1, |_, _| f32::MAX);
            let ctx = Context::default();
            assert!(combine_rows::<f64, f32>(x.view().into(), &[2.0], basis, &[0.0], ctx).is_err());
        }
    }
}
