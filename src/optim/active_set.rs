//! The proximal Newton direction on data with an outlier, by feature-sign search (Lee, Battle,
//! Raina and Ng, 2007): the δ that minimises gradient·δ + ½ δᵀ (H + l2) δ + l1 |weights + δ|₁.
//!
//! A row that is huge in many columns lets no weight move alone, so coordinate descent makes no
//! progress. This method moves all the *free* weights, those that are not zero, to their optimum
//! under their present signs. A weight that reaches zero on the way leaves the free set, and one
//! that would gain by moving enters it. Each such change updates a QR factorisation of the free
//! columns, in O(rows × outputs) for each of them.

use super::coordinate_hessian::column_entries;
use super::penalty::{Penalty, Signs};
use crate::linalg::design::Design;
use crate::linalg::gram_schmidt::UpdatableQr;
use crate::simd::vector::{add_scaled, dot_product};
use crate::{Context, CsrView, Result, memory};

/// The most scores over all rows, and the most free weights. Q then stays under a gigabyte.
pub(crate) const MAX_SCORES: usize = 1 << 14;
const MAX_FREE: usize = 1 << 12;

/// So many weights may enter for each pass over all the columns. It is a heuristic: more need fewer
/// passes, but are chosen by staler derivatives.
const MAX_CANDIDATES: usize = 32;

/// A weight enters if its derivative exceeds the L1 penalty by this fraction. A copy of a free
/// column exceeds it only by rounding, and stays out.
const MIN_VIOLATION: f64 = 1e-7;

/// An outlier magnifies the rounding of a move into a large error in every derivative. So the move
/// is made this many times, and each takes out most of what the last one left.
const REFINEMENTS: usize = 3;

/// The ridge on a penalised column, as a fraction of its squared norm: just above the square of
/// its rounding. Along dependent columns this leaves a long step, which ends where a weight
/// reaches zero.
pub(crate) const DAMPING: f64 = 1e-28;

/// The same for intercepts that may depend on one another, as those of a softmax do. They have no
/// stop at zero, and so need more.
pub(crate) const INTERCEPT_DAMPING: f64 = 1e-12;

/// Keeps a column of zeros from making the factor singular.
const MIN_RIDGE: f64 = 1e-100;

/// Whether a `design` needs this method, and is small enough for it.
pub(crate) fn is_suitable(design: Design, n_outputs: usize) -> Result<bool> {
    Ok(design.x.n_rows() * n_outputs <= MAX_SCORES && design.has_outlier_row()?)
}

/// A square root B of the Hessian: H = Bᵀ B. It has `n_outputs` rows for each row of the design.
pub(crate) struct HessianRoot<'a> {
    /// The columns of the design.
    pub columns: CsrView<'a, f64>,
    pub n_outputs: usize,
    /// For each row of the design and each of its scores, what a unit of that score adds to each
    /// of its rows of B.
    pub blocks: Vec<f64>,
}

impl HessianRoot<'_> {
    pub fn n_rows(&self) -> usize {
        self.blocks.len() / self.n_outputs
    }

    /// Calls `f` with the row and the value of each entry of column `j` of B.
    #[inline(always)]
    pub fn for_each_in_column(&self, j: usize, mut f: impl FnMut(usize, f64)) {
        let k = self.n_outputs;
        let output = j % k;
        for (i, value) in column_entries(self.columns, j / k) {
            let first_row = i * k;
            let factors = &self.blocks[(first_row + output) * k..][..k];
            for (offset, factor) in factors.iter().enumerate() {
                f(first_row + offset, factor * value);
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
struct FreeWeight {
    index: usize,
    sign: f64,
}

/// The problem, and a step δ on the way to its minimum.
struct FeatureSignSearch<'a> {
    root: &'a HessianRoot<'a>,
    gradient: &'a [f64],
    weights: &'a [f64],
    penalty: Penalty,
    signs: Signs,
    intercept_damping: f64,
    /// Kept apart from the weights, since an outlier feels changes that they would round away.
    step: Vec<f64>,
    /// B δ.
    root_product: Vec<f64>,
    /// In the order of the columns of the factorisation.
    free: Vec<FreeWeight>,
    qr: UpdatableQr,
}

/// Returns δ. The `gradient` includes the L2 penalty's.
pub(crate) fn solve(
    root: &HessianRoot,
    gradient: &[f64],
    weights: &[f64],
    penalty: Penalty,
    signs: Signs,
    intercept_damping: f64,
    ctx: Context,
) -> Result<Vec<f64>> {
    let mut search = FeatureSignSearch {
        root,
        gradient,
        weights,
        penalty,
        signs,
        intercept_damping,
        step: memory::zeros(weights.len())?,
        root_product: memory::zeros(root.n_rows())?,
        free: Vec::new(),
        qr: UpdatableQr::default(),
    };
    for j in (0..weights.len()).filter(|&j| weights[j] != 0.0 || j >= penalty.n_penalized) {
        ctx.check_interrupt()?;
        search.enter(j, weights[j].signum())?;
    }
    search.optimize_free_weights(ctx)?;

    // Rounding can make weights enter and leave for ever, so the rounds are limited. The next
    // Newton step takes up what is left.
    let max_rounds = 20 + root.n_rows() / 8;
    for _ in 0..max_rounds {
        let free_before = search.free.clone();
        for j in search.candidates()? {
            let derivative = search.derivative(j);
            if search.may_enter(j, derivative) && search.free.len() < MAX_FREE {
                search.enter(j, -derivative.signum())?;
                search.optimize_free_weights(ctx)?;
            }
        }
        if search.free == free_before {
            break;
        }
    }
    Ok(search.step)
}

impl FeatureSignSearch<'_> {
    /// Weight `j` after the step.
    fn weight(&self, j: usize) -> f64 {
        self.weights[j] + self.step[j]
    }

    /// The partial derivative of the smooth part.
    fn derivative(&self, j: usize) -> f64 {
        let mut product = 0.0;
        self.root.for_each_in_column(j, |i, value| product += value * self.root_product[i]);
        self.gradient[j] + product + self.penalty.l2_at(j) * self.step[j]
    }

    /// Whether weight `j`, which is at zero with this `derivative`, would gain by moving.
    fn may_enter(&self, j: usize, derivative: f64) -> bool {
        self.signs.clamp(-derivative).abs() > self.penalty.l1_at(j) * (1.0 + MIN_VIOLATION)
    }

    /// The weights at zero whose derivatives exceed the penalty by most.
    fn candidates(&self) -> Result<Vec<usize>> {
        let mut is_free = memory::filled(false, self.weights.len())?;
        for weight in &self.free {
            is_free[weight.index] = true;
        }

        let at_zero = (0..is_free.len()).filter(|&j| !is_free[j]);
        let derivatives = at_zero.map(|j| (j, self.derivative(j)));
        let entering = derivatives.filter(|&(j, derivative)| self.may_enter(j, derivative));
        let mut violators = memory::collect(entering.map(|(j, derivative)| (j, derivative.abs())))?;
        violators.sort_unstable_by(|(i, a), (j, b)| b.total_cmp(a).then(i.cmp(j)));
        Ok(violators.iter().take(MAX_CANDIDATES).map(|&(j, _)| j).collect())
    }

    fn enter(&mut self, j: usize, sign: f64) -> Result<()> {
        let mut column = memory::zeros(self.root.n_rows())?;
        self.root.for_each_in_column(j, |i, value| column[i] = value);

        let damping = if j < self.penalty.n_penalized { DAMPING } else { self.intercept_damping };
        let ridge = self.penalty.l2_at(j) + damping * dot_product(&column, &column);
        self.qr.push(column, ridge.max(MIN_RIDGE))?;
        self.free.push(FreeWeight { index: j, sign });
        Ok(())
    }

    fn optimize_free_weights(&mut self, ctx: Context) -> Result<()> {
        let mut whole_moves = 0;
        while whole_moves < REFINEMENTS {
            ctx.check_interrupt()?;
            let was_cut_short = self.move_free_weights()?;
            whole_moves = if was_cut_short { 0 } else { whole_moves + 1 };
        }
        Ok(())
    }

    /// Moves the free weights towards their optimum. Returns whether one reached zero and left.
    fn move_free_weights(&mut self) -> Result<bool> {
        let penalty = self.penalty;
        let negative_gradient =
            |&FreeWeight { index, sign }| -self.derivative(index) - penalty.l1_at(index) * sign;
        let mut changes = memory::collect(self.free.iter().map(negative_gradient))?;
        self.qr.solve(&mut changes);

        // The ratio test: find the first weight to reach zero.
        let mut fraction = 1.0;
        let mut leaving = None;
        for (position, (free, change)) in self.free.iter().zip(&changes).enumerate() {
            let breakpoint = (-self.weight(free.index) / change).max(0.0);
            let is_bounded = self.signs == Signs::NonNegative && free.index < penalty.n_penalized;
            let stops_at_zero = is_bounded || penalty.l1_at(free.index) > 0.0;
            let nears_zero = stops_at_zero && free.sign * change < 0.0;
            if nears_zero && breakpoint <= fraction {
                fraction = breakpoint;
                leaving = Some(position);
            }
        }

        // The changes are summed first, so that an outlier keeps the digits of a small move.
        let mut product: Vec<f64> = memory::zeros(self.root_product.len())?;
        for (free, change) in self.free.iter().zip(&changes) {
            self.root.for_each_in_column(free.index, |i, value| product[i] += value * change);
            self.step[free.index] += fraction * change;
        }
        add_scaled(&mut self.root_product, fraction, &product);

        let Some(position) = leaving else { return Ok(false) };
        let j = self.free.remove(position).index;
        self.step[j] = -self.weights[j];
        self.qr.remove(position)?;
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, Hazard};

    /// With the Hessian and gradient of ½ |X w - y|², one step solves the lasso.
    #[test]
    fn it_solves_a_wide_lasso_with_an_outlier() {
        let mut table = testing::table(Hazard::None, 20, 45, 6);
        table.row_mut(3).iter_mut().for_each(|value| *value *= 1e4);
        let columns = table.view().transposed();
        let sparse = testing::csr::<f64>(&columns);
        let root = HessianRoot { columns: sparse.view(), n_outputs: 1, blocks: vec![1.0; 20] };
        let y = testing::table(Hazard::None, 20, 1, 7).into_values();
        let gradient_at = |weights: &[f64]| -> Vec<f64> {
            let residuals: Vec<f64> =
                (0..20).map(|i| dot_product(table.row(i), weights) - y[i]).collect();
            columns.view().rows().map(|column| dot_product(column, &residuals)).collect()
        };

        let penalty = Penalty { l1: 1.0, l2: 0.0, n_penalized: 45 };
        let start = [0.0; 45];
        let found = solve(
            &root,
            &gradient_at(&start),
            &start,
            penalty,
            Signs::Any,
            DAMPING,
            Context::default(),
        )
        .unwrap();
        assert!(found.iter().any(|&weight| weight != 0.0));
        for (&weight, derivative) in found.iter().zip(gradient_at(&found)) {
            let violation = if weight == 0.0 {
                derivative.abs() - 1.0
            } else {
                (derivative + weight.signum()).abs()
            };
            assert!(violation < 1e-5, "{violation}");
        }
    }
}
