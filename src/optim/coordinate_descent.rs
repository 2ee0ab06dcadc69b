//! Coordinate descent on a quadratic with an L1 penalty: the δ that minimises
//! gradient·δ + ½ δᵀ (H + l2) δ + l1 |weights + δ|₁. That is the lasso itself (Friedman, Hastie and
//! Tibshirani, 2010), and the proximal Newton direction of any other loss (Yuan, Ho and Lin, 2012).
//!
//! A *sweep* minimises over each weight in turn, in random order, by soft thresholding. It costs
//! O(weights²) on a dense Hessian, and one pass over the nonzeros on columns.
//!
//! Sweeps converge slowly along correlated columns. So once the signs settle, a *subspace step*
//! moves all the nonzero weights together, towards their optimum under those signs (Lee, Battle,
//! Raina and Ng, 2007). If the Hessian is ill-conditioned, subspace steps do all the work, and
//! sweeps only choose the signs.
//!
//! Sweeps on columns that are slow to converge move to a sparse block of the Hessian, where they
//! are cheaper and have [`momentum`] and steps along [`pairs`] of columns. If that is slow too,
//! subspace steps finish on the block.

mod momentum;
mod pairs;

use super::coordinate_hessian::{CoordinateHessian, Schedule};
use super::penalty::{Penalty, Signs, soft_threshold};
use crate::rng::Rng;
use crate::simd::vector::{add_scaled, dot_product, scale};
use crate::{Context, Result, memory};

/// The most sweeps where each one reads the data. Like the other limits on sweeps it is a
/// heuristic, which trades the accuracy of one solve against the number of solves.
pub(crate) const MAX_COLUMN_SWEEPS: usize = 100;

/// Sweeps on columns end when the total gain is this many times that of the last one.
pub(super) const COLUMN_GAIN_RATIO: f64 = 1e4;

/// While a step still changes the signs of more than one weight in this many, another solve will
/// follow and replace it. So sweeps on columns end at the smaller ratio. These two values
/// did well on logistic regression and SVMs of text, and others near them did about as well.
const UNSETTLED_ONE_IN: usize = 8;
const ROUGH_GAIN_RATIO: f64 = 10.0;

/// What is left to gain after a sweep is taken to be this many times what it gained. A heuristic.
const REMAINING_SWEEPS: f64 = 100.0;

/// Unless the signs are settled from the start, a block of the Hessian is considered after every so
/// many sweeps on columns.
const SWEEPS_BEFORE_BLOCK: usize = 2;

/// In sweeps on columns, as many weights may leave zero as are nonzero already, or this many. It is
/// a heuristic: far from the optimum nearly every weight would, and most would have to come back.
const MIN_ENTERING: usize = 2048;

/// The most sweeps on a dense Hessian.
const MAX_DENSE_SWEEPS: usize = 2000;

/// On a dense Hessian, a gain that is this many times below the total is put down to rounding.
const DENSE_GAIN_RATIO: f64 = 1e20;

/// The signs have settled when a sweep changes no more than this many. It is a heuristic: putting
/// one sign right by a subspace step costs about as much as a sweep.
const SETTLED_SIGN_CHANGES: usize = 8;

/// The most sweeps that wait for the signs to settle, or that stand in for a failed subspace step.
const MAX_SETTLING_SWEEPS: usize = 20;

/// The most sweeps on an ill-conditioned Hessian, where each has factorisations of its own.
const MAX_ILL_CONDITIONED_SWEEPS: usize = 20;

/// A weight leaves zero if its derivative exceeds the L1 penalty by this fraction. A copy of a
/// column that is in use exceeds it only by rounding, and stays out.
const MIN_VIOLATION: f64 = 1e-10;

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

/// What a sweep did.
#[derive(Default)]
struct Progress {
    /// Twice the decrease of the objective.
    gain: f64,
    /// The weights that left zero, reached it or crossed it.
    n_sign_changes: usize,
}

/// What a solve is given, besides H.
#[derive(Clone, Copy)]
pub(crate) struct Quadratic<'a> {
    /// It includes the L2 penalty's.
    pub gradient: &'a [f64],
    /// They have the allowed `signs`.
    pub weights: &'a [f64],
    pub penalty: Penalty,
    pub signs: Signs,
    /// A gain, counted twice, that the caller has no use for. Exact methods ignore it.
    pub negligible_gain: f64,
}

impl<'a> Quadratic<'a> {
    /// A problem in which no gain is negligible.
    pub fn exact(gradient: &'a [f64], weights: &'a [f64], penalty: Penalty, signs: Signs) -> Self {
        Self { gradient, weights, penalty, signs, negligible_gain: 0.0 }
    }
}

/// The problem, and a step δ on the way to its minimum.
struct Subproblem<'a, H> {
    hessian: &'a mut H,
    gradient: &'a [f64],
    weights: &'a [f64],
    penalty: Penalty,
    signs: Signs,
    negligible_gain: f64,
    /// Kept apart from the weights, since an outlier feels changes that they would round away.
    step: Vec<f64>,
    /// Twice the decrease that the step achieves.
    gain: f64,
}

/// Returns δ.
pub(crate) fn solve<H: CoordinateHessian>(
    hessian: &mut H,
    quadratic: Quadratic,
    rng: &mut Rng,
    ctx: Context,
) -> Result<Vec<f64>> {
    let mut problem = Subproblem::new(hessian, quadratic)?;
    match problem.hessian.schedule() {
        Schedule::Sweeps => problem.solve_by_sweeps(rng, ctx)?,
        Schedule::Mixed => problem.solve_by_both(rng, ctx)?,
        Schedule::IllConditioned => problem.solve_by_subspace_steps(rng, ctx)?,
    }
    Ok(problem.step)
}

impl<'a, H: CoordinateHessian> Subproblem<'a, H> {
    fn new(hessian: &'a mut H, quadratic: Quadratic<'a>) -> Result<Self> {
        let Quadratic { gradient, weights, penalty, signs, negligible_gain } = quadratic;
        let step = memory::zeros(weights.len())?;
        Ok(Self { hessian, gradient, weights, penalty, signs, negligible_gain, step, gain: 0.0 })
    }

    /// The weights that are not zero or not penalised, and those that the gradient pulls hardest.
    fn choose_working_set(&self, n_nonzeros: usize) -> Result<Vec<usize>> {
        let excess = |j: usize| self.signs.clamp(-self.gradient[j]).abs() - self.penalty.l1_at(j);
        let is_free = |j: usize| (self.weights[j] != 0.0) | (j >= self.penalty.n_penalized);
        let may_move = |&j: &usize| is_free(j) | (excess(j) > 0.0);
        let mut indices = memory::collect((0..self.weights.len()).filter(may_move))?;

        let mut excesses =
            memory::collect(indices.iter().filter(|&&j| !is_free(j)).map(|&j| excess(j)))?;
        let max_entering = n_nonzeros.max(MIN_ENTERING);
        if excesses.len() > max_entering {
            let least = *excesses.select_nth_unstable_by(max_entering, |a, b| b.total_cmp(a)).1;
            indices.retain(|&j| is_free(j) || excess(j) >= least);
        }
        Ok(indices)
    }

    /// A weight that a sweep leaves at zero is set aside until the others have converged, which is
    /// called *shrinking*.
    fn solve_by_sweeps(&mut self, rng: &mut Rng, ctx: Context) -> Result<()> {
        let n_nonzeros = self.weights.iter().filter(|&&weight| weight != 0.0).count();
        let indices = self.choose_working_set(n_nonzeros)?;
        let is_few = |count: usize| count * UNSETTLED_ONE_IN <= n_nonzeros;
        if n_nonzeros > 0
            && is_few(indices.len() - n_nonzeros)
            && self.solve_block(&indices, rng, ctx)?
        {
            return Ok(());
        }

        let working_set = self.coordinates(indices.iter().copied())?;
        let mut active = memory::copy(&working_set)?;
        for sweep in 1..=MAX_COLUMN_SWEEPS {
            ctx.check_interrupt()?;
            let is_whole = active.len() == working_set.len();
            let gain = self.sweep(&mut active, rng).gain;
            let is_settled = is_few(indices.iter().filter(|&&j| self.has_new_sign(j)).count());
            let ratio = if is_settled { COLUMN_GAIN_RATIO } else { ROUGH_GAIN_RATIO };
            if gain * ratio <= self.gain || gain < self.negligible_sweep_gain() {
                if is_whole || !is_settled {
                    break;
                }
                active.clone_from(&working_set);
                continue;
            }
            let wants_block = is_settled && sweep % SWEEPS_BEFORE_BLOCK == 0;
            if wants_block && self.solve_block(&indices, rng, ctx)? {
                break;
            }
            active.retain(|coordinate| self.weight(coordinate.index) != 0.0);
        }
        Ok(())
    }

    /// The gain of a sweep after which all the later ones would be negligible.
    fn negligible_sweep_gain(&self) -> f64 {
        self.negligible_gain / REMAINING_SWEEPS
    }

    /// Finishes on a block of H over the weights at `indices`. Returns false if that is too dear.
    /// Otherwise the step is final, and H is not told of it.
    fn solve_block(&mut self, indices: &[usize], rng: &mut Rng, ctx: Context) -> Result<bool> {
        let Some(mut block) = self.hessian.block(indices, MAX_COLUMN_SWEEPS, ctx)? else {
            return Ok(false);
        };
        let has_moved = indices.iter().any(|&j| self.step[j] != 0.0);
        let derivative = |&j: &usize| if has_moved { self.derivative(j) } else { self.gradient[j] };
        let gradient = memory::collect(indices.iter().map(derivative))?;
        let weights = memory::collect(indices.iter().map(|&j| self.weight(j)))?;
        let n_penalized = indices.partition_point(|&j| j < self.penalty.n_penalized);
        let quadratic = Quadratic {
            gradient: &gradient,
            weights: &weights,
            penalty: Penalty { n_penalized, ..self.penalty },
            signs: self.signs,
            negligible_gain: self.negligible_gain,
        };

        let mut problem = Subproblem::new(&mut block, quadratic)?;
        let has_converged = problem.solve_with_momentum(self.gain, rng, ctx)?;
        let step = if has_converged || !problem.hessian.can_factorize() {
            problem.step
        } else {
            solve(&mut block.to_dense()?, quadratic, rng, ctx)?
        };
        for ((&j, weight), change) in indices.iter().zip(weights).zip(step) {
            let is_zero = weight + change == 0.0;
            self.step[j] = if is_zero { -self.weights[j] } else { self.step[j] + change };
        }
        Ok(true)
    }

    /// Whether the step takes weight `j` from zero, to it or across it.
    fn has_new_sign(&self, j: usize) -> bool {
        self.weight(j).partial_cmp(&0.0) != self.weights[j].partial_cmp(&0.0)
    }

    /// Ends at the exact minimum: where the nonzero weights are optimal, and no other would move.
    fn solve_by_both(&mut self, rng: &mut Rng, ctx: Context) -> Result<()> {
        let mut working_set = self.coordinates(0..self.weights.len())?;
        let mut n_sweeps = 0;
        while n_sweeps < MAX_DENSE_SWEEPS {
            let is_solved = self.subspace_steps(&working_set, ctx)?;
            let may_move = |c: &Coordinate| !is_solved || self.weight(c.index) == 0.0;
            let mut movable = memory::collect(working_set.iter().copied().filter(may_move))?;
            let mut progress = self.sweep(&mut movable, rng);
            n_sweeps += 1;
            if progress.gain * DENSE_GAIN_RATIO <= self.gain {
                break;
            }
            for _ in 0..MAX_SETTLING_SWEEPS {
                if is_solved && progress.n_sign_changes <= SETTLED_SIGN_CHANGES {
                    break;
                }
                ctx.check_interrupt()?;
                progress = self.sweep(&mut working_set, rng);
                n_sweeps += 1;
            }
        }
        Ok(())
    }

    fn solve_by_subspace_steps(&mut self, rng: &mut Rng, ctx: Context) -> Result<()> {
        let mut working_set = self.coordinates(0..self.weights.len())?;
        for sweep in 1..=MAX_ILL_CONDITIONED_SWEEPS {
            ctx.check_interrupt()?;
            let gain_before = self.gain;
            self.subspace_steps(&working_set, ctx)?;
            if sweep > 1 && (self.gain - gain_before) * ILL_CONDITIONED_GAIN_RATIO <= self.gain {
                break;
            }
            self.sweep(&mut working_set, rng);
        }
        Ok(())
    }

    fn coordinates(&self, indices: impl Iterator<Item = usize>) -> Result<Vec<Coordinate>> {
        let coordinate = |index: usize| {
            let curvature = self.hessian.diagonal(index) + self.penalty.l2_at(index);
            Coordinate { index, curvature }
        };
        memory::collect(indices.map(coordinate))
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

    /// Minimises over each coordinate once.
    fn sweep(&mut self, working_set: &mut [Coordinate], rng: &mut Rng) -> Progress {
        rng.shuffle(working_set);
        let mut progress = Progress::default();
        for &coordinate in working_set.iter() {
            let sign_before = self.weight(coordinate.index).partial_cmp(&0.0);
            progress.gain += self.minimize_over(coordinate);
            let sign = self.weight(coordinate.index).partial_cmp(&0.0);
            progress.n_sign_changes += usize::from(sign != sign_before);
        }
        self.gain += progress.gain;
        progress
    }

    /// Minimises over one weight, and returns twice the gain.
    fn minimize_over(&mut self, Coordinate { index: j, curvature }: Coordinate) -> f64 {
        let l1 = self.penalty.l1_at(j);
        let weight = self.weight(j);
        let derivative = self.derivative(j);
        // This is the curvature times the best weight. Only its sign is used, since a change that
        // is worked out from the derivative has more digits.
        let threshold = if weight == 0.0 { l1 * (1.0 + MIN_VIOLATION) } else { l1 };
        let thresholded =
            soft_threshold(self.signs.clamp(curvature * weight - derivative), threshold);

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

    /// Takes subspace steps until one is not cut short by a weight that reaches zero. Returns
    /// whether that happened, so that the nonzero weights are at their optimum.
    fn subspace_steps(&mut self, working_set: &[Coordinate], ctx: Context) -> Result<bool> {
        loop {
            let indices = working_set.iter().map(|coordinate| coordinate.index);
            let free = memory::collect(indices.filter(|&j| self.weight(j) != 0.0))?;
            let descent =
                |&j: &usize| -self.derivative(j) - self.penalty.l1_at(j).copysign(self.weight(j));
            let negative_gradient = memory::collect(free.iter().map(descent))?;
            let moves = memory::zeros(free.len())?;
            let mut subspace = Subspace { free, negative_gradient, moves };

            // The gradient after a step is known without a product with H, but an ill-conditioned
            // H needs that product to take out the error of the step.
            let mut outcome = self.subspace_step(&mut subspace, ctx)?;
            while outcome == Outcome::CutShort && self.hessian.schedule() == Schedule::Mixed {
                outcome = self.subspace_step(&mut subspace, ctx)?;
            }
            for (&j, &change) in subspace.free.iter().zip(&subspace.moves) {
                self.move_by(j, change);
            }
            if outcome != Outcome::CutShort {
                return Ok(outcome == Outcome::Whole);
            }
        }
    }

    /// Moves the weights of a `subspace` towards their optimum under their present signs. Those
    /// that reach zero first stop the step, and leave the subspace.
    fn subspace_step(&mut self, subspace: &mut Subspace, ctx: Context) -> Result<Outcome> {
        ctx.check_interrupt()?;
        let Subspace { free, negative_gradient, moves } = subspace;
        let penalty = self.penalty;
        let Some(changes) = self.hessian.solve_subspace(free, penalty, negative_gradient, ctx)?
        else {
            return Ok(Outcome::Failed);
        };

        // A breakpoint is the fraction of the step at which a weight reaches zero.
        let breakpoint = |position: usize| {
            let j = free[position];
            let weight = self.weight(j) + moves[position];
            let stops_at_zero = penalty.l1_at(j) > 0.0 || self.signs == Signs::NonNegative;
            let nears_zero = stops_at_zero && changes[position] * self.weight(j).signum() < 0.0;
            if nears_zero { (-weight / changes[position]).max(0.0) } else { f64::INFINITY }
        };
        let breakpoints = memory::collect((0..free.len()).map(breakpoint))?;
        let fraction = breakpoints.iter().copied().fold(1.0, f64::min);
        self.gain += fraction * (2.0 - fraction) * dot_product(negative_gradient, &changes);
        add_scaled(moves, fraction, &changes);
        scale(1.0 - fraction, negative_gradient);

        for position in (0..free.len()).rev().filter(|&p| breakpoints[p] == fraction) {
            self.move_to_zero(free.remove(position));
            negative_gradient.remove(position);
            moves.remove(position);
        }
        Ok(if fraction < 1.0 { Outcome::CutShort } else { Outcome::Whole })
    }
}

/// The weights that subspace steps move together.
struct Subspace {
    free: Vec<usize>,
    negative_gradient: Vec<f64>,
    /// How far each has moved. The Hessian is told only when the steps end.
    moves: Vec<f64>,
}

/// How a subspace step ended.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Whole,
    CutShort,
    Failed,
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

    /// Asserts that `n_solves`, each from the end of the last, meet the optimality conditions. H is
    /// also written out as a `matrix`.
    fn assert_optimal<H: CoordinateHessian>(
        hessian: impl Fn() -> H,
        matrix: &Matrix<f64>,
        n_solves: usize,
    ) {
        let gradient_at = |weights: &[f64]| -> Vec<f64> {
            let linear = |j: usize| 4.0 * j as f64 - 12.0 + PENALTY.l2_at(j) * weights[j];
            (0..9).map(|j| dot_product(matrix.row(j), weights) + linear(j)).collect()
        };
        let rng = &mut Rng::new(0);
        let ctx = Context::default();
        let mut weights = WEIGHTS;
        for _ in 0..n_solves {
            let gradient = gradient_at(&weights);
            let quadratic = Quadratic::exact(&gradient, &weights, PENALTY, Signs::Any);
            let step = solve(&mut hessian(), quadratic, rng, ctx);
            add_scaled(&mut weights, 1.0, &step.unwrap());
        }

        assert!(weights.contains(&0.0));
        for (j, smooth) in gradient_at(&weights).into_iter().enumerate() {
            let l1 = PENALTY.l1_at(j);
            let violation = if weights[j] == 0.0 {
                soft_threshold(smooth, l1)
            } else {
                smooth + l1.copysign(weights[j])
            };
            assert!(violation.abs() <= 1e-8, "weight {j} is off by {violation}");
        }
    }

    #[test]
    fn every_form_of_the_hessian_reaches_the_optimum() {
        for hazard in [Hazard::None, Hazard::Ties, Hazard::Duplicates] {
            let table = testing::table(hazard, 90, 9, 4);
            let columns = table.view().transposed();
            let matrix = Matrix::from_fn(9, 9, |i, j| dot_product(columns.row(i), columns.row(j)));
            assert_optimal(|| DenseHessian::new(&matrix, false).unwrap(), &matrix, 1);
            assert_optimal(|| DenseHessian::new(&matrix, true).unwrap(), &matrix, 1);

            let mut factor = RFactor::new(9).unwrap();
            table.view().rows().for_each(|row| factor.add_row(&mut row.to_vec()));
            assert_optimal(
                || FactoredHessian::new(&factor, Context::default()).unwrap(),
                &matrix,
                1,
            );

            // Sweeps on columns end early, and count on further solves.
            let sparse = testing::csr::<f64>(&columns);
            let by_columns = || ColumnHessian::from_fn(sparse.view(), |_| 1.0).unwrap();
            assert_optimal(by_columns, &matrix, 10);

            let all: Vec<usize> = (0..9).collect();
            let ctx = Context::default();
            assert!(by_columns().block(&all, 0, ctx).unwrap().is_none());
            assert_optimal(
                || by_columns().block(&all, 100, ctx).unwrap().unwrap().to_dense().unwrap(),
                &matrix,
                1,
            );
        }
    }
}
