//! Accelerated sweeps on a sparse block of the Hessian.
//!
//! Each sweep starts from a point beyond the end of the last (Nesterov, 1983), and this momentum
//! is dropped whenever the objective rises (O'Donoghue and Candès, 2015).
//!
//! On a block, a derivative is there to be read, and only a move costs a row of H. So a sweep puts
//! off the moves that gain little for their cost. It then costs a fraction of the block's nonzeros.

use super::{Coordinate, Subproblem};
use crate::optim::coordinate_hessian::SparseHessian;
use crate::rng::Rng;
use crate::{Context, Result, memory};

/// The sweeps have converged when the total gain is this many times that of the last one. They are
/// cheap, so it is a hundred times what sweeps on columns are held to.
const GAIN_RATIO: f64 = 1e6;

/// A step that gains this many times what is negligible is not the last, and so ends at the smaller
/// ratio. On logistic regression of text, a fifth of that ratio cost more Newton steps.
const FAR_RATIO: f64 = 1e4;
const ROUGH_GAIN_RATIO: f64 = 1e3;

/// A move is put off if its gain for each nonzero is under this fraction of the last sweep's mean.
/// On logistic regression of text, values from 0.3 to 1 cut the work about fourfold.
const MIN_RELATIVE_GAIN: f64 = 0.5;

/// Visiting a weight costs about as much as this many nonzeros of a row. It is a heuristic.
const VISIT_COST: usize = 16;

/// What a selective sweep found.
struct Sweep {
    /// Twice the decrease that its moves offered, with those that were put off.
    gain: f64,
    /// Its cost, in nonzeros of H.
    work: usize,
}

impl Subproblem<'_, SparseHessian> {
    /// Sweeps until that has cost as much as another method would, and returns whether the sweeps
    /// converged. The `earlier_gain` is that of the step which this one continues.
    pub(super) fn solve_with_momentum(
        &mut self,
        earlier_gain: f64,
        rng: &mut Rng,
        ctx: Context,
    ) -> Result<bool> {
        let mut working_set = self.coordinates(0..self.weights.len())?;
        let side = working_set.len();
        let n_nonzeros: usize = (0..side).map(|j| self.hessian.matrix.row_len(j)).sum();
        let valleys = self.find_valleys()?;
        let mut last_step = memory::zeros(side)?;
        let mut last_product = memory::zeros(side)?;
        let mut min_gain = 0.0;
        let mut n_gaining_sweeps = 0.0;
        let mut work = 0;

        loop {
            ctx.check_interrupt()?;
            rng.shuffle(&mut working_set);
            let mut sweep = self.sweep_selectively(&working_set, min_gain);
            for valley in &valleys {
                sweep.gain += self.descend_valley(valley, min_gain);
            }
            work += sweep.work;
            min_gain = MIN_RELATIVE_GAIN * sweep.gain / n_nonzeros as f64;

            let gain = self.gain_of_step();
            let increase = gain - self.gain;
            self.gain = gain;
            let total = earlier_gain + gain;
            let is_far = self.negligible_gain > 0.0 && total > FAR_RATIO * self.negligible_gain;
            let enough = self
                .negligible_sweep_gain()
                .max(total / if is_far { ROUGH_GAIN_RATIO } else { GAIN_RATIO });
            if increase >= 0.0 && sweep.gain.max(increase) <= enough {
                return Ok(true);
            }

            // The last sweep must not be one that momentum has spoilt, unless that goes on.
            let max_work = self.hessian.max_sweep_work();
            if work >= max_work && (increase >= 0.0 || work >= 2 * max_work) {
                return Ok(false);
            }

            if increase < 0.0 {
                n_gaining_sweeps = 0.0;
            }
            let momentum = n_gaining_sweeps / (n_gaining_sweeps + 3.0);
            n_gaining_sweeps += 1.0;
            extrapolate(&mut self.step, &mut last_step, momentum);
            extrapolate(&mut self.hessian.product, &mut last_product, momentum);
        }
    }

    /// Minimises over each coordinate that changes its sign, or offers `min_gain` for each nonzero
    /// in its row of H.
    fn sweep_selectively(&mut self, working_set: &[Coordinate], min_gain: f64) -> Sweep {
        let mut sweep = Sweep { gain: 0.0, work: VISIT_COST * working_set.len() };
        for &coordinate in working_set {
            let cost = self.hessian.matrix.row_len(coordinate.index);
            match self.gain_under_same_sign(coordinate) {
                Some(gain) if gain < min_gain * cost as f64 => sweep.gain += gain,
                _ => {
                    let gain = self.minimize_over(coordinate);
                    sweep.gain += gain;
                    sweep.work += if gain > 0.0 { cost } else { 0 };
                }
            }
        }
        sweep
    }

    /// Twice the gain of minimising over one weight, if it has an allowed sign and would keep it.
    fn gain_under_same_sign(&self, Coordinate { index: j, curvature }: Coordinate) -> Option<f64> {
        let weight = self.signs.clamp(self.weight(j));
        let derivative = self.derivative(j) + self.penalty.l1_at(j).copysign(weight);
        let keeps_sign = derivative.abs() < curvature * weight.abs();
        keeps_sign.then(|| derivative / curvature * derivative)
    }

    /// Twice the decrease that the step achieves, however it was reached.
    fn gain_of_step(&self) -> f64 {
        let term = |(j, change): (usize, &f64)| change * (self.gradient[j] + self.derivative(j));
        let smooth: f64 = self.step.iter().enumerate().map(term).sum();
        -smooth - 2.0 * self.penalty.l1_change(self.weights, &self.step)
    }
}

/// Moves `values` on by `momentum` times their change since the `last`, which they replace.
fn extrapolate(values: &mut [f64], last: &mut [f64], momentum: f64) {
    for (value, last) in values.iter_mut().zip(last) {
        let change = *value - *last;
        *last = *value;
        *value += momentum * change;
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Quadratic, solve};
    use super::*;
    use crate::optim::coordinate_hessian::{ColumnHessian, CoordinateHessian};
    use crate::optim::penalty::{Penalty, Signs};
    use crate::simd::vector::dot_product;
    use crate::{Matrix, testing};

    #[test]
    fn it_gains_what_a_factorisation_does() {
        const SIDE: usize = 600;
        const N_ROWS: usize = 900;
        let rng = &mut Rng::new(1);
        let ctx = Context::default();
        // The columns have mixed units, and the first hundred come twice.
        let mut columns = Matrix::from_fn(SIDE, N_ROWS, |_, _| 0.0);
        for j in 0..SIDE - 100 {
            let unit = [1.0, 30.0][j % 2];
            for value in columns.row_mut(j) {
                *value = if rng.uniform() < 0.005 { unit * rng.uniform() } else { 0.0 };
            }
        }
        for j in 0..100 {
            let original = columns.row(j).to_vec();
            columns.row_mut(SIDE - 100 + j).copy_from_slice(&original);
        }
        let sparse = testing::csr::<f64>(&columns);
        let mut hessian = ColumnHessian::from_fn(sparse.view(), |i| (i % 5) as f64).unwrap();
        let residuals: Vec<f64> = (0..N_ROWS).map(|i| (i % 5) as f64 * (i as f64).sin()).collect();
        let gradient: Vec<f64> =
            columns.view().rows().map(|column| dot_product(column, &residuals)).collect();
        let weights = [0.01; SIDE];
        let penalty = Penalty { l1: 0.3, l2: 0.0, n_penalized: SIDE };
        let all: Vec<usize> = (0..SIDE).collect();

        for signs in [Signs::Any, Signs::NonNegative] {
            let mut block = hessian.block(&all, 10_000, ctx).unwrap().unwrap();
            let mut dense = block.to_dense().unwrap();
            let quadratic = Quadratic::exact(&gradient, &weights, penalty, signs);
            let exact = solve(&mut dense, quadratic, rng, ctx).unwrap();
            let smooth: f64 =
                (0..SIDE).map(|j| exact[j] * (2.0 * gradient[j] + dense.product(j))).sum();
            let expected = -smooth - 2.0 * penalty.l1_change(&weights, &exact);

            let mut problem = Subproblem::new(&mut block, quadratic).unwrap();
            assert!(problem.solve_with_momentum(0.0, rng, ctx).unwrap());
            assert!((problem.gain - expected).abs() <= 1e-4 * expected);
            assert!((0..SIDE).all(|j| signs.clamp(problem.weight(j)) == problem.weight(j)));
        }
    }
}
