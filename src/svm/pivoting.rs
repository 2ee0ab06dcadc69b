//! An active-set method for the duals of [ν-machines](super::nu) (Scheinberg, 2006), which takes
//! over where SMO is slow. It is called *pivoting* here, since shrinking has an active set too.
//!
//! SMO moves two variables at a time, and so crawls where the kernel is nearly singular: on few
//! features, and above all where the margin is narrow or zero. This method keeps a *basis* of
//! variables, and minimises over all of them at once by a Newton step. A variable leaves the basis
//! when a step takes it to its bound, and the worst violator of the KKT conditions enters. The
//! others stay where they are, at a bound or not. The conditioning of the kernel does not matter.
//!
//! One variable of each group is its *anchor*, which moves so as to keep the group's sum. A step
//! with k variables in the basis costs O(n k + k²), and k is at most about the rank of the kernel.
//! That may be large, so the two methods take turns, with equal budgets that double.

use super::dual::{Dual, ROUNDING};
use super::kernel_matrix::KernelMatrix;
use super::solver::Solver;
use super::strips::Strips;
use super::working_set::working_set_size;
use crate::error::check_overflow;
use crate::linalg::UpdatableCholesky;
use crate::simd::vector::add_scaled;
use crate::{Context, Result, memory};

// These constants are heuristics.

/// SMO's first turn has this many steps for each variable, which solves most problems.
const FIRST_STEPS_PER_VARIABLE: u64 = 5;

/// The least work in a turn of pivoting, in multiply-adds. It is enough to solve a tiny problem.
const MIN_WORK: usize = 1_000_000;

/// The work in a step of either method, whatever the size of the problem.
const STEP_OVERHEAD: usize = 1000;

/// Rounding may leave a member in violation after a step. If this many more steps do not correct
/// that, the turn ends.
const MAX_CORRECTIONS: usize = 16;

/// An anchor's kernel values are part of every entry of the Hessian, and an outlier's would swamp
/// them. So it gives way to a variable whose K(a, a) is this many times smaller.
const MAX_ANCHOR_RATIO: f64 = 1e4;

/// Where the Hessian is not positive definite, the shift of its diagonal grows by this factor.
const SHIFT_GROWTH: f64 = 16.0;

/// A variable of the basis.
struct Member {
    variable: usize,
    group: usize,
    /// Its kernel with every variable.
    column: Vec<f64>,
}

impl Member {
    fn magnitude(&self) -> f64 {
        self.column[self.variable].abs()
    }
}

/// The state that lasts from turn to turn. It stays valid whatever happens to β in between.
pub(super) struct Pivoting<'a> {
    matrix: &'a KernelMatrix<'a>,
    /// The most members whose columns fit in memory.
    capacity: usize,
    /// The length of SMO's current turn, and the steps that are left of it.
    turn_steps: u64,
    smo_steps_left: u64,
    anchors: [Option<Member>; 2],
    /// The rest of the basis.
    members: Vec<Member>,
    /// The Hessian with respect to the `members`, each of which moves against its anchor.
    hessian: UpdatableCholesky,
}

impl<'a> Pivoting<'a> {
    /// An empty basis for a problem of `n_variables`, which may grow to half of `cache_bytes`.
    pub fn new(matrix: &'a KernelMatrix<'a>, n_variables: usize, cache_bytes: usize) -> Self {
        let turn_steps = FIRST_STEPS_PER_VARIABLE * n_variables as u64;
        Self {
            matrix,
            capacity: cache_bytes / 2 / size_of::<f64>() / n_variables,
            turn_steps,
            smo_steps_left: turn_steps,
            anchors: [None, None],
            members: Vec::new(),
            hessian: UpdatableCholesky::default(),
        }
    }

    /// Takes turns with the `solver`, until the gap is at most `tol`, or is only rounding, or no step
    /// is left to take. The `dual` must have finite bounds, and no ε.
    pub fn optimise(
        &mut self,
        solver: &mut Solver,
        dual: &mut Dual,
        tol: f64,
        ctx: Context,
    ) -> Result<()> {
        loop {
            let mut is_smo_stalled = false;
            if self.smo_steps_left > 0 {
                self.smo_steps_left -= solver.optimise_within(dual, tol, self.smo_steps_left)?;
                is_smo_stalled = self.smo_steps_left > 0;
                if dual.kkt_bounds().gap() <= tol {
                    return Ok(());
                }
            }
            let is_solved = self.take_turn(solver, dual, tol, ctx)?;
            if is_solved || is_smo_stalled || solver.steps_left == 0 {
                return Ok(());
            }
            if self.is_lost_in_rounding(dual, tol, ctx)? {
                return Ok(());
            }
            self.turn_steps = self.turn_steps.saturating_mul(2);
            self.smo_steps_left = self.turn_steps;
        }
    }

    /// Pivots for about as long as SMO's turn took. Returns whether the gap is at most `tol`.
    fn take_turn(
        &mut self,
        solver: &mut Solver,
        dual: &mut Dual,
        tol: f64,
        ctx: Context,
    ) -> Result<bool> {
        let n = dual.len();
        let smo_step_work = STEP_OVERHEAD + 4 * working_set_size(n) + n;
        let budget = (self.turn_steps as usize).saturating_mul(smo_step_work).max(MIN_WORK);

        let mut work = 0;
        let mut next_check = MIN_WORK;
        let mut n_corrections = 0;
        let mut direction = Vec::new();
        let mut is_at_minimum = self.members.is_empty();
        while work < budget && solver.steps_left > 0 && self.members.len() < self.capacity {
            if work >= next_check {
                ctx.check_interrupt()?;
                next_check = work + MIN_WORK;
            }
            if is_at_minimum {
                let Some(variable) = self.worst_violator(dual, tol) else { return Ok(true) };
                if self.basis().all(|member| member.variable != variable) {
                    self.enter(self.new_member(dual, variable, ctx)?)?;
                    work += n * self.matrix.cost();
                    n_corrections = 0;
                } else if n_corrections == MAX_CORRECTIONS {
                    break;
                } else {
                    n_corrections += 1;
                }
            }
            is_at_minimum = self.step(dual, &mut direction)?;
            work += STEP_OVERHEAD + self.members.len() * (n + 4 * self.members.len());
            solver.count_steps(1);
        }
        Ok(false)
    }

    /// Whether the gap is within the rounding error of a residual that the next step would use. That
    /// can be far above `tol` where the terms of outliers cancel.
    fn is_lost_in_rounding(&self, dual: &Dual, tol: f64, ctx: Context) -> Result<bool> {
        let Some(variable) = self.worst_violator(dual, tol) else { return Ok(true) };
        let violator = self.new_member(dual, variable, ctx)?;
        let gap = dual.kkt_bounds().gap();
        Ok(self.basis().chain([&violator]).any(|member| {
            let terms = member.column.iter().zip(&dual.beta).map(|(k, beta)| (k * beta).abs());
            gap <= f64::EPSILON * terms.sum::<f64>()
        }))
    }

    fn basis(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().chain(self.anchors.iter().flatten())
    }

    fn anchor(&self, group: usize) -> &Member {
        self.anchors[group].as_ref().expect("a group with members has an anchor")
    }

    /// Of the pair that violates the KKT conditions most, the variable that is further from its
    /// anchor. It is `None` if the gap is at most `tol`.
    fn worst_violator(&self, dual: &Dual, tol: f64) -> Option<usize> {
        let bounds = dual.kkt_bounds();
        if bounds.gap() <= tol {
            return None;
        }
        let group = usize::from(bounds.0[1].gap() > bounds.0[0].gap());
        let bounds = bounds.0[group];
        let middle = bounds.lower.midpoint(bounds.upper);
        let is_rising =
            self.anchors[group].as_ref().is_none_or(|own| dual.residual[own.variable] < middle);
        let residual = if is_rising { bounds.lower } else { bounds.upper };
        let limits = if is_rising { &dual.high } else { &dual.low };
        (0..dual.len()).find(|&i| {
            dual.residual[i] == residual && dual.group(i) == group && dual.beta[i] != limits[i]
        })
    }

    fn new_member(&self, dual: &Dual, variable: usize, ctx: Context) -> Result<Member> {
        let mut column = memory::zeros(dual.len())?;
        let rows = &Strips::of(&dual.rows);
        self.matrix.subtract_product(rows, &[dual.rows[variable]], &[-1.0], &mut column, ctx)?;
        Ok(Member { variable, group: dual.group(variable), column })
    }

    fn enter(&mut self, member: Member) -> Result<()> {
        match &mut self.anchors[member.group] {
            anchor @ None => *anchor = Some(member),
            Some(anchor) if anchor.magnitude() > MAX_ANCHOR_RATIO * member.magnitude() => {
                self.members.push(std::mem::replace(anchor, member));
                self.factorise()?;
            }
            Some(_) => self.push(member)?,
        }
        Ok(())
    }

    /// Adds a `member`, and its row of the Hessian.
    ///
    /// The diagonal is shifted by its rounding error. So along a direction with no curvature, the
    /// step is long but finite, and ends at a bound. An indefinite kernel needs a larger shift.
    fn push(&mut self, member: Member) -> Result<()> {
        let anchor = self.anchor(member.group);
        let difference = |i: usize| member.column[i] - anchor.column[i];
        let entry = |other: &Member| {
            difference(other.variable) - difference(self.anchor(other.group).variable)
        };
        let diagonal = entry(&member);
        let row = memory::collect(self.members.iter().map(entry))?;

        let mut shift = ROUNDING * (member.magnitude() + anchor.magnitude()) + f64::MIN_POSITIVE;
        while shift.is_finite() {
            if self.hessian.push(memory::copy(&row)?, diagonal + shift)? {
                return memory::push(&mut self.members, member);
            }
            shift *= SHIFT_GROWTH;
        }
        Ok(())
    }

    /// Factorises the Hessian afresh, after a change of anchor.
    fn factorise(&mut self) -> Result<()> {
        self.hessian = UpdatableCholesky::default();
        std::mem::take(&mut self.members).into_iter().try_for_each(|member| self.push(member))
    }

    /// Takes a Newton step in the basis, or as much of it as the bounds allow, in which case the
    /// variable that stopped it leaves. Returns whether the rest are at their minimum.
    fn step(&mut self, dual: &mut Dual, direction: &mut Vec<f64>) -> Result<bool> {
        self.newton_direction(dual, direction);
        let bound = |dual: &Dual, i: usize, rate: f64| {
            if rate > 0.0 { dual.high[i] } else { dual.low[i] }
        };
        let mut length = 1.0;
        let mut blocking = None;
        for (&Member { variable, .. }, &rate) in self.basis().zip(&*direction) {
            let room = (bound(dual, variable, rate) - dual.beta[variable]) / rate;
            if rate != 0.0 && room < length {
                length = room;
                blocking = Some(variable);
            }
        }

        for (&Member { variable: i, ref column, .. }, &rate) in self.basis().zip(&*direction) {
            let change = length * rate;
            // A variable that comes within rounding of its bound is put exactly on it.
            let room = bound(dual, i, rate) - dual.beta[i];
            let arrives = rate != 0.0 && change.abs() * (1.0 + ROUNDING) >= room.abs();
            dual.beta[i] = if arrives { bound(dual, i, rate) } else { dual.beta[i] + change };
            add_scaled(&mut dual.residual, -change, column);
        }
        check_overflow("A sum of kernel values", &dual.residual)?;

        let Some(variable) = blocking else { return Ok(true) };
        self.leave(variable, dual.group(variable))?;
        Ok(self.members.is_empty())
    }

    /// The change in each variable of the [basis](Self::basis) that would level their residuals.
    fn newton_direction(&self, dual: &Dual, direction: &mut Vec<f64>) {
        let residual = |member: &Member| dual.residual[member.variable];
        direction.clear();
        direction.extend(self.members.iter().map(|m| residual(m) - residual(self.anchor(m.group))));
        self.hessian.solve(direction);

        let mut sums = [0.0; 2];
        for (member, rate) in self.members.iter().zip(&*direction) {
            sums[member.group] += rate;
        }
        direction.extend(self.anchors.iter().flatten().map(|anchor| -sums[anchor.group]));
    }

    fn leave(&mut self, variable: usize, group: usize) -> Result<()> {
        if let Some(position) = self.members.iter().position(|own| own.variable == variable) {
            self.members.remove(position);
            self.hessian.remove(position);
            return Ok(());
        }

        let heirs = self.members.iter().enumerate().filter(|(_, own)| own.group == group);
        let heir = heirs.min_by(|(_, a), (_, b)| a.magnitude().total_cmp(&b.magnitude()));
        let position = heir.map(|(position, _)| position);
        self.anchors[group] = position.map(|position| self.members.remove(position));
        if position.is_some() { self.factorise() } else { Ok(()) }
    }
}
