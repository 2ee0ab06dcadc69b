//! Least squares, logistic regression with C = 1, PCA and Gaussian naive Bayes.

use criterion::Criterion;
use linfa08::prelude::*;
use mlrs::bayes::gaussian;
use mlrs::decomposition::pca::{self, Components};
use mlrs::linear::{least_squares, logistic};
use mlrs::{Context, MatrixView};
use ndarray::Array1;
use smartcore::decomposition::pca::{PCA, PCAParameters};
use smartcore::linalg::basic::arrays::Array;
use smartcore::linear::linear_regression::LinearRegression;
use smartcore::linear::logistic_regression::{LogisticRegression, LogisticRegressionParameters};
use smartcore::naive_bayes::gaussian::GaussianNB;

use crate::Contest;
use crate::data::{Blobs, accuracy, root_mean_square_error};

const CLASSES: usize = 8;
const COMPONENTS: usize = 4;

pub fn bench(criterion: &mut Criterion) {
    let (train, test) = Blobs::split(20_000, 32, CLASSES);
    regress(Contest::new(criterion, "least squares 20000x32", "RMSE"), &train, &test);
    classify(Contest::new(criterion, "logistic 20000x32", "accuracy"), &train, &test);
    project(Contest::new(criterion, "pca 20000x32", "mean square kept"), &train);
    naive_bayes(Contest::new(criterion, "gaussian bayes 20000x32", "accuracy"), &train, &test);
}

fn regress(mut contest: Contest, train: &Blobs, test: &Blobs) {
    let y = train.targets();
    let truth = test.targets();
    let ctx = Context::default();
    let error = |predicted: Vec<f64>| root_mean_square_error(&truth, &predicted);
    let work = || {
        let y = MatrixView::new(&y, y.len(), 1).unwrap();
        let model = least_squares::fit(train.mlrs(), y, None, &Default::default(), ctx).unwrap();
        model.predict(test.mlrs(), ctx).unwrap().into_values()
    };
    contest.enter("mlrs", work, error);

    let set = Dataset::new(train.linfa(), Array1::from(y.clone()));
    let queries = test.linfa();
    let work =
        || linfa_linear::LinearRegression::new().fit(&set).unwrap().predict(&queries).to_vec();
    contest.enter("linfa", work, error);

    let x = train.smartcore();
    let queries = test.smartcore();
    let work =
        || LinearRegression::fit(&x, &y, Default::default()).unwrap().predict(&queries).unwrap();
    contest.enter("smartcore", work, error);
}

fn classify(mut contest: Contest, train: &Blobs, test: &Blobs) {
    let y = train.classes();
    let truth = test.classes();
    let ctx = Context::default();
    let score = |predicted: Vec<u32>| accuracy(&truth, predicted);
    let work = || {
        let model = logistic::fit(train.mlrs(), &y, None, &Default::default(), ctx).unwrap();
        model.predict(test.mlrs(), ctx).unwrap()
    };
    contest.enter("mlrs", work, score);

    let set = Dataset::new(train.linfa(), Array1::from(y.clone()));
    let queries = test.linfa();
    let work =
        || linfa_logistic::LogisticRegression::new().fit(&set).unwrap().predict(&queries).to_vec();
    contest.enter("linfa", work, score);

    let x = train.smartcore();
    let queries = test.smartcore();
    let params = LogisticRegressionParameters::default().with_alpha(1.0);
    let work =
        || LogisticRegression::fit(&x, &y, params.clone()).unwrap().predict(&queries).unwrap();
    contest.enter("smartcore", work, score);
}

fn project(mut contest: Contest, train: &Blobs) {
    let ctx = Context::default();
    let kept =
        |values: Vec<f64>| values.iter().map(|v| v * v).sum::<f64>() / train.clusters.len() as f64;
    let work = || {
        let params =
            pca::Params { n_components: Components::Count(COMPONENTS), ..Default::default() };
        let model = pca::fit(train.mlrs(), &params, ctx).unwrap();
        model.transform::<f64>(train.mlrs(), ctx).unwrap().into_values()
    };
    contest.enter("mlrs", work, kept);

    let set = DatasetBase::from(train.linfa());
    let rows = train.linfa();
    let work = || linfa_reduction::Pca::params(COMPONENTS).fit(&set).unwrap().predict(&rows);
    contest.enter("linfa", work, |found| kept(found.into_iter().collect()));

    let x = train.smartcore();
    let params = PCAParameters::default().with_n_components(COMPONENTS);
    let work = || PCA::fit(&x, params.clone()).unwrap().transform(&x).unwrap();
    contest.enter("smartcore", work, |found| kept(found.iterator(0).copied().collect()));
}

fn naive_bayes(mut contest: Contest, train: &Blobs, test: &Blobs) {
    let y = &train.clusters;
    let ctx = Context::default();
    let score = |predicted: Vec<u32>| accuracy(&test.clusters, predicted);
    let work = || {
        let model = gaussian::fit(train.mlrs(), y, None, &Default::default(), ctx).unwrap();
        model.predict(test.mlrs(), ctx).unwrap()
    };
    contest.enter("mlrs", work, score);

    let labels: Array1<usize> = y.iter().map(|&y| y as usize).collect();
    let set = Dataset::new(train.linfa(), labels);
    let queries = test.linfa();
    let work = || linfa_bayes::GaussianNb::params().fit(&set).unwrap().predict(&queries);
    contest.enter("linfa", work, |found| score(found.iter().map(|&y| y as u32).collect()));

    let x = train.smartcore();
    let queries = test.smartcore();
    let work = || GaussianNB::fit(&x, y, Default::default()).unwrap().predict(&queries).unwrap();
    contest.enter("smartcore", work, score);
}
