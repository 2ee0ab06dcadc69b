//! Passes of coordinate descent over a working set of the [dual](super::dual) variables, each in a
//! new random order.
//!
//! Plain descent minimises over each variable in turn, and *shrinks* the set as variables settle at
//! their bounds. Where rows are nearly dependent, as short documents are, it crawls along flat
//! directions. Accelerated descent (APPROX: Fercoq and Richtárik, 2015) costs twice as much a pass,
//! and needs about the square root of the number of passes.

use crate::data::{Row, typed};
use crate::linalg::design::Design;
use crate::optim::penalty::soft_threshold;
use crate::rng::Rng;
use crate::simd::{Simd, prefetch, vectorized};
use crate::{Context, Float, Result, Rows, memory};

/// A variable is firmly at its bound if its optimality condition holds with a slack of this
/// fraction of the largest violation. A mistake is cheap, since the next round takes it back.
const FIRM_FRACTION: f64 = 0.1;

/// How many visits ahead a row is prefetched. It is a heuristic.
const PREFETCH_DISTANCE: usize = 8;

/// The visits between checks for cancellation.
const CHECK_PERIOD: usize = 1024;

/// One row's dual variable, with all that a visit needs besides the row. These are shuffled
/// themselves, so that a pass reads them in order.
pub(super) struct Coordinate {
    pub row: u32,
    pub beta: f64,
    pub target: f64,
    pub squared_norm: f64,
    cost: f64,
    /// The paper's u. During acceleration `beta` is its z, and the iterate is z + θ² u.
    momentum: f64,
}

impl Coordinate {
    pub fn new(row: usize, target: f64, cost: f64, squared_norm: f64) -> Self {
        Self { row: row as u32, beta: 0.0, target, squared_norm, cost, momentum: 0.0 }
    }
}

/// The part of the dual that each variable has to itself.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub epsilon: f64,
    /// Whether β must have the sign of the target.
    pub is_signed: bool,
    /// Whether the cost sets a ridge, and not a bound.
    pub is_squared: bool,
}

impl Terms {
    /// The lowest and the highest β.
    #[inline(always)]
    pub fn bounds(self, own: &Coordinate) -> (f64, f64) {
        let bound = if self.is_squared { f64::INFINITY } else { own.cost };
        let low = if self.is_signed && own.target > 0.0 { 0.0 } else { -bound };
        let high = if self.is_signed && own.target < 0.0 { 0.0 } else { bound };
        (low, high)
    }

    #[inline(always)]
    fn ridge(self, own: &Coordinate) -> f64 {
        if self.is_squared { 0.5 / own.cost } else { 0.0 }
    }

    /// The rate at which the objective falls as β moves the better way, if its row has this
    /// `score`. It is negative if β is held at a bound, or at the kink of ε |β|.
    #[inline(always)]
    pub fn violation(self, own: &Coordinate, score: f64) -> f64 {
        let Self { epsilon, .. } = self;
        let (low, high) = self.bounds(own);
        let residual = own.target - score - self.ridge(own) * own.beta;
        let up = residual - if own.beta < 0.0 { -epsilon } else { epsilon };
        let down = -residual - if own.beta > 0.0 { -epsilon } else { epsilon };
        let up = if own.beta < high { up } else { f64::NEG_INFINITY };
        let down = if own.beta > low { down } else { f64::NEG_INFINITY };
        up.max(down)
    }

    /// Whether a variable with this `violation` may be left out, given the `largest` of any.
    #[inline(always)]
    pub fn is_firm(violation: f64, largest: f64) -> bool {
        violation < -FIRM_FRACTION * largest
    }

    /// The β after a proximal step from this `score`, with the curvature scaled by `damping`.
    #[inline(always)]
    fn step(self, own: &Coordinate, score: f64, damping: f64) -> f64 {
        let (low, high) = self.bounds(own);
        let ridge = self.ridge(own);
        let residual = own.target - score - ridge * own.beta;

        // A row of zeros has no curvature, and goes straight to a bound.
        let length = (damping * (own.squared_norm + ridge)).max(f64::MIN_POSITIVE.sqrt()).recip();
        soft_threshold(own.beta + length * residual, length * self.epsilon).max(low).min(high)
    }
}

/// The weights, and the passes that move them.
pub(super) struct Descent<'a> {
    design: Design<'a>,
    terms: Terms,
    /// Σ β a.
    pub weights: Vec<f64>,
    pub n_visits: usize,
    rng: &'a mut Rng,
    ctx: Context<'a>,
}

impl<'a> Descent<'a> {
    /// The state at β = 0.
    pub fn new(
        design: Design<'a>,
        terms: Terms,
        rng: &'a mut Rng,
        ctx: Context<'a>,
    ) -> Result<Self> {
        Ok(Self { design, terms, weights: memory::zeros(design.width())?, n_visits: 0, rng, ctx })
    }

    /// Makes plain passes until one finds no violation above the `goal`. Returns whether that came
    /// within the work of `max_passes` over the whole `set`.
    pub fn descend(
        &mut self,
        mut set: &mut [Coordinate],
        goal: f64,
        max_passes: usize,
    ) -> Result<bool> {
        let max_visits = self.n_visits + max_passes * set.len();
        let mut violation = f64::INFINITY;
        while violation > goal && self.n_visits < max_visits {
            self.rng.shuffle(set);
            let last = violation;
            violation = typed!(self.design.x, x => {
                vectorized!(simd => self.plain_pass(simd, x, &mut set, last))
            })?;
        }
        Ok(violation <= goal)
    }

    /// Visits each variable, and returns the largest violation. The `set` loses those that are firm
    /// beside the `last_violation`.
    #[inline(always)]
    fn plain_pass<S: Simd, T: Float>(
        &mut self,
        simd: S,
        x: Rows<T>,
        set: &mut &mut [Coordinate],
        last_violation: f64,
    ) -> Result<f64> {
        let Self { design, terms, .. } = *self;
        let mut largest = 0f64;
        let mut n_kept = 0;
        for position in 0..set.len() {
            let row = self.visit(x, set, position)?;
            let own = &mut set[position];
            let score = design.row_dot(simd, row, &self.weights);
            let violation = terms.violation(own, score);
            if violation > 0.0 {
                largest = largest.max(violation);
                let beta = terms.step(own, score, 1.0);
                design.add_scaled_row(row, beta - own.beta, &mut self.weights);
                own.beta = beta;
            }
            if !Terms::is_firm(violation, last_violation) {
                set.swap(n_kept, position);
                n_kept += 1;
            }
        }
        *set = &mut std::mem::take(set)[..n_kept];
        Ok(largest)
    }

    /// Makes `n_passes` accelerated passes, starting from rest.
    pub fn accelerate(&mut self, set: &mut [Coordinate], n_passes: usize) -> Result<()> {
        typed!(self.design.x, x => {
            vectorized!(simd => self.accelerated_passes(simd, x, set, n_passes))
        })
    }

    #[inline(always)]
    fn accelerated_passes<S: Simd, T: Float>(
        &mut self,
        simd: S,
        x: Rows<T>,
        set: &mut [Coordinate],
        n_passes: usize,
    ) -> Result<()> {
        let Self { design, terms, .. } = *self;
        let size = set.len() as f64;
        let mut weight_momenta = memory::zeros(design.width())?;

        // θ starts at 1 / size, and its inverse grows by a half at each visit.
        let mut inverse_theta = size - 0.5;
        for _ in 0..n_passes {
            self.rng.shuffle(set);
            for position in 0..set.len() {
                inverse_theta += 0.5;
                let theta = inverse_theta.recip();
                let row = self.visit(x, set, position)?;
                let own = &mut set[position];

                // The derivative is taken at z + θ² u, and the step is taken from z.
                let [at_z, at_u] = two_dots(simd, design, row, [&self.weights, &weight_momenta]);
                let score = at_z + theta * theta * (at_u + terms.ridge(own) * own.momentum);
                let beta = terms.step(own, score, size * theta);
                let change = beta - std::mem::replace(&mut own.beta, beta);
                if change != 0.0 {
                    let momentum_change = (size - inverse_theta) * inverse_theta * change;
                    own.momentum += momentum_change;
                    let outs = [&mut self.weights[..], &mut weight_momenta];
                    add_to_two(design, row, [change, momentum_change], outs);
                }
            }
        }

        for own in set {
            let (low, high) = terms.bounds(own);
            let lead = std::mem::take(&mut own.momentum) / inverse_theta.powi(2);
            let beta = (own.beta + lead).max(low).min(high);
            design.add_scaled_row(x.row(own.row as usize), beta - own.beta, &mut self.weights);
            own.beta = beta;
        }
        Ok(())
    }

    /// Counts a visit, prefetches for a later one, and returns the row at a `position` of the `set`.
    #[inline(always)]
    fn visit<'x, T: Float>(
        &mut self,
        x: Rows<'x, T>,
        set: &[Coordinate],
        position: usize,
    ) -> Result<Row<'x, T>> {
        if self.n_visits.is_multiple_of(CHECK_PERIOD) {
            self.ctx.check_interrupt()?;
        }
        self.n_visits += 1;

        if let Some(upcoming) = set.get(position + PREFETCH_DISTANCE) {
            let row = x.row(upcoming.row as usize);
            prefetch(row.values());
            if let Row::Sparse(columns, _) = row {
                prefetch(columns);
            }
        }
        Ok(x.row(set[position].row as usize))
    }
}

/// [`Design::row_dot`] with two vectors. A sparse row is read once.
#[inline(always)]
fn two_dots<S: Simd, T: Float>(
    simd: S,
    design: Design,
    row: Row<T>,
    [first, second]: [&[f64]; 2],
) -> [f64; 2] {
    if let Row::Dense(_) = row {
        return [design.row_dot(simd, row, first), design.row_dot(simd, row, second)];
    }
    let second = &second[..first.len()];
    let mut dots = [0.0; 2];
    for_each_entry(
        design,
        row,
        #[inline(always)]
        |j, value| dots = [dots[0] + value * first[j], dots[1] + value * second[j]],
    );
    dots
}

/// [`Design::add_scaled_row`] to two vectors. A sparse row is read once.
#[inline(always)]
fn add_to_two<T: Float>(
    design: Design,
    row: Row<T>,
    factors: [f64; 2],
    [first, second]: [&mut [f64]; 2],
) {
    if let Row::Dense(_) = row {
        design.add_scaled_row(row, factors[0], first);
        return design.add_scaled_row(row, factors[1], second);
    }
    let second = &mut second[..first.len()];
    for_each_entry(
        design,
        row,
        #[inline(always)]
        |j, value| {
            first[j] += factors[0] * value;
            second[j] += factors[1] * value;
        },
    );
}

/// Calls `f(column, value)` for the constant, and for each stored entry of a `row`.
#[inline(always)]
fn for_each_entry<T: Float>(design: Design, row: Row<T>, mut f: impl FnMut(usize, f64)) {
    f(design.width() - 1, design.constant);
    design.for_each_feature(row, f);
}
