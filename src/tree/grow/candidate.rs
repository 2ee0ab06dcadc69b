//! A split as the searches find it, before it is turned into one that a tree can store.

use super::scan::Cut;
use super::subsets::Subset;

/// A candidate for a node's split.
pub(super) struct SplitCandidate {
    pub feature: usize,
    /// The decrease in weighted impurity. It is discounted for a column of many categories.
    pub gain: f64,
    // RENAME: kind
    pub rule: SplitKind,
}

/// How a candidate divides the rows.
pub(super) enum SplitKind {
    /// Between two ranks of a numeric feature. Without a `threshold`, it lies midway between them.
    // RENAME: Ranks
    Cut { cut: Cut, threshold: Option<f64> },
    /// At a value of a numeric feature. Missing values have a side only if the node has any.
    Threshold { threshold: f64, missing_left: Option<bool> },
    /// Into two sets of categories.
    Subset(Subset),
    /// Into a child for each of these categories, which are in increasing order.
    // RENAME: Multiway
    Branches(Vec<u32>),
}
