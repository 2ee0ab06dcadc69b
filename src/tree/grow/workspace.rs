//! The buffers that one thread reuses from node to node.

use super::deck::Deck;
use super::groups::Groups;
use super::node::NodeSample;
use super::ranks::Keys;
use super::stats::{COPIES, Stats};
use super::{abreast, evidence, level_bins, scan};
use crate::simd::sort::LANES;
use crate::{Data, Result, memory};

/// The buffers of the searches for a feature's best split.
#[derive(Default)]
pub(super) struct SearchScratch {
    pub keys: Keys,
    pub scratch: scan::Scratch,
    pub panel: abreast::Panel,
    pub level_bins: level_bins::LevelBins,
    pub groups: Groups,
    pub classes: Vec<evidence::Class>,
    /// For each entry of a bin, its sum over the left side of each of several given splits.
    // RENAME: left_sums
    pub sides: Vec<[f64; LANES]>,
    /// The same sums in `f32`, in several copies that the rows take turns to add to.
    pub tallies: Vec<[[f32; LANES]; COPIES]>,
    /// For each row, its values of the features for which random splits are being drawn.
    pub values: Vec<[f64; LANES]>,
}

/// One thread's buffers.
pub(super) struct Workspace<'a> {
    /// The sums of the current node.
    pub stats: Stats<'a>,
    // RENAME: search
    pub probe: SearchScratch,
    // RENAME: feature_sampler
    pub deck: Deck,
    /// The samples of each child of the node that is being split.
    pub children: Vec<Vec<NodeSample>>,
    /// The categories of the split that is being made.
    pub categories: Vec<u32>,
    /// For sparse data, each row's position among the samples of the current node. Otherwise empty.
    // RENAME: position_of
    pub place_of: Vec<u32>,
}

impl<'a> Workspace<'a> {
    pub fn new(x: Data, stats: Stats<'a>) -> Result<Self> {
        Ok(Self {
            stats,
            probe: SearchScratch::default(),
            deck: Deck::new(x.n_cols())?,
            children: Vec::new(),
            categories: Vec::new(),
            place_of: memory::zeros(if x.is_sparse() { x.n_rows() } else { 0 })?,
        })
    }

    /// Records where each row stands among `samples`, if the data is sparse.
    pub fn index_samples(&mut self, samples: &[NodeSample]) {
        if !self.place_of.is_empty() {
            for (sample, position) in samples.iter().zip(0..) {
                self.place_of[sample.row as usize] = position;
            }
        }
    }
}
