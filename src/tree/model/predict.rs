//! What a [`Walker`]'s trees say of some rows together.

use std::ops::Range;

use super::Walker;
use super::walk::{Block, Scratch};
use crate::data::RowSelection;
use crate::error::same_size;
use crate::parallel::chunks;
use crate::simd::vector::first_greatest;
use crate::{Context, Data, Matrix, Result, memory};

/// The most steps and sums in a block of rows, between which Ctrl-C is seen: some 50 ms, or 32 MiB.
const BLOCK_COST: usize = 1 << 22;

/// Whether a row counts for a tree.
pub(crate) type Mask<'a> = &'a (dyn Fn(usize, usize) -> bool + Sync);

impl Walker {
    /// For each row, every output's class shares in turn, or its quantities.
    pub fn predict(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        self.predict_where(x, None, ctx)
    }

    /// As [`Walker::predict`], over the trees for which a row counts; NaN where there is none.
    pub(crate) fn predict_where(
        &self,
        x: Data,
        mask: Option<Mask>,
        ctx: Context,
    ) -> Result<Matrix<f64>> {
        let width = self.width();
        let trees = 0..self.n_trees();
        self.map_blocks(x, width, ctx, |block, out: &mut [f64], scratch| {
            self.visit(
                block,
                &block.all(),
                trees.clone(),
                true,
                scratch,
                |place, tree, leaf, share| {
                    if mask.is_none_or(|counts| counts(tree, block.rows.start + place)) {
                        self.add_leaf(tree, leaf, share, &mut out[place * width..]);
                    }
                },
            );
            for (row, sums) in block.rows.clone().zip(out.chunks_exact_mut(width)) {
                let count = mask.map_or(trees.len(), |counts| {
                    trees.clone().filter(|&tree| counts(tree, row)).count()
                });
                sums.iter_mut().for_each(|sum| *sum /= count as f64);
            }
            Ok(())
        })
    }

    /// For each row and output, the class with the greatest share, and of equals the first.
    ///
    /// A row goes down no more trees once those that are left could not change its winners.
    pub fn winners(&self, x: Data, ctx: Context) -> Result<Matrix<u32>> {
        let width = self.width();
        let n_trees = self.n_trees();
        // A round has enough walks to go abreast, and to outweigh a look at the sums.
        let round = |n_rows: usize| (n_trees / 12).max(width / 4).max(24usize.div_ceil(n_rows));
        self.map_blocks(x, self.widths.len(), ctx, |block, out, scratch| {
            let n = block.rows.len();
            let mut sums: Vec<f64> = memory::zeros(n * width)?;
            let mut open: Option<Vec<u32>> = None;
            let mut trees: Range<usize> = 0..n_trees.min(n_trees / 2 + round(n));
            loop {
                let places = open.as_deref().map_or(block.all(), RowSelection::List);
                self.visit(
                    block,
                    &places,
                    trees.clone(),
                    true,
                    scratch,
                    |place, tree, leaf, share| {
                        self.add_leaf(tree, leaf, share, &mut sums[place * width..]);
                    },
                );
                let left = n_trees - trees.end;
                if left == 0 {
                    break;
                }
                let is_open = |place: &usize| !self.is_decided(&sums[place * width..], left);
                let still: Vec<u32> =
                    places.iter().filter(is_open).map(|place| place as u32).collect();
                if still.is_empty() {
                    break;
                }
                trees = trees.end..trees.end + left.min(round(still.len()));
                open = Some(still);
            }
            for (sums, out) in sums.chunks_exact(width).zip(out.chunks_exact_mut(self.widths.len()))
            {
                out.iter_mut()
                    .zip(self.winners_of(sums))
                    .for_each(|(out, class)| *out = class as u32);
            }
            Ok(())
        })
    }

    /// Whether every output's leader is ahead by more than the trees `left` can add, rounding and all.
    fn is_decided(&self, sums: &[f64], left: usize) -> bool {
        self.outputs_of(sums).all(|sums| {
            let mut first = 0.0;
            let mut second = 0.0;
            for &sum in sums {
                let (high, low) = if sum > first { (sum, first) } else { (first, sum) };
                first = high;
                second = if low > second { low } else { second };
            }
            first - second > left as f64 + 1e-6 * first
        })
    }

    /// The first greatest of each output's part of `sums`.
    pub(crate) fn winners_of<'a>(&'a self, sums: &'a [f64]) -> impl Iterator<Item = usize> {
        self.outputs_of(sums).map(first_greatest)
    }

    fn outputs_of<'a>(&'a self, mut sums: &'a [f64]) -> impl Iterator<Item = &'a [f64]> {
        self.widths.iter().map_while(move |&width| sums.split_off(..width))
    }

    /// For each row and tree, the number of the leaf that it reaches. A row that is shared among
    /// children follows the heaviest.
    pub fn leaves(&self, x: Data, ctx: Context) -> Result<Matrix<i64>> {
        let n_trees = self.n_trees();
        self.map_blocks(x, n_trees, ctx, |block, out: &mut [i64], scratch| {
            self.visit(block, &block.all(), 0..n_trees, false, scratch, |place, tree, leaf, _| {
                out[place * n_trees + tree] = self.details[leaf.place as usize].node.into()
            });
            Ok(())
        })
    }

    /// `each` is given a block, and zeros for its results.
    fn map_blocks<T: bytemuck::Zeroable + Send>(
        &self,
        x: Data,
        n_cols: usize,
        ctx: Context,
        each: impl Fn(&Block, &mut [T], &mut Scratch) -> Result<()> + Sync,
    ) -> Result<Matrix<T>> {
        x.check_size()?;
        same_size("the number of features of X", x.n_cols(), self.n_features)?;
        let n = x.n_rows();
        let mut results = Matrix::for_results(x.n_rows(), n_cols)?;
        let each = |scratch: &mut Scratch, rows: Range<usize>, out: &mut [T]| {
            scratch.make_room(x)?;
            each(&Block::new(x, rows)?, out, scratch)
        };
        if n == 1 {
            each(&mut Scratch::default(), 0..1, results.values_mut())?;
            return Ok(results);
        }
        let ctx = ctx.for_work(n * (100 * self.n_trees() + x.row_cost()));
        // As many rows as leave room in the second-level cache for a tree to be used again.
        let size = (32_768 / (x.row_cost() + self.width()))
            .clamp(128, 1024)
            .min(BLOCK_COST.div_ceil(self.cost + self.width()))
            .min(n.div_ceil(ctx.threads()));
        ctx.for_each_with(
            chunks(n, size).zip(results.chunks_mut(size)),
            Scratch::default,
            |scratch, (rows, out)| each(scratch, rows, out),
        )?;
        Ok(results)
    }
}
