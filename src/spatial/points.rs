//! Rows as the *points* that a metric compares, and the differences between two of them.
//!
//! For most metrics a point is the row itself. The cosine compares rows scaled to unit norm, and
//! the haversine compares points of the unit sphere. Both are then functions of the Euclidean
//! distance, and share its kernels. A boolean metric compares rows of zeros and ones.

use std::hint::select_unpredictable;

use super::metric::Difference;
use crate::data::block::{Block, LoadMode};
use crate::data::{Row, RowSelection};
use crate::parallel::{chunks, rows_per_task};
use crate::simd::vector;
use crate::{Context, Data, Float, Metric, Result, memory};

/// Unit vectors whose squared distance is within this of 2 are taken to be nearly orthogonal. It
/// only has to be well above the rounding error of that distance.
const ORTHOGONAL_TOLERANCE: f64 = 1e-9;

/// The values that are converted at a time for a statistic of each row, which stay in cache.
const BLOCK_VALUES: usize = 4096;

/// Loads the rows `selection` of `x` into `block`, as the points of `metric`.
pub(crate) fn load_points(
    block: &mut Block<f64>,
    x: Data,
    selection: &RowSelection,
    metric: Metric,
    skips_zeros: bool,
) {
    let reading = if skips_zeros { LoadMode::Nonzeros { scale: 1.0 } } else { LoadMode::PLAIN };
    block.load(x, selection, reading);
    match metric {
        Metric::Cosine => {
            block.normalize_rows();
            block.compute_squared_norms();
        }
        Metric::Haversine => block.map_rows(|angles| on_unit_sphere(angles[0], angles[1])),
        Metric::Boolean(_) => {
            block.binarize();
            block.compute_squared_norms();
        }
        _ => {}
    }
}

/// Under the cosine, the factor that brings each row of `x` to unit norm, or 0 if it has none.
pub(super) fn inverse_norms(x: Data, metric: Metric, ctx: Context) -> Result<Option<Vec<f64>>> {
    (metric == Metric::Cosine).then(|| map_rows(x, ctx, vector::inverse_l2_norm)).transpose()
}

/// The same factors, for the rows `selection`.
pub(super) fn inverse_norms_of(x: Data, selection: &RowSelection) -> Vec<f64> {
    let mut factors = vec![0.0; selection.len()];
    map_selection(x, selection, vector::inverse_l2_norm, &mut Block::default(), &mut factors);
    factors
}

/// A `statistic` of the stored values of each row of `x`, which it is given in `f64`.
pub(super) fn map_rows(x: Data, ctx: Context, statistic: fn(&[f64]) -> f64) -> Result<Vec<f64>> {
    let mut results = memory::zeros(x.n_rows())?;
    let row_cost = 32 + x.row_cost();
    let task_rows = rows_per_task(row_cost);
    let tasks = chunks(x.n_rows(), task_rows).zip(results.chunks_mut(task_rows));
    ctx.for_work(x.n_rows() * row_cost).for_each_with(
        tasks,
        Block::default,
        |block, (rows, out)| {
            map_selection(x, &RowSelection::Range(rows), statistic, block, out);
            Ok(())
        },
    )?;
    Ok(results)
}

fn map_selection(
    x: Data,
    selection: &RowSelection,
    statistic: fn(&[f64]) -> f64,
    block: &mut Block<f64>,
    out: &mut [f64],
) {
    let reading = if x.is_sparse() { LoadMode::Nonzeros { scale: 1.0 } } else { LoadMode::PLAIN };
    let block_rows = BLOCK_VALUES.div_ceil(x.row_cost());
    for (part, out) in chunks(selection.len(), block_rows).zip(out.chunks_mut(block_rows)) {
        block.load(x, &selection.slice(part), reading);
        for (i, out) in out.iter_mut().enumerate() {
            *out = statistic(block.row(i).values());
        }
    }
}

fn on_unit_sphere(latitude: f64, longitude: f64) -> [f64; 3] {
    let (sin_latitude, cos_latitude) = latitude.sin_cos();
    let (sin_longitude, cos_longitude) = longitude.sin_cos();
    [cos_latitude * cos_longitude, cos_latitude * sin_longitude, sin_latitude]
}

/// The cosine distance between unit vectors, from |a - b|², which keeps the digits of small angles.
///
/// Near a right angle it comes from their dot product instead, so that all rows with no nonzero
/// feature in common tie at exactly 1.
#[inline(always)]
pub(super) fn cosine_distance(squared_distance: f64, dot_product: impl FnOnce() -> f64) -> f64 {
    if (squared_distance - 2.0).abs() < ORTHOGONAL_TOLERANCE {
        1.0 - dot_product()
    } else {
        0.5 * squared_distance
    }
}

/// |a - factor × b|² for two sparse rows.
#[inline]
pub(super) fn sparse_squared_distance<T: Float>(a: Row<f64>, b: Row<T>, factor: f64) -> f64 {
    sum_over_differences(a, b, factor, |difference| difference * difference)
}

/// The sum of a `term` of each entry of a - factor × b, for two sparse rows. It is summed in column
/// order, by a merge without branches, and the term may not depend on the sign.
#[inline]
pub(super) fn sum_over_differences<T: Float>(
    a: Row<f64>,
    b: Row<T>,
    factor: f64,
    term: impl Fn(f64) -> f64,
) -> f64 {
    let (Row::Sparse(a_columns, a), Row::Sparse(b_columns, b)) = (a, b) else {
        unreachable!("both rows are sparse")
    };
    let a = &a[..a_columns.len()];
    let b = &b[..b_columns.len()];

    let mut sum = 0.0;
    let (mut i, mut j) = (0, 0);
    // Each side's next column is loaded a step early, so that no comparison waits for memory.
    let column_at = |columns: &[u32], entry: usize| columns.get(entry).copied().unwrap_or(u32::MAX);
    let mut a_column = column_at(a_columns, 0);
    let mut b_column = column_at(b_columns, 0);
    while i < a.len() && j < b.len() {
        let takes_a = a_column <= b_column;
        let takes_b = b_column <= a_column;
        a_column = select_unpredictable(takes_a, column_at(a_columns, i + 1), a_column);
        b_column = select_unpredictable(takes_b, column_at(b_columns, j + 1), b_column);
        // The compiler would turn any other choice between these into an unpredictable branch.
        let scaled = b[j].f64() * factor;
        let differences = [0.0, a[i], scaled, a[i] - scaled];
        sum += term(differences[usize::from(takes_a) + 2 * usize::from(takes_b)]);
        i += usize::from(takes_a);
        j += usize::from(takes_b);
    }
    let rest = a[i..].iter().copied().chain(b[j..].iter().map(|value| value.f64() * factor));
    rest.fold(sum, |sum, value| sum + term(value))
}

/// Fills `out` with the difference in each column that either row stores, in column order.
pub(super) fn list_differences(
    a: Row<f64>,
    b: Row<f64>,
    weights: Option<&[f64]>,
    out: &mut Vec<Difference>,
) {
    let difference = |column: usize, value: f64| Difference::new(value, column, weights);
    out.clear();
    memory::or_unwind(memory::reserve(out, a.values().len().max(b.values().len())));

    if let (Row::Dense(a), Row::Dense(b)) = (a, b) {
        out.extend(a.iter().zip(b).enumerate().map(|(column, (a, b))| difference(column, a - b)));
        return;
    }

    for_each_stored_column(a, b, |column, a, b| out.push(difference(column, a - b)));
}

/// Calls `each`, in order, with every column that either row stores and the two values there.
#[inline(always)]
pub(super) fn for_each_stored_column(
    a: Row<f64>,
    b: Row<f64>,
    mut each: impl FnMut(usize, f64, f64),
) {
    // Merge the two sorted lists of columns. `next` is the first entry of `a` not yet visited.
    let a_values = a.values();
    let a_column = |entry: usize| match a {
        Row::Dense(values) => (entry < values.len()).then_some(entry),
        Row::Sparse(columns, _) => columns.get(entry).map(|&column| column as usize),
    };
    let mut next = 0;
    b.for_each(|b_column, b_value| {
        let mut a_value = 0.0;
        while let Some(column) = a_column(next).filter(|&column| column <= b_column) {
            if column == b_column {
                a_value = a_values[next];
            } else {
                each(column, a_values[next], 0.0);
            }
            next += 1;
        }
        each(b_column, a_value, b_value);
    });

    while let Some(column) = a_column(next) {
        each(column, a_values[next], 0.0);
        next += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dense_and_sparse_rows_have_the_same_differences() {
        let a = [Row::Dense(&[1.0, 0.0, 4.0, 0.0, 7.0]), Row::Sparse(&[0, 2, 4], &[1.0, 4.0, 7.0])];
        let b = [Row::Dense(&[0.0, 2.0, 1.0, 0.0, 0.0]), Row::Sparse(&[1, 2], &[2.0, 1.0])];
        let weights = [10.0, 11.0, 12.0, 13.0, 14.0];
        let mut out = Vec::new();
        for (a, b) in a.into_iter().flat_map(|a| b.map(|b| (a, b))) {
            list_differences(a, b, Some(&weights), &mut out);
            let nonzero = out.iter().filter(|d| d.magnitude != 0.0);
            let found: Vec<_> = nonzero.map(|d| (d.magnitude, d.weight)).collect();
            assert_eq!(found, [(1.0, 10.0), (2.0, 11.0), (3.0, 12.0), (7.0, 14.0)]);
        }
    }
}
