//! The solution of one dual problem: a single binary classifier or regressor.

use super::dual::Dual;
use super::kernel_matrix::KernelMatrix;
use super::primal::Hyperplane;
use super::strips::Strips;
use crate::data::{typed, values_at};
use crate::simd::{Simd, vectorized};
use crate::{Context, Csr, Data, Float, Result, Rows, memory};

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
    /// The solution that `dual` has reached. The weights of the `plane` count if it `is_linear`.
    pub fn new(dual: &Dual, plane: &Hyperplane, is_linear: bool, n_iter: u64) -> Result<Self> {
        let is_support = |&i: &u32| dual.beta[i as usize] != 0.0;
        let support = memory::collect((0..dual.len() as u32).filter(is_support))?;
        Ok(Self {
            support: values_at(&dual.rows, &support),
            beta: values_at(&dual.beta, &support),
            weights: if is_linear { sparse_row(&plane.weights) } else { Csr::empty(0) },
            intercept: plane.intercept,
            n_iter,
            converged: plane.converged,
        })
    }

    /// Divides the machine's decision values by `unit`.
    pub fn divide_by(&mut self, unit: f64) {
        self.beta.iter_mut().for_each(|beta| *beta /= unit);
        self.intercept /= unit;
        if self.weights.view().n_rows() > 0 {
            let (columns, values) = self.weights.view().row(0);
            let mut weights = Csr::empty(self.weights.view().n_cols());
            weights.push_all(columns, values.iter().map(|weight| weight / unit));
            weights.end_row();
            self.weights = weights;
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
    for (column, &value) in values.iter().enumerate() {
        if value != 0.0 {
            row.push(column, value);
        }
    }
    row.end_row();
    row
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
