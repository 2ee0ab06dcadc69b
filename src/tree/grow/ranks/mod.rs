//! The training data, with each value replaced by its rank in its column.
//!
//! Ranks order the rows exactly as the values do, so nothing is lost. But they are small whole
//! numbers, which take less cache and can be counted where values would have to be sorted. A
//! missing value ranks last, and the rank of a category is its code. Ranking costs O(n log n) for
//! each column, once for all the trees. Where the trees would look at only a part of a wide table,
//! it is not ranked, and each node ranks its own samples in the features that it draws.
//!
//! | file | job |
//! | --- | --- |
//! | `ranking` | ranks a list of values |
//! | `short` | ranks eight short lists at once |
//! | `column` | one column's ranks, in the narrowest type that holds them |
//! | `packed` | a second copy of the ranks, row by row, for small nodes |
//! | `by_feature` | a list of columns, in which the empty ones share an item |
//! | `build` | ranks all the columns of a table |
//! | `table` | all the columns, and the choice of the copy to read |
//! | `keys` | the ranks of one node's samples in one column |
//! | `tally` | a node's class counts in all the columns of two values |

mod build;
mod by_feature;
mod column;
mod keys;
mod packed;
mod ranking;
mod short;
mod table;
mod tally;

pub(super) use by_feature::ByFeature;
pub(super) use column::RankedColumn;
pub(super) use keys::NodeKeys;
pub(super) use ranking::{ordered_bits, sort_interruptibly};
pub(super) use table::Ranks;
pub(super) use tally::Tally;
