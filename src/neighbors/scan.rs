//! Neighbours by looking at every distance: computed in tiles, or given.

use super::collector::Collector;
use crate::data::{RowSelection, typed};
use crate::parallel::chunks;
use crate::spatial::pairwise::{Scratch, Targets};
use crate::{Context, Data, Measure, Result};

/// Offers every row of `x` to the collector of each row `selection` of `queries`.
pub(super) fn computed(
    x: Data,
    measure: Measure,
    queries: Data,
    selection: &RowSelection,
    collectors: &mut [Collector],
    scratch: &mut Scratch,
    ctx: Context,
) -> Result<()> {
    let targets = Targets::new(measure, queries, selection, x);
    for rows in chunks(x.n_rows(), targets.rows_between_checks(x, 240)) {
        ctx.check()?;
        let limits = collectors.iter().map(Collector::limit).collect();
        targets.measure_within(
            x,
            &RowSelection::Range(rows.clone()),
            limits,
            scratch,
            |place, query, reduced| {
                collectors[query].offer(reduced, (rows.start + place) as u32);
                collectors[query].limit()
            },
        );
    }
    Ok(())
}

/// Offers each collector the stored values of its row of a table of distances.
pub(super) fn given(table: Data, selection: &RowSelection, collectors: &mut [Collector]) {
    for (place, collector) in collectors.iter_mut().enumerate() {
        typed!(table, rows => rows.row(selection.get(place)).for_each(|column, distance| {
            if distance <= collector.limit() {
                collector.offer(distance, column as u32);
            }
        }));
    }
}
