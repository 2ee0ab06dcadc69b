//! The products of a packed batch's columns, a tile at a time.
//!
//! A tile takes [`TILE_HEIGHT`] columns a value at a time, and some earlier columns as whole
//! vectors. So the tiles cover the lower triangle, and the few columns that follow the features
//! fall on the side that needs the least padding. A tile on the diagonal has only the vectors that
//! reach it.

use super::panels::{Layout, RowList, TILE_HEIGHT};
use crate::data::{RowSelection, typed};
use crate::linalg::backend::MEMORY_ADVICE;
use crate::parallel::chunks;
use crate::simd::product::{Strided, accumulate_tile};
use crate::simd::{Simd, lanes, native_lanes, prefetch_line, splat, store};
use crate::{Data, Float, Matrix, Result, memory};

/// Tiles are visited in bands of this many panels, which then stay in the second-level cache.
const PANELS_PER_BAND: usize = 6;

/// The vectors across a whole tile. Its twelve sums keep the multipliers busy and fit the registers
/// of AVX2. Three vectors were no faster with AVX-512.
const TILE_VECTORS: usize = 2;

/// The most values in a tile, which is with vectors of sixteen lanes.
const MAX_TILE_LEN: usize = TILE_HEIGHT * TILE_VECTORS * 16;

/// The size of a cache line.
const LINE_BYTES: usize = 64;

/// A part of the lower triangle.
#[derive(Clone, Copy)]
struct Tile {
    top: usize,
    left: usize,
    n_vectors: usize,
}

/// The tiles of the products of `n_cols` columns with the first `n_leading` of them. Their sums are
/// stored one after another, in the order in which they are computed.
pub(super) struct Tiling {
    tiles: Vec<Tile>,
    n_lanes: usize,
    n_leading: usize,
    n_cols: usize,
}

impl Tiling {
    /// For products in `C`. Within a band, the tiles go down and then right.
    pub fn new<C: Float>(n_leading: usize, n_cols: usize) -> Result<Self> {
        let n_lanes = native_lanes::<C>();
        let strip_width = TILE_VECTORS * n_lanes;

        let mut tiles = Vec::new();
        for band in chunks(n_cols, PANELS_PER_BAND * TILE_HEIGHT * n_lanes) {
            for left in (0..n_leading.min(band.end)).step_by(strip_width) {
                let first_top = band.start.max(left - left % TILE_HEIGHT);
                for top in (first_top..band.end).step_by(TILE_HEIGHT) {
                    let right = n_leading.min(top + TILE_HEIGHT).min(left + strip_width);
                    let n_vectors = (right - left).div_ceil(n_lanes);
                    memory::push(&mut tiles, Tile { top, left, n_vectors })?;
                }
            }
        }
        Ok(Self { tiles, n_lanes, n_leading, n_cols })
    }

    /// The number of sums in all the tiles.
    pub fn n_sums(&self) -> usize {
        self.tiles.iter().map(|tile| TILE_HEIGHT * tile.n_vectors * self.n_lanes).sum()
    }

    /// The number of tiles.
    pub fn n_tiles(&self) -> usize {
        self.tiles.len()
    }

    /// Adds the products of a `batch` to the `sums`, with a step of the `prefetcher` for each tile.
    #[inline(always)]
    pub fn add_batch<S: Simd, C: Float>(
        &self,
        simd: S,
        batch: Batch<C>,
        mut sums: &mut [f64],
        mut prefetcher: Prefetcher,
    ) {
        let mut staged = [C::zero(); MAX_TILE_LEN];
        for &tile in &self.tiles {
            prefetcher.step();
            let tile_sums;
            (tile_sums, sums) = sums.split_at_mut(TILE_HEIGHT * tile.n_vectors * lanes::<S, C>());
            match tile.n_vectors {
                1 => batch.add_tile::<S, 1>(simd, tile, &mut staged, tile_sums),
                _ => batch.add_tile::<S, TILE_VECTORS>(simd, tile, &mut staged, tile_sums),
            }
        }
    }

    /// The upper triangle, with a row for each leading column, from the `sums` of the tiles.
    pub fn assemble(&self, mut sums: &[f64]) -> Result<Matrix<f64>> {
        let mut upper =
            Matrix::zeros(self.n_leading, self.n_cols, "The Gram matrix", MEMORY_ADVICE)?;
        for &Tile { top, left, n_vectors } in &self.tiles {
            let width = n_vectors * self.n_lanes;
            let tile_sums;
            (tile_sums, sums) = sums.split_at(TILE_HEIGHT * width);
            for i in left..self.n_leading.min(left + width) {
                let row = upper.row_mut(i);
                for j in top.max(i)..self.n_cols.min(top + TILE_HEIGHT) {
                    row[j] = tile_sums[(j - top) * width + i - left];
                }
            }
        }
        Ok(upper)
    }
}

/// Asks for `values` to be brought into cache, in a loop that is unrolled if their number is known.
#[inline(always)]
fn prefetch_lines<T>(values: &[T]) {
    values.chunks_exact(LINE_BYTES / size_of::<T>()).for_each(|line| prefetch_line(&line[0]));
}

/// Brings the next batch of rows into cache a few lines at a time. A whole row at once would stall
/// the products until it arrived.
pub(super) struct Prefetcher<'a> {
    x: Data<'a>,
    rows: RowSelection<'a>,
    lines_per_step: usize,
    n_started: usize,
    /// What is left of the last row that was started.
    pending: &'a [u8],
}

impl<'a> Prefetcher<'a> {
    /// For some `rows` of `x`, which are to be fetched in `n_steps`.
    pub fn new(x: Data<'a>, rows: RowSelection<'a>, n_steps: usize) -> Self {
        let row_bytes = x.row_cost() * if x.is_f32() { size_of::<f32>() } else { size_of::<f64>() };
        let lines_per_step = (rows.len() * row_bytes.div_ceil(LINE_BYTES)).div_ceil(n_steps);
        Self { x, rows, lines_per_step, n_started: 0, pending: &[] }
    }

    #[inline(always)]
    pub fn step(&mut self) {
        let mut n_lines = self.lines_per_step;
        while n_lines > 0 {
            if self.pending.is_empty() {
                if self.n_started == self.rows.len() {
                    return;
                }
                let i = self.rows.get(self.n_started);
                self.pending = typed!(self.x, x => bytemuck::cast_slice(x.row(i).values()));
                self.n_started += 1;
            }
            let (now, later) = self.pending.split_at(self.pending.len().min(n_lines * LINE_BYTES));
            now.iter().step_by(LINE_BYTES).for_each(prefetch_line);
            n_lines -= now.len().div_ceil(LINE_BYTES);
            self.pending = later;
        }
    }
}

/// A packed batch.
#[derive(Clone, Copy)]
pub(super) struct Batch<'a, C> {
    pub panels: &'a [C],
    pub layout: Layout,
    pub n_rows: usize,
    /// For each band of tiles of one height, the rows to sum over. If it is empty, all are.
    pub nonzero_rows: &'a [RowList],
}

impl<C: Float> Batch<'_, C> {
    /// Adds a `tile` of `WIDTH` vectors to its `sums`, by way of a `staged` copy.
    #[inline(always)]
    fn add_tile<S: Simd, const WIDTH: usize>(
        self,
        simd: S,
        tile: Tile,
        staged: &mut [C],
        sums: &mut [f64],
    ) {
        let n_lanes = lanes::<S, C>();
        let len = TILE_HEIGHT * WIDTH * n_lanes;
        prefetch_lines(&sums[..len]);

        let stride = self.layout.panel_width;
        let left = Strided {
            values: &self.panels[self.layout.index(0, tile.top)..],
            n_rows: TILE_HEIGHT,
            n_cols: self.n_rows,
            row_stride: 1,
            col_stride: stride,
        };
        let right = &self.panels[self.layout.index(0, tile.left)..];
        let zeros = [[splat(simd, C::zero()); WIDTH]; TILE_HEIGHT];
        let products = match self.nonzero_rows.get(tile.top / TILE_HEIGHT) {
            Some(list) => accumulate_tile(simd, zeros, left, 0, right, stride, list.iter()),
            None => accumulate_tile(simd, zeros, left, 0, right, stride, 0..self.n_rows),
        };

        for (vector, out) in products.as_flattened().iter().zip(staged.chunks_exact_mut(n_lanes)) {
            store(*vector, out);
        }
        for (sum, value) in sums[..len].iter_mut().zip(&staged[..len]) {
            *sum += value.f64();
        }
    }
}
