//! The choice between a KD-tree and brute force.
//!
//! Whether a tree is faster depends on the intrinsic dimension of the data, which the number of
//! features does not tell. So the tree is built, and a trial counts the work of a few searches. A
//! count, unlike a timing, makes the same choice on every run.

use super::collector::{Collector, Request};
use super::inverted::InvertedIndex;
use super::screen::Screen;
use super::tree::{self, TreeScratch};
use super::wide::WideScan;
use crate::data::RowSelection;
use crate::spatial::kd_tree::KdTree;
use crate::{Context, Data, Result, WeightedMetric};

/// Up to this many features, a tree is always faster and there is no trial.
const MAX_DIMS_WITHOUT_TRIAL: usize = 4;

/// Up to this many features, a tree is likely enough to win that it is built before any query. It
/// is also where scikit-learn stops building one.
const MAX_DIMS_BUILT_EARLY: usize = 15;

/// The rows that brute force gets through in the time that a tree search takes to visit one child:
/// in `f64`, and behind the `f32` screen. Both were measured in 5 to 32 dimensions.
const SCANNED_ROWS_PER_VISIT: usize = 64;
const SCREENED_ROWS_PER_VISIT: usize = 200;

/// The trial takes every fourth row of the data's usual sample as a query. Each finds itself and
/// five neighbours, which is the default number.
const TRIAL_SAMPLE_STEP: usize = 4;
const TRIAL_NEIGHBORS: usize = 6;

/// How to search for neighbours. It changes the time, and never the answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Algorithm {
    /// A KD-tree if a trial on the data finds it faster, and otherwise brute force.
    #[default]
    Auto,
    /// A KD-tree wherever one is possible: for dense rows of up to 32 features, under a
    /// Minkowski, squared Euclidean or haversine distance. Otherwise brute force.
    KdTree,
    /// Every pair of a query and a row, in tiles.
    Brute,
}

/// A way to search, with whatever it has built from the rows.
pub(super) enum Strategy {
    Tree(KdTree),
    Screen(Screen),
    Inverted(InvertedIndex),
    Wide(WideScan),
    Scan,
    /// The queries are rows of distances.
    Precomputed,
}

impl Strategy {
    /// Whether to choose and build at once. Otherwise the first query does, and a fit only checks.
    pub fn is_built_early(x: Data, algorithm: Algorithm) -> bool {
        match algorithm {
            Algorithm::Auto => x.n_cols() <= MAX_DIMS_BUILT_EARLY,
            Algorithm::KdTree => true,
            Algorithm::Brute => false,
        }
    }

    /// The strategy for the rows of `x`.
    pub fn choose(
        x: Data,
        weighted: WeightedMetric,
        algorithm: Algorithm,
        ctx: Context,
    ) -> Result<Self> {
        let metric = weighted.metric;
        Ok(match chosen_tree(x, weighted, algorithm, ctx)? {
            Some(tree) => Self::Tree(tree),
            None if can_screen(x, weighted) => Self::Screen(Screen::new(x, metric, ctx)?),
            None if InvertedIndex::supports(x, metric) => {
                Self::Inverted(InvertedIndex::new(x, metric, ctx)?)
            }
            None if WideScan::supports(x, metric) => Self::Wide(WideScan::new(x, metric, ctx)?),
            None => Self::Scan,
        })
    }
}

/// Whether brute force on the rows of `x` can run behind the `f32` screen.
pub(crate) fn can_screen(x: Data, weighted: WeightedMetric) -> bool {
    Screen::supports(x, weighted.metric)
}

/// The KD-tree of `x`, if `algorithm` asks for one or finds it faster than the best brute force.
pub(crate) fn chosen_tree(
    x: Data,
    weighted: WeightedMetric,
    algorithm: Algorithm,
    ctx: Context,
) -> Result<Option<KdTree>> {
    if algorithm == Algorithm::Brute {
        return Ok(None);
    }
    let rows_per_visit =
        if can_screen(x, weighted) { SCREENED_ROWS_PER_VISIT } else { SCANNED_ROWS_PER_VISIT };
    Ok(KdTree::for_metric(x, weighted.metric, ctx)?.filter(|tree| {
        algorithm == Algorithm::KdTree
            || x.n_cols() <= MAX_DIMS_WITHOUT_TRIAL
            || wins_trial(tree, x, weighted, rows_per_visit, ctx)
    }))
}

/// The KD-tree of `x`, if searching it is faster than computing every distance in `f64`. It is for
/// algorithms that run searches of their own.
pub(crate) fn tree_if_faster(
    x: Data,
    weighted: WeightedMetric,
    ctx: Context,
) -> Result<Option<KdTree>> {
    let tree = KdTree::for_metric(x, weighted.metric, ctx)?;
    Ok(tree.filter(|tree| wins_trial(tree, x, weighted, SCANNED_ROWS_PER_VISIT, ctx)))
}

/// Whether the tree of `x` beats brute force, with a few rows of `x` as the queries. If the trial
/// is interrupted the answer is no, and the caller's next check for cancellation reports why.
fn wins_trial(
    tree: &KdTree,
    x: Data,
    weighted: WeightedMetric,
    rows_per_visit: usize,
    ctx: Context,
) -> bool {
    let sample: Vec<u32> = x.representative_rows().into_iter().step_by(TRIAL_SAMPLE_STEP).collect();
    let request = Request::nearest(TRIAL_NEIGHBORS);
    let mut collectors: Vec<Collector> =
        sample.iter().map(|_| Collector::new(weighted.metric, x.n_cols(), request)).collect();

    let queries = RowSelection::List(&sample);
    let mut scratch = TreeScratch::default();
    let n_visits = tree::search(tree, weighted, x, &queries, &mut collectors, &mut scratch, ctx);
    n_visits.is_ok_and(|n_visits| n_visits * rows_per_visit < sample.len() * x.n_rows())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, Hazard};
    use crate::{Matrix, Metric};

    #[test]
    fn the_trial_goes_by_intrinsic_dimension() {
        let cloud = testing::table(Hazard::None, 1500, 16, 0);
        let line = Matrix::from_fn(1500, 16, |i, _| cloud.row(i)[0]);
        let has_tree = |x: &Matrix<f64>| {
            let metric = Metric::Euclidean.into();
            tree_if_faster(x.view().into(), metric, Context::default()).unwrap().is_some()
        };
        assert!(has_tree(&line));
        assert!(!has_tree(&cloud));
    }
}
