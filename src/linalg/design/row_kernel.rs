//! The kernel that reads each row where it lies, with no packing. It serves sparse data, one
//! output, and few outputs of few columns, where tiles would be mostly zeros or padding.

use super::kernel::{Kernel, axpy};
use super::matrix::Design;
use crate::data::RowSelection;
use crate::data::typed;
use crate::simd::vector::dense_dots;
use crate::simd::{Simd, prefetch_all, specialize_short_len, vectorized};
use crate::{Float, Rows};

/// Dense rows with one output are taken in groups of this many, which share the loads of the
/// weights and the stores of the sums.
const GROUP_SIZE: usize = 4;

/// The stored values in a batch. As `f64` they take 16 KiB, and so stay in the first-level cache.
const BATCH_VALUES: usize = 2048;

/// The most rows in a batch, which bounds the buffer of scores.
const MAX_BATCH_ROWS: usize = 256;

/// The columns of a group that are summed between one prefetch and the next. A heuristic.
const PREFETCH_INTERVAL: usize = 16;

/// The number of outputs that fill a vector. Rows are faster with it than with a few less.
pub(crate) const VECTOR_OUTPUTS: usize = 8;

type Group<'a, T> = [&'a [T]; GROUP_SIZE];

pub(super) struct RowKernel<'a> {
    design: Design<'a>,
    weights: Option<&'a [f64]>,
    n_outputs: usize,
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
        typed!(x, x => vectorized!(_simd => self.accumulate_rows(x, rows, multipliers, sums)));
    }
}

impl<'a> RowKernel<'a> {
    pub fn new(design: Design<'a>, weights: Option<&'a [f64]>, n_outputs: usize) -> Self {
        Self { design, weights, n_outputs }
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
                let dots = dense_dots(simd, group, design.origin, weights);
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
    fn accumulate_rows<T: Float>(
        &self,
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
                // These rows are likely to take the group's position in the next batch.
                let n_rows = design.x.n_rows();
                let next = (rows.get(first) + rows.len()).min(n_rows);
                let upcoming = x.values(next..(next + GROUP_SIZE).min(n_rows));
                add_group(design, group, &multipliers[first..][..GROUP_SIZE], sums, upcoming);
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

/// Adds a group of rows of the design to `sums`, each times its multiplier. Memory would stand idle
/// meanwhile, so the `upcoming` values are prefetched a piece at a time.
#[inline(always)]
fn add_group<T: Float>(
    design: Design,
    group: Group<T>,
    multipliers: &[f64],
    sums: &mut [f64],
    upcoming: &[T],
) {
    let multipliers = [multipliers[0], multipliers[1], multipliers[2], multipliers[3]];
    let n_features = group[0].len();

    let mut first = 0;
    for piece in upcoming.chunks_exact(GROUP_SIZE * PREFETCH_INTERVAL) {
        prefetch_all(piece);
        add_group_columns(design, group, multipliers, sums, first, PREFETCH_INTERVAL);
        first += PREFETCH_INTERVAL;
    }
    add_group_columns(design, group, multipliers, sums, first, n_features - first);

    sums[n_features] += design.constant * multipliers.iter().sum::<f64>();
}

/// The part of [`add_group`] for `len` columns from the `first`.
#[inline(always)]
fn add_group_columns<T: Float>(
    design: Design,
    group: Group<T>,
    multipliers: [f64; GROUP_SIZE],
    sums: &mut [f64],
    first: usize,
    len: usize,
) {
    let values = |row: usize| group[row][first..][..len].iter();
    let columns = values(0).zip(values(1)).zip(values(2).zip(values(3)));
    let sums_and_columns = sums[first..][..len].iter_mut().zip(columns);
    let column_total = |((a, b), (c, d)): ((&T, &T), (&T, &T)), origin: f64| {
        let term = |row: usize, value: &T| multipliers[row] * (value.f64() - origin);
        (term(0, a) + term(1, b)) + (term(2, c) + term(3, d))
    };

    match design.origin {
        Some(origin) => sums_and_columns.zip(&origin[first..][..len]).for_each(
            #[inline(always)]
            |((sum, column), &origin)| *sum += column_total(column, origin),
        ),
        None => sums_and_columns.for_each(
            #[inline(always)]
            |(sum, column)| *sum += column_total(column, 0.0),
        ),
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
                let kernel = RowKernel::new(design, Some(&weights), n_outputs);
                check_kernel(kernel, explicit, &weights, 1e-12);
            });
        }
    }
}
