//! Euclidean and cosine neighbours among dense rows, by brute force behind a coarse filter.
//!
//! A row x is within a distance T of a query q exactly when x·q - |x|²/2 ≥ (|q|² - T²)/2. The left
//! side comes from a tile of dot products in [`f32` or 16-bit integers](super::operand), and the
//! right side is a threshold for each query, lowered by the worst rounding error. So no true
//! neighbour is lost, and only the few pairs that pass are [re-ranked](super::rerank) exactly. A
//! query costs O(n d), at the speed of a matrix product. Where a [`Sketch`] is faster still, the
//! tiles run on that and not on the whole rows.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::collector::Collector;
use super::copies::earlier_copies;
use super::operand::{self, Operand};
use super::rerank::{Candidate, Reranker};
use super::rescaling::Rescaling;
use super::scan::blocks_to_offer;
use super::sketch::Sketch;
use super::wide::is_wide;
use crate::data::RowSelection;
use crate::data::block::{Block, LoadMode};
use crate::data::tile::Panels;
use crate::parallel::chunks;
use crate::simd::{Simd, SimdBase, SimdMask, for_each_bit, lanes, load, splat, vectorized};
use crate::spatial::kd_tree::MAX_TREE_DIMS;
use crate::spatial::points::load_points;
use crate::{Context, Data, Float, Metric, Result};

/// The queries that must have come, in all, before a sketch is built. It costs about as much as
/// they do.
const QUERIES_BEFORE_SKETCH: usize = 400;

/// The rows that are screened between two updates of the thresholds. The first block is cut into
/// single tiles, since every pair passes until the limits begin to fall.
const MIN_BLOCK_HEIGHT: usize = 6;
const MAX_BLOCK_HEIGHT: usize = 96;

/// A smaller batch of long queries is not screened. Its tiles would be mostly padding, and reading
/// the rows is most of the cost either way.
const MIN_QUERIES_TO_SCREEN: usize = 3;

/// The rows between two checks for cancellation, for a batch that is not screened.
const UNSCREENED_ROWS_PER_CHECK: usize = 1024;

/// Most rows pass for no query, so the masks of this many are tested for that at once.
const MASKS_PER_TEST: usize = 8;

/// The relative error of one `f32` operation, which is half an epsilon, with a tenth to spare.
const ROUNDOFF_IN_EPSILONS: f64 = 0.55;

/// The roundings allowed for beyond the one for each term of a dot product, such as those of
/// converting the coordinates and of subtracting the norms.
const EXTRA_ROUNDINGS: usize = 12;

/// An absolute allowance for `f32` products that underflow, as they do below about 1e-38.
const UNDERFLOW_ALLOWANCE: f64 = 1e-30;

/// Beyond this rescaled norm, squares come near the `f32` overflow at 3e38, and every row passes.
const MAX_SAFE_NORM: f64 = 1e15;

/// What screening keeps about the training rows.
pub(super) struct Screen {
    pub rescaling: Rescaling,
    /// The [`earlier_copies`] of each row, if some rows are common.
    copies: Option<Vec<u32>>,
    n_queries_seen: AtomicUsize,
    /// Unset until enough queries have come, and then `None` if a sketch would not be faster.
    sketch: OnceLock<Option<Sketch>>,
}

/// One thread's buffers for [`Screen::search`].
#[derive(Default)]
pub(super) struct ScreenScratch {
    queries: QueryBuffers,
    tiles: TileOperands,
}

/// The queries for re-ranking.
#[derive(Default)]
pub(super) struct QueryBuffers {
    points: Block<f64>,
    f32_rows: Block<f32>,
}

/// Both sides of the tiles, rescaled and perhaps sketched.
#[derive(Default)]
struct TileOperands {
    queries: Operand,
    packed_queries: Panels<f32>,
    rows: Operand,
    /// Either side, before it becomes an operand.
    loaded: Block<f32>,
}

impl Screen {
    /// Whether the rows of `x` can be screened under `metric`.
    pub fn supports(x: Data, metric: Metric) -> bool {
        metric.is_sum_of_squares() && metric != Metric::Haversine && !x.is_sparse() && !is_wide(x)
    }

    pub fn new(x: Data, metric: Metric, ctx: Context) -> Result<Self> {
        Ok(Self {
            rescaling: Rescaling::new(x, metric, ctx)?,
            copies: earlier_copies(x, ctx)?,
            n_queries_seen: AtomicUsize::new(0),
            sketch: OnceLock::new(),
        })
    }

    /// Records that `n_queries` are coming, and builds the sketch once there have been enough.
    pub fn prepare(&self, x: Data, n_queries: usize, ctx: Context) -> Result<()> {
        let n_seen = self.n_queries_seen.fetch_add(n_queries, Ordering::Relaxed) + n_queries;
        if n_seen >= QUERIES_BEFORE_SKETCH && self.sketch.get().is_none() {
            // Another thread may get there first, with the same sketch.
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

    /// Fills the collectors of the rows `selection` of `queries`.
    pub fn search(
        &self,
        x: Data,
        queries: Data,
        selection: &RowSelection,
        collectors: &mut [Collector],
        scratch: &mut ScreenScratch,
        ctx: Context,
    ) -> Result<()> {
        let reranker = self.reranker(x, queries, selection, &mut scratch.queries);
        let has_long_rows = x.n_cols() > MAX_TREE_DIMS;
        if has_long_rows && selection.len() < MIN_QUERIES_TO_SCREEN && self.sketch().is_none() {
            rerank_all(&reranker, collectors, ctx)
        } else {
            self.screen_and_rerank(&reranker, collectors, &mut scratch.tiles, ctx)
        }
    }

    /// The rows of `block`, less those that have `n_needed` earlier copies.
    fn without_spare_copies<'a>(
        &self,
        block: Range<usize>,
        n_needed: usize,
        kept: &'a mut Vec<u32>,
    ) -> RowSelection<'a> {
        let Some(copies) = &self.copies else { return RowSelection::Range(block) };
        kept.clear();
        kept.extend(block.filter(|&row| (copies[row] as usize) < n_needed).map(|row| row as u32));
        RowSelection::List(kept)
    }

    fn screen_and_rerank(
        &self,
        reranker: &Reranker,
        collectors: &mut [Collector],
        tiles: &mut TileOperands,
        ctx: Context,
    ) -> Result<()> {
        // Read once, since another thread may set it during the search.
        let sketch = self.sketch();
        match sketch {
            Some(sketch) => {
                sketch.load_queries(&self.rescaling, reranker.queries, &mut tiles.loaded);
            }
            None => self.rescaling.load_queries(reranker.queries, &mut tiles.loaded),
        }
        tiles.queries.take(&mut tiles.loaded);
        tiles.packed_queries.pack(tiles.queries.values());
        let sketch_error = sketch.map_or(0.0, Sketch::relative_error);
        let bound = ErrorBound::new(&self.rescaling, tiles.queries.n_features(), sketch_error);

        let n_queries = collectors.len();
        let mut thresholds = vec![f32::INFINITY; tiles.packed_queries.padded_len()];
        // The limit from which each threshold was computed.
        let mut limits = vec![f64::NAN; n_queries];
        let mut candidates = Vec::new();

        let n_needed = collectors[0].n_rows_needed();
        let mut kept_rows = Vec::new();
        let blocks = blocks_to_offer(reranker.x.n_rows(), MAX_BLOCK_HEIGHT, &collectors[0]);
        for block in split_first(blocks) {
            ctx.check_interrupt()?;
            let rows = self.without_spare_copies(block, n_needed, &mut kept_rows);
            if rows.len() == 0 {
                continue;
            }
            for (query, collector) in collectors.iter().enumerate() {
                if collector.limit() != limits[query] {
                    limits[query] = collector.limit();
                    let squared_norm = tiles.queries.squared_norms()[query].f64();
                    thresholds[query] = bound.threshold(squared_norm, collector.limit());
                }
            }

            load_screened(reranker.x, &self.rescaling, sketch, &rows, &mut tiles.loaded);
            tiles.rows.take(&mut tiles.loaded);

            candidates.clear();
            let out = &mut candidates;
            vectorized!(simd => list_candidates(simd, tiles, &rows, &thresholds, out));
            // A NaN passes even in the lanes that only pad the last panel.
            candidates.retain(|candidate| (candidate.query as usize) < n_queries);
            reranker.offer(&candidates, collectors);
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
fn rerank_all(reranker: &Reranker, collectors: &mut [Collector], ctx: Context) -> Result<()> {
    let n_queries = collectors.len() as u32;
    let pairs_of =
        |row: usize| (0..n_queries).map(move |query| Candidate { row: row as u32, query });
    for rows in chunks(reranker.x.n_rows(), UNSCREENED_ROWS_PER_CHECK) {
        let candidates: Vec<Candidate> = rows.flat_map(pairs_of).collect();
        reranker.offer(&candidates, collectors);
        ctx.check_interrupt()?;
    }
    Ok(())
}

/// `blocks`, with the first cut into single tiles.
fn split_first(
    mut blocks: impl Iterator<Item = Range<usize>>,
) -> impl Iterator<Item = Range<usize>> {
    let first = blocks.next().unwrap_or_default();
    let tile_from = move |start: usize| start..first.end.min(start + MIN_BLOCK_HEIGHT);
    (first.start..first.end).step_by(MIN_BLOCK_HEIGHT).map(tile_from).chain(blocks)
}

/// Turns a query's limit into a threshold that allows for all rounding in the tiles.
pub(super) struct ErrorBound<'a> {
    rescaling: &'a Rescaling,
    /// The error of a squared distance, relative to (|x| + |q|)².
    dot_product_error: f64,
    /// What sketching and quantising can add to a distance, relative to |x| + |q|.
    distance_error: f64,
}

impl<'a> ErrorBound<'a> {
    pub fn new(rescaling: &'a Rescaling, n_features: usize, sketch_error: f64) -> Self {
        // Integers add exactly.
        let n_terms = if operand::is_quantized(n_features) { 0 } else { n_features };
        let n_roundings = (n_terms + EXTRA_ROUNDINGS) as f64;
        Self {
            rescaling,
            dot_product_error: n_roundings * ROUNDOFF_IN_EPSILONS * f32::EPSILON.f64(),
            distance_error: sketch_error + operand::quantization_error(n_features),
        }
    }

    /// A value that the computed x·q - |x|²/2 reaches for every row x within the reduced distance
    /// `limit` of a query q, which has this `squared_norm` after rescaling.
    #[inline]
    pub fn threshold(&self, squared_norm: f64, limit: f64) -> f32 {
        ((0.5 * (squared_norm - self.squared_radius(squared_norm, limit))) as f32).next_down()
    }

    /// A bound on the computed squared distance from that query to any such row, after rescaling.
    #[inline]
    pub fn squared_radius(&self, squared_norm: f64, limit: f64) -> f64 {
        let is_cosine = self.rescaling.metric == Metric::Cosine;
        let squared_limit = if is_cosine { 2.0 * limit } else { limit };
        let radius =
            squared_limit.sqrt() * self.rescaling.scale + 2.0 * operand::NEGLIGIBLE_NORM.f64();

        // A row within the radius has |x| ≤ |q| + radius, so this bounds |x| + |q|.
        let norms = 2.0 * squared_norm.sqrt() + radius;
        let squared_radius = (radius + self.distance_error * norms).powi(2)
            + self.dot_product_error * norms * norms
            + UNDERFLOW_ALLOWANCE;

        if norms < MAX_SAFE_NORM { squared_radius } else { f64::INFINITY }
    }
}

/// Lists each pair whose x·q - |x|²/2 is not below the query's threshold. A NaN passes.
#[inline(always)]
fn list_candidates<S: Simd>(
    simd: S,
    tiles: &TileOperands,
    rows: &RowSelection,
    thresholds: &[f32],
    candidates: &mut Vec<Candidate>,
) {
    let n_lanes = lanes::<S, f32>();
    let panel_width = 2 * n_lanes;
    let whole_panel = (1u64 << panel_width) - 1;
    let squared_norms = tiles.rows.squared_norms();

    // For each row, a bit for each query of the panel that it passes for.
    let mut masks = [0; MAX_BLOCK_HEIGHT];
    let panels = tiles.packed_queries.iter(simd).zip(thresholds.chunks_exact(panel_width));
    for (panel_index, (panel, thresholds)) in panels.enumerate() {
        tiles.queries.sweep(
            simd,
            (panel_index * panel_width, panel),
            tiles.rows.values(),
            #[inline(always)]
            |i| tiles.rows.unit(i),
            #[inline(always)]
            |i, dots| {
                let half_norm = splat(simd, 0.5 * squared_norms[i]);
                let low = (dots[0] - half_norm).simd_lt(load(simd, thresholds));
                let high = (dots[1] - half_norm).simd_lt(load(simd, &thresholds[n_lanes..]));
                let rejected = low.to_bitmask() | high.to_bitmask() << n_lanes;
                masks[i] = rejected ^ whole_panel;
            },
        );
        let masks = &masks[..tiles.rows.n_rows()];
        push_candidates(masks, rows, panel_index * panel_width, candidates);
    }
}

/// Adds a candidate for each set bit of `masks`, which has a mask for each row.
#[inline(always)]
fn push_candidates(
    masks: &[u64],
    rows: &RowSelection,
    first_query: usize,
    out: &mut Vec<Candidate>,
) {
    for (group, masks) in masks.chunks(MASKS_PER_TEST).enumerate() {
        if masks.iter().fold(0, |any, mask| any | mask) == 0 {
            continue;
        }
        for (i, &mask) in masks.iter().enumerate() {
            let row = rows.get(MASKS_PER_TEST * group + i) as u32;
            for_each_bit(
                mask,
                #[inline(always)]
                |lane| out.push(Candidate { row, query: (first_query + lane) as u32 }),
            );
        }
    }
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
        let scratch = &mut ScreenScratch::default();
        screen.search(x, x, &selection, &mut collectors, scratch, Context::default()).unwrap();

        for (query, collector) in selection.iter().zip(&mut collectors) {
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
