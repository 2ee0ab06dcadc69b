//! The scores of a linear model with one output, on a table that is stored by columns.
//!
//! Each column is added to the scores as it lies, which costs n d multiply-adds and no transposition.
//! The terms are summed in the order of [`dense_dots`](crate::simd::vector::dense_dots), so a table
//! has the same scores, to the last bit, in either layout.

use std::ops::Range;

use super::rounding::check_finite;
use crate::data::{Number, Unconverted};
use crate::parallel::chunks;
use crate::simd::{
    Aligned, Simd, SimdBase, SimdFloat, lanes, load, prefetch_all, splat, store, vectorized,
};
use crate::{Context, Error, Float, Matrix, MatrixView, Result};

/// The rows in a task. Their partial sums take at most 32 KiB, and so stay in the first-level cache.
const TASK_ROWS: usize = 256;

/// How many columns ahead the rows of a task are prefetched. A heuristic.
const PREFETCH_COLUMNS: usize = 2;

/// The most values of `f64` in a vector.
const MAX_LANES: usize = 8;

/// `None` unless `x` is stored by columns, the model has one output that fits it, and every score
/// is finite.
pub(super) fn scores_by_column<I: Number>(
    x: Unconverted<I>,
    coefficients: MatrixView<f64>,
    intercepts: &[f64],
    ctx: Context,
) -> Result<Option<Matrix<f64>>> {
    let columns = x.stored;
    let &[intercept] = intercepts else { return Ok(None) };
    if !x.is_by_column || (coefficients.n_rows(), coefficients.n_cols()) != (1, columns.n_rows()) {
        return Ok(None);
    }

    let model = (coefficients.values(), intercept);
    let mut scores = Matrix::for_results(columns.n_cols(), 1)?;
    let tasks = chunks(columns.n_cols(), TASK_ROWS).zip(scores.chunks_mut(TASK_ROWS));
    let ctx = ctx.for_work(columns.values().len());
    let outcome = ctx.for_each_with(tasks, Aligned::default, |buffer, (rows, scores)| {
        vectorized!(simd => score_rows(simd, columns, rows, model, buffer, scores));
        check_finite(scores)
    });
    match outcome {
        Err(Error::Overflow { .. }) => Ok(None),
        outcome => outcome.map(|()| Some(scores)),
    }
}

/// Writes the `scores` of some `rows`.
#[inline(always)]
fn score_rows<S: Simd, I: Number>(
    simd: S,
    columns: MatrixView<I>,
    rows: Range<usize>,
    (coefficients, intercept): (&[f64], f64),
    buffer: &mut Aligned<f64>,
    scores: &mut [f64],
) {
    // A dot product has a partial sum in each lane of two vectors.
    let n_lanes = lanes::<S, f64>();
    let n_partial = 2 * n_lanes;
    let n_in_vectors = coefficients.len() / n_partial * n_partial;

    scores.fill(0.0);
    if n_in_vectors > 0 {
        // The odd vector keeps the partial sums of a row out of one set of the cache.
        let stride = rows.len().next_multiple_of(n_lanes) + n_lanes;
        let partial = buffer.prefix_mut(n_partial * stride);
        partial.fill(0.0);
        for (j, &coefficient) in coefficients[..n_in_vectors].iter().enumerate() {
            let sums = &mut partial[j % n_partial * stride..][..rows.len()];
            add_column(simd, column(columns, j, &rows), coefficient, sums);
        }

        let (first_vector, second_vector) = partial.split_at_mut(n_lanes * stride);
        first_vector.iter_mut().zip(second_vector).for_each(|(first, second)| *first += *second);
        for (i, score) in scores.iter_mut().enumerate() {
            let mut sums = [0.0; MAX_LANES];
            for (lane, sum) in sums[..n_lanes].iter_mut().enumerate() {
                *sum = first_vector[lane * stride + i];
            }
            *score = load::<S, f64>(simd, &sums).reduce_sum();
        }
    }

    for (j, coefficient) in coefficients.iter().enumerate().skip(n_in_vectors) {
        for (score, value) in scores.iter_mut().zip(column(columns, j, &rows)) {
            *score += value.to_float().f64() * coefficient;
        }
    }
    scores.iter_mut().for_each(|score| *score += intercept);
}

/// Some `rows` of column `j`. They are too few for the processor to see what follows them, so the
/// same rows of a later column are prefetched.
#[inline(always)]
fn column<'a, I: Number>(columns: MatrixView<'a, I>, j: usize, rows: &Range<usize>) -> &'a [I] {
    if j + PREFETCH_COLUMNS < columns.n_rows() {
        prefetch_all(&columns.row(j + PREFETCH_COLUMNS)[rows.clone()]);
    }
    &columns.row(j)[rows.clone()]
}

/// Adds the `values` times a `coefficient` to the `sums`, with the rounding of a vector's
/// multiply-add.
#[inline(always)]
fn add_column<S: Simd, I: Number>(simd: S, values: &[I], coefficient: f64, sums: &mut [f64]) {
    let n_lanes = lanes::<S, f64>();
    let coefficient = splat(simd, coefficient);
    for (sums, values) in sums.chunks_exact_mut(n_lanes).zip(values.chunks_exact(n_lanes)) {
        let mut floats = [0.0; MAX_LANES];
        for (float, value) in floats.iter_mut().zip(values) {
            *float = value.to_float().f64();
        }
        store(load::<S, f64>(simd, &floats).mul_add(coefficient, load(simd, sums)), sums);
    }
    for (sum, value) in sums.iter_mut().zip(values).skip(values.len() / n_lanes * n_lanes) {
        *sum = splat(simd, value.to_float().f64()).mul_add(coefficient, splat(simd, *sum))[0];
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::scores::scores;
    use crate::testing::{Hazard, table};

    #[test]
    fn the_bits_are_those_of_the_rows() {
        let ctx = Context::default();
        for (n_rows, n_cols) in [(3, 70), (TASK_ROWS + 11, 3), (TASK_ROWS + 11, 37)] {
            let x = table(Hazard::MixedUnits, n_rows, n_cols, 0);
            let coefficients = table(Hazard::None, 1, n_cols, 1);
            let stored = x.view().transposed();
            let by_column = Unconverted { stored: stored.view(), is_by_column: true };

            let found = scores_by_column(by_column, coefficients.view(), &[0.3], ctx).unwrap();
            assert_eq!(found, scores(x.view().into(), coefficients.view(), &[0.3], ctx).ok());
        }
    }
}
