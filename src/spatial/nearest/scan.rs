//! Neighbours by plain brute force: every distance is computed, or read from a table, and offered.
//! A query costs O(n d).

use std::ops::Range;

use super::collector::Collector;
use crate::data::{Row, RowSelection, typed};
use crate::spatial::pairwise::{PairwiseScratch, ReferenceSet};
use crate::{Context, Data, Float, Result, WeightedMetric};

/// The most rows between two checks for cancellation: one full strip of a pairwise table.
const MAX_ROWS_PER_CHECK: usize = 240;

/// Rows are scattered in about this many blocks at least, whose heights are a multiple of the step,
/// which is that of two or three tiles. The number is a heuristic.
const MIN_SCATTERED_BLOCKS: usize = 64;
const BLOCK_HEIGHT_STEP: usize = 12;

/// `0..n_rows` in blocks of at most `max_height`, in the order in which to offer them to collectors
/// like `collector`.
///
/// In sorted data, each row would displace a neighbour until the query's own place came. So a search
/// for the nearest takes the blocks in bit-reversed order, in which O(log n) of them bring nearer
/// rows. A radius never shrinks, and its rows come in order.
pub(super) fn blocks_to_offer(
    n_rows: usize,
    max_height: usize,
    collector: &Collector,
) -> impl Iterator<Item = Range<usize>> + use<> {
    let scatters = collector.n_rows_needed() < n_rows;
    let short_height = n_rows.div_ceil(MIN_SCATTERED_BLOCKS).next_multiple_of(BLOCK_HEIGHT_STEP);
    let height = if scatters { short_height.min(max_height) } else { max_height };

    let n_slots = n_rows.div_ceil(height).next_power_of_two().max(2);
    let reversed = move |slot: usize| slot.reverse_bits() >> (usize::BITS - n_slots.ilog2());
    let starts =
        (0..n_slots).map(move |slot| height * if scatters { reversed(slot) } else { slot });
    starts.filter(move |&start| start < n_rows).map(move |start| start..n_rows.min(start + height))
}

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
    let needs_distances = collectors[0].needs_distances();
    let max_height = batch.rows_between_checks(x, MAX_ROWS_PER_CHECK);
    for rows in blocks_to_offer(x.n_rows(), max_height, &collectors[0]) {
        ctx.check_interrupt()?;
        let first_row = rows.start;
        let limits = collectors.iter().map(Collector::limit).collect();
        let offer = |index: usize, query: usize, reduced: f64| {
            collectors[query].offer(reduced, (first_row + index) as u32);
            collectors[query].limit()
        };
        batch.for_each_pair_within(
            x,
            &RowSelection::Range(rows),
            limits,
            needs_distances,
            scratch,
            offer,
        );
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
