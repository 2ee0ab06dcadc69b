//! Boosted regression trees, with exact splits and with bins: fit, and predict the test rows.
//!
//! smartcore's `XGRegressor` searches exactly, and without its penalty grows the same kind of tree.
//! linfa has no gradient boosting.

use criterion::Criterion;
use mlrs::ensemble::boosting::{self, Dataset, Grower, HistogramParams, Params, Problem};
use mlrs::{Context, tree};
use smartcore::xgboost::{XGRegressor, XGRegressorParameters};

use crate::Contest;
use crate::data::{Blobs, root_mean_square_error};

const N_STAGES: usize = 50;
const DEPTH: u16 = 4;

pub fn bench(criterion: &mut Criterion) {
    let (train, test) = Blobs::split(4000, 16, 32);
    let ctx = Context::default();
    let y = train.targets();
    let truth = test.targets();
    let score = |predicted: Vec<f64>| root_mean_square_error(&truth, &predicted);
    let x = train.smartcore();
    let queries = test.smartcore();

    let max_depth = DEPTH.into();
    let criterion_of_splits = tree::Criterion::SquaredError;
    let exact = tree::Params { criterion: criterion_of_splits, max_depth, ..Default::default() };
    let binned = HistogramParams { max_depth, min_samples_leaf: 1, ..Default::default() };
    let growers = [("mlrs", Grower::Exact(exact)), ("mlrs histogram", Grower::Histogram(binned))];

    let mut contest = Contest::new(criterion, "boosting 4000x16", "RMSE");
    for (name, grower) in growers {
        let params = Params { grower, max_iter: N_STAGES, ..Default::default() };
        let work = || {
            let problem = Problem::new(Dataset::new(train.mlrs(), &y));
            boosting::fit(problem, &params, ctx).unwrap().predict(test.mlrs(), ctx).unwrap()
        };
        contest.enter(name, work, score);
    }
    let params = XGRegressorParameters::default()
        .with_n_estimators(N_STAGES)
        .with_max_depth(DEPTH)
        .with_learning_rate(Params::default().learning_rate)
        .with_lambda(0.0)
        .with_base_score(y.iter().sum::<f64>() / y.len() as f64);
    let fit = || XGRegressor::fit(&x, &y, params.clone()).unwrap();
    contest.enter("smartcore", || fit().predict(&queries).unwrap(), score);
}
