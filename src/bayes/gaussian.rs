//! A normal distribution for each class and feature. O(n d) to fit, and O(k d) for a row.

use std::f64::consts::TAU;
use std::ops::Range;

use super::Labelled;
use crate::data::block::{Block, Reading};
use crate::data::{Moments, Pooling, RowSelection, typed};
use crate::error::{finite_vector, no_overflow, same_size};
use crate::parallel::{chunks, rows_per_task};
use crate::simd::product::padded;
use crate::simd::{Simd, SimdBase, SimdFloat, lanes, load, splat, vectorized};
use crate::{Context, Data, Error, Matrix, MatrixView, Result, Rows, memory};

/// Smoothing is a share of the greatest variance, but of no more than this many times a feature's own.
const SMOOTHING_REACH: f64 = 1e6;

/// The values of one feature in one class: their weight, mean, and sum of squares about the mean.
pub type Cell = [f64; 3];

fn join(cell: &mut Cell, [weight, mean, scatter]: Cell) {
    let Pooling { share, leverage } = Pooling::new(cell[0], weight);
    let gap = mean - cell[1];
    *cell = [cell[0] + weight, cell[1] + share * gap, cell[2] + scatter + leverage * gap * gap];
}

/// Adds the rows that `other` stands for to those of `cells`.
pub fn merge(cells: &mut [Cell], other: &[Cell]) -> Result<()> {
    same_size("the number of classes times features", other.len(), cells.len())?;
    cells.iter_mut().zip(other).for_each(|(cell, &other)| join(cell, other));
    Ok(())
}

/// A cell for each class and feature.
pub fn statistics(rows: &Labelled, ctx: Context) -> Result<Matrix<Cell>> {
    let n = rows.x.n_rows();
    let d = rows.x.n_cols();
    let k = rows.n_classes();
    let blank =
        || Matrix::<Cell>::zeros(k, d, "The statistics of the classes", "Use fewer classes.");
    let size = rows_per_task(d).max(128 * k).max(n / 256);
    let parts = ctx.for_work(n * d).map(chunks(n, size), |part| {
        let mut cells = blank()?;
        add_rows(rows, part, &mut cells).map(|()| cells)
    })?;
    let mut total = blank()?;
    parts.iter().try_for_each(|part| merge(total.values_mut(), part.values()))?;
    no_overflow("The variance of X", total.values().as_flattened())?;
    rows.x.check_scale().map(|()| total)
}

fn add_rows(rows: &Labelled, part: Range<usize>, cells: &mut Matrix<Cell>) -> Result<()> {
    let x = rows.x;
    let weights = rows.weights;
    let mut members = vec![Vec::new(); rows.n_classes()];
    part.clone().for_each(|i| members[rows.labels[i] as usize].push(i));
    // The sums vouch for the values, unless they pass over rows of no weight.
    let mut is_vouched = weights.list().is_none();
    for (members, cells) in
        members.into_iter().zip(cells.chunks_mut(1)).filter(|(m, _)| !m.is_empty())
    {
        let found = typed!(x, x => match x {
            Rows::Dense(x) => Moments::of_dense(x, members.iter().copied(), weights),
            Rows::Sparse(_) => return Err(Error::Input("Gaussian naive Bayes needs dense data.".into())),
        });
        for (j, cell) in cells.iter_mut().enumerate() {
            *cell = [found.weight, found.mean[j], found.scatter[j]];
            if !found.scatter[j].is_finite() {
                // Some values are missing. Each of the others is a set of its own.
                *cell = [0.0; 3];
                is_vouched = false;
                let values =
                    members.iter().map(|&i| [weights.get(i), typed!(x, x => x.row(i).get(j)), 0.0]);
                values.filter(|value| !value[1].is_nan()).for_each(|value| join(cell, value));
            }
        }
    }
    if is_vouched { Ok(()) } else { x.check_rows_allowing_nan(part) }
}

/// A mean and a variance for each class and feature.
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    /// A class that has no value of a feature takes the mean and variance of all classes together.
    pub means: Matrix<f64>,
    /// Smoothed. Those of a feature that never varies are all zero.
    pub variances: Matrix<f64>,
    /// The most that was added to any variance.
    pub epsilon: f64,
}

/// Adds `smoothing` × min(the greatest variance, 10⁶ × a feature's own) to each variance, so that no
/// feature in large units drowns the others.
pub fn fit(cells: MatrixView<Cell>, smoothing: f64) -> Model {
    let k = cells.n_rows();
    let d = cells.n_cols();
    let mut pooled = memory::or_unwind(memory::filled([0.0; 3], d));
    cells
        .rows()
        .for_each(|row| pooled.iter_mut().zip(row).for_each(|(all, &cell)| join(all, cell)));
    let variance = |[weight, _, scatter]: Cell| if weight > 0.0 { scatter / weight } else { 0.0 };
    let greatest = pooled.iter().map(|&cell| variance(cell)).fold(0.0, f64::max);
    let cell =
        |c: usize, j: usize| if cells.row(c)[j][0] > 0.0 { cells.row(c)[j] } else { pooled[j] };
    let smoothed = |c: usize, j: usize| match variance(pooled[j]) {
        0.0 => 0.0,
        own => (variance(cell(c, j)) + smoothing * greatest.min(SMOOTHING_REACH * own))
            .max(f64::MIN_POSITIVE),
    };
    Model {
        means: Matrix::from_fn(k, d, |c, j| cell(c, j)[1]),
        variances: Matrix::from_fn(k, d, smoothed),
        epsilon: smoothing * greatest,
    }
}

/// ln P(class, row). A feature whose variance is zero is left out.
pub fn joint(
    x: Data,
    means: MatrixView<f64>,
    variances: MatrixView<f64>,
    log_priors: &[f64],
    ctx: Context,
) -> Result<Matrix<f64>> {
    let k = log_priors.len();
    let d = means.n_cols();
    same_size("the number of rows of theta_", means.n_rows(), k)?;
    same_size("the size of var_", variances.values().len(), k * d)?;
    finite_vector("theta_", means.values())?;
    let table = |f: fn(f64) -> f64| {
        let value = |v: f64| if v > 0.0 { f(v) } else { 0.0 };
        Matrix::from_fn(k, d, |c, j| value(variances.values()[c * d + j]))
    };
    let scales = table(|v| (2.0 * v).sqrt().recip());
    let logs = table(|v| -0.5 * (TAU * v).ln());
    let constants: Vec<f64> = logs.view().rows().map(|row| row.iter().sum()).collect();
    let add = |block: &mut Block<f64>, rows: Range<usize>, out: &mut [f64]| {
        for (part, out) in chunks(rows.len(), 8).zip(out.chunks_mut(8 * k)) {
            block.load(x, &RowSelection::Range(rows.clone()).slice(part), Reading::PLAIN);
            vectorized!(simd => for c in 0..k {
                let means = means.row(c);
                let scales = scales.row(c);
                for (row, out) in block.dense().rows().zip(out[c..].iter_mut().step_by(k)) {
                    let whole = constants[c] - distance(simd, row, means, scales);
                    let term = |j: usize| logs.row(c)[j] - ((row[j] - means[j]) * scales[j]).powi(2);
                    *out += if whole.is_nan() { (0..d).map(term).filter(|term| !term.is_nan()).sum() } else { whole };
                }
            });
        }
    };
    super::joint(x, d, log_priors, k * padded::<f64>(d) / 2, add, ctx)
}

/// Σ ((value - mean) × scale)².
#[inline(always)]
fn distance<S: Simd>(simd: S, values: &[f64], means: &[f64], scales: &[f64]) -> f64 {
    let side = lanes::<S, f64>();
    let mut sums = [splat(simd, 0.0); 2];
    let others = means.chunks_exact(2 * side).zip(scales.chunks_exact(2 * side));
    for (values, (means, scales)) in values.chunks_exact(2 * side).zip(others) {
        for (sum, at) in sums.iter_mut().zip([0, side]) {
            let z =
                (load(simd, &values[at..]) - load(simd, &means[at..])) * load(simd, &scales[at..]);
            *sum = z.mul_add(z, *sum);
        }
    }
    let rest = values.len() / (2 * side) * (2 * side)..values.len();
    (sums[0] + sums[1]).reduce_sum()
        + rest.map(|j| ((values[j] - means[j]) * scales[j]).powi(2)).sum::<f64>()
}
