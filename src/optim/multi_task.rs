//! The multi-task elastic net (Obozinski, Taskar and Jordan, 2010), by block coordinate descent:
//! the W that minimises ½ |Y - X W|² + l1 Σ |W_j|₂ + ½ l2 |W|². The *block* W_j holds the weights of
//! feature j for all the targets, which so use the same features.
//!
//! The rounds are those of the [`working_set`](super::working_set) method, with the norm of a block
//! in place of the magnitude of a weight. The penalty is not linear under fixed signs, so there
//! are no subspace steps. A sweep costs what one of the lasso does, for each target.

use super::coordinate_descent::{COLUMN_GAIN_RATIO, MAX_COLUMN_SWEEPS};
use super::coordinate_hessian::CoordinateHessian;
use super::duality_gap::{Certificate, Residual};
use super::penalty::{Penalty, soft_threshold};
use super::working_set::{SquaredLoss, Stopping, checked_residual, choose_features};
use crate::linalg::tabulate;
use crate::rng::Rng;
use crate::simd::vector::{add_scaled, dot_product};
use crate::{Context, Matrix, Result, memory};

/// A solver that starts each solve from the end of the last.
pub(crate) struct MultiTaskSolver<L> {
    /// One for each target, all on the same X.
    losses: Vec<L>,
    /// A row for each target.
    weights: Matrix<f64>,
    residuals: Vec<Residual>,
    rng: Rng,
}

impl<L: SquaredLoss> MultiTaskSolver<L> {
    /// It starts at zero.
    pub fn new(losses: Vec<L>, ctx: Context) -> Result<Self> {
        let weights = tabulate(losses.len(), losses[0].curvatures().len(), |_, _| 0.0)?;
        let mut solver = Self { losses, weights, residuals: Vec::new(), rng: Rng::new(0) };
        solver.update_residuals(ctx)?;
        Ok(solver)
    }

    pub fn move_to(&mut self, weights: Matrix<f64>, ctx: Context) -> Result<()> {
        self.weights = weights;
        self.update_residuals(ctx)
    }

    pub fn weights(&self, target: usize) -> &[f64] {
        self.weights.row(target)
    }

    /// The norm of the correlations of feature `j` with the residuals.
    pub fn pull(&self, j: usize) -> f64 {
        self.residuals.iter().map(|one| one.correlations[j].powi(2)).sum::<f64>().sqrt()
    }

    /// Moves the weights to the optimum. Returns how near they came, and the number of rounds.
    pub fn solve(
        &mut self,
        penalty: Penalty,
        stopping: Stopping,
        ctx: Context,
    ) -> Result<(Certificate, usize)> {
        let mut n_rounds = 0;
        loop {
            let certificate = Certificate::of_blocks(&self.residuals, &self.weights, penalty);
            if certificate.is_within(stopping.tol) || n_rounds == stopping.max_rounds {
                return Ok((certificate, n_rounds));
            }
            n_rounds += 1;

            let is_nonzero = |j: usize| self.weights.view().rows().any(|row| row[j] != 0.0);
            let curvatures = self.losses[0].curvatures();
            let (features, _) = choose_features(curvatures, is_nonzero, |j| self.pull(j), penalty)?;
            self.descend(&features, penalty, ctx)?;
            self.update_residuals(ctx)?;
        }
    }

    fn update_residuals(&mut self, ctx: Context) -> Result<()> {
        let targets = self.losses.iter_mut().zip(self.weights.view().rows());
        self.residuals = memory::try_collect(
            targets.map(|(loss, weights)| checked_residual(loss, weights, ctx)),
        )?;
        Ok(())
    }

    /// Sweeps over these `features`, on their columns if the loss has those.
    fn descend(&mut self, features: &[usize], penalty: Penalty, ctx: Context) -> Result<()> {
        let Self { losses, weights, residuals, rng } = self;
        let n_targets = losses.len();
        let mut blocks = Blocks {
            weights: tabulate(features.len(), n_targets, |a, t| weights.row(t)[features[a]])?,
            correlations: tabulate(features.len(), n_targets, |a, t| {
                residuals[t].correlations[features[a]]
            })?,
            penalty,
        };

        if losses[0].sweep_cost(features).is_some() {
            let columns = losses.iter_mut().filter_map(|loss| loss.columns(features).transpose());
            blocks.minimize(&mut memory::try_collect(columns)?, rng, ctx)?;
        } else {
            let gram = &losses[0].gram(features, features, ctx)?;
            let shared = |_| Ok(SharedGram { gram, product: memory::zeros(features.len())? });
            blocks.minimize(&mut memory::try_collect((0..n_targets).map(shared))?, rng, ctx)?;
        }

        for (position, &j) in features.iter().enumerate() {
            for (target, &weight) in blocks.weights.row(position).iter().enumerate() {
                weights.row_mut(target)[j] = weight;
            }
        }
        Ok(())
    }
}

/// The problem on a working set. Each matrix has a row for each feature.
struct Blocks {
    weights: Matrix<f64>,
    /// Xᵀ R before the sweeps. The Hessians, one for each target, hold the change since.
    correlations: Matrix<f64>,
    penalty: Penalty,
}

impl Blocks {
    fn minimize(
        &mut self,
        hessians: &mut [impl CoordinateHessian],
        rng: &mut Rng,
        ctx: Context,
    ) -> Result<()> {
        let mut order = memory::collect(0..self.weights.n_rows())?;
        let mut pulls = memory::zeros(hessians.len())?;
        let mut total_gain = 0.0;
        for _ in 0..MAX_COLUMN_SWEEPS {
            ctx.check_interrupt()?;
            rng.shuffle(&mut order);
            let gain: f64 =
                order.iter().map(|&j| self.minimize_over(j, hessians, &mut pulls)).sum();
            total_gain += gain;
            if gain * COLUMN_GAIN_RATIO <= total_gain {
                break;
            }
        }
        Ok(())
    }

    /// Minimises over block `j` by soft thresholding its norm, and returns twice the gain. `pulls`
    /// is scratch.
    fn minimize_over(
        &mut self,
        j: usize,
        hessians: &mut [impl CoordinateHessian],
        pulls: &mut [f64],
    ) -> f64 {
        let diagonal = hessians[0].diagonal(j);
        let curvature = diagonal + self.penalty.l2;
        let weights = self.weights.row_mut(j);
        for (t, hessian) in hessians.iter().enumerate() {
            pulls[t] = self.correlations.row(j)[t] - hessian.product(j) + diagonal * weights[t];
        }
        let norm = dot_product(pulls, pulls).sqrt();
        let kept = soft_threshold(norm, self.penalty.l1);
        let factor = if kept > 0.0 && diagonal > 0.0 { kept / norm / curvature } else { 0.0 };

        let mut gain = 0.0;
        for ((weight, pull), hessian) in weights.iter_mut().zip(&*pulls).zip(hessians) {
            let change = factor * pull - *weight;
            if change != 0.0 {
                hessian.update(j, change);
                *weight = factor * pull;
                gain += curvature * change * change;
            }
        }
        gain
    }
}

/// One target's use of a Gram matrix that all of them read.
struct SharedGram<'a> {
    gram: &'a Matrix<f64>,
    product: Vec<f64>,
}

impl CoordinateHessian for SharedGram<'_> {
    fn diagonal(&self, j: usize) -> f64 {
        self.gram.row(j)[j]
    }

    fn product(&self, j: usize) -> f64 {
        self.product[j]
    }

    fn update(&mut self, j: usize, change: f64) {
        add_scaled(&mut self.product, change, self.gram.row(j));
    }
}
