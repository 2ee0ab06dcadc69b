//! Regression trees on the same rows, each with targets and weights of its own, as in boosting.

use std::sync::Arc;

use super::grower::Grower;
use super::ranks::Ranks;
use super::strategy::needs_ranks;
use crate::data::Weights;
use crate::tree::{DecisionTree, Params, Problem, Targets};
use crate::{Context, Data, MatrixView, Result, memory};

/// Rows whose columns are ranked once for any number of trees.
pub(crate) struct TreeSeries<'a> {
    params: Params,
    n_categories: &'a [Option<u32>],
    ranks: Arc<Ranks<'a>>,
}

impl<'a> TreeSeries<'a> {
    /// Checks the data and the settings, and ranks the columns.
    pub fn new(
        x: Data<'a>,
        n_categories: &'a [Option<u32>],
        params: Params,
        ctx: Context,
    ) -> Result<Self> {
        let zeros = memory::zeros(x.n_rows())?;
        let targets = Targets::Values(MatrixView::new(&zeros, x.n_rows(), 1)?);
        params.check(Problem { x, n_categories, targets, weights: None })?;
        let ranks = Arc::new(Ranks::new(x, n_categories, needs_ranks(&params), ctx)?);
        Ok(Self { params, n_categories, ranks })
    }

    /// Grows and prunes a tree.
    pub fn grow(
        &self,
        targets: &[f64],
        weights: Weights,
        seed: u64,
        ctx: Context,
    ) -> Result<DecisionTree> {
        let n_rows = targets.len();
        let problem = Problem {
            x: self.ranks.x,
            n_categories: self.n_categories,
            targets: Targets::Values(MatrixView::new(targets, n_rows, 1)?),
            weights: weights.as_slice(),
        };
        problem.targets.check(n_rows)?;
        let grower = Grower::with_ranks(problem, &self.params, self.ranks.clone(), ctx)?;
        grower.grow(&mut grower.builder(), (0..n_rows).map(|row| weights.get(row)), seed, ctx)
    }
}
