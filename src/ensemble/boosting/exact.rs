//! Exact trees: CART's regression trees, fitted to the negative gradient (Friedman, 2001).

use super::gradients::TreeTask;
use crate::tree::grow::TreeSeries;
use crate::tree::{self, DecisionTree};
use crate::{Context, Data, Result, memory};

/// The training rows, ranked once for all the stages.
pub(super) struct ExactGrower<'a> {
    series: TreeSeries<'a>,
}

impl<'a> ExactGrower<'a> {
    pub fn new(
        x: Data<'a>,
        n_categories: &'a [Option<u32>],
        params: tree::Params,
        ctx: Context,
    ) -> Result<Self> {
        Ok(Self { series: TreeSeries::new(x, n_categories, params, ctx.subtask(0.0))? })
    }

    /// The cost of a pass over the rows, in the units of `Context::for_work`.
    pub fn work(&self) -> usize {
        self.series.work()
    }

    /// Grows a tree, and writes each row's leaf. `targets` is a buffer.
    pub fn grow(
        &self,
        task: &mut TreeTask,
        targets: &mut Vec<f64>,
        ctx: Context,
    ) -> Result<DecisionTree> {
        let weights = task.bag.weights;
        targets.clear();
        memory::extend(targets, task.pairs.iter().map(|pair| -pair.gradient))?;
        self.series.grow(targets, weights, task.seed, task.leaves, ctx.subtask(0.0))
    }
}
