//! The design matrix A = [X - origin, c]: the data, shifted, with one constant column for the
//! intercept. Neither the shift nor the column is ever stored, so X is not copied, and stays
//! sparse.
//!
//! A model with k outputs has a row of k weights for each column of A, with those of the intercept
//! last. Its scores A W have a row of k for each row of A.

use crate::data::{Row, typed};
use crate::simd::{Simd, vector};
use crate::{Data, Float};

/// The side of the largest Hessian that is formed and factorised. It takes 32 MiB.
pub(crate) const MAX_HESSIAN_WIDTH: usize = 2048;

/// A Hessian up to this side is cheap to factorise, however little data there is. A heuristic.
const SMALL_HESSIAN_WIDTH: usize = 128;

/// A borrowed design matrix.
#[derive(Clone, Copy)]
pub(crate) struct Design<'a> {
    pub x: Data<'a>,
    /// The point subtracted from each row. It is subtracted from stored values only, so it must be
    /// zero in a sparse column that has gaps.
    pub origin: Option<&'a [f64]>,
    /// The value c in the last column. It is zero for a model with no intercept.
    pub constant: f64,
    /// Whether tiled products are computed in `f32`. Sums across batches are in `f64` regardless.
    pub use_f32: bool,
}

impl<'a> Design<'a> {
    /// X as it is, with a column of `constant`.
    pub fn uncentered(x: Data<'a>, constant: f64) -> Self {
        Self { x, origin: None, constant, use_f32: false }
    }

    /// X minus `origin`, with a column of ones.
    pub fn centered_on(x: Data<'a>, origin: &'a [f64]) -> Self {
        let is_shifted = origin.iter().any(|&value| value != 0.0);
        Self { origin: is_shifted.then_some(origin), ..Self::uncentered(x, 1.0) }
    }

    /// The number of columns, including the constant one.
    pub fn width(&self) -> usize {
        self.x.n_cols() + 1
    }

    /// Whether the Hessian Aᵀ D A is small enough to form, and costs no more to factorise than a
    /// few passes over the data. A factorisation does some ten multiply-adds in the time that a
    /// pass does one.
    pub fn suits_dense_hessian(&self) -> bool {
        let width = self.width();
        width <= SMALL_HESSIAN_WIDTH
            || (width <= MAX_HESSIAN_WIDTH && width.pow(3) / 100 <= self.n_stored())
    }

    /// Roughly how many passes over the data take as long as forming the Hessian from a sample of
    /// rows and factorising it. Infinite if a solve with the factor would take longer than a pass.
    pub fn hessian_cost_in_passes(&self) -> f64 {
        let width = self.width() as f64;
        let n_stored = self.n_stored() as f64;
        let solve_work = 2.0 * width * width;
        if self.width() <= MAX_HESSIAN_WIDTH && solve_work <= n_stored {
            width.powi(3) / (3.0 * n_stored)
        } else {
            f64::INFINITY
        }
    }

    /// The work of one pass over all rows, for [`Context::for_work`](crate::Context::for_work).
    pub fn pass_work(&self, n_outputs: usize) -> usize {
        self.x.n_rows() * self.row_work(n_outputs)
    }

    /// The work of one row. As a heuristic, a dense tile does four multiply-adds in the time of a
    /// sparse one, and each score costs four more to handle.
    pub(super) fn row_work(&self, n_outputs: usize) -> usize {
        let work_per_value = if self.x.is_sparse() { n_outputs } else { n_outputs.div_ceil(4) };
        self.x.row_cost() * work_per_value + 4 * n_outputs
    }

    /// About the number of values that X stores.
    pub(in crate::linalg) fn n_stored(&self) -> usize {
        self.x.n_rows() * self.x.row_cost()
    }

    /// Calls `f(column, value)` for each stored entry of a `row` of X, minus the origin. The
    /// constant column is left out.
    #[inline(always)]
    pub fn for_each_feature<T: Float>(&self, row: Row<T>, mut f: impl FnMut(usize, f64)) {
        match self.origin {
            None => row.for_each(f),
            Some(origin) => row.for_each(
                #[inline(always)]
                |j, value| f(j, value - origin[j]),
            ),
        }
    }

    /// Calls `f(column, value)` for each stored entry of row `i` of A, and last for the constant.
    #[inline(always)]
    pub(super) fn for_each_entry(&self, i: usize, mut f: impl FnMut(usize, f64)) {
        typed!(self.x, x => self.for_each_feature(x.row(i), &mut f));
        f(self.width() - 1, self.constant);
    }

    /// The dot product of `weights` with a `row` of X, minus the origin. The constant column is
    /// left out.
    #[inline(always)]
    pub(in crate::linalg) fn feature_dot<S: Simd, T: Float>(
        &self,
        simd: S,
        row: Row<T>,
        weights: &[f64],
    ) -> f64 {
        if let Row::Dense(values) = row {
            return vector::dense_dots(simd, [values], self.origin, weights)[0];
        }
        let mut total = 0.0;
        self.for_each_feature(
            row,
            #[inline(always)]
            |j, value| total += value * weights[j],
        );
        total
    }

    /// The dot product of `weights` with the row of A that is made from this `row` of X.
    #[inline(always)]
    pub fn row_dot<S: Simd, T: Float>(&self, simd: S, row: Row<T>, weights: &[f64]) -> f64 {
        self.feature_dot(simd, row, weights) + self.constant * weights[weights.len() - 1]
    }

    /// Adds to `out` a `multiplier` times the row of A that is made from this `row` of X.
    #[inline(always)]
    pub fn add_scaled_row<T: Float>(&self, row: Row<T>, multiplier: f64, out: &mut [f64]) {
        match (row, self.origin) {
            (_, None) => row.add_to(out, multiplier),
            (Row::Dense(values), Some(origin)) => {
                for ((sum, value), origin) in out.iter_mut().zip(values).zip(origin) {
                    *sum += multiplier * (value.f64() - origin);
                }
            }
            _ => self.for_each_feature(row, |j, value| out[j] += multiplier * value),
        }
        out[out.len() - 1] += multiplier * self.constant;
    }

    /// The score of row `i` under the `weight` of each column, and a bound on its rounding error.
    /// The bound is 4 ε Σ |a w|, which also allows for error in the last digits of the weights.
    pub fn score_with_error(&self, i: usize, weight: impl Fn(usize) -> f64) -> (f64, f64) {
        let mut score = self.constant * weight(self.width() - 1);
        let mut magnitude = score.abs();
        let add_term = |j: usize, value: f64| {
            let term = value * weight(j);
            score += term;
            magnitude += term.abs();
        };
        typed!(self.x, x => self.for_each_feature(x.row(i), add_term));
        (score, 4.0 * f64::EPSILON * magnitude)
    }
}
