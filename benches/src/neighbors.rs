//! Build a tree, and find the ten nearest rows of each query.

use std::num::NonZero;

use criterion::Criterion;
use kiddo::{ImmutableKdTree, SquaredEuclidean};
use mlrs::neighbors::{Algorithm, Index};
use mlrs::{Context, Metric};

use crate::Contest;
use crate::data::Blobs;

const K: usize = 10;

pub fn bench(criterion: &mut Criterion) {
    let (train, test) = Blobs::split(400_000, 3, 32);
    let ctx = Context::default();
    let mut contest = Contest::new(criterion, "knn 400000x3 k=10", "sum of distances");
    let work = || {
        let index =
            Index::new(train.mlrs(), Metric::Euclidean.into(), Algorithm::Auto, ctx).unwrap();
        index.nearest(Some(test.mlrs()), K, ctx).unwrap().0
    };
    contest.enter("mlrs", work, |distances| distances.values().iter().sum());

    let points = train.values.as_chunks::<3>().0;
    let queries = test.values.as_chunks::<3>().0;
    let work = || {
        let tree = ImmutableKdTree::<f64, 3>::new_from_slice_parallel(points).unwrap();
        tree.query_batch(queries)
            .nearest_n::<SquaredEuclidean<f64>>(NonZero::new(K).unwrap())
            .execute()
    };
    contest
        .enter("kiddo", work, |found| found.iter().flatten().map(|one| one.distance.sqrt()).sum());
}
