//! One partition's rows in a tree that is grown elsewhere: they follow its splits, and are summed.
//!
//! A partition bundles and stores its bins as suits its own rows. What it sends is in the layout
//! that all share.

use super::binned::BinnedData;
use super::binning::MAX_BYTE_BINS;
use super::fixed_point::{Scales, Sums};
use super::layout::BinRow;
use super::rows::{LocalRows, RowSplit, TreeRows};
use super::shards::Shards;
use super::shared_bins::{ColumnBins, layout_of};
use crate::data::Weights;
use crate::ensemble::boosting::gradients::{GradientPair, GradientTotals};
use crate::ensemble::boosting::query::Answer;
use crate::error::require_size;
use crate::simd::vectorized;
use crate::{Context, Data, Result, memory};

pub(in crate::ensemble::boosting) struct Follower {
    data: BinnedData,
    shards: Shards,
    root: Sums,
    /// The sum of the squares of the scaled gradients.
    squares: f64,
    leaves: Vec<u32>,
}

impl Follower {
    pub fn new(x: Data, columns: &[ColumnBins], weights: Weights, ctx: Context) -> Result<Self> {
        require_size("a partition's number of features", x.n_cols(), columns.len())?;
        Ok(Self {
            data: BinnedData::with_layout(x, layout_of(columns)?, weights, ctx)?,
            shards: Shards::default(),
            root: Sums::default(),
            squares: 0.0,
            leaves: memory::zeros(x.n_rows())?,
        })
    }

    /// For each column, whether a training row is in its missing bin.
    pub fn has_missing(&self) -> &[bool] {
        &self.data.has_missing
    }

    /// Starts a tree, and overwrites `pairs`. `totals` and `n_rows` are those of all partitions.
    pub fn start(
        &mut self,
        pairs: &mut [GradientPair],
        weights: Weights,
        totals: GradientTotals,
        n_rows: usize,
        ctx: Context,
    ) -> Result<()> {
        let scales = Scales::new(totals, n_rows);
        self.squares = scales.squared_gradients(pairs);
        self.root = self.shards.reset(pairs, weights, scales, ctx)?;
        Ok(())
    }

    /// Divides the rows of `node` between two new nodes. `sides` is overwritten.
    pub fn split(
        &mut self,
        node: usize,
        block: usize,
        lane: usize,
        sides: &mut [u8],
        ctx: Context,
    ) -> Result<()> {
        let mut rows = LocalRows { data: &self.data, sums: &[] };
        rows.split(RowSplit { node, block, lane, sides }, &mut self.shards, ctx)
    }

    /// The answer to a question about the histograms of `nodes`. `pairs` are as `start` left them.
    pub fn histograms(
        &mut self,
        pairs: &[GradientPair],
        nodes: &[usize],
        ctx: Context,
    ) -> Result<Answer> {
        let data = &self.data;
        let sums: &[Sums] = bytemuck::cast_slice(pairs);
        let mut integers: Vec<i64> = Vec::new();
        for &node in nodes {
            self.shards.prepare(data, sums, node, ctx)?;
            for (index, bundle) in data.bundles.iter().enumerate() {
                ctx.check_interrupt()?;
                let len = bundle.joint_rows.len().max(MAX_BYTE_BINS);
                let mut joint: Vec<BinRow> = memory::zeros(len)?;
                let mut margins: Vec<BinRow> = memory::zeros(len + 2 * bundle.blocks.len())?;
                vectorized!(_simd => self.shards.histogram(data, sums, node, index, &mut joint));
                let words: &[i64] = bytemuck::cast_slice(bundle.margins(&mut joint, &mut margins));
                memory::extend(&mut integers, words.iter().copied())?;
            }
        }
        memory::extend(&mut integers, [self.root.gradient, self.root.hessian_and_count])?;
        Ok(Answer { integers, floats: vec![self.squares] })
    }

    /// For each row, the index of its leaf in `nodes`, which are all the leaves.
    pub fn leaves(&mut self, nodes: &[usize], ctx: Context) -> Result<&[u32]> {
        let labelled = memory::collect(nodes.iter().copied().zip(0..))?;
        self.shards.label_rows(&labelled, &mut self.leaves, ctx)?;
        Ok(&self.leaves)
    }
}
