//! The searches for the best split of a numeric feature in a node.
//!
//! The [parent module](super) says which search serves which node.
//!
//! | file | job |
//! | --- | --- |
//! | `node_view` | what every search is given: the node, and the constraints on its split |
//! | `sweep`, `absolute_error` | the sums and the gain of a split, as samples change sides |
//! | `best` | the best split so far, and the rule for ties |
//! | `sorted`, `histogram` | the two general searches of one feature's keys |
//! | `bucketed` | a search that sorts only the keys near the best split |
//! | `scalar` | the choice among those three |
//! | `enumerated` | the best of some splits whose sums are given |
//! | `simd_sorted`, `lane_sweep` | the sorted search of eight features at once, and its sums |
//! | `fixed` | the scores of eight features that have one split each |
//! | `two_valued`, `random` | the two kinds of such splits |

mod absolute_error;
mod best;
mod bucketed;
mod enumerated;
mod fixed;
mod histogram;
mod lane_sweep;
mod node_view;
mod random;
mod scalar;
mod simd_sorted;
mod sorted;
mod sweep;
mod two_valued;

pub(super) use enumerated::EnumeratedSearch;
pub(super) use histogram::HistogramSearch;
pub(super) use node_view::{Constraints, NodeView};
pub(super) use random::{RandomSearch, random_split_of_ranks, random_threshold};
pub(super) use scalar::ScalarSearch;
pub(super) use simd_sorted::{LaneSplit, SimdSortedSearch};
pub(super) use sorted::{SortEntry, radix_sort};
pub(super) use two_valued::TwoValuedSearch;
