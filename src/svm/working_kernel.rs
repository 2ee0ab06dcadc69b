//! The kernel within a working set, as the dense table that [`smo`](super::smo) reads. It costs a
//! kernel value, or a read from the cache, for each pair of variables.

use super::cache::KernelCache;
use super::kernel_matrix::{KernelMatrix, StripScratch};
use super::kernel_product::GATHER_WORK;
use super::strips::{Strips, copy_columns};
use crate::data::{RowSelection, typed};
use crate::error::check_overflow;
use crate::{Context, Float, Result, Rows};

/// So few tasks load the rows as they go, which needs no second loop and no memory to keep them in.
const MAX_TASKS_THAT_LOAD: usize = 2;

/// Fills a padded row of `kernel` for each variable of the `working_set`. They belong to `rows` of
/// the data.
///
/// A row that is not cached is computed as a column of the strips, just as the cache computes
/// it. So it has the same bits either way.
pub(super) fn fill(
    matrix: &KernelMatrix,
    working_set: &[u32],
    rows: &[u32],
    cache: Option<&KernelCache>,
    kernel: &mut [f64],
    ctx: Context,
) -> Result<()> {
    let size = working_set.len();
    if let Some(table) = matrix.table() {
        return typed!(table, table => gather(table, rows, kernel, ctx));
    }

    let mut cached = Vec::new();
    let mut missing_rows = Vec::new();
    let mut missing = Vec::new();
    let kernel_rows = kernel.chunks_exact_mut(kernel.len() / size);
    for ((out, &variable), &row) in kernel_rows.zip(working_set).zip(rows) {
        out[size..].fill(0.0);
        if cache.is_some_and(|cache| cache.contains(variable)) {
            cached.push((variable, out));
        } else {
            missing_rows.push(row);
            missing.push(out);
        }
    }

    if let Some(cache) = cache {
        cache.gather(&mut cached, working_set, ctx)?;
    }

    let ctx = ctx.for_work(matrix.work(missing.len() * size));
    let rows_per_thread = missing.len().div_ceil(ctx.threads()).max(1);
    let task_size = rows_per_thread.next_multiple_of(matrix.panel_width());
    let tasks = missing_rows.chunks(task_size).zip(missing.chunks_mut(task_size));

    // Every task reads all the rows, so several share one load of them.
    let shares_rows = tasks.len() > MAX_TASKS_THAT_LOAD && !matrix.has_fast_product();
    let loaded = if shares_rows { matrix.load_strips(rows, ctx)? } else { Vec::new() };
    let rows = Strips { selection: RowSelection::List(rows), loaded: &loaded };
    ctx.for_each_with(tasks, StripScratch::default, |scratch, (missing_rows, outs)| {
        let columns = matrix.pack_own_columns(missing_rows, scratch);
        matrix.for_each_strip(&rows, &columns, scratch, &mut |first, strip| {
            copy_columns(strip, outs, first);
        });
        outs.iter().try_for_each(|out| check_overflow("A kernel value", out))
    })
}

/// [`fill`], from a `table` of the whole kernel matrix.
fn gather<T: Float>(table: Rows<T>, rows: &[u32], kernel: &mut [f64], ctx: Context) -> Result<()> {
    let ctx = ctx.for_work(GATHER_WORK * kernel.len());
    let stride = kernel.len() / rows.len();
    let copy = |(own_rows, kernel): (&[u32], &mut [f64])| {
        for (&row, out) in own_rows.iter().zip(kernel.chunks_exact_mut(stride)) {
            let values = table.row(row as usize).values();
            out.iter_mut().zip(rows).for_each(|(out, &j)| *out = values[j as usize].f64());
            out[rows.len()..].fill(0.0);
        }
        check_overflow("A kernel value", kernel)
    };
    if ctx.threads() == 1 {
        return copy((rows, kernel));
    }
    let task_size = rows.len().div_ceil(ctx.threads());
    ctx.for_each(rows.chunks(task_size).zip(kernel.chunks_mut(task_size * stride)), copy)
}
