//! The features that some split reads, numbered as the *inputs* of a compact copy of the trees.
//!
//! Rows that are sparse, stored by columns or made of integers have to be written out before they
//! are walked. In a wide table, writing every feature would cost more than the walks. With the
//! inputs alone, many sparse rows also fit in cache at once, so their walks can be interleaved.
//!
//! Inputs are numbered as the nodes first read them, so the long chains of splits that text gives
//! read a row from front to back.

use super::packing::PackedTrees;
use crate::data::{Number, Row, Unconverted};
use crate::parallel::chunks;
use crate::simd::vectorized;
use crate::{Context, Float, Matrix, Result, memory};

/// The values that one task gathers, which stay in the second-level cache. It is a heuristic.
const VALUES_PER_TASK: usize = 1 << 14;

/// A task has at least this many rows, so that it reads whole cache lines of a column.
const MIN_TASK_ROWS: usize = 16;

/// A rough cost of gathering a value, from which the threads are chosen.
const WORK_PER_VALUE: usize = 8;

#[derive(Debug, Clone)]
pub(super) struct Inputs {
    /// The input of each feature. All those that no split reads share input 0.
    of_feature: Vec<u32>,
    /// The feature of each input from 1 on.
    features: Vec<u32>,
}

impl Inputs {
    /// The inputs of `packed`, and the trees that read them. It costs O(nodes + features).
    pub fn of(packed: &PackedTrees) -> Result<(Self, PackedTrees)> {
        let mut of_feature: Vec<u32> = memory::zeros(packed.n_features)?;
        let mut features = Vec::new();
        let compact = packed.with_features_renumbered(|feature| {
            if of_feature[feature as usize] == 0 {
                memory::push(&mut features, feature)?;
                of_feature[feature as usize] = features.len() as u32;
            }
            Ok(of_feature[feature as usize])
        })?;
        Ok((Self { of_feature, features }, compact))
    }

    /// Writes `convert` of each value that a sparse `row` stores to its input in `out`.
    #[inline(always)]
    pub fn scatter<T: Float>(&self, row: Row<T>, out: &mut [f64], convert: impl Fn(f64) -> f64) {
        row.for_each(|feature, value| out[self.of_feature[feature] as usize] = convert(value));
    }

    /// The inputs of each row of `x`.
    pub fn gather<I: Number>(&self, x: Unconverted<I>, ctx: Context) -> Result<Matrix<I::Float>> {
        let Unconverted { stored, is_by_column } = x;
        let n_rows = x.n_rows();
        let width = 1 + self.features.len();
        let mut inputs = Matrix::zeros(n_rows, width, "A copy of X", "Pass floats in C order.")?;

        let task_rows = (VALUES_PER_TASK / width).max(MIN_TASK_ROWS);
        let tasks = chunks(n_rows, task_rows).zip(inputs.chunks_mut(task_rows));
        ctx.for_work(WORK_PER_VALUE * n_rows * width).for_each(tasks, |(rows, out)| {
            if is_by_column {
                for (input, &feature) in (1..).zip(&self.features) {
                    let column = &stored.row(feature as usize)[rows.clone()];
                    for (out, value) in out.chunks_exact_mut(width).zip(column) {
                        out[input] = value.to_float();
                    }
                }
            } else {
                for (out, row) in out.chunks_exact_mut(width).zip(rows) {
                    for (out, &feature) in out[1..].iter_mut().zip(&self.features) {
                        *out = stored.row(row)[feature as usize].to_float();
                    }
                }
            }
            Ok(())
        })?;
        Ok(inputs)
    }
}

/// Whether any of `values` is infinite.
pub(super) fn has_infinity<I: Number>(values: &[I], ctx: Context) -> Result<bool> {
    let found = ctx.for_work(values.len()).map(values.chunks(8 * VALUES_PER_TASK), |values| {
        Ok(vectorized!(_simd => any_infinite(values, I::to_float)))
    })?;
    Ok(found.contains(&true))
}

#[inline(always)]
pub(super) fn any_infinite<I: Copy, T: Float>(values: &[I], to_float: impl Fn(I) -> T) -> bool {
    values.iter().fold(false, |any, &value| any | to_float(value).is_infinite())
}
