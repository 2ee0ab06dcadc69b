//! Scores a sum of small trees by scanning all their splits, where a walk would follow one path.
//!
//! Rows are first recoded as bytes, so that a vector instruction makes up to 64 tests. A tree's
//! leaves are numbered from left to right, and a row starts at leaf 0. At each split in preorder, a
//! row that stands at the split's first leaf and passes its test moves to the first leaf of the
//! second child. After the last split it stands at its own leaf.
//!
//! A row thus costs the size of each tree and not its depth, but nothing branches or waits on a
//! load. QuickScorer makes the same trade (Lucchese et al., 2015, "QuickScorer: a fast algorithm to
//! rank documents with additive ensembles of regression trees"), with a bit for each leaf where
//! this keeps one byte for a tree.
//!
//! | file | job |
//! | --- | --- |
//! | `recoding` | turns rows into bytes, and splits into tests of a byte |
//! | `trees` | lists each tree's steps and leaf values |
//! | `row_lanes` | many rows at a time, one in each lane |
//! | `tree_lanes` | one row at a time, with a tree in each lane |
//! | `scanner` | estimates what each way costs, and takes the cheaper |

mod recoding;
mod row_lanes;
mod scanner;
mod tree_lanes;
mod trees;

pub(super) use row_lanes::BLOCK_ROWS;
pub(super) use scanner::Scanner;
