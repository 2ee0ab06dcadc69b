//! The two products with a batch of rows of a [`Design`]: A W, and Aᵀ F.

use std::ops::Range;

use super::design::Design;
use crate::data::block::{Block, Reading};
use crate::data::{RowSelection, typed};
use crate::float::unit_scale;
use crate::parallel::chunks;
use crate::simd::product::{Strided, multiply, padded};
use crate::simd::vector::{dense_dots, greatest_size};
use crate::simd::{Aligned, prefetch_all, prefetch_line, store, unrolled, vectorized};
use crate::{Float, MatrixView, Rows, memory};

/// Products for a fixed number of outputs, and fixed weights if there are any.
pub(super) trait Kernel: Sync {
    type Scratch: Default;

    /// The rows that are still in cache for the second product.
    fn batch(&self) -> usize;

    /// Sets `out` to the scores of `rows`, if there are weights.
    fn score(&self, scratch: &mut Self::Scratch, rows: &RowSelection, out: &mut [f64]);

    /// Adds Aᵀ `factors` to `sums`, for the `rows` last given to [`score`](Self::score).
    fn add(
        &self,
        scratch: &mut Self::Scratch,
        rows: &RowSelection,
        factors: &[f64],
        sums: &mut [f64],
    );
}

/// Dense rows with one output share the loads of the weights, and the stores of the sums, in fours.
const TOGETHER: usize = 4;

/// For sparse rows, one output, or few of both outputs and columns: rows are read where they lie.
pub(super) struct RowByRow<'a> {
    design: Design<'a>,
    weights: Option<&'a [f64]>,
    k: usize,
}

impl<'a> RowByRow<'a> {
    pub fn new(design: Design<'a>, weights: Option<&'a [f64]>, k: usize) -> Self {
        Self { design, weights, k }
    }

    /// Calls `each` with groups of `rows` and the first one's place, and returns the number in them all.
    #[inline(always)]
    fn together<T: Float>(
        &self,
        x: Rows<T>,
        rows: &RowSelection,
        mut each: impl FnMut(usize, [&[T]; TOGETHER]),
    ) -> usize {
        let (Rows::Dense(x), 1) = (x, self.k) else { return 0 };
        for first in (0..rows.len() / TOGETHER).map(|group| TOGETHER * group) {
            let row = |place: usize| x.row(rows.get(first + place));
            each(first, [row(0), row(1), row(2), row(3)]);
        }
        rows.len() / TOGETHER * TOGETHER
    }
}

impl Kernel for RowByRow<'_> {
    type Scratch = ();

    fn batch(&self) -> usize {
        (2048 / self.design.x.row_cost()).clamp(TOGETHER, 256) / TOGETHER * TOGETHER
    }

    fn score(&self, (): &mut (), rows: &RowSelection, out: &mut [f64]) {
        let (design, k, Some(weights)) = (self.design, self.k, self.weights) else { return };
        let intercepts = &weights[weights.len() - k..];
        typed!(design.x, x => vectorized!(simd => {
            let done = self.together(x, rows, #[inline(always)] |first, group| {
                let dots = dense_dots(simd, group, design.origin, weights);
                out[first..][..TOGETHER].iter_mut().zip(dots).for_each(|(out, dot)| *out = dot + design.constant * intercepts[0]);
            });
            unrolled(k, #[inline(always)] |k| for (place, out) in out.chunks_exact_mut(k).enumerate().skip(done) {
                let row = x.row(rows.get(place));
                if k == 1 {
                    out[0] = design.dot(simd, row, weights);
                } else {
                    out.fill(0.0);
                    design.for_each(row, #[inline(always)] |j, value| add_to(out, value, &weights[j * k..][..k]));
                    add_to(out, design.constant, &intercepts[..k]);
                }
            });
        }));
    }

    fn add(&self, (): &mut (), rows: &RowSelection, factors: &[f64], sums: &mut [f64]) {
        let design = self.design;
        typed!(design.x, x => vectorized!(_simd => {
            let done = self.together(x, rows, #[inline(always)] |first, group| {
                // What is likely to take the group's place in the next batch.
                let next = (rows.get(first) + rows.len()).min(design.x.n_rows());
                let ahead = x.values(next..(next + TOGETHER).min(design.x.n_rows()));
                add_together(design, group, &factors[first..][..TOGETHER], sums, ahead);
            });
            unrolled(self.k, #[inline(always)] |k| for (place, factors) in factors.chunks_exact(k).enumerate().skip(done) {
                let row = x.row(rows.get(place));
                if k == 1 {
                    design.add(row, factors[0], sums);
                } else {
                    design.for_each(row, #[inline(always)] |j, value| add_to(&mut sums[j * k..][..k], value, factors));
                    add_to(&mut sums[(design.width() - 1) * k..][..k], design.constant, factors);
                }
            });
        }));
    }
}

/// Adds some rows of the design to `sums`, each times its factor. Meanwhile it asks for the values
/// `ahead`, since memory would otherwise stand idle.
#[inline(always)]
fn add_together<T: Float>(
    design: Design,
    rows: [&[T]; TOGETHER],
    factors: &[f64],
    sums: &mut [f64],
    ahead: &[T],
) {
    const PIECE: usize = 16;
    let factors = [factors[0], factors[1], factors[2], factors[3]];
    let d = rows[0].len();
    let mut done = 0;
    for ahead in ahead.chunks_exact(TOGETHER * PIECE) {
        prefetch_all(ahead);
        add_columns(design, rows, factors, sums, (done, PIECE));
        done += PIECE;
    }
    add_columns(design, rows, factors, sums, (done, d - done));
    sums[d] += design.constant * factors.iter().sum::<f64>();
}

/// The part of [`add_together`] for `len` columns from the `first`.
#[inline(always)]
fn add_columns<T: Float>(
    design: Design,
    rows: [&[T]; TOGETHER],
    factors: [f64; TOGETHER],
    sums: &mut [f64],
    (first, len): (usize, usize),
) {
    let part = |row: usize| rows[row][first..][..len].iter();
    let columns =
        sums[first..][..len].iter_mut().zip(part(0).zip(part(1)).zip(part(2).zip(part(3))));
    let total = |((a, b), (c, d)): ((&T, &T), (&T, &T)), origin: f64| {
        let term = |row: usize, value: &T| factors[row] * (value.f64() - origin);
        (term(0, a) + term(1, b)) + (term(2, c) + term(3, d))
    };
    match design.origin {
        Some(origin) => columns.zip(&origin[first..][..len]).for_each(
            #[inline(always)]
            |((sum, values), &origin)| *sum += total(values, origin),
        ),
        None => columns.for_each(
            #[inline(always)]
            |(sum, values)| *sum += total(values, 0.0),
        ),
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

/// Rows of k values as a right operand, scaled into the range of `C`. It is kept in strips as wide as
/// a tile, so that a tile reads it in order however large k is.
#[derive(Default)]
pub(super) struct Operand<C> {
    values: Aligned<C>,
    n_rows: usize,
    unit: f64,
}

impl<C: Float> Operand<C> {
    /// The columns of each strip, of which the last has some padding.
    fn strips(k: usize) -> impl Iterator<Item = Range<usize>> {
        chunks(padded::<C>(k), 2 * padded::<C>(1))
    }

    fn pack(&mut self, values: &[f64], k: usize) {
        // What is negligible becomes zero, not a slow denormal.
        let (scale, least) =
            if C::IS_F32 { (unit_scale(greatest_size(values)), 1e-30) } else { (1.0, 0.0) };
        self.n_rows = values.len() / k;
        self.unit = scale.recip();
        let out = self.values.reserve(self.n_rows * padded::<C>(k));
        for strip in Self::strips(k) {
            let rows = out[strip.start * self.n_rows..]
                .chunks_exact_mut(strip.len())
                .zip(values.chunks_exact(k));
            vectorized!(_simd => unrolled(k.min(strip.end) - strip.start, #[inline(always)] |len| for (out, row) in rows {
                for (out, value) in out[..len].iter_mut().zip(&row[strip.start..][..len]) {
                    *out = C::of(if (value * scale).abs() < least { 0.0 } else { value * scale });
                }
            }));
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
        let stride = padded::<C>(k);
        let len = products.len().max(left.n_rows * stride);
        memory::or_unwind(memory::resize(products, len, C::zero()));
        for strip in Self::strips(k) {
            let values = &self.values.values()[strip.start * self.n_rows..];
            let right = MatrixView::leading(values, self.n_rows, strip.len()).strided();
            vectorized!(simd => {
                let products = &mut products[strip.start..];
                let mut rest = *ahead;
                multiply(simd, left, right, #[inline(always)] |i, j, vector| {
                    store(vector, &mut products[i * stride + j..]);
                    if let Some((next, later)) = rest.split_first_chunk::<AHEAD_BYTES>() {
                        next.as_chunks::<64>().0.iter().for_each(|line| prefetch_line(&line[0]));
                        rest = later;
                    }
                });
                *ahead = rest;
            });
        }
        let unit = self.unit;
        vectorized!(_simd => unrolled(k, #[inline(always)] |k| {
            for (sums, products) in sums.chunks_exact_mut(k).zip(products.chunks_exact(stride)) {
                sums.iter_mut().zip(&products[..k]).for_each(|(sum, product)| *sum += unit * product.f64());
            }
        }));
    }
}

impl<'a, C: Float> Tiled<'a, C> {
    pub fn new(design: Design<'a>, weights: Option<&'a [f64]>, k: usize) -> Self {
        let weights = weights.map(|weights| {
            let mut operand = Operand::default();
            let (slopes, intercepts) = weights.split_at(weights.len() - k);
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

    fn score(&self, space: &mut Self::Scratch, rows: &RowSelection, out: &mut [f64]) {
        let Space { block, products, ahead, .. } = space;
        let x = self.design.x;
        block.load(x, rows, Reading::Dense { origin: self.design.origin, scale: 1.0 });
        let next = rows.get(rows.len() - 1) + 1;
        *ahead = typed!(x, all => bytemuck::cast_slice(all.values(next..x.n_rows().min(next + rows.len()))));
        if let Some((slopes, intercepts)) = &self.weights {
            let constant = self.design.constant;
            vectorized!(_simd => unrolled(self.k, #[inline(always)] |k| for out in out.chunks_exact_mut(k) {
                out.iter_mut().zip(&intercepts[..k]).for_each(|(out, b)| *out = constant * b);
            }));
            slopes.add_product(block.dense().strided(), self.k, products, out, ahead);
        }
    }

    fn add(&self, space: &mut Self::Scratch, _: &RowSelection, factors: &[f64], sums: &mut [f64]) {
        let (slopes, intercepts) = sums.split_at_mut(sums.len() - self.k);
        space.factors.pack(factors, self.k);
        let left = space.block.dense().strided().transposed();
        space.factors.add_product(left, self.k, &mut space.products, slopes, &mut space.ahead);
        unrolled(
            self.k,
            #[inline(always)]
            |k| {
                factors
                    .chunks_exact(k)
                    .for_each(|row| add_to(&mut intercepts[..k], self.design.constant, row));
            },
        );
    }
}
