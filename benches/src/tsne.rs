//! Barnes-Hut t-SNE from a random start, with a perplexity of 30, an angle of 0.5 and 1,000 steps.

use criterion::Criterion;
use linfa_tsne::TSneParams;
use linfa08::prelude::*;
use mlrs::Context;
use mlrs::manifold::tsne::{self, Init, Params};

use crate::Contest;
use crate::data::{Blobs, accuracy};

/// The fraction of the rows whose nearest point in the picture is from their own cluster.
fn neighbor_accuracy(data: &Blobs, positions: Vec<f64>) -> f64 {
    let points = positions.as_chunks::<2>().0;
    let cluster_of_nearest = |i: usize| {
        let distance = |j: usize| (points[i][0] - points[j][0]).hypot(points[i][1] - points[j][1]);
        let others = (0..points.len()).filter(|&j| j != i);
        data.clusters[others.min_by(|&a, &b| distance(a).total_cmp(&distance(b))).unwrap()]
    };
    accuracy(&data.clusters, (0..points.len()).map(cluster_of_nearest))
}

pub fn bench(criterion: &mut Criterion) {
    let data = Blobs::new(1000, 16, 8);
    let mut contest = Contest::new(criterion, "tsne 1000x16", "nearest-neighbour accuracy");
    contest.enter(
        "mlrs",
        || tsne::fit(data.mlrs(), Init::Random, &Params::default(), Context::default()).unwrap(),
        |model| {
            neighbor_accuracy(&data, model.embedding.values().iter().map(|&v| v.into()).collect())
        },
    );

    let rows = data.linfa();
    let params =
        TSneParams::embedding_size(2).perplexity(30.0).approx_threshold(0.5).max_iter(1000);
    contest.enter(
        "linfa",
        || params.transform(rows.clone()).unwrap(),
        |positions| neighbor_accuracy(&data, positions.into_iter().collect()),
    );
}
