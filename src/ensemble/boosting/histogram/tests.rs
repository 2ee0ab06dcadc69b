//! The grower against a naive search of the rows themselves.

use super::{HistogramGrower, HistogramParams, Workspace};
use crate::data::Weights;
use crate::ensemble::boosting::bag::Bag;
use crate::ensemble::boosting::gradients::{GradientPair, GradientTotals, TreeTask};
use crate::rng::Rng;
use crate::testing::{self, Hazard};
use crate::tree::DecisionTree;
use crate::tree::model::{Node, Split};
use crate::{Context, Data, Matrix};

struct Case {
    x: Matrix<f64>,
    n_categories: Vec<Option<u32>>,
    weights: Option<Vec<f64>>,
    pairs: Vec<GradientPair>,
    params: HistogramParams,
}

impl Case {
    /// Gradients that depend a little on every column, so that trees use many of them.
    fn new(x: Matrix<f64>, weights: Option<Vec<f64>>, params: HistogramParams) -> Self {
        let mut rng = Rng::new(1);
        let pair = |row: usize| {
            let weight = weights.as_ref().map_or(1.0, |weights| weights[row]);
            let effect = |value: &f64| if value.is_nan() { 1.5 } else { (value * 1.7).sin() };
            let signal: f64 = x.row(row).iter().map(effect).sum();
            let gradient = weight * (signal + rng.normal());
            GradientPair { gradient, hessian: weight * (0.1 + rng.uniform()) }
        };
        let pairs = (0..x.n_rows()).map(pair).collect();
        Self { x, n_categories: Vec::new(), weights, pairs, params }
    }

    fn weights(&self) -> Weights<'_> {
        Weights::new(self.weights.as_deref(), self.x.n_rows()).unwrap()
    }

    /// The tree, and each row's leaf.
    fn grow(&self, x: Data, threads: usize) -> (DecisionTree, Vec<u32>) {
        let ctx = Context::with_exactly(threads);
        let weights = self.weights();
        let grower = HistogramGrower::new(x, &self.n_categories, weights, &self.params, 1.0, ctx);
        let totals = GradientTotals {
            abs_gradient: self.pairs.iter().map(|pair| pair.gradient.abs()).sum(),
            hessian: self.pairs.iter().map(|pair| pair.hessian).sum(),
        };
        let mut leaves = vec![0; x.n_rows()];
        let pairs = &mut self.pairs.clone();
        let bag = Bag::whole(weights);
        let mut task = TreeTask { pairs, totals, bag, seed: 0, leaves: &mut leaves };
        let tree = grower.unwrap().grow(&mut task, &mut Workspace::default(), ctx).unwrap();
        (tree, leaves)
    }

    /// G, H + λ and the count of the `rows` that have weight.
    fn sums(&self, rows: &[usize]) -> [f64; 3] {
        let weights = self.weights();
        let start = [0.0, self.params.l2_regularization, 0.0];
        rows.iter().filter(|&&row| weights.get(row) > 0.0).fold(start, |[g, h, n], &row| {
            [g + self.pairs[row].gradient, h + self.pairs[row].hessian, n + 1.0]
        })
    }

    /// The gain of dividing `rows` by `goes_first`, or zero if a child is too small.
    fn gain(&self, rows: &[usize], goes_first: impl Fn(&[f64]) -> bool) -> f64 {
        let (first, second): (Vec<usize>, Vec<usize>) =
            rows.iter().partition(|&&row| goes_first(self.x.row(row)));
        let [first, second, parent] = [&first, &second, rows].map(|rows| self.sums(rows));
        let score = |[g, h, _]: [f64; 3]| g * g / h;
        let is_allowed = first[2].min(second[2]) >= self.params.min_samples_leaf as f64;
        if is_allowed { score(first) + score(second) - score(parent) } else { 0.0 }
    }

    /// The largest gain of any threshold of a numeric column, with missing values on either side.
    fn best_threshold_gain(&self, rows: &[usize]) -> f64 {
        let mut best: f64 = 0.0;
        for column in 0..self.x.n_cols() {
            if self.n_categories.get(column).is_some_and(Option::is_some) {
                continue;
            }
            let mut values = Vec::from_iter(rows.iter().map(|&row| self.x.row(row)[column]));
            values.retain(|value| !value.is_nan());
            let has_missing = values.len() < rows.len();
            values.sort_by(f64::total_cmp);
            values.dedup();
            for threshold in values {
                best = best.max(self.gain(rows, |row| row[column] <= threshold));
                if has_missing {
                    let goes_first = |row: &[f64]| row[column].is_nan() || row[column] <= threshold;
                    best = best.max(self.gain(rows, goes_first));
                }
            }
        }
        best
    }

    /// Checks the sums, values and routes under `node`, and with `searches`, that no threshold
    /// beats a split.
    fn check(&self, node: Node, rows: &[usize], leaves: &[u32], searches: bool) {
        let [gradient, denominator, count] = self.sums(rows);
        assert_eq!(f64::from(node.n_samples()), count);
        let value = node.values().next().unwrap().1;
        assert!((value + gradient / denominator).abs() < 1e-7, "{value}");

        let Some(split) = node.split() else {
            assert!(rows.iter().all(|&row| leaves[row] as usize == node.index()));
            return;
        };
        let side = |row: &[f64]| split.route(row[split.feature()]).unwrap();
        let gain = self.gain(rows, |row| side(row) == 0);
        assert!(gain > 0.0);
        if searches {
            let best = self.best_threshold_gain(rows);
            assert!(gain >= best * (1.0 - 1e-9), "{gain} against {best}");
        }

        for (position, child) in node.children().enumerate() {
            let is_own = |row: &usize| side(self.x.row(*row)) == position;
            let rows = Vec::from_iter(rows.iter().copied().filter(is_own));
            self.check(child, &rows, leaves, searches);
        }
    }

    fn check_tree(&self, searches: bool) -> DecisionTree {
        let (tree, leaves) = self.grow(self.x.view().into(), 1);
        let rows = Vec::from_iter(0..self.x.n_rows());
        self.check(tree.tree().root(), &rows, &leaves, searches);
        assert!(tree.tree().n_nodes() > 3);
        tree
    }
}

/// A table whose column `j` has the whole numbers below `n_values(j)`, and NaN in columns 0, 3 and
/// 6.
fn coded_table(n_rows: usize, n_cols: usize, n_values: impl Fn(usize) -> usize) -> Matrix<f64> {
    let mut rng = Rng::new(0);
    Matrix::from_fn(n_rows, n_cols, |_, j| {
        let is_missing = j % 3 == 0 && j < 9 && rng.below(8) == 0;
        if is_missing { f64::NAN } else { rng.below(n_values(j)) as f64 }
    })
}

#[test]
fn every_split_is_the_best_in_every_layout() {
    for (seed, hazard) in (0..).zip(Hazard::ALL) {
        let params = HistogramParams {
            max_leaf_nodes: 6,
            min_samples_leaf: 1 + seed as usize,
            l2_regularization: (seed % 2) as f64,
            ..HistogramParams::default()
        };
        let weights = (seed % 3 > 0).then(|| testing::weights(61, seed));
        let case = Case::new(testing::table(hazard, 61, 9, seed), weights, params);
        let tree = case.check_tree(true);
        for layout in testing::layouts(&case.x) {
            assert_eq!(case.grow(layout.view(), 1).0, tree, "{hazard:?}");
        }
    }
}

#[test]
fn bundled_features_with_gaps_split_as_they_would_alone() {
    let params = HistogramParams { max_leaf_nodes: 8, ..HistogramParams::default() };
    let x = coded_table(1100, 27, |j| 2 + j / 20);
    Case::new(x, Some(testing::weights(1100, 0)), params).check_tree(true);
}

#[test]
fn categories_are_routed_as_the_tree_says_however_many_there_are() {
    let counts = [7, 40, 300, 3];
    let params = HistogramParams { max_leaf_nodes: 12, ..HistogramParams::default() };
    let mut case = Case::new(coded_table(24_000, 4, |j| counts[j]), None, params);
    case.n_categories = vec![Some(7), Some(40), Some(300), None];

    let tree = case.check_tree(false);
    let subsets = tree.tree().nodes().filter_map(Node::split);
    let subsets = subsets.filter(|split| matches!(split, Split::Subset { .. }));
    let features = Vec::from_iter(subsets.map(Split::feature));
    assert!((0..3).all(|feature| features.contains(&feature)), "{features:?}");
}

#[test]
fn shards_and_interleaving_change_nothing() {
    for (n_rows, n_cols) in [(13_001, 9), (50_003, 9), (50_003, 34)] {
        let params = HistogramParams { max_leaf_nodes: 5, ..HistogramParams::default() };
        let weights = (n_cols == 9).then(|| testing::weights(n_rows, 0));
        let case = Case::new(coded_table(n_rows, n_cols, |j| 17 + j), weights, params);
        let tree = case.check_tree(false);
        assert_eq!(case.grow(case.x.view().into(), 3).0, tree);
    }
}
