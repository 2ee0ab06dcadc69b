//! Neighbours from a KD-tree: each query is one branch-and-bound search, whose limit is its
//! collector's. In few dimensions, a query visits O(log n) nodes.

use fearless_simd::f64x8;

use super::collector::Collector;
use super::short_list::{self, ShortList};
use crate::data::RowSelection;
use crate::data::block::Block;
use crate::parallel::chunks;
use crate::simd::{Simd, for_each_bit, vectorized};
use crate::spatial::kd_tree::{Child, KdTree, QueryBox, SearchStack, Visitor};
use crate::spatial::points::load_points;
use crate::{Context, Data, Metric, Result, WeightedMetric, memory};

/// The children visited between two checks for cancellation: a few milliseconds under most metrics,
/// and under a tenth of a second where every term takes a power.
const VISITS_PER_CHECK: usize = 2048;

/// Queries are grouped by subtrees of this many points, about what the first-level cache holds.
const POINTS_PER_GROUP: usize = 1024;

/// The positions that share a sort key, which are about as many as the smallest groups have.
const POSITIONS_PER_KEY: usize = POINTS_PER_GROUP / 8;

/// Queries are not sorted if they are fewer than this, or if the tree has so few coordinates that
/// it stays in cache anyway. Both are heuristics.
const MIN_QUERIES_TO_SORT: usize = 1024;
const MIN_COORDINATES_TO_SORT: usize = 1 << 16;

/// The rough cost of locating a query in the tree, in multiply-adds, and the queries in one task.
const LOCATE_COST: usize = 200;
const QUERIES_PER_LOCATE_TASK: usize = 2048;

/// One thread's buffers for [`search`].
#[derive(Default)]
pub(super) struct TreeScratch {
    queries: Block<f64>,
    stack: SearchStack,
}

/// Collects the points that the tree cannot rule out: in a list of `N` vectors, or if that is 0, in
/// the collector itself.
struct CollectingVisitor<'a, S: Simd, const N: usize> {
    list: ShortList<S, N>,
    tree: &'a KdTree,
    collector: &'a mut Collector,
    /// The children visited so far, by this query and the earlier ones of its batch.
    n_visits: usize,
    ctx: Context<'a>,
    /// The last check for cancellation. Once it is an error, everything is pruned.
    status: Result<()>,
}

impl<S: Simd, const N: usize> Visitor for CollectingVisitor<'_, S, N> {
    #[inline(always)]
    fn limit(&self) -> f64 {
        self.collector.limit()
    }

    #[inline(always)]
    fn prunes(&mut self, child: Child, bound: f64) -> bool {
        self.n_visits += 1;
        if self.n_visits.is_multiple_of(VISITS_PER_CHECK) && self.status.is_ok() {
            self.status = self.ctx.check_interrupt();
        }
        self.status.is_err() || self.collector.would_lose_tie(bound, self.tree.first_row(child))
    }

    #[inline(always)]
    fn visit_points<T: Simd>(&mut self, first: usize, reduced: f64x8<T>, within: u64) {
        if within == 0 {
            return;
        }
        let rows = &self.tree.rows()[first..];
        if N == 0 {
            return self.collector.offer_lanes(reduced, rows, within);
        }
        for_each_bit(
            within,
            #[inline(always)]
            |lane| {
                if let Some(candidate) = self.collector.candidate(reduced[lane], rows[lane]) {
                    self.list.insert(candidate);
                }
            },
        );
        self.collector.set_cutoff(self.list.get(self.collector.k() - 1));
    }
}

/// Fills the collectors of the rows `selection` of `queries`. Returns the number of children
/// visited, which is a measure of the work done.
pub(super) fn search(
    tree: &KdTree,
    weighted: WeightedMetric,
    queries: Data,
    selection: &RowSelection,
    collectors: &mut [Collector],
    scratch: &mut TreeScratch,
    ctx: Context,
) -> Result<usize> {
    load_points(&mut scratch.queries, queries, selection, weighted.metric, false);
    match collectors.first().map_or(0, Collector::k).div_ceil(short_list::LANES) {
        1 => {
            vectorized!(simd => search_loaded::<_, 1>(simd, tree, weighted, collectors, scratch, ctx))
        }
        2 => {
            vectorized!(simd => search_loaded::<_, 2>(simd, tree, weighted, collectors, scratch, ctx))
        }
        3 | 4 => {
            vectorized!(simd => search_loaded::<_, 4>(simd, tree, weighted, collectors, scratch, ctx))
        }
        _ => {
            vectorized!(simd => search_loaded::<_, 0>(simd, tree, weighted, collectors, scratch, ctx))
        }
    }
}

#[inline(always)]
fn search_loaded<S: Simd, const N: usize>(
    simd: S,
    tree: &KdTree,
    weighted: WeightedMetric,
    collectors: &mut [Collector],
    scratch: &mut TreeScratch,
    ctx: Context,
) -> Result<usize> {
    let mut n_visits = 0;
    for (point, collector) in scratch.queries.dense().rows().zip(collectors) {
        let list = ShortList::<S, N>::new(simd);
        let mut visitor =
            CollectingVisitor { list, tree, collector, n_visits, ctx, status: Ok(()) };
        tree.search(simd, weighted, QueryBox::point(point), &mut scratch.stack, &mut visitor);
        visitor.status?;
        n_visits = visitor.n_visits;
        if N > 0 {
            visitor.list.for_each(
                visitor.collector.k(),
                #[inline(always)]
                |neighbor| visitor.collector.push(neighbor),
            );
        }
    }
    Ok(n_visits)
}

/// An order of the queries in which consecutive ones are near each other, and so find their part of
/// the tree in cache. It is `None` if sorting would not be worth its cost.
pub(super) fn cache_friendly_order(
    tree: &KdTree,
    metric: Metric,
    queries: Data,
    ctx: Context,
) -> Result<Option<Vec<u32>>> {
    let n_queries = queries.n_rows();
    let n_coordinates = tree.rows().len() * tree.n_dims();
    if n_queries < MIN_QUERIES_TO_SORT || n_coordinates < MIN_COORDINATES_TO_SORT {
        return Ok(None);
    }

    let mut keys = memory::zeros::<u32>(n_queries)?;
    let task_size = QUERIES_PER_LOCATE_TASK;
    let tasks = chunks(n_queries, task_size).zip(keys.chunks_mut(task_size));
    let ctx = ctx.for_work(LOCATE_COST * n_queries);
    ctx.for_each_with(tasks, Block::default, |points, (rows, keys)| {
        load_points(points, queries, &RowSelection::Range(rows), metric, false);
        vectorized!(simd => write_sort_keys(simd, tree, points, keys));
        Ok(())
    })?;

    let mut order = memory::zeros(n_queries)?;
    let n_groups = tree.rows().len().div_ceil(POSITIONS_PER_KEY);
    ctx.group_by_key(&keys, n_groups, |query| query as u32, &mut order)?;
    Ok(Some(order))
}

/// A query's key tells where in the tree its group of points starts.
#[inline(always)]
fn write_sort_keys<S: Simd>(simd: S, tree: &KdTree, points: &Block<f64>, keys: &mut [u32]) {
    for (point, key) in points.dense().rows().zip(keys) {
        *key = (tree.locate(simd, point, POINTS_PER_GROUP) / POSITIONS_PER_KEY) as u32;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;
    use crate::spatial::nearest::collector::Request;

    #[test]
    fn a_search_among_identical_rows_stops_at_the_first_few() {
        let x = Matrix::from_fn(3000, 2, |_, _| 1.0);
        let ctx = Context::default();
        let tree = KdTree::new(x.view(), ctx).unwrap();
        for metric in [Metric::Euclidean, Metric::Minkowski(3.0)] {
            let mut collectors = [Collector::new(metric, 2, Request::nearest(3))];
            let query = RowSelection::Range(0..1);
            let scratch = &mut TreeScratch::default();
            let x = x.view().into();
            let n_visits = search(&tree, metric.into(), x, &query, &mut collectors, scratch, ctx);

            assert!(n_visits.unwrap() < tree.leaves().unwrap().len() / 3);
            assert!(collectors[0].finish().unwrap().iter().map(|found| found.row).eq(0..3));
        }
    }
}
