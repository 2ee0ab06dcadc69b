//! The forms in which coordinate descent reads a Hessian H.
//!
//! | form                | a coordinate costs     | suits                           |
//! | ------------------- | ---------------------- | ------------------------------- |
//! | [`DenseHessian`]    | O(weights)             | few weights                     |
//! | [`FactoredHessian`] | O(weights)             | few weights, and outliers       |
//! | [`ColumnHessian`]   | its column's nonzeros  | many weights, as in sparse data |

use super::penalty::Penalty;
use crate::linalg::Cholesky;
use crate::linalg::givens::RFactor;
use crate::simd::vector::{add_scaled, dot_product};
use crate::{Context, CsrView, Matrix, Result, memory};

/// The most sweeps where each one reads the data. Like the other limits on sweeps it is a
/// heuristic, which trades the accuracy of a direction against the number of Newton steps.
pub(crate) const MAX_COLUMN_SWEEPS: usize = 100;

/// The most sweeps on an ill-conditioned Hessian, where each has factorisations of its own.
pub(super) const MAX_ILL_CONDITIONED_SWEEPS: usize = 20;

/// H, together with its product with the step δ so far, which starts at zero.
pub(crate) trait CoordinateHessian {
    /// The most sweeps over the coordinates. More are worth while where they are cheap.
    const MAX_SWEEPS: usize;

    /// Whether H may be so ill-conditioned that no weight can move alone.
    fn is_ill_conditioned(&self) -> bool {
        false
    }

    /// H_jj.
    fn diagonal(&self, j: usize) -> f64;

    /// (H δ)_j.
    fn product(&self, j: usize) -> f64;

    /// Records that δ_j has grown by `change`.
    fn update(&mut self, j: usize, change: f64);

    /// Solves (H + l2) x = `b` in the rows and columns `free` alone, if this form is able to.
    fn solve_subspace(
        &self,
        _free: &[usize],
        _penalty: Penalty,
        _b: &[f64],
    ) -> Result<Option<Vec<f64>>> {
        Ok(None)
    }
}

/// H as a symmetric matrix.
pub(crate) struct DenseHessian {
    matrix: Matrix<f64>,
    /// H δ.
    product: Vec<f64>,
    is_ill_conditioned: bool,
}

impl DenseHessian {
    /// From the upper triangle of H.
    pub fn new(upper: &Matrix<f64>, is_ill_conditioned: bool) -> Result<Self> {
        let side = upper.n_rows();
        let mut matrix = Matrix::new(memory::copy(upper.values())?, side, side)?;
        for i in 0..side {
            for j in 0..i {
                matrix.row_mut(i)[j] = upper.row(j)[i];
            }
        }
        Ok(Self { matrix, product: vec![0.0; side], is_ill_conditioned })
    }
}

impl CoordinateHessian for DenseHessian {
    const MAX_SWEEPS: usize = 2000;

    fn is_ill_conditioned(&self) -> bool {
        self.is_ill_conditioned
    }

    fn diagonal(&self, j: usize) -> f64 {
        self.matrix.row(j)[j]
    }

    fn product(&self, j: usize) -> f64 {
        self.product[j]
    }

    fn update(&mut self, j: usize, change: f64) {
        for (sum, value) in self.product.iter_mut().zip(self.matrix.row(j)) {
            *sum += change * value;
        }
    }

    fn solve_subspace(
        &self,
        free: &[usize],
        penalty: Penalty,
        b: &[f64],
    ) -> Result<Option<Vec<f64>>> {
        // Inflating the diagonal by a little more than its rounding makes collinear columns
        // solvable. The step along them is long, and ends where a weight reaches zero.
        let inflation = if self.is_ill_conditioned { 1e-14 } else { 1e-12 };
        let side = free.len();
        let mut system = Matrix::zeros(side, side, "The Hessian", "Use fewer features.")?;
        for (position, &j) in free.iter().enumerate() {
            let row = system.row_mut(position);
            for (out, &other) in row.iter_mut().zip(free) {
                *out = self.matrix.row(j)[other];
            }
            row[position] = row[position] * (1.0 + inflation) + penalty.l2_at(j);
        }

        let Some(factor) = Cholesky::new(system) else { return Ok(None) };
        let mut x = b.to_vec();
        factor.solve(&mut x);
        Ok(Some(x))
    }
}

/// H as Rᵀ R. The factor keeps the digits that an outlier takes from H itself.
pub(crate) struct FactoredHessian {
    /// The columns of R, one to a row.
    columns: Matrix<f64>,
    /// R δ.
    factor_product: Vec<f64>,
}

impl FactoredHessian {
    pub fn new(factor: &RFactor, ctx: Context) -> Result<Self> {
        let columns = factor.view().par_transposed(ctx)?;
        Ok(Self { factor_product: vec![0.0; columns.n_cols()], columns })
    }
}

impl CoordinateHessian for FactoredHessian {
    const MAX_SWEEPS: usize = MAX_ILL_CONDITIONED_SWEEPS;

    fn is_ill_conditioned(&self) -> bool {
        true
    }

    fn diagonal(&self, j: usize) -> f64 {
        dot_product(self.columns.row(j), self.columns.row(j))
    }

    fn product(&self, j: usize) -> f64 {
        dot_product(self.columns.row(j), &self.factor_product)
    }

    fn update(&mut self, j: usize, change: f64) {
        add_scaled(&mut self.factor_product, change, self.columns.row(j));
    }

    fn solve_subspace(
        &self,
        free: &[usize],
        penalty: Penalty,
        b: &[f64],
    ) -> Result<Option<Vec<f64>>> {
        let mut factor = RFactor::new(free.len())?;
        for (position, &j) in free.iter().enumerate() {
            factor.add_to_diagonal(position, penalty.l2_at(j));
        }
        for i in 0..self.factor_product.len() {
            let mut row: Vec<f64> = free.iter().map(|&j| self.columns.row(j)[i]).collect();
            factor.add_row(&mut row);
        }

        let mut x = b.to_vec();
        factor.solve(&mut x);
        Ok(Some(x))
    }
}

/// H as Aᵀ D A, from the columns of the design A and a diagonal D.
pub(crate) struct ColumnHessian<'a> {
    columns: CsrView<'a, f64>,
    rows: Vec<RowState>,
}

/// The two values of a row are read together, so they lie together.
#[derive(Clone, Copy, Default)]
struct RowState {
    /// The row's element of D.
    curvature: f64,
    /// Its element of D A δ.
    product: f64,
}

impl<'a> ColumnHessian<'a> {
    /// D holds the `curvatures` of the `active` rows, and zero for the others.
    pub fn new(columns: CsrView<'a, f64>, active: &[u32], curvatures: &[f64]) -> Result<Self> {
        let mut rows = memory::filled(RowState::default(), curvatures.len())?;
        for &i in active {
            rows[i as usize].curvature = curvatures[i as usize];
        }
        Ok(Self { columns, rows })
    }
}

/// The row and the value of each nonzero in column `j`.
#[inline]
pub(crate) fn column_entries<'a>(
    columns: CsrView<'a, f64>,
    j: usize,
) -> impl Iterator<Item = (usize, f64)> + use<'a> {
    let (rows, values) = columns.row(j);
    rows.iter().map(|&i| i as usize).zip(values.iter().copied())
}

impl CoordinateHessian for ColumnHessian<'_> {
    const MAX_SWEEPS: usize = MAX_COLUMN_SWEEPS;

    fn diagonal(&self, j: usize) -> f64 {
        column_entries(self.columns, j).map(|(i, x)| self.rows[i].curvature * x * x).sum()
    }

    fn product(&self, j: usize) -> f64 {
        column_entries(self.columns, j).map(|(i, x)| self.rows[i].product * x).sum()
    }

    fn update(&mut self, j: usize, change: f64) {
        for (i, x) in column_entries(self.columns, j) {
            let row = &mut self.rows[i];
            row.product += row.curvature * x * change;
        }
    }
}
