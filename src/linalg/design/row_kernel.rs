//! The kernel that reads each row where it lies, with no packing. It serves sparse data, one
//! output, and few outputs of few columns, where tiles would be mostly zeros or padding.

use std::ops::Range;

use super::kernel::{CACHE_LINE_BYTES, Kernel, axpy};
use super::matrix::Design;
use crate::data::RowSelection;
use crate::data::typed;
use crate::simd::vector::dense_dots_with;
use crate::simd::{
    Simd, SimdFloat, lanes, load, load_f64, prefetch, prefetch_line, specialize_short_len, splat,
    store, vectorized,
};
use crate::{Float, Rows};

/// Dense rows with one output are taken in groups of this many, which share the loads of the
/// weights and the stores of the sums.
const GROUP_SIZE: usize = 4;

/// The stored values in a batch. As `f64` they take 16 KiB, and so stay in the first-level cache.
const BATCH_VALUES: usize = 2048;

/// The most rows in a batch, which bounds the buffer of scores.
const MAX_BATCH_ROWS: usize = 256;

/// The columns of a group that are summed between one prefetch and the next. They are whole
/// vectors on every instruction set.
const RUN_COLUMNS: usize = 16;

/// Rows are not prefetched if more than one in this many is skipped. A heuristic.
const MIN_GAPS_ONE_IN: usize = 5;

/// The number of outputs that fill a vector. Rows are faster with it than with a few less.
pub(crate) const VECTOR_OUTPUTS: usize = 8;

type Group<'a, T> = [&'a [T]; GROUP_SIZE];

pub(super) struct RowKernel<'a> {
    design: Design<'a>,
    weights: Option<&'a [f64]>,
    n_outputs: usize,
    /// Whether each batch is summed after it is scored.
    sums: bool,
}

impl Kernel for RowKernel<'_> {
    type Scratch = ();

    fn batch_size(&self) -> usize {
        let n_rows = (BATCH_VALUES / self.design.x.row_cost()).clamp(GROUP_SIZE, MAX_BATCH_ROWS);
        n_rows / GROUP_SIZE * GROUP_SIZE
    }

    fn score(&self, (): &mut (), rows: &RowSelection, out: &mut [f64]) {
        let Some(weights) = self.weights else { return };
        let x = self.design.x;
        typed!(x, x => vectorized!(simd => self.score_rows(simd, x, rows, weights, out)));
    }

    fn accumulate(&self, (): &mut (), rows: &RowSelection, multipliers: &[f64], sums: &mut [f64]) {
        let x = self.design.x;
        typed!(x, x => vectorized!(simd => self.accumulate_rows(simd, x, rows, multipliers, sums)));
    }
}

impl<'a> RowKernel<'a> {
    pub fn new(
        design: Design<'a>,
        weights: Option<&'a [f64]>,
        n_outputs: usize,
        sums: bool,
    ) -> Self {
        Self { design, weights, n_outputs, sums }
    }

    /// The values that are likely to follow the group at position `first` of a batch of `rows`.
    /// Memory would stand idle during arithmetic, so they are prefetched: the first part while the
    /// group is scored, and the second while it is summed. Among rows with wide gaps, most guesses
    /// would be wrong, so there are none.
    #[inline(always)]
    fn upcoming<'x, T: Float>(
        &self,
        x: Rows<'x, T>,
        rows: &RowSelection,
        first: usize,
    ) -> (&'x [T], &'x [T]) {
        let n_rows = self.design.x.n_rows();
        let span = rows.get(rows.len() - 1).abs_diff(rows.get(0));
        if (span + 1).saturating_sub(rows.len()) * MIN_GAPS_ONE_IN > span {
            return (&[], &[]);
        }
        let next = (rows.get(first) + rows.len()).min(n_rows);
        let values = x.values(next..(next + GROUP_SIZE).min(n_rows));
        values.split_at(match (self.weights, self.sums) {
            (None, _) => 0,
            (Some(_), true) => values.len() / 2,
            (Some(_), false) => values.len(),
        })
    }

    #[inline(always)]
    fn score_rows<S: Simd, T: Float>(
        &self,
        simd: S,
        x: Rows<T>,
        rows: &RowSelection,
        weights: &[f64],
        scores: &mut [f64],
    ) {
        let design = self.design;
        if self.n_outputs == VECTOR_OUTPUTS {
            return score_vectors(design, x, rows, weights.as_chunks().0, scores.as_chunks_mut().0);
        }
        let intercepts = &weights[weights.len() - self.n_outputs..];

        let n_grouped = self.for_each_group(
            x,
            rows,
            #[inline(always)]
            |first, group| {
                let (upcoming, _) = self.upcoming(x, rows, first);
                let per_column = upcoming.len() / group[0].len();
                let dots = dense_dots_with(
                    simd,
                    group,
                    design.origin,
                    weights,
                    #[inline(always)]
                    |columns| prefetch_share(upcoming, per_column, columns),
                );
                for (score, dot) in scores[first..][..GROUP_SIZE].iter_mut().zip(dots) {
                    *score = dot + design.constant * intercepts[0];
                }
            },
        );

        specialize_short_len(
            self.n_outputs,
            #[inline(always)]
            |k| {
                for (position, scores) in scores.chunks_exact_mut(k).enumerate().skip(n_grouped) {
                    let row = x.row(rows.get(position));
                    if k == 1 {
                        scores[0] = design.row_dot(simd, row, weights);
                        continue;
                    }
                    scores.fill(0.0);
                    design.for_each_feature(
                        row,
                        #[inline(always)]
                        |j, value| axpy(scores, value, &weights[j * k..][..k]),
                    );
                    axpy(scores, design.constant, &intercepts[..k]);
                }
            },
        );
    }

    #[inline(always)]
    fn accumulate_rows<S: Simd, T: Float>(
        &self,
        simd: S,
        x: Rows<T>,
        rows: &RowSelection,
        multipliers: &[f64],
        sums: &mut [f64],
    ) {
        let design = self.design;
        if self.n_outputs == VECTOR_OUTPUTS {
            let multipliers = multipliers.as_chunks().0;
            return accumulate_vectors(design, x, rows, multipliers, sums.as_chunks_mut().0);
        }

        let n_grouped = self.for_each_group(
            x,
            rows,
            #[inline(always)]
            |first, group| {
                let (_, upcoming) = self.upcoming(x, rows, first);
                let multipliers = std::array::from_fn(|offset| multipliers[first + offset]);
                let (sums, intercept_sum) = sums.split_at_mut(group[0].len());
                add_group(simd, group, design.origin, multipliers, sums, upcoming);
                intercept_sum[0] += design.constant * multipliers.iter().sum::<f64>();
            },
        );

        specialize_short_len(
            self.n_outputs,
            #[inline(always)]
            |k| {
                let ungrouped = multipliers.chunks_exact(k).enumerate().skip(n_grouped);
                for (position, multipliers) in ungrouped {
                    let row = x.row(rows.get(position));
                    if k == 1 {
                        design.add_scaled_row(row, multipliers[0], sums);
                        continue;
                    }
                    design.for_each_feature(
                        row,
                        #[inline(always)]
                        |j, value| axpy(&mut sums[j * k..][..k], value, multipliers),
                    );
                    let intercept_sums = &mut sums[(design.width() - 1) * k..][..k];
                    axpy(intercept_sums, design.constant, multipliers);
                }
            },
        );
    }

    /// Calls `f` with the position of the first row of each whole group, and the group. Returns the
    /// number of rows covered, which is zero unless X is dense and there is one output.
    #[inline(always)]
    fn for_each_group<T: Float>(
        &self,
        x: Rows<T>,
        rows: &RowSelection,
        mut f: impl FnMut(usize, Group<T>),
    ) -> usize {
        let (Rows::Dense(x), 1) = (x, self.n_outputs) else { return 0 };
        let n_groups = rows.len() / GROUP_SIZE;
        for group in 0..n_groups {
            let first = group * GROUP_SIZE;
            let row = |offset: usize| x.row(rows.get(first + offset));
            f(first, [row(0), row(1), row(2), row(3)]);
        }
        n_groups * GROUP_SIZE
    }
}

/// Adds some dense `rows`, each times its multiplier, to the `sums` of the columns from the
/// `first`.
pub(super) fn accumulate_band(
    design: Design,
    rows: &RowSelection,
    multipliers: &[f64],
    first: usize,
    sums: &mut [f64],
) {
    typed!(design.x, x => {
        vectorized!(simd => add_band(simd, design, x, rows, multipliers, first, sums))
    });
}

#[inline(always)]
fn add_band<S: Simd, T: Float>(
    simd: S,
    design: Design,
    x: Rows<T>,
    rows: &RowSelection,
    multipliers: &[f64],
    first: usize,
    sums: &mut [f64],
) {
    let origin = design.origin.map(|origin| &origin[first..]);
    for (index, given) in multipliers.chunks(GROUP_SIZE).enumerate() {
        // A short group repeats its last row, with a multiplier of zero.
        let mut group: Group<T> = [&[]; GROUP_SIZE];
        let mut multipliers = [0.0; GROUP_SIZE];
        multipliers[..given.len()].copy_from_slice(given);
        for (offset, row) in group.iter_mut().enumerate() {
            let position = index * GROUP_SIZE + offset.min(given.len() - 1);
            *row = &x.row(rows.get(position)).values()[first..];
            let next = rows.get((position + GROUP_SIZE).min(rows.len() - 1));
            prefetch(&x.row(next).values()[first..]);
        }
        add_group(simd, group, origin, multipliers, sums, &[]);
    }
}

/// The scores of some `rows`, each of which stays in registers while it is summed.
#[inline(always)]
fn score_vectors<T: Float>(
    design: Design,
    x: Rows<T>,
    rows: &RowSelection,
    weights: &[[f64; VECTOR_OUTPUTS]],
    scores: &mut [[f64; VECTOR_OUTPUTS]],
) {
    let intercepts = weights[weights.len() - 1].map(|weight| design.constant * weight);
    for (position, out) in scores.iter_mut().enumerate() {
        let mut sums = intercepts;
        design.for_each_feature(
            x.row(rows.get(position)),
            #[inline(always)]
            |j, value| axpy(&mut sums, value, &weights[j]),
        );
        *out = sums;
    }
}

/// Adds some `rows` to the `sums`, each times its vector of `multipliers`.
#[inline(always)]
fn accumulate_vectors<T: Float>(
    design: Design,
    x: Rows<T>,
    rows: &RowSelection,
    multipliers: &[[f64; VECTOR_OUTPUTS]],
    sums: &mut [[f64; VECTOR_OUTPUTS]],
) {
    let mut totals = [0.0; VECTOR_OUTPUTS];
    for (position, &multipliers) in multipliers.iter().enumerate() {
        design.for_each_feature(
            x.row(rows.get(position)),
            #[inline(always)]
            |j, value| axpy(&mut sums[j], value, &multipliers),
        );
        axpy(&mut totals, 1.0, &multipliers);
    }
    axpy(&mut sums[design.width() - 1], design.constant, &totals);
}

/// Prefetches the part of the `upcoming` values that falls to some `columns`, at `per_column` each.
#[inline(always)]
fn prefetch_share<T>(upcoming: &[T], per_column: usize, columns: Range<usize>) {
    let share = &upcoming[columns.start * per_column..][..columns.len() * per_column];
    // The count of lines is bounded by a constant, so that the loop is unrolled.
    let line_len = CACHE_LINE_BYTES / size_of::<T>();
    for line in 0..(columns.len() * GROUP_SIZE).div_ceil(line_len) {
        if let Some(value) = share.get(line * line_len) {
            prefetch_line(value);
        }
    }
}

/// Adds a group of rows, less the `origin` and each times its multiplier, to the `sums` of as many
/// of their first columns. Meanwhile it prefetches the `upcoming` values.
#[inline(always)]
fn add_group<S: Simd, T: Float>(
    simd: S,
    group: Group<T>,
    origin: Option<&[f64]>,
    multipliers: [f64; GROUP_SIZE],
    sums: &mut [f64],
    upcoming: &[T],
) {
    let n_lanes = lanes::<S, f64>();
    let per_column = upcoming.len() / sums.len();
    let n_in_runs = sums.len() / RUN_COLUMNS * RUN_COLUMNS;
    let (runs, rest) = sums.as_chunks_mut::<RUN_COLUMNS>();

    for (index, sums) in runs.iter_mut().enumerate() {
        let first = index * RUN_COLUMNS;
        prefetch_share(upcoming, per_column, first..first + RUN_COLUMNS);
        let origin =
            origin.map_or(&[0.0; RUN_COLUMNS][..], |origin| &origin[first..][..RUN_COLUMNS]);
        let run = |row: usize| &group[row][first..][..RUN_COLUMNS];
        let rows = [run(0), run(1), run(2), run(3)];
        for offset in (0..RUN_COLUMNS / n_lanes).map(|vector| vector * n_lanes) {
            let origin = load(simd, &origin[offset..]);
            let mut sum = load(simd, &sums[offset..]);
            for (row, multiplier) in rows.iter().zip(multipliers) {
                sum =
                    (load_f64(simd, &row[offset..]) - origin).mul_add(splat(simd, multiplier), sum);
            }
            store(sum, &mut sums[offset..]);
        }
    }

    for (j, sum) in (n_in_runs..).zip(rest) {
        let origin = origin.map_or(0.0, |origin| origin[j]);
        let term = |row: usize| multipliers[row] * (group[row][j].f64() - origin);
        *sum += (term(0) + term(1)) + (term(2) + term(3));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::design::fixtures::{check_kernel, for_each_design, random_values};

    #[test]
    fn both_products_match_the_definition() {
        for (n_features, n_outputs) in [(1, 1), (37, 1), (5, 3), (9, 6)] {
            let weights = random_values(n_features + 1, n_outputs);
            for_each_design(17, n_features, |design, explicit| {
                let kernel = RowKernel::new(design, Some(&weights), n_outputs, true);
                check_kernel(kernel, explicit, &weights, 1e-12);
            });
        }
    }
}
