//! The weighted, centred features A = B - u mᵀ of sparse data, stored for products with A and Aᵀ.
//!
//! B holds the rows of X, less an origin and times the roots u of their weights, and m holds the
//! mean of each column. Rows of no weight and empty columns are left out, so a product costs by the
//! nonzeros, whatever the width of X. The commonest columns come first, where they share the cache.

use std::ops::Range;

use super::sliced::{ColumnSums, RowWriter, SlicedMatrix, sort_by_length};
use crate::data::{Weights, typed};
use crate::error::check_overflow;
use crate::linalg::design::Design;
use crate::optim::conjugate_gradient::MIN_CENTERED_FRACTION;
use crate::simd::vector::{add_scaled, dot_product};
use crate::{Context, Data, Result, memory};

/// Rows are sorted by length only within windows of this many, so that the copy reads X nearly in
/// order. A heuristic.
const WINDOW_ROWS: usize = 2048;

pub(super) struct CenteredMatrix {
    /// B.
    uncentered: SlicedMatrix,
    /// The row of X in each row.
    pub rows: Vec<u32>,
    /// The feature in each column. There is at least one.
    pub features: Vec<u32>,
    /// u.
    pub root_weights: Vec<f64>,
    pub total_weight: f64,
    /// m, which is zero if the columns are not to be centred.
    pub means: Vec<f64>,
    /// The squared norm of each column of A.
    pub squared_norms: Vec<f64>,
}

/// The results of [`CenteredMatrix::multiply_errors`] for some errors e.
pub(super) struct ErrorProducts<'a> {
    means: &'a [f64],
    /// Bᵀ e.
    sums: ColumnSums,
    /// u·e.
    total: f64,
    /// e·e.
    pub squares: f64,
}

impl ErrorProducts<'_> {
    /// Adds `factor` times some `columns` of Aᵀ e to `out`.
    pub fn add_to(&self, out: &mut [f64], factor: f64, columns: Range<usize>) {
        add_scaled(out, -factor * self.total, &self.means[columns.clone()]);
        self.sums.add_to(out, factor, columns);
    }
}

impl CenteredMatrix {
    /// The features of a `design`, which are centred only if its constant is not zero.
    pub fn new(design: Design, weights: Weights, ctx: Context) -> Result<Self> {
        let x = design.x;
        let row_len = |i: u32| typed!(x, x => x.row(i as usize).values().len());
        let mut rows = weights.positive_rows(x.n_rows());
        rows.chunks_mut(WINDOW_ROWS).try_for_each(|window| sort_by_length(window, row_len))?;
        let root_weights = memory::collect(rows.iter().map(|&i| weights.get(i as usize).sqrt()))?;
        let (features, column_of) = order_columns(x, weights)?;

        let fill = |row: usize, mut out: RowWriter| {
            let root = root_weights[row];
            let push = |j: usize, value: f64| out.push(column_of[j], root * value);
            typed!(x, x => design.for_each_feature(x.row(rows[row] as usize), push));
        };
        let lengths = memory::collect(rows.iter().map(|&i| row_len(i) as u32))?;
        let mut matrix = Self {
            uncentered: SlicedMatrix::new(&lengths, features.len(), fill, ctx)?,
            means: memory::zeros(features.len())?,
            squared_norms: memory::zeros(features.len())?,
            total_weight: weights.total(x.n_rows()),
            rows,
            features,
            root_weights,
        };

        matrix.measure_columns(design.constant != 0.0, ctx)?;
        if let Err(overflow) = check_overflow("The variance of X", &matrix.squared_norms) {
            x.check_finite("X", ctx)?;
            return Err(overflow);
        }
        x.check_underflow()?;
        Ok(matrix)
    }

    /// The work of a product with A and Aᵀ, for [`Context::for_work`].
    pub fn product_work(&self) -> usize {
        2 * self.uncentered.n_entries() + self.rows.len() + self.features.len()
    }

    /// A `vector`.
    pub fn multiply(&self, vector: &[f64]) -> Result<Vec<f64>> {
        let mut scores = self.uncentered.multiply(vector)?;
        add_scaled(&mut scores, -dot_product(vector, &self.means), &self.root_weights);
        Ok(scores)
    }

    /// Room for the results of [`multiply_errors`](Self::multiply_errors).
    pub fn new_products(&self) -> Result<ErrorProducts<'_>> {
        let sums = self.uncentered.new_sums()?;
        Ok(ErrorProducts { means: &self.means, sums, total: 0.0, squares: 0.0 })
    }

    /// Sets `out` to the products of the errors e = A v - y. A `vector` v comes with its dot
    /// product with the means. Either it or `y` may be left out, and then counts as zero.
    pub fn multiply_errors(
        &self,
        vector: Option<(&[f64], f64)>,
        y: Option<&[f64]>,
        out: &mut ErrorProducts,
        ctx: Context,
    ) -> Result<()> {
        let (vector, at_mean) = vector.unzip();
        let at_mean = at_mean.unwrap_or(0.0);
        let to_error = |row: usize, score: f64, [total, squares]: &mut [f64; 2]| {
            let root = self.root_weights[row];
            let error = (score - root * at_mean) - y.map_or(0.0, |y| y[row]);
            *total += root * error;
            *squares += error * error;
            error
        };
        [out.total, out.squares] =
            self.uncentered.sweep(vector, to_error, |b| b, &mut out.sums, ctx)?;
        Ok(())
    }

    /// Fills in the `squared_norms`, and the `means` if the columns are to be centred.
    fn measure_columns(&mut self, is_centered: bool, ctx: Context) -> Result<()> {
        let all = 0..self.features.len();
        let mut sums = self.uncentered.new_sums()?;
        self.uncentered.sweep(None, |_, _, _| 1.0, |b| b * b, &mut sums, ctx)?;
        sums.add_to(&mut self.squared_norms, 1.0, all.clone());
        if !is_centered {
            return Ok(());
        }

        self.uncentered.sweep(None, |row, _, _| self.root_weights[row], |b| b, &mut sums, ctx)?;
        sums.add_to(&mut self.means, 1.0, all);
        for (mean, squares) in self.means.iter_mut().zip(&mut self.squared_norms) {
            let sum = *mean;
            *mean = sum / self.total_weight;
            *squares = (*squares - *mean * sum).max(MIN_CENTERED_FRACTION * *squares);
        }
        Ok(())
    }
}

/// The features that rows of positive weight store, the commonest first, and the position of each
/// feature among those. If there is none, the first feature stands in.
fn order_columns(x: Data, weights: Weights) -> Result<(Vec<u32>, Vec<u32>)> {
    let mut counts: Vec<u32> = memory::zeros(x.n_cols())?;
    for i in (0..x.n_rows()).filter(|&i| weights.get(i) > 0.0) {
        typed!(x, x => x.row(i).for_each(|j, _| counts[j] += 1));
    }
    let mut features =
        memory::collect((0..).zip(&counts).filter(|&(_, &count)| count > 0).map(|(j, _)| j))?;
    if features.is_empty() {
        features.push(0);
    }
    sort_by_length(&mut features, |j| counts[j as usize] as usize)?;

    let mut positions = counts;
    (0..).zip(&features).for_each(|(position, &j)| positions[j as usize] = position);
    Ok((features, positions))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;
    use crate::testing::{Hazard, assert_close, csr, table, weights};

    #[test]
    fn both_products_and_the_norms_match_the_definition() {
        let ctx = Context::default();
        let values = table(Hazard::None, 60, 260, 0);
        let is_stored =
            |i: usize, j: usize| !j.is_multiple_of(5) && ((i * i + i * j + j) % 7 < 1 + i % 5);
        let x =
            Matrix::from_fn(60, 260, |i, j| if is_stored(i, j) { values.row(i)[j] } else { 0.0 });
        let weights = weights(60, 1);
        let sparse = csr::<f64>(&x);
        let design = Design::uncentered(sparse.view().into(), 1.0);
        let matrix = CenteredMatrix::new(design, Weights::trusted(&weights), ctx).unwrap();
        let (n, d) = (matrix.rows.len(), matrix.features.len());
        assert!(d <= 208);

        let explicit = Matrix::from_fn(n, d, |row, column| {
            let i = matrix.rows[row] as usize;
            let feature = x.view().column(matrix.features[column] as usize);
            let mean = dot_product(&feature, &weights) / weights.iter().sum::<f64>();
            weights[i].sqrt() * (feature[i] - mean)
        });
        let vector = &values.row(0)[..d];
        let y = &values.row(1)[..n];
        let mut errors: Vec<f64> =
            explicit.view().rows().map(|row| dot_product(row, vector)).collect();
        assert_close(&matrix.multiply(vector).unwrap(), &errors, 1e-13);
        add_scaled(&mut errors, -1.0, y);

        let mut products = matrix.new_products().unwrap();
        let at_mean = dot_product(vector, &matrix.means);
        matrix.multiply_errors(Some((vector, at_mean)), Some(y), &mut products, ctx).unwrap();
        let mut found = vec![0.0; d];
        products.add_to(&mut found, 1.0, 0..d);
        let columns = explicit.view().transposed();
        let expected: Vec<f64> =
            columns.view().rows().map(|row| dot_product(row, &errors)).collect();
        assert_close(&found, &expected, 1e-13);
        assert_close(&[products.squares], &[dot_product(&errors, &errors)], 1e-13);

        let expected: Vec<f64> = columns.view().rows().map(|row| dot_product(row, row)).collect();
        assert_close(&matrix.squared_norms, &expected, 1e-13);
    }
}
