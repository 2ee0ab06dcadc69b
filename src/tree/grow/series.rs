//! Regression trees on the same rows, each with targets and weights of its own, as in boosting.
//!
//! What depends on the rows alone is done once: their columns are ranked and binned. The guard
//! on categories depends on the targets, and is set up for each tree.

use std::sync::Arc;

use super::binned::BinnedTable;
use super::categorical::{CategoryGuard, RowHashes};
use super::grower::Grower;
use super::ranks::Ranks;
use super::strategy::{allows_bins, needs_ranks};
use crate::data::Weights;
use crate::tree::{DecisionTree, Params, Problem, Targets};
use crate::{Context, Data, MatrixView, Result, memory};

/// A rough cost of one value in one pass over the rows, from which the threads are chosen.
const WORK_PER_VALUE: usize = 2;

/// A rough cost of a shallow tree, in such passes.
const PASSES_PER_TREE: usize = 8;

/// Rows that are prepared for any number of CART trees.
pub(crate) struct TreeSeries<'a> {
    params: Params,
    n_categories: &'a [Option<u32>],
    ranks: Arc<Ranks<'a>>,
    bins: Option<BinnedTable>,
    hashes: RowHashes,
}

impl<'a> TreeSeries<'a> {
    /// Checks the data and the settings, and ranks and bins the columns.
    pub fn new(
        x: Data<'a>,
        n_categories: &'a [Option<u32>],
        params: Params,
        ctx: Context,
    ) -> Result<Self> {
        let zeros = memory::zeros(x.n_rows())?;
        let targets = Targets::Values(MatrixView::new(&zeros, x.n_rows(), 1)?);
        params.check(Problem { x, n_categories, targets, weights: None })?;

        let needs_ranks = allows_bins(&params) || needs_ranks(&params, x, usize::MAX);
        let ranks = Arc::new(Ranks::new(x, n_categories, needs_ranks, ctx)?);
        let bins = match allows_bins(&params) {
            true => BinnedTable::new(&ranks, params.max_features, ctx)?,
            false => None,
        };
        let hashes = CategoryGuard::hash_rows(x, n_categories)?;
        Ok(Self { params, n_categories, ranks, bins, hashes })
    }

    /// The cost of a pass over the rows, in the units of `Context::for_work`.
    pub fn work(&self) -> usize {
        let x = self.ranks.x;
        let values_per_row = match &self.bins {
            Some(bins) => bins.bins_per_row + self.n_categories.iter().flatten().count(),
            None => x.row_cost().min(self.params.max_features),
        };
        WORK_PER_VALUE * x.n_rows() * values_per_row
    }

    /// Grows and prunes a tree, and writes the index of each row's leaf to `leaves`, whether the
    /// row has weight or not.
    pub fn grow(
        &self,
        targets: &[f64],
        weights: Weights,
        seed: u64,
        leaves: &mut [u32],
        ctx: Context,
    ) -> Result<DecisionTree> {
        let ctx = ctx.for_work(PASSES_PER_TREE * self.work());
        let x = self.ranks.x;
        let problem = Problem {
            x,
            n_categories: self.n_categories,
            targets: Targets::Values(MatrixView::new(targets, targets.len(), 1)?),
            weights: weights.as_slice(),
        };
        problem.targets.check(x.n_rows())?;

        let mut grower =
            Grower::with_ranks(problem, &self.params, self.ranks.clone(), &self.hashes, ctx)?;
        grower.bins = self.bins.as_ref();
        grower.lists_leaf_rows = true;
        let weights = (0..x.n_rows()).map(|row| weights.get(row));
        let (tree, rows) = grower.grow_with_leaf_rows(&mut grower.builder(), weights, seed, ctx)?;
        rows.write(tree.tree(), x, leaves, ctx)?;
        Ok(tree)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;
    use crate::rng::Rng;
    use crate::testing::{Hazard, layouts, table, weights};
    use crate::tree::{self, Criterion};

    const N_ROWS: usize = 1500;

    fn regression() -> Params {
        Params { criterion: Criterion::SquaredError, max_depth: 4, ..Params::default() }
    }

    fn settings() -> [Params; 6] {
        [
            regression(),
            Params { min_samples_leaf: 130, ..regression() },
            Params { min_weight_fraction_leaf: 0.11, ..regression() },
            Params { max_features: 4, min_impurity_decrease: 2e-3, ..regression() },
            Params { max_leaf_nodes: Some(7), max_depth: usize::MAX, ..regression() },
            Params { ccp_alpha: 5e-3, ..regression() },
        ]
    }

    /// Ten columns. Some have missing values, some are mostly zero, and one mirrors another.
    fn rows(hazard: Hazard, seed: u64) -> Matrix<f64> {
        let values = table(hazard, N_ROWS, 10, seed);
        let noise = table(Hazard::None, N_ROWS, 10, seed + 1);
        Matrix::from_fn(N_ROWS, 10, |row, column| match (column, noise.row(row)[column]) {
            (1 | 2, 1.2..) => f64::NAN,
            (2 | 3, ..1.0) => 0.0,
            (4, noise) => f64::from(noise > 1.5),
            (5, _) => -values.row(row)[0],
            _ => values.row(row)[column],
        })
    }

    /// Weak effects of the first columns, in noise. A wild row has a wild target too.
    fn targets(x: &Matrix<f64>, hazard: Hazard, seed: u64) -> Vec<f64> {
        let mut rng = Rng::new(seed);
        let mut y = Vec::from_iter(x.view().rows().map(|row| {
            let steps = row.iter().zip(x.row(1)).take(5).filter(|(value, limit)| value > limit);
            let y = 0.2 * (steps.count() + usize::from(row[1].is_nan())) as f64 + rng.normal();
            match hazard {
                Hazard::Ties => y.round(),
                Hazard::MixedUnits => y + 1e7,
                _ => y,
            }
        }));
        if hazard == Hazard::WildRow {
            y[N_ROWS / 2] = 1e12;
        }
        y
    }

    /// A series that searches even its small nodes by bins.
    fn binned<'a>(
        x: Data<'a>,
        n_categories: &'a [Option<u32>],
        params: Params,
    ) -> Result<TreeSeries<'a>> {
        let mut series = TreeSeries::new(x, n_categories, params, Context::with_exactly(3))?;
        series.bins.as_mut().expect("the table is large enough").min_samples = 2;
        Ok(series)
    }

    /// Asserts that a series grows the tree that [`tree::fit`] does, and finds each row's leaf.
    fn assert_equals_a_lone_tree(
        series: &TreeSeries,
        y: &[f64],
        weights: Option<&[f64]>,
        seed: u64,
    ) -> Result<()> {
        let ctx = Context::with_threads(1);
        let TreeSeries { params, n_categories, ranks, .. } = series;
        let x = ranks.x;
        let targets = Targets::Values(MatrixView::new(y, y.len(), 1)?);
        let expected = tree::fit(Problem { x, n_categories, targets, weights }, params, seed, ctx)?;
        let expected_leaves = expected.apply(x, ctx)?;

        let mut leaves = vec![0; y.len()];
        let weights = Weights::new(weights, y.len())?;
        let found = series.grow(y, weights, seed, &mut leaves, Context::with_exactly(3))?;
        let shape = expected.tree().nodes().map(|node| (node.split(), node.n_samples()));
        assert!(shape.eq(found.tree().nodes().map(|n| (n.split(), n.n_samples()))), "{params:?}");

        // A lone tree derives its inner nodes, so those are rounded differently.
        let means = [found.node_values(ctx)?, expected.node_values(ctx)?];
        let margin = 1e-12 * y.iter().fold(0.0, |largest, y| y.abs().max(largest));
        let mut pairs = means[0].values().iter().zip(means[1].values());
        assert!(pairs.all(|(a, b)| (a - b).abs() <= margin), "{params:?}");
        assert!(leaves.into_iter().map(i64::from).eq(expected_leaves), "{params:?}");
        Ok(())
    }

    #[test]
    fn binned_columns_give_the_trees_of_the_other_searches() -> Result<()> {
        for (hazard, seed) in Hazard::ALL.into_iter().zip(0..) {
            let x = rows(hazard, seed);
            let y = targets(&x, hazard, seed + 2);
            let [dense, _, _, sparse] = layouts(&x);
            for x in [dense.view(), sparse.view()] {
                for params in settings() {
                    let series = binned(x, &[], params)?;
                    assert_equals_a_lone_tree(&series, &y, None, seed)?;
                    assert_equals_a_lone_tree(&series, &y, Some(&weights(N_ROWS, seed)), seed)?;
                }
            }
        }
        Ok(())
    }

    #[test]
    fn the_bounds_rule_out_no_best_split_of_heavy_tailed_noise() -> Result<()> {
        let [dense, _, sparse, _] = layouts(&rows(Hazard::None, 0));
        let params = Params { max_depth: 2, ..regression() };
        for x in [dense.view(), sparse.view()] {
            let series = binned(x, &[], params.clone())?;
            for seed in 0..30 {
                let mut rng = Rng::new(seed);
                let y = Vec::from_iter((0..N_ROWS).map(|_| rng.normal().powi(1 + seed as i32 % 3)));
                let weights = Vec::from_iter((0..N_ROWS).map(|_| (2.0 * rng.normal()).exp()));
                assert_equals_a_lone_tree(&series, &y, (seed % 2 == 0).then_some(&weights), seed)?;
            }
        }
        Ok(())
    }

    #[test]
    fn light_rows_with_wild_targets_do_not_stop_the_growth() -> Result<()> {
        let x = rows(Hazard::None, 0);
        let series = binned(x.view().into(), &[], regression())?;
        for seed in 0..20 {
            let mut y = targets(&x, Hazard::None, seed);
            let mut weights = weights(N_ROWS, seed);
            for row in (seed as usize..N_ROWS).step_by(20) {
                y[row] *= 1e8;
                weights[row] *= 1e-12;
            }
            let ctx = Context::with_threads(1);
            let tree = series.grow(&y, Weights::trusted(&weights), 0, &mut [0; N_ROWS], ctx)?;
            let depths = tree.tree().depths()?;
            let mut leaves = tree.tree().nodes().filter(|node| node.is_leaf());
            assert!(leaves.all(|leaf| leaf.n_samples() == 1 || depths[leaf.index()] == 4));
        }
        Ok(())
    }

    #[test]
    fn the_guard_on_categories_follows_the_targets_of_each_tree() -> Result<()> {
        let numbers = rows(Hazard::None, 0);
        // The first column has 50 categories, and many rows with a category of their own.
        let x = Matrix::from_fn(N_ROWS, 10, |row, column| match column {
            0 if row % 7 == 0 => (50 + row) as f64,
            0 => (row % 50) as f64,
            _ => numbers.row(row)[column],
        });
        let mut n_categories = [None; 10];
        n_categories[0] = Some(50 + N_ROWS as u32);
        let ctx = Context::with_threads(1);
        let series = binned(x.view().into(), &n_categories, regression())?;

        let weights = weights(N_ROWS, 1);
        for effect in [0.0, 2.0, 0.0] {
            let mut y = targets(&numbers, Hazard::None, 2);
            y.iter_mut().step_by(2).for_each(|y| *y += effect);
            assert_equals_a_lone_tree(&series, &y, Some(&weights), 0)?;
            let tree = series.grow(&y, Weights::UNIT, 0, &mut [0; N_ROWS], ctx)?;
            assert_eq!(tree.tree().has_categorical_splits(), effect > 0.0);
        }
        Ok(())
    }

    #[test]
    fn threads_change_no_tree_of_a_large_table() -> Result<()> {
        let values = table(Hazard::None, 6000, 200, 0);
        let x = Matrix::from_fn(6000, 200, |row, column| match values.row(row)[column] {
            value if column < 20 => value,
            value => (value + 0.4).round().max(1.0),
        });
        let y = Vec::from_iter(values.view().rows().map(|row| row[0] * row[1] + row[199]));
        let params = Params { max_depth: 6, ..regression() };
        let series = binned(x.view().into(), &[], params)?;
        assert_equals_a_lone_tree(&series, &y, None, 0)
    }
}
