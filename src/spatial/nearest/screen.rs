//! Euclidean and cosine neighbours among dense rows, by brute force behind a coarse filter.
//!
//! A row x is within a distance T of a query q exactly when x·q - |x|²/2 ≥ (|q|² - T²)/2. The left
//! side comes from a tile of dot products in [`f32` or 16-bit integers](super::operand), and the
//! right side is a threshold for each query, lowered by the worst rounding error. So no true
//! neighbour is lost, and only the few pairs that pass are [re-ranked](super::rerank) exactly. A
//! query costs O(n d), at the speed of a matrix product. Where a [`Sketch`] is faster still, the
//! tiles run on that and not on the whole rows. The pairs of the best [scores](super::scores) go first.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::batch::Batch;
use super::collector::Collector;
use super::copies::earlier_copies;
use super::error_bound::ErrorBound;
use super::rerank::{Candidate, Reranker};
use super::rescaling::Rescaling;
use super::scores::{BLOCK_HEIGHT, MAX_SEEDED_NEIGHBORS, ScoreTable, Tiles};
use super::sketch::Sketch;
use super::wide::is_wide;
use crate::data::RowSelection;
use crate::data::block::{Block, LoadMode};
use crate::parallel::chunks;
use crate::simd::vectorized;
use crate::spatial::kd_tree::MAX_TREE_DIMS;
use crate::spatial::points::load_points;
use crate::{Context, Data, Float, Metric, Result};

/// The queries that must have come, in all, before a sketch is built. It costs about as much as
/// they do.
const QUERIES_BEFORE_SKETCH: usize = 400;

/// A smaller batch of queries is not screened. Its tiles would be mostly padding, and reading
/// the rows is most of the cost either way.
const MIN_QUERIES_TO_SCREEN: usize = 3;

/// What screening keeps about the training rows.
pub(super) struct Screen {
    pub rescaling: Rescaling,
    /// The [`earlier_copies`] of each row. It is unset until a batch is screened.
    copies: OnceLock<Option<Vec<u32>>>,
    n_queries_seen: AtomicUsize,
    /// Unset until enough queries have come, and then `None` if a sketch would not be faster.
    sketch: OnceLock<Option<Sketch>>,
}

/// One thread's buffers for [`Screen::search`].
#[derive(Default)]
pub(super) struct ScreenScratch {
    queries: QueryBuffers,
    tiles: Tiles,
    /// Either side of the tiles, before it becomes an operand.
    loaded: Block<f32>,
    table: ScoreTable,
}

/// The queries for re-ranking.
#[derive(Default)]
pub(super) struct QueryBuffers {
    points: Block<f64>,
    f32_rows: Block<f32>,
}

impl Screen {
    /// Whether the rows of `x` can be screened under `metric`.
    pub fn supports(x: Data, metric: Metric) -> bool {
        metric.is_sum_of_squares() && metric != Metric::Haversine && !x.is_sparse() && !is_wide(x)
    }

    pub fn new(x: Data, metric: Metric, ctx: Context) -> Result<Self> {
        Ok(Self {
            rescaling: Rescaling::new(x, metric, ctx)?,
            copies: OnceLock::new(),
            n_queries_seen: AtomicUsize::new(0),
            sketch: OnceLock::new(),
        })
    }

    /// Records that `n_queries` are coming, and builds whatever there have been enough for.
    pub fn prepare(&self, x: Data, n_queries: usize, ctx: Context) -> Result<()> {
        let n_seen = self.n_queries_seen.fetch_add(n_queries, Ordering::Relaxed) + n_queries;
        // Another thread may get to either first, with the same result.
        if n_queries >= MIN_QUERIES_TO_SCREEN && self.copies.get().is_none() {
            let _ = self.copies.set(earlier_copies(x, ctx)?);
        }
        if n_seen >= QUERIES_BEFORE_SKETCH && self.sketch.get().is_none() {
            let _ = self.sketch.set(Sketch::if_faster(x, &self.rescaling, ctx)?);
        }
        Ok(())
    }

    pub fn sketch(&self) -> Option<&Sketch> {
        self.sketch.get().and_then(Option::as_ref)
    }

    /// Loads the rows `selection` of `queries` into `buffers`, to re-rank their candidates.
    pub fn reranker<'a>(
        &'a self,
        x: Data<'a>,
        queries: Data,
        selection: &RowSelection,
        buffers: &'a mut QueryBuffers,
    ) -> Reranker<'a> {
        let has_long_rows = x.n_cols() > MAX_TREE_DIMS;
        let inverse_norms = self.rescaling.inverse_norms.as_deref();
        let rejects_in_f32 =
            has_long_rows && x.is_f32() && queries.is_f32() && inverse_norms.is_none();

        load_points(&mut buffers.points, queries, selection, self.rescaling.metric, false);
        if rejects_in_f32 {
            buffers.f32_rows.load(queries, selection, LoadMode::PLAIN);
        }
        let f32_queries = rejects_in_f32.then_some(&buffers.f32_rows);
        Reranker { x, inverse_norms, queries: &buffers.points, f32_queries }
    }

    /// Fills the collectors of the queries of `batch`.
    pub fn search(
        &self,
        batch: &Batch,
        collectors: &mut [Collector],
        scratch: &mut ScreenScratch,
        ctx: Context,
    ) -> Result<()> {
        let ScreenScratch { queries, tiles, loaded, table } = scratch;
        let reranker = self.reranker(batch.x, batch.queries, &batch.selection, queries);
        // Read once, since another thread may set it during the search.
        let sketch = self.sketch();
        if collectors.len() < MIN_QUERIES_TO_SCREEN && sketch.is_none() {
            return rerank_all(&reranker, batch, collectors, ctx);
        }

        match sketch {
            Some(sketch) => sketch.load_queries(&self.rescaling, reranker.queries, loaded),
            None => self.rescaling.load_queries(reranker.queries, loaded),
        }
        tiles.queries.take(loaded);
        tiles.packed_queries.pack(tiles.queries.values());
        let sketch_error = sketch.map_or(0.0, Sketch::relative_error);
        let bound = ErrorBound::new(&self.rescaling, tiles.queries.n_features(), sketch_error);

        let n_needed = collectors[0].n_rows_needed();
        let mut blocks = batch.blocks(BLOCK_HEIGHT, &collectors[0]);
        let mut progress = Progress::new(reranker, bound, tiles, collectors);
        let mut kept_rows = Vec::new();
        let mut load_block = |rows: &RowSelection, tiles: &mut Tiles| {
            load_screened(batch.x, &self.rescaling, sketch, rows, loaded);
            tiles.rows.take(loaded);
            ctx.check_interrupt()
        };

        if n_needed <= MAX_SEEDED_NEIGHBORS {
            table.restart(tiles, batch.rows.len());
            while table.has_room_for_block() {
                let Some(block) = blocks.next() else { break };
                let rows = self.without_spare_copies(block, n_needed, &mut kept_rows);
                load_block(&rows, tiles)?;
                vectorized!(simd => table.append(simd, tiles, &rows));
            }
            progress.rerank_table(table, n_needed, ctx)?;
        }
        for block in blocks {
            let rows = self.without_spare_copies(block, n_needed, &mut kept_rows);
            load_block(&rows, tiles)?;
            progress.rerank(|thresholds, out| {
                vectorized!(simd => tiles.list_candidates(simd, &rows, thresholds, out));
            });
        }
        Ok(())
    }

    /// The rows of `block`, less those that have `n_needed` earlier copies.
    fn without_spare_copies<'a>(
        &self,
        block: Range<usize>,
        n_needed: usize,
        kept: &'a mut Vec<u32>,
    ) -> RowSelection<'a> {
        let Some(Some(copies)) = self.copies.get() else { return RowSelection::Range(block) };
        kept.clear();
        kept.extend(block.filter(|&row| (copies[row] as usize) < n_needed).map(|row| row as u32));
        RowSelection::List(kept)
    }
}

/// What the queries of a batch have found so far, and the scores that can still matter to them.
struct Progress<'a> {
    reranker: Reranker<'a>,
    bound: ErrorBound<'a>,
    collectors: &'a mut [Collector],
    /// The squared norm of each query, as the tiles have it.
    squared_norms: Vec<f32>,
    /// One for each lane of the panels.
    thresholds: Vec<f32>,
    /// The limit from which each query's threshold was computed.
    limits: Vec<f64>,
    candidates: Vec<Candidate>,
}

impl<'a> Progress<'a> {
    fn new(
        reranker: Reranker<'a>,
        bound: ErrorBound<'a>,
        tiles: &Tiles,
        collectors: &'a mut [Collector],
    ) -> Self {
        Self {
            reranker,
            bound,
            squared_norms: tiles.queries.squared_norms().to_vec(),
            thresholds: vec![f32::INFINITY; tiles.packed_queries.padded_len()],
            limits: vec![f64::NAN; collectors.len()],
            candidates: Vec::new(),
            collectors,
        }
    }

    /// Re-ranks the candidates that `list` adds to a list, given the threshold of each query.
    fn rerank(&mut self, list: impl FnOnce(&[f32], &mut Vec<Candidate>)) {
        for (query, collector) in self.collectors.iter().enumerate() {
            if collector.limit() != self.limits[query] {
                self.limits[query] = collector.limit();
                let squared_norm = self.squared_norms[query].f64();
                self.thresholds[query] = self.bound.threshold(squared_norm, collector.limit());
            }
        }
        self.candidates.clear();
        list(&self.thresholds, &mut self.candidates);
        // A NaN passes even in the lanes that only pad the last panel.
        self.candidates.retain(|candidate| (candidate.query as usize) < self.collectors.len());
        self.reranker.offer(&self.candidates, self.collectors);
    }

    /// Re-ranks `k` or more seeds for each query, and then what else in `table` passes.
    fn rerank_table(&mut self, table: &mut ScoreTable, k: usize, ctx: Context) -> Result<()> {
        vectorized!(simd => table.choose_seeds(simd, k, self.collectors.len()));
        for has_seeded in [false, true] {
            for block in chunks(table.n_rows(), BLOCK_HEIGHT) {
                ctx.check_interrupt()?;
                self.rerank(|thresholds, out| {
                    let thresholds = has_seeded.then_some(thresholds);
                    vectorized!(simd => table.list_candidates(simd, block, thresholds, out));
                });
            }
        }
        Ok(())
    }
}

/// Loads the `rows` of `x` as the tiles take them: sketched if there is a sketch, or else rescaled.
pub(super) fn load_screened(
    x: Data,
    rescaling: &Rescaling,
    sketch: Option<&Sketch>,
    rows: &RowSelection,
    out: &mut Block<f32>,
) {
    match sketch {
        Some(sketch) => sketch.load_rows(rows, out),
        None => rescaling.load_rows(x, rows, out),
    }
}

/// Re-ranks every row for every query, with no screening.
fn rerank_all(
    reranker: &Reranker,
    batch: &Batch,
    collectors: &mut [Collector],
    ctx: Context,
) -> Result<()> {
    let mut candidates = Vec::new();
    for rows in batch.blocks(BLOCK_HEIGHT, &collectors[0]) {
        ctx.check_interrupt()?;
        candidates.clear();
        for query in 0..collectors.len() as u32 {
            candidates.extend(rows.clone().map(|row| Candidate { row: row as u32, query }));
        }
        reranker.offer(&candidates, collectors);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;
    use crate::spatial::naive;
    use crate::spatial::nearest::collector::Request;
    use crate::testing::{self, Hazard};

    /// Searches for the neighbours of the rows `queries` of `x`, whose values are `values`.
    fn assert_finds_nearest(screen: &Screen, x: Data, values: &Matrix<f64>, queries: &[u32]) {
        let k = 4;
        let metric = screen.rescaling.metric;
        let new_collector = |_| Collector::new(metric, x.n_cols(), Request::nearest(k));
        let mut collectors: Vec<Collector> = queries.iter().map(new_collector).collect();
        let selection = RowSelection::List(queries);
        let batch = Batch { x, rows: 0..x.n_rows(), queries: x, selection };
        let scratch = &mut ScreenScratch::default();
        screen.search(&batch, &mut collectors, scratch, Context::default()).unwrap();

        for (query, collector) in batch.selection.iter().zip(&mut collectors) {
            let found = collector.finish().unwrap().iter().map(|n| (n.distance, n.row as usize));
            naive::assert_nearest(found, k, metric, values.row(query), values);
        }
    }

    #[test]
    fn long_rows_keep_their_neighbours_in_a_batch_or_alone() {
        for hazard in Hazard::ALL {
            let values = testing::table(hazard, 53, 37, 0);
            for layout in &testing::layouts(&values)[..2] {
                for metric in [Metric::Euclidean, Metric::Cosine] {
                    let screen = Screen::new(layout.view(), metric, Context::default()).unwrap();
                    assert_finds_nearest(&screen, layout.view(), &values, &[0, 26, 52]);
                    assert_finds_nearest(&screen, layout.view(), &values, &[7]);
                }
            }
        }
    }

    #[test]
    fn rows_past_the_table_of_scores_are_searched_too() {
        let values = testing::table(Hazard::Duplicates, 2300, 2, 0);
        let x = values.view().into();
        let screen = Screen::new(x, Metric::Euclidean, Context::default()).unwrap();
        assert_finds_nearest(&screen, x, &values, &(0..500).collect::<Vec<_>>());
    }

    #[test]
    fn neighbours_survive_where_f32_dot_products_lose_every_digit() {
        let noise = testing::table(Hazard::None, 120, 5, 1);
        for offset in [1e4, 1e9] {
            // Two tight clusters, so that no origin is near both.
            let values = Matrix::from_fn(120, 5, |i, j| noise.row(i)[j] + offset * (i % 2) as f64);
            let x = values.view().into();
            let screen = Screen::new(x, Metric::Euclidean, Context::default()).unwrap();
            assert_finds_nearest(&screen, x, &values, &(0..35).collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_sketch_of_low_rank_rows_keeps_their_neighbours() {
        let factors = testing::table(Hazard::Duplicates, 4099, 3, 2);
        let values = Matrix::from_fn(4099, 49, |i, j| factors.row(i)[j % 3] * (1 + j) as f64);
        let x = values.view().into();
        let screen = Screen::new(x, Metric::Euclidean, Context::default()).unwrap();
        screen.prepare(x, QUERIES_BEFORE_SKETCH, Context::default()).unwrap();
        assert!(screen.sketch().is_some());
        assert_finds_nearest(&screen, x, &values, &[0, 2000, 4098]);
    }
}
