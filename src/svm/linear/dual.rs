//! Dual coordinate descent for a single machine (Hsieh and others, 2008; Ho and Lin, 2012), at
//! O(nonzeros) a pass.
//!
//! The dual is to minimise ½ βᵀ (Q + D) β - yᵀ β + ε Σ |β|, where Q is the Gram matrix of the rows.
//! For the hinge, D = 0 and |β| <= C. For the squared hinge, D = 1 / 2C and |β| has no bound. In a
//! classification, ε is 0 and β has the sign of y. The weights w = Σ β a are kept alongside, so
//! that a partial derivative costs one dot product.
//!
//! Each *round* checks the optimality conditions of all rows, in one parallel product, and then
//! runs [`Descent`] on the *working set*: the rows that are not firmly at a bound. Once a round of
//! plain passes has missed its goal, the later rounds are accelerated. The restart at each round
//! makes that converge linearly, and the rounds lengthen because the best period is unknown (Fercoq
//! and Qu, 2020).

use super::descent::{Coordinate, Descent, Terms};
use super::model::Solution;
use super::multipliers::keeps_hessian;
use crate::error::check_overflow;
use crate::linalg::design::Design;
use crate::optim::penalty::soft_threshold;
use crate::rng::Rng;
use crate::simd::vector::dot_product;
use crate::{Context, Result, memory};

/// A round aims for this fraction of the violation that it began with. Polishing further is wasted
/// if the working set is wrong.
const GOAL_FRACTION: f64 = 0.05;

/// The most work of a plain round, in passes over its working set.
const PLAIN_PASSES: usize = 16;

/// The passes of the first accelerated round, and their growth from one round to the next. On
/// regressions of TF-IDF rows, a fixed period of 30 was faster on easy problems and slower on hard.
const FIRST_PERIOD: f64 = 16.0;
const PERIOD_GROWTH: f64 = 1.3;

/// Acceleration leaves variables just inside their bounds, and these plain passes put them back.
const SETTLING_PASSES: usize = 3;

/// A duality gap under this fraction of the objective shows that the method suits the data. On
/// badly scaled columns the fraction stays near 1. It is a heuristic.
const SMALL_GAP: f64 = 0.02;

/// The passes that a squared hinge is allowed. Well-scaled sparse data needs half as many.
const SQUARED_HINGE_PASSES: usize = 120;

/// The most passes on a hinge while the duality gap is large.
const HINGE_PASSES: usize = 300;

/// The most while it is small, if each Newton step would take hundreds of passes of conjugate
/// gradients.
const HINGE_PASSES_WITHOUT_HESSIAN: usize = 20_000;

/// With a Hessian, the method of multipliers costs about this many passes, and as many as its
/// factorisations take: a hundred, of width³ / 3 multiply-adds, at ten times the rate of a pass.
const MULTIPLIER_PASSES: usize = 60;

/// Up to this width, the whole method of multipliers costs about as much as the fewest passes that
/// solve a hinge. It is a heuristic.
const MAX_WIDTH_FOR_MULTIPLIERS_ALONE: usize = 128;

#[derive(Clone, Copy)]
pub(super) enum HingeKind {
    Linear,
    Squared,
}

/// When to give up. Work is counted in passes over all the rows.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    pub rounds: usize,
    pub passes: usize,
    /// The passes that are allowed while the duality gap is small.
    pub passes_near_optimum: usize,
}

#[derive(Clone, Copy)]
pub(super) struct DualProblem<'a> {
    pub design: Design<'a>,
    /// Each row's y, which in a classification is ±1.
    pub targets: &'a [f64],
    /// The ε of a regression, or `None` for a classification.
    pub tube: Option<f64>,
    /// Each row's C.
    pub costs: &'a [f64],
    pub kind: HingeKind,
}

impl DualProblem<'_> {
    /// What is worth spending before a second-order method takes over, within `max_rounds`.
    pub fn budget(self, max_rounds: usize) -> Budget {
        let design = self.design;
        let (passes, passes_near_optimum) = match self.kind {
            HingeKind::Squared if design.suits_dense_hessian() => (0, 0),
            HingeKind::Squared => (SQUARED_HINGE_PASSES, SQUARED_HINGE_PASSES),
            HingeKind::Linear if design.width() <= MAX_WIDTH_FOR_MULTIPLIERS_ALONE => (0, 0),
            HingeKind::Linear if keeps_hessian(design) => {
                let pass_cost = design.x.n_rows() * design.x.row_cost();
                let passes = MULTIPLIER_PASSES + 3 * design.width().pow(3) / pass_cost;
                (passes.min(HINGE_PASSES), passes)
            }
            HingeKind::Linear => (HINGE_PASSES, HINGE_PASSES_WITHOUT_HESSIAN),
        };
        Budget { rounds: max_rounds, passes, passes_near_optimum }
    }

    /// Runs until no optimality condition is violated by more than `tol`, or the `budget` is spent.
    /// An iteration is a round.
    pub fn solve(self, tol: f64, budget: Budget, rng: &mut Rng, ctx: Context) -> Result<Solution> {
        if budget.passes == 0 {
            return Solution::zeros(self.design.width());
        }

        let n_rows = self.targets.len();
        let terms = Terms {
            epsilon: self.tube.unwrap_or(0.0),
            is_signed: self.tube.is_none(),
            is_squared: matches!(self.kind, HingeKind::Squared),
        };
        let mut coordinates = self.coordinates()?;
        let mut scores = memory::zeros(n_rows)?;
        let mut descent = Descent::new(self.design, terms, rng, ctx)?;
        let mut period: Option<f64> = None;
        let mut n_iter = 0;
        loop {
            let violation_of = |own: &Coordinate| terms.violation(own, scores[own.row as usize]);
            let violation = coordinates.iter().map(violation_of).fold(0.0, f64::max);
            let n_passes = descent.n_visits / n_rows;
            let is_spent = n_iter >= budget.rounds
                || n_passes >= budget.passes_near_optimum
                || (n_passes >= budget.passes
                    && !has_small_gap(&coordinates, terms, &scores, &descent.weights));
            if violation <= tol || is_spent {
                let converged = violation <= tol;
                return Ok(Solution { weights: descent.weights, n_iter, converged });
            }

            let is_working = |own: &Coordinate| !Terms::is_firm(violation_of(own), violation);
            let working_set = move_to_front(&mut coordinates, is_working);
            let goal = (GOAL_FRACTION * violation).max(tol / 2.0);
            if let Some(period) = &mut period {
                descent.accelerate(working_set, *period as usize)?;
                descent.descend(working_set, goal, SETTLING_PASSES)?;
                *period *= PERIOD_GROWTH;
            } else if !descent.descend(working_set, goal, PLAIN_PASSES)? {
                period = Some(FIRST_PERIOD);
            }

            // A check counts as a pass, so that rounds on tiny working sets spend the budget too.
            self.design.matvec(&descent.weights, &mut scores, ctx)?;
            check_overflow("A coefficient", &descent.weights)?;
            descent.n_visits += n_rows;
            n_iter += 1;
        }
    }

    /// The variable of each row whose cost is not zero, at β = 0.
    fn coordinates(&self) -> Result<Vec<Coordinate>> {
        let squared_norms = self.design.squared_row_norms()?;
        let mut coordinates = memory::with_capacity(self.costs.len())?;
        for (row, &cost) in self.costs.iter().enumerate().filter(|(_, cost)| **cost > 0.0) {
            coordinates.push(Coordinate::new(row, self.targets[row], cost, squared_norms[row]));
        }
        let largest = coordinates.iter().map(|own| own.squared_norm).fold(0.0, f64::max);
        check_overflow("The length of a row", &[largest])?;
        Ok(coordinates)
    }
}

/// Whether the duality gap of a hinge loss is a small part of its objective.
fn has_small_gap(
    coordinates: &[Coordinate],
    terms: Terms,
    scores: &[f64],
    weights: &[f64],
) -> bool {
    let mut objective = 0.5 * dot_product(weights, weights);
    let mut gap = 0.0;
    for own in coordinates {
        let residual = own.target - scores[own.row as usize];
        let excess = soft_threshold(residual, terms.epsilon);
        let (low, high) = terms.bounds(own);
        let loss = (low * excess).max(high * excess);
        objective += loss;
        gap += loss - own.beta * residual + terms.epsilon * own.beta.abs();
    }
    gap <= SMALL_GAP * objective
}

/// Moves the `items` that pass a test to the front, and returns those.
fn move_to_front<T>(items: &mut [T], passes: impl Fn(&T) -> bool) -> &mut [T] {
    let mut len = 0;
    for position in 0..items.len() {
        if passes(&items[position]) {
            items.swap(len, position);
            len += 1;
        }
    }
    &mut items[..len]
}
