//! Rows that have many exact copies.
//!
//! Ties go to the lower row, so a row with k earlier copies is among no query's k nearest. No bound
//! can tell that, and a screen would pass every copy. A sample finds the rows that are common enough
//! to matter, and only if there are any does one pass over the data number their copies.

use std::collections::HashMap;

use foldhash::fast::FixedState;

use crate::data::{Weights, typed};
use crate::parallel::{chunks, rows_per_task};
use crate::{Context, Data, Result, memory};

/// A row is common if it is twice in a sample of this many. A rarer one is under a hundredth of the
/// data, and re-ranking its copies costs about as much as screening the rest.
const SAMPLE_SIZE: usize = 256;

/// For each dense row, its number of earlier copies, or 0 if it is not common. It is `None` if no
/// row is common.
pub(super) fn earlier_copies(x: Data, ctx: Context) -> Result<Option<Vec<u32>>> {
    let n = x.n_rows();
    let bytes = |i: usize| typed!(x, rows => bytemuck::cast_slice::<_, u8>(rows.row(i).values()));

    // Common rows are numbered from 1.
    let mut groups: HashMap<&[u8], u32, FixedState> = HashMap::default();
    let mut n_groups = 0;
    for i in Weights::UNIT.representative_rows(n, SAMPLE_SIZE) {
        let number = |group: &mut u32| {
            if *group == 0 {
                n_groups += 1;
                *group = n_groups;
            }
        };
        groups.entry(bytes(i as usize)).and_modify(number).or_insert(0);
    }
    if n_groups == 0 {
        return Ok(None);
    }

    let mut copies = memory::zeros::<u32>(n)?;
    let task_rows = rows_per_task(4 * x.n_cols());
    let tasks = chunks(n, task_rows).zip(copies.chunks_mut(task_rows));
    ctx.for_work(4 * n * x.n_cols()).for_each(tasks, |(rows, out)| {
        for (i, group) in rows.zip(out) {
            *group = groups.get(bytes(i)).copied().unwrap_or(0);
        }
        Ok(())
    })?;

    let mut counts = vec![0; n_groups as usize + 1];
    for entry in copies.iter_mut().filter(|group| **group > 0) {
        let count = &mut counts[*entry as usize];
        *entry = *count;
        *count += 1;
    }
    Ok(Some(copies))
}
