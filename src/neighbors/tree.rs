//! Neighbours from the KD-tree.

use fearless_simd::f64x8;

use super::TREE_DIMS;
use super::collector::{Collector, Request};
use crate::data::RowSelection;
use crate::data::block::Block;
use crate::parallel::chunks;
use crate::simd::{Simd, for_each_bit, vectorized};
use crate::spatial::kd_tree::{Child, Frame, KdTree, Visitor};
use crate::spatial::pairwise::read;
use crate::{Context, Data, Measure, Metric, Result, Rows, memory};

/// Queries are sorted to within this many points, about what the first-level cache holds.
const NEIGHBOURHOOD: usize = 1024;

/// The rows that brute force gets through in the time that a search takes to enter one child of a
/// node: in `f64`, and behind the `f32` filter. Measured in 5 to 32 dimensions.
pub(crate) const EXACT_ROWS_PER_VISIT: usize = 64;
pub(super) const SCREENED_ROWS_PER_VISIT: usize = 200;

/// Ctrl-C is looked for after this many children are entered: a few milliseconds under most metrics,
/// and under a tenth of a second where every term takes a power.
const VISITS_PER_CHECK: usize = 2048;

#[derive(Default)]
pub(super) struct Scratch {
    queries: Block<f64>,
    stack: Vec<Frame>,
}

struct Gatherer<'a> {
    tree: &'a KdTree,
    collector: &'a mut Collector,
    /// The children entered.
    visits: usize,
    ctx: Context<'a>,
    /// Once this is an error, the search skips everything.
    outcome: Result<()>,
}

impl Visitor for Gatherer<'_> {
    #[inline(always)]
    fn limit(&self) -> f64 {
        self.collector.limit()
    }

    #[inline(always)]
    fn skips(&mut self, child: Child, bound: f64) -> bool {
        self.visits += 1;
        if self.visits.is_multiple_of(VISITS_PER_CHECK) && self.outcome.is_ok() {
            self.outcome = self.ctx.check();
        }
        self.outcome.is_err() || self.collector.loses_ties(bound, self.tree.first_row(child))
    }

    #[inline(always)]
    fn take<S: Simd>(&mut self, first: usize, reduced: f64x8<S>, within: u64) {
        for_each_bit(
            within,
            #[inline(always)]
            |lane| self.collector.offer(reduced[lane], self.tree.rows()[first + lane]),
        );
    }
}

/// The tree of the rows as the metric compares them, if a tree can serve them.
pub(crate) fn plant(x: Data, metric: Metric, ctx: Context) -> Result<Option<KdTree>> {
    if x.is_sparse() || x.n_cols() > TREE_DIMS || !KdTree::supports(metric) {
        return Ok(None);
    }
    let tree = match x {
        Data::F32(Rows::Dense(x)) if metric != Metric::Haversine => KdTree::new(x, ctx),
        Data::F64(Rows::Dense(x)) if metric != Metric::Haversine => KdTree::new(x, ctx),
        _ => {
            let mut points = Block::default();
            read(&mut points, x, &RowSelection::Range(0..x.n_rows()), metric, false);
            KdTree::new(points.dense(), ctx)
        }
    };
    tree.map(Some)
}

/// Runs each collector's search for its row of `selection`. Returns the number of children entered.
pub(super) fn search(
    tree: &KdTree,
    measure: Measure,
    queries: Data,
    selection: &RowSelection,
    collectors: &mut [Collector],
    scratch: &mut Scratch,
    ctx: Context,
) -> Result<usize> {
    read(&mut scratch.queries, queries, selection, measure.metric, false);
    vectorized!(simd => {
        let mut visits = 0;
        for (point, collector) in scratch.queries.dense().rows().zip(collectors) {
            let mut gatherer = Gatherer { tree, collector, visits, ctx, outcome: Ok(()) };
            tree.search(simd, measure, (point, point), &mut scratch.stack, &mut gatherer);
            gatherer.outcome?;
            visits = gatherer.visits;
        }
        Ok(visits)
    })
}

/// Whether searching the tree of `x` beats measuring every row, judged from a few of its own rows.
/// If the trial is interrupted the answer is no, and the caller's next check reports why.
pub(crate) fn pays(
    tree: &KdTree,
    x: Data,
    measure: Measure,
    rows_per_visit: usize,
    ctx: Context,
) -> bool {
    let sample: Vec<u32> = x.sample().into_iter().step_by(4).collect();
    let mut collectors: Vec<Collector> =
        sample.iter().map(|_| Collector::new(measure.metric, x.n_cols())).collect();
    collectors
        .iter_mut()
        .for_each(|c| c.start(Request { k: 6, radius: f64::INFINITY, except: None }));
    let visits = search(
        tree,
        measure,
        x,
        &RowSelection::List(&sample),
        &mut collectors,
        &mut Scratch::default(),
        ctx,
    );
    visits.is_ok_and(|visits| visits * rows_per_visit < sample.len() * x.n_rows())
}

/// The queries in an order that keeps consecutive ones near each other, if that is worth finding.
pub(super) fn sort_queries(
    tree: &KdTree,
    metric: Metric,
    queries: Data,
    ctx: Context,
) -> Result<Option<Vec<u32>>> {
    let n = queries.n_rows();
    if n < 1024 || tree.rows().len() * tree.n_dims() < 1 << 16 {
        return Ok(None);
    }
    let mut keys = memory::zeros::<u64>(n)?;
    let tasks = chunks(n, 2048).zip(keys.chunks_mut(2048));
    ctx.for_work(200 * n).for_each_with(tasks, Block::default, |block, (rows, keys)| {
        read(block, queries, &RowSelection::Range(rows.clone()), metric, false);
        vectorized!(simd => for ((row, point), key) in rows.zip(block.dense().rows()).zip(keys) {
            *key = (tree.locate(simd, point, NEIGHBOURHOOD) as u64) << 32 | row as u64;
        });
        Ok(())
    })?;
    keys.sort_unstable();
    memory::collect(keys.into_iter().map(|key| key as u32)).map(Some)
}
