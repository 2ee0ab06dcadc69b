//! The solution of one dual problem: a single binary classifier or regressor.

use super::dual::Dual;
use super::kernel_matrix::KernelMatrix;
use super::primal::Hyperplane;
use super::strips::Strips;
use crate::data::{typed, values_at};
use crate::simd::vector::{add_scaled, nonzero_mask};
use crate::simd::{Simd, vectorized};
use crate::{Context, Csr, Data, Float, Result, Rows, memory};

/// Sorting a term of a sum costs as much as clearing and scanning this many columns. A heuristic.
const SORT_COST: usize = 32;

pub(super) struct Solution {
    /// The rows whose β is not zero: the support vectors.
    pub support: Vec<u32>,
    /// The β of each support vector.
    pub beta: Vec<f64>,
    /// For a linear kernel, a single row of weights on the features. For others, no rows.
    pub weights: Csr<f64>,
    pub intercept: f64,
    /// The number of SMO steps taken.
    pub n_iter: u64,
    pub converged: bool,
}

impl Solution {
    /// The solution that `dual` has reached. A linear machine's weights are Σ β x about the origin
    /// of the `matrix`, plus the `origin_term`, which may be empty.
    pub fn of_dual(
        matrix: &KernelMatrix,
        dual: &Dual,
        origin_term: &[f64],
        converged: bool,
        n_iter: u64,
    ) -> Result<Self> {
        let mut solution = Self::without_weights(dual, dual.intercept(), converged, n_iter)?;
        let Some(x) = matrix.linear_data() else { return Ok(solution) };
        let Self { support, beta, .. } = &solution;
        if matrix.origin().is_empty() && SORT_COST * support.len() * x.row_cost() < x.n_cols() {
            solution.weights = sum_of_sparse_rows(x, support, beta)?;
        } else {
            let mut weights = matrix.primal_weights(support, beta);
            add_scaled(&mut weights[..origin_term.len()], 1.0, origin_term);
            solution.intercept -= matrix.dot_with_origin(&weights);
            solution.weights = sparse_row(&weights);
        }
        Ok(solution)
    }

    /// The solution of a linear machine that was found in the primal.
    pub fn of_plane(dual: &Dual, plane: &Hyperplane, n_iter: u64) -> Result<Self> {
        let solution = Self::without_weights(dual, plane.intercept, plane.converged, n_iter)?;
        Ok(Self { weights: sparse_row(&plane.weights), ..solution })
    }

    fn without_weights(dual: &Dual, intercept: f64, converged: bool, n_iter: u64) -> Result<Self> {
        let support = dual.support()?;
        Ok(Self {
            support: values_at(&dual.rows, &support),
            beta: values_at(&dual.beta, &support),
            weights: Csr::empty(0),
            intercept,
            n_iter,
            converged,
        })
    }

    /// Divides the machine's decision values by `unit`.
    pub fn divide_by(&mut self, unit: f64) {
        self.beta.iter_mut().for_each(|beta| *beta /= unit);
        self.intercept /= unit;
        if self.weights.view().n_rows() > 0 {
            self.weights.row_values_mut(0).iter_mut().for_each(|weight| *weight /= unit);
        }
    }

    /// The decision values of some `rows` of the training data.
    pub fn decision_values(
        &self,
        matrix: &KernelMatrix,
        rows: &[u32],
        ctx: Context,
    ) -> Result<Vec<f64>> {
        let Some(x) = matrix.linear_data() else {
            let mut negated_sums = memory::zeros(rows.len())?;
            let rows = &Strips::of(rows);
            matrix.subtract_product(rows, &self.support, &self.beta, &mut negated_sums, ctx)?;
            return memory::collect(negated_sums.iter().map(|negated| self.intercept - negated));
        };

        let mut weights = memory::zeros(x.n_cols())?;
        Data::from(self.weights.view()).read_row(0, &mut weights);
        let mut values = memory::filled(self.intercept, rows.len())?;
        typed!(x, x => vectorized!(simd => add_dots(simd, x, rows, &weights, &mut values)));
        Ok(values)
    }
}

/// A matrix of one row, with the nonzeros of `values`.
fn sparse_row(values: &[f64]) -> Csr<f64> {
    let mut row = Csr::empty(values.len());
    vectorized!(simd => push_nonzeros(simd, values, &mut row));
    row.end_row();
    row
}

#[inline(always)]
fn push_nonzeros<S: Simd>(simd: S, values: &[f64], row: &mut Csr<f64>) {
    const MASK_BITS: usize = u64::BITS as usize;
    for (chunk, values) in values.chunks(MASK_BITS).enumerate() {
        row.push_masked(MASK_BITS * chunk, nonzero_mask(simd, values), |j| values[j]);
    }
}

/// `Σ coefficients[j] x[rows[j]]` as a matrix of one row, at a cost that the width has no part in.
fn sum_of_sparse_rows(x: Data, rows: &[u32], coefficients: &[f64]) -> Result<Csr<f64>> {
    let mut terms = Vec::new();
    for (&i, coefficient) in rows.iter().zip(coefficients) {
        typed!(x, x => {
            let row = x.row(i as usize);
            memory::reserve(&mut terms, row.values().len())?;
            row.for_each(|column, value| terms.push((column, coefficient * value)));
        });
    }
    terms.sort_unstable_by_key(|&(column, _)| column);

    let mut sum = Csr::empty(x.n_cols());
    for terms in terms.chunk_by(|a, b| a.0 == b.0) {
        let total: f64 = terms.iter().map(|&(_, term)| term).sum();
        if total != 0.0 {
            sum.push(terms[0].0, total);
        }
    }
    sum.end_row();
    Ok(sum)
}

/// `sums[i] += x[rows[i]] · weights`.
#[inline(always)]
fn add_dots<S: Simd, T: Float>(
    simd: S,
    x: Rows<T>,
    rows: &[u32],
    weights: &[f64],
    sums: &mut [f64],
) {
    for (sum, &row) in sums.iter_mut().zip(rows) {
        *sum += x.row(row as usize).dot(simd, weights);
    }
}
