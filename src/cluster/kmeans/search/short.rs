//! Squared Euclidean distances from short dense rows, read where they lie.
//!
//! Each lane of a vector takes one pair, so no sum has lanes to add up. The steps of a sum are those
//! of [`pairwise`](crate::spatial::pairwise), and so are its bits. A pair costs O(d).

use std::ops::Range;

use crate::data::tile::sweep_panel;
use crate::data::transpose::{MAX_LANES, transpose_square};
use crate::data::typed;
use crate::simd::term::{SquaredDifference, Term};
use crate::simd::{
    Aligned, Select, Simd, SimdBase, Vector, lanes, load, load_f64, splat, store, vectorized,
};
use crate::{Data, Float, Matrix, MatrixView, Metric, Rows};

/// Rows are short if they have fewer features than the first of these, or if a few centres share the
/// cost of transposing them. Longer ones are faster with the lanes along their features, as they
/// were at 100 features with two centres, and at 210 with eight.
const FEATURE_LIMIT: usize = 64;
const MAX_FEATURES_PER_CENTER: usize = 18;

/// With more centres, [`nearest`] is slower than the `f32` filter. It is a heuristic.
pub(crate) const MAX_CENTERS: usize = 12;

/// With more features, the one chain of sums in [`ShortPoints`] is slower than a tile. It is a
/// heuristic.
const MAX_FEATURES_OF_POINTS: usize = 8;

/// Whether this method applies to the rows of `x` and `k` centres under `metric`.
pub(crate) fn supports(x: Data, k: usize, metric: Metric) -> bool {
    let d = x.n_cols();
    let is_short = d < FEATURE_LIMIT || (k <= MAX_CENTERS && d <= MAX_FEATURES_PER_CENTER * k);
    metric == Metric::Euclidean && !x.is_sparse() && is_short
}

/// Writes the first of the nearest `centers` to each of some `rows`, and the squared distance to it.
pub(crate) fn nearest(
    x: Data,
    rows: Range<usize>,
    centers: MatrixView<f64>,
    labels: &mut [u32],
    out: &mut [f64],
) {
    typed!(x, x => vectorized!(simd => nearest_kernel(simd, dense(x), rows, centers, labels, out)));
}

#[inline(always)]
fn nearest_kernel<S: Simd, T: Float>(
    simd: S,
    x: MatrixView<T>,
    rows: Range<usize>,
    centers: MatrixView<f64>,
    labels: &mut [u32],
    out: &mut [f64],
) {
    let n_lanes = lanes::<S, f64>();
    let width = 2 * n_lanes;
    let mut buffer = Aligned::default();
    let panel = buffer.prefix_mut(width * x.n_cols().next_multiple_of(n_lanes));
    let outputs = labels.chunks_mut(width).zip(out.chunks_mut(width));
    for (first, (labels, out)) in rows.step_by(width).zip(outputs) {
        pack_panel(simd, x, first, panel);
        let mut best = [splat(simd, f64::INFINITY); 2];
        let mut best_labels = [splat(simd, 0f64); 2];
        sweep_panel::<S, f64, SquaredDifference>(
            simd,
            centers,
            &panel[..width * x.n_cols()],
            #[inline(always)]
            |j, sums| {
                // The label rides in the low bits of a lane, which is only ever copied.
                let label = splat(simd, f64::from_bits(j as u64));
                for half in 0..2 {
                    let is_nearer = sums[half].simd_lt(best[half]);
                    best[half] = is_nearer.select(sums[half], best[half]);
                    best_labels[half] = is_nearer.select(label, best_labels[half]);
                }
            },
        );

        let outputs = labels.chunks_mut(n_lanes).zip(out.chunks_mut(n_lanes));
        for (half, (labels, out)) in outputs.enumerate() {
            write_lanes(best_labels[half].as_slice(), labels, |label| label.to_bits() as u32);
            write_lanes(best[half].as_slice(), out, |squared| squared);
        }
    }
}

/// Writes two vectors of rows, from the row `first` on, for each feature. Lanes past the last row of
/// `x`, and vectors past its last feature, mean nothing.
#[inline(always)]
fn pack_panel<S: Simd, T: Float>(simd: S, x: MatrixView<T>, first: usize, panel: &mut [f64]) {
    let n_lanes = lanes::<S, f64>();
    for column in (0..x.n_cols()).step_by(n_lanes) {
        for half in 0..2 {
            let mut square = [splat(simd, 0f64); MAX_LANES];
            for (lane, vector) in square[..n_lanes].iter_mut().enumerate() {
                *vector = load_from(simd, x, first + half * n_lanes + lane, column);
            }
            transpose_square::<S, f64>(&mut square);
            for (offset, &vector) in square[..n_lanes].iter().enumerate() {
                store(vector, &mut panel[(2 * (column + offset) + half) * n_lanes..]);
            }
        }
    }
}

/// Writes the squared distance from each of some `rows` to the centre that `labels` gives it.
pub(crate) fn own_distances(
    x: Data,
    rows: Range<usize>,
    centers: Data,
    labels: &[u32],
    out: &mut [f64],
) {
    typed!(x, x => typed!(centers, centers => {
        vectorized!(simd => own_kernel(simd, dense(x), rows, dense(centers), labels, out))
    }));
}

#[inline(always)]
fn own_kernel<S: Simd, T: Float, C: Float>(
    simd: S,
    x: MatrixView<T>,
    rows: Range<usize>,
    centers: MatrixView<C>,
    labels: &[u32],
    out: &mut [f64],
) {
    let n_lanes = lanes::<S, f64>();
    let zero = splat(simd, 0f64);
    let groups = labels.chunks(n_lanes).zip(out.chunks_mut(n_lanes));
    for (first, (labels, out)) in rows.step_by(n_lanes).zip(groups) {
        let mut sums = zero;
        for column in (0..x.n_cols()).step_by(n_lanes) {
            let mut square = [zero; MAX_LANES];
            for (lane, vector) in square[..n_lanes].iter_mut().enumerate() {
                let label = labels.get(lane).map_or(0, |&label| label as usize);
                *vector = load_from(simd, x, first + lane, column)
                    - load_from(simd, centers, label, column);
            }
            transpose_square::<S, f64>(&mut square);
            for (offset, &differences) in square[..n_lanes].iter().enumerate() {
                if column + offset < x.n_cols() {
                    sums = SquaredDifference::add(sums, differences, zero);
                }
            }
        }
        write_lanes(sums.as_slice(), out, |squared| squared);
    }
}

/// A few points, by feature, so that one row meets them across the lanes.
pub(crate) struct ShortPoints {
    count: usize,
    /// A row for each feature, padded to whole vectors.
    by_feature: Matrix<f64>,
}

impl ShortPoints {
    /// Whether this is the faster way to measure the rows of `x` under `metric`.
    pub fn suits(x: Data, metric: Metric) -> bool {
        metric == Metric::Euclidean && !x.is_sparse() && x.n_cols() <= MAX_FEATURES_OF_POINTS
    }

    pub fn new(points: MatrixView<f64>) -> Self {
        let count = points.n_rows();
        let value = |column, j| if j < count { points.row(j)[column] } else { 0.0 };
        let by_feature = Matrix::from_fn(points.n_cols(), count.next_multiple_of(MAX_LANES), value);
        Self { count, by_feature }
    }

    /// Writes the squared distances from each of the `rows` of `x` to the points. The `table` must
    /// have room for a vector more.
    pub fn fill_table(&self, x: Data, rows: &[u32], table: &mut [f64]) {
        typed!(x, x => vectorized!(simd => self.table_kernel(simd, dense(x), rows, table)));
    }

    #[inline(always)]
    fn table_kernel<S: Simd, T: Float>(
        &self,
        simd: S,
        x: MatrixView<T>,
        rows: &[u32],
        table: &mut [f64],
    ) {
        for (i, &row) in rows.iter().enumerate() {
            for first in (0..self.count).step_by(lanes::<S, f64>()) {
                let mut sums = splat(simd, 0f64);
                for (column, value) in x.row(row as usize).iter().enumerate() {
                    let points = load(simd, &self.by_feature.row(column)[first..]);
                    sums = SquaredDifference::add(sums, splat(simd, value.f64()), points);
                }
                store(sums, &mut table[i * self.count + first..]);
            }
        }
    }
}

#[inline(always)]
fn dense<T>(rows: Rows<T>) -> MatrixView<T> {
    let Rows::Dense(rows) = rows else { unreachable!("`supports` refuses sparse rows") };
    rows
}

/// A vector of `x` from a `row` and a `column` on. It runs into the next rows, and then into zeros.
#[inline(always)]
fn load_from<S: Simd, T: Float>(
    simd: S,
    x: MatrixView<T>,
    row: usize,
    column: usize,
) -> Vector<S, f64> {
    let start = row * x.n_cols() + column;
    match x.values().get(start..start + lanes::<S, f64>()) {
        Some(values) => load_f64(simd, values),
        None => load(simd, &padded_tail(x.values(), start)),
    }
}

#[cold]
fn padded_tail<T: Float>(values: &[T], start: usize) -> [f64; MAX_LANES] {
    std::array::from_fn(|lane| values.get(start + lane).map_or(0.0, |value| value.f64()))
}

/// Fills `out` from the first of `lanes`. A whole vector has a loop of its own, which becomes a store.
#[inline(always)]
fn write_lanes<T>(lanes: &[f64], out: &mut [T], convert: impl Fn(f64) -> T) {
    match out.get_mut(..lanes.len()) {
        Some(out) => out.iter_mut().zip(lanes).for_each(|(out, &lane)| *out = convert(lane)),
        None => out.iter_mut().zip(lanes).for_each(|(out, &lane)| *out = convert(lane)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::kmeans::testing::{first_rows, naive_labels, squared_distance};
    use crate::testing::{Hazard, assert_close, layouts, table};

    #[test]
    fn both_kernels_match_a_plain_loop_and_each_other() {
        let n = 2 * MAX_LANES + 5;
        for (hazard, d) in Hazard::ALL.into_iter().zip([1, 3, 35, 8, 5]) {
            let x = table(hazard, n, d, 1);
            let centers = first_rows(&x, 5);
            let expected_labels = naive_labels(&x, &centers);
            let to_own = |i| squared_distance(x.row(i), centers.row(expected_labels[i] as usize));
            let expected: Vec<f64> = (2..n).map(to_own).collect();

            for data in layouts(&x).iter().filter(|data| !data.view().is_sparse()) {
                let mut labels = vec![0; n - 2];
                let mut found = vec![0.0; n - 2];
                nearest(data.view(), 2..n, centers.view(), &mut labels, &mut found);
                assert_eq!(labels, expected_labels[2..]);
                assert_close(&found, &expected, 1e-13);

                let mut own = vec![0.0; n - 2];
                own_distances(data.view(), 2..n, centers.view().into(), &labels, &mut own);
                assert_eq!(own, found);
            }
        }
    }

    #[test]
    fn a_table_of_distances_to_points_matches_a_plain_loop() {
        let x = table(Hazard::WildRow, 20, 3, 1);
        let rows = [19, 0, 7];
        for count in [1, 8, 11] {
            let points = first_rows(&x, count);
            let mut found = vec![0.0; rows.len() * count + MAX_LANES];
            ShortPoints::new(points.view()).fill_table(x.view().into(), &rows, &mut found);
            let mut expected = Vec::new();
            for row in rows.map(|row| x.row(row as usize)) {
                expected.extend(points.view().rows().map(|point| squared_distance(row, point)));
            }
            assert_close(&found[..expected.len()], &expected, 1e-13);
        }
    }
}
