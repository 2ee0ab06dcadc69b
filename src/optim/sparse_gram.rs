//! The Gram matrix Bᵀ B of a sparse B, as a sparse matrix.
//!
//! In tall sparse data, such as text, the columns of a working set have many more nonzeros than
//! their Gram matrix has, so sweeps on it are cheaper. It is a sum of outer products, one for each
//! row of B, and costs half the sum of the rows' squared lengths.

use std::ops::Range;

use crate::parallel::chunks;
use crate::{Context, Csr, CsrView, Result, memory};

/// The rows between two checks for cancellation.
const CHECK_INTERVAL: usize = 1024;

/// A sparse symmetric matrix.
pub(crate) struct SparseGram {
    /// The entries below the diagonal.
    lower: Csr<f64>,
    diagonal: Vec<f64>,
    /// The transpose of `lower`.
    upper: Csr<f64>,
}

impl SparseGram {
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
        Ok(Self { lower, diagonal, upper })
    }

    pub fn diagonal(&self) -> &[f64] {
        &self.diagonal
    }

    /// The number of entries in row `j`.
    pub fn row_len(&self, j: usize) -> usize {
        self.lower.view().row(j).0.len() + 1 + self.upper.view().row(j).0.len()
    }

    /// Adds `factor` times row `j` to `out`.
    pub fn add_row(&self, j: usize, factor: f64, out: &mut [f64]) {
        out[j] += factor * self.diagonal[j];
        for triangle in [&self.lower, &self.upper] {
            let (columns, values) = triangle.view().row(j);
            for (&column, value) in columns.iter().zip(values) {
                out[column as usize] += factor * value;
            }
        }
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
        for (position, (&j, x)) in columns.iter().zip(values).enumerate() {
            let j = j as usize;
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
                let mut row = [0.0; 11];
                SparseGram::new(root.view(), ctx).unwrap().add_row(j, 1.0, &mut row);
                row
            });
            let expected: Vec<f64> =
                columns.view().rows().map(|other| dot_product(other, columns.row(j))).collect();
            testing::assert_close(&serial, &expected, 1e-12);
            assert_eq!(serial, parallel);
        }
    }
}
