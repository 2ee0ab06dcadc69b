//! The labels and the inertia of some rows from one reading of them.
//!
//! Where a search has few centres to try, reading the rows is most of its time. So the searches that
//! read rows in place also give each row's distance to its centre. Those distances make the inertia,
//! with the bits of [`cost::inertia`], and prove that the rows are finite.

use std::ops::Range;

use super::cost;
use super::problem::{Problem, check_distance, rows_as_centers};
use super::search::{self, Cascade, short};
use super::sparse::search::SparseSearch;
use crate::parallel::chunks;
use crate::simd::vector;
use crate::{Context, Data, Result, memory};

/// Centres of up to this many values are widened to `f64` once, and not for each row. They still fit
/// in a second-level cache.
const MAX_WIDENED_VALUES: usize = 1 << 14;

/// What a sparse value costs apart from its products, as a rough number of multiply-adds.
const SPARSE_VALUE_WORK: usize = 8;

/// The nearest of the `centers` to each row, and the inertia, if one pass is the fastest way.
pub(super) fn assign(
    problem: Problem,
    centers: Data,
    ctx: Context,
) -> Option<Result<(Vec<u32>, f64)>> {
    let Problem { x, metric, .. } = problem;
    let k = centers.n_rows();
    if SparseSearch::supports(x, metric) {
        let search = SparseSearch::new(x, centers, metric, ctx);
        return Some(search.and_then(|search| assign_sparse(problem, &search, ctx)));
    }
    let applies = match short::supports(x, k, metric) {
        true => k <= short::MAX_CENTERS,
        false => search::uses_direct_filter(x, centers, metric),
    };
    applies.then(|| assign_dense(problem, centers, ctx))
}

/// [`assign`], for centres that have been prepared as a `search`.
pub(super) fn assign_sparse(
    problem: Problem,
    search: &SparseSearch,
    ctx: Context,
) -> Result<(Vec<u32>, f64)> {
    by_chunk(problem, SPARSE_VALUE_WORK + search.n_centers(), ctx, &|rows, labels, distances| {
        search.measure(rows, labels, distances);
        Ok(())
    })
}

fn assign_dense(problem: Problem, centers: Data, ctx: Context) -> Result<(Vec<u32>, f64)> {
    let Problem { x, metric, .. } = problem;
    let k = centers.n_rows();
    let widen = || rows_as_centers(centers, &memory::collect(0..k as u32)?);
    if short::supports(x, k, metric) {
        centers.check_finite("centers", ctx)?;
        let centers = widen()?;
        return by_chunk(problem, k, ctx, &|rows, labels, distances| {
            short::nearest(x, rows, centers.view(), labels, distances);
            Ok(())
        });
    }

    let widens = centers.is_f32() && x.n_rows() > k && k * x.n_cols() <= MAX_WIDENED_VALUES;
    let widened = widens.then(widen).transpose()?;
    let centers = widened.as_ref().map_or(centers, |widened| widened.view().into());
    let search = Cascade::new(x, None, centers, metric);
    by_chunk(problem, k, ctx, &|rows, labels, distances| {
        search.measure_directly(rows, labels, distances, ctx)
    })
}

/// Writes the nearest centre of each of some rows, and the reduced distance to it.
type Measure<'a> = dyn Fn(Range<usize>, &mut [u32], &mut [f64]) -> Result<()> + Sync + 'a;

/// Calls `measure` for each chunk of rows. It costs `value_work` multiply-adds for a stored value.
fn by_chunk(
    problem: Problem,
    value_work: usize,
    ctx: Context,
    measure: &Measure,
) -> Result<(Vec<u32>, f64)> {
    let x = problem.x;
    let chunk_rows = cost::rows_per_chunk(x);
    let mut labels = memory::zeros(x.n_rows())?;
    let tasks = chunks(x.n_rows(), chunk_rows).zip(labels.chunks_mut(chunk_rows));
    let ctx = ctx.for_work(problem.pass_work() + x.n_rows() * x.row_cost() * value_work / 2);
    let inertias = ctx.map_with(tasks, Vec::new, |distances, (rows, labels)| {
        distances.resize(rows.len(), 0.0);
        measure(rows.clone(), labels, distances)?;
        if !vector::sum(distances).is_finite() {
            if !x.all_finite(rows.clone()) {
                x.check_finite("X", ctx.serial())?;
            }
            distances.iter().copied().try_for_each(check_distance)?;
        }
        Ok(cost::chunk_inertia(problem, rows.start, distances))
    })?;
    Ok((labels, inertias.iter().sum()))
}
