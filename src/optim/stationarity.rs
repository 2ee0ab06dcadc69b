//! A test of optimality that one far row cannot fool.
//!
//! Newton's method judges what is left to gain by the Hessian. A row a billion times as long as the
//! others adds 10¹⁸ times its curvature to that, and so hides every gain in its direction, even
//! while its own loss is nothing. This test uses first derivatives alone. The gradient is Σ f a, with
//! a factor f for each row, and at an optimum it is small beside Σ |f a|, the terms that cancel.

use super::penalty::{Penalty, shrink};
use crate::data::{Row, RowSelection, typed};
use crate::linalg::design::Design;
use crate::parallel::chunks;
use crate::simd::vectorized;
use crate::{Context, Float, Result, memory};

/// The test is this much more lenient than Newton's own, since it takes a long-tailed column to be
/// flatter than it is. What a far row hides is near the whole objective.
const LENIENCE: f64 = 100.0;

/// Rounding in a far row's score leaves its term this uncertain, when squared.
const LEAST_GOAL: f64 = 1e-7;

impl Design<'_> {
    /// For each column a, Σ f |a| over some `rows`; then for each, Σ f where a is not zero; and
    /// last, Σ f. No `factor` is negative.
    pub fn absolute_moments(
        &self,
        rows: &RowSelection,
        factor: &(dyn Fn(usize) -> f64 + Sync),
        ctx: Context,
    ) -> Result<Vec<f64>> {
        const BATCH: usize = 256;
        let width = self.width();
        let add_batch = |(): &mut (), batch, sums: &mut [f64]| {
            let (sizes, masses) = sums.split_at_mut(width);
            let mut total = 0.0;
            typed!(self.x, x => vectorized!(_simd => for i in rows.slice(batch).iter() {
                let factor = factor(i);
                total += factor;
                let add = |size: &mut f64, mass: &mut f64, value: f64| {
                    *size += factor * value.abs();
                    *mass += if value != 0.0 { factor } else { 0.0 };
                };
                let sums = sizes.iter_mut().zip(masses.iter_mut());
                match (x.row(i), self.origin) {
                    (Row::Dense(values), None) => for ((size, mass), value) in sums.zip(values) {
                        add(size, mass, value.f64());
                    },
                    (Row::Dense(values), Some(origin)) => {
                        for ((size, mass), (value, origin)) in sums.zip(values.iter().zip(origin)) {
                            add(size, mass, value.f64() - origin);
                        }
                    }
                    (row, _) => self.for_each(row, |j, value| add(&mut sizes[j], &mut masses[j], value)),
                }
            }));
            sizes[width - 1] += total * self.constant;
            masses[width - 1] += total;
            masses[width] += total;
            Ok(())
        };
        ctx.sum(chunks(rows.len(), BATCH), BATCH * self.x.row_cost(), 2 * width + 1, add_batch)
    }
}

/// For each column of a design, a stand-in for the Hessian's diagonal that is made from the sizes
/// of the values and not from their squares.
pub(crate) struct RobustDiagonal(pub Vec<f64>);

impl RobustDiagonal {
    /// From [`Design::absolute_moments`] under the sizes of the rows' factors in the gradient.
    pub fn new(moments: &[f64], objective: f64) -> Result<Self> {
        let (sizes, masses) = moments.split_at(moments.len() / 2);
        let total = masses[sizes.len()];
        let curvature = |(&size, &mass): (&f64, &f64)| {
            if size > 0.0 && objective > 0.0 {
                size / mass * size * (total / objective)
            } else {
                0.0
            }
        };
        memory::collect(sizes.iter().zip(masses).map(curvature)).map(Self)
    }

    /// Whether no one weight could gain much more than the fraction `goal` of the `objective`. The
    /// `gradient` includes the L2 penalty's. Given an `output`, only its weights are tested.
    pub fn is_stationary(
        &self,
        gradient: &[f64],
        weights: &[f64],
        output: Option<usize>,
        penalty: Penalty,
        goal: f64,
        objective: f64,
    ) -> bool {
        let k = weights.len() / self.0.len();
        let allowed = (LENIENCE * goal).max(LEAST_GOAL) * objective;
        let all = gradient.iter().zip(weights).enumerate();
        all.skip(output.unwrap_or(0)).step_by(if output.is_some() { k } else { 1 }).all(
            |(index, (&slope, &weight))| {
                let (l1, l2) = penalty.on(index);
                let curvature = self.0[index / k] + l2;
                let excess =
                    if weight == 0.0 { shrink(slope, l1) } else { slope + l1.copysign(weight) };
                // A weight that the L1 penalty draws towards zero can gain only until it gets there.
                let stops_at_zero = l1 > 0.0 && slope.abs() <= l1;
                excess * excess <= allowed * curvature
                    || (stops_at_zero && (excess * weight).abs() <= allowed)
            },
        )
    }
}
