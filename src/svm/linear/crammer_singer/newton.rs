//! Crammer and Singer's loss with its corners rounded off, as a problem for
//! [Newton's method](crate::optim::newton).
//!
//! A row has a residual and a dual variable for each wrong class. Its dual variables are C times
//! the [`project`]ion of its residuals, which makes the loss piecewise quadratic. A Newton step
//! costs O(k d) for each row, O(d²) for each pair of classes in an active row, and O(k³ d³).

use super::hessian::{self, ActiveRow};
use super::problem::MulticlassProblem;
use super::simplex::project;
use crate::linalg::givens::RFactor;
use crate::optim::line_search::{LineSearch, LossAlongLine, Step};
use crate::optim::newton::{
    self, Factorization, Hessian, Limits, NewtonProblem, Point, Proposal, Report,
};
use crate::optim::penalty::Penalty;
use crate::optim::stationarity::Tolerance;
use crate::rng::Rng;
use crate::simd::vector::add_scaled;
use crate::svm::linear::multipliers::INNER_TOLERANCE;
use crate::svm::linear::newton::{MAX_DEPARTURES, MAX_INACCURATE_STEPS, PIECEWISE_LIMITS};
use crate::{Context, Result, memory};

pub(super) struct SmoothedMulticlassLoss<'a> {
    pub problem: MulticlassProblem<'a>,
    /// For each row and class, 1 + its score - the score of the row's own class, plus the shift
    /// that its multiplier gives. That of the own class is -∞. They are updated from step to step.
    pub residuals: Vec<f64>,
    /// The width over which the corners of the loss are rounded off.
    pub band: f64,
    /// The change in the residuals over a whole step.
    residual_changes: Vec<f64>,
    active_rows: Vec<ActiveRow>,
    n_inaccurate_steps: usize,
    /// How often, in this run, a small decrement has been checked for rows that leave.
    n_departure_checks: usize,
    ctx: Context<'a>,
}

impl<'a> SmoothedMulticlassLoss<'a> {
    /// The loss at weights of zero, with a band that has every residual inside it.
    pub fn new(problem: MulticlassProblem<'a>, ctx: Context<'a>) -> Result<Self> {
        let MulticlassProblem { labels, n_classes, .. } = problem;
        let mut residuals = memory::filled(1.0, labels.len() * n_classes)?;
        for (residuals, &own) in residuals.chunks_exact_mut(n_classes).zip(labels) {
            residuals[own as usize] = f64::NEG_INFINITY;
        }
        Ok(Self {
            problem,
            band: n_classes as f64,
            residual_changes: memory::zeros(residuals.len())?,
            residuals,
            active_rows: Vec::new(),
            n_inaccurate_steps: 0,
            n_departure_checks: 0,
            ctx,
        })
    }

    /// Runs Newton's method from the `weights`, which the residuals must match.
    pub fn minimize(&mut self, weights: &mut [f64], max_iter: usize) -> Result<Report> {
        self.n_departure_checks = 0;
        let objective = self.loss_at(0.0)? + self.penalty().value(weights);
        let ctx = self.ctx;
        newton::minimize(self, weights, objective, max_iter, &mut Rng::new(0), ctx)
    }

    /// Sets `row` to the state of row `i` after a `step` along the line.
    fn project_row(&self, i: usize, step: f64, row: &mut ProjectedRow) {
        let k = self.problem.n_classes;
        let residuals = &self.residuals[i * k..][..k];
        let changes = &self.residual_changes[i * k..][..k];
        for ((moved, residual), change) in row.residuals.iter_mut().zip(residuals).zip(changes) {
            *moved = residual + step * change;
        }
        row.is_at_bound = project(&row.residuals, self.band, &mut row.fractions);
    }

    /// Whether a whole step leaves every active row with all the curvature that it has.
    fn keeps_active_rows(&self) -> bool {
        let mut row = ProjectedRow::new(self.problem.n_classes);
        self.active_rows.iter().all(|active| {
            self.project_row(active.row as usize, 1.0, &mut row);
            let reaches_bound = row.is_at_bound && !active.is_at_bound;
            !reaches_bound && active.violators.iter().all(|&class| row.fractions[class] > 0.0)
        })
    }
}

/// One row at some point of the line.
struct ProjectedRow {
    residuals: Vec<f64>,
    /// Its dual variables, as fractions of C.
    fractions: Vec<f64>,
    /// Whether those add up to 1.
    is_at_bound: bool,
}

impl ProjectedRow {
    fn new(n_classes: usize) -> Self {
        let zeros = vec![0.0; n_classes];
        Self { residuals: zeros.clone(), fractions: zeros, is_at_bound: false }
    }

    /// The classes whose dual variables are not zero.
    fn violators(&self) -> impl Iterator<Item = usize> {
        (0..self.fractions.len()).filter(|&class| self.fractions[class] > 0.0)
    }
}

impl NewtonProblem for SmoothedMulticlassLoss<'_> {
    // Small decrements need no limit: the R factor and the limit on departures soon end them.
    const LIMITS: Limits = Limits { max_small_decrements: None, ..PIECEWISE_LIMITS };

    fn penalty(&self) -> Penalty {
        Penalty { l1: 0.0, l2: 1.0, n_penalized: self.problem.n_weights() }
    }

    fn gradient(&mut self) -> Result<Vec<f64>> {
        let problem = self.problem;
        let mut terms = Vec::new();
        let mut row = ProjectedRow::new(problem.n_classes);
        self.active_rows.clear();

        for i in problem.weighted_rows() {
            self.project_row(i, 0.0, &mut row);
            let cost = problem.costs[i];
            let own = problem.labels[i] as usize;
            let violators: Vec<usize> = row.violators().collect();
            for &class in &violators {
                let dual = cost * row.fractions[class];
                memory::extend(&mut terms, [(i, class, dual), (i, own, -dual)])?;
            }

            // The loss of a lone violator at the bound is linear.
            let is_at_bound = row.is_at_bound;
            if violators.len() > usize::from(is_at_bound) {
                let divisor = if is_at_bound { violators.len() as f64 } else { 1.0 };
                let curvature = cost / (self.band * divisor);
                let active = ActiveRow { row: i as u32, violators, is_at_bound, curvature };
                memory::push(&mut self.active_rows, active)?;
            }
        }
        problem.design.transpose_matvec_compensated(problem.n_classes, terms.into_iter(), self.ctx)
    }

    fn set_direction(&mut self, direction: &[f64]) -> Result<()> {
        let MulticlassProblem { design, labels, .. } = self.problem;
        design.matvec_relative_to_label(direction, labels, &mut self.residual_changes, self.ctx)
    }

    fn tolerance(&self, point: Point) -> Tolerance {
        Tolerance { fraction: INNER_TOLERANCE, scale: point.objective }
    }

    fn confirm_optimum(&mut self, _point: Point, proposal: &Proposal) -> Result<bool> {
        self.n_inaccurate_steps += usize::from(!proposal.is_accurate);
        if !(proposal.is_small && proposal.is_accurate) {
            return Ok(false);
        }

        // An outlier can leave once for each class.
        self.n_departure_checks += 1;
        let heeds_departures = self.n_departure_checks <= MAX_DEPARTURES * self.problem.n_classes;
        Ok(!heeds_departures || self.keeps_active_rows())
    }

    /// The exact search is cheap beside the factorisation, so every step has it.
    fn line_search(&self, _is_optimal: bool) -> LineSearch {
        LineSearch::Exact
    }

    fn accept(&mut self, _weights: &mut [f64], step: Step, _proposal: &Proposal) -> f64 {
        add_scaled(&mut self.residuals, step.length, &self.residual_changes);
        step.objective
    }
}

impl Hessian for SmoothedMulticlassLoss<'_> {
    fn is_small(&self) -> bool {
        true
    }

    fn is_ill_conditioned(&self) -> bool {
        self.n_inaccurate_steps >= MAX_INACCURATE_STEPS
    }

    fn r_factor(&self) -> Result<Option<RFactor>> {
        hessian::r_factor(self.problem, &self.active_rows, self.ctx).map(Some)
    }

    fn cholesky(&self) -> Result<Option<Factorization>> {
        hessian::cholesky(self.problem, &self.active_rows, self.ctx).map(Some)
    }
}

impl LossAlongLine for SmoothedMulticlassLoss<'_> {
    fn loss_at(&mut self, step: f64) -> Result<f64> {
        let mut row = ProjectedRow::new(self.problem.n_classes);
        let mut loss = 0.0;
        for i in self.problem.weighted_rows() {
            self.project_row(i, step, &mut row);
            for class in row.violators() {
                let fraction = row.fractions[class];
                let dual = self.problem.costs[i] * fraction;
                loss += dual * (row.residuals[class] - 0.5 * self.band * fraction);
            }
        }
        Ok(loss)
    }

    fn derivative_at(&mut self, step: f64) -> Result<f64> {
        self.ctx.check_interrupt()?;
        let k = self.problem.n_classes;
        let mut row = ProjectedRow::new(k);
        let mut derivative = 0.0;
        for i in self.problem.weighted_rows() {
            self.project_row(i, step, &mut row);
            let pairs = row.fractions.iter().zip(&self.residual_changes[i * k..][..k]);
            derivative += self.problem.costs[i] * pairs.map(|(p, change)| p * change).sum::<f64>();
        }
        Ok(derivative)
    }
}
