//! Exact trees: CART's regression trees, fitted to the negative gradient (Friedman, 2001).

use super::gradients::TreeTask;
use crate::tree::grow::Grower;
use crate::tree::{self, DecisionTree, Problem, Targets};
use crate::{Context, Data, MatrixView, Result, memory};

pub(super) struct ExactGrower<'a> {
    x: Data<'a>,
    n_categories: &'a [Option<u32>],
    params: tree::Params,
}

impl<'a> ExactGrower<'a> {
    pub fn new(x: Data<'a>, n_categories: &'a [Option<u32>], params: tree::Params) -> Result<Self> {
        Ok(Self { x, n_categories, params })
    }

    /// The cost of a pass over the rows, in the units of `Context::for_work`.
    pub fn work(&self) -> usize {
        8 * self.x.n_rows() * self.x.row_cost()
    }

    /// Grows a tree, and writes each row's leaf.
    pub fn grow(&self, task: &mut TreeTask, ctx: Context) -> Result<DecisionTree> {
        let n_rows = self.x.n_rows();
        let weights = task.bag.weights;
        let targets = memory::collect(task.pairs.iter().enumerate().map(|(row, pair)| {
            if weights.get(row) > 0.0 { -pair.gradient / weights.get(row) } else { 0.0 }
        }))?;
        let targets = Targets::Values(MatrixView::new(&targets, n_rows, 1)?);
        let problem = Problem {
            x: self.x,
            n_categories: self.n_categories,
            targets,
            weights: weights.as_slice(),
        };
        let grower = Grower::new(problem, &self.params, ctx.subtask(0.0))?;
        let weights = (0..n_rows).map(|row| weights.get(row));
        let tree = grower.grow(&mut grower.builder(), weights, task.seed, ctx.subtask(0.0))?;
        for (out, leaf) in task.leaves.iter_mut().zip(tree.clone().apply(self.x, ctx)?) {
            *out = leaf as u32;
        }
        Ok(tree)
    }
}
