//! Iterative refinement by the corrected seminormal equations (Björck, 1987).
//!
//! Residuals and their products with the columns are summed in twice the precision (Ogita, Rump and
//! Oishi, 2005), from the data as it was given. Each pass then multiplies the error by about that of
//! the factorisation, until the solution is the exact one rounded.

use super::{Inverse, Params};
use crate::data::{Row, typed};
use crate::error::no_overflow;
use crate::float::two_sum;
use crate::linear::scatter::{Sample, Scatter};
use crate::parallel::{chunks, rows_per_task};
use crate::simd::vector::{inner, length};
use crate::simd::vectorized;
use crate::{Context, Float, Result};

const MOST_PASSES: usize = 8;

/// Adds (`factor.0` + `factor.1`) × `value` to the sum `high` + `low`.
#[inline(always)]
fn add_product(high: &mut f64, low: &mut f64, factor: (f64, f64), value: f64) {
    let product = factor.0 * value;
    let (sum, error) = two_sum(*high, product);
    *low += error + factor.1.mul_add(value, factor.0.mul_add(value, -product));
    *high = sum;
}

/// y - x·β - b, in two parts. β ends in b, and is `beta` + `tail`.
#[inline(always)]
fn residual<T: Float>(row: Row<T>, y: f64, [beta, tail]: [&[f64]; 2]) -> (f64, f64) {
    const LANES: usize = 8;
    let (mut high, mut low) = (y, 0.0);
    let mut subtract =
        |j: usize, value: f64| add_product(&mut high, &mut low, (beta[j], tail[j]), -value);
    subtract(beta.len() - 1, 1.0);
    let Row::Dense(values) = row else {
        row.for_each(subtract);
        return two_sum(high, low);
    };
    let (blocks, mut highs, mut lows) = (values.as_chunks::<LANES>().0, [0.0; LANES], [0.0; LANES]);
    for (j, value) in values.iter().enumerate().skip(LANES * blocks.len()) {
        subtract(j, value.f64());
    }
    let parts = beta.as_chunks::<LANES>().0.iter().zip(tail.as_chunks::<LANES>().0);
    for (values, (beta, tail)) in blocks.iter().zip(parts) {
        for lane in 0..LANES {
            add_product(
                &mut highs[lane],
                &mut lows[lane],
                (beta[lane], tail[lane]),
                values[lane].f64(),
            );
        }
    }
    for sum in highs.into_iter().zip(lows).take(LANES * blocks.len()) {
        add_product(&mut high, &mut low, sum, -1.0);
    }
    two_sum(high, low)
}

/// Σ weight r a, for each column a and then for the constant, in two parts; and Σ weight r².
pub(crate) struct Residuals {
    high: Vec<f64>,
    low: Vec<f64>,
    pub squares: f64,
}

impl Residuals {
    /// `beta` is in two parts, and ends in the intercept.
    pub fn of(sample: Sample, target: usize, beta: [&[f64]; 2], ctx: Context) -> Result<Self> {
        let Sample { x, y, weights } = sample;
        let (n, d) = (x.n_rows(), x.n_cols());
        let zero = || Self { high: vec![0.0; d + 1], low: vec![0.0; d + 1], squares: 0.0 };
        let size = rows_per_task(8 * x.row_cost()).max(n / 1024).max(4 * d / x.row_cost());
        let parts = ctx.for_work(8 * n * x.row_cost()).map(chunks(n, size), |part| {
            let mut sums = zero();
            typed!(x, rows => vectorized!(_simd => for i in part.filter(|&i| weights.get(i) > 0.0) {
                let (r, mut weighted) = (residual(rows.row(i), y.row(i)[target], beta), (0.0, 0.0));
                add_product(&mut weighted.0, &mut weighted.1, r, weights.get(i));
                sums.squares += weighted.0 * r.0;
                sums.add(rows.row(i), weighted);
            }));
            Ok(sums)
        })?;
        Ok(parts.into_iter().fold(zero(), |mut total, part| {
            for (j, (high, low)) in total.high.iter_mut().zip(&mut total.low).enumerate() {
                add_product(high, low, (part.high[j], part.low[j]), 1.0);
            }
            Self { squares: total.squares + part.squares, ..total }
        }))
    }

    #[inline(always)]
    fn add<T: Float>(&mut self, row: Row<T>, factor: (f64, f64)) {
        let (last, Self { high, low, .. }) = (self.high.len() - 1, self);
        if let Row::Dense(values) = row {
            for ((high, low), value) in high.iter_mut().zip(low.iter_mut()).zip(values) {
                add_product(high, low, factor, value.f64());
            }
        } else {
            row.for_each(
                #[inline(always)]
                |j, value| add_product(&mut high[j], &mut low[j], factor, value),
            );
        }
        add_product(&mut high[last], &mut low[last], factor, 1.0);
    }
}

/// Refines `beta`, which ends in the intercept, and returns the passes that it took.
pub(super) fn refine(
    sample: Sample,
    scatter: &Scatter,
    params: &Params,
    target: usize,
    inverse: &Inverse,
    beta: &mut [f64],
    ctx: Context,
) -> Result<usize> {
    let (d, mean, spreads) = (scatter.n_features, scatter.mean(), scatter.spreads());
    let size = |v: &[f64]| length(&v.iter().zip(&spreads).map(|(v, s)| v * s).collect::<Vec<_>>());
    // What `beta` cannot hold. Rounding it away after each pass would feed a new error to the next.
    let (mut last, mut tail) = (f64::INFINITY, vec![0.0; d + 1]);
    for pass in 1..=MOST_PASSES {
        let Residuals { high, low, .. } = Residuals::of(sample, target, [beta, &tail], ctx)?;
        let total = if params.fit_intercept { (high[d], low[d]) } else { (0.0, 0.0) };
        let slope = |j: usize| {
            let (mut high, mut low) = (high[j], low[j]);
            add_product(&mut high, &mut low, total, -mean[j]);
            add_product(&mut high, &mut low, (beta[j], tail[j]), -params.alpha(target));
            high + low
        };
        let mut step = inverse.times((0..d).map(slope).collect());
        let shift = (total.0 + total.1) / scatter.weight - inner(&mean[..d], &step);
        step.push(if params.fit_intercept { shift } else { 0.0 });
        let change = size(&step);
        if no_overflow("", &step).is_err() || change > 0.5 * last {
            return Ok(pass);
        }
        for ((beta, tail), step) in beta.iter_mut().zip(&mut tail).zip(step) {
            (*beta, *tail) = two_sum(*beta, *tail + step);
        }
        // What is left is about this change times the error of the factorisation, and is to be
        // rounding in the least of the coefficients that are not all but zero.
        let least =
            beta.iter().zip(&spreads).map(|(b, s)| (b * s).abs()).fold(f64::INFINITY, f64::min);
        if change * inverse.error().min(1.0) <= f64::EPSILON * least.max(1e-6 * size(beta)) {
            return Ok(pass);
        }
        last = change;
    }
    Ok(MOST_PASSES)
}
