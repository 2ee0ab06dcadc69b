//! The elastic net by coordinate descent on a working set (Johnson and Guestrin, 2015).
//!
//! A *round* takes the nonzero weights and the likeliest others, and solves the problem on those
//! alone. One pass over all the features then gives the duality gap, and the next working set.
//! Along a path of penalties the weights, the gradient, the set's Gram matrix and its factor all
//! carry over, so that most penalties take one round.

use super::coordinate_descent::{self, MAX_COLUMN_SWEEPS, Quadratic};
use super::coordinate_hessian::{CoordinateHessian, DenseHessian};
use super::duality_gap::{Certificate, Residual};
use super::penalty::{Penalty, Signs};
use crate::error::check_overflow;
use crate::rng::Rng;
use crate::{Context, Matrix, Result, memory};

/// A feature is a candidate if its correlation is above this fraction of the L1 penalty. It is the
/// strong rule (Tibshirani and others, 2012) for the default path, whose steps are 7%.
const CANDIDATE_FRACTION: f64 = 0.92;

/// A round takes as many candidates as there are nonzero weights, or this many. A heuristic.
const MIN_CANDIDATES: usize = 64;

/// The largest working set whose Gram matrix is formed. It takes 72 MiB.
const MAX_GRAM_SIDE: usize = 3072;

/// Solving for k weights exactly costs about as much as reading k³ over this many values of the
/// columns. It is a heuristic, from the operations of a factorisation and their greater speed.
const FACTORIZATION_DIVISOR: usize = 30;

/// Rounds on a Gram matrix are exact, so they go on to this tolerance however loose the caller's.
const EXACT_TOL: f64 = 1e-12;

/// After so many exact rounds that bring in no new weight, rounding is what stands in the way.
const MAX_IDLE_ROUNDS: usize = 4;

/// A least-squares loss ½ |y - X w|², with any intercept already eliminated.
pub(crate) trait SquaredLoss {
    /// The squared norm of each column of X. It is zero for a column that is constant.
    fn curvatures(&self) -> &[f64];

    fn residual(&mut self, weights: &[f64], ctx: Context) -> Result<Residual>;

    /// The entries of Xᵀ X in these rows and columns.
    fn gram(&mut self, rows: &[usize], columns: &[usize], ctx: Context) -> Result<Matrix<f64>>;

    /// The number of values that a sweep over these `features` reads, if columns are on offer.
    fn sweep_cost(&self, _features: &[usize]) -> Option<usize> {
        None
    }

    /// Xᵀ X in terms of the columns of these `features`.
    fn columns<'s>(&'s mut self, _features: &'s [usize]) -> Result<Option<impl CoordinateHessian>> {
        Ok(None::<DenseHessian>)
    }
}

/// When a solve ends.
#[derive(Clone, Copy)]
pub(crate) struct Stopping {
    pub tol: f64,
    pub max_rounds: usize,
}

/// A solver that starts each solve from the end of the last.
pub(crate) struct WorkingSetSolver<L> {
    loss: L,
    signs: Signs,
    weights: Vec<f64>,
    residual: Residual,
    hessian: DenseHessian,
    /// The feature in each row of the `hessian`.
    slots: Vec<usize>,
    rng: Rng,
}

impl<L: SquaredLoss> WorkingSetSolver<L> {
    pub fn new(mut loss: L, weights: Vec<f64>, signs: Signs, ctx: Context) -> Result<Self> {
        let residual = checked_residual(&mut loss, &weights, ctx)?;
        let hessian = DenseHessian::default();
        Ok(Self { loss, signs, weights, residual, hessian, slots: Vec::new(), rng: Rng::new(0) })
    }

    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    pub fn residual(&self) -> &Residual {
        &self.residual
    }

    pub fn loss(&self) -> &L {
        &self.loss
    }

    /// Moves the weights to the optimum. Returns how near they came, and the number of rounds.
    pub fn solve(
        &mut self,
        penalty: Penalty,
        stopping: Stopping,
        ctx: Context,
    ) -> Result<(Certificate, usize)> {
        let mut tol = stopping.tol.min(EXACT_TOL);
        let mut n_rounds = 0;
        let mut n_idle_rounds = 0;
        let mut sweep_work: usize = 0;
        loop {
            ctx.check_interrupt()?;
            let certificate = Certificate::new(&self.residual, &self.weights, penalty, self.signs);
            let is_spent = n_rounds == stopping.max_rounds || n_idle_rounds == MAX_IDLE_ROUNDS;
            if certificate.is_within(tol) || is_spent {
                return Ok((certificate, n_rounds));
            }
            n_rounds += 1;

            // Sweeps on sparse columns are cheap. They go on until they have cost as much as an
            // exact solve would, so that neither choice can lose by much.
            let pull = |j: usize| self.signs.clamp(self.residual.correlations[j]).abs();
            let (features, n_nonzeros) =
                choose_features(self.loss.curvatures(), |j| self.weights[j] != 0.0, pull, penalty)?;
            let cost = self.loss.sweep_cost(&features).map(|cost| cost * MAX_COLUMN_SWEEPS);
            sweep_work = sweep_work.saturating_add(cost.unwrap_or(usize::MAX));
            let exact_work = n_nonzeros.saturating_pow(3) / FACTORIZATION_DIVISOR;
            let prefers_sweeps = features.len() > MAX_GRAM_SIDE || sweep_work < exact_work;
            if prefers_sweeps && self.descend_on_columns(&features, penalty, ctx)? {
                tol = stopping.tol;
            } else {
                self.descend_on_gram(&features, penalty, ctx)?;
                let has_grown = features[n_nonzeros..].iter().any(|&j| self.weights[j] != 0.0);
                n_idle_rounds += usize::from(!has_grown);
            }
            self.residual = checked_residual(&mut self.loss, &self.weights, ctx)?;
        }
    }

    /// The gradient of the smooth part and the weights, at some `features`.
    fn restricted(&self, features: &[usize], penalty: Penalty) -> Result<(Vec<f64>, Vec<f64>)> {
        let derivative = |&j: &usize| penalty.l2 * self.weights[j] - self.residual.correlations[j];
        let gradient = memory::collect(features.iter().map(derivative))?;
        Ok((gradient, memory::collect(features.iter().map(|&j| self.weights[j]))?))
    }

    /// Returns false if the loss has no columns.
    fn descend_on_columns(
        &mut self,
        features: &[usize],
        penalty: Penalty,
        ctx: Context,
    ) -> Result<bool> {
        let (gradient, weights) = self.restricted(features, penalty)?;
        let Self { loss, signs, rng, .. } = self;
        let Some(mut columns) = loss.columns(features)? else { return Ok(false) };
        let quadratic = Quadratic::exact(&gradient, &weights, penalty, *signs);
        let step = coordinate_descent::solve(&mut columns, quadratic, rng, ctx)?;
        take_step(&mut self.weights, features, &step, self.signs);
        Ok(true)
    }

    fn descend_on_gram(
        &mut self,
        features: &[usize],
        penalty: Penalty,
        ctx: Context,
    ) -> Result<()> {
        self.assign_slots(features, ctx)?;
        let (gradient, weights) = self.restricted(&self.slots, penalty)?;
        let Self { hessian, signs, rng, .. } = self;
        let quadratic = Quadratic::exact(&gradient, &weights, penalty, *signs);
        let step = coordinate_descent::solve(hessian, quadratic, rng, ctx)?;
        take_step(&mut self.weights, &self.slots, &step, self.signs);
        Ok(())
    }

    /// Gives each of the `features` a row of the Hessian, reusing the rows of other features.
    fn assign_slots(&mut self, features: &[usize], ctx: Context) -> Result<()> {
        let mut needs_slot = memory::filled(false, self.weights.len())?;
        features.iter().for_each(|&j| needs_slot[j] = true);
        let n_slots = self.slots.len();
        let vacant = memory::collect((0..n_slots).filter(|&slot| !needs_slot[self.slots[slot]]))?;
        self.slots.iter().for_each(|&j| needs_slot[j] = false);

        let entering = memory::collect(features.iter().copied().filter(|&j| needs_slot[j]))?;
        let changed = memory::collect(vacant.into_iter().chain(n_slots..).take(entering.len()))?;
        memory::resize(&mut self.slots, n_slots.max(features.len()), 0)?;
        for (&slot, &j) in changed.iter().zip(&entering) {
            self.slots[slot] = j;
        }
        let values = self.loss.gram(&entering, &self.slots, ctx)?;
        self.hessian.restart(&changed, &values)
    }
}

/// The features of the nonzero weights and then the candidates, and the number of the former.
/// The `pull` of a feature is the size of its correlation with the residual.
pub(super) fn choose_features(
    curvatures: &[f64],
    is_nonzero: impl Fn(usize) -> bool,
    pull: impl Fn(usize) -> f64,
    penalty: Penalty,
) -> Result<(Vec<usize>, usize)> {
    let mut features = Vec::new();
    let mut candidates = Vec::new();
    for (j, &curvature) in curvatures.iter().enumerate() {
        let pull = pull(j);
        if is_nonzero(j) {
            memory::push(&mut features, j)?;
        } else if pull > CANDIDATE_FRACTION * penalty.l1 && curvature > 0.0 {
            let priority = (pull - penalty.l1) / (curvature + penalty.l2).sqrt();
            memory::push(&mut candidates, (priority, j))?;
        }
    }
    let n_nonzeros = features.len();
    candidates.sort_unstable_by(|(a, i), (b, j)| b.total_cmp(a).then(i.cmp(j)));
    candidates.truncate(n_nonzeros.max(MIN_CANDIDATES));
    memory::extend(&mut features, candidates.iter().map(|&(_, j)| j))?;
    Ok((features, n_nonzeros))
}

fn take_step(weights: &mut [f64], features: &[usize], step: &[f64], signs: Signs) {
    for (&j, change) in features.iter().zip(step) {
        weights[j] = signs.clamp(weights[j] + change);
    }
}

pub(super) fn checked_residual(
    loss: &mut impl SquaredLoss,
    weights: &[f64],
    ctx: Context,
) -> Result<Residual> {
    let residual = loss.residual(weights, ctx)?;
    check_overflow("The gradient", &residual.correlations)?;
    check_overflow("The gradient", &residual.errors)?;
    Ok(residual)
}
