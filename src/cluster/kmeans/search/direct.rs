//! Squared Euclidean distances between long dense rows, read where they lie.
//!
//! The tiled kernels first copy and transpose an operand, which costs more than the distances do
//! when either side has few rows. Here the lanes of a vector run along the features instead, so
//! nothing is prepared. Sums are of differences, in `f64`, and the bits of each depend on its two
//! rows alone. A pair costs O(d).

use std::ops::Range;

use crate::data::{RowSelection, typed};
use crate::parallel::chunks;
use crate::simd::{Select, Simd, SimdBase, SimdFloat, Vector, lanes, load_f64, splat, vectorized};
use crate::{Data, Float, Metric, Rows, memory};

/// With fewer features, adding up the lanes of a sum is much of its cost. It is a heuristic.
const MIN_FEATURES: usize = 64;

/// The rows and points of a tile, whose eight sums hide the latency of a multiply-add.
const TILE_ROWS: usize = 2;
const TILE_POINTS: usize = 4;

/// The columns that are summed at once, so that the points of a tile stay in the first-level cache.
const STRIP_COLUMNS: usize = 1024;

/// The rows that are measured together, so that a strip of them stays in the second-level cache.
const BLOCK_ROWS: usize = 16;

/// Whether this method applies to the rows of `x` under `metric`.
pub(crate) fn supports(x: Data, metric: Metric) -> bool {
    metric == Metric::Euclidean && !x.is_sparse() && x.n_cols() >= MIN_FEATURES
}

/// Calls `each`, for the selected rows of `x` in order, with the row's position in the selection
/// and its squared distances to all the `points`. Both matrices must be dense.
pub(crate) fn for_each_row(
    x: Data,
    selection: &RowSelection,
    points: Data,
    mut each: impl FnMut(usize, &[f64]),
) {
    let k = points.n_rows();
    let mut table = memory::or_unwind(memory::zeros(k * BLOCK_ROWS.min(selection.len())));
    for block in chunks(selection.len(), BLOCK_ROWS) {
        let table = &mut table[..k * block.len()];
        fill_table(x, &selection.slice(block.clone()), points, table);
        for (position, squared) in block.zip(table.chunks_exact(k)) {
            each(position, squared);
        }
    }
}

fn fill_table(x: Data, selection: &RowSelection, points: Data, table: &mut [f64]) {
    table.fill(0.0);
    typed!(x, x => typed!(points, points => {
        vectorized!(simd => add_strips(simd, x, selection, points, table))
    }));
}

#[inline(always)]
fn add_strips<S: Simd, T: Float, P: Float>(
    simd: S,
    x: Rows<T>,
    selection: &RowSelection,
    points: Rows<P>,
    table: &mut [f64],
) {
    let k = table.len() / selection.len();
    let n_tiled = k / TILE_POINTS * TILE_POINTS;
    for columns in chunks(points.row(0).values().len(), STRIP_COLUMNS) {
        let strip = Strip { x, selection, points, columns };
        for first in (0..n_tiled).step_by(TILE_POINTS) {
            strip.add::<S, TILE_ROWS, TILE_POINTS>(simd, first, table);
        }
        // Fewer points meet as many rows as a tile has points.
        if k - n_tiled >= 2 {
            strip.add::<S, TILE_POINTS, 2>(simd, n_tiled, table);
        }
        if k % 2 == 1 {
            strip.add::<S, TILE_POINTS, 1>(simd, k - 1, table);
        }
    }
}

/// Some columns of the selected rows and of the points.
struct Strip<'a, T, P> {
    x: Rows<'a, T>,
    selection: &'a RowSelection<'a>,
    points: Rows<'a, P>,
    columns: Range<usize>,
}

impl<T: Float, P: Float> Strip<'_, T, P> {
    /// Adds this strip's part of the distances to `N` points, from `first_point` on, to the
    /// `table`. The rows are taken `M` at a time, and a short last tile repeats its last row.
    #[inline(always)]
    fn add<S: Simd, const M: usize, const N: usize>(
        &self,
        simd: S,
        first_point: usize,
        table: &mut [f64],
    ) {
        let n = self.selection.len();
        let k = table.len() / n;
        let mut points: [&[P]; N] = [&[]; N];
        for (j, point) in points.iter_mut().enumerate() {
            *point = &self.points.row(first_point + j).values()[self.columns.clone()];
        }
        for first in (0..n).step_by(M) {
            let mut rows: [&[T]; M] = [&[]; M];
            for (i, row) in rows.iter_mut().enumerate() {
                let index = self.selection.get((first + i).min(n - 1));
                *row = &self.x.row(index).values()[self.columns.clone()];
            }
            for (i, sums) in (first..n).zip(tile(simd, rows, points)) {
                for (total, sum) in table[i * k + first_point..].iter_mut().zip(sums) {
                    *total += sum;
                }
            }
        }
    }
}

/// The squared distance between one `row` of `x` and one `point` of `points`.
pub(crate) fn pair(x: Data, row: usize, points: Data, point: usize) -> f64 {
    typed!(x, x => typed!(points, points => {
        vectorized!(simd => squared_distance(simd, x.row(row).values(), points.row(point).values()))
    }))
}

/// The squared distance between a `row` and a `point`, with the bits that [`for_each_row`] gives.
#[inline(always)]
pub(crate) fn squared_distance<S: Simd, T: Float, P: Float>(
    simd: S,
    row: &[T],
    point: &[P],
) -> f64 {
    let mut total = 0.0;
    for columns in chunks(row.len(), STRIP_COLUMNS) {
        total += tile(simd, [&row[columns.clone()]], [&point[columns]])[0][0];
    }
    total
}

/// The squared distance from each of the `rows` to each of the `points`.
#[inline(always)]
fn tile<S: Simd, T: Float, P: Float, const M: usize, const N: usize>(
    simd: S,
    mut rows: [&[T]; M],
    mut points: [&[P]; N],
) -> [[f64; N]; M] {
    let n_lanes = lanes::<S, f64>();
    let len = rows[0].len();
    if len < n_lanes {
        return scalar_tile(rows, points);
    }
    // Slices of one known length need one check of bounds between them.
    for row in &mut rows {
        *row = &row[..len];
    }
    for point in &mut points {
        *point = &point[..len];
    }

    let mut sums = [[splat(simd, 0f64); N]; M];
    let mut column = 0;
    while column + n_lanes <= len {
        for j in 0..N {
            let point = load_f64(simd, &points[j][column..column + n_lanes]);
            for i in 0..M {
                let difference = load_f64(simd, &rows[i][column..column + n_lanes]) - point;
                sums[i][j] = difference.mul_add(difference, sums[i][j]);
            }
        }
        column += n_lanes;
    }

    if column < len {
        // The last vector ends with the rows, so its first lanes have been counted already.
        let last = len - n_lanes;
        let lane_indices = Vector::<S, f64>::from_fn(simd, |lane| lane as f64);
        let is_new = lane_indices.simd_ge((column - last) as f64);
        for j in 0..N {
            let point = load_f64(simd, &points[j][last..]);
            for i in 0..M {
                let difference = load_f64(simd, &rows[i][last..]) - point;
                sums[i][j] = is_new.select(difference.mul_add(difference, sums[i][j]), sums[i][j]);
            }
        }
    }

    let mut totals = [[0.0; N]; M];
    for i in 0..M {
        for j in 0..N {
            totals[i][j] = sums[i][j].reduce_sum();
        }
    }
    totals
}

/// [`tile`], for rows that do not fill a vector.
fn scalar_tile<T: Float, P: Float, const M: usize, const N: usize>(
    rows: [&[T]; M],
    points: [&[P]; N],
) -> [[f64; N]; M] {
    let term = |(value, other): (&T, &P)| (value.f64() - other.f64()).powi(2);
    rows.map(|row| points.map(|point| row.iter().zip(point).map(term).sum()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::kmeans::testing;
    use crate::testing::{Hazard, assert_close, layouts, table};

    #[test]
    fn distances_match_a_plain_loop_with_partial_tiles_blocks_and_strips() {
        let listed: Vec<u32> = (0..BLOCK_ROWS as u32 + 3).rev().collect();
        for (hazard, d) in Hazard::ALL.into_iter().zip([STRIP_COLUMNS + 11, 3, 64, 21, 70]) {
            let x = table(hazard, listed.len(), d, 1);
            let points = table(hazard, TILE_POINTS + 3, d, 2);
            for data in layouts(&x).iter().filter(|data| !data.view().is_sparse()) {
                let mut found = Vec::new();
                let selection = RowSelection::List(&listed);
                for_each_row(data.view(), &selection, points.view().into(), |_, squared| {
                    found.extend_from_slice(squared);
                });
                let mut expected = Vec::new();
                for &i in &listed {
                    let to_point = |point| testing::squared_distance(x.row(i as usize), point);
                    expected.extend(points.view().rows().map(to_point));
                }
                assert_close(&found, &expected, 1e-12);
            }
        }
    }
}
