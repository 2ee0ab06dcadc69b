//! The nearest centre of each row, by a cascade of up to three brute-force searches.
//!
//! The first is in 16-bit integers, the second in `f32` and the last in `f64`. The first two are
//! filters, for dense rows under the Euclidean metric: they bound their own error, and pass on the
//! rows whose nearest centre that leaves *ambiguous*. So the answer is always that of the last.
//! Each stage costs O(k d) for a row.

pub(super) mod f32_filter;
pub(super) mod i16_filter;
pub(super) mod nearest;
pub(super) mod quantized;

use std::sync::OnceLock;

use self::f32_filter::{F32Filter, F32Scratch};
use self::i16_filter::{I16Filter, I16Scratch};
use self::nearest::Nearest;
use self::quantized::QuantizedRows;
use super::problem::check_distance;
use crate::data::RowSelection;
use crate::parallel::{chunks, rows_per_task};
use crate::spatial::pairwise::{self, ReferenceSet};
use crate::{Context, Data, MatrixView, Metric, Result, memory};

/// With fewer rows, setting up the `f32` filter takes longer than it saves.
const MIN_ROWS_TO_FILTER: usize = 32;

/// Rows are searched in blocks of about this many values, which stay in the first-level cache.
const BLOCK_VALUES: usize = 2048;

/// The rows of a block are a multiple of this, which is the width of the widest panel of `f32`.
const MIN_BLOCK_ROWS: usize = 32;
const MAX_BLOCK_ROWS: usize = 512;

/// Centres, prepared to be searched for the rows of one matrix.
pub(super) struct CenterSearch<'a> {
    x: Data<'a>,
    centers: MatrixView<'a, f64>,
    metric: Metric,
    i16_filter: Option<I16Filter<'a>>,
    f32_filter: Option<F32Filter>,
    /// Prepared when a row first needs it, which under a filter may be never.
    exact: OnceLock<ReferenceSet<'static>>,
}

/// One thread's buffers for [`CenterSearch::find`].
#[derive(Default)]
pub(super) struct SearchScratch {
    i16_filter: I16Scratch,
    float: FloatScratch,
    found: Vec<Nearest>,
    /// The answers for the rows that the first stage left ambiguous.
    resolved: Vec<Nearest>,
}

/// The buffers of the two stages in floating point.
#[derive(Default)]
struct FloatScratch {
    f32_filter: F32Scratch,
    exact: pairwise::PairwiseScratch,
}

impl<'a> CenterSearch<'a> {
    /// A search with every filter that applies. `quantized`, if given, is a copy of `x`.
    pub fn new(
        x: Data<'a>,
        quantized: Option<&'a QuantizedRows>,
        centers: MatrixView<'a, f64>,
        metric: Metric,
    ) -> Self {
        let uses_f32_filter = F32Filter::supports(x, metric) && x.n_rows() >= MIN_ROWS_TO_FILTER;
        Self {
            i16_filter: quantized.and_then(|quantized| I16Filter::new(quantized, centers)),
            f32_filter: uses_f32_filter.then(|| F32Filter::new(centers)),
            ..Self::unfiltered(x, centers, metric)
        }
    }

    /// A search in `f64` alone, for rows that some other filter has left ambiguous.
    pub fn unfiltered(x: Data<'a>, centers: MatrixView<'a, f64>, metric: Metric) -> Self {
        Self { x, centers, metric, i16_filter: None, f32_filter: None, exact: OnceLock::new() }
    }

    /// The nearest centre of each of the selected rows.
    pub fn find<'s>(
        &self,
        selection: &RowSelection,
        scratch: &'s mut SearchScratch,
        ctx: Context,
    ) -> Result<&'s [Nearest]> {
        let SearchScratch { i16_filter, float, found, resolved } = scratch;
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
            let ambiguous = match &self.f32_filter {
                Some(filter) => filter.nearest(self.x, &block, &mut scratch.f32_filter, found),
                None => (0..block.len()).collect(),
            };
            if !ambiguous.is_empty() {
                self.find_exactly(&block, &ambiguous, &mut scratch.exact, found, ctx)?;
            }
        }
        Ok(())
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
            ReferenceSet::new(self.metric, self.centers.into(), &all_centers, self.x)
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
        let mut label = 0;
        let mut best = f64::INFINITY;
        let mut second = f64::INFINITY;
        for (j, &value) in reduced.iter().enumerate() {
            if value < second {
                if value < best {
                    label = j;
                    second = best;
                    best = value;
                } else {
                    second = value;
                }
            }
        }

        let distance = |reduced| self.metric.squared_norm(reduced).min(f64::MAX).sqrt();
        let relative_error = ReferenceSet::relative_error(self.x);
        // Scaling rows to unit norm moves them by an absolute amount.
        let absolute_error = if self.metric == Metric::Cosine { relative_error } else { 0.0 };
        let upper = match best.is_finite() {
            true => distance(best) * (1.0 + relative_error) + absolute_error,
            false => best,
        };
        let lower = distance(second) * (1.0 - relative_error) - absolute_error;
        Nearest { label: label as u32, upper, lower }
    }
}

/// The indices of the rows at some `positions` of a selection.
fn rows_at(selection: &RowSelection, positions: &[usize]) -> Vec<u32> {
    positions.iter().map(|&position| selection.get(position) as u32).collect()
}

/// The nearest centre of every row of `x`. The input has been checked.
pub(super) fn labels(
    x: Data,
    centers: MatrixView<f64>,
    metric: Metric,
    ctx: Context,
) -> Result<Vec<u32>> {
    /// Roughly how much faster a tiled search does its multiply-adds than a plain loop.
    const TILE_SPEEDUP: usize = 4;

    let n = x.n_rows();
    let row_work = centers.n_rows() * x.row_cost();
    let search = CenterSearch::new(x, None, centers, metric);

    let mut labels = memory::zeros(n)?;
    let task_rows = rows_per_task(row_work / TILE_SPEEDUP);
    let tasks = chunks(n, task_rows).zip(labels.chunks_mut(task_rows));
    let ctx_for_tasks = ctx.for_work(n * row_work / TILE_SPEEDUP);
    ctx_for_tasks.for_each_with(tasks, SearchScratch::default, |scratch, (rows, labels)| {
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
        for hazard in Hazard::ALL {
            let x = table(hazard, n, 9, 1);
            let centers = first_rows(&x, 7);
            let expected = naive_labels(&x, &centers);

            for data in layouts(&x) {
                let data = data.view();
                let quantized = (!data.is_sparse()).then(|| quantize(data));
                let search =
                    CenterSearch::new(data, quantized.as_ref(), centers.view(), Metric::Euclidean);
                let mut scratch = SearchScratch::default();
                let ctx = Context::default();
                let found = search.find(&RowSelection::Range(0..n), &mut scratch, ctx).unwrap();
                for (i, &found) in found.iter().enumerate() {
                    assert_eq!(found.label, expected[i], "{hazard:?}, row {i}");
                    assert_bounds_hold(found, x.row(i), &centers);
                }
            }
        }
    }
}
