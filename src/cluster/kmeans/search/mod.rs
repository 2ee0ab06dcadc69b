//! The nearest centre of each row, by brute force, at O(k d) for a row.
//!
//! Sparse rows under the Euclidean and cosine metrics have [a search of their own](SparseSearch).
//! Others go through a cascade of up to three. The first is in 16-bit integers, the second in `f32`
//! or [`direct`], and the last in `f64`. The first two are filters, for dense rows under the
//! Euclidean metric: they bound their own error, and pass on the rows whose nearest centre that
//! leaves *ambiguous*. So the answer is always that of the last. [`short`] has the bits of the last
//! stage too, for rows and centres that are too small to be worth a filter.

pub(super) mod direct;
pub(super) mod f32_filter;
pub(super) mod i16_filter;
pub(super) mod nearest;
pub(super) mod quantized;
pub(super) mod short;

use std::ops::Range;
use std::sync::OnceLock;

use self::f32_filter::{F32Filter, F32Scratch};
use self::i16_filter::{I16Filter, I16Scratch};
use self::nearest::{Nearest, TopTwo};
use self::quantized::QuantizedRows;
use super::problem::check_distance;
use super::sparse::search::SparseSearch;
use crate::data::RowSelection;
use crate::parallel::{chunks, rows_per_task};
use crate::spatial::pairwise::{self, ReferenceSet};
use crate::{Context, Data, Metric, Result, memory};

/// With fewer rows, setting up the `f32` filter takes longer than it saves.
const MIN_ROWS_TO_FILTER: usize = 32;

/// The direct filter needs no setting up and no copy of the rows. So it is the faster for fewer
/// rows or centres than these, and for more features, where the error of `f32` nears 1%. They are
/// heuristics.
const MAX_DIRECT_ROWS: usize = 128;
const MAX_DIRECT_CENTERS: usize = 12;
const MAX_F32_FEATURES: usize = 1 << 14;

/// The rows that a sparse search takes between checks for cancellation, times the centres.
const SPARSE_PAIRS_PER_CHECK: usize = 1 << 18;

/// Rows are searched in blocks of about this many values, which stay in the first-level cache.
const BLOCK_VALUES: usize = 2048;

/// The rows of a block are a multiple of this, which is the width of the widest panel of `f32`.
const MIN_BLOCK_ROWS: usize = 32;
const MAX_BLOCK_ROWS: usize = 512;

/// Centres, prepared to be searched for the rows of one matrix.
pub(super) trait Search: Sync {
    /// The nearest centre of each of the selected rows.
    fn find<'s>(
        &self,
        selection: &RowSelection,
        scratch: &'s mut SearchScratch,
        ctx: Context,
    ) -> Result<&'s [Nearest]>;
}

/// The fastest search of the dense `centers`. It or its use fails unless they are finite.
/// `quantized`, if given, is a copy of `x`.
pub(super) fn prepare<'a>(
    x: Data<'a>,
    quantized: Option<&'a QuantizedRows>,
    centers: Data<'a>,
    metric: Metric,
    ctx: Context,
) -> Result<Box<dyn Search + 'a>> {
    if SparseSearch::supports(x, metric) {
        return Ok(Box::new(SparseSearch::new(x, centers, metric, ctx)?));
    }
    if !uses_direct_filter(x, centers, metric) {
        centers.check_finite("centers", ctx)?;
    }
    Ok(Box::new(Cascade::new(x, quantized, centers, metric)))
}

/// Whether the second stage reads the rows and the `centers` where they lie.
pub(super) fn uses_direct_filter(x: Data, centers: Data, metric: Metric) -> bool {
    let is_faster = x.n_rows() <= MAX_DIRECT_ROWS
        || centers.n_rows() <= MAX_DIRECT_CENTERS
        || x.n_cols() > MAX_F32_FEATURES;
    direct::supports(x, metric) && is_faster
}

impl Search for SparseSearch<'_> {
    fn find<'s>(
        &self,
        selection: &RowSelection,
        scratch: &'s mut SearchScratch,
        ctx: Context,
    ) -> Result<&'s [Nearest]> {
        if !std::mem::replace(&mut scratch.has_searched, true) {
            self.warm_cache(selection.len());
        }
        scratch.found.resize(selection.len(), Nearest::default());
        let block_rows = SPARSE_PAIRS_PER_CHECK.div_ceil(self.n_centers());
        for block in chunks(selection.len(), block_rows) {
            ctx.check_interrupt()?;
            self.nearest(&selection.slice(block.clone()), &mut scratch.found[block]);
        }
        scratch.found.iter().try_for_each(|found| check_distance(found.upper))?;
        Ok(&scratch.found)
    }
}

/// The search in up to three stages.
pub(super) struct Cascade<'a> {
    x: Data<'a>,
    centers: Data<'a>,
    metric: Metric,
    i16_filter: Option<I16Filter<'a>>,
    float_filter: FloatFilter,
    /// Prepared when a row first needs it, which under a filter may be never.
    exact: OnceLock<ReferenceSet<'static>>,
}

/// The second stage.
enum FloatFilter {
    None,
    Direct,
    F32(Box<F32Filter>),
}

/// One thread's buffers for [`Search::find`].
#[derive(Default)]
pub(super) struct SearchScratch {
    i16_filter: I16Scratch,
    float: FloatScratch,
    found: Vec<Nearest>,
    /// The answers for the rows that the first stage left ambiguous.
    resolved: Vec<Nearest>,
    /// Whether this thread has been through a sparse search with these buffers.
    has_searched: bool,
}

/// The buffers of the two stages in floating point.
#[derive(Default)]
struct FloatScratch {
    f32_filter: F32Scratch,
    exact: pairwise::PairwiseScratch,
}

impl Search for Cascade<'_> {
    fn find<'s>(
        &self,
        selection: &RowSelection,
        scratch: &'s mut SearchScratch,
        ctx: Context,
    ) -> Result<&'s [Nearest]> {
        let SearchScratch { i16_filter, float, found, resolved, .. } = scratch;
        found.resize(selection.len().max(found.len()), Nearest::default());
        let found = &mut found[..selection.len()];
        let Some(filter) = &self.i16_filter else {
            self.find_in_floats(selection, float, found, ctx)?;
            return Ok(found);
        };

        let ambiguous = filter.nearest(selection, i16_filter, found);
        let rows = rows_at(selection, &ambiguous);
        resolved.resize(ambiguous.len(), Nearest::default());
        self.find_in_floats(&RowSelection::List(&rows), float, resolved, ctx)?;
        for (&position, &nearest) in ambiguous.iter().zip(&*resolved) {
            found[position] = nearest;
        }
        Ok(found)
    }
}

impl<'a> Cascade<'a> {
    /// A search with every filter that applies. `quantized`, if given, is a copy of `x`.
    pub fn new(
        x: Data<'a>,
        quantized: Option<&'a QuantizedRows>,
        centers: Data<'a>,
        metric: Metric,
    ) -> Self {
        let i16_filter = quantized.and_then(|quantized| I16Filter::new(quantized, centers));
        let float_filter = if uses_direct_filter(x, centers, metric) {
            FloatFilter::Direct
        } else if F32Filter::supports(x, metric) && x.n_rows() >= MIN_ROWS_TO_FILTER {
            FloatFilter::F32(Box::new(F32Filter::new(centers)))
        } else {
            FloatFilter::None
        };
        Self { x, centers, metric, i16_filter, float_filter, exact: OnceLock::new() }
    }

    /// Writes the nearest centre of each of some `rows`, and the squared distance to it, which is not
    /// finite unless the row is. The search must use the direct filter.
    pub fn measure_directly(
        &self,
        rows: Range<usize>,
        labels: &mut [u32],
        distances: &mut [f64],
        ctx: Context,
    ) -> Result<()> {
        // This leaves out the roots of the bounds, so it allows for twice their error on each side.
        let slack = 1.0 + 8.0 * ReferenceSet::relative_error(self.x);
        let selection = RowSelection::Range(rows);
        let mut ambiguous = Vec::new();
        self.for_each_direct_row(&selection, ctx, |position, top| {
            labels[position] = top.label;
            distances[position] = top.best;
            if top.best.is_finite() && top.second <= top.best * slack {
                ambiguous.push(position);
            }
        })?;
        if ambiguous.is_empty() {
            return Ok(());
        }

        let mut found = vec![Nearest::default(); selection.len()];
        self.find_exactly(&selection, &ambiguous, &mut Default::default(), &mut found, ctx)?;
        for position in ambiguous {
            let label = found[position].label;
            labels[position] = label;
            distances[position] =
                direct::pair(self.x, selection.get(position), self.centers, label as usize);
        }
        Ok(())
    }

    /// The last two stages.
    fn find_in_floats(
        &self,
        selection: &RowSelection,
        scratch: &mut FloatScratch,
        found: &mut [Nearest],
        ctx: Context,
    ) -> Result<()> {
        let block_rows = (BLOCK_VALUES / self.x.row_cost()).clamp(MIN_BLOCK_ROWS, MAX_BLOCK_ROWS);
        let block_rows = block_rows / MIN_BLOCK_ROWS * MIN_BLOCK_ROWS;
        for (block, found) in chunks(selection.len(), block_rows).zip(found.chunks_mut(block_rows))
        {
            ctx.check_interrupt()?;
            let block = selection.slice(block);
            let ambiguous = match &self.float_filter {
                FloatFilter::None => (0..block.len()).collect(),
                FloatFilter::Direct => self.filter_directly(&block, found, ctx)?,
                FloatFilter::F32(filter) => {
                    filter.nearest(self.x, &block, &mut scratch.f32_filter, found)
                }
            };
            if !ambiguous.is_empty() {
                self.find_exactly(&block, &ambiguous, &mut scratch.exact, found, ctx)?;
            }
        }
        Ok(())
    }

    /// Fills in `found`, and returns the positions in the `selection` at which it is ambiguous.
    fn filter_directly(
        &self,
        selection: &RowSelection,
        found: &mut [Nearest],
        ctx: Context,
    ) -> Result<Vec<usize>> {
        let relative_error = ReferenceSet::relative_error(self.x);
        self.for_each_direct_row(selection, ctx, |position, top| {
            found[position] = top.to_nearest(self.metric, relative_error);
        })?;
        Ok((0..found.len()).filter(|&position| !found[position].is_certain()).collect())
    }

    /// Calls `each` with the position and the two lowest [`direct`] distances of each selected row.
    fn for_each_direct_row(
        &self,
        selection: &RowSelection,
        ctx: Context,
        mut each: impl FnMut(usize, TopTwo),
    ) -> Result<()> {
        let mut first_total = 0.0;
        direct::for_each_row(self.x, selection, self.centers, |position, squared| {
            each(position, TopTwo::of(squared));
            if position == 0 {
                first_total = squared.iter().sum();
            }
        });
        // Finite distances from one row prove that the centres are finite, which saves a pass.
        if first_total.is_finite() { Ok(()) } else { self.centers.check_finite("centers", ctx) }
    }

    /// The last stage: fills in `found` at some `positions` of the `selection`.
    fn find_exactly(
        &self,
        selection: &RowSelection,
        positions: &[usize],
        scratch: &mut pairwise::PairwiseScratch,
        found: &mut [Nearest],
        ctx: Context,
    ) -> Result<()> {
        let exact = self.exact.get_or_init(|| {
            let all_centers = RowSelection::Range(0..self.centers.n_rows());
            ReferenceSet::new(self.metric, self.centers, &all_centers, self.x)
        });
        let rows = rows_at(selection, positions);
        let batch_rows = exact.rows_between_checks(self.x, rows.len());
        for (rows, positions) in rows.chunks(batch_rows).zip(positions.chunks(batch_rows)) {
            exact.for_each_query(self.x, &RowSelection::List(rows), scratch, |i, reduced| {
                found[positions[i]] = self.nearest_of(reduced);
            });
            ctx.check_interrupt()?;
        }
        positions.iter().try_for_each(|&position| check_distance(found[position].upper))
    }

    /// A row's nearest centre, from its `reduced` distances to all of them.
    fn nearest_of(&self, reduced: &[f64]) -> Nearest {
        TopTwo::of(reduced).to_nearest(self.metric, ReferenceSet::relative_error(self.x))
    }
}

/// The indices of the rows at some `positions` of a selection.
fn rows_at(selection: &RowSelection, positions: &[usize]) -> Vec<u32> {
    positions.iter().map(|&position| selection.get(position) as u32).collect()
}

/// The nearest of the `centers` to every row of `x`. Fails unless both are finite.
pub(super) fn labels(x: Data, centers: Data, metric: Metric, ctx: Context) -> Result<Vec<u32>> {
    /// Roughly how much faster a tiled search does its multiply-adds than a plain loop.
    const TILE_SPEEDUP: usize = 4;

    let search = prepare(x, None, centers, metric, ctx)?;
    let n = x.n_rows();
    let k = centers.n_rows();
    let row_work = x.row_cost() + k * x.row_cost() / TILE_SPEEDUP;
    let ctx_for_tasks = ctx.for_work(n * row_work);
    let rows_per_thread = n.div_ceil(ctx_for_tasks.threads()).next_multiple_of(MIN_BLOCK_ROWS);
    let task_rows = rows_per_task(row_work).min(rows_per_thread);

    let mut labels = memory::zeros(n)?;
    let tasks = chunks(n, task_rows).zip(labels.chunks_mut(task_rows));
    ctx_for_tasks.for_each_with(tasks, SearchScratch::default, |scratch, (rows, labels)| {
        // Checked here, the rows are read from memory once and not twice.
        if !x.all_finite(rows.clone()) {
            x.check_finite("X", ctx.serial())?;
        }
        let found = search.find(&RowSelection::Range(rows), scratch, ctx)?;
        for (label, found) in labels.iter_mut().zip(found) {
            *label = found.label;
        }
        Ok(())
    })?;
    Ok(labels)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::kmeans::testing::{assert_bounds_hold, first_rows, naive_labels, quantize};
    use crate::testing::{Hazard, layouts, table};

    #[test]
    fn the_cascade_matches_a_naive_search() {
        let n = 71;
        // The longer rows take the direct filter.
        for (hazard, d) in Hazard::ALL.into_iter().flat_map(|hazard| [(hazard, 9), (hazard, 67)]) {
            let x = table(hazard, n, d, 1);
            let centers = first_rows(&x, 7);
            let expected = naive_labels(&x, &centers);

            for data in layouts(&x) {
                let data = data.view();
                let quantized = (!data.is_sparse()).then(|| quantize(data));
                let ctx = Context::default();
                let points = centers.view().into();
                let search =
                    prepare(data, quantized.as_ref(), points, Metric::Euclidean, ctx).unwrap();
                let mut scratch = SearchScratch::default();
                let found = search.find(&RowSelection::Range(0..n), &mut scratch, ctx).unwrap();
                for (i, &found) in found.iter().enumerate() {
                    assert_eq!(found.label, expected[i], "{hazard:?}, row {i}");
                    assert_bounds_hold(found, x.row(i), &centers);
                }
            }
        }
    }
}
