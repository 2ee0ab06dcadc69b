//! Where each feature's bins lie in a histogram.
//!
//! Features are taken in *blocks* of up to eight. A block's histogram has one [`BinRow`] for each
//! bin, with a feature in each of its lanes. So it is at most 32 KiB and stays in the first-level
//! cache while rows are summed into it, and eight features are searched by each vector instruction.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::binning::{Bins, MAX_BYTE_BINS};
use super::fixed_point::Sums;
use crate::{Result, memory};

/// The most features in a block.
pub(super) const LANES: usize = 8;

/// One bin of each feature of a block.
#[derive(Debug, Clone, Copy, Default, PartialEq, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct BinRow(pub [Sums; LANES]);

/// A column of X that a tree may split on.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Feature {
    pub column: usize,
    pub bins: Bins,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum BlockKind {
    Numeric,
    Categorical,
    /// One categorical feature with more bins than a byte can number. They fill the lanes of each
    /// [`BinRow`] in turn.
    Wide,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Block {
    pub kind: BlockKind,
    /// The feature of each lane.
    pub features: Vec<Feature>,
    /// The block's part of a histogram.
    pub bin_rows: Range<usize>,
}

impl Block {
    /// The sums of one `bin` of the feature in `lane`, given the block's part of a histogram.
    #[inline(always)]
    pub fn sums(&self, histogram: &[BinRow], lane: usize, bin: usize) -> Sums {
        match self.kind {
            BlockKind::Wide => histogram[bin / LANES].0[bin % LANES],
            _ => histogram[bin].0[lane],
        }
    }
}

/// The blocks of all the features.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Layout {
    /// The number of columns of X, of which the features are some.
    pub n_columns: usize,
    pub blocks: Vec<Block>,
}

impl Layout {
    /// Groups features of like kinds and numbers of bins, so that few lanes are idle.
    pub fn new(mut features: Vec<Feature>, n_columns: usize) -> Result<Self> {
        features.sort_unstable_by_key(|own| (kind_of(own), own.bins.len(), own.column));

        let mut blocks = Vec::new();
        let mut start = 0;
        for alike in features.chunk_by(|a, b| kind_of(a) == kind_of(b)) {
            let kind = kind_of(&alike[0]);
            let n_blocks = alike.len().div_ceil(if kind == BlockKind::Wide { 1 } else { LANES });
            for index in 0..n_blocks {
                let own = alike.len() * index / n_blocks..alike.len() * (index + 1) / n_blocks;
                let features = alike[own].to_vec();
                let n_bins = features[features.len() - 1].bins.len();
                let len = if kind == BlockKind::Wide { n_bins.div_ceil(LANES) } else { n_bins };
                memory::push(&mut blocks, Block { kind, features, bin_rows: start..start + len })?;
                start += len;
            }
        }
        Ok(Self { n_columns, blocks })
    }

    /// The length of a histogram.
    pub fn n_bin_rows(&self) -> usize {
        self.blocks.last().map_or(0, |block| block.bin_rows.end)
    }

    pub fn features(&self) -> impl Iterator<Item = &Feature> {
        self.blocks.iter().flat_map(|block| &block.features)
    }
}

fn kind_of(feature: &Feature) -> BlockKind {
    match &feature.bins {
        Bins::Numeric { .. } => BlockKind::Numeric,
        bins if bins.len() <= MAX_BYTE_BINS => BlockKind::Categorical,
        _ => BlockKind::Wide,
    }
}
