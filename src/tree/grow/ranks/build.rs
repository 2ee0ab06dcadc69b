//! Ranks all the columns of a table, in parallel.
//!
//! Dense columns are copied out a few at a time, and sparse ones come from the transpose.

use std::ops::Range;

use super::by_feature::ByFeature;
use super::column::RankedColumn;
use super::ranking::Ranking;
use super::short::{MAX_SHORT_ROWS, SortedColumns};
use crate::parallel::chunks;
use crate::simd::prefetch_all;
use crate::simd::sort::LANES;
use crate::{Context, CsrView, Float, MatrixView, Result, Rows, memory};

/// The bytes of each row that are copied out in one pass over the rows. It is a heuristic: a pass
/// shares a cache line at each end with its neighbours, and holds this much for every row.
const BYTES_PER_PASS: usize = 128;

/// Heuristic sizes of the steps of ranking: the sparse columns in a task, the rows that are
/// transposed together, and the rows between two checks for cancellation.
const SPARSE_COLUMNS_PER_TASK: usize = 256;
const ROWS_PER_TRANSPOSE: usize = 128;
const ROWS_PER_CHECK: usize = 1 << 16;

/// Ranks all the columns in about `budget` bytes.
pub(super) fn rank_columns<T: Float>(
    x: Rows<T>,
    n_categories: &[Option<u32>],
    budget: usize,
    ctx: Context,
) -> Result<ByFeature<RankedColumn>> {
    match x {
        Rows::Dense(x) => {
            let mut columns = memory::with_capacity(x.n_cols())?;
            columns.extend(rank_dense_columns(x, n_categories, budget, ctx)?.into_iter().flatten());
            Ok(ByFeature::new(columns))
        }
        Rows::Sparse(x) => rank_sparse_columns(x, ctx),
    }
}

fn rank_sparse_columns<T: Float>(x: CsrView<T>, ctx: Context) -> Result<ByFeature<RankedColumn>> {
    let by_column = x.transposed_in_parallel(ctx)?;
    let by_column = by_column.view();
    let is_stored =
        |&feature: &u32| !by_column.entry_range(feature as usize..feature as usize + 1).is_empty();
    let stored = memory::collect((0..x.n_cols() as u32).filter(is_stored))?;

    let rank = |&feature: &u32| {
        let (rows, values) = by_column.row(feature as usize);
        RankedColumn::sparse(rows, values, ctx)
    };
    let tasks = stored.chunks(SPARSE_COLUMNS_PER_TASK);
    let parts = ctx.map(tasks, |features| memory::try_collect(features.iter().map(rank)))?;

    let mut columns = memory::with_capacity(1 + stored.len())?;
    columns.push(RankedColumn::sparse::<T>(&[], &[], ctx)?);
    columns.extend(parts.into_iter().flatten());
    ByFeature::sharing_first(columns, &stored, x.n_cols())
}

/// The columns of each task, in order.
fn rank_dense_columns<T: Float>(
    x: MatrixView<T>,
    n_categories: &[Option<u32>],
    budget: usize,
    ctx: Context,
) -> Result<Vec<Vec<RankedColumn>>> {
    let n_rows = x.n_rows();
    let n_cols = x.n_cols();
    let n_passes = n_cols.div_ceil(BYTES_PER_PASS / size_of::<T>()).next_multiple_of(ctx.threads());
    let column_ctx = if n_cols < ctx.threads() { ctx } else { ctx.serial() };
    let max_bytes = budget / n_cols;

    ctx.map_with(chunks(n_cols, n_cols.div_ceil(n_passes)), Vec::new, |copies, features| {
        copy_columns(x, features.clone(), copies, ctx)?;
        ctx.report_progress(features.len() as f64 / n_cols as f64);

        let mut columns = memory::with_capacity(features.len())?;
        for group in copies.chunks(LANES) {
            let is_short = n_rows <= MAX_SHORT_ROWS;
            let mut sorted = is_short.then(|| SortedColumns::new(group, n_rows)).transpose()?;
            for (lane, values) in group.iter().enumerate() {
                let feature = features.start + columns.len();
                columns.push(if let Some(&Some(n_categories)) = n_categories.get(feature) {
                    RankedColumn::categorical(values, n_categories, feature)?
                } else if let Some(sorted) = &mut sorted {
                    RankedColumn::dense(sorted.ranking(lane, values)?)?
                } else {
                    ctx.check_interrupt()?;
                    RankedColumn::dense(Ranking::new(values, max_bytes, column_ctx)?)?
                });
            }
        }
        Ok(columns)
    })
}

/// Makes `copies` the columns of some `features` of `x`.
fn copy_columns<T: Float>(
    x: MatrixView<T>,
    features: Range<usize>,
    copies: &mut Vec<Vec<T>>,
    ctx: Context,
) -> Result<()> {
    copies.resize_with(features.len(), Vec::new);
    for copy in &mut *copies {
        copy.clear();
        memory::reserve(copy, x.n_rows())?;
    }
    for rows in chunks(x.n_rows(), ROWS_PER_TRANSPOSE) {
        if rows.end.is_multiple_of(ROWS_PER_CHECK) {
            ctx.check_interrupt()?;
        }
        let block = &x.values()[rows.start * x.n_cols()..rows.end * x.n_cols()];
        // The hardware does not foresee reads that are a row apart, so the next rows are asked for.
        let mut upcoming = x.values()[rows.end * x.n_cols()..].chunks_exact(x.n_cols());
        for (feature, copy) in features.clone().zip(&mut *copies) {
            for row in upcoming.by_ref().take(ROWS_PER_TRANSPOSE.div_ceil(features.len())) {
                prefetch_all(&row[features.clone()]);
            }
            copy.extend(block.chunks_exact(x.n_cols()).map(|row| row[feature]));
        }
    }
    Ok(())
}
