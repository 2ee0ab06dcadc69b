//! The buffers that one thread reuses from node to node.

use super::categorical::{GuardScratch, SmallHistogram, SubsetScratch};
use super::feature_sampler::FeatureSampler;
use super::ranks::NodeKeys;
use super::sample::NodeSample;
use super::search::{RandomSearch, ScalarSearch, SimdSortedSearch, TwoValuedSearch};
use super::stats::NodeStats;
use crate::{Data, Result, memory};

/// The buffers of all the searches for a feature's best split.
#[derive(Default)]
pub(super) struct SearchScratch {
    /// The keys of the feature that is being searched or split.
    pub keys: NodeKeys,
    pub scalar: ScalarSearch,
    pub simd_sorted: SimdSortedSearch,
    pub two_valued: TwoValuedSearch,
    pub random: RandomSearch,
    pub small_histogram: SmallHistogram,
    pub subsets: SubsetScratch,
    pub guard: GuardScratch,
}

/// One thread's buffers.
pub(super) struct Workspace<'a> {
    /// The sums of the current node.
    pub stats: NodeStats<'a>,
    pub search: SearchScratch,
    pub feature_sampler: FeatureSampler,
    /// The samples of each child of the node that is being split.
    pub children: Vec<Vec<NodeSample>>,
    /// The categories of the split that is being made.
    pub categories: Vec<u32>,
    /// For sparse or binned data, each row's position among the samples of the current node.
    /// Otherwise empty.
    pub position_of: Vec<u32>,
}

impl<'a> Workspace<'a> {
    pub fn new(
        x: Data,
        max_features: usize,
        is_binned: bool,
        stats: NodeStats<'a>,
    ) -> Result<Self> {
        Ok(Self {
            stats,
            search: SearchScratch::default(),
            feature_sampler: FeatureSampler::new(x.n_cols(), max_features)?,
            children: Vec::new(),
            categories: Vec::new(),
            position_of: memory::zeros(if x.is_sparse() || is_binned { x.n_rows() } else { 0 })?,
        })
    }

    /// Records where each row stands among `samples`, if the data is sparse or binned.
    pub fn index_samples(&mut self, samples: &[NodeSample]) {
        if !self.position_of.is_empty() {
            for (sample, position) in samples.iter().zip(0..) {
                self.position_of[sample.row as usize] = position;
            }
        }
    }
}
