//! A block of the Hessian Aᵀ D A as a sparse matrix.
//!
//! In tall sparse data, such as text, the columns of the working set have many more nonzeros than
//! their block of the Hessian has. Forming the block costs the sum of the squared lengths of the
//! rows, and a sweep then costs the nonzeros of the block alone.

use super::coordinate_hessian::{CoordinateHessian, DenseHessian, column_entries};
use crate::{Context, CsrView, Result, memory};

/// The nonzeros in one row of the block.
struct SparseRow {
    columns: Vec<u32>,
    values: Vec<f64>,
}

/// H as a sparse symmetric matrix.
pub(crate) struct SparseHessian {
    rows: Vec<SparseRow>,
    diagonal: Vec<f64>,
    /// H δ.
    product: Vec<f64>,
}

impl SparseHessian {
    /// Bᵀ B, from the `columns` of B.
    pub fn new(columns: CsrView<f64>, ctx: Context) -> Result<Self> {
        let side = columns.n_rows();
        let by_rows = columns.transposed();
        let by_rows = by_rows.view();
        let rows = ctx.map_with(0..side, Vec::new, |sums: &mut Vec<f64>, j| {
            memory::resize(sums, side, 0.0)?;
            let sums = sums.as_mut_slice();
            for (i, x) in column_entries(columns, j) {
                column_entries(by_rows, i).for_each(|(other, z)| sums[other] += x * z);
            }
            take_nonzeros(sums)
        })?;
        let squared_norm = |j: usize| columns.row(j).1.iter().map(|x| x * x).sum();
        let diagonal = memory::collect((0..side).map(squared_norm))?;
        Ok(Self { rows, diagonal, product: memory::zeros(side)? })
    }

    /// The number of nonzeros in row `j`.
    pub fn row_len(&self, j: usize) -> usize {
        self.rows[j].values.len()
    }

    /// H δ, for a caller that changes all of δ at once.
    pub fn products_mut(&mut self) -> &mut [f64] {
        &mut self.product
    }

    /// The same H, with a δ of zero.
    pub fn to_dense(&self) -> Result<DenseHessian> {
        let expand = |row: &SparseRow| {
            let mut dense = memory::zeros(self.rows.len())?;
            row.columns.iter().zip(&row.values).for_each(|(&j, &value)| dense[j as usize] = value);
            Ok(dense)
        };
        DenseHessian::from_rows(memory::try_collect(self.rows.iter().map(expand))?)
    }
}

/// Moves the nonzeros out of `sums`, which is left as zeros.
fn take_nonzeros(sums: &mut [f64]) -> Result<SparseRow> {
    let n_nonzeros = sums.iter().filter(|&&sum| sum != 0.0).count();
    // Every index is written, and those of zeros are overwritten, since a branch would be
    // unpredictable.
    let mut columns: Vec<u32> = memory::zeros(n_nonzeros + 1)?;
    let mut end = 0;
    for (j, &sum) in sums.iter().enumerate() {
        columns[end] = j as u32;
        end += usize::from(sum != 0.0);
    }
    columns.pop();
    let values = memory::collect(columns.iter().map(|&j| std::mem::take(&mut sums[j as usize])))?;
    Ok(SparseRow { columns, values })
}

impl CoordinateHessian for SparseHessian {
    fn diagonal(&self, j: usize) -> f64 {
        self.diagonal[j]
    }

    fn product(&self, j: usize) -> f64 {
        self.product[j]
    }

    fn update(&mut self, j: usize, change: f64) {
        let SparseRow { columns, values } = &self.rows[j];
        let product = self.product.as_mut_slice();
        for (&other, value) in columns.iter().zip(values) {
            product[other as usize] += change * value;
        }
    }
}
