//! A piecewise quadratic loss, such as the squared hinge, as a problem for
//! [Newton's method](crate::optim::newton) (Keerthi and DeCoste, 2005).
//!
//! The loss is quadratic while the *active* rows, those on a curved piece, stay the same. A step
//! minimises the penalty plus that quadratic, and is cut short if the true objective disagrees.
//!
//! Where it is affordable the Hessian is kept as a matrix. That costs O(n d²) once, and then
//! O(n d + d³) a step, whatever the scales of the columns. Otherwise a direction comes from the
//! [`RowGram`] of wide dense data, from conjugate gradients with a diagonal preconditioner, or
//! under L1 from the columns of the design.
//!
//! A small Newton decrement is believed only if the Hessian's factor has its digits, and the
//! gradient passes the test of [`RobustDiagonal`]. Otherwise the problem counts as ill-conditioned
//! for good. It then uses an R factor of the rows in place of the Hessian, or that robust diagonal
//! as the preconditioner, and sums the gradient in twice the precision.

use std::borrow::Cow;

use super::hessian::{IncrementalHessian, intercept_ridge};
use super::loss::{Loss, Residuals, RowLoss};
use super::row_gram::{NewtonEquation, RowGram};
use crate::data::RowSelection;
use crate::linalg::design::Design;
use crate::linalg::givens::RFactor;
use crate::optim::active_set::{self, HessianRoot};
use crate::optim::conjugate_gradient::{self, DIAGONAL_FRACTION, DiagonalGuard};
use crate::optim::coordinate_hessian::{ColumnHessian, CoordinateHessian};
use crate::optim::line_search::{LineSearch, LossAlongLine, Step};
use crate::optim::newton::{self, Factorization, Hessian, Limits, NewtonProblem, Point, Proposal};
use crate::optim::penalty::Penalty;
use crate::optim::stationarity::{RobustDiagonal, Tolerance};
use crate::rng::Rng;
use crate::simd::vector::{add_scaled, max_abs};
use crate::{Context, Csr, Matrix, Result, memory};

/// The limits of Newton's method on a piecewise quadratic loss.
pub(super) const PIECEWISE_LIMITS: Limits = Limits {
    noise: 64.0 * f64::EPSILON,
    // Once an outlier leaves the active set, the minimum can be very many steps away.
    max_step: 1e6,
    // One huge target can be most of the objective, and hide gains that are real.
    max_steps_without_gain: None,
    max_small_decrements: Some(50),
};

/// The R factor, which costs several times as much, takes over from an inaccurate Cholesky factor
/// after so many steps, if the end has not come sooner.
pub(super) const MAX_INACCURATE_STEPS: usize = 6;

/// An outlier that a step sends out of the active set may have been holding the other rows back, so
/// the method goes on. Ties can enter and leave for ever, so it does that only this many times.
pub(super) const MAX_DEPARTURES: usize = 8;

/// Conjugate gradients stop when the squared norm of the preconditioned residual has fallen to this
/// fraction, which is thirtyfold in the norm.
const CG_TOLERANCE: f64 = 1e-3;

/// The same under the robust diagonal, where an outlier may be nearly all of that norm.
const ROBUST_CG_TOLERANCE: f64 = 1e-8;

#[derive(Clone, Copy)]
pub(super) struct StoppingRule {
    /// The fraction of the objective that is too small a gain to pursue.
    pub fraction: f64,
    /// An objective above this counts as this.
    pub max_scale: f64,
    /// The most steps, those of earlier runs included.
    pub max_iter: usize,
}

/// What lasts from one run of Newton's method to the next, while the loss changes.
pub(super) struct PrimalSolver<'a> {
    design: Design<'a>,
    penalty: Penalty,
    pub weights: Vec<f64>,
    /// These are updated and never recomputed, so that an outlier's keeps its digits when it is
    /// tiny, as it is on the margin.
    pub residuals: Vec<f64>,
    pub n_iter: usize,
    /// Whether the Hessian is kept as a matrix. At first that is as the design suggests.
    pub keeps_hessian: bool,
    /// It is made by the first run that can use it.
    row_gram: Option<RowGram<'a>>,
    /// Whether an outlier or an offset has been seen to mislead the Hessian.
    is_ill_conditioned: bool,
}

impl<'a> PrimalSolver<'a> {
    pub fn new(
        design: Design<'a>,
        penalty: Penalty,
        targets: &[f64],
        weights: Vec<f64>,
        ctx: Context,
    ) -> Result<Self> {
        let mut residuals = memory::zeros(targets.len())?;
        if weights.iter().any(|&weight| weight != 0.0) {
            design.matvec(&weights, &mut residuals, ctx)?;
        }
        residuals.iter_mut().zip(targets).for_each(|(score, target)| *score = target - *score);
        let keeps_hessian = design.suits_dense_hessian();
        Ok(Self {
            design,
            penalty,
            weights,
            residuals,
            n_iter: 0,
            keeps_hessian,
            row_gram: None,
            is_ill_conditioned: false,
        })
    }

    /// Minimises the penalty plus a `loss`, and returns whether it converged.
    pub fn minimize(
        &mut self,
        loss: &Loss,
        rule: StoppingRule,
        rng: &mut Rng,
        ctx: Context,
    ) -> Result<bool> {
        let Self { design, penalty, .. } = *self;
        let is_plain_l2 = penalty.l1 == 0.0 && penalty.n_penalized == design.width();
        if self.row_gram.is_none() && !self.keeps_hessian && is_plain_l2 && RowGram::suits(design) {
            self.row_gram = Some(RowGram::new(design, ctx)?);
        }
        let mut problem = PiecewiseQuadratic {
            design,
            penalty,
            loss,
            rule,
            form: HessianForm::choose(
                design,
                penalty,
                loss.curvatures.as_slice(),
                self.keeps_hessian,
                ctx,
            )?,
            row_gram: self.row_gram.as_ref(),
            score_changes: memory::zeros(self.residuals.len())?,
            residuals: &mut self.residuals,
            support: Vec::new(),
            active: Vec::new(),
            is_ill_conditioned: self.is_ill_conditioned,
            n_inaccurate_steps: 0,
            guard: DiagonalGuard::default(),
            ctx,
        };
        let objective = problem.loss_at(0.0)? + penalty.value(&self.weights);
        let max_iter = rule.max_iter.saturating_sub(self.n_iter);
        let report =
            newton::minimize(&mut problem, &mut self.weights, objective, max_iter, rng, ctx)?;

        self.is_ill_conditioned = problem.is_ill_conditioned;
        self.n_iter += report.n_iter;
        Ok(report.converged)
    }
}

/// How the Hessian is held during a run.
enum HessianForm<'a> {
    Matrix(IncrementalHessian<'a>),
    /// The columns of the design, for coordinate descent.
    Columns(Csr<f64>),
    /// The same, for the active-set method.
    Root(Csr<f64>),
    /// Not at all: each product is a pass over the active rows.
    Implicit,
}

impl<'a> HessianForm<'a> {
    fn choose(
        design: Design<'a>,
        penalty: Penalty,
        curvatures: &'a [f64],
        keeps_hessian: bool,
        ctx: Context,
    ) -> Result<Self> {
        if keeps_hessian {
            IncrementalHessian::new(design, curvatures).map(Self::Matrix)
        } else if penalty.l1 == 0.0 {
            Ok(Self::Implicit)
        } else if active_set::is_suitable(design, 1)? {
            design.copy_by_columns(ctx).map(Self::Root)
        } else {
            design.copy_by_columns(ctx).map(Self::Columns)
        }
    }

    fn matrix(&self) -> Option<&IncrementalHessian<'a>> {
        match self {
            Self::Matrix(hessian) => Some(hessian),
            _ => None,
        }
    }
}

/// One run of Newton's method.
struct PiecewiseQuadratic<'a> {
    design: Design<'a>,
    penalty: Penalty,
    loss: &'a Loss,
    rule: StoppingRule,
    form: HessianForm<'a>,
    /// It stands in for conjugate gradients until it fails its check.
    row_gram: Option<&'a RowGram<'a>>,
    residuals: &'a mut [f64],
    /// The change in the scores over a whole step.
    score_changes: Vec<f64>,
    /// The rows whose derivative is not zero: the support vectors.
    support: Vec<u32>,
    active: Vec<u32>,
    is_ill_conditioned: bool,
    n_inaccurate_steps: usize,
    guard: DiagonalGuard,
    ctx: Context<'a>,
}

impl PiecewiseQuadratic<'_> {
    #[inline(always)]
    fn derivative(&self, row: usize) -> f64 {
        self.loss.of_row(row).derivative(self.residuals[row])
    }

    fn residuals_at(&self, step: f64) -> Residuals<'_> {
        Residuals { at_start: self.residuals, score_changes: &self.score_changes, step }
    }

    fn robust_diagonal(&self, point: Point) -> Result<RobustDiagonal> {
        let support = RowSelection::List(&self.support);
        let magnitude = |i| self.derivative(i).abs();
        let moments = self.design.absolute_moments(&support, &magnitude, self.ctx)?;
        RobustDiagonal::new(&moments, self.tolerance(point).scale)
    }

    /// Whether every active row is still active after a whole step.
    fn keeps_active_rows(&self) -> bool {
        let stays =
            |i: usize| self.loss.of_row(i).is_active(self.residuals[i] - self.score_changes[i]);
        self.active.iter().all(|&i| stays(i as usize))
    }

    /// The direction by the Gram matrix of the rows, if there is one and it is accurate enough.
    fn solve_by_row_gram(&self, point: Point) -> Result<Option<Vec<f64>>> {
        let Some(row_gram) = self.row_gram else { return Ok(None) };
        let is_linear = |&i: &u32| self.active.binary_search(&i).is_err();
        let linear = memory::collect(self.support.iter().copied().filter(is_linear))?;
        let terms = linear.iter().map(|&i| (i as usize, 0, self.derivative(i as usize)));
        let mut remainder = self.design.transpose_matvec_compensated(1, terms, self.ctx)?;
        add_scaled(&mut remainder, -1.0, point.weights);

        let has_cost = |&i: &u32| self.loss.curvatures[i as usize] > 0.0;
        let active = memory::collect(self.active.iter().copied().filter(has_cost))?;
        let Tolerance { fraction, scale } = self.tolerance(point);
        let equation = NewtonEquation {
            active: &active,
            curvatures: &self.loss.curvatures,
            derivatives: memory::collect(active.iter().map(|&i| self.derivative(i as usize)))?,
            remainder,
            negligible_gain: fraction * scale,
        };
        row_gram.solve(equation, self.ctx)
    }

    /// (H + l2) `vector`, by a pass over the active rows.
    fn penalized_product(&self, vector: &[f64], intercept_ridge: f64) -> Result<Vec<f64>> {
        let curvatures = self.loss.curvatures.as_slice();
        let weigh = |rows: &RowSelection, scores: &mut [f64]| {
            scores.iter_mut().zip(rows.iter()).for_each(|(score, i)| *score *= curvatures[i]);
        };
        let active = RowSelection::List(&self.active);
        let mut product =
            self.design.transpose_matvec(&active, 1, Some(vector), &weigh, self.ctx)?;

        self.penalty.add_l2_gradient(vector, &mut product);
        let first_free = self.penalty.n_penalized;
        add_scaled(&mut product[first_free..], intercept_ridge, &vector[first_free..]);
        Ok(product)
    }
}

impl NewtonProblem for PiecewiseQuadratic<'_> {
    const LIMITS: Limits = PIECEWISE_LIMITS;

    fn penalty(&self) -> Penalty {
        self.penalty
    }

    fn gradient(&mut self) -> Result<Vec<f64>> {
        self.support = self.loss.rows_where(
            self.residuals,
            #[inline(always)]
            |loss, residual| loss.derivative(residual) != 0.0,
        )?;
        self.active = self.loss.rows_where(self.residuals, RowLoss::is_active)?;
        if let HessianForm::Matrix(hessian) = &mut self.form {
            hessian.update(&self.active, self.ctx)?;
        }

        let support = RowSelection::List(&self.support);
        if self.is_ill_conditioned {
            let terms = support.iter().map(|i| (i, 0, -self.derivative(i)));
            return self.design.transpose_matvec_compensated(1, terms, self.ctx);
        }
        let factors = |rows: &RowSelection, out: &mut [f64]| {
            out.iter_mut().zip(rows.iter()).for_each(|(out, i)| *out = -self.derivative(i));
        };
        self.design.transpose_matvec(&support, 1, None, &factors, self.ctx)
    }

    fn set_direction(&mut self, direction: &[f64]) -> Result<()> {
        self.design.matvec(direction, &mut self.score_changes, self.ctx)
    }

    fn tolerance(&self, point: Point) -> Tolerance {
        Tolerance {
            fraction: self.rule.fraction.max(Self::LIMITS.noise),
            scale: point.objective.min(self.rule.max_scale),
        }
    }

    fn confirm_optimum(&mut self, point: Point, proposal: &Proposal) -> Result<bool> {
        let used_r_factor = self.is_ill_conditioned && self.is_small() && self.penalty.l1 == 0.0;
        self.n_inaccurate_steps += usize::from(!proposal.is_accurate);
        self.is_ill_conditioned |= self.n_inaccurate_steps >= MAX_INACCURATE_STEPS;
        if !proposal.is_small {
            return Ok(false);
        }

        let Point { weights, gradient, .. } = point;
        let is_stationary = proposal.is_accurate && {
            let diagonal = self.robust_diagonal(point)?;
            diagonal.is_stationary(gradient, weights, None, self.penalty, proposal.tolerance)
        };
        let is_early = proposal.n_small_decrements <= MAX_DEPARTURES;
        if is_stationary && self.guard.objects() {
            return Ok(false);
        }
        if is_stationary {
            // Only an exact direction tells which rows are about to leave.
            let is_exact = matches!(self.form, HessianForm::Matrix(_) | HessianForm::Root(_))
                || self.row_gram.is_some();
            let heeds_departures = is_exact && is_early;
            return Ok(!heeds_departures || self.keeps_active_rows());
        }

        // If no row leaves, a step from the R factor hides nothing. What is left of the gradient is
        // then the last digit of an outlier's residual.
        self.is_ill_conditioned = true;
        Ok(used_r_factor && !is_early && self.keeps_active_rows())
    }

    fn line_search(&self, is_optimal: bool) -> LineSearch {
        if is_optimal { LineSearch::WholeOrNone } else { LineSearch::WholeOrExact }
    }

    fn accept(&mut self, _weights: &mut [f64], step: Step, _proposal: &Proposal) -> f64 {
        add_scaled(self.residuals, -step.length, &self.score_changes);
        step.objective
    }
}

impl Hessian for PiecewiseQuadratic<'_> {
    fn is_small(&self) -> bool {
        self.form.matrix().is_some()
    }

    fn is_ill_conditioned(&self) -> bool {
        self.is_ill_conditioned
    }

    fn r_factor(&self) -> Result<Option<RFactor>> {
        let Some(hessian) = self.form.matrix() else { return Ok(None) };
        hessian.r_factor(&self.active, self.penalty, self.ctx).map(Some)
    }

    fn cholesky(&self) -> Result<Option<Factorization>> {
        self.form.matrix().map(|hessian| hessian.cholesky(self.penalty, self.ctx)).transpose()
    }

    fn conjugate_gradients(&mut self, point: Point) -> Result<Option<Vec<f64>>> {
        if let Some(direction) = self.solve_by_row_gram(point)? {
            return Ok(Some(direction));
        }
        self.row_gram = None;

        let width = self.design.width();
        let curvatures = self.loss.curvatures.as_slice();
        let (diagonal, tolerance) = if self.is_ill_conditioned {
            (self.robust_diagonal(point)?.curvatures, ROBUST_CG_TOLERANCE)
        } else {
            let active = RowSelection::List(&self.active);
            let mut moments =
                self.design.column_moments(&active, 1, &|i, _| curvatures[i], self.ctx)?;
            moments.drain(..width);
            (moments, CG_TOLERANCE)
        };
        let overstatement = 1.0 + DIAGONAL_FRACTION * max_abs(&diagonal);
        let tolerance = tolerance * self.guard.tightening(overstatement);

        let precondition = |residual: &[f64]| {
            let pairs = residual.iter().zip(&diagonal);
            memory::collect(pairs.map(|(r, h)| r / (1.0 + DIAGONAL_FRACTION * h)))
        };
        let intercept_ridge = intercept_ridge(curvatures);
        let product = |vector: &[f64]| self.penalized_product(vector, intercept_ridge);
        let mut threshold = None;
        let is_done = |now: &conjugate_gradient::Progress| {
            let threshold = *threshold.get_or_insert(tolerance * now.squared_norm);
            now.squared_norm <= threshold || now.n_steps == 2 * width
        };
        conjugate_gradient::solve(point.negative_gradient()?, product, precondition, is_done)
            .map(Some)
    }

    fn square_root(&mut self) -> Result<Option<HessianRoot<'_>>> {
        let HessianForm::Root(columns) = &self.form else { return Ok(None) };
        let mut blocks = memory::zeros(self.residuals.len())?;
        for i in self.active.iter().map(|&i| i as usize) {
            blocks[i] = self.loss.curvatures[i].sqrt();
        }
        Ok(Some(HessianRoot { columns: columns.view(), n_outputs: 1, blocks }))
    }

    fn columns(&mut self) -> Result<Option<impl CoordinateHessian>> {
        let HessianForm::Columns(columns) = &self.form else { return Ok(None) };
        ColumnHessian::new(columns.view(), &self.active, self.loss.curvatures.as_slice()).map(Some)
    }

    fn dense(&self) -> Result<Option<Cow<'_, Matrix<f64>>>> {
        Ok(self.form.matrix().map(|hessian| Cow::Borrowed(hessian.upper())))
    }
}

impl LossAlongLine for PiecewiseQuadratic<'_> {
    fn loss_at(&mut self, step: f64) -> Result<f64> {
        self.loss.sum(
            self.residuals_at(step),
            #[inline(always)]
            |loss, residual, _| loss.value(residual),
            self.ctx,
        )
    }

    fn derivative_at(&mut self, step: f64) -> Result<f64> {
        self.loss.sum(
            self.residuals_at(step),
            #[inline(always)]
            |loss, residual, change| -loss.derivative(residual) * change,
            self.ctx,
        )
    }
}
