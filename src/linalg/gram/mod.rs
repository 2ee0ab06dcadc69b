//! The weighted Gram matrix Aᵀ D A of a [`Design`], in one pass and with no copy of the data.
//!
//! Dense rows are shifted, weighted and packed a batch at a time into [`panels`], and only the
//! [`tiles`] of one triangle are multiplied: n d² / 2 multiply-adds. Sums across batches are in
//! `f64`. Where zeros are common, as in images and one-hot columns, a tile skips the rows in which
//! its own columns are all zero. Very sparse rows are not packed, and each pair of their nonzeros
//! is multiplied.

mod panels;
mod tiles;

use std::ops::Range;

use self::panels::{BATCH_ROWS, Layout, RowList, TILE_HEIGHT};
use self::tiles::{Batch, Prefetcher, Tiling};
use super::backend::MEMORY_ADVICE;
use super::design::Design;
use crate::data::{Row, RowSelection, typed};
use crate::parallel::chunks;
use crate::simd::{Aligned, Simd, lanes, native_lanes, vectorized};
use crate::{Context, Float, Matrix, MatrixView, Result, Rows, memory};

/// Below this fraction of nonzeros, multiplying them pair by pair is faster than tiles.
const MAX_PAIRWISE_DENSITY: f64 = 0.15;

/// Below this fraction of nonzeros, looking for rows that a tile can skip saves more than it costs.
const MAX_SKIPPING_DENSITY: f64 = 0.7;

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
struct Scratch<C> {
    panels: Aligned<C>,
    nonzero_rows: Vec<RowList>,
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
        let tiling = Tiling::new::<C>(self.height, self.width)?;
        let capacity = rows.len().min(BATCH_ROWS);
        let panels_len = Layout::new(capacity, native_lanes::<C>()).len(self.width);
        let n_lists = if skips_zeros { self.width.div_ceil(TILE_HEIGHT) } else { 0 };
        let zeros = memory::zeros(x.n_cols())?;
        let origin = self.design.origin.unwrap_or(&zeros);

        let add_batch = |scratch: &mut Scratch<C>, batch: Range<usize>, sums: &mut [f64]| {
            let next_batch = rows.slice(batch.end..rows.len().min(batch.end + BATCH_ROWS));
            let batch = rows.slice(batch);
            let panels = scratch.panels.prefix_mut(panels_len);
            typed!(x, x => {
                vectorized!(simd => self.pack(simd, x, origin, &batch, capacity, panels))
            });

            let lists = &mut scratch.nonzero_rows;
            memory::resize(lists, n_lists, RowList::EMPTY)?;
            let prefetcher = Prefetcher::new(x, next_batch, tiling.n_tiles());
            let shape = (batch.len(), capacity);
            vectorized!(simd => multiply(simd, &tiling, panels, shape, lists, sums, prefetcher));
            Ok(())
        };

        let n_sums = tiling.n_sums();
        let row_work = n_sums * size_of::<C>() / 32 + self.width;
        let batches = chunks(rows.len(), BATCH_ROWS);
        tiling.assemble(&ctx.sum(batches, BATCH_ROWS * row_work, n_sums, add_batch)?)
    }

    /// Writes each row of a `batch` in full, times the square root of its weight, to `panels` that
    /// have the `capacity` for so many rows.
    #[inline(always)]
    fn pack<S: Simd, T: Float, C: Float>(
        &self,
        _: S,
        x: Rows<T>,
        origin: &[f64],
        batch: &RowSelection,
        capacity: usize,
        panels: &mut [C],
    ) {
        let layout = Layout::new(capacity, lanes::<S, C>());
        let n_features = origin.len();
        for (position, i) in batch.iter().enumerate() {
            let sqrt_weight = (self.weight)(i).sqrt();
            match x.row(i) {
                Row::Dense(values) => {
                    layout.write(panels, (position, 0), values, origin, sqrt_weight)
                }
                sparse => {
                    layout.clear(panels, position, n_features);
                    self.design.for_each_feature(
                        sparse,
                        #[inline(always)]
                        |j, value| panels[layout.index(position, j)] = C::of(value * sqrt_weight),
                    );
                }
            }
            panels[layout.index(position, n_features)] = C::of(self.design.constant * sqrt_weight);
            if let Some(ExtraColumns { values, origin }) = self.extra {
                layout.write(panels, (position, self.height), values.row(i), origin, sqrt_weight);
            }
        }
    }
}

/// Adds the products of `n_rows` of the `panels` to the `sums` of the tiles. Zeros are skipped if
/// there are `nonzero_rows` to fill in.
#[inline(always)]
fn multiply<S: Simd, C: Float>(
    simd: S,
    tiling: &Tiling,
    panels: &[C],
    (n_rows, capacity): (usize, usize),
    nonzero_rows: &mut [RowList],
    sums: &mut [f64],
    prefetcher: Prefetcher,
) {
    let layout = Layout::new(capacity, lanes::<S, C>());
    layout.list_nonzero_rows(panels, n_rows, nonzero_rows);
    tiling.add_batch(simd, Batch { panels, layout, n_rows, nonzero_rows }, sums, prefetcher);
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
        for (n_rows, n_features) in [(BATCH_ROWS + 3, 8), (4, 101), (2, 590)] {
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
