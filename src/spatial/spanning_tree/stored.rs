//! Core distances and Borůvka's searches on a precomputed table of distances, dense or sparse.
//!
//! A search reads the stored entries of one row. An infinite distance is read as `f64::MAX`, so
//! that it can still be an edge.

use super::boruvka::{Edge, Link, boruvka};
use crate::data::typed;
use crate::spatial::distances::zero_tolerance;
use crate::spatial::union_find::SharedUnionFind;
use crate::{Context, Data, Error, Result, memory};

/// Calls `each` with the column and the distance of every stored entry of `row` but the diagonal.
#[inline]
fn for_each_entry(table: Data, row: usize, mut each: impl FnMut(usize, f64)) {
    typed!(table, rows => rows.row(row).for_each(|column, distance| {
        if column != row {
            each(column, distance.clamp(0.0, f64::MAX));
        }
    }));
}

/// Fails unless the square `table` is symmetric and connected, with no NaN or negative entry.
pub(super) fn check(table: Data, ctx: Context) -> Result<()> {
    let n = table.n_rows();
    let ctx = ctx.for_work(n * table.row_cost());
    let absolute = zero_tolerance(table);
    // Distances from dot products can lose half their digits.
    let relative = table.epsilon().sqrt();
    ctx.for_each(0..n, |row| {
        let mut fault = None;
        typed!(table, rows => rows.row(row).for_each(|column, distance| {
            let mirrored = rows.row(column).get(row);
            if distance.is_nan() {
                fault = Some("NaN values found in precomputed distances");
            } else if distance < -absolute {
                fault = Some("Negative values in data passed as distances");
            } else if (distance - mirrored).abs() > absolute + relative * distance.min(mirrored) {
                fault = fault.or(Some(
                    "The precomputed distance matrix is expected to be symmetric, but its values \
                     are not",
                ));
            }
        }));
        fault.map_or(Ok(()), |fault| Err(Error::Input(format!("{fault}, in row {row}."))))
    })?;
    if !table.is_sparse() {
        return Ok(());
    }

    let sets = SharedUnionFind::new(n)?;
    ctx.for_each(0..n, |row| {
        for_each_entry(table, row, |column, _| sets.union(row as u32, column as u32));
        Ok(())
    })?;
    match (0..n as u32).filter(|&row| sets.find(row) == row).count() {
        1 => Ok(()),
        count => Err(Error::Input(format!(
            "The sparse distance matrix has {count} connected components, and HDBSCAN cannot be \
             performed on a disconnected graph. Store more distances, or fit each component apart."
        ))),
    }
}

/// The distance from each row to its `k`-th nearest, counting itself. A row that stores too few
/// gets the `fallback`, and is an error without one.
pub(super) fn core_distances(
    table: Data,
    k: usize,
    fallback: Option<f64>,
    ctx: Context,
) -> Result<Vec<f64>> {
    let ctx = ctx.for_work(table.n_rows() * table.row_cost());
    ctx.map_with(0..table.n_rows(), Vec::new, |distances, row| {
        distances.clear();
        memory::reserve(distances, 1 + typed!(table, rows => rows.row(row).values().len()))?;
        distances.push(0.0);
        for_each_entry(table, row, |_, distance| distances.push(distance));
        if distances.len() >= k {
            return Ok(*distances.select_nth_unstable_by(k - 1, f64::total_cmp).1);
        }
        fallback.ok_or_else(|| {
            Error::Input(format!(
                "There exists points with fewer than {k} neighbors, such as row {row}. Store more \
                 distances, or give a `max_distance` to stand for the missing ones."
            ))
        })
    })
}

/// The edges of a minimum spanning tree under max(core a, core b, distance / alpha).
pub(super) fn edges(table: Data, cores: &[f64], alpha: f64, ctx: Context) -> Result<Vec<Edge>> {
    let ctx = ctx.for_work(table.n_rows() * table.row_cost());
    boruvka(table.n_rows(), ctx, |forest, links| {
        ctx.for_each(links.iter_mut().enumerate(), |(row, link)| {
            let component = forest.components[row];
            if !link.needs_search(forest.shortest[component as usize]) {
                return Ok(());
            }
            *link = Link::unknown(f64::INFINITY);
            for_each_entry(table, row, |column, distance| {
                let distance = (distance / alpha).min(f64::MAX).max(cores[row]).max(cores[column]);
                if distance < link.distance && forest.components[column] != component {
                    *link = Link { distance, to: column as u32 };
                }
            });
            Ok(())
        })
    })
}
