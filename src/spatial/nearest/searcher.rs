//! Runs neighbour queries: checks them, and hands each batch of their [plan](super::plan) to the
//! chosen strategy.
//!
//! Only one batch of neighbourhoods for each thread is in memory at a time, so a caller that
//! reduces each to a small result needs O(n) memory.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::batch::Batch;
use super::collector::{Collector, Request};
use super::inverted::InvertedScratch;
use super::plan::QueryPlan;
use super::screen::ScreenScratch;
use super::self_search::{SelfSearch, SelfSearchScratch};
use super::strategy::{Algorithm, Strategy};
use super::tree::TreeScratch;
use super::{scan, tree};
use crate::error::{require, require_size};
use crate::parallel::chunks;
use crate::spatial::distances::DISTANCE_OVERFLOW;
use crate::spatial::kd_tree::{KdTree, MAX_TREE_DIMS};
use crate::spatial::pairwise::PairwiseScratch;
use crate::{Context, Data, Error, Matrix, Metric, Result, WeightedMetric, memory};

/// The queries that must have come, in all, before a tree that is not built early is tried. It is a
/// heuristic: building the tree costs about as much as answering them by brute force.
const QUERIES_BEFORE_TREE: usize = 8;

/// Sorting more neighbours than this takes long enough to check for cancellation first.
const MAX_UNCHECKED_SORT: usize = 4096;

/// What makes a matrix fast to search. It does not hold the matrix, which each call is given again.
///
/// In every method, `queries` of `None` stands for the rows of `x`, and then no row counts as its
/// own neighbour.
pub(crate) struct Searcher {
    metric: Metric,
    weights: Option<Vec<f64>>,
    n_rows: usize,
    n_features: usize,
    is_sparse: bool,
    algorithm: Algorithm,
    /// Unless it is [built early](Strategy::is_built_early), it is unset until queries need it.
    strategy: OnceLock<Strategy>,
    /// What answers the first few queries, where the strategy may turn out to be a tree.
    brute_force: OnceLock<Strategy>,
    n_queries_seen: AtomicUsize,
}

/// One thread's buffers.
#[derive(Default)]
struct SearchScratch {
    collectors: Vec<Collector>,
    tree: TreeScratch,
    screen: ScreenScratch,
    self_search: SelfSearchScratch,
    inverted: InvertedScratch,
    scan: PairwiseScratch,
}

impl Searcher {
    /// Checks the rows of `x`, and prepares to search them.
    pub fn new(
        x: Data,
        weighted: WeightedMetric,
        algorithm: Algorithm,
        ctx: Context,
    ) -> Result<Self> {
        weighted.check(x, ctx)?;

        let strategy = OnceLock::new();
        if Strategy::is_built_early(x, algorithm) {
            let _ = strategy.set(Strategy::choose(x, weighted, algorithm, ctx)?);
        }
        ctx.check_interrupt()?;
        Ok(Self {
            metric: weighted.metric,
            weights: weighted.weights.map(memory::copy).transpose()?,
            n_rows: x.n_rows(),
            n_features: x.n_cols(),
            is_sparse: x.is_sparse(),
            algorithm,
            strategy,
            brute_force: OnceLock::new(),
            n_queries_seen: AtomicUsize::new(0),
        })
    }

    /// Prepares for queries that are distances, with a column for each of `n_rows` training rows.
    pub fn precomputed(n_rows: usize) -> Self {
        Self {
            // The Manhattan distance is its own reduced form, which leaves the values as they are.
            metric: Metric::Manhattan,
            weights: None,
            n_rows,
            n_features: n_rows,
            is_sparse: false,
            algorithm: Algorithm::Brute,
            strategy: Strategy::Precomputed.into(),
            brute_force: OnceLock::new(),
            n_queries_seen: AtomicUsize::new(0),
        }
    }

    fn weighted(&self) -> WeightedMetric<'_> {
        WeightedMetric { metric: self.metric, weights: self.weights.as_deref() }
    }

    fn is_precomputed(&self) -> bool {
        matches!(self.strategy.get(), Some(Strategy::Precomputed))
    }

    /// The strategy for `n_queries` more queries, which is built now if it has not been.
    fn strategy(&self, x: Data, n_queries: usize, ctx: Context) -> Result<&Strategy> {
        if let Some(strategy) = self.strategy.get() {
            return Ok(strategy);
        }
        let n_seen = self.n_queries_seen.fetch_add(n_queries, Ordering::Relaxed) + n_queries;
        let may_be_tree = self.algorithm != Algorithm::Brute && KdTree::supports(x, self.metric);
        let (slot, algorithm) = if may_be_tree && n_seen < QUERIES_BEFORE_TREE {
            (&self.brute_force, Algorithm::Brute)
        } else {
            (&self.strategy, self.algorithm)
        };
        if let Some(strategy) = slot.get() {
            return Ok(strategy);
        }

        // A tree needs finite rows, and the caller may have written to them since their check.
        if x.n_cols() <= MAX_TREE_DIMS {
            self.metric.check_values(x, ctx)?;
        }
        // Another thread may get there first with the same strategy, and none waits for another.
        let strategy = Strategy::choose(x, self.weighted(), algorithm, ctx)?;
        ctx.check_interrupt()?;
        Ok(slot.get_or_init(|| strategy))
    }

    /// Builds now whatever many queries would.
    pub fn build(&self, x: Data, ctx: Context) -> Result<()> {
        self.strategy(x, QUERIES_BEFORE_TREE, ctx).map(drop)
    }

    /// Whether a KD-tree has been built for the searches.
    pub fn uses_tree(&self) -> bool {
        matches!(self.strategy.get(), Some(Strategy::Tree(_)))
    }

    /// The distances from each query to its `k` nearest rows, and the indices of those rows.
    pub fn k_nearest(
        &self,
        x: Data,
        queries: Option<Data>,
        k: usize,
        ctx: Context,
    ) -> Result<(Matrix<f64>, Matrix<i64>)> {
        let n_queries = queries.unwrap_or(x).n_rows();
        self.check_n_neighbors(k, n_queries, queries.is_none())?;

        let bytes = size_of::<(f64, i64)>() as f64 * n_queries as f64 * k as f64;
        memory::ensure_room(bytes, "The result", "Pass the queries in batches.")?;
        let mut distances = Matrix::for_results(n_queries, k)?;
        let mut indices = Matrix::for_results(n_queries, k)?;

        let mut plan = self.plan(x, queries, ctx)?;
        if let (Strategy::Screen(screen), None) = (plan.strategy, queries) {
            plan.answer_by_cells(SelfSearch::if_faster(screen, x, ctx)?)?;
        }
        let outputs = distances.chunks_mut(1).zip(indices.chunks_mut(1));
        let request = |_| Request::nearest(k);
        self.run(&plan, outputs, request, |collector, (distances, indices)| {
            if collector.count() < k {
                return Err(self.too_few_neighbors(k, collector.count()));
            }
            let outputs = distances.iter_mut().zip(indices.iter_mut());
            for ((distance, index), neighbor) in outputs.zip(collector.finish()?) {
                *distance = neighbor.distance;
                *index = neighbor.row.into();
            }
            Ok(())
        })?;
        Ok((distances, indices))
    }

    /// For each query, what `summarise` makes of the rows within its radius. `radii` has one radius
    /// for each query, or one for all. Unless it `needs_distances`, it may read only the rows.
    pub fn map_within<R: Default + Clone + Send>(
        &self,
        x: Data,
        queries: Option<Data>,
        radii: &[f64],
        needs_distances: bool,
        ctx: Context,
        summarise: impl Fn(&mut Collector) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let n_queries = queries.unwrap_or(x).n_rows();
        let request = radius_requests(radii, n_queries, needs_distances)?;
        let plan = self.plan(x, queries, ctx)?;
        let mut results = memory::filled(R::default(), n_queries)?;
        self.run(&plan, results.iter_mut(), request, |collector, result| {
            **result = summarise(collector)?;
            Ok(())
        })?;
        Ok(results)
    }

    /// As [`Searcher::map_within`] with distances, for only those queries whose entry of `outputs` is
    /// not `None`. `finish` is given that entry.
    pub fn for_some_within<O: Send>(
        &self,
        x: Data,
        queries: Option<Data>,
        radii: &[f64],
        outputs: Vec<Option<O>>,
        ctx: Context,
        finish: impl Fn(&mut Collector, &mut O) -> Result<()> + Sync,
    ) -> Result<()> {
        let request = radius_requests(radii, outputs.len(), true)?;
        let mut plan = self.plan(x, queries, ctx)?;
        plan.retain(|query| outputs[query].is_some())?;
        self.run(&plan, outputs.into_iter(), request, |collector, output| {
            output.as_mut().map_or(Ok(()), |output| finish(collector, output))
        })
    }

    fn check_n_neighbors(&self, k: usize, n_queries: usize, excludes_self: bool) -> Result<()> {
        require(k > 0, "n_neighbors", "at least 1", k)?;
        let n_rows = self.n_rows;
        if k <= n_rows.saturating_sub(usize::from(excludes_self)) {
            return Ok(());
        }
        let relation = if excludes_self { "<" } else { "<=" };
        Err(Error::Input(format!(
            "Expected n_neighbors {relation} n_samples_fit, but n_neighbors = {k}, \
             n_samples_fit = {n_rows}, n_samples = {n_queries}"
        )))
    }

    /// Why a query found fewer than `k` neighbours, although there are enough rows.
    fn too_few_neighbors(&self, k: usize, n_found: usize) -> Error {
        match self.strategy.get() {
            Some(Strategy::Precomputed) => Error::Input(format!(
                "{k} neighbors per samples are required, but some samples have only {n_found} \
                 neighbors in precomputed graph matrix."
            )),
            // The other distances were NaN.
            _ => DISTANCE_OVERFLOW,
        }
    }

    fn check_queries(&self, x: Data, queries: Data, ctx: Context) -> Result<()> {
        if self.is_precomputed() {
            require_size("the number of columns of the distances", queries.n_cols(), self.n_rows)?;
            return queries.check_distances(0.0, ctx);
        }
        let shape = (x.n_rows(), x.n_cols(), x.is_sparse());
        let is_same = shape == (self.n_rows, self.n_features, self.is_sparse);
        require(is_same, "the training data", "that of the index", format!("{shape:?}"))?;
        require_size("the number of features of X", queries.n_cols(), self.n_features)?;
        self.metric.check_values(queries, ctx)
    }

    fn plan<'a>(
        &'a self,
        x: Data<'a>,
        queries: Option<Data<'a>>,
        ctx: Context<'a>,
    ) -> Result<QueryPlan<'a>> {
        self.check_queries(x, queries.unwrap_or(x), ctx)?;
        let strategy = self.strategy(x, queries.unwrap_or(x).n_rows(), ctx)?;
        QueryPlan::new(strategy, self.metric, x, queries, ctx)
    }

    /// Answers the `request` of every query, and calls `finish` with its collector and its one of
    /// `outputs`.
    fn run<O: Send>(
        &self,
        plan: &QueryPlan,
        outputs: impl Iterator<Item = O>,
        request: impl Fn(usize) -> Request + Sync,
        finish: impl Fn(&mut Collector, &mut O) -> Result<()> + Sync,
    ) -> Result<()> {
        let mut outputs = plan.reorder(outputs)?;
        let tasks = chunks(outputs.len(), plan.batch_size).zip(outputs.chunks_mut(plan.batch_size));
        plan.ctx.for_each_with(tasks, SearchScratch::default, |scratch, (positions, outputs)| {
            let batch = plan.batch(positions.clone());
            let unused = || Collector::new(self.metric, self.n_features, Request::within(0.0));
            scratch.collectors.resize_with(batch.selection.len(), unused);
            for (collector, query) in scratch.collectors.iter_mut().zip(batch.selection.iter()) {
                let excluded_row = plan.excludes_self.then_some(query as u32);
                collector.restart(Request { excluded_row, ..request(query) });
            }

            if let Some(search) = &plan.self_search {
                let SearchScratch { collectors, self_search, .. } = scratch;
                search.search(positions, collectors, self_search, plan.ctx)?;
            } else if plan.n_parts > 1 {
                self.search_in_parts(plan, &batch, &mut scratch.collectors)?;
            } else {
                self.search_batch(plan, &batch, scratch)?;
            }

            for (collector, output) in scratch.collectors.iter_mut().zip(outputs) {
                if collector.count() > MAX_UNCHECKED_SORT {
                    plan.ctx.check_interrupt()?;
                }
                finish(collector, output)?;
            }
            Ok(())
        })
    }

    /// Fills the `collectors` of `batch`, with a task for each part of its rows.
    fn search_in_parts(
        &self,
        plan: &QueryPlan,
        batch: &Batch,
        collectors: &mut [Collector],
    ) -> Result<()> {
        let n_rows = batch.rows.len();
        let parts = plan.ctx.map(chunks(n_rows, n_rows.div_ceil(plan.n_parts)), |rows| {
            let mut scratch =
                SearchScratch { collectors: collectors.to_vec(), ..Default::default() };
            self.search_batch(plan, &Batch { rows, ..batch.clone() }, &mut scratch)?;
            Ok(scratch.collectors)
        })?;
        for part in &parts {
            collectors.iter_mut().zip(part).try_for_each(|(whole, part)| whole.merge(part))?;
        }
        Ok(())
    }

    /// Fills the collectors in `scratch`, which belong to the queries of `batch`.
    fn search_batch(
        &self,
        plan: &QueryPlan,
        batch: &Batch,
        scratch: &mut SearchScratch,
    ) -> Result<()> {
        let Batch { queries, ref selection, .. } = *batch;
        let ctx = plan.ctx;
        let weighted = self.weighted();
        let collectors = &mut scratch.collectors;
        match plan.strategy {
            Strategy::Tree(tree) => {
                tree::search(
                    tree,
                    weighted,
                    queries,
                    selection,
                    collectors,
                    &mut scratch.tree,
                    ctx,
                )?;
            }
            Strategy::Screen(screen) => {
                screen.search(batch, collectors, &mut scratch.screen, ctx)?
            }
            Strategy::Inverted(index) => {
                index.search(batch, collectors, &mut scratch.inverted, ctx)?
            }
            Strategy::Wide(scan) => scan.search(batch, collectors, ctx)?,
            Strategy::Scan => scan::search(batch, weighted, collectors, &mut scratch.scan, ctx)?,
            Strategy::Precomputed => scan::search_precomputed(queries, selection, collectors),
        }
        Ok(())
    }
}

/// Checks `radii`, which has one radius for each query or one for all, and gives each query's request.
fn radius_requests(
    radii: &[f64],
    n_queries: usize,
    needs_distances: bool,
) -> Result<impl Fn(usize) -> Request + Sync> {
    if radii.len() != 1 {
        require_size("the number of radii", radii.len(), n_queries)?;
    }
    for &radius in radii {
        require(radius >= 0.0, "radius", "at least 0", radius)?;
    }
    Ok(move |query: usize| Request {
        needs_distances,
        ..Request::within(radii[query % radii.len()])
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spatial::naive::{self, METRICS};
    use crate::spatial::nearest::Neighbor;
    use crate::testing::{self, Hazard};

    /// Checks the tree and brute force against the formula, and against each other bit for bit.
    fn assert_algorithms_agree(metric: Metric, values: &Matrix<f64>, queries: &Matrix<f64>) {
        let k = 5;
        let ctx = Context::default();
        for (x, query_data) in testing::layouts(values).iter().zip(testing::layouts(queries)) {
            let search = |algorithm| {
                let searcher = Searcher::new(x.view(), metric.into(), algorithm, ctx).unwrap();
                searcher.k_nearest(x.view(), Some(query_data.view()), k, ctx).unwrap()
            };
            let found = search(Algorithm::Brute);
            if !x.view().is_sparse() {
                assert_eq!(search(Algorithm::KdTree), found, "{metric:?}");
            }

            let (distances, indices) = found;
            for (i, query) in queries.view().rows().enumerate() {
                let rows = indices.row(i).iter().map(|&row| row as usize);
                let found = distances.row(i).iter().copied().zip(rows);
                naive::assert_nearest(found, k, metric, query, values);
            }
        }
    }

    #[test]
    fn every_strategy_finds_the_nearest_rows() {
        for hazard in Hazard::ALL {
            let values = testing::table(hazard, 101, 3, 0);
            for metric in METRICS {
                assert_algorithms_agree(metric, &values, &testing::table(hazard, 3, 3, 1));
            }
        }
        let angles = |n, seed| testing::table(Hazard::None, n, 2, seed);
        assert_algorithms_agree(Metric::Haversine, &angles(101, 0), &angles(3, 1));
    }

    /// Three of 200 columns are stored in most rows, and some rows are empty.
    fn very_sparse(hazard: Hazard, n: usize, seed: u64) -> Matrix<f64> {
        let values = testing::table(hazard, n, 3, seed);
        Matrix::from_fn(n, 200, |i, j| {
            let stored = [i % 3, 3 + i % 11, 14 + i % 150].iter().position(|&column| column == j);
            stored.filter(|_| i % 29 != 1).map_or(0.0, |slot| values.row(i)[slot])
        })
    }

    #[test]
    fn very_sparse_rows_and_wide_rows_keep_their_neighbours() {
        for hazard in Hazard::ALL {
            for metric in [Metric::Euclidean, Metric::Cosine, Metric::Manhattan] {
                let values = very_sparse(hazard, 131, 0);
                assert_algorithms_agree(metric, &values, &very_sparse(hazard, 4, 0));
                assert_algorithms_agree(metric, &values, &very_sparse(hazard, 3, 1));
            }
        }
        for (hazard, metric) in [
            (Hazard::WildRow, Metric::Euclidean),
            (Hazard::Ties, Metric::Cosine),
            (Hazard::None, Metric::Manhattan),
        ] {
            let wide = |n, seed| testing::table(hazard, n, 1100, seed);
            assert_algorithms_agree(metric, &wide(66, 0), &wide(5, 1));
        }
    }

    #[test]
    fn the_first_copies_of_a_common_row_are_its_neighbours() {
        let values = Matrix::from_fn(700, 40, |i, j| f64::from(j == i % 2));
        let found = search_own_rows(values.view().into(), Metric::Euclidean, 3, false);
        let rows = |query: usize| found[query].iter().map(|n| n.row).collect::<Vec<_>>();
        assert_eq!([rows(2), rows(699)], [[0, 4, 6], [1, 3, 5]]);
    }

    /// The `k` neighbours of each row of `x` among the others, by brute force with or without cells.
    fn search_own_rows(x: Data, metric: Metric, k: usize, by_cells: bool) -> Vec<Vec<Neighbor>> {
        let ctx = Context::default();
        let searcher = Searcher::new(x, metric.into(), Algorithm::Brute, ctx).unwrap();
        let Ok(Strategy::Screen(screen)) = searcher.strategy(x, 1, ctx) else {
            panic!("no screen")
        };
        let mut plan = searcher.plan(x, None, ctx).unwrap();
        plan.answer_by_cells(by_cells.then(|| SelfSearch::new(screen, x, ctx).unwrap())).unwrap();

        let mut found = vec![Vec::new(); x.n_rows()];
        let keep = |collector: &mut Collector, out: &mut &mut Vec<Neighbor>| {
            out.extend(collector.finish()?);
            Ok(())
        };
        searcher.run(&plan, found.iter_mut(), |_| Request::nearest(k), keep).unwrap();
        found
    }

    #[test]
    fn cells_and_the_plain_screen_agree_among_the_rows_themselves() {
        let shapes = [(3, 70), (2, 5), (35, 1), (5, 20), (19, 3)];
        for (hazard, (n_features, k)) in Hazard::ALL.into_iter().zip(shapes) {
            let layouts = testing::layouts(&testing::table(hazard, 203, n_features, 0));
            for layout in &layouts[..2] {
                for metric in [Metric::Euclidean, Metric::Cosine] {
                    let search = |by_cells| search_own_rows(layout.view(), metric, k, by_cells);
                    assert_eq!(search(true), search(false), "{hazard:?}, {metric:?}");
                }
            }
        }
    }

    #[test]
    fn a_radius_includes_its_boundary_and_not_the_query_itself() {
        let n = 67;
        let values = testing::table(Hazard::Ties, n, 3, 0);
        let table = naive::distance_matrix(Metric::Euclidean, &values, &values);
        let radii: Vec<f64> = (0..n).map(|i| ((i % 4) as f64).sqrt()).collect();
        let count = |i: usize| table.row(i).iter().filter(|&&d| d <= radii[i]).count() - 1;
        let expected: Vec<usize> = (0..n).map(count).collect();

        let ctx = Context::default();
        let assert_counts = |searcher: Searcher, x: Data| {
            let counts =
                searcher.map_within(x, None, &radii, false, ctx, |found| Ok(found.count()));
            assert_eq!(counts.unwrap(), expected);
        };
        assert_counts(Searcher::precomputed(n), table.view().into());
        for x in testing::layouts(&values) {
            for algorithm in [Algorithm::KdTree, Algorithm::Brute] {
                let searcher = Searcher::new(x.view(), Metric::Euclidean.into(), algorithm, ctx);
                assert_counts(searcher.unwrap(), x.view());
            }
        }
    }
}
