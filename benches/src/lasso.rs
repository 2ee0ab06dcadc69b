//! The lasso and the elastic net. There is no intercept, since linfa's does not centre X.

use criterion::Criterion;
use linfa_elasticnet::ElasticNet;
use linfa08::prelude::*;
use mlrs::linear::elastic_net::{self, Params};
use mlrs::{Context, MatrixView};
use ndarray::Array1;
use smartcore::linalg::basic::arrays::Array;
use smartcore::linear::lasso::{Lasso, LassoParameters};

use crate::Contest;
use crate::data::{Blobs, root_mean_square_error};

const ALPHA: f64 = 0.005;

pub fn bench(criterion: &mut Criterion) {
    let data = Blobs::new(5000, 128, 8);
    regress(Contest::new(criterion, "lasso 5000x128", "objective"), &data, 1.0);
    regress(Contest::new(criterion, "elastic net 5000x128", "objective"), &data, 0.5);
}

fn regress(mut contest: Contest, data: &Blobs, l1_ratio: f64) {
    let y = data.targets();
    let objective = |coefficients: Vec<f64>| {
        let predict = |row: &[f64]| row.iter().zip(&coefficients).map(|(x, w)| x * w).sum();
        let predicted: Vec<f64> = data.rows().map(predict).collect();
        let penalty = |w: &f64| l1_ratio * w.abs() + 0.5 * (1.0 - l1_ratio) * w * w;
        let loss = 0.5 * root_mean_square_error(&y, &predicted).powi(2);
        loss + ALPHA * coefficients.iter().map(penalty).sum::<f64>()
    };

    let ctx = Context::default();
    let params = Params { l1_ratio, fit_intercept: false, ..Params::default() };
    let work = || {
        let y = MatrixView::new(&y, y.len(), 1).unwrap();
        let model = elastic_net::fit(data.mlrs(), y, None, ALPHA, None, &params, ctx).unwrap();
        model.coefficients.into_values()
    };
    contest.enter("mlrs", work, objective);

    let set = Dataset::new(data.linfa(), Array1::from(y.clone()));
    let params = ElasticNet::params().penalty(ALPHA).l1_ratio(l1_ratio).with_intercept(false);
    contest.enter("linfa", || params.fit(&set).unwrap().hyperplane().to_vec(), objective);

    if l1_ratio == 1.0 {
        // smartcore does not halve the squared error, so the same model has twice the penalty.
        let params = LassoParameters::default().with_alpha(2.0 * ALPHA);
        let params = params.with_normalize(false).with_fit_intercept(false);
        let x = data.smartcore();
        let work = || Lasso::fit(&x, &y, params.clone()).unwrap();
        contest.enter("smartcore", work, |model| {
            objective(model.coefficients().iterator(0).copied().collect())
        });
    }
}
