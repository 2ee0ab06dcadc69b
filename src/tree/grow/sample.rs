//! The training rows as a node holds them.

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
