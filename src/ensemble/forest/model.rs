//! The fitted forest.

use super::bagging::grow_trees;
use super::bootstrap::Bags;
use super::out_of_bag::{grew_on_bags, oob_predictions};
use super::params::Params;
use super::permutation::oob_permutation_importances;
use crate::error::require;
use crate::rng::Rng;
use crate::tree::model::{Ensemble, Predictor};
use crate::tree::{self, DecisionTree, Problem, Targets, supervised};
use crate::{Context, Data, Error, Matrix, Result, memory};

/// A fitted random forest, or ensemble of extremely randomised trees.
///
/// The methods that predict take dense or sparse rows, in which NaN is a missing value. They fail
/// if `x` has no rows, has the wrong number of features, or holds an infinity.
#[derive(Debug, Clone)]
pub struct Forest {
    trees: Vec<DecisionTree>,
    predictor: Predictor,
    /// Each tree's seed.
    seeds: Vec<u64>,
    /// The number of training rows.
    n_rows: usize,
    /// The number of draws in each tree's bag, if it had one.
    n_draws: Option<usize>,
}

/// Grows a forest.
///
/// # Errors
/// As [`tree::fit`], and if there are to be no trees or no draws.
pub fn fit(problem: Problem, params: &Params, ctx: Context) -> Result<Forest> {
    require(params.n_estimators > 0, "n_estimators", "at least 1", 0)?;
    let max_features = params.max_features.unwrap_or(match problem.targets {
        Targets::Classes { .. } => problem.x.n_cols().isqrt(),
        Targets::Values(_) => usize::MAX,
    });
    let max_features = max_features.min(params.tree.max_features);
    let tree_params = tree::Params { max_features, ..params.tree.clone() };

    let seeds =
        memory::collect((0..params.n_estimators).map(|tree| Rng::derive_seed(params.seed, tree)))?;
    let trees = grow_trees(problem, &tree_params, params.bootstrap, &seeds, ctx)?;
    let predictor = Predictor::new(&Ensemble::mean_of(trees.iter().map(DecisionTree::tree))?, ctx)?;

    let n_draws = params.bootstrap.map(|bootstrap| bootstrap.n_draws(problem));
    Ok(Forest { trees, predictor, seeds, n_rows: problem.x.n_rows(), n_draws })
}

impl Forest {
    /// The trees.
    pub fn trees(&self) -> &[DecisionTree] {
        &self.trees
    }

    /// For each row and output, the mean of the trees' values, or the number of the predicted
    /// class.
    pub fn predict(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        supervised::predict(&self.predictor, x, ctx)
    }

    /// For each row and output, the likeliest class, and of equals the first. Fails for a
    /// regressor.
    pub fn predict_class(&self, x: Data, ctx: Context) -> Result<Matrix<u32>> {
        self.predictor.predict_class(x, ctx)
    }

    /// For each row, the trees' mean probability of each class of each output in turn. Fails for a
    /// regressor.
    pub fn predict_proba(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        supervised::predict_proba(&self.predictor, x, ctx)
    }

    /// For each row and tree, the index of the leaf that the row reaches.
    pub fn apply(&self, x: Data, ctx: Context) -> Result<Matrix<i64>> {
        self.predictor.apply(x, ctx)
    }

    /// The mean of the trees' importances by impurity, scaled to sum to 1 unless all are zero.
    pub fn feature_importances(&self, ctx: Context) -> Result<Vec<f64>> {
        tree::mean_importances(&memory::collect(&self.trees)?, ctx)
    }

    /// For each training row, the class probabilities or the values predicted by the trees whose
    /// bags lack it. A row that is in every bag gets NaN.
    ///
    /// # Errors
    /// If the forest was grown without a bootstrap, or by ID3 or C4.5 on rows that they shared
    /// among children, or if the rows and weights of `training` do not fill its leaves as they were
    /// filled.
    pub fn oob_predictions(&self, training: Problem, ctx: Context) -> Result<Matrix<f64>> {
        oob_predictions(&self.predictor, &[self.bags(training, ctx)?], training.x, ctx)
    }

    /// For each tree and feature, how far the tree's error on its out-of-bag rows rises when the
    /// feature is permuted among them: the error rate, or the mean squared error. A tree with fewer
    /// than two such rows has NaN. `seed` chooses the permutations.
    ///
    /// # Errors
    /// As [`Forest::oob_predictions`], and if the targets are not of the kind that it predicts.
    pub fn oob_permutation_importances(
        &self,
        training: Problem,
        seed: u64,
        ctx: Context,
    ) -> Result<Matrix<f64>> {
        let Problem { x, targets, .. } = training;
        let are_alike = targets.outputs()? == *self.predictor.outputs();
        require(are_alike, "the targets", "of the forest's classes or outputs", "others")?;
        oob_permutation_importances(
            &self.predictor,
            self.bags(training, ctx)?,
            x,
            targets,
            seed,
            ctx,
        )
    }

    /// The trees' bags, once `training` is seen to be what they were drawn from.
    fn bags<'a>(&'a self, training: Problem<'a>, ctx: Context) -> Result<Bags<'a>> {
        let Some(n_draws) = self.n_draws else {
            return Err(Error::Input("Out-of-bag estimates need a bootstrap.".into()));
        };
        let bags =
            Bags { n_rows: self.n_rows, weights: training.weights, n_draws, seeds: &self.seeds };

        let trees = memory::collect(self.trees.iter().map(DecisionTree::tree))?;
        if grew_on_bags(&trees, bags, training.x, ctx)?.contains(&false) {
            return Err(Error::Input(
                "These are not the rows that the forest was grown on.".into(),
            ));
        }
        Ok(bags)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, Hazard, assert_close};
    use crate::tree::Criterion;

    const N_ROWS: usize = 70;

    /// A forest that predicts the second of three features.
    fn fit_regressor<'a>(x: &'a Matrix<f64>, y: &'a Matrix<f64>) -> Result<(Forest, Problem<'a>)> {
        let targets = Targets::Values(y.view());
        let problem = Problem { x: x.view().into(), n_categories: &[], targets, weights: None };
        let tree = tree::Params { criterion: Criterion::SquaredError, ..tree::Params::default() };
        let params = Params { n_estimators: 25, tree, ..Params::default() };
        Ok((fit(problem, &params, Context::with_threads(1))?, problem))
    }

    fn tables() -> (Matrix<f64>, Matrix<f64>) {
        let x = testing::table(Hazard::None, N_ROWS, 3, 0);
        let y = Matrix::from_fn(N_ROWS, 1, |row, _| x.row(row)[1]);
        (x, y)
    }

    #[test]
    fn predictions_are_means_over_all_trees_or_over_those_that_lack_the_row() -> Result<()> {
        let ctx = Context::with_threads(1);
        let (x, y) = tables();
        let (forest, problem) = fit_regressor(&x, &y)?;
        let bags = forest.bags(problem, ctx)?.rows()?;
        let by_tree = forest.trees().iter().map(|tree| tree.predict(problem.x, ctx));
        let by_tree = by_tree.collect::<Result<Vec<_>>>()?;

        let mean = |row: usize, only_oob: bool| {
            let trees = (0..bags.len()).filter(|&t| !(only_oob && bags[t].contains(&(row as u32))));
            trees.clone().map(|t| by_tree[t].row(row)[0]).sum::<f64>() / trees.count() as f64
        };
        let means = |only_oob| Vec::from_iter((0..N_ROWS).map(|row| mean(row, only_oob)));
        assert_close(forest.predict(problem.x, ctx)?.values(), &means(false), 1e-14);
        assert_close(forest.oob_predictions(problem, ctx)?.values(), &means(true), 1e-14);
        assert!(forest.predict_proba(problem.x, ctx).is_err());
        Ok(())
    }

    #[test]
    fn importances_find_the_one_feature_that_matters() -> Result<()> {
        let ctx = Context::with_threads(1);
        let (x, y) = tables();
        let (forest, problem) = fit_regressor(&x, &y)?;

        assert!(forest.feature_importances(ctx)?[1] > 0.95);
        for rises in forest.oob_permutation_importances(problem, 0, ctx)?.view().rows() {
            assert!(rises[1] > 5.0 * rises[0].abs().max(rises[2].abs()), "{rises:?}");
        }

        let other = testing::table(Hazard::None, N_ROWS, 3, 1);
        assert!(
            forest.oob_predictions(Problem { x: other.view().into(), ..problem }, ctx).is_err()
        );
        Ok(())
    }
}
