//! The squared loss from the Gram matrix of all the features, which suits tall data: these are
//! the covariance updates of Friedman, Hastie and Tibshirani (2010).
//!
//! One pass costs n d² / 2, and after it nothing depends on the number of rows. Sums over disjoint
//! rows add, so the folds of a cross-validation share that pass. They are never subtracted, since
//! an outlier that is taken out of a sum takes the other rows' digits with it.

use super::model::Solution;
use super::sample::{Centering, Sample};
use crate::linalg::{ExtraColumns, tabulate};
use crate::optim::duality_gap::Residual;
use crate::optim::working_set::SquaredLoss;
use crate::simd::vector::{add_scaled, dot_product};
use crate::{Context, Matrix, Result, memory};

/// A sum of squared errors is taken from the Gram matrix if it is above this fraction of the terms
/// that cancel in it, and so keeps some eight digits.
const MIN_UNCANCELLED: f64 = 1e-8;

/// Weighted sums of products over some rows.
pub(super) struct Products {
    /// A row for each feature and for the constant, and a column for those and for each target.
    matrix: Matrix<f64>,
    target_squares: Vec<f64>,
}

impl Products {
    pub fn of(sample: &Sample, ctx: Context) -> Result<Self> {
        let data = sample.data;
        let targets = Some(ExtraColumns { values: data.y, origin: &data.y_origin });
        let weight = |i: usize| sample.weights[i];
        let mut matrix = data.design().gram_matrix(&sample.selection(), targets, &weight, ctx)?;
        for i in 0..matrix.n_rows() {
            for j in 0..i {
                matrix.row_mut(i)[j] = matrix.row(j)[i];
            }
        }
        let squares = |target: usize| {
            sample.indices().map(|i| weight(i) * data.target(i, target).powi(2)).sum::<f64>()
        };
        Ok(Self { matrix, target_squares: memory::collect((0..data.y.n_cols()).map(squares))? })
    }

    /// The products over the rows of all the `parts` but one that is `left_out`.
    pub fn sum(parts: &[Self], left_out: Option<usize>) -> Result<Self> {
        let Self { matrix, target_squares } = &parts[0];
        let mut total = Self {
            matrix: tabulate(matrix.n_rows(), matrix.n_cols(), |_, _| 0.0)?,
            target_squares: memory::zeros(target_squares.len())?,
        };
        for (_, part) in parts.iter().enumerate().filter(|&(index, _)| Some(index) != left_out) {
            add_scaled(total.matrix.values_mut(), 1.0, part.matrix.values());
            add_scaled(&mut total.target_squares, 1.0, &part.target_squares);
        }
        Ok(total)
    }

    fn n_features(&self) -> usize {
        self.matrix.n_rows() - 1
    }

    /// The weighted mean of the squared errors of a `solution` for the first target, unless
    /// cancellation leaves it too few digits.
    pub fn mean_squared_error(&self, solution: &Solution) -> Option<f64> {
        let d = self.n_features();
        let intercept = solution.shifted_intercept;
        let weights = solution.coefficients.iter().chain([&intercept]);
        let mut total = self.target_squares[0];
        let mut magnitude = total.sqrt();
        for (j, &weight) in weights.enumerate().filter(|&(_, &weight)| weight != 0.0) {
            let row = self.matrix.row(j);
            let fitted = dot_product(&row[..d], &solution.coefficients) + row[d] * intercept;
            total += weight * (fitted - 2.0 * row[d + 1]);
            magnitude += weight.abs() * row[j].sqrt();
        }
        (total >= MIN_UNCANCELLED * magnitude * magnitude).then(|| total / self.matrix.row(d)[d])
    }
}

/// The loss of one target.
pub(super) struct GramLoss<'a> {
    products: &'a Products,
    target: usize,
    pub centering: Centering,
}

impl<'a> GramLoss<'a> {
    pub fn new(products: &'a Products, target: usize, fit_intercept: bool) -> Result<Self> {
        let d = products.n_features();
        let sums = products.matrix.row(d);
        let columns = (0..d).map(|j| (sums[j], products.matrix.row(j)[j]));
        let of_target = (sums[d + 1 + target], products.target_squares[target]);
        let centering = Centering::new(columns, of_target, sums[d], fit_intercept)?;
        Ok(Self { products, target, centering })
    }
}

impl SquaredLoss for GramLoss<'_> {
    fn curvatures(&self) -> &[f64] {
        &self.centering.curvatures
    }

    fn residual(&mut self, weights: &[f64], _: Context) -> Result<Residual> {
        let d = weights.len();
        let matrix = &self.products.matrix;
        let target_column = d + 1 + self.target;
        let intercept = self.centering.intercept(weights);
        let mut correlations = memory::collect((0..=d).map(|j| matrix.row(j)[target_column]))?;
        let mut squared_norm = self.products.target_squares[self.target];

        let nonzeros =
            || weights.iter().chain([&intercept]).enumerate().filter(|(_, w)| **w != 0.0);
        for (j, &weight) in nonzeros() {
            add_scaled(&mut correlations, -weight, &matrix.row(j)[..=d]);
        }
        for (j, &weight) in nonzeros() {
            squared_norm -= weight * (matrix.row(j)[target_column] + correlations[j]);
        }
        correlations.truncate(d);
        let errors = self.centering.errors(weights)?;
        Ok(Residual { correlations, errors, squared_norm: squared_norm.max(0.0) })
    }

    fn gram(&mut self, rows: &[usize], columns: &[usize], _: Context) -> Result<Matrix<f64>> {
        tabulate(rows.len(), columns.len(), |a, b| {
            let product = self.products.matrix.row(rows[a])[columns[b]];
            self.centering.centered_product(rows[a], columns[b], product)
        })
    }
}
