//! The kernel for dense rows and several outputs. A batch is shifted into a block of the compute
//! type `C`, which is `f32` or `f64`, and both products are made in register tiles.

use std::ops::Range;

use super::kernel::{CACHE_LINE_BYTES, Kernel, axpy};
use super::matrix::Design;
use crate::data::block::{Block, LoadMode};
use crate::data::{RowSelection, typed};
use crate::float::power_of_two_scale;
use crate::parallel::chunks;
use crate::simd::product::{Strided, multiply, round_up_to_lanes};
use crate::simd::vector::max_abs;
use crate::simd::{Aligned, Simd, prefetch_line, specialize_short_len, store, vectorized};
use crate::{Float, MatrixView, memory};

/// The rows in a batch. It is halved for rows of over [`WIDE_ROW_BYTES`], so that it stays in
/// cache. Both are heuristics.
const BATCH_ROWS: usize = 96;
const WIDE_ROW_BYTES: usize = 2048;

/// The bytes of the next batch that are prefetched each time a vector of products is stored.
const PREFETCH_BYTES: usize = 4 * CACHE_LINE_BYTES;

/// In `f32`, an entry below this fraction of the largest is flushed to zero. It is negligible, and
/// its products could be subnormal numbers, which are slow.
const FLUSH_TO_ZERO: f64 = 1e-30;

pub(super) struct TileKernel<'a, C> {
    design: Design<'a>,
    n_outputs: usize,
    weights: Option<PackedWeights<'a, C>>,
}

struct PackedWeights<'a, C> {
    /// The weights of the columns of X.
    coefficients: PackedOperand<C>,
    /// The weights of the constant column.
    intercepts: &'a [f64],
}

#[derive(Default)]
pub(super) struct TileScratch<'a, C: Float> {
    /// The rows of the batch, minus the origin.
    block: Block<C>,
    multipliers: PackedOperand<C>,
    /// A product in the compute type, with padded rows.
    product: Vec<C>,
    /// The part of the likely next batch that has not been prefetched yet.
    upcoming: &'a [u8],
}

impl<'a, C: Float> TileKernel<'a, C> {
    pub fn new(design: Design<'a>, weights: Option<&'a [f64]>, n_outputs: usize) -> Self {
        let weights = weights.map(|weights| {
            let (unpacked, intercepts) = weights.split_at(weights.len() - n_outputs);
            let mut coefficients = PackedOperand::default();
            coefficients.pack(unpacked, n_outputs);
            PackedWeights { coefficients, intercepts }
        });
        Self { design, n_outputs, weights }
    }
}

impl<'a, C: Float> Kernel for TileKernel<'a, C> {
    type Scratch = TileScratch<'a, C>;

    fn batch_size(&self) -> usize {
        let is_wide = self.design.width() * size_of::<C>() > WIDE_ROW_BYTES;
        if is_wide { BATCH_ROWS / 2 } else { BATCH_ROWS }
    }

    fn score(&self, scratch: &mut Self::Scratch, rows: &RowSelection, scores: &mut [f64]) {
        let TileScratch { block, product, upcoming, .. } = scratch;
        let Design { x, origin, constant, .. } = self.design;
        block.load(x, rows, LoadMode::Dense { origin, scale: 1.0 });

        let next = rows.get(rows.len() - 1) + 1;
        let next_batch = next..x.n_rows().min(next + rows.len());
        *upcoming = typed!(x, x => bytemuck::cast_slice(x.values(next_batch)));

        if let Some(PackedWeights { coefficients, intercepts }) = &self.weights {
            vectorized!(_simd => fill_with_intercepts(scores, constant, intercepts));
            coefficients.add_product(block.dense().strided(), product, scores, upcoming);
        }
    }

    fn accumulate(
        &self,
        scratch: &mut Self::Scratch,
        _: &RowSelection,
        multipliers: &[f64],
        sums: &mut [f64],
    ) {
        let TileScratch { block, multipliers: packed, product, upcoming } = scratch;
        let (feature_sums, intercept_sums) = sums.split_at_mut(sums.len() - self.n_outputs);

        packed.pack(multipliers, self.n_outputs);
        packed.add_product(block.dense().strided().transposed(), product, feature_sums, upcoming);

        specialize_short_len(
            self.n_outputs,
            #[inline(always)]
            |k| {
                for row in multipliers.chunks_exact(k) {
                    axpy(&mut intercept_sums[..k], self.design.constant, row);
                }
            },
        );
    }
}

/// The right operand of a product, scaled into the range of `C`. It is stored in strips as wide as
/// a tile, so that a tile reads it in order however many columns it has.
#[derive(Default)]
struct PackedOperand<C> {
    values: Aligned<C>,
    n_rows: usize,
    n_cols: usize,
    /// The factor that undoes the scaling.
    inverse_scale: f64,
}

impl<C: Float> PackedOperand<C> {
    /// The columns of each strip. The last strip includes the padding.
    fn strips(n_cols: usize) -> impl Iterator<Item = Range<usize>> {
        let tile_width = 2 * round_up_to_lanes::<C>(1);
        chunks(round_up_to_lanes::<C>(n_cols), tile_width)
    }

    /// Becomes the row-major matrix `values`, reusing its own buffer.
    fn pack(&mut self, values: &[f64], n_cols: usize) {
        let scale = if C::IS_F32 { power_of_two_scale(max_abs(values)) } else { 1.0 };
        self.n_rows = values.len() / n_cols;
        self.n_cols = n_cols;
        self.inverse_scale = scale.recip();

        let packed = self.values.prefix_mut(self.n_rows * round_up_to_lanes::<C>(n_cols));
        for strip in Self::strips(n_cols) {
            let out = &mut packed[strip.start * self.n_rows..];
            vectorized!(_simd => pack_strip(values, n_cols, strip, scale, out));
        }
    }

    /// Adds `left` times this matrix to `sums`, with `product` as a buffer. Meanwhile it prefetches
    /// from the front of `upcoming`, so that the next batch arrives while this one is multiplied.
    fn add_product(
        &self,
        left: Strided<C>,
        product: &mut Vec<C>,
        sums: &mut [f64],
        upcoming: &mut &[u8],
    ) {
        let stride = round_up_to_lanes::<C>(self.n_cols);
        let len = product.len().max(left.n_rows * stride);
        memory::or_unwind(memory::resize(product, len, C::zero()));

        for strip in Self::strips(self.n_cols) {
            let values = &self.values.values()[strip.start * self.n_rows..];
            let right = MatrixView::from_prefix(values, self.n_rows, strip.len()).strided();
            let out = &mut product[strip.start..];
            vectorized!(simd => multiply_strip(simd, left, right, out, stride, upcoming));
        }
        vectorized!(_simd => self.add_unscaled(product, stride, sums));
    }

    /// Adds a `product` whose rows are `stride` apart to `sums`, and undoes the scaling.
    #[inline(always)]
    fn add_unscaled(&self, product: &[C], stride: usize, sums: &mut [f64]) {
        let inverse_scale = self.inverse_scale;
        specialize_short_len(
            self.n_cols,
            #[inline(always)]
            |k| {
                for (sums, row) in sums.chunks_exact_mut(k).zip(product.chunks_exact(stride)) {
                    for (sum, value) in sums.iter_mut().zip(&row[..k]) {
                        *sum += inverse_scale * value.f64();
                    }
                }
            },
        );
    }
}

/// Writes the columns `strip` of a row-major matrix to `out`, times `scale`.
#[inline(always)]
fn pack_strip<C: Float>(
    values: &[f64],
    n_cols: usize,
    strip: Range<usize>,
    scale: f64,
    out: &mut [C],
) {
    let min_magnitude = if C::IS_F32 { FLUSH_TO_ZERO } else { 0.0 };
    let rows = out.chunks_exact_mut(strip.len()).zip(values.chunks_exact(n_cols));
    specialize_short_len(
        n_cols.min(strip.end) - strip.start,
        #[inline(always)]
        |len| {
            for (out, row) in rows {
                for (out, value) in out[..len].iter_mut().zip(&row[strip.start..][..len]) {
                    let scaled = value * scale;
                    *out = C::of(if scaled.abs() < min_magnitude { 0.0 } else { scaled });
                }
            }
        },
    );
}

/// Writes `left` × `right` to `out`, whose rows are `stride` apart, and advances `upcoming` past
/// what it has prefetched.
#[inline(always)]
fn multiply_strip<S: Simd, C: Float>(
    simd: S,
    left: Strided<C>,
    right: Strided<C>,
    out: &mut [C],
    stride: usize,
    upcoming: &mut &[u8],
) {
    let mut remaining = *upcoming;
    multiply(
        simd,
        left,
        right,
        #[inline(always)]
        |i, j, vector| {
            store(vector, &mut out[i * stride + j..]);
            if let Some((next, later)) = remaining.split_first_chunk::<PREFETCH_BYTES>() {
                let (lines, _) = next.as_chunks::<CACHE_LINE_BYTES>();
                lines.iter().for_each(|line| prefetch_line(&line[0]));
                remaining = later;
            }
        },
    );
    *upcoming = remaining;
}

/// Sets each row of `scores` to the contribution of the constant column.
#[inline(always)]
fn fill_with_intercepts(scores: &mut [f64], constant: f64, intercepts: &[f64]) {
    specialize_short_len(
        intercepts.len(),
        #[inline(always)]
        |k| {
            for row in scores.chunks_exact_mut(k) {
                for (score, intercept) in row.iter_mut().zip(&intercepts[..k]) {
                    *score = constant * intercept;
                }
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::design::fixtures::{check_kernel, for_each_design, random_values};

    #[test]
    fn both_products_match_the_definition_in_either_precision() {
        for (n_features, n_outputs) in [(9, 2), (3, 35)] {
            // These weights overflow `f32` unless they are scaled.
            let weights = random_values(n_features + 1, n_outputs);
            let weights: Vec<f64> = weights.iter().map(|weight| 1e50 * weight).collect();
            for_each_design(13, n_features, |design, explicit| {
                if design.x.is_sparse() {
                    return;
                }
                let in_f64 = TileKernel::<f64>::new(design, Some(&weights), n_outputs);
                check_kernel(in_f64, explicit, &weights, 1e-12);
                let in_f32 = TileKernel::<f32>::new(design, Some(&weights), n_outputs);
                check_kernel(in_f32, explicit, &weights, 1e-5);
            });
        }
    }
}
