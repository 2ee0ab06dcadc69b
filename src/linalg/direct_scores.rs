//! The scores of a linear model by one dot product each, with the coefficients as it stores them.
//!
//! The kernels of a [`Design`] first lay out the weights, which costs by the size of the model, and
//! they pad the outputs to whole vectors. This costs only a multiply-add for each stored value and
//! output, so it serves few rows, few outputs and hashed text.

use std::ops::{Range, RangeInclusive};

use super::design::{Design, MapScores};
use super::dots::{self, add_dots};
use crate::data::{Row, typed};
use crate::parallel::chunks;
use crate::simd::vector::dense_dots;
use crate::simd::{Simd, specialize_short_len, vectorized};
use crate::{Context, Float, Matrix, MatrixView, Result, Rows, memory};

/// The values of this many dense rows are scored in less time than it takes to lay out the weights
/// for a kernel.
const FEW_DENSE_ROWS: usize = 8;

/// So are sparse rows that store this many values for each column. A heuristic.
const FEW_VALUES_PER_COLUMN: usize = 2;

/// A kernel of several outputs pads them, and its rows, to whole tiles. So this many dense scores
/// are found sooner one at a time. A heuristic.
const FEW_DENSE_SCORES: usize = 128;

/// Dense rows of up to this many values fill no pair of AVX-512's vectors, so the kernel of one
/// output gains nothing from its prefetching.
const FEW_COLUMNS: usize = 15;

/// With so few outputs and so many columns, dot products were about as fast as tiles or faster, on
/// rows of 130 to 40,000 values.
const FEW_OUTPUTS: RangeInclusive<usize> = 2..=5;
const MANY_COLUMNS: usize = 128;

/// Rows of at least this many columns are long enough for tiles of dot products. Those are slower
/// than a kernel of several outputs, but save laying out its weights, so they take up to a row for
/// every few columns, and no more than a few hundred. Heuristics.
pub(super) const LONG_ROW_COLUMNS: usize = 512;
const COLUMNS_PER_LONG_ROW: usize = 12;
const MAX_LONG_ROWS: usize = 256;

/// The most rows in a task of such tiles. Each task reads all the weights.
const MAX_DOTS_TASK_ROWS: usize = 64;

/// The independent sums in a sparse dot product, which hide the latency of an addition. On rows of
/// 45 entries, four took a sixth less time than one.
const SPARSE_SUMS: usize = 4;

/// The multiply-adds in a task, and the most rows, whose scores then stay in the first-level cache.
/// Heuristics.
const TASK_WORK: usize = 1 << 15;
const MAX_TASK_ROWS: usize = 2048;

/// The coefficients, in a row for each output, and the intercepts.
type Model<'a> = (MatrixView<'a, f64>, &'a [f64]);

/// Whether dot products find `k` scores of each row of a `design` sooner than a kernel does.
pub(super) fn are_faster(design: &Design, k: usize) -> bool {
    let x = design.x;
    if x.is_sparse() {
        return k == 1 || design.n_stored() <= FEW_VALUES_PER_COLUMN * x.n_cols();
    }
    x.n_rows() <= max_dense_rows(k, x.n_cols())
        || (k == 1 && x.n_cols() <= FEW_COLUMNS)
        || (FEW_OUTPUTS.contains(&k) && x.n_cols() >= MANY_COLUMNS)
}

/// The most dense rows of `n_cols` that are few, given `k` scores of each.
pub(super) fn max_dense_rows(k: usize, n_cols: usize) -> usize {
    if k <= 1 {
        FEW_DENSE_ROWS
    } else if n_cols >= LONG_ROW_COLUMNS {
        MAX_LONG_ROWS.min(n_cols / COLUMNS_PER_LONG_ROW)
    } else {
        FEW_DENSE_ROWS.max(FEW_DENSE_SCORES / k)
    }
}

/// Whether the rows are long and several, as the `k` outputs are.
fn suits_tiles_of_dots(design: &Design, k: usize) -> bool {
    let x = design.x;
    !x.is_sparse() && x.n_rows() > 1 && x.n_cols() >= LONG_ROW_COLUMNS && k > 1
}

/// Fills the rows of `out` by calling `map` on the scores, a batch at a time.
pub(super) fn map_scores<O: Send>(
    design: &Design,
    model: Model,
    out: &mut Matrix<O>,
    map: &MapScores<O>,
    ctx: Context,
) -> Result<()> {
    let x = design.x;
    let k = model.1.len();
    let row_work = (x.row_cost() + 1) * k;
    let ctx = ctx.for_work(x.n_rows() * row_work);
    let task_rows = if suits_tiles_of_dots(design, k) {
        let thread_rows = x.n_rows().div_ceil(ctx.threads());
        thread_rows.next_multiple_of(dots::TILE_HEIGHT).min(MAX_DOTS_TASK_ROWS)
    } else {
        (TASK_WORK / row_work).clamp(1, MAX_TASK_ROWS)
    };
    let tasks = chunks(x.n_rows(), task_rows).zip(out.chunks_mut(task_rows));
    ctx.for_each_with(tasks, Vec::new, |scores, (rows, out)| {
        memory::resize(scores, rows.len() * k, 0.0)?;
        typed!(x, x => vectorized!(simd => score_rows(simd, design, x, rows, model, scores)));
        map(scores, out)
    })
}

#[inline(always)]
fn score_rows<S: Simd, T: Float>(
    simd: S,
    design: &Design,
    x: Rows<T>,
    rows: Range<usize>,
    (coefficients, intercepts): Model,
    scores: &mut [f64],
) {
    let k = intercepts.len();
    if suits_tiles_of_dots(design, k) {
        scores.chunks_exact_mut(k).for_each(|row| row.copy_from_slice(intercepts));
        let x = MatrixView::from_prefix(x.values(rows.clone()), rows.len(), design.x.n_cols());
        return add_dots(simd, x, design.origin, coefficients, scores);
    }

    // With a constant length of row, the compiler scores several short rows in one vector.
    if let (Rows::Dense(_), None, &[intercept]) = (x, design.origin, intercepts) {
        return specialize_short_len(
            coefficients.n_cols(),
            #[inline(always)]
            |len| {
                let coefficients = &coefficients.values()[..len];
                for (score, row) in scores.iter_mut().zip(x.values(rows).chunks_exact(len)) {
                    *score = dense_dots(simd, [row], None, coefficients)[0] + intercept;
                }
            },
        );
    }

    for (output, (coefficients, intercept)) in coefficients.rows().zip(intercepts).enumerate() {
        for (scores, i) in scores.chunks_exact_mut(k).zip(rows.clone()) {
            let dot = match (x.row(i), design.origin) {
                (Row::Sparse(columns, values), None) if columns.len() >= SPARSE_SUMS => {
                    sparse_dot(columns, values, coefficients)
                }
                (row, _) => design.feature_dot(simd, row, coefficients),
            };
            scores[output] = dot + intercept;
        }
    }
}

/// The dot product of `weights` with a sparse row of at least [`SPARSE_SUMS`] entries.
#[inline(always)]
fn sparse_dot<T: Float>(columns: &[u32], values: &[T], weights: &[f64]) -> f64 {
    const MASKS: [f64; 2 * SPARSE_SUMS] = [0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0];

    // A loop over the entries that are left over would mispredict its end. So the sums start from
    // the last few entries, of which a mask removes those that a whole group covers.
    let last = columns.len() - SPARSE_SUMS;
    let last_columns = &columns[last..][..SPARSE_SUMS];
    let last_values = &values[last..][..SPARSE_SUMS];
    let masks = &MASKS[1 + (columns.len() - 1) % SPARSE_SUMS..][..SPARSE_SUMS];
    let mut sums = [0.0; SPARSE_SUMS];
    for (lane, sum) in sums.iter_mut().enumerate() {
        *sum = masks[lane] * last_values[lane].f64() * weights[last_columns[lane] as usize];
    }

    let (column_groups, _) = columns[..columns.len() - 1].as_chunks::<SPARSE_SUMS>();
    for (columns, values) in column_groups.iter().zip(values.as_chunks::<SPARSE_SUMS>().0) {
        for (lane, sum) in sums.iter_mut().enumerate() {
            *sum += values[lane].f64() * weights[columns[lane] as usize];
        }
    }
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::design::fixtures::{for_each_design, naive_product, random_values};
    use crate::linalg::rounding::round;
    use crate::testing::assert_close;

    #[test]
    fn scores_match_the_definition_at_every_length_of_row() {
        for (n_features, k) in (1..=10).chain([37]).flat_map(|d| [(d, 1), (d, 3)]) {
            let weights = random_values(n_features + 1, k);
            let coefficients = MatrixView::from_prefix(&weights, n_features, k).transposed();
            let model = (coefficients.view(), &weights[n_features * k..]);
            for_each_design(11, n_features, |design, explicit| {
                if design.constant == 1.0 {
                    let mut found = Matrix::from_fn(11, k, |_, _| f64::NAN);
                    map_scores(&design, model, &mut found, &round, Context::default()).unwrap();
                    assert_close(found.values(), &naive_product(explicit, &weights), 1e-12);
                }
            });
        }
    }
}
