//! A node that is being grown, and the samples in it.

use super::moments::MomentHistogram;
use super::ranks::Tally;
use crate::rng::Rng;
use crate::simd::set_bits;
use crate::tree::Targets;
use crate::{Result, memory};

/// A training row in a node.
#[derive(Clone, Copy)]
pub(crate) struct NodeSample {
    pub row: u32,
    /// For a classifier of one output, the slot of the row's class in a bin of class weights.
    pub class_index: u32,
    /// The row's first target. It is copied here because a node's rows lie far apart in memory.
    pub target: f64,
    pub weight: f64,
}

/// The samples of a root: the rows whose `weights` are not zero.
pub(super) fn samples_of(
    targets: Targets,
    mut weights: impl ExactSizeIterator<Item = f64>,
) -> Result<Vec<NodeSample>> {
    let first_target = |row: u32| match targets {
        Targets::Classes { labels, .. } => labels.row(row as usize)[0].into(),
        Targets::Values(values) => values.row(row as usize)[0],
    };

    // Whether a row is in a bag is unpredictable, so a block's rows are first marked in a mask.
    let n_rows = weights.len();
    let mut samples = memory::with_capacity(n_rows)?;
    let mut block = [0.0; u64::BITS as usize];
    for first in (0..n_rows).step_by(block.len()) {
        let mut mask = 0;
        for (bit, (slot, weight)) in block.iter_mut().zip(weights.by_ref()).enumerate() {
            *slot = weight;
            mask |= u64::from(weight > 0.0) << bit;
        }
        samples.extend(set_bits(mask).map(|bit| {
            let row = (first + bit) as u32;
            NodeSample { row, class_index: 0, target: first_target(row), weight: block[bit] }
        }));
    }
    Ok(samples)
}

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
