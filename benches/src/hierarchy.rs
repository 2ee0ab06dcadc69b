//! The whole tree from the rows. kodama starts from their distances, so those are part of its time.

use criterion::Criterion;
use kodama::Method;
use mlrs::cluster::Distances;
use mlrs::cluster::hierarchy::{self, Linkage};
use mlrs::{Context, Metric};

use crate::Contest;
use crate::data::Blobs;

fn condensed(data: &Blobs) -> Vec<f64> {
    let distance =
        |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt();
    data.rows()
        .enumerate()
        .flat_map(|(i, a)| data.rows().skip(i + 1).map(move |b| distance(a, b)))
        .collect()
}

pub fn bench(criterion: &mut Criterion) {
    let data = Blobs::new(5000, 8, 32);
    let distances = Distances::Between(data.mlrs(), Metric::Euclidean.into());
    for (linkage, method) in [
        (Linkage::Ward, Method::Ward),
        (Linkage::Average, Method::Average),
        (Linkage::Single, Method::Single),
    ] {
        let mut contest =
            Contest::new(criterion, &format!("{linkage:?} linkage 5000x8"), "sum of heights");
        contest.enter(
            "mlrs",
            || hierarchy::fit(distances, linkage, Context::default()).unwrap(),
            |tree| tree.heights().sum(),
        );
        contest.enter(
            "kodama",
            || kodama::linkage(&mut condensed(&data), data.clusters.len(), method),
            |tree| tree.steps().iter().map(|step| step.dissimilarity).sum(),
        );
    }
}
