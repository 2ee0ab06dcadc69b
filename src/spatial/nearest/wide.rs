//! Euclidean, cosine and Manhattan neighbours among dense rows that are far longer than they are many.
//!
//! A screen does not pay there: its error grows with the length, and most of so few rows pass it
//! anyway. So every distance is computed in `f64` from differences, at O(n d) for a query. Whole
//! rows would not stay in cache, so the sums are built up over slices of the columns.

use std::ops::Range;

use super::batch::Batch;
use super::collector::Collector;
use crate::data::{Row, RowSelection, typed};
use crate::parallel::chunks;
use crate::simd::term::{AbsoluteDifference, SquaredDifference, Term};
use crate::simd::{
    Aligned, Simd, SimdBase, Vector, lanes, load, load_f64, prefetch_line, splat, vectorized,
};
use crate::spatial::points::{cosine_distance, inverse_norms, inverse_norms_of};
use crate::{Context, Data, Float, Matrix, Metric, Result, memory};

/// Rows are wide if they have this many features, and this many for each row. Both are heuristics.
const MIN_FEATURES: usize = 1024;
const MIN_FEATURES_PER_ROW: usize = 16;

/// From this many features, rows are wide however many they are: the error of a screen nears 2%.
const SCREEN_FEATURE_LIMIT: usize = 1 << 18;

/// The columns in a slice, and the queries and rows whose slices are held at once. Those of the
/// queries stay in the first-level cache, and those of the rows in the second.
const SLICE_COLUMNS: usize = 512;
pub(super) const TILE_QUERIES: usize = 4;
const BLOCK_ROWS: usize = 64;
const SLICE_BYTES: usize = SLICE_COLUMNS * size_of::<f64>();

/// The rows in a tile. With narrower vectors than AVX-512's there may be only sixteen registers, and
/// a tile has half as many.
const TILE_ROWS: usize = 4;

/// Fewer queries are not put in tiles, and each reads the rows in place. It is a heuristic: copying
/// the rows costs about as much as reading them twice.
const MIN_QUERIES_TO_TILE: usize = 3;

/// The most queries in a batch, which shares one reading of the rows.
pub(super) const BATCH_SIZE: usize = 128;

/// The rows of a table that one task fills. It is a heuristic, between many tasks and few readings.
const TABLE_TASK_ROWS: usize = 32;

/// Whether the rows of `x` are too wide to screen.
pub(super) fn is_wide(x: Data) -> bool {
    let min_features =
        (MIN_FEATURES_PER_ROW * x.n_rows()).clamp(MIN_FEATURES, SCREEN_FEATURE_LIMIT);
    !x.is_sparse() && x.n_cols() >= min_features
}

/// What a scan keeps about the training rows.
pub(crate) struct WideScan {
    metric: Metric,
    /// Under the cosine, the factor that brings each training row to unit norm.
    inverse_norms: Option<Vec<f64>>,
}

/// Some rows of a matrix, each times a factor.
struct Points<'a> {
    x: Data<'a>,
    rows: RowSelection<'a>,
    /// One for each of `rows`, if they are not all 1.
    factors: Option<&'a [f64]>,
}

impl Points<'_> {
    fn factor(&self, index: usize) -> f64 {
        self.factors.map_or(1.0, |factors| factors[index])
    }

    /// Writes some `columns` of the points at `indices`, each padded with zeros to a whole slice.
    fn load_slices(&self, indices: Range<usize>, columns: Range<usize>, out: &mut [f64]) {
        for (index, out) in indices.zip(out.chunks_exact_mut(SLICE_COLUMNS)) {
            let (out, padding) = out.split_at_mut(columns.len());
            padding.fill(0.0);
            let row = self.rows.get(index);
            let factor = self.factor(index);
            typed!(self.x, x => vectorized!(_simd => scale_columns(x.row(row), columns.start, factor, out)));
        }
    }

    /// The memory of some `columns` of the point at `index`. It is empty if there is no such point,
    /// or if the points are sparse.
    fn bytes(&self, index: usize, columns: Range<usize>) -> &[u8] {
        if index >= self.rows.len() || self.x.is_sparse() {
            return &[];
        }
        typed!(self.x, x => bytemuck::cast_slice(&x.row(self.rows.get(index)).values()[columns]))
    }

    /// The point at `index`, padded with zeros to whole slices.
    fn padded(&self, index: usize) -> Result<Vec<f64>> {
        let mut point = memory::zeros(self.x.n_cols().next_multiple_of(SLICE_COLUMNS))?;
        let row = self.rows.get(index);
        typed!(self.x, x => scale_columns(x.row(row), 0, self.factor(index), &mut point));
        Ok(point)
    }

    fn dot(&self, index: usize, others: &Points, other: usize) -> f64 {
        let mut dot = 0.0;
        typed!(self.x, x => x.row(self.rows.get(index)).for_each(|column, value| {
            if value != 0.0 {
                let theirs = typed!(others.x, y => y.row(others.rows.get(other)).get(column));
                dot += (value * self.factor(index)) * (theirs * others.factor(other));
            }
        }));
        dot
    }
}

/// Writes the values of `row` from the column `first` on, times `factor`.
#[inline(always)]
fn scale_columns<T: Float>(row: Row<T>, first: usize, factor: f64, out: &mut [f64]) {
    match row {
        Row::Dense(values) => {
            out.iter_mut()
                .zip(&values[first..])
                .for_each(|(out, value)| *out = value.f64() * factor);
        }
        Row::Sparse(columns, values) => {
            out.fill(0.0);
            let skipped = columns.partition_point(|&column| (column as usize) < first);
            for (&column, value) in columns.iter().zip(values).skip(skipped) {
                let Some(out) = out.get_mut(column as usize - first) else { break };
                *out = value.f64() * factor;
            }
        }
    }
}

impl WideScan {
    /// Whether the rows of `x` are to be scanned in slices under `metric`.
    pub fn supports(x: Data, metric: Metric) -> bool {
        is_wide(x) && (metric.is_sum_of_squares() || metric == Metric::Manhattan)
    }

    pub fn new(x: Data, metric: Metric, ctx: Context) -> Result<Self> {
        Ok(Self { metric, inverse_norms: inverse_norms(x, metric, ctx)? })
    }

    /// Fills the collectors of the queries of `batch`.
    pub(super) fn search(
        &self,
        batch: &Batch,
        collectors: &mut [Collector],
        ctx: Context,
    ) -> Result<()> {
        self.for_each_pair(batch, ctx, |query, row, reduced| {
            if reduced <= collectors[query].limit() {
                collectors[query].offer(reduced, row as u32);
            }
        })
    }

    /// The reduced distances among the rows of `x`, which take far less memory than the rows do.
    pub fn table(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        let n = x.n_rows();
        let mut table = Matrix::zeros(n, n, "The table of distances", "Use fewer rows.")?;
        let tasks = chunks(n, TABLE_TASK_ROWS).zip(table.chunks_mut(TABLE_TASK_ROWS));
        ctx.for_work(n.saturating_mul(n * x.n_cols())).for_each(tasks, |(rows, out)| {
            let store = |query: usize, row: usize, reduced: f64| out[query * n + row] = reduced;
            let selection = RowSelection::Range(rows.clone());
            self.for_each_pair(&Batch { x, rows: rows.start..n, queries: x, selection }, ctx, store)
        })?;
        for i in 0..n {
            for j in 0..i {
                table.row_mut(i)[j] = table.row(j)[i];
            }
        }
        Ok(table)
    }

    /// Calls `each(query, row, reduced)` for every pair of `batch`.
    fn for_each_pair(
        &self,
        batch: &Batch,
        ctx: Context,
        mut each: impl FnMut(usize, usize, f64),
    ) -> Result<()> {
        let Batch { x, queries, ref selection, .. } = *batch;
        let is_cosine = self.metric == Metric::Cosine;
        let factors = is_cosine.then(|| inverse_norms_of(queries, selection));
        let queries = Points { x: queries, rows: selection.clone(), factors: factors.as_deref() };
        let all = RowSelection::Range(0..x.n_rows());
        let rows = Points { x, rows: all, factors: self.inverse_norms.as_deref() };

        for start in batch.rows.clone().step_by(BLOCK_ROWS) {
            let block = start..batch.rows.end.min(start + BLOCK_ROWS);
            let table = if self.metric == Metric::Manhattan {
                sums_of_terms::<AbsoluteDifference>(&queries, &rows, block.clone(), ctx)?
            } else {
                sums_of_terms::<SquaredDifference>(&queries, &rows, block.clone(), ctx)?
            };
            for (query, sums) in table.into_iter().enumerate() {
                ctx.check_interrupt()?;
                for (row, sum) in block.clone().zip(sums) {
                    let reduced = if !is_cosine {
                        sum
                    } else if queries.factor(query) == 0.0 || rows.factor(row) == 0.0 {
                        1.0
                    } else {
                        cosine_distance(sum, || queries.dot(query, &rows, row))
                    };
                    each(query, row, reduced);
                }
            }
        }
        Ok(())
    }
}

/// For each of `queries`, the sums of its terms `K` with a `block` of the `rows`.
fn sums_of_terms<K: Term>(
    queries: &Points,
    rows: &Points,
    block: Range<usize>,
    ctx: Context,
) -> Result<Vec<[f64; BLOCK_ROWS]>> {
    let mut table = vec![[0.0; BLOCK_ROWS]; queries.rows.len()];
    if table.len() < MIN_QUERIES_TO_TILE {
        for (query, sums) in table.iter_mut().enumerate() {
            let point = queries.padded(query)?;
            for (row, sum) in block.clone().zip(sums) {
                ctx.check_interrupt()?;
                let factor = rows.factor(row);
                *sum = typed!(rows.x, x => {
                    vectorized!(simd => sum_in_place::<_, K, _>(simd, &point, x.row(row).values(), factor))
                });
            }
        }
        return Ok(table);
    }

    let mut buffer = Aligned::default();
    let buffer =
        buffer.prefix_mut((TILE_QUERIES + block.len().next_multiple_of(TILE_ROWS)) * SLICE_COLUMNS);
    let (query_slices, row_slices) = buffer.split_at_mut(TILE_QUERIES * SLICE_COLUMNS);

    for columns in chunks(rows.x.n_cols(), SLICE_COLUMNS) {
        ctx.check_interrupt()?;
        rows.load_slices(block.clone(), columns.clone(), row_slices);
        for (tile, sums) in chunks(table.len(), TILE_QUERIES).zip(table.chunks_mut(TILE_QUERIES)) {
            queries.load_slices(tile.clone(), columns.clone(), query_slices);
            let upcoming = std::array::from_fn(|i| queries.bytes(tile.end + i, columns.clone()));
            vectorized!(simd => match lanes_of(simd) {
                8.. => add_tiles::<_, K, TILE_ROWS>(simd, query_slices, row_slices, upcoming, sums),
                _ => add_tiles::<_, K, { TILE_ROWS / 2 }>(simd, query_slices, row_slices, upcoming, sums),
            });
        }
    }
    Ok(table)
}

#[inline(always)]
fn lanes_of<S: Simd>(_: S) -> usize {
    lanes::<S, f64>()
}

/// The sum of the terms `K` between a padded `query` and `factor` times a dense `row`. It has the bits
/// that tiles would give.
#[inline(always)]
fn sum_in_place<S: Simd, K: Term, T: Float>(simd: S, query: &[f64], row: &[T], factor: f64) -> f64 {
    let (slices, rest) = row.as_chunks::<SLICE_COLUMNS>();
    let mut last = [T::zero(); SLICE_COLUMNS];
    last[..rest.len()].copy_from_slice(rest);

    let mut total = 0.0;
    for (query, slice) in query.chunks_exact(SLICE_COLUMNS).zip(slices.iter().chain([&last])) {
        let [[sum]] = slice_sums::<S, K, 1, 1>(
            simd,
            query,
            #[inline(always)]
            |_, first| load_f64(simd, &slice[first..]) * factor,
        );
        total += sum;
    }
    total
}

/// Adds the sums of the terms `K` between the slices of a tile of queries and those of some rows. A
/// short tile has stale slices, whose sums are dropped. The `upcoming` ones are prefetched meanwhile.
#[inline(always)]
fn add_tiles<S: Simd, K: Term, const N_ROWS: usize>(
    simd: S,
    queries: &[f64],
    rows: &[f64],
    upcoming: [&[u8]; TILE_QUERIES],
    table: &mut [[f64; BLOCK_ROWS]],
) {
    for (tile, rows) in rows.chunks_exact(N_ROWS * SLICE_COLUMNS).enumerate() {
        let sums = slice_sums::<S, K, TILE_QUERIES, N_ROWS>(
            simd,
            queries,
            #[inline(always)]
            |row, first| load(simd, &rows[row * SLICE_COLUMNS + first..]),
        );
        for (index, sums) in (tile * N_ROWS..).zip(sums) {
            for (totals, sum) in table.iter_mut().zip(sums) {
                totals[index] += sum;
            }
            let offset = index * SLICE_BYTES / BLOCK_ROWS;
            upcoming.iter().filter_map(|slice| slice.get(offset)).for_each(prefetch_line);
        }
    }
}

/// The sums of the terms `K` between some slices of `queries` and of rows, by row and then by query.
/// `row_from(row, column)` is the vector of a row that starts at a column.
#[inline(always)]
fn slice_sums<S: Simd, K: Term, const N_QUERIES: usize, const N_ROWS: usize>(
    simd: S,
    queries: &[f64],
    row_from: impl Fn(usize, usize) -> Vector<S, f64>,
) -> [[f64; N_QUERIES]; N_ROWS] {
    let queries = &queries[..N_QUERIES * SLICE_COLUMNS];
    let n_lanes = lanes::<S, f64>();
    let zero = splat(simd, 0f64);
    let mut sums = [[zero; N_QUERIES]; N_ROWS];
    for step in 0..SLICE_COLUMNS / n_lanes {
        let first = step * n_lanes;
        let mut values = [zero; N_ROWS];
        for (row, values) in values.iter_mut().enumerate() {
            *values = row_from(row, first);
        }
        for query in 0..N_QUERIES {
            let point = load(simd, &queries[query * SLICE_COLUMNS + first..]);
            for (sums, values) in sums.iter_mut().zip(values) {
                sums[query] = K::add(sums[query], values, point);
            }
        }
    }

    let mut totals = [[0.0; N_QUERIES]; N_ROWS];
    for (total, sum) in totals.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
        *total = sum.reduce_sum();
    }
    totals
}
