//! The [screen](super::screen), between small groups of the rows themselves.
//!
//! The rows are put in the order of a KD-tree on their *keys*, which are their most spread
//! coordinates, and cut into cells. A query is compared with a cell only if its key is near enough
//! to the box of that cell's keys. Each cell is packed once, so the screen holds two coarse copies
//! of the rows, or of their [sketches](super::sketch).

use fearless_simd::f32x16;

use super::error_bound::ErrorBound;
use super::operand::Operand;
use super::rerank::Reranker;
use super::rescaling::Rescaling;
use super::screen::load_screened;
use super::sketch::Sketch;
use crate::data::block::Block;
use crate::data::tile::Panels;
use crate::data::{RowSelection, median};
use crate::parallel::chunks;
use crate::simd::{Simd, SimdBase, SimdMask, for_each_bit, lanes, load, splat, vectorized};
use crate::spatial::kd_tree::KdTree;
use crate::spatial::points::load_points;
use crate::{Context, Data, Float, MatrixView, Metric, Result, memory};

/// The rows in a cell, which has a bit of a `u64` for each.
pub(super) const CELL_SIZE: usize = u64::BITS as usize;

/// The coordinates in a key, which fill the widest vector.
const KEY_WIDTH: usize = 16;

type Key = [f32; KEY_WIDTH];

/// Dense rows, in cells that are ready to be screened against each other.
pub(crate) struct CellScreen {
    rescaling: Rescaling,
    /// The relative error of the sketches, or 0 if the cells hold whole rows.
    sketch_error: f64,
    /// The row of the data at each position.
    rows: Vec<u32>,
    cells: Vec<PackedCell>,
    /// The low and the high corner of the keys of each cell.
    boxes: Vec<[Key; 2]>,
    /// The mean of the keys of each cell.
    centres: Vec<Key>,
}

struct PackedCell {
    /// The rescaled or sketched rows.
    points: Operand,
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

impl CellScreenScratch {
    /// Makes the rows of the cell `home` the queries, for a caller that does its own re-ranking.
    pub(super) fn set_home(&mut self, home: usize) {
        self.home = home;
        self.limits.fill(f64::NAN);
    }
}

impl CellScreen {
    pub fn new(x: Data, metric: Metric, ctx: Context) -> Result<Self> {
        Self::with_sketch(x, metric, None, ctx)
    }

    /// Cells that hold the rows of `sketch`, if there is one, in place of those of `x`.
    pub(super) fn with_sketch(
        x: Data,
        metric: Metric,
        sketch: Option<&Sketch>,
        ctx: Context,
    ) -> Result<Self> {
        let ctx = ctx.for_work(4 * x.n_rows() * x.n_cols());
        let rescaling = Rescaling::new(x, metric, ctx)?;
        let load_rows = |rows: &RowSelection, out: &mut Block<f32>| {
            load_screened(x, &rescaling, sketch, rows, out)
        };
        let mut sample = Block::default();
        load_rows(&RowSelection::List(&x.representative_rows()), &mut sample);
        let key_columns = most_spread_columns(sample.dense());

        let mut keys = memory::filled([0.0; KEY_WIDTH], x.n_rows())?;
        let tasks = chunks(x.n_rows(), CELL_SIZE).zip(keys.chunks_mut(CELL_SIZE));
        ctx.for_each_with(tasks, Block::<f32>::default, |points, (rows, keys)| {
            load_rows(&RowSelection::Range(rows), points);
            for (key, point) in keys.iter_mut().zip(points.dense().rows()) {
                for (value, &column) in key.iter_mut().zip(&key_columns) {
                    // Clamping keeps a key finite, and moves no two keys apart. A NaN is from the
                    // sketch of a row so far out that only an infinite radius reaches it.
                    let coordinate = if point[column].is_nan() { f32::MAX } else { point[column] };
                    *value = coordinate.clamp(f32::MIN, f32::MAX);
                }
            }
            Ok(())
        })?;
        let key_matrix = MatrixView::from_prefix(keys.as_flattened(), x.n_rows(), KEY_WIDTH);
        let rows = KdTree::leaf_order(key_matrix, ctx)?;

        let cells = ctx.map_with(rows.chunks(CELL_SIZE), Block::default, |loaded, rows| {
            let mut cell = PackedCell {
                points: Operand::default(),
                panels: Panels::default(),
                half_norms: [0.0; CELL_SIZE],
                keys: std::array::from_fn(|lane| keys[rows[lane % rows.len()] as usize]),
            };
            load_rows(&RowSelection::List(rows), loaded);
            cell.points.take(loaded);
            cell.panels.pack(cell.points.values());
            for (half, norm) in cell.half_norms.iter_mut().zip(cell.points.squared_norms()) {
                *half = 0.5 * norm;
            }
            Ok(cell)
        })?;
        let boxes = memory::collect(cells.iter().map(|cell| bounding_box(&cell.keys)))?;
        let centres = memory::collect(cells.iter().map(|cell| centre(&cell.keys)))?;
        let sketch_error = sketch.map_or(0.0, Sketch::relative_error);
        Ok(Self { rescaling, sketch_error, rows, cells, boxes, centres })
    }

    /// The row of the data at each position. Cell `c` has the 64 positions from `64 c`.
    pub fn rows(&self) -> &[u32] {
        &self.rows
    }

    /// The rows of the data that are in `cell`.
    pub(super) fn rows_of(&self, cell: usize) -> &[u32] {
        &self.rows[cell * CELL_SIZE..][..self.cells[cell].points.n_rows()]
    }

    /// All the cells, by the distance of their centres from that of `home` and then by index.
    pub(super) fn nearest_first(&self, home: usize) -> Result<impl Iterator<Item = usize>> {
        let home = &self.centres[home];
        // Distances are not negative, so they order as their bits do.
        let mut ranks = memory::zeros::<u64>(self.centres.len())?;
        vectorized!(simd => {
            for (cell, (rank, centre)) in ranks.iter_mut().zip(&self.centres).enumerate() {
                let gaps = f32x16::load_array_ref(simd, centre) - f32x16::load_array_ref(simd, home);
                *rank = u64::from((gaps * gaps).reduce_sum().to_bits()) << 32 | cell as u64;
            }
        });
        ranks.sort_unstable();
        Ok(ranks.into_iter().map(|rank| rank as u32 as usize))
    }

    /// Makes the rows of the cell `home` the queries.
    pub fn start(&self, x: Data, home: usize, scratch: &mut CellScreenScratch) {
        let rows = RowSelection::List(self.rows_of(home));
        load_points(&mut scratch.queries, x, &rows, self.rescaling.metric, false);
        scratch.set_home(home);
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
        let bound = ErrorBound::new(&self.rescaling, home.points.n_features(), self.sketch_error);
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
        let home_points = &self.cells[scratch.home].points;
        let home = home_points.values();
        let cell = &self.cells[cell];
        let whole_cell = u64::MAX >> (CELL_SIZE - cell.points.n_rows());

        let needs_gathering = queries.count_ones() as usize != home.n_rows();
        let mut listed = [0; CELL_SIZE];
        let mut n_listed = 0;
        scratch.gathered.clear();
        for_each_bit(
            queries,
            #[inline(always)]
            |query| {
                if needs_gathering {
                    scratch.gathered.extend_from_slice(home.row(query));
                }
                masks[query] = whole_cell;
                listed[n_listed] = query;
                n_listed += 1;
            },
        );

        let values = if needs_gathering { &scratch.gathered } else { home.values() };
        let gathered = MatrixView::from_prefix(values, n_listed, home.n_cols());
        let n_lanes = lanes::<S, f32>();
        for (index, panel) in cell.panels.iter(simd).enumerate() {
            let first = index * 2 * n_lanes;
            let low_norms = load(simd, &cell.half_norms[first..]);
            let high_norms = load(simd, &cell.half_norms[first + n_lanes..]);
            cell.points.sweep(
                simd,
                (first, panel),
                gathered,
                #[inline(always)]
                |i| home_points.unit(listed[i % CELL_SIZE]),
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

/// The columns of the keys: those in which `sample` has the largest median offset from the origin.
pub(super) fn most_spread_columns(sample: MatrixView<f32>) -> Vec<usize> {
    let spread = |j: usize| median(sample.rows().map(|point| point[j].f64().abs()).collect());
    let spreads: Vec<f64> = (0..sample.n_cols()).map(spread).collect();

    let mut columns: Vec<usize> = (0..sample.n_cols()).collect();
    columns.sort_by(|&a, &b| spreads[b].total_cmp(&spreads[a]));
    columns.truncate(KEY_WIDTH);
    columns
}

fn centre(keys: &[Key]) -> Key {
    std::array::from_fn(|j| keys.iter().map(|key| key[j] / keys.len() as f32).sum())
}

fn bounding_box(keys: &[Key]) -> [Key; 2] {
    let corner = |pick: fn(f32, f32) -> f32| {
        std::array::from_fn(|j| keys.iter().map(|key| key[j]).fold(keys[0][j], pick))
    };
    [corner(f32::min), corner(f32::max)]
}
