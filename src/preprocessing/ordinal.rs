//! Reads ordinal codes back: for each, where its label is in one list of all features' labels.
//!
//! It takes one pass over the codes, so one row costs nothing for the labels that it does not use.

use super::block::NARROW;
use crate::data::typed;
use crate::error::{require, require_size};
use crate::parallel::{chunks, rows_per_task};
use crate::simd::vectorized;
use crate::{Context, Data, Float, Matrix, Result};

/// The index of a value that is none of its feature's codes.
const NOT_FOUND: i64 = -1;

/// A rough cost of one code, in multiply-adds.
const CODE_WORK: usize = 4;

/// The index of the label of each code, or [`NOT_FOUND`].
pub(crate) struct LabelIndices {
    pub indices: Matrix<i64>,
    pub are_all_found: bool,
}

/// Finds the labels of dense codes, whose fractions are dropped.
///
/// `starts` has the index of each feature's first label, and then the number of labels.
pub(crate) fn label_indices(x: Data, starts: &[i64], ctx: Context) -> Result<LabelIndices> {
    let n_cols = x.n_cols();
    require(!x.is_sparse() && n_cols > 0, "X", "dense, with a column", n_cols)?;
    require_size("the number of starts", starts.len(), n_cols + 1)?;

    // Several rows of a narrow table are taken as one.
    let bounds = [&starts[..n_cols], &starts[1..]];
    let repeated = (n_cols < NARROW).then(|| bounds.map(|bounds| bounds.repeat(NARROW)));
    let [firsts, ends] =
        repeated.as_ref().map_or(bounds, |both| both.each_ref().map(Vec::as_slice));

    let mut indices = Matrix::for_results(x.n_rows(), n_cols)?;
    let task_rows = rows_per_task(CODE_WORK * n_cols);
    let tasks = chunks(x.n_rows(), task_rows).zip(indices.chunks_mut(task_rows));
    let found = ctx.for_work(CODE_WORK * x.n_rows() * n_cols).map(tasks, |(rows, out)| {
        Ok(typed!(x, x => vectorized!(_simd => find(x.values(rows), firsts, ends, out))))
    })?;
    Ok(LabelIndices { indices, are_all_found: found.into_iter().all(|all| all) })
}

/// Writes the indices of rows of `codes`, and returns whether all were found.
#[inline(always)]
fn find<T: Float>(codes: &[T], firsts: &[i64], ends: &[i64], out: &mut [i64]) -> bool {
    // The low bits of the sum of this and a whole number are that number. Unlike a cast, which
    // saturates, that is vectorised.
    const SHIFTER: f64 = (1u64 << 52) as f64;
    let mut are_all_found = true;
    for (codes, out) in codes.chunks(firsts.len()).zip(out.chunks_mut(firsts.len())) {
        for ((out, code), (&first, &end)) in out.iter_mut().zip(codes).zip(firsts.iter().zip(ends))
        {
            let code = code.f64().trunc();
            let offset = (code + SHIFTER).to_bits().wrapping_sub(SHIFTER.to_bits());
            // The offset of NaN, or of a negative code, is huge.
            let is_found = offset < end.wrapping_sub(first) as u64;
            *out = if is_found { first.wrapping_add(offset as i64) } else { NOT_FOUND };
            are_all_found &= is_found;
        }
    }
    are_all_found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_has_a_label_if_its_whole_part_is_a_code() {
        let values = [
            0.0,
            -0.0,
            -0.9,
            1.9,
            2.0,
            3.0,
            -1.0,
            -9e15,
            5e15,
            1e300,
            f64::NAN,
            f64::INFINITY,
            1.0,
        ];
        for n_cols in [1, 3, 20] {
            let starts: Vec<i64> = (0..=n_cols as i64).map(|j| j * (j - 1) / 2 + j).collect();
            let x = Matrix::from_fn(53, n_cols, |i, j| values[(i + j) % values.len()]);
            let expected = Matrix::from_fn(53, n_cols, |i, j| match x.row(i)[j] {
                code if code > -1.0 && code < (j + 1) as f64 => starts[j] + code as i64,
                _ => NOT_FOUND,
            });
            let found = label_indices(x.view().into(), &starts, Context::default()).unwrap();
            assert_eq!(found.indices, expected);
            assert!(!found.are_all_found);
        }
    }
}
