//! Gaussian machines with C = 1, ν = 0.5 and a tolerance of 1e-3: fit, and predict the test rows.

use criterion::Criterion;
use linfa_svm::Svm;
use linfa08::prelude::*;
use mlrs::Context;
use mlrs::svm::{Kernel, Params, one_class, svc, svr};
use ndarray::Array1;
use smartcore::svm::Kernels;
use smartcore::svm::svc::{SVC, SVCParameters};
use smartcore::svm::svr::{SVR, SVRParameters};

use crate::Contest;
use crate::data::{Blobs, accuracy, root_mean_square_error};

const GAMMA: f64 = 1.0 / 32.0;
const EPSILON: f64 = 0.1;
const NU: f64 = 0.5;

fn params() -> Params {
    Params { kernel: Kernel::Gaussian { gamma: GAMMA }, ..Params::default() }
}

pub fn bench(criterion: &mut Criterion) {
    let (train, test) = Blobs::split(1200, 16, 32);
    classify(Contest::new(criterion, "svc 1200x16", "accuracy"), &train, &test);
    regress(Contest::new(criterion, "svr 1200x16", "RMSE"), &train, &test);
    classify_by_nu(Contest::new(criterion, "nu-svc 1200x16", "accuracy"), &train, &test);
    regress_by_nu(Contest::new(criterion, "nu-svr 1200x16", "RMSE"), &train, &test);
    detect(Contest::new(criterion, "one-class svm 1200x16", "fraction outside"), &train, &test);
}

fn classify(mut contest: Contest, train: &Blobs, test: &Blobs) {
    let y = train.classes();
    let truth = test.classes();
    let ctx = Context::default();
    let work = || {
        let machine = svc::fit(train.mlrs(), &y, None, &params(), None, ctx).unwrap();
        machine.predict(test.mlrs(), ctx).unwrap()
    };
    contest.enter("mlrs", work, |predicted| accuracy(&truth, predicted));

    let set = Dataset::new(train.linfa(), y.iter().map(|&y| y == 1).collect::<Array1<bool>>());
    let params = Svm::<f64, bool>::params().pos_neg_weights(1.0, 1.0).eps(1e-3);
    let params = params.gaussian_kernel(GAMMA.recip());
    let queries = test.linfa();
    let work = || params.fit(&set).unwrap().predict(&queries);
    contest.enter("linfa", work, |predicted| accuracy(&truth, predicted.iter().map(|&y| y.into())));

    let x = train.smartcore();
    let queries = test.smartcore();
    let signs: Vec<i32> = y.iter().map(|&y| 2 * y as i32 - 1).collect();
    let params = SVCParameters::default().with_c(1.0).with_kernel(Kernels::rbf().with_gamma(GAMMA));
    let work = || SVC::fit(&x, &signs, &params).unwrap().predict(&queries).unwrap();
    contest.enter("smartcore", work, |predicted| {
        accuracy(&truth, predicted.iter().map(|&y| (y > 0.0).into()))
    });
}

fn regress(mut contest: Contest, train: &Blobs, test: &Blobs) {
    let y = train.targets();
    let truth = test.targets();
    let ctx = Context::default();
    let error = |predicted: Vec<f64>| root_mean_square_error(&truth, &predicted);
    let work = || {
        let machine = svr::fit(train.mlrs(), &y, None, &params(), EPSILON, ctx).unwrap();
        machine.predict(test.mlrs(), ctx).unwrap()
    };
    contest.enter("mlrs", work, error);

    let set = Dataset::new(train.linfa(), Array1::from(y.clone()));
    let params = Svm::<f64, f64>::params().c_svr(1.0, Some(EPSILON)).eps(1e-3);
    let params = params.gaussian_kernel(GAMMA.recip());
    let queries = test.linfa();
    contest.enter("linfa", || params.fit(&set).unwrap().predict(&queries).to_vec(), error);

    let x = train.smartcore();
    let queries = test.smartcore();
    let params = SVRParameters::default().with_c(1.0).with_eps(EPSILON);
    let params = params.with_kernel(Kernels::rbf().with_gamma(GAMMA));
    contest.enter(
        "smartcore",
        || SVR::fit(&x, &y, &params).unwrap().predict(&queries).unwrap(),
        error,
    );
}

fn classify_by_nu(mut contest: Contest, train: &Blobs, test: &Blobs) {
    let y = train.classes();
    let truth = test.classes();
    let ctx = Context::default();
    let work = || {
        let machine = svc::fit_nu(train.mlrs(), &y, None, &params(), NU, None, ctx).unwrap();
        machine.predict(test.mlrs(), ctx).unwrap()
    };
    contest.enter("mlrs", work, |predicted| accuracy(&truth, predicted));

    let set = Dataset::new(train.linfa(), y.iter().map(|&y| y == 1).collect::<Array1<bool>>());
    let params = Svm::<f64, bool>::params().nu_weight(NU).eps(1e-3);
    let params = params.gaussian_kernel(GAMMA.recip());
    let queries = test.linfa();
    let work = || params.fit(&set).unwrap().predict(&queries);
    contest.enter("linfa", work, |predicted| accuracy(&truth, predicted.iter().map(|&y| y.into())));
}

fn regress_by_nu(mut contest: Contest, train: &Blobs, test: &Blobs) {
    let y = train.targets();
    let truth = test.targets();
    let ctx = Context::default();
    let error = |predicted: Vec<f64>| root_mean_square_error(&truth, &predicted);
    let work = || {
        let machine = svr::fit_nu(train.mlrs(), &y, None, &params(), NU, ctx).unwrap();
        machine.predict(test.mlrs(), ctx).unwrap()
    };
    contest.enter("mlrs", work, error);

    let set = Dataset::new(train.linfa(), Array1::from(y.clone()));
    let params = Svm::<f64, f64>::params().nu_svr(NU, Some(1.0)).eps(1e-3);
    let params = params.gaussian_kernel(GAMMA.recip());
    let queries = test.linfa();
    contest.enter("linfa", || params.fit(&set).unwrap().predict(&queries).to_vec(), error);
}

fn detect(mut contest: Contest, train: &Blobs, test: &Blobs) {
    let ctx = Context::default();
    let fraction = |count: usize| count as f64 / test.clusters.len() as f64;
    let work = || {
        let detector = one_class::fit(train.mlrs(), None, &params(), NU, ctx).unwrap();
        detector.decision_function(test.mlrs(), ctx).unwrap()
    };
    contest.enter("mlrs", work, |values| fraction(values.iter().filter(|&&v| v < 0.0).count()));

    let set = DatasetBase::from(train.linfa());
    let params = Svm::<f64, Pr>::params().nu_weight(NU).eps(1e-3);
    let params = params.gaussian_kernel(GAMMA.recip());
    let queries = test.linfa();
    let work = || params.fit(&set).unwrap().predict(&queries);
    contest.enter("linfa", work, |inside| fraction(inside.iter().filter(|&&is| !is).count()));
}
