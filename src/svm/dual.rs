//! The dual problem that classification and regression share, and its KKT conditions.
//!
//! ```text
//! minimise    ½ βᵀ K β - yᵀ β + ε Σ |β|
//! subject to  Σ β = 0  and  low <= β <= high
//! ```
//!
//! For classification, y is ±1, ε is 0, and β = y α with α in [0, C]. For regression, β = α - α*
//! lies in [-C, C]. The fitted function is f(x) = Σ β K(·, x) + b.
//!
//! The *residuals* y - K β are the negative gradient of the smooth part of the objective. In
//! Platt's notation a residual is b - E.
//!
//! As in libsvm, I_up is the set of variables that can still increase, and I_low is the set of
//! those that can still decrease. The KKT conditions say that the intercept b is at least the
//! residual of each variable in I_up, and at most that of each in I_low, give or take ε. So β is
//! optimal when the largest of the lower bounds on b does not exceed the smallest of the upper
//! bounds. Their difference is the *gap* (Keerthi and others, 2001).
//!
//! A step keeps Σ β at whatever it began with, and the [ν-machines](super::nu) use that to pose
//! other sums. They may also hold the sums of the positive and of the negative variables apart.
//! Each of those two *groups* then has KKT bounds of its own, and a step stays within one.

use std::ops::Range;

use crate::data::values_at;
use crate::error::check_overflow;
use crate::parallel::chunks;
use crate::simd::vectorized;
use crate::{Context, Result, memory};

/// The error of a residual, relative to the sum of its terms' magnitudes. It allows for a few
/// roundings in each kernel value.
pub(super) const ROUNDING: f64 = 16.0 * f64::EPSILON;

/// The variables that a scan takes at once. They fill a few vectors of any instruction set.
pub(super) const BLOCK: usize = 32;

/// The variables in one task of a scan, which is a multiple of [`BLOCK`] and takes microseconds.
pub(super) const VARIABLES_PER_TASK: usize = 2048;

/// The cost of scanning a variable, about a nanosecond, in the units of `Context::for_work`.
const SCAN_WORK: usize = 8;

/// A dual problem, or a subproblem in which the other variables are held fixed.
pub(super) struct Dual {
    pub epsilon: f64,
    /// Whether the variables that cannot be positive form a second group.
    pub has_two_groups: bool,
    /// The row of the data that each variable belongs to.
    pub rows: Vec<u32>,
    pub beta: Vec<f64>,
    /// y - K β.
    pub residual: Vec<f64>,
    /// The lower bound on each β.
    pub low: Vec<f64>,
    /// The upper bound on each β.
    pub high: Vec<f64>,
}

/// What one row contributes to a [`Dual`]: its y, and the bounds on its β.
pub(super) struct Variable {
    pub target: f64,
    pub low: f64,
    pub high: f64,
}

/// Bounds that the KKT conditions put on the intercept b.
#[derive(Clone, Copy)]
pub(super) struct KktBounds {
    /// The bound from I_up. Over all variables, it is libsvm's m(α).
    pub lower: f64,
    /// The bound from I_low. Over all variables, it is libsvm's M(α).
    pub upper: f64,
}

impl KktBounds {
    pub const NONE: Self = Self { lower: f64::NEG_INFINITY, upper: f64::INFINITY };

    /// The violation of the KKT conditions. They hold if it is not positive.
    #[inline(always)]
    pub fn gap(self) -> f64 {
        self.lower - self.upper
    }

    /// How far an `intercept` lies outside the bounds. It is negative between them.
    #[inline(always)]
    pub fn violation(self, intercept: f64) -> f64 {
        (self.lower - intercept).max(intercept - self.upper)
    }

    /// The middle of the range, or its one finite end.
    pub fn middle(self) -> f64 {
        match (self.lower.is_finite(), self.upper.is_finite()) {
            (true, true) => self.lower.midpoint(self.upper),
            (true, false) => self.lower,
            (false, true) => self.upper,
            (false, false) => 0.0,
        }
    }

    /// The bounds that are further apart by `slack` on each side.
    pub fn loosen(self, slack: f64) -> Self {
        Self { lower: self.lower - slack, upper: self.upper + slack }
    }

    /// The tighter of each bound.
    pub fn intersect(self, other: Self) -> Self {
        // Unlike `f64::max`, each of these is one instruction.
        let lower = if other.lower > self.lower { other.lower } else { self.lower };
        let upper = if other.upper < self.upper { other.upper } else { self.upper };
        Self { lower, upper }
    }
}

/// The [`KktBounds`] of each variable in a block.
pub(super) struct BlockBounds {
    pub lower: [f64; BLOCK],
    pub upper: [f64; BLOCK],
}

impl BlockBounds {
    const NONE: Self = Self { lower: [f64::NEG_INFINITY; BLOCK], upper: [f64::INFINITY; BLOCK] };
}

/// The [`KktBounds`] of each group of variables. Those of an empty group are infinite.
#[derive(Clone, Copy)]
pub(super) struct GroupBounds(pub [KktBounds; 2]);

impl GroupBounds {
    /// The largest violation of the KKT conditions in any group.
    pub fn gap(self) -> f64 {
        self.0[0].gap().max(self.0[1].gap())
    }
}

impl Dual {
    /// The problem at β = 0, with the `variable` of each of the `rows`.
    pub fn new(rows: Vec<u32>, epsilon: f64, variable: impl Fn(usize) -> Variable) -> Result<Self> {
        let variables = rows.iter().map(|&row| variable(row as usize));
        Ok(Self {
            epsilon,
            has_two_groups: false,
            beta: memory::zeros(rows.len())?,
            residual: memory::collect(variables.clone().map(|variable| variable.target))?,
            low: memory::collect(variables.clone().map(|variable| variable.low))?,
            high: memory::collect(variables.map(|variable| variable.high))?,
            rows,
        })
    }

    /// The number of variables.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn n_groups(&self) -> usize {
        1 + usize::from(self.has_two_groups)
    }

    /// The group of variable `i`.
    #[inline(always)]
    pub fn group(&self, i: usize) -> usize {
        usize::from(self.has_two_groups && self.high[i] == 0.0)
    }

    /// The variables in a `group`.
    pub fn members(&self, group: usize) -> impl Iterator<Item = usize> + Clone {
        let end = if group < self.n_groups() { self.len() } else { 0 };
        (0..end).filter(move |&i| self.group(i) == group)
    }

    /// The variables whose β is not zero.
    pub fn support(&self) -> Result<Vec<u32>> {
        let mut support = memory::with_capacity(self.len())?;
        support.extend((0..self.len() as u32).filter(|&i| self.beta[i as usize] != 0.0));
        Ok(support)
    }

    /// The subproblem in some `variables`, as a copy.
    pub fn subproblem(&self, variables: &[u32]) -> Self {
        Self {
            epsilon: self.epsilon,
            has_two_groups: self.has_two_groups,
            rows: values_at(&self.rows, variables),
            beta: values_at(&self.beta, variables),
            residual: values_at(&self.residual, variables),
            low: values_at(&self.low, variables),
            high: values_at(&self.high, variables),
        }
    }

    /// Variable `i`'s lower bound on b, less its residual: ±ε, or -∞ if it is not in I_up.
    #[inline(always)]
    pub fn up_offset(&self, i: usize) -> f64 {
        up_offset(self.beta[i], self.high[i], self.epsilon)
    }

    /// Variable `i`'s upper bound on b, less its residual: ±ε, or +∞ if it is not in I_low.
    #[inline(always)]
    pub fn low_offset(&self, i: usize) -> f64 {
        low_offset(self.beta[i], self.low[i], self.epsilon)
    }

    /// The bounds that variable `i` alone puts on b.
    #[inline(always)]
    pub fn kkt_bounds_of(&self, i: usize) -> KktBounds {
        KktBounds {
            lower: self.residual[i] + self.up_offset(i),
            upper: self.residual[i] + self.low_offset(i),
        }
    }

    /// The tightest bounds that any variables put on b, for each group.
    pub fn kkt_bounds(&self) -> GroupBounds {
        GroupBounds([0, 1].map(|group| self.kkt_bounds_in(group, 0..self.len())))
    }

    /// [`Self::kkt_bounds`], on several threads. It fails if a residual has overflowed.
    pub fn kkt_bounds_in_parallel(&self, ctx: Context) -> Result<GroupBounds> {
        if self.len() <= VARIABLES_PER_TASK {
            check_overflow("A sum of kernel values", &self.residual)?;
            return Ok(self.kkt_bounds());
        }
        let tasks = chunks(self.len(), VARIABLES_PER_TASK);
        let parts = ctx.for_work(SCAN_WORK * self.len()).map(tasks, |variables| {
            check_overflow("A sum of kernel values", &self.residual[variables.clone()])?;
            Ok([0, 1].map(|group| self.kkt_bounds_in(group, variables.clone())))
        })?;
        Ok(GroupBounds([0, 1].map(|group| {
            parts.iter().map(|part| part[group]).fold(KktBounds::NONE, KktBounds::intersect)
        })))
    }

    /// The bounds of a `group` from some `variables`, which are whole blocks.
    fn kkt_bounds_in(&self, group: usize, variables: Range<usize>) -> KktBounds {
        if group >= self.n_groups() {
            return KktBounds::NONE;
        }
        if variables.len() < BLOCK {
            let members = variables.filter(|&i| self.group(i) == group);
            return members
                .map(|i| self.kkt_bounds_of(i))
                .fold(KktBounds::NONE, KktBounds::intersect);
        }
        let BlockBounds { lower, upper } =
            vectorized!(_simd => self.tightest_by_lane(group, variables));
        let lanes = lower.into_iter().zip(upper).map(|(lower, upper)| KktBounds { lower, upper });
        lanes.fold(KktBounds::NONE, KktBounds::intersect)
    }

    #[inline(always)]
    fn tightest_by_lane(&self, group: usize, variables: Range<usize>) -> BlockBounds {
        let mut tightest = BlockBounds::NONE;
        for start in variables.step_by(BLOCK) {
            let own = self.block_bounds(group, start);
            for (lower, &own) in tightest.lower.iter_mut().zip(&own.lower) {
                *lower = if own > *lower { own } else { *lower };
            }
            for (upper, &own) in tightest.upper.iter_mut().zip(&own.upper) {
                *upper = if own < *upper { own } else { *upper };
            }
        }
        tightest
    }

    /// The bounds of the variables from `start` on. They are infinite outside the `group`, and past
    /// the last variable.
    #[inline(always)]
    pub fn block_bounds(&self, group: usize, start: usize) -> BlockBounds {
        let len = BLOCK.min(self.len() - start);
        let beta = &self.beta[start..][..len];
        let residual = &self.residual[start..][..len];
        let low = &self.low[start..][..len];
        let high = &self.high[start..][..len];

        let mut bounds = BlockBounds::NONE;
        for i in 0..len {
            let is_member = (self.has_two_groups & (high[i] == 0.0)) == (group == 1);
            let lower = residual[i] + up_offset(beta[i], high[i], self.epsilon);
            let upper = residual[i] + low_offset(beta[i], low[i], self.epsilon);
            bounds.lower[i] = if is_member { lower } else { f64::NEG_INFINITY };
            bounds.upper[i] = if is_member { upper } else { f64::INFINITY };
        }
        bounds
    }

    /// Whether variable `i` is a free support vector: its β is neither zero nor at a bound.
    #[inline(always)]
    pub fn is_free(&self, i: usize) -> bool {
        self.beta[i] != 0.0 && self.low[i] < self.beta[i] && self.beta[i] < self.high[i]
    }

    /// For each variable, whether it could be part of a violating pair, given the `bounds` of the
    /// whole problem. Such variables make up the active set.
    pub fn active_flags(&self, bounds: GroupBounds, ctx: Context) -> Result<Vec<bool>> {
        let ctx = ctx.for_work(SCAN_WORK * self.len());
        let mut flags = memory::zeros(self.len())?;
        // A group with no gap has no violating pair, and its bounds may be infinite.
        for (group, &bounds) in bounds.0.iter().enumerate().filter(|(_, own)| own.gap() > 0.0) {
            ctx.for_each(flags.chunks_mut(VARIABLES_PER_TASK).enumerate(), |(task, flags)| {
                let first = task * VARIABLES_PER_TASK;
                vectorized!(_simd => self.flag_active(group, bounds, first, flags));
                Ok(())
            })?;
        }
        Ok(flags)
    }

    #[inline(always)]
    fn flag_active(&self, group: usize, bounds: KktBounds, first: usize, flags: &mut [bool]) {
        for (block, flags) in flags.chunks_mut(BLOCK).enumerate() {
            let own = self.block_bounds(group, first + block * BLOCK);
            for (flag, (&lower, &upper)) in flags.iter_mut().zip(own.lower.iter().zip(&own.upper)) {
                *flag |= (lower >= bounds.upper) | (upper <= bounds.lower);
            }
        }
    }

    /// The intercept b. With two groups, it is midway between the values that they give it.
    pub fn intercept(&self) -> f64 {
        let first = self.intercept_of(0);
        if self.has_two_groups { first.midpoint(self.intercept_of(1)) } else { first }
    }

    /// The value that a `group` gives b. Each free variable fixes it, so it is their mean. If no
    /// variable is free, it is the middle of the range that the KKT conditions allow.
    pub fn intercept_of(&self, group: usize) -> f64 {
        let free = self.members(group).filter(|&i| self.is_free(i));
        let values = free.map(|i| self.kkt_bounds_of(i).lower);
        let (sum, n_free) =
            values.fold((0.0, 0u32), |(sum, count), value| (sum + value, count + 1));
        if n_free > 0 {
            return sum / f64::from(n_free);
        }
        self.kkt_bounds_in(group, 0..self.len()).middle()
    }
}

#[inline(always)]
fn up_offset(beta: f64, high: f64, epsilon: f64) -> f64 {
    let offset = if beta < 0.0 { epsilon } else { -epsilon };
    if beta < high { offset } else { f64::NEG_INFINITY }
}

#[inline(always)]
fn low_offset(beta: f64, low: f64, epsilon: f64) -> f64 {
    let offset = if beta > 0.0 { -epsilon } else { epsilon };
    if beta > low { offset } else { f64::INFINITY }
}
