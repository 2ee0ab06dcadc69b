//! Ridge regression of wide data at many α, from one eigendecomposition.
//!
//! Let A hold the centred rows, each times the root of its weight. With A Aᵀ = Q Λ Qᵀ, the matrix
//! M = (A Aᵀ + α)⁻¹ is Q (Λ + α)⁻¹ Qᵀ. The coefficients are Aᵀ M y, and the leave-one-out residual
//! of row i is (M y)ᵢ / Mᵢᵢ (Rifkin and Lippert, 2007). It costs a copy of X, n² d / 2
//! multiply-adds and O(n³) for the eigenvectors.
//!
//! Equal rows would make A Aᵀ singular, so each set of them is one row of A, with their total weight.
//! A row that has the fraction f of that weight has the leverage f (1 - α Mᵢᵢ), and its leave-one-out
//! residual is its ordinary one over 1 less that leverage.
//!
//! The error is ε times the condition number of A Aᵀ + α. So it serves only those α for which that
//! is small, and leaves the others to slower methods.

use super::centered_rows::CenteredRows;
use super::residuals::LeaveOneOut;
use super::spectrum::{Band, MAX_GRAM_ERROR};
use crate::linalg::statistics::WeightedRows;
use crate::linalg::{Spectrum, matmul, symmetric_eigen, tabulate};
use crate::linear::least_squares::model::Model;
use crate::linear::least_squares::repeats::Repeats;
use crate::simd::vector::{SAFE_SQUARES, add_scaled, dot_product, l2_norm, scale};
use crate::{Context, Matrix, Result, memory};

pub(super) struct RowGramFits<'a> {
    /// The penalties that are served.
    pub band: Band,
    /// Each of its sets is a row of A.
    repeats: Repeats<'a>,
    x: CenteredRows,
    target_means: Vec<f64>,
    /// Qᵀ, with no component along the intercept's column.
    vectors: Matrix<f64>,
    /// The diagonal of (Λ + α)⁻¹, in a row for each α.
    filters: Matrix<f64>,
    /// Qᵀ y, with a column for each target.
    projections: Matrix<f64>,
}

impl<'a> RowGramFits<'a> {
    /// `None` if none of the `alphas` can be served.
    pub fn new(
        data: WeightedRows<'a>,
        alphas: &[f64],
        fit_intercept: bool,
        ctx: Context,
    ) -> Result<Option<Self>> {
        data.x.check_finite("X", ctx)?;
        let repeats = Repeats::find(data)?;
        let data = repeats.merged();
        let rows = memory::collect(repeats.sets().map(|set| set[0]))?;
        let roots = memory::collect(rows.iter().map(|&i| data.weights.get(i as usize).sqrt()))?;
        let x = CenteredRows::new(data.x, data.weights, &rows, &roots, fit_intercept, ctx)?;
        let intercept_column = fit_intercept.then_some(&roots[..]);
        let Some(Spectrum { values, vectors }) = decompose(&x, intercept_column, ctx)? else {
            return Ok(None);
        };

        // The residual of a light row is divided by the root of its weight, and so is its error.
        let min_root = roots.iter().copied().fold(f64::INFINITY, f64::min);
        let rounding = 4.0 * f64::EPSILON * data.weights.max().sqrt() / min_root;
        let is_served = |&index: &usize| {
            let largest = values[0] + x.uncentered_squares + alphas[index];
            let smallest = values[values.len() - 1] + alphas[index];
            alphas[index] > 0.0
                && SAFE_SQUARES.contains(&largest)
                && rounding * largest <= MAX_GRAM_ERROR * smallest
        };
        let mut indices = memory::collect((0..alphas.len()).filter(is_served))?;
        if indices.is_empty() {
            return Ok(None);
        }
        indices.sort_by(|&a, &b| alphas[a].total_cmp(&alphas[b]));
        let band = Band { alphas: memory::collect(indices.iter().map(|&i| alphas[i]))?, indices };

        let y = CenteredRows::new(data.y.into(), data.weights, &rows, &roots, fit_intercept, ctx)?;
        let filter = |a: usize, k: usize| (values[k] + band.alphas[a]).recip();
        Ok(Some(Self {
            filters: tabulate(band.alphas.len(), rows.len(), filter)?,
            projections: y.premultiplied(&vectors, ctx)?,
            band,
            repeats,
            x,
            target_means: y.means,
            vectors,
        }))
    }

    /// M y for one `target`, in a row for each α.
    fn duals(&self, target: usize, ctx: Context) -> Result<Matrix<f64>> {
        let coordinate = |a, k: usize| self.filters.row(a)[k] * self.projections.row(k)[target];
        let coordinates = tabulate(self.filters.n_rows(), self.filters.n_cols(), coordinate)?;
        matmul(coordinates.view().strided(), self.vectors.view().strided(), ctx)
    }

    /// Records the leave-one-out residuals of the rows that have weight.
    pub fn record(&self, data: WeightedRows, found: &mut LeaveOneOut, ctx: Context) -> Result<()> {
        let n = self.filters.n_cols();
        let squares = tabulate(n, n, |k, i| self.vectors.row(k)[i].powi(2))?;
        let diagonals = matmul(self.filters.view().strided(), squares.view().strided(), ctx)?;
        for target in 0..self.target_means.len() {
            let duals = self.duals(target, ctx)?;
            for (position, set) in self.repeats.sets().enumerate() {
                let total = self.repeats.weight(set);
                let weight_after_first = self.repeats.weight(&set[1..]);
                let mean_offset = self.repeats.mean_offset(set, target);
                let first_target = data.y.row(set[0] as usize)[target];
                for &i in set {
                    let weight = data.weights.get(i as usize);
                    // Only the first row can be so heavy that this subtraction would lose digits.
                    let others = if i == set[0] { weight_after_first } else { total - weight };
                    let deviation = (data.y.row(i as usize)[target] - first_target) - mean_offset;
                    for (a, (&alpha, &index)) in
                        self.band.alphas.iter().zip(&self.band.indices).enumerate()
                    {
                        // For a row on its own α cancels, and a tiny one could underflow.
                        let alpha = if set.len() == 1 { 1.0 } else { alpha };
                        let residual = deviation + alpha * duals.row(a)[position] / total.sqrt();
                        let complement =
                            others / total + alpha * (weight / total) * diagonals.row(a)[position];
                        found.add(i as usize, weight, target, index, residual / complement);
                    }
                }
            }
        }
        Ok(())
    }

    /// Puts the model of each α that is served at its index in `models`.
    pub fn fill_models(&self, models: &mut [Option<Model>], ctx: Context) -> Result<()> {
        let zeros = |_| Model::zeros(self.target_means.len(), self.x.means.len());
        let mut served = memory::try_collect(self.band.indices.iter().map(zeros))?;
        for (target, mean) in self.target_means.iter().enumerate() {
            let duals = self.duals(target, ctx)?;
            let coefficients = self.x.premultiplied(&duals, ctx)?;
            for (model, row) in served.iter_mut().zip(coefficients.view().rows()) {
                model.coefficients.row_mut(target).copy_from_slice(row);
                model.intercepts[target] = mean - dot_product(row, &self.x.means);
            }
        }
        for (model, &index) in served.into_iter().zip(&self.band.indices) {
            models[index] = Some(Model { suits_f32: false, ..model }.checked()?);
        }
        Ok(())
    }
}

/// The eigendecomposition of A Aᵀ, unless its entries overflow or underflow.
///
/// Centring gives the `intercept_column` an eigenvalue of zero. That is raised to the mean, so that
/// it does not count in the condition number, and the column is then removed from the vectors.
fn decompose(
    rows: &CenteredRows,
    intercept_column: Option<&[f64]>,
    ctx: Context,
) -> Result<Option<Spectrum>> {
    let mut unit = intercept_column.map(memory::copy).transpose()?;
    if let Some(unit) = &mut unit {
        scale(l2_norm(unit).recip(), unit);
    }
    let mut gram = rows.gram_matrix(unit.as_deref(), ctx)?;
    let n = gram.n_rows();
    let mean_eigenvalue = (0..n).map(|i| gram.row(i)[i]).sum::<f64>() / n as f64;
    if !SAFE_SQUARES.contains(&mean_eigenvalue) {
        return Ok(None);
    }
    let Some(unit) = unit else { return symmetric_eigen(gram.view(), ctx).map(Some) };

    for (row, value) in gram.chunks_mut(1).zip(&unit) {
        add_scaled(row, mean_eigenvalue * value, &unit);
    }
    let mut spectrum = symmetric_eigen(gram.view(), ctx)?;
    for vector in spectrum.vectors.chunks_mut(1) {
        let component = dot_product(vector, &unit);
        add_scaled(vector, -component, &unit);
    }
    Ok(Some(spectrum))
}
