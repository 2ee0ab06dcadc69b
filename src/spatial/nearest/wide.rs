//! Euclidean, cosine and Manhattan neighbours among dense rows that are far longer than they are many.
//!
//! A screen does not pay there: its error grows with the length, and most of so few rows pass it
//! anyway. So every distance is computed in `f64` from differences, at O(n d) for a query. Whole
//! rows would not stay in cache, so the sums are built up over slices of the columns.

use std::ops::Range;

use super::collector::Collector;
use crate::data::{Row, RowSelection, typed};
use crate::parallel::chunks;
use crate::simd::term::{AbsoluteDifference, SquaredDifference, Term};
use crate::simd::{Aligned, Simd, SimdBase, lanes, load, splat, vectorized};
use crate::spatial::points::{cosine_distance, inverse_norms, inverse_norms_of};
use crate::{Context, Data, Float, Matrix, Metric, Result};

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

    /// Fills the collectors of the rows `selection` of `queries`.
    pub(super) fn search(
        &self,
        x: Data,
        queries: Data,
        selection: &RowSelection,
        collectors: &mut [Collector],
        ctx: Context,
    ) -> Result<()> {
        self.for_each_pair(x, queries, selection, 0, ctx, |query, row, reduced| {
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
            self.for_each_pair(x, x, &RowSelection::Range(rows.clone()), rows.start, ctx, store)
        })?;
        for i in 0..n {
            for j in 0..i {
                table.row_mut(i)[j] = table.row(j)[i];
            }
        }
        Ok(table)
    }

    /// Calls `each(query, row, reduced)` for the rows `selection` of `queries`, and the rows of `x`
    /// from `first_row` on.
    fn for_each_pair(
        &self,
        x: Data,
        queries: Data,
        selection: &RowSelection,
        first_row: usize,
        ctx: Context,
        mut each: impl FnMut(usize, usize, f64),
    ) -> Result<()> {
        let is_cosine = self.metric == Metric::Cosine;
        let factors = is_cosine.then(|| inverse_norms_of(queries, selection));
        let queries = Points { x: queries, rows: selection.clone(), factors: factors.as_deref() };
        let all = RowSelection::Range(0..x.n_rows());
        let rows = Points { x, rows: all, factors: self.inverse_norms.as_deref() };

        for start in (first_row..x.n_rows()).step_by(BLOCK_ROWS) {
            let block = start..x.n_rows().min(start + BLOCK_ROWS);
            let table = sums_of_differences(self.metric, &queries, &rows, block.clone(), ctx)?;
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

/// For each of `queries`, its Manhattan or else squared distances to a `block` of the `rows`.
fn sums_of_differences(
    metric: Metric,
    queries: &Points,
    rows: &Points,
    block: Range<usize>,
    ctx: Context,
) -> Result<Vec<[f64; BLOCK_ROWS]>> {
    let mut table = vec![[0.0; BLOCK_ROWS]; queries.rows.len()];
    let mut buffer = Aligned::default();
    let buffer = buffer.prefix_mut((TILE_QUERIES + block.len()) * SLICE_COLUMNS);
    let (query_slices, row_slices) = buffer.split_at_mut(TILE_QUERIES * SLICE_COLUMNS);

    for columns in chunks(rows.x.n_cols(), SLICE_COLUMNS) {
        ctx.check_interrupt()?;
        rows.load_slices(block.clone(), columns.clone(), row_slices);
        for (tile, sums) in chunks(table.len(), TILE_QUERIES).zip(table.chunks_mut(TILE_QUERIES)) {
            queries.load_slices(tile, columns.clone(), query_slices);
            if metric == Metric::Manhattan {
                vectorized!(simd => add_tile::<_, AbsoluteDifference>(simd, query_slices, row_slices, sums));
            } else {
                vectorized!(simd => add_tile::<_, SquaredDifference>(simd, query_slices, row_slices, sums));
            }
        }
    }
    Ok(table)
}

/// Adds the sums of the terms `K` between the slices of a tile of queries and those of some rows. A
/// short tile has stale slices, whose sums are dropped.
#[inline(always)]
fn add_tile<S: Simd, K: Term>(
    simd: S,
    queries: &[f64],
    rows: &[f64],
    table: &mut [[f64; BLOCK_ROWS]],
) {
    let queries = &queries[..TILE_QUERIES * SLICE_COLUMNS];
    let n_lanes = lanes::<S, f64>();
    for (index, row) in rows.as_chunks::<SLICE_COLUMNS>().0.iter().enumerate() {
        let mut sums = [[splat(simd, 0f64); 2]; TILE_QUERIES];
        for step in 0..SLICE_COLUMNS / (2 * n_lanes) {
            for half in 0..2 {
                let first = (2 * step + half) * n_lanes;
                let values = load(simd, &row[first..]);
                for (query, sums) in sums.iter_mut().enumerate() {
                    let query = load(simd, &queries[query * SLICE_COLUMNS + first..]);
                    sums[half] = K::add(sums[half], values, query);
                }
            }
        }
        for (totals, [low, high]) in table.iter_mut().zip(sums) {
            totals[index] += (low + high).reduce_sum();
        }
    }
}
