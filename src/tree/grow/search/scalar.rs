//! The search of one feature's keys, by a histogram or by sorting.

use super::histogram::HistogramSearch;
use super::node_view::NodeView;
use super::sorted::SortedSearch;
use crate::Result;
use crate::tree::grow::candidate::KeySplit;
use crate::tree::grow::ranks::NodeKeys;

/// One thread's buffers.
#[derive(Default)]
pub(crate) struct ScalarSearch {
    pub histogram: HistogramSearch,
    sorted: SortedSearch,
}

impl ScalarSearch {
    /// The best valid split of `keys`, by whichever search is faster.
    pub fn best_split(&mut self, node: NodeView, keys: &mut NodeKeys) -> Result<Option<KeySplit>> {
        if HistogramSearch::is_faster(node, keys.missing) {
            self.histogram.best_split(node, keys)
        } else {
            self.sorted.best_split(node, keys)
        }
    }
}
