//! The exact fit of minimum norm to wide sparse data with no penalty, by the dual normal equation.
//! It costs a sparse product X Xᵀ and n³ / 6 multiply-adds, and X is never made dense.
//!
//! Weights do not matter to an exact fit. The intercept drops out of it when one base row is
//! subtracted from all the others, which keeps them sparse, as centring would not.

use super::dual::{DualFactor, DualSolution, sparse_row_gram_matrix};
use super::model::{FeatureScales, Model, Solution};
use super::params::Params;
use super::problem::FIT_TOLERANCE;
use crate::data::{Moments, typed};
use crate::linalg::statistics::WeightedRows;
use crate::simd::vector::{dot_product, l2_norm};
use crate::{Context, Csr, Data, Result, memory};

/// `None` if the rows are not independent, or no exact fit is found.
pub(super) fn interpolate(
    data: WeightedRows,
    params: &Params,
    ctx: Context,
) -> Result<Option<Model>> {
    let WeightedRows { x, y, weights } = data;

    // The sparsest row is the base, since its entries are added to every other row.
    let mut rows = data.with_active_rows(|rows| memory::collect(rows.iter()))?;
    let n_stored = |i: usize| typed!(x, x => x.row(i).values().len());
    let sparsest = (0..rows.len()).min_by_key(|&position| n_stored(rows[position]));
    let base = sparsest.filter(|_| params.fit_intercept).map(|position| rows.remove(position));

    let differences = subtract_base_row(x, &rows, base)?;
    let gram = sparse_row_gram_matrix(&differences, ctx)?;
    let Some(factor) = DualFactor::of_gram_matrix(gram, 0.0, ctx)? else { return Ok(None) };

    let mut moments = Moments::of(x, weights, ctx)?;
    let scales = FeatureScales::from_moments(&mut moments);
    let mut base_features = memory::zeros(x.n_cols())?;
    if let Some(i) = base {
        x.read_row(i, &mut base_features);
    }

    let mut model = Model::zeros(y.n_cols(), x.n_cols())?;
    for target in 0..y.n_cols() {
        let base_target = base.map_or(0.0, |i| y.row(i)[target]);
        let z: Vec<f64> = rows.iter().map(|&i| y.row(i)[target] - base_target).collect();
        let DualSolution { coefficients, residual_norm, .. } =
            factor.solve(differences.view().into(), x.n_cols(), &z, ctx)?;
        let is_exact = residual_norm <= FIT_TOLERANCE * l2_norm(&z);
        if !is_exact {
            return Ok(None);
        }

        let intercept = base_target - dot_product(&base_features, &coefficients);
        let fitted_norm = l2_norm(&z) * (scales.total_weight / z.len() as f64).sqrt();
        model.record(target, &Solution::new(coefficients, intercept, fitted_norm), scales);
    }
    model.checked().map(Some)
}

/// Some `rows` of sparse `x`, each minus the `base` row if there is one.
fn subtract_base_row(x: Data, rows: &[usize], base: Option<usize>) -> Result<Csr<f64>> {
    let mut differences = Csr::empty(x.n_cols());
    let mut entries = Vec::new();
    for &i in rows {
        entries.clear();
        let mut append = |i: usize, sign: f64| {
            typed!(x, x => x.row(i).for_each(|j, value| entries.push((j, sign * value))));
        };
        append(i, 1.0);
        if let Some(base) = base {
            append(base, -1.0);
        }

        entries.sort_unstable_by_key(|&(column, _)| column);
        for same_column in entries.chunk_by(|(a, _), (b, _)| a == b) {
            let (column, _) = same_column[0];
            differences.push(column, same_column.iter().map(|&(_, value)| value).sum());
        }
        differences.end_row();
    }
    Ok(differences)
}
