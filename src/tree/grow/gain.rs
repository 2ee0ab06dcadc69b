//! The gain of a split under each criterion, from the sums of its sides.
//!
//! A gain is the decrease in weight times impurity (Breiman and others, 1984). The searches differ
//! in how they keep the sums, and all of them come here for the formulas. Only absolute error is
//! elsewhere, in `search/absolute_error`, since no sums determine it.
//!
//! For classes, the *purity* of a side is minus its weight times its impurity, up to a term that is
//! linear in the weight and so cancels. The gain is the purity of both sides less that of the node.

use std::ops::{Div, Mul, Sub};
use std::sync::LazyLock;

use fearless_simd::f64x8;

use crate::simd::{Simd, SimdBase, SimdFloat};

/// x log₂ x is tabulated for whole numbers below this. The table of 128 KiB is a heuristic balance
/// between the nodes that it covers and the cache that it takes.
const TABULATED_WEIGHTS: u32 = 1 << 14;

/// This many outputs are summed side by side, so that the compiler can put them in a vector.
const OUTPUTS_PER_BLOCK: usize = 4;

/// The weight on the right of a split. It is kept positive, whatever the rounding of `left_weight`.
#[inline(always)]
pub(super) fn right_weight(node_weight: f64, left_weight: f64) -> f64 {
    let weight = node_weight - left_weight;
    let min_weight = f64::EPSILON * node_weight;
    if weight > min_weight { weight } else { min_weight }
}

/// [`right_weight`] in each lane, for a node whose weight has been scaled to about 1.
#[inline(always)]
pub(super) fn right_weight_lanes<S: Simd>(node_weight: f64, left_weight: f64x8<S>) -> f64x8<S> {
    (-left_weight + node_weight).max(f64::EPSILON)
}

/// The sums of a split for one output of a regression. `V` is `f64`, or a vector that has a split
/// in each lane. Targets are measured from the node's mean.
#[derive(Clone, Copy)]
pub(super) struct SplitSums<V> {
    pub node_weight: f64,
    /// The weighted sum of the node's targets. It would be zero, but for the rounding of the mean.
    pub node_sum: f64,
    pub left_weight: V,
    pub left_sum: V,
    pub right_weight: V,
}

impl<V> SplitSums<V>
where
    V: Copy + Sub<Output = V> + Mul<Output = V> + Mul<f64, Output = V> + Div<Output = V>,
{
    /// The node's weight, times how far the left sum exceeds what the node's mean predicts for it.
    #[inline(always)]
    fn scaled_excess(self) -> V {
        self.left_sum * self.node_weight - self.left_weight * self.node_sum
    }

    /// The gain in squared error, divided by `divisor`.
    ///
    /// The Gini impurity of two classes is twice the squared error of the indicator of one, so a
    /// `divisor` of one half gives its gain.
    #[inline(always)]
    pub fn squared_error_gain(self, divisor: f64) -> V {
        let excess = self.scaled_excess();
        excess * excess / (self.left_weight * self.right_weight * (divisor * self.node_weight))
    }
}

impl SplitSums<f64> {
    /// The sum of the raw targets on each side, given the node's `mean`.
    #[inline(always)]
    pub fn target_sums(self, mean: f64) -> [f64; 2] {
        let excess = self.scaled_excess() / self.node_weight;
        [self.left_weight * mean + excess, self.right_weight * mean - excess]
    }

    /// The gain in half the Poisson deviance, given the node's `mean`.
    #[inline(always)]
    pub fn poisson_gain(self, mean: f64) -> f64 {
        let excess = self.scaled_excess() / self.node_weight;
        poisson_deviance(excess, self.left_weight * mean)
            + poisson_deviance(-excess, self.right_weight * mean)
    }
}

/// The sum of [`SplitSums::squared_error_gain`] over several outputs, with one division for all.
#[inline(always)]
pub(super) fn squared_error_gains(
    node_weight: f64,
    left_weight: f64,
    node_sums: &[f64],
    left_sums: &[f64],
) -> f64 {
    let square =
        |left_sum: f64, node_sum: f64| (left_sum * node_weight - left_weight * node_sum).powi(2);
    let (left_blocks, left_rest) = left_sums.as_chunks::<OUTPUTS_PER_BLOCK>();
    let (node_blocks, node_rest) = node_sums.as_chunks::<OUTPUTS_PER_BLOCK>();
    let mut squares = [0.0; OUTPUTS_PER_BLOCK];
    for (left, node) in left_blocks.iter().zip(node_blocks) {
        for (index, sum) in squares.iter_mut().enumerate() {
            *sum += square(left[index], node[index]);
        }
    }
    let rest = left_rest.iter().zip(node_rest).map(|(&left, &node)| square(left, node));
    let total = squares.iter().sum::<f64>() + rest.sum::<f64>();
    total / (left_weight * right_weight(node_weight, left_weight) * node_weight)
}

/// Half the Poisson deviance of y = `mean + excess` from `mean`: y ln(y / mean) - excess.
#[inline(always)]
pub(super) fn poisson_deviance(excess: f64, mean: f64) -> f64 {
    if mean + excess > 0.0 { (mean + excess) * (excess / mean).ln_1p() - excess } else { mean }
}

/// The purity of a side under Gini impurity, given the sum of the `squares` of its class weights.
///
/// It is capped at that of a pure side, because the sums of a very light side are mostly the
/// rounding of the subtractions that gave them.
#[inline(always)]
pub(super) fn gini_purity(squares: f64, weight: f64, n_outputs: f64) -> f64 {
    let purity = squares / weight;
    let max_purity = n_outputs * weight;
    if purity < max_purity { purity } else { max_purity }
}

/// The sum of the [`gini_purity`] of the left and the right side, in each lane, for one output.
///
/// The two fractions are put over a common denominator, since a vector division is slow. So the
/// result can differ from the scalar one in its last bits, which is well within the tie margin.
#[inline(always)]
pub(super) fn gini_purity_lanes<S: Simd>(
    [left_squares, right_squares]: [f64x8<S>; 2],
    [left_weight, right_weight]: [f64x8<S>; 2],
) -> f64x8<S> {
    // Only the right side's sums come from subtractions.
    let right_squares = right_squares.min(right_weight * right_weight);
    left_squares.mul_add(right_weight, right_squares * left_weight) / (left_weight * right_weight)
}

/// The purity of a side under entropy, given the sum of [`x_log_x`] over its class weights. It is
/// capped as [`gini_purity`] is.
#[inline(always)]
pub(super) fn entropy_purity(class_terms: f64, weight: f64, n_outputs: f64) -> f64 {
    let purity = -information(n_outputs * x_log_x(weight), class_terms);
    if purity < 0.0 { purity } else { 0.0 }
}

/// Weight times entropy, in bits, of some sets that are divided into classes. The arguments are the
/// sums of [`x_log_x`] over the weights of the sets, and over those of the classes in each set.
#[inline(always)]
pub(super) fn information(set_terms: f64, class_terms: f64) -> f64 {
    set_terms - class_terms
}

/// x log₂ x, from a table for the small whole numbers that most weights add up to.
#[inline(always)]
pub(super) fn x_log_x(x: f64) -> f64 {
    static TABLE: LazyLock<Vec<f64>> =
        LazyLock::new(|| (0..TABULATED_WEIGHTS).map(|i| compute(f64::from(i))).collect());

    fn compute(x: f64) -> f64 {
        if x > 0.0 { x * x.log2() } else { 0.0 }
    }

    let whole = x as u32;
    match TABLE.get(whole as usize) {
        Some(&tabulated) if f64::from(whole) == x => tabulated,
        _ => compute(x),
    }
}
