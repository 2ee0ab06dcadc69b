//! How a growing tree reaches its rows, which may be in this process or in others.

use super::binned::BinnedData;
use super::fixed_point::Sums;
use super::shards::{Routing, Shards};
use crate::{Context, Result};

/// A node keeps its histogram if it has at least this many rows for each bin of a typical block.
/// With fewer, summing a child's rows is faster than storing the histogram and fetching it again.
const MIN_KEPT_ROWS_PER_BIN: usize = 2;

/// A split of a node's rows by the feature in one lane of a block.
pub(super) struct RowSplit<'a> {
    pub node: usize,
    pub block: usize,
    pub lane: usize,
    /// For each bin, 0 for the first child and 1 for the second. It may be overwritten.
    pub sides: &'a mut [u8],
}

/// The rows of one tree.
pub(super) trait TreeRows {
    /// Each row's gradient and Hessian, for the rows that are in this process.
    fn sums(&self) -> &[Sums];

    /// Divides the rows of a node between two new nodes, which take the next two numbers.
    fn split(&mut self, split: RowSplit, shards: &mut Shards, ctx: Context) -> Result<()>;

    /// Says that both `nodes` are about to be prepared, one after the other.
    fn expect_both(&mut self, _nodes: [usize; 2]) -> Result<()> {
        Ok(())
    }

    /// Readies `shards` to give the histogram of `node`, as [`Shards::prepare`] does.
    fn prepare(&mut self, node: usize, shards: &mut Shards, ctx: Context) -> Result<usize>;

    /// Whether a node of `n_rows` rows should keep its histogram until it is split.
    fn is_worth_keeping(&self, n_rows: usize) -> bool;
}

/// Rows that are all in this process.
pub(super) struct LocalRows<'a> {
    pub data: &'a BinnedData,
    pub sums: &'a [Sums],
}

impl TreeRows for LocalRows<'_> {
    fn sums(&self) -> &[Sums] {
        self.sums
    }

    fn split(&mut self, split: RowSplit, shards: &mut Shards, ctx: Context) -> Result<()> {
        let RowSplit { node, block, lane, sides } = split;
        let data = self.data;
        let bundle = data.bundle_of(block);
        data.bundles[bundle].route(block, sides);
        let column = data.storage.column(bundle, lane, data.n_rows, ctx);
        shards.split(node, &Routing { column, sides }, ctx)
    }

    fn prepare(&mut self, node: usize, shards: &mut Shards, ctx: Context) -> Result<usize> {
        shards.prepare(self.data, self.sums, node, ctx)
    }

    fn is_worth_keeping(&self, n_rows: usize) -> bool {
        n_rows * self.data.bundles.len() >= MIN_KEPT_ROWS_PER_BIN * self.data.layout.n_bin_rows()
    }
}
