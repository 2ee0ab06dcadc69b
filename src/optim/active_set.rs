//! The Newton step under an L1 penalty, on data with a far row: feature-sign search (Lee,
//! Battle, Raina and Ng, 2007) on gradient·δ + ½ δᵀ (H + l2) δ + l1 |weights + δ|₁.
//!
//! A row that is far in many columns lets no weight move alone, so coordinate descent stands still.
//! This method moves all the *free* weights, those that are not zero, to their optimum under their
//! present signs. One that reaches zero on the way leaves, and one that would gain by moving enters.
//! Each such change updates a QR factorisation of the free columns, in O(n k) for each of them.

use super::penalty::Penalty;
use crate::linalg::design::Design;
use crate::linalg::gram_schmidt::Qr;
use crate::simd::vector::{add_scaled, inner};
use crate::{Context, CsrView, Result, memory};

/// The most scores, over all rows, and the most free weights. Q then stays under a gigabyte.
const MOST_SCORES: usize = 1 << 14;
const MOST_FREE: usize = 1 << 12;

/// So many weights may enter for each pass over all the columns.
const CANDIDATES: usize = 32;

/// A weight enters if its slope passes the penalty's by this fraction, which a copy of a free column
/// does not.
const LEAST_EXCESS: f64 = 1e-7;

/// A far row magnifies the rounding of a move into a large error in every slope. Each further move
/// takes out most of what the last one left.
const REFINEMENTS: usize = 3;

/// Whether a `design` with `k` scores for each row needs this method, and is small enough for it.
pub(crate) fn suits(design: Design, k: usize) -> Result<bool> {
    Ok(design.x.n_rows() * k <= MOST_SCORES && design.has_far_row()?)
}

/// B, where H = Bᵀ B. It has `k` rows for each row of the design.
pub(crate) struct Root<'a> {
    /// The columns of the design.
    pub columns: CsrView<'a, f64>,
    pub k: usize,
    /// For each row of the design and each of its scores, what a unit of that adds to its rows of B.
    pub blocks: Vec<f64>,
}

impl Root<'_> {
    fn n_rows(&self) -> usize {
        self.blocks.len() / self.k
    }

    /// Calls `f` with the row and the value of each entry of column `j` of B.
    #[inline(always)]
    fn for_each(&self, j: usize, mut f: impl FnMut(usize, f64)) {
        let k = self.k;
        let score = j % k;
        let (rows, values) = self.columns.row(j / k);
        for (&i, value) in rows.iter().zip(values) {
            let first = i as usize * k;
            for (offset, factor) in self.blocks[(first + score) * k..][..k].iter().enumerate() {
                f(first + offset, factor * value);
            }
        }
    }
}

/// A step δ on the way to the least point.
struct Search<'a> {
    root: &'a Root<'a>,
    gradient: &'a [f64],
    weights: &'a [f64],
    penalty: Penalty,
    /// Kept apart from the weights, since a far row feels changes that they would round away.
    step: Vec<f64>,
    /// B δ.
    scores: Vec<f64>,
    /// Each free weight and its sign, in the order of the factorisation.
    free: Vec<(usize, f64)>,
    qr: Qr,
}

impl Search<'_> {
    fn weight(&self, j: usize) -> f64 {
        self.weights[j] + self.step[j]
    }

    /// The derivative of the smooth part.
    fn slope(&self, j: usize) -> f64 {
        let mut product = 0.0;
        self.root.for_each(j, |i, value| product += value * self.scores[i]);
        self.gradient[j] + product + self.penalty.on(j).1 * self.step[j]
    }

    /// Whether weight `j`, which is not free, would gain by moving down this `slope`.
    fn may_enter(&self, j: usize, slope: f64) -> bool {
        slope.abs() > self.penalty.on(j).0 * (1.0 + LEAST_EXCESS)
    }

    fn enter(&mut self, j: usize, sign: f64) -> Result<()> {
        let mut column = memory::zeros(self.root.n_rows())?;
        self.root.for_each(j, |i, value| column[i] = value);
        // Along dependent columns this leaves a long step, which a zero cuts short. An intercept has
        // no such stop, and needs more.
        let damping = if j < self.penalty.len { 1e-28 } else { 1e-12 };
        let ridge = self.penalty.on(j).1 + damping * inner(&column, &column);
        self.qr.push(column, ridge.max(1e-100))?;
        self.free.push((j, sign));
        Ok(())
    }

    /// Moves the free weights towards their optimum. Returns whether one reached zero first and left.
    fn advance(&mut self) -> Result<bool> {
        let l1 = |j: usize| self.penalty.on(j).0;
        let mut changes =
            memory::collect(self.free.iter().map(|&(j, sign)| -self.slope(j) - l1(j) * sign))?;
        self.qr.solve(&mut changes);
        let mut fraction = 1.0;
        let mut leaving = None;
        for (index, (&(j, sign), change)) in self.free.iter().zip(&changes).enumerate() {
            let reach = (-self.weight(j) / change).max(0.0);
            if l1(j) > 0.0 && sign * change < 0.0 && reach <= fraction {
                fraction = reach;
                leaving = Some(index);
            }
        }
        // The changes are summed first, so that a far row's score keeps the digits of a small move.
        let mut moves: Vec<f64> = memory::zeros(self.scores.len())?;
        for (&(j, _), change) in self.free.iter().zip(&changes) {
            self.root.for_each(j, |i, value| moves[i] += value * change);
            self.step[j] += fraction * change;
        }
        add_scaled(&mut self.scores, fraction, &moves);
        let Some(index) = leaving else { return Ok(false) };
        let (j, _) = self.free.remove(index);
        self.step[j] = -self.weights[j];
        self.qr.remove(index).map(|()| true)
    }

    /// Brings the free weights to their optimum.
    fn settle(&mut self, ctx: Context) -> Result<()> {
        let mut whole_moves = 0;
        while whole_moves < REFINEMENTS {
            ctx.check()?;
            whole_moves = if self.advance()? { 0 } else { whole_moves + 1 };
        }
        Ok(())
    }

    /// The weights at zero whose slopes pass the penalty's by most.
    fn candidates(&self) -> Result<Vec<usize>> {
        let mut is_free = memory::filled(false, self.weights.len())?;
        self.free.iter().for_each(|&(j, _)| is_free[j] = true);
        let slopes = (0..is_free.len()).filter(|&j| !is_free[j]).map(|j| (j, self.slope(j)));
        let mut found = memory::collect(slopes.filter(|&(j, slope)| self.may_enter(j, slope)))?;
        found.sort_unstable_by(|a, b| b.1.abs().total_cmp(&a.1.abs()).then(a.0.cmp(&b.0)));
        Ok(found.iter().take(CANDIDATES).map(|&(j, _)| j).collect())
    }
}

/// δ. The `gradient` includes the L2 penalty's.
pub(crate) fn step(
    root: &Root,
    gradient: &[f64],
    weights: &[f64],
    penalty: Penalty,
    ctx: Context,
) -> Result<Vec<f64>> {
    let mut search = Search {
        root,
        gradient,
        weights,
        penalty,
        step: memory::zeros(weights.len())?,
        scores: memory::zeros(root.n_rows())?,
        free: Vec::new(),
        qr: Qr::default(),
    };
    for j in (0..weights.len()).filter(|&j| weights[j] != 0.0 || j >= penalty.len) {
        ctx.check()?;
        search.enter(j, weights[j].signum())?;
    }
    search.settle(ctx)?;
    // Rounding can make weights come and go for ever. The next Newton step takes up what is left.
    for _ in 0..20 + root.n_rows() / 8 {
        let before = search.free.clone();
        for j in search.candidates()? {
            let slope = search.slope(j);
            if search.may_enter(j, slope) && search.free.len() < MOST_FREE {
                search.enter(j, -slope.signum())?;
                search.settle(ctx)?;
            }
        }
        if search.free == before {
            break;
        }
    }
    Ok(search.step)
}
