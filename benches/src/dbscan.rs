//! DBSCAN in three dimensions, where each library searches a tree.

use criterion::Criterion;
use linfa::prelude::*;
use mlrs::cluster::{Samples, dbscan};
use mlrs::{Context, Metric};
use smartcore::cluster::dbscan::{DBSCAN, DBSCANParameters};

use crate::Contest;
use crate::data::Blobs;

const EPS: f64 = 0.25;
const MIN_SAMPLES: usize = 10;

pub fn bench(criterion: &mut Criterion) {
    let data = Blobs::new(20_000, 3, 32);
    let mut contest = Contest::new(criterion, "dbscan 20000x3", "clusters");

    let params = dbscan::Params { eps: EPS, min_samples: MIN_SAMPLES, ..Default::default() };
    let work = || {
        let samples = Samples::Rows(data.mlrs(), Metric::Euclidean.into());
        dbscan::fit(samples, None, &params, Context::default()).unwrap().labels
    };
    contest.enter("mlrs", work, |labels| (labels.iter().max().unwrap() + 1) as f64);

    let rows = data.linfa();
    let params = linfa_clustering::Dbscan::params(MIN_SAMPLES).tolerance(EPS).check().unwrap();
    contest.enter(
        "linfa",
        || params.transform(&rows),
        |labels| labels.iter().flatten().max().map_or(0, |last| last + 1) as f64,
    );

    // smartcore gives labels only by a second search, which is not timed. They count from 1.
    let x = data.smartcore();
    let params = DBSCANParameters::default().with_eps(EPS).with_min_samples(MIN_SAMPLES);
    contest.enter(
        "smartcore",
        || DBSCAN::<f64, u32, _, Vec<u32>, _>::fit(&x, params.clone()).unwrap(),
        |model| model.predict(&x).unwrap().into_iter().max().unwrap().into(),
    );
}
