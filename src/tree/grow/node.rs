//! A node that is being grown.

use super::moments::MomentHistogram;
use super::ranks::Tally;
use super::sample::NodeSample;
use crate::rng::Rng;

/// A node that has yet to be split or made a leaf.
pub(super) struct PendingNode<'a> {
    /// Its number in the tree's builder.
    pub id: usize,
    pub samples: Vec<NodeSample>,
    pub depth: usize,
    /// The seed of its random draws.
    pub seed: u64,
    /// The lowest and the highest prediction that monotonic constraints allow it.
    pub bounds: (f64, f64),
    /// A bit for each feature that is known to be constant in it. Empty if it has no use for them.
    pub constant_features: Vec<u64>,
    /// For two classes with whole-number weights, the weight of each, if its parent could tell.
    pub class_counts: Option<[f64; 2]>,
    /// If the columns are binned, its histogram, once it has summed or inherited one.
    pub histogram: Option<Box<MomentHistogram>>,
    /// Its class counts in the features of two values, if it has inherited them or is a root.
    pub tally: Option<Tally<'a>>,
}

/// The seed of the child at this `position` under a node of this `seed`.
#[inline(always)]
pub(super) fn child_seed(seed: u64, position: usize) -> u64 {
    Rng::derive_seed(seed, usize::MAX - position)
}

/// The source of a `feature`'s random split in a node of this `seed`.
#[inline(always)]
pub(super) fn feature_rng(seed: u64, feature: usize) -> Rng {
    Rng::new(Rng::derive_seed(seed, feature))
}
