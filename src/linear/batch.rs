//! The two products with a batch of rows of a [`Design`]: A W, and Aᵀ F.

use super::design::Design;
use crate::data::{Pick, typed};
use crate::float::unit_scale;
use crate::simd::block::{Block, Reading};
use crate::simd::product::{Strided, multiply, padded};
use crate::simd::{Aligned, prefetch_line, store, vectorized};
use crate::{Float, MatrixView};

/// Products for a fixed number of outputs, and fixed weights if there are any.
pub(super) trait Kernel: Sync {
    type Scratch: Default;

    /// The rows that are still in cache for the second product.
    fn batch(&self) -> usize;

    /// Sets `out` to the scores of `rows`, if there are weights.
    fn score(&self, scratch: &mut Self::Scratch, rows: &Pick, out: &mut [f64]);

    /// Adds Aᵀ `factors` to `sums`, for the `rows` last given to [`score`](Self::score).
    fn add(&self, scratch: &mut Self::Scratch, rows: &Pick, factors: &[f64], sums: &mut [f64]);
}

/// For sparse rows, or one output: rows are read where they lie.
pub(super) struct RowByRow<'a> {
    design: Design<'a>,
    weights: Option<&'a [f64]>,
    k: usize,
}

impl<'a> RowByRow<'a> {
    pub fn new(design: Design<'a>, weights: Option<&'a [f64]>, k: usize) -> Self {
        Self { design, weights, k }
    }
}

impl Kernel for RowByRow<'_> {
    type Scratch = ();

    fn batch(&self) -> usize {
        (2048 / self.design.x.row_cost()).clamp(4, 256)
    }

    fn score(&self, (): &mut (), rows: &Pick, out: &mut [f64]) {
        let (design, k, Some(weights)) = (self.design, self.k, self.weights) else { return };
        let intercepts = &weights[weights.len() - k..];
        typed!(design.x, x => vectorized!(simd => for (place, out) in out.chunks_exact_mut(k).enumerate() {
            let row = x.row(rows.get(place));
            if k == 1 {
                out[0] = design.dot(simd, row, weights);
            } else {
                out.fill(0.0);
                design.for_each(row, #[inline(always)] |j, value| add_to(out, value, &weights[j * k..]));
                add_to(out, design.constant, intercepts);
            }
        }));
    }

    fn add(&self, (): &mut (), rows: &Pick, factors: &[f64], sums: &mut [f64]) {
        let (design, k) = (self.design, self.k);
        typed!(design.x, x => vectorized!(_simd => for (place, factors) in factors.chunks_exact(k).enumerate() {
            let row = x.row(rows.get(place));
            if k == 1 {
                design.add(row, factors[0], sums);
            } else {
                design.for_each(row, #[inline(always)] |j, value| add_to(&mut sums[j * k..], value, factors));
                add_to(&mut sums[(design.width() - 1) * k..], design.constant, factors);
            }
        }));
    }
}

#[inline(always)]
fn add_to(sums: &mut [f64], factor: f64, values: &[f64]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}

/// For dense rows and several outputs: a batch is shifted into a block of `C`, and multiplied in tiles.
pub(super) struct Tiled<'a, C> {
    design: Design<'a>,
    k: usize,
    /// The weights of the columns of X, and those of the constant.
    weights: Option<(Operand<C>, &'a [f64])>,
}

/// Rows of k values as a right operand, scaled into the range of `C`.
#[derive(Default)]
pub(super) struct Operand<C> {
    values: Aligned<C>,
    n_rows: usize,
    stride: usize,
    unit: f64,
}

impl<C: Float> Operand<C> {
    fn pack(&mut self, values: &[f64], k: usize) {
        let greatest =
            values.iter().fold(0.0, |most, v| if v.abs() > most { v.abs() } else { most });
        // What is negligible becomes zero, not a slow denormal.
        let (scale, least) = if C::SINGLE { (unit_scale(greatest), 1e-30) } else { (1.0, 0.0) };
        (self.n_rows, self.stride, self.unit) = (values.len() / k, padded::<C>(k), scale.recip());
        let out = self.values.reserve(self.n_rows * self.stride);
        for (out, row) in out.chunks_exact_mut(self.stride).zip(values.chunks_exact(k)) {
            for (out, value) in out.iter_mut().zip(row.iter().map(|value| value * scale)) {
                *out = C::of(if value.abs() < least { 0.0 } else { value });
            }
        }
    }

    /// Adds `left` times these rows to `sums`, which has rows of `k`. Meanwhile it asks for some of the
    /// bytes `ahead`, so that the next batch arrives while this one is multiplied.
    fn add_product(
        &self,
        left: Strided<C>,
        k: usize,
        products: &mut Vec<C>,
        sums: &mut [f64],
        ahead: &mut &[u8],
    ) {
        const AHEAD_BYTES: usize = 256;
        let stride = self.stride;
        let right = Strided::of(MatrixView::leading(self.values.values(), self.n_rows, stride));
        products.resize(products.len().max(left.n_rows * stride), C::zero());
        vectorized!(simd => {
            let (products, mut rest) = (&mut products[..], *ahead);
            multiply(simd, left, right, #[inline(always)] |i, j, vector| {
                store(vector, &mut products[i * stride + j..]);
                if let Some((next, later)) = rest.split_first_chunk::<AHEAD_BYTES>() {
                    next.as_chunks::<64>().0.iter().for_each(|line| prefetch_line(&line[0]));
                    rest = later;
                }
            });
            *ahead = rest;
            for (sums, products) in sums.chunks_exact_mut(k).zip(products.chunks_exact(stride)) {
                sums.iter_mut().zip(products).for_each(|(sum, product)| *sum += self.unit * product.f64());
            }
        });
    }
}

impl<'a, C: Float> Tiled<'a, C> {
    pub fn new(design: Design<'a>, weights: Option<&'a [f64]>, k: usize) -> Self {
        let weights = weights.map(|weights| {
            let (mut operand, (slopes, intercepts)) =
                (Operand::default(), weights.split_at(weights.len() - k));
            operand.pack(slopes, k);
            (operand, intercepts)
        });
        Self { design, k, weights }
    }
}

#[derive(Default)]
pub(super) struct Space<'a, C: Float> {
    block: Block<C>,
    factors: Operand<C>,
    products: Vec<C>,
    /// What is likely to be the next batch, and has not been asked for yet.
    ahead: &'a [u8],
}

impl<'a, C: Float> Kernel for Tiled<'a, C> {
    type Scratch = Space<'a, C>;

    fn batch(&self) -> usize {
        if self.design.width() * size_of::<C>() > 2048 { 48 } else { 96 }
    }

    fn score(&self, space: &mut Self::Scratch, rows: &Pick, out: &mut [f64]) {
        let (Space { block, products, ahead, .. }, x) = (space, self.design.x);
        block.load(x, rows, Reading::Dense { origin: self.design.origin, scale: 1.0 });
        let next = rows.get(rows.len() - 1) + 1;
        *ahead = typed!(x, all => bytemuck::cast_slice(all.values(next..x.n_rows().min(next + rows.len()))));
        if let Some((slopes, intercepts)) = &self.weights {
            for out in out.chunks_exact_mut(self.k) {
                out.iter_mut()
                    .zip(*intercepts)
                    .for_each(|(out, b)| *out = self.design.constant * b);
            }
            slopes.add_product(Strided::of(block.dense()), self.k, products, out, ahead);
        }
    }

    fn add(&self, space: &mut Self::Scratch, _: &Pick, factors: &[f64], sums: &mut [f64]) {
        let (slopes, intercepts) = sums.split_at_mut(sums.len() - self.k);
        space.factors.pack(factors, self.k);
        let left = Strided::of(space.block.dense()).transposed();
        space.factors.add_product(left, self.k, &mut space.products, slopes, &mut space.ahead);
        factors.chunks_exact(self.k).for_each(|row| add_to(intercepts, self.design.constant, row));
    }
}
