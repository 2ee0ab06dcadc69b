//! A node of a growing tree, and the split that was found for it.

use super::fixed_point::Sums;
use super::gain::Bounds;
use super::layout::BinRow;

/// Which bins of a feature go to the first child.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum FirstBins {
    /// The bins of values up to `last`, and perhaps the missing one.
    UpTo { last: usize, missing: bool },
    /// These bins, of which the missing one may be one.
    Listed(Vec<u32>),
}

/// The best split that a search has found.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct SplitCandidate {
    pub gain: f64,
    pub column: usize,
    pub block: usize,
    pub lane: usize,
    pub first_bins: FirstBins,
    /// The sums of the first child.
    pub first: Sums,
}

/// Whether a split on `column` with this `gain` beats `best`. Of equals, the first column wins.
pub(super) fn beats(gain: f64, column: usize, best: &Option<SplitCandidate>) -> bool {
    best.as_ref().is_none_or(|best| gain > best.gain || gain == best.gain && column < best.column)
}

pub(super) struct Node {
    pub sums: Sums,
    pub depth: usize,
    pub bounds: Bounds,
    /// The distinct columns of the splits above it. It is kept only under interaction constraints.
    pub path: Vec<usize>,
    /// Its best split, whether or not that has been made.
    pub split: Option<SplitCandidate>,
    /// Its first child, once it has been split. The second has the next number.
    pub first_child: Option<usize>,
    /// Its histogram, if that is kept until it is split.
    pub histogram: Option<Vec<BinRow>>,
}

impl Node {
    pub fn new(sums: Sums, depth: usize, bounds: Bounds, path: Vec<usize>) -> Self {
        Self { sums, depth, bounds, path, split: None, first_child: None, histogram: None }
    }
}
