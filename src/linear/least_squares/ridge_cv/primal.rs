//! Leave-one-out residuals of tall data.
//!
//! Without row i, its residual r would be r / (1 - h), where h is its leverage (Allen, 1974). With
//! z = (x - mean) P in the basis of the [`RidgeSpectrum`], h = weight × z F zᵀ. So one pass forms z
//! for a batch of rows at a time, in n d² multiply-adds, and each α then costs n d.
//!
//! Where h is nearly 1, both r and 1 - h are rounding. The work is then done again, with such rows
//! set aside as [`influential`](super::influential).

use super::influential::InfluentialRows;
use super::residuals::LeaveOneOut;
use super::spectrum::{Band, RidgeSpectrum};
use crate::data::{Weights, origin};
use crate::linalg::design::Design;
use crate::linalg::statistics::{Centering, Precision, SufficientStatistics, WeightedRows};
use crate::linalg::{matmul, tabulate};
use crate::parallel::chunks;
use crate::simd::vector::{add_scaled, dot_product};
use crate::{Context, Matrix, Result, memory};

/// The smallest 1 - h that is divided by. It leaves eleven digits of a leverage from an R factor.
const MIN_SLACK: f64 = 1e-5;

/// The largest bound on the relative error of 1 - h, where h comes from a Gram matrix.
const MAX_SLACK_ERROR: f64 = 1e-7;

/// The rows in a batch: enough to hide the cost of packing P for it. A heuristic.
const BATCH_ROWS: usize = 384;

/// Records the residuals for one `band`. Returns false, having recorded none, if every row is
/// influential.
pub(super) fn record(
    data: WeightedRows,
    centering: Centering,
    band: &Band,
    found: &mut LeaveOneOut,
    ctx: Context,
) -> Result<bool> {
    let fit = Fit::new(data, centering, band, ctx)?;
    let (sums, influential) = fit.sweep(band, found, ctx)?;
    if influential.is_empty() {
        add_scaled(found.mean_squares.values_mut(), 1.0, &sums);
        return Ok(true);
    }

    let mut others = memory::collect((0..data.x.n_rows()).map(|i| data.weights.get(i)))?;
    influential.iter().for_each(|&i| others[i as usize] = 0.0);
    if others.iter().all(|&weight| weight == 0.0) {
        return Ok(false);
    }
    let others = WeightedRows { weights: Weights::trusted(&others), ..data };
    let mut fit = Fit::new(others, centering, band, ctx)?;
    let residuals = fit.admit(&influential, data.weights, ctx)?;
    let (sums, _) = fit.sweep(band, found, ctx)?;
    add_scaled(found.mean_squares.values_mut(), 1.0, &sums);

    for (residuals, &alpha) in residuals.iter().zip(&band.indices) {
        for (row, &i) in residuals.view().rows().zip(&influential) {
            let weight = data.weights.get(i as usize);
            for (target, value) in row.iter().enumerate() {
                found.add(i as usize, weight, target, alpha, value / weight.sqrt());
            }
        }
    }
    Ok(true)
}

/// The fits for every α of a band, in the coordinates z. The last of those is the intercept's.
struct Fit<'a> {
    data: WeightedRows<'a>,
    origin: Vec<f64>,
    /// The weights that take a row of the design matrix to its z.
    to_z: Matrix<f64>,
    /// The mean of each target, in two parts. Both are zero if there is no intercept.
    target_means: Vec<(f64, f64)>,
    /// The diagonal of F, in a row for each α.
    filters: Matrix<f64>,
    /// The coefficients of z, in a row for each α and, within that, each target.
    coordinates: Matrix<f64>,
    /// For each α, a C such that the influential rows take |z C|² from z F zᵀ. Empty if none is.
    downdates: Vec<Matrix<f64>>,
    /// A row is influential if 1 - h is below this.
    min_slack: f64,
}

impl<'a> Fit<'a> {
    fn new(
        data: WeightedRows<'a>,
        centering: Centering,
        band: &Band,
        ctx: Context,
    ) -> Result<Self> {
        let (statistics, spectrum) = factorize(data, centering, band, ctx)?;
        let d = statistics.n_features;
        let mut to_z = widened(&spectrum.basis, 0.0)?;
        let mut origin = memory::zeros(d)?;
        let mut constant_row = memory::zeros(d + 1)?;
        let mut target_means = memory::filled((0.0, 0.0), statistics.n_targets())?;

        if centering == Centering::AboutMean {
            // Rows of no weight are predicted too, so a sparse origin must allow for their gaps.
            let unweighted = Weights::new(None, data.x.n_rows())?;
            origin = origin::of(data.x, if data.x.is_sparse() { unweighted } else { data.weights });
            for (j, row) in to_z.view().rows().enumerate() {
                let to_mean = (statistics.origin[j] - origin[j]) + statistics.mean_offset[j];
                add_scaled(&mut constant_row, -to_mean, row);
            }
            constant_row[d] = statistics.total_weight.sqrt().recip();
            for (j, mean) in (d..).zip(&mut target_means) {
                *mean = (statistics.origin[j], statistics.mean_offset[j]);
            }
        }
        to_z.extend(&constant_row);

        Ok(Self {
            data,
            origin,
            to_z,
            target_means,
            filters: widened(&spectrum.filters, 1.0)?,
            coordinates: widened(&spectrum.coordinates()?, 0.0)?,
            downdates: Vec::new(),
            min_slack: MIN_SLACK.max(spectrum.gram_error / MAX_SLACK_ERROR),
        })
    }

    /// The z of some `rows`, and their residuals with a column for each row of `coordinates`.
    fn evaluate(&self, rows: &[u32], ctx: Context) -> Result<(Matrix<f64>, Matrix<f64>)> {
        let batch = self.data.x.copy_rows(rows)?;
        let mut z = Matrix::for_results(rows.len(), self.to_z.n_cols())?;
        let design = Design::centered_on(batch.view(), &self.origin);
        design.matvec(self.to_z.values(), z.values_mut(), ctx)?;

        let coordinates = self.coordinates.view().strided().transposed();
        let mut residuals = matmul(z.view().strided(), coordinates, ctx)?;
        for (row, &i) in residuals.chunks_mut(1).zip(rows) {
            let targets = self.data.y.row(i as usize).iter().zip(&self.target_means).cycle();
            for (fitted, (y, (origin, offset))) in row.iter_mut().zip(targets) {
                *fitted = (y - origin) - offset - *fitted;
            }
        }
        Ok((z, residuals))
    }

    /// Each row's leverage divided by its weight, with a column for each α.
    fn leverages(&self, mut z: Matrix<f64>, ctx: Context) -> Result<Matrix<f64>> {
        let mut leverages = tabulate(z.n_rows(), self.filters.n_rows(), |_, _| 0.0)?;
        for (a, downdate) in self.downdates.iter().enumerate() {
            let explained = matmul(z.view().strided(), downdate.view().strided(), ctx)?;
            for (out, row) in leverages.chunks_mut(1).zip(explained.view().rows()) {
                out[a] = -dot_product(row, row);
            }
        }
        z.values_mut().iter_mut().for_each(|value| *value *= *value);
        let plain = matmul(z.view().strided(), self.filters.view().strided().transposed(), ctx)?;
        add_scaled(leverages.values_mut(), 1.0, plain.values());
        Ok(leverages)
    }

    /// Writes every row's residuals, if they are kept. Returns the weighted sums of their squares,
    /// and the influential rows.
    fn sweep(
        &self,
        band: &Band,
        found: &mut LeaveOneOut,
        ctx: Context,
    ) -> Result<(Vec<f64>, Vec<u32>)> {
        let n_rows = self.data.x.n_rows();
        let n_targets = self.target_means.len();
        let n_alphas = found.mean_squares.n_cols();
        let width = n_targets * n_alphas;
        let mut outputs = found.residuals.as_mut().map(|table| table.chunks_mut(BATCH_ROWS));
        let next_output = |rows| (rows, outputs.as_mut().and_then(Iterator::next));
        let batches = chunks(n_rows, BATCH_ROWS).map(next_output);

        let work = n_rows * self.to_z.n_cols() * (self.data.x.row_cost() + width) / 4;
        let parts = ctx.for_work(work).map(batches, |(rows, mut output)| {
            let rows: Vec<u32> = rows.map(|i| i as u32).collect();
            let (z, residuals) = self.evaluate(&rows, ctx.serial())?;
            let leverages = self.leverages(z, ctx.serial())?;

            let mut sums: Vec<f64> = memory::zeros(width)?;
            let mut influential = Vec::new();
            for (position, &i) in rows.iter().enumerate() {
                let weight = self.data.weights.get(i as usize);
                let weigh = |value: f64| if weight > 0.0 { weight * value } else { 0.0 };
                let leverages = leverages.row(position);
                // The smallest α gives the largest leverage.
                if 1.0 - weigh(leverages[0]) < self.min_slack {
                    influential.push(i);
                }
                for (a, residuals) in residuals.row(position).chunks_exact(n_targets).enumerate() {
                    let slack = 1.0 - weigh(leverages[a]);
                    for (target, residual) in residuals.iter().enumerate() {
                        let column = target * n_alphas + band.indices[a];
                        let value = residual / slack;
                        sums[column] += weigh(value * value);
                        if let Some(output) = &mut output {
                            output[position * width + column] = value;
                        }
                    }
                }
            }
            Ok((sums, influential))
        })?;

        let mut total = memory::zeros(width)?;
        let mut influential = Vec::new();
        for (sums, rows) in parts {
            add_scaled(&mut total, 1.0, &sums);
            memory::extend(&mut influential, rows)?;
        }
        Ok((total, influential))
    }

    /// Adds `rows` that were set aside to the fits. Returns, for each α, their leave-one-out
    /// residuals times the roots of their `weights`, with a column for each target.
    fn admit(&mut self, rows: &[u32], weights: Weights, ctx: Context) -> Result<Vec<Matrix<f64>>> {
        let n_targets = self.target_means.len();
        let (z, residuals) = self.evaluate(rows, ctx)?;
        let root = |i: usize| weights.get(rows[i] as usize).sqrt();
        let z = tabulate(z.n_rows(), z.n_cols(), |i, k| root(i) * z.row(i)[k])?;

        let updates = ctx.map(0..self.filters.n_rows(), |a| {
            let weighted = |i, target| root(i) * residuals.row(i)[a * n_targets + target];
            let residuals = tabulate(rows.len(), n_targets, weighted)?;
            InfluentialRows::new(&z, self.filters.row(a), &residuals, ctx)
        })?;
        let mut left_out = Vec::new();
        for (update, coordinates) in updates.into_iter().zip(self.coordinates.chunks_mut(n_targets))
        {
            add_scaled(coordinates, 1.0, update.coordinate_changes.values());
            self.downdates.push(update.downdate);
            left_out.push(update.left_out_residuals);
        }
        Ok(left_out)
    }
}

/// From a Gram matrix if that is accurate, and otherwise from an R factor.
fn factorize(
    data: WeightedRows,
    centering: Centering,
    band: &Band,
    ctx: Context,
) -> Result<(SufficientStatistics, RidgeSpectrum)> {
    if let Some(gram) = data.gram_statistics(Precision::F64, ctx)?
        && let Some(spectrum) = RidgeSpectrum::from_gram(&gram, centering, band, ctx)?
    {
        return Ok((gram, spectrum));
    }
    let statistics = data.r_factor_statistics(ctx)?;
    let spectrum = RidgeSpectrum::from_r_factor(&statistics, centering, band, ctx)?;
    Ok((statistics, spectrum))
}

/// The `matrix` with a further column of one `value`.
fn widened(matrix: &Matrix<f64>, value: f64) -> Result<Matrix<f64>> {
    let entry = |i, j: usize| matrix.row(i).get(j).copied().unwrap_or(value);
    tabulate(matrix.n_rows(), matrix.n_cols() + 1, entry)
}
