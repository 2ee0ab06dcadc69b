//! Iterative refinement by the corrected seminormal equations (Björck, 1987).
//!
//! Residuals and their products with the columns are summed in twice the precision (Ogita, Rump and
//! Oishi, 2005), from the data as it was given. Each pass then multiplies the error by about that of
//! the factorisation, until the solution is the exact one rounded.

use super::Solution;
use super::direct::Problem;
use crate::data::{Row, typed};
use crate::error::no_overflow;
use crate::float::two_sum;
use crate::linalg::statistics::{Sample, TRUSTED_ERROR};
use crate::parallel::{chunks, rows_per_task};
use crate::simd::vector::{inner, length};
use crate::simd::vectorized;
use crate::{Context, Float, Result, memory};

/// Each pass at least halves the error, and most take off many digits.
const MOST_PASSES: usize = 8;

/// Up to this many values of X, a pass costs less than the call.
const FEW_VALUES: usize = 4096;

/// The objective is a sum in working precision, so a relative rise below this means nothing.
const OBJECTIVE_ROUNDING: f64 = 1e-13;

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
    let mut high = y;
    let mut low = 0.0;
    let mut subtract =
        |j: usize, value: f64| add_product(&mut high, &mut low, (beta[j], tail[j]), -value);
    subtract(beta.len() - 1, 1.0);
    let Row::Dense(values) = row else {
        row.for_each(subtract);
        return two_sum(high, low);
    };
    let blocks = values.as_chunks::<LANES>().0;
    let mut highs = [0.0; LANES];
    let mut lows = [0.0; LANES];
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
        let n = x.n_rows();
        let d = x.n_cols();
        let zero = || -> Result<Self> {
            Ok(Self { high: memory::zeros(d + 1)?, low: memory::zeros(d + 1)?, squares: 0.0 })
        };
        let size = rows_per_task(8 * x.row_cost()).max(n / 1024).max(4 * d / x.row_cost());
        let parts = ctx.for_work(8 * n * x.row_cost()).map(chunks(n, size), |part| {
            let mut sums = zero()?;
            typed!(x, rows => vectorized!(_simd => for i in part.filter(|&i| weights.get(i) > 0.0) {
                let r = residual(rows.row(i), y.row(i)[target], beta);
                let mut weighted = (0.0, 0.0);
                add_product(&mut weighted.0, &mut weighted.1, r, weights.get(i));
                sums.squares += weighted.0 * r.0;
                sums.add(rows.row(i), weighted);
            }));
            Ok(sums)
        })?;
        Ok(parts.into_iter().fold(zero()?, |mut total, part| {
            for (j, (high, low)) in total.high.iter_mut().zip(&mut total.low).enumerate() {
                add_product(high, low, (part.high[j], part.low[j]), 1.0);
            }
            Self { squares: total.squares + part.squares, ..total }
        }))
    }

    #[inline(always)]
    fn add<T: Float>(&mut self, row: Row<T>, factor: (f64, f64)) {
        let last = self.high.len() - 1;
        let Self { high, low, .. } = self;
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

/// An approximate inverse of Xᵀ W X + α I.
pub(super) trait Inverse {
    /// The relative error to expect of [`times`](Self::times).
    fn error(&self) -> f64;

    fn times(&self, vector: Vec<f64>) -> Vec<f64>;
}

/// Refines a `solution` if it may lack digits and the rows are at hand. No step stands that raises the
/// objective. Returns false if the steps did not converge.
pub(super) fn refine(
    problem: &Problem,
    target: usize,
    inverse: &impl Inverse,
    solution: &mut Solution,
    ctx: Context,
) -> Result<bool> {
    let d = problem.n_features();
    let is_due = |s: &Sample| inverse.error() > TRUSTED_ERROR || s.x.n_rows() * d <= FEW_VALUES;
    let Some(sample) = problem.sample.filter(is_due) else { return Ok(true) };
    let alpha = problem.params.alpha(target);

    // β ends in the intercept, and `tail` holds the digits that it cannot. Rounding those away after
    // each pass would feed a new error to the next.
    let mut beta = [&solution.coefficients[..], &[solution.intercept]].concat();
    let mut tail = memory::zeros(d + 1)?;
    let mut last_objective = f64::INFINITY;
    let mut last_change = f64::INFINITY;
    let mut keep = |beta: &[f64], n_passes: usize| {
        solution.coefficients.copy_from_slice(&beta[..d]);
        solution.intercept = beta[d];
        solution.n_passes = n_passes;
    };
    for pass in 1..=MOST_PASSES {
        let residuals = Residuals::of(sample, target, [&beta, &tail], ctx)?;
        let objective = residuals.squares + (alpha.sqrt() * length(&beta[..d])).powi(2);
        if objective > last_objective * (1.0 + OBJECTIVE_ROUNDING) {
            break;
        }
        keep(&beta, pass);
        let step = newton_step(problem, alpha, inverse, &residuals, [&beta, &tail]);
        let change = problem.scaled_length(&step)?;
        if no_overflow("", &step).is_err() || change > 0.5 * last_change {
            break;
        }
        for ((beta, tail), step) in beta.iter_mut().zip(&mut tail).zip(step) {
            (*beta, *tail) = two_sum(*beta, *tail + step);
        }
        // The error left is about this change times that of the inverse, so the step needs no pass to
        // vouch for it once that is rounding in the least coefficient that is not all but zero.
        let sizes = beta.iter().zip(&problem.lengths).map(|(beta, length)| (beta * length).abs());
        let least = sizes.fold(f64::INFINITY, f64::min).max(1e-6 * problem.scaled_length(&beta)?);
        if change * inverse.error().min(1.0) <= f64::EPSILON * least {
            keep(&beta, pass);
            return Ok(true);
        }
        last_objective = objective;
        last_change = change;
    }
    Ok(last_change <= TRUSTED_ERROR * problem.scaled_length(&beta)?)
}

/// The step to the optimum from a β in two parts that leaves these `residuals`. It ends in the intercept's.
fn newton_step(
    problem: &Problem,
    alpha: f64,
    inverse: &impl Inverse,
    residuals: &Residuals,
    [beta, tail]: [&[f64]; 2],
) -> Vec<f64> {
    let d = problem.n_features();
    let has_intercept = problem.params.fit_intercept;
    let total = if has_intercept { (residuals.high[d], residuals.low[d]) } else { (0.0, 0.0) };
    let negative_gradient = |j: usize| {
        let mut high = residuals.high[j];
        let mut low = residuals.low[j];
        add_product(&mut high, &mut low, total, -problem.means[j]);
        add_product(&mut high, &mut low, (beta[j], tail[j]), -alpha);
        high + low
    };
    let mut step = inverse.times((0..d).map(negative_gradient).collect());
    let shift = (total.0 + total.1) / problem.scatter.weight - inner(&problem.means, &step);
    step.push(if has_intercept { shift } else { 0.0 });
    step
}
