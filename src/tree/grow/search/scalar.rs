//! The search of one feature's keys, by buckets, by a histogram or by sorting.

use super::bucketed::BucketedSearch;
use super::histogram::HistogramSearch;
use super::node_view::NodeView;
use super::sorted::SortedSearch;
use crate::Result;
use crate::tree::grow::candidate::KeySplit;
use crate::tree::grow::ranks::{NodeKeys, RankedColumn};

/// One thread's buffers.
#[derive(Default)]
pub(crate) struct ScalarSearch {
    pub histogram: HistogramSearch,
    pub bucketed: BucketedSearch,
    sorted: SortedSearch,
}

impl ScalarSearch {
    /// As [`best_split`](Self::best_split), for the ranks of a numeric `column`. The result may be
    /// a worse split, or none, if an earlier feature of the node has a better one.
    pub fn best_contender(
        &mut self,
        node: NodeView,
        column: &RankedColumn,
        keys: &mut NodeKeys,
    ) -> Result<Option<KeySplit>> {
        if keys.implicit.is_none() && BucketedSearch::is_faster(node, column) {
            self.bucketed.best_split(node, &keys.listed)
        } else {
            self.best_split(node, keys)
        }
    }

    /// The best valid split of `keys`, by whichever search is faster.
    pub fn best_split(&mut self, node: NodeView, keys: &mut NodeKeys) -> Result<Option<KeySplit>> {
        if HistogramSearch::is_faster(node, keys.missing) {
            self.histogram.best_split(node, keys)
        } else {
            self.sorted.best_split(node, keys)
        }
    }
}
