//! The log densities of rows under independent normal features, for every class.
//!
//! For k classes and d features, it costs O(k d) to prepare, and as much again for each row.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};
use std::sync::OnceLock;

use super::smoothing::{LOG_WORK, TILE_VALUES, table_of_classes};
use crate::parallel::chunks;
use crate::simd::math::ln_in_place;
use crate::simd::{Simd, SimdBase, SimdFloat, lanes, load, splat, vector, vectorized};
use crate::{Context, Matrix, MatrixView, Result};

/// The rows that share each load of a class's means and scales.
const GROUP_ROWS: usize = 4;

/// The log density of each class and feature, as log_peak - ((value - mean) × scale)².
pub(super) struct LogDensities<'a> {
    means: MatrixView<'a, f64>,
    /// 1 / √(2 variance), or 0 for a feature that is left out.
    scales: Matrix<f64>,
    /// The log density at the mean, or 0 for a feature that is left out. Only rows with missing
    /// values need these to be stored.
    log_peaks: OnceLock<Matrix<f64>>,
    /// For each class, the sum of its `log_peaks`.
    total_log_peaks: Vec<f64>,
}

impl<'a> LogDensities<'a> {
    pub fn new(means: MatrixView<'a, f64>, variances: &[f64], ctx: Context) -> Result<Self> {
        let mut scales = table_of_classes(means.n_rows(), means.n_cols())?;
        let n_features = means.n_cols();
        let ctx = ctx.for_work(2 * LOG_WORK * variances.len());
        let classes = scales.chunks_mut(1).zip(variances.chunks(n_features));
        let total_log_peaks =
            ctx.map_with(classes, Vec::new, |log_peaks: &mut Vec<f64>, (scales, variances)| {
                let mut total = 0.0;
                for (scales, variances) in
                    scales.chunks_mut(TILE_VALUES).zip(variances.chunks(TILE_VALUES))
                {
                    vectorized!(_simd => write_scales(variances, scales));
                    log_peaks.clear();
                    log_peaks.extend_from_slice(scales);
                    scales_to_log_peaks(log_peaks);
                    total += vector::sum(log_peaks);
                }
                Ok(total)
            })?;
        Ok(Self { means, scales, log_peaks: OnceLock::new(), total_log_peaks })
    }

    fn log_peaks(&self) -> &Matrix<f64> {
        self.log_peaks.get_or_init(|| {
            let scale = |class: usize, j: usize| self.scales.row(class)[j];
            let mut log_peaks = Matrix::from_fn(self.scales.n_rows(), self.scales.n_cols(), scale);
            scales_to_log_peaks(log_peaks.values_mut());
            log_peaks
        })
    }

    /// Adds ln P(row | class) to `out`, which has a column for each class.
    #[inline(always)]
    pub fn add_to<S: Simd>(&self, simd: S, rows: MatrixView<f64>, out: &mut [f64]) {
        let n_classes = self.means.n_rows();
        for class in 0..n_classes {
            let means = self.means.row(class);
            let scales = self.scales.row(class);
            for group in chunks(rows.n_rows(), GROUP_ROWS) {
                // A short group repeats its last row.
                let members =
                    std::array::from_fn(|i| rows.row((group.start + i).min(group.end - 1)));
                let distances = scaled_squared_distances(simd, members, means, scales);
                for (i, distance) in group.zip(distances) {
                    let total = self.total_log_peaks[class] - distance;
                    out[i * n_classes + class] += if total.is_nan() {
                        self.sum_skipping_nan(rows.row(i), class)
                    } else {
                        total
                    };
                }
            }
        }
    }

    /// ln P(row | class) for a row that has missing values.
    #[inline(always)]
    fn sum_skipping_nan(&self, row: &[f64], class: usize) -> f64 {
        let means = self.means.row(class);
        let scales = self.scales.row(class);
        let log_peaks = self.log_peaks().row(class);
        let log_density = |j: usize| log_peaks[j] - ((row[j] - means[j]) * scales[j]).powi(2);
        (0..row.len()).map(log_density).filter(|term| !term.is_nan()).sum()
    }
}

#[inline(always)]
fn write_scales(variances: &[f64], scales: &mut [f64]) {
    for (scale, &variance) in scales.iter_mut().zip(variances) {
        *scale = if variance > 0.0 { FRAC_1_SQRT_2 / variance.sqrt() } else { 0.0 };
    }
}

/// Replaces each scale with ln(scale / √π), or leaves it if it is zero.
fn scales_to_log_peaks(values: &mut [f64]) {
    let to_peak = |scale: f64| if scale > 0.0 { scale * (0.5 * FRAC_2_SQRT_PI) } else { 1.0 };
    values.iter_mut().for_each(|value| *value = to_peak(*value));
    ln_in_place(values);
}

/// Σ ((value - mean) × scale)² for each of the `rows`.
#[inline(always)]
fn scaled_squared_distances<S: Simd>(
    simd: S,
    rows: [&[f64]; GROUP_ROWS],
    means: &[f64],
    scales: &[f64],
) -> [f64; GROUP_ROWS] {
    let n_lanes = lanes::<S, f64>();
    let n_whole = means.len() / n_lanes * n_lanes;
    let mut sums = [splat(simd, 0.0); GROUP_ROWS];
    for start in (0..n_whole).step_by(n_lanes) {
        let mean = load(simd, &means[start..]);
        let scale = load(simd, &scales[start..]);
        for (sum, row) in sums.iter_mut().zip(rows) {
            let scaled = (load(simd, &row[start..]) - mean) * scale;
            *sum = scaled.mul_add(scaled, *sum);
        }
    }

    let mut distances = [0.0; GROUP_ROWS];
    for (distance, (sum, row)) in distances.iter_mut().zip(sums.into_iter().zip(rows)) {
        let rest = (n_whole..means.len()).map(|j| ((row[j] - means[j]) * scales[j]).powi(2));
        *distance = sum.reduce_sum() + rest.sum::<f64>();
    }
    distances
}
