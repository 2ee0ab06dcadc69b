//! Solves one target on one sample, for each penalty of a path in turn.
//!
//! Coordinate descent goes first, and checks its own answer. If rounding keeps it from the optimum,
//! or from telling whether it is there, the rest of the path is solved from a factor of the rows.

use super::columns::ColumnLoss;
use super::factored::FactoredLoss;
use super::gram::{GramLoss, Products};
use super::model::Solution;
use super::params::Params;
use super::sample::Sample;
use crate::optim::duality_gap::Certificate;
use crate::optim::penalty::Penalty;
use crate::optim::working_set::{Stopping, WorkingSetSolver};
use crate::{Context, Result, memory};

enum Descent<'a> {
    Gram(WorkingSetSolver<GramLoss<'a>>),
    Columns(WorkingSetSolver<ColumnLoss<'a>>),
}

/// Evaluates an expression with the solver inside a [`Descent`].
macro_rules! with_solver {
    ($descent:expr, $solver:ident => $body:expr) => {
        match $descent {
            Descent::Gram($solver) => $body,
            Descent::Columns($solver) => $body,
        }
    };
}

pub(super) struct PathSolver<'a> {
    sample: &'a Sample<'a>,
    target: usize,
    params: Params,
    descent: Descent<'a>,
    factored: Option<FactoredLoss>,
    /// The coefficients of the last solve, and then its intercept.
    weights: Vec<f64>,
}

impl<'a> PathSolver<'a> {
    /// It starts from `start`, or from zero. Any `products` are those of the `sample`.
    pub fn new(
        sample: &'a Sample<'a>,
        products: Option<&'a Products>,
        target: usize,
        start: Option<&[f64]>,
        params: Params,
        ctx: Context,
    ) -> Result<Self> {
        let signs = params.signs();
        let initial = |j: usize| start.map_or(0.0, |start| signs.clamp(start[j]));
        let start = memory::collect((0..sample.data.n_features()).map(initial))?;
        let descent = if let Some(products) = products {
            let loss = GramLoss::new(products, target, params.fit_intercept)?;
            Descent::Gram(WorkingSetSolver::new(loss, start, signs, ctx)?)
        } else {
            let loss = ColumnLoss::new(sample, target, ctx)?;
            Descent::Columns(WorkingSetSolver::new(loss, start, signs, ctx)?)
        };
        Ok(Self { sample, target, params, descent, factored: None, weights: Vec::new() })
    }

    /// The least L1 penalty that keeps every coefficient at zero, for a solver that is at zero.
    pub fn max_l1(&self) -> f64 {
        let residual = with_solver!(&self.descent, solver => solver.residual());
        let pulls = residual.correlations.iter().map(|&c| self.params.signs().clamp(c).abs());
        let significant = pulls.zip(&residual.errors).filter(|&(pull, &error)| pull > error);
        significant.map(|(pull, _)| pull).fold(0.0, f64::max) / self.sample.total_weight
    }

    pub fn solve(&mut self, alpha: f64, ctx: Context) -> Result<Solution> {
        let Params { tol, max_iter, .. } = self.params;
        let stopping = Stopping { tol, max_rounds: max_iter };
        let d = self.sample.data.n_features();
        let penalty = self.params.penalty(alpha, self.sample.total_weight, d);

        let mut n_rounds = 0;
        if self.factored.is_none() {
            let certificate;
            (certificate, n_rounds) = self.descend(penalty, stopping, ctx)?;
            let is_within = certificate.is_within(tol);
            let is_sure = is_within && !certificate.is_blurred();
            if is_sure || (!is_within && n_rounds == max_iter) {
                return self.solution(certificate, n_rounds, is_sure);
            }
            // With no penalty every test is blurred, and that matters only beside an outlier.
            let design = self.sample.data.design();
            if !penalty.is_zero() || design.has_outlier_row()? {
                self.factored = FactoredLoss::new(self.sample, self.target, ctx)?;
            }
            if self.factored.is_none() {
                let converged = is_within && !design.has_outlier_row()?;
                return self.solution(certificate, n_rounds, converged);
            }
        }

        let factored = self.factored.as_ref().expect("coordinate descent has handed over");
        let (certificate, n_solves) =
            factored.solve(&mut self.weights, penalty, self.params.signs(), stopping, ctx)?;
        self.solution(certificate, (n_rounds + n_solves).min(max_iter), certificate.is_within(tol))
    }

    fn descend(
        &mut self,
        penalty: Penalty,
        stopping: Stopping,
        ctx: Context,
    ) -> Result<(Certificate, usize)> {
        with_solver!(&mut self.descent, solver => {
            let outcome = solver.solve(penalty, stopping, ctx)?;
            let intercept = solver.loss().centering.intercept(solver.weights());
            self.weights = memory::collect(solver.weights().iter().copied().chain([intercept]))?;
            Ok(outcome)
        })
    }

    fn solution(
        &self,
        certificate: Certificate,
        n_iter: usize,
        converged: bool,
    ) -> Result<Solution> {
        let d = self.sample.data.n_features();
        Ok(Solution {
            coefficients: memory::copy(&self.weights[..d])?,
            shifted_intercept: self.weights[d],
            dual_gap: certificate.gap / self.sample.total_weight,
            n_iter,
            converged,
        })
    }
}
