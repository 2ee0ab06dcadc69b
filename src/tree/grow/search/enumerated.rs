//! The best of a list of splits, each of which is given by the bin of its left side.
//!
//! It serves splits that follow no one order of the samples, such as subsets of categories, under
//! any criterion but absolute error. A split costs O(slots in a bin).

use super::best::{BestSplit, IndexedSplit};
use super::node_view::NodeView;
use super::sweep::{BinSweep, with_bin_sweep};
use crate::simd::Simd;
use crate::{Result, memory};

/// One thread's buffers.
#[derive(Default)]
pub(crate) struct EnumeratedSearch {
    /// The sweep's left bin, and then the bin that the caller fills.
    bins: Vec<f64>,
}

impl EnumeratedSearch {
    /// The best valid split of those that have these `indices`.
    ///
    /// `fill_left` writes the bin of a split's left side, and returns its number of samples. The
    /// bin starts as zeros, and then holds what the previous call left in it.
    pub fn best_split(
        &mut self,
        node: NodeView,
        indices: impl Iterator<Item = usize>,
        fill_left: impl FnMut(usize, &mut [f64]) -> usize,
    ) -> Result<Option<IndexedSplit>> {
        let bin_len = node.stats.bin_len();
        self.bins.clear();
        memory::resize(&mut self.bins, 2 * bin_len, 0.0)?;
        let (left, bin) = self.bins.split_at_mut(bin_len);

        Ok(with_bin_sweep!(node.stats, left, simd, sweep => {
            score_each(simd, node, sweep, bin, indices, fill_left)
        }))
    }
}

#[inline(always)]
fn score_each<S: Simd>(
    simd: S,
    node: NodeView,
    sweep: &mut impl BinSweep,
    bin: &mut [f64],
    indices: impl Iterator<Item = usize>,
    mut fill_left: impl FnMut(usize, &mut [f64]) -> usize,
) -> Option<IndexedSplit> {
    let mut best = BestSplit::new(node);
    for index in indices {
        let n_left = fill_left(index, bin);
        sweep.reset();
        sweep.move_bin(simd, bin);
        best.offer(sweep, n_left, index, true);
    }
    best.take()
}
