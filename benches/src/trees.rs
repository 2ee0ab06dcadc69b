//! A full Gini tree, and a forest of them: fit, and predict the test rows.

use criterion::Criterion;
use linfa_ensemble::EnsembleLearnerParams;
use linfa_trees::DecisionTree;
use linfa08::prelude::*;
use mlrs::ensemble::forest;
use mlrs::tree::{self, Params, Problem, Targets};
use mlrs::{Context, MatrixView};
use ndarray::Array1;
use smartcore::ensemble::random_forest_classifier::{
    RandomForestClassifier, RandomForestClassifierParameters,
};
use smartcore::tree::decision_tree_classifier::DecisionTreeClassifier;

use crate::Contest;
use crate::data::{Blobs, accuracy};

const N_TREES: u16 = 20;

pub fn bench(criterion: &mut Criterion) {
    let (train, test) = Blobs::split(4000, 16, 32);
    let ctx = Context::default();
    let y = train.classes();
    let truth = test.classes();
    let score = |predicted: Vec<u32>| accuracy(&truth, predicted);
    let labels = MatrixView::new(&y, y.len(), 1).unwrap();
    let targets = Targets::Classes { labels, n_classes: &[2] };
    let problem = Problem { x: train.mlrs(), n_categories: &[], targets, weights: None };
    let set = Dataset::new(train.linfa(), Array1::from_iter(y.iter().map(|&y| y as usize)));
    let linfa_queries = test.linfa();
    let linfa_score =
        |predicted: Array1<usize>| score(predicted.iter().map(|&y| y as u32).collect());
    let x = train.smartcore();
    let queries = test.smartcore();

    let mut contest = Contest::new(criterion, "tree 4000x16", "accuracy");
    let work = || {
        let model = tree::fit(problem, &Params::default(), 0, ctx).unwrap();
        model.predict_class(test.mlrs(), ctx).unwrap().into_values()
    };
    contest.enter("mlrs", work, score);
    let work = || DecisionTree::params().fit(&set).unwrap().predict(&linfa_queries);
    contest.enter("linfa", work, linfa_score);
    let fit = || DecisionTreeClassifier::fit(&x, &y, Default::default()).unwrap();
    contest.enter("smartcore", || fit().predict(&queries).unwrap(), score);
    drop(contest);

    let mut contest = Contest::new(criterion, "forest 4000x16", "accuracy");
    let params = forest::Params { n_estimators: N_TREES.into(), ..Default::default() };
    let work = || {
        let forest = forest::fit(problem, &params, ctx).unwrap();
        forest.predict_class(test.mlrs(), ctx).unwrap().into_values()
    };
    contest.enter("mlrs", work, score);
    // linfa draws its features once for each tree, where the others draw them at each node.
    let params = EnsembleLearnerParams::new(DecisionTree::params())
        .ensemble_size(N_TREES.into())
        .bootstrap_proportion(1.0)
        .feature_proportion(0.25);
    contest.enter("linfa", || params.fit(&set).unwrap().predict(&linfa_queries), linfa_score);
    let params = RandomForestClassifierParameters::default().with_n_trees(N_TREES).with_m(4);
    let fit = || RandomForestClassifier::fit(&x, &y, params.clone()).unwrap();
    contest.enter("smartcore", || fit().predict(&queries).unwrap(), score);
}
