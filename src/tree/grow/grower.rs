//! What all the trees that are grown from one set of training data share.

use std::sync::Arc;

use super::binned::BinnedTable;
use super::categorical::{CategoryGuard, RowHashes};
use super::ranks::Ranks;
use super::stats::NodeStats;
use super::strategy::needs_ranks;
use crate::error::require;
use crate::tree::decision_tree::DecisionTreeBuilder;
use crate::tree::model::Outputs;
use crate::tree::{Criterion, Params, Problem, Targets};
use crate::{Context, MatrixView, Result};

/// Impurities are derived from the leaves' means only if the targets lie within this many of their
/// ranges from zero. The rounding of a mean is then below 1e-11 of that range.
const MAX_OFFSET_IN_RANGES: f64 = 1e5;

/// The squares of smaller targets are near the underflow at 2e-308, where all splits seem to tie.
const MIN_TARGET_MAGNITUDE: f64 = 1e-150;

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
    /// Whether some output is so far from zero that the rounding of its means would show.
    has_far_targets: bool,
    outputs: Outputs,
}

impl<'a> Grower<'a> {
    /// Checks the data and the settings, and ranks the columns if that pays for `n_trees`.
    pub fn new(
        problem: Problem<'a>,
        params: &'a Params,
        n_trees: usize,
        ctx: Context,
    ) -> Result<Self> {
        params.check(problem)?;
        if let (Targets::Values(y), Criterion::SquaredError) = (problem.targets, params.criterion) {
            check_squares_survive(y, problem.weights)?;
        }
        let needs_ranks = needs_ranks(params, problem.x, n_trees);
        let ranks = Ranks::new(problem.x, problem.n_categories, needs_ranks, ctx)?;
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
        let has_far_targets = matches!(targets, Targets::Values(values) if are_far(values));
        Ok(Self {
            params,
            targets,
            ranks,
            guard,
            bins: None,
            lists_leaf_rows: false,
            has_far_targets,
            outputs,
        })
    }

    /// An empty builder for a tree of this data.
    pub fn builder(&self) -> DecisionTreeBuilder {
        DecisionTreeBuilder::annotated(self.ranks.x.n_cols(), self.outputs.clone())
    }

    /// Whether inner nodes store their values and impurities, since those do not follow from the
    /// leaves. A series of trees has its leaves changed afterwards.
    #[inline]
    pub(super) fn stores_inner_nodes(&self) -> bool {
        matches!(self.params.criterion, Criterion::AbsoluteError | Criterion::Poisson)
            || !self.params.monotonic.is_empty()
            || self.lists_leaf_rows
            || self.has_far_targets
    }

    /// Gives the `builder` a `leaf` of `n_samples` that has these `stats`, and is under no
    /// monotonic constraint. A weight of 1 there is a given weight of `unit`.
    #[inline]
    pub(super) fn record_leaf(
        &self,
        builder: &mut DecisionTreeBuilder,
        leaf: usize,
        n_samples: usize,
        stats: &NodeStats,
        unit: f64,
    ) -> Result<()> {
        builder.set_n_samples(leaf, n_samples as u32)?;
        if self.params.criterion.classifies() {
            let class_weights = stats.totals.iter().map(|total| total * unit);
            builder
                .set_weight(leaf, class_weights.clone().sum::<f64>() / stats.n_outputs as f64)?;
            return builder.set_values(leaf, stats.classes.iter().copied().zip(class_weights));
        }
        builder.set_weight(leaf, stats.weight * unit)?;
        builder.annotate(leaf, stats.impurity);
        builder.set_values(leaf, (0..stats.n_outputs as u32).zip(stats.centers.iter().copied()))
    }
}

/// Fails if the `targets` of all the rows of positive weight are too small to square.
fn check_squares_survive(targets: MatrixView<f64>, weights: Option<&[f64]>) -> Result<()> {
    let rows = (0..targets.n_rows()).filter(|&row| weights.is_none_or(|all| all[row] > 0.0));
    let max = rows.flat_map(|row| targets.row(row)).fold(0f64, |max, y| max.max(y.abs()));
    let is_valid = max == 0.0 || max >= MIN_TARGET_MAGNITUDE;
    let allowed = "0 or at least 1e-150, or their squares vanish; rescale the targets";
    require(is_valid, "the largest value of y", allowed, format_args!("{max:e}"))
}

/// Whether all the targets of some output that varies are far from zero, for their range.
fn are_far(targets: MatrixView<f64>) -> bool {
    (0..targets.n_cols()).any(|output| {
        let first = targets.row(0)[output];
        let distances = || targets.rows().map(|row| (row[output] - first).abs());
        distances().all(|distance| MAX_OFFSET_IN_RANGES * distance < first.abs())
            && distances().any(|distance| distance > 0.0)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;
    use crate::testing::{Hazard, table};
    use crate::tree::model::Node;

    #[test]
    fn a_tree_is_the_same_whether_or_not_its_table_is_ranked() -> Result<()> {
        let ctx = Context::with_threads(1);
        for (hazard, has_gaps) in Hazard::ALL.into_iter().zip([false, true].into_iter().cycle()) {
            let mut x = table(hazard, 60, 200, 0);
            if has_gaps {
                x.values_mut().iter_mut().step_by(7).for_each(|value| *value = f64::NAN);
            }
            let labels = Matrix::from_fn(60, 1, |row, _| (row % 3) as u32);
            let values = Matrix::from_fn(60, 2, |row, output| ((row + output) % 11) as f64);
            let classes = Targets::Classes { labels: labels.view(), n_classes: &[3] };
            for (criterion, targets) in [
                (Criterion::Gini, classes),
                (Criterion::Entropy, classes),
                (Criterion::SquaredError, Targets::Values(values.view())),
            ] {
                let problem =
                    Problem { x: x.view().into(), n_categories: &[], targets, weights: None };
                let params = Params { criterion, max_features: 14, ..Params::default() };
                let grow = |n_trees: usize| {
                    let grower = Grower::new(problem, &params, n_trees, ctx)?;
                    assert_eq!(grower.ranks.is_ranked(), n_trees > 1);
                    grower.grow(&mut grower.builder(), std::iter::repeat_n(1.0, 60), 0, ctx)
                };
                let unranked = grow(1)?;
                let ranked = grow(100)?;
                let splits = unranked.tree().nodes().map(Node::split);
                assert!(
                    splits.eq(ranked.tree().nodes().map(Node::split)),
                    "{hazard:?} {criterion:?}"
                );
                assert_eq!(unranked.node_values(ctx)?, ranked.node_values(ctx)?);
            }
        }
        Ok(())
    }
}
