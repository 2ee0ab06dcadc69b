//! What a grower is given for one tree.

use bytemuck::{Pod, Zeroable};

use super::bag::Bag;

/// A row's first and second derivatives of the loss in one score. They are zero for a row of no
/// weight. For a histogram tree they are multiplied by the weight. An exact tree applies weights
/// itself, and equal gradients have to stay equal for it to see that a node is pure.
#[derive(Debug, Clone, Copy, Default, PartialEq, Pod, Zeroable)]
#[repr(C, align(16))]
pub(super) struct GradientPair {
    pub gradient: f64,
    pub hessian: f64,
}

/// The sums over all rows that fix the scale of one tree.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct GradientTotals {
    pub abs_gradient: f64,
    pub hessian: f64,
}

/// One tree to grow.
pub(super) struct TreeTask<'a> {
    /// For each row. A grower may overwrite them.
    pub pairs: &'a mut [GradientPair],
    pub totals: GradientTotals,
    pub bag: Bag<'a>,
    pub seed: u64,
    /// Where the grower writes the index of each row's leaf, for the rows outside the bag too.
    pub leaves: &'a mut [u32],
}
