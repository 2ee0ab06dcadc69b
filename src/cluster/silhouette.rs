//! Silhouettes (Rousseeuw, 1987): for each row, (b - a) / max(a, b), where a is its mean distance
//! to the rest of its cluster and b that to the nearest other cluster.
//!
//! The rows are streamed cluster by cluster past a batch of others, whose running sums are all
//! that is kept: O(n² d) time and O(n) memory, for any number of clusters.

use std::ops::Range;

use crate::data::{RowSelection, typed};
use crate::error::{no_overflow, same_size};
use crate::parallel::chunks;
use crate::simd::vectorized;
use crate::spatial::distances::{Distances, rounding};
use crate::spatial::pairwise::Scratch;
use crate::{Context, Error, Float, Result, memory};

/// The silhouette of each row; 0 for one that is alone in its cluster, or where a = b = 0.
pub fn silhouettes(distances: Distances, labels: &[u32], ctx: Context) -> Result<Vec<f64>> {
    distances.check(ctx)?;
    let n = distances.n_rows();
    same_size("the number of labels", labels.len(), n)?;
    check_diagonal(distances)?;
    let mut order = memory::collect(0..n as u32)?;
    memory::ensure_room_to_sort(&order)?;
    order.sort_by_key(|&row| labels[row as usize]);
    let clusters =
        memory::collect(order.chunk_by(|&a, &b| labels[a as usize] == labels[b as usize]))?;
    if !(2..n).contains(&clusters.len()) {
        let why = "Valid values are 2 to n_samples - 1 (inclusive)";
        return Err(Error::Input(format!("Number of labels is {}. {why}", clusters.len())));
    }

    let mut values = memory::zeros(n)?;
    let size = distances.batch();
    let tasks = chunks(n, size).zip(values.chunks_mut(size));
    ctx.for_work(n * n * distances.cost()).for_each_with(tasks, Scratch::default, |scratch, (batch, out)| {
        let mut sums = vec![0.0; out.len()];
        let mut own = vec![None; out.len()];
        let mut other = vec![f64::INFINITY; out.len()];
        let mut cluster = 0;
        let mut end = clusters[0].len();
        distances_from(batch.clone(), &order, distances, scratch, ctx, &mut |place, values| {
            // A row's distance to itself does not count: under the cosine, it is 1 for zeros.
            let itself = (order[place] as usize).wrapping_sub(batch.start);
            let before = sums.get(itself).copied();
            vectorized!(_simd => sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value));
            if let Some(sum) = before {
                sums[itself] = sum;
            }
            if place + 1 < end {
                return;
            }
            let label = labels[order[place] as usize];
            let count = clusters[cluster].len() as f64;
            for (j, sum) in sums.iter_mut().map(std::mem::take).enumerate() {
                if labels[batch.start + j] != label {
                    other[j] = other[j].min(sum / count);
                } else if count > 1.0 {
                    own[j] = Some(sum / (count - 1.0));
                }
            }
            cluster += 1;
            end += clusters.get(cluster).map_or(0, |rows| rows.len());
        })?;
        for ((out, a), b) in out.iter_mut().zip(own).zip(other) {
            *out = a.filter(|a| a.max(b) > 0.0).map_or(0.0, |a| (b - a) / a.max(b));
        }
        no_overflow("A mean distance", out)
    })?;
    Ok(values)
}

/// Visits the distances from all of `batch` to each row of `order`. A matrix may be asymmetric.
fn distances_from(
    batch: Range<usize>,
    order: &[u32],
    distances: Distances,
    scratch: &mut Scratch,
    ctx: Context,
    visit: &mut dyn FnMut(usize, &[f64]),
) -> Result<()> {
    let Distances::Square(x) = distances else {
        return distances.visit(
            &RowSelection::List(order),
            &RowSelection::Range(batch),
            scratch,
            ctx,
            visit,
        );
    };
    let mut column = Vec::new();
    for (place, &to) in order.iter().enumerate() {
        column.clear();
        typed!(x, rows => column.extend(batch.clone().map(|i| rows.row(i).values()[to as usize].f64().max(0.0))));
        visit(place, &column);
    }
    ctx.check()
}

fn check_diagonal(distances: Distances) -> Result<()> {
    let Distances::Square(x) = distances else { return Ok(()) };
    if (0..x.n_rows()).any(|i| typed!(x, rows => rows.row(i).values()[i].f64()) > rounding(x)) {
        let why = "The precomputed distance matrix contains non-zero elements on the diagonal.";
        return Err(Error::Input(why.into()));
    }
    Ok(())
}
