//! Exact trees: CART's regression trees, fitted to the negative gradient (Friedman, 2001).

use super::gradients::TreeTask;
use crate::tree::grow::TreeSeries;
use crate::tree::{self, DecisionTree};
use crate::{Context, Data, Result, memory};

pub(super) struct ExactGrower<'a> {
    x: Data<'a>,
    series: TreeSeries<'a>,
}

impl<'a> ExactGrower<'a> {
    pub fn new(
        x: Data<'a>,
        n_categories: &'a [Option<u32>],
        params: tree::Params,
        ctx: Context,
    ) -> Result<Self> {
        Ok(Self { x, series: TreeSeries::new(x, n_categories, params, ctx.subtask(0.0))? })
    }

    /// The cost of a pass over the rows, in the units of `Context::for_work`.
    pub fn work(&self) -> usize {
        8 * self.x.n_rows() * self.x.row_cost()
    }

    /// Grows a tree, and writes each row's leaf.
    pub fn grow(&self, task: &mut TreeTask, ctx: Context) -> Result<DecisionTree> {
        let weights = task.bag.weights;
        let targets = memory::collect(task.pairs.iter().enumerate().map(|(row, pair)| {
            if weights.get(row) > 0.0 { -pair.gradient / weights.get(row) } else { 0.0 }
        }))?;
        let tree = self.series.grow(&targets, weights, task.seed, ctx.subtask(0.0))?;
        for (out, leaf) in task.leaves.iter_mut().zip(tree.clone().apply(self.x, ctx)?) {
            *out = leaf as u32;
        }
        Ok(tree)
    }
}
