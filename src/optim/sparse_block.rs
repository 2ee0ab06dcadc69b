//! A block of the Hessian Aᵀ D A as a sparse matrix.
//!
//! In tall sparse data, such as text, the columns of the working set have many more nonzeros than
//! their block of the Hessian has. The block is a sum of outer products, one for each row of A, so
//! it costs half the sum of the rows' squared lengths. A sweep then costs the block's nonzeros.

use std::ops::Range;

use super::coordinate_hessian::{CoordinateHessian, DenseHessian, column_entries};
use crate::parallel::chunks;
use crate::{Context, Csr, CsrView, Result, memory};

/// The rows between two checks for cancellation.
const CHECK_INTERVAL: usize = 1024;

/// H as a sparse symmetric matrix.
pub(crate) struct SparseHessian {
    /// The entries below the diagonal.
    lower: Csr<f64>,
    diagonal: Vec<f64>,
    /// The transpose of `lower`.
    upper: Csr<f64>,
    /// H δ.
    product: Vec<f64>,
}

impl SparseHessian {
    /// Bᵀ B, where B is the `root`.
    pub fn new(root: CsrView<f64>, ctx: Context) -> Result<Self> {
        let side = root.n_cols();
        // Each sum is taken in the order of the rows, so the bands have no effect on the result.
        let bands = chunks(side, side.div_ceil(ctx.threads()).max(1));
        let bands = ctx.map(bands, |band| sum_outer_products(root, band, ctx))?;

        let mut lower = Csr::empty(side);
        let mut diagonal = memory::zeros(side)?;
        let mut columns: Vec<u32> = memory::zeros(side)?;
        for (j, sums) in bands.iter().flatten().enumerate() {
            // The index of a zero is overwritten, since a branch would be unpredictable.
            let mut len = 0;
            for (column, &sum) in sums[..j].iter().enumerate() {
                columns[len] = column as u32;
                len += usize::from(sum != 0.0);
            }
            let nonzeros = &columns[..len];
            lower.push_all(nonzeros, nonzeros.iter().map(|&column| sums[column as usize]));
            lower.end_row();
            diagonal[j] = sums[j];
        }
        let upper = lower.view().transposed();
        Ok(Self { lower, diagonal, upper, product: memory::zeros(side)? })
    }

    /// The number of entries in row `j`.
    pub fn row_len(&self, j: usize) -> usize {
        self.lower.view().row(j).0.len() + 1 + self.upper.view().row(j).0.len()
    }

    /// H δ, for a caller that changes all of δ at once.
    pub fn products_mut(&mut self) -> &mut [f64] {
        &mut self.product
    }

    /// The same H, with a δ of zero.
    pub fn to_dense(&self) -> Result<DenseHessian> {
        let side = self.diagonal.len();
        let dense_row = |j: usize| {
            let mut row = memory::zeros(side)?;
            row[j] = self.diagonal[j];
            for triangle in [&self.lower, &self.upper] {
                column_entries(triangle.view(), j).for_each(|(other, value)| row[other] = value);
            }
            Ok(row)
        };
        DenseHessian::from_rows(memory::try_collect((0..side).map(dense_row))?)
    }
}

/// A `band` of the rows of Bᵀ B, each as far as the diagonal, where B is the `root`.
fn sum_outer_products(
    root: CsrView<f64>,
    band: Range<usize>,
    ctx: Context,
) -> Result<Vec<Vec<f64>>> {
    let mut rows: Vec<Vec<f64>> = memory::try_collect(band.clone().map(|j| memory::zeros(j + 1)))?;
    for i in 0..root.n_rows() {
        if i.is_multiple_of(CHECK_INTERVAL) {
            ctx.check_interrupt()?;
        }
        let (columns, values) = root.row(i);
        for (position, (j, x)) in column_entries(root, i).enumerate() {
            if band.contains(&j) {
                let sums = rows[j - band.start].as_mut_slice();
                for (&other, z) in columns[..position + 1].iter().zip(values) {
                    sums[other as usize] += x * z;
                }
            }
        }
    }
    Ok(rows)
}

impl CoordinateHessian for SparseHessian {
    fn diagonal(&self, j: usize) -> f64 {
        self.diagonal[j]
    }

    fn product(&self, j: usize) -> f64 {
        self.product[j]
    }

    fn update(&mut self, j: usize, change: f64) {
        let product = self.product.as_mut_slice();
        product[j] += change * self.diagonal[j];
        for triangle in [&self.lower, &self.upper] {
            for (other, value) in column_entries(triangle.view(), j) {
                product[other] += change * value;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::vector::dot_product;
    use crate::testing::{self, Hazard};

    #[test]
    fn it_is_the_gram_matrix_on_any_number_of_threads() {
        let mut table = testing::table(Hazard::Duplicates, 30, 11, 2);
        table.values_mut().iter_mut().filter(|x| x.abs() < 1.0).for_each(|x| *x = 0.0);
        let columns = table.view().transposed();
        let root = testing::csr::<f64>(&table);
        for j in 0..11 {
            let [serial, parallel] = [1, 3].map(|threads| {
                let ctx = Context::with_exactly(threads);
                let mut block = SparseHessian::new(root.view(), ctx).unwrap();
                block.update(j, 1.0);
                block.product
            });
            let expected: Vec<f64> =
                columns.view().rows().map(|other| dot_product(other, columns.row(j))).collect();
            testing::assert_close(&serial, &expected, 1e-12);
            assert_eq!(serial, parallel);
        }
    }
}
