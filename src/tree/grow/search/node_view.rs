//! What every split search is given.

use crate::Context;
use crate::tree::grow::sample::NodeSample;
use crate::tree::grow::stats::NodeStats;

/// A node that is ready to be searched.
#[derive(Clone, Copy)]
pub(crate) struct NodeView<'a> {
    pub stats: &'a NodeStats<'a>,
    pub samples: &'a [NodeSample],
    pub constraints: Constraints,
    pub ctx: &'a Context<'a>,
}

/// What a split has to satisfy to be valid.
#[derive(Clone, Copy)]
pub(crate) struct Constraints {
    /// The fewest samples on each side, at least 1.
    pub min_samples: usize,
    /// The smallest weight on each side.
    pub min_weight: f64,
    /// The sign of the feature's monotonic constraint, or 0 if it has none.
    pub monotonic: i8,
    /// Under a monotonic constraint, the lowest and the highest prediction of a side.
    pub bounds: (f64, f64),
}

impl Constraints {
    /// Only that each side has `min_samples`, or at least one.
    #[inline(always)]
    pub fn of_size(min_samples: usize) -> Self {
        let bounds = (f64::NEG_INFINITY, f64::INFINITY);
        Self { min_samples: min_samples.max(1), min_weight: 0.0, monotonic: 0, bounds }
    }

    /// Whether a side that is not empty can be too small.
    pub fn limit_leaf_size(&self) -> bool {
        self.min_samples > 1 || self.min_weight > 0.0
    }

    /// Whether a search has to count samples. If not, it is enough that a side is not empty.
    #[inline(always)]
    pub fn need_counts(&self) -> bool {
        self.min_samples > 1
    }
}
