//! Times mlrs beside other Rust libraries, on the same data and settings.
//!
//! Each library runs as its users would run it, on as many threads as it will use. Its quality is
//! printed before its time, since a fast wrong answer is no result.

mod boosting;
mod data;
mod dbscan;
mod hierarchy;
mod kmeans;
mod lasso;
mod linear;
mod neighbors;
mod neural;
mod preprocessing;
mod svm;
mod trees;
mod tsne;

use std::time::Duration;

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, SamplingMode, criterion_group, criterion_main};

/// Libraries that do one job.
struct Contest<'a> {
    group: BenchmarkGroup<'a, WallTime>,
    measure: &'static str,
}

impl<'a> Contest<'a> {
    fn new(criterion: &'a mut Criterion, job: &str, measure: &'static str) -> Self {
        let mut group = criterion.benchmark_group(job);
        group.sampling_mode(SamplingMode::Flat).sample_size(10);
        group.warm_up_time(Duration::from_millis(200)).measurement_time(Duration::from_secs(2));
        Self { group, measure }
    }

    /// Times `work`, and prints the `quality` of what it returns.
    fn enter<R>(&mut self, library: &str, work: impl Fn() -> R, quality: impl Fn(R) -> f64) {
        let mut measure = Some(self.measure);
        self.group.bench_function(library, |bencher| {
            if let Some(measure) = measure.take() {
                println!("{library}: {measure} {:.6}", quality(work()));
            }
            bencher.iter(&work);
        });
    }
}

criterion_group!(
    benches,
    kmeans::bench,
    svm::bench,
    neighbors::bench,
    hierarchy::bench,
    dbscan::bench,
    trees::bench,
    boosting::bench,
    linear::bench,
    lasso::bench,
    tsne::bench,
    preprocessing::bench,
    neural::bench
);
criterion_main!(benches);
