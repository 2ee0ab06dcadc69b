//! The proximal Newton direction by coordinate descent (Yuan, Ho and Lin, 2012): the δ that
//! minimises gradient·δ + ½ δᵀ (H + l2) δ + l1 |weights + δ|₁.
//!
//! A *sweep* minimises over each weight in turn, in random order, by soft thresholding. It costs
//! O(weights²) on a dense Hessian, and one pass over the nonzeros on columns.
//!
//! Sweeps converge slowly along correlated columns. So now and then a *subspace step* moves all the
//! nonzero weights together, towards their optimum under their present signs (Lee, Battle, Raina
//! and Ng, 2007). If the Hessian is ill-conditioned, subspace steps do all the work, and sweeps
//! only choose the signs.

use super::coordinate_hessian::{CoordinateHessian, MAX_ILL_CONDITIONED_SWEEPS};
use super::penalty::{Penalty, soft_threshold};
use crate::rng::Rng;
use crate::simd::vector::dot_product;
use crate::{Context, Result, memory};

/// The most consecutive subspace steps on a well-conditioned Hessian. It is a heuristic: each costs
/// a factorisation, and sets one more weight to zero.
const MAX_SUBSPACE_STEPS: usize = 8;

/// A factorisation costs about as much as one sweep for each so many weights.
const WEIGHTS_PER_SWEEP: usize = 20;

/// The fewest sweeps from one factorisation to the next, so that easy problems need none.
const MIN_SUBSPACE_PERIOD: usize = 5;

/// On an ill-conditioned Hessian, the method ends when the total gain is this many times that of
/// the last subspace steps.
const ILL_CONDITIONED_GAIN_RATIO: f64 = 1e8;

/// A weight that takes part in the sweeps.
#[derive(Clone, Copy)]
struct Coordinate {
    index: usize,
    /// Its diagonal element of H + l2.
    curvature: f64,
}

/// The problem, and a step δ on the way to its minimum.
struct Subproblem<'a, H> {
    hessian: H,
    gradient: &'a [f64],
    weights: &'a [f64],
    penalty: Penalty,
    /// Kept apart from the weights, since an outlier feels changes that they would round away.
    step: Vec<f64>,
    /// Twice the decrease that the step achieves.
    gain: f64,
}

/// Returns δ. The `gradient` includes the L2 penalty's.
pub(crate) fn solve<H: CoordinateHessian>(
    hessian: H,
    gradient: &[f64],
    weights: &[f64],
    penalty: Penalty,
    rng: &mut Rng,
    ctx: Context,
) -> Result<Vec<f64>> {
    let step = memory::zeros(weights.len())?;
    let mut problem = Subproblem { hessian, gradient, weights, penalty, step, gain: 0.0 };
    if problem.hessian.is_ill_conditioned() {
        problem.solve_by_subspace_steps(rng, ctx)?;
    } else {
        problem.solve_by_sweeps(rng, ctx)?;
    }
    Ok(problem.step)
}

impl<H: CoordinateHessian> Subproblem<'_, H> {
    /// Only the weights that are not zero, or that the gradient would move, take part.
    fn solve_by_sweeps(&mut self, rng: &mut Rng, ctx: Context) -> Result<()> {
        let can_move =
            |j: usize| self.weights[j] != 0.0 || self.gradient[j].abs() > self.penalty.l1_at(j);
        let mut working_set = self.coordinates_where(can_move)?;
        let period = MIN_SUBSPACE_PERIOD + working_set.len() / WEIGHTS_PER_SWEEP;

        for sweep in 1..=H::MAX_SWEEPS {
            ctx.check_interrupt()?;
            if sweep % period == 0 {
                self.subspace_steps(&working_set, MAX_SUBSPACE_STEPS, ctx)?;
            }
            // The cheaper a sweep is, the smaller the gain that justifies another.
            let gain = self.sweep(&mut working_set, rng);
            if gain * (H::MAX_SWEEPS as f64).powi(2) <= self.gain {
                break;
            }
        }
        Ok(())
    }

    fn solve_by_subspace_steps(&mut self, rng: &mut Rng, ctx: Context) -> Result<()> {
        let mut working_set = self.coordinates_where(|_| true)?;
        for sweep in 1..=MAX_ILL_CONDITIONED_SWEEPS {
            ctx.check_interrupt()?;
            let gain_before = self.gain;
            self.subspace_steps(&working_set, working_set.len(), ctx)?;
            if sweep > 1 && (self.gain - gain_before) * ILL_CONDITIONED_GAIN_RATIO <= self.gain {
                break;
            }
            self.sweep(&mut working_set, rng);
        }
        Ok(())
    }

    fn coordinates_where(&self, takes_part: impl Fn(usize) -> bool) -> Result<Vec<Coordinate>> {
        let coordinate = |index: usize| {
            let curvature = self.hessian.diagonal(index) + self.penalty.l2_at(index);
            Coordinate { index, curvature }
        };
        memory::collect((0..self.weights.len()).filter(|&j| takes_part(j)).map(coordinate))
    }

    /// Weight `j` after the step.
    fn weight(&self, j: usize) -> f64 {
        self.weights[j] + self.step[j]
    }

    /// The partial derivative of the smooth part.
    fn derivative(&self, j: usize) -> f64 {
        self.gradient[j] + self.hessian.product(j) + self.penalty.l2_at(j) * self.step[j]
    }

    fn move_by(&mut self, j: usize, change: f64) {
        self.hessian.update(j, change);
        self.step[j] += change;
    }

    fn move_to_zero(&mut self, j: usize) {
        self.hessian.update(j, -self.weight(j));
        self.step[j] = -self.weights[j];
    }

    /// Minimises over each coordinate once, and returns twice the gain.
    fn sweep(&mut self, working_set: &mut [Coordinate], rng: &mut Rng) -> f64 {
        rng.shuffle(working_set);
        let gain = working_set.iter().map(|&coordinate| self.minimize_over(coordinate)).sum();
        self.gain += gain;
        gain
    }

    /// Minimises over one weight, and returns twice the gain.
    fn minimize_over(&mut self, Coordinate { index: j, curvature }: Coordinate) -> f64 {
        let l1 = self.penalty.l1_at(j);
        let weight = self.weight(j);
        let derivative = self.derivative(j);
        // This is the curvature times the best weight. Only its sign is used, since a change that
        // is worked out from the derivative has more digits.
        let thresholded = soft_threshold(curvature * weight - derivative, l1);

        let mut change = 0.0;
        if curvature > 0.0 && thresholded != 0.0 {
            change = -(derivative + l1.copysign(thresholded)) / curvature;
            self.move_by(j, change);
        } else if weight != 0.0 && (curvature > 0.0 || l1 > 0.0) {
            change = -weight;
            self.move_to_zero(j);
        }
        curvature * change * change
    }

    /// Takes subspace steps until one is not cut short, or `max_steps` of them.
    fn subspace_steps(
        &mut self,
        working_set: &[Coordinate],
        max_steps: usize,
        ctx: Context,
    ) -> Result<()> {
        for _ in 0..max_steps {
            ctx.check_interrupt()?;
            let indices = working_set.iter().map(|coordinate| coordinate.index);
            let free = memory::collect(indices.filter(|&j| self.weight(j) != 0.0))?;
            if !self.subspace_step(&free)? {
                break;
            }
        }
        Ok(())
    }

    /// Moves the `free` weights towards their optimum under their present signs. Returns whether
    /// one of them reached zero first, and so cut the step short.
    fn subspace_step(&mut self, free: &[usize]) -> Result<bool> {
        let penalty = self.penalty;
        let descent = |&j: &usize| -self.derivative(j) - penalty.l1_at(j).copysign(self.weight(j));
        let negative_gradient = memory::collect(free.iter().map(descent))?;
        let Some(changes) = self.hessian.solve_subspace(free, penalty, &negative_gradient)? else {
            return Ok(false);
        };

        // A breakpoint is the fraction of the step at which a weight reaches zero.
        let breakpoint = |(&j, &change): (&usize, &f64)| {
            let nears_zero = penalty.l1_at(j) > 0.0 && change * self.weight(j) < 0.0;
            if nears_zero { -self.weight(j) / change } else { f64::INFINITY }
        };
        let breakpoints = memory::collect(free.iter().zip(&changes).map(breakpoint))?;
        let fraction = breakpoints.iter().copied().fold(1.0, f64::min);
        self.gain += fraction * (2.0 - fraction) * dot_product(&negative_gradient, &changes);

        for ((&j, change), breakpoint) in free.iter().zip(changes).zip(breakpoints) {
            if breakpoint == fraction {
                self.move_to_zero(j);
            } else {
                self.move_by(j, fraction * change);
            }
        }
        Ok(fraction < 1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;
    use crate::linalg::givens::RFactor;
    use crate::optim::coordinate_hessian::{ColumnHessian, DenseHessian, FactoredHessian};
    use crate::testing::{self, Hazard};

    const PENALTY: Penalty = Penalty { l1: 6.0, l2: 0.5, n_penalized: 8 };
    const WEIGHTS: [f64; 9] = [0.5, -0.5, 0.1, -0.1, 0.2, 1.0, -2.0, 0.3, 0.4];

    /// Asserts that the step meets the optimality conditions, with H written out as a `matrix`.
    fn assert_optimal(hessian: impl CoordinateHessian, matrix: &Matrix<f64>, tolerance: f64) {
        let mut gradient: Vec<f64> =
            matrix.view().rows().map(|row| dot_product(row, &WEIGHTS)).collect();
        gradient.iter_mut().enumerate().for_each(|(j, value)| *value += 4.0 * j as f64 - 12.0);
        let rng = &mut Rng::new(0);
        let step = solve(hessian, &gradient, &WEIGHTS, PENALTY, rng, Context::default()).unwrap();

        assert!((0..9).any(|j| WEIGHTS[j] + step[j] == 0.0));
        for j in 0..9 {
            let weight = WEIGHTS[j] + step[j];
            let smooth =
                gradient[j] + dot_product(matrix.row(j), &step) + PENALTY.l2_at(j) * step[j];
            let l1 = PENALTY.l1_at(j);
            let violation = if weight == 0.0 {
                soft_threshold(smooth, l1)
            } else {
                smooth + l1.copysign(weight)
            };
            assert!(violation.abs() <= tolerance, "weight {j} is off by {violation}");
        }
    }

    #[test]
    fn every_form_of_the_hessian_reaches_the_optimum() {
        for hazard in [Hazard::None, Hazard::Ties, Hazard::Duplicates] {
            let table = testing::table(hazard, 90, 9, 4);
            let columns = table.view().transposed();
            let matrix = Matrix::from_fn(9, 9, |i, j| dot_product(columns.row(i), columns.row(j)));
            assert_optimal(DenseHessian::new(&matrix, false).unwrap(), &matrix, 0.05);
            assert_optimal(DenseHessian::new(&matrix, true).unwrap(), &matrix, 1e-8);

            let mut factor = RFactor::new(9).unwrap();
            table.view().rows().for_each(|row| factor.add_row(&mut row.to_vec()));
            let factored = FactoredHessian::new(&factor, Context::default()).unwrap();
            assert_optimal(factored, &matrix, 1e-8);

            let sparse = testing::csr::<f64>(&columns);
            let rows: Vec<u32> = (0..90).collect();
            let by_columns = ColumnHessian::new(sparse.view(), &rows, &[1.0; 90]).unwrap();
            assert_optimal(by_columns, &matrix, 1.0);
        }
    }
}
