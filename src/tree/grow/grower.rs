//! What all the trees that are grown from one set of training data share.

use std::sync::Arc;

use super::binned::BinnedTable;
use super::categorical::{CategoryGuard, RowHashes};
use super::ranks::Ranks;
use super::strategy::needs_ranks;
use crate::tree::decision_tree::DecisionTreeBuilder;
use crate::tree::model::Outputs;
use crate::tree::{Params, Problem, Targets};
use crate::{Context, Result};

/// Ranked training data, from which [`Grower::grow`] can grow any number of trees.
pub(crate) struct Grower<'a> {
    pub(super) params: &'a Params,
    pub(super) targets: Targets<'a>,
    pub(super) ranks: Arc<Ranks<'a>>,
    pub(super) guard: CategoryGuard,
    /// The binned columns, which only a series of trees has.
    pub(super) bins: Option<&'a BinnedTable>,
    /// Whether the rows of each leaf are wanted beside the tree.
    pub(super) lists_leaf_rows: bool,
    outputs: Outputs,
}

impl<'a> Grower<'a> {
    /// Checks the data and the settings, and ranks the columns.
    pub fn new(problem: Problem<'a>, params: &'a Params, ctx: Context) -> Result<Self> {
        params.check(problem)?;
        let ranks = Ranks::new(problem.x, problem.n_categories, needs_ranks(params), ctx)?;
        let hashes = CategoryGuard::hash_rows(problem.x, problem.n_categories)?;
        Self::with_ranks(problem, params, Arc::new(ranks), &hashes, ctx)
    }

    /// As [`new`](Self::new), for a problem whose rows have been checked, ranked and hashed.
    pub(super) fn with_ranks(
        problem: Problem<'a>,
        params: &'a Params,
        ranks: Arc<Ranks<'a>>,
        hashes: &RowHashes,
        ctx: Context,
    ) -> Result<Self> {
        let guard = CategoryGuard::new(problem, params, &ranks, hashes, ctx)?;
        let targets = problem.targets;
        let outputs = targets.outputs()?;
        Ok(Self { params, targets, ranks, guard, bins: None, lists_leaf_rows: false, outputs })
    }

    /// An empty builder for a tree of this data.
    pub fn builder(&self) -> DecisionTreeBuilder {
        DecisionTreeBuilder::annotated(self.ranks.x.n_cols(), self.outputs.clone())
    }

    /// Whether inner nodes store their values and impurities, since those do not follow from the
    /// class weights of the leaves.
    pub(super) fn stores_inner_nodes(&self) -> bool {
        !self.params.criterion.classifies() || !self.params.monotonic.is_empty()
    }
}
