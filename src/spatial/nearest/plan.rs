//! Shares the queries of one call among the threads, in batches of the size that their strategy suits.
//!
//! Where the batches are fewer than the threads, brute force also cuts the training rows into parts.
//! A search is exact, so neither choice changes an answer.

use std::ops::Range;

use super::batch::Batch;
use super::self_search::SelfSearch;
use super::strategy::Strategy;
use super::{tree, wide};
use crate::data::RowSelection;
use crate::spatial::pairwise::ReferenceSet;
use crate::{Context, Data, Metric, Result, memory};

/// The rough cost of one search of a tree, in multiply-adds, for choosing a number of threads.
const TREE_QUERY_COST: usize = 2000;

/// For the same purpose, how many times cheaper a screened distance is taken to be.
const SCREEN_SPEEDUP: usize = 4;

/// And the costs of a query of an inverted index: for each row, and for each of its own values, which
/// stands for the exact distances to a few neighbours.
const INVERTED_COST_PER_ROW: usize = 4;
const INVERTED_COST_PER_VALUE: usize = 256;

/// The queries in one batch, for the strategies that answer them one at a time.
const TREE_BATCH_SIZE: usize = 64;
const LIST_BATCH_SIZE: usize = 16;

/// The most queries in a screened batch, which shares one conversion of the rows, and the most
/// values, which bound its memory. Both are heuristics.
const SCREEN_BATCH_SIZE: usize = 512;
const SCREEN_BATCH_VALUES: usize = 1 << 20;

/// A batch that is shrunk to give every thread one stays a multiple of this, to fill its tiles.
const BATCH_SIZE_STEP: usize = 16;
const SCREEN_BATCH_SIZE_STEP: usize = 32;

/// Checked queries, and the batches in which they are answered.
pub(super) struct QueryPlan<'a> {
    pub strategy: &'a Strategy,
    x: Data<'a>,
    queries: Data<'a>,
    pub excludes_self: bool,
    /// The queries to answer, in order, unless that is all of them in their own order.
    order: Option<Vec<u32>>,
    pub batch_size: usize,
    /// The parts of the training rows, which a batch searches in parallel.
    pub n_parts: usize,
    /// If there is one, it answers the queries in place of the strategy, and a batch is its cell.
    pub self_search: Option<SelfSearch<'a>>,
    pub ctx: Context<'a>,
}

impl<'a> QueryPlan<'a> {
    /// Without `queries`, they are the rows of `x`, and none is its own neighbour.
    pub fn new(
        strategy: &'a Strategy,
        metric: Metric,
        x: Data<'a>,
        queries: Option<Data<'a>>,
        ctx: Context<'a>,
    ) -> Result<Self> {
        let excludes_self = queries.is_none();
        let queries = queries.unwrap_or(x);
        let n_queries = queries.n_rows();

        let mut order = None;
        match strategy {
            Strategy::Tree(tree) => order = tree::cache_friendly_order(tree, metric, queries, ctx)?,
            Strategy::Screen(screen) => screen.prepare(x, n_queries, ctx)?,
            _ => {}
        }
        let ctx = ctx.for_work(n_queries.saturating_mul(query_cost(strategy, x, queries)));

        // The batches are about equal, and every thread has as many.
        let (max_batch_size, step) = batch_sizes(strategy, queries);
        let n_batches = n_queries.div_ceil(max_batch_size.next_multiple_of(step)).max(1);
        let n_batches = n_batches.next_multiple_of(ctx.threads());
        let batch_size = n_queries.div_ceil(n_batches).max(1).next_multiple_of(step);

        let n_parts = match strategy {
            Strategy::Screen(_) | Strategy::Wide(_) | Strategy::Scan => {
                ctx.threads() / n_queries.div_ceil(batch_size).max(1)
            }
            Strategy::Tree(_) | Strategy::Inverted(_) | Strategy::Precomputed => 1,
        };
        Ok(Self {
            strategy,
            x,
            queries,
            excludes_self,
            order,
            batch_size,
            n_parts,
            self_search: None,
            ctx,
        })
    }

    /// Hands the queries to `self_search`, if there is one.
    pub fn answer_by_cells(&mut self, self_search: Option<SelfSearch<'a>>) -> Result<()> {
        if let Some(search) = &self_search {
            self.order = Some(memory::copy(search.order())?);
            self.batch_size = SelfSearch::BATCH_SIZE;
        }
        self.self_search = self_search;
        Ok(())
    }

    /// Drops the queries that fail `is_wanted`.
    pub fn retain(&mut self, is_wanted: impl Fn(usize) -> bool) -> Result<()> {
        let all = self.batch(0..self.queries.n_rows()).selection;
        let wanted = memory::collect(
            all.iter().filter(|&query| is_wanted(query)).map(|query| query as u32),
        )?;
        self.order = Some(wanted);
        Ok(())
    }

    /// The queries at `positions` in the order, with all the training rows.
    pub fn batch(&self, positions: Range<usize>) -> Batch<'_> {
        let selection = match &self.order {
            Some(order) => RowSelection::List(&order[positions]),
            None => RowSelection::Range(positions),
        };
        Batch { x: self.x, rows: 0..self.x.n_rows(), queries: self.queries, selection }
    }

    /// Puts `items`, one for each query, in the order in which the queries are answered.
    pub fn reorder<T>(&self, items: impl Iterator<Item = T>) -> Result<Vec<T>> {
        let Some(order) = &self.order else { return memory::collect(items) };
        let mut items = memory::collect(items.map(Some))?;
        let mut reordered = memory::with_capacity(order.len())?;
        reordered.extend(order.iter().filter_map(|&query| items[query as usize].take()));
        Ok(reordered)
    }
}

/// The rough cost of one query, in multiply-adds.
fn query_cost(strategy: &Strategy, x: Data, queries: Data) -> usize {
    match strategy {
        Strategy::Tree(_) => TREE_QUERY_COST,
        Strategy::Screen(_) => x.n_rows() * x.row_cost() / SCREEN_SPEEDUP.min(queries.n_rows()),
        Strategy::Inverted(_) => {
            INVERTED_COST_PER_ROW * x.n_rows() + INVERTED_COST_PER_VALUE * queries.row_cost()
        }
        Strategy::Wide(_) | Strategy::Scan => x.n_rows() * x.row_cost(),
        Strategy::Precomputed => queries.row_cost(),
    }
}

/// The most queries in a batch, and the number that its size is a multiple of.
fn batch_sizes(strategy: &Strategy, queries: Data) -> (usize, usize) {
    match strategy {
        Strategy::Tree(_) => (TREE_BATCH_SIZE, 1),
        Strategy::Screen(_) => {
            let size = (SCREEN_BATCH_VALUES / queries.n_cols()).clamp(1, SCREEN_BATCH_SIZE);
            (size, SCREEN_BATCH_SIZE_STEP)
        }
        Strategy::Wide(_) => (wide::BATCH_SIZE, wide::TILE_QUERIES),
        Strategy::Scan => (ReferenceSet::batch_size(queries), BATCH_SIZE_STEP),
        Strategy::Inverted(_) | Strategy::Precomputed => (LIST_BATCH_SIZE, 1),
    }
}
