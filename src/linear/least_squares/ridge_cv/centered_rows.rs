//! The matrix A of the rows of a table that have weight, each centred and multiplied by the root of
//! its weight.
//!
//! Sparse rows are stored uncentred, as B. With u the unit vector along the roots of the weights,
//! A = (I - u uᵀ) B, so it is their Gram matrix that is centred.

use super::dual::weighted_sparse_rows;
use crate::data::{Row, RowSelection, Weights, origin, typed};
use crate::linalg::design::Design;
use crate::linalg::{matmul, row_gram_matrix};
use crate::linear::least_squares::dual::sparse_row_gram_matrix;
use crate::simd::vector::{add_scaled, dot_product, l2_norm, scale};
use crate::{Context, Csr, Data, Matrix, Result, memory};

pub(super) struct CenteredRows {
    values: Values,
    /// What is subtracted: the weighted means, or zeros if there is no intercept.
    pub means: Vec<f64>,
    /// The squared norm of the stored values less that of A. It adds to their rounding error.
    pub uncentered_squares: f64,
}

enum Values {
    Dense(Matrix<f64>),
    Sparse(Csr<f64>),
}

impl CenteredRows {
    /// Some `rows` of a `table`, given the `roots` of their `weights`.
    pub fn new(
        table: Data,
        weights: Weights,
        rows: &[u32],
        roots: &[f64],
        fit_intercept: bool,
        ctx: Context,
    ) -> Result<Self> {
        let n_cols = table.n_cols();
        let total_weight = weights.total(table.n_rows());
        let mut means =
            if fit_intercept { origin::of(table, weights) } else { memory::zeros(n_cols)? };

        // The origin is subtracted first, so that an offset takes no digits from the mean.
        let design = Design::centered_on(table, &means);
        let to_fractions = |rows: &RowSelection, out: &mut [f64]| {
            out.iter_mut()
                .zip(rows.iter())
                .for_each(|(out, i)| *out = weights.get(i) / total_weight);
        };
        let mut offsets = if fit_intercept {
            design.transpose_matvec(&RowSelection::List(rows), 1, None, &to_fractions, ctx)?
        } else {
            memory::zeros(n_cols)?
        };
        offsets.truncate(n_cols);

        let mut uncentered_squares = 0.0;
        let values = if table.is_sparse() {
            uncentered_squares = total_weight * l2_norm(&offsets).powi(2);
            Values::Sparse(weighted_sparse_rows(design, rows, roots))
        } else {
            let mut values =
                Matrix::zeros(rows.len(), n_cols, "A copy of X", "Use fewer features.")?;
            let tasks = values.chunks_mut(1).zip(rows.iter().zip(roots));
            ctx.for_work(rows.len() * n_cols).for_each(tasks, |(row, (&i, &root))| {
                let store = |j: usize, value| row[j] = value;
                typed!(table, table => design.for_each_feature(table.row(i as usize), store));
                add_scaled(row, -1.0, &offsets);
                scale(root, row);
                Ok(())
            })?;
            Values::Dense(values)
        };
        add_scaled(&mut means, 1.0, &offsets);
        Ok(Self { values, means, uncentered_squares })
    }

    /// A Aᵀ, given u if there is an intercept.
    pub fn gram_matrix(&self, unit: Option<&[f64]>, ctx: Context) -> Result<Matrix<f64>> {
        let mut gram = match &self.values {
            Values::Dense(values) => return row_gram_matrix(values.view().strided(), ctx),
            Values::Sparse(values) => sparse_row_gram_matrix(values, ctx)?,
        };
        if let Some(unit) = unit {
            // Centring both sides of K subtracts u vᵀ + v uᵀ, where v = K u - (uᵀ K u / 2) u.
            let mut v = memory::collect(gram.view().rows().map(|row| dot_product(row, unit)))?;
            let half_total = 0.5 * dot_product(&v, unit);
            add_scaled(&mut v, -half_total, unit);
            for (i, row) in gram.chunks_mut(1).enumerate() {
                add_scaled(row, -unit[i], &v);
                add_scaled(row, -v[i], unit);
            }
        }
        Ok(gram)
    }

    /// `left` × A. If there is an intercept, the rows of `left` must be orthogonal to u.
    pub fn premultiplied(&self, left: &Matrix<f64>, ctx: Context) -> Result<Matrix<f64>> {
        let values = match &self.values {
            Values::Dense(values) => {
                return matmul(left.view().strided(), values.view().strided(), ctx);
            }
            Values::Sparse(values) => values.view(),
        };
        let advice = "Use fewer alphas or features.";
        let mut product = Matrix::zeros(left.n_rows(), values.n_cols(), "coef_", advice)?;
        let tasks = product.chunks_mut(1).zip(left.view().rows());
        ctx.for_work(left.n_rows() * values.values().len()).for_each(
            tasks,
            |(out, multipliers)| {
                for (i, &multiplier) in multipliers.iter().enumerate() {
                    let (columns, values) = values.row(i);
                    Row::Sparse(columns, values).add_to(out, multiplier);
                }
                Ok(())
            },
        )?;
        Ok(product)
    }
}
