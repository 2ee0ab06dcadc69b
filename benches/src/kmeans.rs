//! One k-means++ start and at most 30 steps.

use criterion::Criterion;
use linfa::prelude::*;
use mlrs::Context;
use mlrs::cluster::kmeans;
use smartcore::cluster::kmeans::{KMeans, KMeansParameters};

use crate::Contest;
use crate::data::Blobs;

const K: usize = 32;
const STEPS: usize = 30;

/// The mean squared distance of a row from the mean of its cluster.
fn distortion(data: &Blobs, labels: Vec<u32>) -> f64 {
    let mut sums = vec![vec![0.0; data.n_cols]; K];
    let mut sizes = [0f64; K];
    for (row, &label) in data.rows().zip(&labels) {
        sums[label as usize].iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
        sizes[label as usize] += 1.0;
    }
    let squares = |values: &[f64]| values.iter().map(|value| value * value).sum::<f64>();
    let explained: f64 =
        sums.iter().zip(sizes).map(|(sum, size)| squares(sum) / size.max(1.0)).sum();
    (squares(&data.values) - explained) / labels.len() as f64
}

pub fn bench(criterion: &mut Criterion) {
    let data = Blobs::new(20_000, 16, 64);
    let mut contest = Contest::new(criterion, "kmeans 20000x16 k=32", "distortion");

    let params = kmeans::Params { max_iter: STEPS, tol: 0.0, ..kmeans::Params::new(K) };
    contest.enter(
        "mlrs",
        || kmeans::fit(data.mlrs(), None, &params, Context::default()).unwrap(),
        |model| distortion(&data, model.labels),
    );

    let set = DatasetBase::from(data.linfa());
    let params = linfa_clustering::KMeans::params(K).n_runs(1).max_n_iterations(STEPS as u64);
    let params = params.tolerance(1e-12).algorithm(linfa_clustering::KMeansAlgorithm::Hamerly);
    contest.enter(
        "linfa",
        || params.fit(&set).unwrap(),
        |model| distortion(&data, model.predict(set.records()).iter().map(|&j| j as u32).collect()),
    );

    let x = data.smartcore();
    contest.enter(
        "smartcore",
        || {
            KMeans::<f64, u32, _, Vec<u32>>::fit(
                &x,
                KMeansParameters::default().with_k(K).with_max_iter(STEPS),
            )
            .unwrap()
        },
        |model| distortion(&data, model.predict(&x).unwrap()),
    );
}
