//! The `f32` [screen](super::screen), between small groups of the rows themselves.
//!
//! The rows are put in the order of a KD-tree on their *keys*, which are their most spread
//! coordinates, and cut into cells. A query is compared with a cell only if its key is near enough
//! to the box of that cell's keys. Each cell is packed once, so the screen holds two `f32` copies
//! of the rows.

use fearless_simd::f32x16;

use super::rerank::Reranker;
use super::rescaling::Rescaling;
use super::screen::ErrorBound;
use crate::data::block::Block;
use crate::data::tile::{Panels, sweep_panel};
use crate::data::{RowSelection, median};
use crate::parallel::chunks;
use crate::simd::term::Product;
use crate::simd::{Simd, SimdBase, SimdMask, for_each_bit, lanes, load, splat, vectorized};
use crate::spatial::kd_tree::KdTree;
use crate::spatial::points::load_points;
use crate::{Context, Data, Float, MatrixView, Metric, Result, memory};

/// The rows in a cell, which has a bit of a `u64` for each.
const CELL_SIZE: usize = u64::BITS as usize;

/// The coordinates in a key, which fill the widest vector.
const KEY_WIDTH: usize = 16;

type Key = [f32; KEY_WIDTH];

/// Dense rows, in cells that are ready to be screened against each other.
pub(crate) struct CellScreen {
    rescaling: Rescaling,
    /// The row of the data at each position.
    rows: Vec<u32>,
    cells: Vec<PackedCell>,
    /// The low and the high corner of the keys of each cell.
    boxes: Vec<[Key; 2]>,
}

struct PackedCell {
    /// The rescaled rows, and their squared norms.
    points: Block<f32>,
    panels: Panels<f32>,
    half_norms: [f32; CELL_SIZE],
    keys: [Key; CELL_SIZE],
}

/// One thread's state for the cell whose rows are the queries.
pub(crate) struct CellScreenScratch {
    home: usize,
    /// The queries for re-ranking.
    queries: Block<f64>,
    /// For each query, its limit and the two bounds that were computed from it.
    limits: [f64; CELL_SIZE],
    squared_radii: [f32; CELL_SIZE],
    thresholds: [f32; CELL_SIZE],
    /// The queries that reach a cell's box, one after another.
    gathered: Vec<f32>,
}

impl Default for CellScreenScratch {
    fn default() -> Self {
        Self {
            home: 0,
            queries: Block::default(),
            limits: [f64::NAN; CELL_SIZE],
            squared_radii: [0.0; CELL_SIZE],
            thresholds: [0.0; CELL_SIZE],
            gathered: Vec::new(),
        }
    }
}

impl CellScreen {
    pub fn new(x: Data, metric: Metric, ctx: Context) -> Result<Self> {
        let ctx = ctx.for_work(4 * x.n_rows() * x.n_cols());
        let rescaling = Rescaling::new(x, metric)?;
        let key_columns = most_spread_columns(x, &rescaling);

        let mut keys = memory::filled([0.0; KEY_WIDTH], x.n_rows())?;
        let tasks = chunks(x.n_rows(), CELL_SIZE).zip(keys.chunks_mut(CELL_SIZE));
        ctx.for_each_with(tasks, Block::<f32>::default, |points, (rows, keys)| {
            rescaling.load_rows(x, &RowSelection::Range(rows), points);
            for (key, point) in keys.iter_mut().zip(points.dense().rows()) {
                for (value, &column) in key.iter_mut().zip(&key_columns) {
                    // Clamping keeps a key finite, and moves no two keys apart.
                    *value = point[column].clamp(f32::MIN, f32::MAX);
                }
            }
            Ok(())
        })?;
        let key_matrix = MatrixView::from_prefix(keys.as_flattened(), x.n_rows(), KEY_WIDTH);
        let rows = KdTree::leaf_order(key_matrix, ctx)?;

        let cells = ctx.map(rows.chunks(CELL_SIZE), |rows| {
            let mut cell = PackedCell {
                points: Block::default(),
                panels: Panels::default(),
                half_norms: [0.0; CELL_SIZE],
                keys: std::array::from_fn(|lane| keys[rows[lane % rows.len()] as usize]),
            };
            rescaling.load_rows(x, &RowSelection::List(rows), &mut cell.points);
            cell.panels.pack(cell.points.dense());
            for (half, norm) in cell.half_norms.iter_mut().zip(cell.points.squared_norms()) {
                *half = 0.5 * norm;
            }
            Ok(cell)
        })?;
        let boxes = memory::collect(cells.iter().map(|cell| bounding_box(&cell.keys)))?;
        Ok(Self { rescaling, rows, cells, boxes })
    }

    /// The row of the data at each position. Cell `c` has the 64 positions from `64 c`.
    pub fn rows(&self) -> &[u32] {
        &self.rows
    }

    /// Makes the rows of the cell `home` the queries.
    pub fn start(&self, x: Data, home: usize, scratch: &mut CellScreenScratch) {
        let rows = &self.rows[home * CELL_SIZE..][..self.cells[home].points.n_rows()];
        let metric = self.rescaling.metric;
        load_points(&mut scratch.queries, x, &RowSelection::List(rows), metric, false);
        scratch.home = home;
        scratch.limits.fill(f64::NAN);
    }

    /// For each of `queries`, writes a mask of the rows of `cell` that may be within its reduced
    /// limit. Returns the queries whose masks were written; the others have no such rows.
    pub fn mask_candidates(
        &self,
        cell: usize,
        queries: u64,
        limits: &[f64; CELL_SIZE],
        scratch: &mut CellScreenScratch,
        masks: &mut [u64; CELL_SIZE],
    ) -> u64 {
        vectorized!(simd => {
            let near = self.queries_near_box(simd, cell, queries, limits, scratch);
            if near != 0 {
                self.sweep(simd, cell, near, scratch, masks);
            }
            near
        })
    }

    /// The exact reduced distance from a query to the row at `position`.
    #[inline]
    pub fn reduced(
        &self,
        x: Data,
        query: usize,
        position: usize,
        scratch: &CellScreenScratch,
    ) -> f64 {
        let inverse_norms = self.rescaling.inverse_norms.as_deref();
        let reranker = Reranker { x, inverse_norms, queries: &scratch.queries, f32_queries: None };
        reranker.reduced(self.rows[position] as usize, query)
    }

    #[inline(always)]
    fn queries_near_box<S: Simd>(
        &self,
        simd: S,
        cell: usize,
        queries: u64,
        limits: &[f64; CELL_SIZE],
        scratch: &mut CellScreenScratch,
    ) -> u64 {
        let home = &self.cells[scratch.home];
        let bound = ErrorBound::new(&self.rescaling, home.points.dense().n_cols(), None);
        let low = f32x16::load_array_ref(simd, &self.boxes[cell][0]);
        let high = f32x16::load_array_ref(simd, &self.boxes[cell][1]);
        let mut near = 0;
        for_each_bit(
            queries,
            #[inline(always)]
            |query| {
                let limit = limits[query];
                if scratch.limits[query] != limit {
                    let squared_norm = home.points.squared_norms()[query].f64();
                    scratch.limits[query] = limit;
                    scratch.thresholds[query] = bound.threshold(squared_norm, limit);
                    scratch.squared_radii[query] =
                        (bound.squared_radius(squared_norm, limit) as f32).next_up();
                }
                let key = f32x16::load_array_ref(simd, &home.keys[query]);
                let gaps = (low - key).max(key - high).max(0.0);
                let is_near = (gaps * gaps).reduce_sum() <= scratch.squared_radii[query];
                near |= u64::from(is_near) << query;
            },
        );
        near
    }

    /// Masks each pair whose x·q - |x|²/2 is not below the query's threshold. A NaN passes.
    #[inline(always)]
    fn sweep<S: Simd>(
        &self,
        simd: S,
        cell: usize,
        queries: u64,
        scratch: &mut CellScreenScratch,
        masks: &mut [u64; CELL_SIZE],
    ) {
        let home = self.cells[scratch.home].points.dense();
        let cell = &self.cells[cell];
        let whole_cell = u64::MAX >> (CELL_SIZE - cell.points.n_rows());

        let mut listed = [0; CELL_SIZE];
        let mut n_listed = 0;
        scratch.gathered.clear();
        for_each_bit(
            queries,
            #[inline(always)]
            |query| {
                scratch.gathered.extend_from_slice(home.row(query));
                masks[query] = whole_cell;
                listed[n_listed] = query;
                n_listed += 1;
            },
        );

        let gathered = MatrixView::from_prefix(&scratch.gathered, n_listed, home.n_cols());
        let n_lanes = lanes::<S, f32>();
        for (index, panel) in cell.panels.iter(simd).enumerate() {
            let first = index * 2 * n_lanes;
            let low_norms = load(simd, &cell.half_norms[first..]);
            let high_norms = load(simd, &cell.half_norms[first + n_lanes..]);
            sweep_panel::<S, f32, Product>(
                simd,
                gathered,
                panel,
                #[inline(always)]
                |i, dots| {
                    // The remainders only spare bounds checks.
                    let query = listed[i % CELL_SIZE] % CELL_SIZE;
                    let threshold = splat(simd, scratch.thresholds[query]);
                    let low = (dots[0] - low_norms).simd_lt(threshold).to_bitmask();
                    let high = (dots[1] - high_norms).simd_lt(threshold).to_bitmask();
                    masks[query] &= !((low | high << n_lanes) << first);
                },
            );
        }
    }
}

/// The columns of the keys: those in which a sample has the largest median offset from the origin.
fn most_spread_columns(x: Data, rescaling: &Rescaling) -> Vec<usize> {
    let mut sample = Block::<f64>::default();
    rescaling.load_rows(x, &RowSelection::List(&x.representative_rows()), &mut sample);
    let spread = |j: usize| median(sample.dense().rows().map(|point| point[j].abs()).collect());
    let spreads: Vec<f64> = (0..x.n_cols()).map(spread).collect();

    let mut columns: Vec<usize> = (0..x.n_cols()).collect();
    columns.sort_by(|&a, &b| spreads[b].total_cmp(&spreads[a]));
    columns.truncate(KEY_WIDTH);
    columns
}

fn bounding_box(keys: &[Key]) -> [Key; 2] {
    let corner = |pick: fn(f32, f32) -> f32| {
        std::array::from_fn(|j| keys.iter().map(|key| key[j]).fold(keys[0][j], pick))
    };
    [corner(f32::min), corner(f32::max)]
}
