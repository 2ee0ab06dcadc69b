//! Neighbours by plain brute force: every distance is computed, or read from a table, and offered.
//! A query costs O(n d).

use super::collector::Collector;
use crate::data::{Row, RowSelection, typed};
use crate::parallel::chunks;
use crate::spatial::pairwise::{PairwiseScratch, ReferenceSet};
use crate::{Context, Data, Float, Result, WeightedMetric};

/// The most rows between two checks for cancellation: one full strip of a pairwise table.
const MAX_ROWS_PER_CHECK: usize = 240;

/// Offers every row of `x` to the collectors of the rows `selection` of `queries`.
pub(super) fn search(
    x: Data,
    weighted: WeightedMetric,
    queries: Data,
    selection: &RowSelection,
    collectors: &mut [Collector],
    scratch: &mut PairwiseScratch,
    ctx: Context,
) -> Result<()> {
    // The batch of queries is the smaller side, so it is packed and the rows of `x` stream past it.
    let batch = ReferenceSet::new(weighted, queries, selection, x);
    for rows in chunks(x.n_rows(), batch.rows_between_checks(x, MAX_ROWS_PER_CHECK)) {
        ctx.check_interrupt()?;
        let first_row = rows.start;
        let limits = collectors.iter().map(Collector::limit).collect();
        let offer = |index: usize, query: usize, reduced: f64| {
            collectors[query].offer(reduced, (first_row + index) as u32);
            collectors[query].limit()
        };
        batch.for_each_pair_within(x, &RowSelection::Range(rows), limits, scratch, offer);
    }
    Ok(())
}

/// Offers each collector the stored entries of its row of a table of distances.
pub(super) fn search_precomputed(
    distances: Data,
    selection: &RowSelection,
    collectors: &mut [Collector],
) {
    for (query, collector) in selection.iter().zip(collectors) {
        typed!(distances, rows => offer_stored(rows.row(query), collector));
    }
}

#[inline(always)]
fn offer_stored<T: Float>(distances: Row<T>, collector: &mut Collector) {
    distances.for_each(|column, distance| {
        if distance <= collector.limit() {
            collector.offer(distance, column as u32);
        }
    });
}
