//! The weighted Gram matrix Aᵀ D A of a [`Design`], in one pass and with no copy of the data.
//!
//! Dense rows are shifted, weighted and packed a batch at a time, and only the tiles on or above
//! the diagonal are multiplied: n d² / 2 multiply-adds. Sums across batches are in `f64`. Where
//! zeros are common, as in images and one-hot columns, a tile skips the rows in which its own
//! columns are all zero. Very sparse rows are not packed, and each pair of their nonzeros is
//! multiplied.

use std::ops::Range;

use super::backend::MEMORY_ADVICE;
use super::design::Design;
use crate::data::{Row, RowSelection, typed};
use crate::parallel::chunks;
use crate::simd::product::{Strided, accumulate_tile, round_up_to_lanes};
use crate::simd::{Aligned, Simd, for_each_where, lanes, prefetch_all, splat, store, vectorized};
use crate::{Context, Float, Matrix, MatrixView, Result, Rows, memory};

/// Below this fraction of nonzeros, multiplying them pair by pair is faster than tiles.
const MAX_PAIRWISE_DENSITY: f64 = 0.15;

/// Below this fraction of nonzeros, looking for rows that a tile can skip saves more than it costs.
const MAX_SKIPPING_DENSITY: f64 = 0.7;

/// The rows in a batch. That many cache lines of a tile's two operands fit in a 32 KiB cache.
const BATCH_ROWS: usize = 128;

/// A tile of the Gram matrix is this many entries high, and two vectors wide.
const TILE_HEIGHT: usize = 6;

/// Tiles are visited in bands of this many panels, which then stay in the second-level cache.
const PANELS_PER_BAND: usize = 6;

/// Columns that follow the constant one, such as the targets of least squares. Their products with
/// the columns of the design are formed, but not those with each other.
#[derive(Clone, Copy)]
pub(crate) struct ExtraColumns<'a> {
    pub values: MatrixView<'a, f64>,
    /// The point subtracted from each row of `values`.
    pub origin: &'a [f64],
}

impl Design<'_> {
    /// The upper triangle of Σ `weight(i)` a aᵀ over some `rows` a, and to its right the products
    /// with any `extra` columns. No weight may be negative.
    pub fn gram_matrix(
        &self,
        rows: &RowSelection,
        extra: Option<ExtraColumns>,
        weight: &(dyn Fn(usize) -> f64 + Sync),
        ctx: Context,
    ) -> Result<Matrix<f64>> {
        let height = self.width();
        let width = height + extra.map_or(0, |extra| extra.origin.len());
        // There are partial sums for each thread, their total, and the result.
        let bytes = 8.0 * (2 + ctx.threads()) as f64 * height as f64 * width as f64;
        memory::ensure_room(bytes, "The Gram matrix", MEMORY_ADVICE)?;

        let builder = GramBuilder { design: *self, extra, weight, height, width };
        let density = self.x.density();
        let skips_zeros = density < MAX_SKIPPING_DENSITY;
        if self.x.is_sparse() && density < MAX_PAIRWISE_DENSITY {
            builder.by_pairs(rows, density, ctx)
        } else if self.use_f32 {
            builder.by_tiles::<f32>(rows, skips_zeros, ctx)
        } else {
            builder.by_tiles::<f64>(rows, skips_zeros, ctx)
        }
    }
}

/// The operands of one Gram matrix, and its shape.
struct GramBuilder<'a> {
    design: Design<'a>,
    extra: Option<ExtraColumns<'a>>,
    weight: &'a (dyn Fn(usize) -> f64 + Sync),
    /// The columns of the design.
    height: usize,
    /// Those, and the extra columns.
    width: usize,
}

/// One thread's buffers for [`GramBuilder::by_tiles`].
#[derive(Default)]
struct PackingScratch<C> {
    panels: Aligned<C>,
    /// One row, padded to whole panels.
    row: Vec<C>,
}

impl GramBuilder<'_> {
    /// The values of row `i` that follow those of X: the constant, and then any extra columns.
    #[inline(always)]
    fn trailing_values(&self, i: usize) -> impl Iterator<Item = f64> {
        let (values, origin): (&[f64], &[f64]) = match self.extra {
            Some(extra) => (extra.values.row(i), extra.origin),
            None => (&[], &[]),
        };
        let shifted = values.iter().zip(origin).map(|(value, origin)| value - origin);
        [self.design.constant].into_iter().chain(shifted)
    }

    /// Multiplies each pair of stored values in each row.
    fn by_pairs(&self, rows: &RowSelection, density: f64, ctx: Context) -> Result<Matrix<f64>> {
        let Self { design, height, width, .. } = *self;
        let add_batch = |entries: &mut Vec<(usize, f64)>, batch, sums: &mut [f64]| {
            for i in rows.slice(batch).iter() {
                entries.clear();
                let push = |j, value| entries.push((j, value));
                typed!(design.x, x => design.for_each_feature(x.row(i), push));
                entries.extend((design.x.n_cols()..).zip(self.trailing_values(i)));

                let weight = (self.weight)(i);
                let n_in_design = entries.len() - (width - height);
                for (position, &(j, value)) in entries[..n_in_design].iter().enumerate() {
                    let gram_row = &mut sums[j * width..][..width];
                    let weighted = weight * value;
                    for &(column, other) in &entries[position..] {
                        gram_row[column] += weighted * other;
                    }
                }
            }
            Ok(())
        };

        let row_work = (density * width as f64).powi(2) as usize + design.x.row_cost();
        let batches = chunks(rows.len(), BATCH_ROWS);
        let sums = ctx.sum(batches, BATCH_ROWS * row_work, height * width, add_batch)?;
        Matrix::new(sums, height, width)
    }

    /// Packs each batch as values of `C`, and multiplies it in tiles.
    fn by_tiles<C: Float>(
        &self,
        rows: &RowSelection,
        skips_zeros: bool,
        ctx: Context,
    ) -> Result<Matrix<f64>> {
        let x = self.design.x;
        let n_lanes = round_up_to_lanes::<C>(1);
        let tiles = memory::collect(upper_tiles(self.height, self.width, n_lanes))?;

        let add_batch = |scratch: &mut PackingScratch<C>, batch: Range<usize>, sums: &mut [f64]| {
            let next_batch = rows.slice(batch.end..rows.len().min(batch.end + BATCH_ROWS));
            let batch = rows.slice(batch);

            let row = &mut scratch.row;
            memory::resize(row, self.width.next_multiple_of(panel_width(n_lanes)), C::zero())?;
            let values = scratch.panels.prefix_mut(row.len() * batch.len());
            typed!(x, x => vectorized!(simd => self.pack(simd, x, &batch, row, values)));
            let panels = Panels { values, n_rows: batch.len() };

            let nonzero =
                if skips_zeros { nonzero_rows(panels, self.height, n_lanes) } else { Vec::new() };
            let prefetch_row = |position: usize| {
                if position < next_batch.len() {
                    typed!(x, x => prefetch_all(x.row(next_batch.get(position)).values()));
                }
            };
            vectorized!(simd => add_tiles(simd, panels, &tiles, &nonzero, sums, prefetch_row));
            Ok(())
        };

        // The sums are stored tile after tile, in the order in which they are computed.
        let n_sums = tiles.len() * TILE_HEIGHT * tile_width(n_lanes);
        let row_work = n_sums * size_of::<C>() / 32 + self.width;
        let batches = chunks(rows.len(), BATCH_ROWS);
        let sums = ctx.sum(batches, BATCH_ROWS * row_work, n_sums, add_batch)?;
        self.assemble(&tiles, tile_width(n_lanes), &sums)
    }

    /// The upper triangle, from the `sums` of its `tiles`.
    fn assemble(&self, tiles: &[Tile], tile_width: usize, sums: &[f64]) -> Result<Matrix<f64>> {
        let mut upper = Matrix::zeros(self.height, self.width, "The Gram matrix", MEMORY_ADVICE)?;
        let tile_sums = sums.chunks_exact(TILE_HEIGHT * tile_width);
        for (&Tile { top, left }, sums) in tiles.iter().zip(tile_sums) {
            let end = self.width.min(left + tile_width);
            for (i, sums) in (top..end.min(self.height)).zip(sums.chunks_exact(tile_width)) {
                let start = left.max(i);
                upper.row_mut(i)[start..end].copy_from_slice(&sums[start - left..end - left]);
            }
        }
        Ok(upper)
    }

    /// Writes a batch to `panels`, in the layout of [`Panels`], by way of a `staged` row.
    #[inline(always)]
    fn pack<S: Simd, T: Float, C: Float>(
        &self,
        _: S,
        x: Rows<T>,
        batch: &RowSelection,
        staged: &mut [C],
        panels: &mut [C],
    ) {
        let width = panel_width(lanes::<S, C>());
        // With only one panel, a row is written straight to where it belongs.
        let is_one_panel = staged.len() == width;
        for position in 0..batch.len() {
            let out =
                if is_one_panel { &mut panels[position * width..][..width] } else { &mut *staged };
            self.write_weighted_row(x, batch.get(position), out);

            if !is_one_panel {
                for (panel, values) in staged.chunks_exact(width).enumerate() {
                    let start = (panel * batch.len() + position) * width;
                    panels[start..][..width].copy_from_slice(values);
                }
            }
        }
    }

    /// Writes out row `i` in full, times the square root of its weight.
    #[inline(always)]
    fn write_weighted_row<T: Float, C: Float>(&self, x: Rows<T>, i: usize, out: &mut [C]) {
        let n_features = self.design.x.n_cols();
        let sqrt_weight = (self.weight)(i).sqrt();
        match (x.row(i), self.design.origin) {
            (Row::Dense(values), Some(origin)) => {
                for ((out, value), origin) in out.iter_mut().zip(values).zip(origin) {
                    *out = C::of((value.f64() - origin) * sqrt_weight);
                }
            }
            (Row::Dense(values), None) => {
                for (out, value) in out.iter_mut().zip(values) {
                    *out = C::of(value.f64() * sqrt_weight);
                }
            }
            (sparse, _) => {
                out[..n_features].fill(C::zero());
                self.design
                    .for_each_feature(sparse, |j, value| out[j] = C::of(value * sqrt_weight));
            }
        }
        for (out, value) in out[n_features..].iter_mut().zip(self.trailing_values(i)) {
            *out = C::of(value * sqrt_weight);
        }
    }
}

/// The columns of a tile, for vectors of `n_lanes`.
#[inline(always)]
const fn tile_width(n_lanes: usize) -> usize {
    2 * n_lanes
}

/// The columns of a panel. It is a multiple of both sides of a tile, so that neither operand of a
/// tile straddles two panels.
#[inline(always)]
const fn panel_width(n_lanes: usize) -> usize {
    TILE_HEIGHT * n_lanes
}

/// A packed batch. Its columns are cut into panels, and each panel is stored row by row.
#[derive(Clone, Copy)]
struct Panels<'a, C> {
    values: &'a [C],
    n_rows: usize,
}

impl<'a, C> Panels<'a, C> {
    /// The values from the first row of `column` on. Its later rows are `panel_width` apart.
    #[inline(always)]
    fn starting_at(self, column: usize, panel_width: usize) -> &'a [C] {
        let panel_start = column / panel_width * self.n_rows * panel_width;
        &self.values[panel_start + column % panel_width..]
    }
}

/// The position of a tile in the Gram matrix.
#[derive(Clone, Copy)]
struct Tile {
    top: usize,
    left: usize,
}

/// The tiles that reach the diagonal or lie above it. Within a band, they go down and then right.
fn upper_tiles(height: usize, width: usize, n_lanes: usize) -> impl Iterator<Item = Tile> {
    let tile_width = tile_width(n_lanes);
    chunks(height, PANELS_PER_BAND * panel_width(n_lanes)).flat_map(move |band| {
        (band.start..width).step_by(tile_width).flat_map(move |left| {
            let tops = band.start..band.end.min(left + tile_width);
            tops.step_by(TILE_HEIGHT).map(move |top| Tile { top, left })
        })
    })
}

/// Some positions within a batch.
#[derive(Clone)]
struct RowList {
    positions: [u8; BATCH_ROWS],
    len: usize,
}

/// For each group of [`TILE_HEIGHT`] among the first `n_cols` columns, the rows in which any of
/// them is not zero.
fn nonzero_rows<C: Float>(panels: Panels<C>, n_cols: usize, n_lanes: usize) -> Vec<RowList> {
    let empty = RowList { positions: [0; BATCH_ROWS], len: 0 };
    let mut lists = vec![empty; n_cols.div_ceil(TILE_HEIGHT)];
    vectorized!(_simd => list_nonzero_rows(panels, panel_width(n_lanes), &mut lists));
    lists
}

#[inline(always)]
fn list_nonzero_rows<C: Float>(panels: Panels<C>, panel_width: usize, lists: &mut [RowList]) {
    for (group, list) in lists.iter_mut().enumerate() {
        let values = panels.starting_at(group * TILE_HEIGHT, panel_width);
        let has_nonzero = |position: usize| {
            let row = &values[position * panel_width..][..TILE_HEIGHT];
            row.iter().fold(false, |any, value| any | !value.is_zero())
        };
        for_each_where(panels.n_rows, has_nonzero, |position| {
            list.positions[list.len] = position as u8;
            list.len += 1;
        });
    }
}

/// Adds the Gram matrix of a batch to the `sums` of its `tiles`. If `nonzero_rows` is empty, no row
/// is skipped. One row of the next batch is prefetched for each tile.
#[inline(always)]
fn add_tiles<S: Simd, C: Float>(
    simd: S,
    panels: Panels<C>,
    tiles: &[Tile],
    nonzero_rows: &[RowList],
    sums: &mut [f64],
    prefetch_row: impl Fn(usize),
) {
    let n_lanes = lanes::<S, C>();
    let stride = panel_width(n_lanes);
    let tile_len = TILE_HEIGHT * tile_width(n_lanes);
    let zeros = [[splat(simd, C::zero()); 2]; TILE_HEIGHT];
    let mut staged = vec![C::zero(); tile_len];

    for (index, (corner, sums)) in tiles.iter().zip(sums.chunks_exact_mut(tile_len)).enumerate() {
        prefetch_row(index);
        prefetch_all(sums);

        let left = Strided {
            values: panels.starting_at(corner.top, stride),
            n_rows: TILE_HEIGHT,
            n_cols: panels.n_rows,
            row_stride: 1,
            col_stride: stride,
        };
        let right = panels.starting_at(corner.left, stride);
        let products = match nonzero_rows.get(corner.top / TILE_HEIGHT) {
            Some(list) => {
                let positions = list.positions[..list.len].iter().map(|&position| position.into());
                accumulate_tile(simd, zeros, left, 0, right, stride, positions)
            }
            None => accumulate_tile(simd, zeros, left, 0, right, stride, 0..panels.n_rows),
        };

        for (vector, out) in products.as_flattened().iter().zip(staged.chunks_exact_mut(n_lanes)) {
            store(*vector, out);
        }
        for (sum, value) in sums.iter_mut().zip(&staged) {
            *sum += value.f64();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::design::fixtures::for_each_design;
    use crate::testing::{Hazard, assert_close, table, weights};

    /// Compares every method with the definition, for a design with two extra columns.
    fn check_every_method(design: Design, explicit: MatrixView<f64>) {
        let n_rows = explicit.n_rows();
        let height = explicit.n_cols();
        let width = height + 2;
        let weights = weights(n_rows, 0);
        let targets = table(Hazard::None, n_rows, 2, 1);

        let mut expected = vec![0.0; height * width];
        for (i, weight) in weights.iter().enumerate() {
            let row = [explicit.row(i), &[targets.row(i)[0] - 0.5, targets.row(i)[1]]].concat();
            for a in 0..height {
                for b in a..width {
                    expected[a * width + b] += weight * row[a] * row[b];
                }
            }
        }

        let extra = Some(ExtraColumns { values: targets.view(), origin: &[0.5, 0.0] });
        let builder = GramBuilder { design, extra, weight: &|i| weights[i], height, width };
        let rows = RowSelection::Range(0..n_rows);
        let ctx = Context::default();
        assert_close(builder.by_pairs(&rows, 1.0, ctx).unwrap().values(), &expected, 1e-13);
        for skips_zeros in [false, true] {
            let in_f64 = builder.by_tiles::<f64>(&rows, skips_zeros, ctx).unwrap();
            assert_close(in_f64.values(), &expected, 1e-13);
            let in_f32 = builder.by_tiles::<f32>(&rows, skips_zeros, ctx).unwrap();
            assert_close(in_f32.values(), &expected, 1e-5);
        }
    }

    #[test]
    fn every_method_matches_the_definition_on_hard_data() {
        for_each_design(11, 7, check_every_method);
    }

    #[test]
    fn every_method_matches_the_definition_across_batches_and_panels() {
        for (n_rows, n_features) in [(BATCH_ROWS + 3, 8), (4, 101)] {
            // Most groups of columns are all zero in most rows, so that tiles skip those.
            let values = table(Hazard::None, n_rows, n_features, 0);
            let is_stored = |i: usize, j: usize| (i + j / 9).is_multiple_of(3);
            let entry = |i, j| if is_stored(i, j) { values.row(i)[j] } else { 0.0 };
            let x = Matrix::from_fn(n_rows, n_features, entry);

            let with_ones = |i: usize, j: usize| x.row(i).get(j).copied().unwrap_or(1.0);
            let explicit = Matrix::from_fn(n_rows, n_features + 1, with_ones);
            check_every_method(Design::uncentered(x.view().into(), 1.0), explicit.view());
        }
    }
}
