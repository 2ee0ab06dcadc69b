//! Exact nearest neighbours.
//!
//! Every method gives the same neighbours and the same bits, ordered by distance and then by row.
//! Methods differ only in what they can skip, and they skip only by true lower bounds.
//!
//! ```
//! use mlrs::neighbors::{Algorithm, Index};
//! use mlrs::{Context, Data, MatrixView, Metric};
//!
//! let x = Data::from(MatrixView::new(&[0.0, 1.0, 5.0], 3, 1)?);
//! let index = Index::new(x, Metric::Euclidean.into(), Algorithm::Auto, Context::default())?;
//! let (distances, rows) = index.nearest(x, None, 1, Context::default())?;
//! assert_eq!((distances.values(), rows.values()), (&[1.0, 1.0, 4.0][..], &[1, 0, 1][..]));
//! # Ok::<(), mlrs::Error>(())
//! ```

mod collector;
mod scan;
mod screen;
mod sketch;
pub(crate) mod tree;
mod vote;

use std::sync::atomic::{AtomicUsize, Ordering};

pub use vote::Weighting;

use crate::data::RowSelection;
use crate::error::{no_overflow, require, same_size};
use crate::parallel::chunks;
use crate::spatial::kd_tree::KdTree;
use crate::spatial::pairwise::{self, Targets};
use crate::{Context, Data, Error, Matrix, MatrixView, Measure, Metric, Result, memory};
use collector::{Collector, Request};
use screen::Screen;

/// Beyond this many features a tree is never built: it would look at nearly every row.
pub(crate) const TREE_DIMS: usize = 32;

/// Up to this many features a tree always pays.
const FEW_DIMS: usize = 4;

/// How to search. It changes the time, and never the answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Algorithm {
    /// The tree if a trial on the data says that it pays, and else brute force.
    Auto,
    /// The tree, for dense rows of up to 32 features and any metric but the cosine and Hamming's.
    KdTree,
    /// Every pair, in tiles.
    Brute,
}

/// What makes a matrix quick to search. It does not hold the matrix, which each query is given.
pub struct Index {
    metric: Metric,
    weights: Option<Vec<f64>>,
    /// The rows, the columns, and whether they are sparse.
    shape: (usize, usize, bool),
    method: Method,
}

enum Method {
    Tree(KdTree),
    Screen(Screen),
    Scan,
    Precomputed,
}

/// The result of [`Index::nearest`], borrowed in order to predict from it.
#[derive(Debug, Clone, Copy)]
pub struct Neighbors<'a> {
    /// A row for each query, rising.
    pub distances: MatrixView<'a, f64>,
    /// The training rows at those distances.
    pub indices: MatrixView<'a, i64>,
}

/// The result of [`Index::within`]: query `i` has the entries `starts[i]..starts[i + 1]`.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs, reason = "laid out as CSR")]
pub struct Graph {
    pub starts: Vec<i64>,
    pub indices: Vec<i64>,
    pub distances: Vec<f64>,
}

#[derive(Default)]
struct Scratch {
    collectors: Vec<Collector>,
    tree: tree::Scratch,
    screen: screen::Scratch,
    scan: pairwise::Scratch,
}

/// Queries, and the batches in which they are answered.
struct Plan<'a> {
    x: Data<'a>,
    queries: Data<'a>,
    excludes_self: bool,
    order: Option<Vec<u32>>,
    batch: usize,
    ctx: Context<'a>,
}

impl Plan<'_> {
    fn selection(&self, places: std::ops::Range<usize>) -> RowSelection<'_> {
        match &self.order {
            Some(order) => RowSelection::List(&order[places]),
            None => RowSelection::Range(places),
        }
    }

    /// `items`, one for each query, in the order in which the queries are answered.
    fn arrange<T>(&self, items: impl Iterator<Item = T>) -> Result<Vec<T>> {
        let Some(order) = &self.order else { return memory::collect(items) };
        let mut items = memory::collect(items.map(Some))?;
        let mut arranged = memory::with_capacity(order.len())?;
        arranged.extend(order.iter().filter_map(|&query| items[query as usize].take()));
        Ok(arranged)
    }
}

impl Index {
    /// Prepares to search the rows of `x`.
    pub fn new(x: Data, measure: Measure, algorithm: Algorithm, ctx: Context) -> Result<Self> {
        x.check("X", ctx)?;
        x.check_scale()?;
        measure.check(x)?;
        let Measure { metric, weights } = measure;
        let tree = if algorithm == Algorithm::Brute { None } else { tree::plant(x, metric, ctx)? };
        let screens = metric.sums_squares()
            && metric != Metric::Haversine
            && !x.is_sparse()
            && x.n_cols() < 1 << 18;
        let rate = if screens { tree::SCREENED_ROWS_PER_VISIT } else { tree::EXACT_ROWS_PER_VISIT };
        let pays = |tree: &KdTree| {
            algorithm == Algorithm::KdTree
                || x.n_cols() <= FEW_DIMS
                || tree::pays(tree, x, measure, rate, ctx)
        };
        let method = match tree.filter(pays) {
            Some(tree) => Method::Tree(tree),
            None if screens => Method::Screen(Screen::new(x, metric)?),
            None => Method::Scan,
        };
        ctx.check()?;
        let weights = weights.map(memory::copy).transpose()?;
        Ok(Self { metric, weights, shape: shape(x), method })
    }

    /// Prepares for queries that are distances, with a column for each of `n_rows` training rows.
    /// Of a sparse table, only the stored entries are candidates.
    pub fn precomputed(n_rows: usize) -> Self {
        // The Manhattan distance is its own reduced form, which leaves the values as they are.
        Self {
            metric: Metric::Manhattan,
            weights: None,
            shape: (n_rows, n_rows, false),
            method: Method::Precomputed,
        }
    }

    /// Whether searches use the tree.
    pub fn uses_tree(&self) -> bool {
        matches!(self.method, Method::Tree(_))
    }

    /// The distances to the `k` nearest rows of `x` from each of `queries`, and those rows.
    /// Without `queries`, from each row of `x` to the others.
    pub fn nearest(
        &self,
        x: Data,
        queries: Option<Data>,
        k: usize,
        ctx: Context,
    ) -> Result<(Matrix<f64>, Matrix<i64>)> {
        let n = queries.unwrap_or(x).n_rows();
        require(k > 0, "n_neighbors", "at least 1", k)?;
        if k > self.shape.0 - usize::from(queries.is_none()).min(self.shape.0) {
            return Err(Error::Input(format!(
                "Expected n_neighbors {} n_samples_fit, but n_neighbors = {k}, n_samples_fit = {}, n_samples = {n}",
                if queries.is_some() { "<=" } else { "<" },
                self.shape.0,
            )));
        }
        memory::ensure_room(
            16.0 * n as f64 * k as f64,
            "The result",
            "Pass the queries in batches.",
        )?;
        let mut distances = Matrix::for_results(n, k)?;
        let mut indices = Matrix::for_results(n, k)?;
        let plan = self.plan(x, queries, ctx)?;
        let mut outs = plan.arrange(distances.chunks_mut(1).zip(indices.chunks_mut(1)))?;
        let tasks = chunks(n, plan.batch).zip(outs.chunks_mut(plan.batch));
        plan.ctx.for_each_with(tasks, Scratch::default, |scratch, (places, outs)| {
            let collectors = self.search(&plan, &plan.selection(places), |_| (k, f64::INFINITY), scratch)?;
            for (collector, (distances, indices)) in collectors.iter_mut().zip(outs) {
                if collector.count() < k && matches!(self.method, Method::Precomputed) {
                    return Err(Error::Input(format!(
                        "{k} neighbors per samples are required, but some samples have only {} neighbors in precomputed graph matrix.",
                        collector.count()
                    )));
                }
                                check_before_sorting(collector, plan.ctx)?;
                let found = collector.finish();
                no_overflow("A distance", &[found.get(k - 1).map_or(f64::NAN, |last| last.0)])?;
                for ((distance, index), found) in distances.iter_mut().zip(indices.iter_mut()).zip(found) {
                    *distance = found.0;
                    *index = found.1.into();
                }
            }
            Ok(())
        })?;
        Ok((distances, indices))
    }

    /// The rows of `x` no farther than its radius from each query. `radii` has one for each, or
    /// one for all.
    pub fn within(
        &self,
        x: Data,
        queries: Option<Data>,
        radii: &[f64],
        ctx: Context,
    ) -> Result<Graph> {
        let total = AtomicUsize::new(0);
        let lists = self.map_within(x, queries, radii, ctx, |collector| {
            // The size is only known as it comes, so it is checked each time that it grows by a step.
            let before = total.fetch_add(collector.count(), Ordering::Relaxed);
            if (before + collector.count()) >> 24 != before >> 24 {
                memory::ensure_room(
                    24.0 * before as f64,
                    "The result so far",
                    "Use a smaller radius, or fewer queries at a time.",
                )?;
            }
            let found = collector.finish();
            no_overflow("A distance", &[found.last().map_or(0.0, |last| last.0)])?;
            memory::copy(found)
        })?;
        let total = total.into_inner();
        let mut graph = Graph {
            starts: memory::with_capacity(lists.len() + 1)?,
            indices: memory::with_capacity(total)?,
            distances: memory::with_capacity(total)?,
        };
        graph.starts.push(0);
        for (query, list) in lists.into_iter().enumerate() {
            if query % 256 == 0 {
                ctx.check()?;
            }
            graph.distances.extend(list.iter().map(|found| found.0));
            graph.indices.extend(list.iter().map(|found| i64::from(found.1)));
            graph.starts.push(graph.indices.len() as i64);
        }
        Ok(graph)
    }

    /// How many rows [`Index::within`] would find for each query.
    pub fn count_within(
        &self,
        x: Data,
        queries: Option<Data>,
        radii: &[f64],
        ctx: Context,
    ) -> Result<Vec<i64>> {
        self.map_within(x, queries, radii, ctx, |collector| Ok(collector.count() as i64))
    }

    fn map_within<R: Default + Clone + Send>(
        &self,
        x: Data,
        queries: Option<Data>,
        radii: &[f64],
        ctx: Context,
        finish: impl Fn(&mut Collector) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let n = queries.unwrap_or(x).n_rows();
        if radii.len() != 1 {
            same_size("the number of radii", radii.len(), n)?;
        }
        radii
            .iter()
            .try_for_each(|&radius| require(radius >= 0.0, "radius", "at least 0", radius))?;
        let plan = self.plan(x, queries, ctx)?;
        let mut results = memory::filled(R::default(), n)?;
        let mut outs = plan.arrange(results.iter_mut())?;
        let tasks = chunks(n, plan.batch).zip(outs.chunks_mut(plan.batch));
        plan.ctx.for_each_with(tasks, Scratch::default, |scratch, (places, outs)| {
            let collectors = self.search(
                &plan,
                &plan.selection(places),
                |query| (usize::MAX, radii[query % radii.len()]),
                scratch,
            )?;
            collectors.iter_mut().zip(outs).try_for_each(|(collector, out)| {
                check_before_sorting(collector, plan.ctx)?;
                **out = finish(collector)?;
                Ok(())
            })
        })?;
        Ok(results)
    }

    fn plan<'a>(
        &self,
        x: Data<'a>,
        queries: Option<Data<'a>>,
        ctx: Context<'a>,
    ) -> Result<Plan<'a>> {
        let excludes_self = queries.is_none();
        let queries = queries.unwrap_or(x);
        if matches!(self.method, Method::Precomputed) {
            same_size("the number of columns of the distances", queries.n_cols(), self.shape.0)?;
            queries.check_distances(0.0, ctx)?;
        } else {
            require(
                shape(x) == self.shape,
                "the training data",
                "that of the index",
                format!("{:?}", shape(x)),
            )?;
            queries.check_queries(self.shape.1, ctx)?;
        }
        let n = queries.n_rows();
        let (work, batch, order) = match &self.method {
            Method::Tree(tree) => (2000, 64, tree::sort_queries(tree, self.metric, queries, ctx)?),
            Method::Precomputed => (queries.row_cost(), 16, None),
            Method::Scan => (self.shape.0 * x.row_cost(), Targets::batch(queries), None),
            Method::Screen(screen) => {
                screen.prepare(x, n, ctx)?;
                (self.shape.0 * x.row_cost() / 4, Targets::batch(x), None)
            }
        };
        let ctx = ctx.for_work(n.saturating_mul(work));
        let batch = batch.min(n.div_ceil(ctx.threads()).next_multiple_of(16));
        Ok(Plan { x, queries, excludes_self, order, batch, ctx })
    }

    /// Searches for the queries `selection`, each of which `wants` some number within some radius.
    fn search<'s>(
        &self,
        plan: &Plan,
        selection: &RowSelection,
        wants: impl Fn(usize) -> (usize, f64),
        scratch: &'s mut Scratch,
    ) -> Result<&'s mut [Collector]> {
        let Plan { x, queries, ctx, .. } = *plan;
        let measure = Measure { metric: self.metric, weights: self.weights.as_deref() };
        let collectors = &mut scratch.collectors;
        collectors.resize_with(selection.len(), || Collector::new(self.metric, self.shape.1));
        for (place, collector) in collectors.iter_mut().enumerate() {
            let query = selection.get(place);
            let (k, radius) = wants(selection.get(place));
            collector.start(Request {
                k,
                radius,
                except: plan.excludes_self.then_some(query as u32),
            });
        }
        match &self.method {
            Method::Tree(tree) => {
                tree::search(
                    tree,
                    measure,
                    queries,
                    selection,
                    collectors,
                    &mut scratch.tree,
                    ctx,
                )?;
            }
            Method::Screen(screen) => {
                screen.search(x, queries, selection, collectors, &mut scratch.screen, ctx)?
            }
            Method::Scan => {
                scan::computed(x, measure, queries, selection, collectors, &mut scratch.scan, ctx)?
            }
            Method::Precomputed => scan::given(queries, selection, collectors),
        }
        Ok(collectors)
    }
}

/// Looks for Ctrl-C if a query has found so many rows that sorting them takes a while.
fn check_before_sorting(collector: &Collector, ctx: Context) -> Result<()> {
    if collector.count() > 4096 { ctx.check() } else { Ok(()) }
}

fn shape(x: Data) -> (usize, usize, bool) {
    (x.n_rows(), x.n_cols(), x.is_sparse())
}
