//! DBSCAN on precomputed distances, by the paper's expansion of one cluster after another.
//!
//! Each row of the table is read at most twice. A row's neighbours are those that it lists, so the
//! table need not be symmetric, and a graph of nearest neighbours will do.

use crate::cluster::density::NOISE;
use crate::data::typed;
use crate::{Context, Data, Result, memory};

/// The label of each row, and whether it is a core row.
pub(super) fn cluster(
    table: Data,
    eps: f64,
    weights: Option<&[f64]>,
    min_weight: f64,
    ctx: Context,
) -> Result<(Vec<i64>, Vec<bool>)> {
    let n = table.n_rows();
    let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
    let is_core = ctx.for_work(n * table.row_cost()).map(0..n, |row| {
        let mut total = weight(row);
        for_each_neighbor(table, row, eps, |neighbor| total += weight(neighbor));
        Ok(total >= min_weight && weight(row) != 0.0)
    })?;

    let mut labels = memory::filled(NOISE, n)?;
    let mut unexpanded = memory::with_capacity(n)?;
    let mut label = 0;
    for seed in (0..n).filter(|&row| is_core[row]) {
        if labels[seed] != NOISE {
            continue;
        }
        labels[seed] = label;
        unexpanded.push(seed);
        while let Some(row) = unexpanded.pop() {
            ctx.check_interrupt()?;
            for_each_neighbor(table, row, eps, |neighbor| {
                if labels[neighbor] == NOISE {
                    labels[neighbor] = label;
                    unexpanded.extend(is_core[neighbor].then_some(neighbor));
                }
            });
        }
        label += 1;
    }
    Ok((labels, is_core))
}

/// Calls `each` with every other row that `row` lists within `eps`.
#[inline]
fn for_each_neighbor(table: Data, row: usize, eps: f64, mut each: impl FnMut(usize)) {
    typed!(table, rows => rows.row(row).for_each(|column, distance| {
        if distance <= eps && column != row {
            each(column);
        }
    }));
}
